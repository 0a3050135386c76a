"""Sine, cosine and tangent of |x| = n pi / 2 + r, where |r| is about pi / 4 at most."""

from fastops._simd.lang.fused_multiply import fma
from fastops._simd.lang.lanes import Lanes, by_precision, where
from fastops._simd.math.angle_reduction import Reduced, reduce_angle
from fastops._simd.math.coefficients import trigonometric as fits
from fastops._simd.math.polynomial import horner
from fastops._simd.math.series import odd_series, padded_square


def sin(x: Lanes) -> Lanes:
    """sin(r), cos(r), -sin(r) or -cos(r) for n = 0, 1, 2 or 3 modulo 4, times the sign of x."""
    return _flip(sine_of(reduce_angle(abs(x))), x.bits)


def cos(x: Lanes) -> Lanes:
    """The sine of |x| + pi / 2."""
    n, r = reduce_angle(abs(x))
    return sine_of(Reduced(n + 1, r))


def sincos(x: Lanes) -> tuple[Lanes, Lanes]:
    """`sin(x)` and `cos(x)` from one reduction. LLVM shares the polynomials too."""
    n, r = reduce_angle(abs(x))
    return _flip(sine_of(Reduced(n, r)), x.bits), sine_of(Reduced(n + 1, r))


def tan(x: Lanes) -> Lanes:
    """tan(r) for even n and -1 / tan(r) for odd n, times the sign of x.

    tan(r) = (r Q + r**3 P) / Q, where P / Q = TAN(r**2). So written, most of Q's error cancels.
    """
    n, r = reduce_angle(abs(x))
    numerator, denominator = by_precision(x, fits.TAN_F32, fits.TAN_F64)
    z = padded_square(r)
    below = horner(z, denominator)
    above = fma(r, below, r * z * horner(z, numerator))
    odd = _bit_as_sign(n, 0)
    return _flip(where(odd < 0, below, above) / where(odd < 0, above, below), odd ^ x.bits)


def sine_of(angle: Reduced) -> Lanes:
    """From sin(r) = r + r**3 SIN(r**2) and cos(r) = 1 + r**2 COS(r**2), which never pass 1."""
    n, r = angle
    z = padded_square(r)
    sine = odd_series(r, z, by_precision(r, fits.SIN_F32, fits.SIN_F64))
    cosine = horner(z, (1, *by_precision(r, fits.COS_F32, fits.COS_F64)))
    return _flip(where(_bit_as_sign(n, 0) < 0, cosine, sine), _bit_as_sign(n, 1))


def _bit_as_sign(n: Lanes, place: int) -> Lanes:
    return n << (8 * n.dtype.itemsize - 1 - place)


def _flip(x: Lanes, signs: Lanes) -> Lanes:
    """-x where the integers `signs` are negative."""
    return (x.bits ^ (signs & x.like(-0.0).bits)).view(x.dtype)
