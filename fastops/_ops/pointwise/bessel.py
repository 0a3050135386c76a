"""Modified Bessel functions of the first kind, and sinc, which is a spherical one."""

from fastops._core.promotion import REAL_TO_FLOAT, TO_FLOAT
from fastops._ops.define import pointwise
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.lang.lanes import Lanes
from fastops._simd.math import bessel
from fastops._simd.math import sinc as simd


@pointwise(
    REAL_TO_FLOAT,
    aliases=["special.i0", "special.modified_bessel_i0"],
    in_place=True,
    max_ulp=6,
    aten="i0 special_i0 special_modified_bessel_i0 special_modified_bessel_i0.out",
)
def i0(input: Lanes) -> Lanes:
    """The modified Bessel function of the first kind and order 0.

    It overflows only where the exact value does. At ±inf it is inf, where torch gives NaN.
    """
    return bessel.i0(input)


@pointwise(REAL_TO_FLOAT, name="special.i0e", max_ulp=5, aten="special_i0e")
def i0e(input: Lanes) -> Lanes:
    """exp(-|input|) i0(input), which never overflows."""
    return bessel.i0e(input)


@pointwise(
    REAL_TO_FLOAT,
    name="special.i1",
    aliases=["special.modified_bessel_i1"],
    max_ulp=6,
    aten="special_i1 special_modified_bessel_i1 special_modified_bessel_i1.out",
)
def i1(input: Lanes) -> Lanes:
    """The modified Bessel function of the first kind and order 1.

    It overflows only where the exact value does. At ±inf it is ±inf, where torch gives NaN.
    """
    return bessel.i1(input)


@pointwise(REAL_TO_FLOAT, name="special.i1e", max_ulp=5, aten="special_i1e")
def i1e(input: Lanes) -> Lanes:
    """exp(-|input|) i1(input), which never overflows."""
    return bessel.i1e(input)


@pointwise(TO_FLOAT, aliases=["special.sinc"], in_place=True, max_ulp=3.5, aten="sinc special_sinc")
def sinc(input: Number) -> Number:
    """sin(pi input) / (pi input), and 1 at 0.

    Unlike torch's, it is exactly 0 at the other integers and at ±inf, and keeps its relative
    accuracy near the integers and for huge input. For complex input the error is relative to the
    result's modulus, and under 8 ULP.
    """
    return simd.complex_sinc(input) if isinstance(input, Complex) else simd.sinc(input)
