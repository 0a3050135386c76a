"""Packing a convolution's weights, and choosing its kernel."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div
from fastops._kernels.common.epilogues import Activation
from fastops._kernels.conv.window import Axis
from fastops._kernels.copy.strided import contiguous, copy_into
from fastops._kernels.packed import depthwise, direct, panels, winograd
from fastops._kernels.packed.images import Arguments, Geometry
from fastops._kernels.packed.strips import Epilogue
from fastops._plan.refs import Ref, new
from fastops._plan.steps import Host

_MOST_GROWTH = 4  # of a padded copy, over both the input and all its patches


def _is_depthwise(shape: Sequence[int], groups: int) -> bool:
    filters, channels, *taps = shape
    return (filters, channels) == (groups, 1) and len(taps) < 3 and max(taps) <= depthwise.MAX_TAPS


def can_pack(dtype: DType, shape: Sequence[int], groups: int) -> bool:
    if not (3 <= len(shape) <= 5 and all(shape) and groups > 0 and shape[0] % groups == 0):
        return False
    return panels.can_pack(dtype, groups if _is_depthwise(shape, groups) else shape[0] // groups)


def pack(weight: Any, groups: int) -> Any:
    if _is_depthwise(weight.shape, groups):
        packed = panels.aligned_empty((math.prod(weight.shape[2:]), groups), weight.dtype)
        copy_into(packed, weight.reshape(groups, -1).T)
        return packed
    return panels.pack(np.moveaxis(weight.reshape(groups, -1, *weight.shape[1:]), 2, -1))


def convolve(
    out: Ref,
    input: Ref,
    weights: Ref,
    bias: Ref | None,
    space: Sequence[Axis],
    residual: Ref | None,
    activation: Activation | None,
    redo: Host | None,
) -> None:
    """Arrays are (batch, *space, channels), with any strides, except that `out` `is_a_matrix`.

    Winograd's method is used only with a `redo`, which is called if it meets what is not finite.
    """
    bias = None if bias is None else contiguous(bias, out.dtype)
    is_whole = weights.ndim == 4 and len(weights) == 1
    if weights.ndim == 2:
        depthwise.convolve(*_as_images(out, input, weights, bias, space, residual, activation))
    elif redo and is_whole and winograd.pays(space, input, out.shape[-1]):
        images = _as_images(out, input, weights, bias, space, residual, activation)
        winograd.convolve(*images, redo)
    else:
        direct.multiply(out, _patches(input, space), weights, bias, residual, activation)


def _as_images(
    out: Ref,
    input: Ref,
    weights: Ref,
    bias: Ref | None,
    space: Sequence[Axis],
    residual: Any,
    activation: Activation | None,
) -> tuple[Geometry, Arguments, Epilogue]:
    input = panels.with_dense_rows(input)
    residual = None if residual is None else panels.with_dense_rows(residual)
    if len(space) == 1:
        out, input, space = out[:, None], input[:, None], [Axis(1, 1), *space]
        residual = None if residual is None else residual[:, None]
    zeros = np.zeros(max(input.shape[-1], out.shape[-1]), out.dtype)
    arguments = Arguments(input, weights, zeros if bias is None else bias, residual, out, zeros)
    geometry = Geometry.of(out, input, residual, space)
    return geometry, arguments, Epilogue(residual is not None, activation)


def _patches(input: Ref, space: Sequence[Axis]) -> Ref:
    """A view as (batch, *outputs, *taps, channels), of a padded copy if there is padding."""
    reaches = [(x.outputs - 1) * x.stride + (x.taps - 1) * x.dilation + 1 for x in space]
    if any(x.padding or reach > x.inputs for x, reach in zip(space, reaches, strict=True)):
        needed = math.prod(x.inputs for x in space), math.prod(x.outputs * x.taps for x in space)
        if math.prod(reaches) > _MOST_GROWTH * max(needed):
            return _gathered(input, space)
        input = _padded(input, space, reaches)
    input = panels.with_dense_rows(input)
    (batch, *_, channels), (image_step, *steps, _) = input.shape, input.strides
    moves = [(x.stride * step, x.dilation * step) for x, step in zip(space, steps, strict=True)]
    return input.restrided(
        (batch, *(x.outputs for x in space), *(x.taps for x in space), channels),
        (image_step, *(x for x, _ in moves), *(x for _, x in moves), input.itemsize),
    )


def _padded(input: Ref, space: Sequence[Axis], reaches: Sequence[int]) -> Ref:
    whole = inside = new((len(input), *reaches, input.shape[-1]), input.dtype.newbyteorder("="))
    zero = np.zeros((), whole.dtype)
    for dim, axis in enumerate(space, 1):
        before, end = (slice(None),) * dim, axis.padding + axis.inputs
        copy_into(inside[(*before, slice(axis.padding))], zero)
        copy_into(inside[(*before, slice(end, None))], zero)
        inside = inside[(*before, slice(axis.padding, end))]
    copy_into(inside, input[tuple(map(slice, inside.shape))])
    return whole


def _gathered(input: Ref, space: Sequence[Axis]) -> Ref:
    """The patches themselves, for strides or dilations that skip most of a wide padding."""
    shape = len(input), *(x.outputs for x in space), *(x.taps for x in space), input.shape[-1]
    patches = new(shape, input.dtype.newbyteorder("="))
    copy_into(patches, np.zeros((), patches.dtype))
    for each in itertools.product(*map(_taps_inside, space)):
        taps, outputs, inputs = zip(*each, strict=True)
        copy_into(patches[(slice(None), *outputs, *taps)], input[(slice(None), *inputs)])
    return patches


def _taps_inside(axis: Axis) -> Iterator[tuple[int, slice, slice]]:
    """Each tap that reads more than padding, the outputs for which it does, and their inputs."""
    for tap in range(axis.taps):
        shift, stride = tap * axis.dilation - axis.padding, axis.stride
        first = max(ceil_div(-shift, stride), 0)
        end = min(ceil_div(axis.inputs - shift, stride), axis.outputs)
        if first < end:
            inputs = slice(first * stride + shift, end * stride + shift, stride)
            yield tap, slice(first, end), inputs
