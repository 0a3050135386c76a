"""Checking a pool's arguments, which gives its windows."""

import math
from typing import Any, TypeAlias

from fastops._kernels.pooling.forward import Pooling
from fastops._kernels.pooling.summaries import Average, LargestAndWhere, Summary
from fastops._kernels.pooling.windows import Axis
from fastops._ops.sizes import is_listed, per_axis
from fastops._plan.operands import MAX_ELEMENTS, as_int

Ints: TypeAlias = tuple[int, ...]
Window: TypeAlias = tuple[Any, Any, Any, Any]  # the settings in `_LEAST`, as the user gave them

_LEAST = {"kernel_size": 1, "stride": 1, "padding": 0, "dilation": 1}


def output_sizes(name: str, rank: int, value: Any) -> tuple[int | None, ...]:
    if not is_listed(value):
        return (as_int(name, "output_size", value),) * rank
    if len(value) != rank:
        raise ValueError(f"{name}: output_size must be one integer or {rank}, got {value}")
    return tuple([x if x is None else as_int(name, "output_size", x) for x in value])


def _check_input(name: str, rank: int, shape: Ints, filled: int) -> None:
    """The last `filled` dimensions must not be empty."""
    if len(shape) - rank not in (1, 2):
        raise ValueError(f"{name}: expected {rank + 1} or {rank + 2} dimensions, got shape {shape}")
    if 0 in shape[len(shape) - filled :]:
        raise ValueError(f"{name}: the last {filled} dimensions must not be empty, got {shape}")


def _pooling(
    name: str, kind: type[Summary], shape: Ints, axes: list[Axis], divisor: int = 0
) -> Pooling:
    result = *shape[: -len(axes)], *(axis.outputs for axis in axes)
    if math.prod(filter(None, result)) >= MAX_ELEMENTS:
        raise ValueError(f"{name}: a result of shape {result} has too many elements")
    whole = all((x.outputs, x.taps, x.padding, x.dilation) == (1, x.size, 0, 1) for x in axes)
    return Pooling(
        kind, tuple(axes), divisor, whole and not divisor and kind is not LargestAndWhere
    )


def sliding(
    name: str,
    kind: type[Summary],
    rank: int,
    shape: Ints,
    window: Window,
    ceil_mode: bool,
    count_padding: bool = False,
    divisor: int = 0,
) -> Pooling:
    kernel_size, stride, padding, dilation = window
    given = kernel_size, () if stride is None else stride, padding, dilation
    settings = [per_axis(name, label, x) for label, x in zip(_LEAST, given, strict=True)]
    settings[1] = settings[1] or settings[0]  # the stride defaults to the kernel's size
    _check_input(name, rank, shape, rank + 1)
    for (argument, least), values in zip(_LEAST.items(), settings, strict=True):
        if len(values) not in (1, rank):
            raise ValueError(f"{name}: {argument} must be one integer or {rank}, got {values}")
        if not all(least <= value < 2**31 for value in values):
            raise ValueError(f"{name}: {argument} must be in [{least}, 2**31), got {values}")
    kernel, *others = (values * (rank // len(values)) for values in settings)
    if math.prod(kernel) >= 2**63:
        raise ValueError(f"{name}: kernel_size {kernel} has too many elements")

    axes = []
    for size, taps, stride, padding, dilation in zip(shape[-rank:], kernel, *others, strict=True):
        if padding > taps // 2:
            raise ValueError(f"{name}: padding {padding} is more than half of kernel_size {taps}")
        room = size + 2 * padding - (taps - 1) * dilation - 1
        outputs = (room + (stride - 1 if ceil_mode else 0)) // stride + 1
        if ceil_mode and (outputs - 1) * stride >= size + padding:
            outputs -= 1  # the last window would start beyond the input
        if outputs < 1:
            raise ValueError(
                f"{name}: kernel_size {taps} with dilation {dilation} does not fit a size of"
                f" {size} with padding {padding}"
            )
        counted = padding if count_padding else 0
        axes.append(Axis(size, outputs, taps, stride, padding, dilation, counted))
    return _pooling(name, kind, shape, axes, divisor)


def adaptive(name: str, kind: type[Summary], shape: Ints, sizes: tuple[int | None, ...]) -> Pooling:
    rank = len(sizes)
    is_mean = kind is Average and set(sizes) == {1}  # which is NaN for an empty plane
    _check_input(name, rank, shape, 0 if is_mean else rank if kind is Average else len(shape) - 1)
    axes = []
    for size, wanted in zip(shape[-rank:], sizes, strict=True):
        outputs = size if wanted is None else wanted
        if outputs < 0:
            raise ValueError(f"{name}: output_size must not be negative, got {sizes}")
        axes.append(Axis.adaptive(size, outputs))
        if not axes[-1].taps and size * outputs >= 2**63:
            raise ValueError(f"{name}: output_size {outputs} is too large for a size of {size}")
    return _pooling(name, kind, shape, axes)


def backward_plane(name: str, rank: int, gradients: Ints, input: Ints, indices: Ints) -> int:
    """Check the three shapes, and give the size of a plane of the input."""
    _check_input(name, rank, input, len(input) - 1)
    if len(gradients) != len(input) or gradients[:-rank] != input[:-rank]:
        raise ValueError(f"{name}: grad_output of shape {gradients} is no pool of shape {input}")
    if indices != gradients:
        raise ValueError(f"{name}: indices have shape {indices}, but grad_output has {gradients}")
    return math.prod(input[-rank:])
