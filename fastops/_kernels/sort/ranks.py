"""Row tasks, as in `tasks.py`, that pick one element of a row: by its rank, or by its count."""

from typing import Any

from fastops._jit.native import helper
from fastops._jit.pointers import call, words_at
from fastops._kernels.sort.key_loops import HAS_NAN, ROW_BYTES
from fastops._kernels.sort.partition import key_at, partition, sort
from fastops._kernels.sort.picks import MEDIAN_OF_NUMBERS
from fastops._kernels.sort.tasks import key_of_rank, plan_at, row_at
from fastops._plan.grid import plan_of


@helper
def _write(plan: Any, rows: int, keys: int, key: int, skipped: int) -> None:
    """The results are the element with this key that follows `skipped` others, and its index."""
    words_at(keys)[0] = call(plan.find, rows, key, skipped)
    call(plan.unpack, rows, keys, rows + ROW_BYTES)


def ranked(work: int, rows: int, keys: int) -> int:
    """For a fixed rank, or `MEDIAN_OF_NUMBERS`."""
    plan, count = plan_at(plan_of(work)), row_at(rows).length
    flags, rank = call(plan.column_minima, rows, keys, count), plan.medians
    if rank == MEDIAN_OF_NUMBERS:
        if flags & HAS_NAN:
            count = max(partition(plan.keys, keys, 0, count, plan.tied_nan), 1)
        rank = (count - 1) // 2
    key, skipped = key_of_rank(plan, keys, count, rank)
    _write(plan, rows, keys, key, skipped)
    return 0


def mode(work: int, rows: int, keys: int) -> int:
    plan, length = plan_at(plan_of(work)), row_at(rows).length
    call(plan.column_minima, rows, keys, length)
    sort(plan.keys, keys, 0, length)
    best, most = key_at(plan.keys, keys, 0), 1
    for at in range(1, length):
        key = key_at(plan.keys, keys, at)
        if key == key_at(plan.keys, keys, at - most):  # its run is the longest so far
            best, most = key, most + 1
    _write(plan, rows, keys, best, most - 1)
    return 0


TASKS = ranked, mode
