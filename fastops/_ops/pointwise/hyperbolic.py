"""The hyperbolic functions and their inverses."""

from fastops._core.promotion import TO_FLOAT
from fastops._ops.define import pointwise
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.math import cmath, hyperbolic


@pointwise(TO_FLOAT, in_place=True, max_ulp=3.5, aten="sinh sinh.out")
def sinh(input: Number) -> Number:
    """The hyperbolic sine."""
    return cmath.sinh(input) if isinstance(input, Complex) else hyperbolic.sinh(input)


@pointwise(TO_FLOAT, in_place=True, max_ulp=3.5, aten="cosh cosh.out")
def cosh(input: Number) -> Number:
    """The hyperbolic cosine."""
    return cmath.cosh(input) if isinstance(input, Complex) else hyperbolic.cosh(input)


@pointwise(TO_FLOAT, in_place=True, max_ulp=3.5, aten="tanh tanh.out")
def tanh(input: Number) -> Number:
    """The hyperbolic tangent."""
    return cmath.tanh(input) if isinstance(input, Complex) else hyperbolic.tanh(input)


@pointwise(
    TO_FLOAT,
    aliases=["arcsinh"],
    in_place=True,
    max_ulp=3.5,
    long_chain=True,
    aten="arcsinh asinh asinh.out",
)
def asinh(input: Number) -> Number:
    """The inverse hyperbolic sine."""
    return cmath.asinh(input) if isinstance(input, Complex) else hyperbolic.asinh(input)


@pointwise(
    TO_FLOAT,
    aliases=["arccosh"],
    in_place=True,
    max_ulp=3.5,
    aten="acosh acosh.out",
    domain=(1.5, 6),
)
def acosh(input: Number) -> Number:
    """The inverse hyperbolic cosine. Real input below 1 gives NaN."""
    return cmath.acosh(input) if isinstance(input, Complex) else hyperbolic.acosh(input)


@pointwise(
    TO_FLOAT,
    aliases=["arctanh"],
    in_place=True,
    max_ulp=3.5,
    aten="arctanh atanh atanh.out",
    domain=(-0.95, 0.95),
)
def atanh(input: Number) -> Number:
    """The inverse hyperbolic tangent. Real input outside [-1, 1] gives NaN."""
    return cmath.atanh(input) if isinstance(input, Complex) else hyperbolic.atanh(input)
