"""How arrays lie in memory, and making results that lie the same way."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from numpy import ndarray

from fastops._core.dtypes import DType
from fastops._plan import grid
from fastops._plan.describing import describing
from fastops._runtime import recycler

Shape: TypeAlias = tuple[int, ...]
Layout: TypeAlias = tuple[DType, Shape, Shape]  # dtype, shape, strides
Allocator: TypeAlias = Callable[[], ndarray]


def layout_of(array: ndarray) -> Layout:
    return array.dtype, array.shape, array.strides


def broadcast_strides(layout: Layout, ndim: int) -> Shape:
    _, shape, strides = layout
    moving = (stride if extent != 1 else 0 for extent, stride in zip(shape, strides, strict=True))
    return (0,) * (ndim - len(shape)) + tuple(moving)


def memory_order(shape: Shape, strides: Shape) -> list[int]:
    """The axes from the outermost in memory inwards. Those that do not move keep their places."""
    moving = [axis for axis, extent in enumerate(shape) if extent > 1 and strides[axis]]
    ranked = iter(sorted(moving, key=lambda axis: -abs(strides[axis])))
    return [next(ranked) if axis in moving else axis for axis in range(len(shape))]


def dense_strides(shape: Sequence[int], itemsize: int, order: Sequence[int] = ()) -> Shape:
    """Those of an array without gaps, in a `memory_order` or else in C order."""
    strides = [0] * len(shape)
    for axis in reversed(order or range(len(shape))):
        strides[axis] = itemsize
        itemsize *= shape[axis]
    return tuple(strides)


def allocator(shape: Shape, dtype: DType, order: Sequence[int] = ()) -> Allocator:
    """`grid.empty` with its decisions made, for a plan to keep. The strides are `dense_strides`."""
    if list(order) != sorted(order):
        dense = allocator(tuple(shape[axis] for axis in order), dtype)
        back = [order.index(axis) for axis in range(len(shape))]
        return lambda: dense().transpose(back)
    is_plain = math.prod(shape) * dtype.itemsize < recycler.SMALLEST and not describing()
    return functools.partial(np.empty if is_plain else grid.empty, shape, dtype)
