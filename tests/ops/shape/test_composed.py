"""The ops that are built on joins, views and copies, and those that list indices."""

import itertools

import numpy as np
import pytest
import torch
from catalogue import ROWS
from opinfo import check_errors, each_opinfo, samples
from support import LAYOUTS, assert_same_bits, random, thread_count, to_numpy, to_torch

import fastops as fo
from fastops._dispatch import call, call_cache

NAMES = """as_strided_scatter atleast_1d atleast_2d atleast_3d block_diag broadcast_shapes
broadcast_tensors cartesian_prod column_stack combinations concat concatenate diag_embed diagflat
diagonal_copy diagonal_scatter dsplit dstack fliplr flipud hsplit hstack meshgrid narrow_copy rot90
row_stack split_with_sizes_copy tensor_split tile unflatten unfold_copy vsplit vstack""".split()
# Each takes the namespace, which is fastops or torch, and an array of shape (6, 38, 70).
COPIES = {
    "block_diag": lambda t, x: t.block_diag(x[0], x[1, 0], x[2, :0], x[3].T),
    "cartesian_prod": lambda t, x: t.cartesian_prod(x[0, 0], x[:, 1, 1], x[2, :, 2]),
    "column_stack": lambda t, x: t.column_stack([x[0], x[1, :, 0]]),
    "combinations": lambda t, x: t.combinations(x[0, :, 0], 3),
    "diag_embed": lambda t, x: t.diag_embed(x[0], -2, 2, 0),
    "diagflat": lambda t, x: t.diagflat(x[:, :9, 0], 3),
    "diagonal_scatter": lambda t, x: t.diagonal_scatter(x, x[:, :, 0], 1, 1, 2),
    "dstack": lambda t, x: t.dstack([x, x[..., 0]]),
    "fliplr": lambda t, x: t.fliplr(x),
    "rot90": lambda t, x: t.rot90(x, -1, (2, 0)),
    "tile": lambda t, x: t.tile(x, (2, 3)),
    "unfold_copy": lambda t, x: t.unfold_copy(x, 1, 5, 2),
    "view_as_complex_copy": lambda t, x: t.view_as_complex_copy(
        x[..., :2] if t is fo else x[..., :2].contiguous()
    ),
}
VIEWS = {
    "atleast_3d": lambda t, x: t.atleast_3d(x[0], x[0, 0]),
    "broadcast_tensors": lambda t, x: t.broadcast_tensors(x[:, :1], x[0]),
    "hsplit": lambda t, x: t.hsplit(x, 2),
    "meshgrid": lambda t, x: t.meshgrid(x[0, 0], x[:, 0, 0], x[0, :, 0], indexing="xy"),
    "tensor_split": lambda t, x: t.tensor_split(x, [30, 10, -1], 2),
    "unflatten": lambda t, x: t.unflatten(x, 1, (-1, 2)),
}
X = random("f4", 6, 38, 70)


def assert_same(got, want):
    if isinstance(want, tuple | list):
        assert len(got) == len(want)
        for pair in zip(got, want, strict=True):
            assert_same(*pair)
    elif isinstance(want, np.ndarray):
        assert_same_bits(got.astype(got.dtype.newbyteorder("=")), want)
    else:
        assert got == want


@pytest.mark.filterwarnings("ignore::UserWarning")  # torch's advice
@each_opinfo(NAMES)
def test_agrees_with_torch(row, info):
    for _, values, keywords in samples(row, info, ["f4", "i8"]):
        assert_same(
            row.ours(*values, **keywords), to_numpy(row.torchs(*to_torch(values), **keywords))
        )


@each_opinfo(NAMES, with_errors=True)
def test_refuses_what_torch_refuses(row, info):
    def overlaps_an_input(values, keywords):
        return "out" in keywords and any(np.shares_memory(keywords["out"], x) for x in values[0])

    check_errors(row, info, overlaps_an_input)


@pytest.mark.parametrize("calls_before_planning", [0, 10**9])
@pytest.mark.parametrize("name", COPIES)
def test_copies_of_any_layout(name, calls_before_planning, monkeypatch):
    monkeypatch.setattr(call, "CALLS_BEFORE_PLANNING", calls_before_planning)
    call_cache._entries.clear()
    want = to_numpy(COPIES[name](torch, to_torch(X)))
    for layout in LAYOUTS.values():
        got = COPIES[name](fo, x := layout(X))
        assert_same(got, want)
        assert not np.may_share_memory(got, x)


@pytest.mark.parametrize("name", VIEWS)
def test_views_of_any_layout(name):
    want = to_numpy(VIEWS[name](torch, to_torch(X)))
    for layout in LAYOUTS.values():
        got = VIEWS[name](fo, x := layout(X))
        assert_same(got, want)
        assert all(np.may_share_memory(view, x) for view in got if view.size)


def test_view_as_real_copy():
    z = random("c8", 5, 7).T
    assert_same(fo.view_as_real_copy(z), np.stack([z.real, z.imag], -1))


def test_as_strided_scatter_counts_from_the_start_of_the_buffer():
    base, src = np.arange(10.0), np.array([-1.0, -2.0])
    assert fo.as_strided_scatter(base[2:6], src, [2], [1]).tolist() == [-1, -2, 4, 5]
    assert fo.as_strided_scatter(base[2:6], src, [2], [4], 3).tolist() == [2, -1, 4, 5]
    assert fo.as_strided_scatter(base[::-3], src, [2], [3], 0).tolist() == [9, 6, -2, -1]
    assert base.tolist() == list(range(10))


@pytest.mark.parametrize("name", ["tril_indices", "triu_indices"])
def test_triangle_indices(name):
    shapes = [*itertools.product([0, 1, 5, 37], repeat=2), (700, 301), (2, 50000), (50000, 2)]
    for (rows, cols), offset in itertools.product(shapes, [-(10**6), -36, -1, 0, 2, 36, 10**6]):
        with thread_count(2):
            got = ROWS[name].ours(rows, cols, offset, dtype="i4")
        assert_same(got, np.array(getattr(np, name)(rows, offset, cols), "i4"))


def test_a_thin_triangle_of_a_vast_matrix():
    assert fo.triu_indices(2**60, 2).tolist() == [[0, 0, 1], [0, 1, 1]]
    assert fo.tril_indices(2**60, 2**60, 1 - 2**60).tolist() == [[2**60 - 1], [0]]


@pytest.mark.parametrize("repeats", [False, True])
def test_combinations_are_those_of_itertools(repeats):
    choose = itertools.combinations_with_replacement if repeats else itertools.combinations
    for n, r in [*itertools.product(range(6), range(1, 7)), (70, 69)][: 36 if repeats else None]:
        got = fo.combinations(np.arange(n), r, repeats)
        assert got.shape[1] == r
        assert list(map(tuple, got.tolist())) == list(choose(range(n), r))
    want = np.array(list(choose(range(60), 3)))  # in several blocks
    for count in (1, 7):
        with thread_count(count):
            np.testing.assert_array_equal(fo.combinations(np.arange(60), 3, repeats), want)


@pytest.mark.parametrize(
    "name", ["numel", "is_complex", "is_floating_point", "is_signed", "is_nonzero"]
)
def test_queries(name):
    for dtype, value in itertools.product(["?", "u1", "i4", "f2", "bfloat16", "c8"], [0, 1]):
        x = fo.full((1, 1), value, dtype=dtype)
        got, want = ROWS[name].ours(x), ROWS[name].torchs(to_torch(x))
        assert (type(got), got) == (type(want), want)


def test_is_same_size():
    assert fo.is_same_size(X, X > 0)
    assert not fo.is_same_size(X, X.T)


@pytest.mark.parametrize(
    ("name", "arguments", "error"),
    [
        ("as_strided_scatter", (X, X[0, 0, :2], [2], [0]), ValueError),
        ("block_diag", (X,), ValueError),
        ("broadcast_shapes", ((2,), (-1,)), ValueError),
        ("cartesian_prod", (X[0, 0], np.arange(3)), TypeError),
        ("combinations", (X[0, 0], 10**9, True), ValueError),
        ("combinations", (np.arange(10**4), 40), ValueError),
        ("diag_embed", (X, 0, 1, -3), ValueError),
        ("hstack", ([X, X[0]],), ValueError),
        ("is_nonzero", (X,), ValueError),
        ("meshgrid", (), ValueError),
        ("narrow_copy", (X, 0, 5, 2), ValueError),
        ("rot90", (X, 1, (0, 3)), IndexError),
        ("tensor_split", (X,), TypeError),
        ("tensor_split", (X, 2**62), MemoryError),
        ("tile", (X, (-1,)), ValueError),
        ("tril_indices", (2**40, 2**40), ValueError),
        ("unflatten", (X, 0, (4, -1)), ValueError),
        ("unfold_copy", (X, 0, 7, 1), ValueError),
    ],
)
def test_errors_name_the_op(name, arguments, error):
    with pytest.raises(error, match=f"^{name}: "):
        ROWS[name].ours(*arguments)


@pytest.mark.parametrize("name", ["tensor_split", "hsplit", "vsplit", "dsplit"])
@pytest.mark.parametrize("keywords", [{"sections": 2}, {"indices": [1, 4]}])
def test_splits_take_torchs_keywords(name, keywords):
    want = [to_numpy(x) for x in getattr(torch, name)(to_torch(X), **keywords)]
    assert_same(getattr(fo, name)(X, **keywords), want)
    with pytest.raises(TypeError, match=f"^{name}: "):
        getattr(fo, name)(X, 2, **keywords)


def test_infer_knows_the_answers_that_need_no_data():
    def function(x):
        return fo.zeros(fo.numel(x)) if fo.is_floating_point(x) else x

    assert fo.infer(function, fo.Spec((3, 4), "f8")) == fo.Spec(12, "f4")
