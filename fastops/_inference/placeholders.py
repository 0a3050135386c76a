"""Arrays of any shape whose elements are all one zero. NumPy makes views of them at no cost."""

import math
from typing import Any

import numpy as np

from fastops._core.dtypes import DType


class _Nothing(bytearray):
    """The memory of a placeholder."""


def placeholder(shape: tuple[int, ...], dtype: DType) -> np.ndarray:
    if math.prod(shape) * dtype.itemsize >= 2**63:
        raise ValueError(f"shape {shape} has too many elements")
    return np.ndarray(shape, dtype, _Nothing(dtype.itemsize), strides=(0,) * len(shape))


def is_placeholder(value: Any) -> bool:
    return isinstance(value, np.ndarray) and type(value.base) is _Nothing
