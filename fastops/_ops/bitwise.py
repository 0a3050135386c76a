"""Operations on the bits of integers."""

from fastops import _dtypes as dt
from fastops._ops.define import pointwise
from fastops._promotion import Misfit, Promote
from fastops._simd import bits
from fastops._simd.lanes import Lanes, where

_BITS = Promote(dt.INTEGRAL, misfit=Misfit.WRAP)
_INTEGERS = Promote(dt.INTEGER)


@pointwise(_BITS, twin=True)
def bitwise_not(input: Lanes) -> Lanes:
    """~input."""
    return ~input


@pointwise(_BITS, twin=True)
def bitwise_and(input: Lanes, other: Lanes) -> Lanes:
    """input & other."""
    return input & other


@pointwise(_BITS, twin=True)
def bitwise_or(input: Lanes, other: Lanes) -> Lanes:
    """input | other."""
    return input | other


@pointwise(_BITS, twin=True)
def bitwise_xor(input: Lanes, other: Lanes) -> Lanes:
    """input ^ other."""
    return input ^ other


def _within_width(count: Lanes) -> Lanes:
    return bits.unsigned(count) < 8 * count.dtype.itemsize


@pointwise(_INTEGERS, twin=True)
def bitwise_left_shift(input: Lanes, other: Lanes) -> Lanes:
    """input << other. A count that is negative or at least the width gives 0."""
    return where(_within_width(other), input << other, 0)


@pointwise(_INTEGERS, twin=True)
def bitwise_right_shift(input: Lanes, other: Lanes) -> Lanes:
    """input >> other. A count that is negative or at least the width leaves the sign: -1 or 0."""
    return where(_within_width(other), input >> other, -(input < 0).to(input.dtype))


@pointwise(_INTEGERS)
def clz(x: Lanes) -> Lanes:
    """The number of leading zero bits, at the integer's own width."""
    return bits.leading_zeros(x)


@pointwise(_INTEGERS)
def popc(x: Lanes) -> Lanes:
    """The number of one bits in the two's-complement pattern."""
    return bits.ones(x)
