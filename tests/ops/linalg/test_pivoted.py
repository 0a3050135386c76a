"""LU and LDL with their pivots, and the solvers that report failures in `info`."""

import numpy as np
import pytest
import torch
from opinfo import each_opinfo, samples, torchs_answer
from support import (
    LAYOUTS,
    assert_close,
    assert_same_bits,
    random,
    thread_count,
    to_numpy,
    to_torch,
)

import fastops as fo

DTYPES = [np.dtype("f4"), np.dtype("c16")]
NAMES = "lu lu_factor lu_factor_ex lu_solve ldl_factor ldl_factor_ex ldl_solve inv_ex solve_ex "
NAMES += "cholesky_ex tensorsolve"


def assert_near(got, want, n):
    """Within the roundings of sums of n terms."""
    assert got.shape == want.shape
    assert abs(got - want).max() <= 8 * n * np.finfo(got.dtype).eps * abs(want).max()


def assert_solves(a, x, b):
    """With a small backward error, whatever the condition."""
    bound = 8 * np.finfo(x.dtype).eps * (abs(a) @ abs(x)).max() * a.shape[-1] ** 0.5
    assert abs(a.astype("c16") @ x - b).max() <= bound


@each_opinfo([*(f"linalg.{name}" for name in NAMES.split()), "lu_unpack", "geqrf"])
def test_torchs_samples(row, info):
    for _, values, keywords in samples(row, info, DTYPES):
        assert_close(row.ours(*values, **keywords), torchs_answer(row, values, keywords), 256, 1)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "shape", [(300, 3, 3), (9, 16, 7), (9, 5, 16), (3, 40, 17), (3, 17, 70), (330, 300), (270, 340)]
)
def test_lu_of_any_shape(dtype, shape):
    a = random(dtype, *shape)
    p, lower, upper = fo.linalg.lu(a)
    assert_near(p @ lower @ upper, a, min(shape[-2:]))
    assert abs(lower).max() <= (2**0.5 if dtype.kind == "c" else 1)
    factors = fo.linalg.lu_factor(a)
    assert_close((p, lower, upper), to_numpy(torch.lu_unpack(*to_torch(tuple(factors)))), 0)
    with thread_count(1):
        assert_close(fo.linalg.lu_factor(LAYOUTS["reversed"](a)), factors, 0)


@pytest.mark.parametrize("left", [True, False])
@pytest.mark.parametrize("adjoint", [False, True])
def test_lu_solve_with_shared_factors(left, adjoint):
    a, b = random("c16", 2, 1, 40, 40), random("c16", 3, 40, 40, seed=1)
    x = fo.linalg.lu_solve(*fo.linalg.lu_factor(a), b, left=left, adjoint=adjoint)
    a = a.conj().mT if adjoint else a
    assert_solves(*((a, x, b) if left else (a.mT, x.mT, b.mT)))


@pytest.mark.parametrize(("dtype", "hermitian"), [("f4", False), ("c16", False), ("c16", True)])
@pytest.mark.parametrize("n", [2, 7, 33, 150])
def test_ldl_of_indefinite_matrices(dtype, hermitian, n):
    a, b = random(dtype, 6, n, n), random(dtype, 6, n, 37, seed=1)
    a = a + (a.conj() if hermitian else a).mT
    a[::2] *= 1 - np.eye(n, dtype=dtype)  # these must start with a block of two
    given = np.where(np.tri(n, dtype=bool), a, np.nan)
    factors, pivots = fo.linalg.ldl_factor(given, hermitian=hermitian)
    assert (pivots[::2, :2] < 0).all()
    assert not np.triu(factors, 1).any()
    assert_solves(a, fo.linalg.ldl_solve(factors, pivots, b, hermitian=hermitian), b)
    theirs = torch.linalg.ldl_solve(*to_torch((factors, pivots, b)), hermitian=hermitian)
    assert_solves(a, theirs.numpy(), b)
    with thread_count(1):
        again = fo.linalg.ldl_factor(LAYOUTS["step 3"](a), hermitian=hermitian)
    assert_same_bits(again.LD, factors)


@pytest.mark.parametrize("n", [3, 20, 260])
@pytest.mark.parametrize("name", ["inv", "solve", "cholesky", "lu_factor", "ldl_factor"])
def test_info_marks_the_matrix_that_fails(name, n):
    a = np.stack([2 * np.eye(n, dtype="f4")] * 3)
    a[1, 1, 1] = 0
    strict, lenient = (getattr(fo.linalg, x) for x in (name, f"{name}_ex"))
    more = [np.ones(n, "f4")] * (name == "solve")
    result, *_, info = lenient(a, *more)
    assert_close(info, np.int32([0, 2, 0]))
    want = strict(a[0], *more)
    assert_close(result[2], want[0] if isinstance(want, tuple) else want)
    with pytest.raises(np.linalg.LinAlgError, match=rf"{name}_ex.*\(1,\)"):
        lenient(a, *more, check_errors=True)
    with pytest.raises(np.linalg.LinAlgError, match=rf"{name}.*\(1,\)"):
        strict(a, *more)


@pytest.mark.parametrize("pivots", [[0, 2, 3], [1, 2, 4], [1, 2, -3], [-(2**31), 2, 3], [-2, 2, 3]])
def test_impossible_pivots_write_nothing(pivots):
    a, pivots, out = np.eye(3, dtype="f4"), np.int32(pivots), np.full((3, 3), 7, "f4")
    for solve in (fo.linalg.lu_solve, fo.linalg.ldl_solve):
        with pytest.raises(ValueError, match="pivot"):
            solve(a, pivots, a, out=out)
    with pytest.raises(ValueError, match="pivots"):
        fo.lu_unpack(a, pivots)
    assert (out == 7).all()


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (ValueError, lambda m: fo.linalg.lu(m, pivot=False)),
        (TypeError, lambda m: fo.linalg.lu_solve(m, np.int64([1, 2, 3]), m)),
        (ValueError, lambda m: fo.linalg.lu_solve(m, np.int32([1, 2]), m)),
        (ValueError, lambda m: fo.linalg.ldl_factor(m[:2])),
        (ValueError, lambda m: fo.linalg.tensorsolve(m, m)),
    ],
)
def test_refusals(error, call):
    with pytest.raises(error, match="linalg"):
        call(random("f4", 3, 3))
