"""The whole promotion table, against torch."""

import itertools

import numpy as np
import pytest
import torch
from support import DTYPES, TORCH_DTYPES, WIDE_UNSIGNED, assert_close, random, to_numpy, to_torch

import fastops as fo
from fastops._core import dtypes as dt

NUMBERS = [True, 3, 2.5, 1j]
OPERANDS = [*(np.ones(shape, dtype) for dtype in TORCH_DTYPES for shape in [(2,), ()]), *NUMBERS]


@pytest.fixture(params=[dt.FLOAT32, dt.FLOAT64, dt.FLOAT16, dt.bfloat16()], ids=str)
def default_dtype(request):
    fo.set_default_dtype(request.param)
    torch.set_default_dtype(to_torch(request.param))
    yield request.param
    fo.set_default_dtype(np.float32)
    torch.set_default_dtype(torch.float32)


def test_result_type(default_dtype):
    assert fo.get_default_dtype() == default_dtype
    for a, b in itertools.product(OPERANDS, repeat=2):
        assert fo.result_type(a, b) == to_numpy(torch.result_type(to_torch(a), to_torch(b))), (a, b)


def test_integers_become_the_default_dtype_even_after_a_call(default_dtype):
    x = np.arange(3)
    assert fo.sqrt(x).dtype == fo.mul(x, 0.5).dtype == fo.div(x, 2).dtype == default_dtype


def test_promote_types_and_can_cast():
    for a, b in itertools.product(TORCH_DTYPES, repeat=2):
        assert fo.promote_types(a, b) == to_numpy(torch.promote_types(to_torch(a), to_torch(b)))
    for a, b in itertools.product(DTYPES, repeat=2):
        assert fo.can_cast(a, b) is torch.can_cast(to_torch(a), to_torch(b))


def test_wide_unsigned_integers_promote_as_in_numpy_among_integers():
    for wide, other in itertools.product(WIDE_UNSIGNED, DTYPES):
        if wide == np.uint64 and other.kind == "i":
            with pytest.raises(TypeError, match="uint64"):
                fo.promote_types(wide, other)
        else:
            want = other if other in dt.INEXACT else np.promote_types(wide, other)
            assert fo.promote_types(wide, other) == fo.promote_types(other, wide) == want


@pytest.mark.parametrize("dtype", TORCH_DTYPES, ids=str)
def test_mixed_operands_give_torchs_values(dtype):
    x = random(dtype, 67)
    for other in [*(random(each, 67, seed=1) for each in TORCH_DTYPES), *NUMBERS, np.array(1.5)]:
        if dtype != np.float16 or other is not NUMBERS[-1]:  # torch would round to complex32
            assert_close(fo.add(x, other), to_numpy(torch.add(to_torch(x), to_torch(other))))


def test_numpy_scalars_are_zero_dim_arrays_and_lists_are_arrays():
    assert fo.mul(np.arange(3), np.float64(2)).dtype == np.float64
    assert fo.mul(np.arange(3), 2.0).dtype == np.float32
    assert fo.mul(np.ones(3, fo.float32), np.float64(2)).dtype == np.float32
    assert fo.mul(np.ones(1, fo.bfloat16), [2.0]).dtype == np.float64


@pytest.mark.parametrize("dtype", [np.int32, np.complex64, None, "text"])
def test_the_default_dtype_must_be_floating(dtype):
    with pytest.raises(TypeError, match="set_default_dtype"):
        fo.set_default_dtype(dtype)
