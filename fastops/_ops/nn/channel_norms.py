"""Batch, group and instance norms, which give each channel (axis 1) a weight and a bias."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.copy.strided import contiguous, copied_alike, copy_into
from fastops._kernels.nn import channel_loops, channel_tables
from fastops._kernels.nn.channel_loops import Arrays, Sets
from fastops._ops.define import ArrayLike, Out, Ref, Tensor, operator, planned
from fastops._ops.reduce import totals
from fastops._ops.reduce.spread import var_mean
from fastops._ops.samples import Call, Data, call
from fastops._ops.settings import as_double, check_flags
from fastops._plan import operands
from fastops._plan.overlap import may_overlap
from fastops._plan.refs import as_ref, new
from fastops._plan.steps import Into, on_host, step
from fastops._plan.strides import Shape, memory_order

# The fused kernel gives a whole set to one thread, so a few large sets are better served by tables.
LARGE_SET = 1 << 18  # elements
FEW_SETS = 32
SHORT_LINE = 32  # batch_norm's lines; shorter ones are fused only in a small array
SMALL = 2048
_RUNNING = "running_mean", "running_var"
_Channels: TypeAlias = Sequence[Ref | None]  # the weight and the bias, then any running statistics


def _results_of(name: str, x: Ref, shape: Shape, channels: _Channels) -> tuple[Ref, DType]:
    """Check the arrays, taking the input to have this shape. Also gives the statistics' dtype."""
    dtype = dt.one_of(name, x.dtype, dt.FLOATING)
    if len(shape) < 2:
        raise ValueError(f"{name}: the input must be (samples, channels, ...), got {shape}")
    dtypes = set()
    for label, each in zip(("weight", "bias", *_RUNNING), channels, strict=False):
        if each is None:
            continue
        dtypes.add(own := dt.canonical(name, each.dtype))
        if own not in (dtype, dt.compute_dtype(dtype)):
            raise TypeError(f"{name}: {label} is {own}, but the input is {dtype}")
        if each.size != shape[1]:
            raise ValueError(
                f"{name}: {label} has shape {each.shape}, but there are {shape[1]} channels"
            )
    if len(dtypes) > 1:
        raise TypeError(f"{name}: the arrays for the channels mix {dtype} and float32")
    return new(x.shape, dtype, memory_order(x.shape, x.strides)), dtypes.pop() if dtypes else dtype


def _unless_large(sets: Sets | None) -> Sets | None:
    is_large = sets and sets.lines * sets.length > LARGE_SET and sets.number < FEW_SETS
    return None if is_large else sets


def _batch_sets(x: Ref, channels: _Channels, training: bool) -> Sets | None:
    """For the fused kernel, or None where tables serve better."""
    short = math.prod(x.shape[2:]) < SHORT_LINE and x.size > SMALL
    if short or x.shape[1] > channel_tables.TABLE or not x.flags.c_contiguous:
        return None
    if any(each is not None and each.ndim != 1 for each in channels):
        return None
    if training:
        return _unless_large(channel_loops.channels_of(x.shape))
    return _unless_large(channel_loops.groups_of(x.shape, x.shape[1]))


def _group_sets(x: Ref, groups: int) -> Sets | None:
    """As `_batch_sets`."""
    if x.flags.c_contiguous:
        if math.prod(x.shape[2:]) > 1 or x.size <= SMALL:
            return _unless_large(channel_loops.groups_of(x.shape, groups))
    elif x.itemsize < 8 and x.transpose(0, *range(2, x.ndim), 1).flags.c_contiguous:
        return _unless_large(channel_loops.spans_of(x.shape, groups))
    return None


def _check_batch(name: str, x: Ref, channels: _Channels, training: bool) -> tuple[Ref, DType]:
    shape = (0, 0) if x.shape == (0,) else x.shape  # torch takes that as having no channels
    results = _results_of(name, x, shape, channels)
    running = sum(each is not None for each in channels[2:])
    if running != 2 and (running or not training):
        raise ValueError(f"{name}: give running_mean and running_var; training can do with neither")
    if training and shape[0] * math.prod(shape[2:]) == 1:
        raise ValueError(f"{name}: training needs several values per channel, got shape {shape}")
    return results


def _check_updatable(name: str, running: Sequence[Ref]) -> None:
    for label, array in zip(_RUNNING, running, strict=True):
        if not array.flags.writeable:
            raise ValueError(f"{name}: training updates {label}, which is read-only")
        if array.ndim > 1 and not array.flags.c_contiguous:
            raise ValueError(f"{name}: {label} must be 1-d, got shape {array.shape}")
        if array.size > 1 and array.ndim == 1 and abs(array.strides[0]) < array.itemsize:
            raise ValueError(f"{name}: {label} overlaps itself (strides {array.strides})")
    if may_overlap(*running):
        on_host(_refuse_overlap, name, *running)


def _refuse_overlap(name: str, mean: ndarray, variance: ndarray) -> None:
    """They may only be interleaved."""
    if np.shares_memory(mean, variance):
        raise ValueError(f"{name}: running_mean and running_var overlap each other")


def _normalise_batch(
    result: Ref, x: Ref, channels: Sequence[Any], momentum: Ref | None, eps: float
) -> None:
    """Leave the step. There is a momentum only in training."""
    if not x.size:
        return
    training = momentum is not None
    updated = channels[2:] if training and channels[2] is not None else ()
    sets = _batch_sets(x, channels, training)

    def plan(_: Any, x: Ref, weight: Ref | None, bias: Ref | None) -> None:
        if sets is None:
            channel_tables.normalise_batch(x, result, [weight, bias, *channels[2:]], momentum, eps)
        elif momentum is not None and updated:
            mean, variance = (new(x.shape[1:2], dt.FLOAT64) for _ in range(2))
            channel_loops.launch(sets, Arrays(x, result, weight, bias, mean, variance), eps, True)
            channel_tables.move_running(updated, mean, variance, x.size // x.shape[1], momentum)
        else:
            channel_loops.launch(sets, Arrays(x, result, *channels), eps, training)

    read = [x, *channels[:2]]
    if x.shape[1] > channel_tables.TABLE:  # a later part must not see an update
        read = [copied_alike(a) if a is not None and may_overlap(a, *updated) else a for a in read]
    into, over = (Into.SAME_LAYOUT, []) if sets else (Into.ANY_DTYPE, [x])
    step(plan, (result, *updated), *read, into=into, over=over)


@planned("batch_norm", writes="running_mean running_var")
def _batch_norm(
    x: Ref,
    weight: Ref | None,
    bias: Ref | None,
    running_mean: Ref | None,
    running_var: Ref | None,
    momentum: Ref | None,
    eps: float,
) -> Ref:
    name, training = "batch_norm", momentum is not None
    result, _ = _check_batch(
        name, x, channels := (weight, bias, running_mean, running_var), training
    )
    eps = as_double(name, "eps", eps)
    if eps < 0 or (training and eps == 0):
        raise ValueError(f"{name}: eps must be positive, or zero outside training, got {eps}")
    if training and running_mean is not None and running_var is not None:
        _check_updatable(name, (running_mean, running_var))
    _normalise_batch(result, x, channels, momentum, eps)
    return result


def _batch_samples(d: Data) -> list[Call]:
    inputs = d.image(2), d.rows(16)
    return [call(x, *d(4, 16), training) for x in inputs for training in (False, True)]


@operator(
    writes="running_mean running_var",
    whole_axes=lambda arguments, ndim: range(1, min(ndim, 2)),
    samples=_batch_samples,
    domain=(0.25, 4),
    aten="_native_batch_norm_legit _native_batch_norm_legit.no_stats",
)
def batch_norm(
    input: ArrayLike,
    running_mean: ArrayLike | None,
    running_var: ArrayLike | None,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-05,
    *,
    out: Out = None,
) -> Tensor:
    """(input - mean) / sqrt(variance + eps) * weight + bias, for each channel along axis 1.

    Training uses the batch's own moments, and moves the running ones towards them in place.
    """
    name, running = "batch_norm", (running_mean, running_var)
    momentum = as_double(name, "momentum", momentum)
    if training is not False:
        check_flags(name, training=training)
    if not training:
        return _batch_norm(input, weight, bias, *running, None, eps, out=out)
    for label, value in zip(_RUNNING, running, strict=True):
        if value is not None and not isinstance(value, ndarray | Ref):
            operands.as_tensor(name, value)  # a container's library may still take the call
            raise TypeError(f"{name}: training updates {label}, which must be an ndarray")
    # The momentum is data, since a cumulative average has a new one at each step.
    return _batch_norm(input, weight, bias, *running, np.array(momentum), eps, out=out)


@operator(
    samples=lambda d: [call(d.image(2), *d(4, 16), 0.1, 1e-5)],
    domain=(0.25, 4),
    aten="_native_batch_norm_legit_no_training _native_batch_norm_legit_no_training.out",
)
def native_batch_norm_legit_no_training(
    input: Ref,
    weight: Ref | None,
    bias: Ref | None,
    running_mean: Ref,
    running_var: Ref,
    momentum: float,
    eps: float,
) -> tuple[Ref, Ref, Ref]:
    """`batch_norm` outside training, with two empty arrays in place of the batch's moments."""
    name, channels = (
        "native_batch_norm_legit_no_training",
        (weight, bias, running_mean, running_var),
    )
    result, statistics = _check_batch(name, input, channels, False)
    as_double(name, "momentum", momentum)
    _normalise_batch(result, input, channels, None, as_double(name, "eps", eps))
    return result, new([0], statistics), new([0], statistics)


def _group_norm(
    name: str, x: Ref, affine: _Channels, groups: Any, eps: Any, sizes: Shape = ()
) -> list[Ref]:
    """The result. With the native form's `sizes`, the statistics too."""
    groups, shape = operands.as_int(name, "the number of groups", groups), x.shape
    result, statistics = _results_of(name, x, shape, affine)
    for each in affine:
        if each is not None and each.ndim != 1:
            raise ValueError(f"{name}: weight and bias must be 1-d, got shape {each.shape}")
    if groups <= 0 or shape[1] % groups:
        raise ValueError(f"{name}: cannot divide {shape[1]} channels into {groups} groups")
    if not sizes and x.size == groups:
        raise ValueError(f"{name}: each group has one value in an input of shape {shape}")
    if sizes and sizes != (own := (*shape[:2], math.prod(shape[2:]))):
        raise ValueError(f"{name}: N, C and HxW are {sizes}, but the input has {own}")
    eps = as_double(name, "eps", eps)
    saved = [new((shape[0], groups), statistics) for _ in range(2)] if sizes else []
    results = [result, *saved]
    if not x.size:
        for each, of_nothing in zip(saved, (0, math.nan), strict=False):  # as in torch
            copy_into(each, np.full((), of_nothing, statistics))
        return results
    if sets := _group_sets(x, groups):
        return step(_fused_groups, results, x, affine, sets, eps)
    return step(
        channel_tables.normalise_groups, results, x, *affine, groups, eps, into=Into.ANY_STRIDES
    )


def _fused_groups(results: list[Ref], x: Ref, affine: _Channels, sets: Sets, eps: float) -> None:
    arrays = Arrays(x, results[0], *affine, *results[1:])
    channel_loops.launch(sets, arrays, eps, measures=True, inverts=True)


@operator(
    whole_axes=lambda arguments, ndim: range(1, ndim),
    samples=lambda d: [call(d.image(2), 4, *d(count, 16)) for count in (2, 0)],
)
def group_norm(
    input: Ref,
    num_groups: int,
    weight: Ref | None = None,
    bias: Ref | None = None,
    eps: float = 1e-05,
) -> Ref:
    """Normalise each sample over each group of channels. `weight` and `bias` are per channel."""
    return _group_norm("group_norm", input, (weight, bias), num_groups, eps)[0]


@operator(
    samples=lambda d: [call(x, *d(2, 16), *x.shape, 4, 1e-5) for x in [d.image(1)]],
    aten="native_group_norm",
)
def native_group_norm(
    input: Ref,
    weight: Ref | None,
    bias: Ref | None,
    N: int,
    C: int,
    HxW: int,
    group: int,
    eps: float,
) -> tuple[Ref, Ref, Ref]:
    """`group_norm`, with each group's mean and 1 / sqrt(variance + eps), of shape (N, group)."""
    name = "native_group_norm"
    sizes = tuple(operands.as_int(name, *pair) for pair in (("N", N), ("C", C), ("HxW", HxW)))
    result, mean, inverse_deviation = _group_norm(name, input, (weight, bias), group, eps, sizes)
    return result, mean, inverse_deviation


@operator(
    writes="running_mean running_var",
    aten="instance_norm",
    samples=lambda d: [call(d.image(2), None, None, *d(2, 16)), call(d.image(2), *d(4, 16), False)],
    domain=(0.25, 4),
)
def instance_norm(
    input: Ref,
    running_mean: Ref | None = None,
    running_var: Ref | None = None,
    weight: Ref | None = None,
    bias: Ref | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-05,
) -> Ref:
    """Normalise each channel of each sample by its own moments, or else by the running ones.

    With `use_input_stats`, any running moments move in place towards the mean of the samples'.
    """
    name, channels = "instance_norm", (weight, bias, running_mean, running_var)
    check_flags(name, use_input_stats=use_input_stats)
    rate, eps = as_double(name, "momentum", momentum), as_double(name, "eps", eps)
    if use_input_stats and (count := math.prod(input.shape[2:])) == 1:
        raise ValueError(f"{name}: each channel needs several values, got shape {input.shape}")
    result, _ = _check_batch(name, input, channels, use_input_stats)
    if not use_input_stats:
        _normalise_batch(result, input, channels, None, eps)
    if not use_input_stats or not input.size:
        return result
    result = _group_norm(name, input, channels[:2], input.shape[1], eps)[0]
    if running_mean is not None and running_var is not None:
        _check_updatable(name, running := (running_mean, running_var))
        wide = contiguous(input, dt.compute_dtype(result.dtype))
        moments = var_mean(wide, tuple(range(2, input.ndim)), correction=0)
        variance, mean = (totals.mean(x, 0, dtype=dt.FLOAT64) for x in moments)
        arguments = mean, variance, count, as_ref(np.array(rate))
        step(channel_tables.move_running, running, *arguments, into=Into.NOTHING)
    return result
