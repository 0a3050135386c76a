"""Copying a set of N-dimensional strided regions into one array, in tiles, on our threads.

Every block takes the same share of each region's tiles. Regions that lie side by side, such as the
inputs of a join or an image and its margins, are therefore written while their lines are in cache.
"""

import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple

from fastops._core.dtypes import INT64, UINT8
from fastops._core.intmath import ceil_div, even_share
from fastops._kernels.common.axes import Axis, first_long, merged
from fastops._kernels.common.strided_copy import Extents, Tile, call_copy, copy_kernel
from fastops._kernels.copy.pixels import pixel_copy_kernel
from fastops._kernels.copy.runs import SHORTEST_STREAMED, fill_kernel, row_copy_kernel
from fastops._plan import grid
from fastops._simd.lang import records
from fastops._simd.lang.flow import Variable, choose, repeat_while, steps, when
from fastops._simd.lang.lanes import Lanes, at_most, constant, where
from fastops._simd.lang.memory import CACHE_LINE, Pointer, finish_streaming
from fastops._simd.lang.records import Address, Int, Table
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


class Region(NamedTuple):
    source: int  # which one
    offsets: tuple[int, int]  # in the target and in the source, in bytes
    axes: Sequence[Axis]


class Arguments(NamedTuple):
    target: Address
    sources: Annotated[Address, MAX_SOURCES]


class _Plan(NamedTuple):
    blocks: Int
    regions: Int
    tilings: Table  # each region's `_Header` and axes


class _Header(NamedTuple):
    """How a region is copied. Its `_TileAxis` records follow it, innermost first."""

    source: Int
    target_offset: Int
    source_offset: Int
    move: Int
    stream: Int  # if not zero, `move` fills scratch memory and this strided copy empties it
    itemsize: Int
    rows: Int
    cols: Int
    tile_rows: Int
    tile_cols: Int
    target_row_step: Int
    target_col_step: Int
    source_row_step: Int
    source_col_step: Int
    tiles: Int
    axes: Int


class _Position(NamedTuple):
    """Of a tile: its addresses, and its first row and column."""

    target: Int
    source: Int
    row: Int
    col: Int


class _TileAxis(NamedTuple):
    extent: Int
    step: _Position


_AXIS_WORDS = records.layout_of(_TileAxis).itemsize // INT64.itemsize


def plan(regions: Sequence[Region], itemsize: int) -> grid.Grid:
    """The grid that copies these non-empty regions. It takes `Arguments`."""
    sizes = [itemsize * math.prod(axis.extent for axis in each.axes) for each in regions]
    total = sum(sizes)
    blocks = min(max(total // BLOCK_BYTES, 1), _MAX_BLOCKS)
    words, nanoseconds = list[int](), 0.0
    for region, size in zip(regions, sizes, strict=True):
        tile_bytes = TILE_BYTES if blocks == 1 else min(max(size // blocks, 1024), TILE_BYTES)
        header, walk = _tiling(region, itemsize, tile_bytes // itemsize, total)
        words += [*header, *(word for axis in walk for word in (axis.extent, *axis.steps))]
        plain = header.source_col_step == header.target_col_step == itemsize
        nanoseconds += size / BYTES_PER_NANOSECOND * (1 if plain else 2)
    whole = _Plan(blocks=blocks, regions=len(regions), tilings=words)
    return grid.Grid(_copy_regions().address, blocks, nanoseconds, whole)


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
    walk = merged(walk, len(_Position._fields))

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
        source=region.source,
        target_offset=region.offsets[0],
        source_offset=region.offsets[1],
        move=move,
        stream=row_copy_kernel(True) if staged else 0,
        itemsize=itemsize,
        rows=rows.extent,
        cols=cols.extent,
        tile_rows=tile_rows,
        tile_cols=tile_cols,
        target_row_step=rows.steps[0],
        target_col_step=cols.steps[0],
        source_row_step=rows.steps[1],
        source_col_step=cols.steps[1],
        tiles=math.prod(axis.extent for axis in walk),
        axes=len(walk),
    )
    return header, walk


@grid.task
def _copy_regions(plan: _Plan, arguments: Arguments, block: Lanes, worker: Lanes) -> None:
    cursor = Variable(constant(0, INT64))
    for _ in steps(0, plan.regions):
        start = plan.tilings + cursor.value
        region = records.read(_Header, start)
        first, end = (region.tiles * each // plan.blocks for each in (block, block + 1))
        with when(first < end):
            _copy_tiles(region, start + len(region), arguments, first, end)
        cursor.value += len(region) + region.axes * _AXIS_WORDS
    finish_streaming()


def _copy_tiles(
    region: _Header, table: Pointer, arguments: Arguments, first: Lanes, end: Lanes
) -> None:
    """Find the first tile by division, and the next ones by counting with carries."""
    zero, counters = constant(0, INT64), Pointer.on_stack(INT64, _MAX_AXES)
    target = arguments.target + region.target_offset
    source = arguments.sources[region.source] + region.source_offset
    position = Variable((target, source, zero, zero))

    def axis_at(number: Lanes) -> _TileAxis:
        return records.read(_TileAxis, table + number * _AXIS_WORDS)

    def advance(axis: _TileAxis, count: Lanes) -> None:
        pairs = zip(position.value, axis.step, strict=True)
        position.value = tuple(x + count * step for x, step in pairs)

    rest = Variable(first)
    for number in steps(0, region.axes):
        axis = axis_at(number)
        counters[number] = index = rest.value % axis.extent
        rest.value //= axis.extent
        advance(axis, index)

    for _ in steps(first, end):
        _copy_tile(region, _Position(*position.value))
        carry = Variable(zero)
        with repeat_while(lambda: carry.value < region.axes):  # noqa: B023
            number = carry.value
            axis, index = axis_at(number), counters[number]
            wraps = index + 1 == axis.extent
            move = where(wraps, -index, 1)
            counters[number] = index + move
            advance(axis, move)
            carry.value = where(wraps, number + 1, region.axes)


def _copy_tile(region: _Header, at: _Position) -> None:
    cols = at_most(region.cols - at.col, region.tile_cols)
    extents = Extents(rows=at_most(region.rows - at.row, region.tile_rows), cols=cols)
    to = Tile(at.target, row_step=region.target_row_step, col_step=region.target_col_step)
    origin = Tile(at.source, row_step=region.source_row_step, col_step=region.source_col_step)

    def through_scratch() -> None:
        scratch = Pointer.on_stack(UINT8, 2 * TILE_BYTES).address
        dense = Tile(scratch, row_step=cols * region.itemsize, col_step=region.itemsize)
        call_copy(region.move, dense, origin, extents)
        call_copy(region.stream, to, dense, extents)

    choose(region.stream == 0, lambda: call_copy(region.move, to, origin, extents), through_scratch)
