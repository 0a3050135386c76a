"""Reading and writing the contiguous slices that lists of indices name, without a plan.

Lists that come from masks have a new length on every call, for which `Sites` would plan anew.
"""

import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple, TypeAlias

from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div
from fastops._kernels.copy.runs import reader, write_run
from fastops._plan import grid
from fastops._simd.lang.flow import Variable, choose, steps
from fastops._simd.lang.lanes import Lanes, at_least, at_most, constant
from fastops._simd.lang.memory import CACHE_LINE, Pointer
from fastops._simd.lang.records import Address, Int

MOST_LISTS = 3
_BLOCK_BYTES, _BLOCK_NANOSECONDS = 64 << 10, 4000
_CACHED = 1 << 20  # bytes of an array, beyond which its slices are prefetched
_AHEAD = 32  # indices
_LEAST_BYTES = 16  # that a slice counts for

Combine: TypeAlias = Callable[[Any, Any], Any]


class _Kind(NamedTuple):
    indices: DType
    lists: int
    size: int  # of a slice in bytes, or 0 if only the arguments have it
    is_distant: bool
    writes: bool
    combine: Combine | None = None
    element: DType = dt.UINT8


class _List(NamedTuple):
    indices: Address
    step: Int
    pitch: Int  # of the array's axis, like `bound`
    bound: Int


class _Arguments(NamedTuple):
    array: Annotated[Address, dt.UINT8]
    values: Annotated[Address, dt.UINT8]
    values_step: Int
    size: Int
    length: Int
    per_block: Int
    lists: Annotated[Int, 4 * MOST_LISTS]  # a `_List` for each


@grid.task
def _visit(plan: None, arguments: _Arguments, block: Lanes, worker: Lanes, kind: _Kind) -> Lanes:
    """Skips an index that is out of range, and then returns 1."""
    lists = [_List(*(arguments.lists[4 * k + j] for j in range(4))) for k in range(kind.lists)]
    failed, first = Variable(constant(0, dt.INT64)), block * arguments.per_block

    def fail() -> None:
        failed.value = constant(1, dt.INT64)

    def locate(at: Lanes, wraps: bool) -> tuple[Pointer, Lanes]:
        place, inside = arguments.array, constant(True, dt.BOOL)
        for each in lists:
            index = Pointer.at(each.indices + at * each.step, kind.indices)[0].to(dt.INT64)
            index += (index >> 63) & each.bound if wraps else 0
            inside &= index.view(dt.UINT64) < each.bound.view(dt.UINT64)
            place += index * each.pitch
        return place, inside

    def visit(at: Lanes, wraps: bool) -> None:
        """Negative indices get a second try, which keeps the first one short."""
        (place, inside), value = locate(at, wraps), arguments.values + at * arguments.values_step
        to, source = (place, value) if kind.writes else (value, place)
        otherwise = fail if wraps else lambda: visit(at, True)
        choose(inside, lambda: _move(to, source, arguments.size, kind), otherwise, likely=True)

    stop = at_most(first + arguments.per_block, arguments.length)
    ahead = stop - _AHEAD if kind.is_distant else first
    if kind.is_distant:
        for at in steps(first, ahead):
            locate(at + _AHEAD, False)[0].prefetch()
            visit(at, False)
    for at in steps(at_least(ahead, first), stop):
        visit(at, False)
    return failed.value


def _move(to: Pointer, source: Pointer, size: Lanes, kind: _Kind) -> None:
    if kind.combine:
        to, source = Pointer(to.ir, kind.element), Pointer(source.ir, kind.element)
        itemsize = kind.element.itemsize
        for at in range(kind.size // itemsize) if kind.size else steps(0, size // itemsize):
            to[at] = kind.combine(to[at], source[at])
    elif kind.size:
        to.store_raw(source.load_raw(kind.size))
    else:
        write_run(to, size, reader(source))


def _run(
    array: ndarray, lists: Sequence[ndarray], values: ndarray, writes: bool, *combining: Any
) -> bool:
    length, size = lists[0].size, math.prod(array.shape[len(lists) :]) * array.itemsize
    words: list[Any] = []
    for each, pitch, bound in zip(lists, array.strides, array.shape, strict=False):
        words += each, each.strides[0] if each.ndim == 1 else each.itemsize, pitch, bound
    # Writes stay in one block, so that repeated indices act in order.
    per_block = length if writes else ceil_div(_BLOCK_BYTES, max(size, _LEAST_BYTES))
    fixed = size if size <= CACHE_LINE else 0
    kind = _Kind(lists[0].dtype, len(lists), fixed, array.nbytes > _CACHED, writes, *combining)
    blocks = grid.unplanned(_visit(kind), ceil_div(length, per_block), _BLOCK_NANOSECONDS)
    step = size if values.nbytes > size else 0
    return not blocks.run_on_words((array, values, step, size, length, per_block, *words))


def read_listed(array: ndarray, lists: Sequence[ndarray]) -> ndarray | None:
    """`array[*lists]`, or None if an index is out of range.

    The lists have one shape and integer dtype, and are 1-d or in C order. The axes that they leave
    are contiguous. Nothing is empty.
    """
    result = grid.empty(lists[0].shape + array.shape[len(lists) :], array.dtype)
    return result if _run(array, lists, result, False) else None


def write_listed(
    array: ndarray, lists: Sequence[ndarray], values: ndarray, combine: Combine | None = None
) -> None:
    """The reverse, for checked indices. `values` is one slice or all, contiguous and apart."""
    _run(array, lists, values, True, *((combine, array.dtype) if combine else ()))
