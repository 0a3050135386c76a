"""Formulas on SIMD vectors.

A formula is an ordinary Python function of `Lanes`. Running it does no arithmetic: it records the
vector instructions for the kernel that Numba is compiling. So a formula always vectorises, its
constants take the dtype of the data, and Python's own `if` and `for` act at compile time.
"""
