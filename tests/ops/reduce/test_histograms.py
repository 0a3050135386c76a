"""histc and bincount."""

import numpy as np
import opinfo
import pytest
import torch
from support import assert_close, assert_same_bits, random, thread_count, to_numpy, to_torch

import fastops as fo
from fastops._core import dtypes as dt
from fastops._kernels.search.histogram import BLOCK, PIECE

SIZES = [1, 63, 64, 65, PIECE, PIECE + 1, BLOCK - 1, BLOCK, 2 * BLOCK, 9 * BLOCK + 3]


def torchs_histc(x, *arguments):
    return to_numpy(torch.histc(to_torch(x), *arguments))


@opinfo.each_opinfo(["histc", "bincount"])
def test_agrees_with_torchs_samples(row, info):
    for dtype, values, keywords in opinfo.samples(row, info):
        want = opinfo.torchs_answer(row, values, keywords, in_double=dtype in dt.HALF)
        assert_close(row.ours(*values, **keywords), want)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("bins", "low", "high"), [(100, 0.1, 2.7), (7, -1e-3, 3e5), (3000, -5, 5)])
def test_histc_has_torchs_edges(dtype, bins, low, high):
    edges = np.linspace(low, high, bins + 1).astype(dtype)
    x = np.concatenate([edges, *(np.nextafter(edges, to) for to in (np.inf, -np.inf))])
    assert_same_bits(fo.histc(x, bins), torchs_histc(x, bins))
    x[1:4] = np.nan, np.inf, -np.inf
    assert_same_bits(fo.histc(x, bins, low, high), torchs_histc(x, bins, low, high))


@pytest.mark.parametrize("bins", [1, 64, 1024, 1025, 100_000])
def test_every_size(bins):
    for size in SIZES:
        x = random("f4", size)
        assert_same_bits(fo.histc(x, bins, -4, 5), torchs_histc(x, bins, -4, 5))
        indices = np.random.default_rng(size).integers(0, bins, size)
        assert_same_bits(fo.bincount(indices), np.bincount(indices))
        assert_close(fo.bincount(indices, x), np.bincount(indices, x).astype("f4"), ulp=1)


def test_every_layout():
    x = random("f4", 20, 30, 300)
    views = x.T, x[::-1, ::2], x[..., :3], x[..., ::2], x[..., :200], x[0, 0, 0, ...], x[:0]
    for view in (*views, np.broadcast_to(x[0, :, :1], (99, 30, 40))):
        assert_same_bits(fo.histc(view, 17), torchs_histc(view, 17))
    assert_same_bits(fo.histc(x.astype(">f4"), 17), torchs_histc(x, 17))
    indices, weights = random("u8", 9000)[::-3], random("i2", 6000)[::2]
    assert_same_bits(
        fo.bincount(indices, weights, 200), np.bincount(indices.astype(int), weights, 200)
    )


def test_histc_of_degenerate_and_vast_ranges():
    for value in (0, 1, 1e20):
        assert fo.histc(np.full(2, value, "f4"), 4).tolist() == [0, 0, 2, 0]
    assert fo.histc(np.array([1, 2], "f4"), 2, 1, 1 + 1e-12).tolist() == [1, 0]
    for dtype in ("f2", "f4", "f8"):
        x = np.array([-1, -0.9, -0.1, 0.1, 1], dtype) * np.finfo(dtype).max
        assert fo.histc(x, 4).tolist() == [2, 1, 1, 1]


def test_counts_do_not_stall_in_floats():
    assert fo.histc(np.ones(5000, "f2"), 2, 0, 1).tolist() == [0, 5000]
    ones = np.broadcast_to(np.float32(1), (1 << 24) + 2)
    assert fo.histc(ones, 1 << 20, 0, 1)[-1] == ones.size


def test_weighted_sums_have_the_same_bits_on_any_number_of_threads():
    indices, weights = random("u1", 20 * BLOCK), random("f8", 20 * BLOCK)
    with thread_count(1):
        want = fo.bincount(indices, weights)
    for count in (2, 7):
        with thread_count(count):
            assert_same_bits(fo.bincount(indices, weights), want)


def test_out_and_arrays():
    x = np.array([0, 1, 1], "f4")
    assert fo.histc(x, 3, out=x) is x
    assert x.tolist() == [1, 0, 2]
    assert type(fo.histc(fo.asarray(x))) is type(fo.bincount([1, 1, 2], fo.asarray(x))) is fo.Array


@pytest.mark.parametrize(
    ("name", "arguments", "error"),
    [
        ("histc", ([1, 2],), TypeError),
        ("histc", ([1.0], 2.5), TypeError),
        ("histc", ([1.0], 0), ValueError),
        ("histc", ([1.0], 4, 2, 1), ValueError),
        ("histc", ([1.0], 4, 0, np.inf), ValueError),
        ("histc", ([1.0], 4, 0, 10**400), ValueError),
        ("histc", (np.ones(1, "f4"), 4, 0, 1e300), ValueError),
        ("histc", ([1.0, np.nan],), ValueError),
        ("histc", ([1.0], 2**45), MemoryError),
        ("histc", ([1.0], 10**400), MemoryError),
        ("bincount", ([1.0],), TypeError),
        ("bincount", ([1], [1j]), TypeError),
        ("bincount", ([[1]],), ValueError),
        ("bincount", ([1, -1],), ValueError),
        ("bincount", ([1], [1.0, 2.0]), ValueError),
        ("bincount", ([1], None, -1), ValueError),
        ("bincount", ([2**63 - 1],), MemoryError),
        ("bincount", (np.array([2**64 - 1], "u8"),), MemoryError),
        ("bincount", ([1], None, 2**45), MemoryError),
    ],
)
def test_errors_name_the_op(name, arguments, error):
    with pytest.raises(error, match=name):
        getattr(fo, name)(*arguments)
