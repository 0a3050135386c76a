"""LDL with Bunch and Kaufman's pivoting, for symmetric matrices that need not be definite.

The factors and pivots have the form of LAPACK's `sytrf` for the lower triangle. D has blocks of
one or two rows. A pivot counts from 1, and is negative and repeated for a block of two.
"""

from collections.abc import Iterator, Sequence
from typing import Annotated, NamedTuple

import numpy as np

from fastops._core.dtypes import BOOL, COMPLEX, INT32, INT64, DType, real_dtype
from fastops._core.intmath import ceil_div, round_up
from fastops._kernels.common.staging import Matrix, copy_matrix, new_scratch, scratch_of, zero
from fastops._kernels.gemm.tile import accumulate
from fastops._kernels.solvers import whole
from fastops._kernels.solvers.blocked import padded, pitch_for
from fastops._kernels.solvers.formulas import as_number, conjugate, nonzero, pivot_rank, real_part
from fastops._kernels.solvers.panel import PivotSearch
from fastops._kernels.solvers.strip_loops import (
    BLOCK_NANOSECONDS,
    Strides,
    View,
    nanoseconds_for,
    swap_rows,
    tile_rows,
)
from fastops._plan import grid
from fastops._plan.refs import Ref
from fastops._plan.steps import Host
from fastops._runtime import threads
from fastops._simd.lang.complex import Number
from fastops._simd.lang.flow import Variable, choose, repeat_while, select, steps, when
from fastops._simd.lang.lanes import Lanes, at_most, constant, lane_numbers, where
from fastops._simd.lang.memory import CACHE_LINE, Pointer
from fastops._simd.lang.records import Address, Int
from fastops._simd.lang.target import pair_width, vector_width
from fastops._simd.math.division import divide

_ALPHA = (1 + 17**0.5) / 8  # makes the bound on the elements' growth least
_PANEL = 32  # columns whose updates are applied together


class _Plan(NamedTuple):
    batch: Int
    per_block: Int
    n: Int
    a: Strides
    pitch: Int  # bytes
    worker_bytes: Int


class _Arguments(NamedTuple):
    a: Address
    factors: Address  # dense and column-major
    pivots: Annotated[Address, INT32]
    failures: Annotated[Address, INT32]
    scratch: Address


def _size(x: Number) -> Lanes:
    return pivot_rank(x).view(real_dtype(x.dtype))


def _solve_pair(block: Sequence[Number], top: Number, bottom: Number) -> tuple[Number, Number]:
    """With a 2 x 2 block, given by rows. Its largest elements are off the diagonal."""
    a, b, c, d = block
    p, q = divide(a, b), divide(d, c)
    b, c, p, q, determinant = (x.spread(top.width) for x in (b, c, p, q, p * q - 1))
    u, v = divide(top, b), divide(bottom, c)
    return divide(q * u - v, determinant), divide(p * v - u, determinant)


class _Elimination:
    """Of one matrix, in scratch memory. Each row of these views holds a column.

    The part that is left to factor is `a` less a product that is still `pending`: of so many
    columns of L, the `multipliers`, and the same columns of LD, the `products`.
    """

    def __init__(self, a: View, n: Lanes, hermitian: bool) -> None:
        self.a, self.n, self.hermitian = a, n, hermitian
        self.multipliers, self.products = a.since(n, 0), a.since(n + _PANEL, 0)
        self.dtype, self.width = a.corner.dtype, pair_width(a.corner.dtype)
        self.index = np.dtype(f"i{real_dtype(self.dtype).itemsize}")
        self.done, self.pending, self.failure = (Variable(n.like(0)) for _ in range(3))

    def run(self, factors: Pointer, pivots: Pointer) -> None:
        with repeat_while(lambda: self.done.value < self.n):
            first = self.done.value
            last, other = self._choose_block(first)
            with when(other != last):
                self._swap(last, other, self.pending.value + (last - first))
            pivots[first] = pivots[last] = where(last == first, other + 1, -other - 1)
            choose(
                last == first,
                lambda: self._eliminate_one(first, factors),
                lambda: self._eliminate_two(first, factors),
            )
            self.done.value = last + 1
            self.pending.value += last + 1 - first
            with when(self.pending.value >= _PANEL - 1):
                self._catch_up()

    def _mirrored(self, x: Number) -> Number:
        return conjugate(x) if self.hermitian else x

    def _strips(self, first: Lanes) -> Iterator[Lanes]:
        return steps(first & -self.width, self.n, self.width)

    def _rows(self, top: Lanes) -> Lanes:
        return lane_numbers(self.index, self.width) + top.to(self.index)

    def _updated(self, cols: Sequence[Lanes], top: Lanes, starts: Sequence[Pointer]) -> None:
        """Subtract the pending product from a strip of each of these columns."""
        sums = accumulate(
            self.pending.value,
            lambda k, col: self._mirrored(self.products.at(k, cols[col]).load()),
            lambda k, _: -self.multipliers.at(k, top).load(self.width),
            rows=len(cols),
            vectors=1,
            start=[[(start + top).load(self.width)] for start in starts],
        )
        for start, (total,) in zip(starts, sums, strict=True):
            (start + top).store(total)

    def _catch_up(self) -> None:
        height = tile_rows(self.dtype)
        for left in steps(self.done.value, self.n, height):
            cols = [at_most(left + col, self.n - 1) for col in range(height)]
            for top in self._strips(left):
                self._updated(cols, top, [self.a.at(col) for col in cols])
        self.pending.value = self.n.like(0)

    def _copy(self, to: Pointer, source: Pointer) -> None:
        for top in self._strips(self.done.value):
            (to + top).store((source + top).load(self.width))

    def _fetch(self, col: Lanes, to: Pointer) -> None:
        """A whole column of the part that is left."""
        self._copy(to, self.a.at(col))
        for row in steps(self.done.value, col):
            to[row] = self._mirrored(self.a.at(row, col).load())
        for top in self._strips(self.done.value):
            self._updated([col], top, [to])
        if self.hermitian:
            to[col] = as_number(real_part(to[col]), to[col])

    def _largest_off_diagonal(self, column: Pointer, col: Lanes) -> tuple[Lanes, Lanes]:
        """Its row and its size."""
        search, first = PivotSearch(self.index, self.width), self.done.value
        for top in self._strips(first):
            rows = self._rows(top)
            wanted = (rows >= first.to(self.index)) & (rows < self.n.to(self.index))
            wanted &= rows != col.to(self.index)
            search.consider((column + top).load(self.width), rows, wanted)
        row = search.finish()
        return row, where(first + 1 < self.n, _size(column[row]), 0)

    def _choose_block(self, first: Lanes) -> tuple[Lanes, Lanes]:
        """The block's last row, and the row to swap it with. Its columns join the `products`."""
        own, rival = (self.products.at(self.pending.value + k) for k in range(2))
        self._fetch(first, own)
        diagonal, choice = _size(own[first]), Variable((first, first))
        other, largest = self._largest_off_diagonal(own, first)
        with when(diagonal < _ALPHA * largest):
            self._fetch(other, rival)
            _, in_rival = self._largest_off_diagonal(rival, other)
            # A zero must go even if the bound underflows.
            with when((diagonal < _ALPHA * largest * (largest / in_rival)) | (diagonal == 0)):
                stands_alone = _size(rival[other]) >= _ALPHA * in_rival
                with when(stands_alone):
                    self._copy(own, rival)
                choice.value = where(stands_alone, first, first + 1), other
        return choice.value

    def _swap(self, row: Lanes, other: Lanes, last_product: Lanes) -> None:
        """The block's columns are among the `products`, so `a` need only be right for `other`."""
        a = self.a
        a.at(other, other).store(a.at(row, row).load())
        for between in steps(row + 1, other):
            a.at(between, other).store(self._mirrored(a.at(row, between).load()))
        for below in steps(other + 1, self.n):
            a.at(other, below).store(a.at(row, below).load())
        for view, count in (
            (self.multipliers, self.pending.value),
            (self.products, last_product + 1),
        ):
            for col in steps(0, count):
                column = view.at(col)
                column[row], column[other] = column[other], column[row]

    def _eliminate_one(self, first: Lanes, factors: Pointer) -> None:
        column = self.products.at(self.pending.value)
        is_first_zero = (column[first] == 0) & (self.failure.value == 0)
        self.failure.value = where(is_first_zero, first + 1, self.failure.value)
        pivot = nonzero(column[first]).spread(self.width)
        for top in self._strips(first):
            values = (column + top).load(self.width)
            self._keep(factors, top, [values], [divide(values, pivot)])

    def _eliminate_two(self, first: Lanes, factors: Pointer) -> None:
        left, right = (self.products.at(self.pending.value + k) for k in range(2))
        block = left[first], left[first + 1], self._mirrored(left[first + 1]), right[first + 1]
        for top in self._strips(first):
            values = [(column + top).load(self.width) for column in (left, right)]
            self._keep(factors, top, values, _solve_pair(block, *values))

    def _keep(
        self, factors: Pointer, top: Lanes, products: Sequence[Number], ratios: Sequence[Number]
    ) -> None:
        """Store a strip of a block's columns: zeros, then D, and below that the multipliers."""
        first, rows, zeros = self.done.value, self._rows(top), zero(self.dtype, self.width)
        below = rows >= (first + len(products)).to(self.index)
        for k, (product, ratio) in enumerate(zip(products, ratios, strict=True)):
            self.multipliers.at(self.pending.value + k, top).store(select(below, ratio, zeros))
            in_d = select(rows >= (first + k).to(self.index), product, zeros)
            column = factors + (first + k) * self.n
            (column + top).store_some(self.n - top, select(below, ratio, in_d))
            with when(top <= first):
                for above in steps(0, top, self.width):
                    (column + above).store(zeros)


@grid.task
def _task(
    plan: _Plan, given: _Arguments, block: Lanes, worker: Lanes, dtype: DType, hermitian: bool
) -> Lanes:
    n, first, width = plan.n, block * plan.per_block, pair_width(dtype)
    a = View(
        scratch_of(worker, given.scratch, plan.worker_bytes, dtype), plan.pitch, dtype.itemsize
    )
    failed = Variable(block < 0)
    for matrix in steps(first, at_most(first + plan.per_block, plan.batch)):
        for col in steps(0, n):  # stale subnormals in the padding would be slow
            a.at(col, n - 1 & -width).store(zero(dtype, width))
        source = plan.a.view(given.a, matrix, dtype).transposed()
        side, is_real = min(vector_width(dtype), 8), dtype not in COMPLEX
        copy_matrix(Matrix(*a[:3]), Matrix(*source[:3]), n, n, side, transposing=is_real)
        elimination = _Elimination(a, n, hermitian)
        elimination.run(
            Pointer.at(given.factors, dtype) + matrix * n * n, given.pivots + matrix * n
        )
        given.failures[matrix] = elimination.failure.value
        failed.value |= elimination.failure.value != 0
    return failed.value.to(INT64)


def factor(results: Sequence[Ref], a: Ref, hermitian: bool, on_failure: Host | None) -> None:
    """Fill the transposed factors, the pivots and the failures of (batch, n, n) matrices."""
    (batch, n, _), dtype = a.shape, a.dtype
    nanoseconds = nanoseconds_for(n * n * (n + 256) / 6, dtype) + 40 * n
    each = 1 + int(BLOCK_NANOSECONDS / nanoseconds)
    pitch = pitch_for(padded(n, dtype), dtype) * dtype.itemsize
    size, blocks = round_up((n + 2 * _PANEL) * pitch, CACHE_LINE), ceil_div(batch, each)
    workers = min(blocks, threads.get_num_threads())
    plan = _Plan(batch, each, n, Strides(*a.strides), pitch, size)
    task = _task(dtype, hermitian and dtype in COMPLEX).address
    factors, pivots, failures = results
    arguments = _Arguments(a, factors, pivots, failures, new_scratch(workers, size))
    grid.Grid(task, blocks, batch * nanoseconds, plan, workers).launch(arguments, on_failure)


def _unpack(unit: whole.Unit) -> None:
    """Make L a plain unit triangle, with every swap before it. D's corners move above it."""
    n, square, done = unit.n, unit.square, Variable(unit.n.like(0))
    pivots = Pointer.at(unit.arrays.pivots, INT64) + unit.matrix * n
    unit.load(square, unit.a, n)
    for row in steps(1, n):
        square.at(row - 1, row).store(zero(unit.dtype))
    with repeat_while(lambda: done.value < n):
        first = done.value
        pivot = pivots[first]
        last, other = at_most(first + (pivot < 0).to(INT64), n - 1), abs(pivot) - 1
        is_valid = (other >= last) & (other < n) & (pivots[last] == pivot)
        is_valid &= (pivot > 0) | (last > first)
        unit.failure.value = where(
            ~is_valid & (unit.failure.value == 0), first + 1, unit.failure.value
        )
        other = where(is_valid, other, last)
        unit.pivots[first] = first
        unit.pivots[last] = other
        one, another = square.at(last), square.at(other)
        for col in steps(0, where(other == last, 0, first)):
            one[col], another[col] = another[col], one[col]
        with when(last > first):
            square.at(first, last).store(one[first])
            one[first] = zero(unit.dtype)
        done.value = last + 1


def _divide_by_blocks(unit: whole.Unit, hermitian: bool) -> None:
    n, d, x, done = unit.n, unit.square, unit.strip, Variable(unit.n.like(0))
    with repeat_while(lambda: done.value < n):
        first = done.value
        last = at_most(first + 1, n - 1)
        top, corner, bottom = (
            d.at(*at).load() for at in [(first, first), (first, last), (last, last)]
        )

        def one() -> Lanes:
            x.at(first).store(divide(x.strip(first), top.spread(unit.width)))
            return first

        def two() -> Lanes:
            block = top, conjugate(corner) if hermitian else corner, corner, bottom
            solution = _solve_pair(block, x.strip(first), x.strip(last))
            for row, values in zip((first, last), solution, strict=True):
                x.at(row).store(values)
            return last

        done.value = choose((last > first) & (corner != 0), two, one) + 1


def _solve_symmetric(unit: whole.Unit, hermitian: bool = False) -> None:
    n, x = unit.n, unit.strip
    _unpack(unit)

    def solve_strip() -> None:
        for row in steps(0, n):
            swap_rows(x, unit.width, row, unit.pivots[row])
        for stage in steps(0, 2):
            triangle = whole.either(stage == 0, unit.square, unit.square.transposed())
            unit.substitute(triangle, stage == 1, constant(True, BOOL))
            with when(stage == 0):
                _divide_by_blocks(unit, hermitian)
            if hermitian:  # between two conjugations, L's transpose acts as its adjoint
                for row in steps(0, n):
                    x.at(row).store(conjugate(x.strip(row)))
        for done in steps(0, n):
            swap_rows(x, unit.width, n - 1 - done, unit.pivots[n - 1 - done])

    unit.solve_each_strip(solve_strip)


def _solve_hermitian(unit: whole.Unit) -> None:
    _solve_symmetric(unit, hermitian=True)


def solve(arrays: whole.Arrays, hermitian: bool, on_failure: Host) -> None:
    """A matrix's failure is the place of its first impossible pivot, from 1."""
    method = _solve_hermitian if hermitian and arrays.a.dtype in COMPLEX else _solve_symmetric
    whole.launch(method, arrays, on_failure, effort=(1 / 32, 2))
