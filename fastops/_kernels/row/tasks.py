"""The native task of a row op, which walks its tiles and calls its loops.

Rows are taken a group at a time, and a group goes through each of the plan's loops in turn, piece
by piece. If groups are too few to share out, their pieces are divided into splits, and each phase
is a launch of its own.

Offsets are kept for the inputs and the outputs, then for the position along the tile's own axis.
"""

from typing import Annotated, Any, NamedTuple, TypeAlias

from fastops._jit.native import helper
from fastops._jit.pointers import WORD_BYTES, call, on_stack, view_as, words_at
from fastops._kernels.common.axes import add_offsets
from fastops._kernels.common.tile_moves import stage
from fastops._kernels.row.loops import MAX_OPERANDS, MAX_SETTINGS, TILE
from fastops._plan.grid import arguments_at, plan_of
from fastops._simd.lang import records
from fastops._simd.lang.records import Address, Int, Setting, Table

MAX_PHASES = 8
STACK_BYTES = 65536  # a worker's scratch is on its stack, unless it is larger
_EachOperand: TypeAlias = Annotated[Int, MAX_OPERANDS]


class Plan(NamedTuple):
    phases: Int
    writes: Int  # whether the last of them writes the output
    along: Int
    inputs: Int
    operands: Int
    row_length: Int
    kept_extent: Int
    group: Int
    groups: Int
    groups_per_block: Int
    row_extent: Int
    run: Int
    pieces: Int
    splits: Int
    spacing: Int
    state_bytes: Int
    shared_bytes: Int
    worker_bytes: Int
    group_axes: Table  # each an `axes.table`
    piece_axes: Table
    loops: Annotated[Int, MAX_PHASES]
    itemsizes: _EachOperand
    copy_kernels: _EachOperand  # null for an operand that is not staged
    buffers: _EachOperand  # offsets in the worker's scratch
    kept_steps: _EachOperand
    row_steps: _EachOperand


class Arguments(NamedTuple):
    settings: Annotated[Setting, MAX_SETTINGS]
    scratch: Address  # the splits' states, then each worker's scratch if the stack is too small
    operands: Annotated[Address, MAX_OPERANDS]


_plan_at, _arguments_at, _tile_at = records.view(Plan), records.view(Arguments), view_as(TILE)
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
        add_offsets(plan.piece_axes, plan.operands + 1, piece, offsets)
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
    plan, arguments = _plan_at(plan_of(work)), _arguments_at(arguments_at(work))
    address, corners = _tile_on_stack(), words_at(_operand_words())
    tile, shared, scratch = _tile_at(address), arguments.scratch, _scratch_on_stack()
    if plan.worker_bytes > STACK_BYTES:
        scratch = shared + plan.shared_bytes + worker * plan.worker_bytes
    first, split = divmod(block, plan.splits)
    tile.row_length, tile.settings = plan.row_length, arguments.settings.ctypes.data
    tile.slots = tile.kept = scratch  # a loop needs one or the other
    tile.partial = shared + block * plan.state_bytes if plan.splits > 1 else scratch
    tile.splits, tile.split_states = plan.splits, shared + (block - split) * plan.state_bytes
    tile.split_bytes, tile.spacing = plan.state_bytes, plan.spacing
    start, stop = plan.pieces * split // plan.splits, plan.pieces * (split + 1) // plan.splits
    first *= plan.groups_per_block
    for group in range(first, min(first + plan.groups_per_block, plan.groups)):
        for operand in range(plan.operands):
            corners[operand] = arguments.operands[operand]
        corners[plan.operands] = 0
        add_offsets(plan.group_axes, plan.operands + 1, group, corners)
        tile.rows = min(plan.group, plan.kept_extent - corners[plan.operands])
        for phase in range(plan.phases):
            for piece in range(start, stop):
                tile.is_first = piece == start
                _run_piece(work, phase, piece, corners, scratch, address)
    return 0
