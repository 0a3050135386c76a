"""The Bessel functions J, Y and K of orders 0 and 1, and Airy's Ai. Fits: ci/fits/cylinder.py.

Near 0 they are power series. Beyond, they are the leading term of Hankel's expansion, with small
rational corrections in t = 8 / x. The 8 keeps t normal at the largest x.
"""

import math
from typing import Any

from fastops._core.dtypes import FLOAT64
from fastops._simd.lang.floats import scale2, shifter_for, two_product
from fastops._simd.lang.flow import patch
from fastops._simd.lang.fused_multiply import fma
from fastops._simd.lang.lanes import (
    Lanes,
    at_least,
    at_most,
    by_precision,
    clamp,
    copysign,
    rint,
    sqrt,
    where,
)
from fastops._simd.math.angle_reduction import Reduced, reduce_angle
from fastops._simd.math.coefficients import cylinder as fits
from fastops._simd.math.exponential import exp, exp_parts
from fastops._simd.math.logarithm import log
from fastops._simd.math.polynomial import horner
from fastops._simd.math.series import padded_square, split_horner
from fastops._simd.math.trigonometric import sin, sine_of


def j(order: int, x: Lanes) -> Lanes:
    a = abs(x)
    series = horner(padded_square(a), _fit(f"J{order}", x))
    middle = horner(a - (fits.WAVES_FROM + fits.J_WAVES_FROM) / 2, _fit(f"J{order}_MIDDLE", x))
    value = where(a > fits.WAVES_FROM, middle, a * series if order else series)
    value = patch(value, a > fits.J_WAVES_FROM, lambda: _wave(order, a, order))
    return value * copysign(1, x) if order else value


def y(order: int, x: Lanes) -> Lanes:
    series = _singular_series("Y", order, x, residue=-2 / math.pi)
    return patch(series, x > fits.WAVES_FROM, lambda: _wave(order, x, order + 1))


def k(order: int, x: Lanes, scaled: bool = False) -> Lanes:
    """K, or exp(x) K if it is `scaled`."""

    def far() -> Lanes:
        t = 8 / x
        value = sqrt(fma(t, t * _ratio(f"DECAY_{order}", t), t)) * math.sqrt(math.pi / 16)
        return value if scaled else _times_decay(value, x)

    series = _singular_series("K", order, x, residue=1)
    return patch(series * exp(x) if scaled else series, x > fits.DECAY_FROM, far)


def spherical_j0(x: Lanes) -> Lanes:
    a = at_least(abs(x), 2.0**-40)  # where the result has long been 1
    return where(a == math.inf, 0, sin(a) / a)


def airy_ai(x: Lanes) -> Lanes:
    """Away from 0, it is a Bessel function of order 1/3 at zeta = 2/3 |x|**1.5."""

    def far() -> Lanes:
        high, low = _zeta(at_most(abs(x), 2.0**72).to(FLOAT64))
        zeta = high.to(x.dtype)
        t, inverse_root = 8 / zeta, 1 / sqrt(abs(x))

        def amplitude(correction: Lanes) -> Lanes:
            return sqrt(fma(inverse_root, correction, inverse_root)) * (1 / math.sqrt(math.pi))

        def wave() -> Lanes:
            growth, shift = _wave_corrections("THIRD", t)
            quarters, remainder = reduce_angle(high)
            # Only where the phase is lost anyway can this pass pi.
            remainder += clamp(fma(rint(low * (1 / math.tau)), -math.tau, low), -4, 4)
            cosine = _lagging_cosine(quarters.to(x.bits.dtype), remainder.to(x.dtype) + shift)
            return where(x == -math.inf, 0, amplitude(growth) * cosine)

        # The limits matter only long after the result has underflowed.
        lost = clamp((high - zeta.to(FLOAT64) + low).to(x.dtype), -0.5, 0.5)
        size = amplitude(t * _ratio("DECAY_THIRD", t)) * 0.5
        return patch(_times_decay(fma(size, -lost, size), zeta), x < 0, wave)

    start, end = fits.AIRY_SERIES
    held = where(abs(x) < 2.0**-60, 0, x)  # x86 is slow on a subnormal square
    return patch(split_horner(held, _fit("AIRY", x)), (x < start) | (x > end), far)


def _fit(name: str, x: Lanes) -> Any:
    return by_precision(x, getattr(fits, f"{name}_F32"), getattr(fits, f"{name}_F64"))


def _ratio(name: str, x: Lanes) -> Lanes:
    above, below = _fit(name, x)
    return horner(x, above) / horner(x, below)


def _singular_series(kind: str, order: int, x: Lanes, residue: float) -> Lanes:
    """Y or K near 0: x**order (log(x) LOG(x**2) + REST(x**2)), plus `residue` / x for order 1."""
    z = padded_square(x)
    factor, rest = (horner(z, _fit(f"{kind}{order}_{part}", x)) for part in ("LOG", "REST"))
    total = fma(log(x), factor, rest)
    return where(x == 0, residue * math.inf, fma(x, total, residue / x)) if order else total


def _wave(order: int, x: Lanes, lag: int) -> Lanes:
    """J or Y as a modulus times a cosine, whose angle lags x by pi / 4 and `lag` quarter turns."""
    t = 8 / x
    growth, shift = _wave_corrections(str(order), t)
    modulus = sqrt(fma(t, growth, t)) * math.sqrt(0.25 / math.pi)
    quarters, remainder = reduce_angle(abs(x))
    cosine = _lagging_cosine(quarters - lag, remainder + shift)
    return where(x == math.inf, 0, modulus * cosine)


def _wave_corrections(order: str, t: Lanes) -> tuple[Lanes, Lanes]:
    """To the squared modulus, relatively, and to the angle. They share one slow division."""
    z = padded_square(t)
    a, b, c, d = (
        horner(z, part) for name in ("MODULUS", "PHASE") for part in _fit(f"{name}_{order}", t)
    )
    inverse = 1 / (b * d)
    return z * a * d * inverse, t * c * b * inverse


def _lagging_cosine(quarters: Lanes, angle: Lanes) -> Lanes:
    """cos(`quarters` pi / 2 + `angle` - pi / 4), for an angle of a few radians at most."""
    shifter = shifter_for(angle.dtype)
    shifted = fma(angle, 2 / math.pi, -0.5) + shifter
    remainder = fma(shifted - shifter + 0.5, -math.pi / 2, angle)
    return sine_of(Reduced(quarters + shifted.bits + 1, remainder))


def _times_decay(value: Lanes, x: Lanes) -> Lanes:
    """`value` exp(-x), rounded once where it is subnormal."""
    fraction, n = exp_parts(-x)
    return scale2(value * fraction, n, below_two=True)


def _zeta(a: Lanes) -> tuple[Lanes, Lanes]:
    """2/3 a**1.5 as a sum of two floats, since exp and cos would magnify its rounding."""
    root = sqrt(a)
    power, lost = two_product(a, root)
    lost = fma(fma(-root, root, a), 0.5 * root, lost)
    first, second = fits.TWO_THIRDS
    high, low = two_product(power, first)
    return high, fma(lost, first, fma(power, second, low))
