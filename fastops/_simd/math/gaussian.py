"""Tails that fall like exp(-a**2), as a bell curve times a rational function."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from fastops._core.dtypes import FLOAT32
from fastops._simd.lang.floats import exponent_field, shifter_for
from fastops._simd.lang.flow import choose
from fastops._simd.lang.fused_multiply import fma
from fastops._simd.lang.lanes import Lanes, any_lane, at_most, where
from fastops._simd.math.logistic import HEADROOM
from fastops._simd.math.polynomial import horner

_NORMAL_HALVINGS = 120  # of the bell, before which a float32 tail is not subnormal


class Tail(NamedTuple):
    """f(a) = 2**(-a**2 / step) R(a) for a >= 0, in one precision."""

    limit: float  # well past where f rounds to 0: x86 is slow on results just below that
    step: float  # how much a**2 grows while f halves, cut short for exact products
    drift: float  # what the cut adds to log(2) / step. R makes up for it
    bell_fit: Sequence[float]  # 2**(-r / step) for |r| <= step / 2
    ratio_fit: Sequence[Sequence[float]]  # R's numerator and denominator

    def at(self, x: Lanes) -> Lanes:
        """f(|x|)."""
        a = self.distance(x)
        bell = self.bell(a)
        if x.dtype != FLOAT32:
            return bell * self.ratio(a)
        # In float32, ordinary data reaches the subnormals, where x86 multiplies very slowly.
        ratio = self.ratio(a, scale=1)
        return choose(
            any_lane(a > math.sqrt(_NORMAL_HALVINGS * self.step)),
            lambda: _without_headroom(bell * ratio),
            lambda: bell * ratio * 2.0**-HEADROOM,
            likely=False,
        )

    def distance(self, x: Lanes) -> Lanes:
        """|x|, held within the reach of the other methods."""
        return at_most(abs(x), self.limit)

    def bell(self, a: Lanes) -> Lanes:
        """2**(HEADROOM - a**2 / step), as 2**(HEADROOM + n) 2**(-r / step).

        r = a**2 + n step takes one rounding, although a**2 does not.
        """
        shift = shifter_for(a.dtype)
        shifted = fma(a * a, -1 / self.step, shift)
        r = fma(a, a, fma(shifted, self.step, -shift * self.step))
        raised = [c * 2.0**HEADROOM for c in self.bell_fit]
        return (horner(r, raised).bits + exponent_field(shifted)).view(a.dtype)

    def ratio(self, a: Lanes, scale: float = 2.0**-HEADROOM) -> Lanes:
        """R(a) times a power of two, by default the one that makes it f(a) / bell(a)."""
        above, below = self.ratio_fit
        return _even_and_odd(a, [c * scale for c in above]) / _even_and_odd(a, below)


def _without_headroom(y: Lanes) -> Lanes:
    """y * 2**-HEADROOM for a float32 y >= 0, with no subnormal product.

    Adding the least normal number rounds a subnormal and leaves its bits in the significand.
    """
    least = 2.0**-126
    subnormal = y < least * 2.0**HEADROOM
    lifted = fma(y, 2.0**-HEADROOM, where(subnormal, y.like(least), 0))
    return where(subnormal, lifted.bits - y.like(least).bits, lifted.bits).view(y.dtype)


def _even_and_odd(a: Lanes, coefficients: Sequence[float]) -> Lanes:
    """A polynomial as two chains in a**2, so that fewer roundings add up than in `horner`."""
    square = a * a
    return fma(a, horner(square, coefficients[1::2]), horner(square, coefficients[::2]))
