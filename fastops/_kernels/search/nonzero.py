"""The coordinates of nonzero elements."""

import functools
import math
from typing import Annotated, NamedTuple

from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._kernels.copy.strided import copy_into
from fastops._kernels.search.marks import Block, Plan, grid_over, mark, unraveller
from fastops._plan import grid
from fastops._simd.lang import target
from fastops._simd.lang.flow import steps
from fastops._simd.lang.lanes import Lanes, clamp, concatenate, shuffle
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Address, Int

_MOST_SHUFFLED_DIMS = 8


class _Arguments(NamedTuple):
    marks: Annotated[Address, dt.INT64]
    result: Annotated[Address, dt.INT64]
    rows: Int


@grid.task
def _write(plan: Plan, arguments: _Arguments, number: Lanes, worker: Lanes, ndim: int) -> None:
    block = Block(plan, arguments.marks, number)
    unravel = unraveller([plan.extents[axis] for axis in range(1, ndim)])
    width = target.register_bytes() // 8 if ndim <= _MOST_SHUFFLED_DIMS else 1
    for start, offsets, count, before in block.pieces():
        count = clamp(arguments.rows - before, 0, count)
        whole = count & -width
        for first, stop, lanes in ((0, whole, width), (whole, count, 1))[: 1 + (width > 1)]:
            for at in steps(first, stop, lanes):
                coordinates = unravel(start, (offsets + at).load(lanes))
                _store_rows(arguments.result + (before + at) * ndim, coordinates)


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


@functools.lru_cache(maxsize=1024)
def _grid(shape: tuple[int, ...]) -> grid.Grid:
    return grid_over(_write(len(shape)).address, math.prod(shape), 0.1 + 0.2 * len(shape), shape)


def nonzero_indices(name: str, mask: ndarray) -> ndarray:
    """An int64 row of coordinates for each nonzero element of a plain array, in C order."""
    marks = mark(name, mask)
    result = grid.empty((marks.total, mask.ndim), dt.INT64)
    if result.size:
        arguments = _Arguments(marks=marks.words, result=result, rows=marks.total)
        _grid(mask.shape).run_on_words(arguments)
    return result


def write_first_indices(rows: ndarray, mask: ndarray, filler: ndarray) -> None:
    """As many of `nonzero_indices` as fit the contiguous `rows`, and `filler` in the rest."""
    marks = mark("nonzero_static", mask)
    if marks.total:
        _grid(mask.shape).run(_Arguments(marks=marks.words, result=rows, rows=len(rows)))
    if marks.total < len(rows):
        copy_into(rows[marks.total :], filler)
