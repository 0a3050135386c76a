"""Powers and cube roots. The fits are in ci/fits/power.py."""

from typing import TypeAlias

import numpy as np

from fastops._core.dtypes import FLOAT64
from fastops._simd.lang.floats import (
    decompose,
    fast_two_sum,
    nearest_integer,
    power_of_two,
    scale2,
    two_product,
)
from fastops._simd.lang.flow import Variable, patch, repeat_while
from fastops._simd.lang.fused_multiply import fma
from fastops._simd.lang.lanes import (
    Lanes,
    Operand,
    any_lane,
    at_least,
    by_precision,
    copysign,
    isfinite,
    trunc,
    where,
)
from fastops._simd.math.coefficients import power as fits
from fastops._simd.math.coefficients.exponential import LOG2_E
from fastops._simd.math.exponential import exp2_near_zero
from fastops._simd.math.polynomial import horner, horner_in_pairs

Pair: TypeAlias = tuple[Lanes, Lanes]  # the sum of a high and a low part

_MODEST_EXPONENT = 32  # up to here, the error of `_short_log2` costs pow less than 1 ULP


def pow(x: Lanes, y: Lanes) -> Lanes:
    """x**y = 2**(y log2|x|) = 2**r * 2**n for an integer n and |r| <= 1/2, with C99's specials.

    An absolute error in r is a relative one in the result, so the logarithm is a pair of floats,
    as accurate as the size of y demands.
    """
    m, k = decompose(abs(x))
    high, low = patch(_short_log2(m, k), abs(y) > _MODEST_EXPONENT, lambda: _long_log2(m, k))
    logarithm = high + low
    n = nearest_integer(y, logarithm)
    fraction = exp2_near_zero(fma(y, low, fma(y, high, -n)))
    range_of_n = np.finfo(x.dtype).maxexp

    def unusual() -> Lanes:
        rough = y * where(isfinite(k), logarithm, k)
        extreme = where(rough < 0, 0, rough * np.inf)
        size = where(abs(rough) < 1.5 * range_of_n, scale2(fraction, n, below_two=True), extreme)
        return _with_sign_and_ones(size, x, y)

    usual = (x > 0) & (abs(n) < range_of_n - 2)
    return patch(fraction * power_of_two(n), ~usual, unusual)


def _with_sign_and_ones(size: Lanes, x: Lanes, y: Lanes) -> Lanes:
    """x**y from |x|**y, which may be NaN where that is 1 by convention."""
    is_one = (y == 0) | (x == 1) | ((x == -1) & (y == y))
    size = where(is_one, 1, size)
    is_whole, is_even = trunc(y) == y, 2 * trunc(0.5 * y) == y
    signed = where(is_whole & ~is_even, copysign(size, x), size)
    return where(~is_whole & (x < 0) & (x > -np.inf), np.nan, signed)


def _atanh_argument(m: Lanes) -> tuple[Lanes, Lanes]:
    """The rounded s = (m - 1) / (m + 1), for log(m) = 2 atanh(s), and the division's remainder."""
    f = m - 1
    s = f / (m + 1)
    return s, fma(-s, f, fma(s, -2, f))


def _short_log2(m: Lanes, k: Lanes) -> Pair:
    """k + log2(m) = (k + slope s) + s P(s**2). Only the low part, below 0.008, has roundings.

    The remainder adds remainder / (1 + s) to log(m).
    """
    s, remainder = _atanh_argument(m)
    z = s * s
    slope = by_precision(m, fits.SLOPE_F32, fits.SLOPE_F64)[0]
    share = fma(s, slope, k) - k  # slope s, rounded so that adding k is exact
    lost = fma(fma(remainder, z - s, remainder), LOG2_E, fma(s, slope, -share))
    series = horner_in_pairs(z, by_precision(m, fits.AFTER_ONE_TERM_F32, fits.AFTER_ONE_TERM_F64))
    return k + share, fma(s, series, lost)


def _long_log2(m: Lanes, k: Lanes) -> Pair:
    """k + s (slope + s**2 (slope / 3 + s**2 P(s**2))), with all but P in pairs of floats."""
    quotient, remainder = _atanh_argument(m)
    s = quotient, remainder * fma(quotient, -0.5, 0.5)  # 1 / (m + 1) = (1 - s) / 2
    z = _multiply(s, s)
    series = horner(z[0], by_precision(m, fits.AFTER_TWO_TERMS_F32, fits.AFTER_TWO_TERMS_F64))
    third, third_low = by_precision(m, fits.THIRD_OF_SLOPE_F32, fits.THIRD_OF_SLOPE_F64)
    total = fast_two_sum(third, fma(z[0], series, third_low))
    total = _add(by_precision(m, fits.SLOPE_F32, fits.SLOPE_F64), _multiply(z, total))
    return _add((k, 0), _multiply(s, total))


def _multiply(a: Pair, b: Pair) -> Pair:
    high, low = two_product(a[0], b[0])
    return high, fma(a[0], b[1], fma(a[1], b[0], low))


def _add(large: tuple[Operand, float], small: Pair) -> Pair:
    high, low = fast_two_sum(large[0], small[0])
    return high, low + (small[1] + large[1])


def integer_pow(x: Lanes, y: Lanes) -> Lanes:
    """x**y by repeated squaring, wrapping. For a negative y, the exact value truncated."""
    result, square = Variable(where((y & 1) == 1, x, 1)), Variable(x)
    bits = Variable(at_least(y, 0) >> 1)  # 1 and -1 depend only on the lowest bit
    with repeat_while(lambda: any_lane(bits.value != 0), trips=3):
        square.value *= square.value
        result.value *= where((bits.value & 1) == 1, square.value, 1)
        bits.value >>= 1
    return where((y < 0) & (abs(x) != 1), 0, result.value)


def cbrt(x: Lanes) -> Lanes:
    """The root of a = m * 2**j, times 2**q, where |x| = m * 2**(3q + j) and |j| <= 1.

    A fit gives r = a**(-1/3) to 17 bits. Newton's steps on r, and last on the root a r**2, double
    them without dividing.
    """
    m, k = decompose(abs(x))
    q = nearest_integer(k, 1 / 3)
    j = fma(q, -3, k)
    a = m * power_of_two(j)
    r = horner(m, fits.INVERSE_CBRT) * horner(j, fits.INVERSE_CBRT_OF_TWO)
    if x.dtype == FLOAT64:
        r = fma(r * (1 / 3), fma(-a * r, r * r, 1), r)
    root = a * (r * r)
    root = fma(fma(-root, root * root, a), r * r * (1 / 3), root)
    return where(isfinite(k), copysign(root * power_of_two(q), x), x)
