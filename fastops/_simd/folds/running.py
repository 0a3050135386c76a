"""Running states that skip NaN: fills, and statistics whose weights decay."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, TypeAlias

from fastops._simd.lang.flow import patch, select
from fastops._simd.lang.lanes import Lanes, at_least, at_most, clamp, isfinite, isnan, sqrt, where

State: TypeAlias = tuple[Lanes, ...]
# No weight decays below this, so that a long gap neither empties a state nor makes it subnormal.
_FAINTEST = 2.0**-900


class Running:
    """A state sums up a stretch of a line, in float64. Those of neighbouring stretches merge."""

    empty: ClassVar[tuple[float, ...]]

    def __init__(self, *settings: Any) -> None:
        self.settings = settings  # two float64 scalars

    def single(self, xs: Sequence[Lanes]) -> State:
        """The state of one position, from each input's element."""
        raise NotImplementedError

    def merge(self, earlier: State, later: State) -> State:
        raise NotImplementedError

    def finish(self, state: State) -> Lanes:
        raise NotImplementedError


class Fill(Running):
    """The last number, and how many NaNs have followed it. The first setting is their limit."""

    empty = (math.nan, 0.0)

    def single(self, xs: Sequence[Lanes]) -> State:
        return xs[0], where(isnan(xs[0]), xs[0].like(1), 0)

    def merge(self, earlier: State, later: State) -> State:
        return select(isnan(later[0]), (earlier[0], earlier[1] + later[1]), later)

    def finish(self, state: State) -> Lanes:
        return where(state[1] <= self.settings[0], state[0], math.nan)


def _faded(weight: Lanes, factor: Lanes) -> Lanes:
    return at_least(weight * factor, at_most(weight, where(factor == 0, factor, _FAINTEST)))


class Decaying(Running):
    """A count in which each position multiplies the earlier weights by 1 - alpha.

    A state is the factor that its stretch applies to earlier weights, the sum of its weights times
    their alphas, the sum of its weights, and then a subclass's *moments*. The settings are alpha,
    unless a further input has it, and the least such sum of alphas that gives a result.
    """

    empty: ClassVar[tuple[float, ...]] = (1.0, 0.0, 0.0)
    series = 1

    def single(self, xs: Sequence[Lanes]) -> State:
        alpha = xs[-1] if xs[self.series :] else self.settings[0].spread(xs[0].width)
        xs = xs[: self.series]
        missing = isnan(xs[0]) | isnan(xs[-1])
        weights = where(missing, 0, alpha), where(missing, 0, alpha.like(1))
        return 1 - alpha, *weights, *self.moments(xs)

    def merge(self, earlier: State, later: State) -> State:
        factor = later[0]
        kept, alphas, weight = (_faded(x, factor) for x in earlier[:3])
        moments = self.merge_moments(earlier[3:], later[3:], factor, weight, later[2])
        return kept, alphas + later[1], weight + later[2], *moments

    def finish(self, state: State) -> Lanes:
        return where(state[1] >= self.settings[1], self.value(state[2], state[3:]), math.nan)

    def moments(self, xs: Sequence[Lanes]) -> State:
        return ()

    def merge_moments(self, a: State, b: State, factor: Lanes, old: Lanes, new: Lanes) -> State:
        """`old` and `new` are the weights that `a` and `b` now have."""
        return ()

    def value(self, weight: Lanes, moments: State) -> Lanes:
        return weight


class Sum(Decaying):
    """The moments are the sum, and whether there has been a number."""

    empty = (*Decaying.empty, 0.0, 0.0)

    def moments(self, xs: Sequence[Lanes]) -> State:
        return where(isnan(xs[0]), 0, xs[0]), where(isnan(xs[0]), 0, xs[0].like(1))

    def merge_moments(self, a: State, b: State, factor: Lanes, old: Lanes, new: Lanes) -> State:
        return where(factor == 0, 0, a[0] * factor) + b[0], at_least(a[1], b[1])

    def value(self, weight: Lanes, moments: State) -> Lanes:
        return where(moments[1] > 0, moments[0], math.nan)


class Mean(Decaying):
    """Its moments, and its subclasses', are already divided by the weight, so a gap leaves them."""

    empty: ClassVar[tuple[float, ...]] = (*Decaying.empty, 0.0)

    def moments(self, xs: Sequence[Lanes]) -> State:
        return (xs[0],)

    def merge_moments(self, a: State, b: State, factor: Lanes, old: Lanes, new: Lanes) -> State:
        unit = 1 / (old + new)
        return select(new == 0, a, select(old == 0, b, self.blend(a, b, old * unit, new * unit)))

    def blend(self, a: State, b: State, p: Lanes, q: Lanes) -> State:
        """`p` and `q` are their shares of the weight."""
        gap = b[0] - a[0]
        return (where(isfinite(gap), b[0] - gap * p, a[0] * p + b[0] * q),)

    def value(self, weight: Lanes, moments: State) -> Lanes:
        return where(weight > 0, moments[0], math.nan)


class Variance(Mean):
    """The moments are 1 - sum(w**2) / sum(w)**2, the central products, and the means.

    A mean is the last element and a distance from it, so a large one cancels before any rounding.
    Squares are only ever added, so no variance is negative.
    """

    products: ClassVar[tuple[tuple[int, int], ...]] = ((0, 0),)
    empty: ClassVar[tuple[float, ...]] = (*Decaying.empty, *[0.0] * 4)

    def moments(self, xs: Sequence[Lanes]) -> State:
        zero = xs[0].like(0)
        return zero, *[zero] * len(self.products), *(part for x in xs for part in (x, zero))

    def blend(self, a: State, b: State, p: Lanes, q: Lanes) -> State:
        origins = range(1 + len(self.products), len(a), 2)
        gaps = [(b[k] - a[k]) + (b[k + 1] - a[k + 1]) for k in origins]
        bias = p * (p * a[0] + 2 * q) + q * q * b[0]
        products = (
            p * (a[k] + q * (gaps[i] * gaps[j])) + q * b[k]
            for k, (i, j) in enumerate(self.products, 1)
        )
        means = ((b[k], b[k + 1] - gap * p) for k, gap in zip(origins, gaps, strict=True))
        return bias, *products, *(part for mean in means for part in mean)

    def value(self, weight: Lanes, moments: State) -> Lanes:
        return where((weight > 0) & isfinite(moments[-1]), self.spread(moments), math.nan)

    def spread(self, moments: State) -> Lanes:
        return moments[1] / moments[0]


class Deviation(Variance):
    def spread(self, moments: State) -> Lanes:
        return sqrt(super().spread(moments))


class Covariance(Variance):
    series, products = 2, ((0, 1),)
    empty = (*Decaying.empty, *[0.0] * 6)

    def spread(self, moments: State) -> Lanes:
        return where(isfinite(moments[-3]), super().spread(moments), math.nan)


class Correlation(Variance):
    series, products = 2, ((0, 1), (0, 0), (1, 1))
    empty = (*Decaying.empty, *[0.0] * 8)

    def spread(self, moments: State) -> Lanes:
        return correlation(*moments[1:4])


def correlation(xy: Lanes, xx: Lanes, yy: Lanes) -> Lanes:
    """From central products. One root gives exactly 1 for equal series; two cannot overflow."""
    product = xx * yy
    extreme = (product < _FAINTEST) | (product == math.inf)
    scale = patch(sqrt(product), extreme, lambda: sqrt(xx) * sqrt(yy))
    return where((scale > 0) & isfinite(scale), clamp(xy / scale, -1, 1), math.nan)
