"""The same elements in another shape."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import DTypeLike

from fastops._core import dtypes as dt
from fastops._kernels.copy.strided import copied
from fastops._ops.define import ArrayLike, Dims, Tensor, operator
from fastops._ops.shape.views import distinct_dims
from fastops._ops.sizes import check_ndim, check_shape, integers, like, unpacked
from fastops._plan.describing import describing, placeholder
from fastops._plan.dims import one_dim
from fastops._plan.operands import as_tensor
from fastops._plan.refs import SameArray
from fastops._plan.strides import Shape


def new_shape(name: str, array: ndarray, size: Any) -> Shape:
    """`size` with any -1 worked out. It must hold exactly the array's elements."""
    return _fitted_shape(name, array.shape, array.itemsize, integers(name, "the shape", size))


@functools.lru_cache(maxsize=512)
def _fitted_shape(name: str, old: Shape, itemsize: int, asked: Shape) -> Shape:
    shape, count = asked, math.prod(old)
    if -1 in asked:
        if asked.count(-1) > 1 or 0 in asked:
            raise ValueError(f"{name}: the -1 in shape {asked} could stand for any length")
        at = asked.index(-1)
        shape = (*asked[:at], count // abs(math.prod(asked)), *asked[at + 1 :])
    check_shape(name, shape, itemsize)
    if math.prod(shape) != count:
        raise ValueError(f"{name}: shape {asked} does not fit an array of shape {old}")
    return shape


def reshaped(array: SameArray, shape: Shape) -> SameArray:
    """A view if the strides allow one, else a copy."""
    if array.flags.c_contiguous:
        return array.reshape(shape)
    try:
        return array.reshape(shape, copy=False)
    except ValueError:
        return copied(array).reshape(shape)


def _viewed(name: str, array: ndarray, size: Any) -> ndarray:
    shape = new_shape(name, array, size)
    try:
        return array.reshape(shape, copy=False)
    except ValueError:
        raise ValueError(
            f"{name}: shape {array.shape} with strides {array.strides} has no view of shape "
            f"{shape}; use reshape"
        ) from None


def names_a_dtype(size: Any) -> bool:
    return type(size) not in (int, tuple) and isinstance(size, (type, np.dtype, str))


def reinterpreted(name: str, array: ndarray, dtype: Any) -> ndarray:
    """The same bytes as another dtype. If its size differs, the last axis makes up for it."""
    dtype, shape = dt.canonical(name, dtype), array.shape
    if dtype.itemsize != array.itemsize:
        if not shape or shape[-1] * array.itemsize % dtype.itemsize:
            raise ValueError(f"{name}: shape {shape} of {array.dtype} does not divide into {dtype}")
        shape = (*shape[:-1], shape[-1] * array.itemsize // dtype.itemsize)
    if describing():
        return placeholder(shape, dtype, array)
    if not array.dtype.isnative:
        raise TypeError(f"{name}: cannot view the byte-swapped {array.dtype} as {dtype}")
    try:
        return array.view(dtype)
    except ValueError:
        raise ValueError(
            f"{name}: a view as {dtype} needs a contiguous last axis, got strides {array.strides}"
        ) from None


def squeezed(name: str, array: ndarray, dim: Dims) -> ndarray:
    shape = array.shape
    if dim is None:
        return array.reshape([length for length in shape if length != 1])
    axes = distinct_dims(name, "dim", dim, len(shape))
    return array.squeeze(tuple([axis for axis in axes if shape and shape[axis] == 1]))


def unsqueezed(name: str, array: ndarray, dim: int) -> ndarray:
    shape = list(array.shape)
    check_ndim(name, len(shape) + 1)
    shape.insert(one_dim(name, dim, len(shape) + 1), 1)
    return array.reshape(shape)


@operator()
def reshape(input: ArrayLike, shape: Sequence[int]) -> Tensor:
    """The elements in C order, in a shape of which one length may be -1. A view if it can be."""
    array = as_tensor("reshape", input)
    return like(input, reshaped(array, new_shape("reshape", array, shape)))


@operator()
def view(
    self: ArrayLike, *size: int | Sequence[int] | DTypeLike, dtype: DTypeLike | None = None
) -> Tensor:
    """`reshape` that never copies: `view(x, 2, -1)`. Given a dtype, the same bytes as that type."""
    array, asked = as_tensor("view", self), unpacked(size)
    if dtype is not None and size:
        raise TypeError("view: give either a size or a dtype, not both")
    if dtype is not None or names_a_dtype(asked):
        return like(self, reinterpreted("view", array, asked if size else dtype))
    return like(self, _viewed("view", array, asked))


@operator(aten="view_as")
def view_as(self: ArrayLike, other: ArrayLike) -> Tensor:
    """`view` in the shape of `other`."""
    name = "view_as"
    return like(self, _viewed(name, as_tensor(name, self), as_tensor(name, other).shape))


@operator()
def flatten(input: ArrayLike, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """The axes from `start_dim` to `end_dim`, inclusive, merged into one. A view if it can be."""
    array = as_tensor("flatten", input)
    shape, ndim = array.shape, array.ndim
    start, stop = one_dim("flatten", start_dim, ndim), one_dim("flatten", end_dim, ndim) + 1
    if start >= stop:
        raise ValueError(f"flatten: start_dim {start_dim} comes after end_dim {end_dim}")
    merged = (*shape[:start], math.prod(shape[start:stop]), *shape[stop:])
    return like(input, reshaped(array, merged))


@operator(aten="ravel")
def ravel(input: ArrayLike) -> Tensor:
    """The elements in C order as a contiguous vector: a view if the input is contiguous."""
    array = as_tensor("ravel", input)
    is_dense = array.flags.c_contiguous or describing()
    return like(input, (array if is_dense else copied(array)).reshape(-1))


@operator()
def squeeze(input: ArrayLike, dim: Dims = None) -> Tensor:
    """A view without the axes of length 1, or without those among `dim`. Longer ones stay."""
    return like(input, squeezed("squeeze", as_tensor("squeeze", input), dim))


@operator(aten="unsqueeze")
def unsqueeze(input: ArrayLike, dim: int) -> Tensor:
    """A view with a new axis of length 1, which is axis `dim` of the result."""
    return like(input, unsqueezed("unsqueeze", as_tensor("unsqueeze", input), dim))


@operator()
def expand_dims(x: ArrayLike, axes: int | Sequence[int]) -> Tensor:
    """A view with new axes of length 1, which are the `axes` of the result."""
    array, listed = as_tensor("expand_dims", x), integers("expand_dims", "axes", axes)
    shape, ndim = list(array.shape), array.ndim + len(listed)
    check_ndim("expand_dims", ndim)
    for axis in sorted(distinct_dims("expand_dims", "axes", listed, ndim)):
        shape.insert(axis, 1)
    return like(x, array.reshape(shape))
