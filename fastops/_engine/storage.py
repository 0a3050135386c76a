"""Views with strides of our choosing, and the buffer that bounds them."""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray
from numpy.lib.stride_tricks import as_strided


def restrided(array: ndarray, shape: Sequence[int], strides: Sequence[int]) -> ndarray:
    """A view from the same first element. The caller sees that it holds only `array`'s elements."""
    if array.flags.forc:  # five times as fast
        return ndarray(shape, array.dtype, array, 0, strides)
    if array.dtype.kind == "V":  # bfloat16, which the array interface cannot spell
        return as_strided(array.view(np.uint16), shape, strides).view(array.dtype)
    return as_strided(array, shape, strides)


def storage_of(name: str, array: ndarray) -> tuple[ndarray, int]:
    """The contiguous memory that `array` is a view of, and its first element's offset in bytes.

    This is all that the last array among its bases spans. Nothing is known of memory beyond that.
    """
    owner = array
    while (base := _base_of(owner)) is not None:
        owner = base
    if owner.dtype.hasobject:
        raise TypeError(f"{name}: the array's buffer also holds objects ({owner.dtype})")
    storage = owner if owner.flags.forc else _span_of(owner)
    return storage, 0 if storage is array else array.ctypes.data - storage.ctypes.data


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
