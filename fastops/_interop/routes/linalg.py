"""`np.linalg`, which computes in double precision whatever it is given.

Whether a nearly singular matrix is an error, or has a determinant of exactly zero, depends on each
rounding. Such matrices are left to NumPy.
"""

import math
from typing import Any

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._interop.routes import reducers
from fastops._interop.routes.screening import is_within
from fastops._interop.routes.table import SMALLEST, route
from fastops._interop.ufunc_calls import underflow_matters
from fastops._kernels.copy.strided import contiguous, copy_into
from fastops._kernels.solvers import spectra
from fastops._ops.define import Ref, planned
from fastops._ops.linalg import least_squares, norms, solvers, spectral
from fastops._ops.samples import Call, Data, call
from fastops._plan.refs import new
from fastops._plan.steps import step

_TAKES = dt.INTEGRAL | (dt.INEXACT - dt.HALF)
_WORST_CONDITION = 1e11  # that of a matrix which is singular but for rounding is over 1e14
_LARGEST_PEAK = 1e30  # so that no product of a few elements leaves the range
_LARGEST_FOR_DET = 8  # rows, up to which the largest element bounds a determinant's error
_LARGEST_FOR_JACOBI, _LARGEST = 8, 128  # rows, beyond which LAPACK is as fast
_TINY_ROWS, _SMALLEST_UNLESS_TINY = 4, 8192
_WELL_CONDITIONED = f"well-conditioned matrices up to {_LARGEST} x {_LARGEST}"
_SlogdetResult = type(np.linalg.slogdet(np.ones((0, 0))))


def _suits(a: Any, largest: int = _LARGEST, fewest: int = 1) -> bool:
    if type(a) is not ndarray or a.ndim < 2 or a.dtype not in _TAKES:
        return False
    if not (1 < (n := a.shape[-1]) == a.shape[-2] <= largest and a.size >= fewest * n * n):
        return False
    if n > _TINY_ROWS and a.size < _SMALLEST_UNLESS_TINY:
        return False
    return a.ndim <= 3 or a.flags.c_contiguous  # NumPy keeps the order of the stack's axes


def _result_dtype(*arrays: ndarray) -> DType:
    return np.result_type(*[x.dtype if x.dtype in dt.INEXACT else dt.FLOAT64 for x in arrays])


def _peak(x: ndarray) -> float:
    return float(norms.vector_norm(x, math.inf))


def _in_double(a: ndarray, dtype: DType) -> tuple[ndarray, float]:
    """With the size of its largest element. A ValueError if that is out of the ordinary."""
    a = contiguous(a, dt.COMPLEX128 if dtype.kind == "c" else dt.FLOAT64)
    if not 1 / _LARGEST_PEAK < (peak := _peak(a)) < _LARGEST_PEAK:
        raise ValueError("huge, tiny or not finite")
    return a, peak


def _stacks(d: Data) -> list[Call]:
    return [call(d.matrices(side)) for side in (3, 8)]


@route(np.linalg.inv, smallest=SMALLEST, samples=_stacks, when=_WELL_CONDITIONED)
def _inv(a: Any) -> Any:
    if not _suits(a):
        return None
    a, peak = _in_double(a, dtype := _result_dtype(a))
    result = solvers.inv(a)
    return result.astype(dtype, copy=False) if is_within(result, _WORST_CONDITION / peak) else None


def _join_probe(sides: Ref, b: Ref) -> None:
    """No row of a singular matrix's null space is likely to be at right angles to these cosines."""
    copy_into(sides[..., :-1], b)
    probe = np.cos(np.arange(1.0, sides.shape[-2] + 1)).astype(sides.dtype)
    copy_into(sides[..., -1], np.broadcast_to(probe, sides.shape[:-1]))


@planned("linalg.solve")
def _solved_with_probe(a: Ref, b: Ref) -> tuple[Ref, Ref]:
    """The solution, and the largest in that of one more right-hand side, which shows a bad matrix.

    The given ones may not, since they may lie in the range of a singular matrix.
    """
    columns = b[:, None] if b.ndim == 1 else b
    *_, rows, count = columns.shape
    sides = new((*a.shape[:-2], rows, count + 1), a.dtype)
    step(_join_probe, sides, np.broadcast_to(columns, (*a.shape[:-2], rows, count)))
    x = solvers.solve(a, sides)
    solution = x[..., 0] if b.ndim == 1 else x[..., :-1]
    return contiguous(solution, a.dtype), norms.vector_norm(x[..., -1], math.inf)


def _systems(d: Data) -> list[Call]:
    a = d.matrices(4)
    return [call(a, d(4)), call(a, d(len(a), 4, 2)), call(a, d(4, 4))]


@route(np.linalg.solve, smallest=SMALLEST, samples=_systems, when=_WELL_CONDITIONED)
def _solve(a: Any, b: Any) -> Any:
    if not _suits(a) or type(b) is not ndarray or b.dtype not in _TAKES:
        return None
    if not (b.size and 0 < b.ndim <= a.ndim and (b.ndim <= 3 or b.flags.c_contiguous)):
        return None
    a, peak = _in_double(a, dtype := _result_dtype(a, b))
    x, probe = _solved_with_probe(a, b)
    is_sound = float(probe) * peak < _WORST_CONDITION and is_within(x)
    return x.astype(dtype, copy=False) if is_sound else None


@route(np.linalg.cholesky, smallest=SMALLEST, samples=_stacks, when=_WELL_CONDITIONED)
def _cholesky(a: Any, /, *, upper: Any = False) -> Any:
    if not _suits(a) or type(upper) is not bool:
        return None
    a, peak = _in_double(a, dtype := _result_dtype(a))
    result = solvers.cholesky(a, upper=upper)
    least = float(norms.vector_norm(result.diagonal(0, -2, -1), -math.inf))
    return result.astype(dtype, copy=False) if least**2 * _WORST_CONDITION > peak else None


@planned("linalg.pinv")
def _pinv_by_qr(a: Ref, rcond: float) -> tuple[Ref, Ref]:
    name = "linalg.pinv"
    return least_squares.pinv_by_qr(name, least_squares.problem(name, a, None, rcond))


def _pinv_samples(d: Data) -> list[Call]:
    """Small values, since the tests make large ones infinite, and NumPy's SVD then never ends."""
    return [call(d.matrices(3) / 4), call(d(99, 40, 3) / 2, 1e-6), call(d(8, 500) / 2)]


@route(
    np.linalg.pinv,
    smallest=SMALLEST,
    samples=_pinv_samples,
    when="well-conditioned matrices of full rank",
)
def _pinv(a: Any, rcond: Any = None) -> Any:
    if type(a) is not ndarray or a.ndim < 2 or a.dtype not in _TAKES or underflow_matters():
        return None
    if type(rcond) not in (float, type(None)) or not (a.ndim <= 3 or a.flags.c_contiguous):
        return None
    a, _ = _in_double(a, dtype := _result_dtype(a))
    result, doubtful = _pinv_by_qr(a, max(rcond or 0, 1 / _WORST_CONDITION))
    is_sound = not doubtful.any() and is_within(result, _LARGEST_PEAK)
    return result.astype(dtype, copy=False) if is_sound else None


def _determinants(a: ndarray, dtype: DType) -> tuple[ndarray, ndarray, ndarray | None]:
    """The matrices in double precision, the values, and a mask of any that may be zero."""
    a, peak = _in_double(a, dtype)
    values, least = solvers.det(a), peak ** a.shape[-1] / _WORST_CONDITION
    is_sound = float(norms.vector_norm(values, -math.inf)) > least
    return a, values, None if is_sound else abs(values) <= least


_FEW_ROWS = f"stacks of matrices up to {_LARGEST_FOR_DET} x {_LARGEST_FOR_DET}"


@route(np.linalg.det, smallest=SMALLEST, samples=_stacks, when=_FEW_ROWS)
def _det(a: Any) -> Any:
    if not _suits(a, _LARGEST_FOR_DET) or underflow_matters():
        return None
    a, values, doubtful = _determinants(a, dtype := _result_dtype(a))
    if doubtful is not None:
        values[doubtful] = np.linalg.det(a[doubtful])
    return values.astype(dtype, copy=False)


@route(np.linalg.slogdet, smallest=SMALLEST, samples=_stacks, when=_FEW_ROWS)
def _slogdet(a: Any) -> Any:
    if not _suits(a, _LARGEST_FOR_DET) or underflow_matters():
        return None
    a, _, doubtful = _determinants(a, dtype := _result_dtype(a))
    signs, logs = solvers.slogdet(a)
    if doubtful is not None:
        signs[doubtful], logs[doubtful] = np.linalg.slogdet(a[doubtful])
    real = dt.real_dtype(dtype)
    return _SlogdetResult(signs.astype(dtype, copy=False), logs.astype(real, copy=False))


def _suits_jacobi(a: Any) -> bool:
    return _suits(a, _LARGEST_FOR_JACOBI, spectra.FEWEST_FOR_JACOBI) and a.dtype.kind != "c"


_TINY = f"stacks of real square matrices up to {_LARGEST_FOR_JACOBI} x {_LARGEST_FOR_JACOBI}"


@route(
    np.linalg.eigvalsh,
    smallest=SMALLEST,
    samples=lambda d: [call(d(999, 3, 3)), call(d(999, 4, 4), "U")],
    when=_TINY,
)
def _eigvalsh(a: Any, UPLO: Any = "L") -> Any:
    if not _suits_jacobi(a):
        return None
    a, _ = _in_double(a, dtype := _result_dtype(a))
    return spectral.eigvalsh(a, UPLO).astype(dtype, copy=False)


@route(np.linalg.svdvals, smallest=SMALLEST, samples=lambda d: [call(d(999, 3, 3))], when=_TINY)
def _svdvals(x: Any, /) -> Any:
    if not _suits_jacobi(x):
        return None
    a, _ = _in_double(x, dtype := _result_dtype(x))
    return spectral.svdvals(a).astype(dtype, copy=False)


@route(
    np.linalg.svd,
    smallest=SMALLEST,
    samples=lambda d: [call(d(999, 3, 3), compute_uv=False)],
    when=f"`compute_uv=False`, on {_TINY}",
)
def _svd(a: Any, full_matrices: Any = True, compute_uv: Any = True) -> Any:
    return _svdvals(a) if compute_uv is False else None


def _norm_samples(d: Data) -> list[Call]:
    rows = [call(d.rows(3), order, 1) for order in (None, 1, np.inf)]
    return [*rows, call(d.x, axis=0, keepdims=True)]


@route(
    np.linalg.norm,
    smallest=reducers.SMALLEST_DENSE,
    samples=_norm_samples,
    when="real vectors along an `axis`, of order 1, 2 or inf",
)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    if type(x) is not ndarray or type(ord) not in (int, float, type(None)):
        return None
    if type(axis) is int and ord in reducers.NORMS:
        return reducers.try_reduce(reducers.NORMS[ord], x, axis, keepdims=keepdims)
    return None
