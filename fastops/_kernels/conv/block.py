"""What the convolution kernels share: the plan, a block's place in it, and staging its window.

A block is a box of output positions for some filters of some groups.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.common.staging import Matrix, clear, copy_matrix, scratch_of
from fastops._kernels.conv.epilogue import Finishing
from fastops._kernels.gemm import jobs
from fastops._simd.lang.flow import steps, when
from fastops._simd.lang.lanes import Lanes, at_least, at_most
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Address, Int, Table, call, read
from fastops._simd.lang.target import vector_width

AXES = 4  # the batch and three of space


class AxisPlan(NamedTuple):
    inputs: Int
    outputs: Int
    taps: Int
    stride: Int
    box: Int  # outputs in a block
    boxes: Int
    span: Int  # of a plane of the window
    pitch: Int  # in the window and the sums
    input_step: Int
    output_step: Int
    residual_step: Int


class Plan(NamedTuple):
    groups: Int
    groups_per_block: Int
    filters: Int  # in a group
    filters_per_block: Int
    channels: Int  # in a group
    chunk: Int  # channels in the window
    taps: Int
    depth: Int  # products that are summed in registers at one go
    input_step: Int  # between channels
    output_step: Int
    residual_step: Int
    finish: Int  # a `finisher`
    planes: Int
    channel_pitch: Int
    vectors: Int  # that cover a box
    worker_bytes: Int
    # Where the parts of the scratch memory start, after the window.
    sums_at: Int
    sums_pitch: Int
    panel_at: Int
    axes: Table  # of `AxisPlan`s
    # From the `Window`.
    shifts: Table
    starts: Table
    offsets: Table


class Arguments(NamedTuple):
    input: Address
    weight: Address
    bias: Address
    bias_step: Int
    residual: Address
    output: Address
    scratch: Address


class Source(NamedTuple):
    """What a kernel must know of the input when it is compiled."""

    stored: DType
    channels_last: bool


class Piece(NamedTuple):
    to: Matrix
    source: Matrix
    rows: Lanes
    cols: Lanes


class Block:
    def __init__(
        self, plan: Plan, arguments: Arguments, block: Lanes, worker: Lanes, source: Source
    ) -> None:
        native = dt.canonical("convolution", source.stored)
        self.channels_last = source.channels_last
        self.dtype, self.width = dt.compute_dtype(native), vector_width(native)

        self.plan, each = plan, len(AxisPlan._fields)
        self.axes = [read(AxisPlan, plan.axes + axis * each) for axis in range(AXES)]

        self.input = Pointer.at(arguments.input, source.stored)
        self.weight, self.bias, self.output = (
            Pointer.at(x, native) for x in (arguments.weight, arguments.bias, arguments.output)
        )
        self.bias_step, self.residual = arguments.bias_step, arguments.residual
        self.window = scratch_of(worker, arguments.scratch, plan.worker_bytes, self.dtype)
        clear(self.window, plan.sums_at)  # the padding is in the same places for every channel

        self.first_filter, self.origin, self.first_group = self.locate(block)
        self.filters = at_most(plan.filters - self.first_filter, plan.filters_per_block)
        self.end_group = at_most(self.first_group + plan.groups_per_block, plan.groups)
        self.extents: list[Lanes] = []
        for axis, origin in zip(self.axes, self.origin, strict=True):
            self.extents.append(at_most(axis.outputs - origin, axis.box))
            self.output = self.output.plus_bytes(origin * axis.output_step)
            self.residual += origin * axis.residual_step

    def locate(self, block: Lanes) -> tuple[Lanes, list[Lanes], Lanes]:
        """A block's first filter, the origin of its box, and its first group."""
        plan = self.plan
        parts = (plan.filters + plan.filters_per_block - 1) // plan.filters_per_block
        first_filter, block = block % parts * plan.filters_per_block, block // parts
        origin: list[Lanes] = []
        for axis in reversed(self.axes):
            origin.insert(0, block % axis.boxes * axis.box)
            block //= axis.boxes
        return first_filter, origin, block * plan.groups_per_block

    def bias_of(self, filter: Lanes) -> Any:
        return self.bias.plus_bytes(filter * self.bias_step).load()

    def results(self, filter: Lanes, n: Lanes, d: Lanes) -> Matrix:
        """The box's rows and columns in the output."""
        (batch, deep, high, wide), step = self.axes, self.plan.output_step
        corner = self.output.plus_bytes(
            filter * step + n * batch.output_step + d * deep.output_step
        )
        return Matrix(corner, high.output_step, wide.output_step, ahead=step)

    def finish(self, filter: Lanes, n: Lanes, d: Lanes) -> None:
        """Apply any epilogue to these `results`, while they are still in the first cache."""
        (batch, deep, high, wide), step = self.axes, self.plan.residual_step
        with when(self.plan.finish != 0):
            corner, row_step, col_step, _ = self.results(filter, n, d)
            results = jobs.Matrix(corner.address, row_step, col_step)
            first = self.residual + filter * step + n * batch.residual_step + d * deep.residual_step
            residual = jobs.Matrix(first, high.residual_step, wide.residual_step)
            rows, cols = self.extents[-2:]
            call(self.plan.finish, Finishing(results, residual, rows, cols, step, results.address))

    def stage(self, first_channel: Lanes, channels: Lanes) -> None:
        """Fill the part of each plane that lies inside the input."""
        for piece in self.pieces(self.origin, first_channel, channels):
            copy_matrix(
                *piece,
                self.width,
                every_other=self.dtype not in dt.COMPLEX and not self.channels_last,
                transposing=self.channels_last,
            )

    def pieces(self, origin: list[Lanes], first_channel: Lanes, channels: Lanes) -> Iterator[Piece]:
        """The copies that stage a box's window, in traced loops."""
        plan = self.plan
        for plane in steps(0, plan.planes):
            to = self.window + plane * plan.chunk * plan.channel_pitch
            source = self.input.plus_bytes(first_channel * plan.input_step)
            loops = [(channels, plan.channel_pitch, plan.input_step)]
            for index, (axis, first) in enumerate(zip(self.axes, origin, strict=True)):
                start = first * axis.stride + plan.shifts[plane * AXES + index]
                low, end = (
                    (at_least(edge - start, 0) + axis.stride - 1) // axis.stride
                    for edge in (0, axis.inputs)
                )
                to += low * axis.pitch
                source = source.plus_bytes((start + low * axis.stride) * axis.input_step)
                count = at_most(end, axis.span) - low
                loops.append((count, axis.pitch, axis.stride * axis.input_step))
            if self.channels_last:
                loops.insert(-1, loops.pop(0))
            yield from self._nest(to, source, loops)

    def _nest(self, to: Pointer, source: Pointer, loops: list[Any]) -> Iterator[Piece]:
        """Each loop is a count, a pitch in the window and a step in the input."""
        (count, pitch, step), *inner = loops
        if len(inner) > 1:
            for index in steps(0, count):
                yield from self._nest(to + index * pitch, source.plus_bytes(index * step), inner)
            return
        cols, _, col_step = inner[0]
        ahead = self.axes[-2].input_step if self.channels_last else self.plan.input_step
        yield Piece(Matrix.dense(to, pitch), Matrix(source, step, col_step, ahead), count, cols)
