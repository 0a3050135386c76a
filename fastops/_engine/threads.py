"""The thread count, and the choice of threads to run on.

Numba's pool is used when its layer is TBB. The other layers can kill the host: workqueue aborts
under concurrent calls, and OpenMP dies in a forked child and resets torch's thread count. There,
and in any forked child, the same blocks run on Python threads without the GIL.
"""

import collections
import contextlib
import ctypes
import os
import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

import numba
import numpy as np

from fastops._engine import cpus, team
from fastops._engine.operands import as_int
from fastops._jit import internals, native
from fastops._jit.pointers import struct

# Read by native code. While `run` is null, it hands threaded work back to `finish`.
SETTINGS = struct(threads=np.intp, run=np.intp, backwards=np.intp)
settings = internals.immortal(np.zeros(1, SETTINGS))
settings["threads"] = min(cpus.default_thread_count(), team.MAX_SEATS)

_forked = False
_layer_is_chosen = False
_requests: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
_helpers: list[threading.Thread] = []


def get_num_threads() -> int:
    """The most threads that one call uses."""
    return int(settings["threads"][0])


def set_num_threads(n: int, /) -> None:
    """Set the most threads that one call uses, for the whole process. At most 256 are used."""
    global _layer_is_chosen
    n = as_int("set_num_threads", "n", n)
    if n < 1:
        raise ValueError(f"set_num_threads: expected a positive number, got {n}")
    with internals.compiler_lock:
        if n > numba.config.NUMBA_NUM_THREADS:
            settings["run"] = 0
        settings["threads"] = min(n, team.MAX_SEATS)
        _layer_is_chosen = False


def layer() -> str:
    """The threads that large calls run on. Starts them if need be."""
    return "tbb" if _numba_pool() else "python threads"


def finish(pending: bytes, keep_alive: object) -> int:
    """Run work that native code prepared but had no threads for. Returns its status."""
    memory = np.frombuffer(pending, np.intp).copy()
    work = memory[: team.WORK.itemsize // memory.itemsize].view(team.WORK)
    work["seats"] = seats = min(int(work["seats"][0]), get_num_threads())
    if 1 < seats <= numba.config.NUMBA_NUM_THREADS and (run := _numba_pool()):
        native.from_python(run)(memory.ctypes.data, 0, 0)
    else:
        _run_on_python_threads(memory, seats, keep_alive)
    return int(work["status"][0])


def run_all(jobs: Sequence[Callable[[], None]]) -> None:
    """Call functions that release the GIL, such as NumPy's, on this thread and the helpers."""
    futures = [Future[None]() for _ in jobs]
    waiting = collections.deque(zip(jobs, futures, strict=True))

    def attend() -> None:
        while True:
            try:
                job, future = waiting.popleft()
            except IndexError:
                return
            try:
                future.set_result(job())
            except Exception as error:
                future.set_exception(error)

    try:
        for _ in range(_start_helpers(min(len(jobs), get_num_threads()) - 1)):
            _requests.put(attend)
        attend()
    finally:
        waiting.clear()  # after Ctrl-C, start no more
    for future in futures:
        future.result()


def _numba_pool() -> int:
    """The address of the `prange` driver, or null where it is not safe or not large enough."""
    global _layer_is_chosen
    if not _layer_is_chosen:
        with internals.compiler_lock:
            usable = not (_forked or numba.config.DISABLE_JIT)
            if usable and get_num_threads() <= numba.config.NUMBA_NUM_THREADS and _start_tbb():
                settings["run"] = native.address_of(team.run_on_numba_pool)
            _layer_is_chosen = True
    return int(settings["run"][0])


def _start_tbb() -> bool:
    """Start Numba on TBB, unless the user chose another layer or one is running."""
    with contextlib.suppress(ValueError):  # none is running
        return numba.threading_layer() == "tbb"
    choice = str(numba.config.THREADING_LAYER).lower()
    if choice == "default":
        choice = numba.config.THREADING_LAYER_PRIORITY[0]
    if choice not in ("tbb", "safe", "threadsafe", "forksafe") or not _load_tbb():
        return False
    try:
        internals.start_threading_layer()
    except ValueError:
        return False
    return numba.threading_layer() == "tbb"


def _load_tbb() -> bool:
    """pip puts TBB off the loader's path, and Numba opens it by its bare name."""
    import importlib.metadata

    name = "tbb12.dll" if os.name == "nt" else "libtbb.so.12"
    paths = [name]
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        files = importlib.metadata.files("tbb") or []
        paths[:0] = [str(file.locate()) for file in files if file.name == name]
    for path in paths:
        with contextlib.suppress(OSError, AttributeError):
            return ctypes.CDLL(path).TBB_runtime_interface_version() >= 12060  # Numba's minimum
    return False


def _run_on_python_threads(work: Any, seats: int, keep_alive: object) -> None:
    take_seat = native.from_python(native.address_of(team.take_seat))
    cursors = np.zeros(seats * team.CURSOR_BYTES, np.uint8)
    addresses = work.ctypes.data, cursors.ctypes.data
    # Emptied only once no helper can touch the memory, even if Ctrl-C ends the wait below.
    memory = [work, cursors, keep_alive]

    def invite(seat: int) -> Future[None]:
        def attend(_memory: object = memory) -> None:
            if invitation.set_running_or_notify_cancel():
                take_seat(*addresses, seat)
                invitation.set_result(None)

        invitation = Future[None]()
        _requests.put(attend)
        return invitation

    invitations = [invite(seat) for seat in range(1, 1 + _start_helpers(seats - 1))]
    take_seat(*addresses, 0)
    for invitation in invitations:
        if not invitation.cancel():
            invitation.result()
    memory.clear()


def _start_helpers(wanted: int) -> int:
    with contextlib.suppress(RuntimeError):  # out of threads, or exiting: the caller does it all
        while len(_helpers) < wanted:
            helper = threading.Thread(target=_serve, args=(_requests,), name="fastops", daemon=True)
            helper.start()
            _helpers.append(helper)
    return min(wanted, len(_helpers))


def _serve(requests: queue.SimpleQueue[Callable[[], None]]) -> None:
    while True:
        requests.get()()


def _after_fork() -> None:
    global _forked, _requests
    _forked, _requests = True, queue.SimpleQueue()
    _helpers.clear()
    settings["run"] = 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
