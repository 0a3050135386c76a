"""Ops that compute each element from the matching elements of their operands."""
