"""Pointwise ops at each size and in each layout."""

import numpy as np

import fastops as fo

from .common import _Timed, data

LAYOUTS = {
    "contiguous": lambda x: x,
    "every other": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "transposed": np.asfortranarray,
    "row": lambda x: x[0],
    "column": lambda x: x[:, :1].copy(),
    "byte-swapped": lambda x: x.astype(x.dtype.newbyteorder()),
}


class Sizes(_Timed):
    params = (["add", "exp", "gelu"], ["float32", "float64"], [10**power for power in range(1, 8)])
    param_names = ["op", "dtype", "size"]

    def setup(self, name, dtype, size):
        self.op = getattr(fo, name)
        self.arguments = [data(dtype, size, seed) for seed in range(2 if name == "add" else 1)]
        self.op(*self.arguments)


class Layouts(_Timed):
    params = (["add", "atan2"], ["uint8", "float32", "float64"], list(LAYOUTS), [3, 1024])
    param_names = ["op", "dtype", "layout of the second operand", "columns"]

    def setup(self, name, dtype, layout, columns):
        x = data(dtype, ((1 << 20) // columns, columns))
        self.op, self.arguments = getattr(fo, name), (x, LAYOUTS[layout](x.copy()))
        self.op(*self.arguments)

    def peakmem_call(self, *_):
        self.op(*self.arguments)
