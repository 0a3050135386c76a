"""Running formulas over arrays: layout, tiles, threads and the way in from Python."""
