"""Tiny matrices, one in each lane of a vector.

A group of matrices is transposed onto the stack, so that each element is a vector, and the
textbook algorithm runs on those. The same source is traced with loops, for any size, or unrolled
for one size, when the matrices live in registers.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

from fastops._core.dtypes import COMPLEX, FLOAT64, INT64, DType, real_dtype
from fastops._core.intmath import ceil_div
from fastops._kernels.common.strided_copy import transposed
from fastops._kernels.solvers.formulas import Extremes, largest_bits
from fastops._plan import grid
from fastops._plan.steps import Host
from fastops._simd.lang import target
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.lang.flow import Variable, steps
from fastops._simd.lang.lanes import Lanes, any_lane, at_most, constant, where
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Address, Int

LARGEST = 16  # rows or columns
LARGEST_UNROLLED = 4
UNROLLED_BATCH = 256  # fewer matrices do not repay a kernel for their size
_BLOCK, _UNROLLED_BLOCK = 64, 512  # matrices
_AHEAD = 2048  # bytes to prefetch

Index: TypeAlias = Any  # an int in unrolled code, else Lanes


class _Plan(NamedTuple):
    batch: Int
    n: Int  # rows of A
    k: Int  # columns of B, or of A if there is no B
    flag: Int


class Arrays(NamedTuple):
    """Dense, native batches."""

    a: Address
    b: Address = None
    result: Address = None
    second: Address = None  # of two results that are matrices
    numbers: Address = None  # real: for each matrix, its failure, its logarithm or its n values


@dataclasses.dataclass(frozen=True)
class Matrix:
    """A view of vectors on the stack. A complex element is two of them."""

    cells: Pointer
    width: int
    parts: int
    size: Index  # elements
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

    def transposed(self) -> Matrix:
        return dataclasses.replace(self, row_step=self.col_step, col_step=self.row_step)

    def upside_down(self, rows: Index) -> Matrix:
        origin = self.origin + (rows - 1) * self.row_step
        return dataclasses.replace(self, row_step=-self.row_step, origin=origin)


class Group:
    """The `width` matrices from `first` on. Lanes past the batch's end repeat its last matrix."""

    def __init__(
        self, dtype: DType, plan: _Plan, arrays: Arrays, first: Lanes, sizes: tuple[int, int] | None
    ) -> None:
        self.dtype, self.width = dtype, _width(dtype)
        self._real, self._parts = real_dtype(dtype), 1 + (dtype in COMPLEX)
        self._stored = self._real
        self.arrays, self._first, self._left = arrays, first, plan.batch - first
        self.flag = plan.flag != 0
        self.n: Index = sizes[0] if sizes else plan.n
        self.k: Index = sizes[1] if sizes else plan.k
        self.range: Callable[..., Iterable[Index]] = range if sizes else steps
        self.zero = constant(0, self._real, self.width)
        self.failure = Variable(self.zero)  # the first bad diagonal element, counting from 1

    def compute_in_double(self) -> None:
        """From here on, `load` widens and `store` rounds."""
        self._real, self.zero = FLOAT64, constant(0, FLOAT64, self.width)

    def matrix(self, rows: Index, cols: Index) -> Matrix:
        size = rows * cols
        elements = LARGEST**2 if isinstance(size, Lanes) else size
        cells = Pointer.on_stack(self._real, (elements * self._parts + self.width) * self.width)
        return Matrix(cells, self.width, self._parts, size, cols)

    def identity(self, rows: Index, cols: Index) -> Matrix:
        matrix = self.matrix(rows, cols)
        for row in self.range(0, rows):
            for col in self.range(0, cols):
                value = where(_word(row) == col, 1, self.zero)
                matrix[row, col] = Complex(value, self.zero) if self._parts == 2 else value
        return matrix

    def load(self, address: Lanes, cols: Index) -> Matrix:
        matrix, width = self.matrix(self.n, cols), self.width
        count, starts = self._starts(address, matrix)
        if isinstance(count, int):
            starts[0].plus_bytes(_AHEAD).prefetch(count * width)
        for offset in self.range(0, count, width):
            rows = [(start + offset).load_some(_word(count - offset), width) for start in starts]
            for line, lanes in enumerate(transposed(rows)):
                (matrix.cells + (offset + line) * width).store(lanes.to(self._real))
        return matrix

    def store(self, address: Lanes, matrix: Matrix) -> None:
        count, starts = self._starts(address, matrix)
        for offset in self.range(0, count, self.width):
            cells = matrix.cells + offset * self.width
            lines = [(cells + line * self.width).load(self.width) for line in range(self.width)]
            lines = [lanes.to(self._stored) for lanes in lines]
            for start, lanes in zip(starts, transposed(lines), strict=True):
                (start + offset).store_some(_word(count - offset), lanes)

    def _starts(self, address: Lanes, matrix: Matrix) -> tuple[Index, list[Pointer]]:
        count = matrix.size * self._parts
        base = Pointer.at(address, self._stored) + self._first * count
        return count, [base + at_most(self._left - 1, lane) * count for lane in range(self.width)]

    def store_scalars(self, address: Lanes, values: Number) -> None:
        start = Pointer.at(address, values.dtype) + self._first
        start.store_some(self._left, values)

    def line_sizes(self, a: Matrix) -> tuple[Extremes, Extremes]:
        """Of the largest element in each row of a square matrix, and in each column."""
        rows, cols = (Variable(Extremes.of_nothing(self.zero)) for _ in range(2))
        for line in self.range(0, self.n):
            in_row, in_col = Variable(self.zero.bits), Variable(self.zero.bits)
            for place in self.range(0, self.n):
                in_row.value = largest_bits(in_row.value, a[line, place])
                in_col.value = largest_bits(in_col.value, a[place, line])
            rows.value = rows.value.including(in_row.value)
            cols.value = cols.value.including(in_col.value)
        return rows.value, cols.value

    def spread(self, index: Index) -> Lanes:
        """An index as a real number in every lane."""
        return _word(index).to(self._real).spread(self.width)

    def fail_where(self, bad: Lanes, index: Index) -> None:
        earlier = self.failure.value
        self.failure.value = where(bad & (earlier == 0), _word(index + 1).to(self._real), earlier)

    def finish(self, result: Matrix) -> Lanes:
        self.store(self.arrays.result, result)
        self.store_scalars(self.arrays.numbers, self.failure.value)
        return any_lane(self.failure.value != 0)


def _word(index: Index) -> Lanes:
    return index if isinstance(index, Lanes) else constant(index, INT64)


def _width(dtype: DType) -> int:
    return min(target.register_bytes() // real_dtype(dtype).itemsize, 8)


Method: TypeAlias = Callable[[Group], Lanes | None]  # returns whether some matrix failed


@grid.task
def _task(
    plan: _Plan,
    arrays: Arrays,
    block: Lanes,
    worker: Lanes,
    method: Method,
    dtype: DType,
    sizes: tuple[int, int] | None,
) -> Lanes:
    status = Variable(block.like(0))
    size = _UNROLLED_BLOCK if sizes else _BLOCK
    for first in steps(block * size, at_most((block + 1) * size, plan.batch), _width(dtype)):
        if (failed := method(Group(dtype, plan, arrays, first, sizes))) is not None:
            status.value |= failed.to(INT64)
    return status.value


def launch(
    method: Method,
    arrays: Arrays,
    on_failure: Host | None = None,
    flag: bool = False,
    effort: int = 1,
) -> None:
    """The `effort` of LU is 1."""
    a, dtype = arrays.a, arrays.a.dtype
    n, k = a.shape[-2], (a if arrays.b is None else arrays.b).shape[-1]
    batch = math.prod(a.shape[:-2])
    unrolled = max(n, k) <= LARGEST_UNROLLED and batch >= UNROLLED_BATCH and dtype not in COMPLEX
    task = _task(method, dtype, (n, k) if unrolled else None).address
    blocks = ceil_div(batch, _UNROLLED_BLOCK if unrolled else _BLOCK)
    nanoseconds = effort * batch * n * (n + k) * (n + 8) * dtype.itemsize / 200
    plan = _Plan(batch=batch, n=n, k=k, flag=flag)
    grid.Grid(task, blocks, nanoseconds, plan).launch(arrays, on_failure)
