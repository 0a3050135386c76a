"""lgamma, digamma and mvlgamma, beyond their error bounds."""

import accuracy
import ml_dtypes
import numpy as np
import pytest
import torch
from accuracy import gamma
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

import fastops as fo

for_each_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def neighbours(centre, dtype, reach=20):
    """The floats on both sides of a nonzero one."""
    code = np.array(centre, dtype).view(f"i{np.dtype(dtype).itemsize}")
    return (code + np.arange(-reach, reach + 1, dtype=code.dtype)).view(dtype)


@for_each_dtype
@pytest.mark.parametrize(
    ("name", "centre"),
    [("lgamma", 1), ("lgamma", 2), ("lgamma", 4), ("lgamma", -1), ("digamma", gamma.DIGAMMA_ROOT)],
)
def test_every_float_beside_a_root_or_a_seam(name, centre, dtype):
    error, _ = accuracy.worst(name, neighbours(centre, dtype)[None])
    assert error <= accuracy.entry(name).max_ulp


@for_each_dtype
def test_digamma_overflows_with_its_exact_value(dtype):
    edge = neighbours(np.finfo(dtype).tiny / 4, dtype, reach=3)
    error, _ = accuracy.worst("digamma", np.concatenate([edge, -edge])[None])
    assert error <= accuracy.entry("digamma").max_ulp


@for_each_dtype
@pytest.mark.parametrize(
    ("name", "roots"),
    [("lgamma", gamma.LGAMMA_ROOTS), ("digamma", (-0.504083008264455, -1.57349847316239))],
)
def test_absolute_error_at_negative_roots(name, roots, dtype):
    x = np.concatenate([neighbours(root, dtype) for root in roots])
    exact = [float(accuracy.REFERENCES[name](each)) for each in x.tolist()]
    assert_allclose(getattr(fo, name)(x), exact, rtol=0, atol=8 * np.finfo(dtype).eps)


@for_each_dtype
@pytest.mark.parametrize(("name", "value"), [("lgamma", inf), ("digamma", nan)])
def test_poles(name, value, dtype):
    poles = np.array([*range(-200, 0), -(2.0**23) - 1, -(2.0**52) - 1, -1e38, -inf], dtype)
    assert_array_equal(getattr(fo, name)(poles), np.full_like(poles, value))


@for_each_dtype
@pytest.mark.parametrize("name", ["lgamma", "digamma", "mvlgamma p=5"])
def test_negative_neighbours_change_nothing(name, dtype):
    x = np.random.default_rng(0).uniform(2, 9, 200).astype(dtype)
    mixed = np.stack([x, -x], axis=1).ravel()
    function = accuracy.function(name)
    assert_array_equal(function(mixed)[::2], function(x))


@for_each_dtype
def test_mvlgamma_in_one_dimension_is_lgamma(dtype):
    x = accuracy.samples("lgamma", dtype, 500)[0]
    assert_array_equal(fo.mvlgamma(x, 1), fo.lgamma(x))


@pytest.mark.parametrize("p", [2, 3, 8])
def test_mvlgamma_agrees_with_torch_outside_its_domain(p):
    x = np.arange(-40, 40) / 8
    assert_allclose(fo.mvlgamma(x, p), torch.mvlgamma(torch.from_numpy(x), p), 1e-13, 1e-13)


@for_each_dtype
def test_mvlgamma_error_does_not_grow_with_p(dtype):
    x = np.array([499.75, 1234.5], dtype)
    for each, result in zip(x.tolist(), fo.mvlgamma(x, 1000).tolist(), strict=True):
        assert accuracy.ulp_error(result, gamma.mvlgamma(1000, each), np.finfo(dtype)) <= 2


def test_mvlgamma_does_not_round_p_to_a_half_type():
    x = np.arange(130, 250).astype(ml_dtypes.bfloat16)
    assert_array_equal(fo.mvlgamma(x, 257), fo.mvlgamma(x.astype(np.float32), 257).astype(x.dtype))


@pytest.mark.parametrize(
    ("input", "p", "error", "message"),
    [
        (3.0, 0, ValueError, "got 0"),
        (3.0, 2**20 + 1, ValueError, "got 1048577"),
        (3.0, 2.0, TypeError, "got 2.0"),
        (3.0, True, TypeError, "got True"),
        (True, 2, TypeError, "bool"),
        (3j, 2, TypeError, "complex"),
    ],
)
def test_mvlgamma_refuses(input, p, error, message):
    with pytest.raises(error, match=f"mvlgamma.*{message}"):
        fo.mvlgamma(np.full(3, input), p)
