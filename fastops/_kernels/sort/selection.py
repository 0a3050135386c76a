"""Planning the phases in which threads share the selection from a few long rows."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastops._core.dtypes import INT64, UINT8
from fastops._core.intmath import ceil_div, round_up
from fastops._jit import native
from fastops._kernels.common import axes
from fastops._kernels.common.axes import Axis
from fastops._kernels.sort import selection_tasks as phases
from fastops._kernels.sort import tasks
from fastops._kernels.sort.key_loops import PADDING
from fastops._kernels.sort.long_tasks import SAMPLING_NANOSECONDS, TILE
from fastops._plan import grid
from fastops._plan.refs import Ref, new

SHORTEST = 1 << 18  # elements in a row
_MOST_PIECES = 512
# Nanoseconds for each element, and for each of the k that a piece lists.
_SIFTING, _READING, _LISTING = 0.4, 0.15, 10


def with_columns(plan: tasks.Plan, lengths: Sequence[int]) -> tasks.Plan:
    """The plan for `tasks.list_least` on rows of these lengths, with its `worker_bytes`."""
    k, shortest = plan.lengths[tasks.INDICES], min(lengths)
    columns = round_up(max(4 * k, shortest // 256), 32)
    columns = columns if 2 * columns <= shortest else shortest
    # Fewer than k columns hold keys below the bound, and the last, partial line may.
    capacity = max(min(k * (n // columns + 1) + n % columns, n) for n in lengths)
    size = max(plan.keys.key_bytes * columns, (capacity + 1) * INT64.itemsize)
    return plan._replace(columns=columns, capacity=capacity, worker_bytes=padded(size))


def padded(size: int) -> int:
    return round_up(size + PADDING, PADDING)


def _launcher(
    task: native.Native, plan: tasks.Plan, row: tasks.Arguments, rows: list[Axis], shared: Ref
) -> Callable[..., None]:
    arguments = phases.Arguments(row, row_axes=np.array(axes.table(rows), np.intp), shared=shared)
    count = math.prod(axis.extent for axis in rows)

    def launch(phase: int, each_row: float, pieces: int = 1, **more: Any) -> None:
        work = grid.Grid(native.address_of(task), count * pieces, count * each_row, plan)
        work.launch(arguments._replace(phase=phase, pieces=pieces, **more))

    return launch


def top_pieces(length: int, k: int, rows: int, threads: int) -> int:
    """How many pieces to give a row: no more than make the merge as long as one of them."""
    return min(2 * threads // rows, math.isqrt(int(length * 2 * _READING / (k * _LISTING))))


def top(plan: tasks.Plan, row: tasks.Arguments, rows: list[Axis], threads: int) -> None:
    length, k = plan.lengths[tasks.INPUT], plan.lengths[tasks.INDICES]
    count = math.prod(axis.extent for axis in rows)
    pieces = top_pieces(length, k, count, threads)
    plan = with_columns(plan, (length // pieces, ceil_div(length, pieces)))
    scratch, listed = new([count * pieces * plan.worker_bytes], UINT8), pieces * k
    shared = new([count * listed], INT64)
    launch = _launcher(phases.run_top_phase, plan, row._replace(scratch=scratch), rows, shared)
    launch(phases.LIST, 2 * _READING * length + _LISTING * listed, pieces)
    launch(phases.MERGE, _LISTING * listed, earlier_pieces=pieces)


def ranked(plan: tasks.Plan, row: tasks.Arguments, rows: list[Axis]) -> None:
    """For one element of each row and its index, or for quantiles, one after another."""
    (length, results, _), count = plan.lengths, math.prod(axis.extent for axis in rows)
    plan = plan._replace(
        encode=plan.column_minima or plan.encode,
        worker_bytes=padded(length * plan.keys.key_bytes),
    )
    row = row._replace(scratch=new([count * plan.worker_bytes], UINT8))
    shared = new([count * phases.SEARCH.itemsize], UINT8)
    launch = _launcher(phases.run_rank_phase, plan, row, rows, shared)
    for first in range(0, results, tasks.results_per_quantile(plan)):
        left = length
        while left > phases.SHORT_LIST:
            phase = phases.START if left == length else phases.NARROW
            launch(phase, SAMPLING_NANOSECONDS, first=first)
            launch(phases.SIFT, _SIFTING * left, _pieces(left))
            left = int(left * phases.SHRINKAGE)
        launch(phases.FINISH, _SIFTING * left, first=first)
    if plan.find:
        launch(phases.TALLY, _READING * length, pieces := _pieces(length))
        launch(phases.LOCATE, _READING * length / pieces, earlier_pieces=pieces)


def _pieces(length: int) -> int:
    return min(ceil_div(length, 4 * TILE), _MOST_PIECES)
