"""Distances between matching rows, and the losses that hold distances or scores to a margin."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.fold.reduction import Dtypes, Reduction
from fastops._ops.define import Ref, Tensor, operator, planned
from fastops._ops.nn.losses import (
    Elementwise,
    common_of,
    floating_dtypes,
    inexact_dtypes,
    reduction_of,
    with_each_reduction,
)
from fastops._ops.samples import Data, call
from fastops._ops.settings import as_double, check_flags
from fastops._plan.dims import one_dim
from fastops._simd.folds.cosines import Cosine, DampedCosine
from fastops._simd.folds.norms import Norm, norm_of_order
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.lang.lanes import Lanes, at_least, minimum, where

_COSINE_DAMPING = 1e-12  # torch's
_COSINE, _WITH_DISTANCE = "cosine_embedding_loss", "triplet_margin_with_distance_loss"


def _signs(d: Data, *shape: int) -> Tensor:
    return np.where(d.rng.random(shape) < 0.5, 1, -1).astype(d.dtype)


def _dtypes_of(name: str, *arrays: Ref) -> list[DType]:
    return [dt.canonical(name, x.dtype) for x in arrays]


def _require_one_rank(name: str, *arrays: Any) -> None:
    if len({x.ndim for x in arrays}) > 1:
        shapes = ", ".join(str(x.shape) for x in arrays)
        raise ValueError(f"{name}: the inputs must have the same number of dims, got {shapes}")


def _pair_dtypes(name: str, given: tuple[DType, ...], result: DType | None) -> Dtypes:
    common, real = inexact_dtypes(name, given, dt.ALL)
    return Dtypes((dt.compute_dtype(common),) * 2, (real if result is None else result,))


def _paired(a: Lanes, b: Lanes, settings: Any) -> Complex:
    return Complex(a, b)


_cosine = Reduction("cosine_similarity", Cosine, _pair_dtypes, _paired)
_damped_cosine = Reduction(_COSINE, DampedCosine, _pair_dtypes, _paired)


@functools.cache
def _distance_by(name: str, norm: Norm, needs_elements: bool) -> Reduction:
    def term(a: Any, b: Any, settings: Sequence[Lanes]) -> Number:
        gap, eps = a - b, settings[1].to(dt.real_dtype(a.dtype))
        shifted = Complex(gap.real + eps, gap.imag) if isinstance(gap, Complex) else gap + eps
        return norm.term(shifted, settings)

    return Reduction(name, norm.fold, _pair_dtypes, term, needs_elements)


def _distance(
    name: str, a: Ref, b: Ref, p: Any, eps: Any, keepdim: Any = False, dtype: Any = None
) -> Ref:
    common_of(name, _dtypes_of(name, a, b), dt.NUMERIC)
    p, eps = as_double(name, "p", p), as_double(name, "eps", eps)
    reduction = _distance_by(name, norm_of_order(p), p < 0 or p == math.inf)
    return reduction(a, -1, keepdim, dtype, (p, eps), [b])


def _hinge(margin: Lanes, input: Lanes, target: Lanes) -> Lanes:
    return where(target != 1, at_least(margin - input, 0), 0) + where(target != -1, input, 0)


def _ranking(margin: Lanes, first: Lanes, second: Lanes, target: Lanes) -> Lanes:
    return at_least(margin - target * (first - second), 0)


def _cosine_hinge(margin: Lanes, cosine: Lanes, target: Lanes) -> Lanes:
    return where(target == 1, 1 - cosine, where(target == -1, at_least(cosine - margin, 0), 0))


def _triplet(margin: Lanes, near: Lanes, far: Lanes, swapped: Lanes | None = None) -> Lanes:
    return at_least(margin + (near - (far if swapped is None else minimum(far, swapped))), 0)


@functools.cache
def _rounded_to(dtype: DType, name: str, formula: Callable[..., Lanes]) -> Elementwise:
    """A loss with a margin, whose result has this dtype whatever its operands have."""
    return Elementwise(name, formula, lambda _, __: (dtype, dtype), numbers=1)


_ranking_loss = Elementwise("margin_ranking_loss", _ranking, inexact_dtypes, numbers=1)
_triplet_loss = Elementwise(_WITH_DISTANCE, _triplet, inexact_dtypes, numbers=1)


@operator(samples=lambda d: [call(d.x, d.y, dim) for dim in (1, 0)], aten="cosine_similarity")
def cosine_similarity(x1: Ref, x2: Ref, dim: int = 1, eps: float = 1e-8) -> Ref:
    """The dot product along `dim` over the two lengths, each at least `eps`. They broadcast."""
    name = "cosine_similarity"
    floating_dtypes(name, _dtypes_of(name, x1, x2))
    if not (eps := as_double(name, "eps", eps)) >= 0:
        raise ValueError(f"{name}: eps must not be negative, got {eps}")
    return _cosine(x1, one_dim(name, dim, max(x1.ndim, x2.ndim)), settings=(eps,), others=[x2])


@operator(samples=lambda d: [call(d.x, d.y, p) for p in (2.0, 1.0, 3.0)], aten="pairwise_distance")
def pairwise_distance(
    x1: Ref, x2: Ref, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Ref:
    """The p-norm of x1 - x2 + eps along the last dim."""
    return _distance("pairwise_distance", x1, x2, p, eps, keepdim)


@operator(
    samples=lambda d: with_each_reduction(d.x, _signs(d, *d.shape)), aten="hinge_embedding_loss"
)
def hinge_embedding_loss(
    input: Ref,
    target: Ref,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
) -> Ref:
    """`input` where the target is 1, and max(margin - input, 0) where it is -1."""
    name = "hinge_embedding_loss"
    mode = reduction_of(name, reduction, size_average, reduce)
    dtype = floating_dtypes(name, _dtypes_of(name, input))[0]
    common_of(name, _dtypes_of(name, target), dt.ORDERED)
    loss = _rounded_to(dtype, name, _hinge)
    return loss(mode, input, target, numbers=(as_double(name, "margin", margin),))


@operator(
    samples=lambda d: with_each_reduction(d.x, d.y, _signs(d, *d.shape)), aten="margin_ranking_loss"
)
def margin_ranking_loss(
    input1: Ref,
    input2: Ref,
    target: Ref,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
) -> Ref:
    """max(margin - target * (input1 - input2), 0), for targets of 1 and -1."""
    name = "margin_ranking_loss"
    _require_one_rank(name, input1, input2, target)
    mode = reduction_of(name, reduction, size_average, reduce)
    return _ranking_loss(mode, input1, input2, target, numbers=(as_double(name, "margin", margin),))


@operator(samples=lambda d: with_each_reduction(d.x, d.y, _signs(d, d.n)), aten=_COSINE)
def cosine_embedding_loss(
    input1: Ref,
    input2: Ref,
    target: Ref,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
) -> Ref:
    """For each pair of rows, 1 - cosine if the target is 1, and max(cosine - margin, 0) if -1."""
    mode = reduction_of(_COSINE, reduction, size_average, reduce)
    if target.ndim > 1 or not input1.ndim == input2.ndim == target.ndim + 1:
        shapes = f"{input1.shape}, {input2.shape} and {target.shape}"
        raise ValueError(f"{_COSINE}: expected ([N,] D), ([N,] D) and ([N]), got {shapes}")
    dtype = inexact_dtypes(_COSINE, _dtypes_of(_COSINE, input1, input2))[0]
    common_of(_COSINE, _dtypes_of(_COSINE, target), dt.ORDERED)
    cosine = _damped_cosine(
        input1, -1, False, dt.compute_dtype(dtype), (_COSINE_DAMPING,), [input2]
    )
    loss = _rounded_to(dtype, _COSINE, _cosine_hinge)
    return loss(mode, cosine, target, numbers=(as_double(_COSINE, "margin", margin),))


def _triplet_pairs(name: str, arrays: Sequence[Any], margin: Any, swap: Any) -> list[Any]:
    """Check a triplet loss's arguments, and give the pairs whose distances it needs."""
    _require_one_rank(name, *arrays)
    check_flags(name, swap=swap)
    if not as_double(name, "margin", margin) > 0:
        raise ValueError(f"{name}: margin must be positive, got {margin}")
    anchor, positive, negative = arrays
    return [(anchor, positive), (anchor, negative), (positive, negative)][: 3 if swap else 2]


def _by_norm(
    name: str, arrays: Sequence[Ref], margin: Any, p: Any, eps: Any, swap: Any, mode: str
) -> Ref:
    pairs = _triplet_pairs(name, arrays, margin, swap)
    dtype = inexact_dtypes(name, _dtypes_of(name, *arrays), dt.NUMERIC)[1]
    distances = [_distance(name, a, b, p, eps, False, dt.compute_dtype(dtype)) for a, b in pairs]
    return _rounded_to(dtype, name, _triplet)(mode, *distances, numbers=(float(margin),))


@operator(samples=lambda d: with_each_reduction(d.x, d.y, d(*d.shape)), aten="triplet_margin_loss")
def triplet_margin_loss(
    anchor: Ref,
    positive: Ref,
    negative: Ref,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-06,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
) -> Ref:
    """max(margin + d(anchor, positive) - d(anchor, negative), 0), by `pairwise_distance`.

    With `swap`, d(positive, negative) replaces the last distance where it is smaller.
    """
    name = "triplet_margin_loss"
    mode = reduction_of(name, reduction, size_average, reduce)
    return _by_norm(name, (anchor, positive, negative), margin, p, eps, swap, mode)


@planned(_WITH_DISTANCE)
def _by_default_distance(arrays: Sequence[Ref], margin: float, swap: bool, mode: str) -> Ref:
    return _by_norm(_WITH_DISTANCE, arrays, margin, 2, 1e-6, swap, mode)


@planned(_WITH_DISTANCE)
def _by_given_distances(distances: Sequence[Ref], margin: float, mode: str) -> Ref:
    return _triplet_loss(mode, *distances, numbers=(float(margin),))


@operator(
    samples=lambda d: [call(d.x, d.y, d(*d.shape), swap=swap) for swap in (False, True)],
    is_random=True,  # as far as we know of the caller's function
)
def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Callable[[Any, Any], Any] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: Literal["none", "mean", "sum"] = "mean",
) -> Tensor:
    """`triplet_margin_loss` by any `distance_function(a, b)`, which runs on every call."""
    arrays, mode = (anchor, positive, negative), reduction_of(_WITH_DISTANCE, reduction, None, None)
    if distance_function is None:
        return _by_default_distance(arrays, margin, swap, mode)
    pairs = _triplet_pairs(_WITH_DISTANCE, arrays, margin, swap)
    return _by_given_distances([distance_function(a, b) for a, b in pairs], margin, mode)
