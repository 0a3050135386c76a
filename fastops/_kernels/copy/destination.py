"""Where an op that only moves data writes: straight into `out` whenever that is safe."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from fastops._core.dtypes import DType
from fastops._kernels.copy.strided import copy_into, native
from fastops._plan import grid, operands
from fastops._plan.overlap import is_same_view as is_same_view
from fastops._plan.overlap import may_overlap as may_overlap
from fastops._plan.strides import Shape

MAX_DIMS = 64


def allocate(
    name: str,
    shape: Shape,
    dtype: DType,
    order: Sequence[int] | None = None,
    make: Callable[[Shape, DType], ndarray] = grid.empty,
) -> ndarray:
    """A dense result whose axes lie in memory in this order, outermost first."""
    try:
        if order is None:
            return make(shape, dtype)
        dense = make(tuple([shape[axis] for axis in order]), dtype)
        return dense.transpose([*map(order.index, range(len(shape)))])
    except ValueError:
        raise impossible_shape(name, shape) from None
    except MemoryError:
        size = math.prod(shape) * dtype.itemsize
        raise MemoryError(f"{name}: cannot allocate {size} bytes for shape {shape}") from None


def impossible_shape(name: str, shape: Shape) -> ValueError:
    if len(shape) > MAX_DIMS:
        return ValueError(f"{name}: shape {shape} has more than {MAX_DIMS} dims")
    cause = "a negative length" if min(shape) < 0 else "too many elements"
    return ValueError(f"{name}: shape {shape} has {cause}")


def checked_out(name: str, out: Any, shape: Shape, dtype: DType) -> ndarray:
    target = operands.as_out(name, out)
    operands.check_out(name, target, shape, dtype)
    return target


def destination(
    name: str,
    shape: Shape,
    dtype: DType,
    out: Any,
    sources: Sequence[ndarray],
    order: Sequence[int] | None = None,
) -> ndarray:
    """The checked `out`, or a new array if there is none or it differs in dtype or overlaps."""
    if out is not None:
        target = checked_out(name, out, shape, dtype)
        if target.dtype == dtype and not may_overlap(target, *sources):
            return target
    return allocate(name, shape, dtype, order)


def handed_over(target: ndarray, out: Any, inputs: Sequence[Any]) -> Any:
    """What the op returns, once its `destination` is filled."""
    if out is None:
        return operands.like_inputs(target, inputs)
    if target is not out and not np.may_share_memory(target, out):
        copy_into(np.asarray(out), target)
    return out


def is_in_place(name: str, array: ndarray, out: Any) -> bool:
    """Whether `out` is exactly the input's memory. If so, it has been checked."""
    if out is None or not is_same_view(operands.as_out(name, out), array):
        return False
    checked_out(name, out, array.shape, native(array.dtype))
    return True


Allocator = Callable[[], ndarray]  # MIGRATION


def allocator(shape: Shape, dtype: DType, order: Sequence[int] = ()) -> Allocator:  # MIGRATION
    return lambda: allocate("", shape, dtype, list(order) or None)
