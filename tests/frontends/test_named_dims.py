"""Reductions, scans and row ops that are given xarray dims by name, in memory and on Dask."""

import inspect

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support import assert_close, random
from test_containers import computed, never_loaded
from test_dask import secretly_masked, unknown
from xarray.testing import assert_allclose, assert_identical

import fastops as fo
from fastops._core.registry import DIM_ARGUMENTS, OPS, OpKind
from fastops._ops.results import ValuesAndIndices

RAIN = xr.DataArray(
    random("f8", 4, 6, 3),
    {"site": list("abcd"), "time": np.arange(6) * 10, "height": ("site", [5, 6, 7, 8]), "run": 1},
    ("site", "time", "gauge"),
    "rain",
    {"units": "mm"},
)
WEATHER = xr.Dataset(
    {
        "rain": RAIN,
        "wind": RAIN.isel(gauge=0).T * 2,
        "slope": RAIN.isel(gauge=0, time=0, drop=True),
    },
    {"depth": [1, 2]},
    {"source": "test"},
)
NAMED = [x for x, op in OPS.items() if op.takes_dim_names and op.is_pure]
SETTINGS = {"q": 0.25, "k": 2, "p": 2, "maxnorm": 1.0, "input_dtype": "f8"}


def called(name, x, dim, **more):
    parameters = inspect.signature(OPS[name].function).parameters
    required = [key for key, each in parameters.items() if each.default is each.empty]
    key = next(key for key in DIM_ARGUMENTS if key in parameters)
    return OPS[name].function(**{k: SETTINGS.get(k, x) for k in required} | {key: dim}, **more)


def members(result):
    return result if isinstance(result, tuple) else (result,)


def assert_same(got, want):
    assert_allclose(got, want)
    assert_identical(xr.zeros_like(got), xr.zeros_like(want))


@pytest.mark.parametrize("name", NAMED)
def test_every_such_op_gives_the_values_of_the_position_with_labels(name):
    kind, parameters = OPS[name].kind, inspect.signature(OPS[name].function).parameters
    of_matrices = name in ("nuclear_norm", "linalg.matrix_norm")
    dim, axis = (("time", "site"), (1, 0)) if of_matrices else ("time", 1)
    for more in [{}, {"keepdim": True}] if "keepdim" in parameters else [{}]:
        if "dim" in parameters:
            want = called(name, RAIN.values, axis, **more)
        else:
            want = called(name, RAIN.values.swapaxes(1, 2), [6]).swapaxes(1, 2)
        gone = set(np.ravel(dim)) if kind in (OpKind.REDUCTION, OpKind.RANKING) else set()
        dims = [x for x in RAIN.dims if x not in gone or more or kind is OpKind.RANKING]
        coords = {key: x.variable for key, x in RAIN.coords.items() if not gone & set(x.dims)}
        coords |= {"quantile": 0.25} if "q" in parameters else {}
        for x in (RAIN, RAIN.variable, RAIN.chunk(site=3, time=4), RAIN.to_dataset()):
            got = called(name, x, dim, **more)
            assert type(got) is (type(want) if isinstance(want, tuple) else type(x))
            for ours, values in zip(members(got), members(want), strict=True):
                ours = ours["rain"] if isinstance(x, xr.Dataset) else ours
                assert (ours.chunks is None) == (not x.chunks)
                like = xr.DataArray(values, coords, dims, "rain", RAIN.attrs)
                assert ours.dtype == values.dtype
                assert_same(ours.compute(), like.variable if x is RAIN.variable else like)


@pytest.mark.parametrize("keep_attrs", ["default", True, False])
@pytest.mark.parametrize("dim", ["time", ["site"], ("time", "site"), ["gauge", "site", "time"]])
def test_reductions_are_labelled_as_xarrays_are(dim, keep_attrs):
    with xr.set_options(keep_attrs=keep_attrs):
        for x in (RAIN, RAIN.variable, WEATHER, WEATHER.chunk(2)):
            assert_same(fo.mean(x, dim), x.mean(dim))
            assert_same(fo.amax(x, axis=dim), x.max(dim))
            assert_same(fo.std(x, dim, correction=0), x.std(dim))
            assert_same(fo.sum(x, dim, keepdims=True), x.sum(dim, keepdims=True))


def test_an_index_of_several_levels_and_an_index_as_the_input():
    stacked = RAIN.stack(place=["site", "gauge"])
    assert_same(fo.sum(stacked, "time"), stacked.sum("time"))
    assert_same(fo.sum(stacked, "place"), stacked.sum("place"))
    assert_same(fo.cumsum(stacked, "place"), stacked.cumsum("place"))
    assert_same(fo.cumsum(RAIN.time * 1.0, "time"), (RAIN.time * 1.0).cumsum("time"))
    assert fo.sum(RAIN.time, "time") == fo.sum(RAIN.time.variable, "time") == 150


@pytest.mark.parametrize("q", [0.5, [0.1, 0.9], [0.3]])
def test_quantiles_get_xarrays_coordinate(q):
    for x in (RAIN, RAIN.variable, RAIN.chunk(2), WEATHER[["rain", "wind"]]):
        assert_allclose(fo.quantile(x, q, "time"), with_coords(x.quantile(q, "time"), x))


def with_coords(result, x):
    """xarray's quantile drops some that its other reductions keep."""
    return result.assign_coords(x.mean("time").coords) if hasattr(x, "coords") else result


def test_labelled_quantiles_keep_their_own_dim():
    q = xr.DataArray([0.1, 0.9], {"bound": ["low", "high"]})
    got = fo.quantile(RAIN, q, "time")
    assert got.dims == ("bound", "site", "gauge")
    assert_close(got.sel(bound="high").values, fo.quantile(RAIN, 0.9, 1))
    with pytest.raises(ValueError, match="quantile: the result would have the dim 'gauge' twice"):
        fo.quantile(RAIN, xr.DataArray([0.1, 0.5, 0.9], dims="gauge"), "time")


def test_further_operands_are_aligned_by_label():
    output = fo.softmax(RAIN, "time")
    want = fo.softmax_backward_data(RAIN.values, output.values, 1, "f8")
    for given in (output[::-1].T, output[::-1].T.chunk(2), output.values):
        assert_same(fo.softmax_backward_data(RAIN, given, "time", "f8"), RAIN.copy(data=want))
    assert_same(fo.softmax_backward_data(RAIN.values, output, "time", "f8"), RAIN.copy(data=want))

    weight = RAIN.isel(gauge=0)
    want = fo.layer_norm(RAIN.values.T, (6, 4), weight.values.T, weight.values.T).T
    got = fo.layer_norm(RAIN, ["time", "site"], weight[::-1], weight.values.T)
    assert_same(got, RAIN.copy(data=want))
    with pytest.raises(ValueError, match=r"^layer_norm: "):
        fo.layer_norm(RAIN, "time", weight)


def test_variables_that_lack_the_dim():
    weather = WEATHER.assign(crs=0, station=("site", list("wxyz")))
    assert_same(fo.mean(weather, "time"), weather.mean("time"))
    got = fo.cummax(weather, "time")
    assert isinstance(got, ValuesAndIndices)
    assert_identical(got.values.slope, weather.slope)
    assert not np.shares_memory(got.values.slope.values, weather.slope.values)
    assert_identical(got.indices.wind, fo.cummax(weather.wind, "time").indices)
    with pytest.raises(TypeError, match=r"^mean: .*in the variable 'station'"):
        fo.mean(weather, "site")


def test_out_gets_the_values_in_the_order_of_the_labels():
    for name in ("sum", "softmax", "layer_norm"):
        want = called(name, RAIN, "time")
        out = np.empty(want.shape)
        assert called(name, RAIN, "time", out=out) is out
        assert_close(out, want.values)
    out = np.empty((4, 3)), np.empty((4, 3), np.int64)
    assert fo.max(RAIN, "time", out=out).indices is out[1]
    assert_close(out[1], RAIN.argmax("time").values)


def test_a_position_or_no_dim_still_gives_an_ndarray():
    for result in (fo.mean(RAIN, 1), fo.mean(RAIN), fo.softmax(RAIN, -1), *fo.max(RAIN, 0)):
        assert type(result) is np.ndarray


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: fo.sum(RAIN, "day"),
            ValueError,
            "sum: no dim is named 'day'; the dims are .'site",
        ),
        (lambda: fo.max(WEATHER, "depth"), ValueError, "max: no dim is named 'depth'"),
        (lambda: fo.sum(RAIN, ["time", "time"]), ValueError, "sum: .* twice"),
        (lambda: fo.sum(RAIN, ["time", 0]), TypeError, "sum: give all dims by name or all by"),
        (lambda: fo.argmax(RAIN, ["time", "site"]), TypeError, "argmax: dim must be an integer"),
        (lambda: fo.max(RAIN.values, "time"), TypeError, "max: dim must be an integer"),
        (lambda: fo.sum(pd.Series([1.0]), "index"), TypeError, "sum: dim must be an integer"),
        (lambda: fo.rms_norm(RAIN.values, "time", RAIN.time), TypeError, "only a DataArray"),
        (lambda: fo.cumsum_(RAIN, "time"), TypeError, "can only write to an ndarray"),
        (lambda: fo.sum(WEATHER, "time", out=np.empty(1)), TypeError, "to one out"),
        (lambda: fo.sum(WEATHER, 0), TypeError, "sum: only pointwise ops take a Dataset"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()


WHOLE_ROWS = {
    "cumsum": lambda x, dim: fo.cumsum(x, dim),
    "cummax": lambda x, dim: fo.cummax(x, dim),
    "topk": lambda x, dim: fo.topk(x, 2, dim),
    "median": lambda x, dim: fo.median(x, dim),
    "quantiles": lambda x, dim: fo.quantile(x, [0.2, 0.7], dim),
}


@pytest.mark.parametrize("name", WHOLE_ROWS)
@pytest.mark.parametrize("dim", [1, -3])
def test_ops_on_whole_rows_take_any_chunks(name, dim):
    op, x = WHOLE_ROWS[name], RAIN.values
    want = members(op(x, dim))
    for chunks in (2, ((0, 3, 0, 1), (6, 0), (1, 0, 2))):
        lazy = da.from_array(x, chunks)
        assert_close(computed(members(op(lazy, dim))), want)
        assert_close(da.compute(*members(op(unknown(lazy), dim))), want)
        assert_close(computed(members(op(lazy, dim))[0][1:, 1] + 1), want[0][1:, 1] + 1)
    with pytest.raises(TypeError, match="masked"):
        da.compute(op(secretly_masked(x, 2), dim))


def test_lazy_calls_load_nothing_and_check_their_arguments():
    x = xr.DataArray(never_loaded(), dims=("a", "b"))
    for op in (*WHOLE_ROWS.values(), fo.softmax, fo.var_mean):
        assert all(isinstance(each.data, da.Array) for each in members(op(x, "b")))
    with pytest.raises(ValueError, match="topk: k=9 is out of range"):
        fo.topk(x, 9, "a")


def test_a_dim_of_unknown_size():
    x = da.arange(6.0, chunks=2)
    kept = xr.DataArray(x[x > 2], dims="t")
    assert fo.sum(kept, "t").data.compute() == 12
    assert fo.cumsum(kept, "t").data.compute().tolist() == [3, 7, 12]
