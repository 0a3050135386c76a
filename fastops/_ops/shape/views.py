"""Views that reorder axes, or show the parts of complex numbers."""

import functools
from collections.abc import Sequence
from typing import Any

from fastops._core import dtypes as dt
from fastops._kernels.copy.strided import copied
from fastops._ops.define import OpKind, Tensor, operator
from fastops._ops.pointwise.sign import conj
from fastops._ops.samples import call
from fastops._ops.shape import samples
from fastops._ops.sizes import check_ndim, integers
from fastops._plan.dims import one_dim
from fastops._plan.operands import as_array


def distinct_dims(name: str, label: str, dims: Any, ndim: int) -> list[int]:
    """The axes that an int or a sequence names, in the order given."""
    listed = integers(name, label, dims)
    axes = [dim if 0 <= dim < ndim else one_dim(name, dim, ndim) for dim in listed]
    if len(set(axes)) < len(axes):
        raise ValueError(f"{name}: {label} {listed} names an axis twice")
    return axes


def transposed(name: str, array: Tensor, dim0: int, dim1: int) -> Tensor:
    ndim = array.ndim
    first, second = one_dim(name, dim0, ndim), one_dim(name, dim1, ndim)
    return array.swapaxes(first, second) if ndim else array[...]


def permuted(name: str, array: Tensor, dims: Sequence[int]) -> Tensor:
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


def matrix_transposed(name: str, array: Tensor) -> Tensor:
    if array.ndim > 2:
        raise ValueError(f"{name}: expected at most 2 dims, got shape {array.shape}")
    return array.T


def _last_two_swapped(name: str, array: Tensor) -> Tensor:
    if array.ndim == 1:
        raise ValueError(f"{name}: expected a matrix or a batch of them, got shape {array.shape}")
    return array.mT if array.ndim else array[...]


def _conjugated(array: Tensor) -> Tensor:
    return conj(array) if array.dtype.kind == "c" else array


def _complex(name: str, array: Tensor) -> Tensor:
    if array.dtype.kind != "c":
        raise TypeError(f"{name}: expected a complex dtype, got {array.dtype}")
    return array


def as_pairs(name: str, input: Tensor) -> Tensor:
    array = _complex(name, input)
    check_ndim(name, array.ndim + 1)
    return array[..., None].view(array.real.dtype)


def from_pairs(name: str, input: Tensor) -> Tensor:
    if input.dtype.char not in "efd":
        raise TypeError(f"{name}: expected float16, float32 or float64, got {input.dtype}")
    if input.shape[-1:] != (2,):
        raise ValueError(f"{name}: the last axis must have length 2, got shape {input.shape}")
    dtype = dt.COMPLEX128 if input.itemsize == 8 else dt.COMPLEX64
    if input.strides[-1] != input.itemsize and input.size:
        raise ValueError(f"{name}: the last axis must be contiguous, got strides {input.strides}")
    pairs = copied(input, dt.FLOAT32) if input.itemsize == 2 else input
    return pairs.view(dtype if pairs.dtype.isnative else dtype.newbyteorder())[..., 0]


@operator(aten="alias", kind=OpKind.VIEW, samples=samples.matrix)
def alias(self: Tensor) -> Tensor:
    """A new view of the whole array."""
    return self[...]


@operator(aliases=["swapdims"], aten="swapaxes swapdims", kind=OpKind.VIEW, samples=samples.swaps)
def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """A view with two axes swapped. NumPy's `transpose` is `permute`."""
    return transposed("transpose", input, dim0, dim1)


@operator(kind=OpKind.VIEW, samples=samples.swaps)
def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    """`transpose`, with other names for its arguments."""
    return transposed("swapaxes", input, axis0, axis1)


@operator(kind=OpKind.VIEW, samples=samples.permutations, aten="permute")
def permute(input: Tensor, dims: Sequence[int]) -> Tensor:
    """A view whose axis `i` is the input's axis `dims[i]`."""
    return permuted("permute", input, dims)


@operator(
    aliases=["moveaxis"], aten="moveaxis.int movedim.int", kind=OpKind.VIEW, samples=samples.swaps
)
def movedim(input: Tensor, source: int | Sequence[int], destination: int | Sequence[int]) -> Tensor:
    """A view with the axes `source` at the places `destination`. The others keep their order."""
    source = integers("movedim", "source", source)
    destination = integers("movedim", "destination", destination)
    return input.transpose(_order_after_move(input.ndim, source, destination))


@operator(aten="t", kind=OpKind.VIEW, samples=samples.matrix)
def t(input: Tensor) -> Tensor:
    """A matrix's transpose, as a view. Arrays of fewer dims stay as they are."""
    return matrix_transposed("t", input)


@operator(aten="numpy_T", kind=OpKind.VIEW, samples=samples.matrix)
def numpy_T(self: Tensor) -> Tensor:
    """A view with all axes reversed: `Tensor.T`."""
    return self.T


@operator(aten="mT", kind=OpKind.VIEW, samples=samples.matrix)
def mT(self: Tensor) -> Tensor:
    """A view with the last two axes swapped."""
    return _last_two_swapped("mT", self)


@operator(aliases=["mH"], aten="adjoint mH", kind=OpKind.VIEW, samples=samples.matrix)
def adjoint(input: Tensor) -> Tensor:
    """The conjugate transpose of the last two axes.

    Real input gives a view. Complex input gives a new array, as NumPy cannot conjugate lazily.
    """
    return _conjugated(_last_two_swapped("adjoint", input))


@operator(aten="matrix_H", kind=OpKind.VIEW, samples=samples.matrix)
def matrix_H(self: Tensor) -> Tensor:
    """`adjoint` of a single matrix: `Tensor.H`."""
    if self.ndim not in (0, 2):
        raise ValueError(f"matrix_H: expected a matrix, got shape {self.shape}")
    return _conjugated(self.T)


@operator(aten="real", kind=OpKind.VIEW, samples=samples.matrix)
def real(input: Tensor) -> Tensor:
    """A view of the real parts. Real input is handed back."""
    return input.real


@operator(aten="imag", kind=OpKind.VIEW, samples=samples.matrix)
def imag(input: Tensor) -> Tensor:
    """A view of the imaginary parts. Real input is an error."""
    return _complex("imag", input).imag


@operator(aten="view_as_real", kind=OpKind.VIEW, samples=samples.matrix)
def view_as_real(input: Tensor) -> Tensor:
    """A view of complex numbers with a new last axis: their real and imaginary parts."""
    return as_pairs("view_as_real", input)


@operator(aten="view_as_complex", kind=OpKind.VIEW, samples=lambda d: [call(d.rows(2))])
def view_as_complex(input: Tensor) -> Tensor:
    """A view of the pairs along a contiguous last axis as complex numbers.

    float16 gives a new array of complex64, as NumPy has no complex32.
    """
    return from_pairs("view_as_complex", input)


@operator(aten="resolve_conj", kind=OpKind.VIEW, samples=samples.matrix)
def resolve_conj(input: Tensor | complex) -> Tensor:
    """The input itself: NumPy arrays are never conjugated lazily."""
    return as_array("resolve_conj", input)


@operator(aten="resolve_neg", kind=OpKind.VIEW, samples=samples.matrix)
def resolve_neg(input: Tensor | complex) -> Tensor:
    """The input itself: NumPy arrays are never negated lazily."""
    return as_array("resolve_neg", input)
