"""The language of traced kernels: vectors, memory, branches and loops."""
