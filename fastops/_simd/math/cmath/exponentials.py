"""Exponentials of z = x + iy: a real exponential of x times a turn through y."""

import math
from collections.abc import Callable

import numpy as np

from fastops._simd.lang.complex import Complex
from fastops._simd.lang.flow import patch, select
from fastops._simd.lang.fused_multiply import fma
from fastops._simd.lang.lanes import Lanes, by_precision, isfinite, isinf, where
from fastops._simd.math import exponential, trigonometric
from fastops._simd.math.cmath.scaling import shed_growth

_LN2_REST = 2.3190468138462996e-17  # log(2) less its nearest float64


def turn(angle: Lanes) -> Complex:
    """exp(i angle)."""
    sine, cosine = trigonometric.sincos(angle)
    return Complex(cosine, sine)


def _grow(z: Complex, direction: Complex, power: Callable[[Lanes], Lanes], base: float) -> Complex:
    """base**x * direction."""
    x, y = z
    exponent, factor = shed_growth(x, direction, base)
    result = factor * power(exponent)

    def annex_g() -> Complex:
        limit = select(x > 0, Complex(x, result.imag), z.like(0))
        special = select(isinf(x) & ~isfinite(y), limit, result)
        return Complex(special.real, where(y == 0, y, special.imag))

    return patch(result, ~isfinite(x), annex_g)


def exp(z: Complex) -> Complex:
    """exp(x) (cos y + i sin y)."""
    return _grow(z, turn(z.imag), exponential.exp, math.e)


def exp2(z: Complex) -> Complex:
    """2**x exp(i y log 2), with the angle in twice the working precision."""
    y = z.imag
    head = float(y.dtype.type(math.log(2)))
    angle = y * head
    rest = fma(y, math.log(2) - head + _LN2_REST, fma(y, head, -angle))
    small_turn = Complex(y.like(1), rest)
    nudge = patch(small_turn, abs(y) > by_precision(y, 2.0**11, 2.0**26), lambda: turn(rest))
    cosine, sine = turn(angle) * nudge
    return _grow(z, Complex(cosine, where(y == 0, y, sine)), exponential.exp2, 2)


def expm1(z: Complex) -> Complex:
    """Near a zero, the real part is expm1(x) cos y - sin(y)**2 / (1 + cos y)."""
    cosine, sine = direction = turn(z.imag)
    real, imag = _grow(z, direction, exponential.exp, math.e)
    near_zero = fma(exponential.expm1(z.real), cosine, -(sine * sine) / (1 + cosine))
    return Complex(where((z.real < 1) & (real > 0.5), near_zero, real - 1), imag)


def sigmoid(z: Complex) -> Complex:
    """With e = exp(-|x|), m = e - 1 and v = 1 + cos y, nothing cancels near the poles in

    (e v - m + i e sin y) / (m**2 + 2 e v) for x >= 0, or e (v + m + i sin y) / (the same) below.
    """
    x, y = z
    cosine, sine = turn(where(isinf(x) & ~isfinite(y), 0, y))
    e, m = exponential.exp(-abs(x)), exponential.expm1(-abs(x))
    v = where(cosine < -0.5, sine * sine / (1 - cosine), 1 + cosine)
    real = where(x < 0, e * where(e < 0.5, cosine + e, v + m), fma(e, v, -m))
    return Complex(real, e * sine) / fma(m, m, 2 * e * v)


def silu(z: Complex) -> Complex:
    """z sigmoid(z). Where the sigmoid underflows, z exp(z) in two steps."""

    def tail() -> Complex:
        half = exponential.exp(0.5 * z.real)
        return z * half * turn(z.imag) * half

    return patch(z * sigmoid(z), z.real < math.log(np.finfo(z.real.dtype).tiny), tail)
