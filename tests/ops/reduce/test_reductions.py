"""Sums, extremes, variances and logsumexp: against torch, on every layout, and their accuracy."""

import itertools
import math
import tracemalloc

import numpy as np
import pytest
from catalogue import ROWS
from numpy import inf, nan
from opinfo import check_errors, check_samples, each_opinfo, torchs_answer
from support import (
    LAYOUTS,
    WIDE_UNSIGNED,
    assert_close,
    assert_same_bits,
    random,
    thread_count,
)

import fastops as fo
from fastops._kernels.fold import tasks, tiles
from fastops._simd.folds.basic import Fold, Sum

NAMES = [
    *("sum", "nansum", "mean", "nanmean", "prod", "all", "any", "count_nonzero", "logsumexp"),
    *("amax", "amin", "argmax", "argmin", "max", "min", "var", "std", "var_mean", "std_mean"),
]
each_op = pytest.mark.parametrize("name", NAMES)


@each_opinfo([*NAMES, "special.logsumexp"])
def test_samples(row, info):
    check_samples(row, info, floor=10)


@each_opinfo(NAMES, with_errors=True)
def test_error_inputs(row, info):
    def out_can_be_cast_to(values, keywords):
        out = keywords.get("out")
        return isinstance(out, np.ndarray) and out.dtype == np.float64 and not out.ndim

    check_errors(row, info, out_can_be_cast_to)


def edges(*thresholds):
    return sorted({threshold + offset for threshold in thresholds for offset in (-1, 0, 1)})


SHAPES = [
    *(
        (length,)
        for length in edges(2, tiles.SHORT_RUN, Fold.longest_run, Sum.longest_run, 2 * tiles.BLOCK)
    ),
    *((300, cols) for cols in (2, 3, 10, *edges(tiles.NARROW, tiles.SHORT_RUN, 64, 192))),
    *((rows, 20) for rows in edges(*tiles.ROWS_ACROSS)),
    *((3, cols) for cols in edges(tasks.MAX_GROUP)),
    *(
        (40_000, 3),
        (3, 40_000),
        (600, 1100),
        (7, 5, 3),
        (40, 3, 900),
        (500, 2, 3, 20),
        (9, 1, 70, 1),
    ),
]


@pytest.mark.parametrize(
    "layout", ["contiguous", "fortran", "reversed", "step 3", "in records", "byte-swapped"]
)
def test_every_set_of_axes_on_both_sides_of_each_threshold(layout):
    for shape in SHAPES:
        values = np.round(random("f4", *shape) * 4)  # so that sums are exact and maxima tie
        x, exact = LAYOUTS[layout](values), values.astype("f8")
        for count in range(1, x.ndim + 1):
            for dims in itertools.combinations(range(x.ndim), count):
                assert_close(fo.sum(x, dims), np.asarray(exact.sum(dims), "f4"), ulp=0)
                assert_close(fo.var(x, dims, False), np.asarray(exact.var(dims), "f4"), ulp=1)
        for dim in (None, *range(x.ndim)):
            assert_same_bits(fo.argmax(x, dim), np.asarray(values.argmax(dim)))
        assert fo.sum(x, 0, keepdim=True).flags.c_contiguous


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "i8", "f2", "f8", "c16"])
def test_element_sizes_through_scratch_memory(dtype):
    for shape, dim in [
        ((5000, 3), 0),
        ((5000, 3), 1),
        ((700, 11), 0),
        ((700, 11), 1),
        ((90, 400), 0),
    ]:
        x = random(dtype, *shape)
        for view in (x, x[::-2]):
            assert_close(fo.sum(view, dim), torchs_answer(ROWS["sum"], [view, dim], {}), floor=1e3)


@pytest.mark.parametrize(
    ("name", "dtype", "shape"),
    [
        ("sum", "f4", (2500, 5, 3)),
        ("sum", "u1", (2, 100, 40, 9)),
        ("nanmean", "f2", (1100, 2, 15)),
        ("var_mean", "c16", (1100, 8, 4)),
        ("max", "f4", (40, 128, 8)),
        ("logsumexp", "f8", (1100, 5, 6)),
    ],
)
def test_a_few_interleaved_outputs(name, dtype, shape):
    x = random(dtype, *shape)
    for view in (x, x[::-1], x[..., 1:, :], x[..., 1:]):
        want = torchs_answer(ROWS[name], [view, -2], {})
        assert_close(ROWS[name].ours(view, -2), want, floor=10)


@each_op
def test_special_values_in_each_lane(name):
    for special in (nan, inf, -inf):
        x = np.where(np.eye(67, dtype=bool), special, random("f4", 67, 67)).astype("f4")
        x[:, 5] = special
        for dim in (0, 1):
            got, want = ROWS[name].ours(x, dim), torchs_answer(ROWS[name], [x, dim], {})
            if name.endswith("_mean"):  # torch's running mean turns an infinity into NaN
                want = want[0], fo.mean(x, dim)
            assert_close(got, want, floor=10)


@each_op
def test_same_bits_on_any_number_of_threads(name):
    x = random("f8", 700, 1100) * 0.01 + 1
    for view, dim in [(x, 0), (x, 1), (x.ravel(), 0), (x.reshape(-1, 4), 0), (x.reshape(-1, 4), 1)]:
        results = []
        for threads in (1, 2, 7):
            with thread_count(threads):
                results.append(np.array(ROWS[name].ours(view, dim)).tobytes())
        assert len(set(results)) == 1


@each_op
def test_out_array_and_numpys_keywords(name):
    op, x = ROWS[name].ours, random("f4", 40, 50)
    want = op(x, 1)
    results = want if isinstance(want, tuple) else (want,)
    outs = tuple(np.zeros(80, result.dtype)[::2] for result in results)
    got = op(x, axis=1, out=outs if len(outs) > 1 else outs[0])
    for returned, out, result in zip(got if len(outs) > 1 else [got], outs, results, strict=True):
        assert returned is out
        assert_same_bits(out, result)
    kept = op(fo.asarray(x), 1)
    assert {type(each) for each in (kept if len(outs) > 1 else [kept])} == {fo.Array}
    with pytest.raises(IndexError, match=f"{name}.*2"):
        op(x, 2)
    with pytest.raises(TypeError, match=name):
        op(x.astype(object), 0)


def test_a_call_never_takes_the_plan_of_another():
    """Plans are found by the addresses of dtypes and dims, which new objects here could reuse."""
    x = np.arange(24, dtype="f4").reshape(2, 3, 4)
    for dtype, dims, keepdim in itertools.product((">f4", "f4"), ([0, 1], [1, 2]), (False, True)):
        for view in (x, x[::-1], x[:, :2], x.T):
            want = view.sum(tuple(dims), keepdims=keepdim)
            assert_same_bits(fo.sum(view.astype(dtype), tuple(dims), keepdim), want)
            assert_same_bits(fo.sum(view, tuple(dims), keepdim), want)


def test_a_repeated_call_still_checks_its_out():
    x = random("f4", 3000, 40)
    want, out = fo.sum(x, 1), np.empty(3000, "f4")
    for dtype in (None, "f4", np.float64) * 2:
        out[:] = 0
        assert fo.sum(x, 1, dtype=dtype, out=out) is out
        assert_same_bits(out, want)
        assert fo.sum(x, 1, dtype=dtype).dtype == (dtype or "f4")
    out.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        fo.sum(x, 1, out=out)
    assert_same_bits(fo.sum(x, 1, out=x.ravel()[-3000:]), want)


def test_an_overlapping_out_overflows_without_a_warning():
    x = np.full(4, 1e300)
    assert fo.amax(x, out=x.view("f4")[:1].reshape(())) == inf


def test_out_may_overlap_the_input():
    x = random("f8", 300, 300)
    want = fo.sum(x, 0)
    assert_same_bits(fo.sum(x, 0, out=x[:, 3]), want)


@pytest.mark.parametrize("dtype", WIDE_UNSIGNED, ids=str)
def test_wide_unsigned_integers(dtype):
    top = np.iinfo(dtype).max
    x = np.resize(np.array([0, top, 1], dtype), 3000)
    assert fo.sum(x).item() == 1000 * (top + 1) % 2**64
    assert (fo.amax(x).item(), fo.argmax(x).item(), fo.amin(x).item()) == (top, 1, 0)


@pytest.mark.parametrize("columns", [1, 2, 16])
def test_float32_sums_of_a_hundred_million(columns):
    values = np.random.default_rng(0).uniform(0.5, 1.5, (10**4, columns)).astype("f4")
    exact = values.sum(0, dtype="f8")
    repeated = np.broadcast_to(values, (10**4, *values.shape))
    assert_close(fo.sum(repeated, (0, 1)), np.asarray(exact * len(repeated), "f4"), ulp=1)
    assert_close(fo.mean(repeated, (0, 1)), np.asarray(exact / 10**4, "f4"), ulp=1)


def test_float64_sums_are_rounded_almost_once():
    x = random("f8", 200_000, 2) + 0.1
    assert_close(fo.sum(x, 0), np.array([math.fsum(column) for column in x.T]), ulp=1)
    assert fo.sum(np.full(10**6, 0.1)) == math.fsum([0.1] * 10**6)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_variance_survives_a_large_mean_and_a_leading_outlier(dtype):
    x = (random("f8", 30_000, 20) / 3 + 1e4).astype(dtype)
    x[0, :10] = 1e4 + 300
    centred = x.astype("f8") - 1e4  # exact
    for dim in (0, 1, None):
        want = np.asarray(centred.astype(np.longdouble).var(dim, ddof=1)).astype(dtype)
        assert_close(fo.var(x, dim), want, ulp=1 if dtype == "f4" else 16)


def test_known_hard_cases():
    assert fo.mean(np.full(70001, 3, "f2")) == 3
    assert (fo.sum(np.full((6000, 3), 0.5, "f2"), 0) == 3000).all()
    assert not fo.argmax(np.ones((70, 1001, 1), "f4"), 2).any()
    assert fo.argmax(np.full(5000, -inf)) == fo.argmin(np.full(5000, 255, "u1")) == 0
    assert fo.sum(np.array([3e38, 3e38, -3e38], "f4")) == np.float32(3e38)
    assert fo.sum(np.array([2, 0, 128], "u1").view(bool)) == 2
    assert fo.nansum([nan, 1.5, 1.5], dtype="i8") == 2
    assert not fo.nansum([nan, 0], dtype=bool)
    assert fo.sum(np.full(2, 60000, "f2"), out=np.zeros((), "f4")) == 120000
    assert fo.var_mean([1e308, -1e308])[1] == 0
    assert fo.any(np.ones([1] * 64), ()).ndim == 64
    masked = np.array([[-inf, -inf], [-inf, 3e8], [3e4, 3e4]], "f4")
    assert_close(fo.logsumexp(masked, 1), np.array([-inf, 3e8, 3e4 + math.log(2)], "f4"), ulp=1)


def test_over_two_billion_elements():
    x = np.zeros(2**31 + 70, np.uint8)
    x[-3] = 5
    assert fo.argmax(x) == 2**31 + 67
    assert fo.count_nonzero(np.broadcast_to(True, x.shape)) == x.size


@pytest.mark.parametrize(
    ("call", "exception", "words"),
    [
        (lambda x: fo.sum(x, (0, -2)), ValueError, "sum.*twice"),
        (lambda x: fo.sum(x, 1.0), TypeError, "sum.*1.0"),
        (lambda x: (fo.sum(x, (1,)), fo.sum(x, (1.0,))), TypeError, "sum.*1.0"),
        (lambda x: (fo.sum(x), fo.sum(x, (None,))), TypeError, "sum.*None"),
        (lambda x: fo.sum(2**63), ValueError, "sum.*int64"),
        (lambda x: fo.argmax(x, out=np.zeros((), "i1")), TypeError, "argmax.*int8"),
        (lambda x: fo.sum(x, True), TypeError, "sum.*True"),
        (lambda x: fo.sum(x, dim=0, axis=0), TypeError, "sum.*axis"),
        (lambda x: fo.sum(x, 0, "yes"), TypeError, "sum.*keepdim"),
        (lambda x: fo.sum(x, 0, out=np.zeros(2)), ValueError, "sum.*shape"),
        (lambda x: fo.amax(x[:0]), ValueError, "amax.*empty"),
        (lambda x: fo.argmax(x[:0], 0), IndexError, "argmax.*empty"),
        (lambda x: fo.mean(x.astype(int)), TypeError, "mean.*int"),
        (lambda x: fo.max(x, 0, out=np.zeros(3, int)), TypeError, "max.*tuple"),
        (lambda x: fo.var(x, unbiased=True, correction=2), TypeError, "var.*correction"),
        (lambda x: fo.var(x, 0, x), TypeError, "var.*unbiased"),
        (lambda x: fo.var(x, correction=10**400), ValueError, "var.*correction"),
    ],
)
def test_errors(call, exception, words):
    x = np.ones((2, 3))
    fo.sum(x, 1)  # a plan that an equal but ill-typed dim must not find
    with pytest.raises(exception, match=words):
        call(x)


@pytest.mark.parametrize(("dtype", "value"), [("f4", -np.inf), ("u1", 0), ("i8", -(2**63))])
@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (70, 300), (2, 100_000)])
def test_the_first_index_wins_among_the_lowest_values(dtype, value, shape):
    x = np.full(shape, value, dtype)
    for dim in (0, 1, None):
        assert not fo.argmax(x, dim).any()
    x[-1, -1] = 1
    assert fo.argmax(x) == x.size - 1


@pytest.mark.parametrize("dim", [0, 1])
def test_the_first_true_and_the_first_false(dim):
    x = np.random.default_rng(0).random((70, 300)) > 0.98
    assert (fo.max(x, dim).indices == x.argmax(dim)).all()
    assert (fo.min(~x, dim).indices == x.argmax(dim)).all()


def test_read_only_memory_map_needs_no_copy(tmp_path):
    np.save(tmp_path / "x.npy", random("f2", 4000, 3000))
    x = np.load(tmp_path / "x.npy", mmap_mode="r")
    for view, dim in [(x, 0), (x[::2, ::-3], None), (x.reshape(-1, 3), 0)]:
        want = fo.var(np.array(view), dim)
        fo.var(view, dim)
        tracemalloc.start()
        got = fo.var(view, dim)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 2_000_000
        assert_close(got, want, ulp=1)


@pytest.mark.parametrize("scale", [2.0**520, 2.0**990, 2.0**-600])
@pytest.mark.parametrize("dim", [0, 1, None])
def test_std_is_right_where_the_variance_is_out_of_range(scale, dim):
    x = random(np.float64, 300, 400) + 5
    assert_close(fo.std(x * scale, dim), np.asarray(x.std(dim, ddof=1) * scale), 16)


@pytest.mark.parametrize("low", [1, -1.7])
@pytest.mark.parametrize("dim", [0, 1])
def test_std_of_the_largest_floats_is_right_or_nan(low, dim):
    x = np.random.default_rng(0).uniform(low, 1.7, (300, 20))
    got = fo.std(x * 1e308, dim)
    assert (np.isnan(got) | np.isclose(got, x.std(dim, ddof=1) * 1e308, 1e-14)).all()


@pytest.mark.parametrize(("dtype", "value"), [("u2", 65535), ("i2", -32768)])
def test_a_run_of_short_integers_fits_its_lane(dtype, value):
    assert -(2**31) <= value * Sum.longest_run < 2**31
    assert fo.sum(np.full(100_000, value, dtype)) == value * 100_000
