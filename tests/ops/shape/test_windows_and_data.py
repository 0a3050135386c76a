"""Windows, arrays of powers, and arrays from Python's data."""

import numpy as np
import pytest
import torch
from catalogue import ROWS
from support import assert_close, assert_same_bits, random, thread_count, to_numpy, to_torch

import fastops as fo

WINDOWS = [
    ("bartlett_window", ()),
    ("blackman_window", ()),
    ("hamming_window", ()),
    ("hamming_window", (0.3, 0.6)),
    ("hann_window", ()),
    ("kaiser_window", ()),
    ("kaiser_window", (-2.5,)),
]


@pytest.mark.parametrize(("name", "settings"), WINDOWS)
@pytest.mark.parametrize("periodic", [True, False])
def test_windows(name, settings, periodic):
    row = ROWS[name]
    for length in (0, 1, 2, 3, 4, 99, 400, 100_001):
        want = row.torchs(length, periodic, *settings, dtype=torch.float64).numpy()
        with thread_count(2):
            got = row.ours(length, periodic, *settings, dtype="f8")
        assert_close(got, want, ulp=16, floor=1)
        assert_same_bits(got[int(periodic) :], got[int(periodic) :][::-1])
        assert_same_bits(row.ours(length, periodic, *settings), got.astype("f4"))


def test_windows_are_accurate_at_their_ends():
    assert_close(
        fo.hann_window(10**5)[:9], np.float32(np.sin(np.arange(9) * np.pi / 10**5) ** 2), 1
    )
    assert fo.blackman_window(5, False)[::2].tolist() == [0, 1, 0]
    assert fo.kaiser_window(3, False, 1000.0).tolist() == [0, 1, 0]


def test_logspace():
    assert fo.logspace(0, 14, 15, dtype="i8").tolist() == [10**k for k in range(15)]
    assert fo.logspace(0, 2, 3, -2).tolist() == [1, -2, 4]
    assert_close(fo.logspace(-30, 30, 100_001), np.logspace(-30, 30, 100_001).astype("f4"), ulp=1)


@pytest.mark.parametrize("dtype", ["?", "i1", "f4", "c16"])
@pytest.mark.parametrize("settings", [(), (0,), (1,), (4, True)])
def test_vander(dtype, settings):
    for x in random(dtype, 7)[::-1], random(dtype, 0):
        assert_close(fo.vander(x, *settings), to_numpy(torch.vander(to_torch(x), *settings)), ulp=8)


@pytest.mark.parametrize("name", ["tensor", "as_tensor"])
@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        *[
            (x, None)
            for x in (True, 3, 0.1, 1j, [], [[]], [[1, 2.5]], (True, 2), range(3), [1e300])
        ],
        *[([x, 2.0], None) for x in (np.float64(0.1), np.float16(1), np.int8(1))],
        (np.float64(0.1), None),
        (np.arange(4.0), None),
        (np.arange(4.0), np.dtype("i2")),
        ([0.1], np.dtype("f8")),
        ([1.7, -1.7], np.dtype("i1")),
        ([2**62 + 1, 0.5], np.dtype("i8")),
        ([-1], np.dtype("u1")),
        ([0, 2], np.dtype("?")),
    ],
)
def test_data_gets_torchs_dtype(name, data, dtype):
    want = to_numpy(ROWS[name].torchs(data, dtype=to_torch(dtype)))
    assert_same_bits(ROWS[name].ours(data, dtype=dtype), want)


def test_what_shares_memory():
    x, memory = random("f8", 3, 4), bytearray(10)
    assert fo.as_tensor(x) is fo.as_tensor(x, "f8") is fo.from_numpy(x) is x
    assert not np.shares_memory(fo.tensor(x), x)
    fo.frombuffer(memory, dtype="u1", count=2, offset=3)[:] = 7
    assert list(memory) == [0, 0, 0, 7, 7, 0, 0, 0, 0, 0]
    assert not fo.frombuffer(bytes(8), dtype="f4").flags.writeable


def test_empty_layouts():
    assert fo.empty_strided((2, 3), (1, 5), dtype="i2").strides == (2, 10)
    assert fo.empty_like(random("f4", 3, 4).T, dtype="f8").strides == (8, 32)


@pytest.mark.parametrize(
    ("name", "arguments", "keywords", "error"),
    [
        ("hann_window", (-1,), {}, ValueError),
        ("hann_window", (3,), {"dtype": "i4"}, TypeError),
        ("kaiser_window", (3.0,), {}, TypeError),
        ("tensor", ([[1], [1, 2]],), {}, ValueError),
        ("tensor", ([300], "u1"), {}, ValueError),
        ("tensor", ([np.nan], "i8"), {}, ValueError),
        ("tensor", ([2**63],), {}, ValueError),
        ("tensor", ([1j], "f4"), {}, TypeError),
        ("tensor", ("12",), {}, TypeError),
        ("from_numpy", ([1],), {}, TypeError),
        ("frombuffer", (bytes(7),), {"dtype": "f4"}, ValueError),
        ("frombuffer", (np.array([None]),), {"dtype": "u1"}, TypeError),
        ("empty_strided", ((2,), (-1,)), {}, ValueError),
        ("logspace", (0, 1, -1), {}, ValueError),
        ("vander", (np.ones((2, 2)),), {}, ValueError),
    ],
)
def test_errors_name_the_op(name, arguments, keywords, error):
    with pytest.raises(error, match=f"^{name}: "):
        ROWS[name].ours(*arguments, **keywords)
