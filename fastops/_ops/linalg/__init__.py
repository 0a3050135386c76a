"""Products, norms, decompositions and Fourier transforms."""
