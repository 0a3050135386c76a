"""The same elements in another shape."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastops._core import dtypes as dt
from fastops._kernels.copy.strided import copied
from fastops._ops.define import Dims, OpKind, Tensor, operator
from fastops._ops.samples import call
from fastops._ops.shape import samples
from fastops._ops.shape.views import distinct_dims
from fastops._ops.sizes import check_ndim, check_shape, integers, unpacked
from fastops._plan.dims import one_dim
from fastops._plan.refs import SameArray
from fastops._plan.strides import Shape


def new_shape(name: str, array: Tensor, size: Any) -> Shape:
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


def _viewed(name: str, array: Tensor, size: Any) -> Tensor:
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


def reinterpreted(name: str, array: Tensor, dtype: Any) -> Tensor:
    """The same bytes as another dtype. If its size differs, the last axis makes up for it."""
    dtype, shape = dt.canonical(name, dtype), array.shape
    is_resized = dtype.itemsize != array.itemsize
    if is_resized and (not shape or shape[-1] * array.itemsize % dtype.itemsize):
        raise ValueError(f"{name}: shape {shape} of {array.dtype} does not divide into {dtype}")
    if not array.dtype.isnative:
        raise TypeError(f"{name}: cannot view the byte-swapped {array.dtype} as {dtype}")
    try:
        return array.view(dtype)
    except ValueError:
        raise ValueError(
            f"{name}: a view as {dtype} needs a contiguous last axis, got strides {array.strides}"
        ) from None


def squeezed(name: str, array: Tensor, dim: Dims) -> Tensor:
    shape = array.shape
    if dim is None:
        return array.reshape([length for length in shape if length != 1])
    axes = distinct_dims(name, "dim", dim, len(shape))
    return array.squeeze(tuple([axis for axis in axes if shape and shape[axis] == 1]))


def unsqueezed(name: str, array: Tensor, dim: int) -> Tensor:
    shape = list(array.shape)
    check_ndim(name, len(shape) + 1)
    shape.insert(one_dim(name, dim, len(shape) + 1), 1)
    return array.reshape(shape)


@operator(kind=OpKind.VIEW, samples=samples.reshapes)
def reshape(input: Tensor, shape: Sequence[int]) -> Tensor:
    """The elements in C order, in a shape of which one length may be -1. A view if it can be."""
    return reshaped(input, new_shape("reshape", input, shape))


@operator(kind=OpKind.VIEW, samples=samples.reshapes, aten="view")
def view(
    self: Tensor, *size: int | Sequence[int] | DTypeLike, dtype: DTypeLike | None = None
) -> Tensor:
    """`reshape` that never copies: `view(x, 2, -1)`. Given a dtype, the same bytes as that type."""
    asked = unpacked(size)
    if dtype is not None and size:
        raise TypeError("view: give either a size or a dtype, not both")
    if dtype is not None or names_a_dtype(asked):
        return reinterpreted("view", self, asked if size else dtype)
    return _viewed("view", self, asked)


@operator(aten="view_as", kind=OpKind.VIEW, samples=lambda d: [call(d.x, d.y)])
def view_as(self: Tensor, other: Tensor) -> Tensor:
    """`view` in the shape of `other`."""
    return _viewed("view_as", self, other.shape)


@operator(kind=OpKind.VIEW, samples=samples.matrix)
def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """The axes from `start_dim` to `end_dim`, inclusive, merged into one. A view if it can be."""
    shape, ndim = input.shape, input.ndim
    start, stop = one_dim("flatten", start_dim, ndim), one_dim("flatten", end_dim, ndim) + 1
    if start >= stop:
        raise ValueError(f"flatten: start_dim {start_dim} comes after end_dim {end_dim}")
    merged = (*shape[:start], math.prod(shape[start:stop]), *shape[stop:])
    return reshaped(input, merged)


@operator(aten="unflatten.int", kind=OpKind.VIEW, samples=lambda d: [call(d.x, 1, (4, -1))])
def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """A view with `dim` split into axes of these lengths, of which one may be -1."""
    name, shape = "unflatten", input.shape
    axis, asked = one_dim(name, dim, input.ndim), integers(name, "sizes", sizes)
    if not (shape and asked):
        raise ValueError(f"{name}: cannot split dim {dim} of shape {shape} into {asked}")
    lengths = _fitted_shape(name, shape[axis : axis + 1], input.itemsize, asked)
    return _viewed(name, input, (*shape[:axis], *lengths, *shape[axis + 1 :]))


@operator(aten="ravel", kind=OpKind.VIEW, samples=samples.matrix)
def ravel(input: Tensor) -> Tensor:
    """The elements in C order as a contiguous vector: a view if the input is contiguous."""
    return (input if input.flags.c_contiguous else copied(input)).reshape(-1)


@operator(kind=OpKind.VIEW, samples=samples.squeezes, aten="squeeze.dim squeeze.dims")
def squeeze(input: Tensor, dim: Dims = None) -> Tensor:
    """A view without the axes of length 1, or without those among `dim`. Longer ones stay."""
    return squeezed("squeeze", input, dim)


@operator(aten="unsqueeze", kind=OpKind.VIEW, samples=samples.unsqueezes)
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """A view with a new axis of length 1, which is axis `dim` of the result."""
    return unsqueezed("unsqueeze", input, dim)


@operator(kind=OpKind.VIEW, samples=samples.unsqueezes)
def expand_dims(x: Tensor, axes: int | Sequence[int]) -> Tensor:
    """A view with new axes of length 1, which are the `axes` of the result."""
    listed = integers("expand_dims", "axes", axes)
    shape, ndim = list(x.shape), x.ndim + len(listed)
    check_ndim("expand_dims", ndim)
    for axis in sorted(distinct_dims("expand_dims", "axes", listed, ndim)):
        shape.insert(axis, 1)
    return x.reshape(shape)
