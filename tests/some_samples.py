"""op_db's samples in a few dtypes, for ops whose other dtypes have tests of their own."""

import torch
from support import to_numpy, torch_dtype


def samples_in(dtypes, info):
    """(dtype, arguments, keywords) for every sample in those dtypes that torch takes."""
    supported = [x for x in dtypes if torch_dtype(x) in info.supported_dtypes("cpu")]
    assert supported
    for dtype in supported:
        torch.manual_seed(0)  # `sample_inputs` would walk the stack and seed anew for each sample
        for sample in info.sample_inputs_func(info, "cpu", torch_dtype(dtype), False):
            yield dtype, to_numpy([sample.input, *sample.args]), to_numpy(sample.kwargs)
