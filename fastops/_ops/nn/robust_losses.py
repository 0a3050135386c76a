"""Losses that are quadratic for small errors and linear for large ones."""

from typing import Literal

from fastops._ops.define import Ref, operator
from fastops._ops.nn.losses import (
    Elementwise,
    floating_dtypes,
    reduction_of,
    require_shape,
    with_each_reduction,
)
from fastops._ops.settings import as_double
from fastops._simd.lang.lanes import Lanes, at_most, where


def _huber_error(delta: Lanes, input: Lanes, target: Lanes, weight: Lanes | None = None) -> Lanes:
    error = abs(input - target)
    slope = at_most(error, delta)
    loss = slope * (error - 0.5 * slope)
    return loss if weight is None else loss * weight


def _smooth_error(beta: Lanes, input: Lanes, target: Lanes) -> Lanes:
    error = abs(input - target)
    return where(error < beta, 0.5 * error * (error / beta), error - 0.5 * beta)


_huber = Elementwise("huber_loss", _huber_error, floating_dtypes, numbers=1)
_smooth_l1 = Elementwise("smooth_l1_loss", _smooth_error, floating_dtypes, numbers=1)


@operator(samples=lambda d: with_each_reduction(d.x, d.y), aten="huber_loss")
def huber_loss(
    input: Ref,
    target: Ref,
    reduction: Literal["none", "mean", "sum"] = "mean",
    delta: float = 1.0,
    weight: Ref | None = None,
) -> Ref:
    """Half the squared error up to `delta`, and then a straight line of that slope.

    `weight` scales each loss. The mean is still over their number.
    """
    name, weights = "huber_loss", [] if weight is None else [weight]
    if not (delta := as_double(name, "delta", delta)) > 0:
        raise ValueError(f"{name}: delta must be positive, got {delta}")
    for each in weights:
        require_shape(name, "weight", each, input)
    mode = reduction_of(name, reduction, None, None)
    return _huber(mode, input, target, *weights, numbers=(delta,))


@operator(samples=lambda d: with_each_reduction(d.x, d.y), aten="smooth_l1_loss")
def smooth_l1_loss(
    input: Ref,
    target: Ref,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
    beta: float = 1.0,
) -> Ref:
    """error**2 / (2 beta) up to `beta`, and then |error| - beta / 2."""
    name = "smooth_l1_loss"
    if not (beta := as_double(name, "beta", beta)) >= 0:
        raise ValueError(f"{name}: beta must not be negative, got {beta}")
    mode = reduction_of(name, reduction, size_average, reduce)
    return _smooth_l1(mode, input, target, numbers=(beta,))
