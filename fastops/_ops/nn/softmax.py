"""softmax, log_softmax and their gradients."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.row.loops import Element, Program, Row
from fastops._kernels.row.rows import Description, RowOp, Spec
from fastops._ops.define import ArrayLike, Out, Tensor, operator
from fastops._plan.dims import one_dim
from fastops._simd.folds.basic import Sum
from fastops._simd.folds.rows import Peak, PeakAndTotal, decay
from fastops._simd.lang.fused_multiply import fma
from fastops._simd.math.exponential import exp
from fastops._simd.math.logarithm import log

_LIFT = 64  # weights are 2**64 too large, so that they are normal wherever the result is not zero


def _softmax_row(row: Row, x: Element) -> None:
    """Out of the cache, one dearer pass for the peak and the total beats two."""
    peak, total = row.fold(PeakAndTotal, x) if row.in_pieces else (row.fold(Peak, x), None)
    weight = row.kept(lambda i: decay(x(i) - peak, _LIFT))
    total = row.fold(Sum, weight) if total is None else total * 2.0**_LIFT
    scale = (1 / total).to(row.dtype)
    row.write(lambda i: weight(i) * scale)


def _log_softmax_row(row: Row, x: Element) -> None:
    """The peak is subtracted on its own: added to a huge one, the logarithm would be lost."""
    if row.in_pieces:
        peak, total = row.fold(PeakAndTotal, x)
    else:
        peak = row.fold(Peak, x)
        total = row.fold(Sum, lambda i: decay(x(i) - peak))
    log_total = log(total).to(row.dtype)
    row.write(lambda i: (x(i) - peak) - log_total)


def _softmax_gradient_row(row: Row, grad: Element, output: Element) -> None:
    expected = row.fold(Sum, lambda i: grad(i) * output(i)).to(row.dtype)
    row.write(lambda i: output(i) * (grad(i) - expected))


def _log_softmax_gradient_row(row: Row, grad: Element, output: Element) -> None:
    total = row.fold(Sum, grad).to(row.dtype)
    row.write(lambda i: fma(exp(output(i)), -total, grad(i)))


def _along(name: str, program: Program, specs: Sequence[Spec], dim: Any, dtype: DType) -> Any:
    if dtype not in dt.FLOATING:
        raise TypeError(f"{name}: not defined for {dtype}; it needs a floating-point dtype")
    shape = specs[0].shape
    axis = one_dim(name, dim, len(shape))
    return Description(program, shape, (axis,) if shape else (), (dtype,) * len(specs), dtype)


def _forward(name: str, program: Program) -> RowOp:
    def describe(name: str, specs: Sequence[Spec], dim: Any, dtype: Any) -> Description:
        dtype = specs[0].dtype if dtype is None else dt.canonical(name, dtype)
        return _along(name, program, specs, dim, dtype)

    return RowOp(name, describe)


def _backward(name: str, program: Program) -> RowOp:
    def describe(name: str, specs: Sequence[Spec], dim: Any, input_dtype: Any) -> Description:
        grad, output = specs
        if output is None:
            raise TypeError(f"{name}: expected an array for output, got None")
        if grad.dtype != output.dtype:
            raise TypeError(f"{name}: grad_output is {grad.dtype}, but output is {output.dtype}")
        if grad.shape != output.shape:
            raise ValueError(f"{name}: grad_output has shape {grad.shape}, output {output.shape}")
        description = _along(name, program, specs, dim, grad.dtype)
        narrows = (dt.canonical(name, input_dtype), grad.dtype) == (dt.FLOAT16, dt.FLOAT32)
        return description._replace(result=dt.FLOAT16) if narrows else description

    return RowOp(name, describe)


_softmax = _forward("softmax", _softmax_row)
_log_softmax = _forward("log_softmax", _log_softmax_row)
_softmax_gradient = _backward("softmax_backward_data", _softmax_gradient_row)
_log_softmax_gradient = _backward("log_softmax_backward_data", _log_softmax_gradient_row)


@operator(aten="_softmax _softmax.out")
def softmax(
    input: ArrayLike, dim: int, dtype: DTypeLike | None = None, *, out: Out = None
) -> Tensor:
    """exp(input) over its sum along `dim`. The input is first converted to `dtype`, if given."""
    return _softmax.run((input,), (dim, dtype), (), out)


@operator(aten="_log_softmax _log_softmax.out")
def log_softmax(
    input: ArrayLike, dim: int, dtype: DTypeLike | None = None, *, out: Out = None
) -> Tensor:
    """The logarithm of `softmax`, which stays finite where that underflows."""
    return _log_softmax.run((input,), (dim, dtype), (), out)


@operator(aten="_softmax_backward_data")
def softmax_backward_data(
    grad_output: ArrayLike, output: ArrayLike, dim: int, input_dtype: DTypeLike, *, out: Out = None
) -> Tensor:
    """The gradient of `softmax`, from its output. float32 narrows to a float16 `input_dtype`."""
    return _softmax_gradient.run((grad_output, output), (dim, input_dtype), (), out)


@operator(aten="_log_softmax_backward_data")
def log_softmax_backward_data(
    grad_output: ArrayLike, output: ArrayLike, dim: int, input_dtype: DTypeLike, *, out: Out = None
) -> Tensor:
    """The gradient of `log_softmax`, from its output. The dtypes are `softmax_backward_data`'s."""
    return _log_softmax_gradient.run((grad_output, output), (dim, input_dtype), (), out)
