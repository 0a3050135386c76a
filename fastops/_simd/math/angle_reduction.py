"""Angles as whole quarter turns and a remainder of about pi / 4 at most."""

import math
from typing import NamedTuple

from fastops._core.dtypes import FLOAT32, FLOAT64, INT32, INT64
from fastops._simd.lang.floats import shifter_for, two_product
from fastops._simd.lang.flow import patch, select
from fastops._simd.lang.fused_multiply import fma, two_sum
from fastops._simd.lang.lanes import Lanes, at_least, by_precision, rint
from fastops._simd.lang.memory import gather, table
from fastops._simd.math.coefficients import trigonometric as fits


class Reduced(NamedTuple):
    """The angle `quarters` pi / 2 + `remainder`."""

    quarters: Lanes  # integers, of which only the two lowest bits count
    remainder: Lanes


def reduce_angle(size: Lanes) -> Reduced:
    """Reduce an angle that is not negative. The remainder of infinity or NaN is NaN.

    With n = rint(size / (pi / 2)), subtract n pi / 2 in three parts (Cody and Waite). The first
    fma is exact, and so is the second wherever it cancels.
    """
    shifter = shifter_for(size.dtype)
    shifted = fma(size, 2 / math.pi, shifter)
    n, remainder = shifted - shifter, size
    for part in by_precision(size, fits.HALF_PI_F32, fits.HALF_PI_F64):
        remainder = fma(n, -part, remainder)
    quick = Reduced(shifted.bits, remainder)
    large = size > by_precision(size, fits.QUICK_LIMIT_F32, fits.QUICK_LIMIT_F64)

    def reduce_large() -> Reduced:
        """Tested apart, so that infinities skip the long way at no cost to the usual path."""
        return patch(quick, large & (size < math.inf), lambda: _reduce_exactly(size))

    return patch(quick, large, reduce_large)


def _reduce_exactly(size: Lanes) -> Reduced:
    """Reduce any finite angle from 2**20 up, after Payne and Hanek.

    Write it as m 2**e, with e a multiple of 32 and m a whole number below 2**85. Whole turns do not
    count, so it makes m c quarter turns, where c = 2**e / (pi / 2) modulo 4 comes from a table in
    four parts. A float32 comes within 2**-30 of a whole number of quarter turns and a float64
    within 2**-62. Where they do, the sums below are good to 2**-70 and 2**-120.
    """
    x = size.to(FLOAT64)
    inverse_power, c0, c1, c2, c3 = _row_by_selects(x) if size.dtype == FLOAT32 else _row(x)
    m = x * inverse_power
    head = fma(m, c0, -4 * rint(m * c0 / 4))  # exact, and below 2**35 like m c1
    shifted = fma(m, c1, head) + shifter_for(x.dtype)
    fraction = head - (shifted - shifter_for(x.dtype))  # exact too
    half_pi, half_pi_rest, _ = fits.HALF_PI_F64
    if size.dtype == FLOAT32:
        remainder = fma(m, c2, fma(m, c1, fraction)) * half_pi
        return Reduced(shifted.bits.to(INT32), remainder.to(FLOAT32))

    high, low = two_product(m, c2)
    rest = fma(m, c3, low)
    for term in (*two_product(m, c1), high):
        fraction, error = two_sum(fraction, term)
        rest += error
    rest = fma(fraction, half_pi_rest, rest * half_pi)
    return Reduced(shifted.bits, fma(fraction, half_pi, rest))


def _row(x: Lanes) -> tuple[Lanes, ...]:
    """2**-e and the parts of c."""
    last_place = (x.bits >> 52).to(INT32) - (1023 + 52)
    row = at_least(last_place + fits.ROW_STEP, 0) // fits.ROW_STEP
    inverse_power = ((1023 - (row - 1) * fits.ROW_STEP).to(INT64) << 52).view(FLOAT64)
    parts = table([part for each in fits.QUARTER_TURNS for part in each], FLOAT64)
    return inverse_power, *(gather(parts + column, row * 4) for column in range(4))


def _row_by_selects(x: Lanes) -> tuple[Lanes, ...]:
    """`_row` without its slow gathers, for the few rows that float32 reaches."""
    exponents = range(-fits.ROW_STEP, 128 - 52, fits.ROW_STEP)
    rows = [
        tuple(map(x.like, (2.0**-e, *parts)))
        for e, parts in zip(exponents, fits.QUARTER_TURNS, strict=False)
    ]
    found = rows[0]
    for e, row in zip(exponents[1:], rows[1:], strict=True):
        found = select(x >= 2.0 ** (e + 52), row, found)
    return found
