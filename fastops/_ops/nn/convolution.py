"""Convolutions in one to three dimensions, forward and transposed."""

import functools
import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.conv.forward import convolve
from fastops._kernels.conv.transposed import convolve_transposed
from fastops._kernels.conv.window import Axis
from fastops._kernels.copy.destination import destination, handed_over
from fastops._kernels.copy.strided import contiguous
from fastops._ops.define import ArrayLike, Out, Tensor, operator
from fastops._ops.settings import check_flags
from fastops._ops.sizes import per_axis
from fastops._plan.describing import describing
from fastops._plan.operands import MAX_ELEMENTS, as_array, as_int

_MAX_SETTING = 2**48  # leaves the kernel's index arithmetic far from overflow


class _Settings(NamedTuple):
    stride: tuple[int, ...]
    padding: tuple[int, ...] | str
    dilation: tuple[int, ...]
    groups: int
    transposed: bool = False
    output_padding: tuple[int, ...] = (0,)


def _settings(name: str, stride: Any, padding: Any, dilation: Any, groups: Any) -> _Settings:
    return _Settings(
        per_axis(name, "stride", stride),
        padding if isinstance(padding, str) else per_axis(name, "padding", padding),
        per_axis(name, "dilation", dilation),
        as_int(name, "groups", groups),
    )


def _with_output_padding(name: str, settings: _Settings, transposed: bool, extra: Any) -> _Settings:
    if isinstance(settings.padding, str):
        raise TypeError(f"{name}: padding must be integers, got {settings.padding!r}")
    return _Settings(*settings[:4], transposed, per_axis(name, "output_padding", extra))


def _per_axis(name: str, argument: str, values: Any, rank: int, least: int) -> tuple[int, ...]:
    if len(values) not in (1, rank):
        raise ValueError(f"{name}: {argument} must be one integer or {rank}, got {values}")
    if not all(least <= value < _MAX_SETTING for value in values):
        raise ValueError(f"{name}: {argument} must be from {least} to below 2**48, got {values}")
    return values if len(values) == rank else values * rank


def _axes(
    name: str, sizes: tuple[int, ...], kernel: tuple[int, ...], settings: _Settings
) -> tuple[Axis, ...]:
    rank, same = len(kernel), settings.padding == "same"
    if isinstance(settings.padding, str) and settings.padding not in ("same", "valid"):
        raise ValueError(f"{name}: padding must be 'same' or 'valid', got {settings.padding!r}")
    numbers = (0,) if isinstance(settings.padding, str) else settings.padding
    paddings = _per_axis(name, "padding", numbers, rank, 0)
    strides = _per_axis(name, "stride", settings.stride, rank, 1)
    dilations = _per_axis(name, "dilation", settings.dilation, rank, 1)
    extras = _per_axis(name, "output_padding", settings.output_padding, rank, 0)
    if same and max(strides) > 1:
        raise ValueError(f"{name}: padding='same' needs a stride of 1, got {strides}")

    axes = []
    for size, taps, stride, dilation, padding, extra in zip(
        sizes, kernel, strides, dilations, paddings, extras, strict=True
    ):
        reach = (taps - 1) * dilation
        if reach >= _MAX_SETTING:
            raise ValueError(f"{name}: dilation {dilations} is too large for a kernel of {kernel}")
        if same:
            outputs, padding = size, reach // 2
        elif not settings.transposed:
            outputs = (size + 2 * padding - reach - 1) // stride + 1
        elif extra < max(stride, dilation):
            outputs = (size - 1) * stride - 2 * padding + reach + extra + 1
        else:
            raise ValueError(
                f"{name}: output_padding {extras} must be less than the stride or the dilation"
            )
        if outputs < 1:
            raise ValueError(
                f"{name}: an input of size {sizes} with padding {paddings} is too small "
                f"for a kernel of {kernel} with dilation {dilations}"
            )
        axes.append(Axis(size, outputs, taps, stride, dilation, padding))
    return tuple(axes)


@functools.lru_cache(maxsize=512)
def _describe(
    name: str,
    rank: int | None,
    settings: _Settings,
    shapes: tuple[tuple[int, ...], ...],
    dtypes: tuple[DType, ...],
) -> tuple[tuple[int, ...], DType, tuple[Axis, ...]]:
    """The result's shape and dtype, and its axes, from the input's, weight's and any bias's.

    A `rank` fixes the number of axes and lets the input do without a batch.
    """
    dtype, *others = (dt.canonical(name, each) for each in dtypes)
    if dtype not in dt.NUMERIC:
        raise TypeError(f"{name}: unsupported dtype {dtype}")
    for role, other in zip(("weight", "bias"), others, strict=False):
        if other != dtype:
            raise TypeError(f"{name}: the input is {dtype}, but the {role} is {other}")

    (input, weight, *bias), groups = shapes, settings.groups
    if len(weight) - 2 not in ((rank,) if rank else (1, 2, 3)) or 0 in (weight[0], *weight[2:]):
        wanted = rank + 2 if rank else "3 to 5"
        raise ValueError(f"{name}: expected a non-empty weight of {wanted} dims, got {weight}")
    if len(input) != len(weight) and not (rank and len(input) == rank + 1):
        raise ValueError(f"{name}: an input of shape {input} does not fit a weight of {weight}")
    if groups < 1 or weight[0] % groups:
        raise ValueError(f"{name}: cannot split a weight of shape {weight} into {groups} groups")
    filters, channels = weight[0], weight[1] * groups
    if settings.transposed:
        filters, channels = channels, filters
    *batch, given = input[: 2 - len(weight)]
    sizes = input[2 - len(weight) :]
    if given != channels:
        raise ValueError(
            f"{name}: a weight of shape {weight} in {groups} groups takes {channels} channels, "
            f"but the input of shape {input} has {given}"
        )
    if bias and bias[0] != (filters,):
        raise ValueError(f"{name}: expected a bias of shape ({filters},), got {bias[0]}")
    if not filters or (0 in sizes and 0 not in (*batch, channels)):
        raise ValueError(f"{name}: only the batch or the channels may be empty, got {shapes[:2]}")

    axes = _axes(name, sizes, weight[2:], settings)
    shape = (*batch, filters if channels else 0, *(axis.outputs for axis in axes))
    if math.prod(filter(None, shape)) * dtype.itemsize > MAX_ELEMENTS:
        raise ValueError(f"{name}: shape {shape} has too many elements")
    return shape, dtype, axes


def _convolve(
    name: str,
    rank: int | None,
    operands: tuple[Any, Any, Any],
    settings: _Settings,
    out: Out = None,
) -> Tensor:
    arrays = [as_array(name, each) for each in operands[: 2 if operands[2] is None else 3]]
    shapes, dtypes = tuple([x.shape for x in arrays]), tuple([x.dtype for x in arrays])
    shape, dtype, axes = _describe(name, rank, settings, shapes, dtypes)
    result = destination(name, shape, dtype, out, arrays)
    if result.size and not describing():
        _fill(result, arrays, axes, settings)
    return handed_over(result, out, operands)


def _fill(
    result: np.ndarray, arrays: list[np.ndarray], axes: tuple[Axis, ...], settings: _Settings
) -> None:
    input, weight, *biases = arrays
    if input.ndim < weight.ndim:
        input, result = input[None], result[None]
    bias = contiguous(biases[0], result.dtype) if biases else None
    if settings.transposed:
        convolve_transposed(input, weight, bias, result, axes, settings.groups)
    else:
        convolve(input, contiguous(weight, result.dtype), bias, result, axes, settings.groups)


@operator(aten="convolution.out")
def convolution(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
    *,
    out: Out = None,
) -> Tensor:
    """The convolution, forward or transposed, of a batch with one to three axes of space."""
    name = "convolution"
    check_flags(name, transposed=transposed)
    settings = _settings(name, stride, padding, dilation, groups)
    settings = _with_output_padding(name, settings, bool(transposed), output_padding)
    return _convolve(name, None, (input, weight, bias), settings, out)


@operator()
def conv1d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] | Literal["same", "valid"] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
) -> Tensor:
    """Cross-correlate ([batch,] channels, length) with a bank of filters.

    The weight is (filters, channels / groups, length).
    """
    settings = _settings("conv1d", stride, padding, dilation, groups)
    return _convolve("conv1d", 1, (input, weight, bias), settings)


@operator()
def conv2d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] | Literal["same", "valid"] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
) -> Tensor:
    """Cross-correlate ([batch,] channels, height, width) with a bank of filters.

    The weight is (filters, channels / groups, height, width).
    """
    settings = _settings("conv2d", stride, padding, dilation, groups)
    return _convolve("conv2d", 2, (input, weight, bias), settings)


@operator()
def conv3d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] | Literal["same", "valid"] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
) -> Tensor:
    """Cross-correlate ([batch,] channels, depth, height, width) with a bank of filters.

    The weight is (filters, channels / groups, depth, height, width).
    """
    settings = _settings("conv3d", stride, padding, dilation, groups)
    return _convolve("conv3d", 3, (input, weight, bias), settings)


@operator()
def conv_transpose1d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    output_padding: int | Sequence[int] = 0,
    groups: int = 1,
    dilation: int | Sequence[int] = 1,
) -> Tensor:
    """The transpose of `conv1d`. The weight is (channels, filters / groups, length)."""
    name = "conv_transpose1d"
    settings = _settings(name, stride, padding, dilation, groups)
    settings = _with_output_padding(name, settings, True, output_padding)
    return _convolve(name, 1, (input, weight, bias), settings)


@operator()
def conv_transpose2d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    output_padding: int | Sequence[int] = 0,
    groups: int = 1,
    dilation: int | Sequence[int] = 1,
) -> Tensor:
    """The transpose of `conv2d`. The weight is (channels, filters / groups, height, width)."""
    name = "conv_transpose2d"
    settings = _settings(name, stride, padding, dilation, groups)
    settings = _with_output_padding(name, settings, True, output_padding)
    return _convolve(name, 2, (input, weight, bias), settings)
