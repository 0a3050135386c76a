"""Statistics of the elements that share a label."""

import functools
from collections.abc import Callable
from typing import Any

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.imports import import_module
from fastops._kernels.lines import grouping
from fastops._ops.define import Dims, Ref, planned
from fastops._ops.reduce.extremes import amax
from fastops._simd.folds import groups as folds
from fastops._simd.folds.groups import GroupFold
from fastops._stats.checks import float_dtype, many_axes, total_dtype, whole_number
from fastops._stats.containers import any_lazy, handles_dask, kept_axes, statistic

_RESULTS: dict[type[GroupFold], Callable[[str, DType], DType]] = {
    **dict.fromkeys([folds.Sum, folds.SumOfSquares, folds.Product], total_dtype),
    **dict.fromkeys([folds.Mean, folds.Variance, folds.Deviation], float_dtype),
    **dict.fromkeys([folds.First, folds.Last, folds.Min, folds.Max], dt.canonical),
    **dict.fromkeys([folds.Count, folds.ArgMin, folds.ArgMax], lambda *_: dt.INT64),
    **dict.fromkeys([folds.AnyTrue, folds.AllTrue], lambda *_: dt.BOOL),
}
_FOR_FLOATS: dict[Any, type[GroupFold]] = {folds.Min: folds.FloatMin, folds.Max: folds.FloatMax}


@planned("stats")
def _fold(
    name: str, kind: Any, values: Ref, labels: Ref, groups: int, start: int, dtype: Any, ddof: int
) -> Ref:
    parts = grouping.fold_groups(name, kind, values, labels, groups, start)
    return grouping.merge_parts(kind, parts, values.dtype, dtype, ddof)


@planned("stats")
def _merge(kind: Any, parts: Ref, given: Any, dtype: Any, ddof: int) -> Ref:
    return grouping.merge_parts(kind, parts, given, dtype, ddof)


def _fold_chunk(name: str, kind: Any, groups: int, values: Any, labels: Any, start: Any) -> Any:
    return _fold(name, kind, values, labels, groups, int(start[0]), None, 0)


def _merge_chunks(kind: Any, given: DType, ddof: int, parts: Any, dtype: DType | None) -> Any:
    return _merge(kind, parts, given, dtype, ddof)


def by_group(
    name: str,
    kind: type[GroupFold],
    values: Any,
    labels: Any,
    num_labels: Any,
    axis: Any,
    ddof: Any = 0,
) -> Any:
    """Of ndarrays or Dask arrays."""
    if labels.dtype.kind not in "iu":
        raise TypeError(f"{name}: labels must be integers, got {labels.dtype}; factorize them")
    axes, ddof = many_axes(name, axis, values.ndim), whole_number(name, "ddof", ddof)
    if labels.shape != (shape := tuple(values.shape[k] for k in axes)):
        raise ValueError(f"{name}: labels need shape {shape} for axis={axis}, got {labels.shape}")
    if num_labels is not None:
        groups = whole_number(name, "num_labels", num_labels)
    elif any_lazy(labels):
        raise ValueError(f"{name}: labels in a Dask array need num_labels")
    else:
        groups = max(int(amax(labels)) + 1, 0) if labels.size else 0
    values = values.transpose(*(k for k in range(values.ndim) if k not in axes), *axes)
    if not axes:
        values, labels = values[..., None], labels[..., None]
    dtype, is_lazy = _RESULTS[kind](name, values.dtype), any_lazy(values, labels)
    kind = _FOR_FLOATS.get(kind, kind) if dtype in dt.FLOATING else kind
    if not any_lazy(labels) and (is_lazy or not values.size or not groups):
        grouping.check_labels(name, labels, groups)  # as no kernel will, or not yet
    if not is_lazy:
        return _fold(name, kind, values, labels, groups, 0, dtype, ddof)
    fold = functools.partial(_fold_chunk, name, kind, groups)
    merge = functools.partial(_merge_chunks, kind, values.dtype, ddof)
    chunks = import_module("fastops._stats.chunks")
    return chunks.merged(fold, merge, values, labels, kind.fields, groups, dtype)


_grouped = statistic(
    handles_dask, arrays="values labels", axes=lambda call, ndim: [*kept_axes(call, ndim), "group"]
)


@_grouped
def group_nansum(
    values: Any, labels: Any, *, num_labels: int | None = None, axis: Dims | str = None
) -> Any:
    """Each group's sum. The groups make the last axis, and negative labels are left out."""
    return by_group("group_nansum", folds.Sum, values, labels, num_labels, axis)


@_grouped
def group_nansum_of_squares(
    values: Any, labels: Any, *, num_labels: int | None = None, axis: Dims | str = None
) -> Any:
    """Each group's sum of squares."""
    return by_group("group_nansum_of_squares", folds.SumOfSquares, values, labels, num_labels, axis)


@_grouped
def group_nanprod(
    values: Any, labels: Any, *, num_labels: int | None = None, axis: Dims | str = None
) -> Any:
    """Each group's product."""
    return by_group("group_nanprod", folds.Product, values, labels, num_labels, axis)


@_grouped
def group_nancount(
    values: Any, labels: Any, *, num_labels: int | None = None, axis: Dims | str = None
) -> Any:
    """How many elements of each group are not NaN."""
    return by_group("group_nancount", folds.Count, values, labels, num_labels, axis)


@_grouped
def group_nanmean(
    values: Any, labels: Any, *, num_labels: int | None = None, axis: Dims | str = None
) -> Any:
    """Each group's mean, or NaN if it has no numbers.

    >>> fo.stats.group_nanmean([1.0, 10.0, 3.0, np.nan], labels=[0, 1, 0, 1])
    array([ 2., 10.])
    """
    return by_group("group_nanmean", folds.Mean, values, labels, num_labels, axis)


@_grouped
def group_nanvar(
    values: Any,
    labels: Any,
    *,
    ddof: int = 0,
    num_labels: int | None = None,
    axis: Dims | str = None,
) -> Any:
    """Each group's variance. In numbagg, `ddof` defaults to 1."""
    return by_group("group_nanvar", folds.Variance, values, labels, num_labels, axis, ddof)


@_grouped
def group_nanstd(
    values: Any,
    labels: Any,
    *,
    ddof: int = 0,
    num_labels: int | None = None,
    axis: Dims | str = None,
) -> Any:
    """Each group's standard deviation. In numbagg, `ddof` defaults to 1."""
    return by_group("group_nanstd", folds.Deviation, values, labels, num_labels, axis, ddof)


@_grouped
def group_nanmin(
    values: Any, labels: Any, *, num_labels: int | None = None, axis: Dims | str = None
) -> Any:
    """Each group's least number. Without one it is NaN, or 0 for integers."""
    return by_group("group_nanmin", folds.Min, values, labels, num_labels, axis)


@_grouped
def group_nanmax(
    values: Any, labels: Any, *, num_labels: int | None = None, axis: Dims | str = None
) -> Any:
    """Each group's greatest number. Without one it is NaN, or 0 for integers."""
    return by_group("group_nanmax", folds.Max, values, labels, num_labels, axis)


@_grouped
def group_nanfirst(
    values: Any, labels: Any, *, num_labels: int | None = None, axis: Dims | str = None
) -> Any:
    """Each group's first number. Without one it is NaN, or 0 for integers."""
    return by_group("group_nanfirst", folds.First, values, labels, num_labels, axis)


@_grouped
def group_nanlast(
    values: Any, labels: Any, *, num_labels: int | None = None, axis: Dims | str = None
) -> Any:
    """Each group's last number. Without one it is NaN, or 0 for integers."""
    return by_group("group_nanlast", folds.Last, values, labels, num_labels, axis)


@_grouped
def group_nanargmin(
    values: Any, labels: Any, *, num_labels: int | None = None, axis: Dims | str = None
) -> Any:
    """The flat index into `labels` of each group's first minimum, or -1."""
    return by_group("group_nanargmin", folds.ArgMin, values, labels, num_labels, axis)


@_grouped
def group_nanargmax(
    values: Any, labels: Any, *, num_labels: int | None = None, axis: Dims | str = None
) -> Any:
    """The flat index into `labels` of each group's first maximum, or -1."""
    return by_group("group_nanargmax", folds.ArgMax, values, labels, num_labels, axis)


@_grouped
def group_nanany(
    values: Any, labels: Any, *, num_labels: int | None = None, axis: Dims | str = None
) -> Any:
    """Whether some number in each group is not zero."""
    return by_group("group_nanany", folds.AnyTrue, values, labels, num_labels, axis)


@_grouped
def group_nanall(
    values: Any, labels: Any, *, num_labels: int | None = None, axis: Dims | str = None
) -> Any:
    """Whether no number in each group is zero."""
    return by_group("group_nanall", folds.AllTrue, values, labels, num_labels, axis)
