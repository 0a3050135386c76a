"""The runs of equal items in an array. An item is a row of elements; NaN equals nothing."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy import ndarray

from fastops._core.dtypes import BOOL, INT64, DType
from fastops._core.intmath import ceil_div
from fastops._kernels.sort.partition import count_of, mask_bits
from fastops._plan import grid
from fastops._simd.lang.flow import Variable, choose, repeat_while, steps, when
from fastops._simd.lang.lanes import Lanes, at_least, at_most, constant, lane_numbers, where
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Address, Int

BLOCK = 16384  # items
_LANES = 16


class _Arguments(NamedTuple):
    items: Address
    length: Int
    width: Int  # elements in an item
    totals: Annotated[Address, INT64]  # of the runs that start in each block, later running totals
    firsts: Address = None
    order: Annotated[Address, INT64] = None
    inverse: Annotated[Address, INT64] = None
    counts: Annotated[Address, INT64] = None


def runs(
    items: ndarray, order: ndarray | None, with_counts: bool, with_inverse: bool = False
) -> tuple[ndarray, Any, Any]:
    """Each run's first item, each item's run before it was put in `order`, and the counts.

    `items` is C-contiguous and has elements. Items that were never moved have no `order`, and ask
    for their runs by `with_inverse`.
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
    inverse = grid.empty((length,), INT64) if with_inverse or order is not None else None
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
    lanes = _LANES if scalar_items else 1

    def starts_from(index: Lanes, limit: Lanes) -> Lanes:
        """A bit for each of the next `lanes` items below `limit` that starts a run."""
        is_first = (index == 0).to(INT64)  # and has none before it to be compared with
        item = items + at_most(index + is_first, length - 1) * width
        before = items + (index + is_first - 1) * width
        if scalar_items:
            left = at_least(limit - index - is_first, 1)
            bits = mask_bits(item.load_some(left, lanes) != before.load_some(left, lanes))
        else:
            differs = Variable(constant(False, BOOL))
            for column in steps(0, width):
                differs.value |= item[column] != before[column]
            bits = differs.value.to(INT64)
        return ((bits << is_first) | is_first) & ((1 << at_most(limit - index, lanes)) - 1)

    def end_of_last_run() -> Lanes:
        index, end = Variable(stop), Variable(length)
        with repeat_while(
            lambda: (
                (index.value + BLOCK < length)
                & (totals[at_most(index.value, length - 1) // BLOCK] == totals[block])
            )
        ):
            index.value += BLOCK
        with repeat_while(lambda: index.value < end.value):
            bits = starts_from(index.value, length)
            end.value = where(bits != 0, index.value + _lowest(bits), length)
            index.value += lanes
        return end.value

    def count() -> None:
        total = Variable(constant(0, INT64))
        for index in steps(start, stop, lanes):
            total.value += count_of(starts_from(index, stop))
        totals[block] = total.value

    def write_inverse(index: Lanes, numbers: Lanes) -> None:
        def scattered() -> None:
            buffer = Pointer.on_stack(INT64, lanes)
            buffer.store(numbers)
            for lane in steps(0, at_most(stop - index, lanes)):
                inverse[order[index + lane]] = buffer[lane]

        in_place = order.address == 0
        choose(in_place, lambda: (inverse + index).store_some(stop - index, numbers), scattered)

    def write() -> None:
        """A block writes the first item and the count of each run that starts in it."""
        bits = np.dtype(f"u{dtype.itemsize}")
        source, firsts = Pointer(items.ir, bits), Pointer.at(arguments.firsts, bits)
        run = Variable(where(block > 0, totals[at_least(block - 1, 0)], 0))  # the next to start
        began = Variable(constant(-1, INT64))  # where the one before did, if in this block
        pending, place = Variable(constant(0, INT64)), lane_numbers(INT64, lanes)

        def has_room(more: int) -> Lanes:
            """Whether the count found so many more. Another thread may since have written."""
            return run.value + more <= totals[block]

        def end_run(index: Lanes) -> None:
            with when(with_counts & (began.value >= 0)):
                counts[run.value - 1] = index - began.value

        for index in steps(start, stop, lanes):
            with when(has_room(1)):
                pending.value = starts_from(index, stop)
            numbers = Variable((run.value - 1).spread(lanes))
            if scalar_items:
                with when(
                    (pending.value == (1 << lanes) - 1) & has_room(lanes)
                ):  # all are distinct
                    end_run(index)
                    (firsts + run.value).store((source + index).load(lanes))
                    with when(with_counts):
                        (counts + run.value).store(constant(1, INT64, lanes))
                    numbers.value, began.value = run.value + place, index + lanes - 1
                    run.value, pending.value = run.value + lanes, constant(0, INT64)
            with repeat_while(lambda: (pending.value != 0) & has_room(1)):
                lane = _lowest(pending.value)
                end_run(index + lane)
                for column in steps(0, width):
                    firsts[run.value * width + column] = source[(index + lane) * width + column]
                numbers.value = where(place >= lane, run.value, numbers.value)
                run.value, began.value = run.value + 1, index + lane
                pending.value &= pending.value - 1
            with when(with_inverse):
                write_inverse(index, numbers.value)
        with when(with_counts & (began.value >= 0)):
            end_run(end_of_last_run())

    choose(arguments.firsts != 0, write, count)


def _lowest(bits: Lanes) -> Lanes:
    """The position of the lowest set bit."""
    return count_of(~bits & (bits - 1))
