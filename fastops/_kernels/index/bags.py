"""Reducing bags of a table's rows, without gathering them first.

A bag's running totals stay in registers, a strip of columns at a time. Long bags are summed in
chunks, which keeps the rounding error small.
"""

import functools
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
from fastops._simd.lang.flow import Variable, steps, when
from fastops._simd.lang.kernel import compile_kernel
from fastops._simd.lang.lanes import Lanes, at_least, at_most, constant, maximum, where
from fastops._simd.lang.memory import CACHE_LINE, Pointer

CHUNK = 256  # rows
_MOST_VECTORS = 8
_AHEAD = 12  # rows to prefetch
_ELEMENTS_PER_BLOCK = 32768  # read from the table, on average


class _Kind(NamedTuple):
    table: DType
    result: DType
    mode: str
    weighted: bool
    width: int
    vectors: int  # in a strip


def _reduce(kind: _Kind, work: Lanes, block: Lanes, _: Lanes) -> None:
    plan, arguments = grid.traced_plan_and_arguments(work)
    bags, per_block, cols, row_step, col_step = (plan[k] for k in range(5))
    dtypes = kind.table, dt.INT64, dt.INT64, kind.result, kind.result
    table, indices, offsets, weights, result = (
        Pointer.at(arguments[k], dtype) for k, dtype in enumerate(dtypes)
    )
    total, padding = arguments[5], arguments[6]
    bag_length = total // bags  # if there are no offsets
    width, is_max = kind.width, kind.mode == "max"
    neutral = constant(-np.inf if is_max else 0, dt.compute_dtype(kind.result), width)
    merge = maximum if is_max else Lanes.__add__
    step = col_step if width == 1 else kind.table.itemsize
    vectors_per_line = max(CACHE_LINE // (width * kind.table.itemsize), 1)

    def start_of(bag: Lanes) -> Lanes:
        start = Variable(where(bag < bags, bag * bag_length, total))
        with when((offsets.address != 0) & (bag < bags)):
            start.value = offsets[bag]
        return start.value

    def reduce_strip(start: Lanes, stop: Lanes, columns: list[Lanes]) -> list[Lanes]:
        totals, count = [Variable(neutral) for _ in columns], Variable(constant(0, dt.INT64))
        for chunk in steps(start, stop, CHUNK):
            parts = [Variable(neutral) for _ in columns]
            for at in steps(chunk, at_most(chunk + CHUNK, stop)):
                later = table.plus_bytes(indices[at_most(at + _AHEAD, total - 1)] * row_step)
                for col in columns[::vectors_per_line]:
                    later.plus_bytes(col * step).prefetch()
                with when(indices[at] != padding, likely=True):
                    row = table.plus_bytes(indices[at] * row_step)
                    for part, col in zip(parts, columns, strict=True):
                        x = row.plus_bytes(col * step).load(width)
                        part.value = merge(part.value, x * weights[at] if kind.weighted else x)
                    count.value += 1
            for whole, part in zip(totals, parts, strict=True):
                whole.value = merge(whole.value, part.value)
        if kind.mode == "mean":
            return [x.value / at_least(count.value, 1).to(neutral.dtype) for x in totals]
        return [where(count.value > 0, x.value, 0) if is_max else x.value for x in totals]

    for bag in steps(block * per_block, at_most((block + 1) * per_block, bags)):
        start, stop = start_of(bag), start_of(bag + 1)
        for first in steps(0, cols, kind.vectors * width):
            # Vectors that would pass the row's end overlap the one before instead.
            columns = [at_most(first + k * width, cols - width) for k in range(kind.vectors)]
            for col, value in zip(columns, reduce_strip(start, stop, columns), strict=True):
                (result + bag * cols + col).store(value)


@functools.cache
def _task(kind: _Kind) -> int:
    return compile_kernel(functools.partial(_reduce, kind)).address


@functools.lru_cache(maxsize=1024)
def _grid(
    table: DType,
    strides: tuple[int, int],
    shape: tuple[int, int],
    rows: int,
    mode: str,
    weighted: bool,
) -> grid.Grid:
    (bags, cols), result = shape, dt.canonical("embedding_bag", table)
    widest = target.register_bytes() // dt.compute_dtype(result).itemsize
    width = min(widest, 1 << cols.bit_length() - 1) if strides[1] == table.itemsize else 1
    strips = ceil_div(cols, width * _MOST_VECTORS)
    kind = _Kind(table, result, mode, weighted, width, ceil_div(cols, width * strips))
    elements = (rows + bags) * (cols + 16)
    per_block = max(_ELEMENTS_PER_BLOCK * bags // elements, 1)
    plan = bags, per_block, cols, *strides
    return grid.Grid(_task(kind), ceil_div(bags, per_block), 0.2 * elements, plan)


def reduce_bags(
    result: ndarray,
    table: ndarray,
    indices: ndarray,
    starts: ndarray | None,
    mode: str,
    weights: ndarray | None,
    padding: int,
) -> None:
    """Fill a row of `result` for each bag. Without `starts`, the bags are of one length.

    Indices and starts have been checked. The row numbered `padding` is left out.
    """
    if describing() or not result.size:
        return
    task = _grid(table.dtype, table.strides, result.shape, indices.size, mode, weights is not None)
    starts = None if starts is None else contiguous(starts, dt.INT64)
    weights = None if weights is None else contiguous(weights, result.dtype)
    task.run(table, contiguous(indices, dt.INT64), starts, weights, result, indices.size, padding)
