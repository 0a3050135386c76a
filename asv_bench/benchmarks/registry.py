"""The most typical sample call of every op, on about a million elements."""

from functools import partial

import fastops as fo
from fastops._registry import OPS
from fastops._samples import calls, original

from .common import _Timed


class EveryOp(_Timed):
    params = (
        [name for name in OPS if original(name) == name],
        ["float32", "float64", "bfloat16", "int32", "complex64"],
    )
    param_names = ["op", "dtype"]

    def setup(self, name, dtype):
        try:
            self.arguments, keywords = next(calls(name, getattr(fo, dtype), 1 << 20))
            self.op = partial(OPS[name].function, **keywords)
            self.op(*self.arguments)
        except TypeError:
            raise NotImplementedError from None  # asv's word for "not this dtype"
