"""`accelerate`: our loops inside NumPy's own ufuncs."""

import atexit
import os
import threading
from types import TracebackType

import numpy as np

from fastops._interop import inner_loops
from fastops._interop.ufunc_routes import ROUTES
from fastops._jit import native
from fastops._runtime import threads

_lock = threading.RLock()
_holders = 0
_loops: list[inner_loops.Replacement] = []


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
    """Run NumPy's transcendental functions and float16 arithmetic on our kernels, from now on.

    This affects plain arrays in every thread and library of the process. Use it in a `with`
    statement, call `restore()` on its result, or leave it on. Calls nest.
    """
    return Acceleration()


def _switch_on() -> None:
    if not _loops:
        with native.compiling():
            _make_loops()
    threads.start_all()  # an inner loop cannot start threads itself
    try:
        for loop in _loops:
            loop.install()
    except BaseException:
        _switch_off()
        raise


def _make_loops() -> None:
    inner_loops.check_that_numpy_allows_it()
    _loops[:] = [
        inner_loops.Replacement(ufunc, route, dtype)
        for ufunc, route in ROUTES.items()
        for dtype in route.accelerates
        if inner_loops.type_code(ufunc, np.dtype(dtype)) in ufunc.types
    ]
    atexit.register(_switch_off)  # a loop that is not compiled yet needs the interpreter


def _switch_off() -> None:
    with _lock:
        for loop in _loops:
            loop.remove()


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
