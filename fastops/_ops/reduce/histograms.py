"""Counting elements in bins."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.common.delivery import deliver
from fastops._kernels.fold.reduction import Dtypes, Reduction
from fastops._kernels.search.histogram import NO_SETTINGS, histogram
from fastops._ops.define import ArrayLike, Out, Tensor, operator
from fastops._ops.settings import element, real_number
from fastops._plan.describing import describing, needs_data, placeholder
from fastops._plan.operands import as_int, as_outs, as_tensor, like_inputs
from fastops._simd.folds import basic as folds
from fastops._simd.folds.basic import Fold, State
from fastops._simd.lang.complex import Number
from fastops._simd.lang.lanes import Lanes, at_most, where


class _Range(Fold):
    """The smallest and the largest element, in one pass."""

    def __init__(self, dtype: DType, settings: Sequence[Lanes] = ()) -> None:
        self.low, self.high = folds.Min(dtype), folds.Max(dtype)

    def start(self, x: Lanes) -> State:
        return self.low.start(x), self.high.start(x)

    def step(self, state: State, x: Number, position: Lanes) -> State:
        return self.merge(state, (x, x))

    def merge(self, a: State, b: State) -> State:
        return self.low.merge(a[0], b[0]), self.high.merge(a[1], b[1])


_range = Reduction("range", _Range, lambda _, given, __: Dtypes(given, given * 2))
# As unsigned, a negative index is larger than any other.
_largest_index = Reduction(
    "bincount", folds.Max, lambda _, given, __: Dtypes((np.dtype(f"u{given[0].itemsize}"),), given)
)


def _equal_bins(x: Lanes, settings: Sequence[Lanes], bins: Lanes) -> Lanes:
    """torch's arithmetic, step for step, since its roundings decide where the edges fall."""
    low, high, scale, span = (setting.to(x.dtype) for setting in settings)
    position = (x * scale - low * scale) * bins.to(x.dtype) / span
    signed = np.dtype(f"i{bins.dtype.itemsize}")
    return where(
        (x >= low) & (x <= high), at_most(position.to(signed).to(bins.dtype), bins - 1), bins
    )


@functools.lru_cache(maxsize=256)
def _check_histc(given: DType, bins: int, low: float, high: float) -> DType:
    dtype = dt.canonical("histc", given)
    if dtype not in dt.FLOATING:
        raise TypeError(f"histc: not defined for {dtype}")
    if bins < 1:
        raise ValueError(f"histc: bins must be positive, got {bins}")
    if low != high:
        _check_range(element("histc", "min", low, dtype), element("histc", "max", high, dtype))
    return dtype


def _check_range(low: float, high: float) -> None:
    if not (math.isfinite(low) and math.isfinite(high)):
        raise ValueError(f"histc: the range [{low}, {high}] is not finite")
    if low > high:
        raise ValueError(f"histc: min={low} is above max={high}")


@functools.lru_cache(maxsize=256)
def _bin_settings(dtype: DType, bins: int, low: float, high: float) -> tuple[float, ...]:
    """The outer edges, a power of two that prevents overflow, and their scaled distance."""
    if low == high:
        return NO_SETTINGS
    working = dt.compute_dtype(dtype)
    with np.errstate(under="ignore"):
        first, last = (float(dtype.type(float(edge))) for edge in (low, high))
    fits = (last / 2 - first / 2) * min(bins, 2**63) < dt.largest(working) / 4
    scale = 1.0 if fits else 2.0**-66
    return first, last, scale, float(working.type(last * scale - first * scale)) or 1.0


def _middle_bin(x: Lanes, settings: Sequence[Lanes], bins: Lanes) -> Lanes:
    return (bins >> 1).spread(x.width)


@operator(aten="histc")
def histc(
    input: ArrayLike, bins: int = 100, min: float = 0, max: float = 0, *, out: Out = None
) -> Tensor:
    """How many elements fall in each of `bins` equal bins from `min` to `max`, both included.

    If those are equal, the range is that of the input. The counts have the input's dtype.
    """
    array, bins = as_tensor("histc", input), as_int("histc", "bins", bins)
    low, high = real_number("histc", "min", min), real_number("histc", "max", max)
    dtype = _check_histc(array.dtype, bins, low, high)
    if out is not None:
        as_outs("histc", out, (bins,), [dtype])
    if describing():
        return placeholder((bins,), dtype) if out is None else out
    if low == high and array.size:
        low, high = (edge.item() for edge in _range.run(array))
        _check_range(low, high)
    binning = _middle_bin if low == high else _equal_bins
    counts = histogram(
        "histc", binning, [array], bins, dtype, _bin_settings(dtype, bins, low, high)
    )
    return deliver("histc", counts, out, [input])


def _own_bin(x: Lanes, settings: Sequence[Lanes], bins: Lanes) -> Lanes:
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


@operator()
def bincount(input: ArrayLike, weights: ArrayLike | None = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, 2, ... occurs in a 1-d input, or the sum of its `weights`."""
    array = as_tensor("bincount", input)
    amounts = None if weights is None else as_tensor("bincount", weights)
    dtype, bins = _check_bincount(array, amounts, minlength)
    needs_data("bincount")
    if array.size:
        if (largest := _largest_index.run(array).item()) < 0:
            raise ValueError(f"bincount: the input must not be negative, got {largest}")
        bins = max(bins, largest + 1)
    arrays = [array] if amounts is None else [array, amounts]
    return like_inputs(histogram("bincount", _own_bin, arrays, bins, dtype), (input, weights))
