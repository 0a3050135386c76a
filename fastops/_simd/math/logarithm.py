"""Logarithms, all from x = (1 + f) * 2**k with -1/4 <= f < 1/2.

Zeros, infinities and NaNs need no care here: `decompose` leaves their logarithm in k.
The fits are in ci/fits/logarithm.py.
"""

from fastops._core.dtypes import FLOAT32
from fastops._simd.lang.floats import decompose, fast_two_sum, two_product
from fastops._simd.lang.fused_multiply import fma, two_sum
from fastops._simd.lang.lanes import Lanes, at_least, at_most, by_precision, where
from fastops._simd.math.coefficients import logarithm as fits
from fastops._simd.math.coefficients.exponential import LN2_F32, LN2_F64, LOG2_E
from fastops._simd.math.exponential import exp, exp2
from fastops._simd.math.polynomial import horner


def log(x: Lanes) -> Lanes:
    m, k = decompose(x)
    return _log(m - 1, k)


def log2(x: Lanes) -> Lanes:
    """k + log(1 + f) log2(e), which is exact at powers of two."""
    m, k = decompose(x)
    f = m - 1
    return fma(fma(*_tail_factors(f), f), LOG2_E, k)


def log10(x: Lanes) -> Lanes:
    """k log10(2) + log(1 + f) log10(e), with long constants so that powers of ten are exact."""
    m, k = decompose(x)
    f = m - 1
    two_high, two_low = by_precision(x, fits.LOG10_2_F32, fits.LOG10_2_F64)
    e_high, e_low = by_precision(x, fits.LOG10_E_F32, fits.LOG10_E_F64)
    a, b = _tail_factors(f)
    small = fma(a * e_high, b, fma(f, e_low, k * two_low))
    return fma(k, two_high, fma(f, e_high, small))


def log1p(x: Lanes) -> Lanes:
    """The logarithm of the rounded 1 + x, with what the rounding lost put back into f.

    The loss counts for 2**-k, which 1 - k/2 is close to where it matters. For k = 0, f is x itself.
    """
    rounded = 1 + x
    m, k = decompose(rounded)
    lost = x - (rounded - 1)
    f = where(abs(k) < 2, fma(lost, fma(k, -0.5, 1), m - 1), m - 1)
    return where(x == 0, x, _log(f, k))


def logaddexp(a: Lanes, b: Lanes) -> Lanes:
    """larger + log1p(exp(smaller - larger)). Where those cancel, the error is relative to them."""
    larger, gap, lost = _larger_and_gap(a, b)
    k, high, low = _long_log1p(exp(gap), lost)
    ln2_high, ln2_low = by_precision(a, LN2_F32, LN2_F64)
    total, rest = fast_two_sum(k * ln2_high, high)
    return (larger + total) + fma(k, ln2_low, rest + low)


def logaddexp2(a: Lanes, b: Lanes) -> Lanes:
    larger, gap, lost = _larger_and_gap(a, b)
    k, high, low = _long_log1p(exp2(gap), lost * LN2_F64[0])
    e_high, e_low = by_precision(a, fits.LOG2_E_F32, fits.LOG2_E_F64)
    product, product_low = two_product(high, e_high)
    total, rest = fast_two_sum(k, product)
    return (larger + total) + fma(low, e_high, fma(high, e_low, rest + product_low))


def _larger_and_gap(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Also what rounding the gap lost, which an exponential magnifies. NaN goes to the gap."""
    larger = at_least(a, b)
    gap, lost = two_sum(at_most(b, a), -larger)
    return larger, where(a == b, 0, gap), where(abs(lost) < 1, lost, 0)


def _long_log1p(x: Lanes, error: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """(k, high, low) with log1p(x (1 + error)) = k log(2) + high + low, for 0 <= x <= 1.

    k is 0 or 1 and f is exact. The error counts for x / (1 + x), which is close to x - x**2 / 2.
    """
    upper = x >= 0.5
    f, k = where(upper, fma(x, 0.5, -0.5), x), where(upper, x.like(1), 0)
    return k, *fast_two_sum(f, fma(*_tail_factors(f), error * x * fma(x, -0.5, 1)))


def _log(f: Lanes, k: Lanes) -> Lanes:
    """k log(2) + log(1 + f)."""
    a, b = _tail_factors(f)
    if f.dtype == FLOAT32:  # in which log(2) happens to round with an error of only 0.03 ULP
        return fma(k, LN2_F32[0], fma(a, b, f))
    high, low = LN2_F64
    return fma(k, high, f + fma(a, b, k * low))


def _tail_factors(f: Lanes) -> tuple[Lanes, Lanes]:
    """(a, b) with log(1 + f) = f + a b.

    In float32, a b = f**2 P(f). In float64 that P would be too long, so with s = f / (2 + f),
    log(1 + f) = 2 atanh(s) = 2 s + s**3 P(s**2), where 2 s = f - s f.
    """
    if f.dtype == FLOAT32:
        return f * f, horner(f, fits.LOG1P_F32)
    s = f / (2 + f)
    z = s * s
    return s, fma(z, horner(z, fits.ATANH_F64), -f)
