"""erfc and the normal distribution Phi, accurate far into the tails. Fits: ci/fits/normal.py."""

import math

from fastops._simd.lang.floats import scale2, two_product
from fastops._simd.lang.flow import patch
from fastops._simd.lang.fused_multiply import fma
from fastops._simd.lang.lanes import Lanes, by_precision, where
from fastops._simd.math.coefficients import normal as fits
from fastops._simd.math.erf import NORMAL_F64
from fastops._simd.math.exponential import exp_parts
from fastops._simd.math.gaussian import Tail
from fastops._simd.math.logarithm import log
from fastops._simd.math.logistic import HEADROOM
from fastops._simd.math.polynomial import horner

_ERFC = (
    Tail(11, fits.ERFC_STEP_F32, fits.ERFC_DRIFT_F32, fits.ERFC_BELL_F32, fits.ERFC_RATIO_F32),
    Tail(27.625, fits.ERFC_STEP_F64, fits.ERFC_DRIFT_F64, fits.ERFC_BELL_F64, fits.ERFC_RATIO_F64),
)
_NORMAL = (  # Phi(-a). In float32 the fits are two terms longer than gelu's
    Tail(
        15.5,
        fits.NORMAL_STEP_F32,
        fits.NORMAL_DRIFT_F32,
        fits.NORMAL_BELL_F32,
        fits.NORMAL_RATIO_F32,
    ),
    NORMAL_F64,
)


def erfc(x: Lanes) -> Lanes:
    """The tail at |x|, or 2 minus that for a negative x."""
    beyond = by_precision(x, *_ERFC).at(x)
    return where(x < 0, 2 - beyond, beyond)


def ndtr(x: Lanes) -> Lanes:
    """The tail at |x|, or 1 minus that for a positive x."""
    beyond = by_precision(x, *_NORMAL).at(x)
    return where(x > 0, 1 - beyond, beyond)


def erfcx(x: Lanes) -> Lanes:
    """erfc's rational without its drift. For a negative x, 2 exp(x**2) - erfcx(-x)."""
    tail = by_precision(x, *_ERFC)
    a = tail.distance(x)
    ratio = tail.ratio(a, scale=1)
    right = fma(a * a * -tail.drift, ratio, ratio)

    def left() -> Lanes:
        square, lost = two_product(a, a)
        m, n = exp_parts(square)
        return scale2(fma(m, lost, m), n + 1, below_two=True) - right

    end = by_precision(x, fits.ERFC_END_F32, fits.ERFC_END_F64)
    return patch(patch(right, x < 0, left), x > end, lambda: _far_erfcx(x))


def log_ndtr(x: Lanes) -> Lanes:
    """log(R(a)) - a**2 log(2) / step on the left, and log(1 - Phi(-a)) on the right, for a = |x|.

    Both are log(y) - u v, so they share the logarithm. On the right, u is what rounding added to
    y = 1 - Phi(-a), and v is close to 1 / y.
    """
    tail = by_precision(x, *_NORMAL)
    a = tail.distance(x)
    ratio = tail.ratio(a, scale=1)
    beyond = tail.bell(a) * (ratio * 2.0**-HEADROOM)
    rest = 1 - beyond
    right = x > 0
    y = where(right, rest, ratio)
    u = where(right, beyond - (1 - rest), a)
    v = where(right, 1 + beyond, fma(a, tail.drift, 0.5 * a))
    near = -fma(u, v, -log(y))  # negated last, so that the right tail underflows to -0

    def far_left() -> Lanes:
        return fma(-0.5 * x, x, log(0.5 * _far_erfcx(abs(x) * math.sqrt(0.5))))

    end = by_precision(x, fits.ERFC_END_F32, fits.ERFC_END_F64) * math.sqrt(2)
    return patch(near, x < -end, far_left)


def _far_erfcx(a: Lanes) -> Lanes:
    """P(1 / a**2) / a, from ERFC_END on."""
    inverse = 1 / a
    return inverse * horner(
        inverse * inverse, by_precision(a, fits.FAR_ERFCX_F32, fits.FAR_ERFCX_F64)
    )
