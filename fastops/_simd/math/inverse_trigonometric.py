"""Arcsine, arccosine and arctangent."""

import math

from fastops._simd.lang.fused_multiply import fma
from fastops._simd.lang.lanes import (
    Lanes,
    at_least,
    at_most,
    by_precision,
    copysign,
    signbit,
    sqrt,
    where,
)
from fastops._simd.math.coefficients import inverse_trigonometric as fits
from fastops._simd.math.series import odd_series, padded_square


def asin(x: Lanes) -> Lanes:
    """Beyond 1 / 2, asin(|x|) = pi / 2 - 2 asin(sqrt((1 - |x|) / 2))."""
    folded, angle = _folded_asin(abs(x))
    return copysign(where(folded, fma(angle, -2, math.pi / 2), angle), x)


def acos(x: Lanes) -> Lanes:
    """pi / 2 - asin(x). Beyond 1 / 2, acos(|x|) = 2 asin(sqrt((1 - |x|) / 2)) = pi - acos(-|x|)."""
    folded, angle = _folded_asin(abs(x))
    angle = copysign(angle, x)
    return where(folded, fma(angle, 2, where(x < 0, x.like(math.pi), 0)), math.pi / 2 - angle)


def _folded_asin(size: Lanes) -> tuple[Lanes, Lanes]:
    """Whether `size` passes 1 / 2, and asin(t) = t + t**3 ASIN(t**2) for the t in [0, 1 / 2]."""
    folded = size > 0.5
    gap = fma(size, -0.5, 0.5)
    t, z = where(folded, sqrt(gap), size), where(folded, gap, padded_square(size))
    return folded, odd_series(t, z, by_precision(t, fits.ASIN_F32, fits.ASIN_F64))


def atan(x: Lanes) -> Lanes:
    """Beyond 1, atan(|x|) = pi / 2 - atan(1 / |x|)."""
    size = abs(x)
    return copysign(_first_quadrant(at_most(size, 1) / at_least(size, 1), size > 1), x)


def atan2(y: Lanes, x: Lanes) -> Lanes:
    """The angle of (|x|, |y|) from the smaller over the larger, mirrored by the two signs."""
    rise, run = abs(y), abs(x)
    slope = at_most(rise, run) / at_least(run, rise)  # a NaN in either reaches the quotient
    # 0 / 0 counts as 0, and inf / inf as 1.
    slope = where(rise == run, (rise != 0).to(x.dtype), slope)
    angle = _first_quadrant(slope, rise > run)
    return copysign(where(signbit(x), math.pi - angle, angle), y)


def _first_quadrant(t: Lanes, steep: Lanes) -> Lanes:
    """atan(t) = t + t**3 ATAN(t**2) for t in [0, 1], or atan(1 / t) where `steep`."""
    angle = odd_series(t, padded_square(t), by_precision(t, fits.ATAN_F32, fits.ATAN_F64))
    return where(steep, math.pi / 2 - angle, angle)
