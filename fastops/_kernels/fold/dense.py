"""Reductions of small contiguous arrays, on one thread and without a plan.

The shape comes with each call, as (outer, count, inner) around the reduced axis. So a new shape
costs nothing, where a plan would take longer than many such reductions.
"""

import enum
import functools
from collections.abc import Callable
from typing import NamedTuple

from fastops._core.dtypes import BOOL, FLOAT64, INT32, INT64, DType
from fastops._plan import grid
from fastops._simd.folds.basic import Fold, State
from fastops._simd.lang import target
from fastops._simd.lang.convert import convert
from fastops._simd.lang.flow import Variable, select, steps, when
from fastops._simd.lang.lanes import (
    Lanes,
    any_lane,
    at_most,
    concatenate,
    constant,
    isinf,
    lane_numbers,
)
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Address, Int, Setting

_RUN = 256  # elements in a lane before its state is sealed
_WIDEST, _GATHERED = 32, 8  # lanes
_NANOSECONDS = 5000  # of a typical call


class Walk(enum.Enum):
    ALONG = enum.auto()  # a vector has elements of one row
    ACROSS = enum.auto()  # it has neighbouring columns
    GATHER = enum.auto()  # it has one element from each of several short rows


class Arguments(NamedTuple):
    source: Address
    result: Address
    outer: Int
    count: Int
    inner: Int
    first_setting: Setting
    second_setting: Setting


def _folded(
    fold: Fold, element: Callable[[Lanes], Lanes], length: Lanes, valid: Lanes | None = None
) -> State:
    """Of `length` vectors. With `valid`, their lanes are one row, of so many elements."""
    sample = element(length.like(0))
    width, stride = sample.width, 1 if valid is None else sample.width
    numbers = lane_numbers(INT32, width) * int(valid is not None)

    def sealed(state: State) -> State:
        return fold.seal(state, lambda position: position.to(INT64))

    def stepped(state: State, index: Lanes) -> tuple[State, Lanes]:
        positions = numbers + (index * stride).to(INT32)
        return fold.step(state, element(index), positions), positions

    total = Variable(sealed(fold.start(sample)))
    whole = length if valid is None else valid // width
    for start in steps(0, length, _RUN):
        state, stop = Variable(fold.start(sample)), at_most(start + _RUN, length)
        for index in steps(start, at_most(stop, whole)):
            state.value = stepped(state.value, index)[0]
        if valid is not None:
            with when(whole < stop):
                last, positions = stepped(state.value, whole)
                state.value = select(positions < valid.to(INT32), last, state.value)
        with when(start > 0):
            total.value = fold.merge(total.value, sealed(state.value))
        with when(start == 0):
            total.value = sealed(state.value)
    return total.value


@grid.task
def _task(
    plan: None,
    arguments: Arguments,
    block: Lanes,
    worker: Lanes,
    kind: type[Fold],
    dtypes: tuple[DType, DType, DType],
    walk: Walk,
) -> Lanes:
    (stored, element, wanted), (_, _, outer, count, inner, *settings) = dtypes, arguments
    source, result = Pointer.at(arguments.source, stored), Pointer.at(arguments.result, wanted)
    fold, infinite = kind(element, settings), Variable(constant(False, BOOL))
    width = min(target.register_bytes() // element.itemsize, _WIDEST)

    def store(state: State, at: Lanes, left: Lanes) -> None:
        value = fold.finish(state, count.to(FLOAT64))
        value = convert(value[-1] if isinstance(value, tuple) else value, wanted)
        (result + at).store_some(left, value)
        if value.is_float:
            infinite.value |= any_lane(isinf(value))

    def loaded(start: Pointer, left: Lanes, lanes: int) -> Lanes:
        return convert(start.load_some(left, lanes), element)

    if walk is Walk.ALONG:
        width = min(2 * width, _WIDEST)
        for row in steps(0, outer):

            def along(index: Lanes, row: Lanes = row) -> Lanes:
                return loaded(source + (row * count + index * width), count - index * width, width)

            state = _folded(fold, along, (count + (width - 1)) // width, count)
            store(fold.collapse(state), row, row.like(1))
    elif walk is Walk.ACROSS:
        for row in steps(0, outer):
            for column in steps(0, inner, width):
                top, left = source + (row * count * inner + column), inner - column

                def across(index: Lanes, top: Pointer = top, left: Lanes = left) -> Lanes:
                    return loaded(top + index * inner, left, width)

                store(_folded(fold, across, count), row * inner + column, left)
    else:
        for row in steps(0, outer, _GATHERED):
            starts = [source + at_most(row + k, outer - 1) * count for k in range(_GATHERED)]

            def gathered(index: Lanes, starts: list[Pointer] = starts) -> Lanes:
                return convert(concatenate([start[index] for start in starts]), element)

            store(_folded(fold, gathered, count), row, outer - row)
    return infinite.value.to(INT64)


@functools.cache
def _grid(kind: type[Fold], dtypes: tuple[DType, DType, DType], walk: Walk) -> grid.Grid:
    return grid.Grid(_task(kind, dtypes, walk).address, 1, _NANOSECONDS)


def grid_for(
    kind: type[Fold], dtypes: tuple[DType, DType, DType], count: int, inner: int
) -> grid.Grid:
    """For a fold of one pass, and no empty array. Its status says whether a result is infinite.

    `dtypes` are those of the source, of the fold's elements, and of its last result.
    """
    walk = Walk.ACROSS if inner > 1 else Walk.GATHER if count < kind.shortest_along else Walk.ALONG
    return _grid(kind, dtypes, walk)  # type: ignore[arg-type]
