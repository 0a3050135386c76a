"""LU, Cholesky and substitution for a `Group` of tiny matrices. Pivoting swaps rows by selects."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from fastops._engine.solvers.formulas import (
    Determinant,
    as_number,
    conjugate,
    minus_product,
    nonzero,
    pivot_rank,
    real_part,
)
from fastops._engine.solvers.groups import Group, Index, Matrix
from fastops._simd.complex import Number
from fastops._simd.division import divide
from fastops._simd.flow import Variable, patch, select
from fastops._simd.lanes import Lanes, sqrt, where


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
    return group.finish(b)


def solve(group: Group) -> Lanes:
    a, b = group.load(0, group.n), group.load(1, group.k)
    _eliminate(group, a, b)
    return _substitute(group, a, b, upper=True)


def invert(group: Group) -> Lanes:
    a, b = group.load(0, group.n), group.identity(group.n, group.n)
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
    return group.finish(matrix)


def cholesky_upper(group: Group) -> Lanes:
    return cholesky_lower(group, upper=True)


def _determinant(group: Group, a: Matrix, sign: Number) -> Determinant:
    product = Determinant(sign)
    for row in group.range(0, group.n):
        product.multiply(a[row, row])
    return product


def _triangulated(group: Group) -> tuple[Matrix, Number]:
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
