"""Reductions that skip NaN."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.imports import import_module
from fastops._interop.routes.numpy_folds import nan_skipping
from fastops._interop.routes.reducers import run_reduction
from fastops._kernels.fold.reduction import Dtypes, Reduction
from fastops._ops.define import Dims
from fastops._simd.folds import basic, groups, missing
from fastops._simd.lang.lanes import Lanes, isnan
from fastops._stats.checks import float_dtype, many_axes, total_dtype, whole_number
from fastops._stats.containers import any_lazy, handles_dask, kept_axes, statistic
from fastops._stats.grouped import by_group

_Rule = Callable[[str, DType], DType]


def _engine(
    fold: type[basic.Fold], result: _Rule, element: _Rule = dt.canonical, formula: Any = None
) -> Reduction:
    def rule(name: str, given: tuple[DType, ...], dtype: DType | None) -> Dtypes:
        indices = (dt.INT64,) if issubclass(fold, basic.ArgMax) else ()
        return Dtypes((element(name, given[0]),), (result(name, given[0]), *indices))

    return Reduction("stats", fold, rule, formula)


def _always(dtype: DType) -> _Rule:
    return lambda *_: dtype


def _is_nan(x: Lanes, settings: Any) -> Lanes:
    return isnan(x)


def _is_number(x: Lanes, settings: Any) -> Lanes:
    return ~isnan(x)


def _square(x: Lanes, settings: Any) -> Lanes:
    wide = basic.widened(x)
    return wide * wide


_SUM = _engine(basic.NanSum, total_dtype)
_SQUARES = _engine(basic.Sum, total_dtype, formula=_square)
_COUNT = _engine(basic.Count, _always(dt.INT64), formula=_is_number)
_ANY, _ALL = (_engine(x, _always(dt.BOOL), formula=_is_nan) for x in (basic.Max, basic.Min))
_MEAN = _engine(basic.ignoring_nan(basic.Mean), float_dtype, float_dtype)
# In float64 a run takes two passes, which it needs when it starts with NaN and has no origin.
_VAR, _STD = (
    _engine(basic.ignoring_nan(x), float_dtype, _always(dt.FLOAT64))
    for x in (missing.Variance, missing.Deviation)
)
_MIN, _MAX = (_engine(nan_skipping(x), dt.canonical) for x in (basic.Min, basic.Max))
_ARGMIN, _ARGMAX = (_engine(x, dt.canonical) for x in (missing.ArgMin, missing.ArgMax))
_MERGED: dict[Reduction, type[groups.GroupFold]] = {  # on Dask, the elements are one group
    _SUM: groups.Sum,
    _COUNT: groups.Count,
    _MEAN: groups.Mean,
    _VAR: groups.Variance,
    _STD: groups.Deviation,
    _MIN: groups.Min,
    _MAX: groups.Max,
    _ARGMIN: groups.ArgMin,
    _ARGMAX: groups.ArgMax,
}


def _reduce(name: str, engine: Reduction, a: Any, axis: Any, ddof: Any = 0) -> Any:
    axes, ddof = tuple(sorted(many_axes(name, axis, a.ndim))), whole_number(name, "ddof", ddof)
    if not axes:
        a, axes = a[..., None], (a.ndim,)
    count, gives_index = math.prod(a.shape[k] for k in axes), engine in (_ARGMIN, _ARGMAX)
    if not count and (gives_index or engine in (_MIN, _MAX)):
        raise ValueError(f"{name}: cannot reduce over an empty axis of shape {a.shape}")
    if any_lazy(a):
        result = _lazily(name, engine, a, axes, ddof, count)
        return (
            result.map_blocks(_checked_indices, name, meta=result._meta) if gives_index else result
        )
    result = run_reduction(engine, a, axes, False, (float(ddof),))
    if gives_index:
        values, result = result
        if a.dtype.kind not in "biu" and run_reduction(_ANY, values, None, False):
            raise ValueError(f"{name}: all-NaN slice encountered")
    return result if result.ndim else result[()]


def _lazily(name: str, engine: Reduction, a: Any, axes: Any, ddof: int, count: int) -> Any:
    if engine is _SQUARES:
        wide = a.astype(groups.wide_dtype(a.dtype))
        return (wide * wide).sum(axes).astype(total_dtype(name, a.dtype))
    labels = import_module("fastops._stats.chunks").one_group(tuple(a.chunks[k] for k in axes))
    result = by_group(name, _MERGED.get(engine, groups.Count), a, labels, 1, axes, ddof)[..., 0]
    return result < count if engine is _ANY else result == 0 if engine is _ALL else result


def _checked_indices(indices: Any, name: str) -> Any:
    if np.any(indices < 0):
        raise ValueError(f"{name}: all-NaN slice encountered")
    return indices


_reduction = statistic(handles_dask, axes=kept_axes)


@_reduction
def nansum(a: Any, axis: Dims | str = None) -> Any:
    """The sum of the elements that are not NaN."""
    return _reduce("nansum", _SUM, a, axis)


@_reduction
def ss(a: Any, axis: Dims | str = None) -> Any:
    """The sum of squares. As in bottleneck, it does not skip NaN."""
    return _reduce("ss", _SQUARES, a, axis)


@_reduction
def nancount(a: Any, axis: Dims | str = None) -> Any:
    """How many elements are not NaN."""
    return _reduce("nancount", _COUNT, a, axis)


@_reduction
def anynan(a: Any, axis: Dims | str = None) -> Any:
    """Whether some element is NaN."""
    return _reduce("anynan", _ANY, a, axis)


@_reduction
def allnan(a: Any, axis: Dims | str = None) -> Any:
    """Whether every element is NaN."""
    return _reduce("allnan", _ALL, a, axis)


@_reduction
def nanmean(a: Any, axis: Dims | str = None) -> Any:
    """The mean of the elements that are not NaN, or NaN if there are none."""
    return _reduce("nanmean", _MEAN, a, axis)


@_reduction
def nanvar(a: Any, axis: Dims | str = None, ddof: int = 0) -> Any:
    """The variance, or NaN without more than `ddof` numbers. In numbagg, `ddof` defaults to 1."""
    return _reduce("nanvar", _VAR, a, axis, ddof)


@_reduction
def nanstd(a: Any, axis: Dims | str = None, ddof: int = 0) -> Any:
    """The square root of `nanvar`. In numbagg, `ddof` defaults to 1."""
    return _reduce("nanstd", _STD, a, axis, ddof)


@_reduction
def nanmin(a: Any, axis: Dims | str = None) -> Any:
    """The least number, or NaN if all elements are."""
    return _reduce("nanmin", _MIN, a, axis)


@_reduction
def nanmax(a: Any, axis: Dims | str = None) -> Any:
    """The greatest number, or NaN if all elements are."""
    return _reduce("nanmax", _MAX, a, axis)


@_reduction
def nanargmin(a: Any, axis: Dims | str = None) -> Any:
    """The index of the first least number. A slice of NaNs is a ValueError."""
    return _reduce("nanargmin", _ARGMIN, a, axis)


@_reduction
def nanargmax(a: Any, axis: Dims | str = None) -> Any:
    """The index of the first greatest number. A slice of NaNs is a ValueError."""
    return _reduce("nanargmax", _ARGMAX, a, axis)


count = nancount
