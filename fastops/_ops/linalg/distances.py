"""Distances between points, as p-norms of their differences."""

import functools
from collections.abc import Sequence
from typing import Any, Literal

from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.fold.reduction import Dtypes, Reduction
from fastops._kernels.geometry import pairwise
from fastops._ops.define import ArrayLike, Tensor, operator
from fastops._ops.settings import dtype_of, element
from fastops._plan import grid, operands
from fastops._plan.describing import describing
from fastops._simd.folds.basic import Sum
from fastops._simd.folds.norms import Norm, norm_of_order
from fastops._simd.lang.lanes import Lanes, at_most, ceil

_FEW = 8  # points, which would leave a tile mostly empty or not repay packing the others
_MODES = (
    "use_mm_for_euclid_dist_if_necessary",
    "use_mm_for_euclid_dist",
    "donot_use_mm_for_euclid_dist",
)
_HAMMING = Norm(Sum, lambda gap, settings: at_most(ceil(abs(gap)), 1))  # keeps NaN, as torch does


def _metric(name: str, p: Any) -> tuple[Norm, float]:
    p = float(element(name, "p", p, dt.FLOAT64))
    if not p >= 0:
        raise ValueError(f"{name}: p must not be negative, got {p}")
    return norm_of_order(p) if p else _HAMMING, p


def _dtype(name: str, *arrays: ndarray) -> DType:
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


def _cdist_shape(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...]:
    if len(a) < 2 or len(b) < 2 or a[-1] != b[-1]:
        raise ValueError(f"cdist: expected shapes (..., n, d) and (..., m, d), got {a} and {b}")
    return operands.broadcast("cdist", [(*a[:-1], 1), (*b[:-2], 1, b[-2])])


@operator()
def cdist(
    x1: ArrayLike,
    x2: ArrayLike,
    p: float = 2.0,
    compute_mode: Literal[
        "use_mm_for_euclid_dist_if_necessary",
        "use_mm_for_euclid_dist",
        "donot_use_mm_for_euclid_dist",
    ] = "use_mm_for_euclid_dist_if_necessary",
) -> Tensor:
    """The p-norm distance from each row of `x1` to each row of `x2`. Batches broadcast.

    Every `compute_mode` subtracts near points, so that their distances keep their precision.
    """
    a, b = operands.as_tensor("cdist", x1), operands.as_tensor("cdist", x2)
    if not isinstance(compute_mode, str) or compute_mode not in _MODES:
        raise ValueError(f"cdist: compute_mode must be one of {_MODES}, got {compute_mode!r}")
    norm, p = _metric("cdist", p)
    result = grid.empty(_cdist_shape(a.shape, b.shape), _dtype("cdist", a, b))
    if describing():
        return result
    if not (a.size and b.size):
        result.fill(0)
    elif min(result.shape[-2:]) < _FEW:
        others = [b[..., None, :, :]]
        _reduction(norm).run(a[..., None, :], -1, out=result, settings=(p,), others=others)
    else:
        pairwise.write_distances(norm, p, a, b, result)
    return operands.like_inputs(result, (x1, x2))


@operator()
def pdist(input: ArrayLike, p: float = 2.0) -> Tensor:
    """The p-norm distances between the rows of a matrix: (0, 1), (0, 2), ..., (1, 2), ..."""
    points = operands.as_tensor("pdist", input)
    if points.ndim != 2:
        raise ValueError(f"pdist: expected a 2-d array, got shape {points.shape}")
    (norm, p), count = _metric("pdist", p), len(points)
    result = grid.empty((count * (count - 1) // 2,), _dtype("pdist", points))
    if describing():
        return result
    if not points.size:
        result.fill(0)
    elif count < _FEW:
        rest = result
        for row in range(1, count):
            out, rest = rest[: count - row], rest[count - row :]
            _reduction(norm).run(points[row:], -1, out=out, settings=(p,), others=[points[row - 1]])
    else:
        pairwise.write_distances(norm, p, points, None, result)
    return operands.like_inputs(result, (input,))
