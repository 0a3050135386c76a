"""Sorting and selection along a dim: planned for each layout, and run by rows or within them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import INT64
from fastops._jit import native
from fastops._kernels.common import axes
from fastops._kernels.common.axes import Axis
from fastops._kernels.common.strided_copy import copy_kernel
from fastops._kernels.copy.strided import copied
from fastops._kernels.sort import key_loops, ranks, selection, tasks
from fastops._kernels.sort.jobs import Job, Operand, common_plan
from fastops._kernels.sort.long_rows import counting, partitioning
from fastops._plan import grid
from fastops._plan.refs import Ref, new
from fastops._plan.steps import step
from fastops._plan.strides import dense_strides
from fastops._runtime.threads import get_num_threads

LONG_ROW = 32768  # elements, from which threads can share a row
LONGEST_INDEXED = 2**32  # so that two words hold any key
_SMALL = 1024  # elements that are not worth scratch memory for a second thread
_BLOCK = 4096  # elements
_ENOUGH_ROWS = 32  # a thread for each then beats many short phases for each
_STAGED_ROWS = 16
_STAGE_BYTES = 4 << 20
_FREE_SCRATCH_BYTES = 8 << 20  # allowed however small the input


def sort_rows(
    job: Job, input: Ref, dim: int | None, shape: Sequence[int], quantiles: Ref | None = None
) -> tuple[Any, Any]:
    """The meta of a checked job: its values and its indices, or None for those that it lacks.

    They are in C order: `dim` has the kept elements, but quantiles lead the other dims. Without a
    `dim`, the input is one row in any order, and there are no indices.
    """
    values = new(shape, dt.canonical("sort", input.dtype)) if job.values else None
    indices = new(shape, INT64) if job.indices else None
    return step(_plan, (values, indices), job, input, dim, quantiles)


def _plan(
    results: tuple[Any, Any], job: Job, input: Ref, dim: int | None, quantiles: Ref | None
) -> None:
    dtype, shape, strides = input.dtype, input.shape or (1,), input.strides or (0,)
    threads = get_num_threads() if input.size >= _SMALL else 1
    if dim is None:
        walk = axes.merged((Axis(n, (x,)) for n, x in zip(shape, strides, strict=True)), 1)
        shape, strides, dim = (math.prod(shape),), walk[0].steps, 0
        if len(walk) > 1 and shape[0] < LONG_ROW:
            input, strides = copied(input, dtype), (dtype.itemsize,)
            walk = [Axis(input.size, strides)]
    else:
        walk = [Axis(shape[dim], (strides[dim],))]
    length, others = shape[dim], _without(shape, dim)
    count = length if job.kept is None else job.kept
    place = 0 if job.task is tasks.quantiles else dim
    result_shape = (*others[:place], count, *others[place:])
    layouts = [Operand(dtype.itemsize, length, strides[dim], _without(strides, dim))]
    for itemsize in (dtype.itemsize * job.values, INT64.itemsize * job.indices):
        steps = dense_strides(result_shape, itemsize)
        layouts.append(Operand(itemsize, count, steps[place], _without(steps, place)))

    rows = math.prod(others)
    longest = key_loops.SHORT_ROW // (1 if job.kept is None and job.indices else 2)
    across = job.task is not tasks.quantiles and length <= longest and rows >= _STAGED_ROWS
    plan = common_plan(job, dtype, layouts, across)
    if len(walk) > 1:
        plan = plan._replace(restore_zeros=0)  # it needs one step between all elements
    arguments = tasks.Arguments(operands=(input, *results), quantiles=quantiles)
    row_steps = zip(*(layout.row_steps for layout in layouts), strict=True)
    row_walk = axes.merged(map(Axis, others, row_steps), 3)
    long_plan = plan._replace(axes=axes.table(walk))
    counted = not job.indices and dtype.itemsize <= 2 and length >= 4 * 256**dtype.itemsize
    is_long = length >= selection.SHORTEST
    if is_long and rows < threads:
        if job.task is tasks.top and selection.top_pieces(length, count, rows, threads) > 1:
            return selection.top(long_plan, arguments, row_walk, threads)
        if job.task in (tasks.median, ranks.ranked):
            tally = key_loops.kernel(key_loops.tally, dtype)
            return selection.ranked(long_plan._replace(tally=tally), arguments, row_walk)
    if is_long and rows < 2 * threads and job.task is tasks.quantiles and not counted:
        passes = count // tasks.results_per_quantile(plan)
        if passes <= min(threads // 2, tasks.FEW_QUANTILES):
            return selection.ranked(long_plan, arguments, row_walk)
    takes_whole_rows = job.task in (tasks.top, tasks.median, *ranks.TASKS)
    if takes_whole_rows or length < LONG_ROW or rows >= min(2 * threads, _ENOUGH_ROWS):
        return _by_rows(job, plan, arguments, row_walk, layouts, threads)
    share_row, plan = counting if counted else partitioning, long_plan
    for row in np.ndindex(others):
        offsets = (sum(map(math.prod, zip(row, x.row_steps, strict=True))) for x in layouts)
        starts = [
            None if x is None else x.restrided((), (), offset)
            for x, offset in zip(arguments.operands, offsets, strict=True)
        ]
        share_row(plan, arguments._replace(operands=starts), threads)


def _without(items: tuple[int, ...], position: int) -> tuple[int, ...]:
    return items[:position] + items[position + 1 :]


def _nanoseconds_each(job: Job, length: int) -> float:
    if job.kept is not None and job.task is not ranks.mode:
        return 0.3 + (30 + 10 * job.kept) / length
    return (0.25 if job.indices else 0.1) * length.bit_length() + 20 / length


def _by_rows(
    job: Job,
    plan: tasks.Plan,
    arguments: tasks.Arguments,
    walk: list[Axis],
    layouts: Sequence[Operand],
    threads: int,
) -> None:
    length, rows = layouts[0].length, math.prod(axis.extent for axis in walk)
    worker_bytes = selection.padded(length * plan.keys.key_bytes)
    if job.task is tasks.top:
        plan = selection.with_columns(plan, [length])
        worker_bytes = plan.worker_bytes

    along = axes.first_long(walk, _STAGED_ROWS)
    across = walk[along]
    group = min(max(_BLOCK // length, 1), across.extent)
    staged = [x.itemsize and x.length > 1 and x.step != x.itemsize for x in layouts]
    row_bytes = [x.length * x.itemsize * bool(y) for x, y in zip(layouts, staged, strict=True)]
    copy_kernels, stages = [0] * 3, [0] * 3
    if 0 < sum(row_bytes) <= _STAGE_BYTES and rows > 1 and not plan.sort_across:
        room = min(_STAGED_ROWS, _STAGE_BYTES // sum(row_bytes), across.extent, rows // threads)
        group = max(group, room)
        for operand, layout in enumerate(layouts):
            if staged[operand]:
                copy_kernels[operand], stages[operand] = copy_kernel(layout.itemsize), worker_bytes
                worker_bytes += selection.padded(group * row_bytes[operand])

    table = axes.tiled(walk, along, group)
    blocks = math.prod(axis.extent for axis in table)
    allowed = max(rows * selection.padded(length * layouts[0].itemsize), _FREE_SCRATCH_BYTES)
    workers = max(min(threads, blocks, allowed // worker_bytes), 1)
    plan = plan._replace(
        axes=axes.table(table),
        row_task=native.address_of(job.task),
        rows_across=across.extent,
        group=group,
        worker_bytes=worker_bytes,
        row_steps=across.steps,
        copy_kernels=copy_kernels,
        stages=stages,
    )
    nanoseconds = rows * length * _nanoseconds_each(job, length)
    scratch = new([workers * worker_bytes + key_loops.PADDING], dt.UINT8)
    groups = grid.Grid(native.address_of(tasks.run_group), blocks, nanoseconds, plan, workers)
    groups.launch(arguments._replace(scratch=scratch))
