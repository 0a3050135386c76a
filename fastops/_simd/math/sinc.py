"""sin(pi x) / (pi x). Fits: ci/fits/sinc.py.

x is reduced before pi comes in, and exactly, so the roots and huge arguments lose nothing.
"""

import math

import numpy as np

from fastops._simd.lang.complex import Complex
from fastops._simd.lang.floats import nearest_integer, power_of_two, scale2
from fastops._simd.lang.flow import patch
from fastops._simd.lang.fused_multiply import fma
from fastops._simd.lang.lanes import (
    Lanes,
    at_least,
    at_most,
    by_precision,
    clamp,
    copysign,
    isinf,
    where,
)
from fastops._simd.math.cmath.scaling import larger_part, moderate, squared_modulus
from fastops._simd.math.coefficients import sinc as fits
from fastops._simd.math.exponential import exp2_near_zero, expm1
from fastops._simd.math.polynomial import horner
from fastops._simd.math.series import padded_square


def sinc(x: Lanes) -> Lanes:
    """(-1)**n sinc(r) r / |x|, for |x| = n + r."""
    a = at_least(abs(x), 2.0**-40)  # where the result has long been 1
    sign, r = _reduce(a)
    return fma(sign * r / a, central_sinc(r), 0)  # adding 0 makes every root +0


def complex_sinc(z: Complex) -> Complex:
    """(sin(pi x) cosh(pi y) + i cos(pi x) sinh(pi y)) / (pi z), for z = x + iy.

    The powers of two in exp(pi |y|) and 1 / z are kept apart, so nothing overflows early.
    """
    x, y = z
    sign, r = _reduce(abs(x))
    complement = 0.5 - abs(r)
    sine = copysign(1, x) * r * central_sinc(r)  # both over pi
    cosine = complement * central_sinc(complement)
    odd = -0.5 * expm1(-math.tau * abs(y))  # sinh(pi |y|) / exp(pi |y|)
    fraction, n = _exp_pi_parts(abs(y))
    early = at_most(n, by_precision(x, 86, 920))  # keeps a tiny part from underflowing
    weight = sign * fraction * power_of_two(early) * where(isinf(x), 0 * y, 1)
    above = Complex(sine * ((1 - odd) * weight), cosine * (copysign(odd, y) * weight))

    largest = np.finfo(x.dtype).max
    below, shift, _ = moderate(Complex(*(clamp(part, -largest, largest) for part in z)))
    quotient = above * (below.conjugate() / squared_modulus(below))
    exponent = at_most(n - early - shift, by_precision(x, 252, 2044))
    value = Complex(*(scale2(part, exponent) for part in quotient))
    near_zero = larger_part(z) < by_precision(x, 2.0**-8, 2.0**-15)
    return patch(value, near_zero, lambda: 1 - z * z * (math.pi**2 / 6))


def _reduce(a: Lanes) -> tuple[Lanes, Lanes]:
    """(-1)**n and r, for a = n + r >= 0 with |r| <= 1/2. r is 0 for a huge or infinite a."""
    whole = 2.0 ** np.finfo(a.dtype).nmant  # from here on, every float is an integer
    a = at_most(a, 2 * whole)  # and from here on, an even one
    shifter = where(a < whole, a.like(whole), 0)
    shifted = a + shifter
    sign = (shifted.bits << (8 * a.dtype.itemsize - 1)) | a.like(1).bits
    return sign.view(a.dtype), a - (shifted - shifter)


def central_sinc(r: Lanes) -> Lanes:
    """sinc(r) for |r| <= 1/2."""
    return horner(padded_square(r), by_precision(r, fits.SINC_F32, fits.SINC_F64))


def _exp_pi_parts(a: Lanes) -> tuple[Lanes, Lanes]:
    """(m, n) with exp(pi a) = m * 2**n. Rounding pi a would cost about pi a ULP."""
    a = at_most(a, by_precision(a, 100, 1000))  # where sinc overflows, whatever the real part
    high, low = by_precision(a, fits.PI_LOG2_E_F32, fits.PI_LOG2_E_F64)
    n = nearest_integer(a, high)
    return exp2_near_zero(fma(a, low, fma(a, high, -n))), n
