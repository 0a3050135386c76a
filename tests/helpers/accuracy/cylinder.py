"""References for the Bessel functions J, Y and K, and Airy's Ai.

mpmath takes Y and K of whole orders as limits, which is too slow for thousands of points. These
sum their series instead, and test_cylinder.py holds them to mpmath's.
"""

import math

import numpy as np
from numpy import inf, nan

from accuracy.reference import FAR, Reference, bounded, limits, mp
from accuracy.samplers import (
    COMMON,
    NATURAL_ENDS,
    PERIODIC,
    between,
    binades,
    jitter,
    near,
    reaching_ends,
)

FROM_SCIPY = {
    **{name: f"bessel_{name}" for name in ("j0", "j1", "y0", "y1")},
    **{f"k{n}": f"modified_bessel_k{n}" for n in (0, 1)},
    **{f"k{n}e": f"scaled_modified_bessel_k{n}" for n in (0, 1)},
}
# In float64, torch has as few as six digits of these.
ROUGH_IN_TORCH = ["special.airy_ai", *(f"special.bessel_{x}" for x in ("j0", "j1", "y0", "y1"))]
ASYMPTOTIC = 60  # from here on, Hankel's expansion reaches 170 bits
BITS = 320  # the series of K cancels 175 of them


def hankel(order, x):
    """K over its leading term."""
    return mp.hyp2f0(0.5 + order, 0.5 - order, -0.5 / x, force_series=True)


def wave(order, x):
    """J + iY for a large x."""
    turn = mp.expj(x) * mp.expjpi(-(2 * order + 1) / 4)
    return mp.sqrt(2 / (mp.pi * x)) * turn * hankel(order, mp.mpc(0, -x))


def logarithmic_series(order, sign, x):
    """pi / 2 Y (sign -1) or -(-1)**order K (sign 1), summed in fixed point."""
    with mp.workprec(BITS):
        one = term = 1 << BITS
        ratio, harmonics = int(mp.ldexp(sign * x * x / 4, BITS)), order * one
        plain = weighted = k = 0
        while abs(term) > 1:
            plain, weighted, k = plain + term, weighted + (term * harmonics >> BITS), k + 1
            term = (term * ratio >> BITS) // (k * (k + order))
            harmonics += one // k + one // (k + order)
        total = mp.ldexp((mp.log(x / 2) + mp.euler) * plain - mp.mpf(weighted) / 2, -BITS)
        return total * x / 2 + sign / x if order else total


def first_kind(order):
    def exact(x):
        if abs(x) < ASYMPTOTIC:
            return mp.besselj(order, x)
        return mp.sign(x) ** order * wave(order, abs(x)).real

    return exact


def second_kind(order):
    def exact(x):
        if x < 0:
            return nan
        return (
            2 / mp.pi * logarithmic_series(order, -1, x) if x < ASYMPTOTIC else wave(order, x).imag
        )

    return exact


def modified(order, scaled):
    def exact(x):
        if x < 0:
            return nan
        if x < ASYMPTOTIC:
            return (2 * order - 1) * logarithmic_series(order, 1, x) * mp.exp(x * scaled)
        return mp.sqrt(mp.pi / (2 * x)) * hankel(order, x) * (1 if scaled else mp.exp(-bounded(x)))

    return exact


def airy(x):
    if abs(x) < 21:
        return airy_series(x)
    with mp.extraprec(int(1.5 * mp.mag(x))):
        zeta = 2 * abs(x) * mp.sqrt(abs(x)) / 3
    third, height = mp.mpf(1) / 3, 1 / mp.sqrt(mp.pi * mp.sqrt(abs(x)))
    if x > 0:
        return height / 2 * mp.exp(-min(zeta, FAR)) * hankel(third, +zeta)
    return height * (mp.expj(zeta) * mp.expjpi(-0.25) * hankel(third, mp.mpc(0, -zeta))).real


def airy_series(x):
    with mp.workprec(BITS):
        cube = x**3 / 9
        return AIRY_AT_0 * mp.hyp0f1((2, 3), cube) + AIRY_SLOPE * x * mp.hyp0f1((4, 3), cube)


with mp.workprec(BITS):
    AIRY_AT_0, AIRY_SLOPE = mp.airyai(0), mp.airyai(0, derivative=1)


def height_beyond(start):
    """Of the waves of J and Y."""
    return lambda x: np.where(abs(x) > start, math.sqrt(2 / math.pi) / np.sqrt(abs(x)), 0)


def airy_height(x):
    """Below -2**32 the error of the phase grows with it, until nothing is left."""
    a = abs(x.astype(float))
    return np.where(x < -1, np.clip(a / 2**32, 1, 2**40) ** 1.5 / np.sqrt(np.pi * np.sqrt(a)), 0)


def positive(sampler):
    return lambda *request: abs(sampler(*request))


def beside_roots(rng, dtype, count):
    """Those of J and Y tend to the odd multiples of pi / 4."""
    return jitter(rng, dtype, (2 * np.rint(np.exp2(rng.uniform(0, 24, count))) + 1) * np.pi / 4)


FIRST_ROOTS = near(0.8935769662791675, 2.197141326031017, 2.404825557695773, 3.8317059702075125)
WAVES = (*COMMON, between(0, 6), binades(0, 10), near(1, 2, 5), FIRST_ROOTS, beside_roots)
SECOND = (between(-1, 1), *map(positive, WAVES))
DECAYING = (between(-1, 3), *map(positive, (*COMMON, near(1), binades(-3, 7), NATURAL_ENDS)))
AIRY_ENDS = reaching_ends(lambda bits: (1.5 * math.log(2) * bits) ** (2 / 3))
AIRY = (*COMMON, between(-3, 3), binades(0, 36), near(1.3125, 2.125, 2.338107410459767), AIRY_ENDS)

J_HEIGHT, Y_HEIGHT = height_beyond(1), height_beyond(0.5)
Y_LIMITS, K_LIMITS = limits(nan, -inf, -inf, 0.0), limits(nan, inf, inf, 0.0)
AIRY_LIMITS = limits(0.0, AIRY_AT_0, AIRY_AT_0, 0.0)

REFERENCES = {
    "special.airy_ai": Reference(airy, AIRY_LIMITS, AIRY, scale=airy_height),
    "special.bessel_j0": Reference(first_kind(0), limits(0.0, 1, 1, 0.0), WAVES, scale=J_HEIGHT),
    "special.bessel_j1": Reference(
        first_kind(1), limits(-0.0, -0.0, 0.0, 0.0), WAVES, scale=J_HEIGHT
    ),
    **{
        f"special.bessel_y{n}": Reference(second_kind(n), Y_LIMITS, SECOND, scale=Y_HEIGHT)
        for n in (0, 1)
    },
    **{
        f"special.{prefix}modified_bessel_k{n}": Reference(
            modified(n, scaled=bool(prefix)), K_LIMITS, DECAYING
        )
        for prefix in ("", "scaled_")
        for n in (0, 1)
    },
    "special.spherical_bessel_j0": Reference(mp.sinc, limits(0.0, 1, 1, 0.0), PERIODIC),
}
