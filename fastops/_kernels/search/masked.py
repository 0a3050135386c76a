"""Moving the marked elements of an array to or from a dense vector."""

import functools
import math
from collections.abc import Callable
from typing import Annotated, NamedTuple

from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._kernels.search.marks import PIECE, WORD, Block, Marks, Plan, grid_over, unraveller
from fastops._kernels.sort.partition import count_of
from fastops._plan import grid
from fastops._plan.strides import Shape
from fastops._simd.lang import target
from fastops._simd.lang.flow import Variable, choose, repeat_while, steps, when
from fastops._simd.lang.lanes import Lanes, constant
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
    filling: bool,
) -> None:
    """With no dims, the array is contiguous. For `filling`, `dense` repeats one value."""
    block = Block(plan, arguments.marks, number)
    unravel = unraveller([plan.extents[axis] for axis in range(1, ndim)])
    strides = [plan.strides[axis] for axis in range(ndim)]
    places, width = Pointer.on_stack(dt.INT64, PIECE + WORD), target.register_bytes() // 8

    def move(place: Lanes, rank: Lanes, elements: int = 1) -> None:
        pair = arguments.array + place, arguments.dense + (0 if filling else rank * itemsize)
        source, destination = pair[::-1] if spreading else pair
        destination.store_raw(source.load_raw(elements * itemsize))

    def by_pieces() -> None:
        for start, offsets, count, before in block.pieces():
            for at in steps(0, count, width) if ndim else ():
                coordinates = unravel(start, (offsets + at).load(width))
                (places + at).store(sum(map(Lanes.__mul__, coordinates, strides)))
            whole = count & -_UNROLLED
            for first, stop, step in (0, whole, _UNROLLED), (whole, count, 1):
                for trip in steps(first, stop, step):
                    for at in (trip + k for k in range(step)):
                        place = (
                            places[at] if ndim else (start + offsets[at].to(dt.INT64)) * itemsize
                        )
                        move(place, before + at)

    if ndim:
        return by_pieces()
    choose(_is_ragged(block), by_pieces, lambda: _move_by_words(block, itemsize, move))


def _is_ragged(block: Block) -> Lanes:
    """Whether so many marks lie outside full words that it pays to list them first."""
    loose = Variable(constant(0, dt.INT64))
    for start in steps(block.start, block.stop, WORD):
        loose.value += count_of(block.bits[start >> 6]) & (WORD - 1)
    return loose.value * 5 > block.stop - block.start


def _move_by_words(block: Block, itemsize: int, move: Callable[..., None]) -> None:
    """A word of marks that is full moves in vectors, and any other a set bit at a time."""
    rank, left = Variable(block.count_before()), Variable(constant(0, dt.INT64))
    for start in steps(block.start, block.stop, WORD):
        left.value = block.bits[start >> 6]
        with when(left.value == -1):
            for at in range(0, WORD, WORD // itemsize):
                move((start + at) * itemsize, rank.value + at, WORD // itemsize)
            rank.value, left.value = rank.value + WORD, 0
        with repeat_while(lambda: left.value != 0):
            rest = left.value - 1
            move((start + count_of(rest & ~left.value)) * itemsize, rank.value)
            rank.value, left.value = rank.value + 1, left.value & rest


@functools.lru_cache(maxsize=1024)
def _grid(
    itemsize: int, shape: Shape, strides: Shape, spreading: bool, filling: bool = False
) -> grid.Grid:
    walk: list[tuple[int, int]] = []  # in C order, which `axes.merged` does not keep
    for extent, stride in zip(shape, strides, strict=True):
        if walk and walk[-1][1] == extent * stride:
            walk[-1] = walk[-1][0] * extent, stride
        elif extent > 1:
            walk.append((extent, stride))
    if [stride for _, stride in walk] == [itemsize]:
        walk = []
    task = _move(itemsize, len(walk), spreading, filling).address
    return grid_over(task, math.prod(shape), 0.4 + 0.3 * len(walk), *zip(*walk, strict=True))


def select_marked(array: ndarray, marks: Marks) -> ndarray:
    """The marked elements in C order, in the array's own byte order."""
    result = grid.empty((marks.total,), array.dtype)
    if marks.total:
        arguments = _Arguments(marks=marks.words, array=array, dense=result)
        _grid(array.itemsize, array.shape, array.strides, False).run_on_words(arguments)
    return result


def replace_marked(array: ndarray, marks: Marks, source: ndarray) -> None:
    """`source` is contiguous, long enough, of the array's dtype and apart from it."""
    if marks.total:
        arguments = _Arguments(marks=marks.words, array=array, dense=source)
        _grid(array.itemsize, array.shape, array.strides, True).run_on_words(arguments)


def fill_marked(array: ndarray, marks: Marks, element: ndarray) -> None:
    """Unlike `masked_fill`, this writes no other element, so other threads may."""
    if marks.total:
        arguments = _Arguments(marks=marks.words, array=array, dense=element.repeat(WORD))
        _grid(array.itemsize, array.shape, array.strides, True, True).run_on_words(arguments)
