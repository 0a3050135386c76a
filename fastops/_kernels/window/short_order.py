"""Quantiles and ranks in short windows: one pass over the window for each, with no branch."""

import functools
from collections.abc import Callable

import numpy as np

from fastops._core.dtypes import FLOAT64, INT64
from fastops._kernels.window.tiles import SPARE_ROWS, Job, Rows, if_enough, one_if
from fastops._simd.lang import records
from fastops._simd.lang.flow import Variable, choose, steps, when
from fastops._simd.lang.lanes import (
    Lanes,
    any_lane,
    at_least,
    at_most,
    clamp,
    constant,
    isnan,
    lane_numbers,
    where,
)
from fastops._simd.lang.memory import gather

_TOGETHER = 4  # rows in a trip of an inner loop


def quantile_of(job: Job, count: Lanes, nth: Callable[[Lanes], Lanes]) -> Lanes:
    """NumPy's linear quantile of `count` values. If there are none, `nth` is asked for the 0th."""
    last = at_least(count - 1, 0)
    position = last * job.setting
    below = position.to(INT64)
    share = position - below.to(FLOAT64)
    low = nth(below)

    def interpolated() -> Lanes:
        high = nth(below + (share > 0).to(INT64))
        return where(share > 0, clamp(low * (1 - share) + high * share, low, high), low)

    between = choose(any_lane(share > 0), interpolated, lambda: low)
    return if_enough(job, count, where(count > 0, between, np.nan))


def rank_of(job: Job, x: Lanes, count: Lanes, balance: Lanes) -> Lanes:
    """From -1 to 1. `balance` is the number of values below `x`, less the number above."""
    rank = balance.to(FLOAT64) / at_least(count - 1, 1)
    return if_enough(job, count, where(isnan(x), np.nan, rank))


def _quantiles(job: Job, width: int) -> None:
    """The window is kept sorted, with infinity for each NaN."""
    tile, ordered, window = Rows(job.first, width), Rows(job.scratch, width), job.window
    infinity = constant(np.inf, FLOAT64, width)
    for at in steps(0, window + SPARE_ROWS):
        ordered[at] = infinity

    def nth(index: Lanes) -> Lanes:
        return gather(job.scratch, index * width + lane_numbers(INT64, width))

    count = Variable(infinity.like(0))
    for row in steps(0, window + job.outputs):
        new, old = tile[row], where(row >= window, tile[at_least(row - window, 0)], np.nan)
        count.value += one_if(new == new) - one_if(old == old)
        new, old = (where(x == x, x + 0.0, np.inf) for x in (new, old))  # -0.0 becomes 0.0
        before, here = Variable(-infinity), Variable(ordered[row.like(0)])
        for at in steps(0, window, _TOGETHER):
            for k, after in enumerate([ordered[at + (k + 1)] for k in range(_TOGETHER)]):
                kept = where(here.value < old, here.value, after)
                ordered[at + k] = at_least(at_most(kept, new), before.value)
                before.value, here.value = kept, after
        with when(row >= window, likely=True):
            tile[row - window] = quantile_of(job, count.value, nth)


def _ranks(job: Job, width: int) -> None:
    tile, window = Rows(job.first, width), job.window
    count = Variable(constant(0, FLOAT64, width))
    for row in steps(0, window):
        count.value += one_if(~isnan(tile[row]))
    for start in steps(0, job.outputs, _TOGETHER):
        newest = [tile[start + window + k] for k in range(_TOGETHER)]
        tallies = [[Variable(constant(0, INT64, width)) for _ in range(2)] for _ in newest]
        for row in steps(start + 1, start + window):
            for k, (x, (below, above)) in enumerate(zip(newest, tallies, strict=True)):
                other = tile[row + k]
                below.value = where(other < x, below.value + 1, below.value)
                above.value = where(other > x, above.value + 1, above.value)
        for k, (x, (below, above)) in enumerate(zip(newest, tallies, strict=True)):
            count.value += one_if(x == x) - one_if(~isnan(tile[start + k]))
            tile[start + k] = rank_of(job, x, count.value, below.value - above.value)


@functools.cache
def kernel(is_rank: bool, width: int) -> int:
    """A kernel of a `Job`, whose scratch has a window and `SPARE_ROWS`."""
    return records.compile_for(Job, lambda job: (_ranks if is_rank else _quantiles)(job, width))
