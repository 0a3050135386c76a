"""The SIMD task of a loss that scores each sample over its classes.

A loss is a function of `Samples`. It is written once, and traced with vectors running either along
the classes of one sample or across several samples.

The classes of a few long samples are cut into pieces. If threads would idle, each pass of the loss
over the classes gets a launch, which keeps its results for every piece. Later launches merge those.
Otherwise a block takes its pieces in turn: the bits are the same, and its samples stay cached.
"""

import enum
import functools
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np

from fastops._core.dtypes import BOOL, FLOAT64, INT32, INT64, DType, compute_dtype
from fastops._plan import grid
from fastops._simd.folds import basic as folds
from fastops._simd.lang import target
from fastops._simd.lang.flow import Variable, choose, repeat_while, select, steps, when
from fastops._simd.lang.lanes import (
    Lanes,
    any_lane,
    at_most,
    concatenate,
    constant,
    lane_numbers,
    where,
)
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Address, Float, Int, Table

SCORES, TARGET, WEIGHT, LOSSES = range(OPERANDS := 4)
MOST_RESULTS = 3  # of one pass
_AHEAD_ACROSS = 256  # bytes to prefetch
_AHEAD_IN_PIECE = 2048


class Plan(NamedTuple):
    samples: Int
    per_block: Int
    classes: Int
    pieces: Int
    piece_length: Int
    class_steps: Annotated[Int, OPERANDS]
    line: Int  # the extent of the samples' first axis
    sample_steps: Annotated[Int, OPERANDS]  # along that axis
    sample_axes: Table  # an `axes.table`


class Arguments(NamedTuple):
    operands: Annotated[Address, OPERANDS]
    totals: Annotated[Address, FLOAT64]  # without LOSSES: each block's sums of losses and of shares
    partials: Annotated[Address, FLOAT64]  # by pass, result, piece and sample, if pieces are shared
    integer_setting: Int
    real_setting: Float


class TotalPlan(NamedTuple):
    blocks: Int
    averages: Int


class TotalArguments(NamedTuple):
    totals: Annotated[Address, FLOAT64]
    result: Address


class Spacing(enum.Enum):
    """How an operand's elements lie from one lane to the next."""

    SAME = enum.auto()
    DENSE = enum.auto()
    STRIDED = enum.auto()


class Operand(NamedTuple):
    stored: DType
    spacing: Spacing


class Outcome(NamedTuple):
    """For each sample. The mean is the sum of the losses over the sum of the shares."""

    loss: Lanes
    share: Lanes
    bad_target: Lanes


class Recipe(NamedTuple):
    """What is compiled. An absent operand is None: without LOSSES, the samples are summed."""

    loss: Callable[["Samples"], Outcome]
    operands: tuple[Operand | None, ...]
    result: DType
    along: bool
    class_dtype: DType  # holds any class's number
    is_cut: bool = False  # whether the classes are in pieces
    shares_pieces: bool = False  # whether each pass over them has a launch
    only_pass: int | None = None  # for a launch that makes one pass over them, and no losses

    @property
    def width(self) -> int:
        strided = any(x and x.spacing == Spacing.STRIDED for x in self.operands[: TARGET + 1])
        registers = 1 if strided else 2
        return registers * target.register_bytes() // compute_dtype(self.result).itemsize


class Classes(NamedTuple):
    """A vector's worth of (sample, class) pairs."""

    load: Callable[[int], Any]  # an operand's values
    number: Lanes


def _load(start: Pointer, spacing: Spacing, step: Lanes, left: Lanes | None, width: int) -> Any:
    """Lanes past the `left` elements that remain repeat the first."""
    if spacing == Spacing.SAME:
        return start.load().spread(width)
    if spacing == Spacing.DENSE:
        return start.load(width) if left is None else start.load_some(left, width)
    return concatenate([start.plus_bytes(x).load() for x in _lane_offsets(step, left, width)])


def _lane_offsets(step: Lanes, left: Lanes | None, width: int) -> list[Lanes]:
    offsets = [step * lane for lane in range(width)]
    return offsets if left is None else [where(left > k, x, 0) for k, x in enumerate(offsets)]


class Place(NamedTuple):
    sample: Lanes
    piece: Lanes


class Samples:
    """`width` samples, of which the first `left` exist."""

    def __init__(
        self,
        recipe: Recipe,
        plan: Plan,
        arguments: Arguments,
        corners: list[Lanes],
        left: Lanes,
        place: Place,
    ) -> None:
        self.dtype = compute_dtype(recipe.result)
        self.width = 1 if recipe.along else recipe.width
        self.class_dtype = recipe.class_dtype
        self.classes = plan.classes
        self.weighted = recipe.operands[WEIGHT] is not None
        self.integer_setting = arguments.integer_setting
        self.real_setting = arguments.real_setting
        self._recipe, self._corners, self._left = recipe, corners, left
        self._plan, self._place, self._passes = plan, place, 0
        self._partials = arguments.partials + place.sample
        self._class_steps = [plan.class_steps[k] for k in range(OPERANDS)]
        self._sample_steps = [plan.sample_steps[k] for k in range(OPERANDS)]

    def _at(self, operand: int, number: Lanes | int) -> Pointer:
        address = self._corners[operand] + self._class_steps[operand] * number
        return Pointer.at(address, self._operand(operand).stored)

    def _operand(self, operand: int) -> Any:
        return self._recipe.operands[operand]

    def _computable(self, x: Lanes) -> Lanes:
        if x.is_float:
            return x.to(self.dtype)
        return (at_most(x, np.iinfo(INT64).max) if x.dtype == np.uint64 else x).to(INT64)

    def at_class(self, operand: int, number: Lanes | int = 0) -> Lanes:
        """Each sample's value for one class. Integers become int64."""
        spacing = Spacing.SAME if self._recipe.along else self._operand(operand).spacing
        start, step = self._at(operand, number), self._sample_steps[operand]
        return self._computable(_load(start, spacing, step, self._left, self.width))

    def pick(self, operand: int, numbers: Lanes) -> Lanes:
        """Each sample's value for a class of its own, which must exist if any does."""

        def gathered() -> Lanes:
            offsets = _lane_offsets(self._sample_steps[operand], self._left, self.width)
            starts = (self._at(operand, numbers[k]).plus_bytes(x) for k, x in enumerate(offsets))
            return self._computable(concatenate([start.load() for start in starts]))

        zero = constant(0, self.dtype, self.width)
        return choose(self.classes > 0, gathered, lambda: zero, likely=True)

    def run_of(self, operand: int, first: Lanes, left: Lanes | None) -> Lanes:
        """When vectors run along the classes: one vector of them."""
        spacing, step = self._operand(operand).spacing, self._class_steps[operand]
        values = _load(self._at(operand, first), spacing, step, left, self._recipe.width)
        return self._computable(values)

    @property
    def run_length(self) -> int:
        return self._recipe.width

    def make_pass(
        self, fold: folds.Fold, over: Callable[[Lanes, Lanes], list[Lanes]], count: int = 1
    ) -> list[Lanes]:
        """The `count` results of `over(start, stop)` on all classes. It finishes them by `fold`."""
        recipe, plan, number = self._recipe, self._plan, self._passes
        if not recipe.is_cut:
            return over(constant(0, INT64), self.classes)
        self._passes += 1

        def partial(result: int, piece: Lanes) -> Pointer:
            row = (number * MOST_RESULTS + result) * plan.pieces + piece
            return self._partials + row * plan.samples

        def computed(piece: Lanes) -> list[Lanes]:
            start = piece * plan.piece_length
            results = over(start, at_most(start + plan.piece_length, self.classes))
            return [x.to(FLOAT64) for x in results]

        def kept(piece: Lanes) -> list[Lanes]:
            return [partial(k, piece).load_some(self._left, self.width) for k in range(count)]

        if number == recipe.only_pass:
            for result, value in enumerate(computed(self._place.piece)):
                partial(result, self._place.piece).store_some(self._left, value)
        merger = folds.Sum(FLOAT64) if isinstance(fold, folds.Sum) else fold
        zero = constant(0, merger.dtype, self.width)
        if recipe.only_pass is not None and number >= recipe.only_pass:
            return [zero] * count  # for code whose outcome is dropped
        states = [Variable(merger.start(zero)) for _ in range(count)]
        for piece in steps(0, plan.pieces):
            values = kept(piece) if recipe.shares_pieces else computed(piece)
            for state, value in zip(states, values, strict=True):
                state.value = merger.step(state.value, value.to(merger.dtype), piece)
        return [merger.finish(state.value, plan.pieces) for state in states]  # type: ignore[misc]

    def fold(
        self,
        fold: folds.Fold,
        terms: Callable[[Classes], Sequence[Lanes]],
        count: int = 1,
        prefetches: bool = True,
    ) -> list[Lanes]:
        """Fold each of `count` terms over the classes. The costly pass should prefetch."""
        over = functools.partial(self._fold_between, fold, terms, count, prefetches)
        return self.make_pass(fold, over, count)

    def _fold_between(
        self,
        fold: folds.Fold,
        terms: Callable[[Classes], Sequence[Lanes]],
        count: int,
        prefetches: bool,
        start: Lanes,
        stop: Lanes,
    ) -> list[Lanes]:
        along, width = self._recipe.along, self._recipe.width
        states = [Variable(fold.start(constant(0, fold.dtype, width))) for _ in range(count)]

        def take(first: Lanes, left: Lanes | None = None) -> None:
            def load(operand: int) -> Lanes:
                if prefetches and self._operand(operand).spacing == Spacing.DENSE:
                    ahead = self._sample_steps[operand] if along else _AHEAD_ACROSS
                    if along and self._recipe.shares_pieces:
                        ahead = _AHEAD_IN_PIECE
                    self._at(operand, first).plus_bytes(ahead).prefetch(width)
                return self.run_of(operand, first, left) if along else self.at_class(operand, first)

            number = first.to(self.class_dtype).spread(width)
            number += lane_numbers(self.class_dtype, width) if along else 0
            for state, term in zip(states, terms(Classes(load, number)), strict=True):
                stepped = fold.step(state.value, term, number)
                if left is not None:
                    exists = lane_numbers(INT32, width) < left.to(INT32)
                    stepped = select(exists, stepped, state.value)
                state.value = stepped

        whole = stop & -width if along else stop
        for first in steps(start, whole, width if along else 1):
            take(first)
        if along:
            with when(whole < stop):
                take(whole, stop - whole)
        finals = [fold.collapse(state.value) if along else state.value for state in states]
        return [fold.finish(final, self.classes.to(FLOAT64)) for final in finals]  # type: ignore[misc]

    def store(self, losses: Lanes) -> None:
        start, step = self._at(LOSSES, 0), self._sample_steps[LOSSES]
        if self._recipe.along or self._operand(LOSSES).spacing != Spacing.STRIDED:
            return start.store_some(self._left, losses)
        buffer = Pointer.on_stack(FLOAT64, self.width)
        buffer.store(losses)
        for lane in steps(0, at_most(self._left, self.width)):
            start.plus_bytes(step * lane).store(buffer[lane])


def _locate(table: Any, operands: Any, sample: Lanes) -> list[Lanes]:
    """Each operand's address for the first class of this sample."""
    corners, rest = Variable(tuple(operands[k] for k in range(OPERANDS))), Variable(sample)
    for axis in steps(0, table[0]):
        row = table + (1 + axis * (1 + OPERANDS))
        index, rest.value = rest.value % row[0], rest.value // row[0]
        corners.value = tuple(x + index * row[1 + k] for k, x in enumerate(corners.value))
    return corners.value


@grid.task
def block_task(
    plan: Plan, arguments: Arguments, block: Lanes, worker: Lanes, recipe: Recipe
) -> Lanes:
    """The status says whether a target was out of range."""
    width, adder = 1 if recipe.along else recipe.width, folds.Sum(FLOAT64)
    totals = [Variable(adder.start(constant(0, FLOAT64, width))) for _ in range(2)]
    bad = Variable(constant(False, BOOL, width))
    line, sample_steps = plan.line, [plan.sample_steps[k] for k in range(OPERANDS)]
    piece = constant(0, INT64)
    if recipe.only_pass is not None:
        block, piece = block // plan.pieces, block % plan.pieces
    sample = Variable(block * plan.per_block)
    stop = at_most(sample.value + plan.per_block, plan.samples)
    with repeat_while(lambda: sample.value < stop, trips=1):
        starts = _locate(plan.sample_axes, arguments.operands, sample.value)
        length = at_most(line - sample.value % line, stop - sample.value)
        for index in steps(0, length, width):
            corners = [x + index * step for x, step in zip(starts, sample_steps, strict=True)]
            place = Place(sample.value + index, piece)
            samples = Samples(recipe, plan, arguments, corners, length - index, place)
            outcome = recipe.loss(samples)
            if recipe.only_pass is not None:
                continue
            bad.value |= outcome.bad_target
            if recipe.operands[LOSSES]:
                samples.store(outcome.loss)
                continue
            exists = lane_numbers(INT64, width) < length - index
            for total, term in zip(totals, outcome, strict=False):
                total.value = adder.step(total.value, where(exists, term.to(FLOAT64), 0), index)
        sample.value += length
    if not recipe.operands[LOSSES] and recipe.only_pass is None:
        pair = arguments.totals + 2 * block
        for k, total in enumerate(totals):
            pair[k] = adder.finish(adder.collapse(total.value), stop)
    return any_lane(bad.value).to(INT64)


@grid.task
def total_task(
    plan: TotalPlan, arguments: TotalArguments, block: Lanes, worker: Lanes, dtype: DType
) -> None:
    """Adds up the blocks."""
    adder = folds.Sum(FLOAT64)
    state = Variable(adder.start(constant(0, FLOAT64, 2)))
    for index in steps(0, plan.blocks):
        state.value = adder.step(state.value, (arguments.totals + 2 * index).load(2), index)
    sums: Any = adder.finish(state.value, plan.blocks)
    Pointer.at(arguments.result, dtype).store(where(plan.averages != 0, sums[0] / sums[1], sums[0]))
