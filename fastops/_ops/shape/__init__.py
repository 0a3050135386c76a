"""Ops that create, view, copy, join or rearrange arrays."""
