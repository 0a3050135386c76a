"""Cross, outer and Kronecker products."""

import numpy as np
import pytest
from catalogue import ROWS
from opinfo import check_errors, check_samples, each_opinfo, torchs_answer
from support import LAYOUTS, assert_close, assert_same_bits, random, thread_count

import fastops as fo

CALLS = {
    "linalg.cross": [(37, 3), (37, 3)],
    "cross": [(3, 37), (3, 1)],
    "outer": [(5,), (37,)],
    "addr": [(5, 37), (5,), (37,)],
    "kron": [(2, 3), (4, 1, 5)],
}


def arguments(name, dtype="f4"):
    return [random(dtype, *shape, seed=seed) for seed, shape in enumerate(CALLS[name])]


@each_opinfo(CALLS)
def test_torchs_samples(row, info):
    check_samples(row, info, floor=16)


@each_opinfo(CALLS, with_errors=True)
def test_torchs_errors(row, info):
    def overlaps(values, keywords):
        return any(np.may_share_memory(keywords.get("out", 0), x) for x in values)

    check_errors(row, info, allowed=overlaps)


@pytest.mark.parametrize("name", CALLS)
def test_layouts_and_out(name):
    op, values = ROWS[name].ours, arguments(name)
    want = op(*values)
    for layout in LAYOUTS.values():
        assert_same_bits(op(*map(layout, values)), want)
        out = layout(np.zeros_like(want))
        assert op(*values, out=out) is out
        np.testing.assert_array_equal(out, want)
    assert type(op(*values[:-1], fo.asarray(values[-1]))) is fo.Array
    with pytest.raises(ValueError, match="shape"):
        op(*values, out=np.zeros((2, *want.shape), "f4"))


@pytest.mark.parametrize("dtype", ["f4", "f8", "u2"])
@pytest.mark.parametrize("count", [0, 1, 15, 16, 17, 8191, 8193, 100_003])
def test_cross_of_every_length(dtype, count):
    a, b = random(dtype, count, 3), random(dtype, count, 3, seed=1)
    for threads, x, y in [(1, a, b), (2, a[:1], b), (7, a, b[:1])]:
        with thread_count(threads):
            assert_same_bits(fo.linalg.cross(x, y), np.cross(x, y))


@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_streamed_cross_at_any_alignment(dtype):
    a = random(dtype, 2**21 // np.dtype(dtype).itemsize + 5, 3)
    b, memory = a[::-1].copy(), np.zeros(a.nbytes + 128, "u1")
    want = fo.linalg.cross(np.asfortranarray(a), b)
    for offset in (0, 1, 4, 8, 16, 44):
        memory[:] = 0
        fo.linalg.cross(a, b, out=np.ndarray(a.shape, dtype, memory, offset))
        assert memory.tobytes() == bytes(offset) + want.tobytes() + bytes(128 - offset)


def test_cross_over_its_input():
    a, b = random("f4", 100, 3), random("f4", 100, 3, seed=1)
    assert not fo.linalg.cross(a, a).any()
    want = np.cross(a, b)
    assert_same_bits(fo.linalg.cross(a, b, out=a), want)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("outer", [random("i4", 3), random("f4", 2)]),
        ("kron", [random("f8"), random("f4", 2)]),
        ("kron", [random("f4"), random("f4")]),
        ("kron", [random("f4", 0, 2), random("f4", 3)]),
        ("kron", [random("f4", *[1] * 39, 2), random("f4", 3, *[1] * 39)]),
        ("addr", [random("f8"), random("f4", 2), random("f4", 3)]),
    ],
)
def test_promotion_and_odd_shapes(name, values):
    if values[0].ndim > 32:  # more than torch can interleave
        want = np.outer(*values[::-1]).reshape(3, *[1] * 38, 2)
    else:
        want = torchs_answer(ROWS[name], values, {})
    assert_close(ROWS[name].ours(*values), want, floor=16)


def test_addr_in_place_ignores_nan_times_zero():
    _, u, v = arguments("addr")
    matrix = np.full((5, 37), np.nan, "f4")
    assert fo.addr_(matrix, u, v, beta=0, alpha=2) is matrix
    assert_same_bits(matrix, 2 * np.outer(u, v))


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (ValueError, lambda m: fo.outer(m, m[0])),
        (ValueError, lambda m: fo.addr(m, m[0, :1], m[0])),
        (TypeError, lambda m: fo.addr(m.astype(int), [1, 2, 3], [1, 2, 3], beta=0.0)),
        (TypeError, lambda m: fo.addr(m, m[0], m[0], alpha=True)),
        (TypeError, lambda m: fo.cross(m, m.astype("f8"))),
        (TypeError, lambda m: fo.cross(m > 0, m > 0)),
        (IndexError, lambda m: fo.cross(m, m, 2)),
    ],
)
def test_refusals(error, call):
    with pytest.raises(error, match=r"outer|addr|cross"):
        call(random("f4", 3, 3))
