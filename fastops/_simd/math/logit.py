"""The inverse of the logistic function."""

import math

import numpy as np

from fastops._simd.lang.bits import unsigned
from fastops._simd.lang.flow import patch
from fastops._simd.lang.fused_multiply import fma
from fastops._simd.lang.lanes import Lanes, by_precision
from fastops._simd.math.coefficients.hyperbolic import ATANH_F32, ATANH_F64
from fastops._simd.math.logarithm import log
from fastops._simd.math.polynomial import horner_in_pairs


def logit(p: Lanes) -> Lanes:
    """k log(2) + 2 atanh(d / 2), for w = 2**k and d / 2 = (p - w (1 - p)) / (p + w (1 - p)).

    As in `hyperbolic.atanh`, subtracting bits gives a k for which |d / 2| < 0.234. The numerator
    is rounded once, so nothing is lost near p = 1/2. That needs a normal w and an exact 1 + w,
    which only the very ends of (0, 1) lack.
    """
    info = np.finfo(p.dtype)
    field = (unsigned(p) + unsigned(p.like(1.4)) - unsigned(1 - p)) >> info.nmant
    w = (field << info.nmant).view(p.dtype)
    above = fma(p, 1 + w, -w)
    d = above / fma(above, -0.5, p)
    z = d * d
    series = [c / 4 ** (i + 1) for i, c in enumerate(by_precision(p, ATANH_F32, ATANH_F64))]
    value = fma(_exponent(field, p), math.log(2), fma(d * z, horner_in_pairs(z, series), d))
    low, high = unsigned(p.like(info.tiny)), unsigned(p.like(1 - info.eps))
    return patch(value, unsigned(p) - low > high - low, lambda: log(p / (1 - p)))


def _exponent(field: Lanes, like: Lanes) -> Lanes:
    """The power that an exponent field stands for. AVX2 cannot convert from 64-bit integers."""
    info = np.finfo(like.dtype)
    whole = 2.0**info.nmant
    return (field | unsigned(like.like(whole))).view(like.dtype) - (whole + info.maxexp - 1)
