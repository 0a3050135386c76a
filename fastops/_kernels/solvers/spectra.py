"""Eigenvalues and singular values of finite matrices, in the precision that they are given in.

Many tiny real ones take Jacobi's method. The rest go to LAPACK, and so does each tiny one whose
small values it may find more precisely, so that a large batch costs no accuracy.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._kernels.copy.strided import contiguous
from fastops._kernels.solvers import groups, lapack, tiny_orthogonal
from fastops._plan import grid

FEWEST_FOR_JACOBI = 64  # matrices; fewer do not repay a kernel


def eig(matrices: ndarray) -> Sequence[ndarray]:
    return _as_complex(lapack.call("eig", np.linalg.eig, matrices), matrices)


def eigvals(matrices: ndarray) -> Sequence[ndarray]:
    return _as_complex(lapack.call("eigvals", np.linalg.eigvals, matrices), matrices)


def eigh(matrices: ndarray, upper: bool) -> Sequence[ndarray]:
    def by_lapack(a: ndarray) -> Sequence[ndarray]:
        gufunc = "eigh_up" if upper else "eigh_lo"
        return lapack.call(gufunc, lambda x: np.linalg.eigh(x, "U" if upper else "L"), a)

    if not _suits_jacobi(matrices):
        return by_lapack(matrices)
    return _jacobi(tiny_orthogonal.eigh, lambda a: by_lapack(a)[::-1], matrices, 1, upper)[::-1]


def svd(matrices: ndarray, full: bool) -> Sequence[ndarray]:
    if _suits_jacobi(matrices):
        u, vh, values = _jacobi(tiny_orthogonal.svd, _svd_with_values_last, matrices, 2)
        return u, values, vh
    return _svd_by_lapack(matrices, full)


def singular_values(matrices: ndarray) -> Sequence[ndarray]:
    if _suits_jacobi(matrices):  # with the same bits as `svd` gives
        method = tiny_orthogonal.singular_values
        return _jacobi(method, lambda a: _svd_with_values_last(a)[2:], matrices, 0)
    return lapack.call("svd", lambda x: np.linalg.svd(x, compute_uv=False), matrices)


def _svd_by_lapack(matrices: ndarray, full: bool) -> Sequence[ndarray]:
    return lapack.call("svd_f" if full else "svd_s", lambda x: np.linalg.svd(x, full), matrices)


def _svd_with_values_last(squares: ndarray) -> Sequence[ndarray]:
    u, values, vh = _svd_by_lapack(squares, True)
    return u, vh, values


def _suits_jacobi(matrices: ndarray) -> bool:
    *batch, rows, columns = matrices.shape
    is_tiny = 0 < rows == columns <= groups.LARGEST and matrices.dtype in dt.FLOATING
    return is_tiny and math.prod(batch) >= FEWEST_FOR_JACOBI


def _jacobi(
    method: groups.Method,
    by_lapack: Callable[[ndarray], Sequence[ndarray]],
    matrices: ndarray,
    squares: int,
    flag: bool = False,
) -> list[ndarray]:
    """So many square results, and then the values. `by_lapack` gives them in that order too."""
    shape, dtype = matrices.shape, matrices.dtype
    results = [grid.empty(each, dtype) for each in (*[shape] * squares, shape[:-1])]
    stacks = [x.reshape(-1, *shape[-2:]) for x in (contiguous(matrices, dtype), *results[:-1])]
    outputs: list[Any] = [*[None] * (2 - squares), *stacks[1:], results[-1]]
    if groups.run(method, stacks[0], *outputs, flag=flag, effort=tiny_orthogonal.JACOBI_EFFORT):
        left = np.nonzero(np.isnan(results[-1][..., 0]))
        for result, redone in zip(results, by_lapack(matrices[left]), strict=True):
            result[left] = redone
    return results


def _as_complex(results: Sequence[ndarray], matrices: ndarray) -> list[ndarray]:
    """NumPy's public functions drop imaginary parts that are all zero."""
    return [x.astype(dt.complex_dtype(matrices.dtype), copy=False) for x in results]
