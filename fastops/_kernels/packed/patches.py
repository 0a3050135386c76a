"""The patches of a channels-last input, which are the rows of a direct convolution."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from fastops._core.intmath import ceil_div
from fastops._kernels.conv.window import Axis
from fastops._kernels.copy.strided import copy_into
from fastops._kernels.packed import panels
from fastops._plan.refs import Ref, new

_MOST_GROWTH = 4  # of a padded copy, over both the input and all its patches


def patches_of(input: Ref, space: Sequence[Axis]) -> Ref:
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
