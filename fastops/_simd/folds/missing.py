"""The folds of `fo.stats` whose treatment of NaN no op shares."""

import math
from collections.abc import Callable
from typing import Any

from fastops._simd.folds import basic
from fastops._simd.folds.basic import Fold, State
from fastops._simd.folds.running import correlation
from fastops._simd.lang.complex import Complex
from fastops._simd.lang.flow import map_lanes, select
from fastops._simd.lang.fused_multiply import fma
from fastops._simd.lang.lanes import Lanes, at_least, isfinite, isnan, sqrt, where


class ArgMax(basic.ArgMax):
    """Any number beats NaN, so the value is NaN only if all elements are."""

    def start(self, x: Lanes) -> State:
        value, position = super().start(x)
        return x.like(math.nan) if x.is_float else value, position

    def _beats(self, challenger: Lanes, holder: Lanes) -> Lanes:
        no_better = challenger <= holder if self.highest else challenger >= holder
        return ~no_better & ~isnan(challenger)

    def _best(self, holder: Lanes, challenger: Lanes) -> Lanes:
        return where(self._beats(challenger, holder), challenger, holder)


class ArgMin(ArgMax):
    highest = False


class Variance(basic.Variance):
    """NaN unless there are more elements than `settings[0]`."""

    def finish(self, state: State, count: Lanes) -> Any:
        return where(count > self.settings[0], super().finish(state, count)[0], math.nan)


class Deviation(Variance):
    def finish(self, state: State, count: Lanes) -> Any:
        return sqrt(super().finish(state, count))


class Covariance(Fold):
    """`basic.Variance` for float64 pairs, which come as the parts of complex numbers."""

    shortest_along = basic.Variance.shortest_along

    def products(self, x: Any) -> tuple[tuple[Lanes, Lanes], ...]:
        return ((x.real, x.imag),)

    def start(self, x: Any) -> State:
        origin, zero = map_lanes(lambda part: where(isfinite(part), part, 0), x), x.real.like(0)
        return zero, origin, Complex(zero, zero), (zero,) * len(self.products(x))

    def step(self, state: State, x: Any, position: Lanes) -> State:
        count, origin, total, sums = state
        distance = x - origin
        pairs = zip(self.products(distance), sums, strict=True)
        return count + 1, origin, total + distance, tuple(fma(*xy, old) for xy, old in pairs)

    def restart(self, state: State) -> State:
        return self.start(state[1] + self._offset(state))

    def _offset(self, state: State) -> Any:
        return map_lanes(lambda part: part / at_least(state[0], 1), state[2])

    def seal(self, state: State, index_at: Callable[[Lanes], Lanes]) -> State:
        count, origin, _, sums = state
        offset = self._offset(state)
        pairs = zip(self.products(offset), sums, strict=True)
        return count, origin, offset, tuple(old - x * y * count for (x, y), old in pairs)

    def merge(self, a: State, b: State) -> State:
        count, gap = a[0] + b[0], (b[1] - a[1]) + (b[2] - a[2])
        share = b[0] / count
        triples = zip(self.products(gap), a[3], b[3], strict=True)
        sums = tuple(p + q + x * y * (a[0] * share) for (x, y), p, q in triples)
        both = count, a[1], a[2] + map_lanes(lambda part: part * share, gap), sums
        return select(b[0] == 0, a, select(a[0] == 0, b, both))

    def finish(self, state: State, count: Lanes) -> Lanes:
        return where(count > self.settings[0], state[3][0] / (count - self.settings[0]), math.nan)


class Correlation(Covariance):
    def products(self, x: Any) -> tuple[tuple[Lanes, Lanes], ...]:
        return (x.real, x.imag), (x.real, x.real), (x.imag, x.imag)

    def finish(self, state: State, count: Lanes) -> Lanes:
        return correlation(*state[3])
