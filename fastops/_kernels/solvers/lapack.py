"""NumPy's LAPACK, with the matrices of a batch shared out among our threads.

It is called by way of the gufuncs under `np.linalg`, whose public functions widen float32 to
float64 and so take up to twice as long.
"""

import contextlib
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from fastops._kernels.solvers import blas_hold
from fastops._runtime import threads

_LARGEST_SERIAL = 256  # rows or columns; up to here OpenBLAS's threads only wait for each other
_ELEMENTS_PER_PART = 4096  # some hundreds of microseconds
_MOST_PARTS = 32  # OpenBLAS has buffers for only so many callers at once


def call(
    gufunc_name: str,
    public: Callable[[ndarray], Any],
    matrices: ndarray,
    *results: ndarray,
    in_double: bool = False,
) -> None:
    """Fill dense results. `public` serves where the gufunc is gone, and decides where it fails."""
    gufunc = getattr(getattr(np.linalg, "_umath_linalg", None), gufunc_name, None)
    if gufunc and matrices.size and matrices.dtype.char in (x[0] for x in gufunc.types):
        if in_double:
            gufunc = functools.partial(gufunc, dtype=np.float64)
        with contextlib.suppress(FloatingPointError):
            return _on_best_threads(gufunc, matrices, *results)
    found = blas_hold.between_forks(public, matrices)
    for result, values in zip(results, found if results[1:] else [found], strict=True):
        result[...] = values


def _on_best_threads(gufunc: Callable[..., Any], matrices: ndarray, *results: ndarray) -> None:
    count, most = math.prod(matrices.shape[:-2]), threads.get_num_threads()
    parts = min(count, most, matrices.size // _ELEMENTS_PER_PART, _MOST_PARTS)
    are_few_and_large = count < most and max(matrices.shape[-2:]) > _LARGEST_SERIAL
    if not parts or are_few_and_large:
        return _checked(gufunc, matrices, *results)
    if parts == 1:
        return blas_hold.on_one_thread(_checked, gufunc, matrices, *results)
    stacks = [x.reshape(count, *x.shape[matrices.ndim - 2 :]) for x in (matrices, *results)]
    pieces = zip(*(np.array_split(x, parts) for x in stacks), strict=True)
    calls = [functools.partial(_checked, gufunc, *arrays) for arrays in pieces]
    blas_hold.on_one_thread(threads.run_all, calls)


def _checked(gufunc: Callable[..., Any], *arrays: ndarray) -> None:
    with np.errstate(all="ignore", invalid="raise"):  # how a gufunc reports no convergence
        blas_hold.between_forks(gufunc, *arrays)
