"""Copies between arrays of any strides."""

import functools

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.promotion import Typing
from fastops._kernels.common.axes import Axis
from fastops._kernels.copy import regions
from fastops._kernels.map.pointwise import Pointwise
from fastops._plan import grid
from fastops._plan.describing import describing
from fastops._plan.strides import Shape

SMALL = 4096  # elements that NumPy moves in less time than a plan takes to make


def copy_into(target: ndarray, source: ndarray) -> None:
    """Copy between checked, plain arrays that do not overlap. `source` is broadcast and cast."""
    if describing():
        return
    if source.dtype != target.dtype:
        convert = _converter(dt.canonical("copy", target.dtype))
        if source.shape != target.shape:
            source = np.broadcast_to(source, target.shape)
        convert.run(source, out=target)
    elif target.size < SMALL:
        target[...] = source
    else:
        plan = _plan(target.shape, target.strides, source.shape, source.strides, target.itemsize)
        plan.run(target, source)


def copied(source: ndarray, dtype: DType | None = None) -> ndarray:
    """A new array in C order, of `dtype` or else of the source's in native byte order."""
    dtype = native(source.dtype) if dtype is None else dtype
    if source.size < SMALL and source.dtype == dtype and not describing():
        return source.copy()
    result = grid.empty(source.shape, dtype)
    copy_into(result, source)
    return result


def native(dtype: DType) -> DType:
    return dtype if dtype.isnative else dtype.newbyteorder()


@functools.cache
def _converter(dtype: DType) -> Pointwise:
    return Pointwise("copy", lambda x: x, lambda _, kinds: Typing((kinds[0].dtype,), dtype, dtype))


@functools.lru_cache(maxsize=512)
def _plan(
    shape: Shape, strides: Shape, source_shape: Shape, source_strides: Shape, itemsize: int
) -> grid.Grid:
    steps = [0] * (len(shape) - len(source_shape))
    steps += [step * (n > 1) for n, step in zip(source_shape, source_strides, strict=True)]
    if any(n not in (1, m) for n, m in zip(source_shape[::-1], shape[::-1], strict=False)):
        raise ValueError(f"copy: shape {source_shape} does not broadcast to {shape}")
    axes = [Axis(n, (to, step)) for n, to, step in zip(shape, strides, steps, strict=True)]
    return regions.plan([regions.Region(0, (0, 0), axes)], itemsize)
