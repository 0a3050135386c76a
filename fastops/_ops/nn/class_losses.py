"""Losses that score each sample over its classes."""

import functools
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.nn import class_formulas as formulas
from fastops._kernels.nn.class_plans import Loss, Plan, make_plan
from fastops._ops.define import ArrayLike, Tensor, operator
from fastops._ops.nn.losses import reduction_of
from fastops._ops.settings import as_double, real_number
from fastops._plan import operands
from fastops._plan.describing import describing, placeholder
from fastops._plan.strides import Layout


class _Description(NamedTuple):
    loss: Loss
    dtype: DType
    shape: tuple[int, ...]  # of the losses, before they are reduced


class _ClassLoss:
    """`describe(name, scores, target, weight, option)` checks layouts and picks the formula."""

    def __init__(self, name: str, describe: Callable[..., _Description]) -> None:
        self.name, self.describe = name, describe
        self._plan = functools.lru_cache(maxsize=256)(self._make_plan)

    def _make_plan(
        self, scores: Layout, target: Layout, weight: Layout | None, option: Any, reduction: str
    ) -> Plan:
        loss, dtype, shape = self.describe(self.name, scores, target, weight, option)
        plan = make_plan(loss, scores, target, weight, dtype, reduction)
        return plan._replace(shape=shape) if reduction == "none" else plan

    def run(
        self,
        inputs: tuple[Any, Any, Any],
        reduction: str,
        option: Any = None,
        spared: int | None = None,
        setting: float = 0.0,
    ) -> Tensor:
        """`spared` is the one target that need not be a class."""
        name, (x, target, weight) = self.name, inputs
        if type(x) is not np.ndarray or type(target) is not np.ndarray:
            x, target = operands.as_tensor(name, x), operands.as_tensor(name, target)
        weights = None
        if weight is not None:
            weight = operands.as_tensor(name, weight)
            weights = weight.dtype, weight.shape, weight.strides
        layouts = (x.dtype, x.shape, x.strides), (target.dtype, target.shape, target.strides)
        if describing():
            _, dtype, shape = self.describe(name, *layouts, weights, option)
            return placeholder(shape if reduction == "none" else (), dtype)
        plan = self._plan(*layouts, weights, option, reduction)
        result = plan.run(x, target, weight, spared or 0, setting)
        if result is None:
            classes = _classes(x.shape)
            stray = target[((target < 0) | (target >= classes)) & (target != spared)][0]
            raise IndexError(f"{name}: target {stray} is out of range for {classes} classes")
        return operands.like_inputs(result, inputs)


def _classes(shape: tuple[int, ...]) -> int:
    return shape[:2][-1] if shape else 1


def _without_classes(name: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    if not shape:
        raise ValueError(f"{name}: the input needs an axis of classes, but is 0-d")
    return shape[:1] + shape[2:] if len(shape) > 1 else ()


def _float_dtype(name: str, label: str, layout: Layout) -> DType:
    if (dtype := dt.canonical(name, layout[0])) not in dt.FLOATING:
        raise TypeError(f"{name}: {label} must be floating-point, got {dtype}")
    return dtype


def _check_weight_shape(name: str, weight: Layout | None, scores: Layout) -> None:
    if weight and weight[1] != (classes := _classes(scores[1]),):
        raise ValueError(f"{name}: weight has shape {weight[1]}, but there are {classes} classes")


def _check_indexed(
    name: str, scores: Layout, target: Layout, weight: Layout | None, *shapes: tuple[int, ...]
) -> DType:
    """For targets that are class indices, in one of these shapes. Gives the result's dtype."""
    dtype = _float_dtype(name, "input", scores)
    if target[1] not in shapes:
        raise ValueError(
            f"{name}: an input of shape {scores[1]} needs a target of {shapes[0]}, got {target[1]}"
        )
    if dt.canonical(name, target[0]) not in dt.INTEGER:
        raise TypeError(f"{name}: class indices must be integers, got {target[0]}")
    _check_weight_shape(name, weight, scores)
    if weight and dt.canonical(name, weight[0]) != dtype:
        raise TypeError(f"{name}: weight is {weight[0]}, but the input is {dtype}")
    return dtype


def _describe_nll(name: str, scores: Layout, target: Layout, weight: Any, _: Any) -> _Description:
    shape = _without_classes(name, scores[1])
    dtype = _check_indexed(name, scores, target, weight, shape, shape or (1,))
    return _Description(formulas.NEGATIVE_LOG_LIKELIHOOD, dtype, shape)


def _describe_cross_entropy(
    name: str, scores: Layout, target: Layout, weight: Any, option: tuple[bool, bool]
) -> _Description:
    smooths, ignores_a_class = option
    if target[1] != scores[1]:
        indexed = _describe_nll(name, scores, target, weight, None)
        return indexed._replace(loss=formulas.cross_entropy_of_indices(smooths))
    shape = _without_classes(name, scores[1])
    dtype = _float_dtype(name, "input", scores)
    dtype = dt.promote(name, dtype, _float_dtype(name, "a target of the input's shape", target))
    if ignores_a_class:
        raise ValueError(f"{name}: ignore_index does not apply to probabilities")
    _check_weight_shape(name, weight, scores)
    if weight:
        if weight[0].kind == "c":
            raise TypeError(f"{name}: weight must be real, got {weight[0]}")
        dtype = dt.promote(name, dtype, dt.canonical(name, weight[0]))
    return _Description(formulas.CROSS_ENTROPY_OF_PROBABILITIES, dtype, shape)


def _margin_samples(name: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    if len(shape) > 2 or _classes(shape) == 0:
        raise ValueError(f"{name}: the input must be (classes,) or (samples, classes), got {shape}")
    return shape[:-1]


def _describe_multi_margin(
    name: str, scores: Layout, target: Layout, weight: Any, squares: bool
) -> _Description:
    shape = _margin_samples(name, scores[1])
    shapes = [shape] if shape not in ((), (1,)) else [(1,), ()]
    dtype = _check_indexed(name, scores, target, weight, *shapes)
    return _Description(formulas.multi_margin(squares), dtype, target[1])


def _describe_multilabel_margin(name: str, scores: Layout, target: Layout, *_: Any) -> _Description:
    shape = _margin_samples(name, scores[1])
    shapes = [scores[1]] if scores[1] not in ((), (1,)) else [(1,), ()]
    dtype = _check_indexed(name, scores, target, None, *shapes)
    return _Description(formulas.MULTILABEL_MARGIN, dtype, shape)


_nll = _ClassLoss("nll_loss", _describe_nll)
_cross_entropy = _ClassLoss("cross_entropy", _describe_cross_entropy)
_multi_margin = _ClassLoss("multi_margin_loss", _describe_multi_margin)
_multilabel_margin = _ClassLoss("multilabel_margin_loss", _describe_multilabel_margin)


def _ignored(name: str, index: Any) -> int:
    index = index if type(index) is int else operands.as_int(name, "ignore_index", index)
    if not -(2**63) <= index < 2**63:
        raise ValueError(f"{name}: ignore_index={index} does not fit int64")
    return index


@operator()
def nll_loss(
    input: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
) -> Tensor:
    """Minus the log-probability of each target's class, which runs along axis 1 or the only one.

    `weight` has a factor for each class. The mean is over the weights of the targets that count.
    """
    mode = reduction_of("nll_loss", reduction, size_average, reduce)
    return _nll.run((input, target, weight), mode, None, _ignored("nll_loss", ignore_index))


@operator()
def cross_entropy(
    input: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """`nll_loss` of `log_softmax`. A target of the input's shape holds probabilities.

    `label_smoothing` is the share of each target that is spread evenly over the classes.
    """
    name = "cross_entropy"
    mode = reduction_of(name, reduction, size_average, reduce)
    ignored = _ignored(name, ignore_index)
    if not 0 <= (smoothing := real_number(name, "label_smoothing", label_smoothing)) <= 1:
        raise ValueError(f"{name}: label_smoothing must be between 0 and 1, got {smoothing}")
    option = smoothing > 0, ignored >= 0
    return _cross_entropy.run((input, target, weight), mode, option, ignored, float(smoothing))


@operator(aten="multi_margin_loss")
def multi_margin_loss(
    input: ArrayLike,
    target: ArrayLike,
    p: int = 1,
    margin: float = 1.0,
    weight: ArrayLike | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
) -> Tensor:
    """max(0, margin - input[target] + input[i])**p, summed over the other classes i.

    Each sample's sum is divided by the number of classes and scaled by `weight[target]`.
    """
    name = "multi_margin_loss"
    mode = reduction_of(name, reduction, size_average, reduce)
    if real_number(name, "p", p) not in (1, 2):
        raise ValueError(f"{name}: p must be 1 or 2, got {p}")
    margin = as_double(name, "margin", margin)
    return _multi_margin.run((input, target, weight), mode, bool(p == 2), None, margin)


@operator(aten="multilabel_margin_loss")
def multilabel_margin_loss(
    input: ArrayLike,
    target: ArrayLike,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
) -> Tensor:
    """max(0, 1 - input[label] + input[i]), summed over labels and over classes i that are not one.

    A row of `target` lists a sample's labels, up to the first -1. Each sample's sum is divided by
    the number of classes.
    """
    mode = reduction_of("multilabel_margin_loss", reduction, size_average, reduce)
    return _multilabel_margin.run((input, target, None), mode, None, -1)
