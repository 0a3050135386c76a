"""NumPy's functions on our kernels, a module for each subject. `table.py` lists them."""
