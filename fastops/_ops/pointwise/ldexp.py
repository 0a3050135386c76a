"""Scaling by powers of two."""

from collections.abc import Sequence

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import Kind, Tier
from fastops._core.promotion import TO_FLOAT, Typing
from fastops._ops.define import pointwise
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.lang.lanes import Lanes, clamp, isinf, trunc, where
from fastops._simd.math import cmath, exponential


def _scaling(name: str, kinds: Sequence[Kind]) -> Typing:
    """An integer exponent stays one, and has no say in the result's dtype."""
    value, exponent = kinds
    if exponent.dtype not in dt.INTEGER:
        return TO_FLOAT(name, kinds)
    typing = TO_FLOAT(name, [value])
    whole = dt.INT64 if exponent.tier == Tier.PYTHON else exponent.dtype
    return typing._replace(inputs=(*typing.inputs, whole))


def _times_power_of_two(x: Number, n: Lanes) -> Number:
    """For any whole `n`. Steps down stop short of the subnormals, so that only the last rounds."""
    info = np.finfo(n.dtype)
    for low in (info.minexp + info.nmant + 1, info.minexp + info.nmant + 1, info.minexp):
        step = where(n >= info.minexp, clamp(n, info.minexp, info.maxexp - 1), low)
        biased = (step + (2.0**info.nmant + info.maxexp - 1)).bits
        x, n = x * (biased << info.nmant).view(n.dtype), n - step
    return x


@pointwise(_scaling, in_place=True, aten="ldexp.Tensor")
def ldexp(input: Number, other: Number) -> Number:
    """input * 2**other, without overflow in the power alone."""
    if other.dtype in dt.INTEGER:
        return _times_power_of_two(input, other.to(dt.real_dtype(input.dtype)))
    exponent = other.real if isinstance(other, Complex) else other
    whole = trunc(exponent)  # so that both factors pull the same way, and neither overshoots
    fraction = where(isinf(whole), 0, exponent - whole)
    scaled = _times_power_of_two(input, whole)
    if isinstance(other, Complex):
        return scaled * cmath.exp2(Complex(fraction, other.imag))
    return scaled * exponential.exp2(fraction)
