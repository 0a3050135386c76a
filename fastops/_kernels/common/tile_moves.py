"""Calling a strided copy from Numba code."""

from typing import TypeAlias

from fastops._jit.native import helper
from fastops._jit.pointers import WORD_BYTES, call, on_stack, words_at

View: TypeAlias = tuple[int, int, int]  # an address, and the steps between rows and between columns

_words_on_stack = on_stack(8 * WORD_BYTES)


@helper
def move(copy_kernel: int, target: View, source: View, rows: int, cols: int) -> None:
    address = _words_on_stack()
    words = words_at(address)
    words[0], words[1], words[2] = target
    words[3], words[4], words[5] = source
    words[6], words[7] = rows, cols
    call(copy_kernel, address, address + 3 * WORD_BYTES, address + 6 * WORD_BYTES)


@helper
def stage(
    copy_kernel: int, view: View, scratch: int, itemsize: int, rows: int, cols: int, inward: bool
) -> None:
    """Copy a tile into dense scratch memory, or out of it."""
    dense = scratch, cols * itemsize, itemsize
    move(copy_kernel, dense if inward else view, view if inward else dense, rows, cols)
