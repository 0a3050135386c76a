"""Where an array is nonzero, as one bit an element and one count a block.

The counts give a result's size and each block's place in it. A second task then visits the marked
positions. It reads our bits and not the mask, so it stays in bounds even if the mask changes.
"""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, NamedTuple

from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div
from fastops._core.promotion import Promote, to_bool
from fastops._kernels.map.pointwise import Pointwise
from fastops._kernels.sort.partition import count_of, mask_bits
from fastops._plan import grid
from fastops._plan.refs import DependsOnData
from fastops._plan.steps import is_deferred
from fastops._simd.lang.convert import convert
from fastops._simd.lang.flow import Variable, steps, when
from fastops._simd.lang.lanes import Lanes, at_most, constant, where
from fastops._simd.lang.memory import Pointer, table
from fastops._simd.lang.records import Address, Int, Table

WORD = 64  # elements, like the next two
PIECE = 2048
BLOCK = 16384  # at least
_MOST_BLOCKS = 256
_AHEAD = 2048  # bytes to prefetch
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in a float64's low bits

_SET_BITS = [[bit for bit in range(8) if byte >> bit & 1] for byte in range(256)]
_truth = Pointwise("nonzero", lambda x: convert(x, dt.BOOL), Promote(dt.ALL, result=to_bool))


class Marks(NamedTuple):
    words: ndarray  # each block's count, then the bits
    total: int


def _blocks(size: int) -> tuple[int, int]:
    """The number of blocks and their length."""
    length = max(BLOCK, ceil_div(size, _MOST_BLOCKS * PIECE) * PIECE)
    return ceil_div(size, length), length


class Plan(NamedTuple):
    """Of any task over the blocks of a mask."""

    size: Int
    blocks: Int
    length: Int  # of a block
    extents: Table  # of the array that the task visits, like `strides`
    strides: Table


def grid_over(
    task: int,
    size: int,
    nanoseconds_each: float,
    extents: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> grid.Grid:
    blocks, length = _blocks(size)
    plan = Plan(size=size, blocks=blocks, length=length, extents=extents, strides=strides)
    return grid.Grid(task, blocks, nanoseconds_each * size, plan)


class Block:
    """In a task of `grid_over`: its part of `Marks.words`."""

    def __init__(self, plan: Plan, words: Pointer, number: Lanes) -> None:
        self.number, self.start = number, number * plan.length
        self.stop = at_most(self.start + plan.length, plan.size)
        self.counts, self.bits = words, words + plan.blocks

    def count_before(self) -> Lanes:
        """The marks in the earlier blocks."""
        total = Variable(constant(0, dt.INT64))
        for earlier in steps(0, self.number):
            total.value += self.counts[earlier]
        return total.value

    def pieces(self) -> Iterator[tuple[Lanes, Pointer, Lanes, Lanes]]:
        """Each piece's start, its marks' offsets from there, their count, and the count before."""
        offsets = Pointer.on_stack(dt.UINT16, PIECE + WORD)
        places = table([bit for bits in _SET_BITS for bit in (bits + [0] * 8)[:8]], dt.UINT16)
        counts = table([len(bits) for bits in _SET_BITS], dt.UINT8)
        before = Variable(self.count_before())
        for start in steps(self.start, self.stop, PIECE):
            count = Variable(constant(0, dt.INT64))
            for at in steps(0, at_most(self.stop - start, PIECE), WORD):
                word = self.bits[(start + at) >> 6]
                with when(word != 0):
                    base = at.to(dt.UINT16).spread(8)
                    for shift in range(0, WORD, 8):
                        byte = (word >> shift) & 0xFF
                        (offsets + count.value).store((places + byte * 8).load(8) + base + shift)
                        count.value += counts[byte].to(dt.INT64)
            yield start, offsets, count.value, before.value
            before.value += count.value


def unraveller(extents: Sequence[Lanes]) -> Callable[[Lanes, Lanes], list[Lanes]]:
    """A function from a piece's start and offsets to int64 coordinates, outermost first.

    `extents` leaves the outermost out. Quotients come from float64, which has them in vectors, and
    are exact below 2**50: (n + 1/2) / extent is at least 1/(2 extent) from any integer.
    """
    divisors = [extent.to(dt.FLOAT64) for extent in reversed(extents)]
    inverses = [1 / divisor for divisor in divisors]

    def as_integer(x: Lanes) -> Lanes:
        return (x + _ROUNDER).bits - x.like(_ROUNDER).bits

    def unravel(start: Lanes, offsets: Lanes) -> list[Lanes]:
        if not extents:
            return [offsets.to(dt.INT64) + start]
        rest, inner = offsets.to(dt.INT32).to(dt.FLOAT64) + start.to(dt.FLOAT64), []
        for divisor, inverse in zip(divisors, inverses, strict=True):
            quotient = (rest * inverse + (0.5 * inverse - 0.5) + _ROUNDER) - _ROUNDER
            inner.append(rest - quotient * divisor)
            rest = quotient
        return [as_integer(x) for x in (rest, *reversed(inner))]

    return unravel


class _Arguments(NamedTuple):
    marks: Annotated[Address, dt.INT64]
    mask: Address


@grid.task
def _mark(plan: Plan, arguments: _Arguments, number: Lanes, worker: Lanes, dtype: DType) -> None:
    block, count = Block(plan, arguments.marks, number), Variable(constant(0, dt.INT64))
    source, width = Pointer.at(arguments.mask, dtype), WORD // min(dtype.itemsize, 8)

    def record(at: Lanes, word: Lanes) -> None:
        block.bits[at >> 6] = word
        count.value += count_of(word)

    whole = block.stop & -WORD
    for at in steps(block.start, whole, WORD):
        (source + at).plus_bytes(_AHEAD).prefetch(WORD)
        parts = (
            mask_bits(convert((source + at + first).load(width), dt.BOOL)) << first
            for first in range(0, WORD, width)
        )
        record(at, functools.reduce(operator.or_, parts))
    with when(whole < block.stop):
        last = Variable(constant(0, dt.INT64))
        for at in steps(whole, block.stop):
            last.value |= where(convert(source[at], dt.BOOL), 1 << (at - whole), 0)
        record(whole, last.value)
    block.counts[number] = count.value


@functools.lru_cache(maxsize=1024)  # as with all grids over a mask, no plan keeps it
def _plan(dtype: DType, size: int) -> tuple[grid.Grid, int]:
    return grid_over(_mark(dtype).address, size, 0.04 * dtype.itemsize), _blocks(size)[0]


def mark(name: str, mask: ndarray) -> Marks:
    """The nonzero elements of an array of any dtype and layout, in C order."""
    if is_deferred([mask]):
        raise DependsOnData(f"{name}: the result's shape depends on the data")
    if not mask.size:
        return Marks(grid.empty((0,), dt.INT64), 0)
    if not mask.flags.c_contiguous:
        mask = _truth.run(mask, out=grid.empty(mask.shape, dt.BOOL))
    task, blocks = _plan(mask.dtype, mask.size)
    words = grid.empty((blocks + ceil_div(mask.size, WORD),), dt.INT64)
    task.run_on_words(_Arguments(marks=words, mask=mask))
    return Marks(words, sum(words[:blocks].tolist()))
