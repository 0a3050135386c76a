"""Fused multiply-add for CPUs without it, where LLVM would call libm for each lane.

The result is exact whenever the float can hold it, which is what compensated arithmetic needs.
Otherwise it is first rounded to far more bits, so near a tie it can differ from the hardware's.
"""

from fastops._core.dtypes import FLOAT32, FLOAT64
from fastops._simd.lang.floats import two_sum
from fastops._simd.lang.flow import patch
from fastops._simd.lang.lanes import Lanes, intrinsic, isfinite

_LOW_BITS = 27
_SMALLEST_PRODUCT = 2.0**-960  # whose rounding error cannot underflow


def fma(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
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
