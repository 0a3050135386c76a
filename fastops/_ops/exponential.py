"""Exponentials and logarithms."""

from fastops._ops.define import pointwise
from fastops._promotion import FLOATS, FLOATS_AND_COMPLEX, TO_FLOAT
from fastops._simd import cmath, exponential, logarithm
from fastops._simd.complex import Complex, Number
from fastops._simd.lanes import Lanes


@pointwise(TO_FLOAT, twin=True, max_ulp=1.5, long_chain=True)
def exp(input: Number) -> Number:
    """e**input."""
    return cmath.exp(input) if isinstance(input, Complex) else exponential.exp(input)


@pointwise(TO_FLOAT, aliases=["special.exp2"], twin=True, max_ulp=1.5, long_chain=True)
def exp2(input: Number) -> Number:
    """2**input."""
    return cmath.exp2(input) if isinstance(input, Complex) else exponential.exp2(input)


@pointwise(TO_FLOAT, aliases=["special.expm1"], twin=True, max_ulp=3.5, long_chain=True)
def expm1(input: Number) -> Number:
    """exp(input) - 1, accurate next to zero."""
    return cmath.expm1(input) if isinstance(input, Complex) else exponential.expm1(input)


@pointwise(TO_FLOAT, twin=True, max_ulp=1.5, long_chain=True)
def log(input: Number) -> Number:
    """The natural logarithm."""
    return cmath.log(input) if isinstance(input, Complex) else logarithm.log(input)


@pointwise(TO_FLOAT, twin=True, max_ulp=3.5)
def log2(input: Number) -> Number:
    """The logarithm to base 2."""
    return cmath.log2(input) if isinstance(input, Complex) else logarithm.log2(input)


@pointwise(TO_FLOAT, twin=True, max_ulp=3.5)
def log10(input: Number) -> Number:
    """The logarithm to base 10."""
    return cmath.log10(input) if isinstance(input, Complex) else logarithm.log10(input)


@pointwise(TO_FLOAT, aliases=["special.log1p"], twin=True, max_ulp=3.5, long_chain=True)
def log1p(input: Number) -> Number:
    """log(1 + input), accurate next to zero."""
    return cmath.log1p(input) if isinstance(input, Complex) else logarithm.log1p(input)


@pointwise(FLOATS_AND_COMPLEX, max_ulp=3.5)
def logaddexp(input: Number, other: Number) -> Number:
    """log(exp(input) + exp(other)), without overflow."""
    if isinstance(input, Complex):
        return cmath.logaddexp(input, other)
    return logarithm.logaddexp(input, other)


@pointwise(FLOATS, max_ulp=3.5)
def logaddexp2(input: Lanes, other: Lanes) -> Lanes:
    """log2(2**input + 2**other), without overflow."""
    return logarithm.logaddexp2(input, other)
