"""Tiny matrices, one in each lane of a vector.

A group of matrices is transposed onto the stack, so that each element is a vector, and the
textbook algorithm runs on those. Pivoting swaps rows by selects. The same source is traced with
loops, for any size, or unrolled for one size, when the matrices live in registers.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np

from fastops._dtypes import COMPLEX, INT64, DType, real_dtype
from fastops._engine import grid
from fastops._engine.movers import transposed
from fastops._engine.solvers.formulas import (
    Determinant,
    as_number,
    conjugate,
    minus_product,
    nonzero,
    pivot_rank,
    real_part,
)
from fastops._simd import target
from fastops._simd.complex import Complex, Number
from fastops._simd.division import divide
from fastops._simd.flow import Variable, patch, select, steps
from fastops._simd.kernel import compile_kernel
from fastops._simd.lanes import Lanes, any_lane, at_most, constant, sqrt, where
from fastops._simd.memory import Pointer

LARGEST = 16  # rows or columns
LARGEST_UNROLLED = 4
UNROLLED_BATCH = 256  # fewer matrices do not repay a kernel for their size
_BLOCK, _UNROLLED_BLOCK = 64, 512  # matrices
_AHEAD = 2048  # bytes to prefetch

Index: TypeAlias = Any  # an int in unrolled code, else Lanes


@dataclasses.dataclass(frozen=True)
class _Matrix:
    """A view of vectors on the stack. A complex element is two of them."""

    cells: Pointer
    width: int
    parts: int
    row_step: Index
    col_step: Index = 1
    origin: Index = 0

    def _cell(self, row: Index, col: Index) -> Pointer:
        element = self.origin + row * self.row_step + col * self.col_step
        return self.cells + element * (self.parts * self.width)

    def __getitem__(self, position: tuple[Index, Index]) -> Number:
        cell = self._cell(*position)
        real = cell.load(self.width)
        return Complex(real, (cell + self.width).load(self.width)) if self.parts == 2 else real

    def __setitem__(self, position: tuple[Index, Index], value: Number) -> None:
        cell = self._cell(*position)
        for part, lanes in enumerate(value if self.parts == 2 else [value]):
            (cell + part * self.width).store(lanes)

    def transposed(self) -> _Matrix:
        return dataclasses.replace(self, row_step=self.col_step, col_step=self.row_step)

    def upside_down(self, rows: Index) -> _Matrix:
        origin = self.origin + (rows - 1) * self.row_step
        return dataclasses.replace(self, row_step=-self.row_step, origin=origin)


class Group:
    """The `width` matrices from `first` on. Lanes past the batch's end repeat its last matrix.

    The arguments are A, B, the result, one real number for each matrix, and a flag.
    """

    def __init__(
        self, dtype: DType, words: Pointer, first: Lanes, sizes: tuple[int, int] | None
    ) -> None:
        self.dtype, self.width = dtype, _width(dtype)
        self._real, self._parts = real_dtype(dtype), 1 + (dtype in COMPLEX)
        self._words, self._first, self._left = words, first, words[5] - first
        self.flag = words[4] != 0
        self.n: Index = sizes[0] if sizes else words[6]
        self.k: Index = sizes[1] if sizes else words[7]
        self.range: Callable[..., Iterable[Index]] = range if sizes else steps
        self.zero = constant(0, self._real, self.width)
        self.failure = Variable(self.zero)  # the first bad diagonal element, counting from 1

    def matrix(self, cols: Index) -> _Matrix:
        elements = LARGEST**2 if isinstance(cols, Lanes) else self.n * cols
        cells = Pointer.on_stack(self._real, (elements * self._parts + self.width) * self.width)
        return _Matrix(cells, self.width, self._parts, cols)

    def load(self, argument: int, cols: Index) -> _Matrix:
        matrix, width = self.matrix(cols), self.width
        count, starts = self._starts(argument, cols)
        if isinstance(count, int):
            starts[0].plus_bytes(_AHEAD).prefetch(count * width)
        for offset in self.range(0, count, width):
            rows = [(start + offset).load_some(_word(count - offset), width) for start in starts]
            for line, lanes in enumerate(transposed(rows)):
                (matrix.cells + (offset + line) * width).store(lanes)
        return matrix

    def store(self, matrix: _Matrix, cols: Index) -> None:
        count, starts = self._starts(2, cols)
        for offset in self.range(0, count, self.width):
            cells = matrix.cells + offset * self.width
            lines = [(cells + line * self.width).load(self.width) for line in range(self.width)]
            for start, lanes in zip(starts, transposed(lines), strict=True):
                (start + offset).store_some(_word(count - offset), lanes)

    def _starts(self, argument: int, cols: Index) -> tuple[Index, list[Pointer]]:
        count = self.n * cols * self._parts
        base = Pointer.at(self._words[argument], self._real) + self._first * count
        return count, [base + at_most(self._left - 1, lane) * count for lane in range(self.width)]

    def store_scalars(self, argument: int, values: Number) -> None:
        start = Pointer.at(self._words[argument], values.dtype) + self._first
        start.store_some(self._left, values)

    def fail_where(self, bad: Lanes, index: Index) -> None:
        earlier = self.failure.value
        self.failure.value = where(bad & (earlier == 0), _word(index + 1).to(self._real), earlier)

    def finish(self, result: _Matrix, cols: Index) -> Lanes:
        self.store(result, cols)
        self.store_scalars(3, self.failure.value)
        return any_lane(self.failure.value != 0)


def _word(index: Index) -> Lanes:
    return index if isinstance(index, Lanes) else constant(index, INT64)


def _width(dtype: DType) -> int:
    return min(target.register_bytes() // real_dtype(dtype).itemsize, 8)


def _eliminate(group: Group, a: _Matrix, b: _Matrix | None = None) -> Lanes:
    """Make `a` upper triangular, doing the same to `b`'s rows. Returns the permutation's sign."""
    sign = Variable(group.zero.like(1))
    for col in group.range(0, group.n):

        def columns(first: Index) -> Iterable[tuple[_Matrix, Index]]:
            yield from ((a, j) for j in group.range(first, group.n))
            if b is not None:
                yield from ((b, j) for j in group.range(0, group.k))

        for row in group.range(col + 1, group.n):
            swap = pivot_rank(a[row, col]) > pivot_rank(a[col, col])
            sign.value = where(swap, -sign.value, sign.value)
            for m, j in columns(col):
                m[col, j], m[row, j] = select(swap, (m[row, j], m[col, j]), (m[col, j], m[row, j]))
        pivot = nonzero(a[col, col])
        for row in group.range(col + 1, group.n):
            factor = divide(a[row, col], pivot)
            for m, j in columns(col + 1):
                m[row, j] = minus_product(m[row, j], factor, m[col, j])
    return sign.value


def _substitute(group: Group, a: _Matrix, b: _Matrix, upper: bool) -> Lanes:
    """Solve with a triangle of `a`, and finish."""
    n, x = group.n, b
    for row in group.range(0, n):
        group.fail_where(a[row, row] == 0, row)
    if upper:
        a, x = a.upside_down(n).transposed().upside_down(n).transposed(), b.upside_down(n)
    for row in group.range(0, n):
        for col in group.range(0, group.k):
            rest = Variable(x[row, col])
            for j in group.range(0, row):
                rest.value = minus_product(rest.value, a[row, j], x[j, col])
            x[row, col] = divide(rest.value, a[row, row])
    return group.finish(b, group.k)


def solve(group: Group) -> Lanes:
    a, b = group.load(0, group.n), group.load(1, group.k)
    _eliminate(group, a, b)
    return _substitute(group, a, b, upper=True)


def invert(group: Group) -> Lanes:
    a, b = group.load(0, group.n), group.matrix(group.n)
    for row in group.range(0, group.n):
        for col in group.range(0, group.n):
            b[row, col] = a[0, 0].like(0)
        b[row, row] = a[0, 0].like(1)
    _eliminate(group, a, b)
    return _substitute(group, a, b, upper=True)


def solve_lower(group: Group, upper: bool = False) -> Lanes:
    """The flag stands for a diagonal of ones."""
    a, b = group.load(0, group.n), group.load(1, group.k)
    for row in group.range(0, group.n):
        a[row, row] = select(group.flag, a[row, row].like(1), a[row, row])
    return _substitute(group, a, b, upper)


def solve_upper(group: Group) -> Lanes:
    return solve_lower(group, upper=True)


def cholesky_lower(group: Group, upper: bool = False) -> Lanes:
    matrix = group.load(0, group.n)
    a = matrix.transposed() if upper else matrix

    def remainder(row: Index, col: Index) -> Number:
        rest = Variable(a[row, col])
        for j in group.range(0, col):
            rest.value = minus_product(rest.value, a[row, j], conjugate(a[col, j]))
        return rest.value

    for col in group.range(0, group.n):
        square = remainder(col, col)
        root = sqrt(real_part(square))
        group.fail_where(~(root > 0), col)
        a[col, col] = as_number(root, square)
        for row in group.range(col + 1, group.n):
            a[row, col], a[col, row] = remainder(row, col) / root, square.like(0)
    return group.finish(matrix, group.n)


def cholesky_upper(group: Group) -> Lanes:
    return cholesky_lower(group, upper=True)


def _determinant(group: Group, a: _Matrix, sign: Number) -> Determinant:
    product = Determinant(sign)
    for row in group.range(0, group.n):
        product.multiply(a[row, row])
    return product


def _triangulated(group: Group) -> tuple[_Matrix, Number]:
    a = group.load(0, group.n)
    return a, as_number(_eliminate(group, a), a[0, 0])


def det(group: Group) -> None:
    """The plain product of the pivots, unless it comes near an end of the range on the way."""
    a, sign = _triangulated(group)
    info = np.finfo(group.dtype)
    product, extreme = Variable(sign), Variable(group.zero != 0)
    for row in group.range(0, group.n):
        product.value *= a[row, row]
        size = pivot_rank(product.value).view(group.zero.dtype)
        extreme.value |= ~((size > float(info.tiny / info.eps)) & (size < np.inf))
    value = patch(product.value, extreme.value, lambda: _determinant(group, a, sign).value())
    group.store_scalars(2, value)


def slogdet(group: Group) -> None:
    sign, log = _determinant(group, *_triangulated(group)).sign_and_log()
    group.store_scalars(2, sign)
    group.store_scalars(3, log)


Method: TypeAlias = Callable[[Group], Lanes | None]  # returns whether some matrix failed


@functools.cache
def _task(method: Method, dtype: DType, sizes: tuple[int, int] | None) -> int:
    def task(work: Lanes, block: Lanes, seat: Lanes) -> Lanes:
        _, words = grid.traced_plan_and_arguments(work)
        status = Variable(block.like(0))
        size = _UNROLLED_BLOCK if sizes else _BLOCK
        for first in steps(block * size, at_most((block + 1) * size, words[5]), _width(dtype)):
            if (failed := method(Group(dtype, words, first, sizes))) is not None:
                status.value |= failed.to(INT64)
        return status.value

    return compile_kernel(task).address


@functools.lru_cache(maxsize=256)
def _grid(method: Method, dtype: DType, batch: int, n: int, k: int) -> grid.Grid:
    unrolled = max(n, k) <= LARGEST_UNROLLED and batch >= UNROLLED_BATCH and dtype not in COMPLEX
    task = _task(method, dtype, (n, k) if unrolled else None)
    blocks = -(-batch // (_UNROLLED_BLOCK if unrolled else _BLOCK))
    return grid.Grid(task, blocks, batch * n * (n + k) * (n + 8) * dtype.itemsize / 200)


def run(
    method: Method,
    a: np.ndarray,
    b: np.ndarray | None,
    result: np.ndarray,
    reals: np.ndarray | None,
    flag: bool = False,
) -> bool:
    """Whether some matrix failed, as `reals` then tells. All arrays are dense and native."""
    batch, n, _ = a.shape
    k = n if b is None else b.shape[2]
    return bool(
        _grid(method, a.dtype, batch, n, k).run(a, b, result, reals, int(flag), batch, n, k)
    )
