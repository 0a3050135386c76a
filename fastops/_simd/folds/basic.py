"""Folds: a reduction as a start, a step, a merge and a finish, on vectors."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from fastops._core import dtypes as dt
from fastops._simd.lang import target
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.lang.convert import convert
from fastops._simd.lang.flow import map_lanes, select
from fastops._simd.lang.fused_multiply import fma, multiply_add, two_sum
from fastops._simd.lang.lanes import (
    Lanes,
    at_least,
    at_most,
    constant,
    isfinite,
    isnan,
    maximum,
    minimum,
    opaque,
    sqrt,
    where,
)
from fastops._simd.math import cmath, exponential, logarithm, trigonometric
from fastops._simd.tuning import TUNING

State: TypeAlias = Any  # lanes, or tuples and complex numbers of them
MODERATE = 2.0**450  # up to here, and down to its inverse, float64 squares add up safely
RESCALE = 2.0**600  # brings the values beyond either end back in


class Fold:
    """Each lane folds elements of its own, a run at a time. Runs are then merged.

    Merges happen in an order that depends on the shape alone. Any state may still be empty.
    """

    # A shorter contiguous row is not worth a `collapse`: it is transposed to get its own lane.
    shortest_along = 17
    # Fewer interleaved outputs than this would waste too many lanes: they are transposed too.
    narrowest_bundle = 3
    longest_run = 4096  # elements. More in a lane would cost accuracy, or leave the cache
    is_all_the_work = False  # of its loop, whose elements take no arithmetic to make

    def __init__(self, dtype: dt.DType, settings: Sequence[Lanes] = ()) -> None:
        self.dtype = dtype  # of the elements, as they compute
        self.settings = settings  # float64 scalars

    def start(self, x: Number) -> State:
        """The state of an empty run. `x` is a sample of what it will see."""
        raise NotImplementedError

    def step(self, state: State, x: Number, position: Lanes) -> State:
        """Take in an element. `position` is an int32 that grows along the run."""
        return self.merge(state, x)

    def restart(self, state: State) -> State | None:
        """The start of a second pass over the run, which is in the cache now, if one is needed."""
        return None

    def seal(self, state: State, index_at: Callable[[Lanes], Lanes]) -> State:
        """End a run, in the form that `merge` takes. `index_at` turns positions into indices."""
        return state

    def merge(self, a: State, b: State) -> State:
        raise NotImplementedError

    def finish(self, state: State, count: Lanes) -> Number | tuple[Number, ...]:
        """The results. `count` is the number of elements, a float64 scalar."""
        return state

    def collapse(self, state: State) -> State:
        """Merge the lanes of a sealed state into one."""
        while (half := _width(state) // 2) > 0:
            low = map_lanes(lambda x: x[:half], state)
            state = self.merge(low, map_lanes(lambda x: x[half:], state))
        return state


def _width(state: State) -> int:
    return _width(state[0]) if isinstance(state, tuple) else state.width


def widened(x: Number) -> Number:
    """In 64 bits: float32 sums then need no compensation, and nothing overflows early."""
    if x.dtype in dt.INTEGRAL:
        return x.to(dt.INT64)
    return convert(x, dt.COMPLEX128 if isinstance(x, Complex) else dt.FLOAT64)


def _by_part(function: Callable[..., Any], *numbers: Number) -> Any:
    """Apply a real function, which may return a tuple, to both parts of complex numbers."""
    if not isinstance(numbers[0], Complex):
        return function(*numbers)
    real, imag = (function(*parts) for parts in zip(*numbers, strict=True))
    return map_lanes(Complex, real, imag)


class Sum(Fold):
    """float64 carries what its roundings lose in a second sum. Integers wrap in 64 bits."""

    longest_run = 32768

    def start(self, x: Number) -> State:
        if self.dtype in (dt.FLOAT64, dt.COMPLEX128):
            return x.like(0), x.like(0)
        short = self.dtype.itemsize <= 2  # a run of these fits 32 bits
        return ((x.to(dt.INT32) if short else widened(x)).like(0),)

    def step(self, state: State, x: Number, position: Lanes) -> State:
        if state[0].dtype == dt.INT32:
            return (state[0] + x.to(dt.INT32),)
        if len(state) == 1:
            return (_by_part(self._plus, state[0], widened(x)),)
        total, lost = _by_part(self._two_sum, state[0], x)
        return total, state[1] + lost

    def _plus(self, a: Lanes, b: Lanes, sign: int = 1) -> Lanes:
        """a + sign * b. On some CPUs the idle multipliers take a share."""
        if self.is_all_the_work and a.is_float and TUNING.adds_by_fma and target.has_fma():
            return fma(b, opaque(b.like(sign)), a)
        return a + b if sign > 0 else a - b

    def _two_sum(self, a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
        total = a + b
        return total, self._lost(a, b, total)

    def _lost(self, a: Lanes, b: Lanes, total: Lanes) -> Lanes:
        b_share = total - a
        return self._plus(a, self._plus(total, b_share, -1), -1) + self._plus(b, b_share, -1)

    def seal(self, state: State, index_at: Callable[[Lanes], Lanes]) -> State:
        return tuple(map(widened, state))

    def merge(self, a: State, b: State) -> State:
        if len(a) == 1:
            return (a[0] + b[0],)
        total, lost = _by_part(two_sum, a[0], b[0])
        return total, (a[1] + b[1]) + lost

    def finish(self, state: State, count: Lanes) -> Number:
        if len(state) == 1:
            return state[0]
        return _by_part(lambda total, lost: where(isfinite(lost), total + lost, total), *state)


class NanSum(Sum):
    def step(self, state: State, x: Number, position: Lanes) -> State:
        if self.dtype == dt.FLOAT64 and target.has_avx512():  # whose additions take a mask for free
            total = where(x == x, state[0] + x, state[0])
            return total, where(x == x, state[1] + self._lost(state[0], x, total), state[1])
        return super().step(state, select(x == x, x, x.like(0)), position)


class Mean(Sum):
    def finish(self, state: State, count: Lanes) -> Number:
        return super().finish(state, count) / count


class Count(Fold):
    """How many elements of a mask hold."""

    def start(self, x: Lanes) -> State:
        return constant(0, dt.INT16, x.width)

    def step(self, state: State, x: Lanes, position: Lanes) -> State:
        return state + x.to(dt.INT16)

    def seal(self, state: State, index_at: Callable[[Lanes], Lanes]) -> State:
        return state.to(dt.INT64)

    def merge(self, a: State, b: State) -> State:
        return a + b


def ignoring_nan(inner: type[Fold]) -> type[Fold]:
    """The fold over the elements that are not NaN, which its `finish` then counts."""

    class IgnoringNan(Fold):
        shortest_along = inner.shortest_along

        def __init__(self, dtype: dt.DType, settings: Sequence[Lanes] = ()) -> None:
            self.fold, self.count = inner(dtype, settings), Count(dt.BOOL)

        def start(self, x: Number) -> State:
            return self.fold.start(x), self.count.start(x == x)

        def step(self, state: State, x: Number, position: Lanes) -> State:
            stepped = select(x == x, self.fold.step(state[0], x, position), state[0])
            return stepped, self.count.step(state[1], x == x, position)

        def restart(self, state: State) -> State | None:
            again = self.fold.restart(state[0])
            return None if again is None else (again, state[1].like(0))

        def seal(self, state: State, index_at: Callable[[Lanes], Lanes]) -> State:
            return self.fold.seal(state[0], index_at), self.count.seal(state[1], index_at)

        def merge(self, a: State, b: State) -> State:
            return self.fold.merge(a[0], b[0]), a[1] + b[1]

        def finish(self, state: State, count: Lanes) -> Number:
            return self.fold.finish(state[0], state[1].to(dt.FLOAT64))

    return IgnoringNan


class Product(Fold):
    def start(self, x: Number) -> State:
        return widened(x).like(1)

    def step(self, state: State, x: Number, position: Lanes) -> State:
        return state * widened(x)

    def merge(self, a: State, b: State) -> State:
        return a * b


def extreme(dtype: dt.DType, highest: bool) -> float:
    if dtype in dt.FLOATING:
        return math.inf if highest else -math.inf
    if dtype == dt.BOOL:
        return highest
    return np.iinfo(dtype).max if highest else np.iinfo(dtype).min


class Max(Fold):
    """NaN wins. For bools, this is `any`."""

    highest = True

    def start(self, x: Lanes) -> State:
        return x.like(extreme(x.dtype, not self.highest))

    def merge(self, a: Lanes, b: Lanes) -> State:
        if a.dtype == dt.BOOL:
            return a | b if self.highest else a & b
        return maximum(a, b) if self.highest else minimum(a, b)


class Min(Max):
    highest = False


class ArgMax(Fold):
    """The value and index of the first maximum, or of the first NaN."""

    highest = True
    shortest_along = 64
    _NOWHERE = np.iinfo(np.int64).max

    def start(self, x: Lanes) -> State:
        return x.like(extreme(x.dtype, not self.highest)), constant(-1, dt.INT32, x.width)

    def _beats(self, challenger: Lanes, holder: Lanes) -> Lanes:
        no_better = challenger <= holder if self.highest else challenger >= holder
        return ~no_better & (holder == holder)

    def step(self, state: State, x: Lanes, position: Lanes) -> State:
        return self._best(state[0], x), where(self._beats(x, state[0]), position, state[1])

    def _best(self, holder: Lanes, challenger: Lanes) -> Lanes:
        """Not chosen by `_beats`, since each step would then wait for the mask of the last."""
        better = (at_least if self.highest else at_most)(holder, challenger)
        return where(isnan(challenger), challenger, opaque(better))

    def seal(self, state: State, index_at: Callable[[Lanes], Lanes]) -> State:
        return state[0], where(state[1] < 0, self._NOWHERE, index_at(state[1]))

    def merge(self, a: State, b: State) -> State:
        ties_earlier = ~self._beats(a[0], b[0]) & (b[1] < a[1])
        return select(self._beats(b[0], a[0]) | ties_earlier, b, a)

    def finish(self, state: State, count: Lanes) -> tuple[Lanes, Lanes]:
        """If nothing beat the start, all elements equal it."""
        return state[0], where(state[1] == self._NOWHERE, 0, state[1])


class ArgMin(ArgMax):
    highest = False


class Variance(Fold):
    """The variance and the mean. `settings[0]` is the correction.

    A run sums the distances from its first element, and their squares, so a large mean cancels
    before anything is rounded. float64 has no digits to spare should that element be an outlier,
    so it goes again from the run's mean. Sealed, a run is (count, origin, the mean's distance from
    it, the sum of squares about the mean), and runs merge by Chan's formula.
    """

    shortest_along = 192

    def start(self, x: Number) -> State:
        origin = map_lanes(lambda part: where(isfinite(part), part, 0), widened(x))
        count = constant(0, dt.FLOAT64, x.width)
        return count, origin, origin.like(0), self.no_squares(count)

    def no_squares(self, zero: Lanes) -> State:
        return zero

    def add_square(self, total: State, a: Number, b: Number) -> State:
        """total + the real part of a * conj(b)."""
        if isinstance(a, Complex):
            return fma(a.imag, b.imag, fma(a.real, b.real, total))
        return fma(a, b, total)

    def step(self, state: State, x: Number, position: Lanes) -> State:
        count, origin, total, squares = state
        distance = widened(x) - origin
        return count + 1, origin, total + distance, self.add_square(squares, distance, distance)

    def restart(self, state: State) -> State | None:
        if dt.real_dtype(self.dtype) == dt.FLOAT32:
            return None
        count, origin, total, _ = state
        return self.start(origin + total / at_least(count, 1))

    def seal(self, state: State, index_at: Callable[[Lanes], Lanes]) -> State:
        count, origin, total, squares = state
        offset = total * (1 / at_least(count, 1))
        squares = self.add_square(squares, total, -offset)
        return count, origin, offset, map_lanes(lambda x: at_least(x, 0), squares)

    def merge(self, a: State, b: State) -> State:
        count = a[0] + b[0]
        gap = (b[1] - a[1]) + (b[2] - a[2])
        share = b[0] / count
        move = gap * share
        extreme_move = b[2] + (b[1] * share - a[1] * share)  # keeps an infinite mean infinite
        offset = map_lanes(
            lambda step, x, y: x + where(isfinite(step), step, y), move, a[2], extreme_move
        )
        squares = self.add_square(map_lanes(operator.add, a[3], b[3]), gap * a[0], move)
        origin = a[1]
        if dt.real_dtype(self.dtype) == dt.FLOAT64:  # or each merge would round a large offset
            origin = map_lanes(lambda x, y: where(isfinite(x + y), x + y, x), a[1], offset)
            offset -= origin - a[1]
        both = count, origin, offset, squares
        return select(b[0] == 0, a, select(a[0] == 0, b, both))

    def finish(self, state: State, count: Lanes) -> tuple[Number, ...]:
        _, origin, offset, squares = state
        mean = map_lanes(lambda part: where(count == 0, math.nan, part), origin + offset)
        return squares / at_least(count - self.settings[0], 0), mean


class Deviation(Variance):
    def finish(self, state: State, count: Lanes) -> tuple[Number, ...]:
        variance, mean = super().finish(state, count)
        return sqrt(variance), mean


class LogSumExp(Fold):
    """(the peak so far, the sum of exp(x - peak)). One exponential serves either way round."""

    shortest_along = 192
    narrowest_bundle = 6

    def start(self, x: Number) -> State:
        return (x.real if isinstance(x, Complex) else x).like(-math.inf), x.like(0)

    def step(self, state: State, x: Number, position: Lanes) -> State:
        if isinstance(x, Complex):
            return self.merge(state, (x.real, Complex(*trigonometric.sincos(x.imag)[::-1])))
        return self.merge(state, (x, x.like(1)))

    def seal(self, state: State, index_at: Callable[[Lanes], Lanes]) -> State:
        return state[0], widened(state[1])

    def merge(self, a: State, b: State) -> State:
        gap = where(a[0] == b[0], 0, -abs(a[0] - b[0]))  # equal infinities would give NaN
        ratio = exponential.exp(gap).to(dt.real_dtype(a[1].dtype))
        (peak, major), (_, minor) = select(b[0] > a[0], (b, a), (a, b))
        return peak, multiply_add(minor, ratio, major)

    def finish(self, state: State, count: Lanes) -> Number:
        log = cmath.log if isinstance(state[1], Complex) else logarithm.log
        return log(state[1]) + state[0].to(dt.FLOAT64)
