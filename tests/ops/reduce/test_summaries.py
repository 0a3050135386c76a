"""Order statistics with indices, runs, histograms with edges, integrals and derivatives."""

import numpy as np
import pytest
from catalogue import ROWS
from numpy.testing import assert_allclose, assert_array_equal
from opinfo import check_errors, each_opinfo, samples, torchs_answer
from support import LAYOUTS, assert_close, random

import fastops as fo

PICKING = ["kthvalue", "mode", "nanmedian"]
CALCULUS = ["trapezoid", "cumulative_trapezoid", "gradient"]
OTHERS = ["aminmax", "histogram", "histogramdd", "unique_consecutive"]
USUAL = [np.dtype(x) for x in ("f4", "i8", "c8")]
SOME_LAYOUTS = [LAYOUTS[x] for x in ("contiguous", "fortran", "step -2", "in records")]


def flat(result):
    return [x for part in result for x in flat(part)] if isinstance(result, tuple) else [result]


@each_opinfo([*PICKING, *CALCULUS, *OTHERS, "trapz"])
def test_agrees_with_torch(row, info):
    for _, values, keywords in samples(row, info, USUAL):
        got = flat(row.ours(*values, **keywords))
        if row.name.endswith(("trapezoid", "trapz")):  # torch's sums of narrow integers wrap
            values = [x.astype("i8") if x.size and x.dtype.kind in "iu" else x for x in values]
        want = flat(torchs_answer(row, values, keywords))
        if row.name in PICKING:  # torch may give the index of any equal element
            assert [(x.shape, x.dtype) for x in got] == [(x.shape, x.dtype) for x in want]
            got, want = got[:1], want[:1]
        for ours, theirs in zip(got, want, strict=True):
            size = np.abs(theirs[np.isfinite(theirs)]).max(initial=1)
            assert_close(ours, theirs, ulp=16, floor=float(size))


@each_opinfo([*PICKING, *CALCULUS, *OTHERS], with_errors=True)
def test_refuses_what_torch_does(row, info):
    def has_wider_out(values, keywords):
        return row.name == "aminmax" and "out" in keywords

    check_errors(row, info, allowed=has_wider_out)


def tied(dtype, *shape):
    x = np.random.default_rng(0).integers(-9, 9, shape).astype(dtype)
    if x.dtype.kind == "f":
        x[x == 8], x[x == 7], x[0] = np.nan, -0.0, np.nan
    return x


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
@pytest.mark.parametrize("shape", [(40, 1), (300, 5), (50, 16), (3, 5), (60, 700), (2, 40_000)])
def test_picking_follows_a_stable_sort(dtype, shape):
    x = tied(dtype, *shape)
    order, rows = np.argsort(x, kind="stable"), np.arange(len(x))

    def last_of_mode(row):
        _, inverse, counts = np.unique(row, return_inverse=True, return_counts=True)
        return np.flatnonzero(inverse == counts.argmax())[-1]

    def check(got, indices):
        assert_array_equal(got.indices, indices)
        assert got.values.tobytes() == x[rows, indices].tobytes()

    middle, modes = np.maximum((x == x).sum(1) - 1, 0) // 2, [*map(last_of_mode, x)]
    for given, dim in (x, 1), (x.T.copy(), 0):
        for k in {1, shape[1] // 3 + 1, shape[1]}:
            check(fo.kthvalue(given, k, dim), order[:, k - 1])
        check(fo.nanmedian(given, dim), order[rows, middle])
        check(fo.mode(given, dim), modes)
    numbers = np.sort(x[x == x])
    assert fo.nanmedian(x) == numbers[(len(numbers) - 1) // 2]


def test_aminmax_keeps_nan():
    x = random("f4", 300, 400)
    x[7, 9] = np.nan
    for dim in (0, 1, None):
        assert_array_equal(fo.aminmax(x, dim=dim), (x.min(dim), x.max(dim)))
    assert fo.aminmax([True, False]) == (False, True)


@pytest.mark.parametrize("dtype", ["f4", "i1", "?"])
def test_runs_across_blocks(dtype):
    counts = np.random.default_rng(0).integers(1, 4, 30_000)
    counts[9000], counts[100:1000], counts[-50:] = 50_000, 1, 1
    values = (np.arange(len(counts)) % 2).astype(dtype)
    x, want = values.repeat(counts), (values, np.arange(len(counts)).repeat(counts), counts)
    for ours, expected in zip(fo.unique_consecutive(x, True, True), want, strict=True):
        assert_array_equal(ours, expected, strict=True)
    assert_array_equal(fo.unique_consecutive(x), values)
    assert_array_equal(fo.unique_consecutive(np.stack([x, x]), dim=1), [values, values])


@pytest.mark.parametrize("layout", SOME_LAYOUTS)
def test_counts_agree_with_the_edges(layout):
    points = np.round(random("f4", 70_001, 3), 1)  # many lie on an edge
    weight, uneven = abs(points[:, 0]), np.array([-np.inf, -1, 0, 0, 0.1, 0.7, 3], "f4")
    points[5, 1] = np.nan
    for bins, range in ([20, 7, 1], [-1, 1, -2, 5, 0, 3]), ([uneven] * 3, None):
        hist, edges = fo.histogramdd(layout(points), bins, range, weight)
        assert_allclose(hist, np.histogramdd(points, edges, weights=weight)[0], 1e-6)
        hist, edges = fo.histogram(layout(points), bins[0], range=range and range[:2])
        assert_array_equal(hist, np.histogram(points[points == points], edges)[0])


@pytest.mark.parametrize(
    "values", [[-1e308, 0, 1e308], [1e300] * 3, [1, 1, 1 + 2e-16], [0, 5e-324]]
)
def test_extreme_ranges_lose_no_element(values):
    hist, edges = fo.histogram(np.array(values), 10)
    assert hist.sum() == len(values)
    assert (edges[0], edges[-1]) == (values[0], values[-1])


def test_data_without_a_finite_range_writes_nothing():
    out = np.ones(4), np.ones(5)
    with pytest.raises(ValueError, match=r"histogram: .* not finite"):
        fo.histogram(np.array([0, np.nan]), 4, out=out)
    assert (np.concatenate(out) == 1).all()


@pytest.mark.parametrize("layout", SOME_LAYOUTS)
def test_calculus_on_large_arrays(layout):
    y, x = random("f8", 300, 300), np.cumsum(1 + abs(random("f8", 300, seed=1)))
    for dim in (0, 1):
        total = np.trapezoid(y, x, axis=dim)
        assert_allclose(fo.trapezoid(layout(y), x, dim=dim), total, atol=1e-9)
        running = fo.cumulative_trapezoid(layout(y), x, dim=dim)
        assert_allclose(running.take(-1, dim), total, atol=1e-9)
    for spacing in ([x, x], [0.5, 3]):
        got = fo.gradient(layout(y), spacing=spacing, edge_order=2)
        assert_allclose(got, np.gradient(y, *spacing, edge_order=2), atol=1e-12)


def test_integers_are_subtracted_exactly():
    times, y = 2**60 + np.array([0, 1, 3]), np.array([0, 2, 6], "f4")
    assert fo.trapezoid(y, times) == 9
    assert fo.gradient(y, spacing=[times])[0].tolist() == [2, 2, 2]
    assert fo.gradient(np.array([100, -100], "i1"))[0].tolist() == [-200, -200]


@pytest.mark.parametrize(
    ("name", "arguments", "keywords"),
    [
        ("trapezoid", [np.ones(3)], {"dx": 2}),
        ("trapezoid", [np.ones(4)], {}),
        ("cumulative_trapezoid", [np.ones(3, bool)], {}),
        ("gradient", [], {"spacing": [np.ones(4)], "dim": 1}),
        ("gradient", [], {"spacing": np.ones(3)}),
        ("histogram", [0], {}),
        ("histogram", [np.ones(3, "f4")], {}),
        ("histogram", [np.ones(3)], {"range": (0, 1)}),
        ("histogram", [3], {"range": (1, 0)}),
        ("histogram", [3], {"weight": np.ones(3)}),
        ("histogramdd", [2**40], {}),
        ("kthvalue", [0], {}),
    ],
)
def test_bad_calls(name, arguments, keywords):
    with pytest.raises((TypeError, ValueError), match=f"^{name}: "):
        ROWS[name].ours(np.ones((2, 3)), *arguments, **keywords)
