"""Giving each line a lane. Lines that are not neighbours in memory pass through a small tile."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from fastops._core.dtypes import INT64, DType
from fastops._core.intmath import ceil_div, round_up
from fastops._kernels.common import axes
from fastops._kernels.common.axes import Axis
from fastops._kernels.common.strided_copy import Extents, Tile, call_copy, copy_kernel
from fastops._runtime.threads import get_num_threads
from fastops._simd.lang.flow import Variable, select, steps, when
from fastops._simd.lang.lanes import Lanes, at_most, constant, where
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Int, Table

TILE = 1024  # elements
WIDTH = 8  # lanes at a time: a cache line of float64, in as many registers as that takes
FEWEST_LANES, MOST_LANES = 16, 512  # of a block


class Blocks(NamedTuple):
    """Which lines each block has. No result depends on it, so it may follow the thread count."""

    table: Table
    lines: Int  # along the axis that the lanes span
    lanes: Int

    def locate(self, block: Lanes, operands: int) -> tuple[Sequence[Lanes], Lanes]:
        """In traced code: each operand's offset, and the number of lines."""
        *offsets, first = offsets_at(self.table, operands + 1, block)
        return offsets, at_most(self.lines - first, self.lanes)


def blocks_of(
    shape: Sequence[int], strides: Sequence[Sequence[int]], itemsize: int, most_lanes: int
) -> tuple[Blocks, int, Axis]:
    """The blocks, their number, and the axis that lanes span. Each operand has its `strides`."""
    walk = axes.merged(map(Axis, shape, zip(*strides, strict=True)), len(strides))
    which = axes.first_long(walk, FEWEST_LANES)
    across, lanes = walk[which], FEWEST_LANES
    if axes.stride_of(across) == itemsize:  # long runs of memory are quicker to read
        shares = max(ceil_div(across.extent, MOST_LANES), get_num_threads() if not walk[1:] else 1)
        lanes = round_up(ceil_div(across.extent, shares), FEWEST_LANES)
    lanes = min(lanes, most_lanes)
    tiled = axes.tiled(walk, which, lanes)
    count = math.prod(axis.extent for axis in tiled)
    return Blocks(axes.table(tiled), across.extent, lanes), count, across


def staging_kernel(across: Axis, operand: int, itemsize: int) -> int:
    """The copy that an operand's `Window` needs, or null."""
    return copy_kernel(itemsize) if across.extent > 1 and across.steps[operand] != itemsize else 0


def offsets_at(table: Pointer, operands: int, index: Lanes) -> Sequence[Lanes]:
    """`axes.add_offsets` for traced code."""
    rest, offsets = Variable(index), Variable((constant(0, INT64),) * operands)
    for axis in steps(0, table[0]):
        extent, *strides = (table[axis * (1 + operands) + 1 + k] for k in range(1 + operands))
        at, rest.value = rest.value % extent, rest.value // extent
        offsets.value = tuple(x + at * y for x, y in zip(offsets.value, strides, strict=True))
    return offsets.value


class Window:
    """Up to `TILE` elements of an operand: a row for each position, and a column for each line."""

    def __init__(self, dtype: DType, view: Tile, extents: Extents, copy: Lanes) -> None:
        self._dtype, self._view, self._extents, self._copy = dtype, view, extents, copy
        itemsize = constant(dtype.itemsize, INT64)
        self._stage = Tile(Pointer.on_stack(dtype, TILE).address, extents.cols * itemsize, itemsize)
        self._near = select(copy != 0, self._stage, view)

    def at(self, row: Lanes, lane: Lanes) -> Pointer:
        return Pointer.at(self._near.address + row * self._near.row_step, self._dtype) + lane

    def prefetch(self, row: Lanes, lane: Lanes) -> None:
        """Ask for a cache line of the next window. Where lines lie apart, they take turns."""
        address, row_step, col_step = self._view
        lane += where(self._copy != 0, row & (WIDTH - 1), 0)
        ahead = (row + self._extents.rows) * row_step + lane * col_step
        Pointer.at(address + ahead, self._dtype).prefetch()

    def fetch(self) -> None:
        with when(self._copy != 0):
            call_copy(self._copy, self._stage, self._view, self._extents)

    def flush(self) -> None:
        with when(self._copy != 0):
            call_copy(self._copy, self._view, self._stage, self._extents)
