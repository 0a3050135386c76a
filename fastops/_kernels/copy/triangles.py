"""Copying the part of each matrix that lies on one side of a diagonal, and zeroing the rest."""

import math
from typing import Annotated, NamedTuple

from fastops._core.dtypes import INT8, UINT8
from fastops._core.intmath import ceil_div
from fastops._kernels.copy import eager
from fastops._kernels.copy.regions import BLOCK_BYTES, BYTES_PER_NANOSECOND
from fastops._kernels.copy.runs import SHORTEST_STREAMED, reader, write_run
from fastops._kernels.copy.strided import copied, copy_into
from fastops._plan import grid
from fastops._plan.overlap import is_same_view
from fastops._plan.refs import SameArray
from fastops._simd.lang.flow import Variable, choose, steps
from fastops._simd.lang.lanes import Lanes, at_most, clamp, constant, lane_numbers, where
from fastops._simd.lang.memory import CACHE_LINE, Pointer, finish_streaming
from fastops._simd.lang.records import Address, Int
from fastops._simd.tuning import STREAMED_BYTES


class _Plan(NamedTuple):
    lines: Int  # the rows of all the matrices
    per_block: Int
    rows: Int
    line_bytes: Int
    itemsize: Int
    first_edge: Int  # bytes from the start of a matrix's first row to where the triangles meet
    upper: Int
    in_place: Int


class _Arguments(NamedTuple):
    target: Annotated[Address, UINT8]
    source: Annotated[Address, UINT8]


def keep_triangle(target: SameArray, source: SameArray, diagonal: int, upper: bool) -> None:
    """Work for `eager.write`. The arrays have one shape, and are the same view or apart."""
    if not target.flags.c_contiguous:
        if target.mT.flags.c_contiguous:
            keep_triangle(target.mT, source.mT, -diagonal, not upper)
        else:
            dense = copied(source)
            keep_triangle(dense, dense, diagonal, upper)
            copy_into(target, dense)
        return
    if not source.flags.c_contiguous or source.dtype != target.dtype:
        copy_into(target, source)
        source = target
    rows, cols = target.shape[-2:]
    lines, line_bytes = math.prod(target.shape[:-1]), cols * target.itemsize
    plan = _Plan(
        lines=lines,
        per_block=ceil_div(BLOCK_BYTES, line_bytes),
        rows=rows,
        line_bytes=line_bytes,
        itemsize=target.itemsize,
        first_edge=min(max(diagonal + (not upper), -rows), cols) * target.itemsize,
        upper=upper,
        in_place=is_same_view(source, target),
    )
    task = _keep(target.nbytes >= STREAMED_BYTES and line_bytes >= SHORTEST_STREAMED).address
    nanoseconds = target.nbytes / BYTES_PER_NANOSECOND + 2 * lines
    blocks = grid.Grid(task, ceil_div(lines, plan.per_block), nanoseconds, plan)
    eager.start(blocks, _Arguments(target=target, source=source))


@grid.task
def _keep(plan: _Plan, arguments: _Arguments, block: Lanes, worker: Lanes, streams: bool) -> None:
    upper, in_place, size = plan.upper != 0, plan.in_place != 0, plan.line_bytes
    target, source, first = arguments.target, arguments.source, block * plan.per_block
    row = Variable(first % plan.rows)
    for line in steps(first, at_most(first + plan.per_block, plan.lines)):
        edge = clamp(plan.first_edge + row.value * plan.itemsize, 0, size)
        # In place, only the zeros need writing.
        start, end = where(in_place & ~upper, edge, 0), where(in_place & upper, edge, size)
        at = line * size + start
        _write_row(target + at, source + at, end - start, edge - start, upper, streams)
        row.value = where(row.value + 1 == plan.rows, 0, row.value + 1)
    if streams:
        finish_streaming()


def _write_row(
    to: Pointer, source: Pointer, size: Lanes, edge: Lanes, upper: Lanes, streams: bool
) -> None:
    """Keep the bytes before `edge`, or if `upper` those from there on."""

    def read(at: Lanes, width: int) -> Lanes:
        def masked() -> Lanes:
            before = lane_numbers(INT8, width) < clamp(edge - at, 0, width).to(INT8)
            return where(before ^ upper, reader(source)(at, width), 0)

        if width < CACHE_LINE:
            return masked()
        keeps_some = where(upper, at + width > edge, at < edge)
        return choose(keeps_some, masked, lambda: constant(0, UINT8, width))

    write_run(to, size, read, streams)
