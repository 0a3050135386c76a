"""Numba functions as cached machine code with a C calling convention.

Every such function takes three machine words and returns one, so that any can call any other by
its address. None may allocate or raise.
"""

import contextlib
import ctypes
import functools
import hashlib
import os
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

from numba import types
from numba.extending import register_jitable

from fastops._core.intmath import ceil_div, round_up
from fastops._jit import cache, internals, signals

Native: TypeAlias = Callable[[int, int, int], int]

SIGNATURE = types.intp(types.intp, types.intp, types.intp)
from_python = ctypes.CFUNCTYPE(*[ctypes.c_ssize_t] * 4)  # releases the GIL

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (fastops[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_IMPORT_TIME = time.time()
_addresses: dict[bytes, int] = {}


def helper(function: Callable[..., Any]) -> Any:
    """Mark a function for native ones to call. Without options, it would inherit a caller's."""
    options = {"error_model": "numpy", "fastmath": False, "boundscheck": False, "_nrt": False}
    return register_jitable(**options)(function)


helper(ceil_div), helper(round_up)


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """One thread at a time compiles, and forks and signal handlers wait for it."""
    with signals.deferred(), internals.compiler_lock:
        yield


def compile_once(content: str, build: Callable[[], Native]) -> int:
    """The address of the function that `build` returns. `content` must determine its code."""
    content += _source_digest(__name__)
    key = hashlib.sha256(content.encode()).digest()
    if key in _addresses:
        return _addresses[key]
    with compiling():
        if key not in _addresses:
            payload = cache.load(content)
            if payload is None:
                symbol, code = internals.object_code(build(), SIGNATURE)
                payload = symbol.encode() + b"\0" + code
                cache.save(content, payload)
            name, _, code = payload.partition(b"\0")
            _addresses[key] = internals.link(name.decode(), code)
        return _addresses[key]


@functools.cache
def address_of(function: Native) -> int:
    """The address of a module-level function, compiled by Numba."""
    content = function.__qualname__ + _source_digest(function.__module__)
    return compile_once(content, lambda: function)


@functools.cache
def _source_digest(module: str) -> str:
    """A hash of a module of ours and of all that it imports from this package.

    It is random, so that no cached code matches, where the files may not be what is running: in a
    frozen program, and after an upgrade under a live process.
    """
    sources: dict[str, str] = {}
    pending, replaced = [module], False
    while pending:
        name = pending.pop()
        path = _ROOT.joinpath(*name.split(".")).with_suffix(".py")
        if name not in sources and path.is_file():
            sources[name] = path.read_text(encoding="utf-8")
            replaced |= _IMPORT_TIME < path.stat().st_ctime <= time.time()
            for parent, members in _IMPORT.findall(sources[name]):
                pending += [parent, *(f"{parent}.{word}" for word in re.findall(r"\w+", members))]
    if replaced or not sources:
        return os.urandom(16).hex()
    return hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()
