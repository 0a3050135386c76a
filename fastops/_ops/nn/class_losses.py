"""Losses that score each sample over its classes."""

from typing import Any, Literal

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.nn import class_formulas as formulas
from fastops._kernels.nn.class_plans import Settings, plan_loss
from fastops._ops.define import Ref, operator
from fastops._ops.nn.losses import reduction_of, with_each_reduction
from fastops._ops.samples import Call, Data
from fastops._ops.settings import as_double, real_number
from fastops._plan import operands
from fastops._plan.refs import new
from fastops._plan.steps import step
from fastops._plan.strides import Shape


def _classes(shape: Shape) -> int:
    return shape[:2][-1] if shape else 1


def _without_classes(name: str, x: Ref) -> Shape:
    if not (shape := x.shape):
        raise ValueError(f"{name}: the input needs an axis of classes, but is 0-d")
    return shape[:1] + shape[2:] if len(shape) > 1 else ()


def _margin_samples(name: str, shape: Shape) -> Shape:
    if len(shape) > 2 or _classes(shape) == 0:
        raise ValueError(f"{name}: the input must be (classes,) or (samples, classes), got {shape}")
    return shape[:-1]


def _float_dtype(name: str, label: str, x: Ref) -> DType:
    if (dtype := dt.canonical(name, x.dtype)) not in dt.FLOATING:
        raise TypeError(f"{name}: {label} must be floating-point, got {dtype}")
    return dtype


def _check_weight_shape(name: str, weight: Ref | None, scores: Ref) -> None:
    if weight is not None and weight.shape != (classes := _classes(scores.shape),):
        raise ValueError(
            f"{name}: weight has shape {weight.shape}, but there are {classes} classes"
        )


def _check_indexed(name: str, x: Ref, target: Ref, weight: Ref | None, *shapes: Shape) -> DType:
    """For targets that are class indices, in one of these shapes. Gives the result's dtype."""
    dtype = _float_dtype(name, "input", x)
    if target.shape not in shapes:
        raise ValueError(
            f"{name}: an input of shape {x.shape} needs a target of {shapes[0]}, got {target.shape}"
        )
    if dt.canonical(name, target.dtype) not in dt.INTEGER:
        raise TypeError(f"{name}: class indices must be integers, got {target.dtype}")
    _check_weight_shape(name, weight, x)
    if weight is not None and dt.canonical(name, weight.dtype) != dtype:
        raise TypeError(f"{name}: weight is {weight.dtype}, but the input is {dtype}")
    return dtype


def _check_probabilities(name: str, x: Ref, target: Ref, weight: Ref | None, ignored: int) -> DType:
    """Gives the result's dtype."""
    dtype = _float_dtype(name, "input", x)
    dtype = dt.promote(name, dtype, _float_dtype(name, "a target of the input's shape", target))
    if ignored >= 0:
        raise ValueError(f"{name}: ignore_index does not apply to probabilities")
    _check_weight_shape(name, weight, x)
    if weight is None:
        return dtype
    if weight.dtype.kind == "c":
        raise TypeError(f"{name}: weight must be real, got {weight.dtype}")
    return dt.promote(name, dtype, dt.canonical(name, weight.dtype))


def _result(shape: Shape, dtype: DType, reduction: str) -> Ref:
    """`shape` is that of the losses before they are reduced."""
    return new(shape if reduction == "none" else (), dtype)


def _samples(d: Data) -> list[Call]:
    many_classes = with_each_reduction(d.x, d.indices(d.n))
    return many_classes + with_each_reduction(d.rows(10), d.indices(d.size // 10, below=10))


def _multilabel_samples(d: Data) -> list[Call]:
    return with_each_reduction(d.x, np.where(np.arange(d.n) < 3, d.indices(*d.shape), -1))


def _ignored(name: str, index: Any) -> int:
    index = operands.as_int(name, "ignore_index", index)
    if not -(2**63) <= index < 2**63:
        raise ValueError(f"{name}: ignore_index={index} does not fit int64")
    return index


@operator(samples=_samples)
def nll_loss(
    input: Ref,
    target: Ref,
    weight: Ref | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
) -> Ref:
    """Minus the log-probability of each target's class, which runs along axis 1 or the only one.

    `weight` has a factor for each class. The mean is over the weights of the targets that count.
    """
    name, loss = "nll_loss", formulas.NEGATIVE_LOG_LIKELIHOOD
    mode = reduction_of(name, reduction, size_average, reduce)
    settings, shape = Settings(mode, _ignored(name, ignore_index)), _without_classes(name, input)
    result = _result(shape, _check_indexed(name, input, target, weight, shape, shape or (1,)), mode)
    return step(plan_loss, result, name, loss, input, target, weight, settings)


@operator(samples=_samples)
def cross_entropy(
    input: Ref,
    target: Ref,
    weight: Ref | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
    label_smoothing: float = 0.0,
) -> Ref:
    """`nll_loss` of `log_softmax`. A target of the input's shape holds probabilities.

    `label_smoothing` is the share of each target that is spread evenly over the classes.

    >>> logits = np.array([[2.0, 0.0], [0.0, 0.0]])  # two samples, two classes
    >>> fo.cross_entropy(logits, [0, 1])
    array(0.4100376)
    """
    name = "cross_entropy"
    mode = reduction_of(name, reduction, size_average, reduce)
    ignored = _ignored(name, ignore_index)
    if not 0 <= (smoothing := real_number(name, "label_smoothing", label_smoothing)) <= 1:
        raise ValueError(f"{name}: label_smoothing must be between 0 and 1, got {smoothing}")
    shape = _without_classes(name, input)
    if target.shape == input.shape:
        loss = formulas.CROSS_ENTROPY_OF_PROBABILITIES
        dtype = _check_probabilities(name, input, target, weight, ignored)
    else:
        loss = formulas.cross_entropy_of_indices(smoothing > 0)
        dtype = _check_indexed(name, input, target, weight, shape, shape or (1,))
    result, settings = _result(shape, dtype, mode), Settings(mode, ignored, smoothing)
    return step(plan_loss, result, name, loss, input, target, weight, settings)


@operator(samples=_samples, aten="multi_margin_loss")
def multi_margin_loss(
    input: Ref,
    target: Ref,
    p: int = 1,
    margin: float = 1.0,
    weight: Ref | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
) -> Ref:
    """max(0, margin - input[target] + input[i])**p, summed over the other classes i.

    Each sample's sum is divided by the number of classes and scaled by `weight[target]`.
    """
    name = "multi_margin_loss"
    mode = reduction_of(name, reduction, size_average, reduce)
    if real_number(name, "p", p) not in (1, 2):
        raise ValueError(f"{name}: p must be 1 or 2, got {p}")
    settings = Settings(mode, real=as_double(name, "margin", margin))
    loss, shape = formulas.multi_margin(bool(p == 2)), _margin_samples(name, input.shape)
    shapes = [shape] if shape not in ((), (1,)) else [(1,), ()]
    result = _result(target.shape, _check_indexed(name, input, target, weight, *shapes), mode)
    return step(plan_loss, result, name, loss, input, target, weight, settings)


@operator(samples=_multilabel_samples, aten="multilabel_margin_loss")
def multilabel_margin_loss(
    input: Ref,
    target: Ref,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
) -> Ref:
    """max(0, 1 - input[label] + input[i]), summed over labels and over classes i that are not one.

    A row of `target` lists a sample's labels, up to the first -1. Each sample's sum is divided by
    the number of classes.
    """
    name, loss = "multilabel_margin_loss", formulas.MULTILABEL_MARGIN
    mode = reduction_of(name, reduction, size_average, reduce)
    shape = _margin_samples(name, input.shape)
    shapes = [input.shape] if input.shape not in ((), (1,)) else [(1,), ()]
    result = _result(shape, _check_indexed(name, input, target, None, *shapes), mode)
    return step(plan_loss, result, name, loss, input, target, None, Settings(mode, spared=-1))
