"""Functions, fused and op by op."""

import fastops as fo

from .common import _Timed, data
from .families import FAMILIES, FUSED


class Fusion(_Timed):
    params = (list(FAMILIES[FUSED]), [1, 4096], [False, True])
    param_names = ["function", "rows", "fused"]

    def setup(self, name, rows, fused):
        function = FAMILIES[FUSED][name].torch
        self.op = fo.fuse(function) if fused else function
        self.arguments = [fo, *(data("float32", (rows, 768), seed) for seed in range(2))]
        self.op(*self.arguments)
