"""Quotients, remainders and divisors."""

from typing import Any, Literal

from fastops._core import dtypes as dt
from fastops._core.promotion import TO_FLOAT, Promote
from fastops._kernels.map.pointwise import Pointwise, Search
from fastops._ops.define import ArrayLike, Out, Tensor, operator, pointwise
from fastops._ops.samples import call
from fastops._simd.lang import bits
from fastops._simd.lang.complex import Number
from fastops._simd.lang.lanes import Lanes
from fastops._simd.math import division

_QUOTIENT = Promote(dt.REAL)
_REMAINDER = Promote(dt.REAL, rounds_scalars=True)
_INTEGERS = Promote(dt.INTEGER)

_has_zero = Search("div", lambda x: x == 0, Promote(dt.ALL))


def _refuse_zero(name: str, dividend: Any, divisor: Any) -> None:
    if divisor == 0 if isinstance(divisor, int) else _has_zero.run(divisor):
        raise ZeroDivisionError(f"{name}: integer division by zero")


_DIVISIONS = {
    None: Pointwise("div", division.divide, TO_FLOAT),
    "trunc": Pointwise("div", division.truncated_quotient, _QUOTIENT, _refuse_zero),
    "floor": Pointwise("div", division.floored_quotient, _QUOTIENT, _refuse_zero),
}


@operator(
    _DIVISIONS[None],
    aliases=["divide"],
    in_place=True,
    aten="div.Scalar div.Scalar_mode div.Scalar_out div.Tensor div.Tensor_mode div.out "
    "div_.Scalar div_.Tensor divide.Tensor true_divide.Scalar true_divide.Tensor "
    "true_divide.out true_divide_.Scalar true_divide_.Tensor",
    domain=(0.25, 4),
    samples=lambda d: [call(d.x, d.y, rounding_mode=mode) for mode in ("floor", "trunc")],
    passes_floats=True,
)
def div(
    input: ArrayLike,
    other: ArrayLike,
    *,
    rounding_mode: Literal["trunc", "floor"] | None = None,
    out: Out = None,
) -> Tensor:
    """input / other. With a `rounding_mode`, a whole number, and integers stay integers.

    >>> fo.div([7, -7], 2)
    array([ 3.5, -3.5], dtype=float32)
    >>> fo.div([7, -7], 2, rounding_mode="floor")
    array([ 3, -4])
    """
    if rounding_mode not in (None, "trunc", "floor"):
        raise ValueError(
            f"div: rounding_mode must be None, 'trunc' or 'floor', got {rounding_mode!r}"
        )
    return _DIVISIONS[rounding_mode].run(input, other, out=out)


@pointwise(TO_FLOAT, in_place=True, domain=(0.25, 4))
def true_divide(input: Number, other: Number) -> Number:
    """input / other."""
    return division.divide(input, other)


@pointwise(TO_FLOAT, in_place=True, aten="reciprocal reciprocal.out", domain=(0.25, 4))
def reciprocal(input: Number) -> Number:
    """1 / input."""
    return division.divide(input.like(1), input)


@pointwise(
    _QUOTIENT,
    guard=_refuse_zero,
    in_place=True,
    aten="floor_divide floor_divide.Scalar floor_divide.out floor_divide_.Scalar "
    "floor_divide_.Tensor",
    domain=(0.25, 4),
)
def floor_divide(input: Lanes, other: Lanes) -> Lanes:
    """input / other, rounded toward minus infinity."""
    return division.floored_quotient(input, other)


@pointwise(
    _REMAINDER,
    guard=_refuse_zero,
    in_place=True,
    aten="remainder.Scalar remainder.Scalar_out remainder.Tensor remainder.Tensor_out "
    "remainder_.Scalar remainder_.Tensor",
    takes_self=True,
    domain=(0.25, 4),
)
def remainder(input: Lanes, other: Lanes) -> Lanes:
    """The remainder with the sign of `other`, as Python's `%`."""
    return division.remainder(input, other)


@pointwise(
    _REMAINDER,
    guard=_refuse_zero,
    in_place=True,
    aten="fmod.Scalar fmod.Scalar_out fmod.Tensor fmod.Tensor_out fmod_.Scalar fmod_.Tensor",
    domain=(0.25, 4),
)
def fmod(input: Lanes, other: Lanes) -> Lanes:
    """The exact remainder with the sign of `input`, as C's `fmod`."""
    return division.fmod(input, other)


@pointwise(_INTEGERS, in_place=True, aten="gcd")
def gcd(input: Lanes, other: Lanes) -> Lanes:
    """The greatest common divisor, which is 0 for two zeros."""
    return bits.gcd(input, other).view(input.dtype)


@pointwise(_INTEGERS, in_place=True, aten="lcm")
def lcm(input: Lanes, other: Lanes) -> Lanes:
    """The least common multiple, which is 0 if either is."""
    wrapped = division.lcm(input, other)
    return wrapped if input.dtype.itemsize < 4 else abs(wrapped)  # as torch overflows
