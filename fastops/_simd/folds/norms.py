"""Vector norms as folds. None of them overflows or underflows unless its result does."""

import dataclasses
import math
from collections.abc import Callable, Sequence

from fastops._core import dtypes as dt
from fastops._simd.folds.basic import (
    MODERATE,
    RESCALE,
    Deviation,
    Fold,
    Max,
    Min,
    State,
    Sum,
    widened,
)
from fastops._simd.folds.rows import SumOfSquares
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.lang.flow import choose, map_lanes, patch, select
from fastops._simd.lang.fused_multiply import fma
from fastops._simd.lang.lanes import Lanes, any_lane, isfinite, sqrt, where
from fastops._simd.math import power
from fastops._simd.math.hypot import hypot


def size_of(x: Number, settings: Sequence[Lanes] = ()) -> Lanes:
    return hypot(*x) if isinstance(x, Complex) else abs(x)


def raised(base: Lanes, exponent: Lanes) -> Lanes:
    """To the power of a float64 scalar."""
    return power.pow(base, exponent.to(base.dtype).spread(base.width))


class Length(Fold):
    """The 2-norm. float64 has two more sums, for scaled squares of huge and of tiny elements."""

    def __init__(self, dtype: dt.DType, settings: Sequence[Lanes] = ()) -> None:
        super().__init__(dtype, settings)
        self.squares = SumOfSquares(dt.real_dtype(dtype))

    def start(self, x: Number) -> State:
        x = x.real if isinstance(x, Complex) else x
        return self.squares.start(x), (x.like(0), x.like(0)) if x.dtype == dt.FLOAT64 else ()

    def step(self, state: State, x: Number, position: Lanes) -> State:
        if isinstance(x, Complex):
            return self.step(self.step(state, x.real, position), x.imag, position)
        usual, extremes = state
        if not extremes:
            return self.squares.step(usual, x, position), ()
        huge, tiny = abs(x) > MODERATE, (abs(x) < 1 / MODERATE) & (x != 0)

        def set_aside() -> tuple[Lanes, State]:
            down, up = where(huge, x, 0) * (1 / RESCALE), where(tiny, x, 0) * RESCALE
            return where(huge | tiny, 0, x), (
                fma(down, down, extremes[0]),
                fma(up, up, extremes[1]),
            )

        rest, sums = choose(any_lane(huge | tiny), set_aside, lambda: (x, extremes), likely=False)
        return self.squares.step(usual, rest, position), sums

    def merge(self, a: State, b: State) -> State:
        return self.squares.merge(a[0], b[0]), tuple(x + y for x, y in zip(a[1], b[1], strict=True))

    def finish(self, state: State, count: Lanes) -> Lanes:
        usual = self.squares.finish(state[0], count)
        if not state[1]:
            return sqrt(usual)
        huge, tiny = state[1]

        def rescaled() -> Lanes:
            unit = where(huge > 0, usual.like(RESCALE), 1 / RESCALE)
            return sqrt(where(huge > 0, huge, tiny) + usual / unit / unit) * unit

        return patch(sqrt(usual), (huge > 0) | ((tiny > 0) & (usual < 1 / RESCALE)), rescaled)


class ScaledDeviation(Deviation):
    """For float64 whose variance may overflow or underflow. It is also kept shrunk and grown."""

    def no_squares(self, zero: Lanes) -> State:
        return zero, zero.like(2.0**-1000), zero  # subnormal sums are slow on some CPUs

    def add_square(self, total: State, a: Number, b: Number) -> State:
        add = super().add_square
        down, up = (
            [map_lanes(lambda part, unit=unit: part * unit, x) for x in (a, b)]
            for unit in (1 / RESCALE, RESCALE)
        )
        return add(total[0], a, b), add(total[1], *down), add(total[2], *up)

    def finish(self, state: State, count: Lanes) -> tuple[Number, ...]:
        usual, shrunk, grown = state[3]
        unit = rescaling(usual)
        squares = where(unit < 1, shrunk, where(unit > 1, grown, usual))
        deviation, mean = super().finish((*state[:3], squares), count)
        # An overflow in the distances or their sum must not pass for a deviation of 0 or infinity.
        in_range = isfinite(shrunk) & isfinite(size_of(state[2]))
        return where(in_range, deviation / unit, math.nan), mean


def rescaling(squares: Lanes) -> Lanes:
    """A factor for the terms of a sum of squares that overflowed or underflowed, or else 1."""
    grown = where(squares < MODERATE**-2, squares.like(RESCALE), 1)
    return where(isfinite(squares), grown, 1 / RESCALE)


class RootOfSum(Sum):
    """The p-norm from p-th powers, for |p| < 1, where they are tamer than the elements."""

    def finish(self, state: State, count: Lanes) -> Lanes:
        return raised(super().finish(state, count), 1 / self.settings[0])


class ScaledPowers(Fold):
    """The p-norm of sizes for |p| >= 1, as (a unit, the sum of (size / unit)**p).

    The unit is one of the sizes. A run changes it only for a much larger term, since that rounds.
    """

    shortest_along = 192

    def start(self, x: Lanes) -> State:
        return where(self.settings[0] > 0, x.like(0), math.inf), widened(x).like(0)

    def _term(self, size: Lanes, unit: Lanes) -> Lanes:
        ratio = where(size == unit, 1, size / unit)  # zeros and infinities too
        return widened(raised(ratio, self.settings[0]))

    def step(self, state: State, x: Lanes, position: Lanes) -> State:
        unit, total = state
        term = self._term(x, unit)
        return patch((unit, total + term), term > 1024, lambda: (x, total / term + 1))

    def merge(self, a: State, b: State) -> State:
        term = self._term(b[0], a[0])
        return select(term > 1, (b[0], a[1] / term + b[1]), (a[0], fma(b[1], term, a[1])))

    def finish(self, state: State, count: Lanes) -> Lanes:
        unit, total = state
        return widened(unit) * raised(total, 1 / self.settings[0])


def _itself(x: Number, settings: Sequence[Lanes]) -> Number:
    return x


def _presence(x: Number, settings: Sequence[Lanes]) -> Lanes:
    return (x != 0).to(dt.real_dtype(x.dtype))


def _power(x: Number, settings: Sequence[Lanes]) -> Lanes:
    return raised(size_of(x), settings[0])


@dataclasses.dataclass(frozen=True)
class Norm:
    """A fold over `term(element, settings)`. The first setting is the order, p."""

    fold: type[Fold]
    term: Callable[..., Number]


EUCLIDEAN, TAXICAB, LARGEST = Norm(Length, _itself), Norm(Sum, size_of), Norm(Max, size_of)
_SPECIAL = {
    2: EUCLIDEAN,
    1: TAXICAB,
    0: Norm(Sum, _presence),
    math.inf: LARGEST,
    -math.inf: Norm(Min, size_of),
}


def norm_of_order(p: float) -> Norm:
    return _SPECIAL.get(p) or (
        Norm(RootOfSum, _power) if abs(p) < 1 else Norm(ScaledPowers, size_of)
    )
