"""Factorisations and the solvers on them."""
