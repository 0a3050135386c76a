"""Dtypes, their promotion, and the table of ops."""
