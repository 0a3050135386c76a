"""Where each output's window lies, and the box of outputs that a block computes."""

from __future__ import annotations

import itertools
from typing import NamedTuple

from fastops._core.intmath import ceil_div
from fastops._plan import grid
from fastops._simd.lang.flow import choose
from fastops._simd.lang.lanes import Lanes, at_least, at_most
from fastops._simd.lang.memory import Pointer


class Axis(NamedTuple):
    """One pooled axis. Without `taps`, the windows share the axis out as evenly as they can."""

    size: int = 1
    outputs: int = 1
    taps: int = 1
    stride: int = 1
    padding: int = 0
    dilation: int = 1
    counted_padding: int = 0  # what an average's divisor includes

    @staticmethod
    def adaptive(size: int, outputs: int) -> Axis:
        if outputs and size % outputs == 0:
            return Axis(size, outputs, size // outputs, size // outputs)
        return Axis(size, outputs, taps=0)

    @property
    def most_taps(self) -> int:
        return min(self.taps, self.size) or self.reach(1)

    def reach(self, windows: int) -> int:
        """A bound on the elements from the start to the end of so many adjacent windows."""
        if not self.taps:
            return min(ceil_div(windows * self.size, self.outputs) + 1, self.size)
        return min((windows - 1) * self.stride + (self.taps - 1) * self.dilation + 1, self.size)


class Window(NamedTuple):
    """The taps along one axis that are not padding."""

    start: Lanes
    stop: Lanes
    weight: Lanes  # this axis's factor in an average's divisor


class TracedAxis(NamedTuple):
    """An `Axis` in a kernel, with the range of its outputs that this block computes."""

    size: Lanes
    outputs: Lanes
    taps: Lanes
    stride: Lanes
    padding: Lanes
    dilation: Lanes
    counted_padding: Lanes
    first: Lanes
    stop: Lanes

    def bounds(self, output: Lanes) -> tuple[Lanes, Lanes]:
        """Where a window starts and stops, padding included."""

        def sliding() -> tuple[Lanes, Lanes]:
            start = output * self.stride - self.padding
            return start, start + (self.taps - 1) * self.dilation + 1

        def adaptive() -> tuple[Lanes, Lanes]:
            scaled = output * self.size
            return scaled // self.outputs, (scaled + self.size - 1) // self.outputs + 1

        return choose(self.taps != 0, sliding, adaptive)

    def window(self, output: Lanes) -> Window:
        start, stop = self.bounds(output)
        margin, step = self.counted_padding, self.dilation
        weight = at_most(stop, self.size + margin) - at_least(start, -margin)
        inside = choose(
            (start < 0) & (step > 1),
            lambda: step - 1 + (start + 1) % step,
            lambda: at_least(start, 0),
            likely=False,
        )
        return Window(inside, at_most(stop, self.size), weight)


class Block(NamedTuple):
    """What a task knows: a range of items, a box of their outputs, and the call's arguments."""

    first_item: Lanes
    stop_item: Lanes
    axes: tuple[TracedAxis, ...]  # depth, height, width
    divisor: Lanes  # of every average, unless it is 0
    extras: Pointer  # the words that only this task needs
    arguments: Pointer


def block_words(items: int, axes: tuple[Axis, ...], box: list[int], divisor: int) -> list[int]:
    """The plan that `read_block` reads. `box` counts a block's items and its outputs by axis."""
    return [*itertools.chain(*axes), *box, items, divisor]


def read_block(work: Lanes, number: Lanes) -> Block:
    plan, arguments = grid.traced_plan_and_arguments(work)
    words = (plan[k] for k in itertools.count())
    axes = [list(itertools.islice(words, len(Axis._fields))) for _ in range(3)]
    *box, items, divisor = itertools.islice(words, 6)
    ranges: list[tuple[Lanes, Lanes]] = []
    for extent, side in zip([x[1] for x in axes[::-1]] + [items], box[::-1], strict=True):
        pieces = (extent + side - 1) // side
        first, number = number % pieces * side, number // pieces
        ranges.insert(0, (first, at_most(first + side, extent)))
    traced = tuple(TracedAxis._make([*x, *span]) for x, span in zip(axes, ranges[1:], strict=True))
    return Block(*ranges[0], traced, divisor, plan + (3 * len(Axis._fields) + 6), arguments)
