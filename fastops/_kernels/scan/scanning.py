"""Scans: a running fold with its dtype rule, planned for each layout and run over any arrays."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div, round_up
from fastops._jit import native
from fastops._kernels.common import axes
from fastops._kernels.common.axes import Axis
from fastops._kernels.common.strided_copy import copy_kernel
from fastops._kernels.copy.destination import Allocator, allocator
from fastops._kernels.map.loops import Input
from fastops._kernels.map.pointwise import _apart_from
from fastops._kernels.scan import tasks
from fastops._kernels.scan.loops import (
    BAND,
    MAX_OPERANDS,
    WIDEST,
    Recipe,
    SplitLoops,
    scan_loop,
    split_loops,
)
from fastops._plan import dims, grid, operands
from fastops._plan.describing import describing, placeholder
from fastops._plan.strides import Layout, dense_strides, layout_of, memory_order
from fastops._runtime.threads import get_num_threads
from fastops._simd.folds.scans import Scan

# All in elements. Results depend on these, and on nothing about the machine's threads.
SHORT_LINE = 32  # a shorter contiguous line is transposed rather than scanned along
NARROW = 8  # and so are fewer contiguous lines than this
BLOCK = 32768
ENOUGH_LINES = {True: 64, False: 1024}  # to share out without splits, along and across
_NARROWEST_GROUP = 256  # of lines across, unless there are no more or threads would idle
_LINES_AT_ONCE = 16  # that a vector or a transposition takes, at most
_SMALLEST_TILE = 64
_AHEAD = 2048  # bytes to prefetch
_MOST_RECORD_BYTES = 8 << 20


class Recurrence(NamedTuple):
    scan: type[Scan]
    element: DType  # what the input is converted to
    results: tuple[DType, ...]  # the values, and perhaps their indices


Rule: TypeAlias = Callable[[str, DType, DType | None], Recurrence]


class _Plan(NamedTuple):
    allocators: tuple[Allocator, ...]
    grid: grid.Grid
    records: int
    record_bytes: int


@dataclasses.dataclass(frozen=True, eq=False)
class Scanning:
    """`rule(name, input dtype, dtype argument)` says what to run, or raises TypeError."""

    name: str
    rule: Rule

    def run(self, input: Any, dim: Any, dtype: Any = None, out: Any = None) -> Any:
        """The result, or a tuple of several."""
        usual = type(input) is ndarray and type(dim) is int and dtype is None and out is None
        if usual and not describing():
            plan = self._plan(input, dim, None, None)
            results = tuple([allocate() for allocate in plan.allocators])
            _execute(plan, input, results)
        else:
            results = self._run_generally(input, dim, dtype, out)
        return results if len(results) > 1 else results[0]

    def describe(self, given: DType, ndim: int, dim: Any, dtype: Any) -> tuple[Recurrence, int]:
        """Check a call and give its dtypes and axis. Results have the input's shape."""
        name = self.name
        asked = None if dtype is None else dt.canonical(name, dtype)
        return self.rule(name, dt.canonical(name, given), asked), dims.one_dim(name, dim, ndim)

    def _plan(self, input: ndarray, dim: int, dtype: Any, outs: Any) -> _Plan:
        threads = get_num_threads() if input.size >= BLOCK else 1
        return _cached_plan(self, layout_of(input), dim, dtype, outs, threads)

    def _run_generally(self, input: Any, dim: Any, dtype: Any, out: Any) -> tuple[Any, ...]:
        array = operands.as_tensor(self.name, input)
        recurrence, dim = self.describe(array.dtype, array.ndim, dim, dtype)
        dtype = None if dtype is None else np.dtype(dtype)
        if out is None and describing():
            return tuple(placeholder(array.shape, result) for result in recurrence.results)
        if out is None:
            plan = self._plan(array, dim, dtype, None)
            results = [allocate() for allocate in plan.allocators]
            _execute(plan, array, results)
            return tuple(operands.like_inputs(result, [input]) for result in results)
        outs = operands.as_outs(self.name, out, array.shape, recurrence.results)
        for indices in outs[1:]:
            operands.require_room_for_indices(self.name, indices, (array.shape or (1,))[dim])
        if describing():
            return tuple(outs)
        for each in outs:
            array = _apart_from(each, array)
        _execute(self._plan(array, dim, dtype, tuple(map(layout_of, outs))), array, outs)
        return tuple(out) if len(outs) > 1 else (out,)


def _execute(plan: _Plan, input: ndarray, outs: Sequence[ndarray]) -> None:
    if plan.records:
        board, records = np.zeros(1 + plan.records, np.intp), np.zeros(plan.record_bytes, np.uint8)
        plan.grid.run(board, records, input, *outs)
    else:
        plan.grid.run(None, None, input, *outs)


@functools.lru_cache(maxsize=1024)
def _cached_plan(
    op: Scanning,
    layout: Layout,
    dim: int,
    dtype: DType | None,
    outs: tuple[Layout, ...] | None,
    threads: int,
) -> _Plan:
    stored, shape, strides = layout
    (scan, element, results), dim = op.describe(stored, len(shape), dim, dtype)
    order = memory_order(shape, strides)  # results keep it, to spare a transposition
    allocators = tuple(allocator(shape, x, order) for x in results)
    if 0 in shape:
        return _Plan(allocators, grid.Grid(0, 0, 0), 0, 0)
    outs = outs or tuple((x, shape, dense_strides(shape, x.itemsize, order)) for x in results)
    outputs = tuple((result, out[0]) for result, out in zip(results, outs, strict=True))
    layouts = layout, *outs
    walk = [Axis(n, tuple(x[2][axis] for x in layouts)) for axis, n in enumerate(shape)]
    line = walk.pop(dim) if walk else Axis(1, (0,) * len(layouts))
    recipe = Recipe(scan, Input(stored, element, False), outputs)
    itemsizes = [x[0].itemsize for x in layouts]
    others = axes.merged(walk, len(layouts))
    if _is_bundled(scan, itemsizes, others, line):
        recipe = dataclasses.replace(recipe, bundle=others.pop(0).extent)
    return _Plan(allocators, *_grid(recipe, itemsizes, others, line, threads))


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


def _runs_along(across: Axis, line: Axis) -> bool:
    """Whether vectors hold neighbours on a line, rather than one element each of several lines."""
    wide, long = across.extent >= NARROW, line.extent >= SHORT_LINE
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


def _grid(
    recipe: Recipe, itemsizes: list[int], others: list[Axis], line: Axis, threads: int
) -> tuple[grid.Grid, int, int]:
    """Also the number of records, and their size in all."""
    chosen = _tile_axis(others, line)
    across = others[chosen]
    along = recipe.bundle > 1 or (not recipe.scan.in_order and _runs_along(across, line))
    vector_axis = line if along else across
    staged = [
        size if vector_axis.extent > 1 and step != size * recipe.bundle else 0
        for step, size in zip(vector_axis.steps, itemsizes, strict=True)
    ]
    group, run = _tile(across, line, along, sum(staged))
    lines = math.prod(axis.extent for axis in others)
    whole_lines = recipe.scan.in_order or lines >= ENOUGH_LINES[along]
    if whole_lines and not along:  # each line has a lane, so its bits do not depend on the group
        group = min(group, round_up(ceil_div(lines, threads), WIDEST))
    walk = axes.tiled(others, chosen, group)
    groups = math.prod(axis.extent for axis in walk)

    loop = scan_loop(recipe, along)
    spacing = round_up(group, _LINES_AT_ONCE) * 8 + 64  # apart in the cache's sets
    state_bytes = spacing * loop.components
    splits = min(group * line.extent // BLOCK, _MOST_RECORD_BYTES // (2 * state_bytes * groups))
    if whole_lines:
        splits = 1
    split_length = round_up(ceil_div(line.extent, max(splits, 1)), WIDEST)
    splits = ceil_div(line.extent, split_length)
    groups_per_block = 1 if splits > 1 else max(BLOCK // (group * line.extent), 1)

    for_splits = split_loops(recipe, along) if splits > 1 else SplitLoops()
    words = [loop.address, *for_splits, along, len(itemsizes)]
    words += [across.extent, group, groups, groups_per_block, line.extent, run]
    words += [splits, split_length, (splits > 1) * split_length * line.steps[0]]
    words += [spacing, state_bytes]
    copy_kernels = [size and copy_kernel(size) for size in staged]
    aheads = _aheads(itemsizes, staged, Axis(group, across.steps), Axis(run, line.steps), along)
    for column in (itemsizes, copy_kernels, aheads, across.steps, line.steps):
        words += [*column, *[0] * (MAX_OPERANDS - len(column))]
    elements = lines * recipe.bundle * line.extent
    nanoseconds = elements * (loop.nanoseconds + 0.15 * sum(map(bool, staged)))
    task, blocks = native.address_of(tasks.run_block), ceil_div(groups, groups_per_block) * splits
    records = blocks if splits > 1 else 0
    work = grid.Grid(task, blocks, nanoseconds, words + axes.table(walk))
    return work, records, records * 2 * state_bytes
