"""Tails that fall like exp(-a**2), as a bell curve times a rational function."""

from collections.abc import Sequence
from typing import NamedTuple

from fastops._simd.lanes import Lanes, at_most, fma
from fastops._simd.logistic import HEADROOM, exponent_field, rounder
from fastops._simd.polynomial import horner


class Tail(NamedTuple):
    """f(a) = 2**(-a**2 / step) R(a) for a >= 0, in one precision."""

    limit: float  # well past where f rounds to 0: x86 is slow on results just below that
    step: float  # how much a**2 grows while f halves, cut short for exact products
    drift: float  # what the cut adds to log(2) / step. R makes up for it
    bell_fit: Sequence[float]  # 2**(-r / step) for |r| <= step / 2
    ratio_fit: Sequence[Sequence[float]]  # R's numerator and denominator

    def distance(self, x: Lanes) -> Lanes:
        """|x|, held within the reach of the other methods."""
        return at_most(abs(x), self.limit)

    def bell(self, a: Lanes) -> Lanes:
        """2**(HEADROOM - a**2 / step), as 2**(HEADROOM + n) 2**(-r / step).

        r = a**2 + n step takes one rounding, although a**2 does not.
        """
        shift = rounder(a)
        shifted = fma(a * a, -1 / self.step, shift)
        r = fma(a, a, fma(shifted, self.step, -shift * self.step))
        raised = [c * 2.0**HEADROOM for c in self.bell_fit]
        return (horner(r, raised).bits + exponent_field(shifted)).view(a.dtype)

    def ratio(self, a: Lanes, scale: float = 2.0**-HEADROOM) -> Lanes:
        """R(a) times a power of two, by default the one that makes it f(a) / bell(a)."""
        above, below = self.ratio_fit
        return _even_and_odd(a, [c * scale for c in above]) / _even_and_odd(a, below)


def _even_and_odd(a: Lanes, coefficients: Sequence[float]) -> Lanes:
    """A polynomial as two chains in a**2, so that fewer roundings add up than in `horner`."""
    square = a * a
    return fma(a, horner(square, coefficients[1::2]), horner(square, coefficients[::2]))
