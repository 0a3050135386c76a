"""Pointwise ops, from the registry. Times include allocating the result."""

import numpy as np

import fastops as fo
from fastops._registry import OPS
from fastops._samples import pointwise_names, sample_arguments

LAYOUTS = {
    "contiguous": lambda x: x,
    "every other": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "transposed": np.asfortranarray,
    "row": lambda x: x[0],
    "column": lambda x: x[:, :1].copy(),
    "byte-swapped": lambda x: x.astype(x.dtype.newbyteorder()),
}


def data(dtype, size, seed=0):
    dtype = np.dtype(getattr(fo, dtype))
    high = 100 if dtype.kind in "iu" else 2
    return np.random.default_rng(seed).uniform(high / 20, high, size).astype(dtype)


class _Timed:
    repeat = (3, 10, 0.5)
    rounds = 1
    warmup_time = 0.02

    def prepare(self, name, operand):
        self.op, self.arguments = OPS[name].function, sample_arguments(name, operand)
        try:
            self.op(*self.arguments)  # compiles
        except TypeError:
            raise NotImplementedError from None  # asv's word for "not this dtype"

    def time_call(self, *_):
        self.op(*self.arguments)


class EveryOp(_Timed):
    params = (pointwise_names(), ["float32", "float64", "bfloat16", "int32", "complex64"])
    param_names = ["op", "dtype"]

    def setup(self, name, dtype):
        self.prepare(name, lambda position: data(dtype, 1 << 20, position))


class Sizes(_Timed):
    params = (["add", "exp", "gelu"], ["float32", "float64"], [10**power for power in range(1, 8)])
    param_names = ["op", "dtype", "size"]

    def setup(self, name, dtype, size):
        self.prepare(name, lambda position: data(dtype, size, position))


class Layouts(_Timed):
    params = (["add", "atan2"], ["uint8", "float32", "float64"], list(LAYOUTS), [3, 1024])
    param_names = ["op", "dtype", "layout of the second operand", "columns"]

    def setup(self, name, dtype, layout, columns):
        x = data(dtype, ((1 << 20) // columns, columns))
        y = LAYOUTS[layout](x.copy())
        self.prepare(name, [x, y].__getitem__)

    def peakmem_call(self, *_):
        self.op(*self.arguments)
