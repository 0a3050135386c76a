"""The runtime's machine code, which is compiled when the package is built.

It is the same for every CPU of an architecture. Where it is missing or does not match, as after an
edit, a function is compiled on its first use like any kernel.
"""

import pkgutil
from pathlib import Path

from fastops._jit import cache, fingerprints, toolchain

FOLDER = "runtime"  # in this package


def _file_name(key: str) -> str:
    return fingerprints.digest(toolchain.interpreter() + key) + cache.KERNEL


def load(key: str) -> bytes | None:
    try:
        stored = pkgutil.get_data(__package__, f"{FOLDER}/{(name := _file_name(key))}")
    except OSError:
        return None
    return stored and cache.unsealed(name, stored)


def save(folder: Path, key: str, payload: bytes) -> Path:
    path = folder / _file_name(key)
    path.write_bytes(cache.sealed(path.name, payload))
    return path
