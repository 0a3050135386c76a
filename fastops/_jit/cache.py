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
# `precompile` sets this variable to the folder that must get every kernel in use, new or not.
RECORDING = "_FASTOPS_RECORDING"


def directory() -> Path | None:
    """None for a user with no home. A shared folder would let others supply the code we run."""
    if chosen := os.environ.get("FASTOPS_CACHE_DIR"):
        return Path(chosen)
    try:
        usual = Path(platformdirs.user_cache_dir("fastops"))
    except (RuntimeError, KeyError):
        return None
    return usual if usual.is_absolute() else None


@functools.cache
def _toolchain() -> str:
    versions = (numba.__version__, llvmlite.__version__, np.__version__, sys.version, sys.platform)
    target = (internals.cpu_name(), sorted(internals.cpu_features()), int(numba.config.OPT))
    return repr((versions, target))


def _file_name(content: str) -> str:
    return hashlib.sha256((_toolchain() + content).encode()).hexdigest() + ".kernel"


def _checksum(path: Path, payload: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + payload).digest()


def _read(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return payload if checksum == _checksum(path, payload) else None


def load(content: str) -> bytes | None:
    name, recording = _file_name(content), os.environ.get(RECORDING)
    if recording and (payload := _read(Path(recording, name))):
        return payload
    folder = directory()
    payload = _read(folder / name) if folder else None
    if recording and payload:
        save(content, payload)
    return payload


def save(content: str, payload: bytes) -> None:
    recording = os.environ.get(RECORDING)
    if not (folder := recording or directory()):
        return
    path = Path(folder, _file_name(content))
    draft = path.with_suffix(f".{os.urandom(8).hex()}.draft")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # private: this is code we run
        draft.write_bytes(_checksum(path, payload) + payload)
        draft.replace(path)
    except OSError:
        if recording:
            raise
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
