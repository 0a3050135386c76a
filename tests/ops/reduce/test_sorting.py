"""Sorting, selection and unique. torch's stable sort is the oracle for every order."""

import itertools
import tracemalloc

import numpy as np
import pytest
import torch
from opinfo import check_errors, check_samples, each_opinfo, samples
from support import (
    DTYPES,
    WIDE_UNSIGNED,
    assert_close,
    assert_same_bits,
    random,
    run_python,
    special_values,
    thread_count,
    to_numpy,
    to_torch,
    widened,
)

import fastops as fo
from fastops._core import dtypes as dt
from fastops._kernels.sort import runs, selection
from fastops._kernels.sort.key_loops import SHORT_ROW
from fastops._kernels.sort.long_tasks import SAMPLES
from fastops._kernels.sort.partition import LEAF, TINY, scattered
from fastops._kernels.sort.sorting import LONG_ROW
from fastops._kernels.sort.tasks import FEW_QUANTILES, INTERPOLATIONS
from fastops._ops.reduce import unique
from fastops._simd.lang import target

NAMES = ["sort", "argsort", "msort", "topk", "median", "quantile", "nanquantile", "unique"]
ORDERED = [dtype for dtype in DTYPES if dtype in dt.ORDERED]
LENGTHS = [
    1,
    2,
    TINY,
    TINY + 1,
    16,
    17,
    SHORT_ROW,
    SHORT_ROW + 1,
    LEAF,
    LEAF + 1,
    1000,
    LONG_ROW - 1,
    LONG_ROW,
]


def stable_sort(x, dim, descending=False):
    x = x.astype(dt.canonical("test", x.dtype))
    if x.dtype in WIDE_UNSIGNED:
        order = np.argsort(~x if descending else x, dim, stable=True)
    else:
        order = to_torch(x).argsort(dim=dim, descending=descending, stable=True).numpy()
    return np.take_along_axis(x, order, dim), order


def assert_all_same(got, want):
    for pair in zip(got, want, strict=True):
        assert_same_bits(*pair)
        assert pair[0].flags.c_contiguous


def check_orders(x, dim):
    length = x.shape[dim]
    for descending in (True, False):
        want = stable_sort(x, dim, descending)
        assert_all_same(fo.sort(x, dim, descending), want)
        assert_same_bits(fo.argsort(x, dim, descending), want[1])
        for k in {1, min(length, 7), length // 9, length - 1} if x.dtype != bool else ():
            assert_all_same(fo.topk(x, k, dim, descending), [a.take(range(k), dim) for a in want])
    assert_same_bits(fo.msort(np.moveaxis(x, dim, 0)), np.moveaxis(want[0], dim, 0))
    if x.dtype != bool:
        nans = (want[0] != want[0]).sum(dim, keepdims=True)
        place = np.where(nans, length - nans, (length - 1) // 2)
        assert_all_same(fo.median(x, dim, True), [np.take_along_axis(a, place, dim) for a in want])
        everything = np.sort(widened(x.astype(want[0].dtype)), None)
        middle = everything[-1 if nans.any() else (x.size - 1) // 2]
        np.testing.assert_array_equal(fo.median(x).item(), middle.item())  # of either zero


def check_quantiles(x, dim, qs=(0.9, 0, 0.5, 0.07, 1)):
    plain = x.astype(dt.canonical("test", x.dtype))
    q = np.array(qs, plain.dtype)
    for name in ("quantile", "nanquantile"):
        for how in INTERPOLATIONS if x.size < 10_000 else ["linear"]:
            want = getattr(torch, name)(to_torch(plain), to_torch(q), dim, interpolation=how)
            assert_close(getattr(fo, name)(x, q, dim, interpolation=how), want.numpy(), 4, 1.0)


def check_unique(x, dim=None):
    plain = to_torch(x.astype(dt.canonical("test", x.dtype)))
    want = to_numpy(torch.unique(plain, True, True, True, dim))
    assert_close(fo.unique(x, True, True, True, dim), want, 0)
    assert_close(fo.unique(x, return_counts=True, dim=dim), want[::2], 0)


def patterns(dtype, *shape):
    """Distinct values, heavy ties, special values, sorted data, one value, and near ties."""
    rng, x = np.random.default_rng(1), random(dtype, *shape)
    special = special_values(dtype)
    bits = np.dtype(f"u{x.itemsize}")
    yield x
    yield rng.choice(
        np.concatenate([special, -special[:1]]) if x.dtype in dt.FLOATING else special, shape
    )
    yield rng.choice(special[1:4], shape)
    yield stable_sort(x, -1, True)[0]
    yield np.full(shape, special[-1])
    if x.dtype != bool:
        yield (
            rng.choice(special[3:7].view(bits), shape)
            .__xor__(rng.integers(0, 99, shape, bits))
            .view(dtype)
        )


@each_opinfo([name for name in NAMES if name not in ("topk", "sort", "argsort")])
def test_agrees_with_torch(row, info):
    check_samples(row, info, ulp=4, in_double=False)


@each_opinfo(["topk", "sort", "argsort"])
def test_agrees_with_torch_up_to_the_order_of_ties(row, info):
    for _, values, keywords in samples(row, info):
        got = row.ours(*values, **keywords)
        if row.name == "topk":
            want = torch.topk(*to_torch(values[:4]), **keywords).values
            assert_same_bits(got.values, to_numpy(want))
        else:
            named = dict(zip(("dim", "descending"), values[1:], strict=False)) | keywords
            want = row.torchs(to_torch(values[0]), **named | {"stable": True})
            assert_close(got, to_numpy(want), 0)


@each_opinfo(NAMES, with_errors=True)
def test_refuses_what_torch_refuses(row, info):
    check_errors(row, info)


@pytest.mark.parametrize("dtype", ORDERED, ids=str)
def test_every_dtype(dtype):
    for shape in ((3, 3), (21, 7), (5, 300), (1, LONG_ROW + 5)):
        for x in patterns(dtype, *shape):
            with np.errstate(invalid="ignore"):
                check_orders(x, 1)


@pytest.mark.parametrize("dtype", [dt.FLOAT32, dt.FLOAT64], ids=str)
@pytest.mark.parametrize("length", LENGTHS)
def test_every_length(dtype, length):
    for x in patterns(dtype, 19 if length < 2 * LEAF else 1, length):
        check_orders(x, 1)
    x = random(dtype, 3, length)
    x[1, ::3] = x[2] = np.nan
    check_quantiles(x, 1)
    check_quantiles(x.round(), None, np.linspace(1, 0, FEW_QUANTILES + 1))


LAYOUTS = {
    "plain": lambda x: x,
    "transposed": lambda x: x.T,
    "reversed": lambda x: x[::-1, ::-1, ::-1],
    "sliced": lambda x: x[:, 1:, ::2],
    "broadcast": lambda x: np.broadcast_to(x[:, :1], x.shape),
    "swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "unaligned": lambda x: np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout(layout):
    for shape, dims in (((37, 3, 50), (0, 1, 2)), ((LONG_ROW, 2, 1), (0,))):
        x = LAYOUTS[layout](random(dt.FLOAT32, *shape).round(1))
        for dim in dims:
            check_orders(x, dim - 3 if layout != "transposed" else 2 - dim)
            check_quantiles(x, dim, (0.3, 0.8))
            check_unique(x.round(-1), dim) if x.size < LONG_ROW else None
        check_quantiles(x, None, (0.3,))
        check_unique(x)
    check_unique(y := LAYOUTS[layout](random(dt.FLOAT32, 90, 50, 21).round(2)))
    check_quantiles(y, None, (0.3,))


def test_64_dims_and_swapped_bfloat16():
    x = random(dt.FLOAT32, 3, 4)
    deep = x.reshape(3, *[1] * 62, 4)
    assert_same_bits(fo.sort(deep).values.reshape(3, 4), np.sort(x))
    assert_same_bits(fo.median(deep, 0).values.reshape(4), np.median(x, 0))
    half = x.astype(fo.bfloat16)
    swapped = half.view(np.uint16).byteswap().view(half.dtype.newbyteorder())
    assert_same_bits(fo.msort(swapped), stable_sort(half, 0)[0])


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_any_number_of_threads(threads):
    with thread_count(threads):
        for shape in ((2, LONG_ROW + 9), (2000, 9), (300, 200)):
            for dtype in (dt.FLOAT32, dt.FLOAT64):
                x = random(dtype, *shape).round(2)
                check_orders(x, 1)
                check_quantiles(x, 1, (0.9,))
        check_orders(x, 0)
        check_unique(x)


def selections(x):
    """Along the first axis."""
    results = [*fo.topk(x, 9, 0), *fo.topk(x, 300, 0, False), *fo.median(x, 0), *fo.nanmedian(x, 0)]
    for k in (1, len(x) // 3, len(x)):
        results += fo.kthvalue(x, k, 0)
    if x.dtype.kind == "f":
        results += [fo.quantile(x, 0.3, 0), fo.nanquantile(x, 0.9), fo.stats.nanmedian(x, axis=0)]
        results += [fo.quantile(x, np.array([0.9, 0.2], x.dtype), 0)]
    return [*results, fo.median(x)]


def check_shared_selections(x, threads):
    with thread_count(1):
        want = selections(x)
    with thread_count(threads):
        for pair in zip(selections(x), want, strict=True):
            assert_same_bits(*pair)


@pytest.mark.parametrize("dtype", [dt.FLOAT32, dt.INT64], ids=str)
def test_threads_share_the_selection_from_a_long_row(dtype):
    for x in patterns(dtype, selection.SHORTEST + 5):
        check_shared_selections(x, 2)


def test_threads_share_the_selection_from_a_few_long_rows():
    x = random(dt.FLOAT64, 2 * selection.SHORTEST + 5, 3)  # long enough for a second pass
    x[::3, 1] = x[:, 2] = np.nan
    check_shared_selections(x[::-1], 7)
    with thread_count(7):
        assert fo.median(x, 0).values[0] == np.median(x[:, 0])
        assert_same_bits(fo.topk(x, 9, 0).values[:, 0], np.sort(x[:, 0])[:-10:-1])


@pytest.mark.parametrize("length", [selection.SHORTEST - 1, selection.SHORTEST])
def test_threads_share_a_few_quantiles(length):
    x = random(dt.FLOAT32, length)
    with thread_count(7):
        for qs in (0.9, 0, 0.5), (0.9, 0, 0.5, 0.07):  # up to half as many as threads
            check_quantiles(x, 0, qs)
        q = [0.7, 0.25]
        assert_close(fo.stats.nanquantile(x, q), np.quantile(x, q).astype(x.dtype), 4, 1.0)


@pytest.mark.parametrize("dtype", [dt.FLOAT32, dt.INT64], ids=str)
def test_threads_share_the_first_splits_of_a_sort(dtype):
    for x in patterns(dtype, 2 * LONG_ROW + 5):
        want = stable_sort(x, 0)
        for threads in (3, 4, 8):  # none, one and two of them
            with thread_count(threads):
                assert_all_same(fo.sort(x), want)
                assert_same_bits(fo.msort(x), want[0])


@pytest.mark.parametrize("sampled", [[99], [-99, 99], [np.nan]], ids=str)
def test_selection_survives_a_misleading_sample(sampled):
    x = random(dt.FLOAT32, selection.SHORTEST)
    x[scattered(np.arange(SAMPLES), SAMPLES, x.size)] = np.resize(sampled, SAMPLES)
    check_shared_selections(x, 2)


@pytest.mark.parametrize("dtype", ["f2", ">f2", "i2", "u1"])
def test_narrow_dtypes_are_counted(dtype):
    for x in itertools.islice(patterns(np.dtype(dtype).newbyteorder("="), 2**19 + 3), 3):
        x, want = x.astype(dtype)[::-1], stable_sort(x[::-1], 0)[0]
        assert_same_bits(fo.msort(x), want)
        np.testing.assert_array_equal(fo.median(x), want[-1 if np.isnan(want[-1]) else x.size // 2])


@pytest.mark.parametrize("dtype", [dt.FLOAT16, np.dtype(fo.bfloat16)], ids=str)
def test_counted_medians_skip_nans(dtype):
    x = np.full(2**18, np.nan, dtype)
    assert np.isnan(fo.nanmedian(x))
    x[:6] = np.inf, 3, -np.nan, 1, np.inf, -2
    assert fo.nanmedian(x) == fo.stats.nanmedian(x) == 3
    assert np.isnan(fo.median(x))


def test_nans_keep_their_bits():
    x = np.array([0xFFC00001, 0x3F800000, 0x7FC00002], np.uint32)
    assert fo.sort(x.view(np.float32)).values.view(np.uint32).tolist() == x[[1, 0, 2]].tolist()
    assert sorted(fo.msort(x.view(np.float32)).view(np.uint32)) == sorted(x)


@pytest.mark.parametrize(
    ("x", "q", "want"),
    [
        ([8, np.inf, 1, 3, np.inf], [0.25, 0.5, 0.625, 0.9, 1], [3, 8, np.inf, np.inf, np.inf]),
        ([-np.inf, 2], [0, 0.25, 0.75, 1], [-np.inf, -np.inf, -np.inf, 2]),
        ([-np.inf, np.inf], [0, 0.5, 1], [-np.inf, np.nan, np.inf]),
        ([-(2.0**1023), 2.0**1023], [0.25, 0.5], [-(2.0**1022), 0]),
    ],
)
def test_quantiles_next_to_infinities(x, q, want):
    assert_same_bits(fo.quantile(np.array(x), q), np.array(want, np.float64))


def test_quantile_of_more_than_float32_can_count():
    x = np.broadcast_to(np.array([[1], [2]], np.float32), (2, 2**23 + 1))
    assert fo.quantile(x, 0.5) == 1.5


def test_unique_runs_across_blocks():
    counts = [1, runs.BLOCK - 1, 2 * runs.BLOCK + 1, 3]
    check_unique(np.random.default_rng(0).permutation(np.repeat(np.arange(4), counts)))


@pytest.mark.parametrize("dtype", ["?", "i1", "u8", ">i8", dt.FLOAT16, dt.FLOAT32, ">f8"])
def test_unique_slices_that_differ_late(dtype, monkeypatch):
    monkeypatch.setattr(unique, "MOST_COLUMNS", 7)
    values = special_values(np.dtype(dtype).newbyteorder("="))
    for width in (unique.FEW_COLUMNS, unique.FEW_COLUMNS + 1, 15):
        rng = np.random.default_rng(width)
        x = rng.choice(values[values == values], (200, width)).astype(dtype)
        x[:150, :-1] = x[0, :-1]
        assert fo.unique(x, dim=0).tolist() == sorted(map(list, set(map(tuple, x.tolist()))))


@pytest.mark.parametrize("dtype", ["?", "i1", "u1"])
def test_unique_counts_many_bytes(dtype):
    x = np.random.default_rng(0).choice([-128, -3, 0, 1, 77, 127], (3, unique.FEWEST_COUNTED))
    for each in (x.astype(dtype), x.astype(dtype).T[::-2], np.ones(x.shape, dtype)):
        check_unique(each)


def test_unique_keeps_every_nan():
    x = np.array([np.nan, 1, np.nan, 0, -0.0], np.float32)
    values, inverse, counts = fo.unique(x, return_inverse=True, return_counts=True)
    assert_same_bits(values, np.array([0, 1, np.nan, np.nan], np.float32))
    assert (inverse.tolist(), counts.tolist()) == ([2, 1, 3, 0, 0], [2, 1, 1, 1])
    rows = np.array([[np.nan, 2], [1, 5], [np.nan, 1], [1, 5]])
    for x in (rows, rows.repeat(3, 1)):
        assert_same_bits(fo.unique(x, dim=0), x[[1, 2, 0]])


def test_empty_input():
    for dtype in (dt.FLOAT32, dt.INT8, dt.INT32):
        empty = np.empty((0, 3), dtype)
        assert_same_bits(fo.median(empty), torch.median(to_torch(empty)).numpy())
    assert fo.sort(empty, 0).indices.shape == fo.msort(empty).shape == (0, 3)
    assert fo.topk(empty, 2).values.shape == fo.quantile(np.ones((2, 3)), [], 1).shape == (0, 2)
    check_unique(empty)
    check_unique(empty, 0)


def test_out():
    x = random(dt.FLOAT32, 6, 40)
    want = fo.sort(x)
    for values in (np.empty_like(x), np.empty((40, 6)).T, (twin := x.copy())):
        out = values, np.empty(x.shape, np.int64)
        got = fo.sort(twin if values is twin else x, out=out)
        assert got.values is out[0] and got.indices is out[1]
        np.testing.assert_array_equal(got, want)
    q = np.array([0.75, 0.25])
    assert fo.quantile(np.arange(5.0), q, out=q).tolist() == [3, 1]


def test_arrays_give_arrays():
    x = fo.asarray(random(dt.FLOAT32, 4, 5))
    results = [*fo.sort(x), fo.argsort(x, axis=0), fo.msort(x), *fo.topk(x, 2), fo.median(x)]
    results += [*fo.median(x, 0), fo.quantile(x, 0.5), *fo.unique(x, return_counts=True)]
    assert {type(result) for result in results} == {fo.Array}


X, LONG = np.ones((2, 3), np.float32), np.ones(3000, np.float32)


def test_indices_go_to_any_output_that_holds_them():
    assert fo.argsort(LONG, out=np.empty(3000, "i2")).tolist() == list(range(3000))


@pytest.mark.parametrize(
    ("error", "name", "values", "keywords"),
    [
        (TypeError, "sort", [X * 1j], {}),
        (TypeError, "sort", [X, [0]], {}),
        (TypeError, "sort", [X, 0, 1], {}),
        (TypeError, "sort", [X], {"out": X}),
        (TypeError, "sort", [LONG], {"out": (LONG.copy(), LONG.astype("i1"))}),
        (TypeError, "argsort", [LONG], {"out": LONG.astype("u1")}),
        (TypeError, "topk", [LONG, 3], {"out": (X[0].copy(), X[0].astype("f2"))}),
        (TypeError, "median", [LONG, 0], {"out": (np.ones((), "f4"), np.ones((), "u1"))}),
        (IndexError, "argsort", [X, 2], {}),
        (ValueError, "argsort", [np.broadcast_to(X[0, 0], 2**32 + 1)], {}),
        (ValueError, "msort", [X], {"out": X[0]}),
        (ValueError, "topk", [X, 4], {}),
        (ValueError, "topk", [X, -1], {}),
        (TypeError, "topk", [X, 1.0], {}),
        (TypeError, "topk", [X > 0, 1], {}),
        (IndexError, "median", [X[:0], 0], {}),
        (TypeError, "quantile", [X.astype(int), 0.5], {}),
        (TypeError, "quantile", [X, 1j], {}),
        (ValueError, "quantile", [X, 1.5], {}),
        (ValueError, "quantile", [X, [0.5, np.nan]], {}),
        (ValueError, "quantile", [X, X], {}),
        (ValueError, "nanquantile", [X[:0], 0.5], {}),
        (ValueError, "nanquantile", [X, 0.5], {"interpolation": "cubic"}),
        (ValueError, "unique", [X[:0]], {"dim": 1}),
        (IndexError, "unique", [X[0, 0]], {"dim": 0}),
    ],
)
def test_errors(error, name, values, keywords):
    with pytest.raises(error, match=f"^{name}: "):
        getattr(fo, name)(*values, **keywords)


@pytest.mark.parametrize("shape", [(1 << 22,), (1 << 21, 2), (2048, 2048)])
def test_memory_is_one_copy(shape):
    x = np.random.default_rng(0).random(shape, np.float32)
    for call in (
        lambda: fo.sort(x, 0),
        lambda: [fo.msort(x)],
        lambda: fo.topk(x, 9, 0),
        lambda: fo.median(x, 0),
        lambda: [fo.quantile(x[::-1], 0.3)],
    ):
        call()
        tracemalloc.start()
        results = call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak - sum(result.nbytes for result in results) < 1.02 * x.nbytes


@pytest.mark.parametrize("cpu", ["haswell", "generic"])
def test_each_kind_of_partition(cpu):
    if cpu == "haswell" and not target.has_avx2():
        pytest.skip("needs AVX2")
    features = {"NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+f16c"} if cpu == "haswell" else {}
    source = """
        from fastops._kernels.sort.partition import sorter_for
        from fastops._jit.native import from_python

        for dtype in (np.dtype("i4"), np.dtype("i8")):
            partition = from_python(sorter_for(dtype)[-1])
            for length in range(300):
                x = np.random.default_rng(length).integers(-99, 99, length, dtype)
                y = x.copy()
                split = partition(y.ctypes.data, length, 20)
                assert (y[:split] < 20).all() and (y[split:] >= 20).all()
                assert sorted(x) == sorted(y)
        print("done")
    """
    assert run_python(source, NUMBA_CPU_NAME=cpu, **features) == "done"
