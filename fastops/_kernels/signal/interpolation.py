"""Linear interpolation in a table, by the steps of `np.interp`.

Each value's interval is first guessed as if the knots were evenly spaced. Once that fails, batches
bisect the knots between their own extremes, which are few if the values come in order.
"""

from typing import Annotated, NamedTuple

from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.intmath import ceil_div
from fastops._plan import grid
from fastops._simd.lang import target
from fastops._simd.lang.flow import Variable, patch, repeat_while, steps, when
from fastops._simd.lang.lanes import (
    Lanes,
    any_lane,
    at_least,
    at_most,
    clamp,
    concatenate,
    constant,
    isnan,
    where,
)
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Address, Float, Int

_BLOCK, _BLOCK_NANOSECONDS = 2048, 5000
_BATCH = 128


class _Arguments(NamedTuple):
    result: Annotated[Address, dt.FLOAT64]
    values: Annotated[Address, dt.FLOAT64]
    knots: Annotated[Address, dt.FLOAT64]
    heights: Annotated[Address, dt.FLOAT64]
    size: Int
    intervals: Int
    left: Float
    right: Float


class _Batch:
    """Some values, each with the number of an interval."""

    def __init__(self, arguments: _Arguments) -> None:
        self.arguments, self.width = arguments, target.vector_width(dt.FLOAT64)
        self.low, self.high = arguments.knots[0], arguments.knots[arguments.intervals]
        self.last_height = arguments.heights[arguments.intervals]
        self.inside = Pointer.on_stack(dt.FLOAT64, _BATCH)  # the values, clamped to the knots
        self.numbers = Pointer.on_stack(dt.INT64, _BATCH)

    def load(self, first: Lanes, count: Lanes) -> None:
        self.first, self.count = first, count
        for at in steps(0, count, self.width):
            x = self._values(at)
            (self.inside + at).store(where(x > self.low, at_most(x, self.high), self.low))

    def _values(self, at: Lanes) -> Lanes:
        return (self.arguments.values + self.first + at).load_some(self.count - at, self.width)

    def guess(self) -> None:
        intervals = self.arguments.intervals
        scale = intervals.to(dt.FLOAT64) / (self.high - self.low)
        for at in steps(0, self.count, self.width):
            number = (((self.inside + at).load(self.width) - self.low) * scale).to(dt.INT64)
            (self.numbers + at).store(clamp(number, 0, intervals - 1))

    def _interval_of(self, x: Lanes) -> Lanes:
        number, left = Variable(constant(0, dt.INT64)), Variable(self.arguments.intervals)
        with repeat_while(lambda: left.value > 1):
            half = left.value >> 1
            number.value += where(self.arguments.knots[number.value + half] <= x, half, 0)
            left.value -= half
        return number.value

    def bisect(self) -> None:
        width, knots = self.width, self.arguments.knots
        least, most = (Variable(self.inside.load(width)) for _ in range(2))
        for at in steps(width, self.count, width):
            x = (self.inside + at).load(width)
            least.value, most.value = at_most(least.value, x), at_least(most.value, x)
        low, high = least.value, most.value
        while low.width > 1:
            low, high = at_most(low[0::2], low[1::2]), at_least(high[0::2], high[1::2])
        start = self._interval_of(low)
        for at in steps(0, self.count, width):
            (self.numbers + at).store(start.spread(width))
        left = Variable(self._interval_of(high) - start + 1)
        with repeat_while(lambda: left.value > 1):
            half = left.value >> 1
            for at in steps(0, self.count, width):
                probes = concatenate([knots[self.numbers[at + k] + half] for k in range(width)])
                step = where(probes <= (self.inside + at).load(width), half, 0)
                (self.numbers + at).store((self.numbers + at).load(width) + step)
            left.value -= half

    def interpolate(self) -> Lanes:
        """Write the results, and say whether any value lay outside its interval."""
        arguments, width = self.arguments, self.width
        missed = Variable(constant(False, dt.BOOL, width))
        for at in steps(0, self.count, width):
            numbers = [self.numbers[at + k] for k in range(width)]
            xs, ys = (
                concatenate([(table + number).load(2) for number in numbers])
                for table in (arguments.knots, arguments.heights)
            )
            x, given = (self.inside + at).load(width), self._values(at)
            missed.value |= (x < xs[0::2]) | ((x >= xs[1::2]) & (x < self.high))
            y = _on_line(x, xs[0::2], xs[1::2], ys[0::2], ys[1::2])
            y = where(x == self.high, self.last_height, y)
            y = where(given < self.low, arguments.left, y)
            y = where(given > self.high, arguments.right, where(isnan(given), given, y))
            (arguments.result + self.first + at).store_some(self.count - at, y)
        return any_lane(missed.value)


def _on_line(x: Lanes, x0: Lanes, x1: Lanes, y0: Lanes, y1: Lanes) -> Lanes:
    slope = (y1 - y0) / (x1 - x0)

    def from_the_other_end() -> Lanes:
        y = slope * (x - x1) + y1
        return where(isnan(y) & (y0 == y1), y0, y)

    y = slope * (x - x0) + y0
    return where(x == x0, y0, patch(y, isnan(y), from_the_other_end))


@grid.task
def _interpolate(plan: None, arguments: _Arguments, block: Lanes, worker: Lanes) -> None:
    batch, is_uneven = _Batch(arguments), Variable(constant(False, dt.BOOL))
    stop = at_most((block + 1) * _BLOCK, arguments.size)
    for first in steps(block * _BLOCK, stop, _BATCH):
        batch.load(first, at_most(stop - first, _BATCH))
        with when(~is_uneven.value):
            batch.guess()
            is_uneven.value = batch.interpolate()
        with when(is_uneven.value):
            batch.bisect()
            batch.interpolate()


def interpolated(
    values: ndarray, knots: ndarray, heights: ndarray, left: float, right: float
) -> ndarray:
    """All are contiguous float64. The two or more knots are finite and sorted."""
    result, size = grid.empty(values.shape, dt.FLOAT64), values.size
    arguments = _Arguments(result, values, knots, heights, size, len(knots) - 1, left, right)
    grid.unplanned(_interpolate(), ceil_div(size, _BLOCK), _BLOCK_NANOSECONDS).run(arguments)
    return result
