"""Quotients and remainders. None traps: an integer quotient by zero is 0."""

import numpy as np

from fastops._core.dtypes import FLOAT32, FLOAT64, INT64
from fastops._simd.lang import bits
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.lang.flow import Variable, patch, repeat_while
from fastops._simd.lang.fused_multiply import fma, fma_if_cheap
from fastops._simd.lang.lanes import (
    Lanes,
    any_lane,
    at_least,
    copysign,
    floor,
    isfinite,
    isinf,
    trunc,
    where,
)


def divide(a: Number, b: Number) -> Number:
    if not isinstance(b, Complex):
        return a / b
    a = a if isinstance(a, Complex) else Complex(a, a.like(0))
    info = np.finfo(b.real.dtype)
    huge, tiny = float(info.max) / 4, float(info.tiny / info.eps)
    sizes = [at_least(abs(z.real), abs(z.imag)) for z in (a, b)]

    def rescaled() -> Complex:
        up = float(info.eps) ** -2
        s, t = (where(x > huge, 0.25, where(x < tiny, up, x.like(1))) for x in sizes)
        by_zero = Complex(a.real / abs(b.real), a.imag / abs(b.imag))
        return patch(_smith(a * s, b * t) * (t / s), b == 0, lambda: by_zero)

    extreme = (sizes[0] > huge) | ((sizes[0] < tiny) & (sizes[0] > 0))
    return patch(_smith(a, b), extreme | (sizes[1] > huge) | (sizes[1] < tiny), rescaled)


def _smith(a: Complex, b: Complex) -> Complex:
    """Divide through by the divisor's larger part, so that nothing is squared."""
    flat = abs(b.real) >= abs(b.imag)
    large, small = where(flat, b.real, b.imag), where(flat, b.imag, b.real)
    x, y = where(flat, a.real, a.imag), where(flat, a.imag, a.real)
    ratio = small / large
    imag = where(flat, fma(-x, ratio, y), fma(x, ratio, -y))
    return Complex(fma(y, ratio, x), imag) / fma(small, ratio, large)


def truncated_quotient(a: Lanes, b: Lanes) -> Lanes:
    if a.is_float:
        return trunc(a / b)
    return _integer_quotient(a, b, floored=False)


def floored_quotient(a: Lanes, b: Lanes) -> Lanes:
    if not a.is_float:
        return _integer_quotient(a, b, floored=True)
    guess = floor(a / b)  # one too high if the quotient rounded up to an integer
    left = where(guess == 0, a, fma(-guess, b, a))
    quotient = where(_opposite(left, b), guess - 1, guess)
    return where(isinf(a) & (b != 0), np.nan, quotient)


def _opposite(remainder: Lanes, b: Lanes) -> Lanes:
    return ((remainder < 0) & (b > 0)) | ((remainder > 0) & (b < 0))


def _integer_quotient(a: Lanes, b: Lanes, floored: bool) -> Lanes:
    """No CPU has a SIMD integer division, but a float with spare bits gives the same quotient."""
    real = FLOAT32 if a.dtype.itemsize <= 2 else FLOAT64
    x, y, signed = a.to(real), b.to(real), a.dtype.kind == "i"
    if b.uniform and a.dtype.itemsize < 8 and (floored or not signed):
        return where(b == 0, 0, _floor_by_reciprocal(x, y).to(a.dtype))
    # Half a step away from any integer, the error of a hoisted reciprocal does not matter.
    ratio = (x + copysign(0.5, y if floored else x)) * (1 / y) if b.uniform else x / y
    quotient = (floor(ratio) if floored and signed else ratio).to(a.dtype)

    def exactly() -> Lanes:
        divisor = where((b == 0) | (b == -1) if signed else b == 0, 1, b)
        truncated = a // divisor
        if not (floored and signed):
            return truncated
        return truncated - _opposite(a - truncated * divisor, divisor).to(INT64)

    if a.dtype.itemsize == 8:
        quotient = patch(quotient, at_least(abs(x), abs(y)) > 2.0**49, exactly)
    quotient = where(b == -1, -a, quotient) if signed else quotient  # the minimum wraps
    return where(b == 0, 0, quotient)


def _floor_by_reciprocal(x: Lanes, y: Lanes) -> Lanes:
    """Integers whose low bits are floor(x / y), for whole x and y with bits to spare.

    That is the integer nearest to (x + 1/2 with y's sign) / y - 1/2, which is never near a tie.
    """
    inverse = 1 / y
    nearly = fma_if_cheap(x, inverse, 0.5 * abs(inverse) - 0.5)
    return (nearly + 1.5 * 2.0 ** np.finfo(x.dtype).nmant).bits


def lcm(a: Lanes, b: Lanes) -> Lanes:
    return truncated_quotient(bits.unsigned(abs(a)), bits.gcd(a, b)).view(a.dtype) * abs(b)


def fmod(a: Lanes, b: Lanes) -> Lanes:
    """The exact remainder with the sign of `a`."""
    if not a.is_float:
        return a - truncated_quotient(a, b) * b
    x, y = abs(a), abs(b)
    too_long = (x >= y * 2.0 ** np.finfo(a.dtype).nmant) & isfinite(x) & (y > 0)
    size = patch(_short_remainder(x, y), too_long, lambda: _long_remainder(x, y, too_long))
    return copysign(size, a)


def remainder(a: Lanes, b: Lanes) -> Lanes:
    """The remainder with the sign of `b`."""
    if not a.is_float:
        return a - floored_quotient(a, b) * b
    left = fmod(a, b)
    return where(_opposite(left, b), left + b, left)


def _short_remainder(x: Lanes, y: Lanes) -> Lanes:
    """For a quotient that the float holds: it is right or one too high, and the fma is exact."""
    left = fma(-trunc(x / y), y, x)
    return where(x < y, x, where(left < 0, left + y, left))


def _long_remainder(x: Lanes, y: Lanes, wanted: Lanes) -> Lanes:
    """Long division: each round reduces by `y` times a power of two that keeps it short."""
    digits = np.finfo(x.dtype).nmant
    fraction = (1 << digits) - 1
    normal = where(y < 1, y * 2.0**digits, y)
    significand = ((normal.bits & fraction) | x.like(1).bits).view(x.dtype)
    left = Variable(where(wanted, x, 0))
    with repeat_while(lambda: any_lane(wanted & (left.value >= y))):
        leading_bit = (left.value.bits & ~fraction).view(x.dtype)
        divisor = at_least(significand * 2.0 ** (1 - digits) * leading_bit, y)
        left.value = _short_remainder(left.value, divisor)
    return left.value
