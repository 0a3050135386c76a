"""`searchsorted`, `digitize` and `isin`."""

from typing import Any

import numpy as np
from numpy import ndarray

from fastops._core.dtypes import DType
from fastops._core.registry import OPS
from fastops._interop.routes.conditions import INTEGERS_AND_FLOATS
from fastops._interop.routes.planning import repays_plan
from fastops._interop.routes.table import route
from fastops._ops.samples import Call, Data, call

SMALLEST = 1 << 14
_REPAYS_AT_ONCE = 1 << 17  # values to search for; NumPy's `isin` is four times as quick
_SHORT_SEQUENCE = 512  # in which NumPy is as quick, if the values come in order
_FEWEST_FLOATS = 4  # NumPy compares fewer members as quickly
_LONGEST_CHECKED = 8  # elements of a sequence for each value, so that checking its order is cheap


def _common_dtype(
    many: Any, others: Any, at_once: int = _REPAYS_AT_ONCE
) -> tuple[ndarray, DType] | None:
    """`others` as an array, and the dtype that NumPy compares in, if this call is for us."""
    if type(many) is not ndarray or many.size < SMALLEST or many.dtype not in INTEGERS_AND_FLOATS:
        return None
    if type(others) not in (ndarray, list, tuple):
        return None
    others = np.asarray(others)
    if others.dtype not in INTEGERS_AND_FLOATS or not others.size:
        return None
    dtype = np.promote_types(many.dtype, others.dtype)
    if dtype.kind == "f" and many.dtype.kind != "f" and others.dtype.kind != "f":
        return None  # uint64 with a signed type, which NumPy compares in more than one way
    is_large = many.size >= at_once
    key = "search", many.shape, many.strides, others.shape
    return (others, dtype) if repays_plan(is_large, *key) else None


def _search(sequence: ndarray, values: ndarray, dtype: DType, right: bool) -> Any:
    if sequence.ndim != 1 or sequence.size > _LONGEST_CHECKED * values.size:
        return None
    if sequence.size < _SHORT_SEQUENCE:
        first = values.flat[:64]
        if not 8 < np.count_nonzero(first[1:] < first[:-1]) < 56:
            return None
    if not (sequence[:-1] <= sequence[1:]).all():
        return None  # the answers would depend on NumPy's own probes
    sequence, values = (x.astype(dtype, copy=False) for x in (sequence, values))
    return OPS["searchsorted"].function(sequence, values, right=right)


def _search_samples(d: Data) -> list[Call]:
    line, values = np.linspace(-3, 3, 61), d(_REPAYS_AT_ONCE // 64, 64)
    return [call(line, values), call(line.astype(d.dtype), values, side="right")]


@route(np.searchsorted, smallest=SMALLEST, samples=_search_samples, when="many values")
def _searchsorted(a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Any:
    if sorter is not None or side not in ("left", "right") or not (found := _common_dtype(v, a)):
        return None
    return _search(found[0], v, found[1], side == "right")


def _digitize_samples(d: Data) -> list[Call]:
    line, values = np.linspace(-3, 3, 61), d(_REPAYS_AT_ONCE)
    return [call(values, x, right) for x in (line, line[::-1]) for right in (False, True)]


@route(np.digitize, smallest=SMALLEST, samples=_digitize_samples)
def _digitize(x: Any, bins: Any, right: Any = False) -> Any:
    if not (found := _common_dtype(x, bins)) or found[0].ndim != 1:
        return None
    bins, dtype = found
    if float(bins[0]) <= float(bins[-1]):  # NumPy too finds the direction in float64
        return _search(bins, x, dtype, not right)
    places = _search(bins[::-1], x, dtype, not right)
    return None if places is None else np.subtract(len(bins), places, out=places)


def _isin_samples(d: Data) -> list[Call]:
    x = d(_REPAYS_AT_ONCE // 16, 64)
    return [call(x, x[::99]), call(x, [0, 1, 3, 7], invert=True), call(d.indices(*x.shape), x[0])]


@route(np.isin, smallest=2 * SMALLEST, samples=_isin_samples)
def _isin(
    element: Any,
    test_elements: Any,
    assume_unique: Any = False,
    invert: Any = False,
    *,
    kind: Any = None,
) -> Any:
    # Where `assume_unique` is untrue, NumPy's answers depend on its choice of method.
    if assume_unique or kind is not None:
        return None
    if not (found := _common_dtype(element, test_elements, 4 * _REPAYS_AT_ONCE)):
        return None
    members, dtype = found
    if dtype.kind == "f" and members.size < _FEWEST_FLOATS:
        return None
    element, members = (x.astype(dtype, copy=False) for x in (element, members))
    return OPS["isin"].function(element, members, invert=bool(invert))
