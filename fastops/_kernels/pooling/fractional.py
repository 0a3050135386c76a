"""Max pooling over windows whose starts come from a number in [0, 1) for each plane and axis."""

import math
from typing import Annotated, NamedTuple

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div
from fastops._kernels.copy.strided import contiguous
from fastops._plan import grid
from fastops._plan.refs import Ref
from fastops._plan.strides import Shape
from fastops._simd.lang.flow import Variable, select, steps, when
from fastops._simd.lang.lanes import Lanes, at_most, clamp, constant, isnan, lane_numbers, where
from fastops._simd.lang.memory import Pointer, gather
from fastops._simd.lang.records import Address, Int

_BLOCK = 8192  # elements read
_WIDTH = 8  # outputs of one row


class _Axis(NamedTuple):
    length: Int
    window: Int
    outputs: Int


class _Plan(NamedTuple):
    depth: _Axis
    height: _Axis
    width: _Axis
    rows: Int
    rows_per_block: Int


class _Arguments(NamedTuple):
    input: Address
    shifts: Address
    values: Address
    indices: Annotated[Address, dt.INT64]  # or null


def _start(axis: _Axis, shift: Lanes, output: Lanes) -> Lanes:
    """Graham's pseudorandom sequence. It stays within the axis whatever `shift` holds."""
    room, last = axis.length - axis.window, axis.outputs - 1
    pace = room.to(shift.dtype) / last.to(shift.dtype)
    start = ((output.to(shift.dtype) + shift) * pace).to(dt.INT64) - (shift * pace).to(dt.INT64)
    return where(output >= last, room, clamp(start, 0, room))


@grid.task
def _pool(
    plan: _Plan, given: _Arguments, block: Lanes, worker: Lanes, dtype: DType, dims: int
) -> None:
    depth, height, width = plan.depth, plan.height, plan.width
    first, plane_size = block * plan.rows_per_block, depth.length * height.length * width.length
    for row in steps(first, at_most(first + plan.rows_per_block, plan.rows)):
        sheet = row // height.outputs
        plane = sheet // depth.outputs
        source = Pointer.at(given.input, dtype) + plane * plane_size
        shifts = Pointer.at(given.shifts, dtype) + plane * dims
        # PyTorch lists the shifts as (W, H) for an image, but as (D, H, W) for a volume.
        front = _start(depth, shifts[0], sheet % depth.outputs)
        top = _start(height, shifts[1], row % height.outputs)
        corner = (front * height.length + top) * width.length
        for at in steps(0, width.outputs, _WIDTH):
            columns = lane_numbers(dt.INT64, _WIDTH) + at
            corners = _start(width, shifts[2 if dims == 3 else 0], columns) + corner
            best = Variable((constant(-math.inf, dt.compute_dtype(dtype), _WIDTH), corners))
            for z in steps(0, depth.window):
                for y in steps(0, height.window):
                    line = (z * height.length + y) * width.length
                    for offset in steps(line, line + width.window):
                        value = gather(source + offset, corners)
                        wins = (value > best.value[0]) | isnan(value)
                        best.value = select(wins, (value, corners + offset), best.value)
            place, left = row * width.outputs + at, width.outputs - at
            (Pointer.at(given.values, dtype) + place).store_some(left, best.value[0])
            with when(given.indices.address != 0):
                (given.indices + place).store_some(left, best.value[1])


def pool(results: tuple[Ref, Ref | None], input: Ref, shifts: Ref, window: Shape) -> None:
    """A step's plan function, for contiguous values and indices."""
    values, indices = results
    dims, dtype = len(window), values.dtype
    axes = list(map(_Axis, input.shape[-dims:], window, values.shape[-dims:]))
    depth, height, width = [_Axis(1, 1, 1), *axes][-3:]
    rows, reads = values.size // width.outputs, width.outputs * math.prod(window)
    plan = _Plan(depth, height, width, rows, rows_per_block=ceil_div(_BLOCK, reads))
    blocks = ceil_div(rows, plan.rows_per_block)
    arguments = _Arguments(contiguous(input, dtype), contiguous(shifts, dtype), values, indices)
    grid.Grid(_pool(dtype, dims).address, blocks, 0.5 * rows * reads, plan).launch(arguments)
