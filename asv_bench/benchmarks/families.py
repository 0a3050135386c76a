"""A few ops of each family, spelled for fastops and for each peer that has them."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import fastops as fo

from .common import _Timed, data, gappy


class Case(NamedTuple):
    """A spelling takes its library as the first argument, and then the arrays."""

    inputs: Callable
    torch: Callable  # and fastops
    numpy: Callable | None = None  # with scipy.special, and JAX
    numexpr: str | None = None  # of x and y


def arrays(dtype, *shapes):
    return lambda: [data(dtype, shape, seed) for seed, shape in enumerate(shapes)]


def same(inputs, spelling, numexpr=None):
    return Case(inputs, spelling, spelling, numexpr)


def table_and_rows():
    return data("float32", (50_000, 64)), np.random.default_rng(0).integers(0, 50_000, 30_000)


def system():
    return data("float64", (500, 500)) + 50 * np.eye(500), data("float64", (500, 8))


def series():
    return [gappy(1 << 20)]


def series_and_labels():
    return gappy(1 << 20), np.random.default_rng(0).integers(0, 100, 1 << 20)


def gelu(n, x):
    return 0.5 * x * (1 + n.erf(x * 0.5**0.5))


SQUARE = (1024, 1024)
f32, f64 = partial(arrays, "float32"), partial(arrays, "float64")
ROWS = f32((4096, 768), (4096, 768))
FUSED, STATS = "fused functions", "moving and grouped statistics"

FAMILIES = {
    FUSED: {
        "polynomial": same(ROWS, lambda _, x, y: 2 * x + 3 * y - x * y, "2 * x + 3 * y - x * y"),
        "activation": Case(
            ROWS, lambda t, x, y: t.gelu(x + y[0]) + y, lambda n, x, y: gelu(n, x + y[0]) + y
        ),
        "loss": same(ROWS, lambda t, x, y: t.mean(t.log1p(t.exp(x)) - x * y)),
        "rms norm": Case(
            ROWS,
            lambda t, x, y: x * t.rsqrt(t.mean(x * x, 1, keepdim=True) + 1e-6) * y[0],
            lambda n, x, y: x / n.sqrt(n.mean(x * x, 1, keepdims=True) + 1e-6) * y[0],
        ),
        "two results": same(ROWS, lambda t, x, y: (t.hypot(x, y), t.atan2(x, y))),
        "with steps": same(ROWS, lambda t, x, y: t.cumsum(t.cumsum(x * y, 0) + x, 1) * 2),
    },
    "arithmetic": {
        "add": same(f32(SQUARE, SQUARE), lambda t, x, y: t.add(x, y), "x + y"),
        "add, float16": same(arrays("float16", SQUARE, SQUARE), lambda t, x, y: t.add(x, y)),
        "add, transposed": same(f64(SQUARE, SQUARE), lambda t, x, y: t.add(x, y.T)),
        "mul by a column": same(f32(SQUARE, (1024, 1)), lambda t, x, y: t.multiply(x, y), "x * y"),
        "floor_divide, int32": same(
            arrays("int32", SQUARE, SQUARE), lambda t, x, y: t.floor_divide(x, y)
        ),
    },
    "math and activations": {
        "exp": same(f32(SQUARE), lambda t, x: t.exp(x), "exp(x)"),
        "log, float64": same(f64(SQUARE), lambda t, x: t.log(x), "log(x)"),
        "sin, float64": same(f64(SQUARE), lambda t, x: t.sin(x), "sin(x)"),
        "tanh": same(f32(SQUARE), lambda t, x: t.tanh(x), "tanh(x)"),
        "pow": same(f32(SQUARE, SQUARE), lambda t, x, y: t.pow(x, y), "x ** y"),
        "erf": same(f32(SQUARE), lambda t, x: t.erf(x)),
        "gelu": Case(f32(SQUARE), lambda t, x: t.gelu(x), gelu),
    },
    "special functions": {
        "lgamma, float64": Case(f64(1 << 18), lambda t, x: t.lgamma(x), lambda n, x: n.gammaln(x)),
        "digamma": same(f32(1 << 18), lambda t, x: t.digamma(x)),
        "i0e": Case(f32(1 << 18), lambda t, x: t.special.i0e(x), lambda n, x: n.i0e(x)),
        "igamma, float64": Case(
            f64(1 << 16, 1 << 16), lambda t, x, y: t.igamma(x, y), lambda n, x, y: n.gammainc(x, y)
        ),
    },
    "reductions, scans and sorting": {
        "sum": same(f32(SQUARE), lambda t, x: t.sum(x)),
        "sum down columns": same(f32(SQUARE), lambda t, x: t.sum(x, 0)),
        "nansum, float64": same(series, lambda t, x: t.nansum(x)),
        "var of rows": same(f32(SQUARE), lambda t, x: t.var(x, axis=1, correction=1)),
        "argmax of rows": same(f32(SQUARE), lambda t, x: t.argmax(x, 1)),
        "cumsum of rows, float64": same(f64(SQUARE), lambda t, x: t.cumsum(x, 1)),
        "argsort of rows": same(f32((256, 1024)), lambda t, x: t.argsort(x, stable=True)),
    },
    "softmax, norms and losses": {
        "softmax": same(f32(SQUARE), lambda t, x: t.softmax(x, 1)),
        "softmax down columns": same(f32(SQUARE), lambda t, x: t.softmax(x, 0)),
        "layer_norm": Case(f32(SQUARE), lambda t, x: t.layer_norm(x, (1024,))),
        "cross_entropy": Case(
            lambda: (data("float32", SQUARE), np.arange(1024)),
            lambda t, x, y: t.cross_entropy(x, y),
        ),
    },
    "products, solvers, convolution and FFT": {
        "matmul": same(f32(SQUARE, SQUARE), lambda t, x, y: t.matmul(x, y)),
        "matmul, 4 x 4 stacks": same(f32(*[(50_000, 4, 4)] * 2), lambda t, x, y: t.matmul(x, y)),
        "solve, float64": same(system, lambda t, x, y: t.linalg.solve(x, y)),
        "conv2d": Case(f32((4, 64, 56, 56), (64, 64, 3, 3)), lambda t, x, y: t.conv2d(x, y)),
        "attention": Case(
            f32((1, 8, 512, 64)), lambda t, x: t.scaled_dot_product_attention(x, x, x)
        ),
        "rfft": same(f32(SQUARE), lambda t, x: t.fft.rfft(x)),
    },
    "indexing and copies": {
        "cat": same(f32(SQUARE, SQUARE), lambda t, x, y: t.concatenate([x, y], 1)),
        "index_select": Case(
            table_and_rows, lambda t, x, y: t.index_select(x, 0, y), lambda n, x, y: n.take(x, y, 0)
        ),
        "where": same(
            f32(SQUARE, SQUARE),
            lambda t, x, y: t.where(t.greater(x, y), x, y),
            "where(x > y, x, y)",
        ),
        "max_pool2d": Case(f32((4, 64, 112, 112)), lambda t, x: t.max_pool2d(x, 2)),
    },
    # These take fo.stats, numbagg or bottleneck.
    STATS: {
        "move_mean": Case(series, lambda s, x: s.move_mean(x, window=100, min_count=5)),
        "move_max": Case(series, lambda s, x: s.move_max(x, window=100, min_count=5)),
        "move_median": Case(series, lambda s, x: s.move_median(x, window=100, min_count=5)),
        "move_exp_nanmean": Case(series, lambda s, x: s.move_exp_nanmean(x, alpha=0.1)),
        "group_nanmean": Case(series_and_labels, lambda s, x, y: s.group_nanmean(x, y)),
    },
    "calls on 64 elements": {
        "small add": same(f32(64, 64), lambda t, x, y: t.add(x, y), "x + y"),
        "small exp": same(f32(64), lambda t, x: t.exp(x), "exp(x)"),
        "small sum": same(f32(64), lambda t, x: t.sum(x)),
        "small softmax": same(f32(64), lambda t, x: t.softmax(x, 0)),
    },
}
CASES = {name: (family, case) for family in FAMILIES for name, case in FAMILIES[family].items()}


def bind(name):
    """The case on fastops, as a call without arguments."""
    family, case = CASES[name]
    function = fo.fuse(case.torch) if family == FUSED else case.torch
    return partial(function, fo.stats if family == STATS else fo, *case.inputs())


class Families(_Timed):
    params = ([name for name in CASES if name not in FAMILIES[FUSED]],)  # Fusion has those
    param_names = ["case"]

    def setup(self, name):
        self.op, self.arguments = bind(name), ()
        self.op()
