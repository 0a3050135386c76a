"""Sums and products."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType, Kind, Tier
from fastops._core.promotion import REAL_TO_FLOAT, Misfit, Promote, Typing, require_one_dtype
from fastops._kernels.map.pointwise import Pointwise
from fastops._ops.define import (
    ArrayLike,
    OpKind,
    Out,
    Parameter,
    Tensor,
    kernel,
    operator,
    pointwise,
)
from fastops._ops.samples import call
from fastops._plan.operands import as_array
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.lang.convert import convert
from fastops._simd.lang.flow import patch, select
from fastops._simd.lang.fused_multiply import multiply_add
from fastops._simd.lang.lanes import Lanes, clamp, isinf
from fastops._simd.math import division

MODULAR = Promote(dt.ALL, misfit=Misfit.WRAP)
_MODULAR_NUMERIC = Promote(dt.NUMERIC, misfit=Misfit.WRAP)
_ONE = 1  # the default `alpha`, told apart from True and 1.0 by identity
_ADDENDS_PER_PASS = 8


def _check_alpha(name: str, kinds: Sequence[Kind], typing: Typing) -> None:
    alpha, result = kinds[2].dtype, typing.result
    if (alpha in dt.FLOATING and result in dt.INTEGRAL) or (alpha == dt.BOOL != result):
        raise TypeError(f"{name}: a {alpha} alpha does not suit a {result} result")


def _difference(name: str, kinds: Sequence[Kind]) -> Typing:
    if any(kind.dtype == dt.BOOL for kind in kinds):
        raise TypeError(f"{name}: not defined for bool; use logical_xor or logical_not")
    return MODULAR(name, kinds)


def _with_alpha(name: str, rule: Any, plain: Any, scaled: Any) -> tuple[Pointwise, Pointwise]:
    def formula(input: Number, other: Number, alpha: Parameter) -> Number:
        return scaled(input, other, alpha)

    return Pointwise(name, plain, rule), Pointwise(name, formula, rule, check=_check_alpha)


_add, _add_scaled = _with_alpha(
    "add", MODULAR, lambda a, b: a + b, lambda a, b, alpha: multiply_add(alpha, b, a)
)
_sub, _sub_scaled = _with_alpha(
    "sub", _difference, lambda a, b: a - b, lambda a, b, alpha: multiply_add(-alpha, b, a)
)
_rsub, _rsub_scaled = _with_alpha(
    "rsub", _difference, lambda a, b: b - a, lambda a, b, alpha: multiply_add(-alpha, a, b)
)


@operator(
    _add,
    in_place=True,
    aten="add.Scalar add.Scalar_out add.Tensor add.out add_.Scalar add_.Tensor",
    samples=lambda d: [call(d.x, d.y, alpha=2)],
    passes_floats=True,
)
def add(input: ArrayLike, other: ArrayLike, *, alpha: complex = 1, out: Out = None) -> Tensor:
    """input + alpha * other.

    >>> fo.add([1.0, 2.0], [10.0, 20.0], alpha=2)
    array([21., 42.])
    """
    if alpha is _ONE:
        return _add.run(input, other, out=out)
    return _add_scaled.run(input, other, alpha, out=out)


@operator(
    _sub,
    aliases=["subtract"],
    in_place=True,
    aten="sub.Scalar sub.Scalar_out sub.Tensor sub.out sub_.Scalar sub_.Tensor subtract.Tensor",
    samples=lambda d: [call(d.x, d.y, alpha=2)],
    passes_floats=True,
)
def sub(input: ArrayLike, other: ArrayLike, *, alpha: complex = 1, out: Out = None) -> Tensor:
    """input - alpha * other."""
    if alpha is _ONE:
        return _sub.run(input, other, out=out)
    return _sub_scaled.run(input, other, alpha, out=out)


@operator(
    _rsub,
    aten="rsub.Scalar rsub.Scalar_out rsub.Tensor",
    samples=lambda d: [call(d.x, d.y, alpha=2)],
    passes_floats=True,
)
def rsub(input: ArrayLike, other: ArrayLike, alpha: complex = 1, *, out: Out = None) -> Tensor:
    """other - alpha * input."""
    if alpha is _ONE:
        return _rsub.run(input, other, out=out)
    return _rsub_scaled.run(input, other, alpha, out=out)


@pointwise(
    MODULAR,
    aliases=["multiply"],
    in_place=True,
    aten="mul.Scalar mul.Scalar_out mul.Tensor mul.out mul_.Scalar mul_.Tensor multiply.Tensor",
)
def mul(input: Number, other: Number) -> Number:
    """input * other.

    >>> fo.mul([[1.0, 2.0], [3.0, 4.0]], [10.0, 100.0])
    array([[ 10., 200.],
           [ 30., 400.]])
    """
    return input * other


def _bool_to_int64(name: str, kinds: Sequence[Kind]) -> Typing:
    typing = MODULAR(name, kinds)
    return Typing((dt.INT64,), dt.INT64, dt.INT64) if typing.result == dt.BOOL else typing


@pointwise(_bool_to_int64, in_place=True, aten="square")
def square(input: Number) -> Number:
    """input * input. Bools give int64."""
    return input * input


@pointwise(
    _MODULAR_NUMERIC,
    in_place=True,
    aten="addcmul",
    samples=lambda d: [call(d.x, d.y, d.y, value=2)],
)
def addcmul(input: Number, tensor1: Number, tensor2: Number, *, value: Parameter = 1) -> Number:
    """input + value * tensor1 * tensor2."""
    return multiply_add(value * tensor1, tensor2, input)


def _refuse_integer_division(name: str, kinds: Sequence[Kind], typing: Typing) -> None:
    if kinds[1].dtype in dt.INTEGRAL and kinds[2].dtype in dt.INTEGRAL:
        raise TypeError(f"{name}: not defined for {kinds[1].dtype} divided by {kinds[2].dtype}")


@pointwise(
    Promote(dt.INEXACT),
    check=_refuse_integer_division,
    in_place=True,
    aten="addcdiv",
    domain=(0.25, 4),
    samples=lambda d: [call(d.x, d.y, d.y, value=2)],
)
def addcdiv(input: Number, tensor1: Number, tensor2: Number, *, value: Parameter = 1) -> Number:
    """input + value * tensor1 / tensor2."""
    return input + division.divide(value * tensor1, tensor2)


def _interpolation(name: str, kinds: Sequence[Kind]) -> Typing:
    require_one_dtype(name, kinds if kinds[2].tier == Tier.ARRAY else kinds[:2])
    ends = Promote(dt.INEXACT)(name, kinds[:2])
    if not dt.castable(kinds[2].dtype, ends.result):
        raise TypeError(f"{name}: the weight is {kinds[2].dtype}, but the input is {ends.result}")
    weight = ends.result if kinds[2].tier == Tier.ARRAY else ends.parameters
    return ends._replace(inputs=(*ends.inputs, weight))


@pointwise(_interpolation, in_place=True, aten="lerp.Scalar lerp.Tensor")
def lerp(input: Number, end: Number, weight: Number) -> Number:
    """input + weight * (end - input), exact at both ends."""
    is_complex = isinstance(weight, Complex)
    early = (weight * weight.conjugate()).real < 0.25 if is_complex else abs(weight) < 0.5
    step, origin = select(early, (weight, input), (weight - 1, end))
    span = end - input
    result = multiply_add(step, span, origin)
    if is_complex:
        return result
    # Halving keeps the span of two huge ends finite.
    return patch(
        result, isinf(span), lambda: multiply_add(step, end * 0.5 - input * 0.5, origin * 0.5) * 2
    )


@pointwise(REAL_TO_FLOAT, in_place=True, aten="deg2rad")
def deg2rad(input: Lanes) -> Lanes:
    """Degrees to radians."""
    return input * (math.pi / 180)


@pointwise(REAL_TO_FLOAT, in_place=True, aten="rad2deg")
def rad2deg(input: Lanes) -> Lanes:
    """Radians to degrees."""
    return input * (180 / math.pi)


_ADD_RELU = Promote(frozenset(dt.SIGNED) | {dt.FLOAT32, dt.FLOAT64}, misfit=Misfit.WRAP)


@kernel("add_relu", _ADD_RELU, check=_check_alpha)
def _add_relu(a: Lanes, b: Lanes, alpha: Parameter, ceiling: Parameter) -> Lanes:
    return clamp(multiply_add(alpha, b, a), 0, ceiling)


@kernel("add_relu", _ADD_RELU)
def _add_relu_of_one_dtype(a: Lanes, b: Lanes) -> Lanes:
    return clamp(a + b, 0, dt.largest(a.dtype))


@operator(
    _add_relu_of_one_dtype, in_place=True, aten="_add_relu.Tensor _add_relu.out _add_relu_.Tensor"
)
def add_relu(self: ArrayLike, other: ArrayLike, *, alpha: float = 1, out: Out = None) -> Tensor:
    """self + alpha * other, kept between 0 and the largest finite value of `self`'s dtype."""
    dtype = dt.canonical("add_relu", as_array("add_relu", self).dtype)
    if dtype not in _ADD_RELU.takes:
        raise TypeError(f"add_relu: not defined for {dtype}")
    return _add_relu.run(self, other, alpha, dt.largest(dtype), out=out)


def _with_float32_parameters(name: str, kinds: Sequence[Kind]) -> Typing:
    return MODULAR(name, kinds)._replace(parameters=dt.FLOAT32)


def _scale_kernel(combine: Callable[[Number, Number, Number], Number]) -> Pointwise:
    def formula(
        x: Number, scale: Parameter = 1.0, bias: Parameter = 0.0, *, result_dtype: DType
    ) -> Number:
        return combine(x, convert(scale, result_dtype), convert(bias, result_dtype))

    return Pointwise("scale", formula, _with_float32_parameters)


_scale_then_bias = _scale_kernel(lambda x, scale, bias: scale * x + bias)
_bias_then_scale = _scale_kernel(lambda x, scale, bias: scale * (x + bias))


@operator(_scale_then_bias, passes_floats=True)
def scale(
    x: ArrayLike,
    scale: float = 1.0,
    bias: float = 0.0,
    bias_after_scale: bool = True,
    *,
    out: Out = None,
) -> Tensor:
    """scale * x + bias, or scale * (x + bias). Both round to float32, then to `x`'s dtype."""
    return (_scale_then_bias if bias_after_scale else _bias_then_scale).run(x, scale, bias, out=out)


def _sum_kernel(result: Callable[[DType], DType]) -> Pointwise:
    def rule(name: str, kinds: Sequence[Kind]) -> Typing:
        dtype = kinds[-1].dtype  # the first may be a running total
        return Typing((dt.compute_dtype(dtype),) * len(kinds), result(dtype), dtype)

    return Pointwise("add_n", lambda *xs: functools.reduce(lambda a, b: a + b, xs), rule)


_running_total, _total = _sum_kernel(dt.compute_dtype), _sum_kernel(lambda dtype: dtype)


@operator(
    samples=lambda d: [call([d.x, d.y, d.x, d.y][:count]) for count in (3, 2, 4)],
    kind=OpKind.POINTWISE,
)
def add_n(xs: Sequence[ArrayLike], *, out: Out = None) -> Tensor:
    """xs[0] + xs[1] + ..., for arrays of one shape and dtype."""
    if not np.iterable(xs):
        raise TypeError(f"add_n: expected a sequence of arrays, got {xs!r}")
    terms = list(xs)
    arrays = [as_array("add_n", term) for term in terms]
    if not arrays:
        raise ValueError("add_n: expected at least one array")
    for array in arrays:
        if dt.canonical("add_n", array.dtype) != dt.canonical("add_n", arrays[0].dtype):
            raise TypeError(f"add_n: expected one dtype, got {arrays[0].dtype} and {array.dtype}")
        if array.shape != arrays[0].shape:
            raise ValueError(f"add_n: expected one shape, got {arrays[0].shape} and {array.shape}")
    total: list[Any] = []
    starts = range(0, len(terms), _ADDENDS_PER_PASS)
    for start in starts[:-1]:
        group = terms[start : start + _ADDENDS_PER_PASS]
        total = [_running_total.run(*total, *group, out=total[0] if total else None)]
    return _total.run(*total, *terms[starts[-1] :], out=out)
