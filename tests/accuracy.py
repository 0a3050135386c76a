"""Exact references for the inexact ops, inputs that are hard for them, and the ULP measure."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable

import mpmath
import numpy as np
from numpy import inf, nan

from fastops._registry import OPS

mp = mpmath.mp.clone()
mp.prec = 100
FAR = 4096  # beyond this, exponentials have left the range of every dtype


# Samplers: each draws `count` values of `dtype`.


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


# References


def bounded(x):
    return mp.mpf(max(-FAR, min(x, FAR)))


def exp(x):
    return mp.exp(bounded(x))


def expm1(x):
    return mp.expm1(bounded(x))


def sigmoid(x):
    return 1 / (1 + exp(-x))


def softplus(x):
    return mp.log1p(exp(x)) if x < FAR else x


def gelu_tanh(x):
    return x * sigmoid(mp.sqrt(8 / mp.pi) * (x + mp.mpf("0.044715") * x**3))


def selu(x):
    alpha = mp.mpf("1.6732632423543772848170429916717")
    return mp.mpf("1.0507009873554804934193349852946") * (x if x > 0 else alpha * expm1(x))


def glu_at_edges(x, gate):
    return x * float(sigmoid(gate) if math.isinf(gate) else 0.5 + 0 * gate)


def hardsigmoid(x):
    return max(0, min((x + 3) / 6, 1))


def power(x, y):
    if x < 0 and not mp.isint(y):
        return nan
    return exp(y * mp.log(abs(x))) * (-1 if x < 0 and not mp.isint(y / 2) else 1)


def log_sum(x, y, log_base=1):
    return max(x, y) + softplus(-abs(x - y) * log_base) / log_base


def log_sum_scale(x, y):
    """The result crosses zero where its two terms cancel, so the error is relative to them."""
    return np.maximum(x, y).clip(-1, 0)


def limits(*values):
    """The results at -inf, -0, +0 and +inf."""
    table = dict(zip(("-inf", "-0.0", "0.0", "inf"), values, strict=True))
    return lambda x: table.get(str(x), nan)


@dataclasses.dataclass(frozen=True)
class Reference:
    exact: Callable  # in mpmath, for finite, nonzero arguments; a complex result means NaN
    at_edges: Callable  # for zeros, infinities and NaN
    samplers: tuple[Callable, ...]
    arity: int = 1
    keywords: dict = dataclasses.field(default_factory=dict)
    scale: Callable | None = None  # a magnitude whose ULP is the unit, if above the result's

    def __call__(self, *arguments):
        if not all(x and math.isfinite(x) for x in arguments):
            with np.errstate(all="ignore"):
                return float(self.at_edges(*arguments))
        result = self.exact(*map(mp.mpf, arguments))
        return nan if isinstance(result, mp.mpc) else result


def whole_power(n):
    """`pow` multiplies out some exponents that are Python numbers."""
    return Reference(lambda x: x**n, lambda x: np.float64(x) ** n, COMMON, keywords={"exponent": n})


RECTIFIER = limits(-0.0, -0.0, 0.0, inf)

# A key is an op's name, then any words that tell its variants apart.
REFERENCES = {
    "exp": Reference(exp, np.exp, EXPONENTIAL),
    "exp2": Reference(lambda x: 2 ** bounded(x), np.exp2, (*EXPONENTIAL, reaching_ends(abs))),
    "expm1": Reference(expm1, np.expm1, EXPONENTIAL),
    "log": Reference(mp.log, np.log, LOGARITHMIC),
    "log2": Reference(lambda x: mp.log(x) / mp.ln2, np.log2, LOGARITHMIC),
    "log10": Reference(mp.log10, np.log10, LOGARITHMIC),
    "log1p": Reference(mp.log1p, np.log1p, (*LOGARITHMIC, near(0.25, 0.3, 0.41, 0.5))),
    "sqrt": Reference(mp.sqrt, np.sqrt, COMMON),
    "rsqrt": Reference(lambda x: 1 / mp.sqrt(x), lambda x: 1 / np.sqrt(x), COMMON),
    "cbrt": Reference(lambda x: mp.sign(x) * mp.cbrt(abs(x)), np.cbrt, COMMON),
    "sin": Reference(mp.sin, np.sin, PERIODIC),
    "cos": Reference(mp.cos, np.cos, PERIODIC),
    "tan": Reference(mp.tan, np.tan, PERIODIC),
    "asin": Reference(lambda x: mp.asin(x) if abs(x) <= 1 else nan, np.arcsin, INVERSE),
    "acos": Reference(lambda x: mp.acos(x) if abs(x) <= 1 else nan, np.arccos, INVERSE),
    "atan": Reference(mp.atan, np.arctan, INVERSE),
    "sinh": Reference(lambda x: mp.sinh(bounded(x)), np.sinh, EXPONENTIAL),
    "cosh": Reference(lambda x: mp.cosh(bounded(x)), np.cosh, EXPONENTIAL),
    "tanh": Reference(lambda x: mp.tanh(bounded(x)), np.tanh, (*EXPONENTIAL, between(-20, 20))),
    "asinh": Reference(mp.asinh, np.arcsinh, INVERSE),
    "acosh": Reference(lambda x: mp.acosh(x) if x >= 1 else nan, np.arccosh, INVERSE),
    "atanh": Reference(lambda x: mp.atanh(x) if abs(x) <= 1 else nan, np.arctanh, INVERSE),
    "erf": Reference(lambda x: mp.erf(bounded(x)), math.erf, (*INVERSE, between(-6, 6))),
    "sigmoid": Reference(sigmoid, limits(0, 0.5, 0.5, 1), ACTIVATION),
    "gelu": Reference(lambda x: x * mp.ncdf(bounded(x)), RECTIFIER, GAUSSIAN),
    "gelu (tanh)": Reference(gelu_tanh, RECTIFIER, GAUSSIAN, keywords={"approximate": "tanh"}),
    "silu": Reference(lambda x: x * sigmoid(x), RECTIFIER, ACTIVATION),
    "softplus": Reference(
        lambda x: x if x > 20 else softplus(x),  # the default `threshold`
        limits(0, math.log(2), math.log(2), inf),
        ACTIVATION,
    ),
    "mish": Reference(lambda x: x * mp.tanh(softplus(bounded(x))), RECTIFIER, ACTIVATION),
    "logsigmoid": Reference(
        lambda x: -softplus(-x), limits(-inf, -math.log(2), -math.log(2), -0.0), ACTIVATION
    ),
    "elu": Reference(lambda x: x if x > 0 else expm1(x), limits(-1, -0.0, 0, inf), ACTIVATION),
    "selu": Reference(selu, limits(selu(-FAR), -0.0, 0, inf), ACTIVATION),
    "hardswish": Reference(lambda x: x * hardsigmoid(x) or -0.0, RECTIFIER, ACTIVATION),
    "hardsigmoid": Reference(hardsigmoid, limits(0, 0.5, 0.5, 1), ACTIVATION),
    "glu": Reference(
        lambda x, gate: x * sigmoid(gate),
        glu_at_edges,
        (*COMMON_PAIRS, pairs(between(-10, 10), NATURAL_ENDS)),
        arity=2,
    ),
    "pow": Reference(power, lambda x, y: np.float64(x) ** np.float64(y), POWER, arity=2),
    "pow (x, 4)": whole_power(4),
    "pow (x, -2)": whole_power(-2),
    "atan2": Reference(mp.atan2, np.arctan2, COMMON_PAIRS, arity=2),
    "hypot": Reference(mp.hypot, np.hypot, COMMON_PAIRS, arity=2),
    "logaddexp": Reference(log_sum, np.logaddexp, LOG_SUM, arity=2, scale=log_sum_scale),
    "logaddexp2": Reference(
        lambda x, y: log_sum(x, y, mp.ln2), np.logaddexp2, LOG_SUM, arity=2, scale=log_sum_scale
    ),
}


def entry(name):
    """The registry's entry for a key of REFERENCES, or None."""
    return OPS.get(name.split()[0])


def function(name):
    if name == "glu":  # its two arguments are the halves of one array
        return lambda *halves, out=None: OPS[name].function(np.concatenate(halves), out=out)
    return functools.partial(entry(name).function, **REFERENCES[name].keywords)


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


def errors(name, arguments):
    """The op's error in ULP for each column of `arguments`."""
    reference, results = REFERENCES[name], function(name)(*arguments)
    info = np.finfo(arguments.dtype)
    with np.errstate(all="ignore"):
        scales = reference.scale(*arguments) if reference.scale else np.zeros_like(results)
        rows = zip(results.tolist(), arguments.T.tolist(), scales.tolist(), strict=True)
        return np.array([ulp_error(y, reference(*x), info, scale) for y, x, scale in rows])


def worst(name, arguments):
    """The largest error, and the arguments that give it."""
    found = errors(name, arguments)
    return found.max(), arguments[:, found.argmax()]
