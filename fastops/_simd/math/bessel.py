"""Modified Bessel functions of the first kind, of orders 0 and 1. Fits: ci/fits/bessel.py.

With a = |x|, exp(-a) I(a) / a**order is the square root of one rational function on the whole
half line. So there are no intervals to choose between, and the root halves the rounding errors.
"""

import math
from collections.abc import Sequence

from fastops._simd.lang.floats import scale2
from fastops._simd.lang.flow import patch
from fastops._simd.lang.fused_multiply import fma
from fastops._simd.lang.lanes import Lanes, at_least, at_most, by_precision, copysign, sqrt
from fastops._simd.math.coefficients import bessel as fits
from fastops._simd.math.exponential import exp_parts
from fastops._simd.math.polynomial import horner_in_pairs

_SQUARES = (
    (fits.I0_SQUARE_F32, fits.I0_SQUARE_F64),
    (fits.I1_SQUARE_F32, fits.I1_SQUARE_F64),
)


def i0(x: Lanes) -> Lanes:
    return at_least(_unscaled(0, abs(x)), 1)  # near 0, rounding could leave it just under


def i1(x: Lanes) -> Lanes:
    return copysign(_unscaled(1, abs(x)), x)


def i0e(x: Lanes) -> Lanes:
    return _scaled(0, abs(x))


def i1e(x: Lanes) -> Lanes:
    return copysign(_scaled(1, abs(x)), x)


def _unscaled(order: int, a: Lanes) -> Lanes:
    """exp(a) overflows before I(a) does, so its power of two goes in last."""
    a = at_most(a, by_precision(a, 100, 800))  # past overflow
    fraction, n = exp_parts(a)
    return scale2(fraction * _root_of_ratio(order, a), n, below_two=True)


def _scaled(order: int, a: Lanes) -> Lanes:
    """Two terms of the asymptotic series take over before the polynomials overflow."""

    def asymptotic() -> Lanes:
        peak = 1 / math.sqrt(math.tau)
        return (peak + peak * (1 - 4 * order**2) / 8 / at_most(a, 2.0**60)) / sqrt(a)

    far = by_precision(a, 2.0**13, 2.0**28)
    return patch(_root_of_ratio(order, at_most(a, far)), a > far, asymptotic)


def _root_of_ratio(order: int, a: Lanes) -> Lanes:
    above, below = by_precision(a, *_SQUARES[order])
    held = at_least(a, by_precision(a, 2.0**-30, 2.0**-60))  # x86 is slow on a subnormal a**4
    root = sqrt(_in_fours(held, above) / _in_fours(held, below))
    return a * root if order else root


def _in_fours(a: Lanes, coefficients: Sequence[float]) -> Lanes:
    """A polynomial as one in a**4. For large a, every rounding in Horner's chain counts in full."""
    evens, odds = coefficients[::2], coefficients[1::2]
    pairs = [fma(a, odd, even) for even, odd in zip(evens, odds, strict=False)]
    return horner_in_pairs(a * a, [*pairs, *evens[len(odds) :]])
