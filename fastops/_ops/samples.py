"""What the ops' sample calls are made of. Tests, benchmarks and `precompile` run those."""

import math
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy import ndarray

from fastops._core.dtypes import DType

Call: TypeAlias = tuple[tuple[Any, ...], dict[str, Any]]


def call(*args: Any, **kwargs: Any) -> Call:
    return args, kwargs


class Data:
    """Seeded arrays of one dtype, with values from `low` to `high`. `data(*shape)` is a new one."""

    def __init__(self, dtype: DType, elements: int, low: float = -4, high: float = 4) -> None:
        self.dtype, self.low, self.high = dtype, low, high
        self.n = max(math.isqrt(elements) // 4 * 4, 8)  # the side of a square
        self.shape, self.size = (self.n, self.n), self.n**2
        self.rng = np.random.default_rng(0)

    def __call__(self, *shape: int) -> ndarray:
        if self.dtype.kind in "biu":
            low, high = max(math.ceil(self.low), 0), max(int(self.high), 1)
            return self.rng.integers(low, high + 1, shape).astype(self.dtype)
        values: ndarray = self.rng.uniform(self.low, self.high, shape)
        if self.dtype.kind == "c":
            values = values + 1j * self.rng.uniform(self.low, self.high, shape)
        return values.astype(self.dtype)

    @cached_property
    def x(self) -> ndarray:
        return self(*self.shape)

    @cached_property
    def y(self) -> ndarray:
        return self(*self.shape)

    @cached_property
    def row(self) -> ndarray:
        return self(self.n)

    @cached_property
    def mask(self) -> ndarray:
        return self.rng.random(self.shape) < 0.5

    @property
    def flat(self) -> ndarray:
        return self.x.reshape(-1)

    def rows(self, length: int) -> ndarray:
        return self.flat[: self.size // length * length].reshape(-1, length)

    def indices(self, *shape: int, below: int = 0) -> ndarray:
        return self.rng.integers(0, below or self.n, shape)

    def labels(self, *shape: int) -> ndarray:
        """Small whole numbers in the dtype itself."""
        return self.indices(*shape, below=16).astype(self.dtype)

    def image(self, dims: int, channels: int = 16) -> ndarray:
        side = max(round((self.size / 2 / channels) ** (1 / dims) / 2) * 2, 6)
        return self(2, channels, *[side] * dims)

    def matrices(self, side: int = 0) -> ndarray:
        """A batch of well-conditioned, positive-definite matrices."""
        side = side or min(self.n, 128)
        noise = self.rng.uniform(-1, 1, (max(self.size // side**2, 1), side, side))
        return (noise + noise.mT + (2 * side + 1) * np.eye(side)).astype(self.dtype)

    def systems(self) -> list[ndarray]:
        """Matrices of each class of size that the solvers tell apart."""
        return [self.matrices(side) for side in (0, 2, 3, 4, 8, 24)] + [self.matrices()[0]]

    def products(self) -> list[tuple[ndarray, ndarray]]:
        """Factors: square, then with one or a few rows, columns or terms."""
        n = self.n
        thin = [each for k in (1, 2, 3, 4, 12) for each in ((k, n, n), (n, n, k), (n, k, n))]
        return [(self(m, k), self(k, p)) for m, k, p in [(n, n, n), *thin, (4, self.size, 4)]]

    def batched_products(self) -> list[tuple[ndarray, ndarray]]:
        shapes = [(max(self.size // k**2, 2), k, k) for k in (min(self.n, 64), 2, 3, 4, 8)]
        return [(self(*shape), self(*shape)) for shape in shapes]


def along_axes(d: Data, *args: Any, **kwargs: Any) -> list[Call]:
    """Inner, outer and middle axes, short rows, few columns and one long line."""
    short = [(d.rows(length), dim) for length in (2, 3, 4, 8, 16, 40) for dim in (-1, 0)]
    cases = [(d.x, -1), (d.x, 0), (d.x.reshape(4, -1, d.n), 1), *short, (d.flat, 0)]
    return [call(x, *args, dim=dim, **kwargs) for x, dim in cases]


def reductions(d: Data, *args: Any) -> list[Call]:
    return [*along_axes(d, *args), call(d.x, *args)]


def reductions_over_many(d: Data) -> list[Call]:
    image = d.image(2)
    return [*reductions(d), call(image, dim=(0, 2, 3)), call(image, dim=(2, 3))]
