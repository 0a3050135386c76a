"""Where an op that only moves data writes: straight into `out` whenever that is safe."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from fastops._dtypes import DType
from fastops._engine import grid, operands
from fastops._engine.copy.strided import Shape, copy_into, empty_in_order, native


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
        target = operands.as_out(name, out)
        operands.check_out(name, target, shape, dtype)
        if target.dtype == dtype and not any(np.may_share_memory(target, x) for x in sources):
            return target
    try:
        return grid.empty(shape, dtype) if order is None else empty_in_order(shape, dtype, order)
    except ValueError:
        cause = "dimensions" if len(shape) > 64 else "elements"
        raise ValueError(f"{name}: shape {shape} has too many {cause}") from None
    except MemoryError:
        size = math.prod(shape) * dtype.itemsize
        raise MemoryError(f"{name}: cannot allocate {size} bytes for shape {shape}") from None


def handed_over(target: ndarray, out: Any, inputs: Sequence[Any]) -> Any:
    """What the op returns, once its `destination` is filled."""
    if out is None:
        return operands.like_inputs(target, inputs)
    if not np.may_share_memory(target, out):
        copy_into(np.asarray(out), target)
    return out


def is_in_place(name: str, array: ndarray, out: Any) -> bool:
    """Whether `out` is exactly the input's memory. If so, it has been checked."""
    if out is None:
        return False
    target = operands.as_out(name, out)
    same = target is array or (
        (target.shape, target.strides, target.dtype) == (array.shape, array.strides, array.dtype)
        and target.ctypes.data == array.ctypes.data
    )
    if same:
        operands.check_out(name, target, array.shape, native(array.dtype))
    return same


def channels_last(array: ndarray) -> list[int] | None:
    """The order of a batch of images or volumes whose channels are innermost, which torch keeps."""
    if array.ndim not in (4, 5) or array.flags.c_contiguous:
        return None
    order = [0, *range(2, array.ndim), 1]
    return order if array.transpose(order).flags.c_contiguous else None
