"""Comparisons, tests of single values and logic."""

import operator as python
from collections.abc import Callable, Sequence

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType, Kind
from fastops._core.promotion import Misfit, Promote, Rule, Typing, to_bool
from fastops._kernels.map.pointwise import Pointwise, Search
from fastops._ops.define import ArrayLike, Out, Parameter, Tensor, operator, pointwise
from fastops._ops.samples import call
from fastops._ops.settings import real_number
from fastops._plan.operands import as_array
from fastops._simd.lang import bits, lanes
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.lang.lanes import Lanes, at_least, at_most, constant, where
from fastops._simd.math import hypot

_ANY = Promote(dt.ALL, result=to_bool)
_REAL = Promote(dt.ORDERED, result=to_bool)


def _comparing(takes: frozenset[DType]) -> Rule:
    """Integers that do not fit their common dtype each get a wide one, and compare exactly."""
    promote = Promote(takes, result=to_bool, misfit=Misfit.WRAP, rounds_scalars=True)

    def rule(name: str, kinds: Sequence[Kind]) -> Typing:
        typing = promote(name, kinds)
        common = typing.inputs[0]
        if common not in dt.INTEGER or all(kind.fits(common) for kind in kinds):
            return typing
        wide = (next(filter(kind.fits, (dt.INT64, dt.UINT64)), dt.FLOAT64) for kind in kinds)
        return typing._replace(inputs=tuple(wide))

    return rule


def compare(relation: Callable[[Number, Number], Lanes], a: Number, b: Number) -> Lanes:
    if a.dtype == b.dtype:
        return relation(a, b)
    if a.is_float or b.is_float:  # an int past 64 bits: its sign decides
        zero = constant(0, dt.FLOAT64)
        return relation(a, zero) if a.is_float else relation(zero, b)
    negative = (a < 0) | (b < 0)  # one is int64 and one uint64
    by_sign = relation(b < 0, a < 0)
    return where(negative, by_sign, relation(bits.unsigned(a), bits.unsigned(b)))


_EQUALITY, _ORDER = _comparing(dt.ALL), _comparing(dt.ORDERED)


@pointwise(
    _EQUALITY,
    in_place=True,
    aten="eq.Scalar eq.Scalar_out eq.Tensor eq.Tensor_out eq_.Scalar eq_.Tensor",
)
def eq(input: Number, other: Number) -> Lanes:
    """input == other."""
    return compare(python.eq, input, other)


@pointwise(
    _EQUALITY,
    aliases=["not_equal"],
    in_place=True,
    aten="ne.Scalar ne.Scalar_out ne.Tensor ne.Tensor_out ne_.Scalar ne_.Tensor "
    "not_equal.Scalar not_equal.Scalar_out not_equal.Tensor not_equal.Tensor_out "
    "not_equal_.Scalar not_equal_.Tensor",
)
def ne(input: Number, other: Number) -> Lanes:
    """input != other."""
    return compare(python.ne, input, other)


@pointwise(
    _ORDER,
    aliases=["less"],
    in_place=True,
    aten="lt.Scalar lt.Scalar_out lt.Tensor lt.Tensor_out lt_.Scalar lt_.Tensor "
    "less.Scalar less.Scalar_out less.Tensor less.Tensor_out "
    "less_.Scalar less_.Tensor",
)
def lt(input: Lanes, other: Lanes) -> Lanes:
    """input < other."""
    return compare(python.lt, input, other)


@pointwise(
    _ORDER,
    aliases=["less_equal"],
    in_place=True,
    aten="le.Scalar le.Scalar_out le.Tensor le.Tensor_out le_.Scalar le_.Tensor "
    "less_equal.Scalar less_equal.Scalar_out less_equal.Tensor less_equal.Tensor_out "
    "less_equal_.Scalar less_equal_.Tensor",
)
def le(input: Lanes, other: Lanes) -> Lanes:
    """input <= other."""
    return compare(python.le, input, other)


@pointwise(
    _ORDER,
    aliases=["greater"],
    in_place=True,
    aten="gt.Scalar gt.Scalar_out gt.Tensor gt.Tensor_out gt_.Scalar gt_.Tensor "
    "greater.Scalar greater.Scalar_out greater.Tensor greater.Tensor_out "
    "greater_.Scalar greater_.Tensor",
)
def gt(input: Lanes, other: Lanes) -> Lanes:
    """input > other."""
    return compare(python.gt, input, other)


@pointwise(
    _ORDER,
    aliases=["greater_equal"],
    in_place=True,
    aten="ge.Scalar ge.Scalar_out ge.Tensor ge.Tensor_out ge_.Scalar ge_.Tensor "
    "greater_equal.Scalar greater_equal.Scalar_out greater_equal.Tensor greater_equal.Tensor_out "
    "greater_equal_.Scalar greater_equal_.Tensor",
)
def ge(input: Lanes, other: Lanes) -> Lanes:
    """input >= other."""
    return compare(python.ge, input, other)


_any_differs = Search("equal", lambda a, b: compare(python.ne, a, b), _EQUALITY)


@operator(samples=lambda d: [call(d.x, d.x.copy())], takes_out=False)
def equal(input: ArrayLike, other: ArrayLike) -> bool:
    """Whether the shapes and all the elements are equal. NaN equals nothing."""
    a, b = as_array("equal", input), as_array("equal", other)
    return a.shape == b.shape and not _any_differs.run(a, b)


def _in_either_part(test: Callable[[Lanes], Lanes], x: Number) -> Lanes:
    if isinstance(x, Complex):
        return test(x.real) | test(x.imag)
    return test(x) if x.is_float else constant(False, dt.BOOL)


def _not_finite(x: Number) -> Lanes:
    return _in_either_part(lambda part: ~lanes.isfinite(part), x)


@pointwise(_ANY, aten="isnan isnan.out")
def isnan(input: Number) -> Lanes:
    """Whether the value, or either part of it, is NaN."""
    return _in_either_part(lanes.isnan, input)


@pointwise(_ANY, aten="isinf isinf.out")
def isinf(input: Number) -> Lanes:
    """Whether the value, or either part of it, is infinite."""
    return _in_either_part(lanes.isinf, input)


@pointwise(_ANY)
def isfinite(input: Number) -> Lanes:
    """Whether the value is neither infinite nor NaN."""
    return ~_not_finite(input)


@pointwise(_ANY, aten="isreal")
def isreal(input: Number) -> Lanes:
    """Whether the imaginary part is zero, as it is for every real dtype."""
    return input.imag == 0 if isinstance(input, Complex) else constant(True, dt.BOOL)


@pointwise(_REAL, aten="isposinf")
def isposinf(input: Lanes) -> Lanes:
    """input == inf."""
    return _in_either_part(lambda x: x == np.inf, input)


@pointwise(_REAL, aten="isneginf")
def isneginf(input: Lanes) -> Lanes:
    """input == -inf."""
    return _in_either_part(lambda x: x == -np.inf, input)


@pointwise(_REAL, aten="signbit")
def signbit(input: Lanes) -> Lanes:
    """Whether the sign bit is set, as it is in -0.0."""
    return lanes.signbit(input) if input.is_float else input < 0


def _truth_values(name: str, kinds: Sequence[Kind]) -> Typing:
    return Typing((dt.BOOL,) * len(kinds), dt.BOOL, dt.BOOL)


@pointwise(_truth_values, in_place=True, aten="logical_not logical_not.out")
def logical_not(input: Lanes) -> Lanes:
    """Whether the input is zero."""
    return ~input


@pointwise(_truth_values, in_place=True, aten="logical_and logical_and.out logical_and_")
def logical_and(input: Lanes, other: Lanes) -> Lanes:
    """Whether both are non-zero."""
    return input & other


@pointwise(_truth_values, in_place=True, aten="logical_or logical_or.out logical_or_")
def logical_or(input: Lanes, other: Lanes) -> Lanes:
    """Whether either is non-zero."""
    return input | other


@pointwise(_truth_values, in_place=True, aten="logical_xor logical_xor.out logical_xor_")
def logical_xor(input: Lanes, other: Lanes) -> Lanes:
    """Whether exactly one is non-zero."""
    return input ^ other


def _closeness(name: str, kinds: Sequence[Kind]) -> Typing:
    typing = Promote(dt.ALL, result=to_bool, rounds_scalars=True, same_dtype=True)(name, kinds)
    dtype = dt.compute_dtype(typing.inputs[0])
    return typing._replace(parameters=dt.real_dtype(dtype) if dtype in dt.INEXACT else dt.FLOAT64)


def _close(
    a: Number,
    b: Number,
    rtol: Parameter = 1e-5,
    atol: Parameter = 1e-8,
    equal_nan: Parameter = False,
) -> Lanes:
    if isinstance(a, Complex):
        gap, size = hypot.hypot(*(a - b)), hypot.hypot(*b)
    elif a.is_float:
        gap, size = abs(a - b), abs(b)
    elif a.dtype == dt.BOOL:
        gap, size = (a ^ b).to(dt.FLOAT64), b.to(dt.FLOAT64)
    else:
        gap = bits.unsigned(at_least(a, b) - at_most(a, b)).to(dt.FLOAT64)
        size = abs(b.to(dt.FLOAT64))
    both_nan = _in_either_part(lanes.isnan, a) & _in_either_part(lanes.isnan, b)
    within = lanes.isfinite(gap) & (gap <= atol + rtol * size)
    return (a == b) | within | (both_nan & (equal_nan != 0))


def _far(a: Number, b: Number, rtol: Parameter, atol: Parameter, equal_nan: Parameter) -> Lanes:
    return ~_close(a, b, rtol, atol, equal_nan)


_isclose, _any_far = Pointwise("isclose", _close, _closeness), Search("allclose", _far, _closeness)


def _check_tolerances(name: str, rtol: float, atol: float) -> None:
    for argument, tolerance in (("rtol", rtol), ("atol", atol)):
        if not real_number(name, argument, tolerance) >= 0:
            raise ValueError(f"{name}: {argument} must not be negative, got {tolerance}")


@operator(_isclose)
def isclose(
    input: ArrayLike,
    other: ArrayLike,
    rtol: float = 1e-5,
    atol: float = 1e-8,
    equal_nan: bool = False,
    *,
    out: Out = None,
) -> Tensor:
    """|input - other| <= atol + rtol * |other|. An infinity is close to itself alone."""
    _check_tolerances("isclose", rtol, atol)
    return _isclose.run(input, other, rtol, atol, bool(equal_nan), out=out)


@operator(samples=lambda d: [call(d.x, d.x.copy())], takes_out=False)
def allclose(
    input: ArrayLike,
    other: ArrayLike,
    rtol: float = 1e-5,
    atol: float = 1e-8,
    equal_nan: bool = False,
) -> bool:
    """Whether `isclose` holds everywhere."""
    _check_tolerances("allclose", rtol, atol)
    return not _any_far.run(input, other, rtol, atol, bool(equal_nan))
