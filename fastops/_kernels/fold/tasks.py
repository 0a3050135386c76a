"""The native tasks of a reduction, which walk its tiles and call its loops.

Outputs are taken a group at a time. A group's elements come in pieces, and if groups are too few to
share out, the pieces are divided into splits whose states a second task merges.

Offsets are kept for the inputs and the outputs, then for the index and for the position along the
tile's own axis.
"""

from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np

from fastops._jit.native import helper
from fastops._jit.pointers import WORD_BYTES, call, on_stack, words_at
from fastops._kernels.common.axes import add_offsets
from fastops._kernels.common.tile_moves import stage
from fastops._kernels.fold.loops import MAX_SETTINGS, Tile
from fastops._plan.grid import arguments_at, plan_of
from fastops._simd.lang import records
from fastops._simd.lang.records import Address, Int, Setting, Table

MAX_OPERANDS = 16
MAX_COMPONENTS = 8
MAX_GROUP = 2048
MERGED_SLOTS = 128  # in a block that merges splits
SCRATCH_BYTES = 32768
_RESULT_BYTES = MAX_GROUP * 16  # for one of the two results of a group, in the widest dtype
_EachOperand: TypeAlias = Annotated[Int, MAX_OPERANDS + 2]


class Plan(NamedTuple):
    fold: Int  # the loop's address, or null for the task that merges splits
    finish: Int
    along: Int
    inputs: Int
    operands: Int
    count: Int  # of the elements that make one output
    kept_extent: Int
    group: Int
    groups: Int
    groups_per_block: Int
    reduced_extent: Int
    run: Int
    pieces: Int
    splits: Int
    spacing: Int
    state_bytes: Int
    group_axes: Table  # each an `axes.table`
    piece_axes: Table
    itemsizes: _EachOperand
    copy_kernels: _EachOperand  # null for an operand that is not staged
    kept_steps: _EachOperand
    reduced_steps: _EachOperand


class Arguments(NamedTuple):
    settings: Annotated[Setting, MAX_SETTINGS]
    split_states: Address
    operands: Annotated[Address, MAX_OPERANDS]


_plan_at, _arguments_at, _tile_at = map(records.view, (Plan, Arguments, Tile))
_tile_on_stack = on_stack(records.layout_of(Tile).itemsize)
_scratch_on_stack = on_stack(SCRATCH_BYTES)
_slots_on_stack = on_stack(MAX_COMPONENTS * (MAX_GROUP * WORD_BYTES + 64))
_results_on_stack = on_stack(2 * _RESULT_BYTES)
_operand_words = on_stack((MAX_OPERANDS + 2) * WORD_BYTES)


@helper
def _locate_group(work: int, group: int, corners: Any, tile: Any) -> None:
    plan, arguments = _plan_at(plan_of(work)), _arguments_at(arguments_at(work))
    for operand in range(plan.operands):
        corners[operand] = arguments.operands[operand]
    corners[plan.operands] = corners[plan.operands + 1] = 0
    add_offsets(plan.group_axes, plan.operands + 2, group, corners)
    tile.outputs = min(plan.group, plan.kept_extent - corners[plan.operands + 1])
    tile.spacing, tile.split_bytes = plan.spacing, plan.state_bytes
    tile.settings, tile.first_slot = arguments.settings.ctypes.data, 0


@helper
def _fold_piece(work: int, piece: int, group_corners: Any, address: int) -> None:
    plan, tile = _plan_at(plan_of(work)), _tile_at(address)
    corners, row_steps, scratch = _operand_words(), _operand_words(), _scratch_on_stack()
    offsets = words_at(corners)
    for operand in range(plan.operands + 1):
        offsets[operand] = group_corners[operand]
    offsets[plan.operands + 1] = 0
    add_offsets(plan.piece_axes, plan.operands + 2, piece, offsets)
    tile.length = min(plan.run, plan.reduced_extent - offsets[plan.operands + 1])
    tile.first_index, tile.index_step = offsets[plan.operands], plan.reduced_steps[plan.operands]
    rows, cols = (tile.outputs, tile.length) if plan.along else (tile.length, tile.outputs)
    for operand in range(plan.inputs):
        kept, reduced = plan.kept_steps[operand], plan.reduced_steps[operand]
        row_step, col_step = (kept, reduced) if plan.along else (reduced, kept)
        if plan.copy_kernels[operand]:
            itemsize = plan.itemsizes[operand]
            view = offsets[operand], row_step, col_step
            stage(plan.copy_kernels[operand], view, scratch, itemsize, rows, cols, True)
            offsets[operand], row_step = scratch, cols * itemsize
            scratch += rows * row_step
        words_at(row_steps)[operand] = row_step
    call(plan.fold, address, corners, row_steps)


@helper
def _finish_group(work: int, corners: Any, address: int) -> None:
    plan, tile = _plan_at(plan_of(work)), _tile_at(address)
    targets, scratch = _operand_words(), _results_on_stack()
    for operand in range(plan.inputs, plan.operands):
        result = operand - plan.inputs
        staged = scratch + result * _RESULT_BYTES
        words_at(targets)[result] = staged if plan.copy_kernels[operand] else corners[operand]
    tile.length = plan.count
    call(plan.finish, address, targets, 0)
    for operand in range(plan.inputs, plan.operands):
        if plan.copy_kernels[operand]:
            view = corners[operand], np.intp(0), plan.kept_steps[operand]
            staged, itemsize = words_at(targets)[operand - plan.inputs], plan.itemsizes[operand]
            stage(plan.copy_kernels[operand], view, staged, itemsize, 1, tile.outputs, False)


def run_block(work: int, block: int, worker: int) -> int:
    """In a plan without a fold loop, each block merges the splits of part of a group."""
    plan, address, corners = _plan_at(plan_of(work)), _tile_on_stack(), words_at(_operand_words())
    tile, split_states = _tile_at(address), _arguments_at(arguments_at(work)).split_states
    if not plan.fold:
        part, group = divmod(block, plan.groups)
        _locate_group(work, group, corners, tile)
        tile.slots = split_states + group * plan.splits * plan.state_bytes
        tile.earlier, tile.first_slot = plan.splits, part * MERGED_SLOTS
        tile.outputs = min(tile.outputs - tile.first_slot, MERGED_SLOTS)
        for operand in range(plan.inputs, plan.operands):
            corners[operand] += tile.first_slot * plan.kept_steps[operand]
        if tile.outputs > 0:
            _finish_group(work, corners, address)
        return 0
    first, split = divmod(block, plan.splits)
    first *= plan.groups_per_block
    start, stop = plan.pieces * split // plan.splits, plan.pieces * (split + 1) // plan.splits
    tile.slots = split_states + block * plan.state_bytes if plan.splits > 1 else _slots_on_stack()
    for group in range(first, min(first + plan.groups_per_block, plan.groups)):
        _locate_group(work, group, corners, tile)
        for piece in range(start, stop):
            tile.earlier = piece > start
            _fold_piece(work, piece, corners, address)
        tile.earlier = stop > start
        if plan.splits == 1:
            _finish_group(work, corners, address)
    return 0
