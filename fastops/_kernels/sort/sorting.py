"""Sorting and selection along a dim: planned for each layout, and run by rows or within them."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import INT64, DType
from fastops._core.intmath import round_up
from fastops._jit import native
from fastops._kernels.common import axes
from fastops._kernels.common.axes import Axis
from fastops._kernels.common.delivery import deliver
from fastops._kernels.common.strided_copy import copy_kernel
from fastops._kernels.copy.destination import Allocator, allocator
from fastops._kernels.sort import key_loops, tasks
from fastops._kernels.sort.jobs import Description, Job, Operand, plan_header, plan_words
from fastops._kernels.sort.long_rows import counting, one_by_one, partitioning
from fastops._plan import grid, operands
from fastops._plan.describing import describing, placeholder
from fastops._plan.strides import dense_strides
from fastops._runtime.threads import get_num_threads

LONG_ROW = 32768  # elements, from which threads can share a row
LONGEST_INDEXED = 2**32  # so that two words hold any key
_SMALL = 1024  # elements that are not worth asking for the thread count
_BLOCK = 4096  # elements
_STAGED_ROWS = 16
_STAGE_BYTES = 4 << 20
_FREE_SCRATCH_BYTES = 8 << 20  # allowed however small the input


def run(
    describe: Callable[..., Description],
    name: str,
    input: Any,
    settings: tuple[Any, ...],
    out: Any = None,
    quantiles: ndarray | None = None,
) -> Sequence[ndarray]:
    """The results of the call that `describe(name, dtype, shape, *settings)` checks."""
    array = input if type(input) is ndarray else operands.as_tensor(name, input)
    if describing():
        description = describe(name, array.dtype, array.shape, *settings)
        if out is None:
            return [placeholder(description.shape, dtype) for dtype in description.dtypes]
        return _checked_outs(name, out, description, array)
    threads = get_num_threads() if array.size >= _SMALL else 1
    try:
        call = _prepare(describe, name, array.dtype, array.shape, array.strides, threads, *settings)
    except TypeError:  # perhaps only an unhashable setting
        call = None
    description, allocators, execute = call or _prepare.__wrapped__(
        describe, name, array.dtype, array.shape, array.strides, threads, *settings
    )
    if out is None:
        results = [allocate() for allocate in allocators]
        execute(array, quantiles, *results)
        return results if input is array else [operands.like_inputs(x, [input]) for x in results]
    outs = _checked_outs(name, out, description, array)
    results = [
        each
        if each.dtype == dtype and each.flags.carray and not np.may_share_memory(each, array)
        else allocate()
        for each, dtype, allocate in zip(outs, description.dtypes, allocators, strict=True)
    ]
    execute(array, quantiles, *results)
    for each, result in zip(outs, results, strict=True):
        if each is not result:
            deliver(name, result, each, ())
    return out if len(outs) > 1 else [out]


def _checked_outs(name: str, out: Any, description: Description, x: ndarray) -> list[ndarray]:
    outs = operands.as_outs(name, out, description.shape, description.dtypes)
    if description.job.indices:
        length = x.shape[description.dim] if x.ndim and description.dim is not None else x.size
        operands.require_room_for_indices(name, outs[-1], length)
    return outs


@functools.lru_cache(maxsize=1024, typed=True)
def _prepare(
    describe: Callable[..., Description],
    name: str,
    dtype: DType,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    threads: int,
    *settings: Any,
) -> tuple[Description, list[Allocator], Callable[..., None]]:
    result_shape, dtypes, dim, job = description = describe(name, dtype, shape, *settings)
    allocators = [allocator(result_shape, x) for x in dtypes]
    if 0 in result_shape:
        return description, allocators, lambda *_: None
    return description, allocators, _plan(job, dtype, shape or (1,), strides or (0,), dim, threads)


def _plan(
    job: Job,
    dtype: DType,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    dim: int | None,
    threads: int,
) -> Callable[..., None]:
    """A function of the input, the quantiles and the results."""
    if dim is None:
        walk = axes.merged((Axis(n, (step,)) for n, step in zip(shape, strides, strict=True)), 1)
        shape, strides, dim = (math.prod(shape),), walk[0].steps, 0
        if len(walk) > 1 and shape[0] < LONG_ROW:
            dense = _plan(job, dtype, shape, (dtype.itemsize,), dim, threads)
            return lambda input, *rest: dense(input.flatten(), *rest)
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
    header = plan_header(job, dtype, layouts, across)
    if len(walk) > 1:
        header["restore_zeros"] = 0  # it needs one step between all elements
    shareable = job.task not in (tasks.top, tasks.median)
    if shareable and length >= LONG_ROW and rows < 2 * threads:
        counted = not job.indices and dtype.itemsize <= 2 and length >= 4 * 256**dtype.itemsize
        method = counting if counted else partitioning
        return one_by_one(job, others, layouts, method(job, header, walk, layouts, threads))
    return _by_rows(job, header, others, layouts, threads)


def _without(items: tuple[int, ...], position: int) -> tuple[int, ...]:
    return items[:position] + items[position + 1 :]


def _nanoseconds_each(job: Job, length: int) -> float:
    if job.kept is not None:
        return 0.3 + (30 + 10 * job.kept) / length
    return (0.25 if job.indices else 0.1) * length.bit_length() + 20 / length


def _by_rows(
    job: Job, header: ndarray, others: tuple[int, ...], layouts: Sequence[Operand], threads: int
) -> Callable[..., None]:
    length, rows = layouts[0].length, math.prod(others)
    worker_bytes = length * int(header["keys"]["key_bytes"][0])
    if job.task is tasks.top:
        k = layouts[1].length
        columns = round_up(max(4 * k, length // 256), 32)
        columns = columns if 2 * columns <= length else length
        # Fewer than k columns hold keys below the bound, and the last, partial line may.
        capacity = min(k * (length // columns + 1) + length % columns, length)
        header["columns"], header["capacity"] = columns, capacity
        worker_bytes = max(worker_bytes // length * columns, (capacity + 1) * INT64.itemsize)
    worker_bytes = _padded(worker_bytes)

    steps = zip(*(layout.row_steps for layout in layouts), strict=True)
    walk = axes.merged(map(Axis, others, steps), 3)
    along = axes.first_long(walk, _STAGED_ROWS)
    across = walk[along]
    group = min(max(_BLOCK // length, 1), across.extent)
    staged = [x.itemsize and x.length > 1 and x.step != x.itemsize for x in layouts]
    row_bytes = [x.length * x.itemsize * bool(y) for x, y in zip(layouts, staged, strict=True)]
    if 0 < sum(row_bytes) <= _STAGE_BYTES and rows > 1 and not header["sort_across"]:
        room = min(_STAGED_ROWS, _STAGE_BYTES // sum(row_bytes), across.extent, rows // threads)
        group = max(group, room)
        for operand, layout in enumerate(layouts):
            if staged[operand]:
                header["copy_kernels"][0, operand] = copy_kernel(layout.itemsize)
                header["stages"][0, operand] = worker_bytes
                worker_bytes += _padded(group * row_bytes[operand])

    table = axes.tiled(walk, along, group)
    blocks = math.prod(axis.extent for axis in table)
    allowed = max(rows * length * layouts[0].itemsize, _FREE_SCRATCH_BYTES)
    workers = max(min(threads, blocks, allowed // worker_bytes), 1)
    header["row_task"], header["row_steps"] = native.address_of(job.task), across.steps
    header["rows_across"], header["group"], header["worker_bytes"] = (
        across.extent,
        group,
        worker_bytes,
    )
    nanoseconds = rows * length * _nanoseconds_each(job, length)
    task = native.address_of(tasks.run_group)
    groups = grid.Grid(task, blocks, nanoseconds, plan_words(header, table), workers)
    new_scratch = allocator((workers * worker_bytes + key_loops.PADDING,), dt.UINT8)

    def execute(input: ndarray, quantiles: Any, first: ndarray, second: Any = None) -> None:
        values, indices = (first, second) if job.values else (None, first)
        groups.run(input, values, indices, new_scratch(), quantiles)

    return execute


def _padded(size: int) -> int:
    return (size + 2 * key_loops.PADDING - 1) & -key_loops.PADDING
