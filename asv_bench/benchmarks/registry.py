"""The most typical sample call of every op, on about a million elements."""

from functools import partial

import fastops as fo
from fastops._core.registry import OPS
from fastops._samples import calls, original

from .common import _Timed


class _Sample(_Timed):
    params = (["float32", "float64", "bfloat16", "int32", "complex64"],)
    param_names = ["dtype"]

    def setup(self, dtype):
        try:
            self.arguments, keywords = next(calls(self.op_name, getattr(fo, dtype), 1 << 20))
            self.op = partial(OPS[self.op_name].function, **keywords)
            self.op(*self.arguments)
        except TypeError:
            raise NotImplementedError from None  # asv's word for "not this dtype"


# A class for each op, such as EveryOp_linalg_solve, so that each gets its own table and graph.
for name in OPS:
    if original(name) == name:
        title = f"EveryOp_{name.replace('.', '_')}"
        globals()[title] = type(title, (_Sample,), {"op_name": name})
