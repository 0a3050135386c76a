"""Checking the arrays and settings of a statistic."""

from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._plan.operands import as_int, broadcast


def one_axis(name: str, axis: Any, ndim: int) -> int:
    """`axis` counted from the front."""
    axis = as_int(name, "axis", axis)
    if not -ndim <= axis < ndim:
        raise IndexError(f"{name}: axis {axis} is out of range for a {ndim}-d array")
    return axis % ndim


def series_axis(name: str, axis: Any, ndim: int) -> int:
    """`one_axis`, which may come as a sequence of one, as in numbagg."""
    is_wrapped = isinstance(axis, tuple | list) and len(axis) == 1
    return one_axis(name, axis[0] if is_wrapped else axis, ndim)


def many_axes(name: str, axis: Any, ndim: int) -> tuple[int, ...]:
    """The axes that an int or a sequence names, in the order given. None names them all."""
    if axis is None:
        return tuple(range(ndim))
    listed = axis if isinstance(axis, list | tuple) else (axis,)
    axes = tuple(one_axis(name, each, ndim) for each in listed)
    if len(set(axes)) < len(axes):
        raise ValueError(f"{name}: axis {tuple(listed)} names an axis twice")
    return axes


def whole_number(name: str, label: str, value: Any, least: int = 0) -> int:
    value = as_int(name, label, value)
    if value < least:
        raise ValueError(f"{name}: {label} must be at least {least}, got {value}")
    return value


def float_dtype(name: str, dtype: DType) -> DType:
    """The dtype of a mean: a float keeps its own, and all else becomes float64."""
    dtype = dt.canonical(name, dtype)
    return dtype if dtype in dt.FLOATING else dt.FLOAT64


def common_float_dtype(name: str, arrays: list[Any]) -> DType:
    dtypes = {float_dtype(name, x.dtype) for x in arrays}
    return dtypes.pop() if len(dtypes) == 1 else dt.FLOAT64 if dt.FLOAT64 in dtypes else dt.FLOAT32


def total_dtype(name: str, dtype: DType) -> DType:
    """The dtype of a sum: a float keeps its own, and all else has 64 bits."""
    dtype = dt.canonical(name, dtype)
    return dtype if dtype in dt.FLOATING else dt.UINT64 if dtype.kind == "u" else dt.INT64


def in_one_shape(name: str, arrays: list[Any]) -> list[Any]:
    """One or two series, broadcast against each other."""
    if arrays[0].shape == arrays[-1].shape:
        return arrays
    shape = broadcast(name, [x.shape for x in arrays])
    return [np.broadcast_to(x, shape) for x in arrays]
