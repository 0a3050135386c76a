"""Functions, fused and op by op."""

import numpy as np

import fastops as fo

from .common import _Timed, data

FUNCTIONS = {
    "polynomial": lambda x, y: 2 * x + 3 * y - x * y,
    "activation": lambda x, y: fo.gelu(x + y[0]) + y,
    "loss": lambda x, y: fo.mean(fo.log1p(fo.exp(x)) - x * y),
    "rms norm": lambda x, y: x * fo.rsqrt(fo.mean(x * x, 1, keepdim=True) + 1e-6) * y[0],
    "two results": lambda x, y: (np.hypot(x, y), np.arctan2(x, y)),
    "with steps": lambda x, y: fo.cumsum(fo.cumsum(x * y, 0) + x, 1) * 2,
}


class Fusion(_Timed):
    params = (list(FUNCTIONS), [1, 4096], [False, True])
    param_names = ["function", "rows", "fused"]

    def setup(self, name, rows, fused):
        self.op = fo.fuse(FUNCTIONS[name]) if fused else FUNCTIONS[name]
        self.arguments = [data("float32", (rows, 768), seed) for seed in range(2)]
        self.op(*self.arguments)
