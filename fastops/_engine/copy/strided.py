"""Copies between arrays of any strides."""

import functools

import numpy as np
from numpy import ndarray

from fastops import _dtypes as dt
from fastops._engine import grid
from fastops._engine.describing import describing
from fastops._engine.map.pointwise import Pointwise
from fastops._promotion import Typing


@functools.cache
def _converter(dtype: dt.DType) -> Pointwise:
    return Pointwise("copy", lambda x: x, lambda _, kinds: Typing((kinds[0].dtype,), dtype, dtype))


def copy_into(target: ndarray, source: ndarray) -> None:
    """Copy between checked, plain arrays that do not overlap. `source` is broadcast and cast."""
    if not describing():
        _converter(dt.canonical("copy", target.dtype)).run(
            np.broadcast_to(source, target.shape), out=target
        )


def copied(source: ndarray) -> ndarray:
    """A new array in C order and native byte order."""
    result = grid.empty(source.shape, dt.canonical("copy", source.dtype))
    copy_into(result, source)
    return result
