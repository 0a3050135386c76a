"""One thread at a time compiles or links, and forks and signal handlers wait for it."""

import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from fastops._core import imports  # noqa: F401 - its fork hook must run after ours
from fastops._jit import signals

lock = threading.RLock()
_thread = threading.local()
_held_for_fork: list[Any] = []


def _numbas() -> Any:
    return getattr(sys.modules.get("numba.core.compiler_lock"), "global_compiler_lock", None)


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """Our lock comes before Numba's. A thread that has Numba's already makes do with that."""
    theirs, is_outermost = _numbas(), not hasattr(_thread, "waiting")
    waiting = vars(_thread).setdefault("waiting", [])
    try:
        with (
            signals.deferred(),
            contextlib.nullcontext() if theirs and theirs.is_locked() else lock,
        ):
            yield
    finally:
        if is_outermost:
            del _thread.waiting
            for function in waiting:
                function()


def afterwards(function: Callable[[], None]) -> None:
    """Call it once this thread has let go of the lock, as it may take locks of the host's."""
    if hasattr(_thread, "waiting"):
        _thread.waiting.append(function)
    else:
        function()


def _before_fork() -> None:
    """A child forked in the middle of a compile would inherit locks that nobody releases."""
    lock.acquire()
    if theirs := _numbas():
        theirs.acquire()
    _held_for_fork.append(theirs)


def _after_fork() -> None:
    if theirs := _held_for_fork.pop():
        theirs.release()
    lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
