"""Batch and group normalisation, which give each channel (axis 1) a weight and a bias.

A reduction finds the moments in float64. They become small tables, from which one pointwise pass
computes (x - centre) * scale + shift. The centre is the mean as x's own precision can hold it, so
that the subtraction is exact where it cancels, and the shift makes up for the rest of the mean.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from fastops import _dtypes as dt
from fastops._dtypes import FLOAT64, DType, Kind
from fastops._engine import grid, operands
from fastops._engine.pointwise import Pointwise
from fastops._engine.reduction import Dtypes, Reduction
from fastops._ops.define import ArrayLike, Tensor, operator
from fastops._ops.settings import real_number
from fastops._promotion import Typing
from fastops._simd import folds
from fastops._simd.lanes import Lanes, fma, isfinite, sqrt, where

TABLE = 1 << 17  # entries at most; more channels or samples are taken a part at a time
FEW_POSITIONS = 16  # a channel with fewer is not worth an entry of its own in a group's table
_NAME = "normalisation"


def _kernel(formula: Callable[..., Lanes], result: DType) -> Pointwise:
    """A kernel for tables, which computes in float64."""
    return Pointwise(_NAME, formula, lambda _, x: Typing((FLOAT64,) * len(x), result, FLOAT64))


def _like_first(name: str, kinds: Sequence[Kind]) -> Typing:
    compute = dt.compute_dtype(kinds[0].dtype)
    return Typing((compute,) * len(kinds), kinds[0].dtype, compute)


class _Tables:
    """The kernels that make tables in one dtype."""

    def __init__(self, dtype: DType) -> None:
        def shift(mean: Lanes, scale: Lanes, bias: Lanes) -> Lanes:
            lost = mean.to(dtype).to(FLOAT64) - mean
            return where(isfinite(lost) & (lost != 0), fma(lost, scale, bias), bias)

        self.centre = _kernel(lambda mean: mean, dtype)
        self.scale = _kernel(lambda variance, eps, weight: weight / sqrt(variance + eps), dtype)
        self.shift = _kernel(shift, dtype)

    def of(self, mean: Any, variance: Any, eps: float, weight: Any, bias: Any) -> tuple[Any, ...]:
        scale = self.scale.run(variance, eps, weight)
        return self.centre.run(mean), scale, self.shift.run(mean, scale, bias)


_SINGLE, _DOUBLE = _Tables(dt.FLOAT32), _Tables(FLOAT64)
_moments = Reduction(_NAME, folds.Variance, lambda _, x, __: Dtypes(x, (FLOAT64, FLOAT64)))
_mean = Reduction(_NAME, folds.Mean, lambda _, x, __: Dtypes(x, (FLOAT64,)))
_add = _kernel(lambda a, b: a + b, FLOAT64)
_blend = _kernel(lambda old, keep, new, take: fma(old, keep, new * take), FLOAT64)
_affine = Pointwise(
    _NAME, lambda x, centre, scale, shift: fma(x - centre, scale, shift), _like_first
)
_affine_twice = Pointwise(
    _NAME,
    lambda x, centre, scale, shift, weight, bias: fma(fma(x - centre, scale, shift), weight, bias),
    _like_first,
)


def _tables(x: ndarray) -> _Tables:
    return _DOUBLE if x.itemsize == 8 else _SINGLE


def _arrays(name: str, values: Sequence[Any]) -> list[Any]:
    return [x if x is None or type(x) is ndarray else operands.as_tensor(name, x) for x in values]


def _types(arrays: Sequence[Any]) -> tuple[Any, ...]:
    return tuple([None if x is None else (x.dtype, x.shape) for x in arrays])


@functools.lru_cache(maxsize=256)
def _describe(name: str, input: Any, *parameters: Any) -> tuple[DType, DType]:
    """Check (dtype, shape) pairs. Gives the dtypes of the result and of the statistics."""
    dtype, shape = dt.canonical(name, input[0]), input[1]
    if dtype not in dt.FLOATING:
        raise TypeError(f"{name}: not defined for {dtype}")
    if len(shape) < 2:
        raise ValueError(f"{name}: the input must be (samples, channels, ...), got {shape}")
    dtypes = set()
    labels = "weight", "bias", "running_mean", "running_var"
    for label, parameter in zip(labels, parameters, strict=False):
        if parameter is None:
            continue
        dtypes.add(own := dt.canonical(name, parameter[0]))
        if own not in (dtype, dt.compute_dtype(dtype)):
            raise TypeError(f"{name}: {label} is {own}, but the input is {dtype}")
        if math.prod(parameter[1]) != shape[1]:
            raise ValueError(
                f"{name}: {label} has shape {parameter[1]}, but there are {shape[1]} channels"
            )
    if len(dtypes) > 1:
        raise TypeError(f"{name}: the arrays for the channels mix {dtype} and float32")
    return dtype, dtypes.pop() if dtypes else dtype


def _empty_like(x: ndarray, dtype: DType) -> ndarray:
    """In the input's memory order."""
    if x.flags.c_contiguous or 0 in x.strides:
        return grid.empty(x.shape, dtype)
    order = sorted(range(x.ndim), key=lambda axis: -abs(x.strides[axis]))
    dense = grid.empty(tuple(x.shape[axis] for axis in order), dtype)
    return dense.transpose([order.index(axis) for axis in range(x.ndim)])


def _parts(extent: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, extent, size)]


def _part(array: Any, part: Any) -> Any:
    """A number stands for every channel."""
    return array[part] if type(array) is ndarray else array


def _shaped(array: Any, shape: tuple[int, ...], absent: float | None = None) -> Any:
    return absent if array is None else array.reshape(shape)


def _normalise_batch(
    x: ndarray, out: ndarray, channels: Sequence[Any], momentum: float | None, eps: float
) -> None:
    """`channels` are the weight, bias, running mean and running variance, ready to broadcast.

    With a momentum, the batch's own moments are used.
    """
    weight, bias, running_mean, running_var = channels
    if x.shape[1] > TABLE:
        for part in _parts(x.shape[1], TABLE):
            _normalise_batch(
                x[:, part], out[:, part], [_part(each, part) for each in channels], momentum, eps
            )
    elif momentum is None:
        _affine.run(x, running_mean, _tables(x).scale.run(running_var, eps, weight), bias, out=out)
    else:
        variance, mean = _moments.run(x, (0, *range(2, x.ndim)))
        shape = (-1,) + (1,) * (x.ndim - 2)
        variance, mean = variance.reshape(shape), mean.reshape(shape)
        _affine.run(x, *_tables(x).of(mean, variance, eps, weight, bias), out=out)
        if running_mean is not None:
            count = x.size // x.shape[1]
            unbiased = momentum * count / (count - 1)
            _blend.run(running_mean, 1 - momentum, mean, momentum, out=running_mean)
            _blend.run(running_var, 1 - momentum, variance, unbiased, out=running_var)


def _per_channel(x: ndarray, channels: Sequence[Any]) -> list[Any]:
    shape = x.shape[1:2] + (1,) * (x.ndim - 2)
    return [
        _shaped(array, shape, absent)
        for array, absent in zip(channels, (1.0, -0.0, None, None), strict=True)
    ]


def _check_updatable(name: str, given: Sequence[Any], running: Sequence[ndarray]) -> None:
    for label, value, array in zip(("running_mean", "running_var"), given, running, strict=True):
        if not isinstance(value, ndarray):
            raise TypeError(f"{name}: training updates {label}, which must be an ndarray")
        if not array.flags.writeable:
            raise ValueError(f"{name}: training updates {label}, which is read-only")
        if array.ndim > 1 and not array.flags.c_contiguous:
            raise ValueError(f"{name}: {label} must be 1-d, got shape {array.shape}")
        if array.size > 1 and array.ndim == 1 and abs(array.strides[0]) < array.itemsize:
            raise ValueError(f"{name}: {label} overlaps itself (strides {array.strides})")
    if np.shares_memory(*running):
        raise ValueError(f"{name}: running_mean and running_var overlap each other")


@operator()
def batch_norm(
    input: ArrayLike,
    running_mean: ArrayLike | None,
    running_var: ArrayLike | None,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-05,
) -> Tensor:
    """(input - mean) / sqrt(variance + eps) * weight + bias, for each channel along axis 1.

    Training uses the batch's own moments, and moves the running ones towards them in place.
    """
    name, inputs = "batch_norm", (input, weight, bias, running_mean, running_var)
    x, *channels = arrays = [operands.as_tensor(name, input), *_arrays(name, inputs[1:])]
    dtype, _ = _describe(name, *_types(arrays))
    momentum, eps = real_number(name, "momentum", momentum), real_number(name, "eps", eps)
    if not isinstance(training, bool | np.bool_):
        raise TypeError(f"{name}: training must be a bool, got {training!r}")
    if eps < 0 or (training and eps == 0):
        raise ValueError(f"{name}: eps must be positive, or zero outside training, got {eps}")
    if (running_mean is None) != (running_var is None) or (running_mean is None and not training):
        raise ValueError(f"{name}: give running_mean and running_var; training can do with neither")
    if training and x.shape[0] * math.prod(x.shape[2:]) == 1:
        raise ValueError(f"{name}: training needs several values per channel, got shape {x.shape}")
    if training and running_mean is not None:
        _check_updatable(name, inputs[3:], channels[2:])
        if x.shape[1] > TABLE:  # a later part must not see what an earlier one wrote
            x, *channels[:2] = (_apart(each, channels[2:]) for each in arrays[:3])
    out = _empty_like(x, dtype)
    if x.size:
        moves_by = float(momentum) if training else None
        _normalise_batch(x, out, _per_channel(x, channels), moves_by, float(eps))
    return operands.like_inputs(out, inputs)


def _apart(array: Any, written: Sequence[ndarray]) -> Any:
    overlaps = array is not None and any(np.may_share_memory(array, x) for x in written)
    return array.copy("K") if overlaps else array


@operator()
def native_batch_norm_legit_no_training(
    input: ArrayLike,
    weight: ArrayLike | None,
    bias: ArrayLike | None,
    running_mean: ArrayLike,
    running_var: ArrayLike,
    momentum: float,
    eps: float,
    *,
    out: tuple[Tensor, Tensor, Tensor] | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """`batch_norm` outside training, with two empty arrays in place of the batch's moments."""
    name = "native_batch_norm_legit_no_training"
    inputs = input, weight, bias, running_mean, running_var
    x, mean, variance = (operands.as_tensor(name, each) for each in (input, *inputs[3:]))
    channels = [*_arrays(name, (weight, bias)), mean, variance]
    dtype, statistics = _describe(name, *_types([x, *channels]))
    real_number(name, "momentum", momentum)
    eps = float(real_number(name, "eps", eps))
    if out is None:
        results = [_empty_like(x, dtype), np.empty(0, statistics), np.empty(0, statistics)]
    else:
        if not isinstance(out, tuple | list) or len(out) != 3:
            raise TypeError(f"{name}: out must be a tuple of 3 arrays")
        results = [operands.as_out(name, each) for each in out]
        for result, shape in zip(results, (x.shape, (0,), (0,)), strict=True):
            operands.check_out(name, result, shape, dtype)
        x = operands.apart_from(results[0], x)
        channels = [_apart(each, results[:1]) for each in channels]
    if x.size:
        _normalise_batch(x, results[0], _per_channel(x, channels), None, eps)
    first, second, third = out or (operands.like_inputs(each, inputs) for each in results)
    return first, second, third


def _group_moments(x: ndarray, by_channel: bool) -> tuple[ndarray, ndarray]:
    """The variances and means of (samples, groups, channels, ...), ready to broadcast."""
    positions = tuple(range(3, x.ndim))
    if by_channel and x.shape[2] > 1 and abs(x.strides[2]) < min(map(abs, x.strides[3:])):
        # Channels last: vectors run across all the channels, which are pooled afterwards.
        within, means = _moments.run(x, positions, True)
        between, mean = _moments.run(means, 2, True)
        return _add.run(_mean.run(within, 2, True), between), mean
    return _moments.run(x, (2, *positions), True)


def _normalise_groups(
    x: ndarray, out: ndarray, weight: Any, bias: Any, eps: float, saved: Sequence[ndarray]
) -> None:
    """For (samples, groups, channels, ...). `saved` may take the means and 1 / deviations."""
    samples, groups, channels = x.shape[:3]
    by_channel = math.prod(x.shape[3:]) >= FEW_POSITIONS and channels <= TABLE
    most_groups = TABLE // channels if by_channel else TABLE
    if samples * groups > most_groups:
        rows, cols = _parts(samples, max(most_groups // groups, 1)), _parts(groups, most_groups)
        for part in itertools.product(rows, cols):
            affine = _part(weight, part[1]), _part(bias, part[1])
            _normalise_groups(x[part], out[part], *affine, eps, [each[part] for each in saved])
        return
    variance, mean = _group_moments(x, by_channel)
    if saved:
        _DOUBLE.centre.run(mean, out=saved[0])
        _DOUBLE.scale.run(variance, eps, 1.0, out=saved[1])
    if by_channel or type(weight) is type(bias) is float:
        _affine.run(x, *_tables(x).of(mean, variance, eps, weight, bias), out=out)
    else:
        _affine_twice.run(x, *_tables(x).of(mean, variance, eps, 1.0, 0.0), weight, bias, out=out)


def _group_norm(
    name: str, inputs: Sequence[Any], groups: Any, eps: Any, sizes: Sequence[Any] | None
) -> list[ndarray]:
    """The result. With the native form's `sizes`, the statistics too."""
    x, weight, bias = arrays = [operands.as_tensor(name, inputs[0]), *_arrays(name, inputs[1:])]
    dtype, statistics = _describe(name, *_types(arrays))
    groups, eps = (
        operands.as_int(name, "the number of groups", groups),
        real_number(name, "eps", eps),
    )
    samples, channels, *positions = x.shape
    if groups <= 0 or channels % groups:
        raise ValueError(f"{name}: cannot divide {channels} channels into {groups} groups")
    if sizes is None and x.size == groups:
        raise ValueError(f"{name}: each group has one value in an input of shape {x.shape}")
    if sizes and sizes != (own := [samples, channels, math.prod(positions)]):
        raise ValueError(f"{name}: N, C and HxW are {sizes}, but the input has {own}")
    out = _empty_like(x, dtype)
    saved = [grid.empty((samples, groups), statistics) for _ in range(2 if sizes else 0)]
    if x.size:
        shape = samples, groups, channels // groups, *(n for n in positions if n != 1)
        units = (1,) * (len(shape) - 3)
        affine = _shaped(weight, shape[1:3] + units, 1.0), _shaped(bias, shape[1:3] + units, -0.0)
        views = [each.reshape((samples, groups, 1, *units)) for each in saved]
        _normalise_groups(x.reshape(shape), out.reshape(shape), *affine, float(eps), views)
    else:
        for each in saved:
            each.fill(math.nan)
    return [operands.like_inputs(each, inputs) for each in (out, *saved)]


@operator()
def group_norm(
    input: ArrayLike,
    num_groups: int,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-05,
) -> Tensor:
    """Normalise each sample over each group of channels, then apply each channel's weight and bias."""
    return _group_norm("group_norm", (input, weight, bias), num_groups, eps, None)[0]


@operator()
def native_group_norm(
    input: ArrayLike,
    weight: ArrayLike | None,
    bias: ArrayLike | None,
    N: int,
    C: int,
    HxW: int,
    group: int,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """`group_norm`, with each group's mean and 1 / sqrt(variance + eps), of shape (N, group)."""
    name = "native_group_norm"
    sizes = [operands.as_int(name, *pair) for pair in (("N", N), ("C", C), ("HxW", HxW))]
    result, mean, inverse_deviation = _group_norm(name, (input, weight, bias), group, eps, sizes)
    return result, mean, inverse_deviation
