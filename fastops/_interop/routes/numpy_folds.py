"""The folds that only NumPy's reductions need."""

import math
from collections.abc import Callable
from typing import Any

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._simd.folds import basic as folds
from fastops._simd.folds.basic import Fold, State
from fastops._simd.lang.lanes import Lanes, at_least, isnan, sqrt, where


def watching(inner: type[Fold]) -> type[Fold]:
    """The fold, but infinite where an element's size passes `settings[1]`."""

    class Watching(Fold):
        shortest_along = inner.shortest_along

        def __init__(self, dtype: DType, settings: Any = ()) -> None:
            self.fold, self.limit = inner(dtype, settings), settings[1]

        def start(self, x: Lanes) -> State:
            return self.fold.start(x), x.like(0)

        def step(self, state: State, x: Lanes, position: Lanes) -> State:
            return self.fold.step(state[0], x, position), at_least(state[1], abs(x))

        def restart(self, state: State) -> State | None:
            again = self.fold.restart(state[0])
            return None if again is None else (again, state[1])

        def seal(self, state: State, index_at: Callable[[Lanes], Lanes]) -> State:
            return self.fold.seal(state[0], index_at), state[1]

        def merge(self, a: State, b: State) -> State:
            return self.fold.merge(a[0], b[0]), at_least(a[1], b[1])

        def finish(self, state: State, count: Lanes) -> Lanes:
            value = self.fold.finish(state[0], count)
            value = value[0] if isinstance(value, tuple) else value
            return where(state[1].to(dt.FLOAT64) > self.limit, math.inf, value)

    return Watching


def nan_skipping(extreme: type[folds.Max]) -> type[Fold]:
    class NanSkipping(Fold):
        def start(self, x: Lanes) -> State:
            return x.like(math.nan) if x.is_float else extreme(x.dtype).start(x)

        def merge(self, a: Lanes, b: Lanes) -> State:
            return where(isnan(a) | (b > a if extreme.highest else b < a), b, a)

    return NanSkipping


def uncompensated(inner: type[Fold]) -> type[Fold]:
    """A float64 sum that keeps no rounding errors within a run. Runs still merge exactly."""

    class Uncompensated(inner):  # type: ignore[valid-type, misc]
        def _two_sum(self, a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
            return a + b, a.like(-0.0)  # which LLVM does not add

    return Uncompensated


class Length(folds.Sum):
    """The Euclidean norm without scaling, so that tiny squares vanish as they do in NumPy."""

    def step(self, state: State, x: Any, position: Lanes) -> State:
        return super().step(state, x * x, position)

    def finish(self, state: State, count: Lanes) -> Lanes:
        return sqrt(super().finish(state, count))


class SumOfSizes(folds.Sum):
    def step(self, state: State, x: Any, position: Lanes) -> State:
        return super().step(state, abs(x), position)


class LargestSize(folds.Max):
    def step(self, state: State, x: Any, position: Lanes) -> State:
        return super().step(state, abs(x), position)
