"""Moving the marked elements of an array to or from a dense vector."""

import functools
import math
from typing import Annotated, NamedTuple

from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._kernels.search.marks import PIECE, WORD, Block, Marks, Plan, grid_over, unraveller
from fastops._plan import grid
from fastops._simd.lang import target
from fastops._simd.lang.flow import steps, when
from fastops._simd.lang.lanes import Lanes
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Address

_UNROLLED = 8


class _Arguments(NamedTuple):
    marks: Annotated[Address, dt.INT64]
    array: Annotated[Address, dt.UINT8]
    dense: Annotated[Address, dt.UINT8]


@grid.task
def _move(
    plan: Plan,
    arguments: _Arguments,
    number: Lanes,
    worker: Lanes,
    itemsize: int,
    ndim: int,
    spreading: bool,
) -> None:
    """With no dims, the array is contiguous."""
    block = Block(plan, arguments.marks, number)
    unravel = unraveller([plan.extents[axis] for axis in range(1, ndim)])
    strides = [plan.strides[axis] for axis in range(ndim)]
    places, width = Pointer.on_stack(dt.INT64, PIECE + WORD), target.register_bytes() // 8

    def move(place: Lanes, rank: Lanes, elements: int = 1) -> None:
        pair = arguments.array + place, arguments.dense + rank * itemsize
        source, destination = pair[::-1] if spreading else pair
        destination.store_raw(source.load_raw(elements * itemsize))

    for start, offsets, count, before in block.pieces():
        if ndim:
            for at in steps(0, count, width):
                coordinates = unravel(start, (offsets + at).load(width))
                (places + at).store(sum(map(Lanes.__mul__, coordinates, strides)))
        else:
            with when(count == PIECE):
                for at in steps(0, PIECE, WORD // itemsize):
                    move((start + at) * itemsize, before + at, WORD // itemsize)
            count &= PIECE - 1
        whole = count & -_UNROLLED
        for first, stop, step in (0, whole, _UNROLLED), (whole, count, 1):
            for trip in steps(first, stop, step):
                for at in (trip + k for k in range(step)):
                    place = places[at] if ndim else (start + offsets[at].to(dt.INT64)) * itemsize
                    move(place, before + at)


@functools.lru_cache(maxsize=1024)
def _grid(
    itemsize: int, shape: tuple[int, ...], strides: tuple[int, ...], spreading: bool
) -> grid.Grid:
    walk: list[tuple[int, int]] = []  # in C order, which `axes.merged` does not keep
    for extent, stride in zip(shape, strides, strict=True):
        if walk and walk[-1][1] == extent * stride:
            walk[-1] = walk[-1][0] * extent, stride
        elif extent > 1:
            walk.append((extent, stride))
    if [stride for _, stride in walk] == [itemsize]:
        walk = []
    task = _move(itemsize, len(walk), spreading).address
    return grid_over(task, math.prod(shape), 0.4 + 0.3 * len(walk), *zip(*walk, strict=True))


def select_marked(array: ndarray, marks: Marks) -> ndarray:
    """The marked elements in C order, in the array's own byte order."""
    result = grid.empty((marks.total,), array.dtype)
    if marks.total:
        arguments = _Arguments(marks=marks.words, array=array, dense=result)
        _grid(array.itemsize, array.shape, array.strides, False).run(arguments)
    return result


def replace_marked(array: ndarray, marks: Marks, source: ndarray) -> None:
    """`source` is contiguous, long enough, of the array's dtype and apart from it."""
    if marks.total:
        arguments = _Arguments(marks=marks.words, array=array, dense=source)
        _grid(array.itemsize, array.shape, array.strides, True).run(arguments)
