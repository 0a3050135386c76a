"""The native stages that a transform is put together from, and the task that runs them.

A group of `width` signals is transformed at once, each in its own lane of a buffer. So the
arithmetic needs no shuffles, and no signal affects another. The buffer is a row of *cells*, one
vector each. A *point* is two cells, its real and imaginary parts; two samples of a real signal
thus make one point with no work.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, NamedTuple

from fastops._core.dtypes import COMPLEX, INT32, INT64, DType, real_dtype
from fastops._kernels.common.lookahead import prefetch_far
from fastops._kernels.common.strided_copy import transposed
from fastops._kernels.fft.butterflies import (
    add_multiple,
    butterfly,
    plus_and_minus_i,
    rotated,
    tangled,
    untangled,
)
from fastops._plan import grid
from fastops._simd.lang.complex import Complex
from fastops._simd.lang.flow import Variable, choose, steps, when
from fastops._simd.lang.lanes import Lanes, at_most, constant, where
from fastops._simd.lang.memory import CACHE_LINE, Pointer
from fastops._simd.lang.records import Address, Int, Table, call, compile_for, layout_of, read

LARGEST_RADIX = 23
_SHARES = 4  # the settings of `_fetch`
_ROWS_AHEAD = 12  # to prefetch, where the hardware sees no pattern


class Group(NamedTuple):
    """The signals that a stage works on."""

    dtype: DType  # of a sample or a bin, for stages that load or store; else of a cell
    width: int
    buffer: Lanes
    source: Lanes
    target: Lanes
    signals: Lanes  # at most `width`
    number: Lanes  # among the groups of its slab

    def cell(self, index: Lanes | int) -> Pointer:
        return Pointer.at(self.buffer, real_dtype(self.dtype)) + index * self.width

    def get(self, point: Lanes | int) -> Complex:
        return Complex(*(self.cell(2 * point + part).load(self.width) for part in (0, 1)))

    def put(self, point: Lanes | int, value: Complex) -> None:
        for part, lanes in enumerate(value):
            self.cell(2 * point + part).store(lanes)

    def zeros(self) -> Lanes:
        return constant(0, real_dtype(self.dtype), self.width)

    def factor(self, table: Lanes, index: Lanes | int) -> Complex:
        """An entry of a table of complex numbers."""
        parts = Pointer.at(table, self.dtype) + 2 * index
        return Complex(parts[0], parts[1])

    def rows(self, start: Lanes, step: Lanes) -> list[Pointer]:
        """Where each lane's signal lies. Spare lanes repeat the last, loads and stores alike."""
        first = Pointer.at(start, self.dtype)
        lanes = (self.signals.like(lane) for lane in range(self.width))
        return [first.plus_bytes(at_most(lane, self.signals - 1) * step) for lane in lanes]


class Stage(NamedTuple):
    kernel: Int  # from `address_of`
    choice: Int  # among the kernel's variants
    start: Int  # of its cells in the buffer, in bytes
    settings: Annotated[Int, 9]  # its function's last arguments


class _Job(NamedTuple):
    """What a stage's kernel is told: a `Group`, and the address of its settings."""

    buffer: Int
    source: Int
    target: Int
    signals: Int
    number: Int
    choice: Int
    settings: Int


class Variant(NamedTuple):
    """`function(group, *fixed, *settings)`."""

    function: Callable[..., None]
    fixed: tuple[int, ...] = ()


@functools.cache
def address_of(variants: tuple[Variant, ...], dtype: DType, width: int) -> int:
    """A kernel for a `Stage`, which chooses one of the variants."""

    def body(job: _Job) -> None:
        group = Group(dtype, width, job.buffer, job.source, job.target, job.signals, job.number)
        for choice, (function, fixed) in enumerate(variants):
            count = _count_arguments(function) - 1 - len(fixed)
            with when(job.choice == choice):
                function(group, *fixed, *(Pointer.at(job.settings, INT64)[k] for k in range(count)))

    return compile_for(_Job, body)


def _count_arguments(stage: Callable[..., None]) -> int:
    parameters = inspect.signature(stage).parameters
    return len(parameters) + (_SHARES - 1) * ("shares" in parameters)


def lookup(table: Lanes, index: Lanes | int) -> Lanes:
    return Pointer.at(table, INT32)[index].to(INT64)


def load_rows(group: Group, step: Lanes, cells: Lanes) -> None:
    """From contiguous signals, `step` bytes apart. The last square overlaps the one before."""
    width, rows = group.width, group.rows(group.source, step)
    for first in steps(0, where(cells < width, 0, cells), width):
        first = at_most(first, cells - width)
        for cell, lanes in enumerate(transposed([(row + first).load(width) for row in rows])):
            group.cell(first + cell).store(lanes)
    with when(cells < width):
        for index in steps(0, cells):
            for lane, row in enumerate(rows):
                group.cell(index)[lane] = row[index]


def store_rows(group: Group, step: Lanes, cells: Lanes, order: Lanes, scale: Lanes) -> None:
    """The reverse of `load_rows`, from the cells that `order` lists."""
    width, rows = group.width, group.rows(group.target, step)
    factor = Pointer.at(scale, group.dtype)[0]
    for first in steps(0, where(cells < width, 0, cells), width):
        first = at_most(first, cells - width)
        square = [group.cell(lookup(order, first + cell)).load(width) for cell in range(width)]
        for row, lanes in zip(rows, transposed([x * factor for x in square]), strict=True):
            (row + first).store(lanes)
            (row + first).plus_bytes(2 * CACHE_LINE).prefetch()
    with when(cells < width):
        for index in steps(0, cells):
            cell = group.cell(lookup(order, index))
            for lane, row in enumerate(rows):
                row[index] = cell[lane] * factor


def load_columns(group: Group, step: Lanes, count: Lanes) -> None:
    """From signals that lie side by side, with their `count` elements `step` bytes apart."""
    for index in steps(0, count):
        row = Pointer.at(group.source + index * step, group.dtype)
        row.plus_bytes(_ROWS_AHEAD * step).prefetch(group.width + 1)
        value = row.load_some(group.signals, group.width)
        if group.dtype in COMPLEX:
            group.put(index, value)
        else:
            group.cell(index).store(value)


def store_columns(group: Group, step: Lanes, count: Lanes, order: Lanes, scale: Lanes) -> None:
    """The reverse of `load_columns`, from the cells that `order` lists."""
    factor = Pointer.at(scale, real_dtype(group.dtype))[0]

    def part(index: Lanes) -> Lanes:
        return group.cell(lookup(order, index)).load(group.width) * factor

    for index in steps(0, count):
        row = Pointer.at(group.target + index * step, group.dtype)
        row.plus_bytes(_ROWS_AHEAD * step).prefetch(group.width + 1)
        if group.dtype in COMPLEX:
            row.store_some(group.signals, Complex(part(2 * index), part(2 * index + 1)))
        else:
            row.store_some(group.signals, part(index))


def clear(group: Group, first: Lanes, stop: Lanes) -> None:
    for index in steps(first, stop):
        group.cell(index).store(group.zeros())


def pick(group: Group, to: Lanes, cells: Lanes, order: Lanes, signs: Lanes) -> None:
    """Copy the cells that `order` lists to cell `to` and on, each times its sign."""
    for index in steps(0, cells):
        lanes = group.cell(lookup(order, index)).load(group.width)
        group.cell(to + index).store(lanes * Pointer.at(signs, group.dtype)[index])


def weigh(group: Group, to: Lanes, points: Lanes, order: Lanes, weights: Lanes) -> None:
    """Copy the points that `order` lists to point `to` and on, each times its weight."""
    for index in steps(0, points):
        point = group.get(lookup(order, index))
        group.put(to + index, rotated(point, group.factor(weights, index)))


def twist(group: Group, points: Lanes, by_lane: Lanes, by_group: Lanes) -> None:
    """Turn each point of each signal by its own twiddle, given as the product of two."""
    lanes = group._replace(buffer=by_lane)
    for index in steps(0, points):
        twiddle = rotated(lanes.get(index), group.factor(by_group, group.number * points + index))
        group.put(index, rotated(group.get(index), twiddle))


def _fetch(
    group: Group, legs: int, butterflies: Lanes, shares: tuple[Lanes, ...], part: Lanes | int = 0
) -> None:
    """Spread over the arithmetic the wait for this group's target and the next one's source.

    `shares` has, for each of the two, the offset of this stage's part and the bytes per butterfly.
    A butterfly may fetch in several parts, of `legs` each.
    """
    size = legs * group.width * group.dtype.itemsize
    for start, offset, stride in ((group.source, *shares[:2]), (group.target, *shares[2:])):
        ahead = Pointer.at(start + offset + butterflies * stride + part * size, group.dtype)
        for line in range(0, size, CACHE_LINE):
            prefetch_far(ahead.plus_bytes(line))


def decimate(
    group: Group, radix: int, points: Lanes, span: Lanes, twiddles: Lanes, *shares: Lanes
) -> None:
    """Split each transform of `radix * span` points into `radix` of `span` points, in place."""
    for done in steps(0, points // radix, span):
        start = done * radix
        for offset in steps(0, span):
            _fetch(group, radix, done + offset, shares)
            places = [start + offset + span * leg for leg in range(radix)]
            first, *rest = butterfly([group.get(place) for place in places])
            group.put(places[0], first)
            for leg, value in enumerate(rest):
                twiddle = group.factor(twiddles, offset * (radix - 1) + leg)
                group.put(places[leg + 1], rotated(value, twiddle))


def finish(group: Group, radix: int, points: Lanes, *shares: Lanes) -> None:
    """The last `decimate`, whose twiddles are all 1."""
    for done in steps(0, points // radix):
        start = done * radix
        _fetch(group, radix, done, shares)
        for leg, value in enumerate(butterfly([group.get(start + leg) for leg in range(radix)])):
            group.put(start + leg, value)


def decimate_any(
    group: Group,
    radix: Lanes,
    turns: Lanes,
    points: Lanes,
    span: Lanes,
    twiddles: Lanes,
    *shares: Lanes,
) -> None:
    """`decimate` or `finish` for any odd radix, with the arithmetic of `butterfly` in loops.

    For each two bins k, and each leg j up to the middle, `turns` has exp(2 pi i j k / radix).
    """
    room = Pointer.on_stack(group.dtype, 2 * LARGEST_RADIX * group.width)
    held, half = group._replace(buffer=room.address), radix >> 1

    def transform(place: Lanes, offset: Lanes, number: Lanes) -> None:
        def put(leg: Lanes, value: Complex) -> None:
            def turned() -> Complex:
                return rotated(value, group.factor(twiddles, offset * (radix - 1) + leg - 1))

            group.put(place + span * leg, choose(span > 1, turned, lambda: value))

        first = group.get(place)
        total = Variable(first)
        for j in steps(0, half):
            _fetch(group, 2, number, shares, j)
            a, b = group.get(place + span * (j + 1)), group.get(place + span * (radix - 1 - j))
            held.put(2 * j, a + b)
            held.put(2 * j + 1, a - b)
            total.value = total.value + (a + b)
        group.put(place, total.value)
        for k in steps(0, half, 2):  # one bin alone would wait for its own sums
            bins = [(Variable(first), Variable(first.like(-0.0))) for _ in range(2)]
            for j in steps(0, half):
                for index, (even, odd) in enumerate(bins):
                    cosine, sine = group.factor(turns, k * half + 2 * j + index)
                    even.value = add_multiple(held.get(2 * j), cosine, even.value)
                    odd.value = add_multiple(held.get(2 * j + 1), sine, odd.value)
            for index, (even, odd) in enumerate(bins):
                with when(k + index < half):
                    high, low = plus_and_minus_i(even.value, odd.value)
                    put(k + (index + 1), low)
                    put(radix - k - (index + 1), high)

    for done in steps(0, points // radix, span):
        for offset in steps(0, span):
            transform(done * radix + offset, offset, done + offset)


def untangle(group: Group, points: Lanes, pairs: Lanes, twiddles: Lanes) -> None:
    """From the transform of a real signal's pairs of samples to its spectrum, in place.

    `pairs` has the points of bins k and -k.
    """
    real, imag = group.get(0)
    group.put(0, Complex(real + imag, group.zeros()))
    group.put(points, Complex(real - imag, group.zeros()))
    for pair in steps(0, points >> 1):
        low, high = lookup(pairs, 2 * pair), lookup(pairs, 2 * pair + 1)
        a, b = untangled(group.get(low), group.get(high), group.factor(twiddles, pair))
        group.put(high, b)
        group.put(low, a)


def tangle(group: Group, points: Lanes, twiddles: Lanes) -> None:
    """Twice the inverse of `untangle`, in natural order. The end bins count as real."""
    first, last = group.get(0).real, group.get(points).real
    group.put(0, Complex(first + last, first - last))
    for k in steps(1, (points >> 1) + 1):
        a, b = tangled(group.get(k), group.get(points - k), group.factor(twiddles, k))
        group.put(points - k, b)
        group.put(k, a)


class Walk(NamedTuple):
    """The task's plan. Signals are numbered by slab, then within a slab."""

    width: Int
    signals: Int  # in a slab
    groups: Int  # in all slabs
    groups_per_block: Int
    source_slab: Int  # this and the next three are steps in bytes
    source_signal: Int
    target_slab: Int
    target_signal: Int
    buffer_bytes: Int
    stage_count: Int
    stages: Table  # the words of each `Stage`


class Arguments(NamedTuple):
    source: Address
    target: Address
    buffers: Address  # one for each worker


@grid.task
def task(walk: Walk, arguments: Arguments, block: Lanes, worker: Lanes) -> None:
    """Runs the stages over a block's groups."""
    buffer = (arguments.buffers + worker * walk.buffer_bytes + (CACHE_LINE - 1)) & -CACHE_LINE
    groups_per_slab = (walk.signals + walk.width - 1) // walk.width
    first = block * walk.groups_per_block
    for index in steps(first, at_most(first + walk.groups_per_block, walk.groups)):
        slab, number = index // groups_per_slab, index % groups_per_slab
        signal = number * walk.width
        source = arguments.source + slab * walk.source_slab + signal * walk.source_signal
        target = arguments.target + slab * walk.target_slab + signal * walk.target_signal
        signals = at_most(walk.signals - signal, walk.width)
        for position in steps(0, walk.stage_count):
            stage = read(Stage, walk.stages.plus_bytes(position * layout_of(Stage).itemsize))
            start, settings = buffer + stage.start, stage.settings.address
            call(stage.kernel, _Job(start, source, target, signals, number, stage.choice, settings))
