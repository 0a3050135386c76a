"""Batch and group normalisation in any layout, from a reduction and a pointwise pass.

The moments, in float64, become small tables for (x - centre) * scale + shift. The centre is the
mean as x's own precision can hold it, so that the subtraction is exact where it cancels, and the
shift makes up for the rest of the mean.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import FLOAT64, DType, Kind
from fastops._core.promotion import Typing
from fastops._kernels.copy.strided import contiguous
from fastops._kernels.fold.reduction import Dtypes, Reduction
from fastops._kernels.map.pointwise import Pointwise
from fastops._plan.refs import Ref
from fastops._simd.folds import basic as folds
from fastops._simd.folds.norms import Length, ScaledDeviation, rescaling
from fastops._simd.lang.fused_multiply import fma
from fastops._simd.lang.lanes import Lanes, isfinite, sqrt, where
from fastops._simd.math.hypot import hypot

TABLE = 1 << 17  # entries at most; more channels or samples are taken a part at a time
FEW_POSITIONS = 16  # a channel with fewer is not worth an entry of its own in a group's table
_NAME = "normalisation"


def _kernel(formula: Callable[..., Lanes], result: DType) -> Pointwise:
    """A kernel for tables, which computes in float64."""
    return Pointwise(_NAME, formula, lambda _, x: Typing((FLOAT64,) * len(x), result, FLOAT64))


def _like_first(name: str, kinds: Sequence[Kind]) -> Typing:
    compute = dt.compute_dtype(kinds[0].dtype)
    return Typing((compute,) * len(kinds), kinds[0].dtype, compute)


def _scale(deviation: Lanes, eps: Lanes, weight: Lanes) -> Lanes:
    unit = rescaling(fma(deviation, deviation, abs(eps)))
    return weight * (unit / sqrt(fma(deviation * unit, deviation * unit, eps * unit * unit)))


class _Tables:
    """The kernels that make tables in one dtype."""

    def __init__(self, dtype: DType) -> None:
        def shift(mean: Lanes, scale: Lanes, bias: Lanes) -> Lanes:
            lost = mean.to(dtype).to(FLOAT64) - mean
            return where(isfinite(lost) & (lost != 0), fma(lost, scale, bias), bias)

        self.centre = _kernel(lambda mean: mean, dtype)
        self.scale = _kernel(_scale, dtype)
        self.running_scale = _kernel(lambda var, eps, weight: weight / sqrt(var + eps), dtype)
        self.shift = _kernel(shift, dtype)

    def of(self, mean: Any, deviation: Any, eps: float, weight: Any, bias: Any) -> tuple[Any, ...]:
        scale = self.scale.run(deviation, eps, weight)
        return self.centre.run(mean), scale, self.shift.run(mean, scale, bias)


_SINGLE, _DOUBLE = _Tables(dt.FLOAT32), _Tables(FLOAT64)
_single_moments, _double_moments = (
    Reduction(_NAME, fold, lambda _, x, __: Dtypes(x, (FLOAT64, FLOAT64)))
    for fold in (folds.Deviation, ScaledDeviation)
)
_length = Reduction(_NAME, Length, lambda _, x, __: Dtypes(x, (FLOAT64,)))
_pooled = _kernel(lambda within, share, between: hypot(within * share, between), FLOAT64)
_square = _kernel(lambda x: x * x, FLOAT64)
_blend = _kernel(
    lambda old, new, momentum, n, divisor: fma(old, 1 - momentum, new * (momentum * n / divisor)),
    FLOAT64,
)
_affine = Pointwise(
    _NAME, lambda x, centre, scale, shift: fma(x - centre, scale, shift), _like_first
)
_affine_twice = Pointwise(
    _NAME,
    lambda x, centre, scale, shift, weight, bias: fma(fma(x - centre, scale, shift), weight, bias),
    _like_first,
)


def _tables(x: Ref) -> _Tables:
    return _DOUBLE if x.itemsize == 8 else _SINGLE


def _moments(x: Ref, dim: Any, keepdim: bool = False) -> tuple[Ref, Ref]:
    """The standard deviations, since the variances of float64 may overflow, and the means."""
    return (_double_moments if x.itemsize == 8 else _single_moments)(x, dim, keepdim)


def _parts(extent: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, extent, size)]


def _part(array: Any, part: Any) -> Any:
    """A number stands for every channel."""
    return array[part] if type(array) is Ref else array


def _shaped(array: Any, shape: tuple[int, ...], absent: float | None = None) -> Any:
    if array is None:
        return absent
    return (array if array.ndim == 1 else contiguous(array, array.dtype)).reshape(shape)


def move_running(
    running: Sequence[Ref], mean: Ref, variance: Ref, count: int, momentum: Ref
) -> None:
    """The running variance takes the unbiased estimate."""
    _blend.run(running[0], mean, momentum, 1.0, 1.0, out=running[0])
    _blend.run(running[1], variance, momentum, float(count), count - 1.0, out=running[1])


def normalise_batch(
    x: Ref, out: Ref, channels: Sequence[Any], momentum: Ref | None, eps: float
) -> None:
    """`channels` are the weight, bias, running mean and running variance, or None for each.

    With a momentum, the batch's own moments are used.
    """
    if x.shape[1] > TABLE:
        for part in _parts(x.shape[1], TABLE):
            some = [_part(_shaped(each, (-1,)), part) for each in channels]
            normalise_batch(x[:, part], out[:, part], some, momentum, eps)
        return
    shape = (-1,) + (1,) * (x.ndim - 2)
    weight, bias = _shaped(channels[0], shape, 1.0), _shaped(channels[1], shape, -0.0)
    running = [_shaped(each, shape) for each in channels[2:] if each is not None]
    if momentum is None:
        _affine.run(
            x, running[0], _tables(x).running_scale.run(running[1], eps, weight), bias, out=out
        )
        return
    deviation, mean = (each.reshape(shape) for each in _moments(x, (0, *range(2, x.ndim))))
    _affine.run(x, *_tables(x).of(mean, deviation, eps, weight, bias), out=out)
    if running:
        move_running(running, mean, _square.run(deviation), x.size // x.shape[1], momentum)


def _group_moments(x: Ref, by_channel: bool) -> tuple[Any, Any]:
    """The deviations and means of (samples, groups, channels, ...), ready to broadcast."""
    positions = tuple(range(3, x.ndim))
    if by_channel and x.shape[2] > 1 and abs(x.strides[2]) < min(map(abs, x.strides[3:])):
        # Channels last: vectors run across all the channels, which are pooled afterwards.
        within, means = _moments(x, positions, True)
        between, mean = _moments(means, 2, True)
        return _pooled.run(_length(within, 2, True), x.shape[2] ** -0.5, between), mean
    return _moments(x, (2, *positions), True)


def _normalise_split(
    x: Ref, out: Ref, weight: Any, bias: Any, eps: float, saved: Sequence[Ref]
) -> None:
    """For (samples, groups, channels, ...). `saved` may take the means and 1 / deviations."""
    samples, groups, channels = x.shape[:3]
    by_channel = math.prod(x.shape[3:]) >= FEW_POSITIONS and channels <= TABLE
    most_groups = TABLE // channels if by_channel else TABLE
    if samples * groups > most_groups:
        rows, cols = _parts(samples, max(most_groups // groups, 1)), _parts(groups, most_groups)
        for part in itertools.product(rows, cols):
            affine = _part(weight, part[1]), _part(bias, part[1])
            _normalise_split(x[part], out[part], *affine, eps, [each[part] for each in saved])
        return
    deviation, mean = _group_moments(x, by_channel)
    if saved:
        _DOUBLE.centre.run(mean, out=saved[0])
        _DOUBLE.scale.run(deviation, eps, 1.0, out=saved[1])
    if by_channel:  # tables that step with the channels let these merge with the groups
        shape = x.shape[:3] + mean.shape[3:]
        deviation, mean = np.broadcast_to(deviation, shape), np.broadcast_to(mean, shape)
    if by_channel or type(weight) is type(bias) is float:
        _affine.run(x, *_tables(x).of(mean, deviation, eps, weight, bias), out=out)
    else:
        _affine_twice.run(x, *_tables(x).of(mean, deviation, eps, 1.0, 0.0), weight, bias, out=out)


def normalise_groups(
    results: Sequence[Ref], x: Ref, weight: Any, bias: Any, groups: int, eps: float
) -> None:
    """A plan function. Any results after the first take the means and 1 / deviations."""
    out, *saved = results
    shape = len(x), groups, x.shape[1] // groups, *(n for n in x.shape[2:] if n != 1)
    units = (1,) * (len(shape) - 3)
    affine = _shaped(weight, shape[1:3] + units, 1.0), _shaped(bias, shape[1:3] + units, -0.0)
    views = [each.reshape((*shape[:2], 1, *units)) for each in saved]
    _normalise_split(x.reshape(shape), out.reshape(shape), *affine, eps, views)
