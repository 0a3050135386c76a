"""Listing indices: those of a band of a matrix, and those of combinations."""

import bisect
import functools
import math
from collections.abc import Iterator
from typing import Annotated, NamedTuple

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div
from fastops._kernels.copy import eager
from fastops._plan import grid
from fastops._plan.refs import AnyArray, Ref
from fastops._simd.lang import target
from fastops._simd.lang.flow import Variable, repeat_while, steps
from fastops._simd.lang.lanes import Lanes, at_least, at_most, lane_numbers
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Address, Int, Table

_BLOCK = 16384  # indices, on average
_MOST_BLOCKS = 64


class Band(NamedTuple):
    """The elements `[i, j]` of a matrix for which `low <= j - i < high`."""

    rows: int
    cols: int
    low: int
    high: int

    def elements_above(self, row: int) -> int:
        return self._left_of(self.high, row) - self._left_of(self.low, row)

    def _left_of(self, diagonal: int, rows: int) -> int:
        return self._staircase(diagonal + rows - 1) - self._staircase(diagonal - 1)

    def _staircase(self, last: int) -> int:
        """1 + 2 + ... + last, with no term over `cols`."""
        rising = min(max(last, 0), self.cols)
        return rising * (rising + 1) // 2 + max(last - rising, 0) * self.cols


class _BandPlan(NamedTuple):
    first_row: Int
    end_row: Int
    rows_per_block: Int
    cols: Int
    low: Int
    high: Int
    total: Int
    starts: Table  # of each block, in the result


class _BandArguments(NamedTuple):
    target: Address


@grid.task
def _band(
    plan: _BandPlan, arguments: _BandArguments, block: Lanes, worker: Lanes, dtype: DType
) -> None:
    width, first = target.register_bytes() // dtype.itemsize, block * plan.rows_per_block
    rows, at = Pointer.at(arguments.target, dtype), Variable(plan.starts[block])
    first += plan.first_row
    for row in steps(first, at_most(first + plan.rows_per_block, plan.end_row)):
        start, stop = at_least(row + plan.low, 0), at_most(row + plan.high, plan.cols)
        for col in steps(start, stop, width):
            place = rows + (at.value + col - start)
            place.store_some(stop - col, row.to(dtype).spread(width))
            (place + plan.total).store_some(stop - col, lane_numbers(dtype, width) + col.to(dtype))
        at.value += stop - start


@functools.lru_cache(maxsize=256)  # for the calls that have no plan
def _band_grid(band: Band, dtype: DType) -> grid.Grid:
    first, end = max(1 - band.high, 0), min(band.cols - band.low, band.rows)  # no row is empty
    total = band.elements_above(end)
    share = ceil_div(end - first, min(ceil_div(total, _BLOCK), _MOST_BLOCKS))
    starts = [band.elements_above(row) for row in range(first, end, share)]
    plan = _BandPlan(first, end, share, band.cols, band.low, band.high, total, starts)
    return grid.Grid(_band(dtype).address, len(starts), 0.5 * total, plan)


def list_band(result: AnyArray, band: Band) -> None:
    """For `eager.write`: the elements' rows and then their columns, into contiguous memory."""
    eager.start(_band_grid(band, result.dtype), _BandArguments(result))


_FEWEST_ROWS = 16384  # in a block, since Python finds its first


class _Choices(NamedTuple):
    rows: Int
    length: Int
    items: Int
    gap: Int  # the least difference between neighbours in a row
    rows_per_block: Int
    starts: Table  # the first row of each block


class _ChoiceArguments(NamedTuple):
    result: Annotated[Address, dt.INT64]


@grid.task
def _combinations(plan: _Choices, arguments: _ChoiceArguments, block: Lanes, worker: Lanes) -> None:
    """Each row is the one before, with the last index that can still rise raised."""
    rows, length, items, gap, share, starts = plan
    result = arguments.result + block * share * length
    for k in steps(0, length):
        result[k] = starts[block * length + k]
    for row in steps(1, at_most(share, rows - block * share)):
        before, now, room = result + (row - 1) * length, result + row * length, Variable(length - 1)
        highest_first = items - 1 - (length - 1) * gap
        with repeat_while(lambda: before[room.value] == highest_first + room.value * gap):  # noqa: B023
            room.value -= 1
        raised = before[room.value] + 1
        for k in steps(0, room.value):
            now[k] = before[k]
        for k in steps(room.value, length):
            now[k] = raised + (k - room.value) * gap


def list_combinations(result: Ref, items: int, with_replacement: bool) -> None:
    """A step's plan function. `result` is contiguous int64, with a row for each combination."""
    rows, length = result.shape
    gap, share = int(not with_replacement), max(ceil_div(rows, _MOST_BLOCKS), _FEWEST_ROWS)
    spread = items + (1 - gap) * (length - 1)  # adding k to the kth index makes repeats distinct
    starts = [
        index - (1 - gap) * k
        for row in range(0, rows, share)
        for k, index in enumerate(_combination(row, spread, length))
    ]
    plan = _Choices(rows, length, items, gap, rows_per_block=share, starts=starts)
    blocks = grid.Grid(_combinations().address, ceil_div(rows, share), result.size, plan)
    blocks.launch(_ChoiceArguments(result))


def _combination(row: int, items: int, length: int) -> Iterator[int]:
    """This row of those without repeats. The count of later rows is a sum of binomials."""
    later = math.comb(items, length) - 1 - row
    for k in range(length, 0, -1):
        tops = range(k - 1, k + items - length)
        top = tops[bisect.bisect_right(tops, later, key=functools.partial(_choose, k)) - 1]
        later -= math.comb(top, k)
        yield items - 1 - top


def _choose(k: int, n: int) -> int:
    return math.comb(n, k)
