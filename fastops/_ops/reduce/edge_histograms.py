"""Histograms that come with the edges of their bins, in one dim or several."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.copy.strided import copied
from fastops._kernels.search import histogram as counting
from fastops._kernels.search.cells import find_cells
from fastops._kernels.search.edges import by_any_edges, settings_for
from fastops._ops.define import ArrayLike, Ref, Tensor, operator, planned
from fastops._ops.pointwise.division import div
from fastops._ops.reduce import totals
from fastops._ops.reduce.bounds import value_range
from fastops._ops.reduce.differences import diff
from fastops._ops.reduce.histograms import own_bin
from fastops._ops.results import Histogram, JointHistogram
from fastops._ops.samples import Call, Data, call
from fastops._ops.settings import check_flags, element
from fastops._plan.operands import as_int
from fastops._plan.refs import as_ref, check_size, new
from fastops._plan.steps import host_step, step

_UNIT_RANGE = np.array([0.0, 1.0])  # for no data


def _check_range(name: str, low: float, high: float) -> None:
    if not -math.inf < low <= high < math.inf:
        raise ValueError(f"{name}: the range [{low}, {high}] is not finite and in order")


def _limits(name: str, range: Any, count: int, input: Tensor) -> Tensor | None:
    """A row of (low, high) for each of `count` dims. As data, all ranges share one plan."""
    if range is None:
        return None
    if not isinstance(range, list | tuple):
        raise TypeError(f"{name}: range must be a sequence of numbers, got {range!r}")
    if len(range) != 2 * count:
        raise ValueError(f"{name}: range must have {2 * count} numbers, got {len(range)}")
    dtype = _checked_dtype(name, input)
    limits = np.array([element(name, "range", x, dtype) for x in range], float).reshape(count, 2)
    for low, high in limits.tolist():
        _check_range(name, low, high)
    return limits


def _checked_dtype(name: str, input: Tensor | Ref, *others: Ref | None) -> DType:
    dtype = dt.one_of(name, input.dtype, (dt.FLOAT32, dt.FLOAT64))
    for other in others:
        if other is not None and dt.canonical(name, other.dtype) != dtype:
            raise TypeError(f"{name}: bins and weight must be {dtype} too, got {other.dtype}")
    return dtype


def _write_even_edges(edges: Sequence[Tensor], name: str, lows: Tensor, highs: Tensor) -> None:
    for line, low, high in zip(edges, lows.tolist(), highs.tolist(), strict=True):
        _check_range(name, low, high)
        if low == high:
            low, high = low - 0.5, high + 0.5
        scale = 1 if math.isfinite(high - low) else 2
        with np.errstate(all="ignore"):
            line[:] = np.linspace(low / scale, high / scale, len(line)) * scale


def _write_settings(settings: Tensor, edges: Sequence[Tensor]) -> None:
    np.concatenate([np.empty(0), *map(settings_for, edges)], out=settings)


def _edges(
    name: str, points: Ref, bins: Sequence[int], limits: Ref | None, dtype: DType
) -> tuple[Ref, ...]:
    """Even edges for each of the last dim's coordinates."""
    if limits is None and not points.size:
        limits = as_ref(np.broadcast_to(_UNIT_RANGE, (len(bins), 2)))
    if limits is None:
        ends = value_range(points, tuple(range(points.ndim - 1)))
    else:
        ends = limits[:, 0], limits[:, 1]
    return host_step(_write_even_edges, tuple(new([n + 1], dtype) for n in bins), name, *ends)


def count_points(
    name: str, points: Ref, weight: Ref | None, settings: Ref, bins: Sequence[int], dtype: DType
) -> Ref:
    """The meta of the totals, for points along the last dim and the `settings_for` their edges."""
    check_size(tuple(n + 1 for n in bins), 8)
    shape, weights = points.shape[:-1], [] if weight is None else [weight]
    if len(bins) == 1:
        inputs = [points[..., 0], *weights]
        return counting.histogram(name, by_any_edges, inputs, bins[0], dtype, settings)
    is_plain = points.ndim == 2 and points.strides[0] % points.itemsize == 0
    rows = points if is_plain or points.flags.c_contiguous else copied(points)
    rows = rows.reshape(math.prod(shape), len(bins))
    cells = step(find_cells, new(shape, dt.INT64), rows, settings, bins)
    found = counting.histogram(name, own_bin, [cells, *weights], math.prod(bins), dtype)
    return found.reshape(bins)


def _histogram(
    name: str,
    points: Ref,
    counts: Sequence[int] | None,
    given: Sequence[Ref],
    limits: Ref | None,
    weight: Ref | None,
    density: Any,
) -> tuple[Ref, tuple[Ref, ...]]:
    """Each dim has its count of even bins, or else its `given` edges."""
    dtype = _checked_dtype(name, points, weight, *given)
    check_flags(name, density=density)
    if counts is None and limits is not None:
        raise TypeError(f"{name}: give the edges of the bins or a range, not both")
    if shapes := [x.shape for x in given if x.ndim != 1]:
        raise ValueError(f"{name}: the edges of the bins must be 1-d, got shape {shapes[0]}")
    bins = tuple(len(x) - 1 for x in given) if counts is None else tuple(counts)
    if len(bins) != points.shape[-1]:
        raise ValueError(f"{name}: expected bins for {points.shape[-1]} dims, got {len(bins)}")
    if min(bins, default=1) < 1:
        raise ValueError(f"{name}: there must be at least one bin, got {min(bins)}")
    if weight is not None and weight.shape != points.shape[:-1]:
        raise ValueError(
            f"{name}: expected weights of shape {points.shape[:-1]}, got {weight.shape}"
        )

    edges = tuple(map(copied, given)) or _edges(name, points, bins, limits, dtype)
    settings = new([sum(counting.SETTINGS + n + 1 for n in bins)], dt.FLOAT64)
    host_step(_write_settings, settings, edges)
    hist = count_points(name, points, weight, settings, bins, dtype)
    if density:
        hist = div(hist, totals.sum(hist))
        for axis, line in enumerate(edges):
            hist = div(hist, diff(line)[:, *[None] * (len(bins) - 1 - axis)])
    return hist, edges


@planned("histogram")
def _in_one_dim(
    input: Ref,
    counts: Any,
    given: Sequence[Ref],
    limits: Ref | None,
    weight: Ref | None,
    density: Any,
) -> Histogram[Ref]:
    if weight is not None and not input.ndim and not weight.ndim:
        weight = weight[None]
    points = input[..., None] if input.ndim else input[None, None]
    hist, (edges,) = _histogram("histogram", points, counts, given, limits, weight, density)
    return Histogram(hist, edges)


@planned("histogramdd")
def _in_many_dims(
    input: Ref,
    counts: Any,
    given: Sequence[Ref],
    limits: Ref | None,
    weight: Ref | None,
    density: Any,
) -> JointHistogram[Ref]:
    return JointHistogram(*_histogram("histogramdd", input, counts, given, limits, weight, density))


def _counts_or_edges(name: str, bins: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
    if bins and all(map(np.ndim, bins)):
        return None, bins
    return tuple(as_int(name, "bins", count) for count in bins), ()


def _line_samples(d: Data) -> list[Call]:
    weighted = call(d.x, 30, range=(-3, 3), weight=abs(d.y), density=True)
    return [call(d.x, 100), call(d.x, np.sort(d(50).real)), weighted]


@operator(
    samples=_line_samples,
    aten="histogram.bin_ct histogram.bin_ct_out histogram.bins_tensor histogram.bins_tensor_out",
)
def histogram(
    input: Tensor,
    bins: ArrayLike = 100,
    *,
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
    out: Any = None,
) -> Histogram[Tensor]:
    """How many elements, or how much `weight`, each bin holds, and the bins' edges.

    `bins` is the edges in order, or a number of even bins over `range` or else the data's range.
    Only the last bin holds its upper edge. With `density`, the histogram's integral is 1.
    """
    counts, given = _counts_or_edges("histogram", [bins])
    limits = _limits("histogram", range, 1, input)
    return _in_one_dim(input, counts, given, limits, weight, density, out=out)


def _point_samples(d: Data) -> list[Call]:
    edges = [np.sort(d(n).real) for n in (9, 20, 5)]
    return [call(d.rows(2), [32, 32]), call(d.rows(3), edges)]


@operator(
    samples=_point_samples, aten="histogramdd histogramdd.int_bins histogramdd.TensorList_bins"
)
def histogramdd(
    input: Tensor,
    bins: int | Sequence[ArrayLike],
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
    *,
    out: Any = None,
) -> JointHistogram[Tensor]:
    """`histogram` of points whose coordinates lie along the last dim, with edges for each.

    `bins` is one number, a number for each coordinate, or their edges. `range` has the low and the
    high end of each in turn.
    """
    if input.ndim < 2:
        raise ValueError(f"histogramdd: expected at least 2 dims, got shape {input.shape}")
    each = bins if isinstance(bins, list | tuple) else [bins] * input.shape[-1]
    counts, given = _counts_or_edges("histogramdd", each)
    limits = _limits("histogramdd", range, input.shape[-1], input)
    return _in_many_dims(input, counts, given, limits, weight, density, out=out)
