"""Hyperbolic functions of z = x + iy. The circular ones are the same, a quarter turn away."""

from collections.abc import Callable

from fastops._simd.lang.complex import Complex
from fastops._simd.lang.flow import patch
from fastops._simd.lang.fused_multiply import fma
from fastops._simd.lang.lanes import Lanes, copysign, isfinite, isinf, where
from fastops._simd.math import exponential
from fastops._simd.math.cmath.exponentials import turn
from fastops._simd.math.cmath.scaling import shed_growth


def times_i(z: Complex) -> Complex:
    return Complex(-z.imag, z.real)


def rotated(function: Callable[[Complex], Complex], z: Complex) -> Complex:
    """-i function(iz)."""
    return -times_i(function(times_i(z)))


def _factors(z: Complex) -> tuple[Lanes, Lanes, Complex]:
    """sinh x, cosh x and exp(iy), the last holding any growth that would overflow the others."""
    size, direction = shed_growth(abs(z.real), turn(z.imag))
    m = exponential.expm1(size)
    decay = 1 / (m + 1)
    return copysign(0.5 * fma(m, decay, m), z.real), 0.5 * (m + 1 + decay), direction


def _is_special(z: Complex) -> Lanes:
    return ~(isfinite(z.real) & isfinite(z.imag))


def sinh(z: Complex) -> Complex:
    """sinh x cos y + i cosh x sin y."""
    x, y = z
    odd, even, (cosine, sine) = _factors(z)
    real, imag = odd * cosine, even * sine

    def annex_g() -> Complex:
        kept = ((x == 0) | isinf(x)) & ~isfinite(y)
        return Complex(where(kept, x, real), where(y == 0, y, imag))

    return patch(Complex(real, imag), _is_special(z), annex_g)


def cosh(z: Complex) -> Complex:
    """cosh x cos y + i sinh x sin y."""
    x, y = z
    odd, even, (cosine, sine) = _factors(z)
    real, imag = even * cosine, odd * sine

    def annex_g() -> Complex:
        on_axis = (x == 0) | (y == 0)
        zero = copysign(0, x) * copysign(1, y)
        return Complex(where(isinf(x) & ~isfinite(y), abs(x), real), where(on_axis, zero, imag))

    return patch(Complex(real, imag), _is_special(z), annex_g)


def tanh(z: Complex) -> Complex:
    """With e = exp(-2|x|), m = e - 1: (±m (1 + e) + 4i e sin y cos y) / (m**2 + 4e cos(y)**2)."""
    x, y = z
    cosine, sine = turn(y)
    e, m = exponential.exp(-2 * abs(x)), exponential.expm1(-2 * abs(x))
    weight = 4 * e * cosine
    real, imag = Complex(copysign(fma(m, e, m), x), weight * sine) / fma(m, m, weight * cosine)

    def annex_g() -> Complex:
        flat = (y == 0) | (isinf(x) & ~isfinite(y))
        limit = where(isinf(x), copysign(1, x), where(x == 0, x, real))
        return Complex(limit, where(flat, copysign(0, y), imag))

    return patch(Complex(real, imag), _is_special(z), annex_g)


def sin(z: Complex) -> Complex:
    return rotated(sinh, z)


def cos(z: Complex) -> Complex:
    return cosh(times_i(z))


def tan(z: Complex) -> Complex:
    return rotated(tanh, z)
