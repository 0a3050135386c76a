"""Medians and quantiles. Our kernel selects the neighbours, which are blended in NumPy's steps."""

import functools
import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.lib.array_utils import normalize_axis_tuple

from fastops._core import dtypes as dt
from fastops._interop.routes.conditions import INTEGERS_AND_FLOATS
from fastops._interop.routes.planning import repays_plan
from fastops._interop.routes.screening import any_exceeds
from fastops._interop.routes.table import route
from fastops._interop.ufunc_calls import underflow_matters
from fastops._kernels.fold.reduction import Dtypes, Reduction
from fastops._kernels.sort import tasks
from fastops._kernels.sort.jobs import Job
from fastops._kernels.sort.sorting import sort_rows
from fastops._ops.define import Ref, planned
from fastops._ops.samples import Call, Data, call
from fastops._simd.folds import basic as folds
from fastops._simd.lang.lanes import Lanes, isnan

SMALLEST, SMALLEST_SKIPPING = 8192, 2048
_REPAYS_AT_ONCE = 1 << 17
_SHORTEST_ROW = 8
_PICKS = {x: tasks.INTERPOLATIONS.index(x) for x in ("lower", "higher", "nearest")}
_METHODS = {"linear": tasks.FLOOR_AND_NEXT, **_PICKS}
_MIDDLE = np.array([0.5, 0.5])


def _is_number(x: Lanes, settings: Any) -> Lanes:
    return (~isnan(x)).to(dt.INT64)


_numbers = Reduction(
    "quantile", folds.Sum, lambda _, given, __: Dtypes(given, (dt.INT64,)), _is_number
)


@planned("quantile")
def _count_numbers(a: Ref, axis: int | None) -> Ref:
    return _numbers(a, axis)


@planned("quantile")
def _select(a: Ref, axis: int | None, fractions: Ref, mode: int, skips_nan: bool) -> Ref:
    others = () if axis is None else a.shape[:axis] + a.shape[axis + 1 :]
    job = Job(tasks.quantiles, kept=fractions.size, interpolation=mode, skips_nan=skips_nan)
    return sort_rows(job, a, axis, (fractions.size, *others), fractions)[0]


def _takes(a: Any, axis: Any, out: Any, overwrite_input: Any, skips_nan: bool) -> bool:
    if (
        type(a) is not ndarray
        or a.dtype not in INTEGERS_AND_FLOATS
        or not a.size
        or out is not None
    ):
        return False
    if (overwrite_input and not a.flags.writeable) or underflow_matters():
        return False
    length = math.prod(a.shape[x] for x in _reduced_axes(a, axis))
    slowness = 1.0  # NumPy's, next to its usual time
    if skips_nan and length < a.size:
        slowness = 4  # it loops over rows in Python, or sorts a masked array
    elif length < _SHORTEST_ROW:
        return False
    elif length & 1 and a.dtype.kind != "f":
        slowness = 1 / 16  # a median is then one selection, which it does in vectors
    return repays_plan(a.size * slowness >= _REPAYS_AT_ONCE, "quantile", a.shape, a.strides)


def _reduced_axes(a: ndarray, axis: Any) -> tuple[int, ...]:
    return tuple(range(a.ndim)) if axis is None else normalize_axis_tuple(axis, a.ndim)


def _along_one_axis(a: ndarray, axis: Any) -> tuple[ndarray, int | None, tuple[int, ...]]:
    """The array with the reduced axes merged, that axis, and the axes as they were."""
    axes = _reduced_axes(a, axis)
    if len(axes) == a.ndim:
        return a, None, axes
    if len(axes) == 1:
        return a, axes[0], axes
    kept = [x for x in range(a.ndim) if x not in axes]
    rows = a.transpose(*kept, *sorted(axes)).reshape(*[a.shape[x] for x in kept], -1)
    return rows, len(kept), axes


def _leaves_c_order(a: ndarray, axis: int | None) -> bool:
    """Whether the other axes are in C order. NumPy's medians keep theirs, whatever it is."""
    if axis is None or a.ndim <= 2:
        return True
    steps = [abs(a.strides[x]) for x in range(a.ndim) if x != axis and a.shape[x] > 1]
    return 0 not in a.strides and steps == sorted(set(steps), reverse=True)


def _is_huge(x: ndarray) -> bool:
    """Whether a sum or a difference of two elements could make NumPy warn."""
    return bool(any_exceeds.run(x, dt.largest(x.dtype) / 4))


def _nan_rows(rows: ndarray, picked: ndarray, skips_nan: bool) -> int | None:
    """How many rows give NaN, or None if NumPy might warn of infinities."""
    if rows.dtype.kind != "f":
        return 0
    count = np.count_nonzero(np.isnan(picked[0]))
    # NumPy blends a row's numbers before it looks for NaN.
    return None if _is_huge(rows if count and not skips_nan else picked) else int(count)


def _finished(result: Any, ndim: int, axes: tuple[int, ...], keepdims: Any, empty: int) -> Any:
    for _ in range(empty):
        warnings.warn("All-NaN slice encountered", RuntimeWarning, stacklevel=6)
    if keepdims is np._NoValue or not keepdims:
        return result
    return result[(..., *[None if x in axes else slice(None) for x in range(ndim)])]


def _median(skips_nan: bool) -> Callable[..., Any]:
    def handler(
        a: Any,
        axis: Any = None,
        out: Any = None,
        overwrite_input: Any = False,
        keepdims: Any = False,
    ) -> Any:
        if not _takes(a, axis, out, overwrite_input, skips_nan):
            return None
        rows, axis, axes = _along_one_axis(a, axis)
        if not _leaves_c_order(rows, axis):
            return None
        pair = _select(rows, axis, _MIDDLE, tasks.FLOOR_AND_CEILING, skips_nan)
        if (nans := _nan_rows(rows, pair, skips_nan)) is None:
            return None
        middle = np.add.reduce(pair, 0, None if a.dtype.kind == "f" else dt.FLOAT64) / 2
        return _finished(middle, a.ndim, axes, keepdims, nans * skips_nan)

    return handler


@functools.cache
def _places_in_float64(function: Callable[..., Any], whole: int) -> bool:
    """Whether a number `q` keeps both its own precision and a float32 result, as since 2.4."""
    line, q = np.arange(3, dtype=dt.FLOAT32), whole * (0.5 + 1e-12)
    return bool(function(line, q, method="higher") == 2 and function(line, q).dtype == dt.FLOAT32)


def _fractions(q: Any, whole: int) -> ndarray | None:
    if not (type(q) in (int, float, list, tuple, ndarray) or isinstance(q, np.number)):
        return None
    given = np.asarray(q)
    # To `quantile`, integers are ranks, and give another dtype.
    if given.dtype != dt.FLOAT64 and not (given.dtype in dt.INTEGER and whole > 1):
        return None
    fractions = np.asarray(given / whole)
    if given.ndim > 1 or not given.size or not all(0 <= x <= 1 for x in fractions.flat):
        return None
    return fractions


def _blended(pairs: ndarray, fractions: ndarray, counts: Any, is_weak: bool) -> ndarray | None:
    low, high = pairs[0::2], pairs[1::2]
    gap = high - low
    if gap.dtype.kind == "i" and gap.min() < 0:
        return None  # it wrapped, of which NumPy may warn
    position = fractions.reshape(-1, *[1] * (pairs.ndim - 1)) * (counts - 1)
    weight = position - np.floor(position)
    rest, from_above = 1 - weight, weight >= 0.5
    if is_weak and gap.dtype == dt.FLOAT32:
        weight, rest = weight.astype(dt.FLOAT32), rest.astype(dt.FLOAT32)
    result: ndarray = low + gap * weight
    np.subtract(high, gap * rest, out=result, where=from_above)
    return result


def _quantile(function: Callable[..., Any], whole: int, skips_nan: bool) -> Callable[..., Any]:
    def handler(
        a: Any,
        q: Any,
        axis: Any = None,
        out: Any = None,
        overwrite_input: Any = False,
        method: Any = "linear",
        keepdims: Any = False,
    ) -> Any:
        if method not in _METHODS or not _takes(a, axis, out, overwrite_input, skips_nan):
            return None
        if (fractions := _fractions(q, whole)) is None:
            return None
        is_weak = type(q) in (int, float)
        single = a.dtype == dt.FLOAT32
        if single and isinstance(q, int | float) and not _places_in_float64(function, whole):
            return None
        rows, axis, axes = _along_one_axis(a, axis)
        wanted = fractions.repeat(1 if method in _PICKS else 2)
        result = _select(rows, axis, wanted, _METHODS[method], skips_nan)
        if (nans := _nan_rows(rows, result, skips_nan)) is None:
            return None
        if method not in _PICKS:
            if nans and single and not is_weak and (skips_nan or axis is None):
                return None  # NumPy's dtype then depends on which rows give NaN
            counts = math.prod(a.shape[x] for x in axes)
            if skips_nan and a.dtype.kind == "f":
                counts = _count_numbers(rows, axis)
            if (result := _blended(result, fractions, counts, is_weak)) is None:
                return None
        if not fractions.ndim:
            result = result[0]
        elif skips_nan and axis is not None:  # NumPy keeps each row's quantiles together
            result = np.moveaxis(np.moveaxis(result, 0, -1).copy(), -1, 0)
        return _finished(result, a.ndim, axes, keepdims, nans * skips_nan)

    return handler


def _samples(d: Data, *q: Any) -> list[Call]:
    x = d.x + 5  # which of two zeros is in the middle is not defined
    return [
        *(call(x, *q, axis=axis) for axis in (None, 0, -1)),
        call(x[:, 1:], *q, 1, keepdims=True),
        call(x.reshape(4, -1, d.n), *q, axis=(0, 2)),
        call(x.reshape(4, d.n, -1), *q, axis=1),
    ]


def _quantile_samples(d: Data, whole: int) -> list[Call]:
    some, many = [0.05 * whole, 0.5 * whole, whole], np.linspace(0, whole, 21)
    picks = [call(d.x + 5, some, axis=1, method=method) for method in _PICKS]
    return [*_samples(d, 0.3 * whole), *_samples(d, some), call(d.x + 5, many), *picks]


route(np.median, smallest=SMALLEST, samples=_samples)(_median(False))
route(np.nanmedian, smallest=SMALLEST_SKIPPING, samples=_samples)(_median(True))
for _function, _whole, _skips_nan in (
    (np.quantile, 1, False),
    (np.nanquantile, 1, True),
    (np.percentile, 100, False),
    (np.nanpercentile, 100, True),
):
    route(
        _function,
        smallest=SMALLEST_SKIPPING if _skips_nan else SMALLEST,
        samples=functools.partial(_quantile_samples, whole=_whole),
        when="the methods `linear`, `lower`, `higher` and `nearest`",
    )(_quantile(_function, _whole, _skips_nan))
