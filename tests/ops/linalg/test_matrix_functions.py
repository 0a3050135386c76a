"""Powers and condition numbers of matrices."""

import math

import numpy as np
import pytest
from opinfo import check_samples, each_opinfo
from support import LAYOUTS, assert_close, random

import fastops as fo

ORDERS = [None, "fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf]


@each_opinfo(["linalg.matrix_power", "matrix_power", "linalg.cond"])
def test_torchs_samples(row, info):
    check_samples(row, info, ulp=64)


@pytest.mark.parametrize("n", [0, 1, 2, 7, 12])
def test_powers_are_new_arrays(n):
    a = random("i8", 2, 3, 3)
    for layout in LAYOUTS.values():
        result = fo.matrix_power(x := layout(a), n)
        assert_close(result, np.linalg.matrix_power(a, n))
        assert not np.may_share_memory(result, x)
    assert fo.matrix_power(a, n, out=a) is a
    assert_close(a, result)


def test_half_powers_round_once():
    a = random("f2", 4, 4) / np.float16(4)
    assert_close(fo.matrix_power(a, 9), np.linalg.matrix_power(a.astype("f8"), 9).astype("f2"))


@pytest.mark.parametrize("p", ORDERS)
@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_cond(p, dtype):
    a = random(dtype, 3, 4, 4) + 12 * np.eye(4, dtype=dtype)
    want = np.linalg.cond(a.astype("c16"), p).real.astype(a.real.dtype)
    assert_close(fo.linalg.cond(a, p), want, 32)
    assert_close(fo.linalg.cond(fo.asarray(a[0]), p), fo.asarray(want[0, ...]), 32)
    assert_close(fo.linalg.cond(a[:, :0, :0], p), np.zeros_like(want))


@pytest.mark.parametrize("p", ORDERS)
@pytest.mark.parametrize("dtype", ["f4", "f8", "c8"])
@pytest.mark.parametrize("copies", [1, 32])
def test_cond_at_the_ends_of_the_range(p, dtype, copies):
    info = np.finfo(dtype)
    a = np.array([[7, 6], [-5, 7]]) * (1 + 1j if dtype == "c8" else 1)
    scales = np.tile([2.0 ** (info.maxexp - 3), 1, float(info.smallest_subnormal)], copies)
    batch = (a * scales[:, None, None]).astype(dtype)
    want = np.full(len(batch), np.linalg.cond(a, p).real, info.dtype)
    assert_close(fo.linalg.cond(batch, p), want, 8)
    assert_close(fo.linalg.cond(batch[0], p), want[0, ...], 8)


@pytest.mark.parametrize("p", [None, "fro", "nuc", 1, -math.inf])
def test_singular_matrices_have_infinite_condition(p):
    a = np.array([np.eye(2), [[1, 0], [2, 0]]], "f4")
    assert fo.linalg.cond(a, p).tolist() == [fo.linalg.cond(a[0], p), math.inf]
    assert fo.linalg.cond(a[1], p) == fo.linalg.cond(a[1] * 0, p) == math.inf


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (ValueError, lambda m: fo.matrix_power(m[:2], 2)),
        (TypeError, lambda m: fo.matrix_power(m, 2.0)),
        (TypeError, lambda m: fo.matrix_power(m.astype(int), -1)),
        (np.linalg.LinAlgError, lambda m: fo.matrix_power(m * 0, -1)),
        (ValueError, lambda m: fo.linalg.cond(m, 3)),
        (ValueError, lambda m: fo.linalg.cond(m[:2], 1)),
    ],
)
def test_refusals(error, call):
    with pytest.raises(error, match=r"matrix_power|cond"):
        call(random("f4", 3, 3))
