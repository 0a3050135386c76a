"""The parallel driver that every kernel runs in.

Work is a number of blocks and a native `task(work, block, seat)` that returns status flags. Each
seat (thread) starts on its own run of blocks and then helps with the others', so a thread that is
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

MAX_SEATS = 256
_CURSOR_BYTES = 128  # apart, so that seats do not share a cache line

# A task's own arguments follow this header.
WORK = struct(
    task=np.intp,
    blocks=np.intp,
    nanoseconds=np.intp,  # on one thread, roughly
    seats=np.intp,
    status=np.intp,
    backwards=np.intp,
    float_mode=np.intp,  # the caller's, which every thread computes in
)
work_at = view_as(WORK)
_STATUS_OFFSET = WORK.fields["status"][1]  # type: ignore[index]

cursors_on_stack = on_stack(MAX_SEATS * _CURSOR_BYTES)
_get_pool_size = c_function(internals.GET_THREADS_SYMBOL)
_set_pool_size = c_function(internals.SET_THREADS_SYMBOL, types.none)


@helper
def prepare(address: int, cursors: int) -> None:
    """On the calling thread, before any takes a seat."""
    work = work_at(address)
    work.float_mode = float_mode()
    for seat in range(work.seats):
        words_at(cursors + seat * _CURSOR_BYTES)[0] = 0


@helper
def take_seat(address: int, cursors: int, seat: int) -> int:
    """Run blocks until none is left. `cursors` is shared by all seats."""
    work = work_at(address)
    blocks, seats, own_mode = work.blocks, work.seats, float_mode()
    if own_mode != work.float_mode:
        set_float_mode(work.float_mode)
    for turn in range(seats):
        owner = (seat + turn) % seats
        first, end = blocks * owner // seats, blocks * (owner + 1) // seats
        cursor = cursors + owner * _CURSOR_BYTES
        block = first + atomic_add(cursor, 1)
        while block < end:
            mirrored = first + end - 1 - block
            status = call(work.task, address, mirrored if work.backwards else block, seat)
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
def _take_all_seats(address: int, cursors: int, seats: int) -> None:
    for seat in numba.prange(seats):
        take_seat(address, cursors, np.intp(seat))


def run_on_numba_pool(address: int, _: int, __: int) -> int:
    seats = work_at(address).seats
    cursors = cursors_on_stack()
    prepare(address, cursors)
    hosts_size = np.int32(_get_pool_size())
    _set_pool_size(seats)  # for this thread only; wakes no more threads than there are seats
    _take_all_seats(address, cursors, seats)
    _set_pool_size(hosts_size)
    return 0
