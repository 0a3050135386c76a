"""Rescaling each row by its own statistics: layer_norm, rms_norm, normalize and renorm."""

import functools
from collections.abc import Sequence
from typing import Any

from fastops._core import dtypes as dt
from fastops._kernels.row.loops import Element, Position, Program, Row
from fastops._kernels.row.rows import Description, RowOp, Spec
from fastops._ops.define import ArrayLike, Dims, Out, Tensor, operator
from fastops._ops.settings import as_double, dtype_of
from fastops._plan import dims, operands
from fastops._plan.strides import Shape
from fastops._simd.folds.basic import widened
from fastops._simd.folds.norms import Norm, norm_of_order
from fastops._simd.folds.rows import LongMean, Moments, SumOfSquares
from fastops._simd.lang.complex import Complex
from fastops._simd.lang.convert import convert
from fastops._simd.lang.fused_multiply import fma
from fastops._simd.lang.lanes import Lanes, at_least, isfinite, maximum, sqrt, where
from fastops._simd.math import cmath

_RENORM_MARGIN = 1e-7  # torch's, added to a norm that is too large
_DOUBLE = frozenset({dt.FLOAT64, dt.COMPLEX128})


def _moments(row: Row, x: Element) -> tuple[Lanes, Lanes, Lanes]:
    """The mean in the row's dtype, and in float64 what that rounding lost and the variance."""
    if row.in_pieces or row.dtype == dt.FLOAT64:
        mean, lost = row.fold(LongMean, x)
        squares = row.fold(SumOfSquares, lambda i: x(i) - mean)
        return mean, lost, at_least(fma(-lost, lost, squares * (1 / row.length)), 0)
    # One pass will do: about any of the elements, sums in float64 have digits to spare.
    first = widened(row.first(x))
    origin = where(isfinite(first), first, 0)
    offset, variance = row.fold(Moments, lambda i: widened(x(i)) - origin)
    mean = (origin + offset).to(row.dtype)
    return mean, (origin - widened(mean)) + offset, variance


def _layer_norm_row(row: Row, x: Element, weight: Element | None, bias: Element | None) -> None:
    """Subtracting a large mean from its neighbours is exact, and its lost part goes after."""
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


def _check_dtype(name: str, x: Spec, takes: frozenset[dt.DType]) -> None:
    if x.dtype not in takes:
        raise TypeError(f"{name}: not defined for {x.dtype}")


def _extents(name: str, normalized_shape: Any) -> Shape:
    listed = normalized_shape if isinstance(normalized_shape, tuple | list) else (normalized_shape,)
    for extent in listed:
        if type(extent) is not int:
            return tuple(operands.as_int(name, "normalized_shape", each) for each in listed)
    return tuple(listed)


def _last_axes(name: str, specs: Sequence[Any], extents: Shape) -> tuple[int, ...]:
    shape = specs[0].shape
    if not extents or shape[-len(extents) :] != extents:
        raise ValueError(f"{name}: normalized_shape {extents} must be the end of shape {shape}")
    for label, spec in zip(("weight", "bias"), specs[1:], strict=False):
        if spec and spec.shape != extents:
            raise ValueError(f"{name}: {label} must have shape {extents}, got {spec.shape}")
    return tuple(range(len(shape) - len(extents), len(shape)))


def _describe_layer_norm(
    name: str, specs: Sequence[Any], extents: Shape, with_statistics: bool
) -> Description:
    x, *affine = specs
    _check_dtype(name, x, dt.FLOATING)
    given = [spec.dtype for spec in affine if spec] or [x.dtype]
    if given[0] != given[-1] or given[0] not in (x.dtype, dt.compute_dtype(x.dtype)):
        listed = " and ".join(map(str, given))
        raise TypeError(f"{name}: a {x.dtype} input cannot take parameters of {listed}")
    dtypes, axes = (x.dtype, given[0], given[0]), _last_axes(name, specs, extents)
    statistics = dtypes[1:] if with_statistics else ()
    return Description(_layer_norm_row, x.shape, axes, dtypes, x.dtype, statistics)


def _describe_rms_norm(name: str, specs: Sequence[Any], extents: Shape) -> Description:
    x, weight = specs
    _check_dtype(name, x, dt.INEXACT)
    if weight and not dt.castable(weight.dtype, x.dtype):
        raise TypeError(f"{name}: a {x.dtype} input cannot take a weight of {weight.dtype}")
    dtypes = x.dtype, dt.compute_dtype(x.dtype)
    return Description(_rms_norm_row, x.shape, _last_axes(name, specs, extents), dtypes, x.dtype)


def _describe_normalize(name: str, specs: Sequence[Spec], norm: Norm, *dim: Any) -> Description:
    (x,) = specs
    _check_dtype(name, x, dt.INEXACT)
    axes = dims.many_dims(name, dim, len(x.shape))
    return Description(_with_norm(_normalize_row, norm), x.shape, axes, (x.dtype,), x.dtype)


def _describe_renorm(name: str, specs: Sequence[Spec], norm: Norm, dim: Any) -> Description:
    (x,) = specs
    _check_dtype(name, x, dt.INEXACT)
    if len(x.shape) < 2:
        raise ValueError(f"{name}: the input needs at least 2 dimensions, got shape {x.shape}")
    kept = dims.one_dim(name, dim, len(x.shape))
    axes = tuple(axis for axis in range(len(x.shape)) if axis != kept)
    return Description(_with_norm(_renorm_row, norm), x.shape, axes, (x.dtype,), x.dtype)


_layer_norm = RowOp("layer_norm", _describe_layer_norm)
_native_layer_norm = RowOp("native_layer_norm", _describe_layer_norm)
_rms_norm = RowOp("rms_norm", _describe_rms_norm)
_normalize = RowOp("normalize", _describe_normalize)
_renorm = RowOp("renorm", _describe_renorm)


@operator()
def layer_norm(
    input: ArrayLike,
    normalized_shape: Sequence[int],
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """(input - mean) / sqrt(variance + eps) * weight + bias, over the last dimensions."""
    arguments = _extents("layer_norm", normalized_shape), False
    return _layer_norm.run((input, weight, bias), arguments, (as_double("layer_norm", "eps", eps),))


@operator(aten="native_layer_norm.out")
def native_layer_norm(
    input: ArrayLike,
    normalized_shape: Sequence[int],
    weight: ArrayLike | None,
    bias: ArrayLike | None,
    eps: float,
    *,
    out: tuple[Tensor, Tensor, Tensor] | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """`layer_norm`, with each row's mean and 1 / sqrt(variance + eps)."""
    name = "native_layer_norm"
    arguments, settings = (_extents(name, normalized_shape), True), (as_double(name, "eps", eps),)
    results = _native_layer_norm.run((input, weight, bias), arguments, settings, out)
    if not results[0].size:
        results[1].fill(0)  # torch's mean of nothing
    return results


@operator()
def rms_norm(
    input: ArrayLike,
    normalized_shape: Sequence[int],
    weight: ArrayLike | None = None,
    eps: float | None = None,
) -> Tensor:
    """input / sqrt(mean(input**2) + eps) * weight, over the last dimensions.

    `eps` defaults to the machine epsilon of the dtype that the input computes in.
    """
    if eps is None:
        eps = 2.0**-52 if dtype_of("rms_norm", input) in _DOUBLE else 2.0**-23
    arguments = (_extents("rms_norm", normalized_shape),)
    return _rms_norm.run((input, weight), arguments, (as_double("rms_norm", "eps", eps),))


@operator()
def normalize(
    input: ArrayLike, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12, out: Out = None
) -> Tensor:
    """The input over its `p`-norm along `dim`, or over `eps` if that is larger."""
    p = 2.0 if type(p) is str and p == "fro" else as_double("normalize", "p", p)
    listed = () if dim is None else dim if isinstance(dim, tuple | list) else (dim,)
    settings = p, as_double("normalize", "eps", eps)
    return _normalize.run((input,), (norm_of_order(p), *listed), settings, out)


@operator(in_place=True, aten="renorm")
def renorm(input: ArrayLike, p: float, dim: int, maxnorm: float, *, out: Out = None) -> Tensor:
    """Scale down each slice along `dim` whose `p`-norm exceeds `maxnorm`, to that norm."""
    p, maxnorm = as_double("renorm", "p", p), as_double("renorm", "maxnorm", maxnorm)
    if not p > 0:
        raise ValueError(f"renorm: p must be positive, got {p}")
    if not maxnorm >= 0:
        raise ValueError(f"renorm: maxnorm must not be negative, got {maxnorm}")
    return _renorm.run((input,), (norm_of_order(p), dim), (p, maxnorm), out)
