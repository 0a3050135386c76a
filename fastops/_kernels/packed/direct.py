"""Rows times packed weights. A row is a position's patch of the input, read where it lies."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.intmath import ceil_div, round_up
from fastops._kernels.common import axes
from fastops._kernels.common.axes import Axis
from fastops._kernels.common.epilogues import Activation
from fastops._kernels.common.staging import new_scratch, scratch_of
from fastops._kernels.copy.strided import copy_into
from fastops._kernels.packed.panels import as_matrix, is_a_matrix
from fastops._kernels.packed.strips import Cut, Epilogue, Job, Kernels, Rows, Strips, part_bounds
from fastops._plan import grid
from fastops._plan.refs import Ref, new
from fastops._runtime import threads
from fastops._simd.lang.flow import Variable, repeat_while, select, steps
from fastops._simd.lang.lanes import Lanes, at_most, constant, where
from fastops._simd.lang.memory import CACHE_LINE
from fastops._simd.lang.records import Address, Int, Table
from fastops._simd.lang.target import vector_width

_CHUNK = 384  # products that are summed at one go; more would build up rounding errors
_MOST_ROWS = 192  # of a block
_BLOCK_BYTES = 192 << 10  # of a chunk of its rows, and of its sums
_BLOCKS_PER_WORKER, _BLOCK_NANOSECONDS = 12, 4000
_NO_BIAS = np.zeros(4 * CACHE_LINE, np.uint8)  # zeros for the widest panel


class Plan(NamedTuple):
    cut: Cut
    row_blocks: Int
    panel_blocks: Int  # in a group
    groups: Int
    panels: Int
    span: Int  # in bytes, as are the next five
    filters: Int  # of a group
    group_step: Int  # in the input
    prior_step: Int
    residual_step: Int
    out_step: Int
    has_prior: Int
    depth: Int
    run_count: Int
    runs_per_chunk: Int
    partial: Kernels
    final: Kernels
    worker_bytes: Int
    runs: Table  # as in a `Job`
    positions: Table  # an `axes.table` of where rows start


class Arguments(NamedTuple):
    input: Address
    weights: Address
    prior: Address
    residual: Address
    out: Address
    scratch: Address


def multiply(
    out: Ref,
    patches: Ref,
    weights: Ref,
    prior: Ref | None,
    residual: Ref | None,
    activation: Activation | None,
) -> None:
    """out = activation(patches @ weights + prior + residual), where `out` overlaps nothing.

    `out` is (*positions, filters), and `patches` is (*positions, *taps, channels), with
    dense channels.
    """
    if not is_a_matrix(out):
        multiply(dense := new(out.shape, out.dtype), patches, weights, prior, residual, activation)
        return copy_into(out, dense)
    dtype, (groups, panels, depth, span), rank = out.dtype, weights.shape, out.ndim - 1
    walk = [Axis(n, (step,)) for n, step in zip(patches.shape, patches.strides, strict=True)]
    channels = patches.shape[-1] // groups
    runs, runs_per_chunk = _runs(walk[rank:-1], channels, dtype.itemsize)
    prior, residual = (x if x is None else as_matrix(x, out.shape) for x in (prior, residual))
    out = out.reshape(-1, out.shape[-1])
    cut, is_chunked = Cut.of(len(out), dtype, span), len(runs) > runs_per_chunk
    per_row = depth * panels * span / (4 * vector_width(dtype)) + 0.2 * panels * span
    nanoseconds = groups * len(out) * per_row + 0.05 * weights.nbytes
    row_blocks, panel_blocks = _blocks(cut, weights, is_chunked, nanoseconds)
    sums = ceil_div(cut.strips, row_blocks) * cut.height * ceil_div(panels, panel_blocks) * span
    final = Kernels.of(cut, dtype, span, Epilogue(residual is not None, activation))
    plan = Plan(
        cut=cut,
        row_blocks=row_blocks,
        panel_blocks=panel_blocks,
        groups=groups,
        panels=panels,
        span=span * dtype.itemsize,
        filters=out.shape[1] // groups * dtype.itemsize,
        group_step=channels * dtype.itemsize,
        prior_step=0 if prior is None else prior.strides[0],
        residual_step=0 if residual is None else residual.strides[0],
        out_step=out.strides[0],
        has_prior=prior is not None,
        depth=depth,
        run_count=len(runs),
        runs_per_chunk=runs_per_chunk,
        partial=Kernels.of(cut, dtype, span, Epilogue()) if is_chunked else final,
        final=final,
        worker_bytes=round_up(sums * dtype.itemsize, CACHE_LINE) if is_chunked else 0,
        runs=[word for run in runs for word in run],
        positions=axes.table(_joined(walk[:rank]) or [Axis(1, (0,))]),
    )
    blocks = row_blocks * groups * panel_blocks
    workers = min(blocks, threads.get_num_threads())
    scratch = new_scratch(workers, plan.worker_bytes) if is_chunked else None
    arguments = Arguments(
        patches, weights, _NO_BIAS if prior is None else prior, residual, out, scratch
    )
    grid.Grid(_task().address, blocks, nanoseconds, plan, workers).launch(arguments)


def _joined(walk: Sequence[Axis]) -> list[Axis]:
    """From the last axis to the first. Neighbours become one where their steps allow."""
    found: list[Axis] = []
    for axis in (x for x in reversed(walk) if x.extent > 1):
        if found and axis.steps[0] == found[-1].extent * found[-1].steps[0]:
            axis = Axis(found[-1].extent * axis.extent, found.pop().steps)
        found.append(axis)
    return found


def _runs(taps: Sequence[Axis], channels: int, size: int) -> tuple[list[tuple[int, int]], int]:
    """The offset and length of each dense run of a patch, and how many make a chunk."""
    outer, length = _joined([*taps, Axis(channels, (size,))]), 1
    if outer and outer[0].steps == (size,):
        length = outer.pop(0).extent
    part = round_up(ceil_div(length, ceil_div(length, _CHUNK)), 4)
    offsets = itertools.product(*([k * step for k in range(n)] for n, (step,) in outer[::-1]))
    runs = [
        (start + first * size, min(part, length - first))
        for start in map(sum, offsets)
        for first in range(0, length, part)
    ]
    return runs, ceil_div(len(runs), ceil_div(len(runs), _CHUNK // part))


def _blocks(cut: Cut, weights: Ref, is_chunked: bool, nanoseconds: float) -> tuple[int, int]:
    """Into how many parts the strips and a group's panels are cut. That changes no bit."""
    groups, panels, depth, span = weights.shape
    most_rows = min(_MOST_ROWS, _BLOCK_BYTES // (min(depth, _CHUNK) * weights.itemsize))
    row_blocks, panel_blocks = ceil_div(cut.strips, most_rows // cut.height), 1
    if is_chunked:
        rows = ceil_div(cut.strips, row_blocks) * cut.height
        panel_blocks = ceil_div(panels, _BLOCK_BYTES // (rows * span * weights.itemsize))
    affordable = math.ceil(nanoseconds / _BLOCK_NANOSECONDS)
    wanted = ceil_div(min(_BLOCKS_PER_WORKER * threads.get_num_threads(), affordable), groups)
    if weights.nbytes <= _BLOCK_BYTES:  # they stay in the cache, so each row is better read once
        row_blocks = min(max(row_blocks, wanted), cut.strips)
    panel_blocks = min(max(panel_blocks, ceil_div(wanted, row_blocks)), panels)
    return min(max(row_blocks, ceil_div(wanted, panel_blocks)), cut.strips), panel_blocks


@grid.task
def _task(
    plan: Plan, arguments: Arguments, block: Lanes, worker: Lanes, *, backwards: Lanes
) -> None:
    """It counts in bytes, and so serves every dtype."""
    part = block % plan.panel_blocks
    first_panel, end_panel = part_bounds(plan.panels, part, plan.panel_blocks)
    next_part = (part + where(backwards, plan.panel_blocks - 1, 1)) % plan.panel_blocks
    next_panel, _ = part_bounds(plan.panels, next_part, plan.panel_blocks)
    block //= plan.panel_blocks
    group, row_block = block % plan.groups, block // plan.groups
    strips = Strips(plan.cut, *part_bounds(plan.cut.strips, row_block, plan.row_blocks), _MOST_ROWS)
    _find_rows(plan, strips, arguments.input)
    scratch = scratch_of(worker, arguments.scratch, plan.worker_bytes, dt.UINT8).address
    panel_bytes, done = plan.depth * plan.span, Variable(constant(0, dt.INT64))
    weights = arguments.weights + group * plan.panels * panel_bytes

    for run in steps(0, plan.run_count, plan.runs_per_chunk):
        count, start = at_most(plan.run_count - run, plan.runs_per_chunk), done.value
        for each in steps(run, run + count):
            done.value += plan.runs[2 * each + 1] * plan.span
        is_last = run + count == plan.run_count
        after = where(is_last, next_panel * panel_bytes, first_panel * panel_bytes + done.value)
        for panel in steps(first_panel, end_panel):
            col = group * plan.filters + at_most(panel * plan.span, plan.filters - plan.span)
            sums = Rows(scratch + (panel - first_panel) * strips.rows * plan.span, plan.span)
            prior = Rows(arguments.prior + col * plan.has_prior, plan.prior_step)
            own = panel * panel_bytes + start
            ahead = weights + where(panel + 1 < end_panel, own + panel_bytes, after)
            job = Job(
                rows=strips.addresses.address,
                offset=group * plan.group_step,
                runs=(plan.runs + 2 * run).address,
                run_count=count,
                panel=weights + own,
                ahead=strips.fetching(ahead, done.value - start),
                prior=select(run == 0, prior.moved(strips.first_row), sums),
                residual=Rows(arguments.residual, plan.residual_step).moved(strips.first_row, col),
                target=select(
                    is_last, Rows(arguments.out, plan.out_step).moved(strips.first_row, col), sums
                ),
            )
            strips.multiply(select(is_last, plan.final, plan.partial), job)


def _find_rows(plan: Plan, strips: Strips, input: Lanes) -> None:
    """It divides once for each line along the innermost axis, as a row may be little work."""
    table, row = plan.positions, Variable(constant(0, dt.INT64))
    with repeat_while(lambda: row.value < strips.rows):
        first = row.value
        rest, address = Variable(strips.first_row + first), Variable(input)
        end = at_most(first + table[1] - rest.value % table[1], strips.rows)
        for axis in steps(0, table[0]):
            extent, step = table[1 + 2 * axis], table[2 + 2 * axis]
            address.value += rest.value % extent * step
            rest.value //= extent
        for each in steps(first, end):
            strips.addresses[each] = address.value + (each - first) * table[2]
        row.value = end
