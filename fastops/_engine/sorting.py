"""Sorting and selection along a dim: planned for each layout, and run by rows or within them."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from fastops import _dtypes as dt
from fastops._dtypes import INT64, DType
from fastops._engine import axes, grid, operands, recycler, sort_keys, sort_long_tasks, sort_tasks
from fastops._engine.axes import Axis
from fastops._engine.movers import mover
from fastops._engine.sort_long_tasks import MOST_PARTS
from fastops._engine.sort_partition import sorter_for
from fastops._engine.threads import get_num_threads
from fastops._jit import native

LONG_ROW = 32768  # elements, from which threads can share a row
LONGEST_INDEXED = 2**32  # so that two words hold any key
_SMALL = 1024  # elements that are not worth asking for the thread count
_BLOCK = 4096  # elements
_SMALLEST_PART = 4096
_STAGED_ROWS = 16
_STAGE_BYTES = 4 << 20
_FREE_SCRATCH_BYTES = 8 << 20  # allowed however small the input


class Job(NamedTuple):
    """What to do with each row. `kept` is the k of `top`, or the number of quantiles."""

    task: native.Native
    values: bool = True
    indices: bool = False
    descending: bool = False
    kept: int | None = None
    interpolation: int = 0
    skips_nan: bool = False
    single_ranks: bool = False


class Description(NamedTuple):
    """Results are C-contiguous: `dim` has the kept elements, but quantiles lead the other dims.

    Without a `dim`, the input is one row in any order, and there are no indices.
    """

    shape: tuple[int, ...]
    dtypes: tuple[DType, ...]
    dim: int | None
    job: Job


class _Operand(NamedTuple):
    itemsize: int
    length: int
    step: int
    row_steps: Sequence[int]  # along each of the other dims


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
    threads = get_num_threads() if array.size >= _SMALL else 1
    try:
        call = _prepare(describe, name, array.dtype, array.shape, array.strides, threads, *settings)
    except TypeError:  # perhaps only an unhashable setting
        call = None
    shape, dtypes, allocate, execute = call or _prepare.__wrapped__(
        describe, name, array.dtype, array.shape, array.strides, threads, *settings
    )
    if out is None:
        results = [allocate(shape, dtype) for dtype in dtypes]
        execute(array, quantiles, *results)
        return results if input is array else [operands.like_inputs(x, [input]) for x in results]
    outs = operands.as_outs(name, out, shape, dtypes)
    results = [
        each
        if each.dtype == dtype and each.flags.carray and not np.may_share_memory(each, array)
        else allocate(shape, dtype)
        for each, dtype in zip(outs, dtypes, strict=True)
    ]
    execute(array, quantiles, *results)
    with np.errstate(over="ignore", invalid="ignore"):
        for each, result in zip(outs, results, strict=True):
            if each is not result:
                np.copyto(each, result, casting="unsafe")
    return out if len(outs) > 1 else [out]


@functools.lru_cache(maxsize=1024, typed=True)
def _prepare(
    describe: Callable[..., Description],
    name: str,
    dtype: DType,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    threads: int,
    *settings: Any,
) -> tuple[tuple[int, ...], tuple[DType, ...], Callable[..., ndarray], Callable[..., None]]:
    result_shape, dtypes, dim, job = describe(name, dtype, shape, *settings)
    if 0 in result_shape:
        return result_shape, dtypes, np.empty, lambda *_: None
    execute = _plan(job, dtype, shape or (1,), strides or (0,), dim, threads)
    return result_shape, dtypes, _allocator(math.prod(result_shape) * INT64.itemsize), execute


def _allocator(size: int) -> Callable[..., ndarray]:
    return grid.empty if size >= recycler.SMALLEST else np.empty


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
    place = 0 if job.task is sort_tasks.quantiles else dim
    result_shape = (*others[:place], count, *others[place:])
    layouts = [_Operand(dtype.itemsize, length, strides[dim], _without(strides, dim))]
    for itemsize in (dtype.itemsize * job.values, INT64.itemsize * job.indices):
        steps = tuple(itemsize * math.prod(result_shape[x + 1 :]) for x in range(len(shape)))
        layouts.append(_Operand(itemsize, count, steps[place], _without(steps, place)))

    rows = math.prod(others)
    longest = sort_keys.SHORT_ROW // (1 if job.kept is None and job.indices else 2)
    across = job.task is not sort_tasks.quantiles and length <= longest and rows >= _STAGED_ROWS
    header = _header(job, dtype, layouts, across)
    if len(walk) > 1:
        header["restore_zeros"] = 0  # it needs one step between all elements
    shareable = job.task not in (sort_tasks.top, sort_tasks.median)
    if shareable and length >= LONG_ROW and rows < 2 * threads:
        return _LongRows(job, header, walk, others, layouts, threads)
    return _by_rows(job, header, others, layouts, threads)


def _without(items: tuple[int, ...], position: int) -> tuple[int, ...]:
    return items[:position] + items[position + 1 :]


def _header(job: Job, dtype: DType, layouts: Sequence[_Operand], across: bool) -> ndarray:
    """The plan, as far as it is the same for rows and for long rows."""
    header, native_dtype = np.zeros(1, sort_tasks.PLAN), dt.canonical("sort", dtype)
    is_float, wide = native_dtype in dt.FLOATING, dtype.itemsize == 8
    keys = INT64 if job.task is sort_tasks.sort_indices else sort_keys.key_dtype(dtype)
    header["keys"] = sorter_for(keys)
    kernels: dict[native.Native, list[str]] = {
        sort_tasks.sort_values: ["encode", "decode", *["restore_zeros"] * is_float],
        sort_tasks.sort_indices: ["pack", "unpack", *["measure", "repack"] * wide],
        sort_tasks.top: ["column_minima", "collect", "repack", "unpack"],
        sort_tasks.median: ["column_minima", "find", "unpack"],
        sort_tasks.quantiles: ["encode", "interpolate"],
    }
    for name in ["sort_across"] if across else kernels[job.task]:
        of_result = name in ("decode", "interpolate")
        address = sort_keys.kernel(getattr(sort_keys, name), native_dtype if of_result else dtype)
        header["encode" if name == "pack" else name] = address
    if job.indices:
        header["words"] = sorter_for(INT64)
    if is_float:
        header["infinity"], header["exact_nan"], header["tied_nan"] = sort_keys.special_keys(dtype)
    header["flip"], header["medians"] = -job.descending, job.task is sort_tasks.median
    header["index_bits"] = max(layouts[0].length - 1, 1).bit_length()
    for name in ("interpolation", "skips_nan", "single_ranks"):
        header[name] = getattr(job, name)
    header["itemsizes"], header["lengths"], header["steps"], _ = zip(*layouts, strict=True)
    return header


def _words(header: ndarray, table: Sequence[Axis]) -> list[int]:
    return [*header.view(np.intp).tolist(), *axes.table(table)]


def _nanoseconds_each(job: Job, length: int) -> float:
    if job.kept is not None:
        return 0.3 + (30 + 10 * job.kept) / length
    return (0.25 if job.indices else 0.1) * length.bit_length() + 20 / length


def _by_rows(
    job: Job, header: ndarray, others: tuple[int, ...], layouts: Sequence[_Operand], threads: int
) -> Callable[..., None]:
    length, rows = layouts[0].length, math.prod(others)
    seat_bytes = length * int(header["keys"]["key_bytes"][0])
    if job.task is sort_tasks.top:
        k = layouts[1].length
        columns = -(-max(4 * k, length // 256) // 32) * 32
        columns = columns if 2 * columns <= length else length
        # Fewer than k columns hold keys below the bound, and the last, partial line may.
        capacity = min(k * (length // columns + 1) + length % columns, length)
        header["columns"], header["capacity"] = columns, capacity
        seat_bytes = max(seat_bytes // length * columns, (capacity + 1) * INT64.itemsize)
    seat_bytes = _padded(seat_bytes)

    steps = zip(*(layout.row_steps for layout in layouts), strict=True)
    walk = axes.merged(map(Axis, others, steps), 3)
    along = max(range(len(walk)), key=lambda at: min(walk[at].extent, _STAGED_ROWS))
    across = walk[along]
    group = min(max(_BLOCK // length, 1), across.extent)
    staged = [x.itemsize and x.length > 1 and x.step != x.itemsize for x in layouts]
    row_bytes = [x.length * x.itemsize * bool(y) for x, y in zip(layouts, staged, strict=True)]
    if 0 < sum(row_bytes) <= _STAGE_BYTES and rows > 1 and not header["sort_across"]:
        room = min(_STAGED_ROWS, _STAGE_BYTES // sum(row_bytes), across.extent, rows // threads)
        group = max(group, room)
        for operand, layout in enumerate(layouts):
            if staged[operand]:
                header["movers"][0, operand] = mover(layout.itemsize)
                header["stages"][0, operand] = seat_bytes
                seat_bytes += _padded(group * row_bytes[operand])

    table = [Axis(axis.extent, (*axis.steps, 0)) for axis in walk]
    table[along] = Axis(-(-across.extent // group), (*(x * group for x in across.steps), group))
    blocks = math.prod(axis.extent for axis in table)
    allowed = max(rows * length * layouts[0].itemsize, _FREE_SCRATCH_BYTES)
    seats = max(min(threads, blocks, allowed // seat_bytes), 1)
    header["row_task"], header["row_steps"] = native.address_of(job.task), across.steps
    header["rows_across"], header["group"], header["seat_bytes"] = across.extent, group, seat_bytes
    nanoseconds = rows * length * _nanoseconds_each(job, length)
    task = native.address_of(sort_tasks.run_group)
    groups = grid.Grid(task, blocks, nanoseconds, _words(header, table), seats)
    scratch_bytes = seats * seat_bytes + sort_keys.PADDING
    allocate, scratch_shape = _allocator(scratch_bytes), (scratch_bytes,)

    def execute(input: ndarray, quantiles: Any, first: ndarray, second: Any = None) -> None:
        values, indices = (first, second) if job.values else (None, first)
        groups.run(input, values, indices, allocate(scratch_shape, dt.UINT8), quantiles)

    return execute


def _padded(size: int) -> int:
    return (size + 2 * sort_keys.PADDING - 1) & -sort_keys.PADDING


class _LongRows:
    """One row after another, each on all threads."""

    def __init__(
        self,
        job: Job,
        header: ndarray,
        walk: Sequence[Axis],
        others: tuple[int, ...],
        layouts: Sequence[_Operand],
        threads: int,
    ) -> None:
        length, words = layouts[0].length, _words(header, walk)
        task = native.address_of(sort_long_tasks.run_phase)
        self.with_values, self.selects = job.values, job.task is sort_tasks.quantiles
        self.keys = (length,), np.dtype(f"i{header['keys']['key_bytes'][0]}")
        # Keys are sorted in the result that replaces them, if it is laid out as they are.
        home = sort_tasks.INDICES if job.indices else sort_tasks.VALUES
        fits = layouts[home].itemsize == layouts[home].step == self.keys[1].itemsize
        self.home = home if fits and not self.selects else None
        self.offsets = [
            [sum(map(math.prod, zip(row, x.row_steps, strict=True))) for x in layouts]
            for row in np.ndindex(others)
        ]
        self.alone = grid.Grid(task, 1, length, words)
        self.deal = grid.Grid(task, -(-length // sort_long_tasks.TILE), length, words)
        parts = min(16 * threads, MOST_PARTS, length // _SMALLEST_PART)
        levels = [2**level for level in range(1, parts.bit_length())]
        self.splits = [(grid.Grid(task, n, length, words), MOST_PARTS // n) for n in levels]

    def __call__(self, input: ndarray, quantiles: Any, first: ndarray, second: Any = None) -> None:
        values, indices = (first, second) if self.with_values else (None, first)
        starts = [0 if x is None else x.ctypes.data for x in (input, values, indices)]
        scratch = grid.empty(*self.keys) if self.home is None else None
        shared = np.empty(1, sort_long_tasks.SHARED)
        for offsets in self.offsets:
            rows = [start + offset for start, offset in zip(starts, offsets, strict=True)]
            keys = scratch if self.home is None else rows[self.home]
            self._run_row((*rows, keys, quantiles, shared), (input, values, indices))

    def _run_row(self, arguments: tuple[Any, ...], owners: tuple[Any, ...]) -> None:
        def run(blocks: grid.Grid, phase: int, setting: int = 0) -> int:
            return blocks.run(*arguments, phase, setting, *owners)  # threads keep these alive

        run(self.alone, sort_long_tasks.SAMPLE)
        flags = run(self.deal, sort_long_tasks.DEAL)
        if self.selects:
            run(self.alone, sort_long_tasks.SELECT, flags)
            return
        for parts, span in self.splits[:-1]:
            run(parts, sort_long_tasks.SPLIT, span)
        parts, span = self.splits[-1]
        run(parts, sort_long_tasks.SORT, span)
        if flags & sort_keys.HAS_NEGATIVE_ZERO:
            run(self.alone, sort_long_tasks.RESTORE_ZEROS)
