"""The SIMD loops of a row op, traced from a program that makes a few passes over one row.

    def softmax(row, x):
        peak = row.fold(Max, x)
        weight = row.kept(lambda i: exp(x(i) - peak))
        scale = (1 / row.fold(Sum, weight)).to(peak.dtype)
        row.write(lambda i: weight(i) * scale)

Vectors run either along a row, and a fold then gives scalars, or across rows, and it gives vectors.
A tile is made of contiguous lines: its rows in the first case, its positions in the second.

A fused loop makes every pass over whole rows. For rows that come in pieces, each pass is a phase
with a loop of its own, which replays the program and finds the earlier folds' states in slots.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastops._core.dtypes import FLOAT64, HALF, INT32, INT64, DType, compute_dtype, real_dtype
from fastops._jit.pointers import struct
from fastops._kernels.map.loops import Input
from fastops._simd.folds.basic import Fold, State
from fastops._simd.lang import target, trace
from fastops._simd.lang.complex import Number
from fastops._simd.lang.convert import convert
from fastops._simd.lang.flow import Variable, choose, leaves, map_lanes, select, steps, when
from fastops._simd.lang.kernel import compile_kernel
from fastops._simd.lang.lanes import Lanes, at_least, at_most, constant, lane_numbers, where
from fastops._simd.lang.memory import CACHE_LINE, Pointer, finish_streaming

MAX_SETTINGS = 4
MAX_OPERANDS = 16
_AHEAD = 1024  # bytes to prefetch along a row
_AHEAD_ACROSS = 256  # less, since many lines are in flight
_SHORT_LINE = 512  # elements

# A loop's first argument. Its second holds the operands' addresses. Its third holds their line
# steps, and after MAX_OPERANDS words the addresses that the next moves will touch.
TILE = struct(
    rows=np.intp,
    length=np.intp,  # of the rows' pieces in this tile
    row_length=np.intp,
    settings=np.intp,  # the address of float64 values
    kept=np.intp,  # memory for `Row.kept`
    # For phases. States lie in an array for each component, `spacing` bytes after the one before.
    is_first=np.intp,  # whether this is the block's first piece
    slots=np.intp,  # the states of the earlier folds
    partial=np.intp,  # the states that this phase adds to
    splits=np.intp,  # how many blocks share these rows
    split_states=np.intp,
    split_bytes=np.intp,
    spacing=np.intp,
)


class Position(NamedTuple):
    """Where in the row an element is wanted. Programs only hand it on."""

    offset: Lanes
    available: Lanes | None  # elements in memory from here, if they may not fill a vector
    is_sample: bool = False


Element: TypeAlias = Callable[[Position], Number]
Program: TypeAlias = Callable[..., None]  # of a `Row`, and an `Element` or None for each input


class Output(NamedTuple):
    rounded: DType
    stored: DType

    def round(self, value: Number) -> Number:
        """Storing rounds too, so a half that is stored as itself is not rounded here."""
        is_stored_half = self.rounded in HALF and self.stored == self.rounded
        return value if is_stored_half else convert(value, self.rounded)


class Recipe(NamedTuple):
    """What is compiled. A uniform input is one that does not change along a line."""

    program: Program
    inputs: tuple[Input | None, ...]
    outputs: tuple[Output, ...]  # the rows, then any results with one value for each row
    along: bool = True
    fetched: tuple[int, ...] = ()  # the inputs worth prefetching, unlike a weight that rows share
    transposed: bool = False  # whether whole rows reach the loop through scratch, to lie across
    streams: bool = False  # whether the output bypasses the cache, along rows

    @property
    def width(self) -> int:
        dtypes = [compute_dtype(x.rounded) for x in self.inputs if x]
        registers = 1 if any(dtype.kind == "c" for dtype in dtypes) else 2
        widest = max(real_dtype(x).itemsize for x in dtypes)
        return registers * target.register_bytes() // max(widest, 4)  # integers may become floats


class _View(NamedTuple):
    address: Lanes
    corner: Pointer
    step: Lanes  # in bytes, between lines
    upcoming: Pointer


class _PhaseOver(Exception):
    """Ends the replay of a program."""


class Row:
    """What a program sees: any number of `fold`s, then one `write`.

    `length` and the `settings` are float64 scalars, and `dtype` is what the first input computes
    in. Any `Fold` will do that neither looks at positions nor relies on short runs.
    """

    def __init__(
        self, recipe: Recipe, phase: int | None, tile: dict[str, Lanes], row: Lanes, views: Any
    ) -> None:
        self.length = tile["row_length"].to(FLOAT64)
        self.settings = [Pointer.at(tile["settings"], FLOAT64)[k] for k in range(MAX_SETTINGS)]
        self._recipe, self._phase, self._tile, self._row = recipe, phase, tile, row
        self._views: list[_View] = views
        self._width, self._inputs = recipe.width, [x for x in recipe.inputs if x]
        self._output = len(self._inputs)  # its number among the operands
        self.dtype = compute_dtype(self._inputs[0].rounded)
        self.in_pieces = phase is not None  # if so, each pass reads the row from memory again
        self.folds = self.components = self.kept_bytes = 0  # so far
        self.written = False

    def fold(self, fold: type[Fold], element: Element) -> Any:
        """Fold the row's elements, and give what the fold finishes with."""
        sample = self._sample(element).spread(self._width)
        folder = fold(sample.dtype, self.settings)
        if self._phase is None or self._phase == self.folds:
            state = self._run_fold(folder, folder.start(sample), element)
            if self._phase is not None:
                self._deposit(folder, state)
                raise _PhaseOver
        else:
            state = self._recall(folder, self._sealed(folder, folder.start(sample)))
        self.folds += 1
        return folder.finish(state, self.length)

    def first(self, element: Element) -> Number:
        """The row's first element. Only for a row that is not `in_pieces`."""
        sample = self._sample(element)
        return map_lanes(lambda x: x[0], sample) if self._recipe.along else sample

    def kept(self, element: Element) -> Element:
        """The same element, remembered from the first pass that uses it if the row has room."""
        if self.in_pieces:
            return element
        sample = self._sample(element)
        length, width = self._tile["length"], self._width
        size = length + width if self._recipe.along else length * width
        memory = Pointer.at(self._tile["kept"] + size * self.kept_bytes, sample.dtype)
        self.kept_bytes += sample.dtype.itemsize
        passes: list[int] = []

        def remembered(at: Position) -> Number:
            if at.is_sample:
                return element(at)
            passes.append(self.folds)
            place = memory + (at.offset if self._recipe.along else at.offset * width)
            if self.folds > passes[0]:
                return place.load(width)
            place.store(value := element(at).spread(width))
            return value

        return remembered

    def write(self, element: Element, *per_row: Number) -> None:
        """Write the output row, and those of the row's own results that the call asks for."""
        output, *extras = self._recipe.outputs
        self.written = True

        def value(at: Position) -> Number:
            return output.round(element(at)).spread(self._width)

        if self._recipe.streams:
            self._stream_along(value)
        elif self._recipe.along:
            self._write_along(value)
        else:
            rows = self._tile["rows"] - self._row
            for at in self._positions(0, self._tile["length"], writes=True):
                self._place(self._output, at).store_some(rows, value(at))
        for operand, (extra, result) in enumerate(zip(extras, per_row, strict=False), 1):
            self._scatter(self._views[self._output + operand], extra.round(result))

    def _write_along(self, value: Element) -> None:
        """The last vector is computed first, since the others may overwrite part of its input."""
        last = self._last_position()
        last_value = value(last)
        for at in self._positions(0, last.offset, writes=True):
            self._place(self._output, at).store(value(at))
        self._place(self._output, last).store_some(self._tile["length"], last_value)

    def _stream_along(self, value: Element) -> None:
        """Whole cache lines bypass the cache. The row's two ends are stored as usual."""
        length, view = self._tile["length"], self._views[self._output]
        itemsize = view.corner.dtype.itemsize
        address = view.address + view.step * self._row
        head = at_most((-address & CACHE_LINE - 1) // itemsize, length)
        stop = head + ((length - head) & -max(self._width, CACHE_LINE // itemsize))
        is_aligned = (address & itemsize - 1) == 0
        for end in steps(0, 2):
            first, limit = where(end == 0, 0, stop), where(end == 0, head, length)
            for offset in steps(first, limit, self._width):
                at = Position(offset, length - offset)
                self._place(self._output, at).store_some(limit - offset, value(at))
        for at in self._positions(head, stop, writes=True):
            whole = constant(self._width, INT64)
            self._place(self._output, at).store_some(whole, value(at), is_aligned)

    def input(self, operand: int, at: Position) -> Number:
        stored, rounded, uniform = self._inputs[operand]
        place = self._place(operand, at)
        if uniform:
            value = place.load().spread(self._width)
        elif at.available is None:
            value = place.load(self._width)
        else:
            value = place.load_some(at.available, self._width)
        return value if stored == rounded else convert(value, rounded)

    def _place(self, operand: int, at: Position) -> Pointer:
        _, corner, step, _ = self._views[operand]
        line, offset = (self._row, at.offset) if self._recipe.along else (at.offset, self._row)
        is_uniform = operand < self._output and self._inputs[operand].uniform
        return corner.plus_bytes(step * line) + (0 if is_uniform else offset)

    def _sample(self, element: Element) -> Number:
        """The first vector, outside of any pass."""
        return element(self._first_position()._replace(is_sample=True))

    def _first_position(self) -> Position:
        available = self._tile["length"] if self._recipe.along else self._tile["rows"] - self._row
        return Position(constant(0, INT64), available)

    def _last_position(self) -> Position:
        """Along a row, the last vector overlaps the one before: partial loads are slow on AVX2."""
        length = self._tile["length"]
        return Position(at_least(length - self._width, 0), length)

    def _positions(self, start: Lanes | int, stop: Lanes, writes: bool) -> Iterator[Position]:
        along = self._recipe.along
        for offset in steps(start, stop, self._width if along else 1):
            at = Position(offset, None if along else self._first_position().available)
            for place in self._wanted_soon(at, writes):
                place.prefetch(self._width)
            yield at

    def _wanted_soon(self, at: Position, writes: bool) -> Iterator[Pointer]:
        """What to prefetch. The second pass finds its data in the cache, so it looks further on."""
        recipe, is_first = self._recipe, self.in_pieces or not self.folds
        inputs, output = recipe.fetched, () if recipe.streams else (self._output,)
        if not recipe.transposed:
            for operand in inputs * is_first + output * writes:
                yield self._place(operand, at).plus_bytes(self._distance_ahead(operand))
        if is_first or self.folds > 1:
            return
        if recipe.transposed:
            for view in (self._views[operand] for operand in inputs + output):
                yield view.upcoming + (self._row * self._tile["length"] + at.offset * self._width)
        elif recipe.along:
            yield from (self._place(x, at).plus_bytes(self._views[x].step) for x in inputs)
            yield from (self._place(x, at) for x in output if not writes)

    def _distance_ahead(self, operand: int) -> Lanes | int:
        """Across rows, short lines end too soon to look along them: look at the next piece."""
        if self._recipe.along:
            return _AHEAD
        piece = self._views[operand].step * self._tile["length"]
        return where(self._tile["rows"] < _SHORT_LINE, piece, _AHEAD_ACROSS)

    def _run_fold(self, fold: Fold, empty: State, element: Element) -> State:
        length, width, state = self._tile["length"], self._width, Variable(empty)
        numbers = lane_numbers(INT32, width)

        def stepped(at: Position) -> State:
            return fold.step(state.value, element(at).spread(width), numbers)

        whole = length & -width if self._recipe.along else length
        for at in self._positions(0, whole, writes=False):
            state.value = stepped(at)
        if self._recipe.along:
            with when(whole < length):
                last = self._last_position()
                first, end = ((x - last.offset).to(INT32) for x in (whole, length))
                is_new = (numbers >= first) & (numbers < end)
                state.value = select(is_new, stepped(last), state.value)
        return self._sealed(fold, state.value)

    def _sealed(self, fold: Fold, state: State) -> State:
        state = fold.seal(state, lambda position: position.to(INT64))
        return fold.collapse(state) if self._recipe.along else state

    def _slots(self, memory: Lanes, like: State) -> Iterator[Pointer]:
        """The places of this fold's components. They are padded to whole vectors."""
        for number, component in enumerate(leaves(like), self.components):
            yield Pointer.at(memory + self._tile["spacing"] * number, component.dtype) + self._row

    def _load_state(self, memory: Lanes, like: State) -> State:
        slots = self._slots(memory, like)
        return map_lanes(lambda x: next(slots).load(x.width), like)

    def _store_state(self, memory: Lanes, state: State) -> None:
        for slot, component in zip(self._slots(memory, state), leaves(state), strict=True):
            slot.store(component)

    def _deposit(self, fold: Fold, state: State) -> None:
        partial = self._tile["partial"]
        merged = choose(
            self._tile["is_first"] != 0,
            lambda: state,
            lambda: fold.merge(self._load_state(partial, state), state),
        )
        self._store_state(partial, merged)

    def _recall(self, fold: Fold, like: State) -> State:
        """An earlier phase's state. Each block merges the splits for itself, at its first piece."""
        tile = self._tile
        with when((tile["is_first"] != 0) & (tile["splits"] > 1), likely=False):
            merged = Variable(self._load_state(tile["split_states"], like))
            for split in steps(1, tile["splits"]):
                other = self._load_state(tile["split_states"] + split * tile["split_bytes"], like)
                merged.value = fold.merge(merged.value, other)
            self._store_state(tile["slots"], merged.value)
        state = self._load_state(tile["slots"], like)
        self.components += len(leaves(like))
        return state

    def _scatter(self, view: _View, value: Number) -> None:
        place = view.corner.plus_bytes(view.step * self._row)
        if self._recipe.along:
            return place.store(value)
        buffer = Pointer.on_stack(place.dtype, self._width)
        buffer.store(value.spread(self._width))
        for lane in steps(0, at_most(self._tile["rows"] - self._row, self._width)):
            place.plus_bytes(view.step * lane).store(buffer[lane])


class RowLoop(NamedTuple):
    address: int
    nanoseconds: float  # per element
    writes: bool
    components: int  # of the states that it recalls
    kept_bytes: int  # per element


def _trace(recipe: Recipe, phase: int | None, tile: Lanes, addresses: Lanes, gaps: Lanes) -> None:
    fields = {name: Pointer.at(tile, INT64)[k] for k, name in enumerate(TILE.names or ())}
    corners, line_steps = Pointer.at(addresses, INT64), Pointer.at(gaps, INT64)
    operands = [x.stored for x in (*recipe.inputs, *recipe.outputs) if x]
    views = []
    for k, stored in enumerate(operands):
        upcoming = Pointer.at(line_steps[MAX_OPERANDS + k], stored)
        views.append(_View(corners[k], Pointer.at(corners[k], stored), line_steps[k], upcoming))
    for first in steps(0, fields["rows"], 1 if recipe.along else recipe.width):
        row, numbers = Row(recipe, phase, fields, first, views), iter(range(len(views)))
        inputs = [x and functools.partial(row.input, next(numbers)) for x in recipe.inputs]
        with contextlib.suppress(_PhaseOver):
            recipe.program(row, *inputs)
    if recipe.streams and row.written:
        finish_streaming()
    trace.report((row.written, row.components, row.kept_bytes))


@functools.cache
def row_loop(recipe: Recipe, phase: int | None) -> RowLoop:
    """The loop for one phase, or with None the fused loop."""
    kernel = compile_kernel(functools.partial(_trace, recipe, phase))
    moved = sum(x.stored.itemsize for x in (*recipe.inputs, recipe.outputs[0]) if x)
    nanoseconds = 0.05 * kernel.cost / recipe.width + 0.015 * moved
    return RowLoop(kernel.address, nanoseconds, *kernel.facts)


@functools.cache
def phase_loops(recipe: Recipe) -> tuple[RowLoop, ...]:
    """A loop for each fold, and the one that writes."""
    loops = [row_loop(recipe, 0)]
    while not loops[-1].writes:
        loops.append(row_loop(recipe, len(loops)))
    return tuple(loops)
