"""Repeating a known call without Python: `recall(*parts)`.

Reading arrays' dtypes, shapes and strides in Python and hashing them takes longer than a product of
16 x 16 matrices. A key has shapes and strides by value, and dtypes, other parts and the items of
tuples by address. So 1, 1.0 and True never share a key. The outcome is

- an ndarray: the result of the `Launch` that was remembered;
- bytes: a key for `remember`;
- whatever else was remembered, or None.
"""

from typing import Any, NamedTuple

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._jit.native import helper
from fastops._jit.pointers import WORD_BYTES, on_stack, words_at
from fastops._plan import grid
from fastops._runtime import capi, launcher, recycler

_MOST_CALLS = 2048
_KEY_WORDS = 256
_key_on_stack = on_stack(_KEY_WORDS * WORD_BYTES)
_ARRAY, _TUPLE = 0, 1  # in a key, where no address can be

# By key: what is remembered or a launch's record, then all that has its address in either.
_known = launcher.known_calls
dt.on_default_change.append(_known.clear)


class Part(NamedTuple):
    """Among a launch's arguments: this part of the call, which is an array."""

    position: int


RESULT = Part(-1)


class Launch(NamedTuple):
    """A call that is one grid writing one new array in C order."""

    grid: grid.Grid
    shape: tuple[int, ...]
    dtype: DType
    arguments: tuple[Any, ...]


def remember(key: bytes, parts: tuple[Any, ...], outcome: Any) -> None:
    """Only for parts that cannot change, other than the arrays."""
    held = [x.dtype if type(x) is np.ndarray else x for x in parts]
    if len(_known) >= _MOST_CALLS:
        _known.clear()
    if type(outcome) is not Launch:
        _known[key] = outcome, held
        return
    launch, shape, dtype, arguments = outcome
    constants = tuple(None if type(x) is Part else x for x in arguments)
    slots = [(slot, x.position) for slot, x in enumerate(arguments) if type(x) is Part]
    is_large = np.prod(shape) * dtype.itemsize >= recycler.SMALLEST
    record = np.array([is_large, len(shape), len(slots), *shape, *sum(slots, ())], np.intp)
    _known[key] = record, launch.words, constants, dtype, held


@helper
def _append(key: Any, length: int, address: int, count: int) -> int:
    for index in range(min(count, _KEY_WORDS - length)):
        key[length + index] = words_at(address)[index]
    return length + count


@helper
def _write_key(process: Any, parts: Any, count: int, key: Any) -> int:
    """Returns its length, which is too great if it did not fit."""
    length = 0
    for index in range(count):
        part = parts[index]
        if length + 3 > _KEY_WORDS:
            return _KEY_WORDS + 1
        if capi.type_of(part) == process.ndarray:
            array = capi.array_at(part)
            key[length], key[length + 1], key[length + 2] = _ARRAY, array.descr, array.ndim
            length = _append(key, length + 3, array.shape, array.ndim)
            length = _append(key, length, array.strides, array.ndim)
        elif capi.type_of(part) == process.tuple:
            key[length], key[length + 1] = _TUPLE, capi.tuple_size(part)
            length = _append(key, length + 2, part + capi.TUPLE_ITEMS, capi.tuple_size(part))
        else:
            key[length], length = part, length + 1
    return length


@helper
def _repeat(process: Any, entry: Any, parts: Any) -> int:
    """The result, or None if the launch needs threads that Python has yet to start."""
    start, descr = capi.array_at(entry[0]).data, entry[3]
    record, shape = words_at(start), start + 3 * WORD_BYTES
    is_large, rank, slots = record[0], record[1], words_at(shape + record[1] * WORD_BYTES)
    result = launcher.new_array(process, descr, rank, shape, 0, is_large, 0)
    address = grid.call_on_stack()
    if not (result and grid.read_arguments(process, address, entry[2])):
        return 0
    for index in range(record[2]):
        slot, position = slots[2 * index], slots[2 * index + 1]
        array = result if position < 0 else parts[position]
        grid.arguments_of(address)[slot] = capi.array_at(array).data
    if grid.try_to_run(process, address, entry[1]):
        return result
    capi.decref(result)
    return capi.new_reference(process.none)


def _recall(state: int, arguments: int, count: int) -> int:
    process, address = launcher.process_of(state), _key_on_stack()
    length = _write_key(process, words_at(arguments), count, words_at(address))
    if length > _KEY_WORDS:
        return capi.new_reference(process.none)
    key = capi.new_bytes(address, length * WORD_BYTES)
    entry = capi.dict_get(process.known_calls, key) if key else 0
    if not entry:
        return key
    capi.decref(key)
    if capi.tuple_size(entry) == 2:
        result = capi.new_reference(capi.tuple_items(entry)[0])
    else:
        result = _repeat(process, capi.tuple_items(entry), words_at(arguments))
    capi.decref(entry)
    return result


recall = launcher.lazy_builtin(_recall, globals(), "recall")
