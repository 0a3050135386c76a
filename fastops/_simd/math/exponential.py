"""Exponentials. The fits are in ci/fits/exponential.py."""

from fastops._simd.lang.floats import nearest_integer, power_of_two, scale2
from fastops._simd.lang.fused_multiply import fma, fma_if_cheap
from fastops._simd.lang.lanes import Lanes, by_precision, clamp, where
from fastops._simd.math.coefficients import exponential as fits
from fastops._simd.math.polynomial import horner


def exp(x: Lanes) -> Lanes:
    return scale2(*exp_parts(x), below_two=True)


def exp_parts(x: Lanes) -> tuple[Lanes, Lanes]:
    """(m, n) with exp(x) = m * 2**n: m = exp(r), for r = x - n log(2) and |r| <= log(2) / 2.

    x is first clamped to 170 in size (1400 in float64). That is far past overflow and underflow,
    and leaves n within the reach of `scale2`.
    """
    limit = by_precision(x, 170, 1400)
    r, n = _reduce(clamp(x, -limit, limit))
    return horner(r, by_precision(x, fits.EXP_F32, fits.EXP_F64)), n


def exp2(x: Lanes) -> Lanes:
    """2**x = 2**r * 2**n, where n = rint(x) and r = x - n is exact."""
    limit = by_precision(x, 250, 2000)
    x = clamp(x, -limit, limit)
    n = nearest_integer(x)
    return scale2(exp2_near_zero(x - n), n, below_two=True)


def exp2_near_zero(r: Lanes) -> Lanes:
    """2**r for |r| <= 1/2."""
    return horner(r, by_precision(r, fits.EXP2_F32, fits.EXP2_F64))


def expm1(x: Lanes) -> Lanes:
    """exp(x) - 1 = 2**n expm1(r) + (2**n - 1), with r and n as in `exp_parts`.

    Half of that is computed and then doubled, because 2**n overflows before the result does.
    """
    r, n = _reduce(clamp(x, -40, by_precision(x, 89, 710)))
    near_zero = fma(r * r, horner(r, by_precision(x, fits.EXPM1_F32, fits.EXPM1_F64)[1:]), r)
    half_scale = power_of_two(n - 1)
    value = 2 * fma(half_scale, near_zero, half_scale - 0.5)
    return where(abs(x) < 2.0**-60, x, value)  # keeps -0, and a subnormal's last bit


def _reduce(x: Lanes) -> tuple[Lanes, Lanes]:
    """(r, n) with x = r + n log(2). The first subtraction is exact."""
    n = nearest_integer(x, fits.LOG2_E)
    high, low = by_precision(x, fits.LN2_F32, fits.LN2_F64)
    return fma_if_cheap(n, -low, fma(n, -high, x)), n
