"""Losses that compare each element with a target of its own."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType, Kind, Tier
from fastops._core.promotion import Typing
from fastops._kernels.fold.reduction import Dtypes, Reduction
from fastops._kernels.map.pointwise import Pointwise
from fastops._ops.define import Ref, operator
from fastops._ops.samples import Call, call
from fastops._plan import operands
from fastops._plan.refs import as_ref
from fastops._simd.folds import basic as folds
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.lang.fused_multiply import fma
from fastops._simd.lang.lanes import Lanes, at_least, at_most, where
from fastops._simd.lang.memory import Pointer
from fastops._simd.math.hypot import hypot
from fastops._simd.math.logistic import softplus


def reduction_of(name: str, reduction: Any, size_average: Any, reduce: Any) -> str:
    """The older `size_average` and `reduce` win if either is given."""
    if size_average is not None or reduce is not None:
        for label, flag in (("size_average", size_average), ("reduce", reduce)):
            if np.size(flag) != 1:
                raise TypeError(f"{name}: {label} must be a bool, got shape {np.shape(flag)}")
        if reduce is not None and not reduce:
            return "none"
        return "mean" if size_average is None or size_average else "sum"
    if not isinstance(reduction, str) or reduction not in ("mean", "sum", "none"):
        raise ValueError(f"{name}: reduction must be 'none', 'mean' or 'sum', got {reduction!r}")
    return reduction


def with_each_reduction(*args: Any) -> list[Call]:
    return [call(*args, reduction=reduction) for reduction in ("mean", "sum", "none")]


class _SumOverTotal(folds.Sum):
    """`settings[0]` has the address of the divisor."""

    def finish(self, state: folds.State, count: Lanes) -> Number:
        total = Pointer.at(self.settings[0].bits, dt.FLOAT64).load()
        return super().finish(state, count).to(dt.FLOAT64) / total


_total_weight = Reduction("sum", folds.Sum, lambda _, given, __: Dtypes(given, (dt.FLOAT64,)))


class Elementwise:
    """One formula as a pointwise kernel and as reductions.

    `dtypes(name, given)` gives the dtype in which the inputs meet, and the result's. The formula's
    first `numbers` arguments are settings, such as a margin.
    """

    def __init__(
        self,
        name: str,
        formula: Callable[..., Lanes],
        dtypes: Callable[[str, Sequence[DType]], tuple[DType, DType]],
        numbers: int = 0,
    ) -> None:
        def each(name: str, kinds: Sequence[Kind]) -> Typing:
            common, result = dtypes(name, [kind.dtype for kind in kinds[numbers:]])
            return Typing((dt.compute_dtype(common),) * len(kinds), result, result)

        def reduction(fold: type[folds.Fold]) -> Reduction:
            return Reduction(name, fold, functools.partial(folded, fold), element)

        def folded(fold: Any, name: str, given: tuple[DType, ...], _: None) -> Dtypes:
            common, result = dtypes(name, given)
            if result in dt.INTEGER and fold is folds.Mean:
                raise TypeError(f"{name}: the mean is not defined for {result}")
            if result in dt.INTEGER:
                result = dt.INT64 if fold is folds.Sum else dt.get_default_dtype()
            return Dtypes((dt.compute_dtype(common),) * len(given), (result,))

        def element(*values: Number, settings: Any) -> Lanes:
            like = values[0]
            given = (settings[k].to(like.dtype).spread(like.width) for k in range(numbers))
            return formula(*given, *values)

        self.name, self.each = name, Pointwise(name, formula, each)
        self.folded = {"sum": reduction(folds.Sum), "mean": reduction(folds.Mean)}
        self.weighted_mean = reduction(_SumOverTotal)

    def __call__(
        self, reduction: str, input: Ref, *others: Ref, numbers: tuple[float, ...] = ()
    ) -> Ref:
        if reduction == "none":
            return self.each.run(*numbers, input, *others)
        return self.folded[reduction](input, settings=numbers, others=others)

    def sum_over(self, divisor: int, input: Ref, *others: Ref) -> Ref:
        total: Any = as_ref(np.full(1, divisor, dt.FLOAT64))
        return self.weighted_mean(input, settings=(total,), others=others)

    def weighted(self, reduction: str, input: Ref, target: Ref, weight: Ref | None) -> Ref:
        """With weights, the mean is over their sum."""
        if weight is None:
            return self(reduction, input, target)
        require_shape(self.name, "weight", weight, input)
        if weight.dtype.kind == "c":
            raise TypeError(f"{self.name}: weight must be real, got {weight.dtype}")
        if reduction != "mean":
            return self(reduction, input, target, weight)
        total = _total_weight(weight).reshape(1)
        return self.weighted_mean(input, settings=(total,), others=(target, weight))


def require_shape(name: str, label: str, x: Ref, input: Ref) -> None:
    if x.shape != input.shape:
        raise ValueError(f"{name}: {label} has shape {x.shape}, but the input has {input.shape}")


def require_fit(name: str, label: str, x: Ref, input: Ref) -> None:
    """It must broadcast to the input's shape."""
    if operands.broadcast(name, [x.shape, input.shape]) != input.shape:
        require_shape(name, label, x, input)


def common_of(name: str, given: Sequence[DType], takes: frozenset[DType]) -> DType:
    common = dt.common_dtype(name, [Kind(dtype, Tier.ARRAY) for dtype in given])
    if common not in takes:
        raise TypeError(f"{name}: not defined for {common}")
    return common


def floating_dtypes(name: str, given: Sequence[DType]) -> tuple[DType, DType]:
    common = common_of(name, given, dt.FLOATING)
    return common, common


def inexact_dtypes(
    name: str, given: Sequence[DType], takes: frozenset[DType] = dt.ORDERED
) -> tuple[DType, DType]:
    """Integers become the default dtype, and the result is real."""
    common = common_of(name, given, takes)
    common = dt.get_default_dtype() if common in dt.INTEGRAL else common
    return common, dt.real_dtype(common)


def _mse_dtypes(name: str, given: Sequence[DType]) -> tuple[DType, DType]:
    common = common_of(name, given, dt.FLOATING if len(given) == 2 else dt.REAL)
    return common, common


def _l1_dtypes(name: str, given: Sequence[DType]) -> tuple[DType, DType]:
    common = common_of(name, given, dt.NUMERIC)
    return common, dt.real_dtype(common)


def dtypes_like(leader: int) -> Callable[[str, Sequence[DType]], tuple[DType, DType]]:
    """The result has the dtype of one input."""

    def dtypes(name: str, given: Sequence[DType]) -> tuple[DType, DType]:
        common_of(name, given[:1], dt.FLOATING)
        return common_of(name, given, dt.FLOATING), common_of(name, [given[leader]], dt.FLOATING)

    return dtypes


def _squared_error(input: Lanes, target: Lanes, weight: Lanes | None = None) -> Lanes:
    error = input - target
    return error * error if weight is None else error * error * weight


def _absolute_error(input: Any, target: Any, weight: Any = None) -> Lanes:
    if isinstance(input, Complex):
        error = hypot(*(input - target))
        return error if weight is None else error * weight.real
    if input.is_float:
        error = abs(input - target)
    else:  # an unsigned difference would wrap
        error = at_least(input, target) - at_most(input, target)
    return error if weight is None else error * weight


def logit_cross_entropy(
    logit: Lanes, target: Lanes, pos_weight: Lanes | None = None, weight: Lanes | None = None
) -> Lanes:
    """(1 - target) softplus(logit) + pos_weight target softplus(-logit).

    The two share their curved part, and for a target in [0, 1] nothing cancels.
    """
    negative, positive = 1 - target, target if pos_weight is None else target * pos_weight
    slope, size = where(logit > 0, negative, positive), abs(logit)
    straight = where(slope == 0, 0, slope * size)  # a certain, right answer costs nothing
    curved = softplus(-size)
    loss = straight + curved if pos_weight is None else fma(curved, negative + positive, straight)
    return loss if weight is None else loss * weight


_mse = Elementwise("mse_loss", _squared_error, _mse_dtypes)
_l1 = Elementwise("l1_loss", _absolute_error, _l1_dtypes)
_soft_margin = Elementwise("soft_margin_loss", lambda x, y: softplus(-x * y), dtypes_like(0))
_BCE = "binary_cross_entropy_with_logits"
_bce = Elementwise(_BCE, logit_cross_entropy, dtypes_like(1))
_bce_without_pos_weight = Elementwise(
    _BCE, lambda x, y, weight: logit_cross_entropy(x, y, None, weight), dtypes_like(1)
)


@operator(samples=lambda d: with_each_reduction(d.x, d.y), aten="mse_loss")
def mse_loss(
    input: Ref,
    target: Ref,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
    weight: Ref | None = None,
) -> Ref:
    """(input - target)**2. With a weight for each element, the mean is over their sum."""
    mode = reduction_of("mse_loss", reduction, size_average, reduce)
    return _mse.weighted(mode, input, target, weight)


@operator(samples=lambda d: with_each_reduction(d.x, d.y))
def l1_loss(
    input: Ref,
    target: Ref,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
    weight: Ref | None = None,
) -> Ref:
    """|input - target|. With a weight for each element, the mean is over their sum."""
    mode = reduction_of("l1_loss", reduction, size_average, reduce)
    return _l1.weighted(mode, input, target, weight)


@operator(
    samples=lambda d: with_each_reduction(d.x, np.where(d.mask, 1, -1).astype(d.dtype)),
    aten="soft_margin_loss",
)
def soft_margin_loss(
    input: Ref,
    target: Ref,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
) -> Ref:
    """log(1 + exp(-target * input)), for targets of 1 and -1."""
    name = "soft_margin_loss"
    require_fit(name, "target", target, input)
    return _soft_margin(reduction_of(name, reduction, size_average, reduce), input, target)


@operator(samples=lambda d: with_each_reduction(d.x, d.y), domain=(0.05, 0.95))
def binary_cross_entropy_with_logits(
    input: Ref,
    target: Ref,
    weight: Ref | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
    pos_weight: Ref | None = None,
) -> Ref:
    """The cross entropy of sigmoid(input) against probabilities, in the dtype of those.

    `weight` scales each loss and `pos_weight` its positive term. Both broadcast to the input.
    """
    mode = reduction_of(_BCE, reduction, size_average, reduce)
    require_shape(_BCE, "target", target, input)
    weights = []
    for label, value in (("pos_weight", pos_weight), ("weight", weight)):
        if value is not None:
            require_fit(_BCE, label, value, input)
            weights.append(value)
    loss = _bce_without_pos_weight if weights and pos_weight is None else _bce
    return loss(mode, input, target, *weights)
