"""The regularised incomplete gamma functions."""

from fastops._ops.define import pointwise
from fastops._promotion import REAL_TO_FLOAT
from fastops._simd import incomplete_gamma as simd
from fastops._simd.lanes import Lanes


@pointwise(REAL_TO_FLOAT, aliases=["special.gammainc"], twin=True, max_ulp=4096)
def igamma(input: Lanes, other: Lanes) -> Lanes:
    """The integral of t**(input - 1) exp(-t) / Gamma(input) from 0 to `other`.

    For arguments of any size, the relative error in float64 is under 1e-12, and under 1e-13 where
    the result is above 1e-30. float32 is within 1 ULP. The result is NaN if an argument is negative
    or NaN, or if both are zero or both infinite. Unlike torch, this takes integers too.
    """
    return simd.igamma(input, other)


@pointwise(REAL_TO_FLOAT, aliases=["special.gammaincc"], twin=True, max_ulp=4096)
def igammac(input: Lanes, other: Lanes) -> Lanes:
    """1 - igamma(input, other), with the domain and the relative error of `igamma`."""
    return simd.igammac(input, other)
