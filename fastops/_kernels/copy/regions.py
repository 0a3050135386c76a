"""Copying a set of N-dimensional strided regions into one array, in tiles, on our threads.

Every block takes the same share of each region's tiles. Regions that lie side by side, such as the
inputs of a join or an image and its margins, are therefore written while their lines are in cache.
"""

import functools
import math
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

from fastops._core.dtypes import INT64, UINT8
from fastops._core.intmath import ceil_div
from fastops._kernels.common.axes import Axis, first_long, merged
from fastops._kernels.common.strided_copy import copy_kernel
from fastops._kernels.copy.pixels import pixel_copy_kernel
from fastops._kernels.copy.runs import SHORTEST_STREAMED, fill_kernel, row_copy_kernel
from fastops._plan import grid
from fastops._simd.lang.flow import Variable, choose, repeat_while, steps, when
from fastops._simd.lang.kernel import call_kernel, compile_kernel
from fastops._simd.lang.lanes import Lanes, at_most, constant, where
from fastops._simd.lang.memory import CACHE_LINE, Pointer, finish_streaming
from fastops._simd.lang.records import Address
from fastops._simd.tuning import STREAMED_BYTES

MAX_SOURCES = 31
TILE_BYTES = 32 << 10
BLOCK_BYTES = 128 << 10
BYTES_PER_NANOSECOND = 16
# A transpose gains from bypassing the cache sooner than a copy: its stores defeat prefetching.
STREAMED_TRANSPOSE_BYTES = 3 << 20
_MAX_BLOCKS = 1024
_TRANSPOSED_ROW_BYTES = 512
_SHORTEST_FILLED = 2048  # bytes in a row that are worth setting up a pattern for
_FEW_ELEMENTS = 128  # in a tile, beside the cost of starting one
_FEW_ROWS = 8  # that the hardware can prefetch at once
_MAX_AXES = 66
_POSITIONS = 4  # that an axis of tiles advances: in the target, in the source, the row, the column


class Region(NamedTuple):
    source: int  # which one
    offsets: tuple[int, int]  # in the target and in the source, in bytes
    axes: Sequence[Axis]


class Arguments(NamedTuple):
    target: Address
    sources: Annotated[Address, MAX_SOURCES]


class _Header(NamedTuple):
    """The words of a region. Its axes of tiles follow, innermost first."""

    source: int
    target_offset: int
    source_offset: int
    move: int
    stream: int  # if not zero, `move` fills scratch memory and this strided copy empties it
    itemsize: int
    rows: int
    cols: int
    tile_rows: int
    tile_cols: int
    target_row_step: int
    target_col_step: int
    source_row_step: int
    source_col_step: int
    tiles: int
    axes: int


def plan(regions: Sequence[Region], itemsize: int) -> grid.Grid:
    """The grid that copies these non-empty regions. It runs on the target, then the sources."""
    sizes = [itemsize * math.prod(axis.extent for axis in each.axes) for each in regions]
    total = sum(sizes)
    blocks = min(max(total // BLOCK_BYTES, 1), _MAX_BLOCKS)
    words, nanoseconds = [blocks, len(regions)], 0.0
    for region, size in zip(regions, sizes, strict=True):
        tile_bytes = TILE_BYTES if blocks == 1 else min(max(size // blocks, 1024), TILE_BYTES)
        header, walk = _tiling(region, itemsize, tile_bytes // itemsize, total)
        words += [*header, *(word for axis in walk for word in (axis.extent, *axis.steps))]
        plain = header.source_col_step == header.target_col_step == itemsize
        nanoseconds += size / BYTES_PER_NANOSECOND * (1 if plain else 2)
    return grid.Grid(_task(), blocks, nanoseconds, words)


def _tiling(region: Region, itemsize: int, room: int, total: int) -> tuple[_Header, list[Axis]]:
    """Columns follow the target's memory. Rows follow the source's, if that runs another way."""
    cols, *outer = merged(region.axes, 2)
    outer = outer or [Axis(1, (0, 0))]
    plain = cols.steps == (itemsize, itemsize)
    crossing = [axis for axis in outer if 0 < abs(axis.steps[1]) < abs(cols.steps[1])]
    choices = sorted(outer, key=lambda x: abs(x.steps[1]) or math.inf) if crossing else outer
    rows = choices[first_long(choices, ceil_div(_FEW_ELEMENTS, cols.extent))]

    widest = max(_TRANSPOSED_ROW_BYTES // itemsize, room // rows.extent) if crossing else room
    tile_cols = even_share(cols.extent, widest, CACHE_LINE // itemsize)
    tile_rows = even_share(rows.extent, max(room // tile_cols, _FEW_ROWS if crossing else 1), 16)
    walk = [Axis(axis.extent, (*axis.steps, 0, 0)) for axis in outer if axis is not rows]
    for axis, size, moves in (rows, tile_rows, (1, 0)), (cols, tile_cols, (0, 1)):
        walk.append(
            Axis(ceil_div(axis.extent, size), tuple(size * x for x in (*axis.steps, *moves)))
        )
    walk = merged(walk, _POSITIONS)

    large = total >= (STREAMED_TRANSPOSE_BYTES if crossing else STREAMED_BYTES)
    large &= not crossing or rows.extent > _FEW_ROWS
    streams = large and cols.steps[0] == itemsize and tile_cols * itemsize >= SHORTEST_STREAMED
    fills = cols.steps == (itemsize, 0) and tile_cols * itemsize >= _SHORTEST_FILLED
    move = pixel_copy_kernel(rows, cols, itemsize, total >= STREAMED_BYTES) or (
        row_copy_kernel(streams)
        if plain
        else fill_kernel(itemsize, streams)
        if fills
        else copy_kernel(itemsize)
    )
    staged = streams and not (plain or fills) and tile_rows * tile_cols * itemsize <= 2 * TILE_BYTES
    header = _Header(
        region.source,
        *region.offsets,
        move,
        row_copy_kernel(True) if staged else 0,
        itemsize,
        rows.extent,
        cols.extent,
        tile_rows,
        tile_cols,
        rows.steps[0],
        cols.steps[0],
        rows.steps[1],
        cols.steps[1],
        math.prod(axis.extent for axis in walk),
        len(walk),
    )
    return header, walk


def even_share(extent: int, most: int, multiple: int) -> int:
    """A tile's side, near `most`, that leaves no sliver at the end of the axis."""
    share = ceil_div(extent, ceil_div(extent, most))
    return min(share + -share % multiple if share >= multiple else share, extent)


@functools.cache
def _task() -> int:
    def task(work: Lanes, block: Lanes, worker: Lanes) -> None:
        words, arguments = grid.traced_plan_and_arguments(work)
        blocks, cursor = words[0], Variable(constant(2, INT64))
        for _ in steps(0, words[1]):
            start = words + cursor.value
            region = _Header(*(start[field] for field in range(len(_Header._fields))))
            first, end = (region.tiles * each // blocks for each in (block, block + 1))
            with when(first < end):
                _copy_tiles(region, start + len(region), arguments, first, end)
            cursor.value += len(region) + region.axes * (1 + _POSITIONS)
        finish_streaming()

    return compile_kernel(task).address


def _copy_tiles(region: Any, table: Pointer, arguments: Pointer, first: Lanes, end: Lanes) -> None:
    """Find the first tile by division, and the next ones by counting with carries."""
    zero, counters = constant(0, INT64), Pointer.on_stack(INT64, _MAX_AXES)
    target = arguments[0] + region.target_offset
    source = arguments[region.source + 1] + region.source_offset
    position = Variable((target, source, zero, zero))

    def axis_words(axis: Lanes) -> Pointer:
        return table + axis * (1 + _POSITIONS)

    def advance(axis: Lanes, count: Lanes) -> None:
        moves = axis_words(axis) + 1
        position.value = tuple(x + count * moves[i] for i, x in enumerate(position.value))

    rest = Variable(first)
    for axis in steps(0, region.axes):
        counters[axis] = index = rest.value % axis_words(axis)[0]
        rest.value //= axis_words(axis)[0]
        advance(axis, index)

    for _ in steps(first, end):
        _copy_tile(region, *position.value)
        carry = Variable(zero)
        with repeat_while(lambda: carry.value < region.axes):  # noqa: B023
            axis = carry.value
            index = counters[axis]
            wraps = index + 1 == axis_words(axis)[0]
            move = where(wraps, -index, 1)
            counters[axis] = index + move
            advance(axis, move)
            carry.value = where(wraps, axis + 1, region.axes)


def _copy_tile(region: Any, target: Lanes, source: Lanes, row: Lanes, col: Lanes) -> None:
    def packed(*values: Lanes) -> Lanes:
        words = Pointer.on_stack(INT64, len(values))
        for index, value in enumerate(values):
            words[index] = value
        return words.address

    cols = at_most(region.cols - col, region.tile_cols)
    extents = packed(at_most(region.rows - row, region.tile_rows), cols)
    to = packed(target, region.target_row_step, region.target_col_step)
    origin = packed(source, region.source_row_step, region.source_col_step)

    def through_scratch() -> None:
        scratch = Pointer.on_stack(UINT8, 2 * TILE_BYTES).address
        dense = packed(scratch, cols * region.itemsize, region.itemsize)
        call_kernel(region.move, dense, origin, extents)
        call_kernel(region.stream, to, dense, extents)

    choose(
        region.stream == 0, lambda: call_kernel(region.move, to, origin, extents), through_scratch
    )
