"""The SIMD loops of a scan: scanning a tile, totalling one, and merging totals.

A line is the elements of one scan, and its state lives in a slot. Each component of the state has
an array of slots, `spacing` bytes after the one before and padded to whole vectors.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, NamedTuple

from fastops._core.dtypes import COMPLEX, FLOAT32, FLOAT64, HALF, INT32, INT64, DType
from fastops._kernels.common.strided_copy import transposed
from fastops._kernels.map.loops import Input, apply
from fastops._simd.folds.basic import State
from fastops._simd.folds.scans import Scan
from fastops._simd.lang import records, target, trace
from fastops._simd.lang.complex import Number
from fastops._simd.lang.convert import convert
from fastops._simd.lang.flow import Variable, choose, leaves, map_lanes, select, steps
from fastops._simd.lang.kernel import compile_kernel
from fastops._simd.lang.lanes import (
    Lanes,
    any_lane,
    at_most,
    concatenate,
    constant,
    isfinite,
    lane_numbers,
    shuffle,
    where,
)
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Address, Int

MAX_OPERANDS = 3
WIDEST = 32  # elements that a loop takes at once, on any CPU
BAND = 4  # rows
SQUARE = 8  # lines and elements


class Tile(NamedTuple):
    """A loop's first argument. The next two point to the operands' addresses and row steps."""

    before: Address  # the slots that the lines go on from, or null at their start
    after: Address
    spacing: Int
    lines: Int
    length: Int
    first_index: Int
    aheads: Annotated[Int, MAX_OPERANDS]  # bytes from what each operand uses to what it prefetches


@dataclasses.dataclass(frozen=True)
class Recipe:
    """What is compiled."""

    scan: type[Scan]
    input: Input
    outputs: tuple[tuple[DType, DType], ...]  # each result's dtype, and the one to store it as
    bundle: int = 1  # lines that interleave, and count as one
    in_squares: bool = False  # whether contiguous lines are transposed in registers


class _Tracer:
    def __init__(self, recipe: Recipe, tile: Lanes) -> None:
        self.recipe = recipe
        self.tile = records.read(Tile, Pointer.at(tile, INT64))
        self.aheads = [self.tile.aheads[k] for k in range(MAX_OPERANDS)]
        self.sample = convert(constant(0, INT32), recipe.input.rounded)
        self.scan = recipe.scan(self.sample.dtype)
        self.register = target.register_bytes() // 8  # in lanes of a state
        self.grain = 1 if self.sample.dtype in COMPLEX else 4  # registers to work on at once
        self.needs_order = Variable(constant(0, INT64))

    def rows(self, addresses: Lanes, row_steps: Lanes) -> Callable[[Lanes], list[Pointer]]:
        """From a row's number to its start in the input and in each output."""
        corners, gaps = Pointer.at(addresses, INT64), Pointer.at(row_steps, INT64)
        dtypes = [self.recipe.input.stored, *(stored for _, stored in self.recipe.outputs)]
        views = [(Pointer.at(corners[k], dtype), gaps[k]) for k, dtype in enumerate(dtypes)]
        return lambda row: [corner.plus_bytes(gap * row) for corner, gap in views]

    def prefetch(self, operands: Sequence[Pointer], count: int) -> None:
        for operand, ahead in zip(operands, self.aheads, strict=False):
            operand.plus_bytes(ahead).prefetch(count)

    def element(self, loaded: Number) -> Number:
        return apply(lambda x: x, [self.recipe.input], [loaded])

    def empty(self, width: int) -> State:
        return self.scan.start(self.sample.spread(width))

    def _slots(self, address: Lanes, like: State, line: Lanes) -> Iterator[Pointer]:
        for number, component in enumerate(leaves(like)):
            yield Pointer.at(address + self.tile.spacing * number, component.dtype) + line

    def load(self, address: Lanes, line: Lanes, width: int) -> State:
        """A null address stands for empty states."""
        empty = self.empty(width)
        slots = self._slots(address, empty, line)
        return choose(
            address != 0, lambda: map_lanes(lambda _: next(slots).load(width), empty), lambda: empty
        )

    def load_before(self, line: Lanes) -> State:
        return self.load(self.tile.before, line, 1)

    def spread(self, state: State) -> State:
        return map_lanes(lambda x: x.spread(self.register), state)

    def watch(self, x: Number) -> None:
        """In a loop that only totals, note whether an element must be taken in order."""
        if self.scan.minds_order and not self.recipe.outputs:
            self.needs_order.value |= any_lane(self.scan.needs_order(x)).to(INT64)

    def keep(self, state: State, line: Lanes) -> None:
        slots = self._slots(self.tile.after, state, line)
        for slot, component in zip(slots, leaves(self.scan.settle(state)), strict=True):
            slot.store(component)

    def results(self, state: State) -> tuple[Number, ...]:
        values = self.scan.finish(state, constant(0, FLOAT64))
        values = values if isinstance(values, tuple) else (values,)
        return tuple(
            _for_half(value) if result in HALF and stored == result else convert(value, result)
            for value, (result, stored) in zip(values, self.recipe.outputs, strict=False)
        )


def _for_half(x: Lanes) -> Lanes:
    """As float32 with a sticky last bit, so that storing it as a half type is the one rounding."""
    if x.dtype != FLOAT64:
        return x
    dropped = (1 << 29) - 1
    return ((x.bits | (x.bits & dropped) + dropped) & ~dropped).view(FLOAT64).to(FLOAT32)


def _scan_along(recipe: Recipe, tile: Lanes, addresses: Lanes, row_steps: Lanes) -> None:
    """Each row of the tile is a contiguous stretch of one line."""
    tracer = _Tracer(recipe, tile)
    row_at = tracer.rows(addresses, row_steps)
    for line in steps(0, tracer.tile.lines):
        row, carry = row_at(line), Variable(tracer.spread(tracer.load_before(line)))
        for index in steps(0, tracer.tile.length, tracer.register * tracer.grain):
            carry.value = _take_vector(tracer, row, carry.value, index)
        tracer.keep(_first_lane(carry.value), line)


def _scan_along_singly(recipe: Recipe, tile: Lanes, addresses: Lanes, row_steps: Lanes) -> None:
    tracer = _Tracer(recipe, tile)
    row_at = tracer.rows(addresses, row_steps)
    for line in steps(0, tracer.tile.lines):
        state = tracer.load_before(line)
        tracer.keep(_take_singly(tracer, row_at(line), state, 0, tracer.tile.length), line)


def _take_vector(tracer: _Tracer, row: list[Pointer], carry: State, index: Lanes) -> State:
    """Write the results of the elements from `index`, and give the next carry."""
    (source, *outputs), scan, length = row, tracer.scan, tracer.tile.length
    width = tracer.register * tracer.grain
    tracer.prefetch([start + index for start in row], width)
    x = tracer.element((source + index).load_some(length - index, width))
    positions = lane_numbers(INT64, width) + (tracer.tile.first_index + index)
    states = _states_after(scan, carry, x, positions, tracer.grain)

    def regrouped() -> State:
        last = scan.settle(map_lanes(lambda x: x[x.width - 1].spread(x.width), states[-1]))
        results = map_lanes(_interleaved, *map(tracer.results, states))
        for output, result in zip(outputs, results, strict=True):
            (output + index).store_some(length - index, result)
        return last

    def in_order() -> State:
        stop = at_most(index + width, length)
        return tracer.spread(_take_singly(tracer, row, _first_lane(carry), index, stop))

    if not scan.minds_order:
        return regrouped()
    # This is cheaper than looking at the elements. Earlier states lead to the last but one.
    parts = [part for state in states[-2:] for part in leaves(state[0])]
    is_odd = any_lane(~isfinite(functools.reduce(Lanes.__add__, parts)))
    is_spoilt = choose(is_odd, lambda: any_lane(scan.needs_order(x)), lambda: is_odd, likely=False)
    return choose(is_spoilt, in_order, regrouped, likely=False)


def _take_singly(
    tracer: _Tracer, row: list[Pointer], before: State, start: Lanes | int, stop: Lanes
) -> State:
    (source, *outputs), state = row, Variable(before)
    for index in steps(start, stop):
        x, position = tracer.element(source[index]), tracer.tile.first_index + index
        state.value = tracer.scan.settle(tracer.scan.step(state.value, x, position))
        for output, result in zip(outputs, tracer.results(state.value), strict=True):
            output[index] = result
    return state.value


def _first_lane(state: State) -> State:
    return map_lanes(lambda x: x[0], state)


def _states_after(
    scan: Scan, carry: State, x: Number, positions: Lanes, grain: int
) -> Sequence[State]:
    def scanned() -> tuple[State, ...]:
        return tuple(_scan_vector(scan, carry, x, positions, grain))

    if (moved := scan.is_moved_by(_first_lane(carry), x)) is None:
        return scanned()
    return choose(any_lane(moved), scanned, lambda: (carry,) * grain)


def _scan_vector(scan: Scan, carry: State, x: Number, positions: Lanes, grain: int) -> list[State]:
    """The states after the first, second, ... of each `grain` neighbours in `x`.

    Each lane totals its neighbours, the totals are scanned across the lanes, and each goes over
    its neighbours again. That takes about half the merges of scanning every register by itself.
    """
    elements = [map_lanes(lambda v: v[k::grain], (x, positions)) for k in range(grain)]  # noqa: B023
    totals = scan.single(*elements[0])
    for element in elements[1:]:
        totals = scan.step(totals, *element)
    ends = scan.merge(carry, _scan_lanes(scan, scan.seal(totals, lambda index: index)))
    states = [map_lanes(_shifted, carry, ends)]
    for element in elements[:-1]:
        states.append(scan.step(states[-1], *element))
    return [*states[1:], ends]


def _scan_lanes(scan: Scan, state: State) -> State:
    """Sklansky's scan: in groups that double, the upper half takes in the total of the lower."""
    width = leaves(state)[0].width
    for half in (1 << level for level in range(width.bit_length() - 1)):
        ends = [lane & -2 * half | half - 1 for lane in range(width)]
        merged = scan.merge(map_lanes(functools.partial(shuffle, ends), state), state)
        state = select(lane_numbers(INT64, width) & half != 0, merged, state)
    return state


def _shifted(first: Lanes, rest: Lanes) -> Lanes:
    return shuffle(range(first.width - 1, 2 * first.width - 1), first, rest)


def _interleaved(*parts: Lanes) -> Lanes:
    width = parts[0].width
    order = [part * width + lane for lane in range(width) for part in range(len(parts))]
    return shuffle(order, concatenate(parts))


def _total_along(recipe: Recipe, tile: Lanes, addresses: Lanes, row_steps: Lanes) -> Lanes:
    """The length is a multiple of `WIDEST`."""
    tracer = _Tracer(recipe, tile)
    row_at = tracer.rows(addresses, row_steps)
    scan, width = tracer.scan, tracer.register * tracer.grain
    for line in steps(0, tracer.tile.lines):
        source, state = row_at(line)[0], Variable(tracer.empty(width))
        for index in steps(0, tracer.tile.length, width):
            tracer.prefetch([source + index], width)
            positions = lane_numbers(INT64, width) + (tracer.tile.first_index + index)
            x = tracer.element((source + index).load(width))
            tracer.watch(x)
            state.value = scan.settle(scan.step(state.value, x, positions))
        tracer.keep(scan.merge(tracer.load_before(line), scan.collapse(state.value)), line)
    return tracer.needs_order.value


def _scan_across(recipe: Recipe, tile: Lanes, addresses: Lanes, row_steps: Lanes) -> Lanes:
    """Each row of the tile has one element of every line. States stay in registers for a band."""
    tracer = _Tracer(recipe, tile)
    row_at = tracer.rows(addresses, row_steps)
    lines, length = tracer.tile.lines, tracer.tile.length
    width = tracer.register * min(tracer.grain, 2)
    for top in steps(0, length, BAND):
        before = where(top == 0, tracer.tile.before, tracer.tile.after)
        for line in steps(0, lines, width):
            state = Variable(tracer.load(before, line, width))
            for row in steps(top, at_most(top + BAND, length)):
                source, *outputs = (start + line for start in row_at(row))
                tracer.prefetch([source, *outputs], width)
                x = tracer.element(source.load_some(lines - line, width))
                tracer.watch(x)
                position = (tracer.tile.first_index + row).spread(width)
                state.value = tracer.scan.step(state.value, x, position)
                for output, result in zip(outputs, tracer.results(state.value), strict=True):
                    output.store_some(lines - line, result)
            tracer.keep(state.value, line)
    return tracer.needs_order.value


def _scan_squares(recipe: Recipe, tile: Lanes, addresses: Lanes, row_steps: Lanes) -> None:
    """Each row of the tile is a whole line. The last is repeated to fill a square."""
    tracer = _Tracer(recipe, tile)
    row_at, scan = tracer.rows(addresses, row_steps), tracer.scan
    lines, length = tracer.tile.lines, tracer.tile.length
    for top in steps(0, lines, SQUARE):
        rows = [row_at(at_most(top + row, lines - 1)) for row in range(SQUARE)]
        state = Variable(tracer.empty(SQUARE))
        for index in steps(0, length, SQUARE):
            loaded = [(source + index).load_some(length - index, SQUARE) for source, _ in rows]
            results: list[Lanes] = []
            for col, x in enumerate(transposed(loaded)):
                position = (index + col).spread(SQUARE)
                state.value = scan.step(state.value, tracer.element(x), position)
                results += tracer.results(state.value)
                if col % BAND == BAND - 1:
                    state.value = scan.settle(state.value)
            for (source, output), result in zip(rows, transposed(results), strict=True):
                for start in source, output:
                    (start + (index + SQUARE * length)).prefetch()
                (output + index).store_some(length - index, result)


def _scan_bundles(recipe: Recipe, tile: Lanes, addresses: Lanes, row_steps: Lanes) -> None:
    """Each row of the tile is a whole bundle, whose lines have a lane each."""
    tracer = _Tracer(recipe, tile)
    row_at = tracer.rows(addresses, row_steps)
    count, width = constant(recipe.bundle, INT64), 1 << (recipe.bundle - 1).bit_length()
    for bundle in steps(0, tracer.tile.lines):
        starts, state = row_at(bundle), Variable(tracer.empty(width))
        for index in steps(0, tracer.tile.length):
            source, *outputs = (start + index * count for start in starts)
            tracer.prefetch([source, *outputs], recipe.bundle)
            x = tracer.element(source.load_some(count, width))
            state.value = tracer.scan.settle(tracer.scan.step(state.value, x, index.spread(width)))
            for output, result in zip(outputs, tracer.results(state.value), strict=True):
                output.store_some(count, result)


def _merge(recipe: Recipe, tile: Lanes, totals: Lanes, _: Lanes) -> None:
    tracer = _Tracer(recipe, tile)
    for line in steps(0, tracer.tile.lines, tracer.register):
        pair = (tracer.load(x, line, tracer.register) for x in (tracer.tile.before, totals))
        tracer.keep(tracer.scan.merge(*pair), line)


class ScanLoop(NamedTuple):
    address: int
    nanoseconds: float  # per element
    components: int  # of the state


@functools.cache
def scan_loop(recipe: Recipe, along: bool) -> ScanLoop:
    """`loop(tile, addresses, row steps)` writes the results and moves the slots on."""

    def loop(tile: Lanes, addresses: Lanes, row_steps: Lanes) -> None:
        tracer = _Tracer(recipe, tile)
        trace.report(len(leaves(tracer.empty(1))))
        by_line = _scan_along_singly if tracer.scan.prefers_scalars else _scan_along
        by_line = _scan_squares if recipe.in_squares else by_line
        body = _scan_bundles if recipe.bundle > 1 else by_line if along else _scan_across
        body(recipe, tile, addresses, row_steps)

    kernel = compile_kernel(loop)
    moved = recipe.input.stored.itemsize + sum(stored.itemsize for _, stored in recipe.outputs)
    nanoseconds = 0.3 * kernel.cost / target.register_bytes() + 0.015 * moved
    return ScanLoop(kernel.address, nanoseconds, kernel.facts)


class SplitLoops(NamedTuple):
    """The addresses of loops that move the slots on and write no results."""

    total: int = 0  # returns whether some element `needs_order`, which makes its total useless
    step: int = 0  # takes the elements in order
    merge: int = 0  # `merge(tile, totals)`


@functools.cache
def split_loops(recipe: Recipe, along: bool) -> SplitLoops:
    recipe = dataclasses.replace(recipe, outputs=())
    bodies: list[Any] = [_total_along, _scan_along_singly] if along else [_scan_across] * 2
    return SplitLoops(
        *(compile_kernel(functools.partial(body, recipe)).address for body in (*bodies, _merge))
    )
