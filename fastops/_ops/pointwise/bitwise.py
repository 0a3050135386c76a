"""Operations on the bits of integers."""

from fastops._core import dtypes as dt
from fastops._core.promotion import Misfit, Promote
from fastops._ops.define import pointwise
from fastops._simd.lang import bits
from fastops._simd.lang.lanes import Lanes, where

_BITS = Promote(dt.INTEGRAL, misfit=Misfit.WRAP)
_INTEGERS = Promote(dt.INTEGER)


@pointwise(_BITS, in_place=True, aten="bitwise_not bitwise_not.out")
def bitwise_not(input: Lanes) -> Lanes:
    """~input."""
    return ~input


@pointwise(
    _BITS,
    in_place=True,
    aten="__and__.Scalar __and__.Tensor __iand__.Scalar __iand__.Tensor bitwise_and.Scalar "
    "bitwise_and.Scalar_out bitwise_and.Tensor bitwise_and.Tensor_out bitwise_and_.Scalar"
    " bitwise_and_.Tensor",
    takes_self=True,
)
def bitwise_and(input: Lanes, other: Lanes) -> Lanes:
    """input & other."""
    return input & other


@pointwise(
    _BITS,
    in_place=True,
    aten="__ior__.Scalar __ior__.Tensor __or__.Scalar __or__.Tensor bitwise_or.Scalar "
    "bitwise_or.Scalar_out bitwise_or.Tensor bitwise_or.Tensor_out bitwise_or_.Scalar "
    "bitwise_or_.Tensor",
    takes_self=True,
)
def bitwise_or(input: Lanes, other: Lanes) -> Lanes:
    """input | other."""
    return input | other


@pointwise(
    _BITS,
    in_place=True,
    aten="__ixor__.Scalar __ixor__.Tensor __xor__.Scalar __xor__.Tensor bitwise_xor.Scalar "
    "bitwise_xor.Scalar_out bitwise_xor.Tensor bitwise_xor.Tensor_out bitwise_xor_.Scalar"
    " bitwise_xor_.Tensor",
    takes_self=True,
)
def bitwise_xor(input: Lanes, other: Lanes) -> Lanes:
    """input ^ other."""
    return input ^ other


def _within_width(count: Lanes) -> Lanes:
    return bits.unsigned(count) < 8 * count.dtype.itemsize


@pointwise(
    _INTEGERS,
    in_place=True,
    aten="__ilshift__.Scalar __ilshift__.Tensor __lshift__.Scalar __lshift__.Tensor "
    "bitwise_left_shift.Tensor",
    takes_self=True,
)
def bitwise_left_shift(input: Lanes, other: Lanes) -> Lanes:
    """input << other. A count that is negative or at least the width gives 0."""
    return where(_within_width(other), input << other, 0)


@pointwise(
    _INTEGERS,
    in_place=True,
    aten="__irshift__.Scalar __irshift__.Tensor __rshift__.Scalar __rshift__.Tensor "
    "bitwise_right_shift.Tensor",
    takes_self=True,
)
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
