"""Where each output's window lies, and the box of outputs that a block computes."""

from __future__ import annotations

from typing import Annotated, NamedTuple

from fastops._core.intmath import ceil_div
from fastops._simd.lang.flow import choose
from fastops._simd.lang.lanes import Lanes, at_least, at_most
from fastops._simd.lang.records import Address, Int


class Axis(NamedTuple):
    """One pooled axis. Without `taps`, the windows share the axis out as evenly as they can."""

    size: Int = 1
    outputs: Int = 1
    taps: Int = 1
    stride: Int = 1
    padding: Int = 0
    dilation: Int = 1
    counted_padding: Int = 0  # what an average's divisor includes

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


class Tiling(NamedTuple):
    """The part of the plan that all the tasks have."""

    items: Int
    depth: Axis
    rows: Axis
    columns: Axis
    box: Annotated[Int, 4]  # a block's extent along each of those four
    divisor: Int  # of every average, unless it is 0


class Arguments(NamedTuple):
    input: Address
    results: Annotated[Address, 2]  # the values, and any indices
    scratch: Address = None


class Block(NamedTuple):
    """A range of items, and a box of their outputs."""

    first_item: Lanes
    stop_item: Lanes
    axes: tuple[TracedAxis, ...]  # depth, rows, columns
    divisor: Lanes


def locate_block(tiling: Tiling, number: Lanes) -> Block:
    axes = tiling.depth, tiling.rows, tiling.columns
    ranges: list[tuple[Lanes, Lanes]] = []
    for k, extent in reversed([*enumerate([tiling.items, *(x.outputs for x in axes)])]):
        side = tiling.box[k]
        pieces = (extent + side - 1) // side
        first, number = number % pieces * side, number // pieces
        ranges.insert(0, (first, at_most(first + side, extent)))
    traced = (
        TracedAxis(**axis._asdict(), first=first, stop=stop)
        for axis, (first, stop) in zip(axes, ranges[1:], strict=True)
    )
    return Block(*ranges[0], tuple(traced), tiling.divisor)
