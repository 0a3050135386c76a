"""The Bessel functions J, Y and K, and Airy's Ai."""

from collections.abc import Callable
from typing import Any

from fastops._core.promotion import REAL_TO_FLOAT
from fastops._ops.define import Formula, pointwise
from fastops._simd.lang.lanes import Lanes
from fastops._simd.math import cylinder


def _special(name: str, max_ulp: float, **options: Any) -> Callable[[Formula], Any]:
    aten = f"special_{name} special_{name}.out"
    return pointwise(REAL_TO_FLOAT, name=f"special.{name}", max_ulp=max_ulp, aten=aten, **options)


@_special("airy_ai", 6, domain=(-10, 10))
def airy_ai(x: Lanes) -> Lanes:
    """The Airy function Ai. Below -1 its error is relative to the height of its waves.

    Below -2**32 their phase loses digits. At ±inf it is 0, where torch gives NaN.
    """
    return cylinder.airy_ai(x)


@_special("bessel_j0", 6, domain=(-10, 10), long_chain=True)
def bessel_j0(input: Lanes) -> Lanes:
    """The Bessel function of the first kind and order 0.

    Beyond ±1 its error is relative to the height of its waves. At ±inf it is 0; torch gives NaN.
    """
    return cylinder.j(0, input)


@_special("bessel_j1", 6, domain=(-10, 10), long_chain=True)
def bessel_j1(input: Lanes) -> Lanes:
    """The Bessel function of the first kind and order 1.

    Beyond ±1 its error is relative to the height of its waves. At ±inf it is 0; torch gives NaN.
    """
    return cylinder.j(1, input)


@_special("bessel_y0", 6, domain=(0.1, 10), long_chain=True)
def bessel_y0(input: Lanes) -> Lanes:
    """The Bessel function of the second kind and order 0: -inf at 0, and NaN below.

    Above 1/2 its error is relative to the height of its waves. At inf it is 0; torch gives NaN.
    """
    return cylinder.y(0, input)


@_special("bessel_y1", 6, domain=(0.1, 10), long_chain=True)
def bessel_y1(input: Lanes) -> Lanes:
    """The Bessel function of the second kind and order 1: -inf at 0, and NaN below.

    Above 1/2 its error is relative to the height of its waves. At inf it is 0; torch gives NaN.
    """
    return cylinder.y(1, input)


@_special("modified_bessel_k0", 6, domain=(0.1, 10))
def modified_bessel_k0(input: Lanes) -> Lanes:
    """The modified Bessel function of the second kind and order 0: inf at 0, and NaN below."""
    return cylinder.k(0, input)


@_special("modified_bessel_k1", 6, domain=(0.1, 10))
def modified_bessel_k1(input: Lanes) -> Lanes:
    """The modified Bessel function of the second kind and order 1: inf at 0, and NaN below."""
    return cylinder.k(1, input)


@_special("scaled_modified_bessel_k0", 6, domain=(0.1, 10))
def scaled_modified_bessel_k0(x: Lanes) -> Lanes:
    """exp(x) modified_bessel_k0(x), which does not underflow."""
    return cylinder.k(0, x, scaled=True)


@_special("scaled_modified_bessel_k1", 6, domain=(0.1, 10))
def scaled_modified_bessel_k1(x: Lanes) -> Lanes:
    """exp(x) modified_bessel_k1(x), which does not underflow."""
    return cylinder.k(1, x, scaled=True)


@_special("spherical_bessel_j0", 5, domain=(-10, 10))
def spherical_bessel_j0(x: Lanes) -> Lanes:
    """sin(x) / x, which is 1 at 0, and 0 at ±inf."""
    return cylinder.spherical_j0(x)
