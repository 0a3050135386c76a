"""Choosing a pooling kernel for a layout, and cutting the work into blocks.

Except in a global pool, every kernel takes a window's taps in row-major order, so all give the
same bits.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div, power_of_two_from, power_of_two_up_to, round_up
from fastops._kernels.common.strided_copy import copy_kernel
from fastops._kernels.copy.strided import contiguous, native
from fastops._kernels.pooling.across_channels import (
    ChannelsLastPlan,
    TransposingPlan,
    channels_last_task,
    transposing_task,
)
from fastops._kernels.pooling.along_rows import RowsPlan, Shape, rows_task
from fastops._kernels.pooling.summaries import Average, LargestAndWhere, Summary
from fastops._kernels.pooling.whole_planes import TOGETHER, whole_planes_task
from fastops._kernels.pooling.windows import Arguments, Axis, Tiling
from fastops._plan import grid
from fastops._plan.refs import Ref, new
from fastops._plan.steps import step
from fastops._simd.lang import target
from fastops._simd.lang.kernel import Kernel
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


class Pooling(NamedTuple):
    """A checked call, for one shape."""

    kind: type[Summary]
    axes: tuple[Axis, ...]
    divisor: int = 0  # of every average, unless it is 0
    is_global: bool = False  # whether it is a plain mean or maximum of each plane


def pool(pooling: Pooling, x: Ref) -> tuple[Ref, ...]:
    """The values, and any indices, for an input of ([batch,] channels, *sizes).

    If the input has its channels last in memory, so do the results.
    """
    dtype, channels = native(x.dtype), x.ndim - len(pooling.axes) - 1
    shape = *x.shape[: channels + 1], *(axis.outputs for axis in pooling.axes)
    is_last = x.dtype.isnative and x.strides[channels] == x.itemsize and x.shape[channels] > 1
    order = [*range(channels), *range(channels + 1, x.ndim), channels] if is_last else None
    results = tuple(new(shape, each, order) for each in pooling.kind(dtype, dtype).results)
    return step(_pool_channels_last if is_last else _pool_planes, results, x, pooling)


def suits_a_reduction(pooling: Pooling, x: Ref) -> bool:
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


def _box(extents: list[int], room: int) -> list[int]:
    """The sides of about `room` adjacent elements of a C-ordered array, which share it evenly."""
    box: list[int] = []
    for extent in reversed(extents):
        pieces = ceil_div(extent, max(room, 1))
        box.insert(0, ceil_div(extent, pieces))
        room //= extent
    return box


def _tiling(pooling: Pooling, items: int, box: list[int]) -> Tiling:
    missing = 3 - len(pooling.axes)
    depth, rows, columns = (Axis(),) * missing + pooling.axes
    sides = [box[0], *[1] * missing, *box[1:]]
    return Tiling(
        items=items, depth=depth, rows=rows, columns=columns, box=sides, divisor=pooling.divisor
    )


def _grid(task: Kernel, pooling: Pooling, plan: Any, cost: float, **limits: int) -> grid.Grid:
    """`plan` is a `Tiling` or has one. `cost` is the nanoseconds for one tap of an item."""
    tiling = getattr(plan, "tiling", plan)
    extents = [tiling.items, tiling.depth.outputs, tiling.rows.outputs, tiling.columns.outputs]
    nanoseconds = cost * math.prod(extents) * (_taps(pooling) + 2)
    return grid.Grid(task.address, _blocks(extents, tiling.box), nanoseconds, plan, **limits)


def _extents(pooling: Pooling, items: int) -> list[int]:
    return [items, *(axis.outputs for axis in pooling.axes)]


def _blocks(extents: list[int], box: list[int]) -> int:
    return math.prod(ceil_div(extent, side) for extent, side in zip(extents, box, strict=True))


def _pool_channels_last(results: Sequence[Ref], x: Ref, pooling: Pooling) -> None:
    summary, rank = _summary(pooling, x.dtype), len(pooling.axes)
    *batch, channels = x.shape[:-rank]
    width = min(_lanes(summary) * 4 // len(summary.results), power_of_two_up_to(channels))
    while width > _lanes(summary) and -channels % width > channels // 3:
        width //= 2  # the last vector would repeat too much of the one before
    extents = _extents(pooling, math.prod(batch))
    box = _box(extents, _BLOCK_TAPS // (_taps(pooling) * channels))
    plan = ChannelsLastPlan(
        tiling=_tiling(pooling, extents[0], box),
        channels=channels,
        item_step=x.strides[0],
        steps=[*[0] * (3 - rank), *x.strides[-rank:]],
    )
    task, cost = channels_last_task(summary, width), 1 + 0.1 * channels
    _grid(task, pooling, plan, cost).launch(Arguments(input=x, results=results))


def _pool_planes(results: Sequence[Ref], x: Ref, pooling: Pooling) -> None:
    dtype, columns = results[0].dtype, pooling.axes[-1]
    summary, planes = _summary(pooling, dtype), math.prod(x.shape[: -len(pooling.axes)])
    stride, scratch = columns.stride if columns.stride <= _MOST_SHUFFLED_STRIDE else 0, None
    if pooling.is_global and _taps(pooling) >= TOGETHER:
        work = _whole_planes_grid(pooling, dtype, planes)
    elif _suits_rows(pooling.axes) and (stride or planes < _FEWEST_PLANES):
        work = _rows_grid(pooling, summary, planes, stride)
    else:
        work, scratch = _transposing_grid(pooling, summary, planes)
    work.launch(Arguments(input=contiguous(x, dtype), results=results, scratch=scratch))


def _rows_grid(pooling: Pooling, summary: Summary, planes: int, stride: int) -> grid.Grid:
    """`stride` is that of the columns, or 0 if they must be gathered."""
    columns = pooling.axes[-1]
    width = min(_lanes(summary), power_of_two_from(columns.outputs))
    if stride and columns.outputs >= 6 * width:
        width *= 2  # to spread the cost of finding the windows
    taps = columns.taps if stride and columns.taps <= _MOST_UNROLLED_TAPS else 0
    task = rows_task(summary, Shape(width, stride, taps))
    box = _box(_extents(pooling, planes), max(_BLOCK_TAPS // _taps(pooling), width))
    size = planes * math.prod(axis.size for axis in pooling.axes)
    plan = RowsPlan(tiling=_tiling(pooling, planes, box), input_size=size)
    return _grid(task, pooling, plan, 0.15 if stride else 0.6)


def _whole_planes_grid(pooling: Pooling, dtype: DType, planes: int) -> grid.Grid:
    summary, size = pooling.kind(dtype, dt.compute_dtype(dtype)), _taps(pooling)
    task = whole_planes_task(summary, min(_lanes(summary), power_of_two_up_to(size)))
    box = [ceil_div(_BLOCK_TAPS, size * TOGETHER) * TOGETHER, *[1] * len(pooling.axes)]
    return _grid(task, pooling, _tiling(pooling, planes, box), 0.1)


def _suits_rows(axes: tuple[Axis, ...]) -> bool:
    """That kernel visits padding too, and starts a dilated window's index in it."""
    columns = axes[-1]
    return (
        0 < columns.taps <= columns.size
        and columns.outputs >= _FEWEST_COLUMNS
        and (columns.dilation == 1 or not columns.padding)
        and _fits_int32(axes)
    )


def _transposing_grid(pooling: Pooling, summary: Summary, planes: int) -> tuple[grid.Grid, Ref]:
    """The grid and its scratch memory. A band is a range of the first pooled axis."""
    width = min(2 * _lanes(summary), power_of_two_from(planes))
    extents = _extents(pooling, ceil_div(planes, width))
    outer, *inner = pooling.axes
    inputs, outputs = math.prod(x.size for x in inner), math.prod(x.outputs for x in inner)
    line = max(inputs * outer.size // outer.outputs, outputs) * width * summary.dtype.itemsize
    overlap = outer.reach(1) * outer.outputs // outer.size  # windows that share an element
    box = _box(extents[:2], max(_BAND_BYTES // line, 2 * overlap - 1)) + extents[2:]

    positions = [outer.reach(box[1]) * inputs] + [box[1] * outputs] * len(summary.results)
    dtypes, offsets, worker_bytes = (summary.dtype, *summary.results), [], 0
    for count, dtype in zip(positions, dtypes, strict=True):
        offsets.append(worker_bytes)
        worker_bytes += round_up(count * width * dtype.itemsize, CACHE_LINE)
    plan = TransposingPlan(
        tiling=_tiling(pooling, extents[0], box),
        planes=planes,
        worker_bytes=worker_bytes,
        copy_kernels=[copy_kernel(dtype.itemsize) for dtype in dtypes],
        offsets=offsets,
    )
    workers = min(_blocks(extents, box), max(_SCRATCH_BYTES // worker_bytes, 1), _MOST_WORKERS)
    task, cost = transposing_task(summary, width), 1 + 0.25 * width
    work = _grid(task, pooling, plan, cost, most_workers=workers)
    return work, new([workers * worker_bytes], dt.UINT8)
