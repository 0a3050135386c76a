"""`interp`, `convolve` and `correlate`."""

from typing import Any

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._interop.routes.conditions import as_element, is_plain
from fastops._interop.routes.table import SMALLEST, route
from fastops._kernels.signal.correlation import SHORTEST, correlated
from fastops._kernels.signal.interpolation import interpolated
from fastops._ops.samples import Call, Data, call

_SUMMED = frozenset({dt.FLOAT32, dt.FLOAT64, dt.INT32, dt.INT64})
_FEW_VALUES = 4 * SMALLEST
_FEW_PRODUCTS = 1 << 17


def _vector(value: Any) -> ndarray:
    """Raises unless it is a list or a vector of real numbers."""
    if type(value) in (list, tuple) and {int, float}.issuperset(map(type, value)):
        value = np.array(value)
    if not is_plain(value) or value.ndim != 1 or value.dtype.kind == "c":
        raise TypeError
    return value


def _tables(d: Data) -> list[Call]:
    even, uneven = np.linspace(-3, 3, d.n), np.sort(d.row)
    cases = (d.x, even), (d.x, uneven), (np.sort(d.flat), uneven)
    return [*(call(x, knots, d(d.n)) for x, knots in cases), call(d.x, even, d.row, -9, right=9.5)]


@route(
    np.interp,
    smallest=_FEW_VALUES,
    samples=_tables,
    when="real values, at least as many as the sorted knots, without `period`",
)
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    if not is_plain(x) or x.dtype.kind == "c" or x.size < max(len(xp), _FEW_VALUES):
        return None
    knots, heights = (np.ascontiguousarray(_vector(each), dt.FLOAT64) for each in (xp, fp))
    if not 1 < len(knots) == len(heights):
        return None
    if not (-np.inf < knots[0] < knots[-1] < np.inf and (knots[:-1] <= knots[1:]).all()):
        return None
    left = heights[0] if left is None else as_element(left, dt.FLOAT64)
    right = heights[-1] if right is None else as_element(right, dt.FLOAT64)
    return interpolated(np.ascontiguousarray(x, dt.FLOAT64), knots, heights, left, right)


def _correlation(signal: ndarray, weights: ndarray, mode: Any) -> Any:
    length, taps, dtype = len(signal), len(weights), np.result_type(signal, weights)
    if mode not in ("valid", "same", "full") or dtype not in _SUMMED or taps > length:
        return None
    lead = {"valid": 0, "same": taps // 2, "full": taps - 1}[mode]
    outputs = length if mode == "same" else length - taps + 1 + 2 * lead
    if outputs < SHORTEST or length < SHORTEST or outputs * taps < _FEW_PRODUCTS:
        return None
    if lead and not np.isfinite(weights).all():
        return None  # the zeros beyond the ends would give NaN
    signal, weights = np.ascontiguousarray(signal, dtype), np.ascontiguousarray(weights, dtype)
    return correlated(signal, weights, lead, outputs)


def _filters(d: Data) -> list[Call]:
    cases = (3, "same"), (20, "same"), (21, "valid"), (200, "full")
    return [call(d.flat, d(5)), *(call(d.flat, d(taps), mode) for taps, mode in cases)]


_WHEN = "real numbers of 32 or 64 bits"


@route(np.convolve, smallest=_FEW_VALUES, samples=_filters, when=_WHEN)
def _convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    a, v = _vector(a), _vector(v)
    return _correlation(v, a[::-1], mode) if len(v) > len(a) else _correlation(a, v[::-1], mode)


@route(np.correlate, smallest=_FEW_VALUES, samples=_filters, when=f"{_WHEN}, the longer first")
def _correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    return _correlation(_vector(a), _vector(v), mode)
