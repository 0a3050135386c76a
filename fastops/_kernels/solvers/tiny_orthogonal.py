"""QR by reflectors, and eigenvalues and the SVD by Jacobi's rotations, for a `Group`."""

import numpy as np

from fastops._core.dtypes import FLOAT32, FLOAT64, INT64
from fastops._kernels.gemm.tile import add_product
from fastops._kernels.solvers.formulas import (
    Extremes,
    as_number,
    conjugate,
    largest_bits,
    minus_product,
    reflector,
    unit_near,
)
from fastops._kernels.solvers.groups import Group, Index, Matrix
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.lang.flow import Variable, leaves, repeat_while, select
from fastops._simd.lang.lanes import (
    Lanes,
    any_lane,
    at_most,
    constant,
    isfinite,
    isnan,
    sqrt,
    where,
)

JACOBI_EFFORT = 10
_MOST_SWEEPS = 40  # convergence is quadratic, and takes about six

# Rotations, done in double, find each value to within a few roundings of the largest. A matrix
# whose values differ by more than this is left to LAPACK, which may keep more of the small ones.
WIDEST_SPREAD = {FLOAT32: 2.0**24, FLOAT64: 2.0**9}
_TOLERANCE = {FLOAT32: 2.0**-27, FLOAT64: 2.0**-52}

_Rotation = tuple[Lanes, Lanes]  # a cosine and a sine


def qr(group: Group) -> None:
    """The reduced Q and R, each transposed."""
    rows, cols = group.n, group.k
    count = at_most(rows, cols) if isinstance(rows, Lanes) else min(rows, cols)
    a, taus = group.load(group.arrays.a, cols), group.matrix(1, count)

    def reflect(matrix: Matrix, j: Index, tau: Number, start: Index, stop: Index) -> None:
        for col in group.range(start, stop):
            dot = Variable(matrix[j, col])
            for row in group.range(j + 1, rows):
                dot.value = add_product(dot.value, conjugate(a[row, j]), matrix[row, col])
            weight = select(tau == 0, tau, tau * dot.value)
            matrix[j, col] -= weight
            for row in group.range(j + 1, rows):
                matrix[row, col] = minus_product(matrix[row, col], a[row, j], weight)

    for j in group.range(0, count):
        taus[0, j] = _make_reflector(group, a, j)
        reflect(a, j, conjugate(taus[0, j]), j + 1, cols)
    q, r = group.identity(count, rows), group.identity(cols, count)
    for j in group.range(0, count):
        for col in group.range(j, cols):
            r[col, j] = a[j, col]
        late = count - 1 - j
        reflect(q.transposed(), late, taus[0, late], late, count)
    group.store(group.arrays.result, q)
    group.store(group.arrays.second, r)


def _make_reflector(group: Group, a: Matrix, j: Index) -> Number:
    """Leave (beta, rest of v) in place of column j from the diagonal down, and return tau."""
    head = a[j, j]
    tail = Variable(largest_bits(group.zero.bits, head.imag if isinstance(head, Complex) else None))
    for row in group.range(j + 1, group.n):
        tail.value = largest_bits(tail.value, a[row, j])
    idle, unit = tail.value == 0, unit_near(largest_bits(tail.value, head))
    inverse, squares = 1 / unit, Variable(group.zero)
    for row in group.range(j, group.n):
        for part in leaves(a[row, j] * inverse):
            squares.value = add_product(squares.value, part, part)
    beta, tau, scale = reflector(head * inverse, where(idle, 1, sqrt(squares.value)))
    for row in group.range(j + 1, group.n):
        a[row, j] = select(idle, head.like(0), a[row, j] * inverse * scale)
    a[j, j] = select(idle, head, as_number(beta * unit, head))
    return select(idle, head.like(0), tau)


def eigh(group: Group) -> Lanes:
    """The vectors and values of real matrices."""
    group.compute_in_double()
    a, vectors = _symmetric(group), group.identity(group.n, group.n)
    values = _diagonalised(group, a, None, vectors.transposed(), symmetric=True)
    _sort(group, values, [vectors.transposed()], rising=True)
    group.store(group.arrays.result, vectors)
    return _store_values(group, values)


def eigvalsh(group: Group) -> Lanes:
    group.compute_in_double()
    values = _diagonalised(group, _symmetric(group), None, None, symmetric=True)
    _sort(group, values, [], rising=True)
    return _store_values(group, values)


def _symmetric(group: Group) -> Matrix:
    """From the lower triangle or, with the flag, the upper one."""
    a = group.load(group.arrays.a, group.n)
    for row in group.range(0, group.n):
        for col in group.range(0, row):
            a[row, col] = a[col, row] = where(group.flag, a[col, row], a[row, col])
    return a


def svd(group: Group) -> Lanes:
    """U, Vh and S of real square matrices."""
    group.compute_in_double()
    u, vh = group.identity(group.n, group.n), group.identity(group.n, group.n)
    values = _diagonalised(group, group.load(group.arrays.a, group.n), u.transposed(), vh)
    for row in group.range(0, group.n):
        for col in group.range(0, group.n):
            vh[row, col] = where(values[0, row] < 0, -vh[row, col], vh[row, col])
        values[0, row] = abs(values[0, row])
    _sort(group, values, [u.transposed(), vh], rising=False)
    group.store(group.arrays.result, u)
    group.store(group.arrays.second, vh)
    return _store_values(group, values)


def singular_values(group: Group) -> Lanes:
    """`svd`'s S alone. With the flag, each matrix's are in a unit that keeps them in range."""
    group.compute_in_double()
    a = group.load(group.arrays.a, group.n)
    values = _diagonalised(group, a, None, None, any_unit=group.flag)
    for row in group.range(0, group.n):
        values[0, row] = abs(values[0, row])
    _sort(group, values, [], rising=False)
    return _store_values(group, values)


def _store_values(group: Group, values: Matrix) -> Lanes:
    """Returns whether some matrix is left to LAPACK."""
    group.store(group.arrays.numbers, values)
    return any_lane(isnan(values[0, 0]))


def _diagonalised(
    group: Group,
    a: Matrix,
    left: Matrix | None,
    right: Matrix | None,
    symmetric: bool = False,
    any_unit: Lanes | None = None,
) -> Matrix:
    """The values that rotations leave, as a row; NaN if `a` is not finite or they spread widely.

    The rows of `left` turn with its rows, and those of `right` with its columns. A lane that has
    converged turns by no angle, so its values do not depend on how long the others take.
    """
    n, largest, tolerance = group.n, Variable(group.zero.bits), _TOLERANCE[group.dtype]
    for row in group.range(0, n):
        for col in group.range(0, n):
            largest.value = largest_bits(largest.value, a[row, col])
    unit = unit_near(largest.value)
    inverse = 1 / unit
    for row in group.range(0, n):
        for col in group.range(0, n):
            a[row, col] *= inverse

    sweeps, busy = Variable(constant(0, INT64)), Variable(group.zero == 0)
    with repeat_while(lambda: any_lane(busy.value) & (sweeps.value < _MOST_SWEEPS)):
        sweeps.value, busy.value = sweeps.value + 1, group.zero != 0
        for q in group.range(1, n):
            for p in group.range(0, q):
                w, x, y, z = a[p, p], a[p, q], a[q, p], a[q, q]
                coupled = _matters(x, w, z, tolerance) | _matters(y, w, z, tolerance)
                busy.value |= coupled
                by_rows, by_cols, diagonal = _rotations(w, x, y, z, coupled, symmetric)
                turns = (a, by_rows), (a.transposed(), by_cols), (left, by_rows), (right, by_cols)
                for matrix, rotation in turns:
                    if matrix:
                        _rotate_rows(group, matrix, p, q, rotation)
                a[p, p], a[q, q] = diagonal
                a[p, q] = a[q, p] = group.zero

    values, sizes = group.matrix(1, n), Variable(Extremes.of_nothing(group.zero))
    for row in group.range(0, n):
        sizes.value = sizes.value.including(abs(a[row, row]).bits)
    is_fit = isfinite(largest.value.view(FLOAT64))
    is_fit &= ~sizes.value.differ_by(WIDEST_SPREAD[group.dtype])
    if any_unit is not None:
        unit = where(any_unit, 1, unit)
    unit = where(is_fit, unit, np.nan)
    for row in group.range(0, n):
        values[0, row] = a[row, row] * unit
    return values


def _matters(x: Lanes, w: Lanes, z: Lanes, tolerance: float) -> Lanes:
    """Beside its own two diagonal elements, so that small eigenvalues keep their precision."""
    return x * x > (abs(w * z) + tolerance**2) * (tolerance**2 / 4)


def _rotations(
    w: Lanes, x: Lanes, y: Lanes, z: Lanes, wanted: Lanes, symmetric: bool
) -> tuple[_Rotation, _Rotation, tuple[Lanes, Lanes]]:
    """For the rows and for the columns of [[w, x], [y, z]], and the diagonal that they leave."""
    if not symmetric:  # one more rotation of the rows makes it so
        trace, skew, info = w + z, x - y, np.finfo(x.dtype)
        squares = trace * trace + skew * skew
        turns, inverse = wanted & (squares > float(info.tiny / info.eps)), 1 / sqrt(squares)
        first = where(turns, trace * inverse, 1), where(turns, skew * inverse, 0)
        (w, _), (x, z) = _rotated(w, y, first), _rotated(x, z, first)
    half_gap = (z - w) * 0.5
    radius = sqrt(half_gap * half_gap + x * x)
    tangent = x / (half_gap + where(half_gap < 0, -radius, radius))
    tangent = where(wanted & _matters(x, w, z, _TOLERANCE[FLOAT64]), tangent, 0)
    cosine = 1 / sqrt(1 + tangent * tangent)
    second = cosine, tangent * cosine
    diagonal = minus_product(w, tangent, x), add_product(z, tangent, x)
    return second if symmetric else _rotated(*first, second), second, diagonal


def _rotated(u: Lanes, v: Lanes, rotation: _Rotation) -> tuple[Lanes, Lanes]:
    cosine, sine = rotation
    return minus_product(cosine * u, sine, v), add_product(cosine * v, sine, u)


def _rotate_rows(group: Group, m: Matrix, p: Index, q: Index, rotation: _Rotation) -> None:
    for col in group.range(0, group.n):
        m[p, col], m[q, col] = _rotated(m[p, col], m[q, col], rotation)


def _sort(group: Group, values: Matrix, vectors: list[Matrix], rising: bool) -> None:
    """The rows of `vectors` follow. Zeros lose their signs, which idle sweeps may have changed."""
    for p in group.range(0, group.n):
        for q in group.range(p + 1, group.n):
            x, y = values[0, p], values[0, q]
            swap = y < x if rising else y > x
            values[0, p], values[0, q] = select(swap, (y, x), (x, y))
            for matrix in vectors:
                for col in group.range(0, group.n):
                    x, y = matrix[p, col], matrix[q, col]
                    matrix[p, col], matrix[q, col] = select(swap, (y, x), (x, y))
        values[0, p] += 0.0
        for matrix in vectors:
            for col in group.range(0, group.n):
                matrix[p, col] += 0.0
