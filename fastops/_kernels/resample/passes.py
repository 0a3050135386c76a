"""The kernels that resize one axis: (lines, inputs, inner) to (lines, outputs, inner).

Each output is a weighted sum of whole vectors, so nothing is gathered. Where `inner` is long, the
vectors lie along it. Otherwise they lie across lines, which are transposed on the way in and out.
Short filters can also take two axes at once. All kernels add the same terms in the same order.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.resample.taps import Taps
from fastops._kernels.resample.vectors import Square, add_product, widest
from fastops._simd.lang.flow import Variable, repeat_while, steps
from fastops._simd.lang.kernel import compile_kernel
from fastops._simd.lang.lanes import Lanes, at_least, at_most, clamp, concatenate, constant, shuffle
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Address, Int, read

MOST_UNROLLED_TAPS = 4
_TOGETHER = 4  # sums in flight, to hide the latency of each
_AHEAD = 256  # bytes to prefetch in each line


class Pass(NamedTuple):
    """One axis of one block. Origins and steps are in bytes."""

    kernel: Int
    lines: Int  # in each plane
    first: Int  # output
    stop: Int
    inner: Int
    source_origin: Int  # where input 0 is, or would be
    source_step: Int  # between lines
    target_origin: Int
    target_step: Int
    taps: Int
    offsets: Address  # each tap's offset in a line, or in the ring
    weights: Address
    spans: Address
    fraction_bits: Int
    ring_mask: Int


class Buffers(NamedTuple):
    source: Int
    target: Int
    planes: Int
    ring: Int


class Form(NamedTuple):
    """What a kernel is compiled for."""

    source: DType
    target: DType
    taps: int  # 0 if there are too many to unroll
    picks: bool  # the one tap has no weight
    paired_channels: int = 0  # of uint8 pixels whose taps are `Taps.paired`

    @property
    def compute(self) -> DType:
        if self.source in dt.FLOATING:
            return dt.compute_dtype(self.source)
        return dt.INT64 if self.source.itemsize == 8 else dt.INT32


def columns_taken(form: Form) -> int:
    """How many enter the ring at once. Bytes are transposed four to a lane, which is two pairs."""
    side = widest(form.compute)
    if form.paired_channels:
        return 2 * side - 2 * side % math.lcm(form.paired_channels, 2)
    return side * (4 if form.source == dt.UINT8 else 1)


def _in_pairs(row: Lanes, channels: int) -> Lanes:
    """Pixels reordered so that bytes 0 and 2 of every four are a pair, as are 1 and 3."""
    order = []
    for byte in range(row.width):
        pixels, channel = divmod(byte // 4 * 2 + byte % 2, channels)
        order.append((2 * pixels + byte // 2 % 2) * channels + channel)
    return shuffle([min(at, row.width - 1) for at in order], row)


def _add_pairs(total: Lanes | None, values: Lanes, weights: Lanes) -> Lanes:
    """Each two adjacent products of int16, added: one instruction on x86."""
    products = values.to(dt.INT32) * weights.to(dt.INT32)
    sums = products[0::2] + products[1::2]
    return sums if total is None else total + sums


class _Job:
    """A kernel's arguments, and the arithmetic on them."""

    def __init__(self, form: Form, this_pass: Lanes, buffers: Lanes) -> None:
        self.form = form
        self.plan = plan = read(Pass, Pointer.at(this_pass, dt.INT64))
        self.buffers = read(Buffers, Pointer.at(buffers, dt.INT64))
        self.lines = plan.lines * self.buffers.planes
        self.taps = form.taps or plan.taps
        self.is_fixed_point = form.source == dt.UINT8 and not form.picks

    def source(self, line: Lanes) -> Pointer:
        start = self.buffers.source + self.plan.source_origin
        return Pointer.at(start + line * self.plan.source_step, self.form.source)

    def target(self, line: Lanes) -> Pointer:
        start = self.buffers.target + self.plan.target_origin
        return Pointer.at(start + line * self.plan.target_step, self.form.target)

    def tap(self, output: Lanes, tap: Lanes | int, width: int) -> tuple[Lanes, Any]:
        """Its offset and its weight."""
        entry = output * self.taps + tap
        offset = Pointer.at(self.plan.offsets, dt.INT64)[entry]
        if self.form.picks:
            return offset, None
        if self.form.paired_channels:
            both = (Pointer.at(self.plan.weights, dt.INT16) + 2 * entry).load(2)
            return offset, shuffle([0, 1] * width, both)
        stored = dt.INT16 if self.is_fixed_point else self.form.compute
        weight = Pointer.at(self.plan.weights, stored)[entry]
        return offset, weight.spread(width).to(self.form.compute)

    def sums(self, terms: Callable[[Any], Sequence[tuple[Lanes, Lanes]]]) -> Sequence[Lanes]:
        """Several outputs, given each one's (values, weight) for a tap."""
        if self.form.picks:
            return [values for values, _ in terms(0)]

        accumulate = _add_pairs if self.form.paired_channels else add_product

        def add(totals: Sequence[Any], tap: Lanes | int) -> tuple[Lanes, ...]:
            return tuple(
                accumulate(total, values.to(weight.dtype), weight)
                for total, (values, weight) in zip(totals, terms(tap), strict=False)
            )

        totals = add([None] * _TOGETHER, 0)
        for tap in range(1, self.form.taps):
            totals = add(totals, tap)
        if not self.form.taps:
            running = Variable(totals)
            for later in steps(1, self.taps):
                running.value = add(running.value, later)
            totals = running.value
        return [clamp(self.rounded(x), 0, 255) for x in totals] if self.is_fixed_point else totals

    def rounded(self, total: Lanes) -> Lanes:
        """A fixed-point sum as an integer."""
        bits = self.plan.fraction_bits.to(dt.INT32)
        return (total + (1 << bits - 1)) >> bits


def _along_inner(form: Form, width: int, this_pass: Lanes, buffers: Lanes, _: Lanes) -> None:
    """`inner` is at least `width`. The last vector overlaps the one before."""
    job = _Job(form, this_pass, buffers)
    inner, together = job.plan.inner, 1 if form.taps or width == 1 else _TOGETHER

    def blend(source: Pointer, target: Pointer, output: Lanes) -> None:
        unrolled = [job.tap(output, tap, width) for tap in range(form.taps)]

        def terms(places: list[Lanes], tap: Any) -> list[tuple[Lanes, Lanes]]:
            offset, weight = unrolled[tap] if unrolled else job.tap(output, tap, width)
            return [((source.plus_bytes(offset) + at).load(width), weight) for at in places]

        for first in steps(0, inner, together * width):
            places = [at_most(first + k * width, inner - width) for k in range(together)]
            for at, total in zip(places, job.sums(functools.partial(terms, places)), strict=True):
                (target + at).store(total)

    for line in steps(0, job.lines):
        source, target = job.source(line), job.target(line)
        for output in steps(job.plan.first, job.plan.stop):
            blend(source, target + output * inner, output)


def _two_axes(
    form: Form, width: int, rows_first: bool, whole: bool, passes: Lanes, buffers: Lanes, _: Lanes
) -> None:
    """Two `Pass`es, of rows and of the pixels in them, with nothing stored between.

    A pixel is at least `width` elements, and exactly that if `whole`.
    """
    rows, cols = _Job(form, passes, buffers), _Job(form, passes + 8 * len(Pass._fields), buffers)
    inner = width if whole else cols.plan.inner

    def blend(source: Pointer, high: list[Any], wide: list[Any]) -> Lanes:
        (early, early_taps), (late, late_taps) = [(rows, high), (cols, wide)][:: 2 * rows_first - 1]

        def partial_sum(start: Pointer) -> Lanes:
            terms = [[(start.plus_bytes(at).load(width), weight)] for at, weight in early_taps]
            return early.sums(terms.__getitem__)[0]

        terms = [[(partial_sum(source.plus_bytes(at)), weight)] for at, weight in late_taps]
        return late.sums(terms.__getitem__)[0]

    for line in steps(0, rows.lines):
        for row in steps(rows.plan.first, rows.plan.stop):
            source, target = rows.source(line), rows.target(line) + row * cols.plan.stop * inner
            high = [rows.tap(row, tap, width) for tap in range(form.taps)]
            for col in steps(0, cols.plan.stop):
                wide = [cols.tap(col, tap, width) for tap in range(form.taps)]
                if not whole:
                    for at in steps(0, inner - width, width):
                        target[col * inner + at] = blend(source + at, high, wide)
                target[col * inner + (inner - width)] = blend(source + (inner - width), high, wide)


def _byte_pixels(channels: int, passes: Lanes, buffers: Lanes, _: Lanes) -> None:
    """`_two_axes` for uint8 with two taps, on several pixels at once, each in four lanes.

    One word holds both inputs of a pixel. The columns' tables are those of `word_tables`.
    No weight is negative, so no sum needs clamping.
    """
    form = Form(dt.UINT8, dt.UINT8, 2, False)
    rows, cols = _Job(form, passes, buffers), _Job(form, passes + 8 * len(Pass._fields), buffers)
    count, length = widest(dt.INT32) // 4, cols.plan.stop * channels
    offsets, shifts = (Pointer.at(x, dt.INT64) for x in (cols.plan.offsets, cols.plan.spans))
    lanes = list(itertools.product(range(count), range(4)))
    pairs = [8 * pixel + k % channels + tap for pixel, k in lanes for tap in (0, channels)]
    kept = [4 * pixel + k for pixel, k in lanes if k < channels]

    def along_row(source: Pointer, col: Lanes) -> Lanes:
        words = concatenate([source.plus_bytes(offsets[col + k]).load() for k in range(count)])
        values = shuffle(pairs, (words >> (shifts + col).load(count)).view(dt.UINT8))
        weights = (Pointer.at(cols.plan.weights, dt.INT32) + col).load(count)
        weights = shuffle([pixel for pixel, _ in lanes], weights).view(dt.INT16)
        return cols.rounded(_add_pairs(None, values.to(dt.INT16), weights))

    for line in steps(0, rows.lines):
        for row in steps(rows.plan.first, rows.plan.stop):
            source = Pointer(rows.source(line).ir, dt.INT64)
            upper, lower = (source.plus_bytes(rows.tap(row, tap, 1)[0]) for tap in range(2))
            for col in steps(0, cols.plan.stop, count):
                # Were these read outside the loop, LLVM would widen them there.
                weights = Pointer.at(rows.plan.weights, dt.INT32)[row].spread(4 * count)
                both = (along_row(upper, col) | along_row(lower, col) << 16).view(dt.INT16)
                pixels = rows.rounded(_add_pairs(None, both, weights.view(dt.INT16))).to(dt.UINT8)
                pixels = shuffle(kept + [0] * (4 * count - len(kept)), pixels)
                # Spare bytes spill over the next pixels, which are stored later.
                target = rows.target(line) + (row * length + col * channels)
                target.store_some(length - col * channels, pixels)


def word_tables(taps: Taps, inputs: int, channels: int) -> list[np.ndarray]:
    """For each output: the offset of a word, two weights, and the shift to the word's first input.

    No word reaches past the row. The tables are padded to whole vectors.
    """
    left = np.minimum(taps.indices[:, :1], inputs - 2)
    weights = np.zeros_like(taps.weights, order="C")
    np.add.at(weights, (np.arange(len(left))[:, None], taps.indices - left), taps.weights)
    offsets = np.minimum(left * channels, inputs * channels - 8)
    tables = offsets, weights, 8 * (left * channels - offsets)
    return [np.pad(x, [(0, widest(dt.INT32) // 4), (0, 0)]) for x in tables]


def _across_lines(form: Form, this_pass: Lanes, buffers: Lanes, _: Lanes) -> None:
    """`inner` is 1. Columns of a strip of lines pass through a ring, just ahead of their use."""
    job, side = _Job(form, this_pass, buffers), widest(form.compute)
    plan, ring = job.plan, Pointer.at(job.buffers.ring, form.compute)
    spans = Pointer.at(plan.spans, dt.INT64)
    arriving, leaving = Square(form.compute, side), Square(form.compute, side)
    end, together = spans[2 * plan.stop - 1], 1 if form.taps else min(_TOGETHER, side)

    taken, channels = columns_taken(form), form.paired_channels
    packed = 4 if form.source == dt.UINT8 else 1  # elements in a lane
    each = 2 if channels else 1  # elements in a column
    reach = at_most(each * end, plan.source_step // form.source.itemsize)

    def take_in(top: Lanes, lines: Lanes, column: Lanes) -> None:
        for line in steps(0, lines):
            start = job.source(top + line) + each * column
            start.plus_bytes(_AHEAD).prefetch()
            loaded = start.load_some(reach - each * column, packed * side)
            loaded = _in_pairs(loaded, channels) if channels else loaded
            arriving[line] = loaded if packed > 1 else loaded.to(form.compute)
        lanes, parts = arriving.columns(), packed // each
        for k in range(taken):
            values = lanes[k // parts] >> 8 * (k % parts) if k % parts else lanes[k // parts]
            ring[((column + k) & plan.ring_mask) * side] = values & 0xFF00FF if channels else values

    def terms(outputs: list[Lanes], tap: Any) -> list[tuple[Lanes, Lanes]]:
        slots = Pointer(ring.ir, dt.INT16) if channels else ring
        taps = [job.tap(output, tap, side) for output in outputs]
        return [(slots.plus_bytes(offset).load(each * side), weight) for offset, weight in taps]

    for top in steps(0, job.lines, side):
        lines, ready = at_most(job.lines - top, side), Variable(constant(0, dt.INT64))
        for first in steps(plan.first, plan.stop, side):
            count = at_most(plan.stop - first, side)
            ready.value = at_least(ready.value, spans[2 * first])
            needed = spans[2 * (first + count) - 1]
            with repeat_while(lambda: ready.value < needed):  # noqa: B023
                take_in(top, lines, ready.value)
                ready.value += taken
            for at in steps(0, count, together):
                outputs = [
                    first + at,
                    *(first + at_most(at + k, count - 1) for k in range(1, together)),
                ]
                for k, total in enumerate(job.sums(functools.partial(terms, outputs))):
                    leaving[at + k] = total
            leaving.transpose()
            for line in steps(0, lines):
                (job.target(top + line) + first).store_some(count, leaving[line])


@functools.cache
def along_inner(form: Form, width: int) -> int:
    return compile_kernel(functools.partial(_along_inner, form, width)).address


@functools.cache
def two_axes(form: Form, width: int, rows_first: bool, whole: bool) -> int:
    return compile_kernel(functools.partial(_two_axes, form, width, rows_first, whole)).address


@functools.cache
def byte_pixels(channels: int) -> int:
    return compile_kernel(functools.partial(_byte_pixels, channels)).address


@functools.cache
def across_lines(form: Form) -> int:
    return compile_kernel(functools.partial(_across_lines, form)).address
