"""Views with strides of our choosing, and the buffer that bounds them."""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray
from numpy.lib.stride_tricks import as_strided

from fastops._plan.refs import Ref, SameArray
from fastops._runtime.capi import address_of, is_writable


def view_of(memory: ndarray, layout: Ref, offset: int) -> ndarray:
    """The array that a `Ref` stands for, `offset` bytes from its memory's first element."""
    if not layout.size:
        return np.empty(layout.shape, layout.dtype)
    span = memory if memory.flags.forc else _span_of(memory)
    offset += 0 if span is memory else address_of(memory) - address_of(span)
    view = ndarray(layout.shape, layout.dtype, span, offset, layout.strides)
    if not layout.is_writable:
        view.flags.writeable = False
    return view


def restrided(array: SameArray, shape: Sequence[int], strides: Sequence[int]) -> SameArray:
    """A view from the same first element. The caller sees that it holds only `array`'s elements.

    `as_strided` takes five times as long as making a view of a contiguous buffer.
    """
    if isinstance(array, Ref):
        return array.restrided(shape, strides)
    if array.flags.forc:
        return ndarray(shape, array.dtype, array, 0, strides)
    base = array.base
    if type(base) is ndarray and base.flags.forc and is_writable(base) == is_writable(array):
        return ndarray(shape, array.dtype, base, address_of(array) - address_of(base), strides)
    if array.dtype.kind == "V":  # bfloat16, which the array interface cannot spell
        return as_strided(array.view(np.uint16), shape, strides).view(array.dtype)
    return as_strided(array, shape, strides)


def storage_of(name: str, array: ndarray) -> tuple[ndarray, int]:
    """The contiguous memory that `array` is a view of, and its first element's offset in bytes.

    This is all that the last array among its bases spans. Nothing is known of memory beyond that.
    """
    owner = array
    while owner.base is not None and (base := _base_of(owner)) is not None:
        owner = base
    if owner.dtype.hasobject:
        raise TypeError(f"{name}: the array's buffer also holds objects ({owner.dtype})")
    storage = owner if owner.flags.forc else _span_of(owner)
    return storage, 0 if storage is array else address_of(array) - address_of(storage)


def _base_of(array: ndarray) -> ndarray | None:
    base = array.base
    if not isinstance(base, ndarray):
        base = getattr(base, "base", None)  # NumPy's stride tricks put an object in between
    return base if isinstance(base, ndarray) else None


def _span_of(array: ndarray) -> ndarray:
    """The bytes from the lowest element to the highest."""
    array = np.asarray(array)
    lowest = array[tuple(slice(-1, None) if step < 0 else slice(1) for step in array.strides)]
    reach = sum((n - 1) * abs(step) for n, step in zip(array.shape, array.strides, strict=True))
    return as_strided(lowest.reshape(1).view(np.uint8), (reach + array.itemsize,), (1,))
