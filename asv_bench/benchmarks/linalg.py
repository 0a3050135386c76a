"""Products, solvers, convolution, attention and the FFT."""

import numpy as np

import fastops as fo

from .common import _Timed, data

PRODUCTS = {
    "square 64": ((64, 64), (64, 64)),
    "square 1024": ((1024, 1024), (1024, 1024)),
    "odd": ((777, 333), (333, 555)),
    "few rows": ((4, 1024), (1024, 4096)),
    "matrix by vector": ((2048, 2048), (2048,)),
    "tiny matrices": ((100_000, 4, 4), (100_000, 4, 4)),
}
LAYERS = {
    "conv 3x3": (lambda x, w: fo.conv2d(x, w, padding=1), (4, 64, 56, 56), (64, 64, 3, 3)),
    "conv depthwise": (lambda x, w: fo.conv2d(x, w, groups=144), (4, 144, 56, 56), (144, 1, 3, 3)),
    "attention": (lambda x: fo.scaled_dot_product_attention(x, x, x), (1, 8, 1024, 64)),
    "rfft": (lambda x: fo.fft.rfft(x), (1024, 1024)),
}


class Products(_Timed):
    params = (list(PRODUCTS), ["float16", "float32", "float64", "int32"])
    param_names = ["shapes", "dtype"]

    def setup(self, kind, dtype):
        self.op, self.arguments = fo.matmul, [data(dtype, shape) for shape in PRODUCTS[kind]]
        self.op(*self.arguments)


class Solvers(_Timed):
    params = (["inv", "det", "cholesky", "qr"], [4, 32, 768])
    param_names = ["op", "order"]

    def setup(self, name, order):
        stack = data("float64", (max((1 << 20) // order**2, 1), order, order))
        self.op = getattr(fo.linalg, name)
        self.arguments = [stack + stack.mT + 4 * order * np.eye(order)]
        self.op(*self.arguments)


class Layers(_Timed):
    params = (list(LAYERS),)
    param_names = ["layer"]

    def setup(self, kind):
        self.op, *shapes = LAYERS[kind]
        self.arguments = [data("float32", shape) for shape in shapes]
        self.op(*self.arguments)

    def peakmem_call(self, *_):
        self.op(*self.arguments)
