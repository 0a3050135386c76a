"""Calling a strided copy from Numba code."""

from typing import TypeAlias

from fastops._jit.native import helper
from fastops._jit.pointers import call, on_stack
from fastops._kernels.common.strided_copy import Extents, Tile
from fastops._simd.lang import records

View: TypeAlias = tuple[int, int, int]  # the fields of a `Tile`

_tile_at, _extents_at = records.view(Tile), records.view(Extents)
_TILE_BYTES = records.layout_of(Tile).itemsize
_records_on_stack = on_stack(2 * _TILE_BYTES + records.layout_of(Extents).itemsize)


@helper
def move(copy_kernel: int, target: View, source: View, rows: int, cols: int) -> None:
    first = _records_on_stack()
    second, third = first + _TILE_BYTES, first + 2 * _TILE_BYTES
    to, origin, extents = _tile_at(first), _tile_at(second), _extents_at(third)
    to.address, to.row_step, to.col_step = target
    origin.address, origin.row_step, origin.col_step = source
    extents.rows, extents.cols = rows, cols
    call(copy_kernel, first, second, third)


@helper
def stage(
    copy_kernel: int, view: View, scratch: int, itemsize: int, rows: int, cols: int, inward: bool
) -> None:
    """Copy a tile into dense scratch memory, or out of it."""
    dense = scratch, cols * itemsize, itemsize
    move(copy_kernel, dense if inward else view, view if inward else dense, rows, cols)
