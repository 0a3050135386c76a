"""Convolutions in one to three dimensions, forward and transposed."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from fastops._core import dtypes as dt
from fastops._core.dtypes import Kind
from fastops._core.promotion import Typing
from fastops._kernels.common.epilogues import Activation, HasEpilogue, can_extend
from fastops._kernels.conv.forward import convolve
from fastops._kernels.conv.pointwise import is_a_product, multiply_planes
from fastops._kernels.conv.transposed import convolve_transposed
from fastops._kernels.conv.window import Axis
from fastops._kernels.copy.strided import contiguous
from fastops._kernels.map.pointwise import Search
from fastops._ops.define import Ref, operator, planned
from fastops._ops.nn import window_samples as samples
from fastops._ops.nn.packed_steps import convolve_by_winograd, winograd_pays
from fastops._ops.settings import check_flags
from fastops._ops.sizes import per_axis
from fastops._plan.operands import MAX_ELEMENTS, as_int
from fastops._plan.refs import new
from fastops._plan.steps import Host, Into, Step, step

_MAX_SETTING = 2**48  # leaves the kernel's index arithmetic far from overflow


class Settings(NamedTuple):
    """As the user gave them."""

    stride: Any
    padding: Any
    dilation: Any
    groups: Any
    transposed: bool = False
    output_padding: Any = 0
    pad: Sequence[int] = ()  # more zeros before and after each axis, from the last, as in `pad`


def _per_axis(name: str, argument: str, given: Any, rank: int, least: int) -> tuple[int, ...]:
    values = per_axis(name, argument, given)
    if len(values) not in (1, rank):
        raise ValueError(f"{name}: {argument} must be one integer or {rank}, got {values}")
    if not all(least <= value < _MAX_SETTING for value in values):
        raise ValueError(f"{name}: {argument} must be from {least} to below 2**48, got {values}")
    return values if len(values) == rank else values * rank


def _axes(
    name: str, sizes: tuple[int, ...], kernel: tuple[int, ...], settings: Settings
) -> tuple[Axis, ...]:
    rank, is_named = len(kernel), isinstance(settings.padding, str)
    same = is_named and settings.padding == "same"
    if is_named and settings.padding not in ("same", "valid"):
        raise ValueError(f"{name}: padding must be 'same' or 'valid', got {settings.padding!r}")
    paddings = _per_axis(name, "padding", 0 if is_named else settings.padding, rank, 0)
    strides = _per_axis(name, "stride", settings.stride, rank, 1)
    dilations = _per_axis(name, "dilation", settings.dilation, rank, 1)
    extras = _per_axis(name, "output_padding", settings.output_padding, rank, 0)
    if same and max(strides) > 1:
        raise ValueError(f"{name}: padding='same' needs a stride of 1, got {strides}")

    axes = []
    pad = [*settings.pad, *[0] * (2 * rank - len(settings.pad))]
    for size, taps, stride, dilation, padding, extra, before, after in zip(
        sizes, kernel, strides, dilations, paddings, extras, pad[-2::-2], pad[::-2], strict=True
    ):
        reach = (taps - 1) * dilation
        if reach >= _MAX_SETTING:
            raise ValueError(f"{name}: dilation {dilations} is too large for a kernel of {kernel}")
        if same:
            outputs, padding = size, reach // 2
        elif not settings.transposed:
            outputs = (before + size + after + 2 * padding - reach - 1) // stride + 1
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
        axes.append(Axis(size, outputs, taps, stride, dilation, before + padding))
    return tuple(axes)


def described(
    name: str, rank: int | None, operands: tuple[Ref, Ref, Ref | None], settings: Settings
) -> tuple[Ref, tuple[Axis, ...], int]:
    """The result, the axes and the groups. The operands are the input, the weight and the bias.

    A `rank` fixes the number of axes and lets the input do without a batch.
    """
    if isinstance(settings.padding, str) and (settings.transposed or not rank):
        raise TypeError(f"{name}: padding must be integers, got {settings.padding!r}")
    arrays, groups = [x for x in operands if x is not None], as_int(name, "groups", settings.groups)
    dtype, *others = (dt.canonical(name, x.dtype) for x in arrays)
    if dtype not in dt.NUMERIC:
        raise TypeError(f"{name}: unsupported dtype {dtype}")
    for role, other in zip(("weight", "bias"), others, strict=False):
        if other != dtype:
            raise TypeError(f"{name}: the input is {dtype}, but the {role} is {other}")

    input, weight, *bias = (x.shape for x in arrays)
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
        raise ValueError(
            f"{name}: only the batch or the channels may be empty, got {input, weight}"
        )

    if len(settings.pad) % 2 or not all(0 <= x < _MAX_SETTING for x in settings.pad):
        raise ValueError(f"{name}: cannot pad by {settings.pad}")
    axes = _axes(name, sizes, weight[2:], settings)
    shape = (*batch, filters if channels else 0, *(axis.outputs for axis in axes))
    if math.prod(filter(None, shape)) * dtype.itemsize > MAX_ELEMENTS:
        raise ValueError(f"{name}: shape {shape} has too many elements")
    return new(shape, dtype), axes, groups


def _convolve(
    name: str, rank: int | None, operands: tuple[Ref, Ref, Ref | None], settings: Settings
) -> Ref:
    result, axes, groups = described(name, rank, operands, settings)
    if settings.transposed:
        return step(_transposed, result, *operands, axes, groups, into=Into.ANY_STRIDES)
    return step(Forward(axes, groups), result, *operands, None, into=Into.ANY_STRIDES)


def _prepared(result: Ref, input: Ref, weight: Ref, bias: Ref | None) -> tuple[Ref, Ref, Ref, Any]:
    """As the kernels take them: with a batch axis, and a contiguous bias."""
    if input.ndim < weight.ndim:
        input, result = input[None], result[None]
    return result, input, weight, None if bias is None else contiguous(bias, result.dtype)


@dataclasses.dataclass(frozen=True)
class Forward(HasEpilogue):
    """The plan of a forward convolution's step."""

    axes: tuple[Axis, ...]
    groups: int
    activation: Activation | None = None

    def __call__(
        self, result: Ref, input: Ref, weight: Ref, bias: Ref | None, residual: Ref | None
    ) -> None:
        operands = _prepared(result, input, contiguous(weight, result.dtype), bias)
        if residual is not None and input.ndim < weight.ndim:
            residual = residual[None]
        result, input, weight, _ = operands
        if is_a_product(result, weight, self.axes, self.groups):
            multiply_planes(*operands, self.axes, residual, self.activation)
        elif self.groups == 1 and winograd_pays(result, input, weight, self.axes):
            convolve_by_winograd(*operands, self.axes, residual, self.activation)
        else:
            convolve(*operands, self.axes, self.groups, residual, self.activation)

    def with_epilogue(
        self, step: Step, out: Ref, addend: Ref | None, activation: Activation | None
    ) -> Step | None:
        input, weight, bias, residual = step.arguments
        if not can_extend(out, self.activation, residual, addend, activation):
            return None
        if addend is not None:
            if bias is None and (own := _as_bias(addend, -1 - len(self.axes))) is not None:
                bias = own
            else:
                residual = addend
        plan = dataclasses.replace(self, activation=self.activation or activation)
        return Step(plan, out, (input, weight, bias, residual), step.into, ())


def _as_bias(addend: Ref, filter_axis: int) -> Ref | None:
    """Its value for each filter, if it varies along no other axis."""
    axes = list(zip(addend.shape, addend.strides, strict=True))
    filters, stride = axes.pop(filter_axis)
    varies = any(extent > 1 and other for extent, other in axes)
    return None if varies else addend.restrided([filters], [stride])


def _in_own_dtype(name: str, kinds: Sequence[Kind]) -> Typing:
    return Typing((kinds[0].dtype,), dt.BOOL, kinds[0].dtype)


_any_not_finite = Search("convolution", lambda x: x - x != 0, _in_own_dtype)


def _transposed(
    result: Ref, input: Ref, weight: Ref, bias: Ref | None, axes: tuple[Axis, ...], groups: int
) -> None:
    """It assumes finite weights, and is done again if they are not: padding would give NaN."""
    operands = _prepared(result, input, weight, bias)
    convolve_transposed(*operands, axes, groups, finite=True)
    if result.dtype in dt.INEXACT:
        redo = Host(_transposed_without_padding, *operands, axes, groups, raises=False)
        _any_not_finite.if_found(redo, weight)


@planned("convolution", writes="result")
def _transposed_without_padding(
    result: Ref, input: Ref, weight: Ref, bias: Ref | None, axes: tuple[Axis, ...], groups: int
) -> Ref:
    convolve_transposed(result, input, weight, bias, axes, groups, finite=False)
    return result


@planned("convolution")
def padded_convolution(
    input: Ref,
    weight: Ref,
    pad: Sequence[int],
    bias: Ref | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
) -> Ref:
    """The convolution of `constant_pad_nd(input, pad)`, which is never made."""
    settings = Settings(stride, padding, dilation, groups, pad=pad)
    return _convolve("convolution", weight.ndim - 2, (input, weight, bias), settings)


@operator(samples=samples.general_convolutions, aten="convolution convolution.out")
def convolution(
    input: Ref,
    weight: Ref,
    bias: Ref | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Ref:
    """The convolution, forward or transposed, of a batch with one to three axes of space."""
    check_flags("convolution", transposed=transposed)
    settings = Settings(stride, padding, dilation, groups, bool(transposed), output_padding)
    return _convolve("convolution", None, (input, weight, bias), settings)


@operator(samples=lambda d: samples.convolutions(d, 1))
def conv1d(
    input: Ref,
    weight: Ref,
    bias: Ref | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] | Literal["same", "valid"] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
) -> Ref:
    """Cross-correlate ([batch,] channels, length) with a bank of filters.

    The weight is (filters, channels / groups, length).
    """
    settings = Settings(stride, padding, dilation, groups)
    return _convolve("conv1d", 1, (input, weight, bias), settings)


@operator(samples=lambda d: samples.convolutions(d, 2))
def conv2d(
    input: Ref,
    weight: Ref,
    bias: Ref | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] | Literal["same", "valid"] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
) -> Ref:
    """Cross-correlate ([batch,] channels, height, width) with a bank of filters.

    The weight is (filters, channels / groups, height, width).

    >>> images, filters = np.ones((1, 3, 8, 8), np.float32), np.ones((4, 3, 3, 3), np.float32)
    >>> fo.conv2d(images, filters, padding=1).shape
    (1, 4, 8, 8)
    """
    settings = Settings(stride, padding, dilation, groups)
    return _convolve("conv2d", 2, (input, weight, bias), settings)


@operator(samples=lambda d: samples.convolutions(d, 3))
def conv3d(
    input: Ref,
    weight: Ref,
    bias: Ref | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] | Literal["same", "valid"] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
) -> Ref:
    """Cross-correlate ([batch,] channels, depth, height, width) with a bank of filters.

    The weight is (filters, channels / groups, depth, height, width).
    """
    settings = Settings(stride, padding, dilation, groups)
    return _convolve("conv3d", 3, (input, weight, bias), settings)


@operator(samples=lambda d: samples.convolutions(d, 1, transposed=True))
def conv_transpose1d(
    input: Ref,
    weight: Ref,
    bias: Ref | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    output_padding: int | Sequence[int] = 0,
    groups: int = 1,
    dilation: int | Sequence[int] = 1,
) -> Ref:
    """The transpose of `conv1d`. The weight is (channels, filters / groups, length)."""
    settings = Settings(stride, padding, dilation, groups, True, output_padding)
    return _convolve("conv_transpose1d", 1, (input, weight, bias), settings)


@operator(samples=lambda d: samples.convolutions(d, 2, transposed=True))
def conv_transpose2d(
    input: Ref,
    weight: Ref,
    bias: Ref | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    output_padding: int | Sequence[int] = 0,
    groups: int = 1,
    dilation: int | Sequence[int] = 1,
) -> Ref:
    """The transpose of `conv2d`. The weight is (channels, filters / groups, height, width)."""
    settings = Settings(stride, padding, dilation, groups, True, output_padding)
    return _convolve("conv_transpose2d", 2, (input, weight, bias), settings)


@operator(
    samples=lambda d: samples.convolutions(d, 3, transposed=True), aten="conv_transpose3d.input"
)
def conv_transpose3d(
    input: Ref,
    weight: Ref,
    bias: Ref | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    output_padding: int | Sequence[int] = 0,
    groups: int = 1,
    dilation: int | Sequence[int] = 1,
) -> Ref:
    """The transpose of `conv3d`. See `conv_transpose2d`."""
    settings = Settings(stride, padding, dilation, groups, True, output_padding)
    return _convolve("conv_transpose3d", 3, (input, weight, bias), settings)
