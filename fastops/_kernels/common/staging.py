"""Traced copies between arrays and a task's scratch memory, converting the dtype on the way."""

from __future__ import annotations

from typing import Any, NamedTuple

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import round_up
from fastops._kernels.common.strided_copy import transposed
from fastops._plan.refs import Ref, new
from fastops._simd.lang.complex import Number
from fastops._simd.lang.convert import convert
from fastops._simd.lang.flow import Variable, steps, when
from fastops._simd.lang.lanes import Lanes, at_most, constant
from fastops._simd.lang.memory import CACHE_LINE, Pointer
from fastops._simd.lang.target import vector_width


class Matrix(NamedTuple):
    """Rows and columns in memory. Steps are in bytes."""

    corner: Pointer
    row_step: Any
    col_step: Any
    ahead: Lanes | None = None  # bytes to the next such matrix, which a copy of this one prefetches

    @staticmethod
    def dense(corner: Pointer, pitch: Lanes | int) -> Matrix:
        return Matrix(corner, pitch * corner.dtype.itemsize, corner.dtype.itemsize)

    def at(self, row: Lanes | int, col: Lanes | int) -> Pointer:
        return self.corner.plus_bytes(self.row_step * row + self.col_step * col)

    def starting(self, row: Lanes | int, col: Lanes | int) -> Matrix:
        return self._replace(corner=self.at(row, col))

    def flipped(self) -> Matrix:
        return self._replace(row_step=self.col_step, col_step=self.row_step)

    def visit(self, row: Lanes | int, col: Lanes | int) -> Pointer:
        """`at`, with the prefetch."""
        place = self.at(row, col)
        if self.ahead is not None:
            place.plus_bytes(self.ahead).prefetch()
        return place


def zero(dtype: DType, width: int = 1) -> Number:
    return convert(constant(0, dt.real_dtype(dtype), width), dtype)


def clear(start: Pointer, count: Lanes) -> None:
    """Zero `count` elements, rounded up to whole vectors."""
    width = vector_width(start.dtype)
    for index in steps(0, count, width):
        (start + index).store(zero(start.dtype, width))


def new_scratch(workers: int, worker_bytes: int) -> Ref:
    """In a step: memory for `scratch_of`. `worker_bytes` is a multiple of the cache line."""
    return new((workers * worker_bytes + CACHE_LINE,), dt.UINT8)


def scratch_of(worker: Lanes, address: Lanes, worker_bytes: Lanes, dtype: DType) -> Pointer:
    return Pointer.at(round_up(address, CACHE_LINE) + worker * worker_bytes, dtype)


def copy_matrix(
    to: Matrix,
    source: Matrix,
    rows: Lanes,
    cols: Lanes,
    width: int,
    *,
    every_other: bool = False,
    transposing: bool = False,
) -> None:
    """Copy with any steps, touching nothing outside either matrix's span.

    Contiguous rows move as vectors. The flags add vector code for a source whose rows skip every
    other element, and for one whose columns are contiguous.
    """
    size = source.corner.dtype.itemsize
    done = Variable(constant(0, dt.INT64))  # columns
    dense = (cols > 0) & (to.col_step == to.corner.dtype.itemsize)

    packed = to._replace(col_step=to.corner.dtype.itemsize)

    def by_vectors(reach: Lanes, step: int) -> None:
        known = source._replace(col_step=step * size)
        for row in steps(0, rows):
            for col in steps(0, reach, width):
                col = at_most(col, reach - width)  # the last vector overlaps the one before
                values = known.visit(row, col).load(step * width)
                packed.visit(row, col).store(values if step == 1 else values[::step])
        done.value = reach

    with when(dense & (source.col_step == size)):
        with when(cols >= width):
            by_vectors(cols, 1)
        with when(cols < width):
            for row in steps(0, rows):
                to.at(row, 0).store_some(cols, source.at(row, 0).load_some(cols, width))
        done.value = cols
    if every_other:
        with when(dense & (source.col_step == 2 * size) & (cols > width)):
            by_vectors(cols - 1, 2)  # a wide load reads up to the next column
    if transposing:
        fits = (done.value == 0) & (rows >= width) & (cols >= width)
        with when(dense & fits & (source.row_step == size)):
            _transpose(packed, source._replace(row_step=size), rows, cols, width)
            done.value = cols
    with when(done.value < cols):
        for row in steps(0, rows):
            for col in steps(done.value, cols):
                to.at(row, col).store(source.at(row, col).load())


def _transpose(to: Matrix, source: Matrix, rows: Lanes, cols: Lanes, side: int) -> None:
    for col in steps(0, cols, side):
        col = at_most(col, cols - side)
        for row in steps(0, rows, side):
            row = at_most(row, rows - side)
            square = [source.visit(row, col + line).load(side) for line in range(side)]
            for line, values in enumerate(transposed(square)):
                to.at(row + line, col).store(values)
