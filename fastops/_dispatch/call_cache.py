"""The one cache of plans, and the native call that finds a plan there and runs it.

A key has the op, the thread count, the default dtype, each array's layout, how the written arrays
overlap the others, and each setting. Numbers and strings are there by value and type, so 1, 1.0 and
True differ. So are tuples and lists, one level deep. Anything else is there by its address.
"""

import os
import threading
from typing import Any

import numpy as np

from fastops._jit.native import helper
from fastops._jit.pointers import WORD_BYTES, floats_at, on_stack, struct, view_as, words_at
from fastops._plan import program
from fastops._plan.plan import Plan
from fastops._runtime import capi, launcher

MOST_PLANS = 16384
MOST_BYTES = 128 << 20  # that they keep alive
_KEY_WORDS, _MOST_ARRAYS = 1024, 96
_ARRAY, _INT, _FLOAT, _STR, _TUPLE, _LIST, _OVERLAP = range(7)  # in a key, where no address can be

_KEY = struct(
    length=np.intp,  # past `_KEY_WORDS` if the call has no key
    count=np.intp,
    arrays=(np.intp, _MOST_ARRAYS),  # each with a reference, since a list may change meanwhile
    is_written=(np.intp, _MOST_ARRAYS),
    words=(np.intp, _KEY_WORDS + 1),
)
_WORDS_OFFSET, _ARRAYS_OFFSET = (_KEY.fields[x][1] for x in ("words", "arrays"))  # type: ignore[index]
_key_at, _key_on_stack, _word_on_stack = view_as(_KEY), on_stack(_KEY.itemsize), on_stack(8)

# By key: a `Plan.entry`, followed by the plan and by what the key has the address of.
_entries: dict[bytes, tuple[Any, ...]] = launcher.plans
_keys: list[tuple[bytes, int]] = []  # with the bytes of each plan
_total_bytes = 0
_changing = threading.Lock()


def find(key: bytes) -> Plan | None:
    entry = _entries.get(key)
    return entry[2] if entry else None


def keep(key: bytes, plan: Plan, held: Any) -> None:
    """Plans go at random to make room. By age, a cycle of too many shapes would never hit."""
    global _total_bytes
    # A huge plan counts as a quarter, or it would push out all the others each time it came.
    entry, size = (*plan.entry, plan, held), min(plan.nbytes, MOST_BYTES // 4)
    if _changing.locked():  # perhaps by the code that a signal handler has interrupted
        return
    with _changing:
        if key in _entries:
            return
        while _keys and (len(_keys) >= MOST_PLANS or _total_bytes + size > MOST_BYTES):
            at = hash((key, len(_keys))) % len(_keys)
            _keys[at], _keys[-1] = _keys[-1], _keys[at]
            old_key, old_size = _keys.pop()
            _entries.pop(old_key, None)
            _total_bytes -= old_size
        _keys.append((key, size))
        _entries[key] = entry
        _total_bytes += size


@helper
def _append(key: Any, word: int) -> None:
    key.words[min(key.length, _KEY_WORDS)] = word
    key.length += 1


@helper
def _append_array(key: Any, obj: int, is_written: int) -> None:
    if key.count == _MOST_ARRAYS:
        key.length += _KEY_WORDS
        return
    key.arrays[key.count], key.is_written[key.count] = capi.new_reference(obj), is_written
    key.count += 1
    array = capi.array_at(obj)
    descr, flags = capi.descr_at(array.descr), array.flag_bits & (capi.ALIGNED | capi.WRITEABLE)
    _append(key, _ARRAY)
    _append(key, array.ndim | flags | np.intp(descr.byte_order) << 16 | np.intp(descr.number) << 24)
    for axis in range(array.ndim):
        _append(key, words_at(array.shape)[axis])
        _append(key, words_at(array.strides)[axis])


@helper
def _append_item(process: Any, key: Any, obj: int, is_written: int) -> None:
    kind, word = capi.type_of(obj), _word_on_stack()
    words_at(word)[0] = 0
    if kind == process.ndarray:
        _append_array(key, obj, is_written)
    elif kind == process.int:
        _append(key, _INT)
        _append(key, capi.int_value(obj, word))
        key.length += _KEY_WORDS if words_at(word)[0] else 0  # it overflowed
    elif kind == process.float:
        floats_at(word)[0] = capi.float_value(obj)
        _append(key, _FLOAT)
        _append(key, words_at(word)[0])
    elif kind == process.str:
        text = capi.utf8_of(obj, word)
        size = words_at(word)[0] if text else _KEY_WORDS * WORD_BYTES
        _append(key, _STR)
        _append(key, size)
        for start in range(0, size if text else 0, WORD_BYTES):
            words_at(word)[0] = 0
            capi.copy_bytes(word, text + start, min(size - start, WORD_BYTES))
            _append(key, words_at(word)[0])
        if not text:
            capi.clear_error()
            key.length += _KEY_WORDS
    else:
        _append(key, obj)


@helper
def _span(obj: int) -> tuple[int, int]:
    array = capi.array_at(obj)
    low, high, is_empty = array.data, array.data + capi.descr_at(array.descr).itemsize, False
    for axis in range(array.ndim):
        reach = words_at(array.strides)[axis] * (words_at(array.shape)[axis] - 1)
        low, high = low + min(reach, 0), high + max(reach, 0)
        is_empty |= words_at(array.shape)[axis] == 0
    return (0, 0) if is_empty else (low, high)


@helper
def _write_key(process: Any, key: Any, objects: Any, count: int) -> None:
    """The objects are the op, a bit for each argument that it writes, and the arguments."""
    key.length = key.count = 0
    _append(key, objects[0])
    _append(key, launcher.thread_count(process))
    _append(key, process.default_changes)
    written = capi.index_value(objects[1])
    for position in range(count - 2):
        obj, is_written = objects[2 + position], written >> position & 1
        kind = capi.type_of(obj)
        if kind != process.tuple and kind != process.list:
            _append_item(process, key, obj, is_written)
            continue
        items = capi.as_tuple(obj)
        if not items:
            capi.clear_error()
            key.length += _KEY_WORDS
            continue
        _append(key, _TUPLE if kind == process.tuple else _LIST)
        _append(key, capi.tuple_size(items))
        for index in range(min(capi.tuple_size(items), _KEY_WORDS)):
            _append_item(process, key, capi.tuple_items(items)[index], is_written)
        capi.decref(items)

    for target in range(key.count):
        low, high = _span(key.arrays[target]) if key.is_written[target] else (0, 0)
        for other in range(key.count if high else 0):
            other_low, other_high = _span(key.arrays[other])
            if other != target and other_low < high and low < other_high:
                gap = capi.array_at(key.arrays[other]).data - capi.array_at(key.arrays[target]).data
                _append(key, _OVERLAP)
                _append(key, target << 32 | other << 1 | (gap == 0))


def _call(state: int, objects: int, count: int) -> int:
    """Takes what `_write_key` does. On a miss, the op is called with the arguments.

    If the op is None, the next object is the op, and this gives the key, or None if there is none.
    """
    process, address = launcher.process_of(state), _key_on_stack()
    key, wants_key = _key_at(address), words_at(objects)[0] == process.none
    objects, count = objects + wants_key * WORD_BYTES, count - wants_key
    _write_key(process, key, words_at(objects), count)
    if key.length > _KEY_WORDS:
        result = capi.new_reference(process.none)
    else:
        result = capi.new_bytes(address + _WORDS_OFFSET, key.length * WORD_BYTES)
    if result and not wants_key:
        entry = capi.dict_get(process.plans, result)
        capi.decref(result)
        if entry:
            result = program.run(process, entry, words_at(address + _ARRAYS_OFFSET))
            capi.decref(entry)
        else:
            op, arguments = words_at(objects)[0], objects + 2 * WORD_BYTES
            result = capi.call_object(op, arguments, count - 2, 0)
    for index in range(key.count):
        capi.decref(key.arrays[index])
    return result


call = launcher.lazy_builtin(_call, globals(), "call")


def key_of(op: Any, written: int, *arguments: Any) -> bytes | None:
    return call(None, op, written, *arguments)


def _after_fork() -> None:
    global _changing
    _changing = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
