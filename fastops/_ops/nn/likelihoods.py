"""Losses that are negative log likelihoods, or divergences."""

import functools
import math
from typing import Literal

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.promotion import REAL_TO_FLOAT
from fastops._kernels.map.pointwise import Search
from fastops._ops.define import Ref, operator
from fastops._ops.nn.losses import (
    Elementwise,
    dtypes_like,
    floating_dtypes,
    inexact_dtypes,
    logit_cross_entropy,
    reduction_of,
    require_fit,
    require_shape,
    with_each_reduction,
)
from fastops._ops.samples import call
from fastops._ops.settings import as_double, check_flags
from fastops._plan.refs import as_ref
from fastops._plan.steps import Host
from fastops._simd.lang.lanes import Lanes, at_least, where
from fastops._simd.math.exponential import exp
from fastops._simd.math.logarithm import log, log1p

_LEAST_LOG = -100  # torch's bound, which keeps the loss of a certain, wrong answer finite
_LOG_TWO_PI = math.log(2 * math.pi)
_BCE, _GAUSSIAN, _MULTILABEL = (
    "binary_cross_entropy",
    "gaussian_nll_loss",
    "multilabel_soft_margin_loss",
)


def _cross_entropy(input: Lanes, target: Lanes, weight: Lanes | None = None) -> Lanes:
    no, yes = at_least(log1p(-input), _LEAST_LOG), at_least(log(input), _LEAST_LOG)
    loss = (target - 1) * no - target * yes
    return loss if weight is None else loss * weight


def _divergence(input: Lanes, target: Lanes) -> Lanes:
    return target * (log(where(target == 0, 1, target)) - input)


def _gaussian_loss(eps: Lanes, offset: Lanes, input: Lanes, target: Lanes, var: Lanes) -> Lanes:
    error, var = input - target, at_least(var, eps)
    return 0.5 * (log(var) + error * (error / var) + offset)


@functools.cache
def _poisson(log_input: bool, full: bool) -> Elementwise:
    def formula(eps: Lanes, input: Lanes, target: Lanes) -> Lanes:
        loss = exp(input) - target * input if log_input else input - target * log(input + eps)
        if not full:
            return loss
        stirling = (target + 0.5) * log(at_least(target, 1)) - target + 0.5 * _LOG_TWO_PI
        return loss + where(target <= 1, 0, stirling)

    return Elementwise("poisson_nll_loss", formula, inexact_dtypes, numbers=1)


_bce = Elementwise(_BCE, _cross_entropy, dtypes_like(0))
_kl = Elementwise("kl_div", _divergence, floating_dtypes)
_kl_of_logs = Elementwise("kl_div", lambda x, y: exp(y) * (y - x), floating_dtypes)
_gaussian = Elementwise(_GAUSSIAN, _gaussian_loss, inexact_dtypes, numbers=2)
_multilabel = Elementwise(
    _MULTILABEL, lambda x, y, weight=None: logit_cross_entropy(x, y, None, weight), floating_dtypes
)
_any_improbable = Search(
    _BCE, lambda x, y: ~((x >= 0) & (x <= 1) & (y >= 0) & (y <= 1)), REAL_TO_FLOAT
)
_any_negative = Search(_GAUSSIAN, lambda x: x < 0, REAL_TO_FLOAT)


def _refuse_improbable(input: ndarray, target: ndarray) -> None:
    for label, array in (("input", input), ("target", target)):
        with np.errstate(invalid="ignore"):
            outside = array[~((array >= 0) & (array <= 1))]
        if outside.size:
            raise ValueError(f"{_BCE}: the {label} must lie in [0, 1], got {outside[0]}")


def _refuse_variance(var: ndarray) -> None:
    with np.errstate(invalid="ignore"):
        raise ValueError(f"{_GAUSSIAN}: var must not be negative, got {var[var < 0][0]}")


@operator(samples=lambda d: with_each_reduction(d.x, d.y), domain=(0.05, 0.95), aten=_BCE)
def binary_cross_entropy(
    input: Ref,
    target: Ref,
    weight: Ref | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
) -> Ref:
    """-target log(input) - (1 - target) log(1 - input), with each logarithm at least -100.

    Both must lie in [0, 1]. `weight` scales each loss, and broadcasts to the input.
    """
    mode = reduction_of(_BCE, reduction, size_average, reduce)
    require_shape(_BCE, "target", target, input)
    weights = [] if weight is None else [weight]
    for each in weights:
        require_fit(_BCE, "weight", each, input)
    _any_improbable.if_found(Host(_refuse_improbable, input, target), input, target)
    return _bce(mode, input, target, *weights)


@operator(
    samples=lambda d: [call(-d.x, d.y, reduction=x) for x in ("batchmean", "sum", "none")],
    domain=(0.05, 0.95),
    aten="kl_div",
)
def kl_div(
    input: Ref,
    target: Ref,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum", "batchmean"] = "mean",
    log_target: bool = False,
) -> Ref:
    """target * (log(target) - input), for an input of log probabilities.

    "batchmean" divides the sum by the input's length, which gives the mean divergence of its rows.
    """
    name = "kl_div"
    check_flags(name, log_target=log_target)
    for each in (input, target):
        floating_dtypes(name, [dt.canonical(name, each.dtype)])
    loss = _kl_of_logs if log_target else _kl
    by_batch = isinstance(reduction, str) and reduction == "batchmean"
    if by_batch and size_average is None and reduce is None:
        return loss.sum_over(len(input) if input.ndim else 1, input, target)
    return loss(reduction_of(name, reduction, size_average, reduce), input, target)


@operator(
    samples=lambda d: with_each_reduction(d.x, d.y), domain=(0.25, 4), aten="poisson_nll_loss"
)
def poisson_nll_loss(
    input: Ref,
    target: Ref,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-08,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
) -> Ref:
    """exp(input) - target * input, or without `log_input`, input - target * log(input + eps).

    `full` adds Stirling's approximation of log(target!) where the target exceeds 1.
    """
    name = "poisson_nll_loss"
    check_flags(name, log_input=log_input, full=full)
    mode, eps = reduction_of(name, reduction, size_average, reduce), as_double(name, "eps", eps)
    return _poisson(bool(log_input), bool(full))(mode, input, target, numbers=(eps,))


def _variances(var: Ref | float, input: Ref) -> Ref:
    """Checked, and in a shape that broadcasts to the input's."""
    if not isinstance(var, Ref):
        if (var := as_double(_GAUSSIAN, "var", var)) < 0:
            _refuse_variance(np.array(var))
        dtype = inexact_dtypes(_GAUSSIAN, [dt.canonical(_GAUSSIAN, input.dtype)])[0]
        with np.errstate(over="ignore"):
            return as_ref(np.array(var, dtype))
    _any_negative.if_found(Host(_refuse_variance, var), var)
    if var.shape != input.shape and var.shape == input.shape[:-1]:
        return var[..., None]
    differing = [n for n, m in zip(var.shape, input.shape, strict=False) if n != m]
    if var.ndim != input.ndim or differing not in ([], [1]):
        require_shape(_GAUSSIAN, "var", var, input)
    return var


@operator(samples=lambda d: with_each_reduction(d.x, d.y, d(*d.shape)), domain=(0.25, 4))
def gaussian_nll_loss(
    input: Ref,
    target: Ref,
    var: Ref | float,
    full: bool = False,
    eps: float = 1e-06,
    reduction: Literal["none", "mean", "sum"] = "mean",
) -> Ref:
    """(log(var) + (input - target)**2 / var) / 2, with var at least `eps`.

    `var` is a number, or has the input's shape, but for one dim of length 1 or the last one
    missing. `full` adds log(2 pi) / 2.
    """
    check_flags(_GAUSSIAN, full=full)
    mode = reduction_of(_GAUSSIAN, reduction, None, None)
    numbers = as_double(_GAUSSIAN, "eps", eps), _LOG_TWO_PI if full else 0.0
    return _gaussian(mode, input, target, _variances(var, input), numbers=numbers)


@operator(samples=lambda d: with_each_reduction(d.x, d.mask.astype(d.dtype)))
def multilabel_soft_margin_loss(
    input: Ref,
    target: Ref,
    weight: Ref | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
) -> Ref:
    """A sample's loss is the mean of `binary_cross_entropy_with_logits` over the last dim."""
    mode = reduction_of(_MULTILABEL, reduction, size_average, reduce)
    if not input.ndim:
        raise IndexError(f"{_MULTILABEL}: a 0-d input has no dim of classes")
    others = [target] if weight is None else [target, weight]
    for label, each in zip(("target", "weight"), others, strict=False):
        require_fit(_MULTILABEL, label, each, input)
    if mode == "sum":
        return _multilabel.sum_over(input.shape[-1], input, *others)
    return _multilabel.folded["mean"](input, -1 if mode == "none" else None, others=others)
