"""Exponentials and logarithms."""

from fastops._core.promotion import FLOATS, FLOATS_AND_COMPLEX, TO_FLOAT
from fastops._ops.define import pointwise
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.lang.lanes import Lanes
from fastops._simd.math import cmath, exponential, logarithm


@pointwise(TO_FLOAT, in_place=True, max_ulp=1.5, long_chain=True, aten="exp exp.out")
def exp(input: Number) -> Number:
    """e**input.

    >>> fo.exp([0.0, 1.0])
    array([1.        , 2.71828183])
    """
    return cmath.exp(input) if isinstance(input, Complex) else exponential.exp(input)


@pointwise(
    TO_FLOAT,
    aliases=["special.exp2"],
    in_place=True,
    max_ulp=1.5,
    long_chain=True,
    aten="exp2 special_exp2",
)
def exp2(input: Number) -> Number:
    """2**input."""
    return cmath.exp2(input) if isinstance(input, Complex) else exponential.exp2(input)


@pointwise(
    TO_FLOAT,
    aliases=["special.expm1"],
    in_place=True,
    max_ulp=3.5,
    long_chain=True,
    aten="expm1 special_expm1",
)
def expm1(input: Number) -> Number:
    """exp(input) - 1, accurate next to zero."""
    return cmath.expm1(input) if isinstance(input, Complex) else exponential.expm1(input)


@pointwise(
    TO_FLOAT, in_place=True, max_ulp=1.5, long_chain=True, aten="log log.out", domain=(0.25, 4)
)
def log(input: Number) -> Number:
    """The natural logarithm.

    >>> fo.log([1.0, 10.0, 0.0])
    array([0.        , 2.30258509,       -inf])
    """
    return cmath.log(input) if isinstance(input, Complex) else logarithm.log(input)


@pointwise(TO_FLOAT, in_place=True, max_ulp=3.5, aten="log2", domain=(0.25, 4))
def log2(input: Number) -> Number:
    """The logarithm to base 2."""
    return cmath.log2(input) if isinstance(input, Complex) else logarithm.log2(input)


@pointwise(TO_FLOAT, in_place=True, max_ulp=3.5, aten="log10", domain=(0.25, 4))
def log10(input: Number) -> Number:
    """The logarithm to base 10."""
    return cmath.log10(input) if isinstance(input, Complex) else logarithm.log10(input)


@pointwise(
    TO_FLOAT,
    aliases=["special.log1p"],
    in_place=True,
    max_ulp=3.5,
    long_chain=True,
    aten="log1p special_log1p",
    domain=(0.25, 4),
)
def log1p(input: Number) -> Number:
    """log(1 + input), accurate next to zero."""
    return cmath.log1p(input) if isinstance(input, Complex) else logarithm.log1p(input)


@pointwise(FLOATS_AND_COMPLEX, max_ulp=3.5, aten="logaddexp logaddexp.out")
def logaddexp(input: Number, other: Number) -> Number:
    """log(exp(input) + exp(other)), without overflow."""
    if isinstance(input, Complex):
        return cmath.logaddexp(input, other)
    return logarithm.logaddexp(input, other)


@pointwise(FLOATS, max_ulp=3.5, aten="logaddexp2 logaddexp2.out")
def logaddexp2(input: Lanes, other: Lanes) -> Lanes:
    """log2(2**input + 2**other), without overflow."""
    return logarithm.logaddexp2(input, other)
