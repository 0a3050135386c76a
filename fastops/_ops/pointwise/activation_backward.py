"""Gradients of the smooth activations, with the arguments of ATen's schemas.

`self` is the forward op's input and `output` its result.
"""

import math

from fastops._core.promotion import FLOATS, FLOATS_AND_COMPLEX
from fastops._ops.define import (
    ArrayLike,
    Out,
    Parameter,
    Tensor,
    kernel,
    operator,
    pointwise,
)
from fastops._ops.samples import call
from fastops._ops.settings import is_tanh_form, real_number
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.lang.fused_multiply import fma
from fastops._simd.lang.lanes import Lanes, where
from fastops._simd.math import cmath, erf, exponential, logistic


@pointwise(FLOATS_AND_COMPLEX, aten="sigmoid_backward sigmoid_backward.grad_input")
def sigmoid_backward(grad_output: Number, output: Number) -> Number:
    """grad_output * conj(output * (1 - output))."""
    if isinstance(output, Complex):
        return grad_output * ((1 - output) * output).conjugate()
    return grad_output * (1 - output) * output


@pointwise(FLOATS_AND_COMPLEX, aten="tanh_backward tanh_backward.grad_input")
def tanh_backward(grad_output: Number, output: Number) -> Number:
    """grad_output * conj(1 - output**2)."""
    if isinstance(output, Complex):
        a, b = output
        return grad_output * Complex(fma(b, b, fma(-a, a, 1)), 2 * a * b)
    return grad_output * fma(-output, output, 1)


@pointwise(FLOATS_AND_COMPLEX, aten="silu_backward")
def silu_backward(grad_output: Number, self: Number) -> Number:
    """grad_output * sigmoid(self) * (1 + self * sigmoid(-self)). As in torch, no conjugate."""
    if isinstance(self, Complex):
        return grad_output * (cmath.sigmoid(self) * (1 + self * cmath.sigmoid(-self)))
    return grad_output * logistic.silu_slope(self)


@kernel("gelu_backward", FLOATS)
def _gelu_backward(grad_output: Lanes, self: Lanes) -> Lanes:
    return grad_output * erf.gelu_slope(self)


@kernel("gelu_backward", FLOATS)
def _gelu_tanh_backward(grad_output: Lanes, self: Lanes) -> Lanes:
    return grad_output * logistic.gelu_tanh_slope(self)


@operator(
    _gelu_backward, aten="gelu_backward", samples=lambda d: [call(d.x, d.y, approximate="tanh")]
)
def gelu_backward(
    grad_output: ArrayLike, self: ArrayLike, *, approximate: str = "none", out: Out = None
) -> Tensor:
    """`grad_output` times the derivative of `gelu` at `self`."""
    form = _gelu_tanh_backward if is_tanh_form("gelu_backward", approximate) else _gelu_backward
    return form.run(grad_output, self, out=out)


@pointwise(FLOATS, aten="softplus_backward")
def softplus_backward(
    grad_output: Lanes, self: Lanes, beta: Parameter, threshold: Parameter
) -> Lanes:
    """grad_output * sigmoid(beta * self), or `grad_output` where beta * self > threshold."""
    z, low = logistic.exponent_product(self, beta)
    return where(z > threshold, grad_output, logistic.gate(grad_output, z, low))


@kernel("elu_backward", FLOATS)
def _elu_backward(
    grad_output: Lanes,
    self: Lanes,
    alpha: Parameter = 1.0,
    scale: Parameter = 1.0,
    input_scale: Parameter = 1.0,
) -> Lanes:
    z, low = logistic.exponent_product(self, input_scale)
    slope = exponential.exp(z) * ((1 + low) * (alpha * scale * input_scale))
    return grad_output * where(self > 0, scale, slope)


@kernel("elu_backward", FLOATS)
def _elu_backward_from_result(
    grad_output: Lanes, result: Lanes, alpha: Parameter, scale: Parameter, input_scale: Parameter
) -> Lanes:
    return grad_output * where(result > 0, scale, (result + alpha * scale) * input_scale)


@operator(_elu_backward, aten="elu_backward")
def elu_backward(
    grad_output: ArrayLike,
    alpha: float,
    scale: float,
    input_scale: float,
    is_result: bool,
    self_or_result: ArrayLike,
    *,
    out: Out = None,
) -> Tensor:
    """`grad_output` times the derivative of `elu`, from its input or from its result."""
    if is_result and real_number("elu_backward", "alpha", alpha) < 0:
        raise ValueError(
            f"elu_backward: with alpha={alpha}, the result does not determine the input"
        )
    form = _elu_backward_from_result if is_result else _elu_backward
    return form.run(grad_output, self_or_result, alpha, scale, input_scale, out=out)


@kernel("logit_backward", FLOATS)
def _logit_backward(
    grad_output: Lanes, self: Lanes, eps: Parameter = 0.0, outside: Parameter = math.nan
) -> Lanes:
    gradient = grad_output / (self * (1 - self))
    return where((self < eps) | (self > 1 - eps), outside, gradient)


@operator(_logit_backward, aten="logit_backward logit_backward.grad_input", domain=(0.05, 0.95))
def logit_backward(
    grad_output: ArrayLike, self: ArrayLike, eps: float | None = None, *, out: Out = None
) -> Tensor:
    """grad_output / (self * (1 - self)).

    It is 0 outside [eps, 1 - eps]. If `eps` is None or negative, it is NaN outside [0, 1].
    """
    if eps is None or real_number("logit_backward", "eps", eps) < 0:
        return _logit_backward.run(grad_output, self, 0.0, math.nan, out=out)
    return _logit_backward.run(grad_output, self, eps, 0.0, out=out)
