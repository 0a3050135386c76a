"""The regularised incomplete gamma functions P(a, x) and Q(a, x) = 1 - P(a, x).

Each method gives one of the two, and is used where the other can be had by subtraction. All work is
in float64, and in a fixed number of steps. The fits are in ci/fits/incomplete_gamma.py.
"""

import math
from collections.abc import Iterator

import numpy as np

from fastops._core.dtypes import FLOAT64
from fastops._simd.lang.flow import Variable, patch, repeat_while
from fastops._simd.lang.fused_multiply import fma
from fastops._simd.lang.lanes import (
    Lanes,
    at_least,
    at_most,
    by_precision,
    constant,
    copysign,
    sqrt,
    where,
)
from fastops._simd.math.coefficients import incomplete_gamma as fits
from fastops._simd.math.exponential import exp, expm1
from fastops._simd.math.logarithm import log
from fastops._simd.math.normal import erfcx
from fastops._simd.math.polynomial import horner, horner_in_pairs

_SMALL_X = 2.5  # below this, Q's continued fraction is too slow
_LARGE_A = 12  # above this, both fractions are too slow while x is within a factor of 2 of a
_ORIGIN_TERMS = 25  # of a series like that of exp(-_SMALL_X)
_HUGE = 1e5  # where a fraction is used beyond this, its factor has underflowed


def igamma(a: Lanes, x: Lanes) -> Lanes:
    return _ratio(a, x, upper=False)


def igammac(a: Lanes, x: Lanes) -> Lanes:
    return _ratio(a, x, upper=True)


def stirling_ratio(a: Lanes) -> tuple[Lanes, Lanes]:
    """Gamma(a + 1) / (sqrt(2 pi a) (a / e)**a) for a >= 1, as a numerator and a denominator."""
    t = 1 / at_most(a, 2.0**60)
    above, below = fits.STIRLING_RATIO
    return horner(t, above), horner(t, below)


def _ratio(a: Lanes, x: Lanes, upper: bool) -> Lanes:
    dtype = a.dtype
    depth, terms = by_precision(a, (22, 14), (38, len(fits.TEMME)))
    a, x = a.to(FLOAT64), x.to(FLOAT64)
    exponent, factor = _leading_term(a, x)
    is_upper = x >= at_least(a, _SMALL_X)
    scaled = patch(
        factor * _continued_fraction(at_most(a, _HUGE), at_most(x, _HUGE), is_upper, depth),
        (a > _LARGE_A) & (x < 2 * a) & (a < 2 * x),
        lambda: _temme(a, x, exponent, factor, terms),
    )
    tail = exp(exponent) * scaled
    if upper:
        value = where(is_upper, tail, 1 - tail)
        value = patch(value, (a < 1) & ~is_upper, lambda: _upper_near_origin(a, x))
    else:
        value = where(is_upper, 1 - tail, at_most(tail, 1))

    def limits() -> Lanes:
        defined = (a >= 0) & (x >= 0) & (a != x)
        return where(defined, (x < a if upper else x > a).to(FLOAT64), np.nan)

    inside = (a > 0) & (x > 0) & (a < np.inf) & (x < np.inf)
    return patch(value, ~inside, limits).to(dtype)


def _leading_term(a: Lanes, x: Lanes) -> tuple[Lanes, Lanes]:
    """(exponent, factor) with x**a exp(-x) / Gamma(a + 1) = factor exp(exponent).

    For a >= 1 the exponent is a log(x / a) - (x - a). Those cancel near x = a, where the logarithm
    is instead 2 atanh(s) for s = (x - a) / (x + a), and its first term is subtracted on paper.
    """
    small, centre = a < 1, at_least(a, 1)
    gap = x - centre
    s = 0.5 * gap / fma(0.5, gap, centre)
    z = s * s
    near = s * fma(a * z, horner_in_pairs(z, fits.ATANH_REST), -gap)
    exponent = where(small | (z > 0.25), fma(a, log(x / centre), -gap), near)
    above, below = stirling_ratio(centre)
    factor = below / (above * sqrt(centre) * math.sqrt(math.tau))
    return exponent, patch(factor, small, lambda: (1 + _inverse_factorial_excess(a)) * math.exp(-1))


def _inverse_factorial_excess(a: Lanes) -> Lanes:
    """1 / Gamma(a + 1) - 1, for a <= 1."""
    return a * horner(a, fits.INVERSE_FACTORIAL)


def _continued_fraction(a: Lanes, x: Lanes, is_upper: Lanes, depth: int) -> Lanes:
    """Q where `is_upper` and P elsewhere, over the leading term.

    With F = b(0) + c(1) / (b(1) + c(2) / (b(2) + ...)), they are

        Q: a / F        b(n) = x - a + 1 + 2 n    c(n) = n (a - n)
        P: 1 + x / F    b(n) = a - x + 1 + n      c(n) = n x

    so one loop serves both. It runs from the bottom up on a numerator and a denominator, which
    costs less than a test for convergence would save.
    """
    q = is_upper.to(FLOAT64)
    first, stride = where(is_upper, x - a, a - x) + 1, 1 + q
    top = where(is_upper, a, x)
    fraction = Variable((fma(stride, depth, first), a.like(1)))
    for n in _countdown(depth):
        above, below = fraction.value
        b, c = fma(stride, n - 1, first), n * fma(q, -n, top)
        fraction.value = fma(b, above, c * below), above
    above, below = fraction.value
    return fma(top, below / above, 1 - q)


def _temme(a: Lanes, x: Lanes, exponent: Lanes, factor: Lanes, terms: int) -> Lanes:
    """Q for x >= a and P below, over exp(exponent), by Temme's expansion for large a.

    With exponent = -a eta**2 / 2, Q = erfc(eta sqrt(a / 2)) / 2 + (leading term) sum(b[n] eta**n),
    where b[n] = TEMME[n] + (n + 2) b[n + 2] / a.
    """
    inverse = 1 / at_most(a, 2.0**200)
    eta = copysign(sqrt(abs(exponent) / a * 2), x - a)
    b, following = a.like(fits.TEMME[terms - 2]), a.like(fits.TEMME[terms - 1])
    total = fma(following, eta, b)
    for n in reversed(range(terms - 2)):
        b, following = fma((n + 2) * inverse, following, fits.TEMME[n]), b
        total = fma(total, eta, b)
    return fma(copysign(factor, eta), total, 0.5 * erfcx(sqrt(abs(exponent))))


def _upper_near_origin(a: Lanes, x: Lanes) -> Lanes:
    """Q for a < 1 and small x, where it vanishes with a and 1 - P would cancel.

    P = (1 + u) (1 + a S), for 1 + u = x**a / Gamma(a + 1) and S = sum((-x)**n / (n! (a + n))).
    """
    power, excess = expm1(a * log(x)), _inverse_factorial_excess(a)
    u = fma(power, excess, power + excess)
    # Horner's rule on 1 / (a + n) - x / (n + 1) (...), as a numerator and a denominator.
    fraction = Variable((a.like(0), a.like(1)))
    for n in _countdown(_ORIGIN_TERMS):
        above, below = fraction.value
        fraction.value = -x * fma(above, a + n, below), below * (n * (a + n))
    above, below = fraction.value
    return abs(fma(a, (1 + u) * (above / below), u))  # unlike a negation, never -0


def _countdown(start: int) -> Iterator[Lanes]:
    """start, ..., 2, 1 as floats, at run time."""
    counter = Variable(constant(start, FLOAT64))
    with repeat_while(lambda: counter.value > 0, trips=start):
        yield counter.value
        counter.value -= 1
