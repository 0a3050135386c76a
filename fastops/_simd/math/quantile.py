"""The inverses of erf and of the normal distribution. Fits: ci/fits/quantile.py."""

import math
from collections.abc import Callable

from fastops._simd.lang.flow import patch
from fastops._simd.lang.fused_multiply import fma
from fastops._simd.lang.lanes import Lanes, at_most, by_precision, copysign, sqrt
from fastops._simd.math.coefficients import quantile as fits
from fastops._simd.math.logarithm import log
from fastops._simd.math.polynomial import horner


def erfinv(x: Lanes) -> Lanes:
    return _scaled_erfinv(1, x, fma(-x, x, 1), lambda: fma(abs(x), -0.5, 0.5))


def ndtri(p: Lanes) -> Lanes:
    """sqrt(2) erfinv(2 p - 1)."""
    gain = math.sqrt(2)
    scaled = fma(p, 2 * gain, -gain)
    return _scaled_erfinv(gain, scaled, 4 * fma(-p, p, p), lambda: at_most(p, 1 - p))


def _scaled_erfinv(gain: float, scaled: Lanes, gap: Lanes, beyond: Callable[[], Lanes]) -> Lanes:
    """gain erfinv(x), from gain x, the gap 1 - x**2 and the probability h = (1 - |x|) / 2.

    In the centre, erfinv(x) = x (sqrt(pi) / 2 + w R(w)), where w = -log(gap). In the tails its size
    is s + R(s - TAIL_START), where s**2 = -log(2 h) = w + log(2) + log(1 - h). The two share the
    logarithm and the division.
    """
    w = -log(gap)
    above, below = by_precision(w, fits.CENTRE_F32, fits.CENTRE_F64)
    centre = scaled, w.like(fits.CENTRE_START), w * horner(w, above), horner(w, below)

    def tail() -> tuple[Lanes, Lanes, Lanes, Lanes]:
        s = sqrt(w + horner(beyond(), [math.log(2), -1, -1 / 2, -1 / 3]))
        offset = at_most(s - fits.TAIL_START, 25)  # binds only at the pole, where R would be NaN
        above, below = by_precision(w, fits.TAIL_F32, fits.TAIL_F64)
        return copysign(gain, scaled), s, horner(offset, above), horner(offset, below)

    factor, start, numerator, denominator = patch(centre, w > fits.CENTRE_END, tail)
    return factor * (start + numerator / denominator)
