"""Rearranging int32 or int64 keys in place: our partition and selection, and NumPy's sort."""

import ctypes
import functools
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from fastops._core.dtypes import INT32, INT64, UINT8, DType
from fastops._jit.native import helper
from fastops._jit.pointers import WORD_BYTES, call, on_stack, struct, view_as, words_at
from fastops._runtime import capi
from fastops._simd.lang import target, trace
from fastops._simd.lang.flow import Variable, choose, repeat_while, steps
from fastops._simd.lang.kernel import compile_kernel
from fastops._simd.lang.lanes import Lanes, at_least, at_most, constant, intrinsic, llvm_type
from fastops._simd.lang.memory import Pointer, table
from fastops._simd.lang.records import Int

TINY = 5  # keys that are sorted faster without vectors
LEAF = 128  # keys that are sorted faster than selected from
_VECTORS_PER_TRIP = 4
_TRIPS_AHEAD = 6
_MOST_ROUNDS = 48  # of partitioning, before selection gives up on its pivots and sorts
_SAMPLES = (16, 256)

int32_at = view_as(struct(key=np.int32))
_sample_on_stack = on_stack(_SAMPLES[1] * WORD_BYTES)


class Sorter(NamedTuple):
    """The size of a key, and the addresses of the functions for such keys."""

    key_bytes: Int = 0
    sort: Int = 0
    sort_tiny: Int = 0
    partition: Int = 0


@functools.cache
def sorter_for(keys: DType) -> Sorter:
    getter = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_ssize_t), ctypes.py_object)
    numpy_sort = getter(capi.numpy_api(capi.ArrayApi.GET_ARRAY_FUNCTIONS))(keys)[capi.SORT_FUNCTION]
    if not numpy_sort:
        raise RuntimeError(f"sort: NumPy {np.__version__} has no C function that sorts {keys}")
    tiny, split = (compile_kernel(functools.partial(x, keys)) for x in (_sort_tiny, _partition))
    return Sorter(keys.itemsize, sort=numpy_sort, sort_tiny=tiny.address, partition=split.address)


@helper
def key_at(sorter: Any, keys: int, index: int) -> int:
    if sorter.key_bytes == WORD_BYTES:
        return words_at(keys)[index]
    return int32_at(keys + 4 * index).key


@helper
def sort(sorter: Any, keys: int, start: int, stop: int) -> None:
    function = sorter.sort if stop - start > TINY else sorter.sort_tiny
    call(function, keys + start * sorter.key_bytes, stop - start, 0)


@helper
def partition(sorter: Any, keys: int, start: int, stop: int, pivot: int) -> int:
    """Move the keys below the pivot to the front. Returns where the others start."""
    return start + call(sorter.partition, keys + start * sorter.key_bytes, stop - start, pivot)


@helper
def scattered(index: int, count: int, length: int) -> int:
    """A position in the `index`th of `count` strata, in no step with periodic data."""
    stratum = length // count
    return index * stratum + (((index + 1) * 40503 & 0xFFFF) * stratum >> 16)


@helper
def _pivot_near(sorter: Any, keys: int, start: int, stop: int, rank: int) -> int:
    """A key a little nearer the middle than `rank`, which then falls in the smaller part."""
    length, sample = stop - start, _sample_on_stack()
    count, margin = (_SAMPLES[0], 1) if length < 64 * _SAMPLES[1] else (_SAMPLES[1], 12)
    for index in range(count):
        key = key_at(sorter, keys, start + scattered(index, count, length))
        if sorter.key_bytes == WORD_BYTES:
            words_at(sample)[index] = key
        else:
            int32_at(sample + 4 * index).key = key
    sort(sorter, sample, 0, count)
    place = (rank - start) * count // length
    return key_at(sorter, sample, place + margin if 2 * place < count else place - margin)


@helper
def select(sorter: Any, keys: int, start: int, stop: int, rank: int) -> tuple[int, int]:
    """Put the key of this rank in its place. Returns a range around it that is all in place."""
    for _ in range(_MOST_ROUNDS):
        if stop - start <= LEAF:
            break
        pivot = _pivot_near(sorter, keys, start, stop, rank)
        split = partition(sorter, keys, start, stop, pivot)
        if split == start:  # the pivot is the least: set its equals aside
            if pivot == (1 << 8 * sorter.key_bytes - 1) - 1:
                return start, stop
            split = partition(sorter, keys, start, stop, pivot + 1)
            if rank < split:
                return start, split
        start, stop = (start, split) if rank < split else (split, stop)
    sort(sorter, keys, start, stop)
    return start, stop


def mask_bits(mask: Lanes) -> Lanes:
    """An int64 with a bit for each lane."""
    bits = trace.emit().bitcast(mask.ir, ir.IntType(mask.width))
    return Lanes(trace.emit(0).zext(bits, llvm_type(INT64)), INT64)


def count_of(bits: Lanes) -> Lanes:
    return intrinsic("ctpop", bits)


def _sort_tiny(dtype: DType, address: Lanes, count: Lanes, _: Lanes) -> None:
    """An insertion sort that never branches on a key."""
    keys = Pointer.at(address, dtype)
    for end in steps(1, count):
        carried = Variable(keys[end])
        for index in steps(0, end):
            key = keys[index]
            keys[index], carried.value = at_most(key, carried.value), at_least(key, carried.value)
        keys[end] = carried.value


def _partition(dtype: DType, address: Lanes, count: Lanes, pivot: Lanes) -> Lanes:
    keys, pivot = Pointer.at(address, dtype), pivot.to(dtype)
    if not target.has_avx2():
        return _partition_singly(keys, count, pivot)
    width = (64 if target.has_avx512() else 32) // dtype.itemsize
    return choose(
        count >= 2 * _VECTORS_PER_TRIP * width,
        lambda: _partition_vectors(keys, count, pivot, width),
        lambda: _partition_singly(keys, count, pivot),
    )


def _partition_singly(keys: Pointer, count: Lanes, pivot: Lanes) -> Lanes:
    split = Variable(constant(0, INT64))
    for index in steps(0, count):
        key = keys[index]
        keys[index] = keys[split.value]
        keys[split.value] = key
        split.value += (key < pivot).to(INT64)
    return split.value


def _partition_vectors(keys: Pointer, count: Lanes, pivot: Lanes, width: int) -> Lanes:
    """Each vector is written whole to both ends, into gaps made by setting two trips aside.

    Reading from the end with the smaller gap leaves room for a whole trip in both.
    """
    trip = _VECTORS_PER_TRIP * width
    aside = Pointer.on_stack(keys.dtype, 3 * trip)
    low, high = Variable(constant(0, INT64)), Variable(count)
    unread, unread_end = Variable(constant(trip, INT64)), Variable(count - trip)

    def deal(values: Lanes) -> None:
        below = values < pivot
        lows = below.to(INT64) if values.width == 1 else count_of(mask_bits(below))
        values = values if values.width == 1 else _to_front(values, below)
        (keys + low.value).store(values)
        (keys + (high.value - values.width)).store(values)
        low.value += lows
        high.value += lows - values.width

    aside.store(keys.load(trip))
    (aside + trip).store((keys + unread_end.value).load(trip))
    with repeat_while(lambda: unread_end.value - unread.value >= trip):
        from_front = unread.value - low.value <= high.value - unread_end.value

        def take_front() -> Lanes:
            unread.value += trip
            (keys + (unread.value + _TRIPS_AHEAD * trip)).prefetch(trip)
            return unread.value - trip

        def take_back() -> Lanes:
            unread_end.value -= trip
            (keys + (unread_end.value - _TRIPS_AHEAD * trip)).prefetch(trip)
            return unread_end.value

        source = keys + choose(from_front, take_front, take_back)
        for values in [(source + first).load(width) for first in range(0, trip, width)]:
            deal(values)
    (aside + 2 * trip).store((keys + unread.value).load(trip))
    left = high.value - low.value
    for index in steps(left & -width, left):
        deal(aside[index])
    for index in steps(0, left & -width, width):
        deal((aside + index).load(width))
    return low.value


def _to_front(values: Lanes, mask: Lanes) -> Lanes:
    """The lanes where the mask holds, then the others."""
    kind = values.ir.type
    if values.width == 16:
        name = f"llvm.x86.avx512.mask.compress.{trace.mangled(kind)}"
        others = Lanes(trace.call(name, kind, [values.ir, values.ir, (~mask).ir]), values.dtype)
        return Lanes(trace.call(name, kind, [values.ir, others[::-1].ir, mask.ir]), values.dtype)
    cells = 8 // values.width  # AVX2 permutes an int64 as two int32
    orders = [
        lane * cells + cell
        for bits in range(1 << values.width)
        for lane in sorted(range(values.width), key=lambda lane: ~bits >> lane & 1)
        for cell in range(cells)
    ]
    name, cell_dtype = "llvm.x86.avx2.permd", INT32
    if target.has_avx512():
        name, cell_dtype = "llvm.x86.avx512.permvar.di.512", INT64
    order = (table(orders, UINT8) + mask_bits(mask) * 8).load(8).to(cell_dtype)
    builder, cell_kind = trace.emit(0), order.ir.type
    moved = trace.call(name, cell_kind, [builder.bitcast(values.ir, cell_kind), order.ir])
    return Lanes(builder.bitcast(moved, kind), values.dtype)
