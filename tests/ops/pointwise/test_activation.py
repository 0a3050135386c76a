"""Activations: gradients, settings, shapes and errors. Forward accuracy is in test_accuracy.py."""

import accuracy
import ml_dtypes
import numpy as np
import pytest
import torch
from accuracy import mp
from numpy import inf, nan

import fastops as fo
from fastops._plan.operands import ResultSubclass

aten, F = torch.ops.aten, torch.nn.functional
FLOATS = [fo.float16, fo.bfloat16, fo.float32, fo.float64]
WIDE = [fo.float32, fo.float64]
SELF = object()  # marks where the forward input or result goes among a gradient's arguments
CORNERS = [0.0, -0.0, 0.1, -0.1, 0.25, 0.5, -0.5, 0.75, 1, -1, 3, -3, 6, 10, -10, 20]


def to_torch(x):
    if x.dtype == fo.bfloat16:
        return torch.from_numpy(x.astype(np.float32)).bfloat16()
    return torch.from_numpy(x.copy())


def assert_matches(result, expected, ulp=0, floor=0):
    """Within `ulp` of the larger of the expected value and `floor`."""
    assert str(result.dtype) == str(expected.dtype).removeprefix("torch.")
    assert result.shape == expected.shape
    tolerance = ulp and ulp * float(ml_dtypes.finfo(result.dtype).eps)
    wide = np.complex128 if expected.is_complex() else np.float64
    expected = expected.numpy() if expected.is_complex() else expected.double().numpy()
    np.testing.assert_allclose(result.astype(wide), expected, tolerance, tolerance * floor)


def values(dtype, *extra):
    return np.r_[CORNERS, extra, np.random.default_rng(0).normal(0, 2, 101)].astype(dtype)


def normal(shape, dtype=np.float32):
    return np.random.default_rng(1).normal(size=shape).astype(dtype)


def backward(library, name, grad, x, arguments, **keywords):
    function = getattr(library, f"{name}_backward")
    return function(grad, *(x if each is SELF else each for each in arguments), **keywords)


def worst_error(results, exact, scales=None):
    info = np.finfo(results.dtype)
    rows = zip(results.tolist(), exact, scales or [0] * len(exact), strict=True)
    return max(accuracy.ulp_error(result, value, info, scale) for result, value, scale in rows)


PIECEWISE = [
    ("hardshrink", (SELF, 0.1), {}),
    ("softshrink", (SELF, 0.1), {}),
    ("hardsigmoid", (SELF,), {}),
    ("leaky_relu", (SELF, 0.25, True), {}),
    ("leaky_relu", (SELF, -2, False), {}),
    ("threshold", (SELF, 0), {}),
    ("threshold", (SELF, 0.1), {}),
]
SMOOTH = [
    ("elu", (1.5, 2, 0.5, False, SELF), {}),
    ("elu", (1.5, 2, 0.5, True, SELF), {}),
    ("logit", (SELF,), {}),
    ("logit", (SELF, -1.0), {}),
    ("logit", (SELF, 0.25), {}),
    ("sigmoid", (SELF,), {}),
    ("tanh", (SELF,), {}),
    ("softplus", (SELF, 1, 20), {}),
    ("softplus", (SELF, -2, 1), {}),
]
# torch makes NaN of an infinite input to these.
RECTIFIER_LIKE = [
    ("gelu", (SELF,), {}),
    ("gelu", (SELF,), {"approximate": "tanh"}),
    ("silu", (SELF,), {}),
]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("case", PIECEWISE + SMOOTH + RECTIFIER_LIKE, ids=lambda case: case[0])
def test_gradients_match_torch(case, dtype):
    name, arguments, keywords = case
    x = values(dtype, *[] if case in RECTIFIER_LIKE else [inf, -inf])
    grad = normal(x.shape, dtype)
    result = backward(fo, name, grad, x, arguments, **keywords)
    expected = backward(aten, name, to_torch(grad), to_torch(x), arguments, **keywords)
    if name == "hardsigmoid" and dtype == fo.float64:  # torch's sixth is a float32
        expected = torch.where(expected == 0, 0, to_torch(grad) / 6)
    assert_matches(result, expected, *(1, 0) if case in PIECEWISE else (8, 1))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("case", PIECEWISE + SMOOTH + RECTIFIER_LIKE, ids=lambda case: case[0])
def test_gradients_at_nan(case, dtype):
    """torch's vector and scalar loops disagree on elu and the shrinks, so here is our rule."""
    name, arguments, keywords = case
    result = backward(fo, name, np.ones(3, dtype), np.full(3, nan, dtype), arguments, **keywords)
    slope = arguments[1] if name == "leaky_relu" else 0 if name == "hardsigmoid" else 1
    np.testing.assert_array_equal(result.astype(float), slope if case in PIECEWISE else nan)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("case", RECTIFIER_LIKE, ids=lambda case: case[0])
def test_gradients_reach_their_limits(case, dtype):
    name, arguments, keywords = case
    largest = float(ml_dtypes.finfo(dtype).max)
    x = np.array([-inf, -largest, -1000, 0, 1000, largest, inf], dtype)
    result = backward(fo, name, np.full(7, 2, dtype), x, arguments, **keywords)
    assert result.tolist() == [0, 0, 0, 1, 2, 2, 2]


@pytest.mark.parametrize("dtype", WIDE)
@pytest.mark.parametrize(("reference", "end"), [("gelu", 40), ("gelu (tanh)", 23), ("silu", 770)])
def test_gradients_are_accurate_into_the_tail(reference, end, dtype):
    """The slope crosses zero between -2 and -0.25, so there the unit is the ULP of 1/4."""
    forward = accuracy.REFERENCES[reference]
    x = np.r_[-np.geomspace(0.01, end, 700), np.geomspace(0.01, 50, 100)].astype(dtype)
    result = backward(fo, reference.split()[0], np.ones_like(x), x, [SELF], **forward.keywords)
    exact = [mp.diff(forward.exact, each) for each in x.tolist()]
    assert worst_error(result, exact, [0.25 * (-2 < each < -0.25) for each in x.tolist()]) <= 8


@pytest.mark.parametrize("dtype", [fo.complex64, fo.complex128])
@pytest.mark.parametrize("name", ["sigmoid", "tanh", "silu"])
def test_complex_gradients(name, dtype):
    grad, x = (normal((2, 50)) + 0.5j * normal((3, 50))[1:]).astype(dtype)
    expected = backward(aten, name, to_torch(grad), to_torch(x), [SELF])
    assert_matches(backward(fo, name, grad, x, [SELF]), expected, 16, 1)


@pytest.mark.parametrize("dtype", WIDE)
@pytest.mark.parametrize("beta", [0.3, -7.1, 1e-6])
def test_softplus_and_its_gradient_are_accurate_for_any_beta(beta, dtype):
    beta = float(dtype(beta))
    z = np.r_[np.linspace(-770, -700, 99), np.linspace(-130, 50, 299)]
    x, grad = (z / beta).astype(dtype), 2.0**60
    exponents = [mp.mpf(beta) * each for each in x.tolist()]
    exact = [accuracy.elementary.softplus(each) / beta for each in exponents]
    assert worst_error(fo.softplus(x, beta, inf), exact) <= 8
    exact = [grad * accuracy.elementary.sigmoid(each) for each in exponents]
    assert worst_error(fo.softplus_backward(grad, x, beta, inf), exact) <= 8


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("name", "settings", "ulp"),
    [
        ("softplus", (2, 1), 8),
        ("softplus", (-0.5, 20), 8),
        ("softplus", (1, -1), 8),
        ("hardshrink", (0.1,), 0),
        ("softshrink", (0.1,), 0),
        ("hardtanh", (-0.1, inf), 0),
        ("hardtanh", (nan, 1), 0),
        ("threshold", (0.1, nan), 0),
        ("leaky_relu", (-0.25,), 0),
    ],
)
def test_settings_and_boundaries(name, settings, ulp, dtype):
    x = values(dtype, inf, -inf, nan)
    expected = getattr(F, name)(to_torch(x), *settings)
    assert_matches(getattr(fo, name)(x, *settings), expected, ulp, floor=1e-4)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("settings", [(2, 3, 0.5), (-1.5, 0.5, 2), (1, -1, -0.25)])
def test_elu_scales(settings, dtype):
    x, (alpha, scale, input_scale) = values(dtype, inf, -inf, nan), settings
    result = fo.elu(x, alpha, scale=scale, input_scale=input_scale)
    assert_matches(result, aten.elu(to_torch(x), *settings), 4)


def test_integer_settings():
    x = np.array([-3, -1, 0, 1, 2, 100], np.int8)
    assert_matches(fo.hardtanh(x, -1.5, 1.5), F.hardtanh(to_torch(x), -1.5, 1.5))
    assert_matches(fo.threshold(x, 1.5, -7.7), F.threshold(to_torch(x), 1.5, -7.7))
    assert fo.threshold(x, -0.5, 7).tolist() == [7, 7, 0, 1, 2, 100]  # torch has 0 <= -0.5
    assert fo.threshold_backward(x + 1, x, -0.5).tolist() == [0, 0, 1, 2, 3, 101]
    large = np.array([2**64 - 2, 2**64 - 1], np.uint64)
    assert fo.threshold(large, 2**64 - 2, 5).tolist() == [5, 2**64 - 1]
    assert fo.hardtanh(large, 0, 2**64 - 2).tolist() == [2**64 - 2] * 2


@pytest.mark.parametrize(
    ("shape", "dim"), [((6,), -1), ((4, 3), 0), ((3, 4, 5), 1), ((3, 2, 5), -2), ((3, 0), 1)]
)
def test_glu_shapes(shape, dim):
    x = normal(shape)
    assert_matches(fo.glu(x, dim), F.glu(to_torch(x), dim), 4)
    np.testing.assert_array_equal(fo.glu(x, axis=dim), fo.glu(x, dim))


@pytest.mark.parametrize("dtype", WIDE)
def test_glu_keeps_a_large_value_behind_a_tiny_gate(dtype):
    value = float(np.finfo(dtype).max)
    gates = np.r_[np.linspace(-1500, -700, 99), np.linspace(-200, 50, 199), -inf, inf].astype(dtype)
    exact = [value * accuracy.elementary.sigmoid(each) for each in gates.tolist()]
    assert worst_error(fo.glu(np.r_[np.full_like(gates, value), gates]), exact) <= 8


@pytest.mark.parametrize(
    ("shape", "weights"),
    [((), ()), ((), (1,)), ((5,), (1,)), ((2, 3), (3,)), ((3, 3, 3, 3), (3,)), ((2, 0, 4), (0,))],
)
def test_prelu_shapes(shape, weights):
    x, weight = np.asarray(normal(shape) - 1), normal(weights)
    assert_matches(fo.prelu(x, weight), F.prelu(to_torch(x), to_torch(weight)))


def test_views_keep_a_sticky_type():
    class Marked(ResultSubclass):
        pass

    x, weight = normal((2, 4)), normal(4)
    assert type(fo.glu(x.view(Marked))) is Marked
    assert type(fo.prelu(x.view(Marked), weight)) is Marked
    assert type(fo.prelu(x, weight.view(Marked))) is Marked


@pytest.mark.parametrize(
    ("name", "settings"), [("relu", ()), ("elu", (2,)), ("hardtanh", (0, 1)), ("threshold", (0, 2))]
)
def test_inplace_flag(name, settings):
    x, function = normal(9), getattr(fo, name)
    expected = function(x, *settings)
    assert function(x, *settings, True) is x
    np.testing.assert_array_equal(x, expected)


X, BYTES = normal((2, 3)), np.ones((2, 3), np.uint8)


@pytest.mark.parametrize(
    ("name", "arguments", "error", "message"),
    [
        ("gelu", (X, "erf"), ValueError, "'erf'"),
        ("gelu", (X, True), TypeError, "True"),
        ("gelu", (BYTES,), TypeError, "uint8"),
        ("relu", (X > 0,), TypeError, "bool"),
        ("elu", (X, 1.0, True), ValueError, "inplace"),
        ("softplus", (X, "1"), TypeError, "string"),
        ("softplus", (X, 1j), TypeError, "1j"),
        ("leaky_relu", (X, X), TypeError, "negative_slope"),
        ("hardtanh", (X, 1, -1), ValueError, "greater"),
        ("hardtanh", (BYTES,), ValueError, "min_val=-1"),
        ("threshold", (BYTES, 1, 256), ValueError, "256"),
        ("threshold", (BYTES, nan, 1), ValueError, "nan"),
        ("threshold", (X.astype(np.float16), 0, 1e6), ValueError, "float16"),
        ("softshrink", (X, -0.5), ValueError, "-0.5"),
        ("softshrink", (X, nan), ValueError, "nan"),
        ("softshrink", (X, 1e39), ValueError, "float32"),
        ("glu", (X,), ValueError, "even"),
        ("glu", (X, 2), IndexError, "dim 2"),
        ("glu", (X, 0.0), TypeError, "0.0"),
        ("glu", (X[0, 0],), ValueError, "0-d"),
        ("prelu", (X, X), ValueError, "one dimension"),
        ("prelu", (X, X[:, 0]), ValueError, "2 weights for 3"),
        ("prelu", (X, np.ones(3)), TypeError, "float64"),
        ("leaky_relu_backward", (X, X, -1, True), ValueError, "-1"),
        ("elu_backward", (X, -1, 1, 1, True, X), ValueError, "-1"),
    ],
)
def test_errors_name_the_cause_and_write_nothing(name, arguments, error, message):
    out = np.zeros_like(X)
    with pytest.raises(error, match=f"^{name}: .*{message}"):
        getattr(fo, name)(*arguments, out=out)
    assert not out.any()
