"""LU, Cholesky and substitution for a `Group` of tiny matrices. Pivoting swaps rows by selects."""

from __future__ import annotations

import functools
from collections.abc import Iterable

import numpy as np

from fastops._core.dtypes import FLOATING
from fastops._kernels.gemm.tile import add_product
from fastops._kernels.solvers.formulas import (
    NEEDS_SCALING,
    Determinant,
    Extremes,
    are_finite,
    as_number,
    conjugate,
    largest_bits,
    minus_product,
    needs_scaling,
    nonzero,
    pivot_rank,
    real_part,
    scale_limits,
)
from fastops._kernels.solvers.groups import Group, Index, Matrix
from fastops._simd.lang.complex import Number
from fastops._simd.lang.flow import Variable, choose, leaves, patch, select
from fastops._simd.lang.fused_multiply import fma
from fastops._simd.lang.lanes import Lanes, any_lane, at_least, at_most, isnan, sqrt, where
from fastops._simd.math.division import divide

_LEAST_REMAINDER = 2.0**-12


def _needs_scaling(group: Group, a: Matrix) -> Lanes:
    """The quick test is `may_need_scaling` in squares, whose sum takes one FMA for each element.

    That sum is at least the largest square, so the test misses no matrix that the other would find.
    """
    ratio, limit = scale_limits(group.zero)
    floor = group.zero.like((ratio / limit) ** 2)  # also keeps the sums clear of slow subnormals
    least, squares = Variable(group.zero.like(np.inf)), Variable(group.zero)
    for row in group.range(0, group.n):
        diagonal = functools.reduce(at_least, map(abs, leaves(a[row, row])))
        least.value = at_most(least.value, diagonal)
        in_row = Variable(floor)
        for col in group.range(0, group.n):
            for part in leaves(a[row, col]):
                in_row.value = add_product(in_row.value, part, part)
        squares.value += in_row.value
    bound = least.value * ratio
    doubtful = (bound * bound <= squares.value) | (squares.value >= limit**2)
    return patch(doubtful, doubtful, lambda: needs_scaling(*group.line_sizes(a)))


def _eliminate(group: Group, a: Matrix, b: Matrix | None = None) -> Lanes:
    """Make `a` upper triangular, doing the same to `b`'s rows. Returns the permutation's sign."""
    sign = Variable(group.zero.like(1))
    for col in group.range(0, group.n):

        def columns(first: Index) -> Iterable[tuple[Matrix, Index]]:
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


def _substitute(group: Group, a: Matrix, b: Matrix, upper: bool) -> Lanes:
    """Solve with a triangle of `a`, and finish. Also reports a solution that is not finite."""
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
    finite = Variable(group.zero == 0)
    for col in group.range(0, group.k):
        finite.value &= are_finite(x[n - 1, col])  # an overflow spreads to the last unknown
    return group.finish(b) | any_lane(~finite.value)


def _solve_by_lu(group: Group, a: Matrix, b: Matrix) -> Lanes:
    group.failure.value = where(_needs_scaling(group, a), NEEDS_SCALING, group.zero)
    _eliminate(group, a, b)
    return _substitute(group, a, b, upper=True)


def solve(group: Group) -> Lanes:
    a, b = group.load(group.arrays.a, group.n), group.load(group.arrays.b, group.k)
    return _solve_by_lu(group, a, b)


def invert(group: Group) -> Lanes:
    a = group.load(group.arrays.a, group.n)
    return _solve_by_lu(group, a, group.identity(group.n, group.n))


def lu(group: Group) -> Lanes:
    """Of any shape. Unlike `_eliminate`, it swaps once for each column, as LAPACK's pivots say."""
    rows, cols = group.n, group.k
    count = at_most(rows, cols) if isinstance(rows, Lanes) else min(rows, cols)
    a, pivots = group.load(group.arrays.a, cols), group.matrix(1, count)
    for col in group.range(0, count):
        best = Variable((pivot_rank(a[col, col]), group.spread(col)))
        for row in group.range(col + 1, rows):
            rank = pivot_rank(a[row, col])
            best.value = select(rank > best.value[0], (rank, group.spread(row)), best.value)
        _, chosen = best.value
        pivots[0, col] = as_number(chosen + 1, a[col, col])
        for row in group.range(col + 1, rows):
            swap = chosen == group.spread(row)
            for j in group.range(0, cols):
                a[col, j], a[row, j] = select(swap, (a[row, j], a[col, j]), (a[col, j], a[row, j]))
        group.fail_where(a[col, col] == 0, col)
        pivot = nonzero(a[col, col])
        for row in group.range(col + 1, rows):
            a[row, col] = factor = divide(a[row, col], pivot)
            for j in group.range(col + 1, cols):
                a[row, j] = minus_product(a[row, j], factor, a[col, j])
    group.store(group.arrays.second, pivots)
    return group.finish(a)


def solve_lower(group: Group, upper: bool = False) -> Lanes:
    """The flag stands for a diagonal of ones."""
    a, b = group.load(group.arrays.a, group.n), group.load(group.arrays.b, group.k)
    diagonal = Variable(Extremes.of_nothing(group.zero))
    for row in group.range(0, group.n):
        a[row, row] = select(group.flag, a[row, row].like(1), a[row, row])
        diagonal.value = diagonal.value.including(largest_bits(group.zero.bits, a[row, row]))
    group.failure.value = where(diagonal.value.near_the_ends(), NEEDS_SCALING, group.zero)
    return _substitute(group, a, b, upper)


def solve_upper(group: Group) -> Lanes:
    return solve_lower(group, upper=True)


def cholesky_lower(group: Group, upper: bool = False) -> Lanes:
    matrix = group.load(group.arrays.a, group.n)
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
    return group.finish(matrix)


def cholesky_upper(group: Group) -> Lanes:
    return cholesky_lower(group, upper=True)


def _determinant(group: Group, a: Matrix, sign: Number) -> Determinant:
    product = Determinant(sign)
    for row in group.range(0, group.n):
        product.multiply(a[row, row])
    return product


def _triangulated(group: Group, a: Matrix) -> tuple[Matrix, Number]:
    """The matrix and its permutation's sign, which is NaN if the matrix needs scaling."""
    is_unfit = _needs_scaling(group, a)
    return a, as_number(where(is_unfit, np.nan, _eliminate(group, a)), a[0, 0])


def _product_of_pivots(group: Group, a: Matrix) -> Number:
    """The plain product, unless it comes near an end of the range on the way."""
    a, sign = _triangulated(group, a)
    product, extreme = Variable(sign), Variable(group.zero != 0)
    for row in group.range(0, group.n):
        product.value *= a[row, row]
        size = pivot_rank(product.value).view(group.zero.dtype)
        extreme.value |= ~((size > _smallest_precise(group)) & (size < np.inf))
    return patch(product.value, extreme.value, lambda: _determinant(group, a, sign).value())


def _smallest_precise(group: Group) -> float:
    info = np.finfo(group.dtype)
    return float(info.tiny / info.eps)


def _by_cofactors(group: Group, a: Matrix) -> tuple[Lanes, Lanes]:
    """A real 3 x 3 determinant without a division, and a mask of the lanes to trust it in.

    Each minor is right to 2 ULP, so this is as accurate as elimination. Only that, though, gives
    exactly 0 for equal rows, so it gets the matrices in which nearly everything cancels.
    """
    terms, first_row = [], [a[0, col] for col in range(3)]
    for factor, (j, k) in zip(first_row, [(1, 2), (2, 0), (0, 1)], strict=True):
        rounded = a[1, k] * a[2, j]
        terms.append(factor * (fma(a[1, j], a[2, k], -rounded) + fma(-a[1, k], a[2, j], rounded)))
    value = terms[0] + terms[1] + terms[2]
    cancelled = sum(map(abs, terms)) * _LEAST_REMAINDER
    underflowed = sum(map(abs, first_row), 1) * _smallest_precise(group)
    return value, abs(value) > cancelled + underflowed  # false for infinities too


def det(group: Group) -> Lanes:
    """A matrix that needs scaling gets NaN. Returns whether some matrix has NaN."""
    a = group.load(group.arrays.a, group.n)

    def by_pivots() -> Number:
        return _product_of_pivots(group, a)

    def by_cofactors() -> Number:
        value, trusted = _by_cofactors(group, a)
        return patch(value, ~trusted, by_pivots)

    is_3x3 = group.dtype in FLOATING and group.n == 3
    if isinstance(is_3x3, Lanes):
        value = choose(is_3x3, by_cofactors, by_pivots)
    else:
        value = by_cofactors() if is_3x3 else by_pivots()
    group.store_scalars(group.arrays.result, value)
    return any_lane(isnan(real_part(value)))


def slogdet(group: Group) -> Lanes:
    """Like `det`, with the NaN in the logarithm."""
    a = group.load(group.arrays.a, group.n)
    sign, log = _determinant(group, *_triangulated(group, a)).sign_and_log()
    group.store_scalars(group.arrays.result, sign)
    group.store_scalars(group.arrays.numbers, log)
    return any_lane(isnan(log))
