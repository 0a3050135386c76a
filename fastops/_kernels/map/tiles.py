"""Native code that cuts a pointwise job into tiles and runs them.

The loops read and write contiguous memory only. An operand that is not contiguous over a tile is
staged: moved through scratch memory that stays in the cache. Of a row that is one repeated element,
only a vector's worth is staged.
"""

from typing import Any

from fastops._jit.native import helper
from fastops._jit.pointers import WORD_BYTES, call, fence, on_stack, words_at
from fastops._kernels.common.tile_moves import stage
from fastops._kernels.map.job import MAX_OPERANDS, job_at
from fastops._kernels.map.layout import swap_axes

WIDEST_VECTOR = 64  # elements
SHORT_ROW = WIDEST_VECTOR  # below this, rows are packed together so that vectors are full
_SHORTEST_RUN_IN_PLACE = 16
SCRATCH_BYTES = 32768
STAGED_TILE = 2048  # elements
CROSSED_ROWS = 32  # of a tile, when an operand runs across the others
_LINE = 64
_STAGING_COST = 0.15
WORTH_ALIGNING = 512  # elements, if they are streamed or a vector is a whole line

_scratch_on_stack = on_stack(SCRATCH_BYTES)
_operand_words = on_stack((MAX_OPERANDS + 1) * WORD_BYTES)


@helper
def _parts(a: int, b: int) -> int:
    """`ceil_div`, but at least 1, and without a division in the usual small case."""
    return 1 if a <= b else (a + b - 1) // b


@helper
def estimate(job: Any) -> float:
    """Nanoseconds per element, roughly."""
    cost = job.plan.cost
    for operand in range(job.count):
        step = job.steps[0, operand]
        if (step and step != job.plan.itemsizes[operand]) or job.extents[0] < SHORT_ROW:
            cost += _STAGING_COST
    return cost


@helper
def _pick_row_axis(job: Any) -> bool:
    """Choose axis 1. True if an operand is transposed, so that its memory runs along that axis."""
    for operand in range(job.count):
        best = 0
        for axis in range(1, job.rank):
            if 0 < abs(job.steps[axis, operand]) < abs(job.steps[best, operand]):
                best = axis
        if best:
            swap_axes(job, 1, best)
            return True
    for axis in range(2, job.rank):
        if job.extents[0] * job.extents[1] < SHORT_ROW and job.extents[axis] > job.extents[1]:
            swap_axes(job, 1, axis)
    return False


@helper
def _has_rows_worth_a_call(job: Any) -> bool:
    """Whether short rows, as of a stencil, would cost more to pack than to run where they lie."""
    packed = 0
    for operand in range(job.count):
        if not job.plan.uniform >> operand & 1:
            if job.steps[0, operand] != job.plan.itemsizes[operand]:
                return False
            packed += job.extents[0] * (
                job.steps[1, operand] != job.extents[0] * job.steps[0, operand]
            )
    return job.extents[0] >= _SHORTEST_RUN_IN_PLACE and packed >= SHORT_ROW


@helper
def plan_tiles(job: Any, block_elements: int) -> None:
    """Choose the tiles and what to stage, and group tiles into blocks of about the given size."""
    crossed = _pick_row_axis(job)
    cols, rows = job.extents[0], job.extents[1]
    job.by_row = cols >= SHORT_ROW or _has_rows_worth_a_call(job)
    job.staged = job.repeated = staged_bytes = 0
    for operand in range(job.count):
        itemsize = job.plan.itemsizes[operand]
        direct = cols == 1 or job.steps[0, operand] == itemsize
        if rows > 1 and not job.by_row:
            direct &= job.steps[1, operand] == cols * itemsize
        if not direct and not job.plan.uniform >> operand & 1:
            job.staged |= 1 << operand
            staged_bytes += itemsize
            if job.by_row and not job.steps[0, operand] and not job.plan.written >> operand & 1:
                job.repeated |= 1 << operand

    capacity = max(block_elements // _LINE, 1) * _LINE
    if job.staged == job.repeated != 0 and not crossed:
        capacity = min(capacity, SCRATCH_BYTES // (staged_bytes * WIDEST_VECTOR) * cols)
    elif job.staged:
        capacity = SCRATCH_BYTES // staged_bytes // _LINE * _LINE
        capacity = capacity if crossed else min(capacity, STAGED_TILE)
    widest = max(capacity // min(rows, CROSSED_ROWS), SHORT_ROW) if crossed else capacity
    job.cols = min(cols, widest)
    job.rows = 1 if rows == 1 else min(rows, capacity // job.cols)
    job.col_tiles, job.row_tiles = _parts(cols, job.cols), _parts(rows, job.rows)
    job.tiles = job.col_tiles * job.row_tiles
    for axis in range(2, job.rank):
        job.tiles *= job.extents[axis]
    job.tiles_per_block = _parts(block_elements - _LINE, job.cols * job.rows)
    job.work.blocks = _parts(job.tiles, job.tiles_per_block)
    job.streams = job.tiles * job.rows * job.cols * job.plan.itemsizes[0] >= job.plan.streamed_bytes
    job.streams &= not (job.staged | job.plan.uniform) & 1
    for operand in range(1, job.count):  # in place, the lines are in the cache already
        job.streams &= job.addresses[operand] != job.addresses[0]


@helper
def has_copy_kernels(job: Any) -> bool:
    ready = True
    for operand in range(job.count):
        if job.staged >> operand & 1:
            ready &= words_at(job.plan.copy_kernels)[job.plan.itemsizes[operand]] != 0
    return ready


@helper
def _locate(job: Any, tile: int, corners: Any) -> tuple[int, int]:
    """Find each operand's address at the tile's corner. Returns the tile's rows and columns."""
    rest, col = divmod(tile, job.col_tiles)
    rest, row = divmod(rest, job.row_tiles)
    col, row = col * job.cols, row * job.rows
    for operand in range(job.count):
        offset = col * job.steps[0, operand] + row * job.steps[1, operand]
        corners[operand] = job.addresses[operand] + offset
    for axis in range(2, job.rank):
        rest, index = divmod(rest, job.extents[axis])
        for operand in range(job.count):
            corners[operand] += index * job.steps[axis, operand]
    return min(job.rows, job.extents[1] - row), min(job.cols, job.extents[0] - col)


@helper
def _move(job: Any, operand: int, corner: int, scratch: int, rows: int, cols: int) -> None:
    """Copy an input's tile to scratch memory, or an output's from it."""
    itemsize, view = (
        job.plan.itemsizes[operand],
        (corner, job.steps[1, operand], job.steps[0, operand]),
    )
    is_input = not job.plan.written >> operand & 1
    stage(words_at(job.plan.copy_kernels)[itemsize], view, scratch, itemsize, rows, cols, is_input)


@helper
def _run_loop(job: Any, pointers: int, count: int) -> int:
    """Run the loop, splitting off a head so that its stores do not straddle cache lines."""
    itemsize = job.plan.itemsizes[0]
    words = words_at(pointers)
    aligns = count >= (WORTH_ALIGNING if job.streams else job.plan.shortest_aligned)
    head = (-words[0] & _LINE - 1) // itemsize if aligns else 0
    words[job.count] = job.repeated
    status = call(job.plan.loop, pointers, 0, head) if head else 0
    aligned = aligns and not (words[0] + head * itemsize) & _LINE - 1
    words[job.count] |= job.streams and aligned
    return status | call(job.plan.loop, pointers, head, count)


def run_block(address: int, block: int, worker: int) -> int:
    """The task of a pointwise job."""
    job = job_at(address)
    scratch, pointer_words = _scratch_on_stack(), _operand_words()
    pointers, corners = words_at(pointer_words), words_at(_operand_words())
    row_steps, in_scratch = words_at(_operand_words()), words_at(_operand_words())
    buffers = words_at(_operand_words())
    status = last_rows = last_cols = 0
    first = block * job.tiles_per_block
    for tile in range(first, min(first + job.tiles_per_block, job.tiles)):
        rows, cols = _locate(job, tile, corners)
        same_extents = rows == last_rows and cols == last_cols
        free = scratch
        for operand in range(job.count):
            pointers[operand], row_steps[operand] = corners[operand], job.steps[1, operand]
            if job.plan.uniform >> operand & 1:
                pointers[operand] = job.values[operand].ctypes.data
            elif job.staged >> operand & 1:
                itemsize = job.plan.itemsizes[operand]
                pointers[operand] = buffers[operand] = free
                staged_cols = WIDEST_VECTOR if job.repeated >> operand & 1 else cols
                row_steps[operand] = staged_cols * itemsize
                # A broadcast input often has the same tile as last time.
                is_there = same_extents and in_scratch[operand] == corners[operand]
                if not (is_there or job.plan.written >> operand & 1):
                    _move(job, operand, corners[operand], free, rows, staged_cols)
                    in_scratch[operand] = corners[operand]
                room = job.rows * (WIDEST_VECTOR if job.repeated >> operand & 1 else job.cols)
                free += _parts(room, _LINE) * _LINE * itemsize
        last_rows, last_cols = rows, cols

        for _ in range(rows if job.by_row else 1):
            status |= _run_loop(job, pointer_words, cols if job.by_row else rows * cols)
            for operand in range(job.count):
                pointers[operand] += row_steps[operand]
        for operand in range(job.count):
            if (job.staged & job.plan.written) >> operand & 1:
                _move(job, operand, corners[operand], buffers[operand], rows, cols)
    if job.streams:
        fence()  # once, since it waits for all streamed stores to reach memory
    return status
