"""Cutting series into strands, and running a kernel on tiles of them.

Segments start at multiples of the window, so results depend neither on where the cuts are, nor on
the layout or the number of threads.
"""

import functools
import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np

from fastops._core.dtypes import FLOAT64, INT64, DType
from fastops._core.intmath import ceil_div, round_up
from fastops._kernels.common import axes
from fastops._kernels.common.axes import Axis
from fastops._kernels.common.staging import scratch_of
from fastops._kernels.window import long_order, short_order, summaries
from fastops._kernels.window.summaries import Summary
from fastops._kernels.window.tiles import SPARE_ROWS, Job, Rows, Transfer, copy_kernel
from fastops._plan import grid
from fastops._plan.strides import Layout, Shape, layout_of, order_of
from fastops._runtime import threads
from fastops._simd.lang import records, target
from fastops._simd.lang.flow import Variable, steps
from fastops._simd.lang.lanes import Lanes, at_most, clamp, where
from fastops._simd.lang.memory import CACHE_LINE, Pointer
from fastops._simd.lang.records import Address, Float, Int, Table

_SEGMENT = 512  # rows: enough to repay the lead-in, and few enough for the cache
_SORTED_SEGMENT = 2048  # which repays the radix sort's tables
_BLOCK_NANOSECONDS = 20_000
_SHORT_WINDOW_PER_LANE = 128  # up to here, a pass over the window beats the tree
_LONG_WINDOW = 1024  # from here, lanes that stay idle cost more than another kernel
_MOST_SCRATCH = 32 << 20  # bytes of a worker, unless one lane needs more


class Order(NamedTuple):
    """The rank of the newest value, or else a quantile."""

    is_rank: bool


class _Method(NamedTuple):
    kernel: int
    width: int
    segment: int
    scratch_words: int
    nanoseconds: float  # for a row of a tile


class _Plan(NamedTuple):
    walk: Table  # of the strands: for each axis its extent, each array's step, and the time's
    strands: Int
    per_block: Int
    length: Int
    window: Int
    segment: Int
    kernel: Int
    copies: Annotated[Int, 3]  # these three are for each input, and then the result
    time_steps: Annotated[Int, 3]
    aheads: Annotated[Int, 3]
    tile_words: Int
    worker_bytes: Int


class _Arguments(NamedTuple):
    arrays: Annotated[Address, 3]
    scratch: Address
    min_count: Float
    setting: Float


@grid.task
def _run(
    plan: _Plan, arguments: _Arguments, block: Lanes, worker: Lanes, inputs: int, width: int
) -> None:
    scratch = scratch_of(worker, arguments.scratch, plan.worker_bytes, FLOAT64)
    tiles = [(scratch + plan.tile_words * k).address for k in range(inputs + 1)]
    # For each lane: its address in each array, and its time.
    columns = [Pointer.on_stack(INT64, width) for _ in range(inputs + 2)]
    walk, outputs = Rows(plan.walk + 1, 1), Variable(block.like(0))

    def transfer(array: int, tile: Lanes, lead: Lanes) -> None:
        places = columns[array].address, columns[-1].address
        sizes = lead, lead + outputs.value, plan.time_steps[array], plan.length, plan.aheads[array]
        records.call(plan.copies[array], Transfer(tile, *places, *sizes))

    first = block * plan.per_block
    for group in steps(first, at_most(first + plan.per_block, plan.strands), width):
        outputs.value = 0
        for lane in steps(0, width):
            starts = [*(arguments.arrays[k] for k in range(inputs + 1)), lane.like(0)]
            rest, sums = Variable(group + lane), Variable(tuple(starts))
            for at in steps(0, plan.walk[0] * (1 + len(columns)), 1 + len(columns)):
                index, rest.value = rest.value % walk[at], rest.value // walk[at]
                sums.value = tuple(x + index * walk[at + 1 + k] for k, x in enumerate(sums.value))
            *addresses, time = sums.value
            # A lane without a strand starts beyond the end of the series.
            time = where(group + lane < plan.strands, time, plan.length + plan.window)
            outputs.value = clamp(plan.length - time, outputs.value, plan.segment)
            for column, value in zip(columns, (*addresses, time), strict=True):
                column[lane] = value
        for array in range(inputs):
            transfer(array, tiles[array], plan.window)
        settings = arguments.min_count.bits, arguments.setting.bits
        job = Job(tiles[0], tiles[inputs - 1], tiles[inputs], plan.window, outputs.value, *settings)
        records.call(plan.kernel, job)
        transfer(inputs, tiles[0], block.like(0))


def _segment(length: int, window: int, wanted: int) -> int:
    """Whole windows of about so many rows, that cut a series evenly."""
    windows = ceil_div(length, window)
    return ceil_div(windows, ceil_div(windows, ceil_div(wanted, window))) * window


def _method(statistic: Summary | Order, series: int, length: int, window: int) -> _Method:
    width = target.vector_width(FLOAT64)
    if isinstance(statistic, Summary):
        segment, fields = _segment(length, window, _SEGMENT), len(statistic.empty)
        is_idle = 2 * series * ceil_div(length, segment) < width
        is_huge = 8 * width * window * (fields + 2 * statistic.inputs) > _MOST_SCRATCH
        width = 1 if window >= _LONG_WINDOW and (is_idle or is_huge) else width
        kernel = summaries.kernel(statistic, width)
        return _Method(kernel, width, segment, window * fields * width, 2 * fields)
    if window <= _SHORT_WINDOW_PER_LANE * min(width, 4):  # more would not stay in the first cache
        segment = _segment(length, window, max(_SEGMENT, 8 * window))
        kernel = short_order.kernel(statistic.is_rank, width)
        return _Method(kernel, width, segment, (window + SPARE_ROWS) * width, 8 + 0.4 * window)
    segment = _segment(length, window, max(_SORTED_SEGMENT, 3 * window))
    words = long_order.scratch_words(window + segment)
    return _Method(long_order.kernel(statistic.is_rank), 1, segment, words, 30)


def _walk(shape: Shape, strides: Sequence[Shape], axis: int, segment: int) -> list[Axis]:
    """The axes of the strands, in memory order, so that a tile's lanes are close together."""
    every = [Axis(n, steps) for n, steps in zip(shape, zip(*strides, strict=True), strict=True)]
    time = every.pop(axis)
    others = [each for each in axes.merged(every, len(strides)) if each.extent > 1]
    place = sum(axes.stride_of(each) < axes.stride_of(time) for each in others)
    walk = axes.tiled([*others[:place], time, *others[place:]], place, segment)
    return [each for each in walk if each.extent > 1] or walk[:1]


@functools.lru_cache(maxsize=256)
def _planned(
    statistic: Summary | Order, layouts: tuple[Layout, ...], axis: int, window: int, workers: int
) -> tuple[grid.Grid, int]:
    """The grid, and its bytes of scratch memory. The last layout is the result's."""
    dtypes, (shape, *_), strides = zip(*layouts, strict=True)
    inputs, length = len(layouts) - 1, shape[axis]
    kernel, width, segment, scratch_words, cost = _method(
        statistic, math.prod(shape) // length, length, window
    )
    walk = _walk(shape, strides, axis, segment)
    strands, cost = math.prod(each.extent for each in walk), cost * segment
    per_block = width * math.ceil(_BLOCK_NANOSECONDS / cost)
    tile_words = round_up((window + segment + SPARE_ROWS) * width, CACHE_LINE // 8)
    worker_bytes = round_up(8 * (inputs * tile_words + scratch_words), CACHE_LINE)
    # Neighbouring lanes straddle two cache lines, so the next tile's first is here already.
    leaps = [step * width for step in walk[0].steps[:-1]]
    plan = _Plan(
        walk=axes.table(walk),
        strands=strands,
        per_block=per_block,
        length=length,
        window=window,
        segment=segment,
        kernel=kernel,
        copies=[copy_kernel(dtype, width, k < inputs) for k, dtype in enumerate(dtypes)],
        time_steps=[each[axis] for each in strides],
        aheads=[2 * CACHE_LINE if 0 < leap <= CACHE_LINE else leap for leap in leaps],
        tile_words=tile_words,
        worker_bytes=worker_bytes,
    )
    blocks, nanoseconds = ceil_div(strands, per_block), cost * ceil_div(strands, width)
    work = grid.Grid(_run(inputs, width).address, blocks, nanoseconds, plan, workers)
    return work, min(workers, blocks) * worker_bytes + CACHE_LINE


def moving(
    statistic: Summary | Order,
    arrays: Sequence[np.ndarray],
    dtype: DType,
    axis: int,
    window: int,
    min_count: int,
    setting: float,
) -> np.ndarray:
    """The arrays are real, and have one shape. The window may be longer than the axis."""
    result = grid.empty(arrays[0].shape, dtype, order_of(arrays[0]) or ())
    if result.size:
        layouts = tuple(map(layout_of, (*arrays, result)))
        window = min(window, result.shape[axis])
        work, size = _planned(statistic, layouts, axis, window, threads.get_num_threads())
        scratch = grid.empty((size,), np.dtype(np.uint8))
        addresses = (*arrays, result, None)[:3]
        work.run_on_words((*addresses, scratch, float(min_count), float(setting)))
    return result
