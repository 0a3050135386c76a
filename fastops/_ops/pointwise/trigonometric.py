"""Angles and triangles."""

from fastops._core.promotion import FLOATS, REAL_TO_FLOAT, TO_FLOAT
from fastops._ops.define import pointwise
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.lang.lanes import Lanes
from fastops._simd.math import cmath, inverse_trigonometric, trigonometric
from fastops._simd.math import hypot as simd


@pointwise(TO_FLOAT, in_place=True, max_ulp=3.5, long_chain=True, aten="sin sin.out")
def sin(input: Number) -> Number:
    """The sine of an angle in radians."""
    return cmath.sin(input) if isinstance(input, Complex) else trigonometric.sin(input)


@pointwise(TO_FLOAT, in_place=True, max_ulp=3.5, long_chain=True, aten="cos cos.out")
def cos(input: Number) -> Number:
    """The cosine of an angle in radians."""
    return cmath.cos(input) if isinstance(input, Complex) else trigonometric.cos(input)


@pointwise(TO_FLOAT, in_place=True, max_ulp=3.5, aten="tan tan.out")
def tan(input: Number) -> Number:
    """The tangent of an angle in radians."""
    return cmath.tan(input) if isinstance(input, Complex) else trigonometric.tan(input)


@pointwise(
    TO_FLOAT,
    aliases=["arcsin"],
    in_place=True,
    max_ulp=3.5,
    aten="arcsin asin asin.out",
    domain=(-0.95, 0.95),
)
def asin(input: Number) -> Number:
    """The inverse sine, in [-pi / 2, pi / 2]. Real input outside [-1, 1] gives NaN."""
    return cmath.asin(input) if isinstance(input, Complex) else inverse_trigonometric.asin(input)


@pointwise(
    TO_FLOAT,
    aliases=["arccos"],
    in_place=True,
    max_ulp=3.5,
    aten="acos acos.out arccos",
    domain=(-0.95, 0.95),
)
def acos(input: Number) -> Number:
    """The inverse cosine, in [0, pi]. Real input outside [-1, 1] gives NaN."""
    return cmath.acos(input) if isinstance(input, Complex) else inverse_trigonometric.acos(input)


@pointwise(TO_FLOAT, aliases=["arctan"], in_place=True, max_ulp=3.5, aten="arctan atan atan.out")
def atan(input: Number) -> Number:
    """The inverse tangent, in [-pi / 2, pi / 2]."""
    return cmath.atan(input) if isinstance(input, Complex) else inverse_trigonometric.atan(input)


@pointwise(
    REAL_TO_FLOAT,
    aliases=["arctan2"],
    in_place=True,
    max_ulp=3.5,
    aten="arctan2 atan2 atan2.out atan2_",
)
def atan2(input: Lanes, other: Lanes) -> Lanes:
    """The angle of the point with y = `input` and x = `other`, in [-pi, pi]."""
    return inverse_trigonometric.atan2(input, other)


@pointwise(FLOATS, in_place=True, max_ulp=3.5, aten="hypot")
def hypot(input: Lanes, other: Lanes) -> Lanes:
    """sqrt(input**2 + other**2), without overflow or underflow on the way."""
    return simd.hypot(input, other)
