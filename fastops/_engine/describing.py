"""Running an op for its checks and its results' shapes and dtypes alone.

While `describing()`, arrays are placeholders and `grid.empty` makes more of them. An op's own code
runs as far as an engine, which returns before it plans, compiles or reads anything.
"""

import contextlib
import math
from collections.abc import Iterator
from contextvars import ContextVar

import numpy as np

from fastops._dtypes import DType

_DESCRIBING = ContextVar("describing", default=False)
describing = _DESCRIBING.get


class DependsOnData(ValueError):
    """A result's shape cannot be known without the values in an array."""


@contextlib.contextmanager
def descriptions_only() -> Iterator[None]:
    token = _DESCRIBING.set(True)
    try:
        yield
    finally:
        _DESCRIBING.reset(token)


def placeholder(shape: tuple[int, ...], dtype: DType) -> np.ndarray:
    """An array whose elements are all one zero, so that it and any reshape of it cost no memory."""
    if math.prod(shape) * dtype.itemsize >= 2**63:
        raise ValueError(f"shape {shape} has too many elements")
    return np.ndarray(shape, dtype, np.zeros(1, dtype), strides=(0,) * len(shape))


def needs_data(name: str) -> None:
    """For an op to call before it reads values that decide its result's shape."""
    if describing():
        raise DependsOnData(f"{name}: the result's shape depends on the data")
