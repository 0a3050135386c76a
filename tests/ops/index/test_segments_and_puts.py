"""Segment reductions, and the ops that are built on the scatters and searches."""

import itertools

import numpy as np
import pytest
import torch
from opinfo import check_errors, each_opinfo, samples
from support import (
    LAYOUTS,
    assert_close,
    assert_same_bits,
    random,
    thread_count,
    to_numpy,
    to_torch,
)

import fastops as fo

NAMES = "argwhere bucketize index_fill index_reduce put segment_reduce unravel_index".split()
RNG = np.random.default_rng(0)


def torchs(function, *values, **keywords):
    return to_numpy(function(*to_torch(values), **{k: to_torch(x) for k, x in keywords.items()}))


@pytest.mark.filterwarnings("ignore::UserWarning")  # torch's advice
@each_opinfo(NAMES)
def test_agrees_with_torch(row, info):
    for _, values, keywords in samples(row, info, ["f4", "i8"]):
        assert_close(row.ours(*values, **keywords), torchs(row.torchs, *values, **keywords), 8, 10)


@each_opinfo(NAMES, with_errors=True)
def test_refuses_what_torch_refuses(row, info):
    check_errors(row, info)


@pytest.mark.parametrize("reduce", ["sum", "mean", "prod", "max", "min"])
@pytest.mark.parametrize("shape", [(3, 30000), (2, 2000, 37)])
def test_long_and_empty_segments(reduce, shape):
    x = 1 + random("f4", *shape) / 1000
    x.flat[::9001] = np.nan
    offsets = np.sort(RNG.integers(0, shape[1] + 1, (shape[0], 700)))
    offsets[:, 1] = offsets[:, 0]
    want = torchs(torch.segment_reduce, x.astype("f8"), reduce, offsets=offsets, axis=1)
    got = fo.segment_reduce(x, reduce, offsets=offsets, axis=1)
    assert_close(got, want.astype("f4"), ulp=1)
    with thread_count(2):
        assert_same_bits(fo.segment_reduce(x.copy("F"), reduce, offsets=offsets, axis=1), got)


def test_segments_of_halves_and_of_nothing():
    assert fo.segment_reduce(np.ones(4096, "f2"), "sum", lengths=[4096]).tolist() == [4096]
    assert fo.segment_reduce(np.ones(0, "f4"), "prod", lengths=[0, 0]).tolist() == [1, 1]
    assert fo.segment_reduce(np.ones((3, 2), "f4"), "sum", offsets=[1]).shape == (0, 2)


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"lengths": [2, 2]},
        {"lengths": [3, 3], "unsafe": True},
        {"lengths": [6, -1], "unsafe": True},
        {"lengths": [2**63 - 1, 2**63 - 1, 7]},
        {"lengths": [[5]]},
        {"offsets": [0, 6]},
        {"offsets": [-1, 2]},
        {"offsets": [3, 2]},
    ],
)
def test_bad_segments_write_nothing(keywords):
    out = np.zeros(len(keywords.get("lengths", [0])), "f4")
    with pytest.raises(ValueError, match=r"^segment_reduce: "):
        fo.segment_reduce(np.ones(5, "f4"), "sum", **keywords, out=out)
    assert not out.any()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_put_and_index_fill_in_place(layout):
    x = random("f4", 30, 1, 50)
    for count, accumulate in itertools.product([7, 1200], [False, True]):
        index, source = RNG.permutation(1500)[:count] - 750, random("f4", count)
        target = LAYOUTS[layout](x.copy())
        if not target.flags.writeable:
            target = target.copy()
        assert fo.put_(target, index, source, accumulate) is target
        np.testing.assert_array_equal(target, torchs(torch.put, x, index, source, accumulate))
    want = target.copy()
    want[..., [-1, 3]] = 2
    np.testing.assert_array_equal(fo.index_fill_(target, 2, [-1, 3], 2), want)


def test_a_bad_index_writes_nothing():
    x = np.zeros((20, 20), "f4")
    for write in (
        lambda: fo.put_(x, [0, 400], np.ones(2, "f4")),
        lambda: fo.put_(x, np.arange(401), np.ones(401, "f4")),
        lambda: fo.index_fill_(x, 0, [0, -21], 1),
        lambda: fo.index_reduce_(x, 0, [0, 20], np.ones((2, 20), "f4"), "amax"),
    ):
        with pytest.raises(IndexError, match="out of range"):
            write()
        assert not x.any()


def test_unravel_index():
    shape = (2**20 + 1, 3, 2**40 - 1)
    index = RNG.integers(0, np.prod(shape), 50000)
    assert_close(fo.unravel_index(index, shape), np.unravel_index(index, shape))
    for outside in -1, 6:
        with pytest.raises(IndexError, match=r"^unravel_index: "):
            fo.unravel_index([outside], (2, 3))
