"""Scans: folds that give a result after every element."""

import functools
import math
import operator
from typing import Any

from fastops._core import dtypes as dt
from fastops._simd.folds import basic as folds
from fastops._simd.folds.basic import Fold, State, widened
from fastops._simd.lang import target
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.lang.floats import scale2
from fastops._simd.lang.flow import leaves, map_lanes, select
from fastops._simd.lang.fused_multiply import fma
from fastops._simd.lang.lanes import Lanes, at_least, clamp, constant, isinf, isnan, where
from fastops._simd.math import cmath, exponential, logarithm

_OUT_OF_RANGE = 2000  # an exponent at which every significand overflows or vanishes
_HUGE = 2.0**960  # no array has enough smaller terms to overflow float64


class Scan(Fold):
    """A fold without runs: `step` and `merge` take the same states, and positions are int64.

    `step` sees elements in order. `merge` must not mind which of its states comes first. A state
    takes at most four steps before a `settle` or a `seal`.
    """

    in_order = False  # whether there is no `merge`, so that only separate lines share a vector
    narrowest_bundle = 2
    shortest_along = 32  # a shorter contiguous line is transposed rather than scanned along
    has_short_step = False  # whether `step` is small enough to unroll over a whole square

    def single(self, x: Number, position: Lanes) -> State:
        """The state of one element."""
        return self.step(self.start(x), x, position)

    @property
    def prefers_scalars(self) -> bool:
        """Whether a step for each element beats merging the lanes."""
        return False

    def is_moved_by(self, state: State, x: Number) -> Lanes | None:
        """The elements that would change the state, if few do and that is easy to tell."""
        return None

    @property
    def minds_order(self) -> bool:
        """Whether regrouping can overflow or make NaN, which then shows in `state[0]`."""
        return False

    def needs_order(self, x: Number) -> Lanes:
        """The rare elements that can cause this."""
        raise NotImplementedError

    def settle(self, state: State) -> State:
        """The same state, made fit for further steps and merges."""
        return state


class Sum(Scan, folds.Sum):
    shortest_along, has_short_step = 80, True

    def start(self, x: Number) -> State:
        return tuple(map(widened, super().start(x)))

    def single(self, x: Number, position: Lanes) -> State:
        return widened(x), *self.start(x)[1:]

    @property
    def minds_order(self) -> bool:
        return self.dtype in (dt.FLOAT64, dt.COMPLEX128)

    def needs_order(self, x: Number) -> Lanes:
        return functools.reduce(operator.or_, [abs(part) >= _HUGE for part in leaves(x)])


class IntegerProduct(Scan, folds.Product):
    def single(self, x: Number, position: Lanes) -> State:
        return widened(x)


class Product(Scan):
    """(m, k) for m * 2**k, which cannot overflow.

    In plain floats, a stretch of large factors that follows a zero would merge with it to NaN.
    """

    narrowest_bundle = 4
    shortest_along, has_short_step = 384, True

    @property
    def is_narrow(self) -> bool:
        return dt.real_dtype(self.dtype) == dt.FLOAT32

    def start(self, x: Number) -> State:
        return widened(x).like(1), constant(0, dt.FLOAT64, x.width)

    def single(self, x: Number, position: Lanes) -> State:
        """Four float32 factors cannot leave float64's range, so they are taken as they are."""
        return (widened(x), self.start(x)[1].like(-0.0)) if self.is_narrow else _normalised(x)

    @property
    def minds_order(self) -> bool:
        """Which parts of a complex infinity turn to NaN depends on what it meets first."""
        return self.dtype in dt.COMPLEX

    def needs_order(self, x: Complex) -> Lanes:
        return isinf(x.real) | isinf(x.imag)

    def seal(self, state: State, index_at: Any) -> State:
        return self.settle(state) if self.is_narrow else state

    def step(self, state: State, x: Number, position: Lanes) -> State:
        return self.merge(state, self.single(x, position))

    def merge(self, a: State, b: State) -> State:
        return a[0] * b[0], a[1] + b[1]

    def settle(self, state: State) -> State:
        m, k = _normalised(state[0])
        return m, state[1] + k

    def finish(self, state: State, count: Lanes) -> Number:
        if self.is_narrow:  # past 2**±1000, a float32 result is zero or infinite anyway
            power = (clamp(state[1], -1000, 1000) + (2.0**52 + 1023)).bits << 52
            return state[0] * power.view(dt.FLOAT64)
        k = clamp(state[1], -_OUT_OF_RANGE, _OUT_OF_RANGE)
        return map_lanes(lambda part: scale2(part, k), state[0])


def _normalised(x: Number) -> tuple[Number, Lanes]:
    """(m, k) with x = m * 2**k in float64. For a normal x, m is between 1 and 6 in size."""
    powers = [(part.bits & 0x7FF << 52).view(dt.FLOAT64) for part in leaves(x)]
    power = clamp(functools.reduce(at_least, powers), 2.0**-1022, 2.0**1022).view(dt.UINT64)
    field = (power >> 52 | 0x433 << 52).view(dt.FLOAT64)  # 2**52 + 1023 + k
    return x * ((2046 << 52) - power).view(dt.FLOAT64), field - (2.0**52 + 1023)


class Max(Scan, folds.Max):
    """The value and index of the last maximum, or of the last NaN."""

    def start(self, x: Lanes) -> State:
        return super().start(x), constant(-1, dt.INT64, x.width)

    def single(self, x: Lanes, position: Lanes) -> State:
        return x, position

    def _displaces(self, later: Lanes, earlier: Lanes) -> Lanes:
        return (later >= earlier if self.highest else later <= earlier) | isnan(later)

    @property
    def prefers_scalars(self) -> bool:
        return self.dtype in dt.INTEGRAL and not target.has_avx512()

    def is_moved_by(self, state: State, x: Lanes) -> Lanes:
        return self._displaces(x, state[0])

    def step(self, state: State, x: Lanes, position: Lanes) -> State:
        return select(self._displaces(x, state[0]), (x, position), state)

    def merge(self, a: Any, b: Any) -> State:
        b_wins = where(b[1] > a[1], self._displaces(b[0], a[0]), ~self._displaces(a[0], b[0]))
        return select(b_wins, b, a)


class Min(Max):
    highest = False


class LogSumExp(Scan):
    """(the peak so far, the sum of exp(x - peak) over the other elements), in float64.

    Each new peak rescales the sum, so on rising data float32's errors would pile up.
    """

    narrowest_bundle = 6

    def start(self, x: Lanes) -> State:
        return widened(x).like(-math.inf), widened(x).like(0)

    def single(self, x: Lanes, position: Lanes) -> State:
        return widened(x), widened(x).like(0)

    def step(self, state: State, x: Lanes, position: Lanes) -> State:
        return self.merge(state, self.single(x, position))

    def merge(self, a: State, b: State) -> State:
        gap = where(a[0] == b[0], 0, -abs(a[0] - b[0]))  # equal infinities would give NaN
        (peak, major), (_, minor) = select(b[0] > a[0], (b, a), (a, b))
        return peak, fma(minor + 1, exponential.exp(gap), major)

    def finish(self, state: State, count: Lanes) -> Lanes:
        return state[0] + logarithm.log1p(state[1])


class ComplexLogSumExp(Scan):
    """torch does not wrap the angle, so its multiple of 2 pi depends on the order of the steps."""

    in_order = True
    narrowest_bundle = 6

    def start(self, x: Complex) -> State:
        return widened(x).like(-math.inf)

    def step(self, state: State, x: Complex, position: Lanes) -> State:
        return cmath.logaddexp(widened(x), state)
