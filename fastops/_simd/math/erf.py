"""The error function, and gelu from the normal distribution's tail. Fits: ci/fits/erf.py."""

import math

from fastops._core.dtypes import FLOAT32
from fastops._simd.lang.floats import exponent_field, shifter_for
from fastops._simd.lang.fused_multiply import fma
from fastops._simd.lang.lanes import Lanes, at_least, at_most, by_precision, copysign, where
from fastops._simd.math.coefficients import erf as fits
from fastops._simd.math.gaussian import Tail
from fastops._simd.math.logistic import HEADROOM
from fastops._simd.math.polynomial import horner

# Phi(-a)
NORMAL_F32 = Tail(15.5, fits.BELL_STEP_F32, fits.BELL_DRIFT_F32, fits.BELL_F32, fits.TAIL_RATIO_F32)
NORMAL_F64 = Tail(39, fits.BELL_STEP_F64, fits.BELL_DRIFT_F64, fits.BELL_F64, fits.TAIL_RATIO_F64)


def erf(x: Lanes) -> Lanes:
    """erf(a) = 1 - 2**(a P(a)) for a = |x| up to where it rounds to 1. P is `_slope`.

    With a P(a) = n + r and |r| <= 1/2, this is (1 - 2**n) - 2**n r Q(r), where Q is EXP2M1. Near
    zero n is 0, so nothing cancels and one formula serves every input.
    """
    a = at_most(abs(x), by_precision(x, fits.ERF_END_F32, fits.ERF_END_F64))
    slope = _slope(a)
    shift = shifter_for(x.dtype, biased_by=0)
    shifted = fma(a, slope, shift)
    r = fma(a, slope, shift - shifted)
    power = exponent_field(shifted).view(x.dtype)
    quotient = horner(r, by_precision(x, fits.EXP2M1_F32, fits.EXP2M1_F64))
    return copysign(fma(-(power * r), quotient, 1 - power), x)


def _slope(a: Lanes) -> Lanes:
    """log2(erfc(a)) / a. In float64 a polynomial would need degree 23, so a division pays."""
    if a.dtype == FLOAT32:
        return horner(a, fits.SLOPE_F32)
    above, below = fits.SLOPE_REST_F64
    return fma(a, horner(a, above) / horner(a, below), fits.SLOPE_START_F64)


def gelu(x: Lanes) -> Lanes:
    """x Phi(x) = max(x, 0) - a Phi(-a), where a = |x|. Only the last step can underflow."""
    tail = by_precision(x, NORMAL_F32, NORMAL_F64)
    a = tail.distance(x)
    return fma(-(a * tail.bell(a)), tail.ratio(a), at_least(x, 0))


def gelu_slope(x: Lanes) -> Lanes:
    """Phi(x) + x phi(x). Its values at x and -x sum to 1."""
    tail = by_precision(x, NORMAL_F32, NORMAL_F64)
    a = tail.distance(x)
    peak = 2.0**-HEADROOM / math.sqrt(math.tau)
    density = fma(a * a, tail.drift * peak, peak)  # phi(a) / bell(a)
    left = tail.bell(a) * fma(-a, density, tail.ratio(a))
    return where(x > 0, 1 - left, left)
