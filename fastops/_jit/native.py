"""Numba functions as machine code with a C calling convention: prebuilt, cached or compiled now.

Every such function takes three machine words and returns one, so that any can call any other by
its address. None may allocate or raise.
"""

import ast
import ctypes
import functools
from collections.abc import Callable
from typing import Any, TypeAlias

from fastops._core.imports import import_module
from fastops._core.intmath import ceil_div, round_up
from fastops._jit import cache, fingerprints, prebuilt
from fastops._jit.linking import Code, link
from fastops._jit.locking import compiling
from fastops._jit.progress import reported

Native: TypeAlias = Callable[[int, int, int], int]

from_python = ctypes.CFUNCTYPE(*[ctypes.c_ssize_t] * 4)  # releases the GIL

unregistered: list[Callable[..., Any]] = []  # helpers that Numba has yet to be told of
_addresses: dict[str, int] = {}


def helper(function: Callable[..., Any]) -> Any:
    """Mark a function for native ones to call."""
    unregistered.append(function)
    return function


helper(ceil_div), helper(round_up)


def remembered(function: Any, find_out: Callable[[], Any]) -> Any:
    """Python literals that depend on a function alone, from the cache's index if they are there."""
    fingerprint = fingerprints.of_own_code(function)
    if fingerprint and (known := cache.load(fingerprint, cache.INDEX)):
        return ast.literal_eval(known.decode())
    found = find_out()
    if fingerprint:
        cache.save(fingerprint, repr(found).encode(), cache.INDEX)
    return found


def payload_of(name: str, key: str, build: Callable[[], Native]) -> bytes:
    if (payload := cache.load(key)) is None:
        with reported(name):
            payload = import_module("fastops._jit.internals").object_code(build()).to_bytes()
        cache.save(key, payload)
    return payload


def compile_once(name: str, key: str, build: Callable[[], Native]) -> int:
    """The address of the function that `build` returns. `key` must determine its code."""
    return _linked(key, lambda: payload_of(name, key, build))


@functools.cache
def address_of(function: Native) -> int:
    """The address of a module-level function."""
    key = remembered(function, lambda: fingerprints.of_numba_function(function))
    name = f"{function.__module__}.{function.__name__}"
    return _linked(key, lambda: prebuilt.load(key) or payload_of(name, key, lambda: function))


def _linked(key: str, payload: Callable[[], bytes]) -> int:
    if key not in _addresses:
        with compiling():
            if key not in _addresses:
                _addresses[key] = link(Code.from_bytes(payload()))
    return _addresses[key]
