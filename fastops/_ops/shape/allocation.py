"""Memory for the result of a function that works on both ndarrays and `Ref`s."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from numpy import ndarray

from fastops._core.dtypes import DType
from fastops._ops.sizes import check_shape
from fastops._plan import grid
from fastops._plan.operands import check_out
from fastops._plan.overlap import may_overlap
from fastops._plan.refs import new
from fastops._plan.steps import is_deferred
from fastops._plan.strides import Shape


def new_result(
    name: str,
    operands: Sequence[Any],
    shape: Shape,
    dtype: DType,
    order: Sequence[int] | None = None,
    make: Callable[[Shape, DType], ndarray] = grid.empty,
) -> Any:
    """A dense array with its axes in `order`: a `Ref` if a call on the operands is recorded."""
    try:
        if is_deferred(operands):
            return new(shape, dtype, order)
        if order is None:
            return make(shape, dtype)
        dense = make(tuple([shape[axis] for axis in order]), dtype)
        return dense.transpose([*map(order.index, range(len(shape)))])
    except ValueError:
        check_shape(name, shape, dtype.itemsize)
        raise
    except MemoryError:
        size = math.prod(shape) * dtype.itemsize
        raise MemoryError(f"{name}: cannot allocate {size} bytes for shape {shape}") from None


def can_write_now(name: str, out: Any, shape: Shape, dtype: DType, sources: Sequence[Any]) -> bool:
    """Whether a call that has no plan can use `out` in place of a new result."""
    if type(out) is not ndarray:
        return False
    check_out(name, out, shape, dtype)
    return out.dtype == dtype and not may_overlap(out, *sources)
