"""What the native functions that Python calls have in common: their state, and starting work."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._jit import native
from fastops._jit.linking import immortal
from fastops._jit.native import helper
from fastops._jit.pointers import call, struct, view_as
from fastops._runtime import capi, recycler, scheduler, threads

_GIL_FREE_WORK = 2_000  # nanoseconds

plans: dict[bytes, tuple[Any, ...]] = immortal({})  # the call cache
_OBJECTS = {
    "plans": plans,
    "ndarray": np.ndarray,
    "dict": dict,
    "tuple": tuple,
    "list": list,
    "str": str,
    "int": int,
    "float": float,
    "complex": complex,
    "true": True,
    "false": False,
    "none": None,
}
# Addresses differ between processes, so cached code is told them.
_PROCESS = struct(
    **dict.fromkeys(_OBJECTS, np.intp),
    new_array=np.intp,
    new_zeros=np.intp,
    recycler=np.intp,
    settings=np.intp,
    default_changes=np.intp,  # how often the default dtype has been set
)
_process = immortal(np.zeros(1, _PROCESS))
_process_at, _settings_at = view_as(_PROCESS), view_as(threads.SETTINGS)


def lazy_builtin(function: native.Native, scope: dict[str, Any], name: str) -> Callable[..., Any]:
    """A stand-in for `scope[name]`, whose first call puts `function` there as a Python builtin.

    That is called as `function(state, arguments, count)`, and `process_of` reads the state.
    """

    def first_call(*arguments: Any) -> Any:
        scope[name] = capi.builtin(name, native.address_of(function), process_state())
        return scope[name](*arguments)

    return first_call


def process_state() -> np.ndarray:
    if not _process["settings"]:
        with native.compiling():
            for name, obj in _OBJECTS.items():
                _process[name] = id(obj)
            _process["new_array"] = capi.numpy_api(capi.ArrayApi.NEW_FROM_DESCR)
            _process["new_zeros"] = capi.numpy_api(capi.ArrayApi.ZEROS)
            _process["recycler"] = recycler.pool_address()
            _process["settings"] = threads.settings.ctypes.data
    return _process


def _count_default_change() -> None:
    """In a key, the dtype itself could match a plan that was made while it changed."""
    _process["default_changes"] = next(_default_changes)


_default_changes = itertools.count(1)
dt.on_default_change.append(_count_default_change)


@helper
def process_of(state: int) -> Any:
    return _process_at(capi.array_at(state).data)


@helper
def thread_count(process: Any) -> int:
    return _settings_at(process.settings).threads


@helper
def new_array(
    process: Any, descr: int, rank: int, shape: int, strides: int, is_large: bool, like: int
) -> int:
    """A new dense array. A large one is recycled, and starts where `like` does in its line."""
    recycles = is_large and recycler.switch_on(process.recycler, like)
    capi.incref(descr)
    array = call(process.new_array, process.ndarray, descr, rank, shape, strides, 0, 0, 0)
    if recycles:
        recycler.switch_off(process.recycler)
    return array


@helper
def size_up(process: Any, work: Any, nanoseconds: float, most_workers: int) -> None:
    """Note the work's estimated time, and how many threads should share it."""
    allowed = min(thread_count(process), most_workers)
    work.workers = max(min(threads.workers_wanted(nanoseconds), allowed), 1)
    work.nanoseconds, work.status, work.backwards = min(nanoseconds, 2.0**60), 0, False


@helper
def _driver_for(process: Any, address: int) -> int:
    work = scheduler.work_at(address)
    return threads.driver_for(_settings_at(process.settings), work) if work.workers > 1 else 0


@helper
def _run_by(driver: int, process: Any, address: int) -> None:
    if driver:
        settings = _settings_at(process.settings)
        scheduler.work_at(address).backwards = settings.backwards = not settings.backwards
        call(driver, address, settings.pool, 0)
    else:
        scheduler.run_alone(address)


@helper
def run_now(process: Any, address: int) -> None:
    """Run the work at this address: on its threads if they are ready, else on this one."""
    _run_by(_driver_for(process, address), process, address)


@helper
def try_to_run(process: Any, address: int) -> bool:
    """Run the work without the GIL, unless it wants threads that Python must first start."""
    work, driver = scheduler.work_at(address), _driver_for(process, address)
    if work.workers > 1 and not driver:
        return False
    thread = capi.release_gil() if work.nanoseconds > _GIL_FREE_WORK else 0
    _run_by(driver, process, address)
    if thread:
        capi.acquire_gil(thread)
    return True
