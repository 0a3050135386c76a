"""Which inputs along an axis make each output of a resize, and with what weights."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType

_RADII = {"linear": 1, "cubic": 2, "lanczos": 3}
SHARP_CUBIC, _SMOOTH_CUBIC = -0.75, -0.5  # slopes at distance 1: OpenCV's, and Pillow's
# torch finds positions in float32. So do we, on axes that are short enough for it to tell apart
# whole pixels (nearest) or 256ths of one.
_MOST_PICKED_IN_SINGLE, _MOST_BLENDED_IN_SINGLE = 2**23, 2**16
_MOST_FRACTION_BITS = 22  # 255 times a sum of weights must fit int32


class Scaling(NamedTuple):
    inputs: int
    outputs: int
    factor: float | None  # if the user gave one; the sizes hold it only after rounding


class Filter(NamedTuple):
    kind: str  # nearest, nearest-exact, linear, cubic or lanczos
    align_corners: bool
    antialias: bool

    @property
    def picks(self) -> bool:
        return self.kind not in _RADII


class Taps(NamedTuple):
    indices: ndarray  # (outputs, taps)
    weights: ndarray  # the same shape
    spans: ndarray  # (outputs, 2): each output's first input and one past its last; both ascend
    fraction_bits: int = 0  # of integer weights

    def interleaved(self, channels: int) -> Taps:
        """The taps of a row whose pixels are this many elements each."""
        if channels == 1:
            return self
        indices = self.indices[:, None] * channels + np.arange(channels)[:, None]
        weights, spans = (x.repeat(channels, 0) for x in (self.weights, self.spans * channels))
        return Taps(indices.reshape(weights.shape), weights, spans, self.fraction_bits)

    def paired(self) -> Taps:
        """Fixed-point taps on inputs 2i and 2i + 1 as one on pair i, with two weights an int32."""
        spans = (self.spans + np.array([0, 1])) // 2
        first, outputs = spans[:, :1], np.arange(len(spans))[:, None]
        count = int((spans[:, 1:] - first).max())
        weights = np.zeros((len(spans), 2 * count), np.int16)
        np.add.at(weights, (outputs, self.indices - 2 * first), self.weights)
        indices = np.minimum(first + np.arange(count), spans[:, 1:] - 1)
        return Taps(indices, weights.view(np.int32), spans, self.fraction_bits)


def changes_nothing(scaling: Scaling, filter: Filter, dtype: DType) -> bool:
    """Where the size stays, only some of torch's filters heed a factor other than 1."""
    plain_cubic = filter.kind == "cubic" and not filter.antialias and dtype != dt.UINT8
    heeded = filter.picks or (plain_cubic and not filter.align_corners)
    return scaling.inputs == scaling.outputs and (scaling.factor in (None, 1) or not heeded)


def taps_for(scaling: Scaling, filter: Filter, dtype: DType) -> Taps:
    """Weights are in the dtype that `dtype` computes in, or fixed-point int16 for uint8."""
    longest = max(scaling.inputs, scaling.outputs)
    if filter.picks:
        real = np.float32 if longest <= _MOST_PICKED_IN_SINGLE else np.float64
        indices, weights = _nearest(scaling, filter, real)
    else:
        single = dt.compute_dtype(dtype) == dt.FLOAT32 and longest <= _MOST_BLENDED_IN_SINGLE
        method = _stretched if filter.antialias else _interpolating
        indices, weights = method(scaling, filter, np.float32 if single else np.float64)
    spans = np.stack([indices[:, 0], indices[:, -1] + 1], 1)
    if filter.picks:
        return Taps(indices, weights, spans)
    if dtype == dt.UINT8:
        fixed, bits = _fixed_point(indices, weights)
        return Taps(indices, fixed, spans, bits)
    if not filter.antialias:  # a repeated pixel's weights of both signs would make inf NaN
        _merge_repeats(indices, weights)
    rows = np.unique(np.nonzero(weights == 0)[0])
    indices[rows], weights[rows] = _without_spare_taps(indices[rows], weights[rows])
    return Taps(indices, weights.astype(dt.compute_dtype(dtype)), spans)


def cubic_within_one(distance: Any, slope: float) -> Any:
    """Keys' cubic convolution kernel at distances from 0 to 1, for arrays or lanes."""
    return ((slope + 2) * distance - (slope + 3)) * distance * distance + 1


def cubic_beyond_one(excess: Any, slope: float) -> Any:
    """The same kernel at a distance of `1 + excess`, up to 2."""
    return slope * excess * (1 - excess) * (1 - excess)


def _weight(filter: Filter, offset: ndarray) -> ndarray:
    distance = np.minimum(abs(offset), _RADII[filter.kind])
    if filter.kind == "linear":
        return 1 - distance
    if filter.kind == "lanczos":
        return np.where(distance < 3, np.sinc(distance) * np.sinc(distance / 3), 0)
    slope = _SMOOTH_CUBIC if filter.antialias else SHARP_CUBIC
    return np.where(
        distance < 1, cubic_within_one(distance, slope), cubic_beyond_one(distance - 1, slope)
    )


def _step(scaling: Scaling, filter: Filter, real: type) -> float:
    """The distance between outputs, in inputs."""
    inputs, outputs, factor = scaling
    if filter.align_corners:
        return float(real((inputs - 1) / (outputs - 1))) if outputs > 1 else 0.0
    return float(real(1 / factor if factor else inputs / outputs))


def _rounded(values: ndarray, real: type) -> ndarray:
    return values.astype(real, copy=False).astype(np.float64, copy=False)


def _nearest(scaling: Scaling, filter: Filter, real: type) -> tuple[ndarray, ndarray]:
    places = np.arange(scaling.outputs) + (0.5 if filter.kind == "nearest-exact" else 0.0)
    indices = _rounded(places * _step(scaling, filter, real), real).astype(np.int64)
    return np.minimum(indices, scaling.inputs - 1)[:, None], np.ones((scaling.outputs, 1), bool)


def _interpolating(scaling: Scaling, filter: Filter, real: type) -> tuple[ndarray, ndarray]:
    """A filter of fixed width. Taps beyond an end repeat the pixel there."""
    radius, half = _RADII[filter.kind], 0.0 if filter.align_corners else 0.5
    step = _step(scaling, filter, real)
    places = _rounded((np.arange(scaling.outputs) + half) * step - half, real)
    if filter.kind == "linear":
        places = np.maximum(places, 0)
    below = np.minimum(np.floor(places), scaling.inputs - 1)
    around = np.arange(1 - radius, 1 + radius)[:, None]
    indices = np.clip(below.astype(np.int64) + around, 0, scaling.inputs - 1)
    return indices.T, _weight(filter, around - np.minimum(places - below, 1)).T


def _stretched(scaling: Scaling, filter: Filter, real: type) -> tuple[ndarray, ndarray]:
    """A filter as wide as the outputs' spacing, cut off at the ends and scaled to sum to 1.

    Outputs with fewer taps than others repeat their last, at no weight.
    """
    step = _step(scaling, filter, real)
    stretch = max(step, 1.0)
    reach = _RADII[filter.kind] * stretch
    centres = _rounded((np.arange(scaling.outputs)[:, None] + 0.5) * step, real)
    first = np.clip((centres - reach + 0.5).astype(np.int64), 0, scaling.inputs - 1)
    stop = np.clip((centres + reach + 0.5).astype(np.int64), first + 1, scaling.inputs)
    indices = first + np.arange((stop - first).max())
    weights = _weight(filter, (indices - centres + 0.5) * (1 / stretch)) * (indices < stop)
    totals = weights.sum(1, keepdims=True)
    return np.minimum(indices, stop - 1), weights / np.where(totals == 0, 1, totals)


def _without_spare_taps(indices: ndarray, weights: ndarray) -> tuple[ndarray, ndarray]:
    """Split the heaviest tap among the weightless ones, which would make an infinity NaN."""
    heaviest = weights.argmax(1)[:, None]
    sharing = (weights == 0) | (np.arange(weights.shape[1]) == heaviest)
    share = np.take_along_axis(weights, heaviest, 1) / sharing.sum(1, keepdims=True)
    index = np.take_along_axis(indices, heaviest, 1)
    return np.where(sharing, index, indices), np.where(sharing, share, weights)


def _merge_repeats(indices: ndarray, weights: ndarray) -> float:
    """Move each input's whole weight to its last tap. Returns the largest weight on the way."""
    largest = weights.max()
    repeats = indices[:, 1:] == indices[:, :-1]
    for tap in np.flatnonzero(repeats.any(0)):
        moved = weights[:, tap] * repeats[:, tap]
        weights[:, tap] -= moved
        weights[:, tap + 1] += moved
        largest = max(largest, weights[:, tap + 1].max())
    return largest


def _fixed_point(indices: ndarray, weights: ndarray) -> tuple[ndarray, int]:
    """Round each input's whole weight, to as many fraction bits as int16 has room for."""
    largest, bits = _merge_repeats(indices, weights), 1
    while bits < _MOST_FRACTION_BITS and largest * 2 ** (bits + 1) + 0.5 < 2**15:
        bits += 1
    return (weights * 2**bits + np.copysign(0.5, weights)).astype(np.int16), bits
