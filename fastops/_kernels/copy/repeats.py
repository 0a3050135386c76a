"""Repeating each slice along an axis its own number of times."""

import math
from typing import Annotated, NamedTuple

from numpy import ndarray

from fastops._core.dtypes import INT64, UINT8
from fastops._core.intmath import ceil_div
from fastops._kernels.copy.regions import BLOCK_BYTES, BYTES_PER_NANOSECOND
from fastops._kernels.copy.runs import reader, write_run
from fastops._plan import grid
from fastops._simd.lang.flow import Variable, choose, repeat_while, steps, when
from fastops._simd.lang.lanes import Lanes, at_most, constant, shuffle, where
from fastops._simd.lang.memory import CACHE_LINE, Pointer
from fastops._simd.lang.records import Address, Int

_SPREAD_SIZES = (1, 2, 4, 8, 16)  # bytes in a slice that is repeated inside a vector


class _Counts(NamedTuple):
    counts: Annotated[Address, INT64]
    ends: Annotated[Address, INT64]
    length: Int


class _Slices(NamedTuple):
    target: Annotated[Address, UINT8]
    source: Annotated[Address, UINT8]
    ends: Annotated[Address, INT64]
    length: Int  # of `ends`
    size: Int  # of a slice, in bytes
    slices: Int  # in the target
    per_block: Int


def running_totals(counts: ndarray) -> ndarray | None:
    """Of contiguous int64 counts, or None if one is negative or their sum overflows.

    They are in memory of our own, so that what was checked is what `repeat_slices` reads.
    """
    ends = grid.empty(counts.shape, INT64)
    whole = grid.Grid(_add_up().address, 1, 0.5 * len(counts))
    return None if whole.run(_Counts(counts=counts, ends=ends, length=len(counts))) else ends


@grid.task
def _add_up(plan: None, arguments: _Counts, block: Lanes, worker: Lanes) -> Lanes:
    total, signs = (Variable(constant(0, INT64)) for _ in range(2))
    for at in steps(0, arguments.length):
        count = arguments.counts[at]
        arguments.ends[at] = total.value = total.value + count
        signs.value |= count | total.value
    return (signs.value < 0).to(INT64)


def repeat_slices(target: ndarray, source: ndarray, ends: ndarray, axis: int) -> None:
    """Both arrays are in C order. `ends` holds the `running_totals` of the repeats."""
    if target.size:
        size = math.prod(target.shape[axis + 1 :]) * target.itemsize
        slices, per_block = target.nbytes // size, ceil_div(BLOCK_BYTES, size)
        nanoseconds = target.nbytes / BYTES_PER_NANOSECOND + 2 * source.nbytes // size
        task = _repeat(size if size in _SPREAD_SIZES else 0).address
        sizes = {"length": len(ends), "size": size, "slices": slices, "per_block": per_block}
        arguments = _Slices(target=target, source=source, ends=ends, **sizes)
        grid.Grid(task, ceil_div(slices, per_block), nanoseconds).run(arguments)


@grid.task
def _repeat(plan: None, arguments: _Slices, block: Lanes, worker: Lanes, spread_size: int) -> None:
    target, source, ends = arguments.target, arguments.source, arguments.ends
    count, size = arguments.length, arguments.size
    total, first = ends[count - 1], block * arguments.per_block
    last = at_most(first + arguments.per_block, arguments.slices)
    at, outer = Variable(first), Variable(first // total)
    index = Variable(_first_above(ends, count, first % total))
    with repeat_while(lambda: at.value < last):
        end = at_most(outer.value * total + ends[index.value], last)
        origin = source + (outer.value * count + index.value) * size

        def one_by_one() -> None:
            for each in steps(at.value, end):
                write_run(target + each * size, size, reader(origin))

        def by_vectors() -> None:
            """Overshoot, to spare a branch on the count. The next slices put that right."""
            order = list(range(spread_size)) * (CACHE_LINE // spread_size)
            line = shuffle(order, origin.load_raw(spread_size))
            (target + at.value * size).store_raw(line)
            for offset in steps(at.value * size + CACHE_LINE, end * size, CACHE_LINE):
                (target + offset).store_raw(line)

        if spread_size:
            choose((last - end) * size >= CACHE_LINE, by_vectors, one_by_one)
        else:
            one_by_one()
        at.value, index.value = end, index.value + 1
        with when(index.value == count, likely=False):
            outer.value, index.value = outer.value + 1, 0


def _first_above(ends: Pointer, count: Lanes, value: Lanes) -> Lanes:
    low, high = Variable(constant(0, INT64)), Variable(count - 1)
    with repeat_while(lambda: low.value < high.value):
        middle = (low.value + high.value) >> 1
        above = ends[middle] > value
        low.value, high.value = (
            where(above, low.value, middle + 1),
            where(above, middle, high.value),
        )
    return low.value
