"""`Array`'s operators and methods as native code, so that they cost what an ndarray's do."""
