"""The inverse of the logistic function."""

import math

import numpy as np

from fastops._simd.bits import unsigned
from fastops._simd.coefficients.hyperbolic import ATANH_F32, ATANH_F64
from fastops._simd.flow import patch
from fastops._simd.lanes import Lanes, at_most, by_precision, copysign, fma
from fastops._simd.logarithm import log
from fastops._simd.series import odd_series


def logit(p: Lanes) -> Lanes:
    """±log((1 - q) / q), where q, the smaller of p and 1 - p, is exact.

    That is k log(2) + 2 atanh(s), for w = 2**k q and s = (1 - q - w) / (1 - q + w). As in
    `hyperbolic.atanh`, subtracting bits gives a k for which |s| < 0.234. Near p = 1/2, k is 0 and
    the numerator is exact.
    """
    info, centred = np.finfo(p.dtype), p - 0.5
    q = at_most(p, 1 - p)
    rounding = unsigned(p.like(1.4)) - unsigned(p.like(1))
    k = (unsigned(1 - q) - unsigned(q) + rounding) >> info.nmant
    w = (unsigned(q) + (k << info.nmant)).view(p.dtype)
    above = abs(centred) + (0.5 - w)
    s = above / fma(w, 2, above)
    half = odd_series(s, s * s, by_precision(p, ATANH_F32, ATANH_F64))
    size = fma(_as_float(k, p), math.log(2), half + half)
    return copysign(patch(size, ~(q >= info.tiny), lambda: log(q)), centred)


def _as_float(k: Lanes, like: Lanes) -> Lanes:
    """Small unsigned integers as floats of their size. AVX2 cannot convert from 64 bits."""
    whole = like.like(2.0 ** np.finfo(like.dtype).nmant)
    return (k | unsigned(whole)).view(like.dtype) - whole
