"""Cutting a row op into tiles and blocks. Results depend on these choices, and not on threads."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from fastops._core.intmath import ceil_div, round_up
from fastops._jit import native
from fastops._jit.pointers import WORD_BYTES
from fastops._kernels.common import axes
from fastops._kernels.common.axes import Axis
from fastops._kernels.common.strided_copy import copy_kernel
from fastops._kernels.row import tasks
from fastops._kernels.row.loops import Recipe, RowLoop, phase_loops, row_loop
from fastops._plan import grid
from fastops._runtime import scheduler
from fastops._simd.lang.memory import CACHE_LINE
from fastops._simd.tuning import STREAMED_BYTES

# In elements.
SHORT_ROW = 64  # a shorter contiguous row is transposed
FEW_LINES = 24  # a longer row across memory comes in pieces: its lines may share cache sets
FEW_ROWS = 16  # do not fill vectors across rows
LONGEST_FUSED = 1 << 18  # a row, or rows that share lines, that the cache is trusted to hold
_STAGED_TILE = 4096
_LONGEST_RUN = 4096  # of a piece, so that a lane's running sum stays accurate
_BLOCK = 16384
_SHORTEST_STREAMED = 2048  # shorter rows gain more from fetching their output during a fold
_WIDE_PIECE = (1024, 16)  # rows and positions. Few positions, since each is a stream to prefetch

_MOST_BLOCKS = 256
_MOST_SPLIT_BLOCKS = 128
_MOST_WORKER_BYTES = 3 << 19
_SCRATCH_BUDGET = 10 << 20  # bytes for all workers, unless that is a tiny term beside the input
_STAGING_COST = 0.15  # nanoseconds per element


class Schedule(NamedTuple):
    grids: Sequence[grid.Grid]
    scratch_bytes: int


class _Tiling(NamedTuple):
    loops: Sequence[RowLoop]
    group: int  # rows in a tile
    run: int  # positions in a tile
    staged: Sequence[bool]  # for the inputs and the output


def schedule(recipe: Recipe, kept: list[Axis], row: list[Axis]) -> Schedule:
    """`kept` counts the rows and `row` walks one. This chooses the recipe's direction."""
    k, r = axes.first_long(kept, FEW_ROWS), axes.first_long(row, SHORT_ROW)
    across, down = kept[k], row[r]
    if across.extent < FEW_ROWS:
        along = down.extent >= across.extent
    else:
        along = down.extent >= SHORT_ROW and axes.stride_of(down) <= axes.stride_of(across)
    line = down if along else across
    steps = iter(line.steps)
    inputs = tuple(x and x._replace(uniform=next(steps) == 0) for x in recipe.inputs)
    count = sum(x is not None for x in inputs)
    fetched = tuple(x for x in range(count) if down.steps[x] and (across.steps[x] or not x))
    recipe = recipe._replace(inputs=inputs, along=along, fetched=fetched)
    staged = [
        line.extent > 1 and step not in (0, size)
        for step, size in zip(line.steps, _itemsizes(recipe), strict=False)
    ]
    output_bytes = math.prod(axis.extent for axis in kept + row) * _itemsizes(recipe)[-1]
    if along and not staged[-1] and output_bytes >= STREAMED_BYTES:
        recipe = recipe._replace(streams=down.extent >= _SHORTEST_STREAMED)
    fused = _whole_rows(recipe, across, down, staged) if len(row) == 1 else None
    return _launches(recipe, fused or _pieces(recipe, across, down, staged), kept, k, row, r)


def _itemsizes(recipe: Recipe) -> list[int]:
    return [x.stored.itemsize for x in (*recipe.inputs, recipe.outputs[0]) if x]


def _rows_together(recipe: Recipe, across: Axis, down: Axis) -> int:
    """The fewest rows in a tile: those that share a vector, or that share cache lines."""
    if not recipe.along:
        return recipe.width
    return min(across.extent, FEW_ROWS) if axes.stride_of(across) < axes.stride_of(down) else 1


def _whole_rows(recipe: Recipe, across: Axis, down: Axis, staged: list[bool]) -> _Tiling | None:
    """Tiles for the fused loop, if they fit the cache."""
    together, length = _rows_together(recipe, across, down), down.extent
    if together * length > LONGEST_FUSED:
        return None
    if not recipe.along:
        if length > (SHORT_ROW if staged[0] else FEW_LINES):
            return None
        recipe = recipe._replace(
            transposed=staged[0] and axes.stride_of(down) < axes.stride_of(across)
        )
    area = _STAGED_TILE if any(staged) else _BLOCK
    group = min(max(area // length // together, 1) * together, across.extent)
    tiling = _Tiling([row_loop(recipe, None)], group, length, staged)
    return tiling if _scratch(recipe, tiling)[-1] <= _MOST_WORKER_BYTES else None


def _pieces(recipe: Recipe, across: Axis, down: Axis, staged: list[bool]) -> _Tiling:
    area = _STAGED_TILE if any(staged) else _BLOCK
    if recipe.along:
        run = min(down.extent, _LONGEST_RUN, area // _rows_together(recipe, across, down))
        run = run if run == down.extent else run & -SHORT_ROW
        group = min(across.extent, area // run)
    else:
        widest, positions = _WIDE_PIECE
        group = min(across.extent, widest, area // positions)
        run = min(down.extent, positions * (2 if group < widest // 4 else 1))
    return _Tiling(phase_loops(recipe), group, run, staged)


def _padded(size: int) -> int:
    return round_up(size, CACHE_LINE)


def _spacing(recipe: Recipe, tiling: _Tiling) -> int:
    return _padded(round_up(tiling.group, 1 if recipe.along else recipe.width) * WORD_BYTES)


def _scratch(recipe: Recipe, tiling: _Tiling) -> list[int]:
    """Where each buffer starts in a worker's scratch, after its states, and then the end."""
    loop, run = tiling.loops[-1], tiling.run
    kept = run + recipe.width if recipe.along else run * recipe.width
    offsets = [_padded(loop.components * _spacing(recipe, tiling) + loop.kept_bytes * kept)]
    for size, staged in zip(_itemsizes(recipe), tiling.staged, strict=True):
        offsets.append(offsets[-1] + _padded(staged * size * tiling.group * run))
    return offsets


def _launches(
    recipe: Recipe, tiling: _Tiling, kept: list[Axis], k: int, row: list[Axis], r: int
) -> Schedule:
    loops, group, run, staged = tiling
    group_axes, piece_axes = axes.tiled(kept, k, group), axes.tiled(row, r, run)
    groups, pieces, rows, length = (
        math.prod(axis.extent for axis in walk) for walk in (group_axes, piece_axes, kept, row)
    )
    wanted = min(max(rows * length // _BLOCK, 1), _MOST_BLOCKS)
    # Every split merges the states of all, which must stay a small part of its work.
    splits = max(min(min(wanted, _MOST_SPLIT_BLOCKS) // groups, pieces, math.isqrt(length) // 4), 1)
    groups_per_block = max(groups // wanted, 1)
    blocks = ceil_div(groups, groups_per_block) * splits

    itemsizes, spacing = _itemsizes(recipe), _spacing(recipe, tiling)
    *buffers, worker_bytes = _scratch(recipe, tiling)
    state_bytes = spacing * loops[-1].components
    memory = shared_bytes = blocks * state_bytes if splits > 1 else 0
    workers = min(blocks, scheduler.MAX_WORKERS)
    if worker_bytes > tasks.STACK_BYTES:
        workers = min(
            workers, max(_SCRATCH_BUDGET, rows * length * itemsizes[0] // 200) // worker_bytes
        )
        memory += workers * worker_bytes

    copy_kernels = [
        copy_kernel(size) if moves else 0 for size, moves in zip(itemsizes, staged, strict=True)
    ]

    def grid_of(chosen: Sequence[RowLoop]) -> grid.Grid:
        plan = tasks.Plan(
            phases=len(chosen),
            writes=chosen[-1].writes,
            along=recipe.along,
            inputs=len(itemsizes) - 1,
            operands=len(row[r].steps),
            row_length=length,
            kept_extent=kept[k].extent,
            group=group,
            groups=groups,
            groups_per_block=groups_per_block,
            row_extent=row[r].extent,
            run=run,
            pieces=pieces,
            splits=splits,
            spacing=spacing,
            state_bytes=state_bytes,
            shared_bytes=shared_bytes,
            worker_bytes=worker_bytes,
            group_axes=axes.table(group_axes),
            piece_axes=axes.table(piece_axes),
            loops=[loop.address for loop in chosen],
            itemsizes=itemsizes,
            copy_kernels=copy_kernels,
            buffers=buffers,
            kept_steps=kept[k].steps,
            row_steps=row[r].steps,
        )
        each = sum(loop.nanoseconds + _STAGING_COST * sum(staged) for loop in chosen)
        task = native.address_of(tasks.run_block)
        return grid.Grid(task, blocks, rows * length * each, plan, workers)

    return Schedule([grid_of([x]) for x in loops] if splits > 1 else [grid_of(loops)], memory)
