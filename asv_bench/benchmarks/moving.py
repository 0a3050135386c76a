"""Fixed windows, by the window's length and by the layout, against bottleneck."""

import functools
import importlib

from .common import _Timed, gappy

LAYOUTS = {"one series": ((1 << 20,), 0), "rows": ((64, 1 << 14), 1), "columns": ((1 << 14, 64), 0)}
WINDOWS = [30, 300, 10_000]


class _Moving(_Timed):
    param_names = ["op", "library", "layout", "window"]
    inputs = 1

    def setup(self, name, library, layout, window):
        shape, axis = LAYOUTS[layout]
        function = getattr(importlib.import_module(library), f"move_{name}")
        settings = {"q": 0.9} if name == "quantile" else {}
        self.op = functools.partial(function, window=window, min_count=5, axis=axis, **settings)
        self.arguments = [gappy(shape, seed) for seed in range(self.inputs)]
        self.op(*self.arguments)


class OneArray(_Moving):
    params = (
        ["sum", "mean", "var", "std", "min", "max", "argmin", "argmax", "median"],
        ["fastops.stats", "bottleneck"],
        list(LAYOUTS),
        WINDOWS,
    )


class Order(_Moving):
    """bottleneck has no quantile, and its rank takes time in proportion to the window."""

    params = (["quantile", "rank"], ["fastops.stats"], list(LAYOUTS), WINDOWS)


class TwoArrays(_Moving):
    params = (["cov", "corr"], ["fastops.stats"], list(LAYOUTS), WINDOWS)
    inputs = 2
