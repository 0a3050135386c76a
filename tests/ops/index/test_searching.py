"""Membership, binary search, and sparse and one-hot indices."""

import itertools

import numpy as np
import pytest
import torch
from catalogue import ROWS
from opinfo import check_samples, each_opinfo, samples, torchs_answer
from support import (
    BFLOAT16,
    LAYOUTS,
    assert_same_bits,
    random,
    special_values,
    thread_count,
    widened,
)

import fastops as fo
from fastops._kernels.search import bisection, membership

_CROW, _COL = np.array([0, 2, 2, 5]), np.array([0, 3, 1, 2, 3])
SAMPLES = {
    "convert_indices_from_coo_to_csr": [
        ((np.array([0, 0, 2, 2, 2]), 4), {}),
        ((np.array([1, 3], np.int32), 4), {"out_int32": True}),
        ((np.zeros(0, np.int64), 3), {}),
    ],
    "convert_indices_from_csr_to_coo": [
        ((_CROW, _COL), {}),
        ((_CROW, _COL), {"out_int32": True, "transpose": True}),
        ((np.array([0, 0]), _COL[:0]), {}),
        ((np.tile(_CROW, (2, 3, 1)), np.tile(_COL, (2, 3, 1))), {}),
    ],
}


@each_opinfo(["isin", "one_hot"])
def test_agrees_with_torch(row, info):
    check_samples(row, info, in_double=False)


@each_opinfo(["searchsorted"])
def test_searchsorted_agrees_with_torch(row, info):
    """Options in every combination for one dtype, since each combination is a kernel."""
    for dtype, values, keywords in samples(row, info):
        plain = not any(keywords.get(x) for x in ("out_int32", "right", "side"))
        if dtype == np.float32 or (plain and values[0].ndim == 1 and "sorter" not in keywords):
            want = torchs_answer(row, values, keywords, in_double=False)
            assert_same_bits(row.ours(*values, **keywords), want)


@pytest.mark.parametrize("name", SAMPLES)
def test_own_samples_agree_with_torch(name):
    for values, keywords in SAMPLES[name]:
        want = torchs_answer(ROWS[name], values, keywords)
        assert_same_bits(ROWS[name].ours(*values, **keywords), want)


@pytest.mark.parametrize("dtype", ["i4", "i8", "u8"])
@pytest.mark.parametrize("spacing", [1, 3, 1 << 14, 1000003, 1 << 44, -1])
def test_isin_on_patterned_keys(dtype, spacing):
    keys = (np.random.default_rng(0).permutation(3 * membership.BLOCK + 7) * spacing).astype(dtype)
    for count, threads in zip([0, 1, 16, 17, 513, 16384, 20001], itertools.cycle([1, 2, 7])):
        members = keys[::-1][:count]
        with thread_count(threads):
            assert_same_bits(fo.isin(keys, members), np.isin(keys, members))
            twice = np.tile(members, 2)
            assert_same_bits(fo.isin(keys, twice, invert=True), ~np.isin(keys, members))


@pytest.mark.parametrize(
    ("dtype", "spacing", "span"),
    [("i8", 1, 9000), ("i8", 9, 300_000), ("i8", 2**40, 300_000), ("f4", 1, 300_000)],
    ids=["repeated flags", "many flags", "wide buckets", "narrow buckets"],
)
def test_threads_share_the_table_of_isin(dtype, spacing, span):
    chosen = np.random.default_rng(0).integers(5, span, membership.SHARED_BYTES // 8 + 7) | 1
    keys, want = (np.arange(span + 5) * spacing).astype(dtype), np.zeros(span + 5, bool)
    chosen[-2:] = 2, span + 2  # the last block has both ends of the range
    want[chosen] = True
    for threads in (membership.FEWEST_BUILDERS - 1, membership.FEWEST_BUILDERS):
        with thread_count(threads):
            assert_same_bits(fo.isin(keys, keys[chosen]), want)
            few = chosen[: 2 * membership.SHARE - 1]  # too few to share
            assert_same_bits(fo.isin(keys, keys[few]), np.bincount(few, minlength=keys.size) > 0)


@pytest.mark.parametrize("dtype", ["i1", "u2", "i8", "u8", BFLOAT16, "f4", "f8"], ids=str)
def test_isin_is_equality(dtype):
    values = special_values(dtype)
    for members in values[:3], values[-2:], np.tile(values[::2], 9), np.tile(values[1::2], 9):
        assert_same_bits(fo.isin(values, members), (values[:, None] == members).any(1))


def test_scalars_compare_by_value():
    small = np.array([0, 44, 255], np.uint8)
    assert not fo.isin(small, 300).any()
    assert not fo.isin(np.array(-1), small)
    assert fo.isin(44, small)
    assert [fo.searchsorted(small, value) for value in (-1, 300, 44.5)] == [0, 3, 2]
    assert fo.isin(np.array([2**64 - 1], np.uint64), 2**64 - 1).all()


@pytest.mark.parametrize("side", ["left", "right"])
def test_searchsorted_at_every_length(side):
    for length in [*range(10), 63, 64, 65, 5001]:
        sequence = np.sort(np.round(random("f4", length)))
        for count in 1, 257, 2 * bisection.BLOCK + 1:
            values = np.round(random("f4", count, seed=1))
            want = np.searchsorted(sequence, values, side)
            assert_same_bits(fo.searchsorted(sequence, values, side=side), want)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("dtype", ["f2", "f4", "u8"])
def test_searchsorted_orders_as_sort_does(dtype, side):
    values = special_values(dtype)
    sequence = np.sort(np.concatenate([values, np.repeat(values[:1], 40)]))
    want = np.searchsorted(widened(sequence), widened(values), side)
    assert_same_bits(fo.searchsorted(sequence, values, side=side), want)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_every_layout(layout):
    rows, values = random("f4", 700, 9), random("f4", 700, 7, seed=1)
    want = (rows[:, None] < values[..., None]).sum(-1)
    assert_same_bits(fo.searchsorted(layout(np.sort(rows)), layout(values)), want)
    assert_same_bits(fo.searchsorted(layout(rows), values, sorter=layout(rows.argsort())), want)
    assert_same_bits(fo.isin(layout(rows), layout(rows[::3])), np.isin(rows, rows[::3]))
    assert_same_bits(fo.one_hot(layout(want), 10), np.eye(10, dtype=np.int64)[want])


@pytest.mark.parametrize(("rows", "entries"), [(1, 9), (9000, 50), (3, 70000), (9001, 90001)])
def test_sparse_indices_go_both_ways(rows, entries):
    coo = np.sort(np.random.default_rng(0).integers(0, rows, entries))
    csr = fo.convert_indices_from_coo_to_csr(coo, rows)
    assert_same_bits(csr, np.searchsorted(coo, np.arange(rows + 1)))
    assert_same_bits(fo.convert_indices_from_csr_to_coo(csr, coo[::-1]), np.stack([coo, coo[::-1]]))


@pytest.mark.parametrize("classes", [1, 3, 4097, 10001])
def test_one_hot_across_blocks(classes):
    labels = np.random.default_rng(0).integers(0, classes, 3 + 30000 // classes)
    want = torch.nn.functional.one_hot(torch.from_numpy(labels), classes).numpy()
    assert_same_bits(fo.one_hot(labels, classes), want)


@pytest.mark.parametrize(
    ("name", "values", "keywords", "error"),
    [
        ("isin", ([True], [1]), {}, TypeError),
        ("isin", ([1j], [1]), {}, TypeError),
        ("searchsorted", ([1, 2], [1]), {"sorter": [0, 2]}, IndexError),
        ("searchsorted", ([1, 2], [1]), {"side": "left", "right": True}, ValueError),
        ("searchsorted", ([[1, 2]], 1), {}, ValueError),
        ("one_hot", ([0, 3], 3), {}, IndexError),
        ("one_hot", ([-1],), {}, IndexError),
        ("one_hot", ([1], 2**62), {}, ValueError),
        ("one_hot", ([1.0],), {}, TypeError),
        ("convert_indices_from_coo_to_csr", ([0, 3], 3), {}, IndexError),
        ("convert_indices_from_coo_to_csr", ([-1] * 64 + [0], 3), {}, IndexError),
        ("convert_indices_from_coo_to_csr", ([2, 1], 3), {}, ValueError),
        ("convert_indices_from_csr_to_coo", ([0, 2**40, 2], [0, 1]), {}, ValueError),
        ("convert_indices_from_csr_to_coo", ([0, -9, 2], [0, 1]), {}, ValueError),
        ("convert_indices_from_csr_to_coo", ([0, 1], [0, 1]), {}, ValueError),
    ],
)
def test_bad_calls(name, values, keywords, error):
    with pytest.raises(error, match=f"^{name}: "):
        getattr(fo, name)(*values, **keywords)


def test_descriptions():
    x = fo.Spec(2**40, np.int64)
    assert fo.infer(fo.isin, x, x).shape == x.shape
    assert fo.infer(fo.searchsorted, x, x, sorter=x) == x
    assert fo.infer(fo.one_hot, x, 3).shape == (2**40, 3)
    assert fo.infer(fo.convert_indices_from_coo_to_csr, x, 2**41).shape == (2**41 + 1,)
    assert fo.infer(fo.convert_indices_from_csr_to_coo, x, x).shape == (2, 2**40)
