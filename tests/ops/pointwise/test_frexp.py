"""Splitting floats into mantissas and exponents."""

import numpy as np
import pytest
from support import assert_same_bits, special_values

import fastops as fo


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_any_bits(dtype):
    noise = np.frombuffer(np.random.default_rng(0).bytes(1 << 19), dtype)
    x = np.concatenate([noise, special_values(dtype)])
    with np.errstate(invalid="ignore"):
        mantissa, exponent = np.frexp(x)
    got = fo.frexp(x)
    assert_same_bits(got.mantissa, mantissa)
    assert_same_bits(got.exponent, np.where(np.isfinite(x), exponent, 0))


def test_refusals():
    with pytest.raises(TypeError, match="frexp"):
        fo.frexp([1])
    with pytest.raises(TypeError, match="frexp: the exponent"):
        fo.frexp([1e300], out=(np.zeros(1), np.zeros(1, "i1")))
