"""Whether each element is in a set.

Values are compared as unsigned keys. A few members are each compared with every element, members
in a narrow range are flagged in a table of bytes, and any others go into a hash table. Its buckets
are one vector each, so a look-up rarely branches. The hash is seeded at random, so that no data
collides by design or by pattern; the answers do not depend on the seed.

Threads share the building of a table if they will seldom fight for its lines: if it is too large
for a core's cache, or if most flags are set already. Timing changes the table, not the answers.
"""

import functools
import os
from collections.abc import Callable, Iterator
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div, round_up
from fastops._kernels.copy.strided import contiguous
from fastops._kernels.sort.partition import count_of, mask_bits
from fastops._plan import grid
from fastops._plan.refs import AnyArray, Ref, new
from fastops._plan.steps import on_host
from fastops._runtime.threads import get_num_threads
from fastops._simd.lang import target
from fastops._simd.lang.bits import unsigned
from fastops._simd.lang.convert import convert
from fastops._simd.lang.flow import Variable, repeat_while, steps, when
from fastops._simd.lang.lanes import Lanes, any_lane, at_least, at_most, constant, isnan, where
from fastops._simd.lang.memory import CACHE_LINE, Pointer
from fastops._simd.lang.records import Address, Int

FEW = 16  # members
SHARE = 1 << 15  # members, or bytes to clear, for each block that builds a table
SHARED_BYTES = 1 << 21  # a larger table is built by all threads
REPEATS = 16  # members for each flag, from which that is so too
FEWEST_BUILDERS = 4  # threads. Two gain nothing over one, which needs no atomic writes
BLOCK = 8192  # elements, like the next two
_BATCH = 512
_AHEAD = 16
_ALL = 1 << 62  # a share
_BUCKET_BYTES = 32
_CACHED_BYTES = 1 << 18  # up to which a table is made sparser than it must be
_SEED = int.from_bytes(os.urandom(7), "little")
_MULTIPLIERS = 0x9E3779B97F4A7C15, 0x6A09E667F3BCC909  # odd, from the golden ratio and sqrt(2)


class _Table(NamedTuple):
    memory: Address = None
    size: Int = 0  # buckets or flags
    setting: Int = 0  # the hash's seed, or the key of the first flag


class _Arguments(NamedTuple):
    members: Address
    member_count: Int
    table: _Table
    share: Int  # the elements, members or bytes for each block
    ends: Address = None  # for each block's least and greatest member
    elements: Address = None
    element_count: Int = 0
    result: Annotated[Address, dt.BOOL] = None
    invert: Int = False


class _Call:
    """What all tasks know. `dtype` is the one that values are compared in."""

    def __init__(self, arguments: _Arguments, block: Lanes, stored: DType, dtype: DType) -> None:
        self.dtype, self.key_dtype = dtype, _key_dtype(dtype)
        self.width = target.register_bytes() // 4
        self.members = Pointer.at(arguments.members, dtype)
        self.member_count = arguments.member_count
        self.table = Pointer.at(round_up(arguments.table.memory, CACHE_LINE), dt.UINT8)
        self.size, self.setting = arguments.table.size, arguments.table.setting
        self.arguments, self._stored, self.block = arguments, stored, block

    def _keys(self, x: Any, nan: int) -> Lanes:
        """Zeros share a key. A NaN member and a NaN element do not."""
        if not x.is_float:
            return x.to(self.key_dtype)
        return where(isnan(x), nan, where(x == 0, 0, unsigned(x)))

    def share_of(self, count: Lanes, itemsize: int = 1) -> tuple[Lanes, Lanes]:
        each = self.arguments.share // itemsize
        return self.block * each, at_most((self.block + 1) * each, count)

    def member_keys(self, at: Lanes | int, width: int = 1) -> Lanes:
        return self._keys((self.members + at).load_some(self.member_count - at, width), -1)

    def answer(self, look_up: Callable[[Pointer, Lanes, Pointer], None]) -> None:
        """`look_up(keys, count, found)` sets a bool for each key of a batch. Both have padding."""
        given, width = self.arguments, self.width
        elements, result = Pointer.at(given.elements, self._stored), given.result
        keys = Pointer.on_stack(self.key_dtype, _BATCH)
        found = Pointer.on_stack(dt.BOOL, _BATCH)
        (start, stop), invert = self.share_of(given.element_count), given.invert != 0
        for first in steps(start, stop, _BATCH):
            count = at_most(stop - first, _BATCH)
            for at in steps(0, count, width):
                (elements + first + at + _BATCH).prefetch(width)
                x = (elements + first + at).load_some(count - at, width)
                (keys + at).store(self._keys(convert(x, self.dtype), -2))
            look_up(keys, count, found)
            for at in steps(0, count, 32):
                (result + first + at).store_some(count - at, (found + at).load(32) ^ invert)


def _key_dtype(dtype: DType) -> DType:
    return dt.UINT64 if dtype.itemsize == 8 else dt.UINT32


def _compare_each(call: _Call) -> None:
    members, width = Pointer.on_stack(call.key_dtype, FEW), 2 * call.width
    for at in steps(0, call.member_count):
        members[at] = call.member_keys(at)

    def look_up(keys: Pointer, count: Lanes, found: Pointer) -> None:
        for at in steps(0, count, width):
            some, hits = (keys + at).load(width), Variable(constant(0, call.key_dtype, width))
            for member in steps(0, call.member_count):
                hits.value = where(some == members[member], -1, hits.value)
            (found + at).store(hits.value != 0)

    call.answer(look_up)


def _find_range(call: _Call) -> None:
    low, high = (Variable(call.members[0].spread(call.width)) for _ in range(2))
    for at in steps(*call.share_of(call.member_count), call.width):
        x = (call.members + at).load_some(call.member_count - at, call.width)
        low.value, high.value = at_most(low.value, x), at_least(high.value, x)
    ends = Pointer.at(call.arguments.ends, call.dtype) + 2 * call.block
    for end, (lanes, extreme) in enumerate([(low.value, at_most), (high.value, at_least)]):
        ends[end] = functools.reduce(extreme, (lanes[k] for k in range(call.width)))


def _flag_of(call: _Call, key: Lanes) -> Pointer:
    """Keys out of range share a last flag, which is clear."""
    offset = at_most(key - call.setting.to(key.dtype), call.size.to(key.dtype))
    return call.table + offset.to(dt.INT64)


def _clear_flags(call: _Call) -> None:
    for at in steps(*call.share_of(call.size + 1), CACHE_LINE):
        (call.table + at).store(constant(0, dt.UINT8, CACHE_LINE))


def _set_flags(call: _Call) -> None:
    for at in steps(*call.share_of(call.member_count)):
        _flag_of(call, call.member_keys(at)).store(constant(1, dt.UINT8))


def _set_missing_flags(call: _Call) -> None:
    """Writing a flag again would take its line from the other cores."""
    for at in steps(*call.share_of(call.member_count)):
        flag = _flag_of(call, call.member_keys(at))
        with when(flag.load() == 0, likely=False):
            flag.store(constant(1, dt.UINT8))


def _build_flags(call: _Call) -> None:
    _clear_flags(call)
    _set_flags(call)


def _read_flags(call: _Call) -> None:
    def look_up(keys: Pointer, count: Lanes, found: Pointer) -> None:
        for first in steps(0, count, 4):
            for at in (first + k for k in range(4)):
                Pointer(found.ir, dt.UINT8)[at] = _flag_of(call, keys[at]).load()

    call.answer(look_up)


class _Buckets:
    """A bucket fills from its front and spills into the next.

    A free slot holds the first member. So no key is reserved: that one is found in any free slot.
    """

    def __init__(self, call: _Call) -> None:
        self.call, self.free = call, call.member_keys(0)
        self.slots = _BUCKET_BYTES // call.key_dtype.itemsize

    def at(self, bucket: Lanes) -> Pointer:
        return Pointer(self.call.table.ir, self.call.key_dtype) + bucket * self.slots

    def taken(self, slots: Pointer) -> Lanes:
        return count_of(mask_bits(slots.load(self.slots) != self.free))

    def home(self, keys: Lanes) -> Lanes:
        mixed = keys.to(dt.UINT64) ^ unsigned(self.call.setting)
        for multiplier in _MULTIPLIERS:
            mixed = (mixed ^ (mixed >> 32)) * multiplier
        return (mixed >> 24).view(dt.INT64) & (self.call.size - 1)

    def homes(self, keys: Pointer, count: Lanes) -> Iterator[tuple[Lanes, Lanes]]:
        """Each position in a batch with its key's first bucket, which has been prefetched."""
        homes = Pointer.on_stack(dt.INT64, _BATCH + _AHEAD)
        width = 8 if target.has_avx512() else 1  # no other has vectors of 64-bit products
        for at in steps(0, count, width):
            (homes + at).store(self.home((keys + at).load(width)))
        (homes + count).store(constant(0, dt.INT64, _AHEAD))
        for at in steps(0, count):
            self.at(homes[at + _AHEAD]).prefetch()
            yield at, homes[at]

    def search(self, key: Lanes, home: Lanes) -> tuple[Pointer, Lanes]:
        """The bucket that has the key or room for it, and whether it has the key."""
        bucket = Variable(home)

        def has_key() -> Lanes:
            return any_lane(self.at(bucket.value).load(self.slots) == key)

        def is_full() -> Lanes:
            return self.at(bucket.value)[self.slots - 1] != self.free

        with when(is_full(), likely=False), repeat_while(lambda: is_full() & ~has_key()):
            bucket.value = (bucket.value + 1) & (self.call.size - 1)
        return self.at(bucket.value), has_key()


def _clear_buckets(call: _Call) -> None:
    buckets = _Buckets(call)
    for bucket in steps(*call.share_of(call.size, _BUCKET_BYTES)):
        buckets.at(bucket).store(buckets.free.spread(buckets.slots))


def _each_member(call: _Call, buckets: _Buckets) -> Iterator[tuple[Lanes, Lanes]]:
    """The key and the first bucket of each of a block's members."""
    keys = Pointer.on_stack(call.key_dtype, _BATCH)
    start, stop = call.share_of(call.member_count)
    for first in steps(start, stop, _BATCH):
        count = at_most(stop - first, _BATCH)
        for at in steps(0, count, call.width):
            (keys + at).store(call.member_keys(first + at, call.width))
        for at, home in buckets.homes(keys, count):
            yield keys[at], home


def _build_buckets(call: _Call) -> None:
    _clear_buckets(call)
    buckets = _Buckets(call)
    for key, home in _each_member(call, buckets):
        slots, present = buckets.search(key, home)
        with when(~present):
            slots[buckets.taken(slots)] = key


def _fill_shared_buckets(call: _Call) -> None:
    """If two threads add one key at once, it may get two slots. There is room for every member."""
    buckets, is_in = _Buckets(call), Variable(constant(False, dt.BOOL))
    for key, home in _each_member(call, buckets):
        is_in.value = constant(False, dt.BOOL)
        with repeat_while(lambda: ~is_in.value):
            slots, is_in.value = buckets.search(key, home)
            with when(~is_in.value):
                slot = slots + at_most(buckets.taken(slots), buckets.slots - 1)
                is_in.value = slot.compare_and_swap(buckets.free, key)


def _search_buckets(call: _Call) -> None:
    buckets = _Buckets(call)

    def look_up(keys: Pointer, count: Lanes, found: Pointer) -> None:
        for at, home in buckets.homes(keys, count):
            found[at] = buckets.search(keys[at], home)[1]

    call.answer(look_up)


_Body: TypeAlias = Callable[[_Call], None]


@grid.task
def _task(
    plan: None, arguments: _Arguments, block: Lanes, _: Lanes, body: _Body, *dtypes: DType
) -> None:
    body(_Call(arguments, block, *dtypes))


def _start(
    body: _Body, members: AnyArray, table: _Table, share: int = SHARE, cleared: int = 0, **more: Any
) -> None:
    """Launch on `Ref`s, or run on ndarrays. It walks the `cleared` bytes, elements or members."""
    arguments = _Arguments(members, members.size, table, share, **more)
    walked = members if arguments.elements is None else arguments.elements
    task = _task(body, walked.dtype, members.dtype).address
    count, nanoseconds = (cleared, 0.03) if cleared else (walked.size, 1.5)
    blocks = grid.Grid(task, ceil_div(count, share), nanoseconds * count)
    blocks.launch(arguments) if isinstance(members, Ref) else blocks.run(arguments)


def _table_of(members: Any, look_ups: int) -> tuple[_Body, _Table]:
    """The task that looks keys up, and its table."""
    if members.size <= FEW:
        return _compare_each, _Table()
    least = 2 * members.size * _key_dtype(members.dtype).itemsize
    nbytes = 1 << (max(least, min(4 * least, _CACHED_BYTES)) - 1).bit_length()
    may_share = members.size >= 2 * SHARE and get_num_threads() >= FEWEST_BUILDERS
    if members.dtype in dt.INTEGER:
        ends: ndarray = np.empty((ceil_div(members.size, SHARE), 2), members.dtype)
        _start(_find_range, members, _Table(), ends=ends)
        lows, highs = ends.T.tolist()
        low, high = min(lows), max(highs)
        if high - low < min(max(nbytes, min(8 * look_ups, _CACHED_BYTES)), 2**31):
            flags = grid.empty((high - low + 1 + 2 * CACHE_LINE,), dt.UINT8)
            table = _Table(flags, size=high - low + 1, setting=low if low < 2**63 else low - 2**64)
            has_repeats = members.size >= REPEATS * table.size
            if may_share and (has_repeats or table.size > SHARED_BYTES):
                _start(_clear_flags, members, table, cleared=table.size + 1)
                _start(_set_missing_flags if has_repeats else _set_flags, members, table)
            else:
                _start(_build_flags, members, table, share=_ALL)
            return _read_flags, table
    buckets = (new if isinstance(members, Ref) else grid.empty)((nbytes + CACHE_LINE,), dt.UINT8)
    table = _Table(buckets, size=nbytes // _BUCKET_BYTES, setting=_SEED)
    if may_share and nbytes > SHARED_BYTES:
        _start(_clear_buckets, members, table, cleared=nbytes)
        _start(_fill_shared_buckets, members, table)
    else:
        _start(_build_buckets, members, table, share=_ALL)
    return _search_buckets, table


def _look_up(result: AnyArray, elements: AnyArray, members: AnyArray, invert: bool) -> None:
    body, table = _table_of(members, elements.size)
    rest = {"element_count": elements.size, "result": result, "invert": invert}
    _start(body, members, table, BLOCK, 0, elements=elements, **rest)


def find_members(result: Ref, elements: Ref, members: Ref, dtype: DType, invert: bool) -> None:
    """A step's plan function: whether each element equals some member, both as `dtype`."""
    arguments = result, contiguous(elements, elements.dtype), contiguous(members, dtype), invert
    if members.size > FEW and dtype in dt.INTEGER:  # their range decides the kind of table
        on_host(_look_up, *arguments, raises=False)
    else:
        _look_up(*arguments)
