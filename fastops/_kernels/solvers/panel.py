"""LU with partial pivoting of one tall strip, two registers wide.

The strip is transposed into scratch memory, a band of rows at a time. A vector then runs down a
column, as the search for a pivot and the division by it do.
"""

from collections.abc import Callable, Iterator

import numpy as np

from fastops._core.dtypes import COMPLEX, INT64
from fastops._core.intmath import round_up
from fastops._kernels.common.strided_copy import transposed
from fastops._kernels.solvers.formulas import minus_product, nonzero, pivot_rank
from fastops._simd.lang import target
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.lang.flow import Variable, select, steps, when
from fastops._simd.lang.lanes import Lanes, at_most, constant, lane_numbers, where
from fastops._simd.lang.memory import Pointer
from fastops._simd.math.division import divide

_TALLEST_BAND = 16


def scratch_bytes(rows: int) -> int:
    return round_up(rows, _TALLEST_BAND) * 2 * target.register_bytes()


class Panel:
    """The strip of `rows` rows from `corner`, which is on the diagonal. `cells` holds reals."""

    def __init__(self, cells: Pointer, corner: Pointer, row_step: Lanes | int, rows: Lanes) -> None:
        self._cells, self._corner = cells, Pointer(corner.ir, cells.dtype)
        self._row_step, self._rows = row_step, rows
        self._parts = 1 + (corner.dtype in COMPLEX)
        self._side = target.register_bytes() // cells.dtype.itemsize  # rows in a band
        self._index = np.dtype(f"i{cells.dtype.itemsize}")

    def factor(self, cols: Lanes, swap: Callable[[Lanes, Lanes], None]) -> None:
        """`swap` exchanges two rows of the whole matrix. Each pass finds the next one's pivot."""
        for cells, rows in self._squares():
            for line, lanes in enumerate(transposed([row.load(self._side) for row in rows])):
                (cells + line * self._side).store(lanes)
        search = PivotSearch(self._index, self._side)
        for band, numbers, inside in self._bands(cols.like(0)):
            search.consider(self._load(band, 0, self._side), numbers, inside)
        for col in steps(0, cols):
            row = search.finish()
            with when(row != col):
                swap(col, row)
                self._swap(col, row)
            self._eliminate(col, cols, search)
        for cells, rows in self._squares():
            lines = [(cells + line * self._side).load(self._side) for line in range(self._side)]
            # A row past the end stands on the last one, which is therefore written after it.
            for start, lanes in reversed(list(zip(rows, transposed(lines), strict=True))):
                start.store(lanes)

    def _eliminate(self, col: Lanes, cols: Lanes, search: "PivotSearch") -> None:
        side, pivot_row = self._side, self._row(col)
        pivot = nonzero(self._load(pivot_row, col, 1)).spread(side)
        # From a copy, because a scalar load would wait for each store to the pivot's band.
        copy = Pointer.on_stack(self._cells.dtype, 2 * side * side)
        for j in steps(col + 1, cols):
            self._store(copy, j, self._load(pivot_row, j, 1).spread(side))

        def reduce(band: Pointer, below: Lanes | None) -> None:
            def update(j: Lanes, new: Number, old: Number) -> None:
                self._store(band, j, new if below is None else select(below, new, old))

            column = self._load(band, col, side)
            factor = divide(column, pivot)
            update(col, factor, column)
            for j in steps(col + 1, cols):
                values = self._load(band, j, side)
                update(j, minus_product(values, factor, self._load(copy, j, side)), values)

        # Only the first band has rows to spare, and a load would wait for a masked store.
        for band, _, below in self._bands(col + 1, col + 2):
            reduce(band, below)
        for band, _, _ in self._bands((col + 1 | side - 1) + 1):
            reduce(band, None)
        for band, numbers, below in self._bands(col + 1):
            search.consider(self._load(band, at_most(col + 1, cols - 1), side), numbers, below)

    def _squares(self) -> Iterator[tuple[Pointer, list[Pointer]]]:
        """Each square of reals: its place in the scratch memory, and its rows in the matrix."""
        side = self._side
        for top in steps(0, self._rows, side):
            for left in steps(0, 2 * side, side):
                lines = (at_most(top + line, self._rows - 1) for line in range(side))
                rows = [(self._corner + left).plus_bytes(line * self._row_step) for line in lines]
                yield self._cells + (2 * top + left) * side, rows

    def _bands(
        self, first: Lanes, stop: Lanes | None = None
    ) -> Iterator[tuple[Pointer, Lanes, Lanes]]:
        """The bands with rows from `first` on, their row numbers, and a mask of those rows."""
        stop = self._rows if stop is None else at_most(stop, self._rows)
        for top in steps(first & -self._side, stop, self._side):
            numbers = lane_numbers(self._index, self._side) + top.to(self._index)
            wanted = (numbers >= first.to(self._index)) & (numbers < self._rows.to(self._index))
            yield self._cells + top * (2 * self._side), numbers, wanted

    def _row(self, row: Lanes) -> Pointer:
        return self._cells + ((row & -self._side) * (2 * self._side) + (row & (self._side - 1)))

    def _swap(self, one: Lanes, other: Lanes) -> None:
        a, b = self._row(one), self._row(other)
        for cell in range(0, 2 * self._side**2, self._side):
            a[cell], b[cell] = b[cell], a[cell]

    def _load(self, start: Pointer, col: Lanes | int, width: int) -> Number:
        cell = start + col * (self._parts * self._side)
        real = cell.load(width)
        return Complex(real, (cell + self._side).load(width)) if self._parts == 2 else real

    def _store(self, start: Pointer, col: Lanes, value: Number) -> None:
        for part, lanes in enumerate(value if self._parts == 2 else [value]):
            (start + (col * self._parts + part) * self._side).store(lanes)


class PivotSearch:
    """For the first row of the highest rank."""

    def __init__(self, index: np.dtype, width: int) -> None:
        self._nothing = constant(-1, index, width), constant(0, index, width)
        self._best = Variable(self._nothing)

    def consider(self, values: Number, rows: Lanes, wanted: Lanes) -> None:
        ranks = where(wanted, pivot_rank(values), -1)
        self._best.value = select(ranks > self._best.value[0], (ranks, rows), self._best.value)

    def finish(self) -> Lanes:
        """The row. The next search starts afresh."""
        (ranks, rows), self._best.value = self._best.value, self._nothing
        while half := ranks.width // 2:
            low, high = (ranks[:half], rows[:half]), (ranks[half:], rows[half:])
            wins = (high[0] > low[0]) | ((high[0] == low[0]) & (high[1] < low[1]))
            ranks, rows = select(wins, high, low)
        return rows.to(INT64)
