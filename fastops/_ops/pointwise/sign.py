"""Signs, magnitudes, and the parts of complex numbers."""

import builtins
import math

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.promotion import REAL_TO_FLOAT, Promote
from fastops._kernels.map.pointwise import Pointwise
from fastops._ops.define import ArrayLike, Out, Tensor, kernel, operator, pointwise
from fastops._plan.operands import hand_back
from fastops._plan.refs import Ref
from fastops._simd.lang import lanes
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.lang.flow import select
from fastops._simd.lang.lanes import Lanes, at_least, isnan, where
from fastops._simd.math import hypot, inverse_trigonometric, trigonometric

_NUMERIC = Promote(dt.NUMERIC)


@pointwise(_NUMERIC, aliases=["negative"], in_place=True, aten="neg neg.out negative")
def neg(input: Number) -> Number:
    """-input."""
    return -input


@pointwise(_NUMERIC, aten="_neg_view")
def neg_view(self: Number) -> Number:
    """A negated copy. NumPy has no lazy sign, so this is not a view."""
    return -self


_positive = Pointwise("positive", lambda input: input, _NUMERIC)


@operator(_positive, aten="positive", may_return_input=True)
def positive(input: ArrayLike, *, out: Out = None) -> Tensor:
    """The input itself, which must not be bool."""
    if out is None and isinstance(input, np.ndarray | Ref) and input.dtype.kind != "b":
        return hand_back("positive", input)
    return _positive.run(input, out=out)


@pointwise(
    Promote(dt.NUMERIC, result=dt.real_dtype),
    aliases=["absolute"],
    in_place=True,
    aten="abs abs.out absolute",
)
def abs(input: Number) -> Lanes:
    """The magnitude."""
    return hypot.hypot(*input) if isinstance(input, Complex) else builtins.abs(input)


def _sign(x: Lanes) -> Lanes:
    return x if x.dtype == dt.BOOL else where(x < 0, -1, (x > 0).to(x.dtype))


@pointwise(Promote(dt.ORDERED), in_place=True, aten="sign sign.out")
def sign(input: Lanes) -> Lanes:
    """1 where positive, -1 where negative, else 0. NaN gives 0."""
    return _sign(input)


@pointwise(Promote(dt.ALL), in_place=True, aten="sgn")
def sgn(input: Number) -> Number:
    """input / |input|, or 0 for 0. For real input, the same as `sign`."""
    if not isinstance(input, Complex):
        return _sign(input)
    size = at_least(*map(builtins.abs, input))
    moderate = input * where(size < 1, size.like(2.0**64), 0.25)  # so |z| is a normal number
    return select(input == 0, input.like(0), moderate / hypot.hypot(*moderate))


@pointwise(REAL_TO_FLOAT, in_place=True, aten="copysign.Tensor")
def copysign(input: Lanes, other: Lanes) -> Lanes:
    """The magnitude of `input` with the sign of `other`."""
    return lanes.copysign(input, other)


@pointwise(Promote(dt.ALL, to_float=True, result=dt.real_dtype), aten="angle")
def angle(input: Number) -> Lanes:
    """The argument in radians. For real input, pi where negative and else 0."""
    if isinstance(input, Complex):
        return inverse_trigonometric.atan2(input.imag, input.real)
    return where(isnan(input), input, where(input < 0, math.pi, input.like(0)))


@kernel("conj", Promote(dt.ALL))
def _conj(input: Number) -> Number:
    return input.conjugate() if isinstance(input, Complex) else input


_conj_physical = Pointwise("conj_physical", _conj.formula, _conj.rule)


def _conjugated(conjugate: Pointwise, input: ArrayLike, out: Out) -> Tensor:
    if out is None and isinstance(input, np.ndarray | Ref) and input.dtype.kind != "c":
        return hand_back(conjugate.name, input)
    return conjugate.run(input, out=out)


@operator(_conj, aten="_conj conj", may_return_input=True)
def conj(input: ArrayLike, *, out: Out = None) -> Tensor:
    """The complex conjugate, as a new array. A real array is handed back."""
    return _conjugated(_conj, input, out)


@operator(
    _conj_physical,
    in_place=True,
    aten="conj_physical conj_physical.out conj_physical_ _conj_physical _conj_physical.out",
    may_return_input=True,
)
def conj_physical(input: ArrayLike, *, out: Out = None) -> Tensor:
    """`conj`, which is never lazy here."""
    return _conjugated(_conj_physical, input, out)


def _from_parts(*takes: dt.DType) -> Promote:
    return Promote(frozenset(takes), result=dt.complex_dtype, same_dtype=True)


@pointwise(_from_parts(dt.FLOAT16, dt.FLOAT32, dt.FLOAT64), aten="complex")
def complex(real: Lanes, imag: Lanes) -> Complex:
    """real + imag * 1j."""
    return Complex(real, imag)


@pointwise(_from_parts(dt.FLOAT32, dt.FLOAT64), aten="polar", domain=(0.25, 4))
def polar(abs: Lanes, angle: Lanes) -> Complex:
    """The complex number with this magnitude and argument."""
    sine, cosine = trigonometric.sincos(angle)
    return Complex(abs * cosine, abs * sine)
