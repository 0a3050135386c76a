"""Inverse circular and hyperbolic functions, after Kahan's "Branch Cuts for Complex Elementary
Functions". On a cut, the sign of the zero chooses the side.
"""

import math

from fastops._simd.lang.complex import Complex
from fastops._simd.lang.flow import patch, select
from fastops._simd.lang.fused_multiply import fma
from fastops._simd.lang.lanes import Lanes, by_precision, copysign, isinf, isnan, where
from fastops._simd.math import hyperbolic, logarithm
from fastops._simd.math.cmath.hyperbolic import rotated
from fastops._simd.math.cmath.powers import sqrt
from fastops._simd.math.cmath.scaling import is_infinite, larger_part, moderate, squared_modulus
from fastops._simd.math.inverse_trigonometric import atan2


def _arcsine_parts(z: Complex) -> tuple[Lanes, Lanes, Lanes]:
    """For asin z = u + iv: two lengths in the ratio sin u : cos u, and |v|.

    With a = sqrt(1 - z) and b = sqrt(1 + z), they are x and Re(ab), and sinh v = Im(conj(a) b).
    The terms of each sum have one sign, so nothing cancels.
    """
    huge = by_precision(z.real, 2.0**126, 2.0**1022)

    def shrink() -> tuple[Complex, Lanes]:
        """Far out, dividing z by 4 keeps u and takes log 4 from v."""
        direction = Complex(*(where(isinf(part), copysign(huge, part), part * 0) for part in z))
        like = z.real.like
        return select(is_infinite(z), (direction, like(math.inf)), (z * 0.25, like(math.log(4))))

    w, lost = patch((z, z.real.like(0)), (abs(z.real) > huge) | (abs(z.imag) > huge), shrink)
    upper = Complex(w.real, abs(w.imag))
    a, b = sqrt(1 - upper), sqrt(upper + 1)
    adjacent = fma(a.real, b.real, -a.imag * b.imag)
    height = hyperbolic.asinh(fma(a.real, b.imag, -a.imag * b.real))
    return w.real, where(w.real == 0, 1, adjacent), where(isinf(lost), lost, height + lost)


def asin(z: Complex) -> Complex:
    opposite, adjacent, height = _arcsine_parts(z)
    return Complex(atan2(opposite, adjacent), copysign(height, z.imag))


def acos(z: Complex) -> Complex:
    """pi/2 - asin z, without the subtraction."""
    opposite, adjacent, height = _arcsine_parts(z)
    return Complex(atan2(adjacent, opposite), copysign(height, -z.imag))


def asinh(z: Complex) -> Complex:
    return rotated(asin, z)


def acosh(z: Complex) -> Complex:
    """±i acos z, whichever has a positive real part."""
    angle, height = acos(z)
    return Complex(abs(height), copysign(angle, z.imag))


def atanh(z: Complex) -> Complex:
    """log1p(4x / |1 - z|**2) / 4 + i atan2(2y, 1 - |z|**2) / 2, for x >= 0."""
    x, y = abs(z.real), z.imag
    real = 0.25 * logarithm.log1p(4 * x / squared_modulus(Complex(1 - x, y)))
    imag = 0.5 * atan2(y + y, fma(-y, y, (1 - x) * (1 + x)))
    limit = by_precision(x, 2.0**56, 2.0**500)
    far = (larger_part(z) > limit) | is_infinite(z)
    at_pole = (x == 1) & (abs(y) < 1 / limit)

    def out_of_range() -> Complex:
        """Far out, 1/z ± i pi/2. Beside the pole at 1, the real part is log(2 / |y|) / 2."""
        scaled, _, scale = moderate(z)
        inverse = abs(scaled.real) / squared_modulus(scaled) / scale / scale
        distant = Complex(inverse, where(isnan(y), y, copysign(math.pi / 2, y)))
        pole = Complex(0.5 * (math.log(2) - logarithm.log(abs(y))), imag)
        return select(far, distant, pole)

    result = patch(Complex(real, imag), far | at_pole, out_of_range)
    return Complex(copysign(where(x == 0, x, result.real), z.real), result.imag)


def atan(z: Complex) -> Complex:
    return rotated(atanh, z)
