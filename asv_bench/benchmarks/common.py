"""What the benchmarks share. Times include allocating the result."""

import numpy as np

import fastops as fo


def data(dtype, size, seed=0):
    dtype = np.dtype(getattr(fo, dtype))
    high = 100 if dtype.kind in "iu" else 2
    return np.random.default_rng(seed).uniform(high / 20, high, size).astype(dtype)


def gappy(shape, seed=0):
    """float64 data, a twentieth of which is NaN."""
    x = data("float64", shape, seed)
    x[x > 1.9] = np.nan
    return x


class _Timed:
    """Times `op(*arguments)`. A subclass's `setup` sets both, and calls it once to compile it."""

    repeat = (3, 10, 0.5)
    rounds = 1
    warmup_time = 0.02
    timeout = 300  # a new commit starts from a cold kernel cache

    def time_call(self, *_):
        self.op(*self.arguments)
