"""What a pool makes of a window's taps, one at a time."""

import dataclasses
from typing import TypeAlias

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._simd.lang.lanes import Lanes, constant, isnan, maximum, where

State: TypeAlias = tuple[Lanes, ...]


@dataclasses.dataclass(frozen=True)
class Summary:
    """`dtype` is the arrays', `running` the state's, and `position` that of places in a plane."""

    dtype: DType
    running: DType
    position: DType = dt.INT32

    @property
    def results(self) -> tuple[DType, ...]:
        return (self.dtype,)

    @property
    def neutral(self) -> float:
        """A tap that changes nothing, for padding."""
        raise NotImplementedError

    def start(self, first_position: Lanes) -> State:
        return (constant(self.neutral, self.running, first_position.width),)

    def add(self, state: State, tap: Lanes, position: Lanes) -> State:
        raise NotImplementedError

    def finish(self, state: State, weights: tuple[Lanes, Lanes], divisor: Lanes) -> State:
        """`weights` count the window's rows and columns."""
        return state


class Largest(Summary):
    @property
    def neutral(self) -> float:
        return -np.inf if self.running.kind == "f" else int(np.iinfo(self.running).min)

    def add(self, state: State, tap: Lanes, position: Lanes) -> State:
        return (maximum(state[0], tap),)


class LargestAndWhere(Largest):
    """Of equal values the first wins, and of NaNs the last, as in torch."""

    @property
    def results(self) -> tuple[DType, ...]:
        return self.dtype, dt.INT64

    def start(self, first_position: Lanes) -> State:
        return *super().start(first_position), first_position.to(self.position)

    def add(self, state: State, tap: Lanes, position: Lanes) -> State:
        wins = (tap > state[0]) | isnan(tap)
        return where(wins, tap, state[0]), where(wins, position.to(self.position), state[1])


class Average(Summary):
    neutral = 0

    def add(self, state: State, tap: Lanes, position: Lanes) -> State:
        return (state[0] + tap.to(self.running),)

    def finish(self, state: State, weights: tuple[Lanes, Lanes], divisor: Lanes) -> State:
        (total,), (rows, columns) = state, (x.to(self.running) for x in weights)
        by = where(divisor != 0, divisor.to(self.running), rows * columns)
        if total.is_float:
            return (total / by,)
        negates = by == -1  # dividing the lowest integer by it would trap
        return (where(negates, -total, total // where(negates, 1, by)),)
