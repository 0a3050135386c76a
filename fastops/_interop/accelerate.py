"""`accelerate`: our kernels, threads and memory inside NumPy itself."""

import atexit
import os
import threading
from types import TracebackType
from typing import Protocol

from fastops._interop import inner_loops, replacements, scipy_fft, shared_loops, whole_calls
from fastops._jit import gates, native
from fastops._runtime import freed_blocks, threads


class _Change(Protocol):
    def install(self) -> None: ...

    def remove(self) -> None:
        """Does nothing unless installed."""


_lock = threading.RLock()
_holders = 0
_changes: list[_Change] = []


class Acceleration:
    """One hold on the switch. NumPy's loops are back when the last hold is released."""

    def __init__(self) -> None:
        global _holders
        self._held = False
        with _lock:
            if not _holders:
                _switch_on()
            _holders += 1
            self._held = True

    def restore(self) -> None:
        """Release this hold. Calling it again does nothing."""
        global _holders
        with _lock:
            if self._held:
                self._held = False
                _holders -= 1
                if not _holders:
                    _switch_off()

    def __enter__(self) -> "Acceleration":
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.restore()


def accelerate() -> Acceleration:
    """Run NumPy's ufuncs and SciPy's FFT on our kernels and threads, from now on.

    This affects plain arrays in every thread and library of the process. Use it in a `with`
    statement, call `restore()` on its result, or leave it on. Calls nest.

    >>> with fo.accelerate():
    ...     y = np.ones(100) * 2 + 1
    >>> y[:3]
    array([3., 3., 3.])
    """
    return Acceleration()


def _switch_on() -> None:
    if not _changes:
        with native.compiling():
            _prepare()
    threads.start_all()
    try:
        for change in _changes:
            change.install()
    except BaseException:
        _switch_off()
        raise


def _prepare() -> None:
    replacements.check_that_numpy_allows_it()
    shared = list(shared_loops.make_replacements())
    loops = [*shared, *inner_loops.make_replacements()]
    table = gates.new_gates([gates.Size.AT_SECOND_WORD] * len(loops))
    for index, loop in enumerate(loops):
        loop.connect(table[index : index + 1])
    entrances = whole_calls.make_entrances(shared)
    _changes[:] = [*loops, *entrances, freed_blocks.Keeper(), scipy_fft.Switch()]
    atexit.register(_switch_off)  # a loop that is not compiled yet needs the interpreter


def _switch_off() -> None:
    with _lock:
        for change in reversed(_changes):
            change.remove()


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
