"""Counting elements in bins."""

import math
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.fold.reduction import Dtypes, Reduction
from fastops._kernels.search.histogram import SETTINGS, Settings, histogram
from fastops._ops.define import OpKind, Out, Ref, Tensor, operator, planned
from fastops._ops.reduce.bounds import value_range
from fastops._ops.samples import call
from fastops._ops.settings import element, real_number
from fastops._plan.operands import as_int
from fastops._plan.refs import new
from fastops._plan.steps import host_step
from fastops._simd.folds import basic as folds
from fastops._simd.lang.lanes import Lanes, at_most, where

# As unsigned, a negative index is larger than any other.
_unsigned_max = Reduction(
    "bincount", folds.Max, lambda _, given, __: Dtypes((np.dtype(f"u{given[0].itemsize}"),), given)
)


def _equal_bins(x: Lanes, settings: Settings, bins: Lanes) -> Lanes:
    """torch's arithmetic, step for step, since its roundings decide where the edges fall.

    A span of 0 says that all elements are equal, and those go in the middle bin.
    """
    low, high, scale, span = (setting.to(x.dtype) for setting in settings.values)
    position = (x * scale - low * scale) * bins.to(x.dtype) / span
    signed = np.dtype(f"i{bins.dtype.itemsize}")
    found = at_most(position.to(signed).to(bins.dtype), bins - 1)
    return where(span == 0, bins >> 1, where((x >= low) & (x <= high), found, bins))


def _check_range(low: float, high: float) -> None:
    if not (math.isfinite(low) and math.isfinite(high)):
        raise ValueError(f"histc: the range [{low}, {high}] is not finite")
    if low > high:
        raise ValueError(f"histc: min={low} is above max={high}")


def _bin_settings(dtype: DType, bins: int, low: float, high: float) -> tuple[float, ...]:
    """The outer edges, a power of two that prevents overflow, and their scaled distance."""
    if low == high:
        return (0.0,) * SETTINGS
    working = dt.compute_dtype(dtype)
    with np.errstate(under="ignore"):
        first, last = (float(dtype.type(float(edge))) for edge in (low, high))
    fits = (last / 2 - first / 2) * min(bins, 2**63) < dt.largest(working) / 4
    scale = 1.0 if fits else 2.0**-66
    return first, last, scale, float(working.type(last * scale - first * scale)) or 1.0


def _settings_for_range(settings: Tensor, bins: int, smallest: Tensor, largest: Tensor) -> None:
    low, high = smallest.item(), largest.item()
    _check_range(low, high)
    settings[:] = _bin_settings(smallest.dtype, bins, low, high)


@planned("histc")
def _histc(input: Ref, bins: int, settings: Ref | None) -> Ref:
    """The range is data, so that any range shares one plan. None stands for the input's own."""
    if settings is None and input.size:
        settings = host_step(
            _settings_for_range, new([SETTINGS], dt.FLOAT64), bins, *value_range(input)
        )
    dtype = dt.canonical("histc", input.dtype)
    return histogram("histc", _equal_bins, [input], bins, dtype, settings)


@operator(samples=lambda d: [call(d.x, 100, -4, 4), call(d.x)], aten="histc")
def histc(
    input: Tensor, bins: int = 100, min: float = 0, max: float = 0, *, out: Out = None
) -> Tensor:
    """How many elements fall in each of `bins` equal bins from `min` to `max`, both included.

    If those are equal, the range is that of the input. The counts have the input's dtype.
    """
    bins, dtype = as_int("histc", "bins", bins), dt.canonical("histc", input.dtype)
    low, high = real_number("histc", "min", min), real_number("histc", "max", max)
    if dtype not in dt.FLOATING:
        raise TypeError(f"histc: not defined for {dtype}")
    if bins < 1:
        raise ValueError(f"histc: bins must be positive, got {bins}")
    if low == high:
        return _histc(input, bins, None, out=out)
    _check_range(element("histc", "min", low, dtype), element("histc", "max", high, dtype))
    return _histc(input, bins, np.array(_bin_settings(dtype, bins, low, high)), out=out)


def own_bin(x: Lanes, settings: Settings, bins: Lanes) -> Lanes:
    """The bound matters only if another thread changes the input after it was checked."""
    return at_most(x.to(bins.dtype), bins)


def _check_weights(weights: Tensor, shape: tuple[int, ...]) -> DType:
    """The dtype of their sums."""
    dtype = dt.canonical("bincount", weights.dtype)
    if dtype in dt.COMPLEX:
        raise TypeError(f"bincount: weights must be real, got {dtype}")
    if weights.shape != shape:
        raise ValueError(f"bincount: the input has shape {shape}, but weights {weights.shape}")
    if not weights.size:
        return dt.INT64  # as in torch and NumPy
    return dt.FLOAT32 if dtype == dt.FLOAT32 else dt.FLOAT64


def _check_bincount(array: Tensor, weights: Out, minlength: Any) -> tuple[DType, int]:
    if array.dtype.kind not in "iu":
        raise TypeError(f"bincount: expected integers, got {array.dtype}")
    if array.ndim != 1:
        raise ValueError(f"bincount: expected a 1-d input, got shape {array.shape}")
    if (minlength := as_int("bincount", "minlength", minlength)) < 0:
        raise ValueError(f"bincount: minlength must not be negative, got {minlength}")
    return dt.INT64 if weights is None else _check_weights(weights, array.shape), minlength


@planned("bincount")
def largest_index(indices: Ref) -> Ref:
    return _unsigned_max(indices)


@planned("bincount")
def count_indices(indices: Ref, weights: Ref | None, bins: int, dtype: DType) -> Ref:
    inputs = [indices] if weights is None else [indices, weights]
    return histogram("bincount", own_bin, inputs, bins, dtype)


@operator(
    kind=OpKind.DATA_DEPENDENT,
    samples=lambda d: [call(d.labels(d.size)), call(d.labels(d.size), d.rng.random(d.size))],
)
def bincount(
    input: Tensor, weights: Tensor | None = None, minlength: int = 0, *, out: Out = None
) -> Tensor:
    """How often each of 0, 1, 2, ... occurs in a 1-d input, or the sum of its `weights`."""
    dtype, bins = _check_bincount(input, weights, minlength)
    if input.size:
        if (largest := largest_index(input).item()) < 0:
            raise ValueError(f"bincount: the input must not be negative, got {largest}")
        bins = max(bins, largest + 1)
    return count_indices(input, weights, bins, dtype, out=out)
