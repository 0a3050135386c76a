"""The logarithm of the gamma function, its derivative, and their reflection formulas."""

import functools
import math
from collections.abc import Sequence

from mpmath import mp

from fits import F32, F64, Constants, Precision, Real, polynomial, rational, rounded, split

STIRLING_START = 4
ROOT = mp.findroot(mp.digamma, 1.46)
SLOPE_AT_TWO = 1 - mp.euler


@functools.cache
def without_roots(u: Real) -> Real:
    """lgamma(y) / ((y - 1) (y - 2)) at y = 1 + u. In u, a fit's terms all have one sign."""
    return mp.loggamma(1 + u) / (u * (u - 1))


@functools.cache
def stirling_rest(z: Real) -> Real:
    """x times what Stirling's formula leaves of lgamma(x), at z = 1 / x**2."""
    x = 1 / mp.sqrt(z)
    return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)


def lgamma_constants(p: Precision, degrees: tuple[int, int], stirling_degree: int) -> Constants:
    middle = rational(
        lambda u: (without_roots(u) - SLOPE_AT_TWO) / (u - 1),
        0,
        STIRLING_START - 1,
        degrees,
        p,
        lambda u: (u - 1) / without_roots(u),
    )
    yield f"MIDDLE_{p.name}", middle
    end, least = STIRLING_START**-2, mp.loggamma(STIRLING_START)
    rest = polynomial(stirling_rest, 0, end, stirling_degree, p, lambda z: z / mp.sqrt(end) / least)
    yield f"STIRLING_{p.name}", rest


@functools.cache
def digamma_rest(t: Real) -> Real:
    """The R in digamma(x) = log1p(d / 2) + (log(2) + R) d / x, at t = x / (1 + x)."""
    x = t / (1 - t)
    d = x - ROOT
    return (mp.digamma(x) - mp.log1p(d / 2)) * x / d - mp.ln2


def in_powers_of_x(coefficients: Sequence[float], p: Precision) -> list[float]:
    """(1 + x)**n P(x / (1 + x)), for P of degree n."""
    n = len(coefficients) - 1
    sums = (
        mp.fsum(mp.mpf(coefficients[i]) * math.comb(n - i, k - i) for i in range(k + 1))
        for k in range(n + 1)
    )
    return [rounded(each, p.bits) for each in sums]


def digamma_constants(p: Precision, degree: int) -> Constants:
    """The fit is in t, which brings all x > 0 into (0, 1). It makes up for rounding log(2)."""
    yield f"ROOT_{p.name}", split(ROOT, p)
    lost = mp.ln2 - rounded(mp.ln2, p.bits)
    fit = rational(lambda t: digamma_rest(t) + lost, 0, 1, (degree, degree), p, lambda t: 1)
    converted = type(fit)(in_powers_of_x(part, p) for part in fit)
    converted.summary = f"In x / (1 + x): {fit.summary}"
    yield f"DIGAMMA_{p.name}", converted


def cotangent(z: Real) -> Real:
    """The C in pi cot(pi r) = 1 / r + r C(z), where z = r**2."""
    angle = mp.pi * mp.sqrt(z)
    return (angle * mp.cot(angle) - 1) / z


def constants() -> Constants:
    yield "STIRLING_START", STIRLING_START
    yield "LOG_START_OVER_E", mp.log(STIRLING_START) - 1
    yield "STIRLING_CONSTANT", (mp.log(2 * mp.pi) - 1) / 2
    yield "SLOPE_AT_TWO", SLOPE_AT_TWO
    yield "LOG_PI", mp.log(mp.pi)
    yield from lgamma_constants(F32, (3, 3), 1)
    yield from lgamma_constants(F64, (7, 7), 7)
    yield from digamma_constants(F32, 4)
    yield from digamma_constants(F64, 10)
    for p, degree in ((F32, 6), (F64, 14)):
        yield f"COTANGENT_{p.name}", polynomial(cotangent, 0, 0.25, degree, p)
