"""References for the Bessel functions and sinc."""

import numpy as np
from numpy import inf

from accuracy.reference import Reference, bounded, limits, mp
from accuracy.samplers import COMMON, between, binades, near, reaching_ends, whole_numbers


def scaled(order):
    def exact(x):
        if abs(x) < 100:
            return mp.besseli(order, x) * mp.exp(-abs(x))
        # The asymptotic series, which is exact to 80 digits here and far quicker.
        series = mp.hyp2f0(0.5 + order, 0.5 - order, 0.5 / abs(x), force_series=True)
        return mp.sign(x) ** order * series / mp.sqrt(2 * mp.pi * abs(x))

    return exact


def unscaled(order):
    return lambda x: scaled(order)(x) * mp.exp(bounded(abs(x)))


def beside_integers(rng, dtype, count):
    return whole_numbers(rng, dtype, count) + binades(-54, -1)(rng, dtype, count)


def losing_fractions(rng, dtype, count):
    """Where floats are a quarter to four apart."""
    bits = np.finfo(dtype).nmant
    return binades(bits - 2, bits + 3)(rng, dtype, count)


BESSEL = (*COMMON, between(-40, 40), binades(-4, 10))
OVERFLOW = reaching_ends(lambda bits: bits * np.log(2) + np.log(2 * np.pi * bits * np.log(2)) / 2)
SCALED, UNSCALED = (*BESSEL, near(2.0**13, 2.0**28)), (*BESSEL, OVERFLOW)
SINC = (*COMMON, beside_integers, losing_fractions, near(0.5, 1.5))

REFERENCES = {
    "i0": Reference(unscaled(0), limits(inf, 1, 1, inf), UNSCALED),
    "special.i0e": Reference(scaled(0), limits(0.0, 1, 1, 0.0), SCALED),
    "special.i1": Reference(unscaled(1), limits(-inf, -0.0, 0.0, inf), UNSCALED),
    "special.i1e": Reference(scaled(1), limits(-0.0, -0.0, 0.0, 0.0), SCALED),
    "sinc": Reference(mp.sincpi, limits(0.0, 1, 1, 0.0), SINC),
}
