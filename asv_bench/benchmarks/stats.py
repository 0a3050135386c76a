"""Each function of `fo.stats`, on one long series and along both axes of a table."""

import functools
import inspect

import numpy as np

import fastops as fo

from .common import _Timed, gappy

SHAPES = {"one series": ((1 << 20,), 0), "inner": ((500, 2000), 1), "outer": ((2000, 500), 0)}
MATRICES = [name for name in fo.stats.__all__ if name.endswith("matrix")]


def bound(name, shape, axis):
    """The function with a typical value for each argument that needs one."""
    x = gappy(shape)
    given = dict.fromkeys(["a", "arr", "a1", "values"], x) | dict.fromkeys(["b", "a2"], x[::-1])
    given |= {"window": 30, "min_count": 5, "alpha": 0.1, "q": 0.3, "quantiles": 0.3, "axis": axis}
    given["labels"] = np.random.default_rng(0).integers(0, 12, shape[axis])
    function = getattr(fo.stats, name)
    takes = inspect.signature(function).parameters
    return functools.partial(function, **{key: x for key, x in given.items() if key in takes})


class AlongAnAxis(_Timed):
    params = ([name for name in fo.stats.__all__ if name not in MATRICES], list(SHAPES))
    param_names = ["function", "shape"]

    def setup(self, name, kind):
        self.op, self.arguments = bound(name, *SHAPES[kind]), ()
        self.op()


class Matrices(_Timed):
    params = MATRICES
    param_names = ["function"]

    def setup(self, name):
        shape = (2000, 20) if name.startswith("move") else (50, 5000)
        self.op, self.arguments = bound(name, shape, 0), ()
        self.op()
