"""Powers and roots."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import Kind, Tier
from fastops._core.promotion import REAL_TO_FLOAT, TO_FLOAT, Promote, Typing
from fastops._kernels.map.pointwise import Pointwise
from fastops._ops.define import ArrayLike, Out, Tensor, kernel, operator, pointwise
from fastops._ops.samples import call
from fastops._plan import operands
from fastops._simd.lang import lanes
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.lang.flow import choose
from fastops._simd.lang.lanes import Lanes
from fastops._simd.math import cmath, power
from fastops._simd.math.division import divide


def _sqrt(x: Number) -> Number:
    return cmath.sqrt(x) if isinstance(x, Complex) else lanes.sqrt(x)


def _rsqrt(x: Number) -> Number:
    return cmath.rsqrt(x) if isinstance(x, Complex) else 1 / lanes.sqrt(x)


def _reciprocal(x: Number) -> Number:
    return divide(x.like(1), x)


def _square(x: Number) -> Number:
    return x * x


@pointwise(TO_FLOAT, in_place=True, max_ulp=3.5, aten="sqrt sqrt.out", domain=(0.25, 4))
def sqrt(input: Number) -> Number:
    """The square root, correctly rounded for real numbers."""
    return _sqrt(input)


@pointwise(TO_FLOAT, in_place=True, max_ulp=3.5, aten="rsqrt rsqrt.out", domain=(0.25, 4))
def rsqrt(input: Number) -> Number:
    """1 / sqrt(input)."""
    return _rsqrt(input)


@pointwise(REAL_TO_FLOAT, max_ulp=3.5)
def cbrt(input: Lanes) -> Lanes:
    """The real cube root, with the sign of `input`."""
    return power.cbrt(input)


def _promote_power(name: str, kinds: Sequence[Kind]) -> Typing:
    """As in torch, a bool result needs an exponent that is Python's True or False."""
    return Promote(dt.ALL if kinds[1].tier == Tier.PYTHON else dt.NUMERIC)(name, kinds)


@kernel("pow", _promote_power, long_chain=True)
def general_power(input: Number, exponent: Number) -> Number:
    if isinstance(input, Complex):
        return cmath.pow(input, exponent)
    if input.dtype == dt.BOOL:
        return input | ~exponent
    return power.pow(input, exponent) if input.is_float else power.integer_pow(input, exponent)


def _shortcut(formula: Callable[[Number], Number]) -> Pointwise:
    """A kernel for one exponent, which it still takes for the sake of promotion."""
    return kernel("pow", _promote_power)(lambda input, exponent: formula(input))


SHORTCUTS = {
    0: _shortcut(lambda x: x.like(1)),
    1: _shortcut(lambda x: x),
    2: _shortcut(_square),
    3: _shortcut(lambda x: _square(x) * x),
    4: _shortcut(lambda x: _square(_square(x))),
    0.5: _shortcut(_sqrt),
    -0.5: _shortcut(_rsqrt),
    -1: _shortcut(_reciprocal),
    -2: _shortcut(lambda x: _square(_reciprocal(x))),  # x * x would overflow too early
}


@functools.cache
def by_value(exponents: tuple[float, ...]) -> Callable[[Number, Number], Number]:
    """A formula that takes these shortcuts as it runs, for a single exponent that may change."""

    def formula(input: Number, exponent: Number, left: Sequence[float] = exponents) -> Number:
        if not left or input.dtype not in dt.INEXACT:
            return general_power.formula(input, exponent)
        return choose(
            lanes.any_lane(exponent == left[0]),
            lambda: SHORTCUTS[left[0]].formula(input, exponent),
            lambda: formula(input, exponent, left[1:]),
            likely=False,
        )

    return lambda input, exponent: formula(input, exponent)


power_by_value = Pointwise("pow", by_value(tuple(SHORTCUTS)), _promote_power)


@operator(
    general_power,
    in_place=True,
    max_ulp=3.5,
    aten="pow.Scalar pow.Tensor_Scalar pow.Tensor_Scalar_out pow.Tensor_Tensor "
    "pow.Tensor_Tensor_out",
    takes_self=True,
    domain=(0.25, 4),
    samples=lambda d: [call(d.x, power) for power in (2, 3, 4, -1, -2, 2.0, 3.0, 0.5, -0.5)],
)
def pow(input: ArrayLike, exponent: ArrayLike, *, out: Out = None) -> Tensor:
    """input**exponent, with C's results for zeros, infinities and NaN.

    As in torch, the Python exponents 0.5 and -0.5 mean `sqrt` and `rsqrt`, which differ from C at
    -0 and -inf. Integer powers wrap. With a negative exponent in an array they truncate, mostly to
    0; a negative Python exponent is an error.
    """
    if type(exponent) is int:
        if exponent < 0:
            _refuse_integers(input, exponent)
    elif type(exponent) is not float:
        return general_power.run(input, exponent, out=out)
    return SHORTCUTS.get(exponent, general_power).run(input, exponent, out=out)


def _refuse_integers(input: ArrayLike, exponent: int) -> None:
    if type(input) is np.ndarray and input.dtype.kind == "f":
        return
    dtype = operands.kind_of("pow", operands.as_operand("pow", input)).dtype
    if dtype in dt.INTEGRAL:
        raise ValueError(f"pow: cannot raise {dtype} to the negative integer power {exponent}")


def _in_double(name: str, kinds: Sequence[Kind]) -> Typing:
    dtype = dt.COMPLEX128 if any(kind.dtype in dt.COMPLEX for kind in kinds) else dt.FLOAT64
    return Typing((dtype, dtype), dtype, dtype)


_float_power = Pointwise("float_power", general_power.formula, _in_double, long_chain=True)
_FLOAT_SHORTCUTS = {
    n: Pointwise("float_power", x.formula, _in_double) for n, x in SHORTCUTS.items()
}


@operator(
    _float_power,
    in_place=True,
    aten="float_power.Tensor_Tensor float_power.Tensor_Tensor_out float_power.Tensor_Scalar "
    "float_power.Tensor_Scalar_out float_power.Scalar float_power.Scalar_out "
    "float_power_.Tensor float_power_.Scalar",
    takes_self=True,
    domain=(0.25, 4),
    samples=lambda d: [call(d.x, 2)],
)
def float_power(input: ArrayLike, exponent: ArrayLike, *, out: Out = None) -> Tensor:
    """`pow` in float64, or in complex128 if either is complex."""
    if type(exponent) is int or type(exponent) is float:
        return _FLOAT_SHORTCUTS.get(exponent, _float_power).run(input, exponent, out=out)
    return _float_power.run(input, exponent, out=out)
