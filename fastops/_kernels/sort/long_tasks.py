"""The native tasks that share one long row between threads.

A sorted sample gives the pivots. Tiles are encoded, partitioned in the cache and dealt to the two
ends of the keys. Each half is split again, in place, until there are parts enough to sort at once.
While parts are too few to share, each is split in pieces, whose stray keys then change sides.
The order within a part depends on timing, but equal keys are indistinguishable, so results do not.

Keys of 8 or 16 bits are counted instead, unless indices are wanted.
"""

from typing import Any, NamedTuple

import numpy as np

from fastops._jit.native import helper
from fastops._jit.pointers import (
    WORD_BYTES,
    atomic_add,
    atomic_or,
    call,
    floats_at,
    on_stack,
    struct,
    view_as,
    words_at,
)
from fastops._kernels.common.axes import add_offsets
from fastops._kernels.sort import tasks
from fastops._kernels.sort.key_loops import HAS_NAN, HAS_NEGATIVE_ZERO, PADDING, ROW_BYTES
from fastops._kernels.sort.partition import int32_at, key_at, partition, scattered, sort
from fastops._kernels.sort.tasks import (
    INPUT,
    VALUES,
    blend_at,
    few_words,
    fit_words,
    plan_at,
    rank_and_weight,
    row_at,
    rows_on_stack,
    sort_words,
    start_rows,
    write_quantiles,
)
from fastops._plan.grid import arguments_at, plan_of
from fastops._runtime.capi import copy_bytes
from fastops._simd.lang import records
from fastops._simd.lang.records import Address, Int

TILE = 4096
MOST_PARTS = 256
MEASURE, SAMPLE, DEAL, SPLIT, SPLIT_PIECE, SWAP, SORT, RESTORE_ZEROS, SELECT = range(9)
CLEAR, COUNT, ACCUMULATE, REPEAT, PICK = range(9, 14)
SAMPLES = 512
SAMPLING_NANOSECONDS = 10_000


class Arguments(NamedTuple):
    row: tasks.Arguments  # first, where the helpers in `tasks` look for it
    shared: Address  # of a `SHARED`
    phase: Int = 0
    span: Int = 0  # the pivots that a part covers, or for `ACCUMULATE` the number of tables
    pieces: Int = 1  # of each part, or of the row that is measured


SHARED = struct(  # what one phase leaves for the next
    flags=np.intp,  # the `HAS_` flags of all keys
    low=np.intp,  # the ends of the gap that is not yet dealt to
    high=np.intp,
    base=np.intp,
    shift=np.intp,
    pivots=(np.intp, MOST_PARTS),
    edges=(np.intp, MOST_PARTS + 1),  # where the keys from each pivot up begin
    middles=(np.intp, MOST_PARTS),  # where each piece was split
    least=(np.intp, MOST_PARTS),  # key of each piece, like the next
    greatest=(np.intp, MOST_PARTS),
)
_FLAGS, _LOW, _HIGH = (SHARED.fields[x][1] for x in ("flags", "low", "high"))  # type: ignore[index]
_shared_at, _arguments_at = view_as(SHARED), records.view(Arguments)
tile_on_stack = on_stack(TILE * WORD_BYTES + PADDING)


@helper
def encode_span(plan: Any, address: int, origin: int, start: int, stop: int, keys: int) -> int:
    """Encode these elements of the flattened row at `origin`, a run along its innermost axis at a
    time. The `Row` at `address` is left on the last run.
    """
    row, corner = row_at(address), words_at(few_words())
    extent, flags = words_at(plan.axes)[1], 0
    while start < stop:
        corner[0] = origin
        add_offsets(plan.axes, 1, start, corner)
        row.data, row.first_index = corner[0], start
        row.length = min(stop - start, extent - start % extent)
        flags |= call(plan.encode, address, keys, row.length)
        start += row.length
        keys += row.length * plan.keys.key_bytes
    return flags


@helper
def encode_sample(plan: Any, rows: int, sample: int) -> int:
    origin, flags = row_at(rows).data, 0
    for index in range(SAMPLES):
        at, key = scattered(index, SAMPLES, plan.lengths[INPUT]), index * plan.keys.key_bytes
        flags |= encode_span(plan, rows, origin, at, at + 1, sample + key)
    return flags


@helper
def cut(rows: int, piece: int, pieces: int) -> int:
    """Shorten the input to one piece. Returns the index of its first element."""
    row = row_at(rows)
    first, stop = row.length * piece // pieces, row.length * (piece + 1) // pieces
    row.data, row.length = row.data + first * row.step, stop - first
    return first


@helper
def _measure(plan: Any, shared: Any, rows: int, piece: int, pieces: int) -> None:
    cut(rows, piece, pieces)
    spread = call(plan.measure, rows, 0, 0)
    shared.least[piece], shared.greatest[piece] = row_at(rows).base, row_at(rows).base + spread


@helper
def _choose_pivots(work: int, shared: Any, rows: int, sample: int) -> None:
    plan, row = plan_at(plan_of(work)), row_at(rows)
    length = row.length
    if plan.measure:
        row.base, greatest = shared.least[0], shared.greatest[0]
        for piece in range(1, _arguments_at(arguments_at(work)).pieces):
            row.base = min(row.base, shared.least[piece])
            greatest = max(greatest, shared.greatest[piece])
        fit_words(row, greatest - row.base)
    shared.low, shared.high, shared.base, shared.shift = 0, length, row.base, row.shift
    encode_sample(plan, rows, sample)
    sort(plan.keys, sample, 0, SAMPLES)
    for part in range(MOST_PARTS):
        pivot = key_at(plan.keys, sample, part * SAMPLES // MOST_PARTS)
        if row.shift:  # words that tie in their leading bits must stay together
            pivot &= -1 << row.index_bits
        shared.pivots[part] = min(pivot, plan.infinity) if plan.skips_nan else pivot
    shared.edges[0], shared.edges[MOST_PARTS], shared.flags = 0, length, 0


@helper
def _encode_tile(work: int, block: int, rows: int, tile: int) -> int:
    """Returns the number of keys, and adds their flags to the shared ones."""
    plan, start = plan_at(plan_of(work)), block * TILE
    count = min(TILE, plan.lengths[INPUT] - start)
    flags = encode_span(plan, rows, row_at(rows).data, start, start + count, tile)
    shared = _arguments_at(arguments_at(work)).shared
    if flags & ~_shared_at(shared).flags:
        atomic_or(shared + _FLAGS, flags)
    return count


@helper
def _deal(plan: Any, shared: int, keys: int, tile: int, count: int) -> None:
    size = plan.keys.key_bytes
    lows = partition(plan.keys, tile, 0, count, _shared_at(shared).pivots[MOST_PARTS // 2])
    highs = count - lows
    low, high = atomic_add(shared + _LOW, lows), atomic_add(shared + _HIGH, -highs) - highs
    copy_bytes(keys + low * size, tile, lows * size)
    copy_bytes(keys + high * size, tile + lows * size, highs * size)


@helper
def _edge(shared: Any, part: int) -> int:
    return shared.low if part == MOST_PARTS // 2 else shared.edges[part]


@helper
def _piece_start(shared: Any, span: int, pieces: int, part: int, piece: int) -> int:
    start = _edge(shared, part * span)
    return start + (_edge(shared, (part + 1) * span) - start) * piece // pieces


@helper
def _strays(arguments: Any, part: int, piece: int, edge: int, high: bool) -> tuple[int, int]:
    """The start and the count of a piece's high keys before the edge, or low keys after it."""
    shared, span, pieces = _shared_at(arguments.shared), arguments.span, arguments.pieces
    middle = shared.middles[part * pieces + piece]
    if high:
        stop = min(_piece_start(shared, span, pieces, part, piece + 1), edge)
        return middle, max(stop - middle, 0)
    start = max(_piece_start(shared, span, pieces, part, piece), edge)
    return start, max(middle - start, 0)


@helper
def _strays_from(arguments: Any, part: int, rank: int, edge: int, high: bool) -> tuple[int, int]:
    """As `_strays`, from the one of this rank in the part to the end of its piece."""
    for piece in range(arguments.pieces):
        start, count = _strays(arguments, part, piece, edge, high)
        if rank < count:
            return start + rank, count - rank
        rank -= count
    return 0, 0


@helper
def _swap(arguments: Any, size: int, part: int, share: int, tile: int) -> None:
    """Swap one share of a part's stray high keys with as many low ones."""
    shared, span, pieces = _shared_at(arguments.shared), arguments.span, arguments.pieces
    keys, edge, strays = arguments.row.scratch, _edge(shared, part * span), 0
    for piece in range(pieces):
        start = _piece_start(shared, span, pieces, part, piece)
        edge += shared.middles[part * pieces + piece] - start
    for piece in range(pieces):
        strays += _strays(arguments, part, piece, edge, True)[1]
    if share == 0:
        shared.edges[part * span + span // 2] = edge
    rank, stop = strays * share // pieces, strays * (share + 1) // pieces
    while rank < stop:
        left, highs = _strays_from(arguments, part, rank, edge, True)
        right, lows = _strays_from(arguments, part, rank, edge, False)
        count = min(highs, lows, stop - rank)
        for at in range(0, count, TILE):
            first, second = keys + (left + at) * size, keys + (right + at) * size
            nbytes = min(TILE, count - at) * size
            copy_bytes(tile, first, nbytes)
            copy_bytes(first, second, nbytes)
            copy_bytes(second, tile, nbytes)
        rank += count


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
def _restore_zeros(plan: Any, shared: Any, rows: int) -> None:
    if shared.flags & HAS_NEGATIVE_ZERO:
        call(plan.restore_zeros, rows, rows + ROW_BYTES, 0)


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
    """The scratch has a table for each worker, with a word for each key from the lowest up."""
    plan, arguments = plan_at(plan_of(work)), _arguments_at(arguments_at(work))
    shared, rows, tile = _shared_at(arguments.shared), rows_on_stack(), tile_on_stack()
    counts, phase = words_at(arguments.row.scratch), arguments.phase
    bins, length = 1 << 8 * plan.itemsizes[INPUT], plan.lengths[INPUT]
    start_rows(work, rows)
    if phase == CLEAR:
        shared.flags = 0
        for slot in range(block * bins, (block + 1) * bins):
            counts[slot] = 0
    elif phase == COUNT:
        middle = arguments.row.scratch + (worker * bins + bins // 2) * WORD_BYTES
        for index in range(_encode_tile(work, block, rows, tile)):
            words_at(middle + int32_at(tile + 4 * index).key * WORD_BYTES)[0] += 1
    elif phase == ACCUMULATE:  # the first table becomes the running totals of them all
        for table in range(1, arguments.span):
            for slot in range(bins):
                counts[slot] += counts[table * bins + slot]
        for slot in range(1, bins):
            counts[slot] += counts[slot - 1]
    elif phase == REPEAT:
        values, start = row_at(rows + ROW_BYTES), block * TILE
        values.data, values.length = values.data + start * values.step, min(TILE, length - start)
        _counted_keys(plan, counts, start, start + values.length, tile)
        call(plan.decode, rows + ROW_BYTES, tile, 0)
    elif phase == PICK:
        blend, fractions = blend_at(tile), floats_at(arguments.row.quantiles)
        if shared.flags & HAS_NAN:
            length = counts[bins // 2 + plan.infinity] if plan.skips_nan else 0
        for index in range(plan.lengths[VALUES]):
            rank, _ = rank_and_weight(plan, fractions[index], max(length, 1), index)
            _counted_keys(plan, counts, rank, rank + 1, tile)
            blend.keys[0] = int32_at(tile).key if length else plan.exact_nan
            call(plan.interpolate, rows + ROW_BYTES, index, tile)
    else:
        _restore_zeros(plan, shared, rows)
    return 0


def run_phase(work: int, block: int, worker: int) -> int:
    """The scratch holds the keys."""
    plan, arguments = plan_at(plan_of(work)), _arguments_at(arguments_at(work))
    shared, rows, tile = _shared_at(arguments.shared), rows_on_stack(), tile_on_stack()
    keys, phase, span = arguments.row.scratch, arguments.phase, arguments.span
    part, piece = divmod(block, arguments.pieces)
    start_rows(work, rows)
    if phase == MEASURE:
        _measure(plan, shared, rows, piece, arguments.pieces)
        return 0
    if phase == SAMPLE:
        _choose_pivots(work, shared, rows, tile)
        return 0
    row_at(rows).base, row_at(rows).shift = shared.base, shared.shift
    if phase == DEAL:
        _deal(plan, arguments.shared, keys, tile, _encode_tile(work, block, rows, tile))
    elif phase == RESTORE_ZEROS:
        _restore_zeros(plan, shared, rows)
    elif phase == SELECT:
        write_quantiles(work, rows + ROW_BYTES, keys, shared.flags, shared.low)
    elif phase == SWAP:
        _swap(arguments, plan.keys.key_bytes, part, piece, tile)
    else:
        start = _piece_start(shared, span, arguments.pieces, part, piece)
        stop = _piece_start(shared, span, arguments.pieces, part, piece + 1)
        middle = part * span + span // 2
        if phase == SORT:
            _sort_part(plan, rows, keys, start, stop)
        elif phase == SPLIT:
            shared.edges[middle] = partition(plan.keys, keys, start, stop, shared.pivots[middle])
        else:
            shared.middles[block] = partition(plan.keys, keys, start, stop, shared.pivots[middle])
    return 0
