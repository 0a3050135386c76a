"""References for igamma, igammac, zeta and polygamma.

mpmath's own functions are slow, or give up, on large arguments.
"""

import functools
import itertools
import math

import numpy as np
from numpy import inf, nan

from accuracy.reference import FAR, Reference, mp
from accuracy.samplers import between, binades, bit_patterns, extremes, jitter, near, pairs

BOUNDS = (1, 4096)  # 4096 ULP of float64 is a relative error under 1e-12


def positive(sampler):
    return lambda *request: np.abs(sampler(*request))


@functools.lru_cache(maxsize=8192)
def gamma_ratios(a, x):
    """P(a, x) and Q(a, x)."""
    if a < 0 or x < 0:
        return nan, nan
    with mp.workprec(250):
        exponent = a * mp.log(x / a) - (x - a)
        if exponent < -FAR:
            tail = mp.zero
        elif a > 1e5 and abs(x / a - 1) < 0.5:
            tail = _temme_tail(a, x, exponent)
        elif x > a + 60 + 10 * mp.sqrt(a):
            tail = _leading_term(a, x) * _legendre_fraction(a, x)
        else:
            with mp.workprec(250 + max(0, -mp.mag(a))):
                lower = _leading_term(a, x) * mp.hyp1f1(1, a + 1, x, maxterms=10**5)
                return lower, 1 - lower
        return (1 - tail, tail) if x >= a else (tail, 1 - tail)


def _leading_term(a, x):
    return mp.exp(a * mp.log(x) - x - mp.loggamma(a + 1))


def _legendre_fraction(a, x):
    rest = mp.zero
    for n in range(20, 0, -1):
        rest = n * (a - n) / (x - a + 2 * n + 1 + rest)
    return a / (x - a + 1 + rest)


def _temme_tail(a, x, exponent):
    """Three terms in closed form, which the kernel does not use. They cancel heavily at x = a."""
    with mp.workprec(600):
        u = (x - a) / a or mp.ldexp(1, -70)
        eta = mp.sign(u) * mp.sqrt(2 * (u - mp.log1p(u)))
        c0 = 1 / u - 1 / eta
        c1 = 1 / eta**3 - 1 / u**3 - 1 / u**2 - 1 / (12 * u)
        c2 = 3 / u**5 + 5 / u**4 + 25 / (12 * u**3) + 1 / (12 * u**2) + 1 / (288 * u) - 3 / eta**5
        series = mp.sign(u) * (c0 + c1 / a + c2 / a**2)
    with mp.workprec(100):
        return mp.erfc(mp.sqrt(-exponent)) / 2 + mp.exp(exponent) * series / mp.sqrt(2 * mp.pi * a)


def lower_at_edges(a, x):
    return float(x > a) if a >= 0 and x >= 0 and a != x else nan


def around_the_mean(shapes, deviations):
    def sample(rng, dtype, count):
        a = np.abs(shapes(rng, dtype, count))
        return a, (a + np.sqrt(a) * rng.uniform(-deviations, deviations, count)).astype(dtype)

    return sample


def method_boundaries(rng, dtype, count):
    a = np.exp2(rng.uniform(-1, 11, count))
    x = np.maximum(a * rng.choice([0.5, 1, 2], count), 2.5)
    return a.astype(dtype), jitter(rng, dtype, x)


INCOMPLETE = (
    pairs(positive(bit_patterns)),
    pairs(between(0, 30), between(0, 40)),
    pairs(between(0, 2), between(0, 6)),
    pairs(positive(binades(-60, 10))),
    pairs(between(0, 200), between(0, 1000)),
    pairs(positive(extremes), between(0, 5)),
    pairs(between(0, 2), positive(extremes)),
    around_the_mean(near(1, 2.5, 12), 2),
    around_the_mean(binades(3, 24), 38),
    around_the_mean(binades(17, 110), 5),
    method_boundaries,
)


@functools.cache
def _euler_maclaurin(j):
    return mp.bernoulli(2 * j) / mp.factorial(2 * j)


def hurwitz(s, q):
    """For s > 1 and q > 0."""
    if s > 2**70:  # the sum is out of range or, at q = 1, just its first term
        s = mp.ldexp(1, 70)
    total, start = mp.zero, s + 10
    while q < start:
        term = q**-s
        total, q = total + term, q + 1
        if term < total * 1e-22:
            return total
    term = q**-s
    total += term * (q / (s - 1) + 0.5)
    term *= s / q
    for j in itertools.count(1):
        total += (correction := term * _euler_maclaurin(j))
        if abs(correction) < total * 1e-21:
            return total
        term *= (s + 2 * j - 1) * (s + 2 * j) / (q * q)


def zeta(s, q):
    if s < 1:
        return nan
    if s == 1 or (q < 0 and mp.isint(q)):
        return inf
    if q > 0:
        return hurwitz(s, q)
    if not mp.isint(s):
        return nan
    sign, right, left = 1 if mp.isint(s / 2) else -1, q - mp.floor(q), mp.ceil(q) - q
    return (hurwitz(s, right) + sign * hurwitz(s, left)) - sign * hurwitz(s, 1 - q)


def zeta_at_edges(s, q):
    if not s >= 1 or math.isnan(q):
        return nan
    if s == 1 or q < 1:
        return inf
    return float(q == 1)


def cancelling_terms(s, q, factor=0):
    """exp(factor) 2**s where an odd power's terms cancel, unless they do so exactly."""
    s, q = np.asarray(s, float), q.astype(float)
    return np.where(
        (q < 0) & (s % 2 == 1) & (q % 1 != 0.5),
        np.exp(np.minimum(factor + s * math.log(2), 709)),
        0,
    )


def whole_powers(rng, dtype, count):
    return rng.integers(2, 40, count).astype(dtype)


def negative(rng, dtype, count):
    """Small and large, at every distance from the integers and half-integers."""
    halves = np.rint(np.exp2(rng.uniform(-1, 7, count) ** 2 - 1)) / 2
    return -np.abs(halves + binades(-20, -1)(rng, float, count) * rng.integers(0, 9, count)).astype(
        dtype
    )


def polygamma(n, *samplers):
    pole = -inf if n % 2 == 0 else inf

    def at_edges(x):
        if math.isnan(x) or (n == 1 and x == -inf):
            return nan
        return math.copysign(0, pole) if x == inf else pole

    return Reference(
        lambda x: (-1) ** (n + 1) * mp.factorial(n) * zeta(mp.mpf(n + 1), x),
        at_edges,
        (bit_patterns, *samplers),
        keywords={"n": n},
        scale=lambda x: cancelling_terms(n + 1, x, math.lgamma(n + 1)),
        bounds=(8, 8) if n == 1 else (1, 32),
    )


ORDINARY = (extremes, between(0, 2), between(-10, 30), binades(-30, 30), negative)

REFERENCES = {
    "igamma": Reference(
        lambda a, x: gamma_ratios(a, x)[0], lower_at_edges, INCOMPLETE, arity=2, bounds=BOUNDS
    ),
    "igammac": Reference(
        lambda a, x: gamma_ratios(a, x)[1],
        lambda a, x: 1 - lower_at_edges(a, x),
        INCOMPLETE,
        arity=2,
        bounds=BOUNDS,
    ),
    "special.zeta": Reference(
        zeta,
        zeta_at_edges,
        (
            pairs(positive(bit_patterns)),
            pairs(between(1, 10), between(0, 10)),
            pairs(between(1, 200), between(0, 40)),
            pairs(between(1, 3), positive(bit_patterns)),
            pairs(positive(near(1)), positive(binades(-20, 60))),
            pairs(positive(binades(0, 30)), positive(near(1))),
            pairs(whole_powers, negative),
        ),
        arity=2,
        scale=cancelling_terms,
        bounds=BOUNDS,
    ),
    "polygamma 1": polygamma(1, *ORDINARY),
    "polygamma 2": polygamma(2, *ORDINARY),
    "polygamma 171": polygamma(171, between(0, 5000), between(30, 120)),
}
