"""Inputs that are hard for the math functions. A sampler draws `count` values of `dtype`."""

import functools
import math

import numpy as np

from accuracy.reference import mp


def bit_patterns(rng, dtype, count):
    return np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype)


def signs(rng, count):
    return rng.choice([-1.0, 1.0], count)


def between(low, high):
    return lambda rng, dtype, count: rng.uniform(low, high, count).astype(dtype)


def binades(low, high):
    """Either sign, with log2 of the magnitude uniform."""
    return lambda rng, dtype, count: (
        signs(rng, count) * np.exp2(rng.uniform(low, high, count))
    ).astype(dtype)


def jitter(rng, dtype, centres):
    """Values at every relative distance from the centres, from none to a half."""
    count = len(centres)
    distance = np.exp2(rng.uniform(-np.finfo(dtype).nmant - 3, -1, count))
    return (centres + centres * distance * signs(rng, count)).astype(dtype)


def near(*points):
    """Around these points and their negatives."""
    return lambda rng, dtype, count: jitter(
        rng, dtype, rng.choice(points, count) * signs(rng, count)
    )


def range_ends(dtype):
    """log2 of the overflow threshold, the least normal and the least subnormal value."""
    info = np.finfo(dtype)
    return np.array([info.maxexp, info.minexp, info.minexp - info.nmant], float)


def extremes(rng, dtype, count):
    """Subnormals, the least normal values and the largest ones."""
    _, normal, least = range_ends(dtype)
    small = np.exp2(rng.uniform(least, normal + 2, count))
    large = np.finfo(dtype).max * rng.uniform(0.25, 1, count)
    return (np.where(rng.random(count) < 0.6, small, large) * signs(rng, count)).astype(dtype)


def reaching_ends(inverse):
    """Around where results overflow and underflow. `inverse` maps log2(result) to the input."""

    def sample(rng, dtype, count):
        ends = rng.choice(range_ends(dtype), count) + binades(-20, 5)(rng, float, count)
        return (inverse(np.abs(ends)) * signs(rng, count)).astype(dtype)

    return sample


def right_angles(rng, dtype, count):
    """The floats nearest to multiples of pi/2, small and large."""
    multiples = np.rint(np.exp2(rng.uniform(0, 40, count))) * signs(rng, count)
    return (multiples * (np.pi / 2)).astype(dtype)


def hardest_angles(rng, dtype, count):
    """Huge floats very near a multiple of pi/2."""
    return rng.choice(_nearest_right_angles(dtype), count) * signs(rng, count).astype(dtype)


@functools.cache
def _nearest_right_angles(dtype):
    """For each exponent, the best significand, from a continued fraction of 2**exponent/(pi/2)."""
    info, found = np.finfo(dtype), []
    with mp.workprec(1400):
        turns = int(mp.ldexp(2 / mp.pi, 1300))
    for exponent in range(-info.nmant, info.maxexp - info.nmant):
        a, b, previous, best = turns, 1 << 1300 - exponent, 1, 0
        while (following := a // b * best + previous) < 2 << info.nmant:
            a, b, previous, best = b, a % b, best, following
        found.append(math.ldexp(best, exponent))
    return np.array(found, dtype)


def pairs(first, second=None):
    return lambda *request: (first(*request), (second or first)(*request))


def similar_pairs(rng, dtype, count):
    x = bit_patterns(rng, dtype, count)
    return x, x * binades(-4, 4)(rng, dtype, count)


def powers_in_range(bases):
    """Exponents that spread the results over the whole range, and slightly beyond."""

    def sample(rng, dtype, count):
        x = np.abs(bases(rng, dtype, count))
        top, _, least = range_ends(dtype)
        return x, (rng.uniform(least - 2, top + 2, count) / np.log2(x)).astype(dtype)

    return sample


def whole_numbers(rng, dtype, count):
    return np.rint(binades(0, 7)(rng, dtype, count))


COMMON = (bit_patterns, extremes, between(-1, 1), between(-10, 10), binades(-30, 30))
COMMON_PAIRS = (*map(pairs, COMMON), similar_pairs)
NATURAL_ENDS = reaching_ends(lambda bits: bits * math.log(2))
EXPONENTIAL = (*COMMON, NATURAL_ENDS, between(-100, 100), near(math.log(2) / 2, 0.5, 1))
LOGARITHMIC = (*COMMON, near(1), between(0.5, 2), near(0.5**0.5, 2**0.5, 2 / 3, 0.75, 4 / 3, 1.5))
PERIODIC = (*COMMON, right_angles, hardest_angles, near(np.pi / 4, np.pi / 2), binades(5, 24))
INVERSE = (*COMMON, near(1), near(0.5, 0.5**0.5, 2**0.5 - 1, 2**0.5 + 1, 2), between(-2, 2))
ACTIVATION = (*COMMON, NATURAL_ENDS, between(-40, 40), between(-4, 4), near(1, 3, 20))
GAUSSIAN = (*ACTIVATION, reaching_ends(lambda bits: np.sqrt(bits * math.log(4))))
POWER = (
    *COMMON_PAIRS,
    *map(powers_in_range, (bit_patterns, near(1), between(0.5, 2), between(0, 10))),
    pairs(between(0, 10), between(-4, 4)),
    pairs(between(-3, 3), whole_numbers),
)
LOG_SUM = (*COMMON_PAIRS, pairs(between(-100, 100)), pairs(binades(-160, 0), NATURAL_ENDS))
