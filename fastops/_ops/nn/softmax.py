"""softmax, log_softmax and their gradients."""

from collections.abc import Iterable
from typing import Any

from numpy.typing import DTypeLike

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.row.loops import Element, Program, Row
from fastops._kernels.row.rows import Description, over_rows
from fastops._ops.define import OpKind, Ref, operator
from fastops._ops.samples import Call, Data, along_axes, call
from fastops._plan.dims import many_dims, one_dim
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


def _softmin_row(row: Row, x: Element) -> None:
    _softmax_row(row, lambda i: -x(i))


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


def _along(name: str, program: Program, inputs: list[Ref], dim: Any, dtype: DType) -> Description:
    if dtype not in dt.FLOATING:
        raise TypeError(f"{name}: not defined for {dtype}; it needs a floating-point dtype")
    shape = inputs[0].shape
    axis = one_dim(name, dim, len(shape))
    return Description(program, shape, (axis,) if shape else (), (dtype,) * len(inputs), dtype)


def _forward(name: str, program: Program, input: Ref, dim: Any, dtype: Any) -> Any:
    dtype = dt.canonical(name, input.dtype if dtype is None else dtype)
    return over_rows(_along(name, program, [input], dim, dtype), [input])


def _backward(name: str, program: Program, grad: Ref, output: Ref, dim: Any, wanted: Any) -> Any:
    dtype, output_dtype = (dt.canonical(name, x.dtype) for x in (grad, output))
    if dtype != output_dtype:
        raise TypeError(f"{name}: grad_output is {dtype}, but output is {output_dtype}")
    if grad.shape != output.shape:
        raise ValueError(f"{name}: grad_output has shape {grad.shape}, output {output.shape}")
    description = _along(name, program, [grad, output], dim, dtype)
    if (dt.canonical(name, wanted), dtype) == (dt.FLOAT16, dt.FLOAT32):
        description = description._replace(result=dt.FLOAT16)
    return over_rows(description, [grad, output])


def axes_in_dim(arguments: dict[str, Any], ndim: int) -> Iterable[int]:
    """The `whole_axes` of an op whose rows lie along `dim`."""
    return many_dims("", arguments["dim"], ndim)


def _gradients(d: Data) -> list[Call]:
    return [call(d.x, d.y, dim, d.dtype) for dim in (1, 0)]


_ALONG_DIM: dict[str, Any] = {"kind": OpKind.ROW, "whole_axes": axes_in_dim}


@operator(
    **_ALONG_DIM,
    aliases=["special.softmax"],
    samples=along_axes,
    aten="_softmax _softmax.out special_softmax",
)
def softmax(input: Ref, dim: int, dtype: DTypeLike | None = None) -> Ref:
    """exp(input) over its sum along `dim`. The input is first converted to `dtype`, if given.

    >>> fo.softmax([[0.0, 0.0], [0.0, np.log(3)]], dim=1)
    array([[0.5 , 0.5 ],
           [0.25, 0.75]])
    """
    return _forward("softmax", _softmax_row, input, dim, dtype)


@operator(
    **_ALONG_DIM,
    aliases=["special.log_softmax"],
    samples=along_axes,
    aten="_log_softmax _log_softmax.out special_log_softmax",
)
def log_softmax(input: Ref, dim: int, dtype: DTypeLike | None = None) -> Ref:
    """The logarithm of `softmax`, which stays finite where that underflows."""
    return _forward("log_softmax", _log_softmax_row, input, dim, dtype)


@operator(**_ALONG_DIM, samples=along_axes)
def softmin(
    input: Ref, dim: int | None = None, _stacklevel: int = 3, dtype: DTypeLike | None = None
) -> Ref:
    """`softmax` of -input. Without `dim`, it is 0 for an input of 0, 1 or 3 dims, and else 1."""
    dim = int(input.ndim not in (0, 1, 3)) if dim is None else dim
    return _forward("softmin", _softmin_row, input, dim, dtype)


@operator(**_ALONG_DIM, samples=_gradients, aten="_softmax_backward_data")
def softmax_backward_data(grad_output: Ref, output: Ref, dim: int, input_dtype: DTypeLike) -> Ref:
    """The gradient of `softmax`, from its output. float32 narrows to a float16 `input_dtype`."""
    name = "softmax_backward_data"
    return _backward(name, _softmax_gradient_row, grad_output, output, dim, input_dtype)


@operator(**_ALONG_DIM, samples=_gradients, aten="_log_softmax_backward_data")
def log_softmax_backward_data(
    grad_output: Ref, output: Ref, dim: int, input_dtype: DTypeLike
) -> Ref:
    """The gradient of `log_softmax`, from its output. The dtypes are `softmax_backward_data`'s."""
    name = "log_softmax_backward_data"
    return _backward(name, _log_softmax_gradient_row, grad_output, output, dim, input_dtype)
