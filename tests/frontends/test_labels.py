"""Pointwise ops treat labels as pandas' and xarray's own arithmetic does."""

import functools
import itertools
import operator

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from pointwise_calls import pointwise_names
from support import assert_same_bits

import fastops as fo
from fastops._core.registry import OPS
from fastops._samples import sample_arguments

DAYS = pd.date_range("2020-01-01", periods=4, name="day")
LEVELS = pd.MultiIndex.from_product([[0, 1], [0, 1]], names=["r", "c"])
INDEXES = [
    pd.RangeIndex(4),
    pd.Index([3, 1, 2, 0], name="i"),
    pd.Index([1, 1, 5, 0], name="i"),
    pd.Index([0, 1], name="r"),
    pd.Index([0.0, np.nan, 2.0]),
    pd.Index(["q", "p", 1]),
    pd.Index([], dtype="i8"),
    pd.CategoricalIndex(["p", "q"]),
    LEVELS,
    LEVELS.swaplevel(),
    LEVELS[::-1].set_names(["r", "other"]),
    DAYS,
    DAYS[1:].tz_localize("UTC"),
    DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo"),
]


def numbers(*shape, start=1):
    return np.arange(start, start + np.prod(shape, dtype=int), dtype="f8").reshape(shape)


def series(index, start=1, name=None, **attrs):
    result = pd.Series(numbers(len(index), start=start), index, name=name)
    result.attrs = attrs
    return result


def frame(index, columns, start=1, **attrs):
    result = pd.DataFrame(numbers(len(index), len(columns), start=start), index, columns)
    result.attrs = attrs
    return result


def array(start=1, name=None, attrs=None, **coords):
    values = numbers(*map(len, coords.values()), start=start)
    return xr.DataArray(values, coords, list(coords), name, attrs)


def assert_identical(got, want):
    assert type(got) is type(want)
    if isinstance(want, pd.Index):
        pd.testing.assert_index_equal(got, want)
    elif isinstance(want, pd.Series | pd.DataFrame):
        (pd.testing.assert_series_equal if want.ndim == 1 else pd.testing.assert_frame_equal)(
            got, want
        )
        assert got.attrs == want.attrs
    else:
        xr.testing.assert_identical(got, want)


def assert_like_arithmetic(op, arithmetic, *operands):
    """The same result, or the same error with the op's name on it."""
    try:
        want = arithmetic(*operands)
    except (TypeError, ValueError, NotImplementedError) as error:
        with pytest.raises(type(error), match=f"^{op.__name__}: "):
            op(*operands)
    else:
        assert_identical(op(*operands), want)


def numbered(x):
    return np.asarray(x.to_dataarray() if isinstance(x, xr.Dataset) else x)


# Three operands of each kind that have the same labels, each in another order.
SHUFFLED = {
    "Series": [
        series(LEVELS, name="n", unit="m"),
        series(LEVELS, name="n").swaplevel(),
        series(LEVELS[::-1], source="c"),
    ],
    "DataFrame": [
        frame([1, 0], ["p", "q"], unit="m"),
        frame([0, 1], ["q", "p"]),
        series(["q", "p"]),
    ],
    "Index": [pd.Index(numbers(4), name=name) for name in "nnm"],
    "DataArray": [
        array(name="n", attrs={"unit": "m", "by": "a"}, x=[0, 1], y=[5, 6]),
        array(name="n", attrs={"by": "b"}, y=[6, 5], x=[1, 0]),
        array(attrs={"source": "c"}, y=[6, 5]),
    ],
    "Dataset": [
        xr.Dataset({"u": array(attrs={"unit": "m"}, x=[0, 1]), "v": array(3, x=[0, 1])}),
        xr.Dataset({"v": array(x=[1, 0]), "u": array(3, x=[1, 0])}, attrs={"by": "b"}),
        array(x=[1, 0]),
    ],
    "Variable": [
        xr.Variable(("x", "y"), numbers(2, 2), {"unit": "m"}),
        xr.Variable(("y", "x"), numbers(2, 2)),
        xr.Variable("x", numbers(2), {"by": "c"}),
    ],
}


def converted(x, dtype):
    return (x % 2 if dtype == "?" else x).astype(dtype)


@pytest.mark.parametrize("name", pointwise_names())
def test_every_pointwise_op_labels_its_result_as_arithmetic_does(name):
    op, dtype = OPS[name].function, "f8"
    try:
        op(*sample_arguments(name, lambda i: np.ones(2)))
    except TypeError:
        dtype = "i8"
    sample = sample_arguments(name, lambda i: np.ones(2, dtype))
    places = [at for at, x in enumerate(sample) if np.shape(x) == (2,)]
    dtypes = ["?" if sample[at].dtype == bool else dtype for at in places]

    def call(op, operands, **keywords):
        arguments = list(sample)
        for at, x, to in zip(places, operands, dtypes, strict=True):
            arguments[at] = converted(x, to) if numbered(x).dtype != to else x
        return op(*arguments, **keywords)

    for kind, shuffled in SHUFFLED.items():
        operands = shuffled[: len(places)]
        zero = functools.reduce(operator.add, operands) * 0
        values = [numbered(zero + x) for x in operands]
        got, want = call(op, operands), call(op, values)
        assert_same_bits(numbered(got), want)
        assert not any(np.shares_memory(numbered(got), numbered(x)) for x in operands)
        assert_identical(got.astype(bool).astype("f8") * 0, zero)
        if kind == "Dataset":
            continue
        out = np.zeros_like(want)
        assert call(op, operands, out=out) is out
        assert_same_bits(out, want)
        if f"{name}_" in OPS:
            with pytest.raises(TypeError, match=f"{name}: can only write to an ndarray"):
                call(OPS[f"{name}_"].function, operands)


@pytest.mark.filterwarnings("ignore:.*sort order is undefined:RuntimeWarning")
@pytest.mark.parametrize("left", INDEXES, ids=range(len(INDEXES)))
def test_pandas_joins_any_two_indexes(left):
    for right in INDEXES:
        for a, b in (
            (series(left), series(right, 10)),
            (frame(left, ["p", "q"]), frame(right, ["q", "p"], 10)),
            (frame([0, 1], left), series(right, 10)),
            (series(left), frame([0, 1], right, 10)),
        ):
            assert_like_arithmetic(fo.sub, operator.sub, a, b)


@pytest.mark.parametrize(
    "columns",
    [(["p", "q"], ["r", "q"]), (["p"], ["q"]), (["p", "p"], ["p"]), (LEVELS, LEVELS.swaplevel())],
)
def test_pandas_joins_the_columns_of_frames(columns):
    a, b = frame([0, 1], columns[0]), frame([1, 2], columns[1], 10)
    assert_like_arithmetic(fo.sub, operator.sub, a, b)
    a.isetitem(0, a.iloc[:, 0].astype("f4"))
    assert_like_arithmetic(fo.sub, operator.sub, a, a[::-1])


def test_three_pandas_operands_with_repeated_and_missing_labels():
    operands = [series(INDEXES[2]), series([1, 0, 1], 10), series([7, 1], 20)]
    frames = [frame(x.index, ["p", "q"], x.iloc[0]) for x in operands]
    for a, b, c in (*itertools.permutations(operands), *itertools.permutations(frames)):
        assert_identical(fo.add_n([a, b, c]), a + b + c)
    for a, b, c in itertools.permutations([frames[0], series(["q", "r"]), frames[2]]):
        assert_identical(fo.addcmul(a, b, c, value=0), a + 0 * b + 0 * c)


class Readings(pd.Series):
    _metadata = ("_name", "sensor")

    @property
    def _constructor(self):
        return Readings


def test_pandas_names_attrs_flags_and_subclasses():
    strict = series([0, 1], name="a", unit="m").set_flags(allows_duplicate_labels=False)
    operands = [
        strict,
        series([1, 0], name="a", by=["b"]),
        series([0, 0], name=("b", 1)),
        Readings([1.0, 2.0], name="a"),
        frame([0, 1], [0, 1], unit="s"),
        pd.Index([1.0, 2.0], name="a"),
    ]
    for a, b in itertools.product([*operands, 2.0, numbers(2)], operands):
        assert_like_arithmetic(fo.sub, operator.sub, a, b)
    for x in operands:
        assert_like_arithmetic(fo.neg, operator.neg, x)
    operands[3].sensor = "north"
    assert fo.neg(operands[3]).sensor == fo.add(operands[3], strict).sensor == "north"


def test_a_result_shares_nothing_with_its_source():
    mixed = pd.DataFrame({"i": [1, 2], "d": [1.0, 2.0]})
    for source in (series([0, 1]), frame([0, 1], ["p"]), mixed):
        source.attrs, want = {"log": []}, source.copy()
        result = fo.positive(source)
        result.attrs["log"].append(1)
        source.iloc[0] = 9
        assert result.equals(want)
        result.iloc[1], result.index.name = 7, "renamed"
        assert source.iloc[1:].equals(want.iloc[1:])
        assert (source.attrs, source.index.name) == ({"log": []}, None)


def test_prelu_has_a_weight_for_each_column():
    x = pd.DataFrame({"p": [-4.0, 1.0], "q": [-4.0, 2.0]})
    for weight in (np.array([0.5, 0.25]), pd.Series({"q": 0.25, "p": 0.5})):
        assert fo.prelu(x, weight).to_numpy().tolist() == [[-2, -1], [1, 2]]


def test_a_missing_label_is_nan():
    a, b = series(["p", "q"]), series(["q", "r"], 10)
    assert fo.fmax(a, b).tolist() == [1, 10, 11]
    assert_identical(fo.mul(a > 1, b), ((a > 1) * b).astype("f8"))
    assert_identical(fo.mul((a > 1).to_frame(), b.to_frame()), fo.mul(a > 1, b).to_frame())
    with pytest.raises(TypeError, match="logical_or: a bool operand lacks some labels"):
        fo.logical_or(a > 1, b > 1)
    with xr.set_options(arithmetic_join="outer"):
        product = fo.mul(array(t=[0, 1]) > 1, array(10, t=[1, 2]))
    np.testing.assert_array_equal(product, [np.nan, 10, np.nan])


def test_an_ndarray_is_written_with_aligned_values():
    a, total = series(LEVELS), np.zeros(4)
    assert fo.addcmul_(total, a, a.swaplevel()) is total
    assert total.tolist() == [1, 4, 9, 16]
    mixed, out = pd.DataFrame({"i": [2**53 + 1, 2], "u": np.uint8([1, 2])}), np.zeros((2, 2), "i8")
    assert fo.add(mixed, mixed[::-1], out=out).tolist() == [[2**54 + 2, 2], [4, 4]]
    with pytest.raises(TypeError, match="div: cannot write"):
        fo.div(mixed, 2, out=out)
    with pytest.raises(TypeError, match="neg: a Dataset"):
        fo.neg(SHUFFLED["Dataset"][0], out=out)


A = array(name="a", attrs={"unit": "m", "by": "a"}, t=[0, 1, 2]).assign_coords(
    height=2, tag=("t", list("pqr"), {"note": 1})
)
B = array(10, "b", {"by": "b", "source": "b"}, site=["n", "s"], t=[3, 2, 1]).assign_coords(height=3)
XARRAYS = [
    A,
    B,
    A.t * 1.0,
    array(t=[0.0, 1.0, 2.0]).t,
    A.isel(t=0),
    A.variable,
    xr.IndexVariable("t", numbers(3)),
    xr.DataArray(numbers(2), dims="t"),
    xr.Dataset({"u": A, "v": A.isel(t=0, drop=True)}, attrs={"title": "one"}),
    xr.Dataset({"w": B, "u": B}, attrs={"title": "two", "year": 2}),
]


@pytest.mark.parametrize(
    "options",
    [
        *({"arithmetic_join": join} for join in ("inner", "outer", "left", "right", "exact")),
        {"keep_attrs": False},
        {"keep_attrs": True},
        {"arithmetic_broadcast": False},
        {"arithmetic_compat": "override"},
        {"arithmetic_compat": "equals"},
    ],
    ids=str,
)
def test_xarray_follows_its_options(options):
    three = [x.drop_vars("tag") for x in (A, A[::-1], A[1:])]
    with xr.set_options(**options):
        for a, b in itertools.product(XARRAYS, [*XARRAYS, 2.0]):
            assert_like_arithmetic(fo.mul, operator.mul, a, b)
        for x in XARRAYS:
            assert_like_arithmetic(fo.neg, operator.neg, x)
            assert_like_arithmetic(fo.sub, operator.sub, 2.0, x)
        assert_like_arithmetic(fo.addcmul, lambda a, b, c: a + b * c, *three)


def test_xarray_with_operands_of_other_libraries():
    s = series([2, 1, 0], name="a", origin="s")
    for x, other in itertools.product((A, A.variable), (s, pd.Index(s), numbers(3), [1.0, 2, 3])):
        assert_like_arithmetic(fo.sub, operator.sub, x, other)
    assert_like_arithmetic(fo.sub, operator.sub, s, A)
    assert_like_arithmetic(fo.sub, operator.sub, B, frame([0, 1], [0, 1, 2]))
    assert_like_arithmetic(fo.sub, operator.sub, XARRAYS[-2], series(["v", "u"]))
    for other in (numbers(2), numbers(2, 3)):
        with pytest.raises(ValueError, match=r"^sub: "):
            fo.sub(A, other)
    with pytest.raises(TypeError, match="neg: cannot take a DataTree"):
        fo.neg(xr.DataTree())


def test_a_0d_data_array_promotes_as_a_0d_array():
    assert fo.mul(A.astype("f4"), A[0]).dtype == np.float32


def test_lazy_data_arrays_align_and_stay_lazy():
    got = fo.sub(A.chunk(2), B.chunk(1))
    assert isinstance(got.data, da.Array)
    assert_identical(got.compute(), A - B)
    x = da.arange(6.0, chunks=2)
    assert fo.neg(xr.DataArray(x[x > 2], dims="t")).data.compute().tolist() == [-3, -4, -5]


def test_other_ops_take_lists_of_labelled_objects():
    assert fo.cat([series([0, 1]), A]).tolist() == [1, 2, 1, 2, 3]
    with pytest.raises(TypeError, match="stack: would have to load"):
        fo.stack([A.chunk(2), A])


@pytest.mark.parametrize("wrap", [da.from_array, xr.DataArray])
def test_series_align_with_each_other_beside_another_librarys_array(wrap):
    s = pd.Series([1.0, 2, 3], list("abc"))
    assert np.asarray(fo.addcmul(wrap(np.ones(3)), s, s[::-1])).tolist() == [2, 5, 10]


def test_masked_fill_aligns_its_mask():
    s = pd.Series([1.0, 2, 3], list("abc"))
    pd.testing.assert_series_equal(fo.masked_fill(s, (s > 2)[::-1], 0.0), s.mask(s > 2, 0.0))
