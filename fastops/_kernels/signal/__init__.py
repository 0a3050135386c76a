"""Kernels over one-dimensional signals and tables."""
