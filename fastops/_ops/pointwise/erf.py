"""The error function, the normal distribution and their inverses."""

from fastops._core.promotion import REAL_TO_FLOAT
from fastops._ops.define import pointwise
from fastops._simd.lang.lanes import Lanes
from fastops._simd.math import erf as simd
from fastops._simd.math import normal, quantile


@pointwise(
    REAL_TO_FLOAT,
    aliases=["special.erf"],
    in_place=True,
    max_ulp=3.5,
    long_chain=True,
    aten="erf erf.out special_erf",
)
def erf(input: Lanes) -> Lanes:
    """The integral of 2 exp(-t**2) / sqrt(pi) from 0 to `input`."""
    return simd.erf(input)


@pointwise(
    REAL_TO_FLOAT, aliases=["special.erfc"], in_place=True, max_ulp=7, aten="erfc special_erfc"
)
def erfc(input: Lanes) -> Lanes:
    """1 - erf(input), accurate until it underflows."""
    return normal.erfc(input)


@pointwise(REAL_TO_FLOAT, name="special.erfcx", max_ulp=7, aten="special_erfcx")
def erfcx(input: Lanes) -> Lanes:
    """exp(input**2) erfc(input), which falls only like 1 / input."""
    return normal.erfcx(input)


@pointwise(
    REAL_TO_FLOAT,
    aliases=["special.erfinv"],
    in_place=True,
    max_ulp=5,
    long_chain=True,
    aten="erfinv special_erfinv",
    domain=(-0.95, 0.95),
)
def erfinv(input: Lanes) -> Lanes:
    """The inverse of `erf`: infinite at -1 and 1, and NaN beyond them."""
    return quantile.erfinv(input)


@pointwise(REAL_TO_FLOAT, name="special.ndtr", max_ulp=7, aten="special_ndtr")
def ndtr(input: Lanes) -> Lanes:
    """The probability that a standard normal variable is below `input`.

    The left tail is accurate until it underflows. torch's loses digits, and is 0 from about -8.4
    on (-5.5 in float32).
    """
    return normal.ndtr(input)


@pointwise(REAL_TO_FLOAT, name="special.log_ndtr", max_ulp=8, aten="special_log_ndtr")
def log_ndtr(input: Lanes) -> Lanes:
    """log(ndtr(input)), accurate also where `ndtr` rounds to 0 or 1."""
    return normal.log_ndtr(input)


@pointwise(
    REAL_TO_FLOAT, name="special.ndtri", max_ulp=6, aten="special_ndtri", domain=(0.05, 0.95)
)
def ndtri(input: Lanes) -> Lanes:
    """The inverse of `ndtr`: -inf at 0, inf at 1, and NaN outside them."""
    return quantile.ndtri(input)
