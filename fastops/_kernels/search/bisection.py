"""Binary search in sorted rows.

All searches of one length take the same steps, so a batch takes each step together: one loop
fetches every probe, whose cache misses then overlap, and another compares them in vectors.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div
from fastops._kernels.copy.strided import contiguous
from fastops._plan import grid
from fastops._plan.describing import describing
from fastops._simd.lang import target
from fastops._simd.lang.convert import convert
from fastops._simd.lang.flow import Variable, repeat_while, steps
from fastops._simd.lang.kernel import compile_kernel
from fastops._simd.lang.lanes import Lanes, at_least, at_most, constant, isnan, where
from fastops._simd.lang.memory import Pointer

BLOCK = 2048  # values
_BATCH = 256


class _Kind(NamedTuple):
    sequence: DType
    compared: DType
    result: DType
    right: bool
    many_rows: bool
    has_sorter: bool


def _belongs_after(value: Lanes, probe: Lanes, right: bool) -> Lanes:
    """NaN is greater than every number, as it is for `sort`."""
    if right:
        return (probe <= value) | isnan(value)
    return (probe < value) | (isnan(value) & ~isnan(probe))


def _search(kind: _Kind, work: Lanes, block: Lanes, _: Lanes) -> None:
    plan, arguments = grid.traced_plan_and_arguments(work)
    total, per_row, length, row_step, step = (plan[k] for k in range(5))
    dtypes = dt.UINT8, kind.compared, dt.INT64, kind.result
    sequence, values, sorter, result = (Pointer.at(arguments[k], x) for k, x in enumerate(dtypes))
    wanted = Pointer.on_stack(dt.compute_dtype(kind.compared), _BATCH)
    probes = Pointer.on_stack(kind.sequence, _BATCH)
    lows, rows = (Pointer.on_stack(dt.INT64, _BATCH) for _ in range(2))
    width, itemsize = target.register_bytes() // 4, kind.sequence.itemsize

    def fetch(at: Lanes, distance: Lanes) -> None:
        row, position = rows[at] if kind.many_rows else 0, lows[at] + distance
        if kind.has_sorter:
            position = sorter[position + length * row]
        cell = Pointer((sequence + (position * step + row_step * row)).ir, np.dtype(f"u{itemsize}"))
        (probes + at).store_raw(cell.load_raw(1))

    stop = at_most((block + 1) * BLOCK, total)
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
        left = Variable(length)  # each answer is between its low and low + left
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


@functools.cache
def _task(kind: _Kind) -> int:
    return compile_kernel(functools.partial(_search, kind)).address


@functools.lru_cache(maxsize=1024)
def _grid(
    dtypes: tuple[DType, DType, DType],
    right: bool,
    has_sorter: bool,
    total: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
) -> grid.Grid:
    """A sequence of over two dims is contiguous."""
    rows, length = math.prod(shape[:-1]), shape[-1]
    kind = _Kind(*dtypes, right, rows > 1, has_sorter)
    row_step, step = (0, *strides) if len(shape) == 1 else strides[-2:]
    if len(shape) > 2:  # an axis of length 1 may have any stride
        row_step = length * dtypes[0].itemsize
    plan = total, total // rows, length, row_step, step
    return grid.Grid(_task(kind), ceil_div(total, BLOCK), total * (1 + length.bit_length()), plan)


def insertion_points(
    sequence: ndarray,
    values: ndarray,
    sorter: ndarray | None,
    compared: DType,
    index: DType,
    right: bool,
) -> ndarray:
    """The sequence is one row, or a row for each of the values'. The sorter is in range."""
    result = grid.empty(values.shape, index)
    if describing() or not result.size:
        return result
    if sequence.ndim > 2:
        sequence = contiguous(sequence, sequence.dtype)
    if sorter is not None:
        sorter = contiguous(sorter, dt.INT64)
    dtypes, layout = (sequence.dtype, compared, index), (sequence.shape, sequence.strides)
    task = _grid(dtypes, right, sorter is not None, result.size, *layout)
    task.run(sequence, contiguous(values, compared), sorter, result)
    return result
