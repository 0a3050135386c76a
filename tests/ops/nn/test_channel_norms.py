"""batch_norm and group_norm against torch, through the fused kernels and through tables."""

import tracemalloc

import numpy as np
import pytest
import torch
from catalogue import ROWS
from opinfo import check_errors, check_samples, each_opinfo, torchs_answer
from support import (
    assert_close,
    assert_same_bits,
    random,
    thread_count,
    to_torch,
    unaligned_and_swapped,
    widened,
)

import fastops as fo
from fastops._kernels.nn.channel_tables import TABLE
from fastops._ops.nn.channel_norms import LARGE_SET, SHORT_LINE

WITH_SAMPLES = ["batch_norm", "group_norm", "native_group_norm"]
NO_TRAINING = "native_batch_norm_legit_no_training"


@each_opinfo(WITH_SAMPLES)
def test_samples(row, info):
    check_samples(row, info, floor=4)


@each_opinfo(WITH_SAMPLES, with_errors=True)
def test_error_inputs(row, info):
    check_errors(row, info)


LAYOUTS = {
    "dense": lambda x: x,
    "channels last": lambda x: np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1),
    "fortran": np.asfortranarray,
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    "swapped": unaligned_and_swapped,
}
SHAPES = [  # with a number of groups
    ((3, 6), 2),
    ((70, 48), 3),
    ((5, 30, 3), 5),
    ((9, 64, 2, 2), 32),
    ((3, 20, 1, 7, 7), 4),
    ((4, 24, SHORT_LINE - 1), 1),
    ((4, 24, SHORT_LINE), 24),
    ((2, 320, 37), 32),
    ((2, 2, 2051), 1),
]


def parameters(x, dtype=None):
    """The running mean and variance, the weight and the bias."""
    return [abs(random(dtype or x.dtype, x.shape[1], seed=seed)) for seed in range(1, 5)]


def check_batch(x, arranged, training, channels=None, ulp=4):
    channels = channels or parameters(x)
    theirs = to_torch(widened(channels))
    want = torch.nn.functional.batch_norm(to_torch(widened(x)), *theirs, training, 0.3)
    got = fo.batch_norm(arranged(x), *channels, training, 0.3)
    assert_close(got, want.numpy().astype(x.dtype), ulp, floor=8)
    for running, moved in zip(channels[:2], theirs, strict=False):
        assert_close(running, moved.numpy().astype(running.dtype), ulp, floor=1)


def check_groups(x, arranged, groups, dtype=None, ulp=4):
    values = [*parameters(x, dtype)[2:], *x.shape[:2], x[0, 0].size, groups, 1e-5]
    want = torchs_answer(ROWS["native_group_norm"], [x, *values], {})
    assert_close(fo.native_group_norm(arranged(x), *values), want, ulp, floor=8)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout):
    for shape, groups in SHAPES:
        x = random(np.float32, *shape)
        check_batch(x, LAYOUTS[layout], training=False)
        check_batch(x, LAYOUTS[layout], training=True)
        check_groups(x, LAYOUTS[layout], groups)


@pytest.mark.parametrize("layout", ["dense", "channels last"])
def test_halves_with_float32_parameters(layout):
    x = random(fo.bfloat16, 3, 32, 41)
    check_batch(x, LAYOUTS[layout], True, parameters(x, np.float32))
    check_groups(x, LAYOUTS[layout], 4, np.float32)


@pytest.mark.parametrize(
    ("shape", "groups"),
    [
        ((1, 2, LARGE_SET + 1), 2),
        ((3, TABLE + 5), 1),
        ((TABLE + 5, 4), 1),
        ((1, 4 * TABLE + 4), TABLE + 1),
    ],
)
def test_large_sets_and_tables(shape, groups):
    x = random(np.float32, *shape)
    check_batch(x, LAYOUTS["dense"], training=x[:, 0].size > 1)
    check_groups(x, LAYOUTS["dense"], groups)


@pytest.mark.parametrize("layout", ["dense", "channels last", "reversed"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float64, 2e-11)])
def test_a_mean_far_above_the_spread(layout, dtype, tolerance):
    x = random(dtype, 4, 32, 500) + dtype(3e4)
    near_zero, x = x.astype(np.float64) - 3e4, LAYOUTS[layout](x)

    def standardised(values, axes):
        deviation = np.sqrt(values.var(axes, keepdims=True) + 1e-5)
        return ((values - values.mean(axes, keepdims=True)) / deviation).reshape(x.shape)

    got = fo.batch_norm(x, None, None, training=True)
    assert abs(got - standardised(near_zero, (0, 2))).max() < tolerance
    got = fo.group_norm(x, 8)
    assert abs(got - standardised(near_zero.reshape(4, 8, -1), 2)).max() < tolerance


@pytest.mark.parametrize("layout", ["dense", "channels last", "reversed"])
@pytest.mark.parametrize("scale", [2.0**520, 2.0**990, 2.0**-600])
def test_float64_squares_may_be_out_of_range(layout, scale):
    x = random(np.float64, 4, 32, 50)
    scaled = LAYOUTS[layout](x * scale)
    assert_close(fo.group_norm(scaled, 8, eps=0), fo.group_norm(x, 8, eps=0), 8, floor=1)
    if scale > 1:
        want = fo.batch_norm(x, None, None, training=True, eps=1e-300)
        assert_close(fo.batch_norm(scaled, None, None, training=True), want, 8, floor=1)


@pytest.mark.parametrize("layout", ["dense", "channels last", "reversed"])
def test_special_values_stay_in_their_group(layout):
    x = random(np.float32, 2, 16, 35)
    x[0, 0, 0], x[0, 7, -1], x[1, :4], x[1, 4:8] = np.inf, np.nan, 7, x[1, 4:8] * 1e30
    got = fo.group_norm(LAYOUTS[layout](x), 4)
    assert np.isnan(got[0, :8]).all()
    assert_close(got, torchs_answer(ROWS["group_norm"], [x, 4], {}), floor=1)


@pytest.mark.parametrize("layout", ["dense", "channels last", "reversed"])
def test_threads_change_no_bits_and_the_order_is_kept(layout):
    x, results = LAYOUTS[layout](random(np.float32, 9, 48, 31, 31)), []
    for count in (1, 2, 7):
        with thread_count(count):
            channels = parameters(x)
            results.append([fo.batch_norm(x, *channels, True), fo.group_norm(x, 6), *channels])
        for pair in zip(results[0], results[-1], strict=True):
            assert_same_bits(*pair)
    assert results[0][0].strides == results[0][1].strides == tuple(map(abs, x.strides))


def test_tables_stay_small():
    x = np.ones((2_000_000, 2), np.float32)
    fo.group_norm(x[:TABLE], 1)
    tracemalloc.start()
    fo.group_norm(x, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes + (16 << 20)


def test_64_dimensions_and_arrays():
    x = random(np.float32, 2, 4, 5)
    tall = fo.asarray(x[::-1].reshape(x.shape + (1,) * 61))
    for norm in (
        lambda x: fo.group_norm(x, 2),
        lambda x: fo.batch_norm(x, None, None, training=True),
    ):
        assert type(norm(tall)) is fo.Array
        assert_close(np.asarray(norm(tall)).reshape(x.shape), norm(x)[::-1], floor=1)


def test_the_native_form_without_training():
    x = random(np.float32, 3, 5, 40)
    mean, variance, weight, bias = parameters(x)
    values = [x, weight, bias, mean, variance, 0.1, 1e-3]
    want = torchs_answer(ROWS[NO_TRAINING], values, {})
    assert_close(ROWS[NO_TRAINING].ours(*values), want, floor=8)
    out = x, np.empty(0, np.float32), np.empty(0, np.float32)
    assert ROWS[NO_TRAINING].ours(*values, out=out)[0] is x
    assert_close(out, want, floor=8)


@pytest.mark.parametrize(
    ("error", "changes"),
    [
        (ValueError, {"running_var": np.broadcast_to(np.float32(1), 4)}),
        (ValueError, {"running_var": None}),
        (TypeError, {"running_var": np.ones(4)}),
        (ValueError, {"bias": np.ones(3, np.float32)}),
        (ValueError, {"input": np.ones((1, 4), np.float32)}),
        (ValueError, {"input": np.ones(4, np.float32)}),
        (TypeError, {"input": np.ones((3, 4), np.int32)}),
        (ValueError, {"eps": 0}),
        (ValueError, {"eps": 10**400}),
        (ValueError, {"momentum": -(10**400)}),
        (TypeError, {"momentum": None}),
    ],
)
def test_a_refused_training_step_writes_nothing(error, changes):
    mean, variance = np.ones((2, 4), np.float32)
    usual = {"input": random(np.float32, 3, 4), "running_mean": mean, "running_var": variance}
    with pytest.raises(error, match="batch_norm"):
        fo.batch_norm(**usual | changes, training=True)
    assert (mean == 1).all()
    assert (variance == 1).all()


@pytest.mark.parametrize("groups", [0, -2, 3])
def test_groups_must_divide_the_channels(groups):
    with pytest.raises(ValueError, match=f"4 channels into {groups} groups"):
        fo.group_norm(np.ones((2, 4, 3), np.float32), groups)


def test_running_statistics_may_be_interleaved_but_not_shared():
    x = random(np.float32, 3, 4, 40)
    apart, together = np.ones((2, 4), np.float32), np.ones((4, 2), np.float32)
    for momentum in (1, 1 / 2, 1 / 3):
        fo.batch_norm(x * momentum, *apart, training=True, momentum=momentum)
        fo.batch_norm(x * momentum, *together.T, training=True, momentum=momentum)
        assert_same_bits(together.T.copy(), apart)
    assert_close(apart[0], x.mean((0, 2)) * np.float32(11 / 18), floor=1)
    with pytest.raises(ValueError, match="overlap each other"):
        fo.batch_norm(x, together[:, 0], together[::-1, 0], training=True)
    with pytest.raises(TypeError, match="must be an ndarray"):
        fo.batch_norm(x.astype(float), np.ones(4), [1.0] * 4, training=True)
    assert_same_bits(together.T.copy(), apart)
