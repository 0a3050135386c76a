"""The runs of equal items in a sorted array. An item is a row of elements; NaN equals nothing."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy import ndarray

from fastops._core.dtypes import BOOL, INT64, DType
from fastops._core.intmath import ceil_div
from fastops._plan import grid
from fastops._simd.lang.flow import Variable, choose, repeat_while, steps, when
from fastops._simd.lang.lanes import Lanes, at_most, constant, where
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Address, Int

BLOCK = 16384  # items


class _Arguments(NamedTuple):
    items: Address
    length: Int
    width: Int  # elements in an item
    totals: Annotated[Address, INT64]  # of the runs that start in each block, later running totals
    firsts: Address = None
    order: Annotated[Address, INT64] = None
    inverse: Annotated[Address, INT64] = None
    counts: Annotated[Address, INT64] = None


def runs(items: ndarray, order: ndarray | None, with_counts: bool) -> tuple[ndarray, Any, Any]:
    """Each run's first item, each item's run before it was put in `order`, and the counts.

    `items` is C-contiguous and has elements.
    """
    length, width = len(items), items.size // len(items)
    blocks = ceil_div(length, BLOCK)
    tasks = grid.Grid(_run_block(items.dtype, width == 1).address, blocks, items.size)
    totals = np.empty(blocks, INT64)
    arguments = _Arguments(items=items, length=length, width=width, totals=totals)
    tasks.run(arguments)
    totals.cumsum(out=totals)
    count = int(totals[-1])
    firsts = grid.empty((count, *items.shape[1:]), items.dtype)
    inverse = None if order is None else grid.empty((length,), INT64)
    counts = grid.empty((count,), INT64) if with_counts else None
    tasks.run(arguments._replace(firsts=firsts, order=order, inverse=inverse, counts=counts))
    return firsts, inverse, counts


@grid.task
def _run_block(
    plan: None, arguments: _Arguments, block: Lanes, worker: Lanes, dtype: DType, scalar_items: bool
) -> None:
    """Without results, count the runs that start in the block. With them, write those runs."""
    items, length, totals = Pointer.at(arguments.items, dtype), arguments.length, arguments.totals
    width = constant(1, INT64) if scalar_items else arguments.width
    order, inverse, counts = arguments.order, arguments.inverse, arguments.counts
    with_inverse, with_counts = inverse.address != 0, counts.address != 0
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
        source, firsts = Pointer(items.ir, bits), Pointer.at(arguments.firsts, bits)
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

    choose(arguments.firsts != 0, write, count)
