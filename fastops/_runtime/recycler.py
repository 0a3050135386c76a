"""A NumPy memory handler that reuses the memory of large results after their arrays are freed.

Fresh memory costs a page fault and a clearing pass, which for a cheap op is a third of its time.
A result also starts at a chosen place in its cache line, so that it can be aligned with an input.
That line is the first of a page. Any later one could put each store just ahead of a load from a
large input in the low 12 bits of their addresses, which stalls the load and can double the time.
The handler is in force only while we allocate a result. A thread that finds the pool in use goes
to the system's allocator, so none ever waits: not without a GIL, and not in a forked child.
"""

import ctypes
import functools
import os
from typing import Any

import numpy as np

from fastops._jit import native
from fastops._jit.linking import immortal
from fastops._jit.native import helper
from fastops._jit.pointers import (
    WORD_BYTES,
    atomic_replace,
    c_function,
    call,
    struct,
    view_as,
    words_at,
)
from fastops._runtime import capi

SMALLEST = 128 << 10  # bytes; malloc reuses smaller blocks well
_DEFAULT_MEGABYTES = 256
_SLOTS = 16
_LINE, _PAGE = 64, 4096
_SPARE = _PAGE + _LINE  # bytes around a result, to align it and to note its block

_ALLOCATOR = struct(context=np.intp, malloc=np.intp, calloc=np.intp, realloc=np.intp, free=np.intp)
_HANDLER = struct(name="S127", version=np.uint8, allocator=_ALLOCATOR)
_POOL = struct(
    busy=np.intp,  # first, so that it has the pool's address. It guards `room` and what follows.
    system=_ALLOCATOR,  # NumPy's default, which does the real allocation
    set_handler=np.intp,
    default_capsule=np.intp,
    capsule=np.intp,
    phase=np.intp,  # where in a cache line the next result starts; a race only costs speed
    limit=np.intp,
    room=np.intp,  # bytes that may still be kept
    count=np.intp,
    blocks=(np.intp, _SLOTS),  # oldest first
    sizes=(np.intp, _SLOTS),
)
_pool_at = view_as(_POOL)
_fill_bytes = c_function("memset")


@helper
def _take(pool: Any, slot: int) -> int:
    block = pool.blocks[slot]
    pool.room += pool.sizes[slot]
    pool.count -= 1
    for later in range(slot, pool.count):
        pool.blocks[later], pool.sizes[later] = pool.blocks[later + 1], pool.sizes[later + 1]
    return block


@helper
def _release_oldest(pool: Any) -> None:
    size = pool.sizes[0]
    call(pool.system.free, pool.system.context, _take(pool, 0), size + _SPARE)


@helper
def _reuse(pool: Any, size: int) -> int:
    for slot in range(pool.count - 1, -1, -1):
        if pool.sizes[slot] == size:
            return _take(pool, slot)
    return 0


@helper
def _allocate(address: int, size: int) -> int:
    pool, block = _pool_at(address), 0
    if atomic_replace(address, 0, 1):
        block = _reuse(pool, size)
        atomic_replace(address, 1, 0)
    if not block:
        block = call(pool.system.malloc, pool.system.context, size + _SPARE)
    if not block and atomic_replace(address, 0, 1):  # out of memory: give back what we keep
        while pool.count:
            _release_oldest(pool)
        atomic_replace(address, 1, 0)
        block = call(pool.system.malloc, pool.system.context, size + _SPARE)
    if not block:
        return 0
    data = block + 2 * WORD_BYTES
    data += (pool.phase - data) & _PAGE - 1
    words_at(data)[-1], words_at(data)[-2] = block, size
    return data


@helper
def _release(address: int, data: int) -> None:
    pool, block, size = _pool_at(address), words_at(data)[-1], words_at(data)[-2]
    if not (SMALLEST <= size <= pool.limit and atomic_replace(address, 0, 1)):
        call(pool.system.free, pool.system.context, block, size + _SPARE)
        return
    while pool.count == _SLOTS or pool.room < size:
        _release_oldest(pool)
    pool.blocks[pool.count], pool.sizes[pool.count] = block, size
    pool.count += 1
    pool.room -= size
    atomic_replace(address, 1, 0)


def _malloc(address: int, size: int, _: int) -> int:
    return _allocate(address, size)


def _free(address: int, data: int, _: int) -> int:
    if data:
        _release(address, data)
    return 0


def _realloc(address: int, data: int, size: int) -> int:
    moved = _allocate(address, size)
    if moved and data:
        capi.copy_bytes(moved, data, min(size, words_at(data)[-2]))
        _release(address, data)
    return moved


def _calloc(address: int, count: int, itemsize: int) -> int:
    data = _allocate(address, count * itemsize)
    return _fill_bytes(data, 0, count * itemsize) if data else 0


@helper
def switch_on(address: int, like: int) -> bool:
    """Make ours this context's handler, unless it is off or the user has set one.

    If so, `switch_off` must follow. The result is aligned like `like`, to at least 16 bytes.
    """
    if not address:
        return False
    pool = _pool_at(address)
    pool.phase = like & _LINE - 16
    previous = call(pool.set_handler, pool.capsule)
    if previous and previous != pool.default_capsule:
        capi.decref(call(pool.set_handler, previous))
    capi.decref(previous)
    return previous == pool.default_capsule


@helper
def switch_off(address: int) -> None:
    pool = _pool_at(address)
    pool.phase = 0
    capi.decref(call(pool.set_handler, pool.default_capsule))


@functools.cache
def pool_address() -> int:
    """The pool's address for native code, or null if FASTOPS_RECYCLE_MB is 0."""
    megabytes = os.environ.get("FASTOPS_RECYCLE_MB", "")
    limit = min(int(megabytes) if megabytes.isdecimal() else _DEFAULT_MEGABYTES, 1 << 40) << 20
    if not limit:
        return 0
    default = ctypes.py_object.from_address(
        capi.numpy_api(capi.ArrayApi.DEFAULT_MEMORY_HANDLER)
    ).value
    numpys = ctypes.string_at(capi.capsule_pointer(default, b"mem_handler"), _HANDLER.itemsize)
    handler, pool = immortal(np.frombuffer(numpys, _HANDLER).copy()), immortal(np.zeros(1, _POOL))
    pool["system"] = handler["allocator"]
    pool["set_handler"] = capi.numpy_api(capi.ArrayApi.SET_MEMORY_HANDLER)
    pool["default_capsule"] = id(default)
    pool["capsule"] = id(immortal(capi.new_capsule(handler.ctypes.data, b"mem_handler")))
    pool["room"] = pool["limit"] = limit
    handler["name"] = b"fastops_recycler"
    handler["allocator"]["context"] = pool.ctypes.data
    for function in (_malloc, _calloc, _realloc, _free):
        handler["allocator"][function.__name__.lstrip("_")] = native.address_of(function)
    return int(pool.ctypes.data)
