"""Binnings by a table of edges, as NumPy has them: only the last bin holds its upper edge."""

import numpy as np
from numpy import ndarray

from fastops._core.dtypes import FLOAT64, INT32, INT64
from fastops._kernels.search.histogram import SETTINGS, Binning, Settings
from fastops._simd.lang.flow import Variable, choose, patch, repeat_while, steps
from fastops._simd.lang.lanes import Lanes, any_lane, at_most, rint, where
from fastops._simd.lang.memory import gather

MOST_BINS = 1 << 20
_MOST_COMPARED = 33  # edges
_MOST_DRIFT = 0.25  # in bins, of an edge from its place on an even scale
_ROUNDING = 2.0**-28  # in bins, more than a position's error


def by_scaling(x: Lanes, settings: Settings, bins: Lanes) -> Lanes:
    """For nearly even edges. An element is compared with an edge only if it is close to one."""
    (low, high, scale, drift), x = settings.values, x.to(FLOAT64)
    inside = (x >= low) & (x <= high)
    position = where(inside, (x - low) * scale, 0.5)
    nearest = rint(position)

    def compared() -> Lanes:
        edge = gather(settings.table, nearest.to(INT32))
        return where(x < edge, nearest - 1, nearest)

    found = patch(position, abs(position - nearest) <= drift, compared)
    return where(inside, at_most(found.to(INT32).to(bins.dtype), bins - 1), bins)


def by_comparing(x: Lanes, settings: Settings, bins: Lanes) -> Lanes:
    """For a few edges, each of which is compared with the whole vector."""
    (low, high, *_), x = settings.values, x.to(FLOAT64)
    found = Variable(x.like(0).spread(x.width))
    for edge in steps(1, bins.to(INT64)):
        found.value = where(settings.table[edge] <= x, edge.to(FLOAT64), found.value)
    return where((x >= low) & (x <= high), found.value.to(INT32).to(bins.dtype), bins)


def by_bisecting(x: Lanes, settings: Settings, bins: Lanes) -> Lanes:
    """For any edges. Those out of order are probed as torch probes them."""
    (low, high, *_), x, count = settings.values, x.to(FLOAT64), bins.to(INT64)
    first, left = Variable(count.like(0).spread(x.width)), Variable((count + 1).spread(x.width))
    with repeat_while(lambda: any_lane(left.value > 0)):
        half = left.value >> 1
        middle = first.value + half
        is_past = (x >= gather(settings.table, at_most(middle, count))) & (left.value > 0)
        first.value = where(is_past, middle + 1, first.value)
        left.value = where(is_past, left.value - half - 1, half)
    found = (at_most(first.value, count) - 1).to(bins.dtype)
    return where((x >= low) & (x <= high), found, bins)


def by_any_edges(x: Lanes, settings: Settings, bins: Lanes) -> Lanes:
    """For a plan that is made before its edges are known."""
    is_even = settings.values[2] > 0
    return choose(
        is_even, lambda: by_scaling(x, settings, bins), lambda: by_bisecting(x, settings, bins)
    )


def settings_for(edges: ndarray) -> ndarray:
    """For two or more edges. The scale is 0 unless they suit `by_scaling`."""
    settings = np.concatenate([[edges[0], edges[-1], 0, 0], edges], dtype=FLOAT64)
    (low, high), bins = settings[:2].tolist(), len(edges) - 1
    if 1e-290 < high - low < 1e290 and bins <= MOST_BINS:
        scale = bins / (high - low)
        with np.errstate(all="ignore"):
            drift = np.abs((settings[SETTINGS:] - low) * scale - np.arange(bins + 1)).max()
        if drift < _MOST_DRIFT:
            settings[2:4] = scale, drift + _ROUNDING
    return settings


def binning_for(edges: ndarray) -> tuple[Binning, ndarray] | None:
    """The binning and its settings, for 2 to `MOST_BINS` + 1 edges in order.

    There is none for many uneven edges, where sorting the elements is quicker.
    """
    settings = settings_for(edges)
    if settings[2]:
        return by_scaling, settings
    return (by_comparing, settings) if len(edges) <= _MOST_COMPARED else None
