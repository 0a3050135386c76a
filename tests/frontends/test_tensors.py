"""torch's tensors as inputs."""

import copy
import warnings

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from support import assert_same_bits, random

import fastops as fo

DTYPES = "bool uint8 uint16 uint64 int8 int64 float16 bfloat16 float32 float64 complex64".split()
LAYOUTS = {
    "dense": lambda x: x,
    "strided": lambda x: x[1:, ::2].T,
    "expanded": lambda x: x[:1].expand(3, 6),
    "0-d": lambda x: x[2, 3],
}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_tensor_is_viewed(dtype, layout):
    tensor = LAYOUTS[layout](torch.arange(24).reshape(4, 6).to(getattr(torch, dtype)))
    is_inexact = tensor.is_floating_point() or tensor.is_complex()
    for given in (tensor, torch.nn.Parameter(tensor, requires_grad=is_inexact)):
        for array in (fo.asarray(given), fo.reshape(given, given.shape)):
            assert (array.dtype, array.ctypes.data) == (getattr(fo, dtype), tensor.data_ptr())
            assert array.tolist() == tensor.tolist()


def test_the_view_outlives_the_tensor_and_writes_to_it():
    weight = torch.nn.Parameter(torch.ones(1000, dtype=torch.bfloat16))
    array = fo.add_(fo.asarray(weight), 2)
    assert weight.tolist() == [3] * 1000
    del weight
    torch.zeros(1000, dtype=torch.bfloat16)
    assert array.tolist() == [3] * 1000
    assert fo.asarray(torch.ones(2, dtype=torch.bfloat16), "f8").dtype == np.float64


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_ops_give_the_bits_that_they_give_on_arrays(dtype):
    x = random("f4", 4, 4)
    tensor = torch.tensor(x, dtype=getattr(torch, dtype), requires_grad=True) * 1
    for op in (
        lambda x: fo.add(x, x[0, 0]),
        lambda x: fo.sum(x, 1),
        lambda x: fo.max(x, x.T),
        lambda x: fo.cat([x, x.T]),
        lambda x: fo.einsum("ij->ji", x),
        lambda x: fo.layer_norm(x, [4], x[0]),
        lambda x: fo.full((2,), x[0, 0]),
        lambda x: fo.add(xr.DataArray(np.ones(4, "f4")), x[0]).values,
        lambda x: fo.add(pd.Series(np.ones(4, "f4")), x[0]).to_numpy(),
        lambda x: fo.fuse(lambda a: fo.add(a, a))(x),
    ):
        got = op(tensor)
        assert type(got) is np.ndarray
        assert_same_bits(got, op(x.astype(getattr(fo, dtype))))


def test_lazy_conjugates_and_signs_are_applied_to_a_read_only_copy():
    z = torch.tensor([1 + 2j, 3 - 4j], requires_grad=True)
    before = copy.deepcopy(z)
    assert z.conj().is_conj() and z.conj().imag.is_neg()
    assert fo.clone(z.conj()).tolist() == [1 - 2j, 3 + 4j]
    assert fo.asarray(z.conj().imag).tolist() == [-2, 4]
    with pytest.raises(ValueError, match="read-only"):
        fo.asarray(z.conj())[0] = 0
    assert torch.equal(z, before)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda x: x.to("meta"), "on the device meta"),
        (lambda x: x.to_sparse(), "sparse_coo tensors .* to_dense"),
        (lambda x: x.to_sparse_csr(), "sparse_csr tensors .* to_dense"),
        (lambda x: torch.quantize_per_tensor(x, 0.1, 0, torch.qint8), "dequantize"),
        (lambda x: torch.nested.nested_tensor([x, x[:1]]), "nested"),
        (lambda x: x.to(torch.float8_e4m3fn), "float8_e4m3fn"),
        (lambda x: torch.masked.masked_tensor(x, x > 0), "MaskedTensor"),
    ],
)
def test_tensors_without_plain_memory_are_refused(make, message):
    with warnings.catch_warnings(action="ignore"):  # that these are prototypes or deprecated
        tensor = make(torch.ones(2, 2))
        for op in (fo.exp, fo.sum, fo.asarray):
            with pytest.raises(TypeError, match=f"^{op.__name__}: .*{message}"):
                op(tensor)
