"""The logistic function and its relatives. Fits: ci/fits/activation.py.

All are expressions in exp(x) that reach their limits before it overflows. Their left tails are
exp(x) times a factor, which must go in before the result becomes subnormal.
"""

import math
from typing import NamedTuple

from fastops._simd.lang.floats import exponent_field, shifter_for, two_product
from fastops._simd.lang.flow import patch
from fastops._simd.lang.fused_multiply import fma, fma_if_cheap
from fastops._simd.lang.lanes import Lanes, at_least, by_precision, clamp, where
from fastops._simd.math import exponential
from fastops._simd.math.coefficients import activation as fits
from fastops._simd.math.coefficients import exponential as exp_fits
from fastops._simd.math.polynomial import horner

HEADROOM = 80  # a power of two that lifts the smallest tails into the normal range


class _Exp(NamedTuple):
    """An exponential as the product of two normal numbers."""

    fraction: Lanes
    power: Lanes  # of two

    @property
    def value(self) -> Lanes:
        return self.fraction * self.power

    def times(self, factor: Lanes) -> Lanes:
        return self.fraction * (self.power * factor)


def _limits(x: Lanes) -> tuple[float, float]:
    """Below the first, x exp(x) rounds to 0. Above the second, 1 + x exp(-x) rounds to 1."""
    return by_precision(x, (-120.0, 21.0), (-760.0, 42.0))


def _exp(x: Lanes, low: Lanes | None = None) -> _Exp:
    """exp(x + low) = 2**n EXP(r), where r = x + low - n log(2), for x within `_limits`."""
    shift = shifter_for(x.dtype, biased_by=HEADROOM)
    shifted = fma_if_cheap(x, exp_fits.LOG2_E, shift)
    n = shifted - shift
    ln2, ln2_low = by_precision(x, exp_fits.LN2_F32, exp_fits.LN2_F64)
    r = fma(n, -ln2, x)
    r = fma_if_cheap(n, -ln2_low, r) if low is None else r + fma_if_cheap(n, -ln2_low, low)
    lowered = [c * 2.0**-HEADROOM for c in by_precision(x, exp_fits.EXP_F32, exp_fits.EXP_F64)]
    return _Exp(horner(r, lowered), exponent_field(shifted).view(x.dtype))


def sigmoid(x: Lanes) -> Lanes:
    """e / (1 + e), where e = exp(x)."""
    e = _exp(clamp(x, *_limits(x))).value
    return e / (1 + e)


def gate(weight: Lanes, x: Lanes, low: Lanes | None = None) -> Lanes:
    """weight * sigmoid(x + low), where `low` is a rounding error of x."""
    e = _exp(clamp(x, *_limits(x)), low).value
    return _with_far_tail(weight * (e / (1 + e)), weight, x, low)


def _with_far_tail(usual: Lanes, weight: Lanes, x: Lanes, low: Lanes | None) -> Lanes:
    """Where exp(x + low) is subnormal, its product with a large weight need not be."""

    def by_halves() -> Lanes:
        half = exponential.exp(where(abs(weight) == math.inf, 0, 0.5 * x))  # never inf * 0
        return weight * half * (half if low is None else fma(half, low, half))

    return patch(usual, (x < by_precision(x, -87, -708)) & (x > -math.inf), by_halves)


def exponent_product(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    """a * b, and its rounding error wherever an exponential could show that."""
    product, error = two_product(a, b)
    return product, where(abs(product) < 2048, error, 0)


def silu(x: Lanes) -> Lanes:
    """x e / (1 + e)."""
    lowest, highest = _limits(x)
    t = clamp(x, lowest, highest)
    e = _exp(t)
    return where(x > highest, x, e.times(t) / fma(e.fraction, e.power, 1))


def silu_slope(x: Lanes) -> Lanes:
    """e (1 + x + e) / (1 + e)**2."""
    lowest, highest = _limits(x)
    t = clamp(x, lowest, highest)
    e = _exp(t)
    total = 1 + e.value
    return where(x > highest, 1, e.times((1 + t + e.value) / total) / total)


def mish(x: Lanes) -> Lanes:
    """x tanh(log(1 + e)) = x w / (w + 2), where w = e (e + 2)."""
    lowest, highest = _limits(x)
    t = clamp(x, lowest, highest)
    e = _exp(t)
    raised = e.value + 2
    return where(x > highest, x, e.times(t * (raised / fma(e.value, raised, 2))))


def _log1p_quotient(e: Lanes) -> Lanes:
    """log(1 + e) / e for 0 <= e <= 1: log(1 + e) = 2 atanh(s) = s TWICE_ATANH(s**2).

    Here s = e / (2 + e), which is at most 1/3.
    """
    inverse = 1 / (2 + e)
    s = e * inverse
    return inverse * horner(s * s, by_precision(e, fits.TWICE_ATANH_F32, fits.TWICE_ATANH_F64))


def softplus(x: Lanes) -> Lanes:
    """log(1 + exp(x)) = max(x, 0) + log(1 + exp(-|x|))."""
    lowest, highest = _limits(x)
    e = _exp(-abs(clamp(x, lowest, highest))).value
    return fma(e, _log1p_quotient(e), at_least(x, 0))


def scaled_softplus(x: Lanes, beta: Lanes) -> Lanes:
    """softplus(beta x) / beta."""
    z, low = exponent_product(x, beta)
    e = _exp(-abs(clamp(z, *_limits(x))), where(z > 0, -low, low)).value
    inverse = 1 / beta
    usual = fma(e * _log1p_quotient(e), inverse, where(z > 0, x, -0.0))
    return _with_far_tail(usual, inverse, z, low)


def _gelu_tanh_exp(x: Lanes) -> tuple[Lanes, _Exp]:
    """x clamped, and exp(x (LINEAR + CUBIC x**2)).

    exp magnifies the error of its argument up to 750 times, so that is formed in two parts.
    """
    t = clamp(x, *_gelu_tanh_limits(x))
    linear, linear_low = by_precision(x, fits.GELU_LINEAR_F32, fits.GELU_LINEAR_F64)
    cubic, cubic_low = by_precision(x, fits.GELU_CUBIC_F32, fits.GELU_CUBIC_F64)
    square = t * t
    gain = fma(square, cubic, linear)
    gain_low = fma(square, cubic, linear - gain)  # the difference is exact, as `linear` is short
    gain_low += fma(fma(t, t, -square), cubic, fma(square, cubic_low, linear_low))
    argument = t * gain
    return t, _exp(argument, fma(t, gain_low, fma(t, gain, -argument)))


def _gelu_tanh_limits(x: Lanes) -> tuple[float, float]:
    """The inputs whose cubic comes near `_limits`."""
    return by_precision(x, (-11.0, 5.5), (-21.625, 7.5))


def gelu_tanh(x: Lanes) -> Lanes:
    """x (1 + tanh(u)) / 2 = x sigmoid(2 u), where u = sqrt(2 / pi) (x + 0.044715 x**3)."""
    t, e = _gelu_tanh_exp(x)
    return where(x > _gelu_tanh_limits(x)[1], x, e.times(t) / fma(e.fraction, e.power, 1))


def gelu_tanh_slope(x: Lanes) -> Lanes:
    """e (1 + 2 x u' + e) / (1 + e)**2, where e = exp(2 u)."""
    t, e = _gelu_tanh_exp(x)
    gain = fma(t * t, 3 * sum(fits.GELU_CUBIC_F64), sum(fits.GELU_LINEAR_F64))
    total = 1 + e.value
    slope = e.times((fma(t, gain, 1) + e.value) / total) / total
    return where(x > _gelu_tanh_limits(x)[1], 1, slope)
