"""`Array`'s indexing. Integers and slices are done here: NumPy is slower at them on a subclass."""

from typing import Any

import numpy as np

from fastops._interop.entry import forwarding
from fastops._interop.entry.forwarding import is_array, shared_at, size_of
from fastops._interop.routes.table import SMALLEST
from fastops._jit.native import helper
from fastops._jit.pointers import WORD_BYTES, call, on_stack, view_as, words_at
from fastops._runtime import capi

_FEWEST_INDICES = 2048
_FEWEST_ASSIGNED = 1 << 18  # elements for a slice, below which NumPy copies as quickly
_MOST_DIMS = 8
_LAST_NUMBER = 16  # of NumPy's numbers for dtypes, those up to this are bools and numbers
_NOT_BASIC = -1
_method_at, _words_on_stack = view_as(forwarding.METHOD), on_stack(_MOST_DIMS * WORD_BYTES)


@helper
def _locate(shared: Any, objects: int, shape: Any, strides: Any) -> tuple[int, int]:
    """The rank and the address of what the key picks. The objects are the array and the key.

    The rank is `_NOT_BASIC` for anything but integers in range and slices on numbers.
    """
    self, key, slot = words_at(objects)[0], words_at(objects)[1], _words_on_stack()
    array, is_tuple, numbers = (
        capi.array_at(self),
        capi.type_of(key) == shared.tuple,
        words_at(slot),
    )
    parts = capi.tuple_items(key) if is_tuple else words_at(objects + WORD_BYTES)
    count, rank, address = capi.tuple_size(key) if is_tuple else 1, 0, array.data
    is_usual = (
        capi.type_of(self) == shared.Array and capi.descr_at(array.descr).number <= _LAST_NUMBER
    )
    if not (is_usual and 0 < count <= array.ndim <= _MOST_DIMS):
        return _NOT_BASIC, 0
    for axis in range(array.ndim):
        extent, stride = words_at(array.shape)[axis], words_at(array.strides)[axis]
        kind = capi.type_of(parts[axis]) if axis < count else 0
        if kind == shared.int or kind == shared.int64:
            numbers[0] = 0  # whether it overflows
            if kind == shared.int:
                index = capi.int_value(parts[axis], slot)
            else:
                index = words_at(parts[axis] + capi.SCALAR_VALUE)[0]
            if numbers[0] or not -extent <= index < extent:
                return _NOT_BASIC, 0
            address += (index + extent if index < 0 else index) * stride
            continue
        if kind == shared.slice:
            if capi.unpack_slice(parts[axis], slot, slot + WORD_BYTES, slot + 2 * WORD_BYTES):
                capi.clear_error()
                return _NOT_BASIC, 0
            extent = capi.fit_slice(extent, slot, slot + WORD_BYTES, numbers[2])
            if extent:
                address, stride = address + numbers[0] * stride, stride * numbers[2]
        elif kind:
            return _NOT_BASIC, 0
        shape[rank], strides[rank], rank = extent, stride, rank + 1
    return rank, address


@helper
def _is_routed(method: Any, objects: Any, count: int) -> bool:
    """The objects are the array, the key and any value. Few elements are NumPy's to move."""
    shared, key = shared_at(method.shared), objects[1]
    moved = size_of(key) if is_array(shared, key) else 0
    for index in range(capi.tuple_size(key) if capi.type_of(key) == shared.tuple else 0):
        part = capi.tuple_items(key)[index]
        moved += size_of(part) if is_array(shared, part) else 0
    size = max(size_of(objects[0]), moved) if moved >= _FEWEST_INDICES else 0
    if count > 2 and is_array(shared, objects[2]) and size_of(objects[2]) >= _FEWEST_ASSIGNED:
        size = max(size, size_of(objects[2]))
    return size >= SMALLEST and size >= forwarding.smallest_routed(shared, method.routed, False)


def get_item(state: int, words: int, _: int) -> int:
    method, objects = _method_at(state), words_at(words)
    shared, shape, strides = shared_at(method.shared), _words_on_stack(), _words_on_stack()
    self, array = objects[0], capi.array_at(objects[0])
    rank, address = _locate(shared, words, words_at(shape), words_at(strides))
    if rank == 0:
        return call(shared.new_scalar, address, array.descr, self)
    if rank > 0:
        descr, flags = capi.new_reference(array.descr), array.flag_bits
        view = call(
            shared.new_array, shared.ndarray, descr, rank, shape, strides, address, flags, 0
        )
        if view:
            capi.set_type(view, shared.Array)
            if np.int32(call(shared.set_base, view, capi.new_reference(self))):
                capi.decref(view)
                return 0
        return view
    if _is_routed(method, objects, 2):
        return forwarding.owning(shared, capi.call_object(method.general, words, 2, 0))
    return call(method.numpys, self, objects[1])


def set_item(state: int, words: int, _: int) -> int:
    """Without a value, it is `del`."""
    method, objects = _method_at(state), words_at(words)
    shared, self, value = shared_at(method.shared), objects[0], objects[2]
    if value and not is_array(shared, value) and capi.is_plainly_writable(self):
        unused = words_at(_words_on_stack())
        rank, address = _locate(shared, words, unused, unused)
        if rank == 0:
            return call(shared.pack, capi.array_at(self).descr, address, value)
    if not (value and _is_routed(method, objects, 3)):
        return call(method.numpys, self, objects[1], value)
    result = capi.call_object(method.general, words, 3, 0)
    capi.decref(result)
    return 0 if result else -1
