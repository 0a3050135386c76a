"""Resizing one axis after another, a cache-sized block at a time.

A block is some whole planes, or a band of rows of one, where a row is a slice of the outermost axis
that changes. Its passes hand on their results through scratch memory.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Annotated, NamedTuple

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div, round_up
from fastops._kernels.copy.strided import contiguous, copy_into
from fastops._kernels.resample import passes
from fastops._kernels.resample.passes import Buffers, Form, Pass
from fastops._kernels.resample.taps import Filter, Scaling, Taps, changes_nothing, taps_for
from fastops._kernels.resample.vectors import widest
from fastops._plan import grid
from fastops._plan.refs import Ref, new
from fastops._plan.steps import step
from fastops._runtime import threads
from fastops._simd.lang.flow import Variable, steps
from fastops._simd.lang.kernel import call_kernel
from fastops._simd.lang.lanes import Lanes, at_most, where
from fastops._simd.lang.memory import CACHE_LINE, Pointer
from fastops._simd.lang.records import Address, Int, Table, read

_BLOCK_BYTES = 128 << 10
_ROWS_PER_SHARED_ROW = 6  # at least, since both of two bands resize the rows that they share
_SHORTEST_RUN = 8  # that is worth vectors of its own, if they are less than a register
_FEWEST_LINES = 3  # that are worth transposing
_MOST_INPUTS_PER_TAP = 4  # likewise: skipped inputs are transposed too
_LEAST_SHRINKING = 2  # inputs for each output, from which pixels of bytes take one pass
_MOST_TABLES = 9  # three for each axis


class _Plan(NamedTuple):
    planes: Int
    block_planes: Int
    bands: Int
    axes: Int
    calls: Int  # a kernel may take two axes
    source_plane_bytes: Int
    target_plane_bytes: Int
    stage_bytes: Int  # a worker has a stage for each pass but the last, and then the ring
    worker_bytes: Int
    passes: Table  # a `Pass` for each band and axis
    tables: Annotated[Address, _MOST_TABLES]  # which the passes point to; this keeps them alive


class _Arguments(NamedTuple):
    input: Address
    result: Address
    scratch: Address


@grid.task
def _task(plan: _Plan, arguments: _Arguments, block: Lanes, worker: Lanes) -> None:
    buffers = Pointer.on_stack(dt.INT64, len(Buffers._fields))
    plane, band = block // plan.bands * plan.block_planes, block % plan.bands
    scratch = arguments.scratch + worker * plan.worker_bytes
    source = Variable(arguments.input + plane * plan.source_plane_bytes)
    result = arguments.result + plane * plan.target_plane_bytes
    planes, last = at_most(plan.planes - plane, plan.block_planes), plan.calls - 1
    for number in steps(0, plan.calls):
        target = where(number == last, result, scratch + number * plan.stage_bytes)
        ring = scratch + last * plan.stage_bytes
        given = Buffers(source=source.value, target=target, planes=planes, ring=ring)
        for k, word in enumerate(given):
            buffers[k] = word
        this_pass = plan.passes + (band * plan.axes + number) * len(Pass._fields)
        call_kernel(read(Pass, this_pass).kernel, this_pass.address, buffers.address)
        source.value = target


def _unrolled(taps: Taps) -> int:
    count = taps.indices.shape[1]
    return count if count <= passes.MOST_UNROLLED_TAPS else 0


class _Axis:
    """The tables that resize `axis` of a plane of this shape. 0 `planes` bars transposing."""

    def __init__(
        self, shape: Sequence[int], axis: int, taps: Taps, form: Form, planes: int
    ) -> None:
        self.is_outermost, self.form, self.spans = axis == 0, form, taps.spans
        self.inputs, (self.outputs, self.taps) = shape[axis], taps.indices.shape
        self.inner, self.row_lines = math.prod(shape[axis + 1 :]), math.prod(shape[1:axis])
        self.width = widest(form.source if form.picks else form.compute, self.inner)
        lines, side = planes * math.prod(shape[:axis]), widest(form.compute)
        self.nanoseconds = lines * self.inner * self.outputs * (0.1 + 0.05 * self.taps)
        self.transposes = (
            self.inner < min(side, _SHORTEST_RUN)
            and lines >= _FEWEST_LINES
            and self.inputs <= _MOST_INPUTS_PER_TAP * self.taps * self.outputs
        )
        if self.transposes:
            self.nanoseconds += 0.2 * lines * self.inner * (self.inputs + self.outputs)
            if form.source == dt.UINT8 and not form.picks:
                taps = taps.paired()
                self.form = form = form._replace(taps=_unrolled(taps), paired_channels=self.inner)
            taps = taps.interleaved(self.inner)
            stops = np.concatenate([taps.spans[side:, 1], taps.spans[-1:, 1]])
            in_use = int((stops - taps.spans[: len(stops), 0]).max()) + passes.columns_taken(form)
            slots, pitch = 1 << in_use.bit_length(), side * form.compute.itemsize
            offsets, self.ring_bytes = (taps.indices & slots - 1) * pitch, slots * pitch
        else:
            self.nanoseconds += 1.5 * lines * self.outputs
            offsets = taps.indices * (self.inner * form.source.itemsize)
            slots = self.ring_bytes = 0
        self.tables = [np.ascontiguousarray(x) for x in (offsets, taps.weights, taps.spans)]
        self._fraction_bits, self._ring_mask = taps.fraction_bits, slots - 1
        self.source_step = self.inputs * self.inner * form.source.itemsize
        self.target_step = self.outputs * self.inner * form.target.itemsize

    @property
    def kernel(self) -> int:
        if self.transposes:
            return passes.across_lines(self.form)
        return passes.along_inner(self.form, self.width)

    @property
    def row_bytes(self) -> tuple[int, int]:
        """Before and after."""
        if self.is_outermost:
            return self.source_step // self.inputs, self.target_step // self.outputs
        return self.row_lines * self.source_step, self.row_lines * self.target_step

    def over(
        self, kernel: int, lines: int, first: int, stop: int, origins: tuple[int, int] = (0, 0)
    ) -> Pass:
        each, inner = (self.inner, 1) if self.transposes else (1, self.inner)
        offsets, weights, spans = self.tables
        return Pass(
            kernel=kernel,
            lines=lines,
            first=first * each,
            stop=stop * each,
            inner=inner,
            source_origin=origins[0],
            source_step=self.source_step,
            target_origin=origins[1],
            target_step=self.target_step,
            taps=offsets.shape[1],
            offsets=offsets,
            weights=weights,
            spans=spans,
            fraction_bits=self._fraction_bits,
            ring_mask=self._ring_mask,
        )


def _in_order(changes: dict[int, Scaling], filter: Filter, dtype: DType) -> dict[int, Taps]:
    """In the order that does least work on inner axes, and that keeps what is between small.

    uint8 is rounded after each pass, so it takes torch's order.
    """
    rounds = dtype == dt.UINT8 and not filter.picks
    early = [axis for axis, x in changes.items() if x.outputs < x.inputs and not rounds]
    order = early + [axis for axis in reversed(changes) if axis not in early]
    return {axis: taps_for(changes[axis], filter, dtype) for axis in order}


def _bands(axes: Sequence[_Axis], outermost: _Axis, planes: int) -> Iterator[tuple[int, int]]:
    """Ranges of output rows."""
    strip = max(widest(x.form.compute) if x.transposes else 1 for x in axes)
    row_bytes = max(max(x.row_bytes) for x in axes)
    if len(axes) == 1:
        most = max(_BLOCK_BYTES // (row_bytes * min(planes, strip)), 1)
    else:
        whole = max(ceil_div(strip, x.row_lines) for x in axes if x is not outermost)
        shared = 0 if outermost is axes[0] else outermost.taps - 1
        rows = max(_BLOCK_BYTES // row_bytes, _ROWS_PER_SHARED_ROW * shared, 1)
        rows = round_up(rows, whole)
        most = rows if outermost is axes[0] else 4 * rows
    first, (starts, stops) = 0, np.ascontiguousarray(outermost.spans.T)
    while first < outermost.outputs:
        stop = min(first + most, outermost.outputs)
        if outermost is not axes[0]:
            stop = min(stop, int(stops.searchsorted(starts[first] + rows, "right")))
        yield first, stop
        first = stop


def _passes(axes: Sequence[_Axis], outermost: _Axis, first: int, stop: int) -> list[Pass]:
    """A band's passes. The outermost axis is the first or the last."""
    top, bottom = int(outermost.spans[first, 0]), int(outermost.spans[stop - 1, 1])
    if (first, stop) == (0, outermost.outputs):  # planes must follow each other without a gap
        top, bottom = 0, outermost.inputs
    if outermost is axes[0]:
        top, bottom = first, stop
    found = []
    for axis in axes:
        before, after = (top * size for size in axis.row_bytes)
        from_input, to_result = axis is axes[0], axis is axes[-1]
        if axis is outermost:
            origins = 0 if from_input else -before, 0 if to_result else -after
            found.append(axis.over(axis.kernel, 1, first, stop, origins))
        else:
            origins = before if from_input else 0, after if to_result else 0
            lines = (bottom - top) * axis.row_lines
            found.append(axis.over(axis.kernel, lines, 0, axis.outputs, origins))
    return found


class _Problem(NamedTuple):
    planes: int
    plane: tuple[int, ...]
    taps: dict[int, Taps]  # for each axis of a plane that changes, in the order of the passes
    stored: DType
    picks: bool

    def form(self, axis: int, source: DType, target: DType) -> Form:
        return Form(source, target, _unrolled(self.taps[axis]), self.picks)

    @property
    def plane_bytes(self) -> tuple[int, int]:
        """Before and after."""
        after = [len(self.taps[k].spans) if k in self.taps else n for k, n in enumerate(self.plane)]
        return math.prod(self.plane) * self.stored.itemsize, math.prod(after) * self.stored.itemsize

    @property
    def block_planes(self) -> int:
        return min(max(_BLOCK_BYTES // 2 // max(self.plane_bytes), 1), self.planes)

    @property
    def has_byte_pixels(self) -> bool:
        """Whether a word holds both inputs of a pixel, and few inputs are needed twice."""
        if self.stored != dt.UINT8 or self.picks or math.prod(self.plane[2:]) not in (3, 4):
            return False
        if any(x.weights.shape[1] != 2 or x.weights.min() < 0 for x in self.taps.values()):
            return False
        return self.plane[1] > 2 and self.plane_bytes[0] >= _LEAST_SHRINKING * self.plane_bytes[1]

    @property
    def suits_one_pass(self) -> bool:
        """Whether a short filter has pixels that fill vectors, or skips most of them."""
        counts = {taps.indices.shape[1] for taps in self.taps.values()}
        if set(self.taps) != {0, 1} or counts not in ({1}, {2}):
            return False
        pixel, skips = math.prod(self.plane[2:]), self.plane[1] / len(self.taps[1].spans)
        if self.picks:  # transposing costs by the byte read, and picking by the element written
            return pixel >= _SHORTEST_RUN or skips >= 2 or skips * self.stored.itemsize > 2
        return pixel >= _SHORTEST_RUN or (pixel > 1 and skips >= 3) or self.has_byte_pixels


class _Schedule(NamedTuple):
    axes: list[_Axis]
    bands: list[list[Pass]]
    calls: int  # of kernels, for each band
    block_planes: int
    stage_bytes: int
    nanoseconds: float


def _one_pass(problem: _Problem) -> _Schedule:
    form, result_bytes = problem.form(0, problem.stored, problem.stored), problem.plane_bytes[1]
    rows, cols = (_Axis(problem.plane, k, problem.taps[k], form, 0) for k in (0, 1))
    rows.target_step, rows_first = result_bytes, next(iter(problem.taps)) == 0
    width = 3 if cols.inner == 3 else cols.width  # LLVM computes on these as one vector of 4
    if problem.has_byte_pixels:
        cols.tables = passes.word_tables(problem.taps[1], cols.inputs, cols.inner)
        kernel = passes.byte_pixels(cols.inner)
    else:
        kernel = passes.two_axes(form, width, rows_first, cols.inner == width)
    most, along_row = max(_BLOCK_BYTES // cols.target_step, 1), cols.over(0, 1, 0, cols.outputs)
    bands = [
        [rows.over(kernel, 1, first, min(first + most, rows.outputs)), along_row]
        for first in range(0, rows.outputs, most)
    ]
    pixels = problem.planes * rows.outputs * cols.outputs
    nanoseconds = pixels * form.taps * (1 + 0.12 * cols.inner)
    return _Schedule([rows, cols], bands, 1, problem.block_planes, 0, nanoseconds)


def _pass_for_each_axis(problem: _Problem) -> _Schedule:
    shape, axes = list(problem.plane), []
    dtypes = [
        problem.stored,
        *[dt.compute_dtype(problem.stored)] * (len(problem.taps) - 1),
        problem.stored,
    ]
    for k, (axis, taps) in enumerate(problem.taps.items()):
        form = problem.form(axis, dtypes[k], dtypes[k + 1])
        axes.append(_Axis(shape, axis, taps, form, problem.planes))
        shape[axis] = axes[-1].outputs
    outermost = next(axis for axis in axes if axis.is_outermost)
    bands = [_passes(axes, outermost, *band) for band in _bands(axes, outermost, problem.planes)]
    block_planes = problem.block_planes
    if len(axes) == 1 and outermost.transposes:
        block_planes += -block_planes % widest(outermost.form.compute)
    elif len(bands) > 1:
        block_planes = 1
    staged = (
        (x.stop - x.first) * axis.row_bytes[1] if axis is outermost else x.lines * x.target_step
        for band in bands
        for axis, x in zip(axes[:-1], band, strict=False)
    )
    stage_bytes = (block_planes * max(staged, default=0) | CACHE_LINE - 1) + 1
    nanoseconds = sum(axis.nanoseconds for axis in axes)
    return _Schedule(axes, bands, len(axes), block_planes, stage_bytes, nanoseconds)


def _plan(
    result: Ref, input: Ref, scalings: tuple[Scaling, ...], filter: Filter, order: list[int]
) -> None:
    """`order` is that of the result's axes in memory."""
    dtype, result, input = result.dtype, result.transpose(order), input.transpose(order)
    changes = {
        axis: x
        for axis, x in enumerate(scalings, order.index(2))
        if not changes_nothing(x, filter, dtype)
    }
    if not changes:
        return copy_into(result, input)
    lead, stored = min(changes), np.dtype(f"u{dtype.itemsize}") if filter.picks else dtype
    taps = _in_order({axis - lead: x for axis, x in changes.items()}, filter, dtype)
    problem = _Problem(
        math.prod(input.shape[:lead]), input.shape[lead:], taps, stored, filter.picks
    )
    method = _one_pass if problem.suits_one_pass else _pass_for_each_axis
    axes, bands, calls, block_planes, stage_bytes, nanoseconds = method(problem)
    plan = _Plan(
        planes=problem.planes,
        block_planes=block_planes,
        bands=len(bands),
        axes=len(axes),
        calls=calls,
        source_plane_bytes=problem.plane_bytes[0],
        target_plane_bytes=problem.plane_bytes[1],
        stage_bytes=stage_bytes,
        worker_bytes=(calls - 1) * stage_bytes + max(axis.ring_bytes for axis in axes),
        passes=[grid.word_of(word) for band in bands for each in band for word in each],
        tables=[table for axis in axes for table in axis.tables],
    )
    blocks = ceil_div(problem.planes, block_planes) * len(bands)
    workers = min(blocks, threads.get_num_threads())
    scratch = new([workers * plan.worker_bytes], dt.UINT8) if plan.worker_bytes else None
    arguments = _Arguments(input=contiguous(input, dtype), result=result, scratch=scratch)
    grid.Grid(_task().address, blocks, nanoseconds, plan, workers).launch(arguments)


def resize(input: Ref, scalings: tuple[Scaling, ...], filter: Filter, dtype: DType) -> Ref:
    """Resize the axes after the second. Channels that are last in memory stay so."""
    batch, channels = input.shape[:2]
    channels_last = channels > 1 and 0 < abs(input.strides[1]) < abs(input.strides[-1])
    channels_last = channels_last and not input.flags.c_contiguous
    order = [0, *range(2, input.ndim), 1] if channels_last else [*range(input.ndim)]
    result = new((batch, channels, *(x.outputs for x in scalings)), dtype, order)
    return step(_plan, result, input, scalings, filter, order)
