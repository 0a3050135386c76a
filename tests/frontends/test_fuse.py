"""Which kernels `fuse` makes, when it makes them, and what memory they take."""

import functools
import re
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fusing import check, eagerly, kernels_of, planned  # noqa: F401
from support import BFLOAT16, assert_close, assert_same_bits, random, run_python, special_values

import fastops as fo
from fastops._interop.routes import table
from fastops._jit import native

A, B, W = random("f4", 200, 130), random("f4", 200, 130, seed=1), random("f4", 130, seed=2)
pytestmark = pytest.mark.usefixtures("eagerly")


def laplacian(z):
    return np.roll(z, 1, 0) + np.roll(z, -1, 0) + np.roll(z, 1, 1) + np.roll(z, -1, 1) - 4 * z


def stencil(a, b, w):
    across = a[1:-1, 2:] - a[1:-1, :-2]
    b[1:-1, 1:-1] += across * a[2:, 1:-1]


def in_place(a, b, w):
    a += b
    np.maximum(a, w, out=a)
    b[a > 1] = 0
    b[a < 0] = np.exp(b[a < 0]) * 2


def shifted(a, b, w):
    a[1:] = a[:-1] + b[1:]


def neighbours(a, b, w):
    padded = np.pad(a, 1, mode="wrap")
    return padded[2:, 1:-1] + padded[:-2, :-2] * np.pad(b, ((1, 0), (0, 0)))[1:]


class Average:
    def __init__(self, first):
        self.mean, self.count = first, 1

    def add(self, x):
        self.count += 1
        self.mean = self.mean + (x - self.mean) / self.count
        return x - self.mean


def through_methods(a, b, w):
    average = Average(a)
    return average.add(b) * average.add(b * w), average.mean, average.count


@pytest.mark.parametrize(
    ("function", "kernels"),
    [
        (lambda a, b, w: fo.gelu(a + w) * np.exp(-abs(b)), 1),
        (lambda a, b, w: ((t := fo.tanh(a * b)) + 1, t * w, t > 0), 1),
        (lambda a, b, w: fo.mean(fo.log1p(fo.exp(a)) - a * b), 1),
        (lambda a, b, w: np.argmax(a * b, axis=1), 1),
        (lambda a, b, w: a * fo.rsqrt(fo.mean(a * a, 1, keepdim=True) + 1e-6) * w, 1),
        (lambda a, b, w: (e := np.exp(a - a.max(1, keepdims=True))) / e.sum(1, keepdims=True), 1),
        (lambda a, b, w: (a - a.mean(0)) / a.std(0, ddof=1), 1),
        (lambda a, b, w: fo.layer_norm(a + b, (130,), w, w), 1),
        (lambda a, b, w: ((a[:, None] - b[:9]) ** 2).sum(-1), 1),
        (lambda a, b, w: np.roll(np.roll(a, 1, 0), (3, -4), (0, 1))[1:] * b[1:], 1),
        (lambda a, b, w: laplacian(a) * b, 1),
        (lambda a, b, w: np.maximum(a.T @ b + w, 0), 1),
        (lambda a, b, w: fo.silu(fo.linear(a, b[:130], w) + a), 1),
        (lambda a, b, w: fo.relu(fo.conv1d(a[None, :13], b[:8, :13, None], w[:8])), 1),
        (lambda a, b, w: np.sum(a * np.roll(b, 1, 0) * w), 1),
        (lambda a, b, w: abs(laplacian(a)).mean(keepdims=True), 1),
        (lambda a, b, w: (np.pad(a, 1, constant_values=9) * 2).max(), 1),
        (lambda a, b, w: (np.roll(a, 5, 1) > b).sum(), 1),
        (lambda a, b, w: (np.roll(a, 5, 1) > b + 9).any(), 1),
        (lambda a, b, w: np.roll(a, 5, 1).min(), 1),
        (stencil, 1),
        (in_place, 1),
        (shifted, 2),
        (neighbours, 1),
        (through_methods, 1),
    ],
)
def test_kernels(function, kernels):
    assert len(kernels_of(function, A, B, W)) == kernels
    check(function, A, B, W, ulp=256)


def test_common_subexpressions_are_shared_and_dead_code_is_dropped():
    def function(a, b):
        fo.cos(a)
        return fo.sin(a + b) * fo.sin(a + b)

    assert kernels_of(function, A, B) == ["kernel over (200, 130): add, sin, multiply"]


@pytest.mark.parametrize("dtype", ["?", "u1", "i4", "f2", BFLOAT16, "f8", "c8"], ids=str)
def test_each_front_end_keeps_its_rules(dtype):
    def function(x, y):
        return x * 2.5, fo.mul(x, 2.5), x + y, fo.add(x, y), x**2, fo.sqrt(x), (x == y).sum()

    x, y = np.resize(special_values(dtype), 70), random("i8", 70)
    with np.errstate(all="ignore"):
        want, got = function(x, y), fo.fuse(function)(x, y)
    for position, (ours, theirs) in enumerate(zip(got, want, strict=True)):
        assert (type(ours), ours.dtype) == (type(theirs), theirs.dtype)
        if dtype != "c8" or position not in (0, 4):  # NumPy may or may not fuse these products
            assert_same_bits(ours, theirs)


def test_powers_of_special_values():
    def powers(x, k):
        return x**7, x**1.5, x**-1.5, x**0.5, x**-1, x**k

    with np.errstate(all="ignore"):
        for k in 0.5, 2.0, 2.5:
            check(powers, special_values("f8"), k, ulp=8, floor=0)


def test_new_sizes_and_numbers_compile_nothing():
    def function(x, rate, power, count):
        return abs(x) ** power * (1 - rate) + fo.pow(fo.abs(x), power) * rate / count

    fused = fo.fuse(function)
    fused(A, 0.25, 1.5, 3)
    for rows, *numbers in (150, 0.5, 2.0, 1), (31, -0.0, 0.5, 2**40), (2, 1e30, 0.0, -7):
        want, before = function(A[:rows], *numbers), len(native._addresses)
        assert_close(fused(A[:rows], *numbers), want, 8)
        assert len(native._addresses) == before


def test_a_sparse_mask_is_left_to_numpy():
    def function(x, mask):
        x[mask] = np.sin(x[mask]) + 1

    x = random("f8", 1 << 15)
    for share, kernels in (0.5, 1), (0.001, 0):
        mask = np.random.default_rng(0).random(x.shape) < share
        assert sum("where" in each for each in kernels_of(function, x, mask)) == kernels
        check(function, x, mask)


def test_a_moving_slice_needs_one_plan():
    def history(u):
        for n in range(1, len(u)):
            u[n, 1:-1] = (u[n - 1, 2:] + u[n - 1, :-2]) / n

    with planned() as plans:
        check(history, A)
    assert len(plans) == 1


def test_kernels_are_cached_on_disk():
    script = """
        import sys
        f = fo.fuse(lambda x, s: x * fo.rsqrt(fo.mean(x * x, 1, True) + s))
        print(f(np.ones((3000, 99), "f4"), 3.0)[0, 0], "numba" in sys.modules)
    """
    assert run_python(script).startswith("0.5")
    assert run_python(script) == "0.5 False"


def test_the_default_dtype_is_not_stale():
    fused, x = fo.fuse(lambda x: fo.sqrt(x) * 2), np.arange(4)
    assert fused(x).dtype == np.float32
    fo.set_default_dtype(np.float64)
    try:
        assert fused(x).dtype == np.float64
    finally:
        fo.set_default_dtype(np.float32)


def test_many_arrays_and_scalars():
    terms = " + ".join(f"x[{k}] * (s + {k})" for k in range(50))
    function = eval(f"lambda x, s: ((t := {terms}).sum(1), t + 1)")
    check(function, [A + k for k in range(50)], 0.5, ulp=256)


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.tanh(x * 0.5 + 1) * x - 2,
        lambda x: laplacian(x) / 4,
        lambda x: np.pad(x, 1)[2:, 2:] - x,
        lambda x: ((x[:, None, :8] - x[:, :8]) ** 2).sum(-1),
    ],
)
def test_calls_allocate_their_results_alone(function):
    x, fused = random("f4", 512, 512), fo.fuse(function)
    fused(x)
    assert x.nbytes <= peak_bytes(lambda: fused(x)) < 1.1 * x.nbytes


def test_results_survive_later_calls_and_other_threads():
    def function(x):
        y = fo.cumsum(x + 1, 0)
        return fo.cumsum(y * 2, 1).T[1:], fo.transpose(y - 1, 0, 1), np.ones(3)

    inputs = [A + k for k in range(24)]
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(fo.fuse(function), inputs))
    results[0][2][:] = 5
    for x, got in zip(inputs[1:], results[1:], strict=True):
        for ours, theirs in zip(got, function(x), strict=True):
            assert_same_bits(ours, theirs)


def test_numpy_functions_between_kernels_take_our_routes(monkeypatch):
    names, attempt = [], table.attempt
    monkeypatch.setattr(table, "attempt", lambda *x: names.append(x[0].name) or attempt(*x))
    x = random("f8", 600, 600)
    check(lambda x: (np.median(x * 2, axis=0), x.cumsum(1), x[x > 0].size), x, ulp=1024)
    assert names == ["median", "cumsum", "ndarray.__getitem__"]


def _frame(seed):
    return pd.DataFrame(random("f8", 9, 3, seed=seed), index=INDEX, columns=COLUMNS)


INDEX, COLUMNS = pd.Index(range(10, 19), name="t"), pd.Index(list("xyz"))
GRID = xr.DataArray(_frame(0), dims=["t", "c"], name="height")
LABELLED = {
    "series": (_frame(0)["x"], _frame(1)["x"], True),
    "names differ": (_frame(0)["x"], _frame(1)["y"], True),
    "frames": (_frame(0), _frame(1), True),
    "grids": (GRID, GRID * 2, True),
    "reversed labels": (_frame(0)["x"], _frame(1)["x"][::-1], False),
    "transposed": (GRID, GRID.T, False),
    "attrs": (GRID.assign_attrs(units="m"), GRID, False),
    "integers": (_frame(0).astype(int), _frame(1), False),
}


@pytest.mark.parametrize(("a", "b", "is_one_kernel"), LABELLED.values(), ids=LABELLED)
def test_labelled_arguments_keep_their_meaning(a, b, is_one_kernel):
    def function(a, b):
        return np.sqrt(a * a + 2 * b**2) / 3

    same = pd.testing.assert_frame_equal if a.ndim == 2 else pd.testing.assert_series_equal
    same = xr.testing.assert_identical if isinstance(a, xr.DataArray) else same
    same(fo.fuse(function)(a, b), function(a, b))
    whole = [x for x in kernels_of(function, a, b) if x.count(",") >= 6]
    assert bool(whole) == is_one_kernel


def test_explain_goes_by_line_and_leaves_the_arguments_alone(capsys):
    def function(a, log):
        a[1:] += 2 * a[1:]
        log.append(np.sort(a))

    x, log = A.copy(), []
    fo.fuse(function).explain(x, log)
    text = capsys.readouterr().out
    assert re.search(r"a\[1:\] \+= 2 \* a\[1:\]\n +\| fused\n +\|   kernel over \(199, 130\)", text)
    assert "| Python for log.append: " in text and "| Python for np.sort: " in text
    assert_same_bits(x, A)
    assert not log


def test_partial_functions_and_callable_objects():
    class Scale:
        def __call__(self, x):
            return x * 2 + 1

    for callee in Scale(), functools.partial(lambda k, x: x * k + 1, 2), Scale().__call__:
        assert len(kernels_of(callee, A)) == 1
    assert_same_bits(fo.fuse(np.exp)(W), np.exp(W))
