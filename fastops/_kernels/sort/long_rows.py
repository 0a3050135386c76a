"""Planning the phases in which threads share one long row."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastops._core.dtypes import INT64, UINT8
from fastops._core.intmath import ceil_div
from fastops._jit import native
from fastops._kernels.sort import long_tasks as phases
from fastops._kernels.sort import tasks
from fastops._kernels.sort.long_tasks import MOST_PARTS
from fastops._plan import grid
from fastops._plan.refs import new

_SMALLEST_PART = 4096
_CACHED_PART = 1 << 17  # keys that are still in the cache when they are decoded


def _launcher(task: native.Native, plan: tasks.Plan, row: tasks.Arguments) -> Callable[..., None]:
    arguments = phases.Arguments(row, shared=new([phases.SHARED.itemsize], UINT8))

    def launch(
        phase: int,
        blocks: int = 1,
        span: int = 0,
        nanoseconds: int = 0,
        pieces: int = 1,
        **limits: Any,
    ) -> None:
        nanoseconds = nanoseconds or plan.lengths[tasks.INPUT]
        work = grid.Grid(native.address_of(task), blocks, nanoseconds, plan, **limits)
        work.launch(arguments._replace(phase=phase, span=span, pieces=pieces))

    return launch


def partitioning(plan: tasks.Plan, row: tasks.Arguments, threads: int) -> None:
    length, key_bytes = plan.lengths[tasks.INPUT], plan.keys.key_bytes
    selects = row.quantiles is not None
    # Keys are sorted in the result that replaces them, if it is laid out as they are.
    home = tasks.INDICES if plan.itemsizes[tasks.INDICES] else tasks.VALUES
    at_home = plan.itemsizes[home] == plan.steps[home] == key_bytes and not selects
    keys = row.operands[home] if at_home else new([length], np.dtype(f"i{key_bytes}"))
    launch = _launcher(phases.run_phase, plan, row._replace(scratch=keys))
    parts = min(max(8 * threads, length // _CACHED_PART), MOST_PARTS, length // _SMALLEST_PART)
    if plan.measure:
        launch(phases.MEASURE, parts, nanoseconds=length // 4, pieces=parts)
    launch(phases.SAMPLE, nanoseconds=phases.SAMPLING_NANOSECONDS, pieces=parts)
    launch(phases.DEAL, ceil_div(length, phases.TILE))
    if selects:
        launch(phases.SELECT)
        return
    last = parts.bit_length() - 1
    for level in range(1, last):
        span, pieces = MOST_PARTS >> level, 2 ** (last - level)
        if 2 * 2**level > threads:
            launch(phases.SPLIT, 2**level, span, length // 3)
        else:
            launch(phases.SPLIT_PIECE, 2**last, span, length // 3, pieces)
            launch(phases.SWAP, 2**last, span, length // 6, pieces)
    launch(phases.SORT, 2**last, MOST_PARTS >> last, length * (length >> last).bit_length() // 6)
    if plan.restore_zeros:
        launch(phases.RESTORE_ZEROS, nanoseconds=length // 8)


def counting(plan: tasks.Plan, row: tasks.Arguments, threads: int) -> None:
    length, bins = plan.lengths[tasks.INPUT], 256 ** plan.itemsizes[tasks.INPUT]
    workers, tiles = min(threads, length // (4 * bins)), ceil_div(length, phases.TILE)
    counts = new([workers, bins], INT64)
    launch = _launcher(phases.run_counting_phase, plan, row._replace(scratch=counts))
    launch(phases.CLEAR, workers, most_workers=1)
    launch(phases.COUNT, tiles, most_workers=workers)
    launch(phases.ACCUMULATE, span=workers)
    if row.quantiles is not None:  # of these dtypes, they are picked and never blended
        launch(phases.PICK)
        return
    launch(phases.REPEAT, tiles, most_workers=workers)
    if plan.restore_zeros:
        launch(phases.RESTORE_ZEROS)
