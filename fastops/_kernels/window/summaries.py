"""Moving statistics whose states can be merged: sums, moments and extremes.

Time is cut into blocks as long as the window, so that each window is a suffix of one block and a
prefix of the next (van Herk; Gil and Werman). Nothing is ever subtracted from a state, so a result
depends on its own window alone, and costs the same for any window.
"""

import dataclasses
import functools
import operator
from typing import TypeAlias

import numpy as np

from fastops._core.dtypes import FLOAT64
from fastops._kernels.window.tiles import Job, Rows, if_enough, one_if, only_if
from fastops._simd.lang import records
from fastops._simd.lang.flow import Variable, patch, steps, when
from fastops._simd.lang.fused_multiply import fma_if_cheap
from fastops._simd.lang.lanes import (
    Lanes,
    at_least,
    at_most,
    clamp,
    constant,
    isfinite,
    isnan,
    sqrt,
    where,
)

State: TypeAlias = tuple[Lanes, ...]  # the count of values comes first
_SETTLE_EVERY = 64  # steps


class Summary:
    """A statistic. `row` is the position in the tile, as a float."""

    inputs = 1

    @property
    def empty(self) -> tuple[float, ...]:
        raise NotImplementedError

    def step(self, state: State, values: State, row: Lanes, is_newest: bool) -> State:
        """Take in a row that is newer than all in the state, or else older than all."""
        raise NotImplementedError

    def merge(self, older: State, newer: State) -> State:
        raise NotImplementedError

    def settle(self, state: State) -> State:
        """The same state, in a form that is better to go on from."""
        return state

    def finish(self, state: State, row: Lanes, setting: Lanes) -> Lanes:
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class Total(Summary):
    is_mean: bool

    @property
    def empty(self) -> tuple[float, ...]:
        return 0, 0

    def step(self, state: State, values: State, row: Lanes, is_newest: bool) -> State:
        (count, total), (x,) = state, values
        return count + one_if(x == x), total + only_if(x == x, x)

    def merge(self, older: State, newer: State) -> State:
        return older[0] + newer[0], older[1] + newer[1]

    def finish(self, state: State, row: Lanes, setting: Lanes) -> Lanes:
        count, total = state
        return total / count if self.is_mean else total


@dataclasses.dataclass(frozen=True)
class Extreme(Summary):
    """The state is a count, the best value, and if wanted its row. The newest wins a tie."""

    is_max: bool
    wants_age: bool

    @property
    def empty(self) -> tuple[float, ...]:
        return (0, -np.inf if self.is_max else np.inf, 0)[: 2 + self.wants_age]

    def _beats(self, a: Lanes, b: Lanes, wins_ties: bool) -> Lanes:
        a, b = (a, b) if self.is_max else (b, a)
        return a >= b if wins_ties else a > b

    def step(self, state: State, values: State, row: Lanes, is_newest: bool) -> State:
        (count, best, *_), (x,) = state, values
        counted = count + one_if(x == x)
        if not self.wants_age:
            return counted, where(self._beats(x, best, False), x, best)
        wins = self._beats(x, best, is_newest) | ((count == 0) & (x == x))
        return counted, where(wins, x, best), where(wins, row, state[2])

    def merge(self, older: State, newer: State) -> State:
        wins = self._beats(newer[1], older[1], True) & (newer[0] > 0)
        return older[0] + newer[0], *map(where, [wins] * 2, newer[1:], older[1:])

    def finish(self, state: State, row: Lanes, setting: Lanes) -> Lanes:
        return where(state[0] > 0, row - state[2] if self.wants_age else state[1], np.nan)


@dataclasses.dataclass(frozen=True)
class Moments(Summary):
    """The state is a count, each input's origin, its sum from there, and sums of their products.

    An origin is one of the values or their mean, so little cancels in the end, and a step needs no
    division.
    """

    kind: str  # var, std, cov or corr

    @property
    def inputs(self) -> int:  # type: ignore[override]
        return 1 if self.kind in ("var", "std") else 2

    @property
    def _pairs(self) -> list[tuple[int, int]]:
        return [(0, self.inputs - 1), *([(0, 0), (1, 1)] if self.kind == "corr" else [])]

    @property
    def empty(self) -> tuple[float, ...]:
        return (0,) * (1 + 2 * self.inputs + len(self._pairs))

    def _parts(self, state: State) -> tuple[Lanes, State, State, State]:
        k = self.inputs
        return state[0], state[1 : 1 + k], state[1 + k : 1 + 2 * k], state[1 + 2 * k :]

    def step(self, state: State, values: State, row: Lanes, is_newest: bool) -> State:
        count, origins, sums, products = self._parts(state)
        present = ~functools.reduce(operator.or_, map(isnan, values))
        is_first = present & (count == 0)
        origins = tuple(where(is_first, x, old) for x, old in zip(values, origins, strict=True))
        gaps = [only_if(present, x - origin) for x, origin in zip(values, origins, strict=True)]
        pairs = zip(self._pairs, products, strict=True)
        return (
            count + one_if(present),
            *origins,
            *map(Lanes.__add__, sums, gaps),
            *(fma_if_cheap(gaps[i], gaps[j], product) for (i, j), product in pairs),
        )

    def _from(self, state: State, origins: State) -> State:
        """The same values, measured from other origins."""
        count, old, sums, products = self._parts(state)
        moves = list(map(Lanes.__sub__, old, origins))
        moved = [fma_if_cheap(count, *each) for each in zip(moves, sums, strict=True)]
        products = tuple(
            fma_if_cheap(moves[j], moved[i], fma_if_cheap(moves[i], sums[j], product))
            for (i, j), product in zip(self._pairs, products, strict=True)
        )
        return count, *origins, *moved, *products

    def merge(self, older: State, newer: State) -> State:
        k, is_larger = 1 + self.inputs, older[0] > newer[0]
        origins = tuple(map(where, [is_larger] * k, older[1:k], newer[1:k]))
        a, b = self._from(older, origins), self._from(newer, origins)
        return a[0] + b[0], *origins, *map(Lanes.__add__, a[k:], b[k:])

    def settle(self, state: State) -> State:
        count, origins, sums, _ = self._parts(state)
        share = 1 / at_least(count, 1)
        means = (origin + total * share for origin, total in zip(origins, sums, strict=True))
        return self._from(state, tuple(means))

    def finish(self, state: State, row: Lanes, setting: Lanes) -> Lanes:
        count, _, sums, products = self._parts(state)
        # Each is the count times a sum of products about the means.
        scatters = [
            count * product - sums[i] * sums[j]
            for (i, j), product in zip(self._pairs, products, strict=True)
        ]
        if self.kind == "corr":
            return _correlation(*scatters)
        scatter = scatters[0]
        if self.inputs == 1:
            # Rounding may go below 0, and finite values whose squares overflow give inf - inf.
            raw = scatter
            scatter = patch(
                raw,
                ~(raw >= 0),
                lambda: where(isnan(raw) & isfinite(sums[0]), np.inf, at_least(raw, 0)),
            )
        result = where(count > setting, scatter / (count * (count - setting)), np.nan)
        return sqrt(result) if self.kind == "std" else result


def _correlation(joint: Lanes, first: Lanes, second: Lanes) -> Lanes:
    both, varies = first * second, (first > 0) & (second > 0)
    out_of_range = varies & ((both < np.finfo(FLOAT64).tiny) | (both == np.inf))
    scale = patch(sqrt(both), out_of_range, lambda: sqrt(first) * sqrt(second))
    return where(varies & isfinite(scale), clamp(joint / scale, -1, 1), np.nan)


def _slide(job: Job, summary: Summary, width: int) -> None:
    tiles = [Rows(tile, width) for tile in (job.first, job.second)[: summary.inputs]]
    empty = tuple(constant(value, FLOAT64, width) for value in summary.empty)
    suffixes, fields, window = Rows(job.scratch, width), len(empty), job.window

    def take(state: Variable, done: Lanes, row: Lanes, is_newest: bool) -> None:
        values = tuple(tile[row] for tile in tiles)
        state.value = summary.step(state.value, values, row.to(FLOAT64), is_newest)
        with when(done & (_SETTLE_EVERY - 1) == _SETTLE_EVERY - 1, likely=False):
            state.value = summary.settle(state.value)

    for block in steps(0, job.outputs, window):
        suffix = Variable(empty)
        for done in steps(0, window):
            at = window - 1 - done
            for field, value in enumerate(suffix.value):
                suffixes[at * fields + field] = value
            take(suffix, done, block + at, is_newest=False)
        prefix = Variable(empty)
        for at in steps(0, at_most(window, job.outputs - block)):
            row = block + window + at
            take(prefix, at, row, is_newest=True)
            older = tuple(suffixes[at * fields + field] for field in range(fields))
            whole = summary.merge(older, prefix.value)
            result = summary.finish(whole, row.to(FLOAT64), job.setting)
            tiles[0][block + at] = if_enough(job, whole[0], result)


@functools.cache
def kernel(summary: Summary, width: int) -> int:
    """A kernel of a `Job`, whose scratch has a state for each row of a window."""
    return records.compile_for(Job, lambda job: _slide(job, summary, width))
