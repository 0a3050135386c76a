"""Binary search in sorted rows.

All searches of one length take the same steps, so a batch takes each step together: one loop
fetches every probe, whose cache misses then overlap, and another compares them in vectors.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div
from fastops._kernels.copy.strided import contiguous
from fastops._plan import grid
from fastops._plan.refs import Ref
from fastops._simd.lang import target
from fastops._simd.lang.convert import convert
from fastops._simd.lang.flow import Variable, repeat_while, steps
from fastops._simd.lang.lanes import Lanes, at_least, at_most, constant, isnan, where
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Address, Int

BLOCK = 2048  # values
_BATCH = 256


class _Kind(NamedTuple):
    sequence: DType
    compared: DType
    result: DType
    right: bool
    many_rows: bool
    has_sorter: bool


class _Plan(NamedTuple):
    values: Int
    values_per_row: Int
    length: Int  # of a row of the sequence
    row_step: Int
    step: Int


class _Arguments(NamedTuple):
    sequence: Annotated[Address, dt.UINT8]
    values: Address
    sorter: Annotated[Address, dt.INT64]
    result: Address


def _belongs_after(value: Lanes, probe: Lanes, right: bool) -> Lanes:
    """NaN is greater than every number, as it is for `sort`."""
    if right:
        return (probe <= value) | isnan(value)
    return (probe < value) | (isnan(value) & ~isnan(probe))


@grid.task
def _search(plan: _Plan, arguments: _Arguments, block: Lanes, worker: Lanes, kind: _Kind) -> None:
    values = Pointer.at(arguments.values, kind.compared)
    result, per_row = Pointer.at(arguments.result, kind.result), plan.values_per_row
    wanted = Pointer.on_stack(dt.compute_dtype(kind.compared), _BATCH)
    probes = Pointer.on_stack(kind.sequence, _BATCH)
    lows, rows = (Pointer.on_stack(dt.INT64, _BATCH) for _ in range(2))
    width, itemsize = target.register_bytes() // 4, kind.sequence.itemsize

    def fetch(at: Lanes, distance: Lanes) -> None:
        row, position = rows[at] if kind.many_rows else 0, lows[at] + distance
        if kind.has_sorter:
            position = arguments.sorter[position + plan.length * row]
        cell = arguments.sequence + (position * plan.step + plan.row_step * row)
        (probes + at).store_raw(Pointer(cell.ir, np.dtype(f"u{itemsize}")).load_raw(1))

    stop = at_most((block + 1) * BLOCK, plan.values)
    for first in steps(block * BLOCK, stop, _BATCH):
        count = at_most(stop - first, _BATCH)
        for at in steps(0, count, width):
            (wanted + at).store((values + first + at).load_some(count - at, width))
            (lows + at).store(constant(0, dt.INT64, width))
            (rows + at).store(constant(0, dt.INT64, width))
        if kind.many_rows:
            row, col = Variable(first // per_row), Variable(first % per_row)
            for at in steps(0, count):
                rows[at], is_last = row.value, col.value == per_row - 1
                row.value += is_last.to(dt.INT64)
                col.value = where(is_last, 0, col.value + 1)
        left = Variable(plan.length)  # each answer is between its low and low + left
        with repeat_while(lambda left=left: left.value > 0):  # type: ignore[misc]
            half = at_least(left.value >> 1, 1)
            for at in steps(0, count, width):
                for lane in range(width):
                    fetch(at + lane, half - 1)
            for at in steps(0, count, width):
                probe = convert((probes + at).load(width), kind.compared)
                after = _belongs_after((wanted + at).load(width), probe, kind.right)
                (lows + at).store((lows + at).load(width) + where(after, half, 0))
            left.value -= half
        for at in steps(0, count, width):
            (result + first + at).store_some(count - at, (lows + at).load(width))


def find_insertion_points(
    result: Ref, sequence: Ref, values: Ref, sorter: Ref | None, compared: DType, right: bool
) -> None:
    """A step's plan function. The sequence is one row, or a row for each of the values'.

    The sorter is in range.
    """
    total, rows, length = result.size, math.prod(sequence.shape[:-1]), sequence.shape[-1]
    if sequence.ndim > 2:
        sequence = contiguous(sequence, sequence.dtype).reshape(rows, length)
    row_step, step = (0, *sequence.strides)[-2:]
    kind = _Kind(sequence.dtype, compared, result.dtype, right, rows > 1, sorter is not None)
    plan = _Plan(
        values=total, values_per_row=total // rows, length=length, row_step=row_step, step=step
    )
    arguments = _Arguments(
        sequence=sequence,
        values=contiguous(values, compared),
        sorter=None if sorter is None else contiguous(sorter, dt.INT64),
        result=result,
    )
    nanoseconds = total * (1 + length.bit_length())
    grid.Grid(_search(kind).address, ceil_div(total, BLOCK), nanoseconds, plan).launch(arguments)
