"""Eigenvalues, singular values, and what is built on them or on the inverse."""

import math

import mpmath
import numpy as np
import pytest
from catalogue import ROWS
from opinfo import each_opinfo, samples, torchs_answer
from support import LAYOUTS, assert_close, assert_same_bits, random, thread_count

import fastops as fo
from fastops._kernels.solvers import groups, spectra, tiny_orthogonal

DECOMPOSITIONS = ["linalg.eig", "linalg.eigh", "linalg.eigvals", "linalg.svd"]


def assert_near(got, want, dtype):
    size = max(np.abs(want).max(initial=0), 1)
    tolerance = 100 * np.finfo(dtype).eps * size
    np.testing.assert_allclose(got, np.broadcast_to(want, got.shape), rtol=0, atol=tolerance)


def assert_orthonormal(columns):
    assert_near(columns.conj().swapaxes(-1, -2) @ columns, np.eye(columns.shape[-1]), columns.dtype)


def parts(result):
    return result if isinstance(result, tuple) else (result,)


@each_opinfo(DECOMPOSITIONS)
def test_decompositions_rebuild_torchs_samples(row, info):
    for dtype, values, keywords in samples(row, info):
        got, a = parts(row.ours(*values, **keywords)), values[0]
        want = parts(torchs_answer(row, values, keywords, in_double=False))
        assert [(x.shape, x.dtype) for x in got] == [(x.shape, x.dtype) for x in want]
        if row.name == "linalg.svd":
            (u, s, vh), k = got, min(a.shape[-2:])
            assert_near(s, want[1], dtype)
            assert_near(u[..., :k] * s[..., None, :] @ vh[..., :k, :], a, dtype)
            assert_orthonormal(u)
            assert_orthonormal(vh.swapaxes(-1, -2))
            continue
        gaps = abs(got[0][..., None] - want[0][..., None, :])
        for axis in (-1, -2):
            assert_near(gaps.min(axis, initial=1), 0, dtype)
        if row.name == "linalg.eigh":
            assert_near(got[0], want[0], dtype)
            assert_orthonormal(got[1])
            rebuilt = got[1] * got[0][..., None, :] @ got[1].conj().swapaxes(-1, -2)
            triangle = np.tril if keywords.get("UPLO", "L") == "L" else np.triu
            sign = -1 if triangle is np.tril else 1
            assert_near(triangle(rebuilt, sign), triangle(a, sign), dtype)
        elif row.name == "linalg.eig":
            assert_near(a @ got[1], got[1] * got[0][..., None, :], dtype)
            assert_near(np.linalg.norm(got[1], axis=-2), 1, dtype)


def hard_matrices(dtype, count, n):
    a, info = random(dtype, count, n, n), np.finfo(dtype)
    a[0], a[1], a[2], a[3] = 0, 1, -np.eye(n), np.roll(np.eye(n), 1, 0)
    a[4] = 1 / np.add.outer(np.arange(1, n + 1), np.arange(n))
    a[5], a[6] = a[5] - a[5].T, np.triu(a[6], 1)
    a[7] *= np.logspace(0, -30, n)
    a[8] *= info.max / 1024
    a[9] *= info.tiny * 1024
    a[10] = np.eye(n) + a[10] * info.eps
    return a


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("n", [1, 3, 7, groups.LARGEST])
def test_many_tiny_matrices(dtype, n):
    a = hard_matrices(dtype, groups.UNROLLED_BATCH + 3 if n == 3 else 67, n)
    unit = np.abs(a).max((1, 2), initial=np.finfo(dtype).tiny)[:, None].astype("f8")
    scaled = a / unit[..., None]
    u, s, vh = fo.linalg.svd(a)
    assert_near(s / unit, np.linalg.svd(scaled).S, dtype)
    assert_near(u * (s / unit)[:, None] @ vh, scaled, dtype)
    assert_orthonormal(u)
    assert_orthonormal(vh)
    assert_same_bits(fo.linalg.norm(a, 2, (1, 2)), s[:, 0])
    for triangle in "LU":
        values, vectors = fo.linalg.eigh(a, triangle)
        lower = np.tril(scaled if triangle == "L" else scaled.mT)
        assert_near(values / unit, np.linalg.eigvalsh(lower), dtype)
        assert_near(np.tril(vectors * (values / unit)[:, None] @ vectors.mT), lower, dtype)
        assert_orthonormal(vectors)


@pytest.mark.parametrize("op", [fo.linalg.eigh, fo.linalg.svd])
def test_a_tiny_matrix_ignores_its_neighbours(op):
    a = hard_matrices("f4", 2 * spectra.FEWEST_FOR_JACOBI, 7)
    order = np.random.default_rng(0).permutation(len(a))
    with thread_count(7):
        shuffled = op(a[order].reshape(2, -1, 7, 7))
    for got, want in zip(shuffled, op(a), strict=True):
        assert_same_bits(got.reshape(want.shape), want[order])


@pytest.mark.parametrize("name", DECOMPOSITIONS)
def test_without_numpys_private_gufuncs(name, monkeypatch):
    op, a = ROWS[name].ours, random("f4", 5, 5)
    want = parts(op(a))
    monkeypatch.delattr(np.linalg, "_umath_linalg")
    for got, expected in zip(parts(op(a)), want, strict=True):
        assert got.dtype == expected.dtype
        assert_near(np.sort(abs(got), None), np.sort(abs(expected), None), "f4")


@pytest.mark.parametrize("name", DECOMPOSITIONS)
def test_a_batch_shared_among_threads_equals_its_matrices(name):
    op, a = ROWS[name].ours, random("c8", 5, 9, 20, 20)[::-1]
    with thread_count(7):
        results = parts(op(a))
    for index in np.ndindex(5, 9):
        for got, want in zip(results, parts(op(a[index])), strict=True):
            assert_same_bits(got[index], want)


@pytest.mark.parametrize("count", [1, spectra.FEWEST_FOR_JACOBI])
@pytest.mark.parametrize(
    ("dtype", "huge"), [("f4", 1e15), ("f4", 1e30), ("f8", 1e40), ("f8", 1e250)]
)
def test_small_values_beside_a_huge_one(dtype, huge, count):
    a = np.tile(np.array([[huge, 0, 0], [0, 2, 1], [0, 1, 2]], dtype), (count, 1, 1))
    want = np.tile(np.array([huge, 3, 1], dtype), (count, 1))
    assert_close(fo.linalg.svd(a).S, want)
    assert_close(fo.linalg.norm(a, -2, (1, 2)), want[:, 2])
    assert_close(fo.linalg.cond(a), want[:, 0])
    values, vectors = fo.linalg.eigh(a)
    assert_close(values, want[:, ::-1])
    assert_near(abs(vectors[:, 1:, :2]), math.sqrt(0.5), dtype)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("n", [2, 3, 6])
def test_a_large_batch_costs_no_accuracy(dtype, n):
    base = random(dtype, n, n) / 8 + np.eye(n)
    matrices = [np.eye(n) * step + np.eye(n, k=1) for step in (0.1, 0.01)]
    for digits in (1, 2, 4, 8, 16):
        for scales in (np.logspace(0, -digits, n), np.logspace(-digits, 0, n)):
            matrices += [base * scales, base * scales[:, None], base * np.outer(scales, scales)]
    a = np.array(matrices, dtype)
    symmetric = np.tril(a) + np.tril(a, -1).mT
    with mpmath.workprec(400):
        singular = [mpmath.svd_r(mpmath.matrix(x.tolist()), compute_uv=False) for x in a]
        eigen = [mpmath.eigsy(mpmath.matrix(x.tolist()), eigvals_only=True) for x in symmetric]
    for op, exact in [
        (lambda x: fo.linalg.svd(x).S, singular),
        (lambda x: fo.linalg.eigh(x)[0], eigen),
    ]:
        want = np.array([list(values) for values in exact], float)
        few, many = (abs(op(x)[: len(a)] / want - 1) for x in (a, np.tile(a, (3, 1, 1))))
        assert (many <= np.maximum(few, 64 * np.finfo(dtype).eps)).all()


def exact_values(a, symmetric):
    with mpmath.workprec(300):
        matrices = [mpmath.matrix(x.tolist()) for x in a]
        if symmetric:
            return np.array([list(mpmath.eigh(x, eigvals_only=True)) for x in matrices], float)
        return np.array([list(mpmath.svd(x, compute_uv=False)) for x in matrices], float)


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8"])
@pytest.mark.parametrize("n", [3, 7])
@pytest.mark.parametrize("op", [fo.linalg.eigh, fo.linalg.svd])
def test_accuracy_is_the_same_in_small_and_large_batches(op, n, dtype):
    """Elements near 1 among small ones, with no pattern to the rows' or columns' sizes."""
    generator, count = np.random.default_rng(n), spectra.FEWEST_FOR_JACOBI - 1
    small = generator.choice([0.1, 1e-2, 1e-5, 1e-9], (count, 1, 1))
    a = generator.uniform(0.5, 1, (count, n, n))
    a = (a * np.where(generator.random(a.shape) < 0.3, 1, small)).astype(dtype)
    if symmetric := op is fo.linalg.eigh:
        a = np.tril(a) + np.tril(a, -1).mT
    want, few, many = exact_values(a, symmetric), op(a), op(np.tile(a, (5, 1, 1)))
    ratios = abs(want).max(1, keepdims=True) / abs(want)
    redone = ratios.max(1) > tiny_orthogonal.WIDEST_SPREAD.get(a.dtype, 0)
    assert redone.any()
    for in_few, in_many in zip(few, many, strict=True):
        assert_same_bits(in_many[:count][redone], in_few[redone])
    bound = np.finfo(dtype).eps * (1 if dtype == "f4" else 4 * n * ratios)
    for result in (few, many):
        values = result[0 if symmetric else 1][:count]
        assert (abs(values / want - 1) < bound)[~redone].all()


@pytest.mark.parametrize("dtype", ["f4", "c16"])
@pytest.mark.parametrize("count", [2, spectra.FEWEST_FOR_JACOBI])
def test_norms_of_a_matrix_with_an_infinite_element(dtype, count):
    finite = random(dtype, count, 3, 3)
    a = finite.copy()
    a[1, 0, 2] = -math.inf
    for op, value in [
        (lambda x: fo.linalg.norm(x, 2, (1, 2)), math.inf),
        (lambda x: fo.linalg.norm(x, "nuc", (2, 1)), math.inf),
        (lambda x: fo.linalg.norm(x, -2, (1, 2)), math.nan),
        (lambda x: fo.linalg.norm(x[:, :1], -2, (1, 2)), math.inf),
        (fo.nuclear_norm, math.inf),
        (fo.linalg.cond, math.inf),
        (lambda x: fo.linalg.cond(x, -2), 0),
    ]:
        want = op(finite)
        want[1] = value
        assert_same_bits(op(a), want)
        with pytest.raises(np.linalg.LinAlgError, match="nan"):
            op(np.where(a == a[1, 0, 0], math.nan, a))
    assert fo.linalg.norm(a[1], 2) == fo.linalg.cond(a[1]) == math.inf


@pytest.mark.parametrize("name", DECOMPOSITIONS)
def test_layouts_and_out(name):
    op, a = ROWS[name].ours, random("f4", 2, 5, 5)
    want = parts(op(a))
    for layout in LAYOUTS.values():
        outs = tuple(np.zeros_like(x) for x in want)
        got = parts(op(layout(a), out=outs if len(outs) > 1 else outs[0]))
        for result, out, expected in zip(got, outs, want, strict=True):
            assert result is out
            assert_same_bits(out, expected)
    assert {type(x) for x in parts(op(fo.asarray(a)))} == {fo.Array}


def test_a_bad_out_leaves_the_others_alone():
    u, s = np.zeros((3, 3)), np.zeros(3)
    for vh in (u, np.zeros((3, 2))):
        with pytest.raises(ValueError, match="svd"):
            fo.linalg.svd(random("f8", 3, 3), out=(u, s, vh))
    assert not u.any()
    assert not s.any()


@pytest.mark.parametrize("name", DECOMPOSITIONS)
@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_input_that_is_not_finite(name, value, capfd):
    op, a = ROWS[name].ours, random("f8", 3, 4, 4)
    a[1, 2, 0] = value
    if name == "linalg.eig" or (math.isnan(value) and name != "linalg.eigvals"):
        with pytest.raises(np.linalg.LinAlgError, match=r"matrix \(1,\) of the batch"):
            op(a)
    else:
        for got, want in zip(parts(op(a)), parts(op(a[::2])), strict=True):
            assert np.isnan(got[1]).all()
            assert_same_bits(got[::2], want)
    assert capfd.readouterr() == ("", "")


def test_eigh_reads_one_triangle():
    a = random("c16", 4, 4)
    spoilt = np.where(np.tri(4, dtype=bool), a, math.nan)
    assert_close(fo.linalg.eigh(spoilt), fo.linalg.eigh(a))
    assert_close(fo.linalg.eigh(spoilt.T, "U"), fo.linalg.eigh(a.T, "U"))


@pytest.mark.parametrize("arguments", [(), (True,), ((2, 0),), ((0, 1), True)])
def test_nuclear_norm(arguments):
    values = [random("c8", 3, 4, 5), *arguments]
    assert_close(fo.nuclear_norm(*values), torchs_answer(ROWS["nuclear_norm"], values, {}))


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (TypeError, lambda m: fo.linalg.svd(m.astype(int))),
        (TypeError, lambda m: fo.linalg.eigh(m.astype("f2"))),
        (ValueError, lambda m: fo.linalg.svd(m[0])),
        (ValueError, lambda m: fo.linalg.svd(m, driver="gesvd")),
        (ValueError, lambda m: fo.linalg.eig(m[:2])),
        (ValueError, lambda m: fo.linalg.eigh(m, "X")),
        (TypeError, lambda m: fo.linalg.eigvals(m, out=m[0])),
    ],
)
def test_refusals(error, call):
    with pytest.raises(error, match="linalg"):
        call(random("f4", 3, 3))
