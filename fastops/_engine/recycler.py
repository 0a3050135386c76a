"""A NumPy memory handler that reuses the memory of large results after their arrays are freed.

Fresh memory costs a page fault and a clearing pass, which for a cheap op is a third of its time.
The handler is in force only while we allocate a result. NumPy calls it with the GIL held.
"""

import contextlib
import ctypes
import functools
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastops._engine import cpython as py
from fastops._jit import native
from fastops._jit.internals import immortal
from fastops._jit.native import helper
from fastops._jit.pointers import call, struct, view_as

SMALLEST = 256 << 10  # bytes; malloc reuses smaller blocks well
_DEFAULT_MEGABYTES = 256
_SLOTS = 16
_SET_HANDLER, _DEFAULT_HANDLER = 304, 306  # slots of NumPy's C API

_ALLOCATOR = struct(context=np.intp, malloc=np.intp, calloc=np.intp, realloc=np.intp, free=np.intp)
_HANDLER = struct(name="S127", version=np.uint8, allocator=_ALLOCATOR)
_POOL = struct(
    system=_ALLOCATOR,  # NumPy's default, which does the real allocation
    set_handler=np.intp,
    default_capsule=np.intp,
    capsule=np.intp,
    room=np.intp,  # bytes that may still be kept
    limit=np.intp,
    count=np.intp,
    blocks=(np.intp, _SLOTS),  # oldest first
    sizes=(np.intp, _SLOTS),
)
_pool_at = view_as(_POOL)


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
    call(pool.system.free, pool.system.context, _take(pool, 0), size)


def _malloc(address: int, size: int, _: int) -> int:
    pool = _pool_at(address)
    for slot in range(pool.count - 1, -1, -1):
        if pool.sizes[slot] == size:
            return _take(pool, slot)
    block = call(pool.system.malloc, pool.system.context, size)
    while not block and pool.count:
        _release_oldest(pool)
        block = call(pool.system.malloc, pool.system.context, size)
    return block


def _free(address: int, block: int, size: int) -> int:
    pool = _pool_at(address)
    if not (block and SMALLEST <= size <= pool.limit):
        return call(pool.system.free, pool.system.context, block, size)
    while pool.count == _SLOTS or pool.room < size:
        _release_oldest(pool)
    pool.blocks[pool.count], pool.sizes[pool.count] = block, size
    pool.count += 1
    pool.room -= size
    return 0


@helper
def switch_on(address: int) -> bool:
    """Make ours this context's handler, unless the user has set one. If so, `switch_off` next."""
    pool = _pool_at(address)
    previous = call(pool.set_handler, pool.capsule)
    if previous and previous != pool.default_capsule:
        py.decref(call(pool.set_handler, previous))
    py.decref(previous)
    return previous == pool.default_capsule


@helper
def switch_off(address: int) -> None:
    pool = _pool_at(address)
    py.decref(call(pool.set_handler, pool.default_capsule))


@contextlib.contextmanager
def in_force() -> Iterator[None]:
    """`switch_on` and `switch_off` for Python code."""
    if not pool_address():
        yield
        return
    set_handler, ours, default = _python_interface()
    previous = set_handler(ours)
    try:
        if previous is not default:
            set_handler(previous)
        yield
    finally:
        set_handler(previous)


@functools.cache
def _python_interface() -> tuple[Any, Any, Any]:
    pool = np.frombuffer(ctypes.string_at(pool_address(), _POOL.itemsize), _POOL)[0]
    set_handler = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)(int(pool["set_handler"]))
    capsules = (ctypes.cast(int(pool[x]), ctypes.py_object) for x in ("capsule", "default_capsule"))
    return set_handler, *(capsule.value for capsule in capsules)


@functools.cache
def pool_address() -> int:
    """The pool's address for native code, or null if FASTOPS_RECYCLE_MB is 0."""
    megabytes = os.environ.get("FASTOPS_RECYCLE_MB", "")
    limit = min(int(megabytes) if megabytes.isdecimal() else _DEFAULT_MEGABYTES, 1 << 40) << 20
    if not limit:
        return 0
    default = ctypes.py_object.from_address(py.numpy_api(_DEFAULT_HANDLER)).value
    numpys = ctypes.string_at(py.capsule_pointer(default, b"mem_handler"), _HANDLER.itemsize)
    handler, pool = immortal(np.frombuffer(numpys, _HANDLER).copy()), immortal(np.zeros(1, _POOL))
    pool["system"] = handler["allocator"]
    pool["set_handler"] = py.numpy_api(_SET_HANDLER)
    pool["default_capsule"] = id(default)
    pool["capsule"] = id(immortal(py.new_capsule(handler.ctypes.data, b"mem_handler")))
    pool["room"] = pool["limit"] = limit
    # NumPy's own calloc and realloc stay: they ignore their context.
    handler["name"] = b"fastops_recycler"
    handler["allocator"]["context"] = pool.ctypes.data
    handler["allocator"]["malloc"] = native.address_of(_malloc)
    handler["allocator"]["free"] = native.address_of(_free)
    return int(pool.ctypes.data)
