"""Two-dimensional strided copies, one kernel for each element size."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastops._core.dtypes import COMPLEX128, INT64, DType
from fastops._jit.linking import immortal
from fastops._simd.lang import records, target
from fastops._simd.lang.flow import Variable, steps, when
from fastops._simd.lang.kernel import call_kernel, compile_kernel
from fastops._simd.lang.lanes import Lanes, at_least, at_most, concatenate, constant, shuffle, where
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Int

_SHUFFLED_STEPS = (1, 0, -1, 2, 3, 4)  # source steps, in elements, that whole vectors can serve
_INTERLEAVED = (2, 3, 4)  # row lengths that are built by one shuffle
_UNROLL = 4
_AHEAD = 2048  # bytes to prefetch
# The kernels compiled so far, by element size, for native code. Many programs never need one.
TABLE = immortal(np.zeros(17, np.intp))


class Tile(NamedTuple):
    """One side of a copy. Steps are in bytes."""

    address: Int
    row_step: Int
    col_step: Int


class Extents(NamedTuple):
    rows: Int
    cols: Int


def compile_copy(body: Callable[[Tile, Tile, Extents], None]) -> int:
    """The address of a kernel that takes those of its records: target, source and extents."""

    def kernel(target: Lanes, source: Lanes, extents: Lanes) -> None:
        to, origin = (records.read(Tile, Pointer.at(x, INT64)) for x in (target, source))
        body(to, origin, records.read(Extents, Pointer.at(extents, INT64)))

    return compile_kernel(kernel).address


def call_copy(kernel: Lanes, target: Tile, source: Tile, extents: Extents) -> None:
    """In traced code: call such a kernel."""
    call_kernel(kernel, *map(_on_stack, (target, source, extents)))


def _on_stack(record: tuple[Lanes, ...]) -> Lanes:
    words = Pointer.on_stack(INT64, len(record))
    for index, value in enumerate(record):
        words[index] = value
    return words.address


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
def copy_kernel(itemsize: int) -> int:
    """A `compile_copy` kernel for tiles of any strides."""
    dtype = COMPLEX128 if itemsize == 16 else np.dtype(f"u{itemsize}")
    TABLE[itemsize] = address = compile_copy(
        lambda to, source, extents: _copy(_view(to, dtype), _view(source, dtype), *extents)
    )
    return address


def _view(tile: Tile, dtype: DType) -> _View:
    return _View(Pointer.at(tile.address, dtype), tile.row_step, tile.col_step)


def _copy(to: _View, source: _View, rows: Lanes, cols: Lanes) -> None:
    itemsize = to.corner.dtype.itemsize
    flip = (to.col_step != itemsize) & (to.row_step == itemsize) & (rows > 1)
    to, source, (rows, cols) = to.flipped(flip), source.flipped(flip), _swapped(flip, rows, cols)
    rest = _Rest(*(Variable(constant(0, INT64)) for _ in range(2)))
    if itemsize < 16:
        with when(to.col_step == itemsize):
            _copy_with_vectors(to, source, rows, cols, rest)

    first_row, first_col = rest.row.value, rest.col.value
    to, source = (view._replace(corner=view.at(first_row, first_col)) for view in (to, source))
    rows, cols = rows - first_row, cols - first_col
    flip = (cols < 8) & (cols < rows)  # keep the inner loop long
    to, source, (rows, cols) = to.flipped(flip), source.flipped(flip), _swapped(flip, rows, cols)
    for row in steps(0, rows):
        _unrolled(cols, lambda col: to.at(row, col).store(source.at(row, col).load()))  # noqa: B023


class _Rest(NamedTuple):
    """The corner of what is left for scalar code."""

    row: Variable
    col: Variable


def _copy_with_vectors(to: _View, source: _View, rows: Lanes, cols: Lanes, rest: _Rest) -> None:
    """Copy what whole vectors can, to contiguous rows. No load or store leaves its view's span."""
    itemsize = to.corner.dtype.itemsize
    width = min(target.register_bytes() // itemsize, 32)
    side = min(width, 16 if itemsize == 4 else 8)
    for step in _SHUFFLED_STEPS:
        reach = cols - (step > 1)  # a wide load reads up to the next element
        with when((source.col_step == step * itemsize) & (reach >= width)):
            _copy_vectors(to, source, rows, reach, width, step)
            rest.col.value = reach

    with when((source.row_step == itemsize) & (rest.col.value == 0)):
        dense = to.row_step == cols * itemsize
        for count in _INTERLEAVED:
            with when(dense & (cols == count) & (rows >= width)):
                _interleave(to, source, rows, count, width)
                rest.row.value = rows
        # A square may overhang few rows or columns, if the last lines are left out. What it
        # writes beyond a dense row is put right by the next one.
        few_rows, few_cols = rows < side, cols < side
        square_rows = where(few_cols, rows - side, rows)
        square_cols = where(few_rows, cols - side, cols)
        fits = where(few_cols, dense & (square_rows >= side), square_cols >= side)
        fits &= ~few_rows | ((source.col_step >= itemsize) & (rows > 1))
        with when(fits & (rest.row.value == 0) & (cols > 1)):
            _transpose(to, source, square_rows, square_cols, side)
            rest.row.value = where(few_cols, square_rows, 0)
            rest.col.value = where(few_cols, 0, square_cols)


def _unrolled(count: Lanes, body: Callable[[Lanes], None]) -> None:
    whole = count & -_UNROLL
    for first in steps(0, whole, _UNROLL):
        for offset in range(_UNROLL):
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
            start.plus_bytes(_AHEAD if step >= 0 else -_AHEAD).prefetch(width * abs(step))
            if step == 0:
                values = start.load().spread(width)
            elif step == -1:
                values = (start + (1 - width)).load(width)[::-1]
            else:
                values = start.load(width * step)[::step]
            (to.at(row, 0) + col).store(values)


def _interleave(to: _View, source: _View, rows: Lanes, count: int, width: int) -> None:
    order = [col * width + row for row in range(width) for col in range(count)]
    for row in steps(0, rows, width):
        row = at_most(row, rows - width)
        columns = [source.at(row, min(col, count - 1)).load(width) for col in range(4)]
        to.at(row, 0).store(shuffle(order, concatenate(columns[:2]), concatenate(columns[2:])))


def _transpose(to: _View, source: _View, rows: Lanes, cols: Lanes, side: int) -> None:
    """The last square along each axis overlaps the one before."""
    ahead = source.col_step * where(abs(source.col_step) < 128, cols.like(4 * side), side)
    for col in steps(0, cols, side):
        col = at_least(at_most(col, cols - side), 0)
        for row in steps(0, rows, side):
            row = at_least(at_most(row, rows - side), 0)
            starts = [source.at(row, at_most(col + line, cols - 1)) for line in range(side)]
            for start in starts:
                start.plus_bytes(ahead).prefetch()
            for line, values in enumerate(transposed([start.load(side) for start in starts])):
                with when(row + line < rows, likely=True):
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
