"""Rounding, and stepping between floats."""

import functools

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.promotion import FLOATS, Promote
from fastops._kernels.map.pointwise import Pointwise
from fastops._ops.define import ArrayLike, Out, Tensor, kernel, operator, pointwise
from fastops._ops.samples import call
from fastops._plan.operands import as_int
from fastops._simd.lang import lanes
from fastops._simd.lang.convert import from_half_bits, to_half_bits
from fastops._simd.lang.lanes import Lanes, isnan, where

_REAL = Promote(dt.REAL)
_MOST_DECIMALS = 400  # beyond this, float64 rounds to itself or to zero


@pointwise(_REAL, in_place=True, aten="floor floor.out")
def floor(input: Lanes) -> Lanes:
    """The largest whole number that is not above the input."""
    return lanes.floor(input) if input.is_float else input


@pointwise(_REAL, in_place=True, aten="ceil")
def ceil(input: Lanes) -> Lanes:
    """The smallest whole number that is not below the input."""
    return lanes.ceil(input) if input.is_float else input


@pointwise(_REAL, aliases=["fix"], in_place=True, aten="fix trunc")
def trunc(input: Lanes) -> Lanes:
    """The input without its fraction."""
    return lanes.trunc(input) if input.is_float else input


@pointwise(FLOATS, in_place=True, aten="frac")
def frac(input: Lanes) -> Lanes:
    """input - trunc(input)."""
    return input - lanes.trunc(input)


@kernel("round", _REAL)
def _round(input: Lanes) -> Lanes:
    return lanes.rint(input) if input.is_float else input


@functools.cache
def _round_to(decimals: int) -> Pointwise:
    def formula(x: Lanes) -> Lanes:
        info = np.finfo(x.dtype)
        most = int(np.log10(info.max))  # a larger power of ten takes two factors
        first = min(abs(decimals), most)
        s, t = float(10**first), float(10 ** min(abs(decimals) - first, most))
        scaled = x * s * t if decimals > 0 else x / s / t
        whole = lanes.rint(scaled)
        rounded = whole / s / t if decimals > 0 else whole * s * t
        return where(abs(scaled) < 2.0 ** (info.nmant + 1), rounded, x)

    return Pointwise("round", formula, FLOATS)


@operator(
    _round,
    aliases=["special.round"],
    in_place=True,
    aten="round round.decimals round.out special_round",
    samples=lambda d: [call(d.x, decimals=decimals) for decimals in (2, -1)],
)
def round(input: ArrayLike, *, decimals: int = 0, out: Out = None) -> Tensor:
    """The nearest multiple of 10**-decimals, ties to even."""
    decimals = max(-_MOST_DECIMALS, min(as_int("round", "decimals", decimals), _MOST_DECIMALS))
    return (_round_to(decimals) if decimals else _round).run(input, out=out)


@pointwise(Promote(dt.FLOATING, rounds_scalars=True), in_place=True, aten="nextafter")
def nextafter(input: Lanes, other: Lanes, *, result_dtype: DType) -> Lanes:
    """The next float after `input` in the direction of `other`."""
    is_half = result_dtype in dt.HALF
    start = where(input == 0, lanes.copysign(0.0, other), input)
    code = to_half_bits(start, result_dtype) if is_half else start.bits
    outward = (input == 0) | ((other > input) ^ (input < 0))
    code = where(outward, code + 1, code - 1)
    stepped = from_half_bits(code, result_dtype) if is_half else code.view(input.dtype)
    return where(isnan(input) | isnan(other), np.nan, where(input == other, other, stepped))
