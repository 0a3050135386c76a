"""Machine code on disk. A raced, damaged, stale or unwritable cache only costs time.

A *kernel* file holds code. An *index* file says which kernel some code gave, so that it need not be
traced again. A file's name hashes all that it depends on, and the file starts with a mark
and a checksum of its name and content. Its modification time is that of its last use.
"""

import contextlib
import hashlib
import os
import re
import time
from pathlib import Path

import platformdirs

from fastops._jit import toolchain

KERNEL, INDEX = ".kernel", ".index"
# `precompile` sets this variable to the folder that must get every kernel in use, new or not.
RECORDING = "_FASTOPS_RECORDING"
PRECOMPILED = "precompiled"  # a folder that has this file is never pruned
_MARK = b"fastops\0"
_HEAD_BYTES = len(_MARK) + hashlib.sha256().digest_size
_OWN_NAME = re.compile(r"[0-9a-f]{64}\.(kernel|index|[0-9a-f]{16}\.draft)")
_DEFAULT_MEGABYTES = 256
_BLOCK_BYTES = 4096  # that a file takes at least
_FRESH_SECONDS = 600  # within which another use is not noted
_room: dict[Path, float] = {}  # bytes that this process may add before it counts again


def directory() -> Path | None:
    """None for a user with no home. A shared folder would let others supply the code we run."""
    if chosen := os.environ.get("FASTOPS_CACHE_DIR"):
        return Path(chosen)
    try:
        usual = Path(platformdirs.user_cache_dir("fastops"))
    except (RuntimeError, KeyError):
        return None
    return usual if usual.is_absolute() else None


def _file_name(key: str, suffix: str) -> str:
    return hashlib.sha256((toolchain.description() + key).encode()).hexdigest() + suffix


def sealed(name: str, payload: bytes) -> bytes:
    return _MARK + hashlib.sha256(name.encode() + payload).digest() + payload


def unsealed(name: str, stored: bytes) -> bytes | None:
    payload = stored[_HEAD_BYTES:]
    return payload if stored == sealed(name, payload) else None


def _read(path: Path) -> bytes | None:
    try:
        payload = unsealed(path.name, path.read_bytes())
    except OSError:
        return None
    with contextlib.suppress(OSError):
        is_old = time.time() - path.stat().st_mtime > _FRESH_SECONDS
        if is_old and not path.with_name(PRECOMPILED).exists():
            os.utime(path)
    return payload


def load(key: str, suffix: str = KERNEL) -> bytes | None:
    name, recording = _file_name(key, suffix), os.environ.get(RECORDING)
    if recording and (payload := _read(Path(recording, name))):
        return payload
    folder = directory()
    payload = _read(folder / name) if folder else None
    if recording and payload:
        save(key, payload, suffix)
    return payload


def save(key: str, payload: bytes, suffix: str = KERNEL) -> None:
    recording = os.environ.get(RECORDING)
    if not (folder := recording or directory()):
        return
    path = Path(folder, _file_name(key, suffix))
    draft = path.with_suffix(f".{os.urandom(8).hex()}.draft")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # private: this is code we run
        size = draft.write_bytes(sealed(path.name, payload))
        draft.replace(path)
        _keep_to_size(path.parent, size)
    except OSError:
        if recording:
            raise
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _on_disk(size: int) -> int:
    return size + -size % _BLOCK_BYTES


def _keep_to_size(folder: Path, added: int) -> None:
    """Counting takes long, so it is done only when this process has added a part of the room."""
    _room[folder] = _room.get(folder, 0) - _on_disk(added)
    if _room[folder] >= 0 or (folder / PRECOMPILED).exists():
        return
    megabytes = os.environ.get("FASTOPS_CACHE_MB", "")
    limit = (int(megabytes) if megabytes.isdecimal() else _DEFAULT_MEGABYTES) << 20
    files = []
    with os.scandir(folder) as entries:
        for entry in entries:
            with contextlib.suppress(OSError):  # another process has removed it
                if _OWN_NAME.fullmatch(entry.name) and entry.is_file(follow_symlinks=False):
                    status = entry.stat()
                    files.append((status.st_mtime_ns, _on_disk(status.st_size), entry.path))
    total = sum(size for _, size, _ in files)
    for _, size, path in sorted(files) if total > limit else ():
        if total <= limit * 0.9:
            break
        total -= size
        with contextlib.suppress(OSError), open(path, "rb") as file:
            is_ours = file.read(len(_MARK)) == _MARK
            file.close()
            if is_ours:
                os.unlink(path)
    _room[folder] = (limit - total) / 4  # other processes may be adding too
