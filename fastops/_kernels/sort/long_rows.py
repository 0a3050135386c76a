"""Planning the phases in which threads share one long row."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy import ndarray

from fastops._core.dtypes import INT64
from fastops._core.intmath import ceil_div
from fastops._jit import native
from fastops._kernels.common.axes import Axis
from fastops._kernels.sort import key_loops, tasks
from fastops._kernels.sort import long_tasks as phases
from fastops._kernels.sort.jobs import Job, Operand, plan_words
from fastops._kernels.sort.long_tasks import MOST_PARTS
from fastops._plan import grid

_SMALLEST_PART = 4096
_CACHED_PART = 1 << 17  # keys that are still in the cache when they are decoded

# Takes the rows' addresses, the quantiles, and the arrays that other threads must keep alive.
_RowRunner: TypeAlias = Callable[[list[int], Any, tuple[Any, ...]], None]


def one_by_one(
    job: Job, others: tuple[int, ...], layouts: Sequence[Operand], run_row: _RowRunner
) -> Callable[..., None]:
    """Run long rows one after another, each on all threads."""
    offsets = [
        [sum(map(math.prod, zip(row, x.row_steps, strict=True))) for x in layouts]
        for row in np.ndindex(others)
    ]

    def execute(input: ndarray, quantiles: Any, first: ndarray, second: Any = None) -> None:
        arrays = (input, first, second) if job.values else (input, None, first)
        starts = [0 if x is None else x.ctypes.data for x in arrays]
        for row in offsets:
            run_row([*map(sum, zip(starts, row, strict=True))], quantiles, arrays)

    return execute


def partitioning(
    job: Job, header: ndarray, walk: Sequence[Axis], layouts: Sequence[Operand], threads: int
) -> _RowRunner:
    length, words = layouts[0].length, plan_words(header, walk)
    task, selects = native.address_of(phases.run_phase), job.task is tasks.quantiles
    key_dtype = np.dtype(f"i{header['keys']['key_bytes'][0]}")
    # Keys are sorted in the result that replaces them, if it is laid out as they are.
    home = tasks.INDICES if job.indices else tasks.VALUES
    at_home = layouts[home].itemsize == layouts[home].step == key_dtype.itemsize and not selects
    alone, tiles = (grid.Grid(task, n, length, words) for n in (1, ceil_div(length, phases.TILE)))
    parts = min(max(8 * threads, length // _CACHED_PART), MOST_PARTS, length // _SMALLEST_PART)
    *splits, (leaves, leaf_span) = (
        (grid.Grid(task, 2**level, length, words), MOST_PARTS >> level)
        for level in range(1, parts.bit_length())
    )

    def run_row(rows: list[int], quantiles: Any, owners: tuple[Any, ...]) -> None:
        keys = rows[home] if at_home else grid.empty((length,), key_dtype)
        arguments = *rows, keys, quantiles, np.empty(1, phases.SHARED)
        alone.run(*arguments, phases.SAMPLE, 0)
        flags = tiles.run(*arguments, phases.DEAL, 0, *owners)
        if selects:
            alone.run(*arguments, phases.SELECT, flags)
            return
        for level, span in splits:
            level.run(*arguments, phases.SPLIT, span, *owners)
        leaves.run(*arguments, phases.SORT, leaf_span, *owners)
        if flags & key_loops.HAS_NEGATIVE_ZERO:
            alone.run(*arguments, phases.RESTORE_ZEROS, 0)

    return run_row


def counting(
    job: Job, header: ndarray, walk: Sequence[Axis], layouts: Sequence[Operand], threads: int
) -> _RowRunner:
    length, words = layouts[0].length, plan_words(header, walk)
    task, bins = native.address_of(phases.run_counting_phase), 256 ** layouts[0].itemsize
    workers = min(threads, length // (4 * bins))
    alone = grid.Grid(task, 1, length, words)
    tiles = grid.Grid(task, ceil_div(length, phases.TILE), length, words, workers)

    def run_row(rows: list[int], quantiles: Any, owners: tuple[Any, ...]) -> None:
        counts = np.zeros((workers, bins), INT64)
        flags = tiles.run(*rows, counts, None, None, phases.COUNT, 0, *owners)
        arguments = *rows, counts.sum(0).cumsum(), None, None
        if job.task is tasks.quantiles:  # of these dtypes, only the median is defined
            alone.run(*arguments, phases.PICK_MEDIAN, flags)
            return
        tiles.run(*arguments, phases.REPEAT, 0, *owners)
        if flags & key_loops.HAS_NEGATIVE_ZERO:
            alone.run(*arguments, phases.RESTORE_ZEROS, 0)

    return run_row
