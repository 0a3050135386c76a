"""The parallel driver that every kernel runs in.

Work is a number of blocks and a native `task(work, block, worker)` that returns status flags. Each
worker (thread) starts on its own run of blocks and then helps with the others', so a thread that is
late or descheduled holds nobody up. Successive calls walk a run in opposite directions: an op then
starts on the data that the one before left in that core's cache.
"""

import numba
import numpy as np
from numba import types

from fastops._jit import internals
from fastops._jit.native import helper
from fastops._jit.pointers import (
    atomic_add,
    atomic_or,
    c_function,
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
_get_pool_size = c_function(internals.GET_THREADS_SYMBOL)
_set_pool_size = c_function(internals.SET_THREADS_SYMBOL, types.none)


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


@numba.njit(parallel=True, nogil=True, error_model="numpy", boundscheck=False)
def _run_all_shares(address: int, cursors: int, workers: int) -> None:
    for worker in numba.prange(workers):
        run_share(address, cursors, np.intp(worker))


def run_on_tbb(address: int, _: int, __: int) -> int:
    workers = work_at(address).workers
    cursors = cursors_on_stack()
    prepare(address, cursors)
    hosts_size = np.int32(_get_pool_size())
    _set_pool_size(workers)  # for this thread only; wakes no more threads than there are workers
    _run_all_shares(address, cursors, workers)
    _set_pool_size(hosts_size)
    return 0
