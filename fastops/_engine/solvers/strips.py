"""Kernels that factor or solve one matrix at a time, a strip of columns after another.

A strip is a few vectors wide, and rows are padded to whole strips. Nearly all the arithmetic is
in `_substitute`, which brings a strip up to date with the columns to its left, a register tile at
a time. LU and Cholesky are that, and then a factorisation within the strip.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fastops._dtypes import BOOL, COMPLEX, INT64, UINT8, DType, real_dtype
from fastops._engine import grid, team, threads
from fastops._engine.gemm.tile import accumulate, has_32_registers, pair_width
from fastops._engine.solvers.formulas import (
    Determinant,
    as_number,
    conjugate,
    minus_product,
    real_part,
)
from fastops._engine.solvers.panel import Panel, scratch_bytes
from fastops._simd import target
from fastops._simd.complex import Number
from fastops._simd.division import divide
from fastops._simd.flow import Variable, select, steps, when
from fastops._simd.kernel import compile_kernel
from fastops._simd.lanes import Lanes, at_most, constant, lane_numbers, sqrt
from fastops._simd.memory import CACHE_LINE, Pointer

_BLOCK_NANOSECONDS = 4000
_SHARED_ROWS = 192  # of a triangle that is worth a second thread for one strip

_Read = Callable[[Number], Number]


def _tile_rows(dtype: DType) -> int:
    """Divides the strip's width."""
    return min(8 if has_32_registers() and dtype not in COMPLEX else 4, pair_width(dtype))


class _View(NamedTuple):
    corner: Pointer
    row_step: Lanes | int
    col_step: Lanes | int
    narrow: bool = False  # whether a strip has half the usual width

    def at(self, row: Lanes | int, col: Lanes | int = 0) -> Pointer:
        return self.corner.plus_bytes(self.row_step * row).plus_bytes(self.col_step * col)

    def since(self, row: Lanes | int, col: Lanes | int) -> _View:
        return self._replace(corner=self.at(row, col))

    def transposed(self) -> _View:
        return _View(self.corner, self.col_step, self.row_step)

    def strip(self, row: Lanes | int) -> Number:
        return self.at(row).load(pair_width(self.corner.dtype) >> self.narrow)


def _substitute(
    lower: _View,
    x: _View,
    rows: Lanes,
    depth: Lanes,
    unit: Lanes,
    read: _Read = lambda value: value,
) -> None:
    """Solve for the first `depth` rows of a strip, and eliminate them from its other rows.

    `depth` is `rows` or a whole number of tiles. `read` is applied to the elements of `lower`.
    """
    height = _tile_rows(x.corner.dtype)
    for top in steps(0, rows, height):
        lines = [at_most(top + line, rows - 1) for line in range(height)]
        tile = Variable(_reduced_tile(lower, x, lines, at_most(top, depth), read))
        with when(top < depth):
            tile.value = _solved_tile(lower, lines, list(tile.value), rows - top, unit, read)
        # A row past the end stands on the last one, which is therefore written after it.
        for line, values in reversed(list(zip(lines, tile.value, strict=True))):
            x.at(line).store(values)


def _reduced_tile(
    lower: _View, x: _View, lines: list[Lanes], depth: Lanes, read: _Read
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
    lower: _View, lines: list[Lanes], tile: list[Number], rows: Lanes, unit: Lanes, read: _Read
) -> tuple[Number, ...]:
    for i, line in enumerate(lines):
        for j in range(i):
            tile[i] = minus_product(tile[i], read(lower.at(line, lines[j]).load()), tile[j])
        result = Variable(tile[i])
        with when(~unit & (rows > i)):
            result.value = divide(tile[i], read(lower.at(line, line).load()).spread(tile[i].width))
        tile[i] = result.value
    return tuple(tile)


def _cholesky_in_strip(strip: _View, size: Lanes) -> None:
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


class _Call:
    """A task's arguments: see `_run`."""

    def __init__(self, work: Lanes, block: Lanes, seat: Lanes, dtype: DType) -> None:
        _, self._words = grid.traced_plan_and_arguments(work)
        self._block, self.seat, self.dtype = block, seat, dtype

    def units(self) -> Iterator[Lanes]:
        count, each = self._words[0], self._words[1]
        return steps(self._block * each, at_most((self._block + 1) * each, count))

    def view(self, operand: int, matrix: Lanes, dense: bool = True) -> _View:
        address, batch_step, row_step, col_step = (
            self._words[2 + 4 * operand + i] for i in range(4)
        )
        corner = Pointer.at(address + matrix * batch_step, self.dtype)
        return _View(corner, row_step, self.dtype.itemsize if dense else col_step)

    def words(self, operands: int, count: int) -> list[Lanes]:
        return [self._words[2 + 4 * operands + i] for i in range(count)]


def _substitution_task(call: _Call, narrow: bool = False) -> None:
    rows, strips, unit = call.words(2, 3)
    for index in call.units():
        matrix, col = index // strips, index % strips * (pair_width(call.dtype) >> narrow)
        strip = call.view(1, matrix).since(0, col)._replace(narrow=narrow)
        _substitute(call.view(0, matrix, dense=False), strip, rows, rows, unit != 0)


def _narrow_substitution_task(call: _Call) -> None:
    _substitution_task(call, narrow=True)


def _lu_task(call: _Call) -> None:
    rows, length, first, last, signs, scratch, seat_bytes = call.words(1, 7)
    cells = Pointer.at(
        scratch + (-scratch & (CACHE_LINE - 1)) + call.seat * seat_bytes, real_dtype(call.dtype)
    )
    width = pair_width(call.dtype)
    for matrix in call.units():
        a, sign = call.view(0, matrix), Pointer.at(signs, INT64) + matrix
        for col in steps(first, last, width):
            done = a.since(first, first)
            _substitute(done, a.since(first, col), rows - first, col - first, constant(True, BOOL))
            swap = functools.partial(_swap_rows, a.since(col, 0), length, sign)
            panel = Panel(cells, a.at(col, col), a.row_step, rows - col)
            panel.factor(at_most(last - col, width), swap)


def _swap_rows(a: _View, length: Lanes, sign: Pointer, one: Lanes, other: Lanes) -> None:
    sign.store(-sign.load())
    real, count = real_dtype(a.corner.dtype), target.register_bytes()
    starts = [Pointer(a.at(row).ir, real) for row in (one, other)]
    for offset in steps(0, length * a.corner.dtype.itemsize, count):
        cells = [start.plus_bytes(offset) for start in starts]
        values = [cell.load(count // real.itemsize) for cell in cells]
        cells[0].store(values[1])
        cells[1].store(values[0])


def _cholesky_task(call: _Call) -> None:
    (n,), width = call.words(1, 1), pair_width(call.dtype)
    for matrix in call.units():
        a = call.view(0, matrix)
        for col in steps(0, n, width):
            strip, end = a.since(0, col), at_most(col + width, n)
            _substitute(a.transposed(), strip, end, col, constant(False, BOOL), conjugate)
            _cholesky_in_strip(a.since(col, col), end - col)
            for row in steps(end, n):
                strip.at(row).store(strip.strip(row).like(0))


def _determinant_task(call: _Call) -> None:
    n, signs, results, logs = call.words(1, 4)
    real = real_dtype(call.dtype)
    for matrix in call.units():
        a, result = call.view(0, matrix), Pointer.at(results, call.dtype) + matrix
        product = Determinant(as_number(Pointer.at(signs, INT64)[matrix].to(real), a.at(0).load()))
        for row in steps(0, n):
            product.multiply(a.at(row, row).load())
        sign, log = product.sign_and_log()
        result.store(select(logs == 0, product.value(), sign))
        with when(logs != 0):
            Pointer.at(logs, real)[matrix] = log


@functools.cache
def _compiled(task: Callable[[_Call], None], dtype: DType) -> int:
    return compile_kernel(lambda work, block, seat: task(_Call(work, block, seat, dtype))).address


def _run(
    task: Callable[[_Call], None],
    units: int,
    products: float,
    views: list[np.ndarray],
    *words: np.ndarray | int | None,
    seats: int = team.MAX_SEATS,
) -> None:
    """Share out units of work, each of so many multiply-adds, on (batch, rows, columns) views."""
    blocks, each = _grid(task, views[0].dtype, units, products, seats)
    described = [word for view in views for word in (view, *view.strides)]
    blocks.run(units, each, *described, *words)


@functools.lru_cache(maxsize=256)
def _grid(
    task: Callable[[_Call], None], dtype: DType, units: int, products: float, seats: int
) -> tuple[grid.Grid, int]:
    nanoseconds = 50 + products * dtype.itemsize * (4 if dtype in COMPLEX else 1) / 100
    each = 1 + int(_BLOCK_NANOSECONDS / nanoseconds)
    return grid.Grid(
        _compiled(task, dtype), -(-units // each), units * nanoseconds, (), seats
    ), each


def substitute(lower: np.ndarray, x: np.ndarray, unit: bool) -> None:
    """x = inverse(lower) @ x. The triangle may have any strides."""
    (batch, n, k), width = x.shape, pair_width(x.dtype)
    leaves_threads_idle = 2 * batch * -(-k // width) <= threads.get_num_threads()
    task: Callable[[_Call], None] = _substitution_task
    if 2 * k <= width or (leaves_threads_idle and n >= _SHARED_ROWS):
        task, width = _narrow_substitution_task, width // 2  # which changes no bit
    strips = -(-k // width)
    _run(task, batch * strips, n * n * width / 2, [lower, x], n, strips, int(unit))


def lu(work: np.ndarray, first: int, last: int, signs: np.ndarray) -> None:
    """Factor these columns, from the diagonal down. Each swap of whole rows negates a sign."""
    batch, n, length = work.shape
    products = (n - first) * (last - first) * (last - first + 64) / 2
    seats, size = min(batch, threads.get_num_threads()), scratch_bytes(n - first)
    scratch = grid.empty((seats * size + CACHE_LINE,), UINT8)
    words = n, length, first, last, signs, scratch, size
    _run(_lu_task, batch, products, [work], *words, seats=seats)


def cholesky(a: np.ndarray) -> None:
    """Replace each matrix by its upper factor, which has 0 or NaN on the diagonal if it fails."""
    batch, n, _ = a.shape
    _run(_cholesky_task, batch, n * n * (n + 64) / 6, [a], n)


def determinant(
    factors: np.ndarray, signs: np.ndarray, result: np.ndarray, logs: np.ndarray | None
) -> None:
    """The determinants from `lu`'s results or, if there are `logs`, their signs and logarithms."""
    batch, n, _ = factors.shape
    _run(_determinant_task, batch, 200 * n, [factors], n, signs, result, logs)
