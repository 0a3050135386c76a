"""Eigenvalues and singular values of finite matrices, in the precision that they are given in.

Many tiny real ones take Jacobi's method. The rest go to LAPACK.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from fastops import _dtypes as dt
from fastops._engine import grid
from fastops._engine.delivery import contiguous
from fastops._engine.solvers import groups, lapack, tiny_orthogonal

FEWEST_FOR_JACOBI = 64  # matrices; fewer do not repay a kernel


def eig(matrices: ndarray) -> Sequence[ndarray]:
    return _as_complex(lapack.call("eig", np.linalg.eig, matrices), matrices)


def eigvals(matrices: ndarray) -> Sequence[ndarray]:
    return _as_complex(lapack.call("eigvals", np.linalg.eigvals, matrices), matrices)


def eigh(matrices: ndarray, upper: bool) -> Sequence[ndarray]:
    if _suits_jacobi(matrices):
        vectors, values = _jacobi(tiny_orthogonal.eigh, matrices, 1, upper)
        return values, vectors
    gufunc = "eigh_up" if upper else "eigh_lo"
    return lapack.call(gufunc, lambda x: np.linalg.eigh(x, "U" if upper else "L"), matrices)


def svd(matrices: ndarray, full: bool) -> Sequence[ndarray]:
    if _suits_jacobi(matrices):
        u, vh, values = _jacobi(tiny_orthogonal.svd, matrices, 2)
        return u, values, vh
    return lapack.call("svd_f" if full else "svd_s", lambda x: np.linalg.svd(x, full), matrices)


def singular_values(matrices: ndarray) -> Sequence[ndarray]:
    if _suits_jacobi(matrices):
        return _jacobi(tiny_orthogonal.singular_values, matrices, 0)
    return lapack.call("svd", lambda x: np.linalg.svd(x, compute_uv=False), matrices)


def _suits_jacobi(matrices: ndarray) -> bool:
    *batch, rows, columns = matrices.shape
    is_tiny = 0 < rows == columns <= groups.LARGEST and matrices.dtype in dt.FLOATING
    return is_tiny and math.prod(batch) >= FEWEST_FOR_JACOBI


def _jacobi(
    method: groups.Method, matrices: ndarray, squares: int, flag: bool = False
) -> list[ndarray]:
    """So many square results, and then the values."""
    shape, dtype = matrices.shape, matrices.dtype
    results = [grid.empty(each, dtype) for each in (*[shape] * squares, shape[:-1])]
    stacks = [x.reshape(-1, *shape[-2:]) for x in (contiguous(matrices, dtype), *results[:-1])]
    outputs: list[Any] = [*[None] * (2 - squares), *stacks[1:], results[-1]]
    groups.run(method, stacks[0], *outputs, flag=flag, effort=tiny_orthogonal.JACOBI_EFFORT)
    return results


def _as_complex(results: Sequence[ndarray], matrices: ndarray) -> list[ndarray]:
    """NumPy's public functions drop imaginary parts that are all zero."""
    return [x.astype(dt.complex_dtype(matrices.dtype), copy=False) for x in results]
