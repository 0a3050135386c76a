"""Angles as whole quarter turns and a remainder of about pi / 4 at most."""

import math
from typing import NamedTuple

import numpy as np

from fastops._dtypes import FLOAT32, FLOAT64, INT32, INT64
from fastops._simd.coefficients import trigonometric as fits
from fastops._simd.floats import two_product, two_sum
from fastops._simd.flow import Variable, patch, steps
from fastops._simd.lanes import Lanes, at_least, by_precision, constant, fma, rint
from fastops._simd.memory import gather, table

# A float64 has 53 bits and comes within 2**-62 of a quarter turn, so a remainder that is good to
# 2**-60 takes 177 bits of 2 / pi. The first chunk may hold only one of them.
_CHUNKS_USED = 5


class Reduced(NamedTuple):
    """The angle `quarters` pi / 2 + `remainder`."""

    quarters: Lanes  # integers, of which only the two lowest bits count
    remainder: Lanes


def reduce_angle(size: Lanes) -> Reduced:
    """Reduce an angle that is not negative. The remainder of infinity or NaN is NaN.

    With n = rint(size / (pi / 2)), subtract n pi / 2 in three parts (Cody and Waite). The first
    fma is exact, and so is the second wherever it cancels.
    """
    shifter = _shifter(size)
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


def _shifter(x: Lanes) -> float:
    """Adding this rounds to an integer, which lands in the lowest bits of the sum."""
    return 1.5 * 2.0 ** np.finfo(x.dtype).nmant


def _reduce_exactly(size: Lanes) -> Reduced:
    """Reduce any finite angle, after Payne and Hanek.

    Multiply by 2 / pi a chunk at a time, each product exact as two float64s. Whole numbers go to
    `quarters` and fractions to `high` + `low`, so nothing is lost before the sum has cancelled.
    """
    x = size.to(FLOAT64)
    # Earlier chunks would add only whole turns. No float32 is large enough to need later ones.
    first = constant(0, INT32) if size.dtype == FLOAT32 else _first_chunk(x)
    scale = ((1023 - first.to(INT64) * fits.CHUNK_BITS) << 52).view(FLOAT64)
    chunks = table(fits.TWO_OVER_PI_CHUNKS, FLOAT64)
    scaled = Variable(x * scale)
    quarters, high, low = (Variable(x.like(0)) for _ in range(3))
    for index in steps(0, _CHUNKS_USED):
        scaled.value *= 2.0**-fits.CHUNK_BITS
        for term in two_product(scaled.value, gather(chunks + index, first)):
            whole = rint(term)
            total, error = two_sum(high.value, term - whole)
            carry = rint(total)
            high.value, low.value = two_sum(total - carry, low.value + error)
            quarters.value += fma(rint(whole * 0.25), -4, whole) + carry
    half_pi, half_pi_rest, _ = fits.HALF_PI_F64
    remainder = fma(high.value, half_pi, fma(high.value, half_pi_rest, low.value * half_pi))
    return Reduced((quarters.value.to(size.dtype) + _shifter(size)).bits, remainder.to(size.dtype))


def _first_chunk(x: Lanes) -> Lanes:
    """How many leading chunks of 2 / pi give a multiple of 4 when multiplied by `x`."""
    lowest_bit = (x.bits >> 52).to(INT32) - (1023 + 52)
    return at_least(lowest_bit - 2, 0) // fits.CHUNK_BITS
