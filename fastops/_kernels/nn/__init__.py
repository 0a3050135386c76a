"""Losses over classes, and norms over channels."""
