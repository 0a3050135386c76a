"""Ops that combine, scan, sort or count the elements along axes."""
