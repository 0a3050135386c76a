"""Native threads of our own, which join a call in under a microsecond. Numba's takes several.

Member k takes worker k. It has a mailbox, which it watches for a while after each call before it goes
to sleep on a lock. A caller posts an invitation there, starts on the work, and at the end withdraws
it unless it was accepted. So nobody waits for a member that is late, busy with another caller, or
lost in a fork.
"""

import ctypes
import os
from typing import Any

import numpy as np

from fastops._jit import native
from fastops._jit.internals import immortal
from fastops._jit.native import helper
from fastops._jit.pointers import (
    atomic_load,
    atomic_replace,
    c_function,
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

# Each call earns its members some time to watch for the next, which they share and can save up.
# So a busy program keeps them awake, and one that calls now and then loses little to their waiting.
_EARNED_PER_CALL, _LEAST_EARNED, _MOST_SAVED = 120_000, 12_000, 1_000_000  # nanoseconds
_PAUSES_PER_YIELD = 64
_CALLERS_PAUSES_PER_YIELD = 1024  # more, since a yield can cost it a whole time slice
# Waking a member costs the caller a few microseconds, so that is done once for this much work.
_NANOSECONDS_PER_WAKE = 100_000

# A record for each worker, far enough apart not to share a cache line. The callers use the first.
_MEMBER = struct(
    mailbox=np.intp,
    worker=np.intp,
    lock=np.intp,  # held while the member should sleep
    yield_core=np.intp,
    credit=np.intp,  # nanoseconds of work that have not yet paid for a wake
    earned=np.intp,  # nanoseconds that the last invitation adds to the member's watch
    padding=(np.intp, 10),
)
_MEMBER_BYTES = _MEMBER.itemsize
_member_at = view_as(_MEMBER)
_members = immortal(np.zeros(scheduler.MAX_WORKERS, _MEMBER))
ADDRESS = _members.ctypes.data

_invitation_on_stack = on_stack(16)  # the work and its cursors
_acquire, _release = c_function("PyThread_acquire_lock"), c_function("PyThread_release_lock")


def start(workers: int) -> None:
    """Start the members that are missing for so many workers, as far as the system allows."""
    yield_core = _yield_function()
    _members["yield_core"] = ctypes.cast(yield_core, ctypes.c_void_p).value
    for worker in range(1, workers):
        member = _members[worker]
        if member["mailbox"] == _ABSENT:
            serve = native.address_of(serve_forever)
            member["worker"], member["lock"] = worker, member["lock"] or capi.new_held_lock()
            if not (member["lock"] and capi.start_thread(serve, ADDRESS + worker * _MEMBER_BYTES)):
                return
            member["mailbox"] = _ASLEEP


def forget_workers() -> None:
    """A forked child has none of its parent's threads."""
    _members.fill(0)


def _yield_function() -> Any:
    if os.name == "nt":
        return ctypes.CDLL("kernel32").SwitchToThread
    return ctypes.CDLL(None).sched_yield


@helper
def is_waiting(pool: int) -> bool:
    return atomic_load(pool + _MEMBER_BYTES) == _IDLE


def serve_forever(mailbox: int, _: int, __: int) -> int:
    """A member's life. It never touches Python, so it needs no ending."""
    member = _member_at(mailbox)
    while True:
        _acquire(member.lock, 1)
        saved = 0
        while True:
            mail = atomic_load(mailbox)
            if mail > _IDLE and atomic_replace(mailbox, mail, mail + 1):
                scheduler.run_share(words_at(mail)[0], words_at(mail)[1], member.worker)
                atomic_replace(mailbox, mail + 1, _IDLE)
            saved = _watch(mailbox, min(saved + member.earned, _MOST_SAVED))
            if not saved and atomic_replace(mailbox, _IDLE, _ASLEEP):
                break


@helper
def _watch(mailbox: int, allowed: int) -> int:
    """Wait for mail for so many nanoseconds at most. Returns those that are left."""
    member, deadline, left, pauses = _member_at(mailbox), capi.nanoseconds() + allowed, allowed, 0
    while left > 0 and atomic_load(mailbox) == _IDLE:
        pauses = _wait(member, pauses, _PAUSES_PER_YIELD)
        if pauses % _PAUSES_PER_YIELD == 0:
            left = deadline - capi.nanoseconds()
    return max(left, 0)


@helper
def _wait(member: Any, pauses: int, pauses_per_yield: int) -> int:
    pause()
    if (pauses + 1) % pauses_per_yield == 0:
        call(member.yield_core)
    return pauses + 1


def run_on_pool(address: int, pool: int, _: int) -> int:
    work, caller = scheduler.work_at(address), _member_at(pool)
    invitation, cursors = _invitation_on_stack(), scheduler.cursors_on_stack()
    scheduler.prepare(address, cursors)
    words_at(invitation)[0], words_at(invitation)[1] = address, cursors
    mailboxes = range(pool + _MEMBER_BYTES, pool + work.workers * _MEMBER_BYTES, _MEMBER_BYTES)

    credit = caller.credit + work.nanoseconds
    earned = max(_EARNED_PER_CALL // max(work.workers - 1, 1), _LEAST_EARNED)
    for mailbox in mailboxes:
        _member_at(mailbox).earned = earned
        if atomic_replace(mailbox, _IDLE, invitation):
            continue
        if credit >= _NANOSECONDS_PER_WAKE and atomic_replace(mailbox, _ASLEEP, invitation):
            credit -= _NANOSECONDS_PER_WAKE
            _release(_member_at(mailbox).lock)
    caller.credit = min(credit, _NANOSECONDS_PER_WAKE)  # callers race here, harmlessly

    scheduler.run_share(address, cursors, 0)

    pauses = 0
    for mailbox in mailboxes:
        if atomic_load(mailbox) == invitation:
            atomic_replace(mailbox, invitation, _IDLE)
        while atomic_load(mailbox) == invitation + 1:
            pauses = _wait(caller, pauses, _CALLERS_PAUSES_PER_YIELD)
    return 0
