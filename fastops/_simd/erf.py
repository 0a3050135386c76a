"""The error function, and gelu from the normal distribution's tail. Fits: ci/fits/erf.py."""

import math
from collections.abc import Sequence

from fastops._dtypes import FLOAT32
from fastops._simd.coefficients import erf as fit
from fastops._simd.lanes import Lanes, at_least, at_most, by_precision, copysign, fma, where
from fastops._simd.logistic import HEADROOM, exponent_field, rounder
from fastops._simd.polynomial import horner


def erf(x: Lanes) -> Lanes:
    """erf(a) = 1 - 2**(a P(a)) for a = |x| up to where it rounds to 1. P is `_slope`.

    With a P(a) = n + r and |r| <= 1/2, this is (1 - 2**n) - 2**n r Q(r), where Q is EXP2M1. Near
    zero n is 0, so nothing cancels and one formula serves every input.
    """
    a = at_most(abs(x), by_precision(x, fit.ERF_END_F32, fit.ERF_END_F64))
    slope = _slope(a)
    shift = rounder(x, biased_by=0)
    shifted = fma(a, slope, shift)
    r = fma(a, slope, shift - shifted)
    power = exponent_field(shifted).view(x.dtype)
    quotient = horner(r, by_precision(x, fit.EXP2M1_F32, fit.EXP2M1_F64))
    return copysign(fma(-(power * r), quotient, 1 - power), x)


def _slope(a: Lanes) -> Lanes:
    """log2(erfc(a)) / a. In float64 a polynomial would need degree 23, so a division pays."""
    if a.dtype == FLOAT32:
        return horner(a, fit.SLOPE_F32)
    above, below = fit.SLOPE_REST_F64
    return fma(a, horner(a, above) / horner(a, below), fit.SLOPE_START_F64)


def _bell(a: Lanes) -> Lanes:
    """2**(HEADROOM - a**2 / H), for a `_distance` a.

    H, the BELL_STEP, is 2 log(2) cut short, so r = a**2 + n H takes one rounding although a**2
    does not. Then the value is 2**(HEADROOM + n) BELL(r), with |r| <= H / 2.
    """
    step = by_precision(a, fit.BELL_STEP_F32, fit.BELL_STEP_F64)
    shift = rounder(a)
    shifted = fma(a * a, -1 / step, shift)
    r = fma(a, a, fma(shifted, step, -shift * step))
    raised = [c * 2.0**HEADROOM for c in by_precision(a, fit.BELL_F32, fit.BELL_F64)]
    return (horner(r, raised).bits + exponent_field(shifted)).view(a.dtype)


def _even_and_odd(a: Lanes, coefficients: Sequence[float]) -> Lanes:
    """A polynomial as two chains in a**2, so that fewer roundings add up than in `horner`."""
    square = a * a
    return fma(a, horner(square, coefficients[1::2]), horner(square, coefficients[::2]))


def _tail_ratio(a: Lanes) -> Lanes:
    """Phi(-a) / _bell(a), as the rational TAIL_RATIO, which also makes up for the short H."""
    above, below = by_precision(a, fit.TAIL_RATIO_F32, fit.TAIL_RATIO_F64)
    return _even_and_odd(a, [c * 2.0**-HEADROOM for c in above]) / _even_and_odd(a, below)


def _distance(x: Lanes) -> Lanes:
    """|x|, held well past where the tail rounds to 0: x86 is slow on results just below that."""
    return at_most(abs(x), by_precision(x, 15.5, 39))


def gelu(x: Lanes) -> Lanes:
    """x Phi(x) = max(x, 0) - a Phi(-a), where a = |x|. Only the last step can underflow."""
    a = _distance(x)
    return fma(-(a * _bell(a)), _tail_ratio(a), at_least(x, 0))


def gelu_slope(x: Lanes) -> Lanes:
    """Phi(x) + x phi(x). Its values at x and -x sum to 1."""
    a = _distance(x)
    drift = by_precision(x, fit.BELL_DRIFT_F32, fit.BELL_DRIFT_F64)
    peak = 2.0**-HEADROOM / math.sqrt(math.tau)
    density = fma(a * a, drift * peak, peak)  # phi(a) / _bell(a)
    left = _bell(a) * fma(-a, density, _tail_ratio(a))
    return where(x > 0, 1 - left, left)
