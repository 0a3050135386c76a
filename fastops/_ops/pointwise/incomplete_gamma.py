"""The regularised incomplete gamma functions."""

from fastops._core.promotion import REAL_TO_FLOAT
from fastops._ops.define import pointwise
from fastops._simd.lang.lanes import Lanes
from fastops._simd.math import incomplete_gamma as simd


@pointwise(
    REAL_TO_FLOAT,
    aliases=["special.gammainc"],
    in_place=True,
    max_ulp=4096,
    aten="igamma special_gammainc",
    domain=(0.25, 4),
)
def igamma(input: Lanes, other: Lanes) -> Lanes:
    """The integral of t**(input - 1) exp(-t) / Gamma(input) from 0 to `other`.

    It is NaN if an argument is negative, or if both are zero or both infinite.
    """
    return simd.igamma(input, other)


@pointwise(
    REAL_TO_FLOAT,
    aliases=["special.gammaincc"],
    in_place=True,
    max_ulp=4096,
    aten="igammac special_gammaincc",
    domain=(0.25, 4),
)
def igammac(input: Lanes, other: Lanes) -> Lanes:
    """1 - igamma(input, other), accurate also where `igamma` rounds to 1."""
    return simd.igammac(input, other)
