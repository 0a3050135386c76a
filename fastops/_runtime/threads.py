"""The thread count, and the choice of threads to run on.

Long calls go to Numba's pool if its layer is TBB. The other layers can kill the host: workqueue
aborts under concurrent calls, and OpenMP dies in a forked child and resets torch's thread count.
There, in any forked child, and for calls too short to repay its start, our own `pool` runs them.
"""

import collections
import contextlib
import ctypes
import operator
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any

import numpy as np

from fastops._core.imports import import_module
from fastops._jit import linking, native
from fastops._jit.native import helper
from fastops._jit.pointers import struct
from fastops._runtime import capi, cpus, pool, scheduler

# In nanoseconds of estimated work.
_SHORTEST_SHARED = 6_000
WORK_PER_WORKER = 11_000
_LONG_CALL = 1_000_000
_WORTH_IMPORTING_NUMBA = 200_000_000  # of long calls; a short script never pays for that import

_STACK_BYTES = 8 << 20  # the usual default, which BLAS and LAPACK count on

# Read by native code.
SETTINGS = struct(
    threads=np.intp,
    run_on_tbb=np.intp,  # null where Numba's pool is not to be used
    may_start_tbb=np.intp,  # until that is decided, long calls come to `finish`
    run_on_pool=np.intp,
    pool=np.intp,
    pool_workers=np.intp,  # that the pool has been started for
    backwards=np.intp,
)
settings = linking.immortal(np.zeros(1, SETTINGS))
settings["threads"] = _thread_count = min(cpus.default_thread_count(), scheduler.MAX_WORKERS)
settings["pool"], settings["may_start_tbb"] = pool.ADDRESS, True

_starting = threading.RLock()
_forked = False
_long_work = 0  # nanoseconds that our pool has run in TBB's place


def get_num_threads() -> int:
    """The most threads that one call uses."""
    return _thread_count


def set_num_threads(n: int, /) -> None:
    """Set the most threads that one call uses, for the whole process. At most 256 are used."""
    global _thread_count
    if isinstance(n, bool) or np.ndim(n) or not hasattr(n, "__index__"):
        raise TypeError(f"set_num_threads: n must be an integer, got {n!r}")
    n = operator.index(n)
    if n < 1:
        raise ValueError(f"set_num_threads: expected a positive number, got {n}")
    with native.compiling():
        settings["run_on_tbb"], settings["may_start_tbb"] = 0, not _forked
        settings["threads"] = _thread_count = min(n, scheduler.MAX_WORKERS)
        settings["pool_workers"] = 0  # so that the next threaded call comes to `finish`


def layer() -> str:
    """The threads that long calls run on. Starts Numba's pool if that is the answer."""
    return "tbb" if _tbb_driver() else "own threads"


@helper
def workers_wanted(nanoseconds: float) -> int:
    """How many threads this much work can keep busy."""
    others = (nanoseconds + (WORK_PER_WORKER - _SHORTEST_SHARED)) / WORK_PER_WORKER
    return 1 + int(min(others, scheduler.MAX_WORKERS))


@helper
def driver_for(settings: Any, work: Any) -> int:
    """The address of `driver(work, pool)`, or null if `finish` must first start its threads."""
    pool_suffices = work.workers <= settings.pool_workers
    # While our pool is awake, it holds the cores that TBB would need.
    pool_is_there = pool_suffices and pool.is_waiting(settings.pool)
    wants_tbb = work.nanoseconds >= _LONG_CALL and not pool_is_there
    if wants_tbb and (settings.run_on_tbb or settings.may_start_tbb):
        return settings.run_on_tbb
    return settings.run_on_pool if pool_suffices else 0


def start_all() -> None:
    """Start whatever threads a call may want, for native code that cannot come to `finish`."""
    _start_pool(workers_wanted(_LONG_CALL) if _tbb_driver() else scheduler.MAX_WORKERS)


def finish(pending: bytes) -> int:
    """Run work that native code prepared but had no threads for. Returns its status."""
    memory = np.frombuffer(pending, np.intp).copy()
    work = memory[: scheduler.WORK.itemsize // memory.itemsize].view(scheduler.WORK)[0]
    work["workers"] = workers = min(int(work["workers"]), get_num_threads())
    is_long = workers > 1 and work["nanoseconds"] >= _LONG_CALL
    driver = is_long and _is_time_for_tbb(int(work["nanoseconds"])) and _tbb_driver()
    native.from_python(driver or _start_pool(workers))(memory.ctypes.data, pool.ADDRESS, 0)
    return int(work["status"])


def _is_time_for_tbb(nanoseconds: int) -> bool:
    global _long_work
    _long_work += nanoseconds
    return "numba" in sys.modules or _long_work > _WORTH_IMPORTING_NUMBA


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
        hosts = capi.stack_size()
        try:
            if 0 < hosts < _STACK_BYTES:
                threading.stack_size(_STACK_BYTES)
            yield
        finally:
            if capi.stack_size() == _STACK_BYTES:
                threading.stack_size(hosts)


def _start_pool(workers: int) -> int:
    """The address of the pool's driver."""
    if workers <= settings["pool_workers"]:
        return int(settings["run_on_pool"][0])
    with native.compiling():
        workers = min(workers, get_num_threads())
        with _full_stacks():
            pool.start(workers)
        settings["run_on_pool"] = driver = native.address_of(pool.run_on_pool)
        settings["pool_workers"] = max(workers, settings["pool_workers"][0])
    return driver


def _tbb_driver() -> int:
    """The address of the `prange` driver, or null where it is not safe or not large enough."""
    if settings["may_start_tbb"]:
        with native.compiling():
            if _start_tbb():
                driver = import_module("fastops._runtime.parallel").run_on_tbb
                settings["run_on_tbb"] = native.address_of(driver)
            settings["may_start_tbb"] = False
    return int(settings["run_on_tbb"][0])


def _start_tbb() -> bool:
    """Start Numba on TBB, unless the user chose another layer or one is running."""
    numba, internals = import_module("numba"), import_module("fastops._jit.internals")
    if numba.config.DISABLE_JIT or get_num_threads() > numba.config.NUMBA_NUM_THREADS:
        return False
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
    settings["run_on_tbb"] = settings["may_start_tbb"] = settings["pool_workers"] = 0
    pool.forget_workers()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
