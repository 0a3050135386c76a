"""Fixed windows, against each window on its own in long double."""

import warnings

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import fastops as fo
from fastops import stats

NAMES = "sum mean var std cov corr min max argmin argmax median quantile rank".split()
PAIRED = ("cov", "corr")
Q = 0.3


def gappy(*shape, seed=0):
    """With ties, scattered NaN and a run of them."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(shape)
    x = np.where(rng.random(shape) < 0.3, x.round(), x)
    x[rng.random(shape) < 0.1] = np.nan
    x.reshape(-1)[x.size // 2 : x.size // 2 + x.size // 20] = np.nan
    return x


def move(name, a, b, *args, **kwargs):
    kwargs |= {"q": Q} if name == "quantile" else {}
    return getattr(stats, f"move_{name}")(*(a, b)[: 1 + (name in PAIRED)], *args, **kwargs)


def _of_windows(name, x, y, count, ddof):
    def scatter(u, v):
        u, v = (each - np.nanmean(each, -1, keepdims=True) for each in (u, v))
        return np.where(np.isnan(x), 0, u * v).sum(-1)

    if name in ("var", "std", "cov"):
        spread = np.where(count > ddof, scatter(x, y) / (count - ddof), np.nan)
        return np.sqrt(spread) if name == "std" else spread
    if name == "corr":
        return scatter(x, y) / np.sqrt(scatter(x, x) * scatter(y, y))
    if name in ("argmin", "argmax"):
        is_best = x == getattr(np, f"nan{name[3:]}")(x, -1, keepdims=True)
        return np.where(count, is_best[..., ::-1].argmax(-1), np.nan)
    if name == "rank":
        balance = (x < x[..., -1:]).sum(-1) - (x > x[..., -1:]).sum(-1)
        return np.where(np.isnan(x[..., -1]), np.nan, balance / np.maximum(count - 1, 1))
    if name in ("median", "quantile"):
        position = np.maximum(count - 1, 0)[..., None] * (Q if name == "quantile" else 0.5)
        ordered, share = np.sort(x.astype(float)), position % 1
        low, high = (
            np.take_along_axis(ordered, at(position).astype(int), -1) for at in (np.floor, np.ceil)
        )
        return np.where(share, low * (1 - share) + high * share, low)[..., 0]
    return getattr(np, f"nan{name}")(x, -1)


def expected(name, a, b, window, min_count=None, axis=-1, ddof=0):
    a, b = np.broadcast_arrays(a, b if name in PAIRED else a)
    a, b = (np.moveaxis(each, axis, -1).astype(np.longdouble) for each in (a, b))
    padding, missing = np.full((*a.shape[:-1], window - 1), np.nan), np.isnan(a) | np.isnan(b)
    x, y = (
        sliding_window_view(
            np.concatenate([padding, np.where(missing, np.nan, each)], -1), window, -1
        )
        for each in (a, b)
    )
    count = (~np.isnan(x)).sum(-1)
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        result = _of_windows(name, x, y, count, ddof)
    result = np.where(count >= (window if min_count is None else min_count), result, np.nan)
    return np.moveaxis(result, -1, axis).astype(float)


def check(name, a, b, *args, rtol=1e-12, atol=1e-12, **kwargs):
    got = move(name, a, b, *args, **kwargs)
    np.testing.assert_allclose(got.astype(float), expected(name, a, b, *args, **kwargs), rtol, atol)
    return got


@pytest.mark.parametrize("name", NAMES)
def test_windows_and_counts(name):
    for length, window in [(1, 1), (9, 1), (9, 2), (9, 9), (700, 3), (3001, 31), (900, 130)]:
        a, b = gappy(length), gappy(length, seed=1)
        for min_count in (None, 0, (window + 1) // 2):
            check(name, a, b, window, min_count)


@pytest.mark.parametrize("name", ["mean", "std", "argmax", "median", "quantile", "rank"])
def test_long_windows(name):
    check(name, gappy(2, 2200), None, 513, 1)
    check(name, gappy(1300), None, 1100, 5)
    check(name, gappy(900), None, 205, 5)
    check(name, np.ones(600), None, 600, 1)
    check(name, np.full(600, np.nan), None, 590, 0)


@pytest.mark.parametrize("name", ["median", "rank"])
def test_a_long_window_over_many_segments(name):
    bottleneck, x = pytest.importorskip("bottleneck"), gappy(30_000)
    for window in (300, 600, 5000):
        wanted = getattr(bottleneck, f"move_{name}")(x, window, 2)
        np.testing.assert_allclose(move(name, x, None, window, 2), wanted, 0, 1e-14)


@pytest.mark.parametrize("name", ["sum", "corr", "argmin", "median", "rank"])
def test_the_layout_changes_no_bit(name):
    a, b = gappy(3, 1111, 19), gappy(3, 1111, 19, seed=1)
    for axis, window in enumerate((2, 13, 5)):
        wanted = check(name, a, b, window, 2, axis)
        for rearranged in (
            np.asfortranarray,
            lambda x: np.flip(np.flip(x).copy()),
            lambda x: np.repeat(x, 2, -1)[..., ::2],
            lambda x: x.astype(">f8"),
        ):
            np.testing.assert_array_equal(move(name, rearranged(a), b, window, 2, axis), wanted)


@pytest.mark.parametrize("name", ["mean", "cov", "quantile"])
def test_threads_change_no_bit(name):
    a, b, before = gappy(300_000), gappy(300_000, seed=1), fo.get_num_threads()
    try:
        for window in (20, 600, 70_000):
            results = []
            for threads in (1, 3):
                fo.set_num_threads(threads)
                results.append(move(name, a, b, window, 3))
            np.testing.assert_array_equal(*results)
    finally:
        fo.set_num_threads(before)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("window", [7, 520])
def test_an_outlier_leaves_no_trace(name, window):
    clean, b = gappy(1000), gappy(1000, seed=1)
    a, places = clean.copy(), [5, 6, 9, 280, 281]
    a[places] = np.inf, np.inf, -np.inf, 1e30, -np.inf
    got = check(name, a, b, window, 1)
    is_clear = ~np.isin(np.arange(1000)[:, None] - np.arange(window), places).any(1)
    np.testing.assert_array_equal(got[is_clear], move(name, clean, b, window, 1)[is_clear])


def test_float32_does_not_drift():
    x = np.random.default_rng(0).random(4_000_000, np.float32) + np.float32(1e4)
    for name in ("sum", "var"):
        wanted = expected(name, x[-500:], None, 50)[49:]
        np.testing.assert_allclose(move(name, x, None, 50)[-451:], wanted, 2.0**-23)


def test_variance_is_accurate_and_never_negative():
    check("var", gappy(500) + 1e9, None, 20, 2, rtol=1e-9, atol=0)  # the oracle's own limit
    level = np.r_[gappy(100) * 1e8, np.full(100, 0.1)]
    assert (stats.move_var(level, 10)[109:] == 0).all()
    assert np.isnan(stats.move_corr(level, gappy(200), 10, 2)[109:]).all()
    spiked = np.r_[1e15, np.random.default_rng(0).random(99_999)]
    wanted = float(spiked.astype(np.longdouble).var())
    assert stats.move_var(spiked, 100_000)[-1] == pytest.approx(wanted, rel=1e-11)
    assert stats.move_var([1e200, -1e200, 1, 3], 2).tolist()[1:] == [np.inf, np.inf, 1]


def test_covariance_with_an_infinity_is_nan():
    a, b = gappy(300), gappy(300, seed=1)
    a[::23], b[::31] = np.inf, -np.inf
    check("cov", a, b, 9, 1)


@pytest.mark.parametrize("scale", [1e-120, 1e120])
def test_correlation_at_any_scale(scale):
    a, b = gappy(200), gappy(200, seed=1)
    got = stats.move_corr(a * scale, b * scale, 12, 6)
    np.testing.assert_allclose(got, expected("corr", a, b, 12, 6), 0, 1e-13)
    assert np.nanmax(stats.move_corr(a * scale, a * 3, 12, 6)) == 1


@pytest.mark.parametrize("name", ["var", "std", "cov"])
def test_ddof(name):
    for ddof in (1, 3):
        check(name, gappy(200), gappy(200, seed=1), 5, 1, ddof=ddof)


@pytest.mark.parametrize(
    ("given", "wanted"), [("f2", "f2"), ("f4", "f4"), ("i4", "f8"), ("u1", "f8"), ("?", "f8")]
)
def test_dtypes(given, wanted):
    x = np.random.default_rng(0).integers(0, 200, (40, 21)).astype(given)
    for axis in (0, 1):
        assert check("mean", x, None, 4, 1, axis, rtol=np.finfo(wanted).eps).dtype == wanted


def test_bfloat16():
    x = gappy(40, 21).astype(pytest.importorskip("ml_dtypes").bfloat16)
    for axis in (0, 1):
        got = stats.move_mean(x, 4, 1, axis)
        assert got.dtype == x.dtype
        wanted = expected("mean", x.astype(float), None, 4, 1, axis)
        np.testing.assert_allclose(got.astype(float), wanted, 2.0**-8)


def test_pairs_broadcast_and_promote():
    a, b = gappy(5, 60).astype("f4"), gappy(60, seed=1)
    assert check("cov", a, b, 6, 2).dtype == np.float64
    assert stats.move_cov(a, a, 6).dtype == np.float32


def test_both_spellings():
    bottleneck, x = pytest.importorskip("bottleneck"), gappy(50, 4)
    for name in set(NAMES) - {*PAIRED, "quantile"}:
        wanted = getattr(bottleneck, f"move_{name}")(x, 9, 3, 0)
        np.testing.assert_allclose(move(name, x, None, 9, 3, 0), wanted, 0, 1e-12)
        got = move(name, x.tolist(), None, window=9, min_count=3, axis=(0,))
        np.testing.assert_allclose(got, wanted, 0, 1e-12)
    assert stats.move_sum(np.empty((0, 5)), 2).shape == (0, 5)


@pytest.mark.parametrize(
    ("settings", "error", "words"),
    [
        ({"window": 0}, ValueError, "window must be at least 1"),
        ({"window": 11}, ValueError, "window 11 is longer"),
        ({"window": 2.0}, TypeError, "window must be an integer"),
        ({"min_count": 4}, ValueError, "min_count 4 is more"),
        ({"min_count": -1}, ValueError, "min_count must be at least 0"),
        ({"axis": 1}, IndexError, "axis 1 is out of range"),
        ({"axis": None}, TypeError, "axis must be an integer"),
        ({"q": np.nan}, ValueError, "q must be between"),
        ({"q": [0.1]}, TypeError, "q must be a number"),
    ],
)
def test_bad_settings(settings, error, words):
    da = pytest.importorskip("dask.array")
    for x in (np.ones(10), da.ones(10, chunks=4)):
        with pytest.raises(error, match=f"move_quantile: {words}"):
            stats.move_quantile(x, **{"window": 3, "q": 0.5} | settings)


@pytest.mark.parametrize("name", ["mean", "corr", "argmax", "quantile"])
@pytest.mark.parametrize("window", [1, 4, 25, 60])
def test_dask(name, window):
    da = pytest.importorskip("dask.array")
    a, b = gappy(60, 6), gappy(60, 6, seed=1)
    lazy = da.from_array(a, ((3, 20, 0, 7, 28, 2), 4))
    for other in (b, da.from_array(b, 11))[: 1 + (name in PAIRED)]:
        got = move(name, lazy, other, window, 1, axis=0)
        assert got.chunks == lazy.chunks
        wanted = expected(name, a, b, window, 1, 0)
        np.testing.assert_allclose(got.compute(scheduler="sync"), wanted, 0, 1e-12)


def test_dask_keeps_different_calls_apart():
    da = pytest.importorskip("dask.array")
    x = gappy(40)
    lazy = da.from_array(x, 10)
    got = stats.move_quantile(lazy, 5, 1, q=1) - stats.move_quantile(lazy, 5, 1, q=0)
    wanted = stats.move_max(x, 5, 1) - stats.move_min(x, 5, 1)
    np.testing.assert_array_equal(got.compute(scheduler="sync"), wanted)


def test_labels():
    pd, xr = pytest.importorskip("pandas"), pytest.importorskip("xarray")
    frame = pd.DataFrame(gappy(30, 2), pd.date_range("2020", periods=30), ["a", "b"])
    wanted = frame.rolling(5, min_periods=2).quantile(Q)
    pd.testing.assert_frame_equal(stats.move_quantile(frame, 5, 2, "index", q=Q), wanted)
    field = xr.DataArray(frame, dims=["time", "site"])
    got = stats.move_quantile(field, 5, 2, "time", q=Q)
    xr.testing.assert_allclose(got, field.copy(data=wanted))


@pytest.mark.parametrize("name", ["sum", "var", "corr", "argmin"])
def test_windows_of_many_pieces(name):
    a, b = gappy(4500), gappy(4500, seed=1)
    a[700:2300] = np.nan  # so that some middles are empty
    clean, places = a.copy(), [255, 256, 2400]
    a[places] = np.inf, 1e30, -1e30
    for window in (1025, 1280):
        wanted = check(name, clean, b, window, 0)
        is_clear = np.convolve(np.isin(np.arange(4500), places), np.ones(window))[:4500] == 0
        np.testing.assert_array_equal(move(name, a, b, window, 0)[is_clear], wanted[is_clear])
    field = np.ascontiguousarray(np.broadcast_to(clean[:, None], (2, 4500, 3)))
    got = move(name, field, b[:, None], 1280, 0, 1)
    np.testing.assert_array_equal(got, np.broadcast_to(wanted[:, None], field.shape))


@pytest.mark.parametrize("name", ["mean", "std", "corr", "argmax"])
def test_short_series_end_to_end(name):
    a, b = gappy(301, 17), gappy(301, 17, seed=1)
    a[::7, -1] = np.inf
    for window in (1, 5, 17):
        got = check(name, a, b, window, 1)
        np.testing.assert_array_equal(got, move(name, np.asfortranarray(a), b, window, 1))


@pytest.mark.parametrize("name", ["median", "rank"])
def test_order_in_data_that_is_hard_to_sort(name):
    bottleneck, time = pytest.importorskip("bottleneck"), np.arange(20_000.0)
    close = np.r_[-1e300, 1 + gappy(20_000) * 1e-12, 1e300]
    for x in (close, time, -time, time % 2, gappy(20_000).round()):
        for window in (514, 4501):
            wanted = getattr(bottleneck, f"move_{name}")(x, window, 2)
            np.testing.assert_allclose(move(name, x, None, window, 2), wanted, 1e-15, 1e-15)


@pytest.mark.parametrize("name", ["argmin", "argmax", "rank"])
def test_positions_among_huge_integers(name):
    small = np.random.default_rng(0).integers(0, 50, (2, 100))
    spread = np.where(small < 25, small - 2**62, small + 2**62)
    for x in (small + 2**62, spread, small.astype("u8") + np.uint64(2**64 - 50)):
        np.testing.assert_array_equal(move(name, x, None, 7), move(name, small, None, 7))
