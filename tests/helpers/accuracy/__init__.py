"""Exact references for the inexact ops, and the ULP measure."""

import functools
import itertools
import math

import numpy as np
from numpy import inf, nan

from accuracy import bessel, cylinder, elementary, gamma, incomplete_gamma, information, normal
from accuracy.reference import mp
from fastops._core.registry import OPS

# A key is an op's name, then any words that tell its variants apart.
REFERENCES = {
    name: reference
    for family in (elementary, normal, gamma, bessel, cylinder, information, incomplete_gamma)
    for name, reference in family.REFERENCES.items()
}


def entry(name):
    """The registry's entry for a key of REFERENCES, or None."""
    return OPS.get(name.split()[0])


def function(name):
    if name == "glu":  # its two arguments are the halves of one array
        return lambda *halves, out=None: OPS[name].function(np.concatenate(halves), out=out)
    return with_settings(entry(name).function, name)


def with_settings(op, name):
    """`op` as a function of its operands. polygamma's one setting comes before them."""
    keywords = REFERENCES[name].keywords
    if name.startswith("polygamma") and keywords:
        return functools.partial(op, keywords["n"])
    return functools.partial(op, **keywords)


def bound(name, dtype):
    """The promise, in ULP."""
    bounds = REFERENCES[name].bounds
    return bounds[np.dtype(dtype) == np.float64] if bounds else entry(name).max_ulp


def landmarks(dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 0.5, 1 - info.epsneg, 1, 2, 3, info.max, inf]
    return np.array([*sizes, *(-float(size) for size in sizes), nan], dtype)


def samples(name, dtype, count, seed=0):
    """About `count` inputs, one row for each argument."""
    reference, rng = REFERENCES[name], np.random.default_rng(seed)
    share = count // len(reference.samplers)
    with np.errstate(all="ignore"):
        drawn = [np.atleast_2d(sampler(rng, dtype, share)) for sampler in reference.samplers]
    fixed = np.array(list(itertools.product(landmarks(dtype), repeat=reference.arity)))
    return np.concatenate([fixed.T, *drawn], axis=1)


def exact_values(name, x):
    """A function of one argument on an array, rounded to float64."""
    return np.array([float(REFERENCES[name](each)) for each in x.astype(float).flat]).reshape(
        x.shape
    )


def ulp(magnitude, info):
    """The spacing of floats at an exact magnitude."""
    exponent = mp.frexp(magnitude)[1] - 1 if magnitude else info.minexp
    return mp.ldexp(1, max(exponent, info.minexp) - info.nmant)


def ulp_error(result, exact, info, scale=0.0):
    """The distance in ULP. It is infinite for a wrong NaN, infinity or sign of zero."""
    rounded = float(info.dtype.type(float(exact)))
    if not (math.isfinite(result) and math.isfinite(rounded)):
        return 0.0 if str(result) == str(rounded) else inf
    if result == 0 and not scale and math.copysign(1, result) != math.copysign(1, rounded):
        return inf
    return float(abs(mp.mpf(result) - exact) / ulp(max(abs(exact), abs(scale)), info))


def measure(name, arguments):
    """A function from anyone's results, one for each column of `arguments`, to errors in ULP."""
    reference, info = REFERENCES[name], np.finfo(arguments.dtype)
    with np.errstate(all="ignore"):
        scales = reference.scale(*arguments) if reference.scale else np.zeros(arguments.shape[1])
        exact = [reference(*x) for x in arguments.T.tolist()]

    @np.errstate(all="ignore")
    def errors_of(results):
        rows = zip(results.tolist(), exact, scales.tolist(), strict=True)
        return np.array([ulp_error(y, value, info, scale) for y, value, scale in rows])

    return errors_of


def errors(name, arguments):
    """The op's error in ULP for each column of `arguments`."""
    return measure(name, arguments)(function(name)(*arguments))


def worst(name, arguments):
    """The largest error, and the arguments that give it."""
    found = errors(name, arguments)
    return found.max(), arguments[:, found.argmax()]
