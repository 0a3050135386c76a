"""Writing runs of adjacent bytes, whatever their dtype, in traced code."""

import functools
from collections.abc import Callable

from fastops._core.dtypes import COMPLEX128, INT64, UINT8, UNSIGNED, DType
from fastops._kernels.common.strided_copy import Extents, Tile, compile_copy
from fastops._simd.lang.flow import choose, steps, when
from fastops._simd.lang.lanes import Lanes, constant, shuffle, where
from fastops._simd.lang.memory import CACHE_LINE, Pointer

Read = Callable[[Lanes, int], Lanes]  # from a position in the run and a width, those bytes

SHORTEST_STREAMED = 8 * CACHE_LINE  # the partial lines at a run's ends go through the cache
AHEAD = 2048  # bytes to prefetch


def moved_as(itemsize: int) -> DType:
    """The one dtype of this size that kernels are compiled for if they only copy."""
    return COMPLEX128 if itemsize == 16 else UNSIGNED[itemsize.bit_length() - 1]


def write_run(to: Pointer, count: Lanes, read: Read, streams: bool = False) -> None:
    """Write `count` bytes, some of them twice. If it `streams`, `finish_streaming` must follow."""

    def write(at: Lanes, width: int) -> None:
        (to + at).store_raw(read(at, width))

    def part_of_line(start: Lanes, size: Lanes) -> None:
        _by_size(size, lambda width: _write_ends(to, start, size, width, read))

    def lines() -> None:
        first = -to.address & (CACHE_LINE - 1)
        end = first + ((count - first) & -CACHE_LINE)
        part_of_line(zero, first) if streams else write(zero, CACHE_LINE)
        for at in steps(first, end, CACHE_LINE):
            if streams:
                (to + at).store_some(zero + CACHE_LINE, read(at, CACHE_LINE), zero == 0)
            else:
                (to + at + AHEAD).prefetch()
                write(at, CACHE_LINE)
        with when(end < count):
            part_of_line(end, count - end) if streams else write(count - CACHE_LINE, CACHE_LINE)

    zero = constant(0, INT64)
    choose(count >= CACHE_LINE, lines, lambda: part_of_line(zero, count))


def _by_size(size: Lanes, write: Callable[[int], None], width: int = CACHE_LINE // 2) -> None:
    """Call `write` with the largest power of two in a size below a cache line, unless it is 0."""
    if width:
        choose(size >= width, lambda: write(width), lambda: _by_size(size, write, width // 2))


def _write_ends(to: Pointer, start: Lanes, size: Lanes, width: int, read: Read) -> None:
    for at in start, start + size - width:
        (to + at).store_raw(read(at, width))


def reader(source: Pointer, ahead: Lanes | int = AHEAD) -> Read:
    def read(at: Lanes, width: int) -> Lanes:
        if width == CACHE_LINE:
            (source + at + ahead).prefetch()
        return (source + at).load_raw(width)

    return read


@functools.cache
def row_copy_kernel(streams: bool) -> int:
    """A `copy_kernel` for tiles whose rows are contiguous. Their column step is the item size."""

    def move(to: Tile, source: Tile, extents: Extents) -> None:
        rows, count = extents.rows, extents.cols * to.col_step
        to_corner, corner = Pointer.at(to.address, UINT8), Pointer.at(source.address, UINT8)
        to_step, step = to.row_step, source.row_step

        def short_rows(width: int) -> None:
            for row in steps(0, rows):
                read = reader(corner + row * step)
                _write_ends(to_corner + row * to_step, constant(0, INT64), count, width, read)

        def long_rows() -> None:
            rows_ahead = AHEAD // count + 1
            ahead = where((count > AHEAD) | (rows == 1), AHEAD, step * rows_ahead)
            for row in steps(0, rows):
                read = reader(corner + row * step, ahead)
                write_run(to_corner + row * to_step, count, read, streams)

        choose(count >= CACHE_LINE, long_rows, lambda: _by_size(count, short_rows))

    return compile_copy(move)


@functools.cache
def fill_kernel(itemsize: int, streams: bool) -> int:
    """Like a `copy_kernel`, for long contiguous rows that each repeat one element."""

    def move(to: Tile, source: Tile, extents: Extents) -> None:
        pattern = Pointer.on_stack(UINT8, 2 * CACHE_LINE)
        for row in steps(0, extents.rows):
            element = Pointer.at(source.address + row * source.row_step, UINT8).load_raw(itemsize)
            pattern.store_raw(shuffle([*range(itemsize)] * (2 * CACHE_LINE // itemsize), element))
            # The lines of an unaligned row start inside an element.
            write_run(
                Pointer.at(to.address + row * to.row_step, UINT8),
                extents.cols * itemsize,
                lambda at, width: (pattern + (at & itemsize - 1)).load_raw(width),
                streams,
            )

    return compile_copy(move)
