"""Pools against torch, through each kernel: along rows, transposed and channels last."""

import numpy as np
import pytest
from catalogue import ROWS
from opinfo import check_errors, each_opinfo, samples, torchs_answer
from support import (
    BFLOAT16,
    LAYOUTS,
    assert_close,
    assert_same_bits,
    random,
    thread_count,
    to_numpy,
    to_torch,
)

import fastops as fo
from fastops._core.registry import OPS

POOLS = [name for name in ROWS if "_pool" in name and "backward" not in name]
POOLS = [name for name in POOLS if not OPS[name].is_random]  # test_draws.py gives those their draws


def backward_sample(shape, output_size, dtype="f4"):
    x = random(dtype, *shape)
    pool = ROWS[f"adaptive_max_pool{len(output_size)}d"].torchs
    indices = to_numpy(pool(to_torch(x), output_size, return_indices=True)[1])
    return (random(dtype, *indices.shape, seed=1), x, indices), {}


SAMPLES = {
    "adaptive_max_pool2d_backward": [
        backward_sample((2, 3, 9, 7), (4, 5)),
        backward_sample((3, 2, 3), (5, 7), "f8"),
        backward_sample((0, 3, 4, 4), (2, 2)),
        backward_sample((5, 21, 33, 31), (9, 20)),
        backward_sample((2, 3, 4, 4), (9, 9), "f2"),
    ],
    "adaptive_max_pool3d_backward": [
        backward_sample((2, 3, 5, 6, 7), (2, 4, 3)),
        backward_sample((3, 2, 3, 4), (3, 3, 5), BFLOAT16),
    ],
}

# (shape, kernel_size, stride, padding, ceil_mode)
WINDOWS = [
    ((2, 19, 23, 37), 3, 2, 1, False),
    ((1, 33, 41, 30), 2, 2, 0, True),
    ((17, 9, 17), (2, 5), 1, (1, 2), False),
    ((3, 17, 7, 7), 3, 2, 1, True),
    ((1, 35, 301, 9), (5, 3), (2, 3), (2, 0), True),
    ((1, 17, 5, 201), 3, 2, 1, False),
    ((1, 1, 40000), 7, 6, 3, True),
    ((2, 17, 2999), 9, 5, 4, False),
    ((1, 18, 6, 9, 35), 3, 2, 1, True),
    ((1, 17, 9, 5, 4), (3, 2, 2), (1, 2, 2), (1, 0, 1), False),
    ((1, 17, 20, 40), (20, 19), (1, 11), 0, False),
]
ADAPTIVE = [
    ((2, 19, 23, 37), (7, 5)),
    ((1, 33, 5, 3), (11, 300)),
    ((17, 12, 36), (None, 18)),
    ((2, 17, 7, 7), (1, 1)),
    ((1, 1023, 5, 13), (1, 1)),
    ((1, 3, 47, 45), (1, 1)),
    ((1, 17, 203, 51), (45, 1)),
    ((1, 18, 7, 9, 11), (3, 1, 4)),
]


def channels_last(x, rank):
    return np.moveaxis(np.moveaxis(x, -rank - 1, -1).copy(), -1, -rank - 1)


def awkward(shape):
    """Many ties, both zeros, and a few NaNs and infinities."""
    values = [-1, -0.0, 0.0, 1, -np.inf, np.inf, np.nan]
    odds = [0.3, 0.2, 0.2, 0.05, 0.23, 0.005, 0.015]
    return np.random.default_rng(0).choice(values, shape, p=odds).astype("f4")


def check(name, x, *values, **keywords):
    """Both memory orders, which the results keep. Maxima are exact."""
    row, rank = ROWS[name], int(name[-2])
    want = torchs_answer(row, [x, *values], keywords, in_double="avg" in name)
    for layout in (x, channels_last(x, rank)):
        got = row.ours(layout, *values, **keywords)
        assert_close(got, want, *((16, 1.0) if "avg" in name else (0,)))
    for result in got if isinstance(got, tuple) else [got]:
        assert np.moveaxis(result, -rank - 1, -1).flags.c_contiguous


@each_opinfo(POOLS)
def test_agrees_with_torch(row, info):
    """`test_dtypes` has the other dtypes: op_db lists thousands of max pools for each."""
    for _, values, keywords in samples(row, info, ["f4"]):
        want = torchs_answer(row, values, keywords, in_double="avg" in row.name)
        assert_close(row.ours(*values, **keywords), want, 16, 1.0)


@each_opinfo(POOLS, with_errors=True)
def test_refuses_what_torch_refuses(row, info):
    check_errors(row, info)


@pytest.mark.parametrize(("shape", "kernel", "stride", "padding", "ceil_mode"), WINDOWS)
def test_sliding_windows(shape, kernel, stride, padding, ceil_mode):
    rank = len(kernel) if isinstance(kernel, tuple) else len(shape) - 2
    window = kernel, stride, padding
    for indices in (False, True):
        check(f"max_pool{rank}d", awkward(shape), *window, 1, ceil_mode, return_indices=indices)
    for count_include_pad in (False, True):
        check(f"avg_pool{rank}d", random("f4", *shape), *window, ceil_mode, count_include_pad)


@pytest.mark.parametrize("padding", [0, 1, (1, 0)])
@pytest.mark.parametrize("shape", [(2, 17, 13, 41), (1, 17, 7, 7)])
def test_dilation(shape, padding):
    check("max_pool2d", awkward(shape), 3, 2, padding, (2, 3), True, return_indices=True)


def test_a_window_of_padding_alone_is_minus_infinity():
    check("max_pool2d", random("f4", 1, 17, 2, 2), 2, 1, 1, 3, return_indices=True)


@pytest.mark.parametrize(("shape", "output_size"), ADAPTIVE)
def test_adaptive_windows(shape, output_size):
    rank = len(output_size)
    check(f"adaptive_avg_pool{rank}d", random("f4", *shape), output_size)
    for indices in (False, True):
        check(f"adaptive_max_pool{rank}d", awkward(shape), output_size, return_indices=indices)


@pytest.mark.parametrize(
    ("dtype", "width"), [("f8", 5), ("f2", 37), (BFLOAT16, 5), ("i8", 37), ("u1", 37)], ids=str
)
def test_dtypes(dtype, width):
    x = random(dtype, 1, 19, 6, width)
    check("max_pool2d", x, 3, 2, 1, return_indices=True)
    if dtype != "u1":
        assert_close(
            fo.avg_pool2d(x, (6, width)),
            torchs_answer(ROWS["avg_pool2d"], [x, (6, width)], {}),
            16,
            1.0,
        )
        check("avg_pool2d", x, 3, 2, 1, divisor_override=-7 if width == 5 else None)


def test_integer_extremes():
    x = np.array([[[2**64 - 1, 2**63, 0, 1]]], np.uint64)
    assert fo.max_pool1d(x, 2).tolist() == [[[2**64 - 1, 1]]]
    lowest = np.full((1, 1, 1), -(2**63))
    assert fo.avg_pool2d(lowest, 1, divisor_override=-1).item() == -(2**63)


def test_long_sums_stay_accurate():
    x = np.full((1, 1, 2_000_001), 0.1, "f4")
    assert_close(fo.adaptive_avg_pool1d(x, 2), x[..., :2], 1)


@pytest.mark.parametrize("size", [7, 60])
def test_layouts_and_threads_give_the_same_bits(size):
    x = random("f4", 3, 35, 50, size)
    want = fo.avg_pool2d(x, 3, 2, 1)
    cropped = channels_last(np.pad(x, 1), 2)[1:-1, 1:-1, 1:-1, 1:-1]
    flipped = channels_last(x[::-1, :, ::-1], 2)[::-1, :, ::-1]
    for layout in [cropped, flipped, *(arrange(x) for arrange in LAYOUTS.values())]:
        assert_same_bits(fo.avg_pool2d(layout, 3, 2, 1), want)
    for count in (1, 2, 7):
        with thread_count(count):
            assert_same_bits(fo.avg_pool2d(x, 3, 2, 1), want)
            assert_same_bits(fo.avg_pool2d(cropped, 3, 2, 1), want)


def test_out_may_overlap_the_input():
    x = random("f4", 2, 19, 23, 37)
    want = fo.avg_pool2d(x, 3, 2, 1)
    out = x[..., :12, :19]
    assert fo.avg_pool2d(x, 3, 2, 1, out=out) is out
    assert_same_bits(out, want)


@pytest.mark.parametrize("name", SAMPLES)
def test_gradients(name):
    for values, _ in SAMPLES[name]:
        want = torchs_answer(ROWS[name], list(values), {})
        for layout in (np.copy, np.asfortranarray):
            assert_close(ROWS[name].ours(*map(layout, values)), want, 4, 1.0)


@pytest.mark.parametrize("index", [-1, 63, 2**62])
def test_a_stray_index_writes_nothing(index):
    (gradients, x, indices), _ = backward_sample((2, 3, 9, 7), (4, 5))
    indices[1, 2, 3, 4], out = index, np.ones_like(x)
    with pytest.raises(IndexError, match=f"backward: index {index} .* 63"):
        fo.adaptive_max_pool2d_backward(gradients, x, indices, out=out)
    assert (out == 1).all()


@pytest.mark.parametrize(
    ("name", "dtype", "values", "error"),
    [
        ("max_pool2d", "?", (2,), TypeError),
        ("avg_pool2d", "c8", (2,), TypeError),
        ("max_pool2d", "f4", (2.0,), TypeError),
        ("max_pool2d", "f4", (5,), ValueError),
        ("max_pool2d", "f4", (2, 2**40), ValueError),
        ("avg_pool2d", "f4", (2, 2, 0, False, True, 0), ValueError),
        ("adaptive_avg_pool2d", "f4", (2**40,), ValueError),
        ("adaptive_max_pool2d", "f4", ((1, 2, 3),), ValueError),
    ],
)
def test_bad_arguments(name, dtype, values, error):
    with pytest.raises(error, match=name):
        ROWS[name].ours(np.ones((1, 2, 4, 4), dtype), *values)


def test_results_follow_the_inputs_type():
    x = fo.asarray(random("f4", 2, 17, 7, 7))
    results = *fo.max_pool2d(x, 3, return_indices=True), fo.adaptive_avg_pool2d(x, 1)
    assert {type(result) for result in results} == {type(x)}


def test_infer():
    x = fo.Spec((10**4,) * 4, np.dtype("f2"))
    values, indices = fo.infer(fo.max_pool2d, x, 2, return_indices=True)
    assert (values.shape, indices.dtype) == ((10**4, 10**4, 5000, 5000), np.int64)
    back = fo.infer(fo.adaptive_max_pool2d_backward, values, x, indices)
    assert (back.shape, back.dtype) == (x.shape, x.dtype)
