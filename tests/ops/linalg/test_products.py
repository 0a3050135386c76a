"""Matrix products. Most data is small integers, whose sums are exact in any order."""

import itertools
import platform

import numpy as np
import pytest
import torch
from opinfo import check_errors, each_opinfo, samples, torchs_answer
from placement import fenced
from support import (
    BFLOAT16,
    DTYPES,
    LAYOUTS,
    assert_close,
    assert_same_bits,
    random,
    run_python,
    thread_count,
    to_numpy,
    to_torch,
    widened,
)

import fastops as fo
from fastops._core import dtypes as dt
from fastops._dispatch import call_cache
from fastops._kernels.gemm.product import product
from fastops._kernels.gemm.tile import tile_shape
from fastops._ops.define import Ref, planned
from fastops._simd.lang.target import has_avx2, vector_width

NAMES = [
    "mm",
    "bmm",
    "mv",
    "dot",
    "vdot",
    "matmul",
    "linalg.matmul",
    "addmm",
    "addmv",
    "addbmm",
    "baddbmm",
    "linear",
]
F32 = dt.FLOAT32

# (batch, rows, depth, columns) that reach each path, given dense rows or columns of either factor.
PATHS = {
    "tiles": ((), 53, 37, 150),
    "tiles in chunks": ((), 200, 1100, 210),
    "tiles and a last column": ((), 260, 257, 2 * vector_width(F32) + 1),
    "tiles, split": ((), 20, 9001, 21),
    "batch of tiles": ((3, 2), 19, 9, 35),
    "one row": ((), 1, 1100, 277),
    "one row, split": ((), 1, 9001, 301),
    "few rows": ((2,), 7, 300, 131),
    "one column": ((), 131, 77, 1),
    "dot": ((), 1, 5003, 1),
    "dot, split": ((2,), 1, 300_001, 1),
    "tiny": ((301,), 3, 3, 3),
    "tall": ((), 2051, 7, 5),
    "no depth": ((2,), 9, 0, 20),
}


def small(dtype, *shape, seed=0):
    values = np.random.default_rng(seed).integers(-3, 4, (2, *shape))
    return (values[0] + 1j * values[1] if np.dtype(dtype).kind == "c" else values[0]).astype(dtype)


def operands(path, dtype=F32, make=small):
    batch, rows, depth, cols = PATHS[path]
    shapes = (rows, depth), (depth, cols), (rows, cols)
    return [make(dtype, *batch, *shape, seed=seed) for seed, shape in enumerate(shapes)]


def exact(a, b, addend=None, alpha=1, beta=1):
    wide = widened if a.dtype in dt.INEXACT else lambda x: x.astype(np.int64)
    total = alpha * (wide(a) @ wide(b))
    return np.asarray(total if addend is None else total + beta * wide(addend)).astype(a.dtype)


def by_columns(x):
    return x.swapaxes(-1, -2).copy().swapaxes(-1, -2)


def check(got, want):
    np.testing.assert_array_equal(widened(got), widened(want), strict=True)
    assert got.dtype == want.dtype


@each_opinfo(NAMES)
def test_agrees_with_torch(row, info):
    for dtype, values, keywords in samples(row, info):
        if dtype in (dt.FLOAT64, dt.COMPLEX128):  # torch has no wider dtype, so make its sums exact
            values = [np.asarray((x * 1024).round() / 1024) for x in values]
        got, want = row.ours(*values, **keywords), torchs_answer(row, values, keywords)
        if dtype in dt.INTEGER:
            check(got, want)
        else:  # an error is relative to the terms, which are of size 81 at most
            assert_close(got, want, ulp=8, floor=16 if dtype in dt.HALF else 81)


@each_opinfo(NAMES, with_errors=True)
def test_refuses_what_torch_refuses(row, info):
    check_errors(row, info)


def test_every_tile_edge():
    (rows, vectors), width = tile_shape(F32), vector_width(F32)
    heights = [*range(1, 2 * rows + 2), 8 * rows + 1]
    widths = [count * width + extra for count in range(1, vectors + 2) for extra in (-1, 0, 1)]
    for m, k, n in itertools.product(heights, (1, 15, 16, 17, 513), widths):
        a, b, c = small(F32, m, k), small(F32, k, n, seed=1), small(F32, m, n, seed=2)
        frame = np.full((m + 2, n + 2), 99, F32)
        for right in (b, by_columns(b)):
            fo.addmm(c, a, right, alpha=2, beta=-1, out=frame[1:-1, 1:-1])
            check(frame, np.pad(exact(a, b, c, 2, -1), 1, constant_values=99))


@pytest.mark.parametrize("path", PATHS)
def test_layouts(path):
    a, b, c = operands(path)
    want = exact(a, b, c, 2, -3)
    layouts = [
        by_columns,
        *(LAYOUTS[x] for x in ("reversed", "in records", "unaligned", "byte-swapped")),
    ]
    for layout, chosen in itertools.product(layouts, ("a", "b", "ab", "co")):
        arrays = zip("abco", (a, b, c, np.full_like(c, np.nan)), strict=True)
        x, y, addend, out = (layout(x) if key in chosen else x for key, x in arrays)
        product("test", x, y, out, alpha=2, beta=-3, addend=addend)
        check(out.astype(F32), want)


@pytest.mark.parametrize("dtype", [x for x in DTYPES if x not in (dt.BOOL, F32)], ids=str)
def test_dtypes(dtype):
    make = random if dtype in dt.INTEGER else small  # integers wrap
    for path in ("tiles", "one row, split", "tiny"):
        a, b, c = operands(path, dtype, make)
        for right in (b, by_columns(b)) if path != "tiny" else (b,):
            out = c.copy()
            product("test", a, right, out, alpha=3, beta=2, addend=out)
            check(out, exact(a, b, c, 3, 2))


@pytest.mark.parametrize("path", PATHS)
def test_same_bits_on_any_number_of_threads(path):
    a, b, _ = operands(path, make=random)
    for right in (b, by_columns(b)):
        results = []
        for count in (1, 2, 7):
            with thread_count(count):
                results.append(fo.matmul(a, right))
        assert_same_bits(results[1], results[0])
        assert_same_bits(results[2], results[0])
        assert_close(results[0], exact(a, b), ulp=32, floor=9 * a.shape[-1] ** 0.5)


@pytest.mark.parametrize("path", PATHS)
def test_a_nan_spoils_only_its_row_and_column(path):
    a, b, c = operands(path)
    a[..., -1, -1:], b[..., :1, -1], c[...] = np.nan, np.inf, np.nan
    with np.errstate(invalid="ignore"):
        want = np.einsum("...ik,...kj->...ij", a, b)
    for right in (b, by_columns(b)):
        product("test", a, right, c, beta=0, addend=c)
        check(c, want)


@pytest.mark.parametrize("path", PATHS)
def test_nothing_past_an_array_is_touched(path):
    a, b, c = operands(path)
    for turn in (np.asarray, lambda x: x.swapaxes(-1, -2)):
        x, y, out = (turn(fenced(turn(each).copy())[-1]) for each in (a, b, c))
        product("test", x, y, out, beta=1, addend=out)
        check(out, exact(a, b, c))


@pytest.mark.parametrize("dtype", ["f4", "c16", "i1"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_tiny_rows_of_every_length_add_in_place(dtype, order):
    rng = np.random.default_rng(0)
    for cols in range(5, 16):
        shapes = (40, 5, 6), (40, 6, cols), (40, 5, cols)
        a, b, out = (rng.integers(-3, 4, shape).astype(dtype, order) for shape in shapes)
        expected = out + a @ b
        np.testing.assert_array_equal(fo.baddbmm(out, a, b, out=out), expected)


def test_beta_zero_ignores_nans():
    nans, a, b = (
        np.full(shape, x, F32)
        for shape, x in [((2, 3, 19), np.nan), ((2, 3, 5), 2), ((2, 5, 19), 3)]
    )
    check(fo.baddbmm(nans, a, b, beta=0), np.full((2, 3, 19), 30, F32))
    check(fo.addbmm(nans[0], a, b, beta=0.0), np.full((3, 19), 60, F32))
    check(fo.addmv(nans[0, :, 0], a[0], b[0, :, 0], beta=np.float32(0)), np.full(3, 30, F32))


@pytest.mark.parametrize("dtype", [dt.FLOAT16, BFLOAT16], ids=str)
def test_halves_round_once(dtype):
    a, b = np.ones((30, 3001), dtype), np.ones((3001, 70), dtype)
    a[:, 0], a[:, -1] = 32768, -32768
    check(fo.mm(a, b), np.full((30, 70), 2999, F32).astype(dtype))
    check(fo.dot(a[0], b[:, 0].copy()), np.array(2999, F32).astype(dtype))


@pytest.mark.parametrize("layout", [np.asarray, by_columns])
@pytest.mark.parametrize("depth", [2, 70, 1102])
def test_bfloat16_keeps_subnormals(layout, depth):
    """Some CPUs have a dot product that flushes them, as factors and as sums."""
    a, b = small(BFLOAT16, 53, depth), small(BFLOAT16, depth, 149, seed=1)
    check(fo.mm(a, layout(b)), exact(a, b))
    for left, right in (-130, 100), (100, -130), (-66, -66), (-56, -56):
        x, y = (np.ldexp(widened(v), n).astype(BFLOAT16) for v, n in [(a, left), (b, right)])
        check(fo.mm(x, layout(y)), exact(x, y))
    x, y = np.zeros_like(a), np.zeros_like(b)
    x[-1, -1], y[-1, -1] = 2.0**100, 2.0**-130
    check(fo.mm(x, layout(y)), exact(x, y))


def test_a_subnormal_changes_no_other_row():
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal(shape).astype(BFLOAT16) for shape in [(200, 600), (600, 300)])
    before = fo.mm(a, b)
    a[::7, 0] = 2.0**-130
    others = np.arange(200) % 7 > 0
    check(fo.mm(a, b)[others], before[others])


def test_a_long_dot_is_accurate():
    x = np.full(3_000_000, 0.1, F32)
    assert_close(fo.dot(x, x), exact(x, x), ulp=8)


BROADCASTS = [
    ((5, 1, 9, 20), (3, 20, 33)),
    ((4, 3, 9, 20), (20, 33)),
    ((9, 20), (4, 20, 33)),
    ((20,), (2, 3, 20, 33)),
    ((2, 3, 9, 20), (20,)),
    ((40, 1, 20), (20, 33)),
    ((0, 9, 20), (20, 33)),
    ((1,) * 62 + (9, 20), (20, 33)),
]


@pytest.mark.parametrize(("left", "right"), BROADCASTS)
def test_batches_broadcast(left, right):
    a, b = small(F32, *left[-6:]).reshape(left), small(F32, *right, seed=1)
    check(fo.matmul(a, b), exact(a, b))
    check(fo.matmul(a[::-1], b), exact(a[::-1], b))


@pytest.mark.parametrize("shape", [(), (150,), (53, 1), (1, 1)])
def test_addends_broadcast(shape):
    a, b, _ = operands("tiles")
    c = np.asarray(small(F32, *shape, seed=5))
    check(fo.addmm(c, a, b, beta=2), exact(a, b, c, 1, 2))
    check(fo.linear(a, b.T, c), exact(a, b, c))


@pytest.mark.parametrize(
    ("dtype", "use_gelu"),
    [(F32, False), (F32, True), (dt.FLOAT16, True), (dt.INT8, False), (dt.UINT8, False)],
)
def test_activations(dtype, use_gelu):
    for path in ("tiles", "tiles, split", "one row", "tall"):
        a, b, c = operands(path, dtype)
        alpha = 0.125 if use_gelu else 7
        values = to_torch(widened([c[0], a, b]))
        want = to_numpy(torch._addmm_activation(*values, alpha=alpha, use_gelu=use_gelu))
        got = fo.addmm_activation(c[0], a, b, alpha=alpha, use_gelu=use_gelu)
        assert_close(got, want.astype(dtype), ulp=8, floor=1e-6)


def test_out_may_overlap_or_differ_in_dtype():
    a, b, c = (small(F32, 70, 70, seed=seed) for seed in range(3))
    for index, view in itertools.product(range(3), (np.asarray, np.transpose, np.flipud)):
        arrays = [a.copy(), b.copy(), c.copy()]
        out = view(arrays[index])
        assert fo.addmm(arrays[2], *arrays[:2], out=out) is out
        check(out, exact(a, b, c))
    out = c.copy()
    check(fo.addmm(out[0], a, b, out=out), exact(a, b, c[0]))
    check(fo.addmm_(c.copy(), a, b, beta=2), exact(a, b, c, 1, 2))
    check(fo.mm(a, b, out=np.empty((70, 70))), exact(a, b).astype(np.float64))
    check(fo.dot(a[0], b[0], out=np.empty((), F32)), exact(a[0], b[0]))


@pytest.mark.parametrize("layout", [np.asarray, by_columns, np.flipud])
def test_in_place_is_one_launch_for_any_factors(layout, monkeypatch):
    a, b, c = (small(F32, *shape) for shape in [(11, 13), (13, 41), (11, 41)])
    plans, keep = [], call_cache.keep
    monkeypatch.setattr(call_cache, "keep", lambda *x: plans.append(x[1]) or keep(*x))
    for alpha, beta in [(2, 3), (0.5, -1), (np.float32(4), 1)]:
        out = layout(c.copy())
        want = exact(a, b, out, alpha, beta)
        check(fo.addmm_(out, a, b, alpha=alpha, beta=beta), want)
    assert [(len(plan.actions), plan.scratch_bytes) for plan in plans] == [(1, 0)]


def test_factors_may_be_arrays_within_a_plan():
    @planned("scaled")
    def scaled(c: Ref, a: Ref, b: Ref, beta: Ref) -> Ref:
        return fo.addmm(c, a, b, alpha=2, beta=beta)

    a, b, c = operands("tiles")
    check(scaled(c, a, b, np.array(3.0)), exact(a, b, c, 2, 3))
    check(scaled(c * np.nan, a, b, np.array(0.0)), exact(a, b, alpha=2))


def test_an_array_gives_an_array():
    a, wrapped = small(F32, 3, 3), fo.asarray(small(F32, 3, 3))
    results = [
        fo.mm(a, wrapped),
        fo.linear(a, wrapped),
        fo.addmm(wrapped, a, a, beta=0),
        fo.addbmm(a, wrapped[None], a[None]),
    ]
    assert {type(result) for result in results} == {fo.Array}
    check(fo.mv([[1, 2], [3, 4]], [1, 1]), np.array([3, 7]))


M, INTS = np.ones((3, 3), F32), np.ones((3, 3), np.int8)
BAD_CALLS = [
    (TypeError, "mm", (M, M.astype("f8")), {}),
    (TypeError, "mm", (M > 0, M > 0), {}),
    (TypeError, "mm", (M, M), {"out": INTS.copy()}),
    (TypeError, "addmm", (None, M, M), {}),
    (TypeError, "addmm", (M, M, M), {"alpha": 1j}),
    (TypeError, "addmm", (M, M, M), {"beta": M}),
    (TypeError, "addmm", (M, M, M), {"beta": "2"}),
    (TypeError, "addmm_activation", (INTS, INTS, INTS), {"use_gelu": True}),
    (TypeError, "linear", (M, M, INTS), {}),
    (ValueError, "mm", (M, M[:2]), {}),
    (ValueError, "mm", (M, M[0]), {}),
    (ValueError, "mm", (M, M), {"out": M[:2].copy()}),
    (ValueError, "bmm", (M[None], np.stack([M, M])), {}),
    (ValueError, "matmul", (M, np.float32(2)), {}),
    (ValueError, "addmm", (M[:2], M, M), {"beta": 0}),
    (ValueError, "addmm", (M, M, M), {"alpha": 1e300}),
    (ValueError, "addmm", (INTS, INTS, INTS), {"alpha": 300}),
    (ValueError, "addmm", (INTS, INTS, INTS), {"alpha": np.nan}),
    (ValueError, "addbmm", (M, M, M), {}),
    (ValueError, "linear", (M, M[None]), {}),
]


@pytest.mark.parametrize(("error", "name", "values", "keywords"), BAD_CALLS)
def test_bad_calls(error, name, values, keywords):
    with pytest.raises(error, match=f"^{name}: "):
        getattr(fo, name)(*values, **keywords)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 CPUs")
@pytest.mark.parametrize(
    ("cpu", "features"), [("haswell", "+avx,+avx2,+fma,+f16c"), ("generic", "")]
)
def test_other_register_tiles(cpu, features):
    if "avx2" in features and not has_avx2():
        pytest.skip("this CPU lacks AVX2")
    source = """
        rng = np.random.default_rng(0)
        for m, k, n in (53, 401, 45), (1, 99, 77):
            a, b = (rng.integers(-3, 4, shape).astype("f4") for shape in [(m, k), (k, n)])
            print((fo.mm(a, b) == a @ b).all(), (fo.mm(a, b.T.copy().T) == a @ b).all())
    """
    assert (
        run_python(source, NUMBA_CPU_NAME=cpu, NUMBA_CPU_FEATURES=features).split() == ["True"] * 4
    )
