"""The convolution kernel: weights times a window, on the matrix product's register tile.

A block is a box of positions for some filters of some groups. It stages a chunk of input channels
at a time, adds their products to sums in scratch memory, and copies the finished sums out.
"""

import functools
from typing import Any, NamedTuple

from fastops import _dtypes as dt
from fastops._dtypes import DType
from fastops._engine.gemm.tile import accumulate, vector_width
from fastops._engine.grid import traced_plan_and_arguments
from fastops._engine.staging import Matrix, clear, copy_matrix, round_up, scratch_of
from fastops._simd.flow import choose, steps
from fastops._simd.kernel import compile_kernel
from fastops._simd.lanes import Lanes, at_least, at_most
from fastops._simd.memory import Pointer

AXES = 4  # the batch and three of space
MAX_DEPTH = 320  # products that are summed in registers at one go


class AxisPlan(NamedTuple):
    inputs: Any
    outputs: Any
    stride: Any
    box: Any
    boxes: Any
    span: Any
    pitch: Any  # in the window and the sums
    input_step: Any
    output_step: Any


class Plan(NamedTuple):
    """The plan's first words. An `AxisPlan` for each axis follows, and then the tables."""

    groups: Any
    groups_per_block: Any
    filters: Any  # in a group
    filters_per_block: Any
    channels: Any  # in a group
    chunk: Any  # channels in the window
    taps: Any
    depth: Any  # at most MAX_DEPTH
    input_step: Any  # between channels
    output_step: Any
    planes: Any
    channel_pitch: Any
    vectors: Any
    seat_bytes: Any
    # Where the parts of the scratch memory start, after the window.
    sums_at: Any
    sums_pitch: Any
    panel_at: Any


def panel_pitch(dtype: DType) -> int:
    """Between the staged weights of two filters. A constant, so one register addresses them all."""
    return MAX_DEPTH + vector_width(dtype)


@functools.cache
def task(stored: DType, rows: int, vectors: int) -> int:
    """The task for input of this dtype and byte order, with a tile of this shape."""
    return compile_kernel(lambda *words: _Block(stored, rows, vectors, *words).run()).address


class _Block:
    def __init__(
        self, stored: DType, rows: int, vectors: int, work: Lanes, block: Lanes, seat: Lanes
    ) -> None:
        native = dt.canonical("convolution", stored)
        self.dtype = dt.compute_dtype(native)
        self.rows, self.vectors, self.width = rows, vectors, vector_width(self.dtype)

        words, arguments = traced_plan_and_arguments(work)
        self.plan = plan = Plan(*(words[i] for i in range(len(Plan._fields))))
        words, each = words + len(plan), len(AxisPlan._fields)
        self.axes = [AxisPlan(*(words[a * each + i] for i in range(each))) for a in range(AXES)]
        self.shifts = words + AXES * each
        self.starts = self.shifts + AXES * plan.planes
        self.offsets = self.starts + plan.vectors

        self.input = Pointer.at(arguments[0], stored)
        self.weight, self.bias, self.output = (Pointer.at(arguments[i], native) for i in (1, 2, 3))
        self.bias_step = arguments[4]
        self.window = scratch_of(seat, arguments[5], plan.seat_bytes, self.dtype)
        self.sums = Matrix.dense(self.window + plan.sums_at, plan.sums_pitch)
        self.panel = Matrix.dense(self.window + plan.panel_at, panel_pitch(self.dtype))

        parts = (plan.filters + plan.filters_per_block - 1) // plan.filters_per_block
        self.first_filter, block = block % parts * plan.filters_per_block, block // parts
        self.filters = at_most(plan.filters - self.first_filter, plan.filters_per_block)
        self.origin: list[Lanes] = []
        for axis in reversed(self.axes):
            self.origin.insert(0, block % axis.boxes * axis.box)
            block //= axis.boxes
        self.first_group = block * plan.groups_per_block

    def run(self) -> None:
        plan = self.plan
        clear(self.window, plan.sums_at)  # the padding is in the same places for every channel
        spare_rows = round_up(self.filters, self.rows) - self.filters
        clear(self.panel.at(self.filters, 0), spare_rows * panel_pitch(self.dtype))
        last_group = at_most(self.first_group + plan.groups_per_block, plan.groups)
        for group in steps(self.first_group, last_group):
            first_filter = group * plan.filters + self.first_filter
            weights = Matrix.dense(self.weight, plan.channels * plan.taps)
            for channel in steps(0, plan.channels, plan.chunk):
                channels = at_most(plan.channels - channel, plan.chunk)
                self._stage(group * plan.channels + channel, channels)
                for first in steps(0, channels * plan.taps, plan.depth):
                    depth = at_most(channels * plan.taps - first, plan.depth)
                    part = weights.starting(first_filter, channel * plan.taps + first)
                    copy_matrix(self.panel, part, self.filters, depth, self.width)
                    self._multiply(first_filter, first, depth, (channel | first) == 0)
            self._write(first_filter)

    def _stage(self, first_channel: Lanes, channels: Lanes) -> None:
        """Fill the part of each plane that lies inside the input."""
        plan, (batch, deep, high, wide) = self.plan, self.axes
        for plane in steps(0, plan.planes):
            to = self.window + plane * plan.chunk * plan.channel_pitch
            source, counts = self.input.plus_bytes(first_channel * plan.input_step), []
            for index, (axis, origin) in enumerate(zip(self.axes, self.origin, strict=True)):
                start = origin * axis.stride + self.shifts[plane * AXES + index]
                low, end = (
                    (at_least(edge - start, 0) + axis.stride - 1) // axis.stride
                    for edge in (0, axis.inputs)
                )
                to += low * axis.pitch
                source = source.plus_bytes((start + low * axis.stride) * axis.input_step)
                counts.append(at_most(end, axis.span) - low)
            for channel in steps(0, channels):
                for n in steps(0, counts[0]):
                    for d in steps(0, counts[1]):
                        inside = channel * plan.channel_pitch + n * batch.pitch + d * deep.pitch
                        outside = channel * plan.input_step + n * batch.input_step
                        corner = source.plus_bytes(outside + d * deep.stride * deep.input_step)
                        copy_matrix(
                            Matrix.dense(to + inside, high.pitch),
                            Matrix(corner, *(x.stride * x.input_step for x in (high, wide))),
                            counts[2],
                            counts[3],
                            self.width,
                            every_other=self.dtype not in dt.COMPLEX,
                        )

    def _multiply(self, first_filter: Lanes, first: Lanes, depth: Lanes, fresh: Lanes) -> None:
        """Add the panel times the window to the sums, or to the bias if they are `fresh`."""
        whole = self.plan.vectors - self.plan.vectors % self.vectors
        for begin, end, vectors in ((0, whole, self.vectors), (whole, self.plan.vectors, 1)):
            for index in steps(begin, end, vectors):
                starts = [self.starts[index + vector] for vector in range(vectors)]
                for row in steps(0, self.filters, self.rows):
                    tile = self._tile(row, starts, self.offsets + first, depth)
                    self._add(tile, first_filter, row, starts, fresh)

    def _tile(self, row: Lanes, starts: list[Lanes], offsets: Pointer, depth: Lanes) -> Any:
        weights, inputs = self.panel.starting(row, 0), [self.window + start for start in starts]
        return accumulate(
            depth,
            lambda k, line: weights.at(line, k).load(),
            lambda k, vector: (inputs[vector] + offsets[k]).load(self.width),
            self.rows,
            len(starts),
        )

    def _add(
        self, tile: Any, first_filter: Lanes, row: Lanes, starts: list[Lanes], fresh: Lanes
    ) -> None:
        def onto(earlier: Any) -> None:
            for line, products in enumerate(tile):
                for start, product in zip(starts, products, strict=True):
                    place = self.sums.at(row + line, start)
                    place.store(product + earlier(line, place))

        def begin() -> None:
            own = [
                first_filter + at_most(row + line, self.filters - 1) for line in range(self.rows)
            ]
            biases = [self.bias.plus_bytes(each * self.bias_step).load() for each in own]
            onto(lambda line, _: biases[line])

        choose(fresh, begin, lambda: onto(lambda _, place: place.load(self.width)))

    def _write(self, first_filter: Lanes) -> None:
        plan, (batch, deep, high, wide) = self.plan, self.axes
        to, counts = self.output.plus_bytes(first_filter * plan.output_step), []
        for axis, origin in zip(self.axes, self.origin, strict=True):
            to = to.plus_bytes(origin * axis.output_step)
            counts.append(at_most(axis.outputs - origin, axis.box))
        for row in steps(0, self.filters):
            for n in steps(0, counts[0]):
                for d in steps(0, counts[1]):
                    outside = row * plan.output_step + n * batch.output_step + d * deep.output_step
                    copy_matrix(
                        Matrix(to.plus_bytes(outside), high.output_step, wide.output_step),
                        Matrix.dense(
                            self.sums.at(row, n * batch.pitch + d * deep.pitch), high.pitch
                        ),
                        counts[2],
                        counts[3],
                        self.width,
                    )
