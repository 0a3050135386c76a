"""Keeps the freed blocks of NumPy's default allocator for its next arrays, for `accelerate`.

`malloc` hands large blocks back to the system, so each temporary of an expression pays for its
pages anew. Setting a handler would reach one thread's context only, so we stand in for the
default handler's own functions. Every block is still NumPy's own, with no header:
it may be freed with or without us, whenever it was allocated.
"""

import ctypes
import functools
import os
from typing import Any

import numpy as np

from fastops._jit import gates, native
from fastops._jit.linking import immortal
from fastops._jit.native import helper
from fastops._jit.pointers import atomic_replace, call, words_at
from fastops._runtime import capi, recycler
from fastops._runtime.recycler import (
    _HANDLER,
    _POOL,
    _SLOTS,
    _fill_bytes,
    _pool_at,
    _release_oldest,
    _reuse,
    _take,
)

_SMALLEST = 64 << 10  # bytes; two such blocks at the top of the heap already make malloc trim it
# Larger zeros are always fresh pages from calloc, which cost nothing until they are touched.
_LARGEST_CLEARED = 32 << 20


@helper
def _trimmed(pool: Any, size: int) -> int:
    """The closest block that is up to half as large again, cut down to this size."""
    best = -1
    for slot in range(pool.count):
        fits = size < pool.sizes[slot] <= size + size // 2
        if fits and (best < 0 or pool.sizes[slot] <= pool.sizes[best]):
            best = slot
    if best < 0:
        return 0
    block = _take(pool, best)
    return call(pool.system.realloc, pool.system.context, block, size) or block


@helper
def _kept_block(address: int, size: int) -> int:
    if not atomic_replace(address, 0, 1):
        return 0
    block = _reuse(_pool_at(address), size) or _trimmed(_pool_at(address), size)
    atomic_replace(address, 1, 0)
    return block


@helper
def _gave_back(address: int) -> bool:
    """Free all that is kept. False if there was nothing, or another thread has the pool."""
    pool = _pool_at(address)
    if not atomic_replace(address, 0, 1):
        return False
    had_any = pool.count > 0
    while pool.count:
        _release_oldest(pool)
    atomic_replace(address, 1, 0)
    return had_any


def _malloc(address: int, arguments: int, _: int) -> int:
    system, size = _pool_at(address).system, words_at(arguments)[1]
    block = _kept_block(address, size) or call(system.malloc, system.context, size)
    return call(system.malloc, system.context, size) if not block and _gave_back(address) else block


def _calloc(address: int, arguments: int, _: int) -> int:
    count, itemsize = words_at(arguments)[1], words_at(arguments)[2]
    system, size = _pool_at(address).system, count * itemsize
    block = _kept_block(address, size) if size <= _LARGEST_CLEARED else 0
    if block:
        return _fill_bytes(block, 0, size)
    block = call(system.calloc, system.context, count, itemsize)
    if not block and _gave_back(address):
        return call(system.calloc, system.context, count, itemsize)
    return block


def _free(address: int, arguments: int, _: int) -> int:
    pool, block, size = _pool_at(address), words_at(arguments)[1], words_at(arguments)[2]
    if block and atomic_replace(address, 0, 1):
        if size <= pool.limit:
            while pool.count == _SLOTS or pool.room < size:
                _release_oldest(pool)
            pool.blocks[pool.count], pool.sizes[pool.count] = block, size
            pool.count += 1
            pool.room -= size
            block = 0
        atomic_replace(address, 1, 0)
        if not block:
            return 0
    return call(pool.system.free, pool.system.context, block, size)


def _set_limit(address: int, limit: int, _: int) -> int:
    """Also frees all that is kept."""
    pool = _pool_at(address)
    while not atomic_replace(address, 0, 1):
        pass
    while pool.count:
        _release_oldest(pool)
    pool.room = pool.limit = limit
    atomic_replace(address, 1, 0)
    return 0


_SIZES: dict[native.Native, gates.Size] = {
    _malloc: gates.Size.IN_SECOND_WORD,
    _calloc: gates.Size.IN_SECOND_WORD,  # NumPy counts in bytes
    _free: gates.Size.IN_THIRD_WORD,
}
NATIVE = (*_SIZES, _set_limit)


def _record_at(address: int, layout: np.dtype[Any]) -> np.ndarray:
    memory = (ctypes.c_char * layout.itemsize).from_address(address)
    return np.frombuffer(memoryview(memory), layout)


class Keeper:
    """The switch. It does nothing if FASTOPS_RECYCLE_MB is 0."""

    def __init__(self) -> None:
        results = recycler.pool_address()
        self._limit = int(_record_at(results, _POOL)["limit"][0]) if results else 0
        slot = capi.numpy_api(capi.ArrayApi.DEFAULT_MEMORY_HANDLER)
        handler = capi.capsule_pointer(ctypes.py_object.from_address(slot).value, b"mem_handler")
        self._allocator = _record_at(handler, _HANDLER)["allocator"]
        self._pool = pool = immortal(np.zeros(1, _POOL))
        self._ours, table = {}, gates.new_gates([*_SIZES.values()])
        for gate, function in zip(table, _SIZES, strict=True):
            name = function.__name__.lstrip("_")
            gate["smallest"], gate["original"] = _SMALLEST, self._allocator[name][0]
            gate["function"], gate["state"] = native.address_of(function), pool.ctypes.data
            self._ours[name] = gate["address"]
        set_limit = native.from_python(native.address_of(_set_limit))
        self._set_limit = functools.partial(set_limit, pool.ctypes.data)
        pool["system"] = self._allocator
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._after_fork)

    def install(self) -> None:
        if self._limit:
            self._set_limit(self._limit, 0)
            for name, address in self._ours.items():
                self._allocator[name] = address

    def remove(self) -> None:
        for name in self._ours:
            self._allocator[name] = self._pool["system"][name]
        self._set_limit(0, 0)

    def _after_fork(self) -> None:
        pool = self._pool
        if pool["busy"]:  # a thread that is gone left the list half changed
            pool["count"], pool["room"], pool["busy"] = 0, pool["limit"], 0
