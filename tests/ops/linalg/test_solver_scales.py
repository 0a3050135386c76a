"""Matrices whose rows and columns differ hugely in size. Powers of two make the answers known."""

import math

import mpmath
import numpy as np
import pytest
from support import LAYOUTS, assert_close, assert_same_bits, random

import fastops as fo
from fastops import linalg
from fastops._kernels.solvers import blocked, formulas, groups, scaling
from fastops._ops.linalg import factoring

each_dtype = pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
each_size = pytest.mark.parametrize("n", [2, 3, 4, 9, 17, 40, blocked.LARGEST_WHOLE + 6])


def ldexp(x, exponents):
    x = np.asarray(x)
    if x.dtype.kind == "c":
        return np.ldexp(x.real, exponents) + 1j * np.ldexp(x.imag, exponents)
    return np.ldexp(x, exponents)


def tame_matrices(dtype, n):
    """Well conditioned, with shuffled rows: dense, tridiagonal, bidiagonal and block triangular."""
    generator = np.random.default_rng(n)
    a = generator.choice([-3, -2, -1, 1, 2, 3], (2, 4, n, n)) / 4
    a = a[0] + 1j * a[1] if np.dtype(dtype).kind == "c" else a[0]
    a[1], a[2] = np.triu(np.tril(a[1], 1), -1), np.triu(np.tril(a[2]), -1)
    a[3, : n // 2, n // 2 :] = 0
    a += np.array([3 * math.isqrt(n), 4, 4, 3 * math.isqrt(n)])[:, None, None] * np.eye(n)
    return a[:, generator.permutation(n)]


def exponents(dtype, n, kind):
    """For the rows and for the columns. Each set adds up to zero."""
    generator, most = np.random.default_rng(n), np.finfo(dtype).maxexp * 7 // 8
    half = np.linspace(most, 0, n // 2, endpoint=False).astype(int)
    rows, cols = (generator.permutation([*half, *-half, *[0] * (n % 2)]) for _ in range(2))
    by_rows, by_cols = {"rows": (1, 0), "cols": (0, 1), "both": (0.5, 0.5)}[kind]
    return (rows * by_rows).astype(int)[:, None], (cols * by_cols).astype(int)[None]


def assert_near(got, want, dtype):
    limit = 16 * math.sqrt(want.shape[-1]) * np.finfo(dtype).eps * abs(want).max()
    np.testing.assert_allclose(got, want, rtol=0, atol=limit)


@each_dtype
@each_size
@pytest.mark.parametrize("kind", ["rows", "cols", "both"])
def test_scaled_rows_and_columns(dtype, n, kind):
    tame, (rows, cols) = tame_matrices(dtype, n), exponents(dtype, n, kind)
    a, real = ldexp(tame, rows + cols).astype(dtype), np.finfo(dtype).dtype
    sign, log = np.linalg.slogdet(tame)
    assert_close(linalg.slogdet(a), (sign.astype(dtype), log.astype(real)), 8 * n, floor=1)
    # A power of two on each of some rows brings the determinants into range.
    shifts = np.arange(n)[:, None] < np.rint(log / math.log(2) % n)[:, None, None]
    shifts = shifts + (log / math.log(2) // n).astype(int)[:, None, None]
    want = np.linalg.det(ldexp(tame, -shifts)).astype(dtype)
    assert_close(linalg.det(ldexp(a, -shifts).astype(dtype)), want, 8 * n)

    assert_near(ldexp(linalg.inv(a), cols.T + rows.T), np.linalg.inv(tame), dtype)
    b = random(dtype, len(a), n, 2)
    x = linalg.solve(a, ldexp(b, rows).astype(dtype))
    assert_near(ldexp(x, cols.T), np.linalg.solve(tame, b), dtype)


@each_dtype
@each_size
@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("kind", ["rows", "cols", "both"])
def test_scaled_triangles(dtype, n, upper, kind):
    inside = (np.triu if upper else np.tril)(np.ones((n, n), bool))
    tame = inside * (random(dtype, n, n) / (4 * n) + 2 * np.eye(n, dtype=dtype))
    rows, cols = exponents(dtype, n, kind)
    a = np.where(inside, ldexp(tame, rows + cols), np.nan).astype(dtype)
    tame = ldexp(np.where(inside, a, 0), -rows - cols)
    x = linalg.solve_triangular(a, np.eye(n, dtype=dtype), upper=upper)
    assert_near(ldexp(x, rows.T + cols.T), np.linalg.inv(tame), dtype)
    a[1, 1] = 0
    with pytest.raises(np.linalg.LinAlgError, match="element 1 "):
        linalg.solve_triangular(a, x, upper=upper)


@pytest.mark.parametrize(
    "a",
    [
        (np.eye(4) + 1) * [[1e25], [1], [1], [1e-25]],
        [[1e3, 1e10, 2e10], [1, 1, 1], [1, 3, 2]],  # the largest of the column is a bad pivot
        [[3e38, 3e38, 0], [-3e38, 3e38, 0], [0, 0, 1e-44]],  # elimination overflows
        np.array([[3, 1, 2], [1, 5, 1], [2, 2, 7]]) * [2.0**-148, 2.0**40, 2.0**40],
    ],
)
def test_determinants_agree_with_mpmath(a):
    a = np.float32(a)
    with mpmath.workprec(1000):
        want = mpmath.det(mpmath.matrix(a.tolist()))
    assert_close(linalg.det(a), np.array(want, "f4"), 8)
    assert_close(linalg.slogdet(a).logabsdet, np.array(mpmath.log(abs(want)), "f4"), 8)


def test_a_determinant_that_is_out_of_range_once_scaled():
    hadamard = np.ones((1, 1))
    for _ in range(9):
        hadamard = np.kron(hadamard, [[1, 1], [1, -1]])
    rows = np.tile([300, -309], 256)[:, None]  # the determinant was 512**256
    assert_close(linalg.det(np.ldexp(hadamard, rows)), np.array(1.0), 4096)


@pytest.mark.parametrize(("batch", "n"), [(groups.UNROLLED_BATCH + 3, 4), (9, 20), (66, 257)])
def test_scaled_matrices_among_ordinary_ones(batch, n):
    a = random("f4", batch, n, n) / n + 3 * np.eye(n, dtype="f4")
    a[-1] = ldexp(a[-1], exponents("f4", n, "rows")[0])
    a[1] = a[-1]
    a[1, 0, 0] = np.nan
    for op in (linalg.det, linalg.inv, lambda x: linalg.slogdet(x).logabsdet):
        got = op(a)
        assert np.isnan(got[1]).any() and not np.isnan(got[-1]).any()
        assert_same_bits(got[-1, ...], op(a[-1]))
        assert_same_bits(got[2:-1], op(np.concatenate([a[:-1], a[:1]]))[2:-1])
    a[-1, 1] = a[-1, 0]
    assert linalg.det(a)[-1] == 0
    with pytest.raises(np.linalg.LinAlgError, match=rf"index \({batch - 1},\)"):
        linalg.inv(a)


def test_scaled_matrices_in_any_layout():
    a = ldexp(tame_matrices("f4", 5), exponents("f4", 5, "rows")[0]).astype("f4")
    for op in (linalg.det, linalg.inv, lambda x: fo.matrix_power(x, -1)):
        for layout in LAYOUTS.values():
            assert_same_bits(op(layout(a)), op(a))
    assert linalg.solve(a, a[..., :0]).shape == (4, 5, 0)


def test_a_matrix_whose_zeros_make_it_singular():
    a = np.array([[1e200, 3, 7], [0.3, 0, 0], [1e-200, 0, 0]])
    assert linalg.det(a) == 0
    assert linalg.slogdet(a) == (0, -np.inf)
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        linalg.inv(a)


@pytest.mark.parametrize("above", [0, 1e-6])
def test_a_lopsided_band_with_a_huge_row(above):
    n = 600
    a = np.eye(n) - 0.9 * np.eye(n, k=-1) + above * np.eye(n, k=1)
    want = np.linalg.solve(a, b := np.ones(n))
    a[0], b[0] = a[0] * 2.0**100, 2.0**100
    assert_near(linalg.solve(a, b), want, "f8")


def test_right_hand_sides_keep_their_range():
    a, b = np.diag([2.0**-900, 2.0**900]), np.array([[1, 0, np.inf], [1, 0, 1]])
    x = linalg.solve(a, b)
    assert x[:, :2].tolist() == [[2.0**900, 0], [2.0**-900, 0]]
    assert not np.isfinite(x[0, 2])


@each_dtype
@pytest.mark.parametrize("n", [2, 17, blocked.LARGEST_WHOLE + 6])
def test_a_huge_right_hand_side_with_a_finite_solution(dtype, n):
    huge = 1.5 * 2.0 ** (np.finfo(dtype).maxexp - 1)
    a, b = np.tile(np.eye(n, dtype=dtype), (2, 1, 1)), np.ones((2, n, n + 1), dtype)
    a[:, :2, :2], b[1, :2, -1], b[1, 0, 0] = [[1, 1], [-1, 1]], huge, np.inf
    want = b.copy()
    want[:, 0] = 0
    x = linalg.solve(a, b)
    assert_close(x[..., 1:], want[..., 1:])
    assert not np.isfinite(x[1, 0, 0])


@each_dtype
@pytest.mark.parametrize("n", [2, 17, blocked.LARGEST_WHOLE + 6])
@pytest.mark.parametrize("unit", [False, True])
def test_substitution_that_overflows_on_the_way(dtype, n, unit):
    huge = 1.5 * 2.0 ** (np.finfo(dtype).maxexp - 1)
    a, want = np.eye(n + 1, dtype=dtype), np.ones((n + 1, 1), dtype)
    a[2, :2], want[:3] = (4, -4), huge
    a[0, 1], a[1, 1] = np.nan, np.nan if unit else 1
    assert_close(linalg.solve_triangular(a, want, upper=False, unitriangular=unit), want)
    x = linalg.solve_triangular(a[::-1, ::-1], want[::-1], upper=True, unitriangular=unit)
    assert_close(x, want[::-1])


def test_cholesky_solve_with_a_huge_right_hand_side():
    factor, b = np.float32([[1, 0], [-1, 2]]), np.float32([[2.0**127], [2.0**127]])
    assert_close(fo.cholesky_solve(b, factor), np.float32([[1.5], [0.5]]) * b)


def test_scaling_leaves_nothing_large_and_a_large_element_in_each_line():
    generator = np.random.default_rng(0)
    a = np.ldexp(1.0, generator.integers(-1000, 1000, (200, 7, 7)))
    a *= (generator.random(a.shape) < 0.3) | np.eye(7, dtype=bool)[::-1]
    sizes = scaling.Scaled(a).matrices
    assert sizes.max() <= 2  # the exponents are rounded
    assert (np.linalg.matrix_rank((sizes >= 0.5) * generator.random(a.shape)) == 7).all()


@each_dtype
@pytest.mark.parametrize("n", [3, 5])
def test_the_quick_test_of_tiny_matrices_misses_none(dtype, n):
    """Diagonals on each side of each limit, whose marks are those of the exact test."""
    info = np.finfo(dtype)
    ratio, limit = 2.0 ** (4 * info.dtype.itemsize), 2.0 ** (info.maxexp // 3)
    near = np.array([1 - info.eps, 1, 1 + info.eps])
    sizes = np.outer([1 / limit, 1 / ratio, 1, ratio, limit, info.max / 2], near).ravel()
    first, rest = (x.ravel() for x in np.meshgrid(sizes, sizes))
    a = (np.c_[first, np.tile(rest, (n - 1, 1)).T][:, None] * np.eye(n)).astype(dtype)
    least, most = np.minimum(first, rest), np.maximum(first, rest)
    want = (least < most / ratio) | (least < 1 / limit) | (most > limit)
    _, failures = factoring._try_to_solve("solve", a, np.ones_like(a))
    np.testing.assert_array_equal(failures == formulas.NEEDS_SCALING, want)
