"""Factoring or solving one matrix in place, a strip of columns after another.

A strip is two vectors wide, and rows are padded to whole strips. Nearly all the arithmetic is in
`substitute`, which brings a strip up to date with the columns to its left, a register tile at a
time. LU and Cholesky are that, and then a factorisation within the strip.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastops._core.dtypes import BOOL, COMPLEX, DType, real_dtype
from fastops._kernels.gemm.tile import accumulate
from fastops._kernels.solvers import formulas
from fastops._kernels.solvers.formulas import (
    Determinant,
    Extremes,
    as_number,
    conjugate,
    largest_bits,
    largest_size,
    may_need_scaling,
    minus_product,
    real_part,
)
from fastops._kernels.solvers.panel import Panel
from fastops._simd.lang import target
from fastops._simd.lang.complex import Number
from fastops._simd.lang.flow import Variable, patch, select, steps, when
from fastops._simd.lang.lanes import (
    Lanes,
    across_lanes,
    at_least,
    at_most,
    constant,
    lane_numbers,
    sqrt,
    where,
)
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Int
from fastops._simd.lang.target import has_32_registers, pair_width
from fastops._simd.math.division import divide

BLOCK_NANOSECONDS = 4000

_Read = Callable[[Number], Number]


def nanoseconds_for(products: float, dtype: DType) -> float:
    """The time of so many multiply-adds."""
    return 50 + products * dtype.itemsize * (4 if dtype in COMPLEX else 1) / 100


def tile_rows(dtype: DType) -> int:
    """Divides the strip's width."""
    return min(8 if has_32_registers() and dtype not in COMPLEX else 4, pair_width(dtype))


class View(NamedTuple):
    corner: Pointer
    row_step: Lanes | int
    col_step: Lanes | int
    narrow: bool = False  # whether a strip has half the usual width

    def at(self, row: Lanes | int, col: Lanes | int = 0) -> Pointer:
        return self.corner.plus_bytes(self.row_step * row).plus_bytes(self.col_step * col)

    def since(self, row: Lanes | int, col: Lanes | int) -> View:
        return self._replace(corner=self.at(row, col))

    def transposed(self) -> View:
        return View(self.corner, self.col_step, self.row_step)

    def upside_down(self, rows: Lanes) -> View:
        return self.since(rows - 1, 0)._replace(row_step=-self.row_step)

    def strip(self, row: Lanes | int) -> Number:
        return self.at(row).load(pair_width(self.corner.dtype) >> self.narrow)


class Strides(NamedTuple):
    """Of a batch of matrices, in a task's plan."""

    matrix: Int = 0
    row: Int = 0
    col: Int = 0

    def view(self, address: Lanes, matrix: Lanes, dtype: DType) -> View:
        return View(Pointer.at(address + matrix * self.matrix, dtype), self.row, self.col)


def substitute(
    lower: View,
    x: View,
    rows: Lanes,
    depth: Lanes,
    unit: Lanes,
    read: _Read = lambda value: value,
) -> None:
    """Solve for the first `depth` rows of a strip, and eliminate them from its other rows.

    `depth` is `rows` or a whole number of tiles. `read` is applied to the elements of `lower`.
    """
    height = tile_rows(x.corner.dtype)
    for top in steps(0, rows, height):
        lines = [at_most(top + line, rows - 1) for line in range(height)]
        tile = Variable(_reduced_tile(lower, x, lines, at_most(top, depth), read))
        with when(top < depth):
            tile.value = _solved_tile(lower, lines, list(tile.value), rows - top, unit, read)
        # A row past the end stands on the last one, which is therefore written after it.
        for line, values in reversed(list(zip(lines, tile.value, strict=True))):
            x.at(line).store(values)


def _reduced_tile(
    lower: View, x: View, lines: list[Lanes], depth: Lanes, read: _Read
) -> tuple[Number, ...]:
    sums = accumulate(
        depth,
        lambda k, row: read(lower.at(lines[row], k).load()),
        lambda k, _: -x.strip(k),  # a vector's sign folds into the FMA, but a scalar's does not
        rows=len(lines),
        vectors=1,
        start=[[x.strip(line)] for line in lines],
    )
    return tuple(total for (total,) in sums)


def _solved_tile(
    lower: View, lines: list[Lanes], tile: list[Number], rows: Lanes, unit: Lanes, read: _Read
) -> tuple[Number, ...]:
    for i, line in enumerate(lines):
        for j in range(i):
            tile[i] = minus_product(tile[i], read(lower.at(line, lines[j]).load()), tile[j])
        result = Variable(tile[i])
        with when(~unit & (rows > i)):
            result.value = divide(tile[i], read(lower.at(line, line).load()).spread(tile[i].width))
        tile[i] = result.value
    return tuple(tile)


def needs_scaling(a: View, n: Lanes) -> Lanes:
    """Whether `lu` must not take a matrix as it is. Zeros pad its rows."""
    zeros = constant(0, real_dtype(a.corner.dtype), pair_width(a.corner.dtype))
    least, most = Variable(zeros[0].like(np.inf)), Variable(zeros)
    for row in steps(0, n):
        least.value = at_most(least.value, largest_size(zeros[0], a.at(row, row).load()))
        for col in steps(0, n, zeros.width):
            most.value = largest_size(most.value, a.since(0, col).strip(row))
    doubtful = may_need_scaling(least.value, across_lanes(at_least, most.value))
    return patch(doubtful, doubtful, lambda: _lines_need_scaling(a, n))


def _lines_need_scaling(a: View, n: Lanes) -> Lanes:
    real, width = real_dtype(a.corner.dtype), pair_width(a.corner.dtype)
    zeros = constant(0, real, width)
    rows, cols = Variable(Extremes.of_nothing(zeros[0])), Variable(Extremes.of_nothing(zeros))
    for row in steps(0, n):
        most = Variable(zeros.bits)
        for col in steps(0, n, width):
            most.value = largest_bits(most.value, a.since(0, col).strip(row))
        rows.value = rows.value.including(across_lanes(at_least, most.value))
    for col in steps(0, n, width):
        most = Variable(zeros.bits)
        for row in steps(0, n):
            most.value = largest_bits(most.value, a.since(0, col).strip(row))
        inside = lane_numbers(zeros.bits.dtype, width) < (n - col).to(zeros.bits.dtype)
        cols.value = cols.value.including(where(inside, most.value, most.value[0]))
    least = across_lanes(at_most, cols.value.least)
    return formulas.needs_scaling(rows.value, Extremes(least, rows.value.most))


def triangle_needs_scaling(a: View, n: Lanes) -> Lanes:
    """In `substitute`, a product is about as large as an unknown times its diagonal element."""
    zero = constant(0, real_dtype(a.corner.dtype))
    diagonal = Variable(Extremes.of_nothing(zero))
    for row in steps(0, n):
        diagonal.value = diagonal.value.including(largest_bits(zero.bits, a.at(row, row).load()))
    return diagonal.value.near_the_ends()


def lu(
    a: View,
    rows: Lanes,
    length: Lanes,
    columns: tuple[Lanes, Lanes],
    scratch: Lanes,
    on_swap: Callable[[Lanes, Lanes], None],
) -> None:
    """Factor a range of columns, from the diagonal down. Rows are swapped over all their `length`.

    `scratch` is the address of a `Panel`'s cells.
    """
    (first, last), width = columns, pair_width(a.corner.dtype)
    cells = Pointer.at(scratch, real_dtype(a.corner.dtype))

    def swap(top: Lanes, one: Lanes, other: Lanes) -> None:
        swap_rows(a, length, top + one, top + other)
        on_swap(top + one, top + other)

    for col in steps(first, last, width):
        done = a.since(first, first)
        substitute(done, a.since(first, col), rows - first, col - first, constant(True, BOOL))
        panel = Panel(cells, a.at(col, col), a.row_step, rows - col)
        panel.factor(at_most(last - col, width), functools.partial(swap, col))


def swap_rows(a: View, length: Lanes | int, one: Lanes, other: Lanes) -> None:
    real, count = real_dtype(a.corner.dtype), target.register_bytes()
    starts = [Pointer(a.at(row).ir, real) for row in (one, other)]
    for offset in steps(0, length * a.corner.dtype.itemsize, count):
        cells = [start.plus_bytes(offset) for start in starts]
        values = [cell.load(count // real.itemsize) for cell in cells]
        cells[0].store(values[1])
        cells[1].store(values[0])


def store_determinant(
    factors: View, n: Lanes, sign: Lanes, results: Lanes, logs: Lanes, index: Lanes
) -> None:
    """From `lu`'s results. Unless `logs` is null, it gets the logarithm and `results` the sign.

    A `sign` of 0 marks a matrix that needs scaling, which gets NaN.
    """
    dtype, real = factors.corner.dtype, real_dtype(factors.corner.dtype)
    start = where(sign == 0, np.nan, sign.to(real))
    product = Determinant(as_number(start, factors.at(0).load()))
    for row in steps(0, n):
        product.multiply(factors.at(row, row).load())
    unit, log = product.sign_and_log()
    Pointer.at(results, dtype)[index] = select(logs == 0, product.value(), unit)
    with when(logs != 0):
        Pointer.at(logs, real)[index] = log


def cholesky(a: View, n: Lanes) -> None:
    """Replace the matrix by its upper factor, which has 0 or NaN on the diagonal if it fails."""
    width = pair_width(a.corner.dtype)
    for col in steps(0, n, width):
        strip, end = a.since(0, col), at_most(col + width, n)
        substitute(a.transposed(), strip, end, col, constant(False, BOOL), conjugate)
        _cholesky_in_strip(a.since(col, col), end - col)
        for row in steps(end, n):
            strip.at(row).store(strip.strip(row).like(0))


def _cholesky_in_strip(strip: View, size: Lanes) -> None:
    """The upper factor of the square at the strip's corner."""
    dtype = strip.corner.dtype
    lanes = lane_numbers(np.dtype(f"i{real_dtype(dtype).itemsize}"), pair_width(dtype))
    for col in steps(0, size):
        values = strip.strip(col)
        root = sqrt(real_part(strip.at(col, col).load()))
        here = select(lanes == col.to(lanes.dtype), as_number(root, values), values.like(0))
        finished = select(lanes > col.to(lanes.dtype), values / root, here)
        strip.at(col).store(finished)
        for row in steps(col + 1, size):
            factor = conjugate(strip.at(col, row).load())
            strip.at(row).store(minus_product(strip.strip(row), factor, finished))
