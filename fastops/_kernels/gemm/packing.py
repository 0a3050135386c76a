"""Copying a block of an operand into dense, aligned panels of the working dtype."""

import functools
from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

from fastops._core.dtypes import COMPLEX, DType, real_dtype
from fastops._kernels.common.strided_copy import transposed
from fastops._kernels.gemm.jobs import Matrix, load, working_dtype
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.lang.flow import choose, steps, when
from fastops._simd.lang.lanes import Lanes, at_most
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Int, compile_for
from fastops._simd.lang.target import vector_width

Order: TypeAlias = Literal["rows", "columns", "scattered"]  # what is dense in the source
_Store: TypeAlias = Callable[[Pointer, Lanes | int, Number], None]
_LINES_AHEAD = 8
_BYTES_AHEAD = 256


class Packing(NamedTuple):
    """Each `panel` columns of the source become a dense matrix, and these follow one another.

    A panel has room for whole vectors. Spare lanes hold zeros or repeat the last column,
    since leftovers could be subnormal and slow.
    """

    source: Matrix
    target: Int
    rows: Int
    cols: Int
    panel: Int


def order_of(matrix: Matrix, itemsize: int) -> Order:
    if matrix.col_step == itemsize:
        return "rows"
    return "columns" if matrix.row_step == itemsize else "scattered"


@functools.cache
def packer(dtype: DType, order: Order, conjugate: bool, planar: bool) -> int:
    """The address of a kernel for a `Packing`.

    If `planar`, a complex vector is stored as its real parts and then its imaginary parts, which
    `load_planar` reads without a shuffle.
    """

    def store(vector: Pointer, lane: Lanes | int, value: Number) -> None:
        value = value.conjugate() if conjugate else value
        if planar:
            parts = Pointer(vector.ir, real_dtype(dtype)) + lane
            parts[0], parts[vector_width(dtype)] = value
        else:
            vector[lane] = value

    if order == "columns":
        return compile_for(Packing, lambda job: pack_columns(job, dtype, store))
    return compile_for(Packing, lambda job: _pack_rows(job, dtype, order == "rows", store))


def load_planar(vector: Pointer) -> Number:
    width = vector_width(vector.dtype)
    if vector.dtype not in COMPLEX:
        return vector.load(width)
    parts = Pointer(vector.ir, real_dtype(vector.dtype))
    return Complex(parts.load(width), (parts + width).load(width))


def _pack_rows(job: Packing, dtype: DType, dense: bool, store: _Store) -> None:
    target = Pointer.at(job.target, working_dtype(dtype))
    width, step = vector_width(target.dtype), None if dense else job.source.col_step

    def copy(source: Pointer, to: Pointer, count: Lanes | None) -> None:
        source.plus_bytes(job.source.row_step * _LINES_AHEAD).prefetch()
        store(to, 0, load(source, width, step, count))

    for row in steps(0, job.rows):
        for first in steps(0, job.cols, job.panel):
            source = job.source.moved(row, first)
            line = target + (first * job.rows + row * job.panel)
            count = at_most(job.cols - first, job.panel)
            whole = count & -width
            for col in steps(0, whole, width):
                copy(source.moved(0, col).row(0, dtype), line + col, None)
            with when(whole < count):
                copy(source.moved(0, whole).row(0, dtype), line + whole, count - whole)


def pack_columns(job: Packing, dtype: DType, store: _Store) -> None:
    """Squares are transposed in registers."""
    target = Pointer.at(job.target, working_dtype(dtype))
    width, columns = vector_width(target.dtype), job.source.transposed()
    side = min(width, 16)

    def copy_strip(col: Lanes, corner: Pointer) -> None:
        starts = [columns.row(at_most(col + line, job.cols - 1), dtype) for line in range(side)]

        def square(row: Lanes) -> None:
            for start in starts:
                (start + row).plus_bytes(_BYTES_AHEAD).prefetch()
            for line, value in enumerate(_transposed([load(x + row, side) for x in starts])):
                store(corner + (row + line) * job.panel, 0, value)

        def squares() -> None:
            for row in steps(0, job.rows, side):
                square(at_most(row, job.rows - side))  # the last overlaps the one before

        def elements() -> None:
            for line in steps(0, side):
                start = columns.row(at_most(col + line, job.cols - 1), dtype)
                for row in steps(0, job.rows):
                    store(corner + row * job.panel, line, load(start + row, 1))

        choose(job.rows >= side, squares, elements)

    for first in steps(0, job.cols, job.panel):
        count = (at_most(job.cols - first, job.panel) + (width - 1)) & -width
        for col in steps(0, count, side):
            copy_strip(first + col, target + (first * job.rows + col))


def _transposed(square: list[Number]) -> list[Number]:
    if isinstance(square[0], Complex):
        return list(map(Complex, *(transposed(list(part)) for part in zip(*square, strict=True))))
    return transposed(square)
