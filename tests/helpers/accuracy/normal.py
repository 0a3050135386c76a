"""References for erfc and the normal distribution."""

import math
from statistics import NormalDist

import numpy as np
from numpy import inf, nan

from accuracy.reference import FAR, Reference, bounded, limits, mp
from accuracy.samplers import COMMON, between, binades, near, range_ends, reaching_ends


def erfcx(x):
    if x > FAR:
        series = mp.fsum(mp.fac2(2 * k - 1) / (-2 * x * x) ** k for k in range(4))
        return series / (x * mp.sqrt(mp.pi))
    return mp.erfc(bounded(x)) * mp.exp(bounded(x) ** 2)


def log_ndtr(x):
    if x > 0:
        return mp.log1p(-mp.ncdf(-bounded(x)))
    return mp.log(erfcx(-x / mp.sqrt(2)) / 2) - x * x / 2


def ndtri(p):
    """A Newton step doubles the digits of the standard library's answer."""
    if not 0 < p < 1:
        return {0: -inf, 1: inf}.get(p, nan)
    if p > 0.5:
        return -ndtri(1 - p)
    x = mp.mpf(NormalDist().inv_cdf(float(p)))
    return x - (mp.ncdf(x) - p) / mp.npdf(x)


def erfinv(x):
    return mp.erfinv(x) if abs(x) < 2**-20 else -mp.sign(x) * ndtri((1 - abs(x)) / 2) / mp.sqrt(2)


def small_probabilities(rng, dtype, count):
    return np.exp2(rng.uniform(range_ends(dtype)[2], 0, count)).astype(dtype)


def gaussian(unit):
    """For a function of x / unit that behaves like erfc. Formulas change at 10.25 and 27.375."""
    ends = reaching_ends(lambda bits: unit * np.sqrt(bits * math.log(2)))
    return (*COMMON, ends, between(-4, 4), between(-40, 40), near(10.25 * unit, 27.375 * unit))


TAIL = 1 - math.sqrt(-math.expm1(-7.5))  # the 1 - |x| at which erfinv changes formula
ERFINV = (*COMMON[:3], binades(-30, 0), near(1), near(1 - TAIL), between(0.99, 1))
NDTRI = (*COMMON[:2], small_probabilities, between(0, 1), between(0, 0.01), near(0.5, 1, TAIL / 2))
LOG_HALF = -math.log(2)

REFERENCES = {
    "erfc": Reference(lambda x: mp.erfc(bounded(x)), math.erfc, gaussian(1)),
    "special.erfcx": Reference(erfcx, limits(inf, 1, 1, 0), gaussian(1)),
    "erfinv": Reference(erfinv, limits(nan, -0.0, 0, nan), ERFINV),
    "special.ndtr": Reference(
        lambda x: mp.ncdf(bounded(x)), limits(0, 0.5, 0.5, 1), gaussian(2**0.5)
    ),
    "special.log_ndtr": Reference(
        log_ndtr, limits(-inf, LOG_HALF, LOG_HALF, -0.0), gaussian(2**0.5)
    ),
    "special.ndtri": Reference(ndtri, limits(nan, -inf, -inf, nan), NDTRI),
}
