"""Two-dimensional strided copies, one kernel for each element size."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastops._dtypes import COMPLEX128, INT64
from fastops._simd import target
from fastops._simd.flow import Variable, steps, when
from fastops._simd.kernel import compile_kernel
from fastops._simd.lanes import Lanes, at_most, constant, shuffle, where
from fastops._simd.memory import Pointer

_SHUFFLED_STEPS = (1, 0, -1, 2, 3, 4)  # source steps, in elements, that whole vectors can serve


class _View(NamedTuple):
    corner: Pointer
    row_step: Lanes
    col_step: Lanes

    def at(self, row: Lanes | int, col: Lanes | int) -> Pointer:
        return self.corner.plus_bytes(self.row_step * row + self.col_step * col)

    def flipped(self, flip: Lanes) -> _View:
        return _View(self.corner, *_swapped(flip, self.row_step, self.col_step))


def _swapped(swap: Lanes, a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    return where(swap, b, a), where(swap, a, b)


@functools.cache
def mover(itemsize: int) -> int:
    """The address of `move(target, source, extents)`.

    A view is three words: its address and the byte steps between rows and between columns. The
    extents are two: rows and columns.
    """
    dtype = COMPLEX128 if itemsize == 16 else np.dtype(f"u{itemsize}")

    def view(address: Lanes) -> _View:
        words = Pointer.at(address, INT64)
        return _View(Pointer.at(words[0], dtype), words[1], words[2])

    def move(target: Lanes, source: Lanes, extents: Lanes) -> None:
        words = Pointer.at(extents, INT64)
        _copy(view(target), view(source), words[0], words[1])

    return compile_kernel(move).address


def _copy(to: _View, source: _View, rows: Lanes, cols: Lanes) -> None:
    itemsize = to.corner.dtype.itemsize
    flip = (to.col_step != itemsize) & (to.row_step == itemsize) & (rows > 1)
    to, source, (rows, cols) = to.flipped(flip), source.flipped(flip), _swapped(flip, rows, cols)
    done = Variable(constant(0, INT64))  # columns

    if itemsize < 16:
        width = min(target.register_bytes() // itemsize, 32)
        side = min(width, 16 if itemsize == 4 else 8)
        with when(to.col_step == itemsize):
            for step in _SHUFFLED_STEPS:
                # A wide load reads up to the next element, so the last one is left out.
                reach = cols - (step > 1)
                with when((source.col_step == step * itemsize) & (reach >= width)):
                    _copy_vectors(to, source, rows, reach, width, step)
                    done.value = reach
            crosses = (source.row_step == itemsize) & (rows >= side) & (cols >= side)
            with when(crosses & (done.value == 0)):
                _transpose(to, source, rows, cols, side)
                done.value = cols

    to, source = (view._replace(corner=view.at(0, done.value)) for view in (to, source))
    cols = cols - done.value
    flip = (cols < 8) & (cols < rows)  # keep the inner loop long
    to, source, (rows, cols) = to.flipped(flip), source.flipped(flip), _swapped(flip, rows, cols)
    for row in steps(0, rows):
        _unrolled(cols, lambda col: to.at(row, col).store(source.at(row, col).load()))  # noqa: B023


def _unrolled(count: Lanes, body: Callable[[Lanes], None], times: int = 4) -> None:
    whole = count & -times
    for first in steps(0, whole, times):
        for offset in range(times):
            body(first + offset)
    for index in steps(whole, count):
        body(index)


def _copy_vectors(
    to: _View, source: _View, rows: Lanes, cols: Lanes, width: int, step: int
) -> None:
    for row in steps(0, rows):
        for col in steps(0, cols, width):
            col = at_most(col, cols - width)  # the last vector overlaps the one before
            start = source.at(row, 0) + col * step
            if step == 0:
                values = start.load().spread(width)
            elif step == -1:
                values = (start + (1 - width)).load(width)[::-1]
            else:
                values = start.load(width * step)[::step]
            (to.at(row, 0) + col).store(values)


def _transpose(to: _View, source: _View, rows: Lanes, cols: Lanes, side: int) -> None:
    for col in steps(0, cols, side):
        col = at_most(col, cols - side)
        for row in steps(0, rows, side):
            row = at_most(row, rows - side)
            square = transposed([source.at(row, col + line).load(side) for line in range(side)])
            for line, values in enumerate(square):
                to.at(row + line, col).store(values)


def transposed(square: list[Lanes]) -> list[Lanes]:
    """Transpose in registers: each round swaps one bit of the row number with that of the lane."""
    side, square = len(square), list(square)
    for bit in (1 << level for level in range(side.bit_length() - 1)):
        low = [side + lane - bit if lane & bit else lane for lane in range(side)]
        high = [side + lane if lane & bit else lane + bit for lane in range(side)]
        for row in (row for row in range(side) if not row & bit):
            pair = square[row], square[row + bit]
            square[row], square[row + bit] = shuffle(low, *pair), shuffle(high, *pair)
    return square
