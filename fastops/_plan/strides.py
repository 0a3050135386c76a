"""How arrays lie in memory."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from fastops._core.dtypes import DType

Shape: TypeAlias = tuple[int, ...]
Layout: TypeAlias = tuple[DType, Shape, Shape]  # dtype, shape, strides


def layout_of(array: Any) -> Layout:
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


def reshaped_strides(layout: Layout, shape: Sequence[int]) -> Shape:
    """Those of a view with this shape and as many elements, or a ValueError if there is none."""
    dtype, old_shape, old_strides = layout
    if 0 in old_shape:
        return dense_strides(shape, dtype.itemsize)
    axes = [(n, stride) for n, stride in zip(old_shape, old_strides, strict=True) if n != 1]
    strides, left, stride = [], 1, dtype.itemsize  # `left` elements lie `stride` apart
    for extent in reversed(shape):
        if left == 1 and extent > 1:
            left, stride = axes.pop()
        while left % extent:
            more, outer_stride = axes.pop()
            if outer_stride != left * stride:
                raise ValueError(f"strides {old_strides} allow no view of shape {tuple(shape)}")
            left *= more
        strides.append(stride)
        left, stride = left // extent, stride * extent
    return tuple(reversed(strides))


def order_of(array: Any) -> list[int] | None:
    """The order in which a copy keeps this array's layout, or None for C order."""
    return None if array.flags.c_contiguous else memory_order(array.shape, array.strides)


def channels_last(array: Any) -> list[int] | None:
    """The order of a batch of images or volumes whose channels are innermost, which torch keeps."""
    if array.ndim not in (4, 5) or array.flags.c_contiguous:
        return None
    order = [0, *range(2, array.ndim), 1]
    return order if array.transpose(order).flags.c_contiguous else None


def miniature(array: Any, dtype: np.dtype[Any]) -> np.ndarray:
    """Ones with at most two along each axis, and strides that compare as the array's do."""
    ranks = sorted({0, *map(abs, array.strides)})
    steps = [ranks.index(abs(x)) for x in array.strides]
    shape, memory = [min(n, 2) for n in array.shape], np.ones(sum(steps) + 1, dtype)
    return np.ndarray(shape, dtype, memory, 0, [x * dtype.itemsize for x in steps])
