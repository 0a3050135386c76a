"""The coordinates of nonzero elements."""

import functools
import math

from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._kernels.search.marks import Block, grid_over, mark, unraveller
from fastops._plan import grid
from fastops._plan.describing import describing, needs_data
from fastops._simd.lang import target
from fastops._simd.lang.flow import steps
from fastops._simd.lang.kernel import compile_kernel
from fastops._simd.lang.lanes import Lanes, clamp, concatenate, shuffle
from fastops._simd.lang.memory import Pointer

_MOST_SHUFFLED_DIMS = 8


def _write(ndim: int, work: Lanes, number: Lanes, _: Lanes) -> None:
    block = Block(work, number)
    result, rows = Pointer.at(block.arguments[0], dt.INT64), block.arguments[1]
    unravel = unraveller([block.plan[axis] for axis in range(1, ndim)])
    width = target.register_bytes() // 8 if ndim <= _MOST_SHUFFLED_DIMS else 1
    for start, offsets, count, before in block.pieces():
        count = clamp(rows - before, 0, count)
        whole = count & -width
        for first, stop, lanes in ((0, whole, width), (whole, count, 1))[: 1 + (width > 1)]:
            for at in steps(first, stop, lanes):
                coordinates = unravel(start, (offsets + at).load(lanes))
                _store_rows(result + (before + at) * ndim, coordinates)


def _store_rows(rows: Pointer, columns: list[Lanes]) -> None:
    width, ndim = columns[0].width, len(columns)
    if width == 1:
        for axis, coordinate in enumerate(columns):
            rows[axis] = coordinate
        return
    joined = concatenate((columns * 2)[: 1 << (ndim - 1).bit_length()])
    order = [axis * width + lane for lane in range(width) for axis in range(ndim)]
    for first in range(0, len(order), width):
        (rows + first).store(shuffle(order[first : first + width], joined))


@functools.cache
def _task(ndim: int) -> int:
    return compile_kernel(functools.partial(_write, ndim)).address


@functools.lru_cache(maxsize=1024)
def _grid(shape: tuple[int, ...]) -> grid.Grid:
    return grid_over(_task(len(shape)), math.prod(shape), 0.1 + 0.2 * len(shape), shape)


def nonzero_indices(mask: ndarray) -> ndarray:
    """An int64 row of coordinates for each nonzero element of a plain array, in C order."""
    needs_data("nonzero")
    marks = mark(mask)
    result = grid.empty((marks.total, mask.ndim), dt.INT64)
    if result.size:
        _grid(mask.shape).run(marks.words, result, marks.total)
    return result


def write_first_indices(rows: ndarray, mask: ndarray) -> int:
    """As many of `nonzero_indices` as fit the contiguous `rows`. Returns how many that was."""
    if describing() or not rows.size:
        return len(rows)
    marks = mark(mask)
    if marks.total:
        _grid(mask.shape).run(marks.words, rows, len(rows))
    return min(marks.total, len(rows))
