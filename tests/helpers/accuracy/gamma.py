"""References for the gamma function and its relatives."""

import functools

import numpy as np
from numpy import inf, nan
from scipy.special import gammaln

from accuracy.reference import Reference, limits, mp
from accuracy.samplers import COMMON, between, binades, jitter, near

DIGAMMA_ROOT = 1.4616321449683622
LGAMMA_ROOTS = (-2.4570247382208006, -2.7476826467274127, -3.14358088834998, -3.955294284858598)


def is_pole(x):
    return x <= 0 and mp.isint(x)


def lgamma(x):
    return mp.inf if is_pole(x) else mp.loggamma(x).real


def digamma(x):
    if is_pole(x):
        return nan
    return mp.digamma(x) if x > 0 else mp.digamma(1 - x) - mp.pi * mp.cospi(x) / mp.sinpi(x)


def mvlgamma(p, x):
    terms = (lgamma(mp.fsub(x, j / 2, exact=True)) for j in range(p))
    return p * (p - 1) * mp.log(mp.pi) / 4 + mp.fsum(terms)


def lgamma_scale(x):
    """Below zero, the size of the terms that cancel at the roots."""
    return np.where(x < 0, np.maximum(1, gammaln(1 - x.astype(float))), 0)


def digamma_scale(x):
    return np.where(x < 0, np.log(3 + abs(x)), 0)


def mvlgamma_scale(p, x):
    """Outside the domain, the sum of the terms' sizes."""
    shifted = [x.astype(float) - j / 2 for j in range(p)]
    sizes = (np.maximum(np.nan_to_num(abs(gammaln(y)), posinf=0), lgamma_scale(y)) for y in shifted)
    return np.where(x > (p - 1) / 2, 0, p * (p - 1) * np.log(np.pi) / 4 + sum(sizes))


def near_poles(rng, dtype, count):
    return jitter(rng, dtype, -np.rint(abs(binades(0, 8)(rng, float, count))))


def near_overflow(rng, dtype, count):
    """Where x log(x) reaches the largest float."""
    top = np.finfo(dtype).max
    return (top / np.log(top) * rng.uniform(0.9, 1.2, count)).astype(dtype)


def above(start):
    return lambda rng, dtype, count: start + abs(binades(-20, 6)(rng, dtype, count))


def multivariate(p):
    return Reference(
        functools.partial(mvlgamma, p),
        limits(inf, inf, inf, inf),
        (above((p - 1) / 2), between(0, 2 * p + 4), binades(-30, 30)),
        keywords={"p": p},
        scale=functools.partial(mvlgamma_scale, p),
    )


SAMPLERS = (*COMMON, between(0, 5), between(3, 50), near_poles)

REFERENCES = {
    "lgamma": Reference(
        lgamma,
        limits(inf, inf, inf, inf),
        (*SAMPLERS, near(1, 2, 4), near(*LGAMMA_ROOTS), near_overflow),
        scale=lgamma_scale,
    ),
    "digamma": Reference(
        digamma,
        limits(nan, inf, -inf, inf),
        (*SAMPLERS, near(DIGAMMA_ROOT), near(0.504083, 1.573498, 2.610721), binades(20, 60)),
        scale=digamma_scale,
    ),
    "mvlgamma p=2": multivariate(2),
    "mvlgamma p=5": multivariate(5),
}
