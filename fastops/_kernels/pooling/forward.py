"""Choosing a pooling kernel for a layout, and cutting the work into blocks.

Except in a global pool, every kernel takes a window's taps in row-major order, so all give the
same bits.
"""

import dataclasses
import functools
import math
from typing import NamedTuple

from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div, round_up
from fastops._kernels.common.strided_copy import copy_kernel
from fastops._kernels.copy.strided import contiguous
from fastops._kernels.pooling.across_channels import channels_last_task, transposing_task
from fastops._kernels.pooling.along_rows import Shape, rows_task
from fastops._kernels.pooling.summaries import Average, LargestAndWhere, Summary
from fastops._kernels.pooling.whole_planes import TOGETHER, whole_planes_task
from fastops._kernels.pooling.windows import Axis, block_words
from fastops._plan import grid
from fastops._plan.describing import describing
from fastops._simd.lang import target
from fastops._simd.lang.memory import CACHE_LINE

_BLOCK_TAPS = 1 << 15
_BAND_BYTES = 64 << 10  # of transposed input
_SCRATCH_BYTES = 64 << 20  # of all workers together, unless one needs more
_MOST_WORKERS = 64
_MOST_FLOAT32_TAPS = 256  # longer sums run in float64
_MOST_SHUFFLED_STRIDE = 4
_MOST_UNROLLED_TAPS = 3
_FEWEST_COLUMNS = 6  # that are worth a vector
_FEWEST_PLANES = 4  # that are worth transposing to avoid a gather


@dataclasses.dataclass(frozen=True, eq=False)
class Pooling:
    """A checked call, for one shape. The checks cache it, so its identity is a cheap key."""

    kind: type[Summary]
    axes: tuple[Axis, ...]
    divisor: int = 0  # of every average, unless it is 0
    is_global: bool = False  # whether it is a plain mean or maximum of each plane


class _Plan(NamedTuple):
    grid: grid.Grid | None
    results: tuple[DType, ...]
    shape: tuple[int, ...]  # of the results in memory
    order: tuple[int, ...] | None = None  # that brings their channels back from the end
    scratch: int = 0


def pool(pooling: Pooling, x: ndarray) -> list[ndarray]:
    """The values, and any indices, for an input of ([batch,] channels, *sizes).

    If the input has its channels last in memory, so do the results.
    """
    if describing():
        plan = _idle_plan(pooling, x.dtype, x.shape)
    else:
        plan = _plan(pooling, x.dtype, x.shape, x.strides)
    results = [grid.empty(plan.shape, each) for each in plan.results]
    if plan.order and plan.grid:
        plan.grid.run(x, results[0], results[-1])
        return [each.transpose(plan.order) for each in results]
    if plan.grid:
        scratch = grid.empty((plan.scratch,), dt.UINT8) if plan.scratch else None
        plan.grid.run(contiguous(x, plan.results[0]), results[0], results[-1], scratch)
    return results


def _idle_plan(pooling: Pooling, dtype: DType, shape: tuple[int, ...]) -> _Plan:
    dtype = dtype if dtype.isnative else dtype.newbyteorder()
    outputs = shape[: -len(pooling.axes)] + tuple(axis.outputs for axis in pooling.axes)
    return _Plan(None, pooling.kind(dtype, dtype).results, outputs)


@functools.lru_cache(maxsize=1024)
def _plan(
    pooling: Pooling, dtype: DType, shape: tuple[int, ...], strides: tuple[int, ...]
) -> _Plan:
    idle, channels = _idle_plan(pooling, dtype, shape), -len(pooling.axes) - 1
    if 0 in idle.shape:
        return idle
    if dtype.isnative and strides[channels] == dtype.itemsize and shape[channels] > 1:
        return _channels_last_plan(pooling, dtype, shape, strides)
    return _planes_plan(pooling, idle.results[0], shape[: channels + 1])


def suits_a_reduction(pooling: Pooling, x: ndarray) -> bool:
    """Whether a global pool has planes so large that they should be split and summed in stages."""
    size = math.prod(x.shape[-len(pooling.axes) :])
    return not 0 < size <= _MOST_FLOAT32_TAPS * (8 if x.flags.c_contiguous else 1)


def _summary(pooling: Pooling, dtype: DType) -> Summary:
    running = dt.compute_dtype(dtype)
    if pooling.kind is Average and running == dt.FLOAT32 and _taps(pooling) > _MOST_FLOAT32_TAPS:
        running = dt.FLOAT64
    vast = pooling.kind is LargestAndWhere and not _fits_int32(pooling.axes)
    return pooling.kind(dtype, running, dt.INT64 if vast else dt.INT32)


def _taps(pooling: Pooling) -> int:
    return math.prod(axis.most_taps for axis in pooling.axes)


def _fits_int32(axes: tuple[Axis, ...]) -> bool:
    return math.prod(axis.size + axis.dilation - 1 for axis in axes) < 1 << 30


def _lanes(summary: Summary) -> int:
    return max(target.register_bytes(), 32) // max(summary.running.itemsize, 4)


def _power_of_two_from(count: int) -> int:
    return 1 << (count - 1).bit_length()


def _box(extents: list[int], room: int) -> list[int]:
    """The sides of about `room` adjacent elements of a C-ordered array, which share it evenly."""
    box: list[int] = []
    for extent in reversed(extents):
        pieces = ceil_div(extent, max(room, 1))
        box.insert(0, ceil_div(extent, pieces))
        room //= extent
    return box


def _grid(
    task: int,
    pooling: Pooling,
    items: int,
    box: list[int],
    cost: float,
    extras: list[int],
    **limits: int,
) -> grid.Grid:
    """`cost` is the nanoseconds for one tap of an item."""
    missing = 3 - len(pooling.axes)
    axes, sides = (Axis(),) * missing + pooling.axes, [box[0], *[1] * missing, *box[1:]]
    extents = _extents(pooling, items)
    nanoseconds = cost * math.prod(extents) * (_taps(pooling) + 2)
    words = block_words(items, axes, sides, pooling.divisor) + extras
    return grid.Grid(task, _blocks(extents, box), nanoseconds, words, **limits)


def _extents(pooling: Pooling, items: int) -> list[int]:
    return [items, *(axis.outputs for axis in pooling.axes)]


def _blocks(extents: list[int], box: list[int]) -> int:
    return math.prod(ceil_div(extent, side) for extent, side in zip(extents, box, strict=True))


def _channels_last_plan(
    pooling: Pooling, dtype: DType, shape: tuple[int, ...], strides: tuple[int, ...]
) -> _Plan:
    summary, rank = _summary(pooling, dtype), len(pooling.axes)
    *batch, channels = shape[:-rank]
    width = min(_lanes(summary) * 4 // len(summary.results), 1 << channels.bit_length() - 1)
    while width > _lanes(summary) and -channels % width > channels // 3:
        width //= 2  # the last vector would repeat too much of the one before
    extents = _extents(pooling, math.prod(batch))
    box = _box(extents, _BLOCK_TAPS // (_taps(pooling) * channels))
    extras = [channels, strides[0], *[0] * (3 - rank), *strides[-rank:]]
    task, cost = channels_last_task(summary, width), 1 + 0.1 * channels
    order = *range(len(batch)), len(shape) - 1, *range(len(batch), len(shape) - 1)
    work = _grid(task, pooling, extents[0], box, cost, extras)
    return _Plan(work, summary.results, (*batch, *extents[1:], channels), order)


def _planes_plan(pooling: Pooling, dtype: DType, leading: tuple[int, ...]) -> _Plan:
    summary, planes, columns = _summary(pooling, dtype), math.prod(leading), pooling.axes[-1]
    extents = _extents(pooling, planes)
    shape = *leading, *extents[1:]
    if pooling.is_global and _taps(pooling) >= TOGETHER:
        return _Plan(_whole_planes_grid(pooling, dtype, planes), summary.results, shape)
    stride = columns.stride if columns.stride <= _MOST_SHUFFLED_STRIDE else 0
    if not (_suits_rows(pooling.axes) and (stride or planes < _FEWEST_PLANES)):
        work, scratch = _transposing_grid(pooling, summary, planes)
        return _Plan(work, summary.results, shape, scratch=scratch)
    width = min(_lanes(summary), _power_of_two_from(columns.outputs))
    if stride and columns.outputs >= 6 * width:
        width *= 2  # to spread the cost of finding the windows
    taps = columns.taps if stride and columns.taps <= _MOST_UNROLLED_TAPS else 0
    task = rows_task(summary, Shape(width, stride, taps))
    box = _box(extents, max(_BLOCK_TAPS // _taps(pooling), width))
    size = planes * math.prod(axis.size for axis in pooling.axes)
    work = _grid(task, pooling, planes, box, 0.15 if stride else 0.6, [size])
    return _Plan(work, summary.results, shape)


def _whole_planes_grid(pooling: Pooling, dtype: DType, planes: int) -> grid.Grid:
    summary, size = pooling.kind(dtype, dt.compute_dtype(dtype)), _taps(pooling)
    task = whole_planes_task(summary, min(_lanes(summary), 1 << size.bit_length() - 1))
    box = [ceil_div(_BLOCK_TAPS, size * TOGETHER) * TOGETHER, *[1] * len(pooling.axes)]
    return _grid(task, pooling, planes, box, 0.1, [])


def _suits_rows(axes: tuple[Axis, ...]) -> bool:
    """That kernel visits padding too, and starts a dilated window's index in it."""
    columns = axes[-1]
    return (
        0 < columns.taps <= columns.size
        and columns.outputs >= _FEWEST_COLUMNS
        and (columns.dilation == 1 or not columns.padding)
        and _fits_int32(axes)
    )


def _transposing_grid(pooling: Pooling, summary: Summary, planes: int) -> tuple[grid.Grid, int]:
    """The grid and its bytes of scratch. A band is a range of the first pooled axis."""
    width = min(2 * _lanes(summary), _power_of_two_from(planes))
    extents = _extents(pooling, ceil_div(planes, width))
    outer, *inner = pooling.axes
    inputs, outputs = math.prod(x.size for x in inner), math.prod(x.outputs for x in inner)
    line = max(inputs * outer.size // outer.outputs, outputs) * width * summary.dtype.itemsize
    overlap = outer.reach(1) * outer.outputs // outer.size  # windows that share an element
    box = _box(extents[:2], max(_BAND_BYTES // line, 2 * overlap - 1)) + extents[2:]

    positions = [outer.reach(box[1]) * inputs] + [box[1] * outputs] * len(summary.results)
    buffers, worker_bytes = [], 0
    for count, dtype in zip(positions, (summary.dtype, *summary.results), strict=True):
        buffers += [copy_kernel(dtype.itemsize), worker_bytes]
        worker_bytes += round_up(count * width * dtype.itemsize, CACHE_LINE)
    workers = min(_blocks(extents, box), max(_SCRATCH_BYTES // worker_bytes, 1), _MOST_WORKERS)
    task, extras = transposing_task(summary, width), [planes, worker_bytes, *buffers]
    work = _grid(task, pooling, extents[0], box, 1 + 0.25 * width, extras, most_workers=workers)
    return work, workers * worker_bytes + CACHE_LINE
