"""The thread count, and the choice of threads to run on.

Long calls go to Numba's pool if its layer is TBB. The other layers can kill the host: workqueue
aborts under concurrent calls, and OpenMP dies in a forked child and resets torch's thread count.
There, in any forked child, and for calls too short to repay the pool's start, the `crew` runs them.
"""

import collections
import contextlib
import ctypes
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any

import numba
import numpy as np

from fastops._engine import cpus, cpython, crew, team
from fastops._engine.operands import as_int
from fastops._jit import internals, native
from fastops._jit.native import helper
from fastops._jit.pointers import struct

# In nanoseconds of estimated work.
_SHORTEST_SHARED = 6_000
WORK_PER_SEAT = 11_000
_LONG_CALL = 1_000_000

_STACK_BYTES = 8 << 20  # the usual default, which BLAS and LAPACK count on

# Read by native code.
SETTINGS = struct(
    threads=np.intp,
    run_on_pool=np.intp,  # null where Numba's pool is not to be used
    run_on_crew=np.intp,
    crew=np.intp,
    crew_seats=np.intp,  # that the crew has been hired for
    backwards=np.intp,
)
settings = internals.immortal(np.zeros(1, SETTINGS))
settings["threads"] = _thread_count = min(cpus.default_thread_count(), team.MAX_SEATS)
settings["crew"] = crew.ADDRESS

_starting = threading.RLock()
_forked = False
_layer_is_chosen = False


def get_num_threads() -> int:
    """The most threads that one call uses."""
    return _thread_count


def set_num_threads(n: int, /) -> None:
    """Set the most threads that one call uses, for the whole process. At most 256 are used."""
    global _layer_is_chosen, _thread_count
    n = as_int("set_num_threads", "n", n)
    if n < 1:
        raise ValueError(f"set_num_threads: expected a positive number, got {n}")
    with internals.compiler_lock:
        if n > numba.config.NUMBA_NUM_THREADS:
            settings["run_on_pool"] = 0
        settings["threads"] = _thread_count = min(n, team.MAX_SEATS)
        settings["crew_seats"] = 0  # so that the next threaded call comes to `finish`
        _layer_is_chosen = False


def layer() -> str:
    """The threads that long calls run on. Starts Numba's pool if that is the answer."""
    return "tbb" if _numba_pool() else "own threads"


@helper
def seats_wanted(nanoseconds: float) -> int:
    """How many threads this much work can keep busy."""
    others = (nanoseconds + (WORK_PER_SEAT - _SHORTEST_SHARED)) / WORK_PER_SEAT
    return 1 + int(min(others, team.MAX_SEATS))


@helper
def driver_for(settings: Any, work: Any) -> int:
    """The address of `driver(work, crew)`, or null if `finish` must first start its threads."""
    crew_suffices = work.seats <= settings.crew_seats
    # A crew that is awake holds the cores that the pool would need.
    crew_is_there = crew_suffices and crew.is_waiting(settings.crew)
    if settings.run_on_pool and work.nanoseconds >= _LONG_CALL and not crew_is_there:
        return settings.run_on_pool
    return settings.run_on_crew if crew_suffices else 0


def start_all() -> None:
    """Start whatever threads a call may want, for native code that cannot come to `finish`."""
    _hire_crew(seats_wanted(_LONG_CALL) if _numba_pool() else team.MAX_SEATS)


def finish(pending: bytes) -> int:
    """Run work that native code prepared but had no threads for. Returns its status."""
    memory = np.frombuffer(pending, np.intp).copy()
    work = memory[: team.WORK.itemsize // memory.itemsize].view(team.WORK)[0]
    work["seats"] = seats = min(int(work["seats"]), get_num_threads())
    driver = _numba_pool() if 1 < seats <= numba.config.NUMBA_NUM_THREADS else 0
    if not driver or work["nanoseconds"] < _LONG_CALL:
        driver = _hire_crew(seats)
    native.from_python(driver)(memory.ctypes.data, crew.ADDRESS, 0)
    return int(work["status"])


def run_all(jobs: Sequence[Callable[[], None]]) -> None:
    """Call functions that release the GIL, such as NumPy's, on this thread and new ones."""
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
        for _ in range(1, min(len(jobs), get_num_threads())):
            with contextlib.suppress(RuntimeError), _full_stacks():  # fewer threads will do
                threading.Thread(target=attend, name="fastops", daemon=True).start()
        attend()
    finally:
        waiting.clear()  # after Ctrl-C, start no more
    for future in futures:
        future.result()


@contextlib.contextmanager
def _full_stacks() -> Iterator[None]:
    """Threads started here get a stack of the usual size, even if the host asked for less."""
    with _starting:
        hosts = cpython.stack_size()
        try:
            if 0 < hosts < _STACK_BYTES:
                threading.stack_size(_STACK_BYTES)
            yield
        finally:
            if cpython.stack_size() == _STACK_BYTES:
                threading.stack_size(hosts)


def _hire_crew(seats: int) -> int:
    """The address of the crew's driver."""
    with native.compiling():
        seats = min(seats, get_num_threads())
        with _full_stacks():
            crew.hire(seats)
        settings["run_on_crew"] = driver = native.address_of(crew.run_on_crew)
        settings["crew_seats"] = max(seats, settings["crew_seats"][0])
    return driver


def _numba_pool() -> int:
    """The address of the `prange` driver, or null where it is not safe or not large enough."""
    global _layer_is_chosen
    if not _layer_is_chosen:
        with native.compiling():
            usable = not (_forked or numba.config.DISABLE_JIT)
            if usable and get_num_threads() <= numba.config.NUMBA_NUM_THREADS and _start_tbb():
                settings["run_on_pool"] = native.address_of(team.run_on_numba_pool)
            _layer_is_chosen = True
    return int(settings["run_on_pool"][0])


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


def _after_fork() -> None:
    global _forked, _starting
    _forked, _starting = True, threading.RLock()
    settings["run_on_pool"] = settings["crew_seats"] = 0
    crew.forget_members()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
