"""Convolutions against torch. Small integers make sums exact, so most checks are too."""

import tracemalloc
from unittest import mock

import numpy as np
import pytest
import torch
from opinfo import check_errors, check_samples, each_opinfo
from support import (
    BFLOAT16,
    LAYOUTS,
    assert_close,
    assert_same_bits,
    random,
    thread_count,
    to_numpy,
    to_torch,
    widened,
)

import fastops as fo
from fastops._ops.nn import packed_steps

pytestmark = pytest.mark.usefixtures("torch_on_one_thread")

FRONTS = ["conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d"]
SAMPLE_TOLERANCE = {"ulp": 4, "floor": 1000.0}  # the size of the sums' terms, added up


def whole(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(dtype)


def call(input, weight, bias=None, stride=1, padding=0, dilation=1, extra=None, groups=1):
    """The arguments of `convolution`, which is transposed if there is `extra` output padding."""
    settings = (np.ravel(x).tolist() for x in (stride, padding, dilation, extra or 0))
    stride, padding, dilation, output_padding = settings
    return input, weight, bias, stride, padding, dilation, extra is not None, output_padding, groups


def torchs(arguments):
    return to_numpy(torch.convolution(*to_torch(widened(arguments)))).astype(arguments[0].dtype)


def check_exactly(*arguments, **settings):
    arguments = call(*arguments, **settings)
    np.testing.assert_array_equal(fo.convolution(*arguments), torchs(arguments), strict=True)


@each_opinfo(FRONTS)
@pytest.mark.filterwarnings("ignore:Using padding='same':UserWarning")
def test_samples(row, info):
    check_samples(row, info, **SAMPLE_TOLERANCE)


@pytest.mark.parametrize("dtype", ["f2", BFLOAT16, "f4"], ids=str)
def test_the_samples_tolerance_would_show_a_lost_bias(dtype):
    x, weight, bias = random(dtype, 2, 4, 9, 9), random(dtype, 3, 4, 3, 3), np.full(3, 0.25, dtype)
    want = torchs(call(x, weight, bias))
    assert_close(fo.conv2d(x, weight, bias), want, **SAMPLE_TOLERANCE)
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        assert_close(fo.conv2d(x, weight), want, **SAMPLE_TOLERANCE)


@each_opinfo(FRONTS, with_errors=True)
def test_error_inputs(row, info):
    check_errors(row, info)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_random_geometry(rank, transposed):
    rng = np.random.default_rng(rank)
    for seed in range(60):
        groups, channels, filters, batch = map(int, rng.integers([1, 1, 4, 1], [4, 6, 16, 4]))
        if rank == 1 or seed < 2:  # each column of a depthwise filter is a kernel to compile
            filters -= 3
        kernel, stride, dilation = rng.integers(1, 5, (3, rank))
        padding = rng.integers(0, 4, rank)
        size = (kernel - 1) * dilation + rng.integers(1, [700, 50, 12][rank - 1], rank)
        shape, extra = (groups * filters, channels), None
        if transposed:
            shape, extra = (groups * channels, filters), rng.integers(np.maximum(stride, dilation))
            size, extra = size // 2 + 2 * padding + 1, extra.tolist()
        x, w = whole(batch, groups * channels, *size, seed=seed), whole(*shape, *kernel, seed=seed)
        bias = whole(groups * filters) if seed % 2 else None
        check_exactly(x, w, bias, stride, padding, dilation, extra, groups)


@pytest.mark.parametrize(
    ("input", "weight", "settings"),
    [
        ((2, 75, 9, 9), (139, 75, 3, 3), {"padding": 1}),
        ((3, 700, 7, 7), (9, 700, 1, 1), {}),
        ((1, 2, 1500), (7, 2, 1001), {}),
        ((1, 3, 9000), (7, 3, 3), {"dilation": 4000}),
        ((1, 3, 200, 200), (8, 3, 16, 16), {"stride": 16}),
        ((1, 2, 20, 1100), (7, 2, 3, 3), {"stride": (1, 2)}),
        ((300, 3, 2, 2), (7, 3, 2, 2), {"padding": 1}),
        ((3, 131, 70, 70), (131, 1, 3, 3), {"padding": 1, "groups": 131}),
        ((1, 5, 4, 4), (10, 1, 1, 1), {"padding": 90, "stride": 45, "groups": 5}),
        ((1, 260, 4, 4), (260, 40, 4, 4), {"stride": 2, "extra": 1, "groups": 2}),
        ((1, 2, 3), (2, 3, 2), {"stride": 1000, "extra": 999}),
    ],
)
def test_work_is_cut_along_every_axis(input, weight, settings):
    check_exactly(whole(*input), whole(*weight, seed=1), **settings)


@pytest.mark.parametrize("taps", [1, 3])
def test_wide_layers_in_any_layout_and_with_special_values(taps):
    """They take a matrix product and Winograd's method, here on several parts of the batch."""
    x, w = whole(3, 65, 25, 27), whole(67, 65, taps, taps, seed=1)
    with mock.patch.object(packed_steps, "_MOST_BYTES", 800_000):
        check_exactly(x, w, whole(67), 1, taps // 2)
    x, w = random("f4", *x.shape[1:]), random("f4", *w.shape, seed=1)
    want, out = fo.conv2d(x, w), np.empty((1, 67, 26 - taps, 28 - taps), "f4", order="F")
    assert_close(want, fo.conv2d(x.astype("f8"), w.astype("f8")).astype("f4"), ulp=16, floor=400.0)
    for layout in LAYOUTS.values():
        assert_same_bits(fo.conv2d(layout(x), layout(w)), want)
    assert_same_bits(fo.convolution(*call(x[None], w), out=out)[0], want)
    x, w = whole(1, *x.shape), whole(*w.shape, seed=1)
    x[0, 3, 4, 5] = np.inf
    check_exactly(x, w)


def test_depthwise_sizes_around_the_tiles():
    for height, width in [(5, 3), (7, 15), (8, 16), (9, 17), (17, 33), (70, 130), (9, 700)]:
        for taps, stride, dilation in [(3, 1, 1), (3, 2, 1), (5, 2, 3), (7, 1, 1)]:
            x, w = whole(2, 6, height * stride, width), whole(9, 2, taps, 4)
            check_exactly(x, w, whole(9), stride, 3 * dilation, dilation, groups=3)


def test_sizes_around_the_tiles():
    for length in (*range(1, 20), *range(31, 35), *range(47, 51), 63, 64, 65, 127, 128, 129):
        for filters in (1, 5, 6, 7, 8, 9, 13):
            x, w = whole(1, 2, 2, length), whole(filters, 2, 1, 3)
            for stride in (1, 2):
                check_exactly(x, w, whole(filters), stride, 1)


@pytest.mark.parametrize("dtype", ["f2", BFLOAT16, "f4", "f8", "c8", "c16"])
def test_sums_are_accurate(dtype):
    x, w = random(dtype, 1, 200, 9, 20), random(dtype, 9, 200, 3, 3, seed=1)
    exact = np.clongdouble if x.dtype.kind == "c" else np.longdouble  # torch's doubles round too
    windows = np.lib.stride_tricks.sliding_window_view(widened(x).astype(exact), (3, 3), (2, 3))
    want = np.einsum("ncyxij,fcij->nfyx", windows, widened(w).astype(exact))
    want = want.astype(widened(x).dtype).astype(dtype)
    assert_close(fo.conv2d(x, w), want, ulp=16, floor=400.0)  # the size of a typical sum


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u4", "i8"])
def test_integers_wrap(dtype):
    x, w = random(dtype, 2, 3, 150), random(dtype, 8, 3, 4)
    want = torchs(call(x.astype("i8"), w.astype("i8"), stride=2, padding=1))
    assert_same_bits(fo.conv1d(x, w, None, 2, 1), want.astype(dtype))


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(layout):
    x, w, b = random("f4", 2, 18, 5, 37), random("f4", 18, 18, 2, 3), random("f4", 18)
    for op in (fo.conv2d, fo.conv_transpose2d):
        for stride in (1, 2):
            assert_same_bits(op(layout(x), layout(w), layout(b), stride, 1), op(x, w, b, stride, 1))
    x, w = random("f4", 2, 18, 20, 37), random("f4", 18, 1, 3, 3)
    assert_same_bits(fo.conv2d(layout(x), w, groups=18), fo.conv2d(x, w, groups=18))
    x, w = random("f4", 2, 400, 5, 7), random("f4", 8, 400, 1, 1)  # its axes merge in some layouts
    assert_same_bits(fo.conv2d(layout(x), w), fo.conv2d(x, w))


@pytest.mark.parametrize("groups", [1, 20])
def test_channels_last(groups):
    x = random("f4", 2, 9, 37, 20).transpose(0, 3, 1, 2)
    w = random("f4", 20, 20 // groups, 3, 3)
    got, want = (fo.conv2d(each, w, padding=1, groups=groups) for each in (x, x.copy()))
    assert_same_bits(got, want)


@pytest.mark.parametrize("groups", [1, 48])
def test_threads_do_not_change_the_bits(groups):
    x, w = random("f4", 1, 48, 61, 47), random("f4", 48, 48 // groups, 3, 3)
    results = []
    for count in (1, 2, 7):
        with thread_count(count):
            results.append(fo.conv2d(x, w, padding=1, groups=groups).tobytes())
    assert len(set(results)) == 1


@pytest.mark.parametrize("extra", [None, 0])
@pytest.mark.parametrize("special", [np.inf, np.nan])
@pytest.mark.parametrize("operand", [0, 1])
def test_a_special_value_reaches_only_its_own_outputs(operand, special, extra):
    for stride, dilation in [(1, 1), (2, 1), (2, 3), (4, 2)]:
        operands = [whole(1, 2, 9, 21), whole(2, 2, 3, 4)]
        operands[operand][0, 1, 2, -1] = special
        check_exactly(*operands, None, stride, 1, dilation, extra)


def test_empty_batch_and_channels():
    assert fo.conv2d(whole(0, 1, 0, 3), whole(2, 1, 2, 2), padding=2).shape == (0, 2, 3, 6)
    assert fo.conv2d(whole(1, 0, 3, 3), whole(2, 0, 2, 2)).shape == (1, 0, 2, 2)


def test_out_may_be_strided_wider_or_an_input():
    x, w = whole(2, 8, 40), whole(8, 8, 3)
    want = fo.conv1d(x, w, padding=1)
    for out in (np.empty((2, 8, 80), "f4")[..., ::-2], np.empty(x.shape, "f8"), x):
        assert fo.convolution(*call(x, w, padding=1), out=out) is out
        np.testing.assert_array_equal(out, want)


def test_depthwise_out_may_be_strided():
    x, w, out = whole(2, 8, 20, 40), whole(8, 1, 3, 3), np.zeros((2, 8, 20, 80), "f4")
    fo.convolution(*call(x, w, padding=1, groups=8), out=out[..., ::2])
    np.testing.assert_array_equal(out[..., ::2], torchs(call(x, w, padding=1, groups=8)))
    assert not out[..., 1::2].any()


def test_an_array_gives_an_array():
    assert type(fo.conv1d(whole(2, 5), fo.asarray(whole(8, 2, 3)))) is fo.Array


def test_scratch_memory_is_bounded():
    x, w = whole(1, 16, 500, 500), whole(8, 16, 5, 5)
    out = fo.conv2d(x, w)
    with thread_count(2):
        tracemalloc.start()
        fo.convolution(*call(x, w), out=out)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 2 << 20


@pytest.mark.parametrize(
    ("error", "message", "changes"),
    [
        (TypeError, "bool", {"input": whole(1, 2, 5, dtype=bool)}),
        (TypeError, "bias is float64", {"bias": np.ones(4)}),
        (TypeError, "stride must be an integer", {"stride": [1.5]}),
        (TypeError, "padding must be integers", {"padding": "same"}),
        (TypeError, "transposed must be a bool", {"transposed": "no"}),
        (ValueError, "does not fit", {"input": whole(2, 5)}),
        (ValueError, "takes 2 channels", {"input": whole(1, 3, 5)}),
        (ValueError, "too small", {"dilation": [3]}),
        (ValueError, "may be empty", {"input": whole(1, 2, 0), "padding": [4]}),
        (ValueError, "non-empty weight", {"weight": whole(4, 2, 0)}),
        (ValueError, "0 groups", {"groups": 0}),
        (ValueError, "one integer or 1", {"stride": [1, 1]}),
        (ValueError, "stride must be from 1", {"stride": [2**70]}),
        (ValueError, "bias of shape", {"bias": whole(3)}),
        (ValueError, "the output has", {"padding": [1]}),
        (
            ValueError,
            "output_padding",
            {"weight": whole(2, 4, 3), "transposed": True, "output_padding": [1]},
        ),
    ],
)
def test_bad_input_writes_nothing(error, message, changes):
    out = np.zeros((1, 4, 3), np.float32)
    good = {"input": whole(1, 2, 5), "weight": whole(4, 2, 3), "bias": None, "groups": 1}
    good |= {"stride": [1], "padding": [0], "dilation": [1], "output_padding": [0]}
    with pytest.raises(error, match=f"convolution: .*{message}"):
        fo.convolution(**{"transposed": False, **good, **changes}, out=out)
    assert not out.any()
