"""Moving statistics whose states can be merged: sums, moments and extremes."""

import dataclasses
import functools
import operator
from typing import TypeAlias

import numpy as np

from fastops._core.dtypes import FLOAT64
from fastops._kernels.window.tiles import one_if, only_if
from fastops._simd.lang.flow import patch
from fastops._simd.lang.fused_multiply import fma_if_cheap
from fastops._simd.lang.lanes import Lanes, at_least, clamp, isfinite, isnan, sqrt, where

State: TypeAlias = tuple[Lanes, ...]  # the count of values comes first


def is_present(values: State) -> Lanes:
    return functools.reduce(operator.and_, (x == x for x in values))


class Summary:
    """A statistic. `row` is a position in time, as a float.

    It may measure each input from an *origin*. A *part* is a state followed by its origins.
    """

    @property
    def inputs(self) -> int:
        return 1

    @property
    def origins(self) -> int:
        return 0

    @property
    def empty(self) -> tuple[float, ...]:
        raise NotImplementedError

    @property
    def empty_part(self) -> tuple[float, ...]:
        return self.empty + (0,) * self.origins

    def step(self, state: State, values: State, origins: State, row: Lanes, is_new: bool) -> State:
        """Take in a row that is newer than all in the state, or else older than all."""
        raise NotImplementedError

    def merge(self, older: State, newer: State) -> State:
        """Of states with the same origins."""
        return tuple(map(Lanes.__add__, older, newer))

    def join(self, older: State, newer: State) -> State:
        """Of parts."""
        return self.merge(older, newer)

    def fewest(self, min_count: Lanes, setting: Lanes) -> Lanes:
        """How many values a result needs."""
        return min_count

    def finish(self, state: State, row: Lanes, setting: Lanes) -> Lanes:
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class Total(Summary):
    is_mean: bool

    @property
    def empty(self) -> tuple[float, ...]:
        return 0, 0

    def step(self, state: State, values: State, origins: State, row: Lanes, is_new: bool) -> State:
        (count, total), (x,) = state, values
        return count + one_if(x == x), total + only_if(x == x, x)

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

    def step(self, state: State, values: State, origins: State, row: Lanes, is_new: bool) -> State:
        (count, best, *_), (x,) = state, values
        counted = count + one_if(x == x)
        if not self.wants_age:
            return counted, where(self._beats(x, best, False), x, best)
        wins = self._beats(x, best, is_new) | ((count == 0) & (x == x))
        return counted, where(wins, x, best), where(wins, row, state[2])

    def merge(self, older: State, newer: State) -> State:
        wins = self._beats(newer[1], older[1], True) & (newer[0] > 0)
        return older[0] + newer[0], *map(where, [wins] * 2, newer[1:], older[1:])

    def finish(self, state: State, row: Lanes, setting: Lanes) -> Lanes:
        return where(state[0] > 0, row - state[2] if self.wants_age else state[1], np.nan)


@dataclasses.dataclass(frozen=True)
class Moments(Summary):
    """The state is a count, each input's sum from its origin, and sums of their products.

    An origin is one of the values, or the mean of some. So little cancels in the end, and a step
    needs no division.
    """

    kind: str  # var, std, cov or corr

    @property
    def inputs(self) -> int:
        return 1 if self.kind in ("var", "std") else 2

    @property
    def origins(self) -> int:
        return self.inputs

    @property
    def _pairs(self) -> list[tuple[int, int]]:
        return [(0, self.inputs - 1), *([(0, 0), (1, 1)] if self.kind == "corr" else [])]

    @property
    def empty(self) -> tuple[float, ...]:
        return (0,) * (1 + self.inputs + len(self._pairs))

    def _fields(self, state: State) -> tuple[Lanes, State, State]:
        return state[0], state[1 : 1 + self.inputs], state[1 + self.inputs : len(self.empty)]

    def step(self, state: State, values: State, origins: State, row: Lanes, is_new: bool) -> State:
        (count, sums, products), present = self._fields(state), is_present(values)
        gaps = [only_if(present, x - origin) for x, origin in zip(values, origins, strict=True)]
        pairs = zip(self._pairs, products, strict=True)
        return (
            count + one_if(present),
            *map(Lanes.__add__, sums, gaps),
            *(fma_if_cheap(gaps[i], gaps[j], product) for (i, j), product in pairs),
        )

    def _from(self, part: State, origins: State) -> State:
        """The state of the same values, measured from other origins."""
        count, sums, products = self._fields(part)
        moves = list(map(Lanes.__sub__, part[-self.origins :], origins))
        moved = [fma_if_cheap(count, *each) for each in zip(moves, sums, strict=True)]
        products = tuple(
            fma_if_cheap(moves[j], moved[i], fma_if_cheap(moves[i], sums[j], product))
            for (i, j), product in zip(self._pairs, products, strict=True)
        )
        return count, *moved, *products

    def join(self, older: State, newer: State) -> State:
        """The result's origins are its means."""
        k, is_larger = self.origins, older[0] > newer[0]
        origins = tuple(map(where, [is_larger] * k, older[-k:], newer[-k:]))
        both = self.merge(self._from(older, origins), self._from(newer, origins))
        count, sums, _ = self._fields(both)
        share = 1 / at_least(count, 1)
        means = tuple(origin + total * share for origin, total in zip(origins, sums, strict=True))
        return *self._from(both + origins, means), *means

    def fewest(self, min_count: Lanes, setting: Lanes) -> Lanes:
        return at_least(min_count, setting + 1)

    def finish(self, state: State, row: Lanes, setting: Lanes) -> Lanes:
        count, sums, products = self._fields(state)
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
        else:
            # An infinite value gives NaN, whichever value is the origin.
            scatter = where(isfinite(sums[0] + sums[1]), scatter, np.nan)
        result = scatter / (count * (count - setting))
        return sqrt(result) if self.kind == "std" else result


def _correlation(joint: Lanes, first: Lanes, second: Lanes) -> Lanes:
    def carefully() -> Lanes:
        scale = sqrt(first) * sqrt(second)
        return where((scale > 0) & isfinite(scale), joint / scale, np.nan)

    both = first * second
    is_normal = (both >= np.finfo(FLOAT64).tiny) & (both < np.inf)
    return clamp(patch(joint / sqrt(both), ~is_normal, carefully), -1, 1)
