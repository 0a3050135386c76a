"""The native task of a row op, which walks its tiles and calls its loops.

Rows are taken a group at a time, and a group goes through each of the plan's loops in turn, piece
by piece. If groups are too few to share out, their pieces are divided into splits, and each phase
is a launch of its own.

The call's arguments are the settings, the working memory, the inputs and the outputs. Offsets are
kept for the same operands, then for the position along the tile's own axis.
"""

from typing import Any

import numpy as np

from fastops._jit.native import helper
from fastops._jit.pointers import WORD_BYTES, call, on_stack, struct, view_as, words_at
from fastops._kernels.common.axes import add_offsets
from fastops._kernels.common.tile_moves import stage
from fastops._kernels.row.loops import MAX_OPERANDS, MAX_SETTINGS, TILE
from fastops._plan.grid import ARGUMENTS_OFFSET, arguments_of, plan_of
from fastops._simd.lang.memory import CACHE_LINE

MAX_PHASES = 8
STACK_BYTES = 65536  # a worker's scratch is in the working memory only if it is larger
_FIRST_OPERAND = MAX_SETTINGS + 1
_EACH_OPERAND = (np.intp, MAX_OPERANDS)

# The plan. Two `axes.table`s follow it: the groups' and the pieces'.
PLAN = struct(
    **dict.fromkeys(
        (
            *("phases", "writes", "along", "inputs", "operands", "row_length"),
            *("kept_extent", "group", "groups", "groups_per_block"),
            *("row_extent", "run", "pieces", "splits"),
            *("spacing", "state_bytes", "shared_bytes", "worker_bytes", "pieces_table"),
        ),
        np.intp,
    ),
    loops=(np.intp, MAX_PHASES),
    itemsizes=_EACH_OPERAND,
    copy_kernels=_EACH_OPERAND,  # null for an operand that is not staged
    buffers=_EACH_OPERAND,  # offsets in the worker's scratch
    kept_steps=_EACH_OPERAND,
    row_steps=_EACH_OPERAND,
)
_PLAN_BYTES = PLAN.itemsize
_plan_at, _tile_at = view_as(PLAN), view_as(TILE)
_tile_on_stack, _scratch_on_stack = on_stack(TILE.itemsize), on_stack(STACK_BYTES)
_operand_words = on_stack(2 * MAX_OPERANDS * WORD_BYTES)


@helper
def _move(plan: Any, tile: Any, operand: int, corner: int, buffer: int) -> None:
    """Copy an input's tile to its buffer, or the output's from it."""
    kept, row = plan.kept_steps[operand], plan.row_steps[operand]
    rows, cols = (tile.rows, tile.length) if plan.along else (tile.length, tile.rows)
    view = (corner, kept, row) if plan.along else (corner, row, kept)
    stage(
        plan.copy_kernels[operand],
        view,
        buffer,
        plan.itemsizes[operand],
        rows,
        cols,
        operand < plan.inputs,
    )


@helper
def _run_piece(work: int, phase: int, piece: int, group: Any, scratch: int, address: int) -> None:
    plan, tile = _plan_at(plan_of(work)), _tile_at(address)
    corners, line_steps = _operand_words(), _operand_words()
    offsets, output = words_at(corners), plan.inputs
    for operand in range(plan.operands):
        offsets[operand] = group[operand]
    offsets[plan.operands] = 0
    if piece:
        add_offsets(plan_of(work) + plan.pieces_table, plan.operands + 1, piece, offsets)
    tile.length = min(plan.run, plan.row_extent - offsets[plan.operands])
    destination = offsets[output]
    for operand in range(plan.operands):
        by_row = plan.along or operand > output
        step = plan.kept_steps[operand] if by_row else plan.row_steps[operand]
        words_at(line_steps)[MAX_OPERANDS + operand] = offsets[operand] + (
            plan.kept_steps[operand] * tile.rows if operand < output else 0
        )
        if plan.copy_kernels[operand]:
            buffer = scratch + plan.buffers[operand]
            if operand < output:
                _move(plan, tile, operand, offsets[operand], buffer)
            offsets[operand] = buffer
            step = (tile.length if plan.along else tile.rows) * plan.itemsizes[operand]
        words_at(line_steps)[operand] = step
    call(plan.loops[phase], address, corners, line_steps)
    if plan.copy_kernels[output] and plan.writes and phase == plan.phases - 1:
        _move(plan, tile, output, destination, offsets[output])


def run_block(work: int, block: int, worker: int) -> int:
    plan, arguments, address = _plan_at(plan_of(work)), arguments_of(work), _tile_on_stack()
    tile, corners = _tile_at(address), words_at(_operand_words())
    shared = (arguments[MAX_SETTINGS] + CACHE_LINE - 1) & -CACHE_LINE
    scratch = _scratch_on_stack()
    if plan.worker_bytes > STACK_BYTES:
        scratch = shared + plan.shared_bytes + worker * plan.worker_bytes
    first, split = divmod(block, plan.splits)
    tile.row_length, tile.settings = plan.row_length, work + ARGUMENTS_OFFSET
    tile.slots = tile.kept = scratch  # a loop needs one or the other
    tile.partial = shared + block * plan.state_bytes if plan.splits > 1 else scratch
    tile.splits, tile.split_states = plan.splits, shared + (block - split) * plan.state_bytes
    tile.split_bytes, tile.spacing = plan.state_bytes, plan.spacing
    start, stop = plan.pieces * split // plan.splits, plan.pieces * (split + 1) // plan.splits
    first *= plan.groups_per_block
    for group in range(first, min(first + plan.groups_per_block, plan.groups)):
        for operand in range(plan.operands):
            corners[operand] = arguments[_FIRST_OPERAND + operand]
        corners[plan.operands] = 0
        add_offsets(plan_of(work) + _PLAN_BYTES, plan.operands + 1, group, corners)
        tile.rows = min(plan.group, plan.kept_extent - corners[plan.operands])
        for phase in range(plan.phases):
            for piece in range(start, stop):
                tile.is_first = piece == start
                _run_piece(work, phase, piece, corners, scratch, address)
    return 0
