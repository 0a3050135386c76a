"""The runs of equal items in a sorted array. An item is a row of elements; NaN equals nothing."""

import functools
from typing import Any

import numpy as np
from numpy import ndarray

from fastops._core.dtypes import BOOL, INT64, DType
from fastops._core.intmath import ceil_div
from fastops._plan import grid
from fastops._simd.lang.flow import Variable, choose, repeat_while, steps, when
from fastops._simd.lang.kernel import compile_kernel
from fastops._simd.lang.lanes import Lanes, at_most, constant, where
from fastops._simd.lang.memory import Pointer

BLOCK = 16384  # items


def runs(items: ndarray, order: ndarray | None, with_counts: bool) -> tuple[ndarray, Any, Any]:
    """Each run's first item, each item's run before it was put in `order`, and the counts.

    `items` is C-contiguous and has elements.
    """
    length, width = len(items), items.size // len(items)
    blocks = ceil_div(length, BLOCK)
    tasks = grid.Grid(_task(items.dtype, width == 1), blocks, items.size)
    totals = np.empty(blocks, INT64)
    tasks.run(items, length, width, totals, None, None, None, None)
    totals = totals.cumsum()
    count = int(totals[-1])
    firsts = grid.empty((count, *items.shape[1:]), items.dtype)
    inverse = None if order is None else grid.empty((length,), INT64)
    counts = grid.empty((count,), INT64) if with_counts else None
    tasks.run(items, length, width, totals, firsts, order, inverse, counts)
    return firsts, inverse, counts


@functools.cache
def _task(dtype: DType, scalar_items: bool) -> int:
    return compile_kernel(functools.partial(_run_block, dtype, scalar_items)).address


def _run_block(dtype: DType, scalar_items: bool, work: Lanes, block: Lanes, _: Lanes) -> None:
    """Without results, count the runs that start in the block. With them, write those runs."""
    arguments = grid.traced_plan_and_arguments(work)[1]
    items, length = Pointer.at(arguments[0], dtype), arguments[1]
    width = constant(1, INT64) if scalar_items else arguments[2]
    totals, order, inverse, counts = (Pointer.at(arguments[at], INT64) for at in (3, 5, 6, 7))
    with_results, with_inverse, with_counts = (arguments[at] != 0 for at in (4, 6, 7))
    start, stop = block * BLOCK, at_most((block + 1) * BLOCK, length)

    def starts_run(index: Lanes) -> Lanes:
        item, before = items + index * width, items + where(index > 0, index - 1, 0) * width
        differs = Variable(index == 0)
        for column in steps(0, width):
            differs.value |= item[column] != before[column]
        return differs.value

    def next_run(start: Lanes, limit: Lanes) -> Lanes:
        index, no = Variable(start), constant(False, BOOL)
        with repeat_while(
            lambda: choose(index.value < limit, lambda: ~starts_run(index.value), lambda: no)
        ):
            index.value += 1
        return index.value

    def count() -> None:
        total = Variable(constant(0, INT64))
        for index in steps(start, stop):
            total.value += starts_run(index).to(INT64)
        totals[block] = total.value

    def write() -> None:
        """Backwards, so that the last item written for a run is its first."""
        bits = np.dtype(f"u{dtype.itemsize}")
        source, firsts = Pointer(items.ir, bits), Pointer.at(arguments[4], bits)
        first = next_run(start, stop)
        with when(first < stop):
            last = next_run(stop, length) - 1
            run, seen = Variable(totals[block] - 1), Variable(constant(1, INT64))
            for back in steps(0, last - first + 1):
                index = last - back
                for column in steps(0, width):
                    firsts[run.value * width + column] = source[index * width + column]
                with when(with_inverse):
                    inverse[order[index]] = run.value
                with when(with_counts):
                    counts[run.value] = seen.value
                ends = starts_run(index).to(INT64)
                run.value -= ends
                seen.value = (seen.value & (ends - 1)) + 1

    choose(with_results, write, count)
