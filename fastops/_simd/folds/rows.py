"""The folds of softmax and the norms, which save what those ops do not need."""

import math
from collections.abc import Callable

import numpy as np

from fastops._simd.folds.basic import RESCALE, Fold, LogSumExp, Max, State, Sum, widened
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.lang.flow import select
from fastops._simd.lang.fused_multiply import fma, fma_if_cheap, multiply_add
from fastops._simd.lang.lanes import Lanes, at_least, by_precision, isfinite, where
from fastops._simd.math.coefficients import exponential as fits
from fastops._simd.math.polynomial import horner


def decay(gap: Lanes, lift: int = 0) -> Lanes:
    """exp(gap) * 2**lift for gap <= 0, or zero about where that turns subnormal.

    This is `exp` without its care for overflow and subnormals. The sum that rounds gap / log(2) to
    an integer n also leaves the exponent field of 2**(n + lift) in its low bits.
    """
    info = np.finfo(gap.dtype)
    bias = info.maxexp - 1 + lift
    shifter = 1.5 * 2.0**info.nmant + bias
    gap = at_least(gap, -bias * math.log(2))
    shifted = fma(gap, fits.LOG2_E, shifter)
    n, (high, low) = shifted - shifter, by_precision(gap, fits.LN2_F32, fits.LN2_F64)
    r = fma(n, -low, fma(n, -high, gap))
    power = (shifted.bits << info.nmant).view(gap.dtype)
    return horner(r, by_precision(gap, fits.EXP_F32, fits.EXP_F64)) * power


class Peak(Max):
    """Passes over NaN, for ops in which a sum over the same elements carries it."""

    def merge(self, a: Lanes, b: Lanes) -> State:
        return at_least(a, b)


class PeakAndTotal(LogSumExp):
    """The peak and the sum of exp(x - peak), in one pass. An infinite peak makes the sum NaN."""

    def start(self, x: Lanes) -> State:
        return x.like(float(np.finfo(x.dtype).min)), x.like(0)  # finite, to subtract from -inf

    def merge(self, a: State, b: State) -> State:
        ratio = decay(-abs(a[0] - b[0])).to(a[1].dtype)
        major, minor = select(b[0] > a[0], (b[1], a[1]), (a[1], b[1]))
        return at_least(a[0], b[0]), fma(minor, ratio, major)

    def finish(self, state: State, count: Lanes) -> tuple[Lanes, Lanes]:
        peak, total = state
        return peak, where(isfinite(peak), total, math.nan)


class SumOfSquares(Sum):
    """float32 is squared in float64, where it can neither overflow nor round.

    In float64, a step's loss is exact unless the square exceeds the sum so far, which is rare.
    """

    def step(self, state: State, x: Number, position: Lanes) -> State:
        if len(state) == 1:
            wide = widened(x)
            return (multiply_add(wide, wide, state[0]),)
        if isinstance(x, Complex):
            return super().step(state, x * x, position)
        total = fma(x, x, state[0])
        return total, state[1] + fma(x, x, state[0] - total)


class Moments(Fold):
    """The mean and the variance, from plain sums. They cancel unless the mean is small."""

    def start(self, x: Lanes) -> State:
        return x.like(0), x.like(0)

    def step(self, state: State, x: Lanes, position: Lanes) -> State:
        return state[0] + x, fma_if_cheap(x, x, state[1])

    def merge(self, a: State, b: State) -> State:
        return a[0] + b[0], a[1] + b[1]

    def finish(self, state: State, count: Lanes) -> tuple[Lanes, Lanes]:
        mean, mean_square = (total * (1 / count) for total in state)
        return mean, at_least(fma_if_cheap(-mean, mean, mean_square), 0)


class LongMean(Sum):
    """The mean in the elements' dtype, and in float64 what that rounding lost."""

    def finish(self, state: State, count: Lanes) -> tuple[Lanes, Lanes]:
        mean = (super().finish(state, count) / count).to(self.dtype)
        rest = fma(-widened(mean), count, state[0])
        return mean, (rest + state[1] if len(state) > 1 else rest) * (1 / count)


class ScaledSquares(SumOfSquares):
    """Of float64: the sum of (x * shrink)**2, and `shrink`, which is 1 unless that would overflow.

    The shrunk sum starts just above zero, since subnormal sums are slow on some CPUs.
    """

    def start(self, x: Lanes) -> State:
        return super().start(x), x.like(2.0**-1000)

    def step(self, state: State, x: Lanes, position: Lanes) -> State:
        small = x * (1 / RESCALE)
        return super().step(state[0], x, position), fma_if_cheap(small, small, state[1])

    def seal(self, state: State, index_at: Callable[[Lanes], Lanes]) -> State:
        return state

    def merge(self, a: State, b: State) -> State:
        return super().merge(a[0], b[0]), a[1] + b[1]

    def finish(self, state: State, count: Lanes) -> tuple[Lanes, Lanes]:
        total = super().finish(state[0], count)
        fits = isfinite(total)
        return where(fits, total, state[1]), where(fits, total.like(1), 1 / RESCALE)
