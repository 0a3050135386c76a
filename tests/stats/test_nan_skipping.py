"""Reductions, ranks and matrices, against NumPy in long double, SciPy and pandas."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from gappy import assert_near, gappy
from support import assert_same_bits

from fastops import stats

SHARED = "nansum nanmean nanvar nanstd nanmin nanmax nanmedian median".split()
EXACT = {name: getattr(np, name) for name in SHARED} | {
    "ss": lambda x, axis: (x * x).sum(axis),
    "nancount": lambda x, axis: (x == x).sum(axis),
    "anynan": lambda x, axis: np.isnan(x).any(axis),
    "allnan": lambda x, axis: np.isnan(x).all(axis),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning:numpy", "ignore::RuntimeWarning:test_nan")
@pytest.mark.parametrize("name", EXACT)
def test_reductions(name):
    x = gappy(3, 20, 300)
    x[0, 0], x[1, 1] = np.nan, 2
    for axis in None, 1, -1, (0, 2):
        assert_near(getattr(stats, name)(x, axis), EXACT[name](x.astype(np.longdouble), axis))


def test_dtypes_and_edges():
    small = np.int8([100, 101, 7, 8])
    for name in "nansum", "nanmean", "nanmax", "nanmedian":
        got, want = getattr(stats, name)(small), getattr(np, name)(small)
        assert (type(got), got) == (type(want), want)
    x = gappy(40, 300, dtype="f4") + np.float32(1e6)
    assert_near(stats.nanvar(x, 1, ddof=1), np.nanvar(x.astype("f8"), 1, ddof=1), 1e-7)
    assert np.isnan(
        [stats.nanvar([1.0, 2.0], ddof=2), stats.nanmean([]), stats.nanmedian([])]
    ).all()
    assert_near(stats.nansum([1.0, np.nan], ()), [1, 0])
    assert stats.nanmedian([1, np.inf, np.nan]) == np.inf
    with pytest.raises(ValueError, match="nanmax: cannot reduce"):
        stats.nanmax([])


@pytest.mark.parametrize("name", ["nanargmin", "nanargmax"])
def test_positions_of_extremes(name):
    x, function = gappy(30, 700).round(), getattr(stats, name)
    for axis in None, 0, 1:
        assert_near(function(x, axis), getattr(np, name)(x, axis))
    assert function([np.nan, np.inf]) == function([np.nan, -np.inf]) == 1
    with pytest.raises(ValueError, match="all-NaN"):
        function([[1, 2], [np.nan, np.nan]], 1)


def test_quantiles():
    x = gappy(30, 41)
    for q, axis in (0.3, None), ([0, 0.25, 1], 0), ([0.9], 1):
        assert_near(stats.nanquantile(x, q, axis), np.nanquantile(x, q, axis))
    assert stats.nanquantile([1, 2], 0.25) == 1.25
    with pytest.raises(ValueError, match="from 0 to 1"):
        stats.nanquantile(x, 50)


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_ranks(axis):
    for x in gappy(7, 3000), gappy(7, 3000).round():
        want = scipy.stats.rankdata(x, axis=axis, nan_policy="omit")
        assert_same_bits(stats.nanrankdata(x, axis), want)
    assert stats.rankdata([np.nan, 1, 1, np.nan]).tolist() == [3, 1.5, 1.5, 4]


def test_matrices():
    x = gappy(5, 900)
    x[3], x[4, 1:] = x[3] * 0 + 0.1, np.nan
    frame = pd.DataFrame(x.T)
    assert_near(stats.nancovmatrix(x, ddof=1), frame.cov())
    assert_near(stats.nancorrmatrix(np.stack([x, -x])), [frame.corr()] * 2)
    assert_near(stats.nancovmatrix(x + 1e9), stats.nancovmatrix(x + 1e9 - 1e9))
    with pytest.raises(ValueError, match="expected shape"):
        stats.nancovmatrix(x[0])


@pytest.mark.parametrize("name", ["move_cov", "move_corr", "move_exp_nancov", "move_exp_nancorr"])
def test_moving_matrices(name):
    x, settings = (
        gappy(2, 30, 3),
        {"alpha": 0.2} if "exp" in name else {"window": 9, "min_count": 4},
    )
    got = getattr(stats, f"{name}matrix")(x, **settings)
    for i, j in np.ndindex(3, 3):
        assert_near(got[..., i, j], getattr(stats, name)(x[..., i], x[..., j], **settings))


@pytest.mark.parametrize("median", [stats.median, stats.nanmedian])
def test_medians_at_the_ends_of_the_range(median):
    huge, tiny = np.finfo(float).max, np.finfo(float).smallest_subnormal
    pairs = np.array([[huge, huge], [-huge, -huge / 2], [-huge, huge], [tiny, tiny], [1, np.inf]])
    assert median(pairs, axis=1).tolist() == [huge, -0.75 * huge, 0, tiny, np.inf]
    assert median([huge]) == huge


def test_a_correlation_that_overflows_is_nan_rather_than_zero():
    x = np.array([1.0, -1, 3, 0])
    assert np.isnan(stats.nancorrmatrix(np.stack([x * 1e160, x]))[0, 1])
    assert np.isnan(stats.move_exp_nancorr(x * 1e160, x, alpha=0.5)).all()
