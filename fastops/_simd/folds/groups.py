"""Folds that skip NaN and take one element at a time, for tables with a state for each group."""

import math
from typing import TypeAlias

from fastops._core import dtypes as dt
from fastops._core.dtypes import FLOAT64, INT64, DType
from fastops._simd.folds import basic
from fastops._simd.lang.flow import select
from fastops._simd.lang.lanes import Lanes, at_least, at_most, constant, isnan, sqrt, where

State: TypeAlias = tuple[Lanes, ...]


def wide_dtype(dtype: DType) -> DType:
    dtype = dt.canonical("fold", dtype)
    return FLOAT64 if dtype in dt.FLOATING else dt.UINT64 if dtype.kind == "u" else INT64


class GroupFold:
    """Elements have a `wide_dtype`, and a state's fields 64 bits each. By default, this adds."""

    fields = 1

    def __init__(self, dtype: DType, width: int) -> None:
        self.dtype, self.width = dtype, width

    def number(self, value: float, dtype: DType | None = None) -> Lanes:
        return constant(value, self.dtype if dtype is None else dtype, self.width)

    def start(self) -> State:
        return (self.number(0),)

    def single(self, x: Lanes, position: Lanes) -> State:
        """The state of one element that is not NaN."""
        return (x,)

    def step(self, state: State, x: Lanes, position: Lanes) -> State:
        single = self.single(x, position)
        return self.merge(state, select(isnan(x), self.start(), single) if x.is_float else single)

    def merge(self, earlier: State, later: State) -> State:
        return tuple(a + b for a, b in zip(earlier, later, strict=True))

    def finish(self, state: State, ddof: Lanes) -> Lanes:
        return state[0]


class Sum(GroupFold):
    pass


class SumOfSquares(GroupFold):
    def single(self, x: Lanes, position: Lanes) -> State:
        return (x * x,)


class Product(GroupFold):
    def start(self) -> State:
        return (self.number(1),)

    def merge(self, earlier: State, later: State) -> State:
        return (earlier[0] * later[0],)


class Count(GroupFold):
    def start(self) -> State:
        return (self.number(0, INT64),)

    def single(self, x: Lanes, position: Lanes) -> State:
        return (self.number(1, INT64),)


class AnyTrue(Count):
    def single(self, x: Lanes, position: Lanes) -> State:
        return ((x != 0).to(INT64),)


class AllTrue(Count):
    def single(self, x: Lanes, position: Lanes) -> State:
        return ((x == 0).to(INT64),)

    def finish(self, state: State, ddof: Lanes) -> Lanes:
        return state[0] == 0


class Mean(GroupFold):
    fields = 2

    def start(self) -> State:
        return self.number(0, FLOAT64), self.number(0, INT64)

    def single(self, x: Lanes, position: Lanes) -> State:
        return x.to(FLOAT64), self.number(1, INT64)

    def finish(self, state: State, ddof: Lanes) -> Lanes:
        return state[0] / state[1].to(FLOAT64)


class Variance(GroupFold):
    """The sealed state of `basic.Variance`, whose origin is here the group's first element."""

    fields = 4

    def start(self) -> State:
        return (self.number(0, FLOAT64),) * self.fields

    def single(self, x: Lanes, position: Lanes) -> State:
        x = x.to(FLOAT64)
        return x.like(1), x, x.like(0), x - x  # an infinity has no variance

    def merge(self, earlier: State, later: State) -> State:
        return tuple(basic.Variance(FLOAT64).merge(earlier, later))

    def finish(self, state: State, ddof: Lanes) -> Lanes:
        return where(state[0] > ddof, state[3] / (state[0] - ddof), math.nan)


class Deviation(Variance):
    def finish(self, state: State, ddof: Lanes) -> Lanes:
        return sqrt(super().finish(state, ddof))


class Last(GroupFold):
    """One of the elements, and its position. An empty group has NaN or 0, at -1."""

    fields = 2
    gives_position = False

    def start(self) -> State:
        return self.number(math.nan if self.dtype == FLOAT64 else 0), self.number(-1, INT64)

    def single(self, x: Lanes, position: Lanes) -> State:
        return x, position

    def displaces(self, later: Lanes, earlier: Lanes) -> Lanes:
        return self.number(True, dt.BOOL)

    def merge(self, earlier: State, later: State) -> State:
        wins = (earlier[1] < 0) | ((later[1] >= 0) & self.displaces(later[0], earlier[0]))
        return select(wins, later, earlier)

    def finish(self, state: State, ddof: Lanes) -> Lanes:
        return state[self.gives_position]


class First(Last):
    def displaces(self, later: Lanes, earlier: Lanes) -> Lanes:
        return self.number(False, dt.BOOL)


class Max(Last):
    def displaces(self, later: Lanes, earlier: Lanes) -> Lanes:
        return later > earlier


class Min(Last):
    def displaces(self, later: Lanes, earlier: Lanes) -> Lanes:
        return later < earlier


class ArgMax(Max):
    gives_position = True


class ArgMin(Min):
    gives_position = True


class FloatMax(GroupFold):
    """Floats need no position, since NaN tells that a group is empty."""

    highest = True

    def start(self) -> State:
        return (self.number(math.nan),)

    def step(self, state: State, x: Lanes, position: Lanes) -> State:
        return self.merge(state, (x,))

    def merge(self, earlier: State, later: State) -> State:
        (a,), (b,) = earlier, later
        return (where(isnan(a), b, at_least(a, b) if self.highest else at_most(a, b)),)


class FloatMin(FloatMax):
    highest = False
