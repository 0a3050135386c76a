"""The parallel driver that every kernel runs in.

Work is a number of blocks and a native `task(work, block, worker)` that returns status flags. Each
worker (thread) starts on its own run of blocks and then helps with the others', so a thread that is
late or descheduled holds nobody up. Successive calls walk a run in opposite directions: an op then
starts on the data that the one before left in that core's cache.
"""

import numpy as np

from fastops._jit.native import helper
from fastops._jit.pointers import (
    atomic_add,
    atomic_or,
    call,
    float_mode,
    on_stack,
    set_float_mode,
    struct,
    view_as,
    words_at,
)

MAX_WORKERS = 256
_CURSOR_BYTES = 128  # apart, so that workers do not share a cache line

# A task's own arguments follow this header.
WORK = struct(
    task=np.intp,
    blocks=np.intp,
    nanoseconds=np.intp,  # on one thread, roughly
    workers=np.intp,
    status=np.intp,
    backwards=np.intp,
    float_mode=np.intp,  # the caller's, which every thread computes in
)
work_at = view_as(WORK)
_STATUS_OFFSET = WORK.fields["status"][1]  # type: ignore[index]

cursors_on_stack = on_stack(MAX_WORKERS * _CURSOR_BYTES)


@helper
def prepare(address: int, cursors: int) -> None:
    """On the calling thread, before any worker starts."""
    work = work_at(address)
    work.float_mode = float_mode()
    for worker in range(work.workers):
        words_at(cursors + worker * _CURSOR_BYTES)[0] = 0


@helper
def run_share(address: int, cursors: int, worker: int) -> int:
    """Run blocks until none is left. `cursors` is shared by all workers."""
    work = work_at(address)
    blocks, workers, own_mode = work.blocks, work.workers, float_mode()
    if own_mode != work.float_mode:
        set_float_mode(work.float_mode)
    for turn in range(workers):
        owner = (worker + turn) % workers
        first, end = blocks * owner // workers, blocks * (owner + 1) // workers
        cursor = cursors + owner * _CURSOR_BYTES
        block = first + atomic_add(cursor, 1)
        while block < end:
            mirrored = first + end - 1 - block
            status = call(work.task, address, mirrored if work.backwards else block, worker)
            if status:
                atomic_or(address + _STATUS_OFFSET, status)
            block = first + atomic_add(cursor, 1)
    if own_mode != work.float_mode:  # Numba's threads also run the host's code
        set_float_mode(own_mode)
    return 0


@helper
def run_alone(address: int) -> None:
    work = work_at(address)
    for block in range(work.blocks):
        work.status |= call(work.task, address, block, 0)
