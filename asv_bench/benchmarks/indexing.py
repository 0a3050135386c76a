"""Gathers, scatters, masks, copies, pooling and resampling."""

import numpy as np

import fastops as fo

from .pointwise import _Timed, data

MATRIX, IMAGES = (2048, 1024), (8, 64, 56, 56)


def indices(bound, *shape):
    return np.random.default_rng(0).integers(bound, size=shape)


# Each case has the shape of its first argument, and makes the others from that argument.
CASES = {
    "index_select": (MATRIX, lambda x: (0, indices(2048, 4096))),
    "gather": (MATRIX, lambda x: (1, indices(1024, 2048, 256))),
    "scatter_add": (MATRIX, lambda x: (1, indices(1024, *MATRIX), x)),
    "index_add": (MATRIX, lambda x: (0, indices(2048, 2048), x)),
    "masked_select": (MATRIX, lambda x: (x > x.mean(),)),
    "nonzero": (MATRIX, lambda x: ()),
    "isin": (MATRIX, lambda x: (x[0],)),
    "t_copy": (MATRIX, lambda x: ()),
    "tril": (MATRIX, lambda x: ()),
    "roll": (MATRIX, lambda x: (5, 1)),
    "permute_copy": (IMAGES, lambda x: ((0, 2, 3, 1),)),
    "pad": (IMAGES, lambda x: ((1, 1, 1, 1), "reflect")),
    "max_pool2d": (IMAGES, lambda x: (3, 2, 1)),
    "avg_pool2d": (IMAGES, lambda x: (2,)),
    "interpolate": (IMAGES, lambda x: ((100, 100), None, "bilinear")),
    "im2col": (IMAGES, lambda x: (3,)),
}


class Indexing(_Timed):
    params = (list(CASES), ["float16", "float32", "float64"])
    param_names = ["op", "dtype"]

    def setup(self, name, dtype):
        shape, others = CASES[name]
        first = data(dtype, shape)
        self.op, self.arguments = getattr(fo, name), (first, *others(first))
        self.op(*self.arguments)
