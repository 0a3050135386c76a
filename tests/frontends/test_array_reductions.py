"""NumPy's reductions, scans, `where` and `clip` on `Array`, against plain NumPy."""

import itertools

import numpy as np
import pytest
from numpy import inf, nan
from numpy_calls import NUMPY_DTYPES, compare
from support import assert_same_bits, random, special_values

import fastops as fo
from fastops._interop.routes import reducers as reductions
from fastops._interop.routes import table

SHAPE = (40, 9, 190)
FUNCTIONS = [*reductions.REDUCERS, np.cumsum, np.nancumsum, np.cumprod]
each_function = pytest.mark.parametrize(
    "function", FUNCTIONS, ids=lambda function: function.__name__
)
# NumPy adds floats one by one along an outer axis, so its own error is what this allows for.
ROUNDING = {"ulp": 64, "floor": 100}


@pytest.fixture
def kernel_runs(monkeypatch):
    runs = []
    for name in ("run_reduction", "run_scan"):
        original = getattr(reductions, name)

        def counted(engine, *arguments, run=original, **keywords):
            runs.append(engine)
            return run(engine, *arguments, **keywords)

        monkeypatch.setattr(reductions, name, counted)
    return runs


def data(dtype):
    """Small whole numbers, which even float16 adds up exactly."""
    return np.random.default_rng(0).integers(-(np.dtype(dtype).kind != "u"), 2, SHAPE).astype(dtype)


@each_function
def test_every_dtype(function, kernel_runs):
    for dtype in NUMPY_DTYPES:
        compare(function, data(dtype), 0, **ROUNDING)
    assert kernel_runs


@each_function
def test_axes_and_layouts(function, kernel_runs):
    x = data("i8" if "prod" in function.__name__ else "f8")
    for view in (x, np.asfortranarray(x), x.transpose(1, 2, 0)):
        for axis in (None, 1, -1, (0, 2), (), 3, (1, 1), [0], 1.0):
            compare(function, view, axis=axis, **ROUNDING)
            compare(function, view, axis=axis, keepdims=True, **ROUNDING)
    assert kernel_runs
    if hasattr(x, function.__name__):
        before = len(kernel_runs)
        compare(lambda a: getattr(a, function.__name__)(1), np.asfortranarray(x), **ROUNDING)
        assert len(kernel_runs) == before + 1


@each_function
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_special_values(function, dtype):
    top = np.finfo(dtype).max
    for column in (
        [nan],
        [inf],
        [inf, -inf],
        [nan, inf],
        [top, top, -top, -top],
        [nan] * 40,
        [-inf] * 40,
    ):
        x = data(dtype)
        x[: len(column), 3, 5] = column
        compare(function, x, 0, **ROUNDING)
    compare(function, np.resize(special_values(dtype), SHAPE), 0, **ROUNDING)


@each_function
def test_other_arguments(function):
    x = data("i2")
    shape = np.shape(function(x, 1))
    for keywords in (
        *({"dtype": dtype} for dtype in ("f4", "f8", "i1", "?", "c16")),
        *({"out": np.zeros(shape, dtype)} for dtype in ("?", "i2", "i8", "f8")),
        *({"out": np.zeros(3)}, {"where": x > 0}, {"initial": 5}, {"ddof": 1}, {"ddof": 9}),
    ):
        compare(function, x, 1, **keywords, **ROUNDING)


@pytest.mark.parametrize("ufunc", reductions.UFUNC_REDUCERS, ids=lambda ufunc: ufunc.__name__)
def test_reduce_and_accumulate(ufunc, kernel_runs):
    holed = np.where(data("f4") > 0, nan, data("f4"))
    for x in (data("?"), data("u1"), data("i4"), holed, np.asfortranarray(holed)):
        for method in (ufunc.reduce, ufunc.accumulate):
            compare(method, x)
            compare(method, x, axis=2)
            compare(method, x, axis=None)
    assert kernel_runs


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_cumulative_sums_keep_leading_negative_zeros(dtype, kernel_runs):
    x = np.full(SHAPE, -0.0, dtype)
    x[30, 5, 100], x[20, 7, 50] = 0.0, 1.0
    for axis in (0, 1, 2, None):
        assert_same_bits(np.asarray(fo.asarray(x).cumsum(axis)), x.cumsum(axis))
    assert kernel_runs


SMALL = [np.sum, np.nansum, np.prod, np.mean, np.max, np.min, np.argmax, np.argmin, np.any, np.all]
# Short rows, longer ones, narrow columns in several runs, and lines around a middle axis.
SMALL_CASES = [((6001, 3), 1), ((801, 23), -1), ((6001, 3), 0), ((13, 50, 27), 1)]


@pytest.mark.parametrize("function", SMALL, ids=lambda function: function.__name__)
def test_small_arrays_need_no_plan(function, kernel_runs):
    taken = 0
    for dtype, (shape, axis) in itertools.product("dfB?", SMALL_CASES):
        x = np.resize(data(dtype), shape)
        compare(function, x, axis, keepdims=dtype == "f", **ROUNDING)
        taken += table.attempt(table.routes()[function], [x, axis], {}) is not None
        if dtype == "d":
            compare(function, np.resize(special_values(dtype), shape), axis, **ROUNDING)
            for value in (nan, inf, -inf):
                x[-1] = x.flat[5] = value
                compare(function, x, axis, **ROUNDING)
    assert taken >= 8 and not kernel_runs


def test_nans_are_not_handed_to_numpy():
    x = np.where(data("f8") > 0, nan, 1.5)
    for function in (np.sum, np.var, np.nanmean, np.max, np.cumsum):
        assert table.attempt(table.routes()[function], [x, 0], {}) is not None


def test_float16_columns_add_up_without_stalling():
    assert (fo.asarray(np.full((6000, 30), 0.5, "f2")).sum(0) == 3000).all()


def test_where_and_clip():
    x = random("f4", 400, 400)
    choices = [x, x.T, x[0].astype("i1"), 2, 2.5, 1e300, 300, np.float64(1), 1j, None]
    for a in choices:
        for b in choices[::2]:
            compare(np.where, x > 0, a, b)
    compare(np.where, x, 1, 0)
    for low, high in [(-1, 1), (None, 1), (x[0], 2.0), (nan, 1), (2, 1), (np.float64(0), None)]:
        compare(np.clip, x, low, high)
    compare(np.clip, abs(x).astype("u1"), -1, 300)
    assert table.attempt(table.routes()[np.where], [x > 0, x, 1], {}) is not None
