"""Tiles: stretches of several series side by side in scratch memory, as float64.

A row is one time, and a lane is one *strand*: a segment of a series, behind the `window` elements
that precede it. Kernels see only tiles, so they serve every dtype and layout.
"""

import dataclasses
import functools
from typing import Annotated, NamedTuple

import numpy as np

from fastops._core.dtypes import BOOL, FLOAT64, INT64, DType
from fastops._kernels.common.strided_copy import transposed
from fastops._simd.lang import records
from fastops._simd.lang.flow import choose, steps, when
from fastops._simd.lang.lanes import (
    Lanes,
    any_lane,
    at_least,
    at_most,
    clamp,
    constant,
    lane_numbers,
    opaque,
    where,
)
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Address, Float, Int

SPARE_ROWS = 8  # after a tile, which a kernel may read and write


class Job(NamedTuple):
    """What a kernel gets. It leaves the result for row `window + i` in row `i` of `first`."""

    first: Annotated[Address, FLOAT64]
    second: Annotated[Address, FLOAT64]  # of a statistic of pairs
    scratch: Annotated[Address, FLOAT64]
    window: Int
    outputs: Int
    min_count: Float
    setting: Float  # `ddof`, or the quantile
    period: Int  # if a strand is whole series, one after another: their length. Otherwise 0.
    wanted: Annotated[Address, INT64]  # for each array, an address to prefetch and its step by row
    # The rest is for `pieces`.
    span: Int  # the true window
    times: Annotated[Address, INT64]  # at which each strand starts
    parts: Annotated[Address, FLOAT64]
    columns: Int


@dataclasses.dataclass(frozen=True)
class Rows:
    """Vectors that lie one after another."""

    start: Pointer
    width: int

    def __getitem__(self, row: Lanes) -> Lanes:
        return (self.start + row * self.width).load_raw(self.width)

    def __setitem__(self, row: Lanes, value: Lanes) -> None:
        (self.start + row * self.width).store_raw(value)


class Transfer(NamedTuple):
    """A copy between an array and a tile. Steps are in bytes."""

    tile: Annotated[Address, FLOAT64]
    addresses: Annotated[Address, INT64]  # of each strand's segment
    times: Annotated[Address, INT64]  # at which each segment starts
    lead: Int  # rows before the segment
    rows: Int
    step: Int
    length: Int  # of a series
    ahead: Int  # to the memory that a later tile will want


class _Copy:
    """Each lane's rows from `low` to `high` lie within its series. The others are read as NaN."""

    def __init__(self, transfer: Transfer, dtype: DType, width: int, inward: bool) -> None:
        self.transfer, self.dtype, self.width, self.inward = transfer, dtype, width, inward
        self.tile, self.missing = Rows(transfer.tile, width), constant(np.nan, FLOAT64, width)
        origins = transfer.times.load_raw(width) - transfer.lead
        self.corners = transfer.addresses.load_raw(width) - transfer.lead * transfer.step
        self.low = clamp(-origins, 0, transfer.rows)
        self.high = clamp(transfer.length - origins, self.low, transfer.rows)

    def run(self) -> None:
        size, width = self.dtype.itemsize, self.width
        apart = self.corners != self.corners[0] + lane_numbers(INT64, width) * size
        ragged = (self.low != self.low[0]) | (self.high != self.high[0])
        if width == 1:
            return self._by_rows()
        choose(
            any_lane(apart | ragged),
            lambda: choose(self.transfer.step == size, self._by_squares, self._by_elements),
            self._by_rows,
        )

    def _blank(self, start: Lanes | int, stop: Lanes) -> None:
        if self.inward:
            for row in steps(start, stop):
                self.tile[row] = self.missing

    def _read(self, place: Pointer, width: int) -> Lanes:
        values = place.load(width)
        assert isinstance(values, Lanes)
        return values.to(FLOAT64)

    def _at(self, corner: Lanes, offset: Lanes) -> Pointer:
        place = Pointer.at(corner + offset, self.dtype)
        place.plus_bytes(self.transfer.ahead).prefetch()
        return place

    def _by_rows(self) -> None:
        """The lanes are neighbours in memory."""
        self._blank(0, self.low[0])
        for row in steps(self.low[0], self.high[0]):
            place = self._at(self.corners[0], row * self.transfer.step)
            if self.inward:
                self.tile[row] = self._read(place, self.width)
            else:
                place.store(self.tile[row])
        self._blank(self.high[0], self.transfer.rows)

    def _by_squares(self) -> None:
        """Each series is contiguous."""
        width = self.width
        first = functools.reduce(at_least, (self.low[lane] for lane in range(width)))
        last = functools.reduce(at_most, (self.high[lane] for lane in range(width))) - width
        for row in steps(0, self.transfer.rows, width):
            inner, edge = (functools.partial(self._square, row, each) for each in (True, False))
            choose((row >= first) & (row <= last), inner, edge, likely=True)
        head_end = clamp((self.low + (width - 1)) & -width, self.low, self.high)
        self._singly(self.low, head_end)
        self._singly(clamp(self.high & -width, head_end, self.high), self.high)

    def _square(self, row: Lanes, is_inner: bool) -> None:
        """Copy those of its lines that lie wholly within their series."""
        width, lanes = self.width, range(self.width)
        places = [self._at(self.corners[lane], row * self.dtype.itemsize) for lane in lanes]
        fits = [
            constant(True, BOOL)
            if is_inner
            else (row >= self.low[k]) & (row <= self.high[k] - width)
            for k in lanes
        ]
        if self.inward:
            reads = (functools.partial(self._read, place, width) for place in places)
            lines = list(map(choose, fits, reads, [lambda: self.missing] * width))
            for line, values in enumerate(transposed(lines)):
                self.tile[row + line] = values
        else:
            for lane, values in enumerate(transposed([self.tile[row + line] for line in lanes])):
                with when(fits[lane]):
                    places[lane].store(values)

    def _by_elements(self) -> None:
        self._blank(0, self.transfer.rows)
        self._singly(self.low, self.high)

    def _singly(self, starts: Lanes, stops: Lanes) -> None:
        lists = [Pointer.on_stack(INT64, self.width) for _ in range(3)]
        for words, values in zip(lists, (self.corners, starts, stops), strict=True):
            words.store_raw(values)
        for lane in steps(0, self.width):
            corner, start, stop = ((words + lane).load_raw(1) for words in lists)
            for row in steps(start, stop):
                place = Pointer.at(corner + row * self.transfer.step, self.dtype)
                cell = self.transfer.tile + (row * self.width + lane)
                if self.inward:
                    cell.store_raw(self._read(place, 1))
                else:
                    place.store(cell.load_raw(1))


@functools.cache
def copy_kernel(dtype: DType, width: int, inward: bool) -> int:
    """A kernel of a `Transfer`."""
    return records.compile_for(Transfer, lambda record: _Copy(record, dtype, width, inward).run())


def if_enough(job: Job, count: Lanes, value: Lanes) -> Lanes:
    return where(count >= job.min_count, value, np.nan)


def only_if(mask: Lanes, x: Lanes) -> Lanes:
    """`x` or 0. LLVM would make a branch of a scalar `where`, which gaps in the data mispredict."""
    if mask.width == 1:
        return (x.bits & opaque(-mask.to(INT64))).view(FLOAT64)
    return where(mask, x, 0)


def one_if(mask: Lanes) -> Lanes:
    return only_if(mask, constant(1, FLOAT64))
