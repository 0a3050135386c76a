"""The hyperbolic functions and their inverses."""

import math

import numpy as np

from fastops._core.dtypes import FLOAT32, UINT64
from fastops._simd.lang import target
from fastops._simd.lang.flow import patch
from fastops._simd.lang.fused_multiply import fma
from fastops._simd.lang.lanes import Lanes, at_least, at_most, by_precision, copysign, sqrt, where
from fastops._simd.math import logarithm
from fastops._simd.math.coefficients import hyperbolic as fits
from fastops._simd.math.polynomial import horner
from fastops._simd.math.series import odd_series, padded_square, split_horner

_LN2 = math.log(2)


def sinh(x: Lanes) -> Lanes:
    """sinh(k + r) = sinh(k) cosh(r) + cosh(k) sinh(r), as `_split` divides |x|."""
    rising, falling, twice_r = _split(abs(x))
    return copysign(_addition_formula(rising - falling, rising + falling, twice_r), x)


def cosh(x: Lanes) -> Lanes:
    """cosh(k + r) = cosh(k) cosh(r) + sinh(k) sinh(r), as `_split` divides |x|."""
    rising, falling, twice_r = _split(abs(x))
    return _addition_formula(rising + falling, rising - falling, twice_r)


def _split(size: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """exp(k) / 4, exp(-k) / 4 and 2 r, for size = k + r with k = n ln(2) and |r| <= ln(2) / 2.

    The quarters stay finite for as long as the result does.
    """
    size = at_most(size, (np.finfo(size.dtype).maxexp + 1.25) * _LN2)  # just past overflow
    n, rising = _nearest_power_of_two(size, 1 / _LN2, offset=-2)
    falling = at_least(size.like(0.25).bits * 2 - rising.bits, 0).view(size.dtype)
    high, low = by_precision(size, fits.TWO_LN2_F32, fits.TWO_LN2_F64)
    return rising, falling, fma(n, -low, fma(n, -high, size + size))


def _addition_formula(a: Lanes, b: Lanes, d: Lanes) -> Lanes:
    """2 a cosh(d / 2) + 2 b sinh(d / 2) = a (2 + d**2 COSH(d**2)) + b (d + d**3 SINH(d**2))."""
    z = padded_square(d)
    even = horner(z, by_precision(d, fits.COSH_F32, fits.COSH_F64))
    odd = odd_series(d, z, by_precision(d, fits.SINH_F32, fits.SINH_F64))
    return fma(a, 2, fma(b, odd, a * z * even))


def tanh(x: Lanes) -> Lanes:
    """With |x| = n ln(2) / 2 + r and v = r coth(r) - r, exp(2 |x|) is 2**n (v + 2 r) / v.

    So tanh(|x|) = t / (t + v) for t = (2**n - 1) v / 2 + 2**n r, which takes one division and
    never passes 1. r coth(r) / 2 = 1 / 2 + r**2 COTH(r**2) for |r| <= ln(2) / 4.
    """
    size = at_most(abs(x), 20)  # where the result has long been 1
    n, power = _nearest_power_of_two(size, 2 / _LN2)
    r = fma(n, -_LN2 / 2, size)  # tanh flattens faster than the error of n ln(2) grows
    tail = horner(padded_square(r), by_precision(x, fits.COTH_F32, fits.COTH_F64))
    half_v = fma(r, fma(r, tail, -0.5), 0.5)
    t = fma(power - 1, half_v, power * r)
    return copysign(t / fma(half_v, 2, t), x)


def tanhshrink(x: Lanes) -> Lanes:
    """x - tanh(x), which cancels for small x.

    There it is x t / (1 + t), by Lambert's continued fraction t = x**2 / (3 + x**2 / (5 + ...)).
    """
    square, last = x * x, by_precision(x, 15, 25)
    above, below = x.like(1), x.like(last)
    for odd in range(last - 2, 1, -2):
        above, below = below, fma(square, above, below * odd)
    small = x * (above / fma(square, above, below)) * square
    return where(abs(x) < 2, small, x - tanh(x))


def _nearest_power_of_two(x: Lanes, factor: float, offset: int = 0) -> tuple[Lanes, Lanes]:
    """n = rint(x * factor) and 2**(n + offset), which must be a normal number."""
    info = np.finfo(x.dtype)
    shifter = 1.5 * 2.0**info.nmant + (info.maxexp - 1 + offset)
    shifted = fma(x, factor, shifter)  # its lowest bits are the biased exponent
    return shifted - shifter, (shifted.bits << info.nmant).view(x.dtype)


def asinh(x: Lanes) -> Lanes:
    """log1p(|x| + sqrt(1 + x**2) - 1).

    The rounded root s = 1 + d misses (x**2 - 2 d - d**2) / (2 s). That matters only where s is
    near 1, and there negating the bits of s about those of 1 is a good enough reciprocal.
    """
    size = abs(x)
    root = sqrt(fma(size, size, 1))
    d = root - 1
    residual = fma(-d, d, fma(size, size, fma(root, -2, 2)))
    half_inverse = (x.like(1).bits + x.like(0.5).bits - root.bits).view(x.dtype)
    return copysign(_log_of_sum(size + fma(residual, half_inverse, d), size), x)


def acosh(x: Lanes) -> Lanes:
    """log1p(x - 1 + sqrt(x**2 - 1))."""
    x = at_least(x, 0)  # whose root is NaN
    return _log_of_sum((x - 1) + sqrt(fma(x, x, -1)), x)


def _log_of_sum(u: Lanes, size: Lanes) -> Lanes:
    """log1p(u) for a u >= 0 that tends to 2 size, though size**2 may have overflowed on the way.

    With 1 + u = 2**k (1 + f) and 1 + f in [sqrt(1/2), sqrt(2)), that is
    k ln(2) + f + f**2 LOG1P(f). Unlike `logarithm.log1p`, it leaves the divider to the square root.
    """
    exponent = _exponent_field((u + 1).bits - u.like(math.sqrt(0.5)).bits)
    scale = (u.like(1).bits - exponent).view(u.dtype)
    f = fma(u, scale, scale - 1)
    tail = by_precision(u, fits.LOG1P_F32, fits.LOG1P_F64)
    result = _add_multiple(fma(f, f * split_horner(f, tail), f), exponent, _LN2)
    return patch(result, size > 2.0**60, lambda: logarithm.log(size) + _LN2)


def atanh(x: Lanes) -> Lanes:
    """k ln(2) / 2 + atanh(s), where (1 + s) / (1 - s) = 2**-k (1 + |x|) / (1 - |x|).

    The bits of a float are its log2 to within 0.09, and so give a k for which |s| < 0.234 without
    a second division. atanh(s) = s + s**3 ATANH(s**2).
    """
    size = abs(x)
    gap = 1 - size
    exponent = _exponent_field((1 + size).bits - gap.bits + (x.like(1.4).bits - x.like(1).bits))
    weight = (x.like(0.5).bits + exponent).view(x.dtype) - 0.5
    s = fma(-weight, gap, size) / fma(weight, gap, 1)
    small = odd_series(s, padded_square(s), by_precision(x, fits.ATANH_F32, fits.ATANH_F64))
    outside = where(size == 1, x.like(math.inf), math.nan)
    return copysign(where(size < 1, _add_multiple(small, exponent, _LN2 / 2), outside), x)


def _exponent_field(bits: Lanes) -> Lanes:
    """The bits above the significand: an integer k, shifted left."""
    return bits & -(1 << np.finfo(f"f{bits.dtype.itemsize}").nmant)


def _add_multiple(x: Lanes, exponent: Lanes, step: float) -> Lanes:
    """x + k step, for the k >= 0 in an `_exponent_field`."""
    places = np.finfo(x.dtype).nmant
    if x.dtype == FLOAT32 or target.has_avx512():
        return fma(exponent.to(x.dtype), step * 2.0**-places, x)
    # Other CPUs cannot convert from int64, so put k in the lowest bits of a float.
    shifted = (exponent.view(UINT64) >> places).bits | x.like(2.0**places).bits
    return fma(shifted.view(x.dtype) - 2.0**places, step, x)
