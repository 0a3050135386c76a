"""Statistics of moving windows."""
