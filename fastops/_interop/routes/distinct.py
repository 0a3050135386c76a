"""`unique`: by counting for integers in a narrow range, and else by sorting."""

from typing import Any

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.registry import OPS
from fastops._interop.routes.conditions import INTEGERS_AND_FLOATS
from fastops._interop.routes.histograms import extremes, shared_length
from fastops._interop.routes.planning import repays_plan
from fastops._interop.routes.sorting import is_shuffled
from fastops._interop.routes.table import route
from fastops._kernels.sort.runs import runs
from fastops._ops.reduce.histograms import count_indices
from fastops._ops.reduce.unique import sorted_slices, sorted_with_order
from fastops._ops.samples import Call, Data, call

_REPAYS_AT_ONCE = 1 << 18
# The distinct items, each one's first place, the inverse and the counts. Those not wanted are None.
_Found = tuple[ndarray, Any, Any, Any]


def _by_counting(line: ndarray, with_inverse: bool) -> _Found | None:
    some = line[:: len(line) // 16 + 1].tolist()
    if max(some) - min(some) >= len(line) // 2:
        return None
    low, high = (x.item() for x in extremes(line))
    low = 0 if low > 0 and high < len(line) // 16 else low  # which saves the subtraction
    if high - low >= min(len(line) // 2, np.iinfo(line.dtype).max + 1):
        return None
    offsets = OPS["sub"].function(line, line.dtype.type(low)) if low else line
    totals = count_indices(offsets, None, shared_length(high - low + 1), dt.INT64)
    present, inverse = totals != 0, None
    if with_inverse:
        inverse = OPS["take"].function(present.cumsum() - 1, offsets.astype(dt.INT64, copy=False))
    (found,) = present.nonzero()
    return found.astype(line.dtype) + line.dtype.type(low), None, inverse, totals[found]


def _from_sorted(items: ndarray, order: Any, index: bool, inverse: bool, counts: bool) -> _Found:
    values, places, totals = runs(items, order if inverse else None, counts or index)
    return values, order[totals.cumsum() - totals] if index else None, places, totals


def _with_one_nan(found: _Found) -> _Found:
    values, index, inverse, counts = found
    first = int(values.searchsorted(values[-1]))
    if inverse is not None:
        np.minimum(inverse, first, out=inverse)
    if counts is not None:
        counts[first] = len(values) - first
    index, counts = (None if x is None else x[: first + 1].copy() for x in (index, counts))
    return values[: first + 1].copy(), index, inverse, counts


def _of_elements(a: ndarray, index: bool, inverse: bool, counts: bool, equal_nan: Any) -> Any:
    line = a.reshape(-1)
    found = _by_counting(line, inverse) if a.dtype in dt.INTEGER and not index else None
    if found is None:
        if (index or inverse) and is_shuffled(line, 0):
            items, order = sorted_with_order(line)
            found = _from_sorted(items, order, index, inverse, counts)
        elif a.dtype in dt.INTEGER and not (index or inverse or counts):
            found = runs(np.sort(line), None, False)[0], None, None, None  # NumPy would hash
        else:
            return None
    if np.isnan(found[0][-1]):
        if equal_nan:
            found = _with_one_nan(found)
        elif inverse and not index:
            return None  # the NaNs are numbered as NumPy's unstable sort leaves them
    values, firsts, places, totals = found
    return values, firsts, None if places is None else places.reshape(a.shape), totals


def _samples(d: Data) -> list[Call]:
    x = np.rint(d(_REPAYS_AT_ONCE // 64, 64) * 100).astype(d.dtype) + 500
    rows = np.rint(d.rows(4) + 5).astype(d.dtype)
    return [
        call(x),
        call(d.indices(x.size, below=2**40)),
        call(d.indices(x.size) - 9, return_inverse=True, return_counts=True),
        call(x, return_inverse=True, return_counts=True),
        call(x, True, True, True),
        call(x, return_index=True, equal_nan=False),
        call(rows, True, True, True, axis=0),
    ]


@route(
    np.unique,
    smallest=1 << 14,
    samples=_samples,
    when="integers; floats with an index or inverse; rows with `axis=0`",
)
def _unique(
    ar: Any,
    return_index: Any = False,
    return_inverse: Any = False,
    return_counts: Any = False,
    axis: Any = None,
    *,
    equal_nan: Any = True,
) -> Any:
    if type(ar) is not ndarray or ar.dtype not in INTEGERS_AND_FLOATS or not ar.size:
        return None
    index, inverse, counts = bool(return_index), bool(return_inverse), bool(return_counts)
    if ar.dtype.kind == "f" and not (index or inverse) and axis is None:
        return None  # that is little more than a sort, at which NumPy is as quick
    if not repays_plan(ar.size >= _REPAYS_AT_ONCE, "unique", ar.shape, ar.strides):
        return None
    if axis is None:
        found = _of_elements(ar, index, inverse, counts, equal_nan)
    elif type(axis) is int and axis == 0 and ar.ndim > 1 and not np.isnan(ar).any():
        found = _from_sorted(*sorted_slices(ar, ar.dtype), index, inverse, counts)
    else:
        return None
    if found is None:
        return None
    results = [x for x, wanted in zip(found, (True, index, inverse, counts), strict=True) if wanted]
    return tuple(results) if len(results) > 1 else results[0]
