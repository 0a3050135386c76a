"""The SIMD loops of a reduction: folding a tile into slots, and finishing slots into results.

A slot holds one output's state. Each component of the state has an array of its own, `spacing`
bytes after the one before.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Annotated, NamedTuple

from fastops._core.dtypes import FLOAT32, FLOAT64, INT32, INT64, DType, compute_dtype, real_dtype
from fastops._core.intmath import power_of_two_from
from fastops._kernels.map.loops import Input, apply
from fastops._simd.folds.basic import Fold, State, Sum
from fastops._simd.lang import records, target, trace
from fastops._simd.lang.complex import Number
from fastops._simd.lang.convert import convert
from fastops._simd.lang.flow import Variable, choose, leaves, map_lanes, select, steps, when
from fastops._simd.lang.kernel import Kernel, compile_kernel
from fastops._simd.lang.lanes import Lanes, constant, lane_numbers, where
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Address, Int
from fastops._simd.tuning import TUNING

MAX_SETTINGS = 4
_AHEAD = 2048  # bytes to prefetch along a run
_WIDEST = 32  # lanes
_LONG_RUN = 256  # elements
_SHORT_ROW = 1024  # bytes
_SHORT_ROWS_AHEAD = 24


class Tile(NamedTuple):
    """A loop's first argument. The next two point to the operands' addresses and row steps."""

    slots: Address
    spacing: Int
    outputs: Int
    length: Int  # elements for each output: in this tile, or when finishing, in all
    earlier: Int  # states that each slot has already: 0 or 1, or when finishing, the splits
    split_bytes: Int
    first_slot: Int  # when finishing
    first_index: Int
    index_step: Int
    settings: Annotated[Address, FLOAT64]


@dataclasses.dataclass(frozen=True)
class Recipe:
    """What is compiled. The formula, if any, makes an element from the inputs and the settings."""

    fold: type[Fold]
    formula: Callable[..., Number] | None
    inputs: tuple[Input, ...]
    bundle: int = 1  # outputs whose elements interleave, and which the task counts as one


class _Tracer:
    def __init__(self, recipe: Recipe, tile: Lanes) -> None:
        self.recipe = recipe
        self.tile = records.read(Tile, Pointer.at(tile, INT64))
        self.outputs = self.tile.outputs
        if recipe.bundle > 1:
            self.outputs *= recipe.bundle
        self.settings = [self.tile.settings[index] for index in range(MAX_SETTINGS)]
        zeros = [convert(constant(0, INT32), x.stored.newbyteorder("=")) for x in recipe.inputs]
        self.sample = self.element(zeros)
        self.fold = recipe.fold(self.sample.dtype, self.settings)
        self.fold.is_all_the_work = not recipe.formula and recipe.inputs[0].stored.itemsize >= 4

    def element(self, values: list[Number]) -> Number:
        formula = self.recipe.formula
        make = functools.partial(formula, settings=self.settings) if formula else lambda x: x
        return apply(make, self.recipe.inputs, values)

    def rows(self, addresses: Lanes, row_steps: Lanes) -> Callable[[Lanes | int], list[Pointer]]:
        corners, gaps = Pointer.at(addresses, INT64), Pointer.at(row_steps, INT64)
        views = [
            (Pointer.at(corners[k], x.stored), gaps[k]) for k, x in enumerate(self.recipe.inputs)
        ]
        return lambda row: [corner.plus_bytes(gap * row) for corner, gap in views]

    def read_along(self, starts: list[Pointer], index: Lanes, width: int) -> Number:
        for start in starts:
            (start + index).plus_bytes(_AHEAD).prefetch(width)
        return self.element([(start + index).load(width) for start in starts])

    def sealed(self, state: State) -> State:
        first, step = self.tile.first_index, self.tile.index_step
        return self.fold.seal(state, lambda position: first + position.to(INT64) * step)

    def empty(self, width: int) -> State:
        return self.sealed(self.fold.start(self.sample.spread(width)))

    def slots(self, like: State, slot: Lanes, split: Lanes | int = 0) -> Iterator[Pointer]:
        start = self.tile.slots + self.tile.split_bytes * split
        for number, component in enumerate(leaves(like)):
            yield Pointer.at(start + self.tile.spacing * number, component.dtype) + slot

    def load(
        self, like: State, slot: Lanes, split: Lanes | int = 0, first: Lanes | int = 0
    ) -> State:
        pointers, left = self.slots(like, first + slot, split), self.outputs - slot
        return map_lanes(lambda x: next(pointers).load_some(left, x.width), like)

    def deposit(self, state: State, slot: Lanes) -> None:
        later = self.tile.earlier > 0
        merged = choose(
            later, lambda: self.fold.merge(self.load(state, slot), state), lambda: state
        )
        self.store(merged, slot)

    def store(self, state: State, slot: Lanes) -> None:
        """Slots are padded to whole vectors."""
        for pointer, component in zip(self.slots(state, slot), leaves(state), strict=True):
            pointer.store(component)


def _passes(fold: Fold, state: Variable) -> Iterator[None]:
    yield
    if (again := fold.restart(state.value)) is not None:
        state.value = again
        yield


def _fold_along(recipe: Recipe, width: int, tile: Lanes, addresses: Lanes, gaps: Lanes) -> None:
    """Each row of the tile is a contiguous run for one output."""
    tracer = _Tracer(recipe, tile)
    fold, row_at, length = tracer.fold, tracer.rows(addresses, gaps), tracer.tile.length
    numbers, whole = lane_numbers(INT32, width), length & -width
    for row in steps(0, tracer.tile.outputs):
        starts = row_at(row)
        first = tracer.element([start.load_some(length, width) for start in starts])
        state = Variable(fold.start(first))
        for _ in _passes(fold, state):
            done = _fold_bulk(tracer, state, starts, width)
            positions = Variable(numbers + done.to(INT32))
            for index in steps(done, whole, width):
                x = tracer.read_along(starts, index, width)
                state.value = fold.step(state.value, x, positions.value)
                positions.value += width
            with when(whole < length):
                left = length - whole
                x = tracer.element([(start + whole).load_some(left, width) for start in starts])
                stepped = fold.step(state.value, x, positions.value)
                state.value = select(positions.value < length.to(INT32), stepped, state.value)
        tracer.deposit(fold.collapse(tracer.sealed(state.value)), row)


def _fold_bulk(tracer: _Tracer, state: Variable, starts: list[Pointer], width: int) -> Lanes:
    """Take most of a long float32 sum in twice the lanes, and return how much that was.

    Its state leaves registers free, and narrow vectors would wait for their own additions.
    """
    fold, length = tracer.fold, tracer.tile.length
    if not (isinstance(fold, Sum) and fold.dtype == FLOAT32 and 2 * width <= _WIDEST):
        return length.like(0)
    bulk = where(length >= _LONG_RUN, length & -2 * width, 0)
    with when(bulk > 0):
        wide = Variable(fold.start(tracer.sample.spread(2 * width)))
        for index in steps(0, bulk, 2 * width):
            wide.value = fold.step(wide.value, tracer.read_along(starts, index, 2 * width), index)
        (sums,) = wide.value
        state.value = (sums[:width] + sums[width:],)
    return bulk


def _fold_across(recipe: Recipe, width: int, tile: Lanes, addresses: Lanes, gaps: Lanes) -> None:
    """Each row of the tile has one element for every output."""
    tracer = _Tracer(recipe, tile)
    fold, row_at, outputs = tracer.fold, tracer.rows(addresses, gaps), tracer.tile.outputs
    row_steps = [Pointer.at(gaps, INT64)[k] for k in range(len(recipe.inputs))]
    along = TUNING.bytes_ahead_across
    ahead = [where(abs(x) <= _SHORT_ROW, x * _SHORT_ROWS_AHEAD, along) for x in row_steps]
    for slot in steps(0, outputs, width):

        def element(row: Lanes | int, slot: Lanes = slot) -> Number:
            starts = [start + slot for start in row_at(row)]
            for start, distance in zip(starts, ahead, strict=True):
                start.plus_bytes(distance).prefetch(width)
            return tracer.element([start.load_some(outputs - slot, width) for start in starts])

        state = _folded_by_lane(fold, element, tracer.tile.length, width)
        tracer.deposit(tracer.sealed(state), slot)


def _fold_bundles(recipe: Recipe, tile: Lanes, addresses: Lanes, gaps: Lanes) -> None:
    """Each row of the tile has all elements of a bundle, whose outputs have a lane each."""
    tracer = _Tracer(recipe, tile)
    fold, row_at = tracer.fold, tracer.rows(addresses, gaps)
    count, width = constant(recipe.bundle, INT64), power_of_two_from(recipe.bundle)
    for row in steps(0, tracer.tile.outputs):

        def element(index: Lanes | int, row: Lanes = row) -> Number:
            starts = [start + count * index for start in row_at(row)]
            for start in starts:
                start.plus_bytes(_AHEAD).prefetch(recipe.bundle)
            return tracer.element([start.load_some(count, width) for start in starts])

        state = _folded_by_lane(fold, element, tracer.tile.length, width)
        tracer.store(tracer.sealed(state), row * count)


def _folded_by_lane(
    fold: Fold, element: Callable[[Lanes | int], Number], length: Lanes, width: int
) -> State:
    state = Variable(fold.start(element(0)))
    for _ in _passes(fold, state):
        for index in steps(0, length):
            state.value = fold.step(state.value, element(index), index.to(INT32).spread(width))
    return state.value


def _width(recipe: Recipe, registers: int) -> int:
    dtypes = [dtype for x in recipe.inputs for dtype in (x.stored.newbyteorder("="), x.rounded)]
    widest = max(real_dtype(compute_dtype(dtype)).itemsize for dtype in dtypes)
    registers = 1 if any(dtype.kind == "c" for dtype in dtypes) else registers
    return min(registers * target.register_bytes() // widest, _WIDEST)


class FoldLoop(NamedTuple):
    address: int
    nanoseconds: float  # per element


@functools.cache
def fold_loop(recipe: Recipe, along: bool) -> FoldLoop:
    if recipe.bundle > 1:
        width, body = recipe.bundle, functools.partial(_fold_bundles, recipe)
    else:
        width = _width(recipe, 2)
        body = functools.partial(_fold_along if along else _fold_across, recipe, width)
    kernel = compile_kernel(body)
    return FoldLoop(kernel.address, _nanoseconds(kernel, recipe, width))


def _nanoseconds(kernel: Kernel, recipe: Recipe, width: int) -> float:
    """The kernel's count includes the code around the inner loop, which is most of it."""
    return 0.05 * kernel.cost / width + 0.015 * sum(x.stored.itemsize for x in recipe.inputs)


class FinishLoop(NamedTuple):
    address: int
    components: int  # of the state


@functools.cache
def finish_loop(recipe: Recipe, results: tuple[tuple[DType, DType] | None, ...]) -> FinishLoop:
    """For each of the fold's results: its dtype and the one to store it as, or None to drop it."""
    width = _width(recipe, 1)

    def finish(tile: Lanes, addresses: Lanes, _: Lanes) -> None:
        tracer = _Tracer(recipe, tile)
        empty, splits, outputs = tracer.empty(width), tracer.tile.earlier, tracer.outputs
        first = tracer.tile.first_slot
        trace.report(len(leaves(empty)))
        for slot in steps(0, outputs, width):
            state = Variable(empty)
            with when(splits > 0, likely=True):
                state.value = tracer.load(empty, slot, 0, first)
            for split in steps(1, splits):
                later = tracer.load(empty, slot, split, first)
                state.value = tracer.fold.merge(state.value, later)
            values = tracer.fold.finish(state.value, tracer.tile.length.to(FLOAT64))
            values = values if isinstance(values, tuple) else (values,)
            wanted = [
                (value, dtypes) for value, dtypes in zip(values, results, strict=False) if dtypes
            ]
            for number, (value, (result, stored)) in enumerate(wanted):
                output = Pointer.at(Pointer.at(addresses, INT64)[number], stored) + slot
                output.store_some(outputs - slot, convert(value, result).spread(width))

    kernel = compile_kernel(finish)
    return FinishLoop(kernel.address, kernel.facts)
