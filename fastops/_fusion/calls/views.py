"""NumPy's views, which are only the strides of a kernel's operands."""

import functools
import operator
from typing import Any

import numpy as np

from fastops._fusion.calls.samples import shape_after
from fastops._fusion.calls.table import Gives, handles
from fastops._fusion.errors import Unsupported
from fastops._plan.refs import Ref

_view = functools.partial(handles, gives=Gives.VIEW, overhead=150)


def _is_index(value: Any) -> bool:
    return type(value) is int or isinstance(value, np.integer)


@_view(operator.getitem)
def item(array: Ref, key: Any) -> Ref:
    for part in key if type(key) is tuple else [key]:
        bounds = [part.start, part.stop, part.step] if type(part) is slice else [part]
        if not all(x is None or x is ... or _is_index(x) for x in bounds):
            raise Unsupported("it indexes by an array or a list")
    if not shape_after(operator.getitem, array, key):
        raise Unsupported("it takes a single element")
    return array[key]


def _reshaped(array: Ref, shape: tuple[int, ...]) -> Ref:
    try:
        return array.reshape(shape)
    except ValueError:
        raise Unsupported("these strides allow no view of that shape") from None


@_view(np.reshape, "reshape")
def _reshape(array: Ref, /, *shape: Any) -> Ref:
    return _reshaped(array, shape_after(np.ndarray.reshape, array, *shape))


@_view(np.ravel, "ravel")
def _ravel(array: Ref, /) -> Ref:
    if not array.flags.c_contiguous:
        raise Unsupported("it copies")
    return array.reshape(-1)


@_view(np.expand_dims)
def _expand_dims(a: Ref, axis: Any) -> Ref:
    return a.reshape(shape_after(np.expand_dims, a, axis))


@_view(np.squeeze, "squeeze")
def _squeeze(a: Ref, axis: Any = None) -> Ref:
    return a.reshape(shape_after(np.squeeze, a, axis))


@_view("T", "transpose")
def _transpose(array: Ref, /, *axes: Any) -> Ref:
    shape_after(np.ndarray.transpose, array, *axes)
    return array.T if axes in ((), (None,)) else array.transpose(*axes)


@_view(np.transpose)
def _transposed(a: Ref, axes: Any = None) -> Ref:
    return _transpose(a, axes)


@_view(np.swapaxes, "swapaxes")
def _swap_axes(a: Ref, axis1: int, axis2: int) -> Ref:
    shape_after(np.swapaxes, a, axis1, axis2)
    return a.swapaxes(axis1, axis2)


@_view("mT")
def _matrix_transpose(array: Ref) -> Ref:
    return _swap_axes(array, -1, -2)


@_view(np.moveaxis)
def _move_axis(a: Ref, source: Any, destination: Any) -> Any:
    shape_after(np.moveaxis, a, source, destination)
    return np.moveaxis(a, source, destination)  # type: ignore[type-var]


@_view(np.broadcast_to)
def _broadcast_to(array: Ref, shape: Any) -> Any:
    return np.broadcast_to(array, shape_after(np.broadcast_to, array, shape))


@_view(np.flip)
def _flip(m: Ref, axis: Any = None) -> Ref:
    axes = range(m.ndim) if axis is None else np.lib.array_utils.normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if k in axes else 1) for k in range(m.ndim))]


@_view(np.real, "real")
def _real(array: Ref, /) -> Ref:
    return array.real


@_view(np.imag, "imag")
def _imag(array: Ref, /) -> Ref:
    if array.dtype.kind != "c":
        raise Unsupported("it makes zeros")
    return array.imag
