"""The logarithm of the gamma function, and its derivative. The fits are in ci/fits/gamma.py.

Each has one straight path for x > 0, and reflects only in vectors that hold a negative number.
"""

import numpy as np

from fastops._simd.lang.flow import Variable, patch, repeat_while, select
from fastops._simd.lang.fused_multiply import fma, two_sum
from fastops._simd.lang.lanes import (
    Lanes,
    any_lane,
    at_least,
    at_most,
    by_precision,
    isfinite,
    isnan,
    rint,
    where,
)
from fastops._simd.math.coefficients import gamma as fits
from fastops._simd.math.coefficients.exponential import LN2_F64
from fastops._simd.math.logarithm import log, log1p
from fastops._simd.math.polynomial import horner
from fastops._simd.math.series import padded_square, split_horner
from fastops._simd.math.sinc import central_sinc

MOST_DIMENSIONS = 1 << 20  # of the multivariate gamma function, which takes a step for each


def lgamma(x: Lanes) -> Lanes:
    """log|gamma(x)|."""
    return _lgamma(x, abs(x - rint(x)))


def _lgamma(x: Lanes, gap: Lanes) -> Lanes:
    """`gap` is the distance from x to the nearest integer.

    With a = |x|, gamma(a) = gamma(1 + a) / a and |gamma(-a)| = pi / (gamma(1 + a) sin(pi gap)).
    """
    a = abs(x)
    raised, logarithm = _lgamma_from_one(a)

    def reflected() -> Lanes:
        return where(gap > 0, -log(at_least(a, 1) * gap * central_sinc(gap)) - raised, np.inf)

    return patch(where(a < 1, raised - logarithm, raised), x < 0, reflected)


def _lgamma_from_one(a: Lanes) -> tuple[Lanes, Lanes]:
    """lgamma(y), where y is 1 + a for a < 1 and otherwise a. Also log(a), for a < 1 only.

    Below 4 it is (y - 1) (y - 2) R(y), with a rational R, so both roots are exact. From there
    it is Stirling's (y - 1/2) log(y / e) + c + S(1 / y**2) / y. The two share their division.
    """
    small, large = a < 1, a >= fits.STIRLING_START
    from_one = where(small, a, a - 1)
    from_two = from_one - 1
    above, below = by_precision(a, fits.MIDDLE_F32, fits.MIDDLE_F64)
    quotient = where(large, 1, horner(from_one, above)) / where(large, a, horner(from_one, below))
    factor = fma(from_two, quotient, fits.SLOPE_AT_TWO)
    middle = fma(from_one * from_two, factor, 0)  # +0 at the roots

    # log(a) - 1 would cancel, but log(a / 4) + log(4 / e) does not.
    logarithm = log(a * where(large, a.like(1 / fits.STIRLING_START), 1))
    rest = horner(padded_square(quotient), by_precision(a, fits.STIRLING_F32, fits.STIRLING_F64))
    stirling = fma(
        a - 0.5, logarithm + fits.LOG_START_OVER_E, fma(quotient, rest, fits.STIRLING_CONSTANT)
    )
    return where(large, stirling, middle), logarithm


def multivariate_lgamma(x: Lanes, p: Lanes) -> Lanes:
    """p (p - 1) log(pi) / 4 plus lgamma(x - j / 2) for each j < p, as a compensated sum.

    The gaps come from x itself, since x - j / 2 might round to a pole.
    """
    gap, end = abs(x - rint(x)), at_most(p, MOST_DIMENSIONS) * 0.5
    shift, gaps = Variable(p.like(0)), Variable((gap, 0.5 - gap))
    sums = Variable(((p * (p - 1) * (fits.LOG_PI / 4)).spread(x.width), x.like(0)))
    with repeat_while(lambda: any_lane(shift.value < end), trips=3):
        (this_gap, next_gap), (total, lost) = gaps.value, sums.value
        total, error = two_sum(total, _lgamma(x - shift.value, this_gap))
        sums.value = select(shift.value < end, (total, lost + error), sums.value)
        shift.value, gaps.value = shift.value + 0.5, (next_gap, this_gap)
    total, lost = sums.value
    # A term overflows to -inf only where another is at a pole, which outweighs it.
    return where(isfinite(total), total + lost, where(isnan(x), x, np.inf))


def digamma(x: Lanes) -> Lanes:
    """For x < 0 it is digamma(1 - x) - pi cot(pi r), where r = x - rint(x).

    That last term is 1 / r + r C(r**2), for the polynomial COTANGENT.
    """
    negative = x < 0
    value = _positive_digamma(where(negative, 1 - x, x))

    def reflected() -> Lanes:
        r = x - rint(x)
        fit = by_precision(x, fits.COTANGENT_F32, fits.COTANGENT_F64)
        smooth = fma(-r, split_horner(padded_square(r), fit), value)
        return where(r == 0, np.nan, smooth - 1 / r)

    return patch(value, negative, reflected)


def _positive_digamma(x: Lanes) -> Lanes:
    """log1p(d / 2) + (log(2) + R(x)) d / x, where d is x less the root at 1.46.

    Both terms have the sign of d, so nothing cancels. The rational R stays under 0.01 from zero to
    infinity, so its rounding errors hardly count.
    """
    high, low = by_precision(x, fits.ROOT_F32, fits.ROOT_F64)
    d = (x - high) - low
    end = by_precision(x, 2.0**24, 2.0**53)  # where the second term has settled
    held = at_most(x, end)
    above, below = (horner(held, c) for c in by_precision(x, fits.DIGAMMA_F32, fits.DIGAMMA_F64))
    return fma(at_most(d, end), fma(below, LN2_F64[0], above) / (held * below), log1p(d * 0.5))
