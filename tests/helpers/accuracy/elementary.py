"""References for the elementary functions and the activations."""

import math

import numpy as np
from numpy import inf, nan

from accuracy.reference import FAR, Reference, bounded, limits, mp
from accuracy.samplers import (
    ACTIVATION,
    COMMON,
    COMMON_PAIRS,
    EXPONENTIAL,
    GAUSSIAN,
    INVERSE,
    LOG_SUM,
    LOGARITHMIC,
    NATURAL_ENDS,
    PERIODIC,
    POWER,
    between,
    near,
    pairs,
    reaching_ends,
)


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


def tanhshrink(x):
    return x**3 / 3 if abs(x) < 1e-12 else mp.extraprec(100)(lambda: x - mp.tanh(bounded(x)))()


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


def whole_power(n):
    """`pow` multiplies out some exponents that are Python numbers."""
    return Reference(lambda x: x**n, lambda x: np.float64(x) ** n, COMMON, keywords={"exponent": n})


RECTIFIER = limits(-0.0, -0.0, 0.0, inf)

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
    "celu": Reference(lambda x: x if x > 0 else expm1(x), limits(-1, -0.0, 0, inf), ACTIVATION),
    "softsign": Reference(lambda x: x / (1 + abs(x)), limits(-1, -0.0, 0, 1), ACTIVATION),
    "tanhshrink": Reference(tanhshrink, limits(-inf, -0.0, 0, inf), (*ACTIVATION, between(-3, 3))),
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
