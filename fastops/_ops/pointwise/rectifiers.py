"""Activations that are linear or quadratic piece by piece, and their gradients.

In a gradient, `self` is the forward input. Where a slope is zero the gradient is exactly zero,
whatever `grad_output` holds.
"""

import math
from typing import Any

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.promotion import FLOATS, Misfit, Promote
from fastops._ops.define import (
    ArrayLike,
    Out,
    Parameter,
    Tensor,
    kernel,
    operator,
    pointwise,
    target,
)
from fastops._ops.settings import dtype_of, element, real_number
from fastops._plan import operands
from fastops._simd.lang.lanes import Lanes, at_least, clamp, maximum, minimum, where

_REALS = Promote(dt.REAL, misfit=Misfit.REFUSE)
_FLOATS_WITH_ROUNDED_BOUND = Promote(dt.FLOATING, rounds_scalars=True)


@pointwise(_REALS, inplace_flag=True, in_place=True, aten="relu relu.out")
def relu(input: Lanes) -> Lanes:
    """max(input, 0).

    >>> fo.relu([-1.0, 0.0, 2.0])
    array([0., 0., 2.])
    """
    return at_least(input, 0)


@pointwise(_REALS, inplace_flag=True)
def relu6(input: Lanes) -> Lanes:
    """`input` clamped to [0, 6]."""
    return clamp(input, 0, 6)


@kernel("hardtanh", _REALS)
def _hardtanh(input: Lanes, min_val: Parameter = -1, max_val: Parameter = 1) -> Lanes:
    return minimum(maximum(input, min_val), max_val)


@operator(_hardtanh, in_place=True, aten="hardtanh hardtanh.out")
def hardtanh(
    input: ArrayLike,
    min_val: float = -1.0,
    max_val: float = 1.0,
    inplace: bool = False,
    *,
    out: Out = None,
) -> Tensor:
    """`input` clamped to [min_val, max_val]. For integers the bounds are truncated."""
    dtype = dtype_of("hardtanh", input)
    low = element("hardtanh", "min_val", min_val, dtype)
    high = element("hardtanh", "max_val", max_val, dtype)
    if min_val > max_val:
        raise ValueError(f"hardtanh: min_val={min_val} is greater than max_val={max_val}")
    return _hardtanh.run(input, low, high, out=target("hardtanh", input, inplace, out))


def _hard_gate(x: Lanes) -> Lanes:
    """Adding first keeps the accuracy near -3. Six times the rounded sixth is exactly 1."""
    return clamp(x + 3, 0, 6) * (1 / 6)


@pointwise(FLOATS, inplace_flag=True, max_ulp=8, aten="hardsigmoid")
def hardsigmoid(input: Lanes) -> Lanes:
    """input / 6 + 1 / 2, clamped to [0, 1]."""
    return _hard_gate(input)


@pointwise(FLOATS, aten="hardsigmoid_backward")
def hardsigmoid_backward(grad_output: Lanes, self: Lanes) -> Lanes:
    """grad_output / 6 where -3 < self < 3, else 0."""
    return where(abs(self) < 3, grad_output * (1 / 6), 0)


@pointwise(FLOATS, inplace_flag=True, max_ulp=8, aten="hardswish")
def hardswish(input: Lanes) -> Lanes:
    """input * hardsigmoid(input)."""
    return at_least(input, -3) * _hard_gate(input)


@pointwise(FLOATS, inplace_flag=True, in_place=True, aten="leaky_relu leaky_relu.out")
def leaky_relu(input: Lanes, negative_slope: Parameter = 0.01) -> Lanes:
    """`input` where it is positive, else input * negative_slope."""
    return where(input > 0, input, input * negative_slope)


@kernel("leaky_relu_backward", FLOATS)
def _leaky_relu_backward(
    grad_output: Lanes, self: Lanes, negative_slope: Parameter = 0.01
) -> Lanes:
    return where(self > 0, grad_output, grad_output * negative_slope)


@operator(_leaky_relu_backward, aten="leaky_relu_backward")
def leaky_relu_backward(
    grad_output: ArrayLike,
    self: ArrayLike,
    negative_slope: float,
    self_is_result: bool,
    *,
    out: Out = None,
) -> Tensor:
    """`grad_output` where `self` is positive, else grad_output * negative_slope."""
    name = "leaky_relu_backward"
    if self_is_result and real_number(name, "negative_slope", negative_slope) < 0:
        raise ValueError(
            f"{name}: with negative_slope={negative_slope}, the result does not determine the input"
        )
    return _leaky_relu_backward.run(grad_output, self, negative_slope, out=out)


@kernel("prelu", Promote(dt.FLOATING, same_dtype=True))
def _prelu(input: Lanes, weight: Lanes) -> Lanes:
    return where(input > 0, input, input * weight)


@operator(_prelu, whole_axes=lambda arguments, ndim: range(1, min(ndim, 2)))
def prelu(input: ArrayLike, weight: ArrayLike, *, out: Out = None) -> Tensor:
    """`leaky_relu` with one slope, or with a slope for each channel (dimension 1 of `input`)."""
    shape, slopes = operands.as_array("prelu", input).shape, operands.as_array("prelu", weight)
    channels = shape[1] if len(shape) > 1 else 1
    if slopes.ndim > 1:
        raise ValueError(f"prelu: weight must have at most one dimension, got shape {slopes.shape}")
    if slopes.size not in (1, channels):
        raise ValueError(f"prelu: got {slopes.size} weights for {channels} channels")
    if slopes.ndim:
        slopes = slopes.reshape(() if slopes.size == 1 else (channels, *[1] * (len(shape) - 2)))
        weight = (
            slopes.view(type(weight)) if isinstance(weight, operands.ResultSubclass) else slopes
        )
    return _prelu.run(input, weight, out=out)


@pointwise(_FLOATS_WITH_ROUNDED_BOUND, aten="hardshrink")
def hardshrink(input: Lanes, lambd: Parameter = 0.5) -> Lanes:
    """0 where |input| <= lambd, else `input`."""
    return where(abs(input) <= lambd, 0, input)


@pointwise(_FLOATS_WITH_ROUNDED_BOUND, aten="hardshrink_backward")
def hardshrink_backward(grad_out: Lanes, self: Lanes, lambd: Parameter) -> Lanes:
    """0 where |self| <= lambd, else `grad_out`."""
    return where(abs(self) <= lambd, 0, grad_out)


@kernel("softshrink", FLOATS)
def _softshrink(input: Lanes, lambd: Parameter = 0.5) -> Lanes:
    return input - clamp(input, -lambd, lambd)


@operator(_softshrink, aten="softshrink")
def softshrink(input: ArrayLike, lambd: float = 0.5, *, out: Out = None) -> Tensor:
    """`input` moved towards 0 by `lambd`, but not past it."""
    lambd = element("softshrink", "lambd", lambd, dtype_of("softshrink", input))
    if not 0 <= lambd < math.inf:
        raise ValueError(f"softshrink: lambd must be finite and not negative, got {lambd}")
    return _softshrink.run(input, lambd, out=out)


@pointwise(_FLOATS_WITH_ROUNDED_BOUND, aten="softshrink_backward")
def softshrink_backward(grad_output: Lanes, self: Lanes, lambd: Parameter) -> Lanes:
    """0 where |self| <= lambd, else `grad_output`."""
    return where(abs(self) <= lambd, 0, grad_output)


def _cutoff(name: str, threshold: Any, dtype: DType) -> float:
    """An integer is at most the threshold exactly if it is at most its floor."""
    threshold = real_number(name, "threshold", threshold)
    if dtype not in dt.INTEGER:
        return threshold
    whole = math.floor(threshold) if abs(threshold) < math.inf else threshold
    return element(name, "threshold", whole, dtype)


@kernel("threshold", _REALS)
def _threshold(input: Lanes, threshold: Parameter, value: Parameter) -> Lanes:
    return where(input <= threshold, value, input)


@operator(_threshold, in_place=True, aten="threshold")
def threshold(
    input: ArrayLike, threshold: float, value: float, inplace: bool = False, *, out: Out = None
) -> Tensor:
    """`value` where input <= threshold, else `input`."""
    dtype = dtype_of("threshold", input)
    cutoff = _cutoff("threshold", threshold, dtype)
    value = element("threshold", "value", value, dtype)
    return _threshold.run(input, cutoff, value, out=target("threshold", input, inplace, out))


@kernel("threshold_backward", _REALS)
def _threshold_backward(grad_output: Lanes, self: Lanes, threshold: Parameter) -> Lanes:
    return where(self <= threshold, 0, grad_output)


@operator(_threshold_backward, aten="threshold_backward")
def threshold_backward(
    grad_output: ArrayLike, self: ArrayLike, threshold: float, *, out: Out = None
) -> Tensor:
    """0 where self <= threshold, else `grad_output`. At 0 this is the gradient of `relu`."""
    name = "threshold_backward"
    if type(threshold) is not int or threshold:  # relu's 0 suits every dtype
        kinds = [operands.kind_of(name, operands.as_operand(name, x)) for x in (grad_output, self)]
        threshold = _cutoff(name, threshold, dt.common_dtype(name, kinds))
    return _threshold_backward.run(grad_output, self, threshold, out=out)
