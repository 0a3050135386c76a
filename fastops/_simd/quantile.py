"""The inverses of erf and of the normal distribution. Fits: ci/fits/quantile.py."""

import math
from collections.abc import Sequence

from fastops._simd.coefficients import quantile as fit
from fastops._simd.flow import patch
from fastops._simd.lanes import Lanes, at_most, by_precision, copysign, fma, sqrt
from fastops._simd.logarithm import log
from fastops._simd.polynomial import horner

_ROOT_TWO = math.sqrt(2)


def erfinv(x: Lanes) -> Lanes:
    w = -log(fma(-x, x, 1))
    return patch(x * _centre(w), w > fit.CENTRE_END, lambda: copysign(_tail(1 - abs(x)), x))


def ndtri(p: Lanes) -> Lanes:
    """sqrt(2) erfinv(x) for x = 2 p - 1. 1 - x**2 and 1 - |x| come from p, which has the digits."""
    w = -log(4 * fma(-p, p, p))
    scaled = fma(p, 2 * _ROOT_TWO, -_ROOT_TWO)

    def tail() -> Lanes:
        return copysign(_ROOT_TWO * _tail(2 * at_most(p, 1 - p)), scaled)

    return patch(scaled * _centre(w), w > fit.CENTRE_END, tail)


def _centre(w: Lanes) -> Lanes:
    """erfinv(x) / x = sqrt(pi) / 2 + w R(w), where w = -log(1 - x**2)."""
    return fma(w, _rational(w, by_precision(w, fit.CENTRE_F32, fit.CENTRE_F64)), fit.CENTRE_START)


def _tail(rest: Lanes) -> Lanes:
    """erfinv(1 - rest) = s + R(s - TAIL_START), where s = sqrt(-log(rest))."""
    s = sqrt(-log(rest))
    offset = at_most(s - fit.TAIL_START, 25)  # binds only at the pole, where R would be NaN
    return s + _rational(offset, by_precision(s, fit.TAIL_F32, fit.TAIL_F64))


def _rational(x: Lanes, coefficients: Sequence[Sequence[float]]) -> Lanes:
    above, below = coefficients
    return horner(x, above) / horner(x, below)
