"""Embedding bags."""

import numpy as np
import pytest
import torch
from opinfo import each_opinfo, samples
from support import LAYOUTS, assert_close, assert_same_bits, random, thread_count, to_torch, widened

import fastops as fo
from fastops._kernels.index.bags import CHUNK

INDICES = np.random.default_rng(0).integers(0, 50, 9 * CHUNK)
OFFSETS = np.cumsum([0, 0, 1, 2, CHUNK - 1, CHUNK, CHUNK + 1, 0, 7, 3 * CHUNK])


def torchs(indices, table, **keywords):
    named = {key: to_torch(widened(value)) for key, value in keywords.items()}
    exact = torch.nn.functional.embedding_bag(to_torch(indices), to_torch(widened(table)), **named)
    return exact.numpy().astype(table.dtype)


@each_opinfo(["embedding_bag"])
def test_agrees_with_torch(row, info):
    for _, (table, indices), keywords in samples(row, info):
        got = fo.embedding_bag(indices, table, **keywords)
        keywords.pop("max_norm", None)  # which has changed the table
        assert_close(got, torchs(indices, table, **keywords), ulp=16, floor=4)


@pytest.mark.parametrize(
    ("cols", "mode"),
    [(0, "sum"), (1, "max"), (3, "mean"), (17, "max"), (128, "sum"), (301, "mean")],
)
def test_every_width_and_length(cols, mode):
    table, keywords = random("f4", 50, cols), {"offsets": OFFSETS, "mode": mode, "padding_idx": -2}
    got = fo.embedding_bag(INDICES, table, **keywords)
    if cols:
        assert_close(got, torchs(INDICES, table, **keywords), 16, 100 if mode == "sum" else 1)
    assert got.shape == (len(OFFSETS), cols)
    for threads in 1, 7:
        with thread_count(threads):
            assert_same_bits(fo.embedding_bag(INDICES, table, **keywords), got)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_every_layout(layout):
    arrays = INDICES.reshape(-1, 9), random("f4", 50, 20), random("f4", CHUNK, 9)
    got, want = (
        fo.embedding_bag(indices, table, mode="sum", per_sample_weights=factors)
        for indices, table, factors in (map(layout, arrays), arrays)
    )
    assert_same_bits(got, want)


def test_max_norm_rescales_the_named_rows():
    table = np.array([[3.0, 4.0], [0.3, 0.4], [6.0, 8.0]])
    np.testing.assert_allclose(fo.embedding_bag([[0, 1]], table, max_norm=1), [[0.45, 0.6]])
    np.testing.assert_allclose(table, [[0.6, 0.8], [0.3, 0.4], [6, 8]])


def test_each_call_reads_its_own_last_offset():
    table, options = np.ones((1, 2), np.float32), {"mode": "sum", "include_last_offset": True}
    for end in 5, 2, 3:
        got = fo.embedding_bag(np.zeros(5, np.int64), table, np.array([0, 2, end]), **options)
        assert got[:, 0].tolist() == [2, end - 2]


def test_a_long_bag_keeps_its_accuracy():
    mean = fo.embedding_bag(np.zeros((1, 10**6), np.int32), np.full((1, 1), 0.1, np.float32))
    np.testing.assert_allclose(mean, 0.1, rtol=1e-4)


def test_a_maximum_keeps_nan_from_any_row():
    table = np.array([[1], [np.nan]], np.float32)
    assert np.isnan(fo.embedding_bag([[0, 1], [1, 0]], table, mode="max")).all()


@pytest.mark.parametrize(
    ("indices", "keywords", "error"),
    [
        ([[0, 2]], {}, IndexError),
        ([[0, -1]], {}, IndexError),
        ([[0.0]], {}, TypeError),
        ([0, 1], {}, ValueError),
        ([[0, 1]], {"offsets": [0]}, ValueError),
        ([0, 1], {"offsets": [1]}, ValueError),
        ([0, 1], {"offsets": [0, 2, 1]}, ValueError),
        ([0, 1], {"offsets": [0, 3]}, IndexError),
        ([[0]], {"mode": "min"}, ValueError),
        ([[0]], {"padding_idx": 2}, ValueError),
        ([[0]], {"per_sample_weights": [[1.0]]}, ValueError),
    ],
)
def test_bad_calls_leave_the_table_alone(indices, keywords, error):
    table = np.full((2, 3), 9.0)
    with pytest.raises(error, match=r"^embedding_bag: "):
        fo.embedding_bag(indices, table, max_norm=1, **keywords)
    assert (table == 9).all()
