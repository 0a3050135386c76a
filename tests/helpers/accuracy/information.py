"""References for logit and the terms of entropies."""

import math

import numpy as np
from numpy import inf, nan

from accuracy.reference import Reference, limits, mp
from accuracy.samplers import COMMON_PAIRS, LOGARITHMIC, between, extremes, near, pairs


def logit(p):
    return mp.log(p) - mp.log(1 - p)


def entr(x):
    return -inf if x < 0 else -0.0 if x == 1 else -x * mp.log(x)


def weighted(exact, at_edges, samplers):
    """x times a logarithm of y."""

    def product(x, y):
        return x * logarithm if (logarithm := exact(y)) else math.copysign(0, x)

    def edge(x, y):
        return 0.0 if x == 0 and not math.isnan(y) else x * at_edges(y)

    return Reference(product, edge, (*COMMON_PAIRS, *samplers), arity=2)


def weights_for(*samplers):
    return [pairs(first, each) for each in samplers for first in (between(-10, 10), extremes)]


PROBABILITIES = (*LOGARITHMIC[:2], between(0, 1), between(0.25, 0.75), near(0.5), near(1))

REFERENCES = {
    "logit": Reference(logit, limits(nan, -inf, -inf, nan), PROBABILITIES),
    "special.entr": Reference(entr, limits(-inf, 0.0, 0.0, -inf), LOGARITHMIC),
    "xlogy": weighted(mp.log, np.log, weights_for(near(1), between(0.5, 2))),
    "special.xlog1py": weighted(mp.log1p, np.log1p, weights_for(near(1), between(-1, 2))),
}
