"""The regularised incomplete gamma functions."""

from fastops._ops.define import pointwise
from fastops._promotion import REAL_TO_FLOAT
from fastops._simd import incomplete_gamma as simd
from fastops._simd.lanes import Lanes


@pointwise(REAL_TO_FLOAT, aliases=["special.gammainc"], twin=True, max_ulp=4096)
def igamma(input: Lanes, other: Lanes) -> Lanes:
    """The integral of t**(input - 1) exp(-t) / Gamma(input) from 0 to `other`.

    It is NaN if an argument is negative, or if both are zero or both infinite.
    """
    return simd.igamma(input, other)


@pointwise(REAL_TO_FLOAT, aliases=["special.gammaincc"], twin=True, max_ulp=4096)
def igammac(input: Lanes, other: Lanes) -> Lanes:
    """1 - igamma(input, other), accurate also where `igamma` rounds to 1."""
    return simd.igammac(input, other)
