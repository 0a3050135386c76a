"""The native tasks that share the selection from a few long rows, each cut into pieces.

For the k least keys, each piece lists its own k, and one block sorts those of a row.

For a rank, a sorted sample gives two keys that almost surely enclose it. A pass counts the keys up
to the first and lists those between the two, a sixth of all. This repeats on the list until it is
short. If the sample misleads, one thread selects from the whole row. The order of a list depends on
timing, but the key of a rank does not. A last pass counts it in each piece, to find its index.
"""

from typing import Any, NamedTuple

import numpy as np

from fastops._jit.native import helper
from fastops._jit.pointers import (
    WORD_BYTES,
    atomic_add,
    call,
    floats_at,
    struct,
    view_as,
    words_at,
)
from fastops._kernels.common.axes import add_offsets
from fastops._kernels.sort import tasks
from fastops._kernels.sort.key_loops import HAS_NAN, ROW_BYTES
from fastops._kernels.sort.long_tasks import (
    SAMPLES,
    TILE,
    cut,
    encode_sample,
    encode_span,
    tile_on_stack,
)
from fastops._kernels.sort.partition import key_at, partition, scattered, sort
from fastops._kernels.sort.picks import MEDIAN_OF_NUMBERS
from fastops._kernels.sort.tasks import INDICES, INPUT, blend_at, few_words, plan_at, row_at
from fastops._plan.grid import arguments_at, plan_of
from fastops._runtime.capi import copy_bytes
from fastops._simd.lang import records
from fastops._simd.lang.records import Address, Int

LIST, MERGE = range(2)
START, SIFT, NARROW, FINISH, TALLY, LOCATE = range(6)
SHORT_LIST = 1 << 16  # keys, from which one thread selects
_MARGIN = 40  # samples on each side of the rank: 3.5 standard deviations or more
SHRINKAGE = 2 * _MARGIN / SAMPLES


class Arguments(NamedTuple):
    row: tasks.Arguments  # first, where the helpers in `tasks` look for it
    row_axes: Address  # an `axes.table` of the rows
    shared: Address  # for each row: a `SEARCH`, or the k indices of each piece
    phase: Int = 0
    pieces: Int = 1  # blocks for each row
    earlier_pieces: Int = 0  # of the phase before
    first: Int = 0  # of the results of this quantile


SEARCH = struct(  # for two ranks, which are equal or neighbours
    ranks=(np.intp, 2),
    keys=(np.intp, 2),
    pending=(np.intp, 2),  # whether the key is still unknown
    equals=np.intp,  # how many of the first key come before its rank
    weight=np.float64,  # of the second key
    passes=np.intp,
    count=np.intp,  # keys in the list, which is at first the row; 0 once none is pending
    dropped=np.intp,  # keys below those in the list
    low=np.intp,
    high=np.intp,
    # What a pass counts: the keys below `low`, equal to it, between the two, and equal to `high`.
    counts=(np.intp, 4),
    nans=np.intp,
)
_COUNTS, _NANS = (SEARCH.fields[x][1] for x in ("counts", "nans"))  # type: ignore[index]
_BELOW, _AT_LOW, _BETWEEN, _AT_HIGH = range(4)
_SEARCH_BYTES = SEARCH.itemsize
_search_at, _arguments_at = view_as(SEARCH), records.view(Arguments)


@helper
def _start_rows(work: int, rows: int, number: int) -> None:
    offsets = words_at(few_words())
    offsets[0] = offsets[1] = offsets[2] = 0
    add_offsets(_arguments_at(arguments_at(work)).row_axes, 3, number, offsets)
    tasks.start_rows(work, rows)
    for operand in range(3):
        row_at(rows + operand * ROW_BYTES).data += offsets[operand]


def run_top_phase(work: int, block: int, worker: int) -> int:
    """The scratch has room for each block."""
    plan, arguments = plan_at(plan_of(work)), _arguments_at(arguments_at(work))
    rows, k = tasks.rows_on_stack(), plan.lengths[INDICES]
    _start_rows(work, rows, block // arguments.pieces)
    if arguments.phase == LIST:
        scratch = arguments.row.scratch + block * plan.worker_bytes
        first = cut(rows, block % arguments.pieces, arguments.pieces)
        tasks.sort_indexed(plan, rows, scratch, tasks.list_least(plan, rows, scratch))
        for at in range(k):
            index = words_at(scratch)[at] & (1 << plan.index_bits) - 1
            words_at(arguments.shared)[block * k + at] = first + index
    else:
        count = arguments.earlier_pieces * k
        words = arguments.shared + block * count * WORD_BYTES
        tasks.sort_indexed(plan, rows, words, count)
        call(plan.unpack, rows, words, rows + ROW_BYTES)
    return 0


@helper
def _largest_key(plan: Any) -> int:
    return 2**63 - 1 if plan.keys.key_bytes == WORD_BYTES else 2**31 - 1


@helper
def _through(plan: Any, keys: int, start: int, stop: int, key: int) -> int:
    """As `partition`, but the keys that equal this one go to the front too."""
    return stop if key == _largest_key(plan) else partition(plan.keys, keys, start, stop, key + 1)


@helper
def _numbers(plan: Any, keys: int, count: int) -> int:
    """Move the NaNs to the end, and count the others."""
    return partition(plan.keys, keys, 0, count, plan.tied_nan if plan.find else plan.infinity + 1)


@helper
def _list(plan: Any, keys: int, passes: int) -> int:
    """What so many passes leave. Lists take turns in the two halves of a row's scratch."""
    return keys + (passes & 1) * (plan.lengths[INPUT] // 2) * plan.keys.key_bytes


@helper
def _set_ranks(work: int, search: Any, numbers: int) -> None:
    plan, count = plan_at(plan_of(work)), max(numbers, 1)
    if plan.find:
        search.ranks[0] = search.ranks[1] = plan.medians if plan.medians >= 0 else (count - 1) // 2
        return
    arguments = _arguments_at(arguments_at(work))
    q = floats_at(arguments.row.quantiles)[arguments.first]
    search.ranks[0], search.weight = tasks.rank_and_weight(plan, q, count, 0)
    search.ranks[1] = tasks.rank_and_weight(plan, q, count, 1)[0] + (search.weight > 0)


@helper
def _enclose(plan: Any, search: Any, sample: int) -> None:
    """Prepare a pass, from a sample of the list."""
    sort(plan.keys, sample, 0, SAMPLES)
    at = (search.ranks[0] - search.dropped) * SAMPLES // search.count
    search.low, search.high = ~_largest_key(plan), _largest_key(plan)
    if at >= _MARGIN:
        search.low = key_at(plan.keys, sample, at - _MARGIN)
    if at + _MARGIN < SAMPLES:
        search.high = key_at(plan.keys, sample, at + _MARGIN)
    for kind in range(4):
        search.counts[kind] = 0


@helper
def _skips_nan(plan: Any) -> bool:
    return plan.medians == MEDIAN_OF_NUMBERS if plan.find else plan.skips_nan != 0


@helper
def _start(work: int, search: Any, rows: int, sample: int) -> None:
    """Until the first pass has counted the NaNs, the sample's share of them gives the ranks."""
    plan = plan_at(plan_of(work))
    search.count = numbers = plan.lengths[INPUT]
    search.passes = search.dropped = search.nans = search.equals = 0
    search.pending[0] = search.pending[1] = 1
    if encode_sample(plan, rows, sample) & HAS_NAN and _skips_nan(plan):
        numbers = numbers * _numbers(plan, sample, SAMPLES) // SAMPLES
    _set_ranks(work, search, numbers)
    _enclose(plan, search, sample)


@helper
def _sift(plan: Any, address: int, rows: int, keys: int, first: int, stop: int) -> None:
    """A pass over this part of the list."""
    search, size, origin = _search_at(address), plan.keys.key_bytes, row_at(rows).data
    buffer, below, at_low, at_high, nans = tile_on_stack(), 0, 0, 0, 0
    low, high, passes = search.low, search.high, search.passes
    for start in range(first, stop, TILE):
        count = min(TILE, stop - start)
        tile = _list(plan, keys, passes) + start * size if passes else buffer
        if not passes and encode_span(plan, rows, origin, start, start + count, tile) & HAS_NAN:
            nans += count - _numbers(plan, tile, count)
        lows = partition(plan.keys, tile, 0, count, low)
        highs = _through(plan, tile, lows, count, high)
        inner = _through(plan, tile, lows, highs, low)
        end = partition(plan.keys, tile, inner, highs, high)
        below, at_low, at_high = below + lows, at_low + inner - lows, at_high + highs - end
        place = atomic_add(address + _COUNTS + _BETWEEN * WORD_BYTES, end - inner)
        if place + end - inner <= plan.lengths[INPUT] // 2:
            target = _list(plan, keys, passes + 1) + place * size
            copy_bytes(target, tile + inner * size, (end - inner) * size)
    atomic_add(address + _COUNTS + _BELOW * WORD_BYTES, below)
    atomic_add(address + _COUNTS + _AT_LOW * WORD_BYTES, at_low)
    atomic_add(address + _COUNTS + _AT_HIGH * WORD_BYTES, at_high)
    atomic_add(address + _NANS, nans)


@helper
def _found(search: Any, side: int, key: int, equals: int) -> None:
    search.keys[side], search.pending[side] = key, 0
    if side == 0:
        search.equals = equals


@helper
def _heed_nans(work: int, search: Any) -> None:
    plan = plan_at(plan_of(work))
    numbers = plan.lengths[INPUT] - search.nans
    _set_ranks(work, search, numbers)
    has_fixed_rank = plan.find and plan.medians >= 0
    if not (has_fixed_rank or (numbers and _skips_nan(plan))):
        for side in range(2):
            _found(search, side, plan.tied_nan if plan.find else plan.exact_nan, 0)


@helper
def _take_counts(plan: Any, search: Any) -> bool:
    """Go on to the list that a pass has made. False if that lacks a pending key."""
    lows = search.dropped + search.counts[_BELOW]
    search.dropped, search.count = lows + search.counts[_AT_LOW], search.counts[_BETWEEN]
    highs, is_whole = search.dropped + search.count, search.count <= plan.lengths[INPUT] // 2
    search.passes += 1
    for side in range(2):
        rank = search.ranks[side]
        if not search.pending[side]:
            continue
        if lows <= rank < search.dropped:
            _found(search, side, search.low, rank - lows)
        elif highs <= rank < highs + search.counts[_AT_HIGH]:
            _found(search, side, search.high, rank - highs)
        elif not (is_whole and search.dropped <= rank < highs):
            return False
    return True


@helper
def _narrow(work: int, search: Any, rows: int, keys: int, sample: int, is_last: bool) -> None:
    """After a pass: prepare the next one, or select from what is left."""
    plan = plan_at(plan_of(work))
    if search.nans and not search.passes:
        _heed_nans(work, search)
    if _take_counts(plan, search):
        keys = _list(plan, keys, search.passes)
    else:
        search.dropped, search.count, is_last = 0, plan.lengths[INPUT], True
        encode_span(plan, rows, row_at(rows).data, 0, search.count, keys)
    if (search.pending[0] or search.pending[1]) and search.count > SHORT_LIST and not is_last:
        size = plan.keys.key_bytes
        for index in range(SAMPLES):
            position = scattered(index, SAMPLES, search.count)
            copy_bytes(sample + index * size, keys + position * size, size)
        _enclose(plan, search, sample)
        return
    for side in range(1 + (search.ranks[1] != search.ranks[0])):
        if search.pending[side]:
            rank = search.ranks[side] - search.dropped
            key, equals = tasks.key_of_rank(plan, keys, search.count, rank)
            _found(search, side, key, equals)
    if search.ranks[1] == search.ranks[0]:
        search.keys[1] = search.keys[0]
    search.count = 0


@helper
def _locate(plan: Any, search: Any, rows: int, tallies: int, pieces: int) -> None:
    piece, equals, row = 0, search.equals, row_at(rows)
    while piece < pieces - 1 and equals >= words_at(tallies)[piece]:
        piece, equals = piece + 1, equals - words_at(tallies)[piece]
    origin, first = row.data, cut(rows, piece, pieces)
    words_at(tallies)[0] = first + call(plan.find, rows, search.keys[0], equals)
    row.data = origin
    call(plan.unpack, rows, tallies, rows + ROW_BYTES)


def run_rank_phase(work: int, block: int, worker: int) -> int:
    """The scratch has room for the keys of each row. The plan's `encode` may give tied keys."""
    plan, arguments = plan_at(plan_of(work)), _arguments_at(arguments_at(work))
    phase, pieces, rows = arguments.phase, arguments.pieces, tasks.rows_on_stack()
    number, piece = divmod(block, pieces)
    address, tile = arguments.shared + number * _SEARCH_BYTES, tile_on_stack()
    search, keys = _search_at(address), arguments.row.scratch + number * plan.worker_bytes
    _start_rows(work, rows, number)
    if phase == START:
        _start(work, search, rows, tile)
    elif phase == TALLY:
        cut(rows, piece, pieces)
        words_at(keys)[piece] = call(plan.tally, rows, search.keys[0], 0)
    elif phase == LOCATE:
        _locate(plan, search, rows, keys, arguments.earlier_pieces)
    elif search.count and phase == SIFT:
        first, stop = search.count * piece // pieces, search.count * (piece + 1) // pieces
        _sift(plan, address, rows, keys, first, stop)
    elif search.count:
        _narrow(work, search, rows, keys, tile, phase == FINISH)
    if phase == FINISH and not plan.find:
        blend = blend_at(tile)
        for index in range(tasks.results_per_quantile(plan)):
            blend.keys[0], blend.keys[1] = search.keys[index], search.keys[1]
            blend.weight = search.weight
            call(plan.interpolate, rows + ROW_BYTES, arguments.first + index, tile)
    return 0
