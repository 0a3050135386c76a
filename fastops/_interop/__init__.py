"""NumPy's own calls on our kernels."""
