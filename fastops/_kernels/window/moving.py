"""Cutting series into strands, and choosing the kernels for them.

Where sums are rounded, the window and the position in the series decide their order. So results
depend neither on where the cuts are, nor on the layout or the number of threads.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastops._core.dtypes import FLOAT64, DType
from fastops._core.intmath import ceil_div, round_up
from fastops._kernels.common import axes
from fastops._kernels.common.axes import Axis
from fastops._kernels.window import long_order, pieces, short_order, sliding, strands
from fastops._kernels.window.strands import Pass
from fastops._kernels.window.summaries import Summary
from fastops._kernels.window.tiles import SPARE_ROWS, copy_kernel
from fastops._plan import grid
from fastops._plan.strides import Layout, layout_of, order_of
from fastops._runtime import threads
from fastops._simd.lang import target
from fastops._simd.lang.memory import CACHE_LINE

_SEGMENT = 512  # rows: enough to repay the lead-in, and few enough for the cache
_SORTED_SEGMENT = 8192  # which repays the radix sort's tables
_BLOCK_NANOSECONDS = 20_000
_SHORT_QUANTILE, _SHORT_RANK = 52, 96  # for each lane: the windows where a pass beats sorting
_LONG_WINDOW = 4 * pieces.ROWS  # beyond this, a summary goes by pieces


class Order(NamedTuple):
    """The rank of the newest value, or else a quantile."""

    is_rank: bool


class _Method(NamedTuple):
    kernels: dict[Pass, int]
    width: int
    lead: int
    segment: int
    scratch_words: int
    nanoseconds: float  # for a row of a tile


class _Work(NamedTuple):
    passes: list[grid.Grid]
    joining: grid.Grid | None  # which comes between two passes
    scratch_bytes: int
    part_words: int


def _segment(length: int, unit: int, wanted: int) -> int:
    """Whole units of about so many rows, that cut a series evenly."""
    units = ceil_div(length, unit)
    return ceil_div(units, ceil_div(units, ceil_div(wanted, unit))) * unit


def _of_summary(summary: Summary, length: int, window: int, unit: int) -> _Method:
    width, fields = target.vector_width(FLOAT64), len(summary.empty)
    if window <= _LONG_WINDOW:
        kernels = {Pass.WINDOW: sliding.kernel(summary, width)}
        lead, segment = window, _segment(length, unit, max(_SEGMENT, min(4 * window, length // 16)))
    else:
        modes = Pass.SUMMARY, Pass.PIECE
        kernels = {mode: pieces.kernel(summary, width, mode is Pass.SUMMARY) for mode in modes}
        lead = segment = pieces.ROWS
    return _Method(kernels, width, lead, segment, lead * fields * width, 2 * fields)


def _of_order(order: Order, length: int, window: int, workers_each: int) -> _Method:
    width = target.vector_width(FLOAT64)
    if window <= (_SHORT_RANK if order.is_rank else _SHORT_QUANTILE) * min(width, 4):
        kernels = {Pass.WINDOW: short_order.kernel(order.is_rank, width)}
        segment, words = _segment(length, window, max(_SEGMENT, 8 * window)), window + SPARE_ROWS
        return _Method(kernels, width, window, segment, words * width, 8 + 0.4 * window)
    # Nothing is summed here, so the cuts may follow the threads. Each costs a window's sorting.
    cuts = round_up(max(length // max(_SORTED_SEGMENT, 4 * window), 1), workers_each)
    segment = ceil_div(length, min(cuts, ceil_div(2 * length, window)))
    kernels = {Pass.WINDOW: long_order.kernel(order.is_rank)}
    return _Method(kernels, 1, window, segment, long_order.scratch_words(window + segment), 30)


@functools.lru_cache(maxsize=256)
def _planned(
    statistic: Summary | Order, layouts: tuple[Layout, ...], axis: int, window: int, workers: int
) -> _Work:
    """The last layout is the result's."""
    dtypes, (shape, *_), strides = zip(*layouts, strict=True)
    inputs, series = len(layouts) - 1, math.prod(shape) // shape[axis]
    every = [Axis(n, steps) for n, steps in zip(shape, zip(*strides, strict=True), strict=True)]
    time, period = every.pop(axis), 0
    others = [each for each in axes.merged(every, len(strides)) if each.extent > 1]
    # Strands go in memory order, so that a tile's lanes are close together.
    place = sum(axes.stride_of(each) < axes.stride_of(time) for each in others)
    if isinstance(statistic, Summary):
        if time.extent <= _SEGMENT:
            period, end_to_end = time.extent, tuple(step * time.extent for step in time.steps)
            if others[place:] and others[place].steps == end_to_end:  # a strand takes several
                time = Axis(period * others.pop(place).extent, time.steps)
        method = _of_summary(statistic, time.extent, window, period or window)
    else:
        method = _of_order(statistic, time.extent, window, ceil_div(workers, series))
    kernels, width, lead, segment, scratch_words, cost = method
    walk = axes.tiled([*others[:place], time, *others[place:]], place, segment)
    walk = [each for each in walk if each.extent > 1] or walk[:1]
    count, cost = math.prod(each.extent for each in walk), cost * segment
    per_block, columns = width * math.ceil(_BLOCK_NANOSECONDS / cost), round_up(count, width)
    tile_words = round_up((lead + segment + SPARE_ROWS) * width, CACHE_LINE // 8)
    worker_bytes = round_up(8 * (inputs * tile_words + scratch_words), CACHE_LINE)
    # Neighbouring lanes straddle two cache lines, so the next tile's first is here already.
    leaps = [step * width for step in walk[0].steps[:-1]]
    paces = [
        leap // segment
        if isinstance(statistic, Summary) and not place and 0 < leap <= CACHE_LINE * segment
        else 0
        for leap in leaps
    ]
    blocks, nanoseconds = ceil_div(count, per_block), cost * ceil_div(count, width)

    def grid_of(mode: Pass) -> grid.Grid:
        plan = strands.Plan(
            walk=axes.table(walk),
            strands=count,
            per_block=per_block,
            length=time.extent,
            window=window,
            segment=segment,
            lead=lead,
            period=period,
            columns=columns,
            mode=mode,
            kernel=kernels[mode],
            copies=[copy_kernel(dtype, width, k < inputs) for k, dtype in enumerate(dtypes)],
            time_steps=time.steps,
            aheads=[2 * CACHE_LINE if 0 < leap <= CACHE_LINE else leap for leap in leaps],
            paces=paces,
            tile_words=tile_words,
            worker_bytes=worker_bytes,
        )
        return grid.Grid(strands.run(inputs, width).address, blocks, nanoseconds, plan, workers)

    passes, size = list(map(grid_of, kernels)), min(workers, blocks) * worker_bytes + CACHE_LINE
    if Pass.WINDOW in kernels:
        return _Work(passes, None, size, 0)
    assert isinstance(statistic, Summary)
    apart = math.prod(each.extent for each in others[:place])
    joining = pieces.joining(statistic, window, series, count // series, apart, columns)
    return _Work(passes, joining, size, columns * pieces.words_per_strand(statistic))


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
        work = _planned(statistic, layouts, axis, window, threads.get_num_threads())
        scratch = grid.empty((work.scratch_bytes,), np.dtype(np.uint8))
        parts = np.zeros(work.part_words) if work.joining else None  # idle lanes read it too
        arguments = *(*arrays, result, None)[:3], scratch, parts, float(min_count), float(setting)
        if work.joining:
            work.passes[0].run_on_words(arguments)
            work.joining.run_on_words((parts,))
        work.passes[-1].run_on_words(arguments)
    return result
