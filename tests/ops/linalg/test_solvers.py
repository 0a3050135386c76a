"""Solvers are judged by their residual, and factorisations by what they reconstruct."""

import functools

import numpy as np
import pytest
import torch
from opinfo import check_errors, each_opinfo, samples, torchs_answer
from support import LAYOUTS, assert_close, assert_same_bits, random, thread_count, widened

import fastops as fo
from fastops import linalg
from fastops._kernels.solvers import blocked, groups

pytestmark = pytest.mark.usefixtures("torch_on_one_thread")

NAMES = [
    *(f"linalg.{name}" for name in ("solve", "solve_triangular", "inv", "det", "slogdet")),
    *("linalg.cholesky", "linalg.tensorinv", "inverse", "cholesky_solve", "cholesky_inverse"),
]
each_dtype = pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
EYE = np.eye(2)
BLOCKED = blocked.LARGEST_WHOLE + 1
SIZES = [
    1,
    2,
    3,
    5,
    8,
    9,
    groups.LARGEST,
    groups.LARGEST + 1,
    23,
    31,
    32,
    33,
    65,
    BLOCKED - 1,
    BLOCKED,
]
each_tier = pytest.mark.parametrize("n", [3, 20, BLOCKED + 70])

# Each op as a function of positive-definite matrices and right-hand sides.
CALLS = {
    "linalg.solve": linalg.solve,
    "linalg.solve_triangular": lambda a, b, **out: linalg.solve_triangular(a, b, upper=True, **out),
    "linalg.inv": lambda a, b, **out: linalg.inv(a, **out),
    "linalg.det": lambda a, b, **out: linalg.det(a, **out),
    "linalg.cholesky": lambda a, b, **out: linalg.cholesky(a, **out),
    "cholesky_solve": lambda a, b, **out: fo.cholesky_solve(b, a, **out),
    "cholesky_inverse": lambda a, b, **out: fo.cholesky_inverse(a, **out),
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


@functools.lru_cache(maxsize=64)
def unitary(dtype, batch, n):
    return torch.linalg.qr(torch.tensor(random(dtype, 2, batch, n, n))).Q


def conditioned(dtype, batch, n, condition, definite=False):
    u, v = unitary(np.result_type(dtype, "f8"), batch, n)
    spectrum = torch.tensor(np.geomspace(1, 1 / condition, n))
    return ((u * spectrum) @ (u if definite else v).mH).numpy().astype(dtype)


def system(n, dtype="f8"):
    return conditioned(dtype, 3, n, 4, definite=True), random(dtype, 3, n, 2)


def assert_product(a, x, b):
    """a @ x is b, to within the rounding that a backward stable method leaves."""
    assert x.dtype == a.dtype
    limit = 4 * np.sqrt(a.shape[-1]) * np.finfo(a.dtype).eps
    a, x, b = (torch.tensor(np.ascontiguousarray(widened(each))) for each in (a, x, b))
    size = torch.linalg.matrix_norm
    assert (size(a @ x - b) <= limit * size(a) * size(x)).all()


@each_opinfo(NAMES)
def test_agrees_with_torch(row, info):
    for _, values, keywords in samples(row, info):
        want = torchs_answer(row, values, keywords)
        largest = np.abs(want[1] if isinstance(want, tuple) else want).max(initial=1)
        assert_close(row.ours(*values, **keywords), want, ulp=64, floor=largest)


@each_opinfo(NAMES, with_errors=True)
def test_refuses_what_torch_does(row, info):
    check_errors(row, info)


@each_dtype
@pytest.mark.parametrize("ill", [False, True])
def test_solve_and_inv_leave_a_small_residual(dtype, ill):
    for n in [*SIZES, 2 * BLOCKED + 15]:
        a = conditioned(dtype, 11 if n < 40 else 2, n, 0.01 / np.finfo(dtype).eps if ill else 10)
        assert_product(a, linalg.inv(a), np.eye(n, dtype=dtype))
        for k in (1, 7, 33):
            b = random(dtype, len(a), n, k)
            assert_product(a, linalg.solve(a, b), b)


@each_dtype
@pytest.mark.parametrize("upper", [False, True])
def test_triangular_solves_read_one_triangle(dtype, upper):
    triangle = np.triu if upper else np.tril
    for n in SIZES:
        a = triangle(random(dtype, 3, n, n) / n) + 2 * np.eye(n, dtype=dtype)
        stored = np.where(triangle(np.ones((n, n), bool)), a, np.nan)
        for k in (2, 35):
            b = random(dtype, 3, n, k)
            assert_product(a, linalg.solve_triangular(stored, b, upper=upper), b)
            x = linalg.solve_triangular(stored, adjoint(b), upper=upper, left=False)
            assert_product(adjoint(a), adjoint(x), b)
        a[:, range(n), range(n)], stored[:, range(n), range(n)] = 1, 0
        for k in (2, 35):
            x = linalg.solve_triangular(stored, b[..., :k], upper=upper, unitriangular=True)
            assert_product(a, x, b[..., :k])


@each_dtype
@pytest.mark.parametrize("upper", [False, True])
def test_cholesky_reconstructs_and_solves(dtype, upper):
    triangle = np.triu if upper else np.tril
    for n in [*SIZES, 2 * BLOCKED + 70]:
        a = conditioned(dtype, 11 if n < 40 else 1, n, 0.001 / np.finfo(dtype).eps, definite=True)
        stored = np.where(triangle(np.ones((n, n), bool)), a, np.nan)
        factor = linalg.cholesky(stored, upper=upper)
        np.testing.assert_array_equal(factor, triangle(factor))
        diagonal = factor.diagonal(0, 1, 2)
        assert (diagonal.real > 0).all() and not diagonal.imag.any()
        lower = adjoint(factor) if upper else factor
        assert_product(lower, adjoint(lower), a)
        b = random(dtype, len(a), n, 3)
        assert_product(a, fo.cholesky_solve(b, factor, upper), b)
        assert_product(a, fo.cholesky_inverse(factor, upper), np.eye(n, dtype=dtype))


@each_dtype
def test_determinants(dtype):
    for n in [*SIZES, BLOCKED + 70]:
        a = conditioned(dtype, 9 if n < 40 else 2, n, 4) * 2
        sign, log = (x.numpy() for x in torch.linalg.slogdet(torch.tensor(widened(a))))
        ulp, got = 8 * n, linalg.slogdet(a)
        assert_close(got.sign, sign.astype(dtype), ulp)
        assert_close(got.logabsdet, log.astype(a.real.dtype), ulp, floor=1)
        assert_close(linalg.det(a), (sign * np.exp(log)).astype(dtype), ulp)


@each_dtype
@pytest.mark.parametrize("n", [6, 24])
def test_determinants_at_the_ends_of_the_range(dtype, n):
    info = np.finfo(dtype)
    power = info.maxexp - 4
    large, small = 2.0**power, 2.0**-power
    for first, second, want in [(large, small, 1), (small, large, 1), (small, small, 0)]:
        a = np.diag(np.repeat([first, second], n // 2)).astype(dtype)
        assert linalg.det(a) == want
    assert linalg.det(np.eye(n, dtype=dtype) * large) == np.inf
    least = np.eye(n, dtype=dtype) * info.smallest_subnormal
    want = np.array(n * np.log(float(info.smallest_subnormal)), info.dtype)
    assert_close(linalg.slogdet(least), (np.ones((), dtype), want))
    np.testing.assert_array_equal(linalg.solve(least, least), np.eye(n))
    assert linalg.det(np.ones((n, n), dtype)) == 0
    assert linalg.slogdet(np.ones((n, n), dtype)) == (0, -np.inf)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_3x3_determinants_of_any_scale_and_rank(dtype):
    generator, info = np.random.default_rng(0), np.finfo(dtype)
    a = generator.integers(-200, 200, (600, 3, 3))
    a[:50, 1], a[50:100, 2] = a[:50, 0], a[50:100, 1]
    exact = (a[:, 0] * np.cross(a[:, 1], a[:, 2])).sum(1)
    powers = generator.integers(-2, 3, (600, 3)) * (info.maxexp // 3)  # minors leave the range
    scaled = np.ldexp(a, powers[:, :, None]).astype(dtype)
    with np.errstate(over="ignore"):
        want = np.ldexp(exact, powers.sum(1)).astype(dtype)
    got = linalg.det(scaled)
    usable = (np.ptp(powers, axis=1) < info.maxexp * 0.9) & (abs(exact) > 10**5)
    assert_close(got[usable], want[usable], ulp=64)
    assert not linalg.det(a[:100].astype(dtype) / 7).any()
    assert_same_bits(np.stack([linalg.det(x) for x in scaled]), got)


@each_tier
def test_permutations_are_exact(n):
    order = np.random.default_rng(0).permutation(n)
    a = np.eye(n)[order]
    np.testing.assert_array_equal(linalg.inv(a), a.T)
    assert linalg.det(a) == (-1) ** np.triu(order[:, None] > order).sum()


@pytest.mark.parametrize(("dtype", "n"), [("f4", 2), ("f8", 3), ("f4", 4), ("c8", 7), ("f8", 20)])
def test_a_matrix_gets_the_same_bits_in_any_batch(dtype, n):
    batch = groups.UNROLLED_BATCH + 3
    general, b = random(dtype, batch, n, n), random(dtype, batch, n, 2, seed=1)
    definite = conditioned(dtype, batch, n, 10, definite=True)
    for name in ("solve", "solve_triangular", "inv", "det", "cholesky"):
        call, a = CALLS[f"linalg.{name}"], definite if name == "cholesky" else general
        parts = [call(a[i : i + 37], b[i : i + 37]) for i in range(0, batch, 37)]
        assert_same_bits(call(a, b), np.concatenate(parts))


@each_call
@pytest.mark.parametrize(("batch", "n"), [(3001, 5), (101, 37), (1, 150), (3, 333)])
def test_same_bits_on_any_number_of_threads(call, batch, n):
    a, b = conditioned("f8", batch, n, 10, definite=True), random("f8", batch, n, n)
    with thread_count(1):
        want = call(a, b)
    for count in (2, 7):
        with thread_count(count):
            assert_same_bits(call(a, b), want)


@each_call
@each_tier
def test_layouts(call, n):
    a, b = system(n)
    a.flags.writeable = b.flags.writeable = False
    want = call(a, b)
    assert want.flags.c_contiguous
    for layout in LAYOUTS.values():
        assert_same_bits(call(layout(a), layout(b)), want)


@pytest.mark.parametrize("n", [3, 20])
@pytest.mark.parametrize(
    ("own", "other"), [((), (2, 3)), ((2, 1), (3,)), ((1, 3), (2, 1)), ((2, 3), ()), ((1,), (0,))]
)
def test_batches_broadcast(n, own, other):
    a, b = random("f8", *own, n, n), random("f8", *other, n, 4, seed=1)
    x = linalg.solve(a, b)
    assert x.shape == (*np.broadcast_shapes(own, other), n, 4)
    assert_product(a, x, b)
    assert_product(adjoint(a), adjoint(linalg.solve(a, adjoint(b), left=False)), b)


@each_tier
@pytest.mark.parametrize("name", sorted(set(CALLS) - {"linalg.det"}))
def test_a_bad_matrix_is_named_and_nothing_written(name, n):
    a, b = np.tile(np.eye(n), (2, 3, 1, 1)), np.ones((2, 3, n, n))
    a[1, 1:, n - 2, n - 2] = 0
    detail = f"order {n - 1} " if name == "linalg.cholesky" else f"element {n - 2} "
    with pytest.raises(np.linalg.LinAlgError, match=rf"^{name}: .* index \(1, 1\) .*{detail}"):
        CALLS[name](a, b, out=b)
    assert (b == 1).all()


@each_call
@pytest.mark.parametrize(
    ("batch", "n", "k"), [(0, 3, 2), (0, 20, 2), (2, 0, 20), (2, 3, 0), (2, 20, 0)]
)
def test_empty_dims(call, batch, n, k):
    a, b = np.tile(np.eye(n), (batch, 1, 1)), np.ones((batch, n, k))
    trailing = call(EYE, np.ones((2, 1))).shape
    wanted = {(): np.ones(batch), (2, 2): a, (2, 1): b}
    assert_same_bits(call(a, b), wanted[trailing])


@pytest.mark.parametrize("n", [40, BLOCKED])
def test_a_long_batch_is_taken_in_parts(n):
    a = np.eye(n) * np.arange(1.0, 71)[:, None, None]
    assert_product(a, linalg.inv(a), np.eye(n))
    assert_close(linalg.slogdet(a).logabsdet, n * np.log(a[:, 0, 0]))
    a[67] = 0
    with pytest.raises(np.linalg.LinAlgError, match=r"index \(67,\)"):
        linalg.inv(a)


@each_tier
def test_a_singular_matrix_is_refused_without_right_hand_sides(n):
    with pytest.raises(np.linalg.LinAlgError, match="element 0 "):
        linalg.solve(np.zeros((n, n)), np.zeros((n, 0)))


@pytest.mark.parametrize("n", [2, 7, 40])
def test_a_repeated_row_is_singular(n):
    for seed in range(20):
        a = random("f8", n, n, seed=seed)
        a[-1] = a[0]
        with pytest.raises(np.linalg.LinAlgError, match="the matrix is singular"):
            linalg.inv(a)


@each_tier
@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_nan_stays_in_its_matrix(n, dtype):
    a, b = system(n, dtype)
    spoilt = a.copy()
    spoilt[1, 0, 0], spoilt[1, 1:, 0] = 0, np.nan
    for name in ("solve", "inv", "det"):
        got, want = (CALLS[f"linalg.{name}"](each, b) for each in (spoilt, a))
        assert np.isnan(got[1]).all()
        assert_same_bits(got[::2], want[::2])
    spoilt[1, 0, 0] = 1
    with pytest.raises(np.linalg.LinAlgError, match=r"\(1,\) is not positive-definite"):
        linalg.cholesky(spoilt)


@each_call
def test_out_and_sticky_arrays(call):
    a, b = system(3)
    want = call(a, b)
    assert type(call(fo.asarray(a), b)) is fo.Array
    out = np.zeros(want.shape, "c16", order="F")
    assert call(a, b, out=out) is out
    np.testing.assert_array_equal(out, want)
    with pytest.raises(ValueError, match="shape"):
        call(a, b, out=np.zeros(7))
    overlapping = a.reshape(-1)[: want.size].reshape(want.shape)
    assert_same_bits(call(a, b, out=overlapping), want)


def test_slogdet_out():
    out = np.zeros((), "c16"), np.zeros(())
    result = linalg.slogdet(np.array([[0, 1j], [1, 0]]), out=out)
    assert result.sign is out[0] and result.logabsdet is out[1]
    assert out == (-1j, 0)


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (TypeError, "linalg.inv: .*int64", lambda: linalg.inv([[1]])),
        (TypeError, "linalg.det: .*float16", lambda: linalg.det(EYE.astype("f2"))),
        (ValueError, r"linalg.cholesky: .*\(2, 1\)", lambda: linalg.cholesky(EYE[:, :1])),
        (ValueError, r"linalg.slogdet: .*\(2,\)", lambda: linalg.slogdet(EYE[0])),
        (TypeError, "linalg.solve: .*float32", lambda: linalg.solve(EYE, EYE.astype("f4"))),
        (ValueError, "do not fit AX = B", lambda: linalg.solve(EYE, np.ones(3))),
        (ValueError, "left=False", lambda: linalg.solve(EYE, EYE[0], left=False)),
        (ValueError, "at least 2 dims", lambda: fo.cholesky_solve(EYE[0], EYE)),
        (ValueError, "broadcast", lambda: linalg.solve([EYE] * 2, [EYE] * 3)),
        (TypeError, "upper must be a bool", lambda: linalg.solve_triangular(EYE, EYE, upper="L")),
        (TypeError, "complex128", lambda: linalg.solve_triangular(EYE, EYE * 1j, upper=True)),
        (ValueError, "ind must be positive", lambda: linalg.tensorinv(EYE, 0)),
        (ValueError, "equal sizes", lambda: linalg.tensorinv(EYE, 2)),
    ],
)
def test_bad_arguments(error, message, call):
    with pytest.raises(error, match=message):
        call()
