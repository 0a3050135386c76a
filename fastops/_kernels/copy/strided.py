"""Copies between arrays of any strides."""

import functools
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.common.axes import Axis
from fastops._kernels.copy import regions
from fastops._kernels.map.pointwise import copier
from fastops._plan import grid
from fastops._plan.refs import AnyArray, Ref, SameArray, as_ref, new
from fastops._plan.steps import Into, step
from fastops._plan.strides import Shape, memory_order

SMALL = 4096  # elements that NumPy moves in less time than a plan takes to make


def copy_into(target: AnyArray, source: AnyArray) -> None:
    """Copy between checked, plain arrays that do not overlap. `source` is broadcast and cast.

    Here and below, work on `Ref`s is left as a step, and work on ndarrays is done at once.
    """
    if source.dtype != target.dtype:
        convert = copier(dt.canonical("copy", target.dtype))
        if source.shape != target.shape:
            source = np.broadcast_to(source, target.shape)
        convert.run(source, out=target)
    elif isinstance(target, Ref):
        step(plan_copy, target, as_ref(source), into=Into.ANY_STRIDES)
    elif target.size < SMALL:
        target[...] = source
    else:
        _grid_for(target, source).run(regions.Arguments(target, [source]))


def copied(source: SameArray, dtype: DType | None = None) -> SameArray:
    """A new array in C order, of `dtype` or else of the source's in native byte order."""
    dtype = native(source.dtype) if dtype is None else dtype
    result: Any
    if isinstance(source, Ref):
        result = new(source.shape, dtype)
    elif source.size < SMALL and source.dtype == dtype:
        return source.copy()
    else:
        result = grid.empty(source.shape, dtype)
    copy_into(result, source)
    return result


def copied_alike(source: SameArray) -> SameArray:
    """A copy with its axes in the same order in memory. Those that broadcast still do."""
    distinct = source[(*(slice(None) if stride else slice(1) for stride in source.strides), ...)]
    order = memory_order(distinct.shape, distinct.strides)
    copy = copied(distinct.transpose(order), source.dtype).transpose(np.argsort(order).tolist())
    whole: Any = copy if copy.shape == source.shape else np.broadcast_to(copy, source.shape)
    return whole


def contiguous(array: SameArray, dtype: DType) -> SameArray:
    """The array in C order and in this dtype; itself if it is."""
    return array if array.dtype == dtype and array.flags.c_contiguous else copied(array, dtype)


def zeroed(fresh: Ref) -> Ref:
    """In a step: fill a new, unwritten array with zeros. A result gets them from the allocator."""
    if fresh.buffer.is_result:
        fresh.buffer.is_zeroed = True
    else:
        copy_into(fresh, np.zeros((), fresh.dtype))
    return fresh


def plan_copy(target: Ref, source: Ref) -> None:
    _grid_for(target, source).launch(regions.Arguments(target, [source]))


def _grid_for(target: AnyArray, source: AnyArray) -> grid.Grid:
    return _plan(target.shape, target.strides, source.shape, source.strides, target.itemsize)


def native(dtype: DType) -> DType:
    return dtype if dtype.isnative else dtype.newbyteorder()


@functools.lru_cache(maxsize=512)  # for the calls that have no plan
def _plan(
    shape: Shape, strides: Shape, source_shape: Shape, source_strides: Shape, itemsize: int
) -> grid.Grid:
    steps = [0] * (len(shape) - len(source_shape))
    steps += [step * (n > 1) for n, step in zip(source_shape, source_strides, strict=True)]
    if any(n not in (1, m) for n, m in zip(source_shape[::-1], shape[::-1], strict=False)):
        raise ValueError(f"copy: shape {source_shape} does not broadcast to {shape}")
    axes = [Axis(n, (to, step)) for n, to, step in zip(shape, strides, steps, strict=True)]
    return regions.plan([regions.Region(0, (0, 0), axes)], itemsize)
