"""Memory for intermediates: where each lies in an arena, and the arenas that calls take in turn."""

import collections
import os

import numpy as np

from fastops._core.intmath import round_up
from fastops._simd.lang.memory import CACHE_LINE

SMALLEST = 16 << 10  # bytes; malloc reuses smaller blocks, and is quicker than the checks on `out`
_DEFAULT_MEGABYTES = 256

# A call has its arena from `take` to `give_back`. A deque needs no lock, so a fork is safe.
_idle: collections.deque[np.ndarray] = collections.deque()


class Buffers:
    """Hands out buffers while a plan is made, and again once their values are dead."""

    def __init__(self) -> None:
        self.sizes: list[int] = []
        self._free: list[int] = []

    def claim(self, size: int) -> int:
        """The free buffer that is nearest in size, grown if need be, or else a new one."""
        if not self._free:
            self._free.append(len(self.sizes))
            self.sizes.append(0)
        buffer = min(self._free, key=lambda x: (self.sizes[x] < size, abs(self.sizes[x] - size)))
        self._free.remove(buffer)
        self.sizes[buffer] = max(self.sizes[buffer], round_up(size, CACHE_LINE))
        return buffer

    def release(self, buffer: int) -> None:
        self._free.append(buffer)


def take(size: int) -> np.ndarray:
    """At least this many bytes, aligned to a cache line."""
    try:
        arena = _idle.pop()
        if arena.size >= size:
            return arena
    except IndexError:
        pass
    arena = np.empty(size + CACHE_LINE, np.uint8)
    return arena[-arena.ctypes.data % CACHE_LINE :]


def give_back(arena: np.ndarray) -> None:
    megabytes = os.environ.get("FASTOPS_FUSE_MB", "")
    cap = (int(megabytes) if megabytes.isdecimal() else _DEFAULT_MEGABYTES) << 20
    if arena.size <= cap:
        _idle.append(arena)
    try:
        while sum(idle.size for idle in _idle.copy()) > cap:
            _idle.popleft()
    except IndexError:  # another thread has taken them
        pass
