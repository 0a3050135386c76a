"""The statistics other than fixed windows, on xarray, pandas and Dask objects."""

import pickle

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from gappy import assert_near, gappy

from fastops import stats

X, LABELS = gappy(40, 12), np.arange(40) % 4 - 1
REDUCTIONS = "nansum nanvar nanmin nanargmax anynan allnan ss nanmedian nanrankdata".split()
CALLS = {
    "ffill": lambda x: stats.ffill(x, limit=1, axis=0),
    "bfill": lambda x: stats.bfill(x, axis=0),
    "exponential": lambda x: stats.move_exp_nancorr(x, X[::-1], alpha=0.1, axis=0),
    "alphas": lambda x: stats.move_exp_nanvar(x, alpha=np.linspace(0, 0.5, 40), axis=0),
    "exponential matrix": lambda x: stats.move_exp_nancovmatrix(x, 0.1),
    "groups": lambda x: stats.group_nanstd(x, LABELS, axis=0),
    "flat groups": lambda x: stats.group_nanargmax(x, np.arange(480).reshape(40, 12) % 7),
    "quantiles": lambda x: stats.nanquantile(x, [0.1, 0.5], 0),
    "matrix": stats.nancorrmatrix,
    "all axes": stats.nanmean,
    **{name: lambda x, name=name: getattr(stats, name)(x, 0) for name in REDUCTIONS},
}


def refuse(*_, **__):
    raise AssertionError("computed too early")


@pytest.mark.parametrize("name", CALLS)
def test_dask_is_lazy_and_agrees(name):
    with dask.config.set(scheduler=refuse):
        lazy = CALLS[name](da.from_array(X, (3, 5)))
    got, want = pickle.loads(pickle.dumps(lazy)).compute(scheduler="sync"), CALLS[name](X)
    assert (lazy.shape, lazy.dtype, got.dtype) == (want.shape, want.dtype, want.dtype)
    assert_near(got, want)


def test_lazy_labels():
    labels = da.from_array(LABELS, 7)
    got = stats.group_nanlast(X, labels, num_labels=3, axis=0)
    assert_near(got, stats.group_nanlast(X, LABELS, axis=0))
    with pytest.raises(ValueError, match="need num_labels"):
        stats.group_nanlast(X, labels, axis=0)
    with pytest.raises(ValueError, match="out of range"):
        stats.group_nanlast(X, labels, num_labels=2, axis=0).compute()


def test_xarray():
    coords = {"time": np.arange(40) * 2, "site": list("abcdefghijkl")}
    x = xr.DataArray(X, coords, name="rain", attrs={"units": "mm"})
    xr.testing.assert_identical(stats.ffill(x, axis="time"), x.copy(data=stats.ffill(X, axis=0)))
    xr.testing.assert_identical(stats.nanmax(x, "time"), x.max("time", keep_attrs=True))
    labels = xr.DataArray(LABELS % 3, {"time": x.time}, name="group")
    got = stats.group_nanmean(x.chunk(time=9), labels, axis="time")
    assert got.chunks
    xr.testing.assert_allclose(got, x.groupby(labels).mean().T)
    xr.testing.assert_allclose(stats.nanquantile(x, [0.5], "site"), x.quantile([0.5], "site"))
    assert stats.nancovmatrix(x.T).dims == ("site", "site_2")
    dataset = xr.Dataset({"rain": x, "height": ("site", np.arange(12))})
    xr.testing.assert_allclose(stats.nanmean(dataset, "time"), dataset.mean("time"))
    with pytest.raises(ValueError, match="align"):
        stats.group_nanmean(x, labels[::-1], axis="time")


def test_pandas():
    frame = pd.DataFrame(X, np.arange(40) * 2, list("abcdefghijkl"))
    got = stats.move_exp_nanvar(frame, alpha=0.2, axis="index")
    pd.testing.assert_frame_equal(got, frame.ewm(alpha=0.2).var())
    pd.testing.assert_series_equal(stats.nanrankdata(frame.a), frame.a.rank())
    pd.testing.assert_series_equal(stats.nansum(frame, 0), frame.sum())
    pd.testing.assert_frame_equal(stats.nancorrmatrix(frame.T), frame.corr())
    with pytest.raises(ValueError, match="labels differ"):
        stats.group_nansum(frame.a, pd.Series(LABELS))


@pytest.mark.parametrize("rows", [12, 40])
@pytest.mark.parametrize(
    ("name", "settings"), [("move_exp_nancov", {"alpha": 0.3}), ("move_cov", {"window": 3})]
)
def test_a_second_series_is_matched_by_its_labels(name, settings, rows):
    function, x, y = getattr(stats, name), X[:rows], np.arange(rows) ** 2.0
    want = function(x, y[:, None], axis=0, **settings)
    named, series = xr.DataArray(x, dims=("time", "site")), xr.DataArray(y, dims="time")
    assert_near(function(named, series, axis="time", **settings).values, want)
    assert_near(function(named.T, series, axis="time", **settings).values, want.T)
    assert_near(function(pd.DataFrame(x), pd.Series(y), axis=0, **settings).values, want)
    assert_near(function(pd.DataFrame(x.T), pd.Series(y), axis=1, **settings).values, want.T)
    for first, second in (series, x.T), (pd.Series(y), pd.DataFrame(x.T)):
        with pytest.raises(ValueError, match="has more axes than"):
            function(first, second, **settings)


def test_a_frame_of_labels_follows_the_order_of_axis():
    x, labels = X[:12], np.arange(144).reshape(12, 12) % 3
    got = stats.group_nansum(pd.DataFrame(x), pd.DataFrame(labels), axis=("columns", "index"))
    assert_near(got.values, stats.group_nansum(x, labels))
    with pytest.raises(ValueError, match="labels need shape"):
        stats.group_nansum(pd.DataFrame(X), pd.Series(LABELS))


def test_the_alpha_of_a_matrix_lies_along_the_observations():
    alpha = np.linspace(0.1, 0.5, 40)
    want = stats.move_exp_nancovmatrix(X, alpha)
    got = stats.move_exp_nancovmatrix(pd.DataFrame(X), pd.Series(alpha))
    assert_near(got.values.reshape(want.shape), want)
    x = xr.DataArray(X, dims=("time", "site"))
    assert_near(stats.move_exp_nancovmatrix(x, xr.DataArray(alpha, dims="time")).values, want)
    with pytest.raises(ValueError, match="cannot vary along the variables"):
        stats.move_exp_nancovmatrix(x[:12], xr.DataArray(alpha[:12], dims="site"))
    with pytest.raises(ValueError, match=r"needs shape \(40,\), got \(40, 12\)"):
        stats.move_exp_nancovmatrix(X, np.full(X.shape, 0.1))


@pytest.mark.parametrize("alpha", [xr.DataArray(0.3), da.from_array(np.array(0.3))])
@pytest.mark.parametrize("wrap", [np.asarray, xr.DataArray])
def test_an_alpha_without_axes(alpha, wrap):
    for function in stats.move_exp_nanmean, stats.move_exp_nancovmatrix:
        assert_near(np.asarray(function(wrap(X), alpha=alpha)), function(X, alpha=0.3))


def test_a_dataset_keeps_coordinates_that_no_variable_uses():
    dataset = xr.Dataset({"rain": ("time", X[:, 0])}, {"time": np.arange(40), "depth": [1, 2]})
    xr.testing.assert_allclose(stats.nanmean(dataset, "time"), dataset.mean("time"))


@pytest.mark.parametrize("shape", [(0, 4), (4, 0)])
def test_flat_ranks_of_an_empty_dask_array(shape):
    assert stats.rankdata(da.empty(shape, chunks=2)).compute().shape == (0,)


def test_lazy_fills_of_integers_have_native_byte_order():
    swapped = np.arange(3, dtype=np.dtype(np.int32).newbyteorder())
    assert stats.ffill(da.from_array(swapped)).compute().dtype == np.int32


def test_xarrays_habits_get_errors_that_say_what_to_write():
    x = xr.DataArray(X, dims=("time", "site"))
    with pytest.raises(TypeError, match="; use axis and min_count"):
        stats.move_mean(x, 20, dim="time", min_periods=1)
    with pytest.raises(TypeError, match="min_count must be an integer, got 'time'"):
        stats.move_mean(x, 20, "time")
    names = np.array(["wet", "dry"] * 20)
    for labels in names, xr.DataArray(names, dims="time"), pd.Series(names, dtype="category"):
        with pytest.raises(TypeError, match=r"labels must be integers, got .*; factorize them"):
            stats.group_nanmean(x, labels, axis="time")
