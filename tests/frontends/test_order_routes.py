"""The routes for quantiles, sorting, searching and counting: dtypes, edges, warnings and errors."""

import functools
import warnings

import numpy as np
import pytest
from numpy_calls import outcome_of

import fastops as fo
from fastops._interop.routes import planning, table

N = 40_000
rng = np.random.default_rng(0)


@pytest.fixture
def same(monkeypatch):
    """Compares a call with NumPy's, bit for bit but for zeros' signs. Says if it was routed."""
    taken, attempt = [], table.attempt

    def counted(found, *arguments):
        result = attempt(found, *arguments)
        taken.extend([found] * (result is not None))
        return result

    def compare(function, *args, rtol=0, **kwargs):
        want = outcome_of(function, *args, **kwargs)
        wrapped = [fo.asarray(x) if type(x) is np.ndarray else x for x in args]
        outcome_of(function, *wrapped, **kwargs)  # a new layout of this size is left to NumPy
        taken.clear()
        got = outcome_of(function, *wrapped, **kwargs)
        assert (got.exception, got.warnings) == (want.exception, want.warnings)
        results = (x.result if type(x.result) is tuple else (x.result,) for x in (got, want))
        for a, b in [] if want.exception else zip(*results, strict=True):
            assert isinstance(a, np.generic) == isinstance(b, np.generic)
            a, b = np.asarray(a), np.asarray(b)
            check = functools.partial(np.testing.assert_allclose, rtol=rtol)
            (check if rtol else np.testing.assert_array_equal)(a, b, strict=True)
            long = np.greater(b.shape, 1)
            assert np.array_equal(np.compress(long, a.strides), np.compress(long, b.strides))
        return table.routes()[function] in taken

    monkeypatch.setattr(table, "attempt", counted)
    monkeypatch.setattr(planning, "_MOST_REMEMBERED", 1 << 30)
    return compare


def numbers(dtype, *shape):
    if np.dtype(dtype).kind == "f":
        return rng.standard_normal(shape).astype(dtype)
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def gappy(dtype, *shape):
    x = numbers(dtype, *shape)
    x[rng.random(shape) < 0.02] = np.nan
    return x


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "u1"])
def test_medians_and_quantiles_of_each_dtype(same, dtype):
    x = numbers(dtype, 10, 41, 26)
    for axis in None, 0, 1, (0, 2), (2, 1, 0):
        for keepdims in False, True:
            assert same(np.median, x, axis, keepdims=keepdims)
            assert same(np.nanmedian, x, axis, keepdims=keepdims)
    for q in 0, 100, 33.3, np.float64(70), [50], (99, 1, 50), np.arange(101):
        for function in np.percentile, np.nanpercentile:
            same(function, x, q, (0, 2), keepdims=True)
            same(function, x, q)
    for method in "linear", "lower", "higher", "nearest":
        assert same(np.quantile, x // 2, [0.125, 0.5, 0.5], 1, method=method)


@pytest.mark.parametrize("dtype", ["f8", "i1", "u2", "i4"])
def test_quantiles_of_rows_that_threads_share(same, dtype):
    """Narrow integers are counted. Half the row is far below the rest, to part the middle two."""
    x = rng.permuted(rng.integers(0, 40, (2, 135_000)) + np.array([[0], [60]])).astype(dtype)
    assert same(np.median, x) and same(np.nanmedian, x, 1)
    for q in [0.9, 0.5, 0, 1], np.linspace(0, 1, 21):
        assert same(np.quantile, x, q) and same(np.quantile, x, q, method="higher")


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("shape", [(30, 700), (700, 30)])
def test_rows_with_some_or_only_nans(same, dtype, shape):
    x = gappy(dtype, *shape)
    x[[0, 5]], x[3, 1:] = np.nan, np.nan
    for a, axis in (x, 1), (x.T, 0), (x, None), (x * np.nan, None):
        assert same(np.median, a, axis) and same(np.nanmedian, a, axis)
        for q in 0.3, np.float64(0.3), [0.1, 1.0]:
            for function in np.quantile, np.nanquantile:
                assert same(function, a, q, axis) or dtype == "f4"


@pytest.mark.parametrize("share", [0.1, 0.9, 1])
def test_a_long_row_with_nans(same, share):
    x = np.where(rng.random(N) < share, np.nan, numbers("f8", N))
    assert same(np.nanmedian, x) and same(np.nanpercentile, x, [99, 0, 50, 100])


def test_each_row_of_nans_warns():
    x = numbers("f8", 400, 400)
    x[:3] = np.nan
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        np.nanmedian(fo.asarray(x), 1)
    assert [str(each.message) for each in caught] == ["All-NaN slice encountered"] * 3


@pytest.mark.parametrize("value", [np.inf, 1.7e308])
@pytest.mark.parametrize("nan", [0, np.nan])
def test_huge_neighbours_warn_as_in_numpy(same, value, nan):
    x = np.resize([value, -value, value], (1000, 12))
    x[:, 0] += nan
    for function in np.median, np.nanmedian:
        assert not same(function, x, 1)
    for q in 0.0, 0.3, 1.0:
        assert not same(np.quantile, x, q, 1)


def test_quantiles_that_numpy_refuses_or_treats_apart(same):
    x = numbers("f8", 100, 100)
    for q in -0.1, 1.1, np.nan, [], [[0.5]], 1, [0, 1], np.float32(0.3), "a", None, True:
        assert not same(np.quantile, x, q)
    for axis in 2, (0, 0), 1.0, ():
        assert not same(np.median, x, axis)
    assert not same(np.quantile, x, 0.3, method="hazen")
    assert not same(np.quantile, np.resize(np.int8([-100, 100]), N), 0.5)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8"])
def test_argsort_orders_ties_as_numpy_does(same, dtype):
    x = numbers(dtype, 200, 200)
    x[7, 3::20] = x[3::20, 7] = 0
    for axis in 0, 1:
        assert same(np.argsort, x, axis) and same(np.argsort, x.T, axis, stable=True)
        assert same(np.sort, x.T, axis, "stable")
    same(np.argsort, x, None)
    assert not same(np.argsort, rng.integers(0, 9, N).astype(dtype))


def test_stable_sorts_keep_the_order_of_zeros_and_nans(same):
    x = np.rint(gappy("f8", N))
    assert same(np.argsort, x, kind="stable") and same(np.sort, x, kind="stable")
    ours, numpys = (np.sort(a, kind="stable") for a in (fo.asarray(x), x))
    assert ours.tobytes() == numpys.tobytes()
    for keywords in {"kind": "stable", "stable": True}, {"axis": 1}, {"kind": "x"}, {"order": "a"}:
        assert not same(np.argsort, x, **keywords)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i8", "u8"])
def test_unique_integers_at_the_ends_of_their_range(same, dtype):
    wide, limits = numbers(dtype, 200, 200), np.iinfo(dtype)
    for x in wide, wide % 50 + limits.min, limits.max - wide % 50, wide.T % 50 + 3:
        assert same(np.unique, x) and same(np.unique, x, True, True, True)
        assert same(np.unique, x, False, True, True)


@pytest.mark.parametrize("equal_nan", [True, False])
def test_unique_with_nans(same, equal_nan):
    x = np.rint(gappy("f8", N) * 9)
    assert same(np.unique, x, True, True, True, equal_nan=equal_nan)
    assert same(np.unique, x, False, True, equal_nan=equal_nan) == equal_nan
    assert not same(np.unique, x.reshape(-1, 2), True, axis=0, equal_nan=equal_nan)


def test_searches_compare_in_numpys_dtype(same):
    tenths = np.arange(-20, 21) / 10
    for values in gappy("f8", N).round(1), gappy("f4", N).round(1), rng.integers(-3, 4, N):
        for sequence in tenths, tenths.astype("f4"), [-1, 0, 0, 1, 2]:
            assert same(np.searchsorted, sequence, values, "right")
            assert same(np.digitize, values, sequence[::-1])
            assert same(np.isin, values, sequence)
    values = gappy("f8", N)
    assert same(np.isin, values, values[:500], invert=True)
    for sequence in [3, 1, 2], [1, np.nan], [], [[1, 2]]:
        assert not same(np.searchsorted, sequence, values)
        assert not same(np.digitize, values, sequence)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("span", [(0, 1), (-0.3, 0.7), (1000.1, 1003.3), (-1e-20, 3e-20)])
def test_histogram_on_and_beside_each_edge(same, dtype, span):
    for bins in 1, 7, 1000:
        edges = np.histogram_bin_edges(np.empty(0, dtype), bins, span)
        x = np.resize([np.nextafter(edges, -np.inf), edges, np.nextafter(edges, np.inf)], N)
        assert same(np.histogram, x, bins) and same(np.histogram, x, bins, span, density=True)
        x[:3] = np.nan, np.inf, -np.inf
        assert same(np.histogram, x, bins, span) and same(np.histogram, x, edges)
        assert same(np.histogram, x, np.linspace(*span, bins + 1))
        assert same(np.histogram, x, edges[[0, 0, bins // 7, bins // 2, -1, -1]])


def test_histogram_of_integers_constants_and_bad_ranges(same):
    for x in numbers("u1", N), rng.integers(-50, 50, N), np.full(N, 3), np.full(N, 0.1):
        assert same(np.histogram, x) and same(np.histogram, x, 256, (0, 256))
        assert same(np.histogram, x, range(-5, 40))
        assert same(np.histogram, x, 3, (900, 901), True)
    assert not same(np.histogram, numbers("i8", N))
    assert not same(np.histogram, gappy("f8", N))
    x = numbers("f8", N)
    for bins, span in (0, None), (2.0, None), ([2, 1], None), (5, (1, 0)), (5, (0, np.inf)):
        assert not same(np.histogram, x, bins, span)
    assert not same(np.histogram, x, 5, (-1e308, 1e308))
    same(np.histogram, 1 + np.abs(x) * 1e-15, 9)


def test_weighted_counts(same):
    labels = rng.integers(0, 100, 1 << 21)
    for dtype, rtol in ("f8", 1e-11), ("f4", 1e-5):
        weights = rng.random(labels.size).astype(dtype)
        assert same(np.bincount, labels, weights, rtol=1e-11)
        assert same(np.histogram, labels, 20, None, None, weights, rtol=rtol)
    weights[5] = np.nan
    assert same(np.bincount, labels, weights, rtol=1e-11)
    assert not same(np.histogram, labels, [0, 50, 60, 99], None, None, weights)


def test_bincount_lengths_and_errors(same):
    labels = rng.integers(0, 100, 140_000)
    assert same(np.bincount, labels.astype("u1")) and same(np.bincount, labels, minlength=101)
    assert not same(np.bincount, labels, minlength=-1)
    labels[77] = -1
    assert not same(np.bincount, labels)
