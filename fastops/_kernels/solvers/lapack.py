"""NumPy's LAPACK, with the matrices of a batch shared out among our threads.

It is called by way of the gufuncs under `np.linalg`, whose public functions widen float32 to
float64 and so take up to twice as long.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from fastops._kernels.solvers import blas_hold
from fastops._runtime import threads

_LARGEST_SERIAL = 256  # rows or columns; up to here OpenBLAS's threads only wait for each other
_ELEMENTS_PER_PART = 4096  # some hundreds of microseconds
_MOST_PARTS = 32  # OpenBLAS has buffers for only so many callers at once


def call(gufunc_name: str, public: Callable[[ndarray], Any], matrices: ndarray) -> Sequence[Any]:
    """The public function serves where the private gufunc is gone, and decides where it fails."""
    gufunc = getattr(getattr(np.linalg, "_umath_linalg", None), gufunc_name, None)
    if gufunc and matrices.size and matrices.dtype.char in (x[0] for x in gufunc.types):
        with contextlib.suppress(FloatingPointError):
            return _on_best_threads(gufunc, matrices)
    return _as_tuple(blas_hold.between_forks(public, matrices))


def _on_best_threads(gufunc: np.ufunc, matrices: ndarray) -> Sequence[ndarray]:
    count, most = math.prod(matrices.shape[:-2]), threads.get_num_threads()
    parts = min(count, most, matrices.size // _ELEMENTS_PER_PART, _MOST_PARTS)
    are_few_and_large = count < most and max(matrices.shape[-2:]) > _LARGEST_SERIAL
    if not parts or are_few_and_large:
        return _checked(gufunc, matrices)
    if parts == 1:
        return blas_hold.on_one_thread(_checked, gufunc, matrices)
    return blas_hold.on_one_thread(_in_parts, gufunc, matrices, parts)


def _in_parts(gufunc: np.ufunc, matrices: ndarray, parts: int) -> list[ndarray]:
    pieces: list[Any] = np.array_split(matrices.reshape(-1, *matrices.shape[-2:]), parts)

    def run(part: int) -> None:
        pieces[part] = _checked(gufunc, pieces[part])

    threads.run_all([functools.partial(run, part) for part in range(parts)])
    joined = map(np.concatenate, zip(*pieces, strict=True))
    return [x.reshape(*matrices.shape[:-2], *x.shape[1:]) for x in joined]


def _checked(gufunc: np.ufunc, matrices: ndarray) -> Sequence[ndarray]:
    with np.errstate(all="ignore", invalid="raise"):  # how a gufunc reports no convergence
        return _as_tuple(blas_hold.between_forks(gufunc, matrices))


def _as_tuple(results: Any) -> Sequence[Any]:
    return results if isinstance(results, tuple) else (results,)
