"""Sample calls of every op, for the tests that run over the whole catalogue."""

import contextlib
import functools
import itertools

import numpy as np
import torch
from catalogue import ROWS
from opinfo import OPINFOS
from pointwise_calls import pointwise_names
from support import random, to_numpy, torch_dtype

from fastops._core.registry import OPS
from fastops._ops.samples import call
from fastops._samples import calls, sample_arguments

X, M, IMAGE = random("f4", 3, 4), random("f4", 4, 4), random("f4", 2, 4, 6, 5)
ROW_NUMBERS = np.array([[1, 0, 1]])

# Kinds of call that neither op_db nor the package's samples have.
UNUSUAL = {
    "add_n": [call([X] * 11)],
    "addmm_activation": [call(X, X, M, use_gelu=True, beta=0.5)],
    "autocast_to_full_precision": [call(X.astype("f2"), False, True)],
    "convolution": [
        call(IMAGE, random("f4", 4, 2, 3, 3), None, [1, 2], [1, 1], [1, 1], True, [0, 0], 2)
    ],
    "copy": [call(X, random("i8", 4))],
    "einsum": [call("ii", M), call("ij,jk,kl", [X, M, M])],
    "embedding": [call(np.array(2), X), call(ROW_NUMBERS[:0], X)],
    "expand_dims": [call(X, (0, -1, 3))],
    "fft_r2c": [call(X, [0, 1], 0, False)],
    "fold": [call(random("f4", 18, 12), (7, 6), 3, padding=1, stride=2)],
    "index": [
        call(IMAGE, [None, ROW_NUMBERS.T, ROW_NUMBERS]),
        call(IMAGE, [ROW_NUMBERS, None, np.array(-1)]),
        call(IMAGE, [None, IMAGE[0] > 0]),
    ],
    "nuclear_norm": [call(IMAGE, (1, 3), True)],
    "result_type": [call(X, 1j)],
}

NAMES = [name for name in ROWS if OPS[name].alias_of is None]
_POINTWISE = set(pointwise_names())
_DTYPES = {
    "convert_indices_from_coo_to_csr": "i8",
    "convert_indices_from_csr_to_coo": "i8",
    "fft_c2r": "c8",
    "view_as_real_copy": "c8",
}
_SECOND_COMES_FIRST = {"where", "embedding_bag", "polygamma"}  # of op_db's arguments


def _from_op_db(name, entry):
    info = OPINFOS[entry]
    taken = (x for x in ("f4", "i8", "c8", "?") if torch_dtype(x) in info.supported_dtypes("cpu"))
    torch.manual_seed(0)
    for sample in info.sample_inputs_func(info, "cpu", torch_dtype(next(taken)), False):
        values = to_numpy([sample.input, *sample.args])
        if name in _SECOND_COMES_FIRST and len(values) > 1:
            values[:2] = values[1::-1]
        if name.endswith("_lowrank"):  # op_db gives the matrix as two factors
            values = [values[0] @ values[1].mT]
        sample.kwargs.pop("distance_function", None)  # which takes only tensors
        yield values, to_numpy(sample.kwargs)


def large_call_of(name, elements):
    """A valid call, whose main array has about this many elements."""
    for dtype in (_DTYPES.get(name, "f4"), "i8", "c8"):
        args, kwargs = next(calls(name, dtype, 64))
        with contextlib.suppress(TypeError):
            ROWS[name].ours(*args, **kwargs)
            break
    return next(calls(name, dtype, elements))


@functools.cache
def calls_of(name):
    """(arguments, keywords) pairs. A few of op_db's are calls that the op refuses."""
    found = list(UNUSUAL.get(name, ()))
    entries = ROWS[name].opinfo.strip("-").replace(",", " ").split()
    for entry in entries:
        found += _from_op_db(name, entry)
    if name in _POINTWISE:
        for dtype in ("f4", "i8"):
            found += [(sample_arguments(name, lambda k, x=dtype: random(x, 3, 4, seed=k)), {})]
    elif not entries:
        found += itertools.islice(calls(name, _DTYPES.get(name, "f4"), 64), 2)
    return found
