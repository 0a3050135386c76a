"""Copying the part of each matrix that lies on one side of a diagonal, and zeroing the rest."""

import functools
import math

from numpy import ndarray

from fastops._core.dtypes import INT8, UINT8
from fastops._core.intmath import ceil_div
from fastops._kernels.copy.regions import BLOCK_BYTES, BYTES_PER_NANOSECOND
from fastops._kernels.copy.runs import SHORTEST_STREAMED, reader, write_run
from fastops._kernels.copy.strided import copied, copy_into
from fastops._plan import grid
from fastops._plan.describing import describing
from fastops._plan.strides import Shape
from fastops._simd.lang.flow import Variable, choose, steps
from fastops._simd.lang.kernel import compile_kernel
from fastops._simd.lang.lanes import Lanes, at_most, clamp, constant, lane_numbers, where
from fastops._simd.lang.memory import CACHE_LINE, Pointer, finish_streaming
from fastops._simd.tuning import STREAMED_BYTES


def keep_triangle(target: ndarray, source: ndarray, diagonal: int, upper: bool) -> None:
    """The arrays have one shape, and are either the same object or apart."""
    if describing() or not target.size:
        return
    if not target.flags.c_contiguous:
        if target.mT.flags.c_contiguous:
            flipped = target.mT
            keep_triangle(flipped, flipped if source is target else source.mT, -diagonal, not upper)
        else:
            dense = copied(source)
            keep_triangle(dense, dense, diagonal, upper)
            copy_into(target, dense)
        return
    if not source.flags.c_contiguous or source.dtype != target.dtype:
        copy_into(target, source)
        source = target
    rows, cols = target.shape[-2:]
    edge = min(max(diagonal + (not upper), -rows), cols) * target.itemsize
    _plan(target.shape, target.itemsize, upper, source is target).run(target, source, edge)


@functools.lru_cache(maxsize=256)
def _plan(shape: Shape, itemsize: int, upper: bool, in_place: bool) -> grid.Grid:
    lines, line_bytes = math.prod(shape[:-1]), shape[-1] * itemsize
    size, per_block = lines * line_bytes, ceil_div(BLOCK_BYTES, line_bytes)
    streams = size >= STREAMED_BYTES and line_bytes >= SHORTEST_STREAMED
    words = lines, per_block, shape[-2], line_bytes, itemsize, upper, in_place
    nanoseconds = size / BYTES_PER_NANOSECOND + 2 * lines
    return grid.Grid(_task(streams), ceil_div(lines, per_block), nanoseconds, words)


@functools.cache
def _task(streams: bool) -> int:
    def task(work: Lanes, block: Lanes, worker: Lanes) -> None:
        words, arguments = grid.traced_plan_and_arguments(work)
        lines, per_block, rows, size, itemsize = (words[index] for index in range(5))
        upper, in_place = words[5] != 0, words[6] != 0
        target, source = Pointer.at(arguments[0], UINT8), Pointer.at(arguments[1], UINT8)
        first, first_edge = block * per_block, arguments[2]
        row = Variable(first % rows)
        for line in steps(first, at_most(first + per_block, lines)):
            edge = clamp(first_edge + row.value * itemsize, 0, size)
            # In place, only the zeros need writing.
            start, end = where(in_place & ~upper, edge, 0), where(in_place & upper, edge, size)
            at = line * size + start
            _write_row(target + at, source + at, end - start, edge - start, upper, streams)
            row.value = where(row.value + 1 == rows, 0, row.value + 1)
        if streams:
            finish_streaming()

    return compile_kernel(task).address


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
