"""Native threads of our own, which join a call in under a microsecond. Numba's takes several.

Each worker has a mailbox, which it watches for a while after a call before it goes to sleep on a
lock. A caller posts an invitation there, starts on the work itself, and at the end withdraws the
invitation unless it was accepted. So nobody waits for a worker that is late, busy with another
caller, or lost in a fork.
"""

import ctypes
import os
from typing import Any

import numpy as np

from fastops._jit import native
from fastops._jit.linking import immortal
from fastops._jit.native import helper
from fastops._jit.pointers import (
    atomic_load,
    atomic_replace,
    call,
    on_stack,
    pause,
    struct,
    view_as,
    words_at,
)
from fastops._runtime import capi, scheduler

# A mailbox holds one of these, or an invitation's address, to which accepting it adds 1.
_ABSENT, _ASLEEP, _IDLE = range(3)

# Each call earns its workers some time to watch for the next, which they share and can save up.
# So a busy program keeps them awake, and one that calls now and then loses little to their waiting.
_EARNED_PER_CALL, _LEAST_EARNED, _MOST_SAVED = 120_000, 12_000, 1_000_000  # nanoseconds
_PAUSES_PER_YIELD = 64
_CALLERS_PAUSES_PER_YIELD = 1024  # more, since a yield can cost it a whole time slice
# Waking a worker costs the caller a few microseconds, so that is done once for this much work.
_NANOSECONDS_PER_WAKE = 100_000

# A record for each worker, far enough apart not to share a cache line. The callers use the first.
_WORKER = struct(
    mailbox=np.intp,
    number=np.intp,
    lock=np.intp,  # held while the worker should sleep
    yield_core=np.intp,
    credit=np.intp,  # nanoseconds of work that have not yet paid for a wake
    earned=np.intp,  # nanoseconds that the last invitation adds to the worker's watch
    padding=(np.intp, 10),
)
_WORKER_BYTES = _WORKER.itemsize
_worker_at = view_as(_WORKER)
_workers = immortal(np.zeros(scheduler.MAX_WORKERS, _WORKER))
ADDRESS = _workers.ctypes.data

_invitation_on_stack = on_stack(16)  # the work and its cursors


def start(workers: int) -> None:
    """Start threads until there are so many with the caller, as far as the system allows."""
    yield_core = _yield_function()
    _workers["yield_core"] = ctypes.cast(yield_core, ctypes.c_void_p).value
    for number in range(1, workers):
        worker = _workers[number]
        if worker["mailbox"] == _ABSENT:
            serve = native.address_of(serve_forever)
            worker["number"], worker["lock"] = number, worker["lock"] or capi.new_held_lock()
            if not (worker["lock"] and capi.start_thread(serve, ADDRESS + number * _WORKER_BYTES)):
                return
            worker["mailbox"] = _ASLEEP


def forget_workers() -> None:
    """A forked child has none of its parent's threads."""
    _workers.fill(0)


def _yield_function() -> Any:
    if os.name == "nt":
        return ctypes.CDLL("kernel32").SwitchToThread
    return ctypes.CDLL(None).sched_yield


@helper
def is_waiting(pool: int) -> bool:
    return atomic_load(pool + _WORKER_BYTES) == _IDLE


def serve_forever(mailbox: int, _: int, __: int) -> int:
    """A worker's life. It never touches Python, so it needs no ending."""
    worker = _worker_at(mailbox)
    while True:
        capi.acquire_lock(worker.lock, 1)
        saved = 0
        while True:
            mail = atomic_load(mailbox)
            if mail > _IDLE and atomic_replace(mailbox, mail, mail + 1):
                scheduler.run_share(words_at(mail)[0], words_at(mail)[1], worker.number)
                atomic_replace(mailbox, mail + 1, _IDLE)
            saved = _watch(mailbox, min(saved + worker.earned, _MOST_SAVED))
            if not saved and atomic_replace(mailbox, _IDLE, _ASLEEP):
                break


@helper
def _watch(mailbox: int, allowed: int) -> int:
    """Wait for mail for so many nanoseconds at most. Returns those that are left."""
    worker, deadline, left, pauses = _worker_at(mailbox), capi.nanoseconds() + allowed, allowed, 0
    while left > 0 and atomic_load(mailbox) == _IDLE:
        pauses = _wait(worker, pauses, _PAUSES_PER_YIELD)
        if pauses % _PAUSES_PER_YIELD == 0:
            left = deadline - capi.nanoseconds()
    return max(left, 0)


@helper
def _wait(worker: Any, pauses: int, pauses_per_yield: int) -> int:
    pause()
    if (pauses + 1) % pauses_per_yield == 0:
        call(worker.yield_core)
    return pauses + 1


def run_on_pool(address: int, pool: int, _: int) -> int:
    work, caller = scheduler.work_at(address), _worker_at(pool)
    invitation, cursors = _invitation_on_stack(), scheduler.cursors_on_stack()
    scheduler.prepare(address, cursors)
    words_at(invitation)[0], words_at(invitation)[1] = address, cursors
    mailboxes = range(pool + _WORKER_BYTES, pool + work.workers * _WORKER_BYTES, _WORKER_BYTES)

    credit = caller.credit + work.nanoseconds
    earned = max(_EARNED_PER_CALL // max(work.workers - 1, 1), _LEAST_EARNED)
    for mailbox in mailboxes:
        _worker_at(mailbox).earned = earned
        if atomic_replace(mailbox, _IDLE, invitation):
            continue
        if credit >= _NANOSECONDS_PER_WAKE and atomic_replace(mailbox, _ASLEEP, invitation):
            credit -= _NANOSECONDS_PER_WAKE
            capi.release_lock(_worker_at(mailbox).lock)
    caller.credit = min(credit, _NANOSECONDS_PER_WAKE)  # callers race here, harmlessly

    scheduler.run_share(address, cursors, 0)

    pauses = 0
    for mailbox in mailboxes:
        if atomic_load(mailbox) == invitation:
            atomic_replace(mailbox, invitation, _IDLE)
        while atomic_load(mailbox) == invitation + 1:
            pauses = _wait(caller, pauses, _CALLERS_PAUSES_PER_YIELD)
    return 0
