"""The hyperbolic functions and their inverses."""

from fastops._ops.define import pointwise
from fastops._promotion import TO_FLOAT
from fastops._simd import cmath, hyperbolic
from fastops._simd.complex import Complex, Number


@pointwise(TO_FLOAT, twin=True, max_ulp=3.5)
def sinh(input: Number) -> Number:
    """The hyperbolic sine."""
    return cmath.sinh(input) if isinstance(input, Complex) else hyperbolic.sinh(input)


@pointwise(TO_FLOAT, twin=True, max_ulp=3.5)
def cosh(input: Number) -> Number:
    """The hyperbolic cosine."""
    return cmath.cosh(input) if isinstance(input, Complex) else hyperbolic.cosh(input)


@pointwise(TO_FLOAT, twin=True, max_ulp=3.5)
def tanh(input: Number) -> Number:
    """The hyperbolic tangent."""
    return cmath.tanh(input) if isinstance(input, Complex) else hyperbolic.tanh(input)


@pointwise(TO_FLOAT, aliases=["arcsinh"], twin=True, max_ulp=3.5, long_chain=True)
def asinh(input: Number) -> Number:
    """The inverse hyperbolic sine."""
    return cmath.asinh(input) if isinstance(input, Complex) else hyperbolic.asinh(input)


@pointwise(TO_FLOAT, aliases=["arccosh"], twin=True, max_ulp=3.5)
def acosh(input: Number) -> Number:
    """The inverse hyperbolic cosine. Real input below 1 gives NaN."""
    return cmath.acosh(input) if isinstance(input, Complex) else hyperbolic.acosh(input)


@pointwise(TO_FLOAT, aliases=["arctanh"], twin=True, max_ulp=3.5)
def atanh(input: Number) -> Number:
    """The inverse hyperbolic tangent. Real input outside [-1, 1] gives NaN."""
    return cmath.atanh(input) if isinstance(input, Complex) else hyperbolic.atanh(input)
