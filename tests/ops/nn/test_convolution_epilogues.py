"""Addends and activations in the epilogues of convolutions."""

import functools

import pytest
from epilogues import bent, bent_array, extended, integers, with_epilogue
from numpy.testing import assert_array_equal

import fastops as fo
from fastops._plan.refs import argument

# The shapes of the input and the weight, and the settings.
METHODS = {
    "general": ((2, 5, 19, 21), (12, 5, 3, 3), {"padding": 1}),
    "chunks and boxes": ((1, 40, 40, 150), (12, 40, 3, 3), {"stride": (1, 2)}),
    "groups": ((2, 6, 7, 7), (24, 3, 3, 3), {"groups": 2}),
    "1x1": ((2, 16, 9, 11), (12, 16, 1, 1), {}),
    "product": ((2, 32, 9, 11), (33, 32, 1, 1), {}),
    "winograd": ((1, 64, 30, 31), (64, 64, 3, 3), {"padding": 1}),
    "one position": ((9, 64, 1, 1), (12, 64, 1, 1), {}),
    "depthwise": ((2, 6, 19, 21), (6, 1, 3, 3), {"groups": 6, "padding": 1}),
    "depthwise, small": ((3, 40, 7, 7), (80, 1, 3, 3), {"groups": 40}),
    "thin, 1-d": ((2, 3, 5001), (2, 3, 5), {}),
    "3-d, no batch": ((3, 5, 6, 11), (12, 3, 2, 3, 3), {}),
}


def convolution(method, dtype="f4"):
    """The op, its input and weight, and their result."""
    input, weight, settings = METHODS[method]
    op = functools.partial(getattr(fo, f"conv{len(weight) - 2}d"), **settings)
    operands = integers(*input, dtype=dtype), integers(*weight, dtype=dtype)
    return op, operands, op(*operands)


@pytest.mark.parametrize("method", METHODS)
def test_each_method_takes_a_bias_a_residual_and_an_activation(method):
    op, (x, weight), sums = convolution(method)
    bias, residual = integers(len(weight), *[1] * (weight.ndim - 2)), integers(*sums.shape, seed=1)
    assert_array_equal(with_epilogue(op, (x, weight), [], bent), bent_array(sums), strict=True)
    got = with_epilogue(op, (x, weight), [bias, residual], bent)
    assert_array_equal(got, bent_array(sums + bias + residual))
    got = with_epilogue(op, (x, weight, bias.ravel()), [residual])
    assert_array_equal(got, sums + bias + residual)


@pytest.mark.parametrize("method", ["general", "1x1", "depthwise"])
def test_residuals_and_results_of_any_layout(method):
    op, operands, sums = convolution(method)
    bias, full = integers(sums.shape[1]), integers(*sums.shape, seed=1)
    cases = (full[..., :1], None), (full[0, 0, 0], None), (full.copy("F"), (0, 2, 3, 1))
    for residual, order in cases:
        want = bent_array(sums + bias[:, None, None] + residual)
        assert_array_equal(with_epilogue(op, (*operands, bias), [residual], bent, order), want)


def test_float64():
    op, operands, sums = convolution("depthwise", "f8")
    assert_array_equal(with_epilogue(op, operands, [sums], bent), bent_array(2 * sums), strict=True)


def test_what_is_declined():
    x, half = (argument(integers(4, 4, 1, dtype=dtype)) for dtype in ("f4", "f2"))
    assert extended(lambda: fo.conv1d(half, half), [], bent) is None
    assert extended(lambda: fo.conv1d(x, x), [x, x], None) is None
    step = extended(lambda: fo.conv1d(x, x), [], bent)
    assert step.plan.with_epilogue(step, step.results, x, None) is None
    assert step.plan.with_epilogue(step, step.results, None, bent) is None
