"""Checking ops against torch, on the samples and error inputs of torch's own op_db."""

import numpy as np
import pytest
import torch
from catalogue import ROWS
from support import (
    CONTRACT_ERRORS,
    LONG_RUN,
    TORCH_DTYPES,
    assert_close,
    to_numpy,
    to_torch,
    torch_dtype,
    widened,
)
from torch.testing._internal.common_methods_invocations import op_db

OPINFOS = {info.full_name: info for info in op_db}


def each_opinfo(names, with_errors=False):
    """Run a test over `(row, info)` for these ops."""
    pairs = [
        pytest.param(ROWS[name], OPINFOS[entry], id=f"{name}-{entry}")
        for name in names
        for entry in ("where" if name == "where" else ROWS[name].opinfo).split(",")
        if entry != "-" and (not with_errors or OPINFOS[entry].error_inputs_func)
    ]
    return pytest.mark.parametrize(("row", "info"), pairs)


def _arguments(row, sample):
    values = [sample.input, *sample.args]
    if (row.name == "where" and len(values) == 3) or row.name.endswith("polygamma"):
        values[:2] = values[1::-1]  # op_db always puts the tensor first
    return to_numpy(values), to_numpy(sample.kwargs)


def samples(row, info, usual=TORCH_DTYPES):
    """(dtype, arguments, keywords) for every sample in the `usual` dtypes that torch takes.

    The long run tries all the dtypes.
    """
    dtypes = TORCH_DTYPES if LONG_RUN else usual
    supported = [x for x in dtypes if torch_dtype(x) in info.supported_dtypes("cpu")]
    assert supported
    for dtype in supported:
        torch.manual_seed(0)  # `sample_inputs` would walk the stack and seed anew for each sample
        for sample in info.sample_inputs_func(info, "cpu", torch_dtype(dtype), False):
            yield dtype, *_arguments(row, sample)


def torchs_answer(row, values, keywords, in_double=True):
    """torch's result, in its own dtypes. `in_double` takes its own rounding out of the values."""

    def call(convert):
        named = {key: to_torch(convert(value)) for key, value in keywords.items()}
        return to_numpy(row.torchs(*to_torch(convert(values)), **named))

    def rounded(exact, like):
        if isinstance(like, tuple):
            return tuple(map(rounded, exact, like))
        if not isinstance(like, np.ndarray) or like.dtype.kind == "b":
            return like
        with np.errstate(over="ignore"):
            return exact.astype(like.dtype)

    want = call(lambda value: value)
    return rounded(call(widened), want) if in_double else want


def check_samples(row, info, ulp=16, floor=1.0, in_double=True):
    for _, values, keywords in samples(row, info):
        want = torchs_answer(row, values, keywords, in_double)
        assert_close(row.ours(*values, **keywords), want, ulp, floor)


def _is_expressible(value):
    """Whether NumPy has such an argument: it has no sparse or meta tensors, nor 65 dims."""
    if isinstance(value, list | tuple):
        return all(map(_is_expressible, value))
    if not isinstance(value, torch.Tensor):
        return True
    return value.layout == torch.strided and value.device.type == "cpu" and value.ndim <= 64


def check_errors(row, info, allowed=lambda values, keywords: False):
    """`allowed` picks the calls that the contract takes although torch refuses them."""
    for error in info.error_inputs("cpu"):
        sample = error.sample_input
        if not all(map(_is_expressible, [sample.input, *sample.args, *sample.kwargs.values()])):
            continue
        values, keywords = _arguments(row, sample)
        if error.error_regex == "" and not all(isinstance(x, np.ndarray) for x in values):
            continue  # torch wants a tensor where we take a number too
        if not allowed(values, keywords):
            with pytest.raises(CONTRACT_ERRORS):
                row.ours(*values, **keywords)
