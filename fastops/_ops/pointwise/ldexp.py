"""Scaling by powers of two, and splitting them off."""

from collections.abc import Sequence

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import Kind, Tier
from fastops._core.promotion import FLOATS, TO_FLOAT, Promote, Typing
from fastops._ops.define import Ref, kernel, operator, pointwise
from fastops._ops.results import Frexp
from fastops._ops.samples import call
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.lang.floats import decompose
from fastops._simd.lang.lanes import Lanes, clamp, copysign, isfinite, isinf, trunc, where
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


def _split(x: Lanes) -> tuple[Lanes, Lanes]:
    m, k = decompose(abs(x))
    m, k = where(m < 1, m, m * 0.5), where(m < 1, k, k + 1)
    is_regular = isfinite(x) & (x != 0)
    return where(is_regular, copysign(m, x), x), where(is_regular, k, 0)


_mantissa = kernel("frexp", FLOATS)(lambda x: _split(x)[0])
_exponent = kernel("frexp", Promote(dt.FLOATING, result=lambda _: dt.INT32))(lambda x: _split(x)[1])


@operator(aten="frexp.Tensor frexp.Tensor_out", samples=lambda d: [call(d.x)])
def frexp(input: Ref, *, out: Sequence[Ref] | None = None) -> Frexp[Ref]:
    """A mantissa of size in [0.5, 1) and an int32 exponent, the inverse of `ldexp`.

    Zeros, infinities and NaN are their own mantissas, with the exponent 0.
    """
    result = Frexp(_mantissa.run(input), _exponent.run(input))
    given = out[1].dtype if isinstance(out, tuple | list) and len(out) == 2 else dt.INT32
    if dt.canonical("frexp", given) != dt.INT32:  # a narrower dtype could wrap or round
        raise TypeError(f"frexp: the exponent needs an output of int32, got {given}")
    return result
