"""The window: the input that a box of outputs reads, laid out so that each tap is one offset.

A window holds planes, each a box of the input taken at the convolution's stride, with zeros for
the padding. Outputs are numbered with the planes' pitches, so a vector of consecutive outputs reads
consecutive elements at any stride and dilation, and runs on from one short row into the next.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastops._core.intmath import ceil_div


class Axis(NamedTuple):
    """Output i reads the inputs `i * stride + tap * dilation - padding`."""

    inputs: int
    outputs: int
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    padding: int = 0  # before the first input; negative to skip some

    @property
    def is_pointwise(self) -> bool:
        return self[1:] == (self.inputs, 1, 1, self.dilation, 0)


class _Cut(NamedTuple):
    """One axis of a window."""

    span: int  # of a plane
    shifts: list[int]  # for each plane, the input that it starts at when the box starts at 0
    places: list[tuple[int, int]]  # for each tap, its plane and its offset in that


def _cut(axis: Axis, box: int) -> _Cut:
    """Taps a multiple of the stride apart share a plane, unless one each takes less room."""
    reaches = [tap * axis.dilation for tap in range(axis.taps)]
    phases = list(dict.fromkeys(reach % axis.stride for reach in reaches))
    span = box + reaches[-1] // axis.stride
    if len(phases) * span <= axis.taps * box:
        places = [(tap % len(phases), reach // axis.stride) for tap, reach in enumerate(reaches)]
        return _Cut(span, [phase - axis.padding for phase in phases], places)
    apart = [(tap, 0) for tap in range(axis.taps)]
    return _Cut(box, [reach - axis.padding for reach in reaches], apart)


class Window:
    """The layout for boxes of this shape, in the order plane, channel, position."""

    def __init__(self, axes: Sequence[Axis], box: Sequence[int], width: int) -> None:
        self.box, self._width = box, width
        self._cuts = [_cut(axis, extent) for axis, extent in zip(axes, box, strict=True)]
        self.spans = [cut.span for cut in self._cuts]
        self.pitches = [math.prod(self.spans[after + 1 :]) for after in range(len(box))]
        # An odd number of vectors, so that channels fall in different sets of the cache.
        self.channel_pitch = (ceil_div(math.prod(self.spans), width) | 1) * width
        self.planes = math.prod(len(cut.shifts) for cut in self._cuts)
        self.channel_size = self.planes * self.channel_pitch

    def places(self, axis: int) -> tuple[tuple[int, int], ...]:
        """For each tap along this axis, its plane and its offset in that."""
        return tuple(self._cuts[axis].places)

    def shifts(self) -> list[int]:
        """For each plane in turn, where it starts along each axis."""
        planes = itertools.product(*(cut.shifts for cut in self._cuts))
        return [shift for plane in planes for shift in plane]

    def offsets(self, channels: int) -> np.ndarray:
        """From an output's position to its input, by channel and tap as in the weight."""
        offsets = np.arange(channels) * self.channel_pitch
        plane_pitch = self.planes * channels * self.channel_pitch
        for cut, pitch in zip(self._cuts, self.pitches, strict=True):
            plane_pitch //= len(cut.shifts)
            offsets = np.add.outer(offsets, np.array(cut.places) @ (plane_pitch, pitch))
        return offsets.ravel()

    def vector_starts(self) -> list[int]:
        """The fewest vectors that cover the box's positions. None overlaps another."""
        starts: list[int] = []
        for index in itertools.product(*map(range, self.box[:-1])):
            row = sum(i * pitch for i, pitch in zip(index, self.pitches, strict=False))
            first = max(row, starts[-1] + self._width) if starts else row
            starts += range(first, row + self.box[-1], self._width)
        return starts
