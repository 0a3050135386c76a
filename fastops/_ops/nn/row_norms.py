"""Rescaling each row by its own statistics: layer_norm, rms_norm, normalize and renorm."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any, cast

import numpy as np

from fastops._core import dtypes as dt
from fastops._kernels.copy.strided import copy_into
from fastops._kernels.row.loops import Element, Position, Program, Row
from fastops._kernels.row.rows import Description, over_rows
from fastops._ops.define import Dims, OpKind, Ref, operator
from fastops._ops.nn.softmax import axes_in_dim
from fastops._ops.samples import Call, Data, along_axes, call
from fastops._ops.settings import as_double
from fastops._plan import dims, operands
from fastops._simd.folds.basic import widened
from fastops._simd.folds.norms import Norm, norm_of_order
from fastops._simd.folds.rows import LongMean, Moments, ScaledSquares, SumOfSquares
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.lang.convert import convert
from fastops._simd.lang.fused_multiply import fma
from fastops._simd.lang.lanes import Lanes, at_least, isfinite, maximum, sqrt, where
from fastops._simd.math import cmath

_RENORM_MARGIN = 1e-7  # torch's, added to a norm that is too large
_DOUBLE = frozenset({dt.FLOAT64, dt.COMPLEX128})


def _moments(row: Row, x: Element) -> tuple[Lanes, Lanes, Lanes]:
    """The mean in the row's dtype, and in float64 what that rounding lost and the variance."""
    if row.in_pieces:
        mean, lost = row.fold(LongMean, x)
        squares = row.fold(SumOfSquares, lambda i: x(i) - mean)
        return mean, lost, at_least(fma(-lost, lost, squares * (1 / row.length)), 0)
    # One pass will do: about any of the elements, sums in float64 have digits to spare.
    first = widened(row.first(x))
    origin = where(isfinite(first), first, 0)
    offset, variance = row.fold(Moments, lambda i: widened(x(i)) - origin)
    mean = (origin + offset).to(row.dtype)
    return mean, (origin - widened(mean)) + offset, variance


def _double_rstd(row: Row, x: Element, lost: Lanes | None = None) -> Lanes:
    """1 / sqrt(mean(x**2) - lost**2 + eps) in float64, even where the squares would overflow."""
    squares, shrink = row.fold(ScaledSquares, x)
    mean_square = squares * (1 / row.length)
    if lost is not None:
        mean_square = at_least(fma(-lost * shrink, lost * shrink, mean_square), 0)
    return shrink / sqrt(mean_square + shrink * row.settings[0] * shrink)


def _layer_norm_row(row: Row, x: Element, weight: Element | None, bias: Element | None) -> None:
    """Subtracting a large mean from its neighbours is exact, and its lost part goes after."""
    if row.dtype == dt.FLOAT64:
        mean, lost = row.fold(LongMean, x)
        rstd = _double_rstd(row, lambda i: x(i) - mean, lost)
    else:
        mean, lost, variance = _moments(row, x)
        rstd = 1 / sqrt(variance + row.settings[0])
    shift, scale = lost.to(row.dtype), rstd.to(row.dtype)

    def normalized(i: Position) -> Lanes:
        value = ((x(i) - mean) - shift) * scale
        if weight and bias:
            return fma(value, weight(i), bias(i))
        return value * weight(i) if weight else value + bias(i) if bias else value

    row.write(normalized, mean, rstd)


def _rms_norm_row(row: Row, x: Element, weight: Element | None) -> None:
    """As in torch, complex numbers are squared as they are."""
    scale: Number
    if row.dtype == dt.FLOAT64:
        scale = _double_rstd(row, x)
    else:
        square = row.fold(SumOfSquares, x) * (1 / row.length) + row.settings[0]
        scale = cmath.rsqrt(square) if isinstance(square, Complex) else 1 / sqrt(square)
        scale = convert(scale, row.dtype)
    row.write(lambda i: x(i) * scale * weight(i) if weight else x(i) * scale)


def _norm_of_row(norm: Norm, row: Row, x: Element) -> Lanes:
    """In float64. `settings[0]` is the order."""
    return widened(row.fold(norm.fold, lambda i: norm.term(x(i), row.settings)))


def _normalize_row(norm: Norm, row: Row, x: Element) -> None:
    """The product in float64 is as good as a float32 quotient, and faster."""
    length = _norm_of_row(norm, row, x)
    length = maximum(length, row.settings[1].spread(length.width))
    if row.dtype in _DOUBLE:
        return row.write(lambda i: x(i) / length)
    scale = 1 / length
    row.write(lambda i: convert(widened(x(i)) * scale, row.dtype))


def _renorm_row(norm: Norm, row: Row, x: Element) -> None:
    length, limit = _norm_of_row(norm, row, x), row.settings[1]
    scale = where(length > limit, limit / (length + _RENORM_MARGIN), 1)
    row.write(lambda i: convert(widened(x(i)) * scale, row.dtype))


@functools.cache
def _with_norm(program: Program, norm: Norm) -> Program:
    return functools.partial(program, norm)


def _last_axes(name: str, x: Ref, normalized_shape: Any, *affine: Ref | None) -> tuple[int, ...]:
    listed = normalized_shape if isinstance(normalized_shape, tuple | list) else (normalized_shape,)
    extents = tuple(operands.as_int(name, "normalized_shape", each) for each in listed)
    if not extents or x.shape[-len(extents) :] != extents:
        raise ValueError(f"{name}: normalized_shape {extents} must be the end of shape {x.shape}")
    for label, each in zip(("weight", "bias"), affine, strict=False):
        if each is not None and each.shape != extents:
            raise ValueError(f"{name}: {label} must have shape {extents}, got {each.shape}")
    return tuple(range(x.ndim - len(extents), x.ndim))


def _layer_norm(
    name: str, x: Ref, extents: Any, affine: list[Ref | None], eps: Any, with_statistics: bool
) -> Any:
    eps, dtype = as_double(name, "eps", eps), dt.one_of(name, x.dtype, dt.FLOATING)
    given = [dt.canonical(name, each.dtype) for each in affine if each is not None] or [dtype]
    if given[0] != given[-1] or given[0] not in (dtype, dt.compute_dtype(dtype)):
        listed = " and ".join(map(str, given))
        raise TypeError(f"{name}: a {dtype} input cannot take parameters of {listed}")
    dtypes, axes = (dtype, given[0], given[0]), _last_axes(name, x, extents, *affine)
    statistics = dtypes[1:] if with_statistics else ()
    description = Description(_layer_norm_row, x.shape, axes, dtypes, dtype, statistics)
    return over_rows(description, [x, *affine], (eps,))


def _by_norm(
    program: Program, x: Ref, dtype: dt.DType, axes: tuple[int, ...], p: float, bound: float
) -> Any:
    description = Description(_with_norm(program, norm_of_order(p)), x.shape, axes, (dtype,), dtype)
    return over_rows(description, [x], (p, bound))


def _normalized_axes(arguments: dict[str, Any], ndim: int) -> Iterable[int]:
    return range(max(ndim - np.size(arguments["normalized_shape"]), 0), ndim)


def _samples(d: Data, *given: int) -> list[Call]:
    """With each of these counts of parameters."""
    inputs = d.x, d.rows(4), d.rows(16), d.rows(d.size)
    return [call(x, x.shape[1:], *d(count, x.shape[1])) for x in inputs for count in given]


@operator(kind=OpKind.ROW, whole_axes=_normalized_axes, samples=lambda d: _samples(d, 2, 1, 0))
def layer_norm(
    input: Ref,
    normalized_shape: Sequence[int],
    weight: Ref | None = None,
    bias: Ref | None = None,
    eps: float = 1e-5,
) -> Ref:
    """(input - mean) / sqrt(variance + eps) * weight + bias, over the last dimensions.

    >>> fo.layer_norm([[1.0, 3.0], [10.0, 50.0]], (2,)).round(3)
    array([[-1.,  1.],
           [-1.,  1.]])
    """
    return _layer_norm("layer_norm", input, normalized_shape, [weight, bias], eps, False)


@operator(
    samples=lambda d: [call(*args, 1e-5) for args, _ in _samples(d, 2)],
    aten="native_layer_norm native_layer_norm.out",
)
def native_layer_norm(
    input: Ref, normalized_shape: Sequence[int], weight: Ref | None, bias: Ref | None, eps: float
) -> tuple[Ref, Ref, Ref]:
    """`layer_norm`, with each row's mean and 1 / sqrt(variance + eps)."""
    name = "native_layer_norm"
    result, mean, rstd = _layer_norm(name, input, normalized_shape, [weight, bias], eps, True)
    if not input.size:
        copy_into(mean, np.zeros((), mean.dtype))  # torch's mean of nothing
    return result, mean, rstd


@operator(kind=OpKind.ROW, whole_axes=_normalized_axes, samples=lambda d: _samples(d, 1, 0))
def rms_norm(
    input: Ref, normalized_shape: Sequence[int], weight: Ref | None = None, eps: float | None = None
) -> Ref:
    """input / sqrt(mean(input**2) + eps) * weight, over the last dimensions.

    `eps` defaults to the machine epsilon of the dtype that the input computes in.
    """
    name, dtype = "rms_norm", dt.one_of("rms_norm", input.dtype, dt.INEXACT)
    if eps is None:
        eps = 2.0**-52 if dtype in _DOUBLE else 2.0**-23
    if weight is not None and not dt.castable(given := dt.canonical(name, weight.dtype), dtype):
        raise TypeError(f"{name}: a {dtype} input cannot take a weight of {given}")
    axes = _last_axes(name, input, normalized_shape, weight)
    rows = Description(_rms_norm_row, input.shape, axes, (dtype, dt.compute_dtype(dtype)), dtype)
    return cast(Ref, over_rows(rows, [input, weight], (as_double(name, "eps", eps),)))


@operator(kind=OpKind.ROW, whole_axes=axes_in_dim, samples=along_axes)
def normalize(
    input: Ref, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12, out: Ref | None = None
) -> Ref:
    """The input over its `p`-norm along `dim`, or over `eps` if that is larger."""
    name = "normalize"
    p = 2.0 if type(p) is str and p == "fro" else as_double(name, "p", p)
    eps, dtype = as_double(name, "eps", eps), dt.one_of(name, input.dtype, dt.INEXACT)
    return _by_norm(_normalize_row, input, dtype, dims.many_dims(name, dim, input.ndim), p, eps)


@operator(
    kind=OpKind.ROW,
    in_place=True,
    whole_axes=lambda arguments, ndim: set(range(ndim)) - set(axes_in_dim(arguments, ndim)),
    samples=lambda d: [call(d.x, 2, dim, 1.0) for dim in (0, 1)],
    aten="renorm",
)
def renorm(input: Ref, p: float, dim: int, maxnorm: float) -> Ref:
    """Scale down each slice along `dim` whose `p`-norm exceeds `maxnorm`, to that norm."""
    p, maxnorm = as_double("renorm", "p", p), as_double("renorm", "maxnorm", maxnorm)
    if not p > 0:
        raise ValueError(f"renorm: p must be positive, got {p}")
    if not maxnorm >= 0:
        raise ValueError(f"renorm: maxnorm must not be negative, got {maxnorm}")
    dtype = dt.one_of("renorm", input.dtype, dt.INEXACT)
    if input.ndim < 2:
        raise ValueError(f"renorm: the input needs at least 2 dimensions, got shape {input.shape}")
    kept = dims.one_dim("renorm", dim, input.ndim)
    axes = tuple(axis for axis in range(input.ndim) if axis != kept)
    return _by_norm(_renorm_row, input, dtype, axes, p, maxnorm)
