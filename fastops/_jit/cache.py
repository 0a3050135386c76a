"""Machine code on disk. A raced, damaged, stale or unwritable cache only costs time.

There is one file per kernel and no index. Its name hashes all that the code depends on, and it
starts with a checksum of its name and content.
"""

import contextlib
import functools
import hashlib
import os
import sys
from pathlib import Path

import llvmlite
import numba
import numpy as np
import platformdirs

from fastops._jit import internals

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def directory() -> Path:
    return Path(os.environ.get("FASTOPS_CACHE_DIR") or platformdirs.user_cache_dir("fastops"))


@functools.cache
def _toolchain() -> str:
    versions = (numba.__version__, llvmlite.__version__, np.__version__, sys.version, sys.platform)
    target = (internals.cpu_name(), sorted(internals.cpu_features()), int(numba.config.OPT))
    return repr((versions, target))


def _path(content: str) -> Path:
    return directory() / (hashlib.sha256((_toolchain() + content).encode()).hexdigest() + ".kernel")


def _checksum(path: Path, payload: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + payload).digest()


def load(content: str) -> bytes | None:
    path = _path(content)
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return payload if checksum == _checksum(path, payload) else None


def save(content: str, payload: bytes) -> None:
    path = _path(content)
    draft = path.with_suffix(f".{os.urandom(8).hex()}.draft")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # private: this is code we run
        draft.write_bytes(_checksum(path, payload) + payload)
        draft.replace(path)
    except OSError:
        pass
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
