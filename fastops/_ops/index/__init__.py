"""Ops that read or write where indices or masks point."""
