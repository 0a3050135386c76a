"""Sizes, strides and single elements, against a tensor's methods."""

import numpy as np
import pytest
import torch

import fastops as fo

VIEWS = [
    lambda x: x,
    lambda x: x[1:, ::2, 2],
    lambda x: x.swapaxes(1, 3).swapaxes(2, 3),
    lambda x: x[1, 1, 1, 1, ...],
]


@pytest.mark.parametrize("view", VIEWS)
def test_they_answer_as_torch_does(view):
    whole = np.arange(120, dtype="f4").reshape(2, 3, 4, 5)
    x, tensor = view(whole), view(torch.from_numpy(whole))
    assert (fo.size(x), fo.stride(x)) == (tensor.size(), tensor.stride())
    assert fo.storage_offset(x) == tensor.storage_offset()
    for order in torch.contiguous_format, torch.channels_last, torch.channels_last_3d:
        assert fo.is_contiguous(x, order) == tensor.is_contiguous(memory_format=order)
    for dim in range(-x.ndim, x.ndim):
        assert (fo.size(x, dim), fo.stride(x, dim)) == (tensor.size(dim), tensor.stride(dim))
    with pytest.raises(IndexError, match="size"):
        fo.size(x, x.ndim)


def test_item():
    assert fo.item(np.full((1, 1), 2.5, fo.bfloat16)) == 2.5
    assert type(fo.item(fo.sum(np.ones(3, "i1")))) is int
    with pytest.raises(ValueError, match="one element"):
        fo.item(np.ones(2))


def test_a_stride_must_be_whole_elements():
    with pytest.raises(ValueError, match="whole number"):
        fo.stride(np.zeros(3, "u1,f4")["f1"])
