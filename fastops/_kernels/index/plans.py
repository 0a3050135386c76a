"""Cutting a gather or a scatter into tiles and blocks.

A scatter may reach one element many times along its *ordered* axes, those along which only the
indices move in the array. One block walks these in C order, so that its result is a plain loop's.
Blocks divide the other axes, or else the array itself: each then sees every index and acts on
those in its own range.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div, even_share
from fastops._kernels.common import axes
from fastops._kernels.common.axes import Axis
from fastops._kernels.copy.runs import moved_as
from fastops._kernels.index import loops
from fastops._kernels.index.loops import ARRAY, FIRST_INDEX, VALUES, Combine, Plan, Recipe, Row
from fastops._plan.grid import Grid
from fastops._plan.strides import Layout
from fastops._simd.lang.memory import CACHE_LINE
from fastops._simd.tuning import STREAMED_BYTES

_BLOCK_NANOSECONDS = 8000
_LONG = 16  # an axis of this extent is worth a loop
_SHORTEST_ROW = 4  # elements, from which a short inner loop beats a pass for each of them
_AHEAD = 2048  # bytes of slices to prefetch
_CUT = 2048  # bytes of a slice that a block takes at least
_WRITTEN_CUT = 8192  # more, as threads that write neighbouring parts fight over cache lines
_STRIP = 256  # bytes of columns that are walked together when each picks its own rows
_ELEMENTS_AHEAD = 256
_CACHED = 1 << 20  # bytes beyond which an array's elements cost more to reach than to look for
_SHORTEST_STREAMED = 1024  # bytes of a slice, whose two partial cache lines cost more
_FEWEST_SHARED = 1 << 17  # elements
_MOST_OWNERS = 16  # each reads all the indices


class Pattern(NamedTuple):
    """How the positions in a shape map to the elements of an array.

    Values line up with the end of the shape and are broadcast, as are the indices and the array.
    """

    shape: tuple[int, ...]
    kept: tuple[int | None, ...]  # for each of its axes, the axis of the array that it runs along
    indexed: tuple[int, ...]  # the axis of the array that each index selects along
    after: int = 0  # the number of axes that follow those of the indices
    wraps: bool = False  # whether negative indices count from the end


class Walk(NamedTuple):
    """A pattern on arrays of known layouts."""

    axes: list[Axis]  # in C order
    dtypes: tuple[DType, ...]
    indexed: list[tuple[int, int]]  # each index's pitch in the array, and its bound
    wraps: bool


def walk_of(pattern: Pattern, array: Layout, values: Layout, indices: Sequence[Layout]) -> Walk:
    def steps(layout: Layout, after: int = 0) -> list[int]:
        own = [0 if extent == 1 else step for extent, step in zip(*layout[1:], strict=True)]
        return ([0] * len(pattern.shape) + own + [0] * after)[len(own) + after :]

    dtype, shape, strides = array if array[1] else (array[0], (1,), (0,))
    in_array = [0 if axis is None or shape[axis] == 1 else strides[axis] for axis in pattern.kept]
    columns = in_array, steps(values), *(steps(index, pattern.after) for index in indices)
    return Walk(
        [Axis(extent, tuple(x[k] for x in columns)) for k, extent in enumerate(pattern.shape)],
        (dtype, values[0], *(index[0] for index in indices)),
        [(strides[axis], shape[axis]) for axis in pattern.indexed],
        pattern.wraps,
    )


def _with_wider_elements(walk: Walk) -> Walk:
    """For a plain copy, a slice that is as small as some dtype is one element."""
    for axis in walk.axes:
        size = axis.extent * walk.dtypes[ARRAY].itemsize
        is_plain = walk.dtypes[ARRAY] == walk.dtypes[VALUES] and axis.extent > 1
        if is_plain and size in (2, 4, 8, 16) and _row_kind(walk, axis, False) is Row.SLICE:
            dtypes = moved_as(size), moved_as(size), *walk.dtypes[FIRST_INDEX:]
            return walk._replace(axes=[x for x in walk.axes if x is not axis], dtypes=dtypes)
    return walk


def gather_grid(walk: Walk) -> Grid:
    walk = _with_wider_elements(walk)
    return _grid(walk, _tiling(walk, _merged(walk.axes, walk), [], writes=False), writes=False)


def scatter_grid(walk: Walk, combine: Combine | None, threads: int) -> Grid:
    walk = walk if combine else _with_wider_elements(walk)
    ordered: list[Axis] = []  # from the innermost
    for axis in reversed(walk.axes):
        if axis.extent == 1 or axis.steps[ARRAY]:
            continue
        if ordered and axis.steps == tuple(x * ordered[-1].extent for x in ordered[-1].steps):
            ordered[-1] = Axis(ordered[-1].extent * axis.extent, ordered[-1].steps)
        else:
            ordered.append(axis)
    free = _merged([axis for axis in walk.axes if axis.steps[ARRAY]], walk)
    tiling = _tiling(walk, free, ordered, writes=True)
    return _grid(walk, tiling, True, combine, _owners(walk, tiling, threads))


def split_scatter_grid(walk: Walk, combine: Combine | None, parts: int, table_bytes: int) -> Grid:
    """A scatter with one ordered axis, each part of which goes to its own copy of the array."""
    (long,) = (axis for axis in walk.axes if axis.extent > 1 and not axis.steps[ARRAY])
    free = _merged([axis for axis in walk.axes if axis.steps[ARRAY]], walk)
    short, size = free.pop(0) if free else _unit(walk), ceil_div(long.extent, parts)
    if short.extent >= _SHORTEST_ROW or _row_kind(walk, short, True).is_slice:
        tiling, cut = _Tiling(long, short, size, short.extent, [], 1), _cut(long, size, row=size)
    else:
        tiling, cut = _Tiling(short, long, short.extent, size, [], 1), _cut(long, size, col=size)
    tiles = [Axis(cut.extent, (table_bytes, *cut.steps[VALUES:])), *map(_cut, free)]
    return _grid(walk, tiling._replace(tiles=tiles), True, combine)


def _unit(walk: Walk) -> Axis:
    return Axis(1, (0,) * len(walk.dtypes))


def _merged(some: list[Axis], walk: Walk) -> list[Axis]:
    """`axes.merged` in the memory order of the values, and without an axis of extent 1."""

    def rotated(axis: Axis, by: int) -> Axis:
        return Axis(axis.extent, axis.steps[by:] + axis.steps[:by])

    joined = axes.merged((rotated(axis, VALUES) for axis in some), len(walk.dtypes))
    return [rotated(axis, -VALUES) for axis in joined if axis.extent > 1]


def _row_kind(walk: Walk, axis: Axis, writes: bool) -> Row:
    sizes = tuple(dtype.itemsize for dtype in walk.dtypes)
    if axis.steps[ARRAY] == sizes[ARRAY] and not any(axis.steps[FIRST_INDEX:]):
        if axis.steps[VALUES] == sizes[VALUES]:
            return Row.SLICE
        if writes and not axis.steps[VALUES]:
            return Row.FILLED
    pitches = [pitch for pitch, _ in walk.indexed]
    is_dense = axis.steps == (0, *sizes[VALUES:]) and pitches == [sizes[ARRAY]]
    return Row.DENSE if is_dense else Row.STRIDED


def _take_innermost(
    walk: Walk, free: list[Axis], ordered: list[Axis], writes: bool, enough: int
) -> Axis:
    """Remove and return the best axis for the next loop. Ordered axes keep their nesting."""

    def rank(axis: Axis) -> tuple[bool, int, int]:
        is_slice = _row_kind(walk, axis, writes).is_slice
        reach = sum(min(abs(step), 4 * CACHE_LINE) for step in axis.steps)
        return is_slice, min(axis.extent, enough), -reach

    best = max(free + ordered[:1], key=rank, default=None)
    if best is None:
        return _unit(walk)
    (free if best in free else ordered).remove(best)
    return best


class _Tiling(NamedTuple):
    down: Axis
    across: Axis
    rows: int
    cols: int
    tiles: list[Axis]  # with the columns that `Plan.tile_starts` has, from the innermost
    per_block: int


def _cut(axis: Axis, size: int = 1, row: int = 0, col: int = 0) -> Axis:
    """The axis in steps of `size`, each of which advances by so many rows and columns."""
    return Axis(ceil_div(axis.extent, size), (*(step * size for step in axis.steps), row, col, 0))


def _span(walk: Walk) -> int:
    """The bytes of the array that the indices range over."""
    return sum(abs(pitch) * bound for pitch, bound in walk.indexed)


def _nanoseconds_each(walk: Walk, across: Axis, writes: bool) -> float:
    if _row_kind(walk, across, writes).is_slice:
        return walk.dtypes[ARRAY].itemsize / 16 + 3 / across.extent
    return 0.7 if _span(walk) < _CACHED else 3


def _tiling(walk: Walk, free: list[Axis], ordered: list[Axis], writes: bool) -> _Tiling:
    shortest = _SHORTEST_ROW * (1 if _span(walk) < _CACHED else 2)  # distant ones come in batches
    across, down = (_take_innermost(walk, free, ordered, writes, n) for n in (shortest, _LONG))
    repeats, itemsize = math.prod(axis.extent for axis in ordered), walk.dtypes[ARRAY].itemsize
    budget = max(int(_BLOCK_NANOSECONDS / _nanoseconds_each(walk, across, writes) / repeats), 1)
    rows, cols = down.extent, across.extent
    if not writes or across.steps[ARRAY]:
        whole_columns = across.steps[ARRAY] and not down.steps[ARRAY]
        if _row_kind(walk, across, writes).is_slice:
            least = (_WRITTEN_CUT if writes else _CUT) // itemsize
            widest = max(budget // rows if writes and whole_columns else budget, least)
        else:
            widest = max(budget // rows, _STRIP // itemsize) if whole_columns else budget
        cols = even_share(cols, max(widest, _LONG), _LONG)
    if not writes or down.steps[ARRAY]:
        rows = even_share(rows, budget // cols)
    tiles = [*map(_cut, ordered), _cut(down, rows, row=rows), _cut(across, cols, col=cols)]
    per_block = repeats * max(budget // (rows * cols), 1)
    return _Tiling(down, across, rows, cols, [*tiles, *map(_cut, free)], per_block)


def _owners(walk: Walk, tiling: _Tiling, threads: int) -> int:
    """The number of ranges to divide the array into, where there are too few blocks without."""
    blocks, spare = divmod(math.prod(axis.extent for axis in tiling.tiles), tiling.per_block)
    if not walk.indexed or spare or math.prod(axis.extent for axis in walk.axes) < _FEWEST_SHARED:
        return 1
    if _row_kind(walk, tiling.across, True).is_slice:
        pays = tiling.cols * walk.dtypes[ARRAY].itemsize >= CACHE_LINE
    else:
        pays = _span(walk) >= _CACHED
    return min(max(threads // blocks, 1), _MOST_OWNERS, walk.indexed[0][1]) if pays else 1


def _grid(
    walk: Walk, tiling: _Tiling, writes: bool, combine: Combine | None = None, owners: int = 1
) -> Grid:
    down, across, rows, cols, tiles, per_block = tiling
    owned = ceil_div(walk.indexed[0][1], owners) if owners > 1 else 0
    tiles = [*tiles, Axis(owners, (*[0] * len(walk.dtypes), 0, 0, owned))]
    count, kind = math.prod(axis.extent for axis in tiles), _row_kind(walk, across, writes)
    rows_ahead, cols_ahead, sweep = _prefetching(walk, tiling, kind)
    plan = Plan(
        tiles=count,
        tiles_per_block=per_block,
        tile_starts=axes.table([axis for axis in tiles if axis.extent > 1]),
        rows=rows,
        cols=cols,
        all_rows=down.extent,
        all_cols=across.extent,
        row_steps=down.steps,
        col_steps=across.steps,
        pitches=[pitch for pitch, _ in walk.indexed],
        bounds=[bound for _, bound in walk.indexed],
        owned=owned,
        rows_ahead=rows_ahead,
        cols_ahead=cols_ahead,
        sweep=sweep,
    )

    elements, itemsize = math.prod(x.extent for x in walk.axes), walk.dtypes[ARRAY].itemsize
    streams = (
        kind.is_slice
        and not writes
        and walk.dtypes[ARRAY] == walk.dtypes[VALUES]
        and elements * itemsize >= STREAMED_BYTES
        and cols * itemsize >= _SHORTEST_STREAMED
    )
    distant = not kind.is_slice and _span(walk) >= _CACHED
    dtypes = walk.dtypes if combine else _as_moved(walk.dtypes)
    recipe = Recipe(dtypes, kind, walk.wraps, writes, combine, owners > 1, distant, streams)
    nanoseconds = elements * _nanoseconds_each(walk, across, writes)
    return Grid(loops.task(recipe).address, ceil_div(count, per_block), nanoseconds, plan)


def _prefetching(walk: Walk, tiling: _Tiling, kind: Row) -> tuple[int, int, int]:
    """The plan's `rows_ahead`, `cols_ahead` and `sweep`."""
    down, across, _, cols, *_ = tiling
    if kind.is_slice:
        return min(max(_AHEAD // (cols * walk.dtypes[ARRAY].itemsize), 1), 16), 0, 0
    has_next_line = down.steps[ARRAY] and not across.steps[ARRAY]
    sweep = ceil_div(_span(walk), cols) if has_next_line and _span(walk) <= cols * CACHE_LINE else 0
    if cols > 4 * _ELEMENTS_AHEAD or down.extent == 1:
        return 0, _ELEMENTS_AHEAD, sweep
    return ceil_div(_ELEMENTS_AHEAD, cols), 0, sweep


def _as_moved(dtypes: tuple[DType, ...]) -> tuple[DType, ...]:
    """Elements that are only copied need a task for their size alone."""
    if dtypes[ARRAY] != dtypes[VALUES]:
        return dtypes
    raw = moved_as(dtypes[ARRAY].itemsize)
    return raw, raw, *dtypes[FIRST_INDEX:]
