"""Unchanged NumPy code: through `Array`, under `accelerate`, and in users' own Numba loops."""

import math

import numba
import numpy as np

import fastops as fo

from .common import _Timed, data

CODE = {
    "exp": np.exp,
    "power": lambda x: x**2.4,
    "operators": lambda x: 2 * x + x * x,
    "std": np.std,
}


class NumPyCode(_Timed):
    params = (list(CODE), ["numpy", "Array", "accelerate"], ["float16", "float64"], [64, 1 << 20])
    param_names = ["code", "way", "dtype", "size"]

    def setup(self, code, way, dtype, size):
        x = data(dtype, size) / 16
        self.switch = fo.accelerate() if way == "accelerate" else None
        self.op, self.arguments = CODE[code], [fo.asarray(x) if way == "Array" else x]
        self.op(*self.arguments)

    def teardown(self, *_):
        if self.switch:
            self.switch.restore()


class ScalarLoop(_Timed):
    params = (["math", "fastops"], ["float32", "float64"])
    param_names = ["exp from", "dtype"]

    def setup(self, library, dtype):
        exp = {"math": math.exp, "fastops": fo.exp}[library]

        @numba.njit
        def loop(x, out):
            for i in range(x.size):
                out[i] = exp(x[i])

        self.op, self.arguments = loop, [data(dtype, 1 << 16), data(dtype, 1 << 16)]
        self.op(*self.arguments)
