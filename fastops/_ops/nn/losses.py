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
from fastops._ops.define import ArrayLike, Tensor, operator
from fastops._plan import operands
from fastops._simd.folds import basic as folds
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.lang.fused_multiply import fma
from fastops._simd.lang.lanes import Lanes, at_least, at_most, where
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


class _SumOverSetting(folds.Sum):
    def finish(self, state: folds.State, count: Lanes) -> Number:
        return super().finish(state, count).to(dt.FLOAT64) / self.settings[0]


_total_weight = Reduction("sum", folds.Sum, lambda _, given, __: Dtypes(given, (dt.FLOAT64,)))


class _Elementwise:
    """One formula as a pointwise kernel and as reductions.

    `dtypes(name, given)` gives the dtype in which the inputs meet, and the result's.
    """

    def __init__(
        self,
        name: str,
        formula: Callable[..., Lanes],
        dtypes: Callable[[str, Sequence[DType]], tuple[DType, DType]],
    ) -> None:
        def each(name: str, kinds: Sequence[Kind]) -> Typing:
            common, result = dtypes(name, [kind.dtype for kind in kinds])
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
            return formula(*values)

        self.name, self.each = name, Pointwise(name, formula, each)
        self.folded = {"sum": reduction(folds.Sum), "mean": reduction(folds.Mean)}
        self.weighted_mean = reduction(_SumOverSetting)

    def run(self, reduction: str, input: Any, *others: Any) -> Tensor:
        if reduction != "none":
            return self.folded[reduction].run_over_all(input, *others)
        if type(input) is not np.ndarray or any(type(x) is not np.ndarray for x in others):
            arrays = [operands.as_tensor(self.name, x) for x in (input, *others)]
            return operands.like_inputs(self.each.run(*arrays), (input, *others))
        return self.each.run(input, *others)

    def run_weighted(self, reduction: str, input: Any, target: Any, weight: Any) -> Tensor:
        """A mean that is over the sum of the weights."""
        weights = operands.as_tensor(self.name, weight)
        _require_shape(self.name, "weight", weights.shape, _shape_of(self.name, input))
        if weights.dtype.kind == "c":
            raise TypeError(f"{self.name}: weight must be real, got {weights.dtype}")
        if reduction != "mean":
            return self.run(reduction, input, target, weight)
        settings = (float(_total_weight.run(weights)),)
        return self.weighted_mean.run_over_all(input, target, weight, settings=settings)


def _shape_of(name: str, value: Any) -> tuple[int, ...]:
    return (value if type(value) is np.ndarray else operands.as_tensor(name, value)).shape


def _require_shape(name: str, label: str, shape: tuple[int, ...], wanted: tuple[int, ...]) -> None:
    if shape != wanted:
        raise ValueError(f"{name}: {label} has shape {shape}, but the input has {wanted}")


def _require_fit(name: str, label: str, value: Any, wanted: tuple[int, ...]) -> None:
    """The value must broadcast to the input's shape."""
    shape = _shape_of(name, value)
    if shape != wanted and operands.broadcast(name, [shape, wanted]) != wanted:
        _require_shape(name, label, shape, wanted)


def _common(name: str, given: Sequence[DType], takes: frozenset[DType]) -> DType:
    common = dt.common_dtype(name, [Kind(dtype, Tier.ARRAY) for dtype in given])
    if common not in takes:
        raise TypeError(f"{name}: not defined for {common}")
    return common


def _mse_dtypes(name: str, given: Sequence[DType]) -> tuple[DType, DType]:
    common = _common(name, given, dt.FLOATING if len(given) == 2 else dt.REAL)
    return common, common


def _l1_dtypes(name: str, given: Sequence[DType]) -> tuple[DType, DType]:
    common = _common(name, given, dt.NUMERIC)
    return common, dt.real_dtype(common)


def _dtypes_like(leader: int) -> Callable[[str, Sequence[DType]], tuple[DType, DType]]:
    """The result has the dtype of one input."""

    def dtypes(name: str, given: Sequence[DType]) -> tuple[DType, DType]:
        _common(name, given[:1], dt.FLOATING)
        return _common(name, given, dt.FLOATING), _common(name, [given[leader]], dt.FLOATING)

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


def _binary_cross_entropy(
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


_mse = _Elementwise("mse_loss", _squared_error, _mse_dtypes)
_l1 = _Elementwise("l1_loss", _absolute_error, _l1_dtypes)
_soft_margin = _Elementwise("soft_margin_loss", lambda x, y: softplus(-x * y), _dtypes_like(0))
_BCE = "binary_cross_entropy_with_logits"
_bce = _Elementwise(_BCE, _binary_cross_entropy, _dtypes_like(1))
_bce_without_pos_weight = _Elementwise(
    _BCE, lambda x, y, weight: _binary_cross_entropy(x, y, None, weight), _dtypes_like(1)
)


@operator(aten="mse_loss")
def mse_loss(
    input: ArrayLike,
    target: ArrayLike,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
    weight: ArrayLike | None = None,
) -> Tensor:
    """(input - target)**2. With a weight for each element, the mean is over their sum."""
    mode = reduction_of("mse_loss", reduction, size_average, reduce)
    if weight is None:
        return _mse.run(mode, input, target)
    return _mse.run_weighted(mode, input, target, weight)


@operator()
def l1_loss(
    input: ArrayLike,
    target: ArrayLike,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
    weight: ArrayLike | None = None,
) -> Tensor:
    """|input - target|. With a weight for each element, the mean is over their sum."""
    mode = reduction_of("l1_loss", reduction, size_average, reduce)
    if weight is None:
        return _l1.run(mode, input, target)
    return _l1.run_weighted(mode, input, target, weight)


@operator(aten="soft_margin_loss")
def soft_margin_loss(
    input: ArrayLike,
    target: ArrayLike,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
) -> Tensor:
    """log(1 + exp(-target * input)), for targets of 1 and -1."""
    name = "soft_margin_loss"
    _require_fit(name, "target", target, _shape_of(name, input))
    return _soft_margin.run(reduction_of(name, reduction, size_average, reduce), input, target)


@operator()
def binary_cross_entropy_with_logits(
    input: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
    pos_weight: ArrayLike | None = None,
) -> Tensor:
    """The cross entropy of sigmoid(input) against probabilities, in the dtype of those.

    `weight` scales each loss and `pos_weight` its positive term. Both broadcast to the input.
    """
    mode, shape = reduction_of(_BCE, reduction, size_average, reduce), _shape_of(_BCE, input)
    _require_shape(_BCE, "target", _shape_of(_BCE, target), shape)
    weights = []
    for label, value in (("pos_weight", pos_weight), ("weight", weight)):
        if value is not None:
            _require_fit(_BCE, label, value, shape)
            weights.append(value)
    loss = _bce_without_pos_weight if weights and pos_weight is None else _bce
    return loss.run(mode, input, target, *weights)
