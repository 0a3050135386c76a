"""Roots and powers, cut along the negative real axis."""

import math

from fastops._core.dtypes import COMPLEX128, INT32
from fastops._simd.lang import lanes
from fastops._simd.lang.complex import Complex
from fastops._simd.lang.convert import convert
from fastops._simd.lang.flow import choose, patch, select
from fastops._simd.lang.lanes import Lanes, any_lane, copysign, isinf, rint, where
from fastops._simd.math.cmath.exponentials import exp
from fastops._simd.math.cmath.logarithms import log
from fastops._simd.math.cmath.scaling import is_infinite, larger_part, moderate, squared_modulus

_MULTIPLIED_BITS = 4  # whole exponents of up to this many bits are multiplied out


def _root(z: Complex, real: Lanes, modulus: Lanes, scale: Lanes) -> Complex:
    """sqrt(z), given the real part and the modulus of z / scale**2."""
    x, y = z
    larger = lanes.sqrt(0.5 * (abs(real) + modulus)) * scale
    smaller = where(isinf(y) | (larger == 0), abs(y), abs(y) / (larger + larger))
    return Complex(where(x < 0, smaller, larger), copysign(where(x < 0, larger, smaller), y))


def sqrt(z: Complex) -> Complex:
    """The root's larger part is t = sqrt((|x| + |z|) / 2), and its smaller one |y| / 2t."""
    scaled, _, scale = moderate(z)
    return _root(z, scaled.real, lanes.sqrt(squared_modulus(scaled)), scale)


def rsqrt(z: Complex) -> Complex:
    """conj(sqrt(z)) / |z|."""
    scaled, _, scale = moderate(z)
    modulus = lanes.sqrt(squared_modulus(scaled))
    real, imag = _root(z, scaled.real, modulus, scale).conjugate() / (modulus * scale)
    result = Complex(where(modulus == 0, math.inf, real), imag) * (1 / scale)
    return select(is_infinite(z), Complex(real.like(0), copysign(0, -z.imag)), result)


def pow(base: Complex, exponent: Complex) -> Complex:
    """exp(w log z), in float64 because the exponential magnifies the error of w log z.

    Small whole exponents are multiplied out instead, which keeps 1j**2 exactly -1.
    """
    z, w = convert(base, COMPLEX128), convert(exponent, COMPLEX128)
    size, limit = larger_part(z), 2.0 ** (1000 >> _MULTIPLIED_BITS)
    whole = (w.imag == 0) & (rint(w.real) == w.real) & (abs(w.real) < 1 << _MULTIPLIED_BITS)
    multiplied = (whole & (size < limit) & (size > 1 / limit)) | (w == 0)
    general = choose(any_lane(~multiplied), lambda: exp(w * log(z)), lambda: z, likely=True)
    return convert(patch(general, multiplied, lambda: _multiplied_out(z, w.real)), base.dtype)


def _multiplied_out(z: Complex, exponent: Lanes) -> Complex:
    count = abs(exponent).to(INT32)
    square = select(exponent < 0, z.conjugate() / squared_modulus(z), z)
    product = select((count & 1) != 0, square, z.like(1))
    for bit in range(1, _MULTIPLIED_BITS):
        square = square * square
        product = select((count & (1 << bit)) != 0, product * square, product)
    return product
