"""`trapezoid`, `gradient` and `ptp`, each in one pass where NumPy takes several."""

import math
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._interop.routes.conditions import SINGLE_AND_DOUBLE, is_plain
from fastops._interop.routes.histograms import extremes
from fastops._interop.routes.planning import repays_plan_by_bytes
from fastops._interop.routes.screening import any_exceeds, is_within
from fastops._interop.routes.table import route
from fastops._interop.ufunc_calls import underflow_matters
from fastops._ops.reduce.calculus import gradient, trapezoid
from fastops._ops.samples import Call, Data, call

_SMALLEST = 1 << 16  # elements
_ORDINARY = 1e-15, 1e15  # distances that fit any float dtype with room to spare


def _is_dense_float(a: Any) -> bool:
    return (
        is_plain(a)
        and a.dtype in SINGLE_AND_DOUBLE
        and a.flags.c_contiguous
        and not underflow_matters()
    )


def _is_distance(value: Any, dtype: dt.DType) -> bool:
    """An ordinary number that leaves NumPy's arithmetic in this dtype."""
    is_number = type(value) in (int, float, dtype.type)
    return is_number and _ORDINARY[0] < abs(value) < _ORDINARY[1]


def _integrals(d: Data) -> list[Call]:
    return [call(d.x), call(d.x, np.sort(d.row), axis=0), call(d.flat, dx=0.1)]


@route(np.trapezoid, smallest=_SMALLEST, samples=_integrals, when="finite floats in C order")
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    if not _is_dense_float(y) or type(axis) is not int:
        return None
    limit = math.sqrt(dt.largest(y.dtype))  # NumPy may warn of larger values
    if x is None and _is_distance(dx, y.dtype) and is_within(y, limit):
        result = trapezoid(y, dx=dx, dim=axis)
    elif _is_dense_float(x) and x.dtype == y.dtype and (x.ndim == 1 or x.shape == y.shape):
        result = trapezoid(y, x, dim=axis)
    else:
        return None
    return result[()] if is_within(result, limit) else None


def _derivatives(d: Data) -> list[Call]:
    return [call(d.x), call(d.x, 0.5, 2, edge_order=2), call(d.x, 0.1, axis=0)]


@route(
    np.gradient, smallest=_SMALLEST, samples=_derivatives, when="evenly spaced floats in C order"
)
def _gradient(f: Any, *spacing: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    if not _is_dense_float(f) or not all(_is_distance(x, f.dtype) for x in spacing):
        return None
    if (
        type(edge_order) is not int
        or not (axis is None or type(axis) in (int, tuple))
        or axis == ()
    ):
        return None
    if any_exceeds.run(f, dt.largest(f.dtype) * _ORDINARY[0] / 8):  # NumPy might warn
        return None
    distances = spacing[0] if len(spacing) == 1 else spacing or None
    results = gradient(f, spacing=distances, dim=axis, edge_order=edge_order)
    return results if len(results) > 1 else results[0]


def _spans(d: Data) -> list[Call]:
    return [call(d.x), call(d.x, 0), call(d.x, axis=1, keepdims=True)]


@route(np.ptp, smallest=1 << 18, samples=_spans, when="real numbers in C order, without `out`")
def _ptp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    if not is_plain(a) or a.dtype not in dt.REAL or not a.flags.c_contiguous or axis == ():
        return None
    if isinstance(axis, list) or not repays_plan_by_bytes(a.nbytes, "ptp", a.shape, a.dtype, axis):
        return None
    low, high = extremes(a, axis, keepdims)
    return np.subtract(high, low)
