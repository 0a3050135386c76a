"""Fused multiply-add and the exact sum, on which compensated arithmetic stands."""

from fastops._core.dtypes import FLOAT32, FLOAT64
from fastops._simd.lang import target
from fastops._simd.lang.complex import Number
from fastops._simd.lang.flow import patch
from fastops._simd.lang.lanes import Lanes, Operand, intrinsic, isfinite, matched

_LOW_BITS = 27
_SMALLEST_PRODUCT = 2.0**-960  # whose rounding error cannot underflow


def fma(a: Operand, b: Operand, c: Operand) -> Lanes:
    """a * b + c with one rounding."""
    if target.has_fma():
        return intrinsic("fma", a, b, c)
    return _emulated_fma(*matched(a, b, c))


def fma_if_cheap(a: Operand, b: Operand, c: Operand) -> Lanes:
    """a * b + c, for a product whose own rounding would do no harm."""
    a, b, c = matched(a, b, c)
    return fma(a, b, c) if target.has_fma() else a * b + c


def multiply_add(a: Number, b: Number, c: Number) -> Number:
    """a * b + c in any dtype, with one rounding for real floats."""
    return fma(a, b, c) if isinstance(a, Lanes) and a.is_float else a * b + c


def two_sum(a: Lanes, b: Operand) -> tuple[Lanes, Lanes]:
    """a + b, and exactly what its rounding lost."""
    total = a + b
    b_share = total - a
    return total, (a - (total - b_share)) + (b - b_share)


def _emulated_fma(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    """For CPUs without the instruction, where LLVM would call libm for each lane.

    The result is exact whenever the float can hold it, which is what compensated arithmetic needs.
    Otherwise it is first rounded to far more bits, so near a tie it can differ from the hardware's.
    """
    if a.dtype == FLOAT32:
        return (a.to(FLOAT64) * b.to(FLOAT64) + c.to(FLOAT64)).to(FLOAT32)
    product = a * b
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    excess = product - a_high * b_high - a_high * b_low - a_low * b_high - a_low * b_low  # Dekker
    total, lost = two_sum(product, c)
    value = total - (excess - lost + 0)  # subtracting +0 keeps the sign of a zero
    underflows = (abs(product) < _SMALLEST_PRODUCT) & (a != 0) & (b != 0)
    return patch(value, underflows | ~isfinite(value), lambda: intrinsic("fma", a, b, c))


def _halves(x: Lanes) -> tuple[Lanes, Lanes]:
    """Two parts of 26 bits, whose products are exact."""
    high = ((x.bits + (1 << _LOW_BITS - 1)) & -(1 << _LOW_BITS)).view(x.dtype)
    return high, x - high
