"""Pooling contiguous planes with an output column in each lane.

A tap is one wide load and a shuffle. Lanes that fall outside their row read a neighbouring one and
are masked; only at the two ends of the array are they gathered one by one instead.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from fastops._core.dtypes import INT32, UINT32
from fastops._kernels.pooling.summaries import State, Summary
from fastops._kernels.pooling.windows import Arguments, Block, Tiling, Window, locate_block
from fastops._plan import grid
from fastops._simd.lang.flow import Variable, choose, steps
from fastops._simd.lang.lanes import Lanes, at_least, at_most, clamp, lane_numbers, where
from fastops._simd.lang.memory import Pointer, gather
from fastops._simd.lang.records import Int

_AHEAD = 2048  # bytes to prefetch


class Shape(NamedTuple):
    """What a kernel is compiled for. A stride or a count of taps is 0 if it may be any."""

    width: int
    stride: int
    taps: int


class RowsPlan(NamedTuple):
    tiling: Tiling
    input_size: Int


class _Source(NamedTuple):
    start: Pointer
    size: Lanes


def _pool_vector(
    summary: Summary,
    shape: Shape,
    block: Block,
    source: _Source,
    item: Lanes,
    slab: Window,
    band: Window,
    x: Lanes,
) -> State:
    depth, rows, columns = block.axes
    size, taps, dilation = columns.size, columns.taps, columns.dilation
    origin = item * depth.size * rows.size * size
    plane = source.start + origin
    left = x * columns.stride - columns.padding
    starts = left.to(INT32) + lane_numbers(INT32, shape.width) * columns.stride.to(INT32)
    top = (slab.start * rows.size + band.start) * size

    def summarize(offsets: Callable[[], Iterable[Lanes]], load: Callable[..., Lanes]) -> State:
        state = Variable(summary.start(top.to(INT32) + at_least(starts, 0)))
        for z in steps(slab.start, slab.stop, depth.dilation):
            for y in steps(band.start, band.stop, rows.dilation):
                row = (z * rows.size + y) * size
                if shape.stride:
                    (plane + row + left).plus_bytes(_AHEAD).prefetch(shape.width * shape.stride)
                for offset in offsets():
                    column = starts + offset.to(INT32)
                    inside = column.view(UINT32) < size.to(UINT32)
                    tap = where(inside, load(plane + row, offset, column), summary.neutral)
                    state.value = summary.add(state.value, tap, row.to(INT32) + column)
        return state.value

    def every_offset() -> Iterable[Lanes]:
        return steps(0, taps * dilation, dilation)

    def gathered() -> State:
        last = (size - 1).to(INT32)
        return summarize(every_offset, lambda row, _, column: gather(row, clamp(column, 0, last)))

    def shuffled() -> State:
        return summarize(
            (lambda: [dilation * k for k in range(shape.taps)]) if shape.taps else every_offset,
            lambda row, offset, _: (row + (left + offset)).load(loaded)[:: shape.stride],
        )

    if loaded := shape.width * shape.stride:
        bottom = ((slab.stop - 1) * rows.size + band.stop - 1) * size
        end = origin + bottom + left + (taps - 1) * dilation + loaded
        within_array = (origin + top + left >= 0) & (end <= source.size)
        state = choose(within_array, shuffled, gathered, likely=True)
    else:
        state = gathered()
    margin = columns.counted_padding
    weights = at_most(starts + taps.to(INT32), (size + margin).to(INT32))
    weights = at_least(weights - at_least(starts, -margin.to(INT32)), 1)  # spare lanes divide too
    return summary.finish(state, (slab.weight * band.weight, weights), block.divisor)


@grid.task
def rows_task(
    plan: RowsPlan, arguments: Arguments, number: Lanes, _: Lanes, summary: Summary, shape: Shape
) -> None:
    """An item is a plane, whose positions fit int32.

    A block's outputs are adjacent, so a vector may spill into the next row, which comes later.
    """
    block = locate_block(plan.tiling, number)
    source = _Source(Pointer.at(arguments.input, summary.dtype), plan.input_size)
    depth, rows, columns = block.axes
    results = [Pointer.at(arguments.results[k], x) for k, x in enumerate(summary.results)]

    def row_offset(item: Lanes, z: Lanes, y: Lanes) -> Lanes:
        return ((item * depth.outputs + z) * rows.outputs + y) * columns.outputs

    end = row_offset(block.stop_item - 1, depth.stop - 1, rows.stop - 1) + columns.stop
    for item in steps(block.first_item, block.stop_item):
        for z in steps(depth.first, depth.stop):
            slab = depth.window(z)
            for y in steps(rows.first, rows.stop):
                band = rows.window(y)
                for x in steps(columns.first, columns.stop, shape.width):
                    found = _pool_vector(summary, shape, block, source, item, slab, band, x)
                    at = row_offset(item, z, y) + x
                    for result, values in zip(results, found, strict=True):
                        (result + at).store_some(end - at, values)
