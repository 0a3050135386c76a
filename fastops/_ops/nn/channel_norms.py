"""Batch and group normalisation, which give each channel (axis 1) a weight and a bias."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.copy.destination import allocator
from fastops._kernels.map.pointwise import _apart_from
from fastops._kernels.nn import channel_loops, channel_tables
from fastops._kernels.nn.channel_loops import Recipe, Sets
from fastops._ops.define import ArrayLike, Tensor, operator
from fastops._ops.settings import as_double
from fastops._plan import grid, operands
from fastops._plan.describing import describing, is_placeholder
from fastops._plan.strides import memory_order

# The fused kernel gives a whole set to one thread, so a few large sets are better served by tables.
LARGE_SET = 1 << 18  # elements
FEW_SETS = 32
SHORT_LINE = 32  # batch_norm's lines; shorter ones are fused only in a small array
SMALL = 2048


def _arrays(name: str, input: Any, *channels: Any) -> list[Any]:
    return [
        input if type(input) is ndarray else operands.as_tensor(name, input),
        *[x if x is None or type(x) is ndarray else operands.as_tensor(name, x) for x in channels],
    ]


def _layouts(arrays: Sequence[Any]) -> list[Any]:
    return [None if x is None else (x.dtype, x.shape, x.strides) for x in arrays]


def _describe(name: str, input: Any, *parameters: Any) -> tuple[DType, DType]:
    """Check layouts. Gives the dtypes of the result and of the statistics."""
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


def _is_dense(layout: Any, order: Sequence[int]) -> bool:
    """Whether there are elements, and they lie without gaps with the axes in this order."""
    dtype, shape, strides = layout
    step = dtype.itemsize
    for axis in reversed(order):
        if shape[axis] != 1 and strides[axis] != step:
            return False
        step *= shape[axis]
    return step > 0


def _fused(recipe: Recipe, sets: Sets | None, channels: Sequence[Any]) -> grid.Grid | None:
    """None where tables serve better."""
    if sets is None or describing() or any(x and len(x[1]) != 1 for x in channels):
        return None
    if sets.lines * sets.length > LARGE_SET and sets.number < FEW_SETS:
        return None
    steps = [x[2][0] if x else 0 for x in (None, None, *channels)]
    return channel_loops.make_grid(recipe, sets, steps)


@functools.lru_cache(maxsize=256)
def _batch_plan(name: str, training: bool, input: Any, *channels: Any) -> tuple[Any, ...]:
    """The result's allocator, the statistics' dtype, and the fused kernel if it applies."""
    shape = (0, 0) if input[1] == (0,) else input[1]  # torch takes that as having no channels
    dtype, statistics = _describe(name, (input[0], shape), *channels)
    allocate = allocator(input[1], dtype, memory_order(*input[1:]))
    running = sum(x is not None for x in channels[2:])
    if running != 2 and (running or not training):
        raise ValueError(f"{name}: give running_mean and running_var; training can do with neither")
    if training and shape[0] * math.prod(shape[2:]) == 1:
        raise ValueError(f"{name}: training needs several values per channel, got shape {shape}")
    short = math.prod(shape[2:]) < SHORT_LINE and math.prod(shape) > SMALL
    if short or shape[1] > channel_tables.TABLE or not _is_dense(input, range(len(input[1]))):
        return allocate, statistics, None
    stored = [input[0], dtype, *(x and x[0] for x in channels)]
    if training and running:
        stored[channel_loops.MEAN :] = dt.FLOAT64, dt.FLOAT64
    sets = (
        channel_loops.channels_of(shape) if training else channel_loops.groups_of(shape, shape[1])
    )
    return allocate, statistics, _fused(Recipe(tuple(stored), training), sets, channels)


@functools.lru_cache(maxsize=256)
def _group_plan(
    name: str, groups: int, sizes: tuple[int, ...] | None, input: Any, *affine: Any
) -> tuple[Any, ...]:
    """As `_batch_plan`. `sizes` are the native form's, which returns the statistics too."""
    (dtype, statistics), shape = _describe(name, input, *affine), input[1]
    for parameter in filter(None, affine):
        if len(parameter[1]) != 1:
            raise ValueError(f"{name}: weight and bias must be 1-d, got shape {parameter[1]}")
    if groups <= 0 or shape[1] % groups:
        raise ValueError(f"{name}: cannot divide {shape[1]} channels into {groups} groups")
    if sizes is None and math.prod(shape) == groups:
        raise ValueError(f"{name}: each group has one value in an input of shape {shape}")
    if sizes and sizes != (own := (*shape[:2], math.prod(shape[2:]))):
        raise ValueError(f"{name}: N, C and HxW are {sizes}, but the input has {own}")
    stored = input[0], dtype, *(x and x[0] for x in affine), *[statistics if sizes else None] * 2
    sets, positions = None, math.prod(shape[2:])
    if channels_first := _is_dense(input, range(len(shape))):
        if positions > 1 or math.prod(shape) <= SMALL:
            sets = channel_loops.groups_of(shape, groups)
    elif dtype != dt.FLOAT64 and _is_dense(input, (0, *range(2, len(shape)), 1)):
        sets = channel_loops.spans_of(shape, groups)
    recipe = Recipe(stored, measures=True, channels_last=not channels_first, inverts=True)
    allocate = allocator(shape, dtype, memory_order(*input[1:]))
    return allocate, statistics, _fused(recipe, sets, (*affine, None, None))


def _planned(plan: Any) -> Any:
    """A description compiles nothing, so its plan must stay out of the cache."""
    return plan.__wrapped__ if describing() else plan


def _apart(array: Any, written: Sequence[ndarray]) -> Any:
    overlaps = array is not None and any(np.may_share_memory(array, x) for x in written)
    return array.copy("K") if overlaps else array


def _check_updatable(name: str, given: Sequence[Any], running: Sequence[ndarray]) -> None:
    for label, value, array in zip(("running_mean", "running_var"), given, running, strict=True):
        if not isinstance(value, ndarray):
            raise TypeError(f"{name}: training updates {label}, which must be an ndarray")
        if not array.flags.writeable:
            raise ValueError(f"{name}: training updates {label}, which is read-only")
        if is_placeholder(array):
            continue
        if array.ndim > 1 and not array.flags.c_contiguous:
            raise ValueError(f"{name}: {label} must be 1-d, got shape {array.shape}")
        if array.size > 1 and array.ndim == 1 and abs(array.strides[0]) < array.itemsize:
            raise ValueError(f"{name}: {label} overlaps itself (strides {array.strides})")
    if np.shares_memory(running[0], running[1]):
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
    if type(training) is not bool and not isinstance(training, np.bool_):
        raise TypeError(f"{name}: training must be a bool, got {training!r}")
    x, *channels = arrays = _arrays(name, *inputs)
    allocate, _, fused = _planned(_batch_plan)(name, bool(training), *_layouts(arrays))
    momentum = as_double(name, "momentum", momentum)
    eps = as_double(name, "eps", eps)
    if eps < 0 or (training and eps == 0):
        raise ValueError(f"{name}: eps must be positive, or zero outside training, got {eps}")
    if updates := training and running_mean is not None:
        _check_updatable(name, inputs[3:], channels[2:])
    if describing():
        return allocate()
    if updates and channels[2].size > channel_tables.TABLE:  # a later part must not see an update
        x, *channels[:2] = (_apart(each, channels[2:]) for each in arrays[:3])
    out = allocate()
    if fused and updates:
        mean, variance = np.empty(x.shape[1]), np.empty(x.shape[1])
        fused.run(x, out, *channels[:2], mean, variance, eps)
        channel_tables.move_running(channels[2:], mean, variance, x.size // len(mean), momentum)
    elif fused:
        fused.run(x, out, *channels, eps)
    elif x.size:
        channel_tables.normalise_batch(x, out, channels, momentum if training else None, eps)
    return operands.like_inputs(out, inputs)


@operator(aten="_native_batch_norm_legit_no_training.out")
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
    x, *channels = arrays = _arrays(name, *inputs)
    allocate, statistics, fused = _planned(_batch_plan)(name, False, *_layouts(arrays))
    as_double(name, "momentum", momentum)
    eps = as_double(name, "eps", eps)
    if out is None:
        results = [allocate(), np.empty(0, statistics), np.empty(0, statistics)]
    else:
        if not isinstance(out, tuple | list) or len(out) != 3:
            raise TypeError(f"{name}: out must be a tuple of 3 arrays")
        results = [operands.as_out(name, each) for each in out]
        for result, shape in zip(results, (x.shape, (0,), (0,)), strict=True):
            operands.check_out(name, result, shape, dt.canonical(name, x.dtype))
        x = _apart_from(results[0], x)
        channels = [_apart(each, results[:1]) for each in channels]
    if fused and out is None:
        fused.run(x, results[0], *channels, eps)
    elif x.size and not describing():
        channel_tables.normalise_batch(x, results[0], channels, None, eps)
    first, second, third = out or (operands.like_inputs(each, inputs) for each in results)
    return first, second, third


def _group_norm(name: str, inputs: Sequence[Any], groups: Any, eps: Any, sizes: Any) -> list[Any]:
    """The result. With the native form's `sizes`, the statistics too."""
    x, weight, bias = arrays = _arrays(name, *inputs)
    if type(groups) is not int:
        groups = operands.as_int(name, "the number of groups", groups)
    allocate, statistics, fused = _planned(_group_plan)(name, groups, sizes, *_layouts(arrays))
    eps, out = as_double(name, "eps", eps), allocate()
    saved = [grid.empty((len(x), groups), statistics) for _ in range(2)] if sizes else []
    if describing():
        return [out, *saved]
    if fused:
        fused.run(x, out, weight, bias, *saved or (None, None), eps)
    elif x.size:
        channel_tables.normalise_groups(x, out, weight, bias, groups, eps, saved)
    else:
        for each, of_nothing in zip(saved, (0, math.nan), strict=False):  # as in torch
            each.fill(of_nothing)
    return [operands.like_inputs(each, inputs) for each in (out, *saved)]


@operator()
def group_norm(
    input: ArrayLike,
    num_groups: int,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-05,
) -> Tensor:
    """Normalise each sample over each group of channels. `weight` and `bias` are per channel."""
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
    sizes = tuple(operands.as_int(name, *pair) for pair in (("N", N), ("C", C), ("HxW", HxW)))
    result, mean, inverse_deviation = _group_norm(name, (input, weight, bias), group, eps, sizes)
    return result, mean, inverse_deviation
