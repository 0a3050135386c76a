"""The length of a vector in the plane."""

import math

import numpy as np

from fastops._simd.lang.fused_multiply import fma
from fastops._simd.lang.lanes import Lanes, at_least, clamp, sqrt, where


def hypot(x: Lanes, y: Lanes) -> Lanes:
    """sqrt(x**2 + y**2), in units of a power of two near the longer side.

    So the squares cannot overflow, and underflow only where they do not matter. An infinite side
    gives infinity even beside NaN.
    """
    a, b = abs(x), abs(y)
    tiny = float(np.finfo(x.dtype).smallest_normal)
    infinite = (a == math.inf) | (b == math.inf)
    longer = where(infinite, 1, at_least(a, b))  # a vast unit would make the other side subnormal
    unit = clamp(longer, tiny, 1 / tiny).bits & x.like(math.inf).bits
    inverse = (x.like(1).bits * 2 - unit).view(x.dtype)
    u, v = a * inverse, b * inverse
    length = sqrt(fma(u, u, v * v)) * unit.view(x.dtype)
    return where(infinite, math.inf, length)
