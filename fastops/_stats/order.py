"""Medians, quantiles and ranks, on the sorting kernels."""

import functools
import math
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.imports import import_module
from fastops._kernels.copy.strided import copied
from fastops._kernels.fold.reduction import Dtypes, Reduction
from fastops._kernels.lines.ranks import assign_ranks
from fastops._kernels.sort import tasks
from fastops._kernels.sort.jobs import Job
from fastops._kernels.sort.sorting import sort_rows
from fastops._ops.define import Dims, Ref, planned
from fastops._ops.reduce.sorting import sorted_with_indices
from fastops._plan.operands import as_array
from fastops._plan.refs import as_ref, new
from fastops._plan.steps import step
from fastops._simd.folds import basic
from fastops._simd.lang.lanes import Lanes, isfinite, where
from fastops._stats.checks import float_dtype, many_axes, one_axis
from fastops._stats.containers import (
    Axes,
    Call,
    any_lazy,
    handles_dask,
    kept_axes,
    same_axes,
    statistic,
)

_MIDDLE = np.array([0.5, 0.5])


class _Midpoint(basic.Fold):
    """The mean of two. Halving first would round subnormals, so it serves only on overflow."""

    def start(self, x: Lanes) -> basic.State:
        return x.like(0), x.like(0)

    def step(self, state: basic.State, x: Lanes, position: Lanes) -> basic.State:
        return self.merge(state, (x, x * 0.5))

    def merge(self, a: basic.State, b: basic.State) -> basic.State:
        return a[0] + b[0], a[1] + b[1]

    def finish(self, state: basic.State, count: Lanes) -> Lanes:
        total, halves = state
        return where(isfinite(total), total * 0.5, halves)


_midpoint = Reduction(
    "stats", _Midpoint, lambda name, x, _: Dtypes((dt.FLOAT64,), (float_dtype(name, x[0]),))
)


@planned("stats")
def _select(rows: Ref, fractions: Ref | None, is_flat: bool, skips_nan: bool) -> Ref:
    """Quantiles along the last axis, or of everything. Without `fractions`, the median."""
    axis, others = (None, ()) if is_flat else (rows.ndim - 1, rows.shape[:-1])
    if fractions is None:
        rows = rows.view(dt.UINT8) if rows.dtype == dt.BOOL else rows
        job = Job(
            tasks.quantiles, kept=2, interpolation=tasks.FLOOR_AND_CEILING, skips_nan=skips_nan
        )
        return _midpoint(sort_rows(job, rows, axis, (2, *others), as_ref(_MIDDLE))[0], 0)
    dtype = float_dtype("stats", rows.dtype)
    if dt.canonical("stats", rows.dtype) not in (dt.FLOAT32, dt.FLOAT64):  # which alone interpolate
        rows = copied(rows, dt.FLOAT64)
    job = Job(tasks.quantiles, kept=fractions.size, skips_nan=skips_nan)
    result: Ref = sort_rows(job, rows, axis, (*fractions.shape, *others), fractions)[0]
    return result if result.dtype == dtype else copied(result, dtype)


def _quantiles(name: str, a: Any, axis: Any, fractions: Any = None) -> Any:
    axes, dtype = sorted(many_axes(name, axis, a.ndim)), float_dtype(name, a.dtype)
    kept = [k for k in range(a.ndim) if k not in axes]
    leading, others = np.shape(fractions), [a.shape[k] for k in kept]
    if any_lazy(a):
        function = functools.partial(_quantiles, name, axis=axes, fractions=fractions)
        layout = [*((n,) for n in leading), *kept]
        return import_module("fastops._stats.chunks").whole(function, a, axes, layout, dtype)
    if not a.size:
        return np.full((*leading, *others), math.nan, dtype)[()]
    rows = a.transpose(*kept, *axes).reshape(*others, -1) if kept else a
    result = _select(rows, fractions, not kept, name != "median")
    return result if result.ndim else result[()]


@statistic(handles_dask, axes=kept_axes)
def median(a: Any, axis: Dims | str = None) -> Any:
    """The middle element or the mean of the middle two, or NaN if any element is."""
    return _quantiles("median", a, axis)


@statistic(handles_dask, axes=kept_axes)
def nanmedian(a: Any, axis: Dims | str = None) -> Any:
    """The median of the elements that are not NaN."""
    return _quantiles("nanmedian", a, axis)


def _quantile_axes(call: Call, ndim: int) -> Axes:
    return [*["quantile"] * np.ndim(call.settings["quantiles"]), *kept_axes(call, ndim)]


@statistic(handles_dask, axes=_quantile_axes)
def nanquantile(a: Any, quantiles: Any, axis: Dims | str = None) -> Any:
    """Linear quantiles of the elements that are not NaN. A list of them makes the first axis."""
    fractions = as_array("nanquantile", np.asarray(quantiles))
    if fractions.dtype not in dt.REAL:
        raise TypeError(f"nanquantile: quantiles must be real, got {fractions.dtype}")
    if fractions.ndim > 1 or not ((fractions >= 0) & (fractions <= 1)).all():
        raise ValueError(f"nanquantile: expected a number or a list from 0 to 1, got {quantiles}")
    return _quantiles("nanquantile", a, axis, fractions.astype(dt.FLOAT64))


@planned("stats")
def _rank(name: str, a: Ref, axis: int) -> Any:
    rows: Any = np.moveaxis(a, axis, -1)  # type: ignore[type-var]
    ordered = sorted_with_indices(name, rows, -1)
    ranks: Any = step(assign_ranks, new(rows.shape, dt.FLOAT64), *ordered, name == "nanrankdata")
    return ranks


def _ranks(name: str, a: Any, axis: Any) -> Any:
    if axis is None and any_lazy(a) and not a.size:  # which Dask cannot reshape
        return import_module("dask.array").empty(0, dtype=dt.FLOAT64, chunks=-1)
    a, axis = (a.reshape(-1), 0) if axis is None else (a, one_axis(name, axis, a.ndim))
    if any_lazy(a):
        function, chunks = functools.partial(_ranks, name, axis=axis), "fastops._stats.chunks"
        return import_module(chunks).whole(function, a, [axis], range(a.ndim), dt.FLOAT64)
    return np.moveaxis(_rank(name, a, axis), -1, axis)


def _rank_axes(call: Call, ndim: int) -> Axes:
    return ["flat"] if call.settings["axis"] is None and ndim != 1 else same_axes(call, ndim)


@statistic(handles_dask, axes=_rank_axes)
def rankdata(a: Any, axis: int | str | None = None) -> Any:
    """Ranks from 1, with the mean rank for ties. NaNs come last, in order. No axis flattens."""
    return _ranks("rankdata", a, axis)


@statistic(handles_dask, axes=_rank_axes)
def nanrankdata(a: Any, axis: int | str | None = None) -> Any:
    """`rankdata`, but NaN has the rank NaN."""
    return _ranks("nanrankdata", a, axis)
