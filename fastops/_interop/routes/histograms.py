"""The histograms, and `bincount`."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import round_up
from fastops._interop.routes.conditions import INTEGERS_AND_FLOATS, SINGLE_AND_DOUBLE
from fastops._interop.routes.planning import repays_plan
from fastops._interop.routes.screening import is_within
from fastops._interop.routes.table import route
from fastops._interop.ufunc_calls import underflow_matters
from fastops._kernels.search.edges import MOST_BINS, binning_for, by_scaling, settings_for
from fastops._kernels.search.histogram import Binning, histogram
from fastops._ops.define import Ref, planned
from fastops._ops.reduce.bounds import value_range
from fastops._ops.reduce.edge_histograms import count_points
from fastops._ops.reduce.histograms import count_indices, largest_index
from fastops._ops.samples import Call, Data, call

_HISTOGRAM_REPAYS_AT_ONCE = 1 << 18
_BINCOUNT_REPAYS_AT_ONCE = 1 << 21
_WHOLE_IN_FLOAT64 = 2.0**53
_SEQUENCES = (list, tuple, range, ndarray)


@planned("histogram")
def extremes(a: Ref, axis: Any = None, keepdims: bool = False) -> Any:
    return value_range(a, axis, keepdims)


@planned("histogram")
def _count(a: Ref, weights: Ref | None, binning: Binning, settings: Ref, bins: int) -> Ref:
    if weights is None:
        return histogram("histogram", binning, [a], bins, dt.INT64, settings)
    return histogram("histogram", binning, [a, weights], bins, weights.dtype, settings)


def shared_length(bins: int) -> int:
    """A few more bins, so that data whose largest value varies shares a plan."""
    return round_up(bins, max(1 << bins.bit_length() >> 4, 16))


def _even_edges(a: ndarray, bins: int, range: Any) -> ndarray | None:
    """NumPy's own edges, which depend on the data only through its extremes."""
    ends = np.array(extremes(a)) if range is None else np.empty(0, a.dtype)
    try:
        with np.errstate(all="raise"):
            edges = np.histogram_bin_edges(ends, bins, range)
            edges[-1] - edges[0]  # NumPy would warn if this overflows
    except FloatingPointError:
        return None
    # In any other dtype, NumPy's test of the range may disagree with the outer edges.
    return (
        edges if edges.dtype == (a.dtype if a.dtype in SINGLE_AND_DOUBLE else dt.FLOAT64) else None
    )


def _given_edges(bins: Any) -> ndarray | None:
    edges = np.asarray(bins)
    if edges.ndim != 1 or edges.dtype not in INTEGERS_AND_FLOATS or len(edges) < 2:
        return None
    return edges if (edges[:-1] <= edges[1:]).all() else None


def _compare_in_float64(dtype: DType, edges: ndarray) -> bool:
    if dtype in SINGLE_AND_DOUBLE and edges.dtype in SINGLE_AND_DOUBLE:
        return True
    sizes = np.abs(edges, dtype=dt.FLOAT64)
    return bool(((sizes < _WHOLE_IN_FLOAT64) | (sizes == np.inf)).all())


def _takes_weights(a: ndarray, weights: Any) -> bool:
    """With infinite or huge weights, NumPy's result depends on its order of additions."""
    if (
        type(weights) is not ndarray
        or weights.dtype not in SINGLE_AND_DOUBLE
        or weights.shape != a.shape
    ):
        return False
    return is_within(weights, dt.largest(weights.dtype) / (2 * a.size))


def _histogram_samples(d: Data) -> list[Call]:
    large = d(_HISTOGRAM_REPAYS_AT_ONCE)
    return [
        call(large),
        call(large, 50, weights=d.rng.integers(0, 9, large.size) / 4),
        call(d.x, 60, (-3, 3), True),
        call(d.x, np.linspace(-2, 3, 51)),
        call(d.x, bins=[-np.inf, -1, 0, 0, 0.1, 3]),
    ]


@route(
    np.histogram,
    smallest=1 << 14,
    samples=_histogram_samples,
    when="even bins, or up to 32 uneven ones",
)
def _histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    if type(a) is not ndarray or a.dtype not in INTEGERS_AND_FLOATS or underflow_matters():
        return None
    is_given = type(bins) in _SEQUENCES
    count = len(bins) - 1 if is_given else operator.index(bins)
    if not 0 < count <= min(a.size // 4, MOST_BINS):
        return None
    is_large = a.size >= _HISTOGRAM_REPAYS_AT_ONCE
    if weights is not None and not (is_large and _takes_weights(a, weights)):
        return None
    if not repays_plan(is_large, "histogram", a.shape, a.strides, count):
        return None
    edges = _given_edges(bins) if is_given else _even_edges(a, count, range)
    if edges is None or not _compare_in_float64(a.dtype, edges):
        return None
    if not (found := binning_for(edges)):
        return None
    binning, settings = found
    if not is_given and binning is not by_scaling:
        return None  # bins a few roundings wide, where NumPy strays from its own edges
    totals = np.ascontiguousarray(_count(a, weights, binning, settings, count))
    if density:
        return totals / np.diff(edges).astype(dt.FLOAT64) / totals.sum(), edges
    return totals, edges


@planned("histogramdd")
def _count_points(points: Ref, weights: Ref | None, settings: Ref, bins: tuple[int, ...]) -> Ref:
    return count_points("histogramdd", points, weights, settings, bins, dt.FLOAT64)


def _joint(points: ndarray, density: Any, weights: Any, numpys: Callable[[ndarray], Any]) -> Any:
    """`numpys(points)` gives NumPy's counts and edges, and is run on two corners of the data."""
    if points.dtype not in INTEGERS_AND_FLOATS or not points.size or underflow_matters():
        return None
    if weights is not None and not _takes_weights(points[:, 0], weights):
        return None
    try:
        with np.errstate(all="raise"):
            totals, edges = numpys(np.array(extremes(points, 0)))
    except FloatingPointError:
        return None
    if not totals.size or not all(
        x.dtype in INTEGERS_AND_FLOATS
        and (x[:-1] <= x[1:]).all()
        and _compare_in_float64(points.dtype, x)
        for x in edges
    ):
        return None
    settings = np.concatenate([settings_for(x) for x in edges])
    totals[...] = _count_points(points, weights, settings, totals.shape)
    if density:
        total = totals.sum()
        for widths in np.ix_(*map(np.diff, edges)):
            totals = totals / widths
        totals /= total
    return totals, edges


def _joint_samples(d: Data, *data: ndarray) -> list[Call]:
    uneven = np.array([-4, -1, 0, 0.1, 3])
    return [
        call(*data, 40),
        call(*data, (7, 30), [(-3, 3), (0, 2)], True),
        call(*data, [uneven, 9], weights=d.rng.integers(0, 9, len(data[0])) / 4),
    ]


@route(np.histogramdd, smallest=1 << 15, samples=lambda d: _joint_samples(d, d.rows(2)))
def _histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    if type(sample) is not ndarray or sample.ndim != 2:
        return None
    return _joint(sample, density, weights, lambda ends: np.histogramdd(ends, bins, range))


@route(np.histogram2d, smallest=1 << 15, samples=lambda d: _joint_samples(d, d.flat, d(d.size)))
def _histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    def numpys(ends: ndarray) -> Any:
        totals, *edges = np.histogram2d(ends[:, 0], ends[:, 1], bins, range)
        return totals, edges

    if type(x) is not ndarray or type(y) is not ndarray or x.ndim != 1 or x.shape != y.shape:
        return None
    found = _joint(np.array([x, y]).T, density, weights, numpys)
    return found and (found[0], *found[1])


def _bincount_samples(d: Data) -> list[Call]:
    labels = d.indices(_BINCOUNT_REPAYS_AT_ONCE)
    return [call(labels), call(labels, d(labels.size)), call(labels, minlength=1000)]


@route(np.bincount, smallest=1 << 17, samples=_bincount_samples)
def _bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    if type(x) is not ndarray or x.ndim != 1 or x.dtype not in dt.INTEGER or x.dtype == dt.UINT64:
        return None
    if type(minlength) is bool or (minlength := operator.index(minlength)) < 0 or not x.size:
        return None
    is_large = x.size >= _BINCOUNT_REPAYS_AT_ONCE
    if weights is not None and not (
        is_large
        and type(weights) is ndarray
        and weights.dtype in INTEGERS_AND_FLOATS
        and weights.shape == x.shape
    ):
        return None
    # With about as many bins as elements, threads cannot have a table each.
    most = x.size // 32
    if max(minlength, int(x[:: x.size // 16 + 1].max())) > most:
        return None
    if not repays_plan(is_large, "bincount", x.shape, x.strides):
        return None
    if not 0 <= (largest := largest_index(x).item()) <= 8 * x.size:
        return None
    bins = max(largest + 1, minlength)
    dtype = dt.INT64 if weights is None else dt.FLOAT64
    return count_indices(x, weights, shared_length(bins), dtype)[:bins]
