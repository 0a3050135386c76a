"""Exponential windows and fills, against each position computed on its own in long double."""

import numpy as np
import pytest
from gappy import assert_near, gappy
from support import LAYOUTS, assert_same_bits, thread_count

from fastops import stats

KINDS = ["count", "sum", "mean", "var", "std", "cov", "corr"]


def exact(kind, x, y, alpha, min_weight, at):
    alpha = np.broadcast_to(alpha, x.shape)[: at + 1].astype(np.longdouble)
    weights = np.append(np.cumprod(1 - alpha[:0:-1])[::-1], 1)
    present = ~np.isnan(x + y)[: at + 1]
    w, x, y, alpha = (v[: at + 1][present].astype(np.longdouble) for v in (weights, x, y, alpha))
    if w @ alpha < min_weight or len(w) < {"count": 0, "sum": 1, "mean": 1}.get(kind, 2):
        return np.nan
    if kind in KINDS[:3]:
        return w.sum() if kind == "count" else w @ x / (1 if kind == "sum" else w.sum())
    x, y = (v - v[-1] - w @ (v - v[-1]) / w.sum() for v in (x, y))
    if kind == "corr":
        return w @ (x * y) / np.sqrt((w @ x**2) * (w @ y**2))
    covariance = w @ (x * y) / (w.sum() - w @ w / w.sum())
    return np.sqrt(covariance) if kind == "std" else covariance


def check(kind, shape, axis, alpha, min_weight=0, offset=0):
    arrays = [gappy(*shape, seed=k) + offset for k in range(1 + (kind in KINDS[-2:]))]
    function = getattr(stats, f"move_exp_nan{kind}")
    got = function(*arrays, alpha=alpha, min_weight=min_weight, axis=axis)
    got, *arrays = (np.moveaxis(x, axis, -1).reshape(-1, shape[axis]) for x in (got, *arrays))
    places = np.unique(np.r_[0:6, np.linspace(0, shape[axis] - 1, 15).astype(int)])
    for line in {0, len(got) // 2, len(got) - 1}:
        x, y = arrays[0][line], arrays[-1][line]
        assert_near(got[line, places], [exact(kind, x, y, alpha, min_weight, k) for k in places])


@pytest.mark.parametrize("kind", KINDS)
def test_exponential_windows(kind):
    for shape, axis in ((3001,), 0), ((70, 300), 0), ((37, 90), 1), ((2, 700, 3), 1):
        check(kind, shape, axis, 0.01)
        check(kind, shape, axis, 0.3, min_weight=0.6)
    check(kind, (2000,), 0, 0.05, offset=1e9)


@pytest.mark.parametrize("shape", [(50, 40), (900, 2)])
def test_an_alpha_for_each_position(shape):
    check("var", shape, 0, np.random.default_rng(0).uniform(0, 0.2, shape[0]), 0.1)


def test_outliers_gaps_and_infinities():
    x = np.full(30000, 0.1)
    x[5], x[9000:29000] = 1e30, np.nan
    assert (stats.move_exp_nanmean(x, alpha=0.5)[2000:] == 0.1).all()
    variance = stats.move_exp_nanvar(x, alpha=0.5)
    assert (variance[1:] >= 0).all() and (variance[2000:] < 1e-200).all()
    x[5] = np.inf
    assert (stats.move_exp_nanmean(x, alpha=0.5)[5:] == np.inf).all()
    assert np.isnan(stats.move_exp_nanvar(x, alpha=0.5)[5:]).all()
    assert_same_bits(stats.move_exp_nanmean(x, alpha=1), x)


def test_float32_does_not_drift():
    got = stats.move_exp_nansum(np.full(1 << 21, 0.1, "f4"), alpha=0)
    assert got.dtype == "f4"
    assert_near(got, np.arange(1, got.size + 1) * float(np.float32(0.1)), 1e-7)


def filled(x, limit):
    at = np.arange(x.shape[-1])
    last = np.maximum.accumulate(np.where(np.isnan(x), 0, at), -1)
    return np.where(at - last <= limit, np.take_along_axis(x, last, -1), np.nan).astype(x.dtype)


@pytest.mark.parametrize("dtype", ["f2", "f8"])
@pytest.mark.parametrize("shape", [(5000,), (3, 1100), (300, 45), (4, 0), (0, 4), (1, 1)])
def test_fills(shape, dtype):
    x = gappy(*shape, dtype=dtype)
    x[..., 600:900] = np.nan
    for limit in None, 0, 2, 200:
        most = np.inf if limit is None else limit
        assert_same_bits(stats.ffill(x, limit=limit), filled(x, most))
        assert_same_bits(stats.push(x.T.copy(), limit, 0), filled(x, most).T)
        assert_same_bits(stats.bfill(x, limit=limit), filled(x[..., ::-1], most)[..., ::-1])


def test_integers():
    x = np.arange(5, dtype="i2")
    assert_same_bits(stats.ffill(x), x)
    assert not np.shares_memory(stats.ffill(x), x)
    assert_same_bits(stats.move_exp_nansum(x, alpha=0), x.cumsum().astype("f8"))


@pytest.mark.parametrize("shape", [(3, 20000), (200, 300)])
def test_layouts_and_threads_change_no_bit(shape):
    x = gappy(*shape)
    with thread_count(1):
        want = stats.move_exp_nanmean(x, alpha=0.01)
    with thread_count(2):
        for layout in LAYOUTS.values():
            assert_same_bits(stats.move_exp_nanmean(layout(x), alpha=0.01), want)


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"alpha": 1.5}, ValueError),
        ({"alpha": np.nan}, ValueError),
        ({"alpha": [0.1, -1, 0.1]}, ValueError),
        ({"alpha": [0.1, 0.1]}, ValueError),
        ({"alpha": "a"}, TypeError),
        ({"alpha": 0.1, "min_weight": -1}, ValueError),
        ({"alpha": 0.1, "axis": 1}, IndexError),
    ],
)
def test_bad_settings(settings, error):
    with pytest.raises(error, match="move_exp_nanmean: "):
        stats.move_exp_nanmean(np.ones(3), **settings)
