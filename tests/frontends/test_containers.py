"""Ops on xarray, pandas and Dask objects."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from distributed import Client, LocalCluster
from pointwise_calls import pointwise_call, pointwise_names
from support import assert_close, assert_same_bits, random

import fastops as fo
from fastops._core.registry import OPS

X = random("f4", 12, 10, 6)
# In these, dim comes second.
MERGED = [x for x, op in OPS.items() if op.summary not in (None, "norm") and not op.alias_of]
CHUNKS = ((5, 0, 7), 4, 6)


def never_loaded(shape=(8, 8)):
    def fail(block):
        raise AssertionError("loaded")

    return da.ones(shape, chunks=4, dtype="f4").map_blocks(
        fail, meta=np.empty([0] * len(shape), "f4")
    )


def computed(result):
    """Also checks that the lazy result knew its shape and dtype."""
    if isinstance(result, tuple):
        return tuple(map(computed, result))
    assert isinstance(result, da.Array)
    value = np.asarray(result.compute(scheduler="sync"))
    assert (value.shape, value.dtype) == (result.shape, result.dtype)
    return value


@pytest.mark.parametrize("name", pointwise_names())
def test_every_pointwise_op_keeps_each_container(name):
    op, arguments, want = pointwise_call(name)
    labels, at = list("abcdefghi"), int(name == "polygamma")

    def with_first_operand(wrap):
        return op(*arguments[:at], wrap(arguments[at]), *arguments[at + 1 :])

    series = with_first_operand(lambda x: pd.Series(x, labels, name="n"))
    assert (series.name, series.index.tolist()) == ("n", labels)
    assert_same_bits(series.to_numpy(), want)
    array = with_first_operand(lambda x: xr.DataArray(x, {"t": labels}))
    assert array.t.values.tolist() == labels
    assert_same_bits(array.values, want)
    assert_same_bits(computed(with_first_operand(lambda x: da.from_array(x, 4))), want)


def test_pandas_labels_align():
    a, b = pd.Series([1.0, 2], ["x", "y"]), pd.Series([10.0, 20], ["y", "z"])
    pd.testing.assert_series_equal(fo.add(a, b), a + b)
    frame = pd.DataFrame({"y": [1.0, 2], "x": [3.0, 4]}, [7, 5])
    pd.testing.assert_frame_equal(fo.sub(frame, a), frame - a)
    pd.testing.assert_frame_equal(fo.mul(frame, frame[::-1]), frame * frame[::-1])
    pd.testing.assert_index_equal(fo.neg(frame.index), -frame.index)


def test_pandas_columns_keep_their_own_dtypes():
    frame = pd.DataFrame({"i": np.array([1, 4], "i8"), "d": [1.0, 9.0]})
    assert fo.sqrt(frame).dtypes.tolist() == [np.float32, np.float64]
    assert fo.mul(frame, [2, 3]).to_numpy().tolist() == [[2, 3], [8, 27]]
    with pytest.raises(TypeError, match=r"exp.*Int64"):
        fo.exp(pd.Series([1, None], dtype="Int64"))
    with pytest.raises(TypeError, match=r"add.*DataFrame"):
        fo.add_(frame, 1)


def test_xarray_broadcasts_by_name_and_stays_lazy():
    a, b = xr.DataArray([1.0, 2], dims="x"), xr.DataArray([1.0, 2, 3], dims="y")
    xr.testing.assert_identical(fo.mul(a, b), a * b)
    xr.testing.assert_identical(fo.neg(xr.Dataset({"a": a, "b": b})), -xr.Dataset({"a": a, "b": b}))
    assert isinstance(fo.gelu(xr.DataArray(never_loaded())).data, da.Array)


def test_pandas_with_operands_that_have_no_labels():
    series, mixed = pd.Series([-1.0, 2.0]), pd.DataFrame({"a": [1, 2], "b": [0.5, 1.5]})
    assert fo.prelu(series, np.float64(0.25)).tolist() == [-0.25, 2]
    for labelled, shape in ((series, (3, 2)), (mixed, (3,)), (mixed, (4, 2, 2))):
        with pytest.raises(ValueError, match=r"add: .*shape"):
            fo.add(labelled, np.ones(shape))


def test_other_ops_on_labelled_objects_give_plain_arrays():
    for labelled in (pd.DataFrame(X[0]), xr.DataArray(X[0])):
        assert_close(fo.softmax(labelled, 1), fo.softmax(X[0], 1))
        assert_same_bits(fo.neg(labelled, out=np.empty_like(X[0])), -X[0])


def test_dask_follows_torchs_promotion_and_broadcasts():
    ints = da.arange(10, chunks=3)[:, None]
    assert computed(fo.add(ints, da.from_array(X, CHUNKS))).dtype == np.float32
    assert computed(fo.mul(ints, 0.5)).dtype == np.float32
    assert computed(fo.mul(da.from_array(X), np.float64(2))).dtype == np.float32
    assert_same_bits(computed(fo.add_n([da.from_array(X, 5), X])), X + X)
    fo.set_default_dtype(np.float64)
    lazy = fo.sqrt(ints)
    fo.set_default_dtype(np.float32)
    assert_same_bits(computed(lazy), np.sqrt(np.arange(10.0))[:, None])


@pytest.mark.parametrize("name", MERGED)
def test_dask_reductions(name):
    op, tied = OPS[name].function, np.round(X)
    tied[3, 4, 5] = np.nan
    many = name not in ("prod", "max", "min", "argmax", "argmin")
    for x in (X + 1e4 * ("var" in name), tied):
        lazy = da.from_array(x, CHUNKS)
        for dim in (0, -1, *([(0, 2)] if many else []), *([] if name == "logsumexp" else [None])):
            assert_close(computed(op(lazy, dim)), op(x, dim), floor=1)
    if name != "count_nonzero":
        assert_close(computed(op(lazy, 1, keepdim=True)), op(x, 1, keepdim=True), floor=1)
    op(never_loaded(), 0)
    with pytest.raises(IndexError, match=name):
        op(lazy, 3)


def test_dask_reductions_keep_torchs_dtypes_and_precision():
    assert computed(fo.sum(da.full(6000, 0.5, dtype="f2", chunks=7))) == 3000
    assert computed(fo.sum(da.ones(300, dtype="u1", chunks=7))).dtype == np.int64
    assert computed(fo.mean(da.arange(4, chunks=3), dtype=np.float32)) == 1.5
    lazy = da.from_array(X.ravel(), 100)
    assert_close(np.asarray(fo.mean(lazy[lazy > 0]).compute()), fo.mean(X[X > 0]))


WEIGHT = random("f4", 10, seed=1)
ROW_WISE = {
    "softmax": lambda x: fo.softmax(x, 0),
    "log_softmax": lambda x: fo.log_softmax(x, 1, dtype=np.float64),
    "backward": lambda x: fo.softmax_backward_data(x, X, 1, np.float32),
    "normalize": lambda x: fo.normalize(x),
    "layer_norm": lambda x: fo.layer_norm(x, (10, 6), X[0], x[1]),
    "rms_norm": lambda x: fo.rms_norm(x, (6,)),
    "group_norm": lambda x: fo.group_norm(x, 5, WEIGHT),
    "batch_norm": lambda x: fo.batch_norm(x, WEIGHT, abs(WEIGHT)),
    "renorm": lambda x: fo.renorm(x, 2, 1, 3.0),
    "prelu": lambda x: fo.prelu(x, WEIGHT),
}


@pytest.mark.parametrize("name", ROW_WISE)
def test_dask_row_wise_ops(name):
    assert_close(computed(ROW_WISE[name](da.from_array(X, (5, 4, 3)))), ROW_WISE[name](X), floor=1)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: fo.unique(x),
        lambda x: fo.quantile(x, x[0], 0),
        lambda x: fo.equal(x, x),
        lambda x: fo.mse_loss(x, x),
        lambda x: fo.where(x),
        lambda x: fo.exp(x, out=np.empty((8, 8))),
        lambda x: fo.relu(x, inplace=True),
        lambda x: fo.median(xr.DataArray(x)),
        lambda x: fo.asarray(x),
    ],
)
def test_other_ops_refuse_to_load_a_dask_array(call):
    with pytest.raises(TypeError, match=r"Dask|lazy|ndarray"):
        call(never_loaded())


def test_on_a_cluster_of_processes_with_several_threads_each():
    x = random("f4", 2000, 1000)

    def pipeline(values):
        return fo.var_mean(fo.softmax(fo.gelu(values), 1), 0)

    options = {"host": "127.0.0.1", "dashboard_address": None, "processes": True}
    with (
        LocalCluster(n_workers=2, threads_per_worker=3, **options) as cluster,
        Client(cluster) as client,
    ):
        lazy = pipeline(da.from_array(x, (250, 1000)))
        got = client.compute(list(lazy), sync=True)
    assert_close(tuple(got), pipeline(x))
