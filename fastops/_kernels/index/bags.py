"""Reducing bags of a table's rows, without gathering them first.

A bag's running totals stay in registers, a strip of columns at a time. Long bags are summed in
chunks, which keeps the rounding error small.
"""

from typing import Annotated, NamedTuple

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div, power_of_two_up_to
from fastops._kernels.copy.strided import contiguous
from fastops._plan import grid
from fastops._plan.refs import Ref
from fastops._simd.lang import target
from fastops._simd.lang.flow import Variable, choose, steps, when
from fastops._simd.lang.lanes import Lanes, at_least, at_most, constant, maximum, where
from fastops._simd.lang.memory import CACHE_LINE, Pointer
from fastops._simd.lang.records import Address, Int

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


class _Plan(NamedTuple):
    bags: Int
    bags_per_block: Int
    indices: Int
    has_end: Int  # whether one more offset says where the last bag ends
    cols: Int
    row_step: Int
    col_step: Int
    padding: Int


class _Arguments(NamedTuple):
    table: Address
    indices: Annotated[Address, dt.INT64]
    offsets: Annotated[Address, dt.INT64]
    weights: Address
    result: Address


@grid.task
def _reduce(plan: _Plan, arguments: _Arguments, block: Lanes, worker: Lanes, kind: _Kind) -> None:
    bags, per_block, cols, row_step = plan.bags, plan.bags_per_block, plan.cols, plan.row_step
    table = Pointer.at(arguments.table, kind.table)
    indices, offsets = arguments.indices, arguments.offsets
    weights, result = (Pointer.at(x, kind.result) for x in (arguments.weights, arguments.result))
    total = choose(plan.has_end != 0, lambda: offsets[bags], lambda: plan.indices)
    bag_length = total // bags  # if there are no offsets
    width, is_max = kind.width, kind.mode == "max"
    neutral = constant(-np.inf if is_max else 0, dt.compute_dtype(kind.result), width)
    merge = maximum if is_max else Lanes.__add__
    step = plan.col_step if width == 1 else kind.table.itemsize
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
                with when(indices[at] != plan.padding, likely=True):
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


def reduce_bags(
    result: Ref,
    table: Ref,
    indices: Ref,
    offsets: Ref | None,
    mode: str,
    weights: Ref | None,
    padding: int,
) -> None:
    """A step's plan function: a row of `result` for each bag. Without `offsets`, bags are rows.

    Indices and offsets have been checked. The table's row numbered `padding` is left out.
    """
    (bags, cols), (row_step, col_step) = result.shape, table.strides
    widest = target.register_bytes() // dt.compute_dtype(result.dtype).itemsize
    width = min(widest, power_of_two_up_to(cols)) if col_step == table.itemsize else 1
    vectors = ceil_div(cols, width * ceil_div(cols, width * _MOST_VECTORS))
    kind = _Kind(table.dtype, result.dtype, mode, weights is not None, width, vectors)
    elements = (indices.size + bags) * (cols + 16)
    plan = _Plan(
        bags=bags,
        bags_per_block=max(_ELEMENTS_PER_BLOCK * bags // elements, 1),
        indices=indices.size,
        has_end=offsets is not None and len(offsets) > bags,
        cols=cols,
        row_step=row_step,
        col_step=col_step,
        padding=padding,
    )
    arguments = _Arguments(
        table=table,
        indices=contiguous(indices, dt.INT64),
        offsets=None if offsets is None else contiguous(offsets, dt.INT64),
        weights=None if weights is None else contiguous(weights, result.dtype),
        result=result,
    )
    blocks = ceil_div(bags, plan.bags_per_block)
    grid.Grid(_reduce(kind).address, blocks, 0.2 * elements, plan).launch(arguments)
