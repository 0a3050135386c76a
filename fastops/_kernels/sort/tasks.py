"""The native tasks that sort, or select from, whole rows.

A block is a group of rows. Each has three `Row`s side by side, for the input, the values and the
indices, which a *row task* `(work, rows, scratch)` is called with. Where the rows of a group
interleave in memory, they pass through dense copies in the worker's scratch.
"""

from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np

from fastops._jit.native import helper
from fastops._jit.pointers import WORD_BYTES, call, floats_at, on_stack, words_at
from fastops._kernels.common import tile_moves
from fastops._kernels.common.axes import add_offsets
from fastops._kernels.sort.key_loops import (
    HAS_NAN,
    HAS_NEGATIVE_ZERO,
    ROW_BYTES,
    Blend,
    Group,
    Limits,
    Row,
)
from fastops._kernels.sort.partition import Sorter, key_at, partition, select, sort
from fastops._plan.grid import arguments_at, plan_of
from fastops._simd.lang import records
from fastops._simd.lang.records import Address, Int, Table

INPUT, VALUES, INDICES = range(3)
INTERPOLATIONS = ("linear", "lower", "higher", "midpoint", "nearest")
_LINEAR, _LOWER, _HIGHER, _MIDPOINT, _NEAREST = range(5)
# For these, each quantile is given twice. The first gets the element at or below its position, and
# the second the element at or above it, or else the one that follows the first.
FLOOR_AND_CEILING, FLOOR_AND_NEXT = 5, 6
FEW_QUANTILES = 8  # more are read from a sorted row
_EachOperand: TypeAlias = Annotated[Int, 3]


class Plan(NamedTuple):
    """What a job does not need is left at 0."""

    itemsizes: _EachOperand
    lengths: _EachOperand
    steps: _EachOperand
    keys: Sorter
    words: Sorter
    flip: Int
    index_bits: Int
    medians: Int
    interpolation: Int
    skips_nan: Int
    single_ranks: Int
    axes: Table = ()  # an `axes.table` of the groups, or of one long row's elements
    # The `special_keys` of floats.
    infinity: Int = 0
    exact_nan: Int = 0
    tied_nan: Int = 0
    # The addresses of kernels in `key_loops`.
    encode: Int = 0
    decode: Int = 0
    restore_zeros: Int = 0
    measure: Int = 0
    repack: Int = 0
    unpack: Int = 0
    column_minima: Int = 0
    collect: Int = 0
    find: Int = 0
    tally: Int = 0
    interpolate: Int = 0
    sort_across: Int = 0
    # For groups of whole rows.
    row_task: Int = 0
    rows_across: Int = 0
    group: Int = 0
    worker_bytes: Int = 0
    columns: Int = 0
    capacity: Int = 0
    row_steps: _EachOperand = ()
    copy_kernels: _EachOperand = ()  # null for an operand that is not staged
    stages: _EachOperand = ()  # offsets in the worker's scratch


class Arguments(NamedTuple):
    operands: Annotated[Address, 3]
    quantiles: Address
    scratch: Address = None


plan_at, row_at, blend_at = map(records.view, (Plan, Row, Blend))
_arguments_at, _group_at, _limits_at = map(records.view, (Arguments, Group, Limits))
rows_on_stack, few_words = on_stack(3 * ROW_BYTES), on_stack(8 * WORD_BYTES)


@helper
def start_rows(work: int, rows: int) -> None:
    plan, arguments = plan_at(plan_of(work)), _arguments_at(arguments_at(work))
    for operand in range(3):
        row = row_at(rows + operand * ROW_BYTES)
        row.data, row.step = arguments.operands[operand], plan.steps[operand]
        row.length, row.flip, row.index_bits = plan.lengths[operand], plan.flip, plan.index_bits
        row.base, row.shift, row.first_index = -(2**31), 0, 0


@helper
def _move(plan: Any, operand: int, corner: int, stage: int, count: int) -> None:
    """Copy the input to its stage, or a result from it."""
    view, itemsize = (corner, plan.row_steps[operand], plan.steps[operand]), plan.itemsizes[operand]
    kernel, length = plan.copy_kernels[operand], plan.lengths[operand]
    tile_moves.stage(kernel, view, stage, itemsize, count, length, operand == INPUT)


def run_group(work: int, block: int, worker: int) -> int:
    plan, rows, corners = plan_at(plan_of(work)), rows_on_stack(), words_at(few_words())
    arguments, address = _arguments_at(arguments_at(work)), few_words()
    scratch, group = (arguments.scratch + worker * plan.worker_bytes + 63) & -64, _group_at(address)
    start_rows(work, rows)
    for operand in range(3):
        corners[operand] = arguments.operands[operand]
    corners[3] = 0  # the position along the axis that groups span
    add_offsets(plan.axes, 4, block, corners)
    count = min(plan.group, plan.rows_across - corners[3])
    for operand in range(3):
        row = row_at(rows + operand * ROW_BYTES)
        row.data, group.row_steps[operand] = corners[operand], plan.row_steps[operand]
        if plan.copy_kernels[operand]:
            row.data, row.step = scratch + plan.stages[operand], plan.itemsizes[operand]
            group.row_steps[operand] = row.length * row.step
    if plan.copy_kernels[INPUT]:
        _move(plan, INPUT, corners[INPUT], scratch + plan.stages[INPUT], count)
    if plan.sort_across:
        group.rows, group.medians = count, plan.medians
        call(plan.sort_across, rows, rows + ROW_BYTES, address)
    else:
        for _ in range(count):
            call(plan.row_task, work, rows, scratch)
            for operand in range(3):
                row_at(rows + operand * ROW_BYTES).data += group.row_steps[operand]
    for operand in range(VALUES, 3):
        if plan.copy_kernels[operand]:
            _move(plan, operand, corners[operand], scratch + plan.stages[operand], count)
    return 0


def sort_values(work: int, rows: int, keys: int) -> int:
    plan = plan_at(plan_of(work))
    flags = call(plan.encode, rows, keys, 0)
    sort(plan.keys, keys, 0, row_at(rows).length)
    call(plan.decode, rows + ROW_BYTES, keys, 0)
    if flags & HAS_NEGATIVE_ZERO:
        call(plan.restore_zeros, rows, rows + ROW_BYTES, 0)
    return 0


@helper
def fit_words(row: Any, spread: int) -> None:
    """Choose the bits of a 64-bit key that its word has room for. `spread` is unsigned."""
    excess, row.shift = np.uint64(spread) >> np.uint64(64 - row.index_bits), 0
    while excess:
        excess >>= np.uint64(1)
        row.shift += 1


@helper
def sort_words(plan: Any, address: int, words: int, count: int) -> None:
    """Sort words, then each run that ties in its leading bits by the rest of its keys."""
    row, items = row_at(address), words_at(words)
    sort(plan.words, words, 0, count)
    if row.shift:
        row.shift, start = 0, 0  # the leading bits now drop out at the top
        for stop in range(1, count + 1):
            if stop == count or (items[stop] ^ items[start]) >> row.index_bits:
                run = words + start * WORD_BYTES
                if stop - start > 1 and call(plan.repack, address, run, stop - start):
                    sort(plan.words, words, start, stop)
                start = stop


def sort_indices(work: int, rows: int, words: int) -> int:
    plan = plan_at(plan_of(work))
    if plan.measure:
        fit_words(row_at(rows), call(plan.measure, rows, 0, 0))
    call(plan.encode, rows, words, 0)
    sort_words(plan, rows, words, row_at(rows).length)
    call(plan.unpack, rows, words, rows + ROW_BYTES)
    return 0


@helper
def list_least(plan: Any, rows: int, scratch: int) -> int:
    """List the indices of the k least keys, and seldom many more. Returns how many.

    The kth least of the columns' minima bounds them.
    """
    address = few_words()
    k, limits = plan.lengths[INDICES], _limits_at(address)
    call(plan.column_minima, rows, scratch, plan.columns)
    select(plan.keys, scratch, 0, plan.columns, k - 1)
    limits.bound = key_at(plan.keys, scratch, k - 1)
    limits.equals, limits.capacity = k, plan.capacity
    count = call(plan.collect, rows, scratch, address)
    for missing in range(count, k):  # only if another thread is writing to the input
        words_at(scratch)[missing] = 0
    return count


@helper
def sort_indexed(plan: Any, rows: int, indices: int, count: int) -> None:
    """Turn a list of indices into the sorted words of their elements."""
    if plan.keys.key_bytes == WORD_BYTES:
        row_at(rows).base, row_at(rows).shift = -(2**63), plan.index_bits
    call(plan.repack, rows, indices, count)
    sort_words(plan, rows, indices, count)


def top(work: int, rows: int, scratch: int) -> int:
    plan = plan_at(plan_of(work))
    sort_indexed(plan, rows, scratch, list_least(plan, rows, scratch))
    call(plan.unpack, rows, scratch, rows + ROW_BYTES)
    return 0


@helper
def key_of_rank(plan: Any, keys: int, count: int, rank: int) -> tuple[int, int]:
    """The key, and how many of its equals have a lower rank."""
    start, _ = select(plan.keys, keys, 0, count, rank)
    key, first = key_at(plan.keys, keys, rank), rank  # none of its equals is before `start`
    while first > start and key_at(plan.keys, keys, first - 1) == key:
        first -= 1
    return key, rank - first


def median(work: int, rows: int, keys: int) -> int:
    plan, length = plan_at(plan_of(work)), row_at(rows).length
    key, skipped = plan.tied_nan, 0
    if not call(plan.column_minima, rows, keys, length) & HAS_NAN:
        key, skipped = key_of_rank(plan, keys, length, (length - 1) // 2)
    words_at(keys)[0] = call(plan.find, rows, key, skipped)
    call(plan.unpack, rows, keys, rows + ROW_BYTES)
    return 0


@helper
def results_per_quantile(plan: Any) -> int:
    return 2 if plan.interpolation > _NEAREST else 1


@helper
def rank_and_weight(plan: Any, q: float, count: int, index: int) -> tuple[int, float]:
    """As in torch, the position is a product in the input's precision."""
    position = q * (count - 1)
    if plan.single_ranks:
        position = float(np.float32(q) * np.float32(count - 1))
    if plan.interpolation == _LOWER:
        position = np.floor(position)
    elif plan.interpolation == _HIGHER:
        position = np.ceil(position)
    elif plan.interpolation == _NEAREST:
        position = np.rint(position)
    elif plan.interpolation == FLOOR_AND_CEILING:
        position = np.ceil(position) if index & 1 else np.floor(position)
    elif plan.interpolation == FLOOR_AND_NEXT:
        position = min(np.floor(position) + (index & 1), count - 1)
    rank = int(position)
    return rank, 0.5 if plan.interpolation == _MIDPOINT and position > rank else position - rank


@helper
def write_quantiles(work: int, values: int, keys: int, flags: int, split: int) -> None:
    """From the row's exact keys. Those before `split` are less than the others, and not NaN."""
    plan, address = plan_at(plan_of(work)), few_words()
    blend, fractions = blend_at(address), floats_at(_arguments_at(arguments_at(work)).quantiles)
    count, start, stop = plan.lengths[INPUT], split, split  # keys in start:stop are in place
    if flags & HAS_NAN:
        count = partition(plan.keys, keys, split, count, plan.infinity + 1) if plan.skips_nan else 0
    if plan.lengths[VALUES] > FEW_QUANTILES * results_per_quantile(plan):
        sort(plan.keys, keys, 0, count)
        start, stop = 0, count
    for index in range(plan.lengths[VALUES]):
        rank, weight = rank_and_weight(plan, fractions[index], max(count, 1), index)
        blend.keys[0] = blend.keys[1] = plan.exact_nan
        for side in range(0 if count == 0 else 2 if weight else 1):
            if not start <= rank + side < stop:
                start, stop = (0, start) if rank + side < start else (stop, count)
                start, stop = select(plan.keys, keys, start, stop, rank + side)
            blend.keys[side] = key_at(plan.keys, keys, rank + side)
        blend.weight = weight
        call(plan.interpolate, values, index, address)


def quantiles(work: int, rows: int, keys: int) -> int:
    flags = call(plan_at(plan_of(work)).encode, rows, keys, 0)
    write_quantiles(work, rows + ROW_BYTES, keys, flags, 0)
    return 0
