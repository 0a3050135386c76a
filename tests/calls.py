"""Sample calls of every op, for the tests that run over the whole catalogue."""

import functools

import numpy as np
import test_copies
import test_creation
import test_indexing
import test_pooling
import test_resampling
import test_searching
import test_views
import torch
from catalogue import ROWS
from opinfo import OPINFOS
from support import random, to_numpy, torch_dtype

from fastops._registry import OPS
from fastops._samples import pointwise_names, sample_arguments

X, M, IMAGE = random("f4", 3, 4), random("f4", 4, 4), random("f4", 2, 4, 6, 5)
PER_CHANNEL = abs(random("f4", 4))

# For the ops that op_db has no fitting samples of.
OWN = {
    "add_n": [(([X, X, X],), {}), (([X] * 11,), {})],
    "addmm_activation": [((X[0], X, M), {}), ((X, X, M), {"use_gelu": True, "beta": 0.5})],
    "autocast_to_full_precision": [((X.astype("f2"), False, True), {}), ((X, True, True), {})],
    "autocast_to_reduced_precision": [((X, False, True, np.float16, np.float16), {})],
    "can_cast": [((np.float32, np.int8), {})],
    "convolution": [
        ((IMAGE, random("f4", 4, 2, 3, 3), None, [1, 2], [1, 1], [1, 1], flip, [0, 0], 2), {})
        for flip in (False, True)
    ],
    "einsum": [(("ij,jk->ki", X, M), {}), (("ii", M), {}), (("ij,jk,kl", [X, M, M]), {})],
    "fft_c2r": [((X.astype("c8"), [0, 1], 2, 6), {})],
    "fft_r2c": [((X, [0, 1], 0, onesided), {}) for onesided in (False, True)],
    "log_softmax_backward_data": [((X, -abs(X), 1, np.float32), {})],
    "native_batch_norm_legit_no_training": [((IMAGE, *[PER_CHANNEL] * 4, 0.1, 1e-5), {})],
    "nuclear_norm": [((X,), {}), ((IMAGE, (1, 3), True), {})],
    "promote_types": [((np.int64, np.float16), {})],
    "result_type": [((X, 1j), {})],
}
for _tests in (
    *(test_copies, test_creation, test_indexing, test_pooling),
    *(test_resampling, test_searching, test_views),
):
    OWN |= _tests.SAMPLES

NAMES = [name for name in ROWS if OPS[name].alias_of is None]
_POINTWISE = set(pointwise_names())
_SECOND_COMES_FIRST = {"where", "embedding_bag", "polygamma"}  # of op_db's arguments


def _from_op_db(name, entry):
    info = OPINFOS[entry]
    taken = (x for x in ("f4", "i8", "c8", "?") if torch_dtype(x) in info.supported_dtypes("cpu"))
    torch.manual_seed(0)
    for sample in info.sample_inputs_func(info, "cpu", torch_dtype(next(taken)), False):
        values = to_numpy([sample.input, *sample.args])
        if name in _SECOND_COMES_FIRST and len(values) > 1:
            values[:2] = values[1::-1]
        yield values, to_numpy(sample.kwargs)


@functools.cache
def calls_of(name):
    """(arguments, keywords) pairs. A few of op_db's are calls that the op refuses."""
    calls = list(OWN.get(name, ()))
    for entry in ROWS[name].opinfo.strip("-").replace(",", " ").split():
        calls += _from_op_db(name, entry)
    if name in _POINTWISE:
        for dtype in ("f4", "i8"):
            calls += [(sample_arguments(name, lambda k, x=dtype: random(x, 3, 4, seed=k)), {})]
    return calls
