"""The native tasks that share one long row between threads.

A sorted sample gives the pivots. Tiles are encoded, partitioned in the cache and dealt to the two
ends of the keys. Each half is split again, in place, until there are parts enough to sort at once.
The order within a part depends on timing, but equal keys are indistinguishable, so results do not.

Keys of 8 or 16 bits are counted instead, unless indices are wanted.

The plan's table holds the axes of the input, and a `SHARED` follows the arguments of `tasks`.
"""

from typing import Any

import numpy as np

from fastops._jit.native import helper
from fastops._jit.pointers import WORD_BYTES, atomic_add, call, on_stack, struct, view_as, words_at
from fastops._kernels.common.axes import add_offsets
from fastops._kernels.sort.key_loops import HAS_NAN, PADDING
from fastops._kernels.sort.partition import int32_at, key_at, partition, scattered, sort
from fastops._kernels.sort.tasks import (
    INPUT,
    PLAN_BYTES,
    QUANTILES,
    ROW_BYTES,
    SCRATCH,
    VALUES,
    few_words,
    fit_words,
    plan_at,
    row_at,
    rows_on_stack,
    sort_words,
    start_rows,
    write_quantiles,
)
from fastops._plan.grid import arguments_of, plan_of
from fastops._runtime.capi import copy_bytes

TILE = 4096
MOST_PARTS = 256
SAMPLE, DEAL, SPLIT, SORT, RESTORE_ZEROS, SELECT, COUNT, REPEAT, PICK_MEDIAN = range(9)
_SAMPLES = 512
_SHARED, _PHASE, _SETTING = range(QUANTILES + 1, QUANTILES + 4)

SHARED = struct(
    low=np.intp,  # the ends of the gap that is not yet dealt to
    high=np.intp,
    base=np.intp,
    shift=np.intp,
    pivots=(np.intp, MOST_PARTS),
    edges=(np.intp, MOST_PARTS + 1),  # where the keys from each pivot up begin
)
_shared_at = view_as(SHARED)
_tile_on_stack = on_stack(TILE * WORD_BYTES + PADDING)


@helper
def _encode(work: int, address: int, start: int, stop: int, keys: int) -> int:
    """Encode these elements of the flattened input, a run along its innermost axis at a time."""
    plan, row, corner = plan_at(plan_of(work)), row_at(address), words_at(few_words())
    axes, flags = plan_of(work) + PLAN_BYTES, 0
    extent = words_at(axes)[1]
    while start < stop:
        corner[0] = arguments_of(work)[INPUT]
        add_offsets(axes, 1, start, corner)
        row.data, row.first_index = corner[0], start
        row.length = min(stop - start, extent - start % extent)
        flags |= call(plan.encode, address, keys, 0)
        start += row.length
        keys += row.length * plan.keys.key_bytes
    return flags


@helper
def _choose_pivots(work: int, shared: Any, rows: int, sample: int) -> None:
    plan, row = plan_at(plan_of(work)), row_at(rows)
    length = row.length
    fit_words(plan, rows)
    shared.low, shared.high, shared.base, shared.shift = 0, length, row.base, row.shift
    for index in range(_SAMPLES):
        position = scattered(index, _SAMPLES, length)
        _encode(work, rows, position, position + 1, sample + index * plan.keys.key_bytes)
    sort(plan.keys, sample, 0, _SAMPLES)
    for part in range(MOST_PARTS):
        pivot = key_at(plan.keys, sample, part * _SAMPLES // MOST_PARTS)
        if row.shift:  # words that tie in their leading bits must stay together
            pivot &= -1 << row.index_bits
        shared.pivots[part] = min(pivot, plan.infinity) if plan.skips_nan else pivot
    shared.edges[0], shared.edges[MOST_PARTS] = 0, length


@helper
def _deal(work: int, block: int, rows: int, tile: int) -> int:
    plan, keys = plan_at(plan_of(work)), arguments_of(work)[SCRATCH]
    shared, size = arguments_of(work)[_SHARED], plan.keys.key_bytes
    count = min(TILE, plan.lengths[INPUT] - block * TILE)
    flags = _encode(work, rows, block * TILE, block * TILE + count, tile)
    lows = partition(plan.keys, tile, 0, count, _shared_at(shared).pivots[MOST_PARTS // 2])
    highs = count - lows
    low, high = atomic_add(shared, lows), atomic_add(shared + WORD_BYTES, -highs) - highs
    copy_bytes(keys + low * size, tile, lows * size)
    copy_bytes(keys + high * size, tile + lows * size, highs * size)
    return flags


@helper
def _edge(shared: Any, part: int) -> int:
    return shared.low if part == MOST_PARTS // 2 else shared.edges[part]


@helper
def _sort_part(plan: Any, rows: int, keys: int, start: int, stop: int) -> None:
    keys += start * plan.keys.key_bytes
    for operand in range(VALUES, 3):
        result = row_at(rows + operand * ROW_BYTES)
        result.data, result.length = result.data + start * result.step, stop - start
    if plan.unpack:
        sort_words(plan, rows, keys, stop - start)
        call(plan.unpack, rows, keys, rows + ROW_BYTES)
    else:
        sort(plan.keys, keys, 0, stop - start)
        call(plan.decode, rows + ROW_BYTES, keys, 0)


@helper
def _count(work: int, block: int, rows: int, tile: int, worker: int) -> int:
    """The scratch has a table for each worker, with a word for each key from the lowest up."""
    plan = plan_at(plan_of(work))
    bins, count = 1 << 8 * plan.itemsizes[INPUT], min(TILE, plan.lengths[INPUT] - block * TILE)
    flags = _encode(work, rows, block * TILE, block * TILE + count, tile)
    counts = arguments_of(work)[SCRATCH] + (worker * bins + bins // 2) * WORD_BYTES
    for index in range(count):
        words_at(counts + int32_at(tile + 4 * index).key * WORD_BYTES)[0] += 1
    return flags


@helper
def _counted_keys(plan: Any, ends: Any, start: int, stop: int, tile: int) -> None:
    """Write the keys of these ranks. `ends` holds the running totals of the counts."""
    bins = 1 << 8 * plan.itemsizes[INPUT]
    slot, step, rank = 0, bins // 2, start
    while step:
        slot += step if ends[slot + step - 1] <= start else 0
        step //= 2
    while rank < stop:
        end = min(ends[slot], stop)
        for index in range(rank - start, end - start):
            int32_at(tile + 4 * index).key = slot - bins // 2
        slot, rank = slot + 1, end


def run_counting_phase(work: int, block: int, worker: int) -> int:
    plan, arguments, rows = plan_at(plan_of(work)), arguments_of(work), rows_on_stack()
    ends, tile, length = words_at(arguments[SCRATCH]), _tile_on_stack(), plan.lengths[INPUT]
    start_rows(work, rows)
    if arguments[_PHASE] == COUNT:
        return _count(work, block, rows, tile, worker)
    if arguments[_PHASE] == REPEAT:
        values, start = row_at(rows + ROW_BYTES), block * TILE
        values.data, values.length = values.data + start * values.step, min(TILE, length - start)
        _counted_keys(plan, ends, start, start + values.length, tile)
        call(plan.decode, rows + ROW_BYTES, tile, 0)
    elif arguments[_PHASE] == PICK_MEDIAN:
        _counted_keys(plan, ends, (length - 1) // 2, (length + 1) // 2, tile)
        words_at(tile)[0] = plan.exact_nan if arguments[_SETTING] & HAS_NAN else int32_at(tile).key
        call(plan.interpolate, rows + ROW_BYTES, 0, tile)
    elif plan.restore_zeros:
        call(plan.restore_zeros, rows, rows + ROW_BYTES, 0)
    return 0


def run_phase(work: int, block: int, worker: int) -> int:
    """The setting is the number of pivots that a block spans, or for `SELECT` the keys' flags."""
    plan, arguments, rows = plan_at(plan_of(work)), arguments_of(work), rows_on_stack()
    shared, keys, tile = _shared_at(arguments[_SHARED]), arguments[SCRATCH], _tile_on_stack()
    phase, setting = arguments[_PHASE], arguments[_SETTING]
    start_rows(work, rows)
    if phase == SAMPLE:
        _choose_pivots(work, shared, rows, tile)
        return 0
    row_at(rows).base, row_at(rows).shift = shared.base, shared.shift
    if phase == DEAL:
        return _deal(work, block, rows, tile)
    if phase == RESTORE_ZEROS:
        if plan.restore_zeros:
            call(plan.restore_zeros, rows, rows + ROW_BYTES, 0)
    elif phase == SELECT:
        write_quantiles(work, rows + ROW_BYTES, keys, setting, shared.low)
    else:
        start, stop = _edge(shared, block * setting), _edge(shared, (block + 1) * setting)
        if phase == SPLIT:
            middle = block * setting + setting // 2
            shared.edges[middle] = partition(plan.keys, keys, start, stop, shared.pivots[middle])
        else:
            _sort_part(plan, rows, keys, start, stop)
    return 0
