"""Arrays of any layout, in memory that ends at pages which nobody may read or write."""

import ctypes
import mmap
import os
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

PAGE = mmap.PAGESIZE
_libc = ctypes.CDLL(None) if os.name == "posix" else None


def fenced_memory(size):
    """At least `size` bytes between two guard pages, which need POSIX to take effect."""
    room = -(-max(size, 1) // PAGE) * PAGE
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * PAGE), np.uint8)
    for fence in (0, PAGE + room) if _libc else ():
        address = ctypes.c_void_p(memory.ctypes.data + fence)
        assert _libc.mprotect(address, ctypes.c_size_t(PAGE), 0) == 0
    memory[PAGE:-PAGE] = 0xFF  # NaN in every float type, so a stray read shows in a result
    return memory[PAGE:-PAGE]


def fenced(x):
    """Two copies of a dense array in its memory order: after a guard page, and before one."""
    copies = []
    for at_end in (False, True):
        memory = fenced_memory(x.nbytes)
        start = len(memory) - x.nbytes if at_end else 0
        copies.append(np.ndarray(x.shape, x.dtype, memory, start, x.strides))
        copies[-1][...] = x
    return copies


class Layout(NamedTuple):
    order: tuple  # the axes, innermost first
    steps: tuple  # for each axis; 0 broadcasts
    padding: int = 0  # elements after each row
    margin: int = 0  # bytes between the array and the guard page
    swapped: bool = False

    def strides(self, like):
        strides, pitch = [0] * like.ndim, like.itemsize
        for axis in self.order:
            strides[axis] = pitch * self.steps[axis]
            pitch = max(pitch, abs(strides[axis]) * like.shape[axis])
            pitch += self.padding * like.itemsize * (axis == self.order[0])
        return strides

    def reaches(self, like):
        return [max(n - 1, 0) * x for n, x in zip(like.shape, self.strides(like), strict=True)]

    def size(self, like):
        return sum(map(abs, self.reaches(like))) + like.itemsize + self.margin

    def view(self, like, memory, at_end):
        """An array with the shape and dtype of `like`, against one end of the memory."""
        lowest = len(memory) - self.size(like) if at_end else self.margin
        first = lowest - sum(reach for reach in self.reaches(like) if reach < 0)
        swap = self.swapped and like.dtype.kind != "V"  # bfloat16 has one byte order
        dtype = like.dtype.newbyteorder() if swap else like.dtype
        return np.ndarray(like.shape, dtype, memory, first, self.strides(like))

    def representable(self, x):
        """`x`, repeating its first values along the axes that broadcast."""
        kept = (slice(None if step else 1) for step in self.steps)
        return np.broadcast_to(x[(*kept, ...)], x.shape).copy()


@st.composite
def layouts(draw, ndim, broadcasts):
    c_order = tuple(reversed(range(ndim)))
    kind = draw(st.sampled_from(["contiguous", "contiguous", "permuted", "strided", "foreign"]))
    order = c_order if kind == "contiguous" else tuple(draw(st.permutations(c_order)))
    if kind in ("contiguous", "permuted"):
        return Layout(order, (1,) * ndim)
    step = st.sampled_from([1, 1, 1, -1, 2, -2, 3] + [0] * broadcasts)
    layout = Layout(order, tuple(draw(step) for _ in order), draw(st.sampled_from([0, 1, 5])))
    if kind == "strided":
        return layout
    return layout._replace(margin=draw(st.integers(0, 3)), swapped=draw(st.booleans()))
