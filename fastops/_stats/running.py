"""Exponential windows and fills: statistics that carry a state along an axis."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.imports import import_module
from fastops._kernels.copy.strided import copied
from fastops._kernels.lines.carrying import carry
from fastops._ops.define import Ref, planned
from fastops._ops.settings import as_double
from fastops._plan.operands import container_library
from fastops._simd.folds import running
from fastops._simd.folds.running import Running
from fastops._stats.checks import (
    common_float_dtype,
    in_one_shape,
    series_axis,
    whole_number,
)
from fastops._stats.containers import any_lazy, handles_dask, statistic


@planned("stats")
def _carry(
    kind: Any,
    inputs: Sequence[Ref],
    axis: int,
    backward: bool,
    dtype: Any,
    settings: Ref,
    initial: Ref | None,
    keeps_state: bool,
) -> Any:
    out, final = carry(kind, inputs, axis, backward, dtype, settings, initial, keeps_state)
    return (out, final) if keeps_state else out


def _carry_chunk(name: str, kind: Any, how: Any, state: Any, *inputs: Any) -> Any:
    if issubclass(kind, running.Decaying) and inputs[kind.series :]:
        _check_alpha(name, inputs[-1])
    return _carry(kind, inputs, *how, state, True)


def _along(
    name: str,
    kind: type[Running],
    inputs: list[Any],
    axis: int,
    backward: bool,
    dtype: Any,
    *settings: float,
) -> Any:
    how = axis, backward, dtype, np.array(settings, dt.FLOAT64)
    if any_lazy(*inputs):
        run = functools.partial(_carry_chunk, name, kind, how)
        return import_module("fastops._stats.chunks").carried(run, inputs, *how[:3])
    inputs[1:] = [np.broadcast_to(x, inputs[0].shape) for x in inputs[1:]]
    return _carry(kind, inputs, *how, None, False)


def _check_alpha(name: str, alpha: Any) -> None:
    for value in [alpha] if type(alpha) is float else [alpha.min(initial=1), alpha.max(initial=0)]:
        if not 0 <= value <= 1:
            raise ValueError(f"{name}: alpha must be between 0 and 1, got {value}")


def decaying(
    name: str, kind: type[Running], inputs: list[Any], alpha: Any, min_weight: Any, axis: Any
) -> Any:
    """Of ndarrays or Dask arrays."""
    dtype, inputs = common_float_dtype(name, inputs), in_one_shape(name, inputs)
    shape, min_weight = inputs[0].shape, as_double(name, "min_weight", min_weight)
    axis = series_axis(name, axis, len(shape))
    if not min_weight >= 0:
        raise ValueError(f"{name}: min_weight must be at least 0, got {min_weight}")
    if container_library(alpha) == "dask" and not alpha.ndim:
        alpha = alpha[(None,) * len(shape)]
    if not np.ndim(alpha):
        _check_alpha(name, alpha := as_double(name, "alpha", alpha))
        return _along(name, kind, inputs, axis, False, dtype, alpha, min_weight)
    if alpha.shape == (shape[axis],):
        alpha = alpha[tuple(slice(None) if k == axis else None for k in range(len(shape)))]
    elif alpha.ndim != len(shape) or any(
        n not in (1, m) for n, m in zip(alpha.shape, shape, strict=True)
    ):
        raise ValueError(
            f"{name}: alpha needs shape {(shape[axis],)} or {shape}, got {alpha.shape}"
        )
    if not any_lazy(alpha):
        _check_alpha(name, alpha)
    return _along(name, kind, [*inputs, alpha], axis, False, dtype, math.nan, min_weight)


def _fill(name: str, a: Any, label: str, limit: Any, axis: Any, backward: bool) -> Any:
    axis, dtype = series_axis(name, axis, a.ndim), dt.canonical(name, a.dtype)
    limit = math.inf if limit is None else min(whole_number(name, label, limit), a.shape[axis])
    if dtype not in dt.FLOATING:
        return a.astype(dtype).copy() if any_lazy(a) else copied(a)
    return _along(name, running.Fill, [a], axis, backward, dtype, limit, 0)


@statistic(handles_dask, arrays="arr")
def ffill(arr: Any, *, limit: int | None = None, axis: int | str = -1) -> Any:
    """Each NaN replaced by the last number before it, if that is at most `limit` steps away."""
    return _fill("ffill", arr, "limit", limit, axis, False)


@statistic(handles_dask, arrays="arr")
def bfill(arr: Any, *, limit: int | None = None, axis: int | str = -1) -> Any:
    """Each NaN replaced by the next number, if that is at most `limit` steps away."""
    return _fill("bfill", arr, "limit", limit, axis, True)


@statistic(handles_dask)
def push(a: Any, n: int | None = None, axis: int | str = -1) -> Any:
    """bottleneck's name for `ffill`, with `n` for the limit."""
    return _fill("push", a, "n", n, axis, False)


_of_one, _of_two = (statistic(handles_dask, arrays=f"{x} alpha?") for x in ("a", "a1 a2"))


@_of_one
def move_exp_nancount(a: Any, *, alpha: Any, min_weight: float = 0, axis: int | str = -1) -> Any:
    """The sum of the weights: 1 for a new number, times 1 - alpha for each step since."""
    return decaying("move_exp_nancount", running.Decaying, [a], alpha, min_weight, axis)


@_of_one
def move_exp_nansum(a: Any, *, alpha: Any, min_weight: float = 0, axis: int | str = -1) -> Any:
    """The exponentially weighted sum."""
    return decaying("move_exp_nansum", running.Sum, [a], alpha, min_weight, axis)


@_of_one
def move_exp_nanmean(a: Any, *, alpha: Any, min_weight: float = 0, axis: int | str = -1) -> Any:
    """The exponentially weighted mean."""
    return decaying("move_exp_nanmean", running.Mean, [a], alpha, min_weight, axis)


@_of_one
def move_exp_nanvar(a: Any, *, alpha: Any, min_weight: float = 0, axis: int | str = -1) -> Any:
    """The exponentially weighted variance, corrected for bias as in pandas."""
    return decaying("move_exp_nanvar", running.Variance, [a], alpha, min_weight, axis)


@_of_one
def move_exp_nanstd(a: Any, *, alpha: Any, min_weight: float = 0, axis: int | str = -1) -> Any:
    """The square root of `move_exp_nanvar`."""
    return decaying("move_exp_nanstd", running.Deviation, [a], alpha, min_weight, axis)


@_of_two
def move_exp_nancov(
    a1: Any, a2: Any, *, alpha: Any, min_weight: float = 0, axis: int | str = -1
) -> Any:
    """The exponentially weighted covariance of the pairs without a NaN, corrected for bias."""
    return decaying("move_exp_nancov", running.Covariance, [a1, a2], alpha, min_weight, axis)


@_of_two
def move_exp_nancorr(
    a1: Any, a2: Any, *, alpha: Any, min_weight: float = 0, axis: int | str = -1
) -> Any:
    """The exponentially weighted correlation of the pairs without a NaN."""
    return decaying("move_exp_nancorr", running.Correlation, [a1, a2], alpha, min_weight, axis)
