"""Ops whose result is one of their operands."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType, Kind
from fastops._core.promotion import Misfit, Promote, Rule, ScalarRangeError, Typing
from fastops._kernels.map.pointwise import Pointwise
from fastops._ops.define import (
    ArrayLike,
    Out,
    Parameter,
    Tensor,
    kernel,
    operator,
    pointwise,
)
from fastops._ops.index.masks import indices_by_dim
from fastops._ops.samples import call
from fastops._simd.lang import lanes
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.lang.flow import select
from fastops._simd.lang.lanes import Lanes, at_least, at_most, isnan


def _bounded(floors: Sequence[int], ceilings: Sequence[int], takes: frozenset[DType]) -> Rule:
    """An int outside the dtype may be a bound that never binds: `clamp(uint8s, -1, 300)`."""

    def rule(name: str, kinds: Sequence[Kind]) -> Typing:
        typing = Promote(takes)(name, kinds)
        for position, kind in enumerate(kinds if typing.result in dt.INTEGER else ()):
            binds = not kind.bounds or position not in (floors if kind.bounds[0] < 0 else ceilings)
            if binds and not kind.fits(typing.result):
                raise ScalarRangeError(kind, typing.result)
        return typing

    return rule


_LARGER, _SMALLER = _bounded((0, 1), (), dt.ORDERED), _bounded((), (0, 1), dt.ORDERED)


@pointwise(_LARGER, aten="maximum")
def maximum(input: Lanes, other: Lanes) -> Lanes:
    """The larger of the two, or NaN if either is."""
    return lanes.maximum(input, other)


@pointwise(_SMALLER, aten="minimum minimum.out")
def minimum(input: Lanes, other: Lanes) -> Lanes:
    """The smaller of the two, or NaN if either is."""
    return lanes.minimum(input, other)


@pointwise(_LARGER, aten="fmax")
def fmax(input: Lanes, other: Lanes) -> Lanes:
    """The larger of the two, ignoring a NaN."""
    return lanes.where(isnan(input), other, at_least(input, other))


@pointwise(_SMALLER, aten="fmin")
def fmin(input: Lanes, other: Lanes) -> Lanes:
    """The smaller of the two, ignoring a NaN."""
    return lanes.where(isnan(input), other, at_most(input, other))


@pointwise(_LARGER, in_place=True)
def clamp_min(input: Lanes, min: Lanes) -> Lanes:
    """The input, raised to at least `min`."""
    return lanes.maximum(input, min)


@pointwise(_SMALLER, in_place=True, aten="clamp_max clamp_max.Tensor")
def clamp_max(input: Lanes, max: Lanes) -> Lanes:
    """The input, lowered to at most `max`."""
    return lanes.minimum(input, max)


@kernel("clamp", _bounded((0, 1), (2,), dt.REAL))
def _clamp(input: Lanes, min: Lanes, max: Lanes) -> Lanes:
    return lanes.minimum(lanes.maximum(input, min), max)


_clamp_below = Pointwise("clamp", lanes.maximum, _LARGER)
_clamp_above = Pointwise("clamp", lanes.minimum, _SMALLER)


@operator(
    _clamp,
    aliases=["clip"],
    in_place=True,
    aten="clamp clamp.Tensor clamp.out clip",
    samples=lambda d: [call(d.x, **{side: at}) for side in ("min", "max") for at in (1, 1.0, d.y)],
    passes_floats=True,
)
def clamp(
    input: ArrayLike,
    min: ArrayLike | None = None,
    max: ArrayLike | None = None,
    *,
    out: Out = None,
) -> Tensor:
    """The input, kept between `min` and `max`. Where they cross, `max` wins.

    >>> fo.clamp([-2.0, 0.5, 3.0], min=0, max=1)
    array([0. , 0.5, 1. ])
    """
    if min is None and max is None:
        raise ValueError("clamp: give at least one of min and max")
    if max is None:
        return _clamp_below.run(input, min, out=out)
    if min is None:
        return _clamp_above.run(input, max, out=out)
    return _clamp.run(input, min, max, out=out)


def _choosing(name: str, kinds: Sequence[Kind]) -> Typing:
    condition, *choices = kinds
    if condition.dtype not in (dt.BOOL, dt.UINT8):
        raise TypeError(f"{name}: the condition must be bool, got {condition.dtype}")
    typing = Promote(dt.ALL, misfit=Misfit.REFUSE)(name, choices)
    return typing._replace(inputs=(dt.BOOL, *typing.inputs))


_where = Pointwise("where", select, _choosing)


@operator(_where, aten="where.self where.self_out", takes_self=True, passes_floats=True)
def where(
    condition: ArrayLike,
    input: ArrayLike | None = None,
    other: ArrayLike | None = None,
    *,
    out: Out = None,
) -> Any:
    """`input` where the condition holds, else `other`. With neither: the true indices.

    >>> x = np.array([-1.0, 2.0, -3.0])
    >>> fo.where(x > 0, x, 0.0)
    array([0., 2., 0.])
    """
    if input is None and other is None and out is None:
        return indices_by_dim("where", condition)
    return _where.run(condition, input, other, out=out)


@pointwise(
    Promote(dt.ORDERED, misfit=Misfit.REFUSE, same_dtype=True), in_place=True, aten="heaviside"
)
def heaviside(input: Lanes, values: Lanes) -> Lanes:
    """1 where the input is positive, `values` where it is zero, else 0."""
    return lanes.where(input == 0, values, (input > 0).to(input.dtype))


@functools.cache
def _nan_to_num(own_posinf: bool, own_neginf: bool) -> Pointwise:
    def formula(
        input: Number,
        nan: Parameter,
        posinf: Parameter,
        neginf: Parameter,
        *,
        result_dtype: DType,
    ) -> Number:
        if isinstance(input, Complex):
            reals = nan.real, posinf.real, neginf.real
            return Complex(*(formula(x, *reals, result_dtype=x.dtype) for x in input))
        if not input.is_float:
            return input
        limit = dt.largest(result_dtype)
        finite = lanes.where(input == np.inf, posinf if own_posinf else limit, input)
        finite = lanes.where(input == -np.inf, neginf if own_neginf else -limit, finite)
        return lanes.where(isnan(input), nan, finite)

    return Pointwise("nan_to_num", formula, Promote(dt.ALL))


@kernel("nan_to_num", Promote(dt.ALL))
def _nan_to_extremes(input: Number, nan: Parameter = 0.0, *, result_dtype: DType) -> Number:
    return _nan_to_num(False, False).formula(input, nan, nan, nan, result_dtype=result_dtype)


@operator(_nan_to_extremes, in_place=True)
def nan_to_num(
    input: ArrayLike,
    nan: float | None = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
    *,
    out: Out = None,
) -> Tensor:
    """Replace NaN and the infinities, by default with 0 and the dtype's extreme finite values."""
    replacements = (0.0 if value is None else value for value in (nan, posinf, neginf))
    return _nan_to_num(posinf is not None, neginf is not None).run(input, *replacements, out=out)
