"""Distances between points, as p-norms of their differences."""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.copy.strided import copy_into
from fastops._kernels.fold.reduction import Dtypes, Folding, Reduction
from fastops._kernels.geometry import pairwise
from fastops._ops.define import Ref, operator
from fastops._ops.samples import call
from fastops._ops.settings import dtype_of, element
from fastops._plan import operands
from fastops._plan.refs import DependsOnData, new
from fastops._plan.steps import step
from fastops._simd.folds.basic import Sum
from fastops._simd.folds.norms import Norm, norm_of_order
from fastops._simd.lang.lanes import Lanes, at_most, ceil

_FEW = 8  # points, which would leave a tile mostly empty or not repay packing the others
_MODES = (
    "use_mm_for_euclid_dist_if_necessary",
    "use_mm_for_euclid_dist",
    "donot_use_mm_for_euclid_dist",
)
_SAMPLED_ORDERS = (2, 1, np.inf, 3)
_HAMMING = Norm(Sum, lambda gap, settings: at_most(ceil(abs(gap)), 1))  # keeps NaN, as torch does


def _metric(name: str, p: Any) -> tuple[Norm, float]:
    p = float(element(name, "p", p, dt.FLOAT64))
    if not p >= 0:
        raise ValueError(f"{name}: p must not be negative, got {p}")
    return norm_of_order(p) if p else _HAMMING, p


def _check_order(name: str, p: Any) -> None:
    with contextlib.suppress(DependsOnData):  # the result's shape does not depend on its value
        _metric(name, p)


def _dtype(name: str, *arrays: Ref) -> DType:
    first, last = dtype_of(name, arrays[0]), dtype_of(name, arrays[-1])
    if first != last:
        raise TypeError(f"{name}: expected arrays of one dtype, got {first} and {last}")
    if first not in dt.FLOATING:
        raise TypeError(f"{name}: not defined for {first}")
    return first


@functools.cache
def _reduction(norm: Norm) -> Reduction:
    def term(a: Lanes, b: Lanes, settings: Sequence[Lanes]) -> Lanes:
        return norm.term(a - b, settings)

    return Reduction("cdist", norm.fold, lambda name, given, _: Dtypes(given, given[:1]), term)


def _reduce_gaps(out: Ref, norm: Norm, p: float, a: Ref, b: Ref) -> None:
    """The distances between points that broadcast, as a reduction over the last axis."""
    dtypes, shape = Dtypes((out.dtype,) * 2, (out.dtype,)), (*out.shape, a.shape[-1])
    Folding(_reduction(norm), dtypes, shape, (out.ndim,), False, (p,))([out], a, b)


def _plan(result: Ref, name: str, order: Any, a: Ref, b: Ref | None) -> None:
    """Without `b`, from each row of `a` to the later ones."""
    norm, p = _metric(name, order)
    if not a.size:
        copy_into(result, np.zeros((), result.dtype))
    elif min(a.shape[:1] if b is None else result.shape[-2:]) >= _FEW:
        pairwise.write_distances(norm, p, a, b, result)
    elif b is not None:
        _reduce_gaps(result, norm, p, a[..., None, :], b[..., None, :, :])
    else:
        for row in range(1, len(a)):
            out, result = result[: len(a) - row], result[len(a) - row :]
            _reduce_gaps(out, norm, p, a[row:], a[row - 1])


def _cdist_shape(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...]:
    if len(a) < 2 or len(b) < 2 or a[-1] != b[-1]:
        raise ValueError(f"cdist: expected shapes (..., n, d) and (..., m, d), got {a} and {b}")
    return operands.broadcast("cdist", [(*a[:-1], 1), (*b[:-2], 1, b[-2])])


@operator(
    samples=lambda d: [call(d(d.n, k), d(d.n, k), p) for p in _SAMPLED_ORDERS for k in (32, 3)],
    aten="_cdist_forward",
)
def cdist(
    x1: Ref,
    x2: Ref,
    p: float = 2.0,
    compute_mode: Literal[
        "use_mm_for_euclid_dist_if_necessary",
        "use_mm_for_euclid_dist",
        "donot_use_mm_for_euclid_dist",
    ] = "use_mm_for_euclid_dist_if_necessary",
) -> Ref:
    """The p-norm distance from each row of `x1` to each row of `x2`. Batches broadcast.

    Every `compute_mode` subtracts near points, so that their distances keep their precision.
    """
    if not isinstance(compute_mode, str) or compute_mode not in _MODES:
        raise ValueError(f"cdist: compute_mode must be one of {_MODES}, got {compute_mode!r}")
    _check_order("cdist", p)
    result = new(_cdist_shape(x1.shape, x2.shape), _dtype("cdist", x1, x2))
    return step(_plan, result, "cdist", p, x1, x2)


@operator(
    samples=lambda d: [call(d(d.n, k), p) for p in _SAMPLED_ORDERS for k in (32, 3)],
    aten="_pdist_forward",
)
def pdist(input: Ref, p: float = 2.0) -> Ref:
    """The p-norm distances between the rows of a matrix: (0, 1), (0, 2), ..., (1, 2), ..."""
    if input.ndim != 2:
        raise ValueError(f"pdist: expected a 2-d array, got shape {input.shape}")
    _check_order("pdist", p)
    result = new((len(input) * (len(input) - 1) // 2,), _dtype("pdist", input))
    return step(_plan, result, "pdist", p, input, None)
