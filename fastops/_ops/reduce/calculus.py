"""Integrals and derivatives of sampled functions, as kernels on shifted views."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.promotion import Typing
from fastops._kernels.copy.strided import copied
from fastops._kernels.fold.reduction import Dtypes, Reduction
from fastops._kernels.map.pointwise import Pointwise
from fastops._ops.define import ArrayLike, Dims, Ref, Tensor, operator, planned
from fastops._ops.reduce.scans import cumsum
from fastops._ops.samples import Call, Data, along_axes, call
from fastops._ops.settings import as_double
from fastops._plan import dims, operands
from fastops._plan.refs import new
from fastops._plan.steps import Into, step
from fastops._plan.strides import order_of
from fastops._simd.folds import basic as folds
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.lang.convert import convert
from fastops._simd.lang.lanes import Lanes
from fastops._simd.math.division import divide


def _change(a: Number, b: Number, like: Number) -> Number:
    """b - a in the precision of `like`. Integers, such as timestamps, are subtracted exactly."""
    if a.dtype in dt.INTEGER:
        a, b = a.to(dt.INT64), b.to(dt.INT64)
    real = dt.real_dtype(like.dtype)
    return convert(b - a, dt.complex_dtype(real) if isinstance(a, Complex) else real)


def _subtracted_as(array: Ref, working: DType) -> DType:
    dtype = dt.canonical("subtract", array.dtype)
    if dtype in dt.INTEGER:
        return dtype
    return dt.complex_dtype(working) if dtype in dt.COMPLEX else dt.real_dtype(working)


@functools.cache
def _kernel(formula: Callable[..., Number], inputs: tuple[DType, ...], result: DType) -> Pointwise:
    return Pointwise("calculus", formula, lambda *_: Typing(inputs, result, result))


def _result_dtype(name: str, *given: Any) -> DType:
    kinds = [operands.kind_of(name, x) for x in given]
    if any(kind.dtype == dt.BOOL for kind in kinds):
        raise TypeError(f"{name}: not defined for bool")
    dtype = dt.common_dtype(name, kinds)
    return dtype if dtype in dt.INEXACT else dt.get_default_dtype()


def _even_area(y0: Number, y1: Number, dx: Lanes) -> Number:
    return (y0 + y1) * dx * 0.5


def _area(y0: Number, y1: Number, x0: Number, x1: Number) -> Number:
    return _even_area(y0, y1, _change(x0, x1, y0))


def _with_ends(inner: Number, first: Number, last: Number, dx: Lanes) -> Number:
    return (inner + (first + last) * 0.5) * dx


def _even_term(y0: Number, y1: Number, settings: Sequence[Lanes]) -> Number:
    return _even_area(y0, y1, settings[0].to(dt.real_dtype(y0.dtype)))


def _term(y0: Number, y1: Number, x0: Number, x1: Number, settings: Sequence[Lanes]) -> Number:
    return _area(y0, y1, x0, x1)


@functools.cache
def _total(inputs: tuple[DType, ...], result: DType) -> Reduction:
    formula = {1: None, 2: _even_term, 4: _term}[len(inputs)]
    return Reduction("trapezoid", folds.Sum, lambda *_: Dtypes(inputs, (result,)), formula)


class _Trapezoids:
    """A checked call. `sides` are the samples of y before and after each step, then those of x."""

    def __init__(self, name: str, y: Ref, x: Ref | None, dx: Any, dim: Any) -> None:
        if x is not None and dx is not None:
            raise TypeError(f"{name}: give x or dx, not both")
        self.dx = 1.0 if dx is None else as_double(name, "dx", dx)
        self.dtype = _result_dtype(name, *([y] if x is None else [y, x]))
        if not y.ndim:
            raise IndexError(f"{name}: a 0-d array has no dim to integrate along")
        self.dim = dims.one_dim(name, dim, y.ndim) - y.ndim
        after, working = (slice(None),) * (-1 - self.dim), dt.compute_dtype(self.dtype)
        self.sides = [y[..., :-1, *after], y[..., 1:, *after]]
        self.inputs: tuple[DType, ...] = (working,) * 2
        if x is None:
            return
        if x.ndim == 1 and y.shape[self.dim] and len(x) != y.shape[self.dim]:
            raise ValueError(f"{name}: x has {len(x)} points, but y has {y.shape[self.dim]}")
        x = x[:, *[None] * len(after)] if x.ndim == 1 else x[(None,) * max(y.ndim - x.ndim, 0)]
        self.sides += [x[..., :-1, *after], x[..., 1:, *after]]
        self.inputs += (_subtracted_as(x, working),) * 2
        operands.broadcast(name, [side.shape for side in self.sides])


def _moved_last(array: Any, axis: int) -> Any:
    return np.moveaxis(array, axis, -1)


def _integral_samples(d: Data) -> list[Call]:
    return [call(d.x, np.sort(d.row)), call(d.x, d.y, dim=0), *along_axes(d, dx=0.5)]


@operator(
    aliases=["trapz"], samples=_integral_samples, aten="trapezoid.x trapezoid.dx trapz.x trapz.dx"
)
def trapezoid(y: Ref, x: Ref | None = None, *, dx: float | None = None, dim: int = -1) -> Ref:
    """The integral along `dim` by the trapezoidal rule, of samples at `x` or `dx` (or 1) apart."""
    parts = _Trapezoids("trapezoid", y, x, dx, dim)
    dtype = parts.dtype if y.shape[parts.dim] else dt.canonical("trapezoid", y.dtype)  # as in torch
    if x is None and y.shape[parts.dim] > 2:  # a plain sum reads each sample only once
        rows, working = _moved_last(y, parts.dim), parts.inputs[0]
        inner = _total((working,), working)(rows[..., 1:-1], -1)
        kernel = _kernel(_with_ends, (working,) * 3 + (dt.real_dtype(working),), dtype)
        return kernel.run(inner, rows[..., 0], rows[..., -1], parts.dx)
    first, *others = parts.sides
    return _total(parts.inputs, dtype)(first, parts.dim, settings=(parts.dx,), others=others)


@operator(samples=_integral_samples, aten="cumulative_trapezoid.x cumulative_trapezoid.dx")
def cumulative_trapezoid(
    y: Ref, x: Ref | None = None, *, dx: float | None = None, dim: int = -1
) -> Ref:
    """`trapezoid` up to each sample but the first, so `dim` is one shorter."""
    parts = _Trapezoids("cumulative_trapezoid", y, x, dx, dim)
    working = parts.inputs[0]
    if x is None:
        inputs = (*parts.inputs, dt.real_dtype(working))
        areas = _kernel(_even_area, inputs, working).run(*parts.sides, parts.dx)
    else:
        areas = _kernel(_area, parts.inputs, working).run(*parts.sides)
    totals = cumsum(areas, parts.dim)
    return totals if working == parts.dtype else copied(totals, parts.dtype)


def _width(x0: Number, x1: Number, unit: Lanes) -> Number:
    return _change(x0, x1, unit)


def _slope(f0: Number, f1: Number, h: Number) -> Number:
    return divide(_change(f0, f1, h), h)


def _slope_in_middle(f0: Number, f1: Number, f2: Number, h0: Number, h1: Number) -> Number:
    """That of the parabola through three points, which lie `h0` and `h1` apart."""
    return divide(_slope(f0, f1, h0) * h1 + _slope(f1, f2, h1) * h0, h0 + h1)


def _slope_at_start(f0: Number, f1: Number, f2: Number, h0: Number, h1: Number) -> Number:
    first = _slope(f0, f1, h0)
    return first + (first - _slope(f1, f2, h1)) * divide(h0, h0 + h1)


def _write_slopes(out: Ref, input: Ref, axis: int, spacing: Any, order: int, dtype: DType) -> None:
    """`spacing` is a number, or the coordinates. The last sample is the first of the reversal."""
    out, f = _moved_last(out, axis), _moved_last(input, axis)
    working, is_even = dt.compute_dtype(dtype), not isinstance(spacing, Ref)
    is_complex = operands.stored_dtype(spacing).kind == "c"
    real = dt.real_dtype(working)
    of_samples, of_widths = _subtracted_as(f, working), working if is_complex else real

    def write(target: Any, formula: Any, samples: Sequence[Any], widths: Sequence[Any]) -> None:
        inputs = (of_samples,) * len(samples) + (of_widths,) * len(widths)
        _kernel(formula, inputs, dtype).run(*samples, *widths, out=target)

    def widths_between(x: Ref) -> Ref:
        inputs = (*[_subtracted_as(x, working)] * 2, real)
        return _kernel(_width, inputs, of_widths).run(x[:-1], x[1:], 1.0)

    if is_even:
        write(out[..., 1:-1], _slope, [f[..., :-2], f[..., 2:]], [2 * spacing])
    else:
        h, shifted = widths_between(spacing), [f[..., :-2], f[..., 1:-1], f[..., 2:]]
        write(out[..., 1:-1], _slope_in_middle, shifted, [h[:-1], h[1:]])
    for way in (1, -1):
        if is_even:
            widths = [way * spacing] * order
        else:
            h = widths_between(spacing[::way][: order + 1])
            widths = [h[k : k + 1] for k in range(order)]
        samples = [f[..., ::way][..., k : k + 1] for k in range(order + 1)]
        write(out[..., ::way][..., :1], _slope if order == 1 else _slope_at_start, samples, widths)


def _axes(dim: Any, ndim: int) -> list[int]:
    if dim is None:
        return [*range(ndim)]
    dims.many_dims("gradient", dim, ndim)
    listed = dim if isinstance(dim, list | tuple) else [dim]
    return [dims.one_dim("gradient", each, ndim) for each in listed]


@planned("gradient")
def _gradient(
    input: Ref, distances: Any, coordinates: Sequence[Ref], dim: Any, order: Any
) -> tuple[Ref, ...]:
    """`distances` is one number, or one for each dim. If it is None, there are coordinates."""
    axes, order = _axes(dim, input.ndim), operands.as_int("gradient", "edge_order", order)
    spacings = coordinates if distances is None else distances
    spacings = spacings if isinstance(spacings, list | tuple) else [spacings] * len(axes)
    if len(spacings) != len(axes):
        raise ValueError(f"gradient: expected {len(axes)} spacings, got {len(spacings)}")
    if order not in (1, 2):
        raise ValueError(f"gradient: edge_order must be 1 or 2, got {order}")
    results = []
    for axis, spacing in zip(axes, spacings, strict=True):
        length = (input.shape or (1,))[axis]
        if length <= order:
            raise ValueError(f"gradient: dim {axis} needs {order + 1} samples, got {length}")
        if isinstance(spacing, Ref) and spacing.shape != (length,):
            raise ValueError(
                f"gradient: dim {axis} needs {length} coordinates, got {spacing.shape}"
            )
        dtype = _result_dtype("gradient", input, spacing)
        result = new(input.shape, dtype, order_of(input))
        arguments = input, axis, spacing, order, dtype
        results.append(step(_write_slopes, result, *arguments, into=Into.ANY_DTYPE))
    return tuple(results)


def _distance(value: Any) -> complex:
    if np.ndim(value := operands.as_operand("gradient", value)):
        raise TypeError("gradient: spacing must be a number, or a list of numbers or of vectors")
    value = np.asarray(value).item()
    return value if isinstance(value, complex) else float(value)


def _gradient_samples(d: Data) -> list[Call]:
    places = np.cumsum(1 + np.arange(d.n) % 3).astype(d.dtype)
    uneven = call(d.x, spacing=[places, places], edge_order=2)
    return [call(d.x), uneven, call(d.flat, spacing=0.1), call(d.rows(8), dim=1)]


@operator(
    samples=_gradient_samples,
    aten="gradient.scalarint gradient.scalararray gradient.array gradient.scalarrayint "
    "gradient.scalarrayarray gradient.tensorarrayint gradient.tensorarray",
)
def gradient(
    input: Tensor,
    *,
    spacing: ArrayLike | Sequence[ArrayLike] | None = None,
    dim: Dims = None,
    edge_order: int = 1,
    out: Any = None,
) -> tuple[Tensor, ...]:
    """The derivative along each of `dim`, or every dim, by central differences.

    `spacing` is the distance between samples, a list of one for each dim, or a list of their
    coordinates. The ends use one-sided differences of order 1 or 2.
    """
    distances: Any
    if not isinstance(spacing, list | tuple):
        distances = 1.0 if spacing is None else _distance(spacing)
    elif all(map(np.ndim, spacing)):
        return _gradient(input, None, spacing, dim, edge_order, out=out)
    else:
        distances = tuple(map(_distance, spacing))
    return _gradient(input, distances, (), dim, edge_order, out=out)
