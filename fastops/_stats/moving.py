"""Statistics of a window of fixed length that moves along an axis."""

from __future__ import annotations  # or `help` spells out all of ArrayLike

import functools
import numbers
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastops._core.imports import import_module
from fastops._kernels.window.long_order import LONGEST_WINDOW
from fastops._kernels.window.moving import Order, moving
from fastops._kernels.window.summaries import Extreme, Moments, Summary, Total
from fastops._plan.operands import broadcast
from fastops._stats.checks import (
    common_float_dtype,
    in_one_shape,
    series_axis,
    whole_number,
)
from fastops._stats.containers import Call, statistic

_EXACT = 2**53  # float64 has every integer up to here


def _distinct_in_float64(a: np.ndarray) -> np.ndarray:
    """Values in the same order, of which no two become one in float64."""
    if a.dtype.kind not in "iu" or a.itemsize < 8 or not a.size:
        return a
    low, high = a.min(), a.max()
    if max(-int(low), int(high)) <= _EXACT:
        return a
    if int(high) - int(low) <= _EXACT:
        return a - low
    return np.unique(a, return_inverse=True)[1].reshape(a.shape)


def _move(
    name: str,
    kind: Summary | Order,
    arrays: list[Any],
    window: int,
    min_count: int | None,
    axis: Any,
    setting: float = 0,
) -> np.ndarray:
    dtype, arrays = common_float_dtype(name, arrays), in_one_shape(name, arrays)
    axis, window = series_axis(name, axis, arrays[0].ndim), whole_number(name, "window", window, 1)
    least = window if min_count is None else whole_number(name, "min_count", min_count)
    if window > (length := arrays[0].shape[axis]):
        raise ValueError(f"{name}: window {window} is longer than the axis, which has {length}")
    if isinstance(kind, Order) and window > LONGEST_WINDOW:
        raise ValueError(f"{name}: window must be at most {LONGEST_WINDOW}, got {window}")
    if least > window:
        raise ValueError(f"{name}: min_count {least} is more than the window, {window}")
    gives_position = kind.is_rank if isinstance(kind, Order) else getattr(kind, "wants_age", False)
    arrays = list(map(_distinct_in_float64, arrays)) if gives_position else arrays
    return moving(kind, arrays, dtype, axis, window, least, setting)


def _ddof(name: str, ddof: int) -> int:
    return min(whole_number(name, "ddof", ddof), 2**63)


def _long_enough(chunks: tuple[int, ...], least: int) -> tuple[int, ...]:
    """Join neighbours until none is shorter than `least`. Their sum is not."""
    joined = [0]
    for size in chunks:
        joined[-1] += size
        if joined[-1] >= least:
            joined.append(0)
    return (*joined[:-2], sum(joined[-2:]))


def _by_overlap(call: Call, *arrays: Any) -> Any:
    """Each chunk is computed together with the end of the one before."""
    da = import_module("dask.array")
    shape = broadcast(call.name, [x.shape for x in arrays])
    axis = series_axis(call.name, call.settings["axis"], len(shape))
    # A call on no series at all checks the settings, and finds the dtype.
    dtype = call(*(np.empty((0, shape[axis]), x.dtype) for x in arrays), axis=1).dtype
    window = int(call.settings["window"])
    chunks = next(da.broadcast_to(x, shape).chunks for x in arrays if hasattr(x, "chunks"))
    wide = (*chunks[:axis], _long_enough(chunks[axis], window), *chunks[axis + 1 :])
    result = da.map_overlap(
        functools.partial(call, axis=axis),
        *(da.broadcast_to(da.asarray(x), shape).rechunk(wide) for x in arrays),
        depth=[{axis: (window - 1, 0)}] * len(arrays),
        boundary="none",
        meta=np.empty((0,) * len(shape), dtype),
        token=call.name,
    )
    return result.rechunk(chunks)


_of_one, _of_two = statistic(_by_overlap), statistic(_by_overlap, arrays="a b")


@_of_one
def move_sum(a: ArrayLike, window: int, min_count: int | None = None, axis: int | str = -1) -> Any:
    """The sum of the last `window` values at each position along `axis`, skipping NaN.

    As in every `move_` function, the result is NaN where a window has fewer than `min_count` values
    that are not NaN. By default it must be full.
    """
    return _move("move_sum", Total(is_mean=False), [a], window, min_count, axis)


@_of_one
def move_mean(a: ArrayLike, window: int, min_count: int | None = None, axis: int | str = -1) -> Any:
    """The mean of each window, skipping NaN.

    >>> fo.stats.move_mean([1.0, 3.0, np.nan, 7.0], window=2, min_count=1)
    array([1., 2., 3., 7.])
    """
    return _move("move_mean", Total(is_mean=True), [a], window, min_count, axis)


@_of_one
def move_var(
    a: ArrayLike, window: int, min_count: int | None = None, axis: int | str = -1, ddof: int = 0
) -> Any:
    """The variance of each window, skipping NaN. `ddof` is 0 by default; numbagg's is 1."""
    return _move("move_var", Moments("var"), [a], window, min_count, axis, _ddof("move_var", ddof))


@_of_one
def move_std(
    a: ArrayLike, window: int, min_count: int | None = None, axis: int | str = -1, ddof: int = 0
) -> Any:
    """The standard deviation of each window, skipping NaN. numbagg's `ddof` is 1, not 0."""
    return _move("move_std", Moments("std"), [a], window, min_count, axis, _ddof("move_std", ddof))


@_of_two
def move_cov(
    a: ArrayLike,
    b: ArrayLike,
    window: int,
    min_count: int | None = None,
    axis: int | str = -1,
    ddof: int = 0,
) -> Any:
    """The covariance in each window, of pairs without NaN. numbagg's `ddof` is 1, not 0."""
    return _move(
        "move_cov", Moments("cov"), [a, b], window, min_count, axis, _ddof("move_cov", ddof)
    )


@_of_two
def move_corr(
    a: ArrayLike, b: ArrayLike, window: int, min_count: int | None = None, axis: int | str = -1
) -> Any:
    """The correlation in each window, of the pairs without NaN. It is NaN if a side is constant."""
    return _move("move_corr", Moments("corr"), [a, b], window, min_count, axis)


@_of_one
def move_min(a: ArrayLike, window: int, min_count: int | None = None, axis: int | str = -1) -> Any:
    """The minimum of each window, skipping NaN."""
    kind = Extreme(is_max=False, wants_age=False)
    return _move("move_min", kind, [a], window, min_count, axis)


@_of_one
def move_max(a: ArrayLike, window: int, min_count: int | None = None, axis: int | str = -1) -> Any:
    """The maximum of each window, skipping NaN."""
    kind = Extreme(is_max=True, wants_age=False)
    return _move("move_max", kind, [a], window, min_count, axis)


@_of_one
def move_argmin(
    a: ArrayLike, window: int, min_count: int | None = None, axis: int | str = -1
) -> Any:
    """How many steps back each window's minimum lies, as a float. The newest wins a tie."""
    kind = Extreme(is_max=False, wants_age=True)
    return _move("move_argmin", kind, [a], window, min_count, axis)


@_of_one
def move_argmax(
    a: ArrayLike, window: int, min_count: int | None = None, axis: int | str = -1
) -> Any:
    """How many steps back each window's maximum lies, as a float. The newest wins a tie."""
    kind = Extreme(is_max=True, wants_age=True)
    return _move("move_argmax", kind, [a], window, min_count, axis)


@_of_one
def move_median(
    a: ArrayLike, window: int, min_count: int | None = None, axis: int | str = -1
) -> Any:
    """The median of each window, skipping NaN."""
    return _move("move_median", Order(is_rank=False), [a], window, min_count, axis, 0.5)


@_of_one
def move_quantile(
    a: ArrayLike, window: int, min_count: int | None = None, axis: int | str = -1, *, q: float
) -> Any:
    """The quantile `q` of each window, skipping NaN, with NumPy's linear interpolation."""
    if not isinstance(q, numbers.Real):
        raise TypeError(f"move_quantile: q must be a number, got {q!r}")
    if not 0 <= float(q) <= 1:
        raise ValueError(f"move_quantile: q must be between 0 and 1, got {q}")
    return _move("move_quantile", Order(is_rank=False), [a], window, min_count, axis, q)


@_of_one
def move_rank(a: ArrayLike, window: int, min_count: int | None = None, axis: int | str = -1) -> Any:
    """The rank of each value in its window, from -1 to 1, skipping NaN. Ties share their mean."""
    return _move("move_rank", Order(is_rank=True), [a], window, min_count, axis)
