"""Cutting a reduction into tiles, blocks and splits, from its shape alone."""

import math

from fastops._core.dtypes import FLOATING
from fastops._core.intmath import ceil_div, even_share, round_up
from fastops._jit import native
from fastops._kernels.common import axes
from fastops._kernels.common.axes import Axis
from fastops._kernels.common.strided_copy import copy_kernel
from fastops._kernels.fold import tasks
from fastops._kernels.fold.loops import FinishLoop, Recipe, fold_loop
from fastops._plan import grid

# All in elements. Results depend on these, and on nothing about the machine's threads.
SHORT_RUN = 32  # a whole vector
NARROW = 16  # fewer contiguous outputs than this are transposed
STAGED_TILE = 4096
ROWS_ACROSS = (8, 256)  # few rows of a wide tile, since all may share one set of an 8-way cache
BLOCK = 32768
SHORTEST_SPLIT = 128
_DATA_PER_STATE = 16  # bytes that a split reads, at least, for each that it leaves to be merged
_NARROWEST_FORMULA_BUNDLE = 6  # since a formula may be costly
_MOST_BLOCKS = 256
_PADDING = 32  # slots, a whole vector


def _tile_axes(kept: list[Axis], reduced: list[Axis], shortest: int) -> tuple[int, int, bool]:
    """Which kept and reduced axis a tile spans, and whether vectors run along the reduced one."""
    k, r = axes.first_long(kept, NARROW), axes.first_long(reduced, shortest)
    wide, long = kept[k].extent >= NARROW, reduced[r].extent >= shortest
    if wide and long:
        return k, r, axes.stride_of(reduced[r]) <= axes.stride_of(kept[k])
    if wide:
        return k, 0, False
    return 0, r, long or reduced[r].extent >= kept[0].extent


def _tile(
    recipe: Recipe, across: Axis, down: Axis, along: bool, staged_bytes: int
) -> tuple[int, int]:
    """The outputs in a group, and the elements of each in a run."""
    area = min(tasks.SCRATCH_BYTES // staged_bytes, STAGED_TILE) if staged_bytes else BLOCK
    outputs, length = max(across.extent, 1), max(down.extent, 1)
    if along:
        crossed = staged_bytes and axes.stride_of(across) < axes.stride_of(down)
        run = min(
            length, recipe.fold.longest_run, area // min(outputs, NARROW) if crossed else area
        )
        run = max(run if run == length else run & -SHORT_RUN, 1)
        return max(min(outputs, min(tasks.MAX_GROUP, area // run) // recipe.bundle), 1), run
    run = min(length, SHORT_RUN if staged_bytes else ROWS_ACROSS[0])
    widest = min(tasks.MAX_GROUP, max(area // run & -NARROW, 1))
    group = min(outputs, widest, round_up(even_share(outputs, widest), SHORT_RUN))
    return group, max(min(length, ROWS_ACROSS[1], area // 2 // group), run)


def bundle_size(recipe: Recipe, itemsizes: list[int], kept: list[Axis], reduced: list[Axis]) -> int:
    """How many outputs' short runs interleave, many times over, as in (n, k, 3) over k. Or 1."""
    if len(kept) < 2 or len(reduced) > 1:
        return 1
    (inner, outer, *_), (down,), inputs = kept, reduced, len(recipe.inputs)
    narrowest = _NARROWEST_FORMULA_BUNDLE if recipe.formula else recipe.fold.narrowest_bundle
    bundle_steps = tuple(size * inner.extent for size in itemsizes)
    fits = (
        narrowest <= inner.extent < NARROW <= outer.extent
        and down.extent <= NARROW * inner.extent  # longer runs repay a transposition
        and outer.extent * inner.extent * down.extent >= BLOCK  # each size has its own loops
        and inner.steps[:-1] == tuple(itemsizes)
        and down.steps[:inputs] + outer.steps[inputs:-1] == bundle_steps
    )
    return inner.extent if fits else 1


def grids(
    recipe: Recipe, finish: FinishLoop, itemsizes: list[int], kept: list[Axis], reduced: list[Axis]
) -> tuple[list[grid.Grid], int]:
    """The grid that folds, the one that merges splits if there are any, and the splits' bytes."""
    inputs, bundle = len(recipe.inputs), recipe.bundle
    has_floats = recipe.inputs[0].rounded in FLOATING  # whose lanes take longer to merge
    shortest = max(recipe.fold.shortest_along, SHORT_RUN if has_floats else 0)
    k, r, along = _tile_axes(kept, reduced, shortest)
    along = along or bundle > 1
    across, down = kept[k], reduced[r]
    staged = [
        axis.extent > 1 and axis.steps[operand] != size * bundle
        for operand, size in enumerate(itemsizes)
        for axis in [down if along and operand < inputs else across]
    ]
    staged_bytes = sum(
        size for size, moves in zip(itemsizes[:inputs], staged, strict=False) if moves
    )
    group, run = _tile(recipe, across, down, along, staged_bytes)

    group_axes, piece_axes = axes.tiled(kept, k, group), axes.tiled(reduced, r, run)
    groups, pieces = (math.prod(axis.extent for axis in x) for x in (group_axes, piece_axes))
    outputs, count = (math.prod(axis.extent for axis in x) for x in (kept, reduced))
    outputs *= bundle
    blocks = min(max(outputs * count // BLOCK, 1), _MOST_BLOCKS)
    shortest_split = max(SHORTEST_SPLIT, _DATA_PER_STATE * 8 * finish.components // itemsizes[0])
    splits = max(min(blocks // max(groups, 1), pieces, count // shortest_split), 1)
    groups_per_block = max(groups // blocks, 1)
    slots = round_up(group * bundle, _PADDING)
    spacing = slots * 8 + 64  # apart in the cache's sets, and room for a bundle's spare lanes

    loop, task = fold_loop(recipe, along), native.address_of(tasks.run_block)
    plan = tasks.Plan(
        fold=loop.address,
        finish=finish.address,
        along=along,
        inputs=inputs,
        operands=len(itemsizes),
        count=count,
        kept_extent=across.extent,
        group=group,
        groups=groups,
        groups_per_block=groups_per_block,
        reduced_extent=down.extent,
        run=run,
        pieces=pieces,
        splits=splits,
        spacing=spacing,
        state_bytes=spacing * finish.components,
        group_axes=axes.table(group_axes),
        piece_axes=axes.table(piece_axes),
        itemsizes=itemsizes,
        copy_kernels=[moves and copy_kernel(n) for n, moves in zip(itemsizes, staged, strict=True)],
        kept_steps=across.steps,
        reduced_steps=down.steps,
    )
    nanoseconds = outputs * (
        count * (loop.nanoseconds + 0.15 * bool(staged_bytes)) + (8 / bundle if along else 0.3)
    )
    fold = grid.Grid(task, ceil_div(groups, groups_per_block) * splits, nanoseconds, plan)
    if splits == 1:
        return [fold], 0
    parts = ceil_div(group, tasks.MERGED_SLOTS)
    merge = grid.Grid(task, groups * parts, outputs * splits, plan._replace(fold=0))
    return [fold, merge], groups * splits * plan.state_bytes
