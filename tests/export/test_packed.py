"""The kernels on packed weights, against torch's convolution in float64."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from placement import fenced
from support import thread_count

from fastops._kernels.packed.convolution import pack
from fastops._ops.nn.packed_convolution import packed_convolution

# The input's shape, the filters, the kernel, and the settings.
CASES = {
    "one pixel": ((1, 40, 1, 1), 33, (1, 1), {}),
    "stem": ((2, 3, 29, 31), 32, (7, 7), {"stride": 2, "padding": 3}),
    "deep": ((1, 801, 5, 5), 32, (1, 1), {}),
    "many rows": ((3, 5, 40, 33), 32, (1, 1), {"stride": (1, 2)}),
    "deep patches": ((1, 130, 12, 11), 32, (3, 2), {"dilation": (1, 2), "padding": (0, 5)}),
    "all padding": ((1, 4, 1, 1), 32, (1, 1), {"stride": 2, "padding": 5}),
    "far strides": ((2, 4, 3, 5), 32, (2, 3), {"stride": (2**20, 2), "padding": (2**20, 1)}),
    "far taps": ((1, 4, 3, 4), 32, (3, 3), {"dilation": 2**20, "padding": 2**20 + 1}),
    "groups": ((2, 6, 60), 99, (5,), {"groups": 3, "padding": "same"}),
    "volume": ((1, 4, 5, 6, 7), 32, (2, 3, 2), {"padding": 1, "stride": (2, 1, 1)}),
    "winograd": ((2, 32, 13, 15), 33, (3, 3), {"padding": 1}),
    "winograd, deep": ((1, 261, 12, 16), 32, (3, 3), {"padding": (0, 2)}),
    "winograd, large": ((1, 32, 45, 44), 96, (3, 3), {}),
    "depthwise": ((2, 19, 9, 17), 19, (3, 3), {"groups": 19, "padding": 1}),
    "depthwise, short": ((1, 32, 9, 5), 32, (5, 3), {"groups": 32, "stride": 2, "dilation": 2}),
    "depthwise line": ((2, 17, 40), 17, (3,), {"groups": 17, "padding": 4}),
}


def guarded(x):
    return fenced(x)[1]


def operands(name, dtype="f4"):
    shape, filters, taps, settings = CASES[name]
    shapes = shape, (filters, shape[1] // settings.get("groups", 1), *taps), (filters,)
    return [np.random.default_rng(0).standard_normal(x).astype(dtype) for x in shapes]


def ours(name, input, weight, bias):
    settings = CASES[name][-1]
    packed = guarded(pack(weight, settings.get("groups", 1)))
    return packed_convolution(input, packed, weight.shape, bias=guarded(bias), **settings)


def torchs(name, *arrays):
    convolve = getattr(F, f"conv{len(CASES[name][2])}d")
    return convolve(*(torch.tensor(x).double() for x in arrays), **CASES[name][-1]).numpy()


def channels_last(x):
    return np.moveaxis(guarded(np.moveaxis(x, 1, -1).copy()), -1, 1)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [*((x, "f4") for x in CASES), *((x, "f8") for x in ("stem", "winograd", "depthwise"))],
)
def test_errors_are_a_few_roundings_of_the_sum_of_magnitudes(name, dtype):
    input, weight, bias = operands(name, dtype)
    got, want = ours(name, channels_last(input), weight, bias), torchs(name, input, weight, bias)
    bound = 4 * np.finfo(dtype).eps * torchs(name, abs(input), abs(weight), abs(bias))
    assert (got.shape, got.dtype) == (want.shape, dtype)
    assert (abs(got - want) <= bound).all()


@pytest.mark.parametrize("name", CASES)
def test_neither_the_layout_nor_the_threads_change_a_bit(name):
    input, weight, bias = operands(name)
    want = ours(name, channels_last(input), weight, bias)
    for count, layout in (1, guarded(input)), (7, np.flip(channels_last(np.flip(input, 2)), 2)):
        with thread_count(count):
            np.testing.assert_array_equal(ours(name, layout, weight, bias), want)


@pytest.mark.parametrize("value", [np.inf, np.nan, 3e38])
@pytest.mark.parametrize("name", ["winograd", "depthwise"])
def test_extreme_inputs_reach_the_outputs_that_they_should(name, value):
    input, weight, bias = operands(name)
    weight = abs(weight) / 100
    input[-1, 3, 4, 5], input[-1, 3, 4, 7] = value, -value
    got, want = ours(name, input, weight, bias), torchs(name, input, weight, bias)
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)
