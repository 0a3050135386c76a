"""Every op against torch, on the samples and error inputs of torch's own op_db."""

import numpy as np
import pytest
import torch
from catalogue import ROWS
from support import (
    CONTRACT_ERRORS,
    TORCH_DTYPES,
    assert_close,
    to_numpy,
    to_torch,
    torch_dtype,
    widened,
)
from torch.testing._internal.common_methods_invocations import op_db

OPINFOS = {info.full_name: info for info in op_db}
PAIRS = [
    pytest.param(row, OPINFOS[name], id=f"{row.name}-{name}")
    for row in ROWS.values()
    for name in ("where" if row.name == "where" else row.opinfo).split(",")
    if name != "-"
]
# These depend on the dtype's own spacing or rounding, so double precision is no reference.
IN_OWN_PRECISION = {"nextafter", "nan_to_num", "round", "special.round", "isclose", "allclose"}


def arguments(row, sample):
    values = [sample.input, *sample.args]
    if row.name == "where" and len(values) == 3:
        values[:2] = values[1::-1]
    return to_numpy(values), to_numpy(sample.kwargs)


def expected(row, values, keywords):
    """torch's answer, computed in double precision where it has a float dtype."""

    def call(convert):
        named = {key: to_torch(convert(value)) for key, value in keywords.items()}
        return to_numpy(row.torchs(*to_torch(convert(values)), **named))

    want = call(lambda value: value)
    if row.name in IN_OWN_PRECISION or not isinstance(want, np.ndarray) or want.dtype == bool:
        return want
    with np.errstate(over="ignore"):
        return call(widened).astype(want.dtype)


@pytest.mark.parametrize(("row", "info"), PAIRS)
def test_samples(row, info):
    supported = [x for x in TORCH_DTYPES if torch_dtype(x) in info.supported_dtypes("cpu")]
    assert supported
    for dtype in supported:
        for sample in info.sample_inputs("cpu", torch_dtype(dtype)):
            values, keywords = arguments(row, sample)
            if row.name == "true_divide" and keywords.pop("rounding_mode", None):
                continue
            if row.name == "special.round" and dtype.kind in "iu":
                continue
            # Sums cancel, so their error is relative to the terms.
            floor = 100 if row.name in ("addcmul", "addcdiv", "lerp") else 1
            want = expected(row, values, keywords)
            assert_close(row.ours(*values, **keywords), want, ulp=16, floor=floor)


def is_expressible(value):
    """Whether NumPy has such an argument: it has no sparse or meta tensors."""
    if not isinstance(value, torch.Tensor):
        return True
    return value.layout == torch.strided and value.device.type == "cpu"


@pytest.mark.parametrize(
    ("row", "info"), [pair for pair in PAIRS if pair.values[1].error_inputs_func]
)
def test_error_inputs(row, info):
    for error in info.error_inputs("cpu"):
        sample = error.sample_input
        given = [sample.input, *sample.args, *sample.kwargs.values()]
        if not all(map(is_expressible, given)):
            continue
        values, keywords = arguments(row, sample)
        if error.error_regex == "" and not all(isinstance(x, np.ndarray) for x in values):
            continue  # torch wants a tensor where we take a number too
        if row.name == "complex" and "out" in keywords and keywords["out"].dtype.kind == "c":
            continue  # torch wants the exact dtype where we take any that `can_cast` allows
        with pytest.raises(CONTRACT_ERRORS):
            row.ours(*values, **keywords)
