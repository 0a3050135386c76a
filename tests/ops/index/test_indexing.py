"""Gathers, scatters and advanced indexing."""

import sys
import tracemalloc

import numpy as np
import pytest
import torch
from catalogue import ROWS
from opinfo import check_errors, each_opinfo, samples, torchs_answer
from support import (
    BFLOAT16,
    DTYPES,
    LAYOUTS,
    assert_close,
    assert_same_bits,
    random,
    thread_count,
    to_torch,
)

import fastops as fo
from fastops import Spec
from fastops._dispatch import call_cache
from fastops._plan.refs import DependsOnData

GATHERS = ["gather", "take", "take_along_dim", "index_select"]
SCATTERS = ["scatter", "scatter_add", "scatter_reduce", "index_add", "index_copy", "index_put"]


def ints(bound, *shape, low=0, seed=1):
    return np.random.default_rng(seed).integers(low, bound, shape)


def floats(*shape, seed=0):
    return random("f4", *shape, seed=seed)


_BLOCK = floats(4, 5, 6)
SAMPLES = {
    "embedding": [
        ((ints(9, 3, 4), floats(9, 19)), {}),
        ((ints(9, 5).astype("i4"), floats(9, 1)), {"padding_idx": -9}),
        ((np.array(2), floats(3, 4)), {}),
        ((ints(9, 0, 2), floats(9, 3)), {}),
    ],
    "index": [
        ((_BLOCK, indices), {})
        for indices in (
            [ints(4, 7, low=-4)],
            [None, ints(5, 2, 3)],
            [None, None, np.array(-1)],
            [ints(4, 2, 1), ints(5, 3).astype("i4")],
            [None, ints(5, 2, 1), ints(6, 3)],
            [ints(4, 3), None, ints(6, 2, 3)],
            [_BLOCK > 0],
            [None, _BLOCK[0] > 0],
            [np.array([1, 0, 0, 1], "u1"), None, ints(6, 2)],
            [ints(4, 0), np.array([99])],
        )
    ],
}

_X, _EACH, _LINE = floats(6, 21), ints(21, 6, 19), ints(6, 9)
# Each op with valid arguments, the position of its index, and whether that may be negative.
CALLS = {
    "gather": ((_X, 1, _EACH), 2, False),
    "take": ((_X, _LINE[:3]), 1, True),
    "take_along_dim": ((_X, _EACH, 1), 1, True),
    "index_select": ((_X, 0, _LINE), 2, False),
    "embedding": ((_LINE, _X), 0, False),
    "index": ((_X, [_LINE]), 1, True),
    "scatter": ((_X, 1, _EACH, floats(7, 20)), 2, False),
    "scatter_add": ((_X, 1, _EACH, floats(6, 19)), 2, False),
    "scatter_reduce": ((_X, 1, _EACH, floats(6, 19), "mean"), 2, False),
    "index_add": ((_X, 0, _LINE, floats(9, 21)), 2, False),
    "index_copy": ((_X, 0, _LINE, floats(9, 21)), 2, False),
    "index_put": ((_X, [_LINE], floats(21), True), 1, True),
}


def each_array(change, value):
    if isinstance(value, list | tuple):
        return [each_array(change, item) for item in value]
    return change(value) if isinstance(value, np.ndarray) else value


@each_opinfo(GATHERS + SCATTERS)
def test_agrees_with_torch(row, info):
    """Each dtype would compile a task for each layout in the samples."""
    for _, values, keywords in samples(row, info, ["f4"]):
        want = torchs_answer(row, values, keywords)
        assert_close(row.ours(*values, **keywords), want, ulp=16, floor=1.0)


@pytest.mark.parametrize("dtype", ["?", "i1", "c16", BFLOAT16], ids=str)
def test_reductions_of_each_kind_of_dtype(dtype):
    row, undefined = ROWS["scatter_reduce"], {"?": "mean", "c16": "amin"}.get(dtype)
    x, src = random(dtype, 21), random(dtype, 19, seed=2)
    if dtype == "i1":
        x, src = x // 4, src // 4  # torch's mean overflows
    for reduce in {"sum", "prod", "mean", "amin"} - {undefined}:
        for keywords in ({}, {"include_self": False}):
            arguments = x, 0, _EACH[0], src, reduce
            want = torchs_answer(row, arguments, keywords)
            assert_close(row.ours(*arguments, **keywords), want, ulp=16, floor=1.0)


@each_opinfo(GATHERS + SCATTERS, with_errors=True)
def test_refuses_what_torch_refuses(row, info):
    def has_an_out_that_we_allow(values, keywords):
        if (out := keywords.get("out")) is None:
            return False
        arrays = [x for x in values if isinstance(x, np.ndarray)]
        return out.itemsize > values[0].itemsize or any(np.shares_memory(out, x) for x in arrays)

    check_errors(row, info, has_an_out_that_we_allow)


@pytest.mark.filterwarnings("ignore:indexing with dtype torch.uint8")
@pytest.mark.parametrize("name", SAMPLES)
def test_own_samples(name):
    for values, keywords in SAMPLES[name]:
        want = torchs_answer(ROWS[name], values, keywords, in_double=False)
        assert_same_bits(ROWS[name].ours(*values, **keywords), want)


@pytest.mark.parametrize("name", CALLS)
def test_layout_changes_nothing(name):
    op, arguments = getattr(fo, name), CALLS[name][0]
    want = op(*arguments)
    swapped = ["byte-swapped"] * (name in ("gather", "embedding", "index_add"))
    for layout in ("fortran", "reversed", "in records", *swapped):
        changed = each_array(LAYOUTS[layout], arguments)
        assert_same_bits(op(*changed), want)
        out = LAYOUTS[layout](np.zeros_like(want))
        assert op(*arguments, out=out) is out
        assert_same_bits(out.astype("f4"), want)
        if name in SCATTERS:
            assert getattr(fo, name + "_")(*changed) is changed[0]
            assert_same_bits(changed[0].astype("f4"), want)
    assert type(op(*each_array(fo.asarray, arguments))) is fo.Array


@pytest.mark.parametrize("name", CALLS)
def test_bad_index_raises_and_writes_nothing(name):
    op, (arguments, position, wraps) = getattr(fo, name), CALLS[name]
    bound = {"take": _X.size}.get(name, 21 if arguments[position] is _EACH else 6)
    out = np.zeros_like(op(*arguments))
    for bad in (bound, -bound - 1 if wraps else -1, 2**63 - 1, -(2**63), 2**62):
        changed = each_array(np.copy, arguments)
        each_array(lambda index, bad=bad: index.put(-1, bad), changed[position])
        calls = [(op, {}), (op, {"out": out}), (getattr(fo, name + "_", op), {})]
        for function, keywords in calls:
            with pytest.raises(IndexError, match=f"{name}: index {bad} .* size {bound}"):
                function(*changed, **keywords)
        assert not out.any()
        assert_same_bits(changed[name == "embedding"], _X)


@pytest.mark.parametrize("name", CALLS)
def test_describes_its_result(name):
    op, arguments = getattr(fo, name), CALLS[name][0]
    want = op(*arguments)
    got = fo.infer(op, *each_array(lambda x: Spec(x.shape, x.dtype), arguments))
    assert got == Spec(want.shape, want.dtype)


def test_only_reading_through_a_mask_needs_data():
    x, mask = Spec((4, 5), "f4"), Spec(4, bool)
    assert fo.infer(fo.index_put, x, [mask], Spec((3, 5), "f4")) == x
    with pytest.raises(DependsOnData):
        fo.infer(fo.index, x, [mask])


@pytest.mark.parametrize("name", ["gather", "scatter_add"])
def test_a_repeated_call_runs_no_python_past_its_wrapper(name):
    op, arguments, entered = getattr(fo, name), CALLS[name][0], []
    out = op(*arguments)
    op(*arguments, out=out)
    sys.setprofile(lambda frame, event, _: event == "call" and entered.append(frame.f_code))
    try:
        op(*arguments)
        op(*arguments, out=out)
    finally:
        sys.setprofile(None)
    assert entered == [op.__code__] * 2


@pytest.mark.parametrize("dtype", ["f4", ">f4"])
def test_a_scatter_in_place_takes_no_copy_of_the_array(dtype):
    """The array is smaller than recycled memory, which tracemalloc might not see."""
    x, index, mask = np.zeros((100, 150), dtype), np.array([3, 3]), np.arange(100) == 3
    rows = np.ones((2, 150), "f4")

    def update():
        fo.index_add_(x, 0, index, rows)
        fo.scatter_add_(x, 0, index[:, None], rows)
        fo.index_put_(x, [mask], rows[0], accumulate=True)

    update()
    tracemalloc.start()
    try:
        update()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < x.nbytes / 2
    assert (x[3, 0], x[3, 1], x.sum()) == (10, 6, 904)


def test_counts_that_the_data_gives_make_few_plans(monkeypatch):
    x, kept = floats(200, 3), []
    monkeypatch.setattr(call_cache, "keep", lambda key, *_: kept.append(key))
    for count in range(129, 161):
        mask, index = np.arange(200) < count, np.arange(200) % count
        assert_same_bits(fo.index(x, [mask]), x[:count])
        assert_same_bits(fo.index_put(x, [mask], 0), np.where(mask[:, None], 0, x))
        table = x + 9
        fo.embedding(index, table, max_norm=1)
        assert (np.linalg.norm(table, axis=1) < 1.001).tolist() == mask.tolist()
    assert len(set(kept)) < 10


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_rows_of_every_dtype_and_length(dtype):
    for cols in (1, 2, 3, 4, 8, 15, 16, 17, 63, 64, 65, 127, 40_001):
        table, index = random(dtype, 5, cols), ints(5, 257 if cols < 200 else 3)
        assert_same_bits(fo.embedding(index, table), table[index])
        rows, want = random(dtype, len(index), cols, seed=2), table.copy()
        want[index] = rows
        assert_same_bits(fo.index_copy(table, 0, index, rows), want)


@pytest.mark.parametrize("shape", [(3, 70_001), (70_001, 4), (301, 517), (37, 2, 19, 131)], ids=str)
def test_large_gathers(shape):
    x = floats(*shape)
    for dim, extent in enumerate(shape):
        each, line = ints(extent, *shape), ints(extent, extent + 5)
        assert_same_bits(fo.gather(x, dim, each), np.take_along_axis(x, each, dim))
        assert_same_bits(fo.index_select(x, dim, line), x.take(line, dim))
    flat = ints(x.size, 99, low=-x.size)
    assert_same_bits(fo.take(x.T, flat), x.T.take(flat))


@pytest.mark.parametrize(
    ("shape", "dim", "count"),
    [
        ((100,), 0, 65_535),
        ((100,), 0, 300_001),
        ((1_100_000,), 0, 140_001),
        ((50, 3), 0, 50_001),
        ((50, 4), 0, 50_001),
        ((3, 50), 1, 50_001),
        ((501, 37), 0, 7001),
        ((5, 3001), 0, 67),
        ((301, 50), 1, 703),
        ((3, 40, 5, 17), 1, 1001),
    ],
    ids=str,
)
def test_large_scatters_on_any_number_of_threads(shape, dim, count):
    sent = (*shape[:dim], count, *shape[dim + 1 :])
    x, src = floats(*shape), floats(*sent, seed=2)
    each, line = ints(shape[dim], *sent), ints(shape[dim], count)
    calls = [
        ("scatter", (x, dim, each, src)),
        ("scatter_add", (x, dim, each, src)),
        ("scatter_reduce", (x, dim, each, src, "amax")),
        ("index_add", (x, dim, line, src)),
    ]
    for name, arguments in calls:
        with thread_count(1):
            first = getattr(fo, name)(*arguments)
        assert_close(first, torchs_answer(ROWS[name], arguments, {}), ulp=16, floor=count**0.5)
        for threads in (2, 7):
            with thread_count(threads):
                assert getattr(fo, name)(*arguments).tobytes() == first.tobytes()
        assert_same_bits(getattr(fo, name)(*each_array(np.asfortranarray, arguments)), first)


@pytest.mark.parametrize("cols", [256, 333])
def test_results_that_bypass_the_cache(cols):
    table, index = floats(7, cols), ints(7, 8200)
    want = table[index]
    assert fo.embedding(index, table).tobytes() == want.tobytes()
    out = LAYOUTS["unaligned"](np.zeros_like(want))
    assert fo.embedding(index, table, out=out).tobytes() == want.tobytes()


def test_the_last_of_repeated_indices_wins_in_any_layout():
    rows, cols, values = ints(3, 40, 1, 5), ints(4, 30, 1), floats(40, 30, 5)
    want = np.zeros((3, 4), "f4")
    for at in np.ndindex(values.shape):
        want[rows[at[0], 0, at[2]], cols[at[1], 0]] = values[at]
    for layout in (np.copy, np.asfortranarray):
        assert_same_bits(fo.index_put(want * 0, [layout(rows), cols], layout(values)), want)


@pytest.mark.parametrize("size", [2, 100_000])
def test_halves_round_once(size):
    x, index = np.full(size, 2048, "f2"), np.ones(1000, "i8")
    fo.index_add_(x, 0, index, np.ones(1000, "f2"), alpha=0.5)
    assert x[1] == 2548
    assert (np.delete(x, 1) == 2048).all()


def test_integer_means_round_down_and_do_not_overflow():
    x, src = np.array([100, -5, 7], "i1"), np.array([100] * 300 + [0], "i1")
    got = fo.scatter_reduce(x, 0, np.array([0] * 300 + [1]), src, "mean")
    assert got.tolist() == [100, -3, 7]


def test_partial_sums_keep_negative_zero_and_extremes_keep_nan():
    index, src = np.zeros(100_000, "i8"), floats(100_000)
    src[70_000] = np.nan
    x = np.array([1, -0.0], "f4")
    for reduce in ("sum", "amax"):
        assert_same_bits(
            fo.scatter_reduce(x, 0, index, src, reduce), np.array([np.nan, -0.0], "f4")
        )


def test_overlap_acts_as_separate_memory():
    order = np.random.default_rng(0).permutation(50)
    x = order.copy()
    assert_same_bits(fo.gather(x, 0, x, out=x), order[order])
    x = order.copy()
    assert_same_bits(fo.scatter_(x, 0, x, x), np.arange(50))
    x = order.copy()
    assert_same_bits(fo.index_add(x, 0, x, x, out=x[::-1]), order + np.arange(50))


@pytest.mark.parametrize("norm_type", [2.0, np.inf])
def test_max_norm_rescales_the_rows_used(norm_type):
    weight, index = floats(9, 4), np.array([[1, 1], [7, 3]])
    weight[3] /= 100
    theirs = to_torch(weight)
    want = torch.nn.functional.embedding(to_torch(index), theirs, None, 1.5, norm_type)
    assert_close(fo.embedding(index, weight, None, 1.5, norm_type), want.numpy())
    assert_close(weight, theirs.numpy())


def test_masks():
    mask = _X > 0
    assert_same_bits(fo.index_put_(_X.copy(), [mask], 2), np.where(mask, 2, _X))
    assert_same_bits(fo.index_put(_X, [mask], -_X[mask]), -abs(_X))
    assert_same_bits(fo.index_put(_X, [mask], 2, accumulate=True), np.where(mask, _X + 2, _X))
    for flag in (np.array(True), np.array(False)):
        assert_same_bits(fo.index(_X, [flag]), _X[flag])
        assert_same_bits(fo.index(_X, [None, flag]), _X[:, flag])
        assert_same_bits(fo.index_put(_X, [flag], 2), np.where(flag, 2, _X))


def test_extreme_shapes():
    deep = np.arange(3.0).reshape((1,) * 63 + (3,))
    zeros = np.zeros(deep.shape, "i8")
    assert fo.scatter_add(deep, -1, zeros, deep).ravel().tolist() == [3, 1, 2]
    vast = np.broadcast_to(np.arange(3.0), (2**40, 3))
    assert fo.take(vast, [-1, 2**41]).tolist() == [2, 2]
    with pytest.raises((ValueError, MemoryError)):
        fo.index_select(vast, 1, np.broadcast_to(0, 2**40))
    with pytest.raises(IndexError, match="size 0"):
        fo.embedding([0], np.zeros((0, 3)))
    with pytest.raises(IndexError, match="index 7"):
        fo.index_select(np.zeros((0, 3)), 1, [7])


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (IndexError, lambda: fo.scatter_reduce(np.zeros(5), 0, [3, -2], np.ones(2), "sum")),
        (IndexError, lambda: fo.index(_X, [[0], [0], [0]])),
        (IndexError, lambda: fo.index(_X, [[0, 1], [0, 1, 2]])),
        (IndexError, lambda: fo.index(_X, [[True]])),
        (TypeError, lambda: fo.index(_X, _LINE)),
        (TypeError, lambda: fo.embedding([0.0], _X)),
        (TypeError, lambda: fo.index_add(_X, 0, [0], _X[:1], alpha=1j)),
        (TypeError, lambda: fo.index_copy(_X, 0, [0], np.zeros((1, 21)))),
        (ValueError, lambda: fo.index_put(_X, [[0]], _X)),
        (ValueError, lambda: fo.embedding([0], _X, padding_idx=6)),
        (ValueError, lambda: fo.scatter(np.zeros(2, "u1"), 0, [0], 300)),
        (ValueError, lambda: fo.scatter_reduce(_X, 1, _EACH, _X, "median")),
    ],
)
def test_bad_arguments(error, call):
    with pytest.raises(error, match=r"^\w+: "):
        call()
