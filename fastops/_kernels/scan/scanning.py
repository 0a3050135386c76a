"""Scans: a running fold with its dtype rule, described and then planned for any layout."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div, round_up
from fastops._jit import native
from fastops._kernels.common import axes
from fastops._kernels.common.axes import Axis
from fastops._kernels.common.strided_copy import copy_kernel
from fastops._kernels.copy.strided import zeroed
from fastops._kernels.map.loops import Input
from fastops._kernels.scan import tasks
from fastops._kernels.scan.loops import (
    BAND,
    SQUARE,
    WIDEST,
    Recipe,
    SplitLoops,
    scan_loop,
    split_loops,
)
from fastops._plan import dims, grid
from fastops._plan.refs import Ref, new
from fastops._plan.steps import Into, step
from fastops._plan.strides import memory_order
from fastops._runtime.threads import get_num_threads
from fastops._simd.folds.scans import Scan

# All in elements. Results depend on these, and on nothing about the machine's threads.
NARROW = 8  # fewer contiguous lines than this are transposed, to be scanned along
BLOCK = 32768
ENOUGH_LINES = {True: 64, False: 1024}  # to share out without splits, along and across
_NARROWEST_GROUP = 256  # of lines across, unless there are no more or threads would idle
_LINES_AT_ONCE = 16  # that a vector or a transposition takes, at most
_SMALLEST_TILE = 64
_AHEAD = 2048  # bytes to prefetch
_MOST_STATE_BYTES = 8 << 20


class Recurrence(NamedTuple):
    scan: type[Scan]
    element: DType  # what the input is converted to
    results: tuple[DType, ...]  # the values, and perhaps their indices


Rule: TypeAlias = Callable[[str, DType, DType | None], Recurrence]


@dataclasses.dataclass(frozen=True, eq=False)
class Scanning:
    """`rule(name, input dtype, dtype argument)` says what to run, or raises TypeError."""

    name: str
    rule: Rule

    def __call__(self, input: Ref, dim: Any, dtype: Any = None) -> Any:
        """The meta: the result, or a tuple of several."""
        name = self.name
        asked = None if dtype is None else dt.canonical(name, dtype)
        recurrence = self.rule(name, dt.canonical(name, input.dtype), asked)
        dim = dims.one_dim(name, dim, input.ndim)
        order = memory_order(input.shape, input.strides)  # kept, to spare a transposition
        results = tuple(new(input.shape, x, order) for x in recurrence.results)
        step(_plan, results, input, dim, recurrence, into=Into.ANY_DTYPE, over=(input,))
        return results if results[1:] else results[0]


def _plan(outs: Sequence[Ref], input: Ref, dim: int, recurrence: Recurrence) -> None:
    (scan, element, results), operands = recurrence, (input, *outs)
    walk = [Axis(n, tuple(x.strides[k] for x in operands)) for k, n in enumerate(input.shape)]
    line = walk.pop(dim) if walk else Axis(1, (0,) * len(operands))
    outputs = tuple((result, out.dtype) for result, out in zip(results, outs, strict=True))
    recipe = Recipe(scan, Input(input.dtype, element, False), outputs)
    others = axes.merged(walk, len(operands))
    if _is_bundled(scan, [x.itemsize for x in operands], others, line):
        recipe = dataclasses.replace(recipe, bundle=others.pop(0).extent)
    elif _fits_squares(scan, operands, others, line):
        recipe = dataclasses.replace(recipe, in_squares=True)
    _launch(recipe, operands, others, line)


def _fits_squares(
    scan: type[Scan], operands: Sequence[Ref], others: list[Axis], line: Axis
) -> bool:
    """Whether there are many lines of floats, each contiguous in its input and its result."""
    is_plain = len(operands) == 2 and all(x.dtype in (dt.FLOAT32, dt.FLOAT64) for x in operands)
    return (
        is_plain
        and scan.has_short_step
        and 2 * SQUARE <= line.extent <= BLOCK // SQUARE
        and line.steps == tuple(x.itemsize for x in operands)
        and others[0].extent >= ENOUGH_LINES[True]
        and others[0].extent * line.extent >= BLOCK  # less does not repay a loop of its own
    )


def _is_bundled(scan: type[Scan], itemsizes: list[int], others: list[Axis], line: Axis) -> bool:
    """Whether a few lines interleave in every operand, many times over, as in (n, k, 3) along k."""
    inner, bundles = others[0], math.prod(axis.extent for axis in others[1:])
    return (
        scan.narrowest_bundle <= inner.extent < _LINES_AT_ONCE
        and bundles >= ENOUGH_LINES[True]
        and bundles * inner.extent * line.extent >= BLOCK  # each size of bundle has its own loop
        and inner.steps == tuple(itemsizes)
        and line.steps == tuple(size * inner.extent for size in itemsizes)
    )


def _tile_axis(others: list[Axis], line: Axis) -> int:
    """Which other axis a tile spans: a wide one, unless the innermost makes a fair tile."""
    if (
        axes.stride_of(others[0]) < axes.stride_of(line)
        and others[0].extent * line.extent >= _SMALLEST_TILE
    ):
        return 0
    return axes.first_long(others, _LINES_AT_ONCE)


def _runs_along(scan: type[Scan], across: Axis, line: Axis) -> bool:
    """Whether vectors hold neighbours on a line, rather than one element each of several lines."""
    wide, long = across.extent >= NARROW, line.extent >= scan.shortest_along
    if wide and long:
        return axes.stride_of(line) <= axes.stride_of(across)
    return not wide and line.extent >= across.extent


def _tile(across: Axis, line: Axis, along: bool, staged_bytes: int) -> tuple[int, int]:
    """The lines in a group, and the elements of each in a run."""
    group = min(across.extent, tasks.MAX_GROUP)
    if not staged_bytes and along:
        return min(group, max(BLOCK // line.extent, 1)), line.extent
    if not staged_bytes:
        groups = max(ceil_div(across.extent, group), min(across.extent // _NARROWEST_GROUP, 4))
        return min(round_up(ceil_div(across.extent, groups), WIDEST), group), line.extent
    area = tasks.SCRATCH_BYTES // staged_bytes
    if not along:
        group = min(group, area // min(line.extent, WIDEST) & -_LINES_AT_ONCE)
        return group, area // group
    crossed = axes.stride_of(across) < axes.stride_of(line)
    run = min(line.extent, area // min(group, _LINES_AT_ONCE if crossed else 1) & -WIDEST)
    return min(group, area // run), run


def _aheads(
    itemsizes: list[int], staged: list[int], group: Axis, run: Axis, along: bool
) -> list[int]:
    """Where each operand prefetches. A staged one can only if its tile is one stretch of memory."""
    aheads = []
    for operand, size in enumerate(itemsizes):
        if staged[operand]:
            tile = axes.merged((Axis(x.extent, (x.steps[operand],)) for x in (group, run)), 1)
            dense = len(tile) == 1 and tile[0].steps == (size,)
            aheads.append(tile[0].extent * size * (operand == 0) if dense else -1)
        elif along:
            aheads.append(_AHEAD)
        else:
            aheads.append(max(_AHEAD // (group.extent * size), BAND) * run.steps[operand])
    return aheads


def _launch(recipe: Recipe, operands: Sequence[Ref], others: list[Axis], line: Axis) -> None:
    itemsizes = [x.itemsize for x in operands]
    threads = get_num_threads() if operands[0].size >= BLOCK else 1
    chosen = _tile_axis(others, line)
    across = others[chosen]
    along = (
        recipe.bundle > 1
        or recipe.in_squares
        or (not recipe.scan.in_order and _runs_along(recipe.scan, across, line))
    )
    vector_axis = line if along else across
    staged = [
        size if vector_axis.extent > 1 and stride != size * recipe.bundle else 0
        for stride, size in zip(vector_axis.steps, itemsizes, strict=True)
    ]
    group, run = _tile(across, line, along, sum(staged))
    group = round_up(group, SQUARE) if recipe.in_squares else group
    lines = math.prod(axis.extent for axis in others)
    whole_lines = recipe.scan.in_order or lines >= ENOUGH_LINES[along]
    if whole_lines and not along:  # each line has a lane, so its bits do not depend on the group
        group = min(group, round_up(ceil_div(lines, threads), _LINES_AT_ONCE))
    walk = axes.tiled(others, chosen, group)
    groups = math.prod(axis.extent for axis in walk)

    loop = scan_loop(recipe, along)
    spacing = round_up(group, _LINES_AT_ONCE) * 8 + 64  # apart in the cache's sets
    state_bytes = spacing * loop.components
    splits = min(group * line.extent // BLOCK, _MOST_STATE_BYTES // (2 * state_bytes * groups))
    if whole_lines:
        splits = 1
    split_length = round_up(ceil_div(line.extent, max(splits, 1)), WIDEST)
    splits = ceil_div(line.extent, split_length)
    groups_per_block = 1 if splits > 1 else max(BLOCK // (group * line.extent), 1)

    for_splits = split_loops(recipe, along) if splits > 1 else SplitLoops()
    plan = tasks.Plan(
        scan=loop.address,
        **for_splits._asdict(),
        along=along,
        operands=len(operands),
        lines=across.extent,
        group=group,
        groups=groups,
        groups_per_block=groups_per_block,
        length=line.extent,
        run=run,
        splits=splits,
        split_length=split_length,
        split_step=(splits > 1) * split_length * line.steps[0],
        spacing=spacing,
        state_bytes=state_bytes,
        group_axes=axes.table(walk),
        itemsizes=itemsizes,
        copy_kernels=[size and copy_kernel(size) for size in staged],
        aheads=_aheads(itemsizes, staged, Axis(group, across.steps), Axis(run, line.steps), along),
        line_steps=across.steps,
        element_steps=line.steps,
    )
    nanoseconds = operands[0].size * (loop.nanoseconds + 0.15 * sum(map(bool, staged)))
    blocks, arguments = ceil_div(groups, groups_per_block) * splits, tasks.Arguments(operands)
    if splits > 1:
        board = zeroed(new([1 + blocks], dt.INT64))
        states = zeroed(new([blocks * 2 * state_bytes], dt.UINT8))
        arguments = arguments._replace(board=board, split_states=states)
    grid.Grid(native.address_of(tasks.run_block), blocks, nanoseconds, plan).launch(arguments)
