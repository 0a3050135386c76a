"""Every inexact op keeps to the error bound that it declares."""

import accuracy
import ml_dtypes
import numpy as np
import pytest

from fastops._core.registry import OPS

for_each_function = pytest.mark.parametrize("name", accuracy.REFERENCES)


def test_every_bound_has_a_reference():
    bounded = {entry.alias_of or name for name, entry in OPS.items() if entry.max_ulp}
    assert bounded == {name.split()[0] for name in accuracy.REFERENCES}


@for_each_function
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_error_is_within_the_bound(name, dtype):
    error, arguments = accuracy.worst(name, accuracy.samples(name, dtype, 2000))
    assert error <= accuracy.bound(name, dtype), f"at {arguments.tolist()}"


def test_selu_overflows_with_its_exact_value():
    edge = np.float32(3.2386221e38).view(np.uint32) + np.arange(-4, 5)
    assert accuracy.errors("selu", edge.astype(np.uint32).view(np.float32)[None]).max() <= 1


@for_each_function
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_halves_are_float32_rounded_once(name, dtype):
    codes = np.arange(1 << 16, dtype=np.uint16)
    columns = [codes, np.random.default_rng(0).permutation(codes)]
    arguments = [column.view(dtype) for column in columns[: accuracy.REFERENCES[name].arity]]
    function = accuracy.function(name)
    with np.errstate(all="ignore"):
        expected = function(*(x.astype(np.float32) for x in arguments)).astype(dtype)
        result = function(*arguments)
        both_nan = np.isnan(result) & np.isnan(expected)
    assert result.dtype == dtype
    assert np.array_equal(result.view(np.uint16)[~both_nan], expected.view(np.uint16)[~both_nan])


@pytest.mark.parametrize(
    ("result", "exact", "error"),
    [
        (1 + 2.0**-23, 1.0, 1),
        (1.0, 1 - 2.0**-25, 0.5),
        (0.0, 2.0**-140, 512),
        (0.0, -0.0, np.inf),
        (0.0, -1e-60, np.inf),
        (np.inf, 1e39, 0),
        (np.inf, 3.4e38, np.inf),
        (3.4e38, 1e39, np.inf),
        (np.nan, np.nan, 0),
        (np.nan, 1.0, np.inf),
    ],
)
def test_the_measure_itself(result, exact, error):
    with np.errstate(over="ignore"):
        assert accuracy.ulp_error(result, exact, np.finfo(np.float32)) == error
