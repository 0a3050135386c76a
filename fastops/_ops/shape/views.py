"""Views that reorder axes, or show the parts of complex numbers."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._ops.define import ArrayLike, Tensor, operator
from fastops._ops.pointwise.casting import converter
from fastops._ops.pointwise.sign import conj
from fastops._ops.sizes import check_ndim, integers, like
from fastops._plan.describing import describing, placeholder
from fastops._plan.dims import one_dim
from fastops._plan.operands import as_tensor, hand_back


def distinct_dims(name: str, label: str, dims: Any, ndim: int) -> list[int]:
    """The axes that an int or a sequence names, in the order given."""
    listed = integers(name, label, dims)
    axes = [dim if 0 <= dim < ndim else one_dim(name, dim, ndim) for dim in listed]
    if len(set(axes)) < len(axes):
        raise ValueError(f"{name}: {label} {listed} names an axis twice")
    return axes


def transposed(name: str, array: ndarray, dim0: int, dim1: int) -> ndarray:
    ndim = array.ndim
    first, second = one_dim(name, dim0, ndim), one_dim(name, dim1, ndim)
    return array.swapaxes(first, second) if ndim else array.view()


def permuted(name: str, array: ndarray, dims: Sequence[int]) -> ndarray:
    axes = distinct_dims(name, "dims", dims, array.ndim)
    if len(axes) != array.ndim:
        raise ValueError(f"{name}: dims {dims} do not name each axis of shape {array.shape}")
    return array.transpose(axes)


@functools.lru_cache(maxsize=512)
def _order_after_move(ndim: int, source: Sequence[int], destination: Sequence[int]) -> list[int]:
    moved = distinct_dims("movedim", "source", source, ndim)
    places = distinct_dims("movedim", "destination", destination, ndim)
    if len(moved) != len(places):
        raise ValueError(f"movedim: source {source} and destination {destination} differ in length")
    order = [axis for axis in range(ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return order if ndim else []


def matrix_transposed(name: str, array: ndarray) -> ndarray:
    if array.ndim > 2:
        raise ValueError(f"{name}: expected at most 2 dims, got shape {array.shape}")
    return array.T


def _last_two_swapped(name: str, array: ndarray) -> ndarray:
    if array.ndim == 1:
        raise ValueError(f"{name}: expected a matrix or a batch of them, got shape {array.shape}")
    return array.mT if array.ndim else array.view()


def _conjugated(array: ndarray) -> ndarray:
    return conj(array) if array.dtype.kind == "c" else array


def _complex(name: str, input: ArrayLike) -> ndarray:
    array = as_tensor(name, input)
    if array.dtype.kind != "c":
        raise TypeError(f"{name}: expected a complex dtype, got {array.dtype}")
    return array


@operator(aten="alias")
def alias(self: ArrayLike) -> Tensor:
    """A new view of the whole array."""
    return like(self, as_tensor("alias", self).view())


@operator(aliases=["swapdims"], aten="swapaxes swapdims")
def transpose(input: ArrayLike, dim0: int, dim1: int) -> Tensor:
    """A view with two axes swapped. NumPy's `transpose` is `permute`."""
    return like(input, transposed("transpose", as_tensor("transpose", input), dim0, dim1))


@operator()
def swapaxes(input: ArrayLike, axis0: int, axis1: int) -> Tensor:
    """`transpose`, with other names for its arguments."""
    return like(input, transposed("swapaxes", as_tensor("swapaxes", input), axis0, axis1))


@operator()
def permute(input: ArrayLike, dims: Sequence[int]) -> Tensor:
    """A view whose axis `i` is the input's axis `dims[i]`."""
    return like(input, permuted("permute", as_tensor("permute", input), dims))


@operator(aliases=["moveaxis"], aten="moveaxis.int movedim.int")
def movedim(
    input: ArrayLike, source: int | Sequence[int], destination: int | Sequence[int]
) -> Tensor:
    """A view with the axes `source` at the places `destination`. The others keep their order."""
    array = as_tensor("movedim", input)
    source = integers("movedim", "source", source)
    destination = integers("movedim", "destination", destination)
    return like(input, array.transpose(_order_after_move(array.ndim, source, destination)))


@operator(aten="t")
def t(input: ArrayLike) -> Tensor:
    """A matrix's transpose, as a view. Arrays of fewer dims stay as they are."""
    return like(input, matrix_transposed("t", as_tensor("t", input)))


@operator(aten="numpy_T")
def numpy_T(self: ArrayLike) -> Tensor:
    """A view with all axes reversed: `Tensor.T`."""
    return like(self, as_tensor("numpy_T", self).T)


@operator(aten="mT")
def mT(self: ArrayLike) -> Tensor:
    """A view with the last two axes swapped."""
    return like(self, _last_two_swapped("mT", as_tensor("mT", self)))


@operator(aliases=["mH"], aten="adjoint mH")
def adjoint(input: ArrayLike) -> Tensor:
    """The conjugate transpose of the last two axes.

    Real input gives a view. Complex input gives a new array, as NumPy cannot conjugate lazily.
    """
    return like(input, _conjugated(_last_two_swapped("adjoint", as_tensor("adjoint", input))))


@operator(aten="matrix_H")
def matrix_H(self: ArrayLike) -> Tensor:
    """`adjoint` of a single matrix: `Tensor.H`."""
    array = as_tensor("matrix_H", self)
    if array.ndim not in (0, 2):
        raise ValueError(f"matrix_H: expected a matrix, got shape {array.shape}")
    return like(self, _conjugated(array.T))


@operator(aten="real")
def real(input: ArrayLike) -> Tensor:
    """A view of the real parts. Real input is handed back."""
    return like(input, as_tensor("real", input).real)


@operator(aten="imag")
def imag(input: ArrayLike) -> Tensor:
    """A view of the imaginary parts. Real input is an error."""
    return like(input, _complex("imag", input).imag)


@operator(aten="view_as_real")
def view_as_real(input: ArrayLike) -> Tensor:
    """A view of complex numbers with a new last axis: their real and imaginary parts."""
    array = _complex("view_as_real", input)
    check_ndim("view_as_real", array.ndim + 1)
    if describing():
        return like(input, placeholder((*array.shape, 2), array.real.dtype, array))
    return like(input, array[..., None].view(array.real.dtype))


@operator(aten="view_as_complex")
def view_as_complex(input: ArrayLike) -> Tensor:
    """A view of the pairs along a contiguous last axis as complex numbers.

    float16 gives a new array of complex64, as NumPy has no complex32.
    """
    name = "view_as_complex"
    array = as_tensor(name, input)
    if array.dtype.char not in "efd":
        raise TypeError(f"{name}: expected float16, float32 or float64, got {array.dtype}")
    if array.shape[-1:] != (2,):
        raise ValueError(f"{name}: the last axis must have length 2, got shape {array.shape}")
    dtype = dt.COMPLEX128 if array.itemsize == 8 else dt.COMPLEX64
    if describing():
        return like(input, placeholder(array.shape[:-1], dtype, array))
    if array.strides[-1] != array.itemsize and array.size:
        raise ValueError(f"{name}: the last axis must be contiguous, got strides {array.strides}")
    if array.itemsize == 2:
        array = converter(name, dt.FLOAT32).run(array, out=np.empty(array.shape, dt.FLOAT32))
    return like(input, array.view(dtype if array.dtype.isnative else dtype.newbyteorder())[..., 0])


@operator(aten="resolve_conj")
def resolve_conj(input: ArrayLike) -> Tensor:
    """The input itself: NumPy arrays are never conjugated lazily."""
    return hand_back("resolve_conj", input)


@operator(aten="resolve_neg")
def resolve_neg(input: ArrayLike) -> Tensor:
    """The input itself: NumPy arrays are never negated lazily."""
    return hand_back("resolve_neg", input)
