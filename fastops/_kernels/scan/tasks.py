"""The native task of a scan, which walks its tiles and calls its loops.

Lines are taken a group at a time. If groups are too few to share out, they are cut into splits. A
thread totals a split, publishes that, finds the carry from the earlier totals, and scans the split
while it is still in the cache, so memory is read once. Nobody waits: a total that is late is
computed again. Totals always merge from left to right, so the bits do not depend on who was first.

A split with an element that `needs_order` has no total. It is stepped through from its carry, and
the state at its end is published instead.
"""

from typing import Annotated, Any, NamedTuple, TypeAlias

from fastops._jit.native import helper
from fastops._jit.pointers import WORD_BYTES, atomic_add, call, on_stack, words_at
from fastops._kernels.common.axes import add_offsets
from fastops._kernels.common.tile_moves import View, move
from fastops._kernels.scan.loops import MAX_OPERANDS, Tile
from fastops._plan.grid import arguments_at, plan_of
from fastops._runtime.scheduler import work_at
from fastops._simd.lang import records
from fastops._simd.lang.records import Address, Int, Table

MAX_GROUP = 1024
SCRATCH_BYTES = 16384  # so that the next tile fits the first cache too
_MAX_COMPONENTS = 4
_HAS_TOTAL, _HAS_CARRY, _HAS_END = 1, 2, 3
_EachOperand: TypeAlias = Annotated[Int, MAX_OPERANDS]


class Plan(NamedTuple):
    scan: Int  # the address of a `scan_loop`; the next three are the `SplitLoops`
    total: Int
    step: Int
    merge: Int
    along: Int
    operands: Int
    lines: Int
    group: Int
    groups: Int
    groups_per_block: Int
    length: Int
    run: Int
    splits: Int
    split_length: Int
    split_step: Int
    spacing: Int
    state_bytes: Int
    group_axes: Table  # an `axes.table`, with a last column for a group's first line
    itemsizes: _EachOperand
    copy_kernels: _EachOperand  # null for an operand that is not staged
    aheads: _EachOperand  # bytes past the operand's own memory to prefetch, or -1 for none
    line_steps: _EachOperand
    element_steps: _EachOperand


class Arguments(NamedTuple):
    operands: Annotated[Address, MAX_OPERANDS]  # the input, then the outputs
    board: Address = None  # the next split to take, then the progress of each; zeros at first
    split_states: Address = None  # for each split, its total or end, and its carry


_plan_at, _arguments_at, _tile_at = map(records.view, (Plan, Arguments, Tile))
_tile_on_stack = on_stack(records.layout_of(Tile).itemsize)
_scratch_on_stack = on_stack(SCRATCH_BYTES)
_slots_on_stack = on_stack(_MAX_COMPONENTS * (MAX_GROUP * WORD_BYTES + 64))
_few_words = on_stack((MAX_OPERANDS + 1) * WORD_BYTES)


@helper
def _locate_group(work: int, group: int, corners: Any, tile: Any) -> None:
    plan = _plan_at(plan_of(work))
    for operand in range(plan.operands):
        corners[operand] = _arguments_at(arguments_at(work)).operands[operand]
    corners[plan.operands] = 0
    add_offsets(plan.group_axes, plan.operands + 1, group, corners)
    tile.lines, tile.spacing = min(plan.group, plan.lines - corners[plan.operands]), plan.spacing


@helper
def _walk(work: int, corners: Any, address: int, split: int, loop: int) -> bool:
    """Move the tile's slots through one split of a group, a run at a time.

    True if `loop` says that the split needs order.
    """
    plan, tile, scratch = _plan_at(plan_of(work)), _tile_at(address), _scratch_on_stack()
    starts, row_steps = _few_words(), _few_words()
    writes, needs_order = loop == plan.scan, False
    operands = plan.operands if writes else 1
    # The input of a split that was just totalled is cached, so fetch this thread's likely next one.
    upcoming = plan.split_step * work_at(work).workers if writes else 0
    end = min((split + 1) * plan.split_length, plan.length)
    for first in range(split * plan.split_length, end, plan.run):
        tile.first_index, tile.length = first, min(plan.run, end - first)
        rows, cols = (tile.lines, tile.length) if plan.along else (tile.length, tile.lines)
        free = scratch
        for operand in range(operands):
            start, row_step, _ = _view(plan, corners, operand, first)
            wanted = start + plan.aheads[operand] + (upcoming if operand == 0 else 0)
            if plan.copy_kernels[operand]:
                start, row_step = free, cols * plan.itemsizes[operand]
                free += rows * row_step
            tile.aheads[operand] = 0 if plan.aheads[operand] == -1 else wanted - start
            words_at(starts)[operand], words_at(row_steps)[operand] = start, row_step
        if plan.copy_kernels[0]:
            dense = scratch, words_at(row_steps)[0], plan.itemsizes[0]
            move(plan.copy_kernels[0], dense, _view(plan, corners, 0, first), rows, cols)
        needs_order |= call(loop, address, starts, row_steps) != 0
        for operand in range(1, operands):
            if plan.copy_kernels[operand]:
                itemsize = plan.itemsizes[operand]
                dense = words_at(starts)[operand], cols * itemsize, itemsize
                target = _view(plan, corners, operand, first)
                move(plan.copy_kernels[operand], target, dense, rows, cols)
        tile.before = tile.after
    return needs_order


@helper
def _view(plan: Any, corners: Any, operand: int, first: int) -> View:
    line, element = plan.line_steps[operand], plan.element_steps[operand]
    corner = corners[operand] + first * element
    return (corner, line, element) if plan.along else (corner, element, line)


@helper
def _progress(work: int, number: int, gained: int) -> int:
    return atomic_add(_arguments_at(arguments_at(work)).board + (1 + number) * WORD_BYTES, gained)


@helper
def _states_of(work: int, number: int) -> int:
    """The address of a split's total or end. Its carry follows."""
    states = _arguments_at(arguments_at(work)).split_states
    return states + number * 2 * _plan_at(plan_of(work)).state_bytes


@helper
def _carry_past(work: int, group: int, split: int, corners: Any, address: int, spare: int) -> None:
    """Move the tile's slots past another thread's split."""
    plan, tile = _plan_at(plan_of(work)), _tile_at(address)
    number, before, after = group * plan.splits + split, tile.before, tile.after
    found, is_end = spare, False
    if not _progress(work, number, 0):
        tile.before, tile.after = 0, spare
        is_end = _walk(work, corners, address, split, plan.total)
        if is_end:
            tile.before = before
            _walk(work, corners, address, split, plan.step)
    # Ask again: a scan in place may have begun to overwrite what was just read.
    progress = _progress(work, number, 0)
    if progress:
        found, is_end = _states_of(work, number), progress == _HAS_END
    tile.before, tile.after = before, after
    if is_end:
        for word in range(plan.state_bytes // WORD_BYTES):
            words_at(after)[word] = words_at(found)[word]
    else:
        call(plan.merge, address, found, 0)


@helper
def _find_carry(work: int, group: int, split: int, corners: Any, address: int, spare: int) -> None:
    """Point the tile at the merged totals of the earlier splits, and publish this one's states."""
    plan, tile = _plan_at(plan_of(work)), _tile_at(address)
    first, needs_order = group * plan.splits, False
    own = _states_of(work, first + split)
    if split < plan.splits - 1:
        tile.before, tile.after = 0, own
        needs_order = _walk(work, corners, address, split, plan.total)
        if not needs_order:
            _progress(work, first + split, _HAS_TOTAL)
    known = max(split - 1, 0)
    while known and _progress(work, first + known, 0) < _HAS_CARRY:
        known -= 1
    carry = _states_of(work, first + known) + plan.state_bytes if known else 0
    for earlier in range(known, split):
        tile.before, tile.after = carry, own + plan.state_bytes
        _carry_past(work, group, earlier, corners, address, spare)
        carry = tile.after
    if needs_order:
        tile.before, tile.after = carry, own
        _walk(work, corners, address, split, plan.step)
        _progress(work, first + split, _HAS_END)
    else:
        _progress(work, first + split, _HAS_CARRY - _HAS_TOTAL)
    tile.before = carry


def run_block(work: int, block: int, worker: int) -> int:
    plan, address, corners = _plan_at(plan_of(work)), _tile_on_stack(), words_at(_few_words())
    tile, slots, split = _tile_at(address), _slots_on_stack(), 0
    if plan.splits > 1:  # splits must start in order, which blocks do not
        split, block = divmod(atomic_add(_arguments_at(arguments_at(work)).board, 1), plan.groups)
    first = block * plan.groups_per_block
    for group in range(first, min(first + plan.groups_per_block, plan.groups)):
        _locate_group(work, group, corners, tile)
        tile.before = 0
        if plan.splits > 1:
            _find_carry(work, group, split, corners, address, slots)
        tile.after = slots
        _walk(work, corners, address, split, plan.scan)
    return 0
