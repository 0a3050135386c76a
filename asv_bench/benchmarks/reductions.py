"""Reductions, scans and row-wise ops on each kind of shape, and NaN-skipping ones against peers."""

import importlib

import numpy as np

import fastops as fo

from .common import _Timed, data

SHAPES = {
    "small": ((64,), 0),
    "one long axis": ((1 << 22,), 0),
    "inner": ((2048, 2048), 1),
    "outer": ((2048, 2048), 0),
    "narrow inner": ((1 << 20, 3), 1),
    "narrow outer": ((1 << 20, 3), 0),
}


class AlongADim(_Timed):
    params = (
        [
            "sum",
            "var",
            "amax",
            "argmax",
            "logsumexp",
            "cumsum",
            "cummax",
            "softmax",
            "sort",
            "median",
        ],
        ["float16", "float32", "float64"],
        list(SHAPES),
    )
    param_names = ["op", "dtype", "shape"]

    def setup(self, name, dtype, kind):
        shape, dim = SHAPES[kind]
        self.op, self.arguments = getattr(fo, name), (data(dtype, shape), dim)
        self.op(*self.arguments)

    def peakmem_call(self, *_):
        self.op(*self.arguments)


class SkippingNan(_Timed):
    params = (
        ["nansum", "nanmean"],
        ["fastops", "numbagg", "bottleneck", "numpy"],
        ["float32", "float64"],
        [kind for kind in SHAPES if kind != "small"],
    )
    param_names = ["op", "library", "dtype", "shape"]

    def setup(self, name, library, dtype, kind):
        shape, dim = SHAPES[kind]
        x = data(dtype, shape)
        x[x > 1.7] = np.nan
        function = getattr(importlib.import_module(library), name)
        self.op, self.arguments = lambda: function(x, axis=dim), ()
        self.op()
