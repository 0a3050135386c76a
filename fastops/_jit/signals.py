"""Keeping the host's signal handlers out of a compile.

LLVM calls back into Python, where a handler's exception would be lost along with the code. Numba
turns others into errors of its own.
"""

import contextlib
import ctypes
import os
import signal
from collections.abc import Iterator
from typing import Any

_SIGNALS = sorted(map(int, signal.valid_signals()))
_SIGACTION_BYTES = 256  # more than any system's `struct sigaction`


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """Python's signal handlers run when this block ends, once for each signal that came."""
    handlers = {n: handler for n in _SIGNALS if callable(handler := signal.getsignal(n))}
    received: dict[int, Any] = {}
    deferring = {os.getpid()}  # a child that another thread forks never sees the block end

    def stand_in(number: int, frame: Any) -> None:
        if os.getpid() in deferring:
            received[number] = frame
        else:
            handlers[number](number, frame)

    def deliver() -> None:
        deferring.clear()
        with contextlib.ExitStack() as calls:  # so that all run, even if one raises
            for number, frame in reversed(received.items()):
                calls.callback(handlers[number], number, frame)

    with contextlib.ExitStack() as undo:
        undo.callback(deliver)
        with contextlib.suppress(ValueError):  # this is not the thread that runs handlers
            for number, handler in handlers.items():
                _set_handler(number, stand_in)
                undo.callback(_set_handler, number, handler)
        yield


def _set_handler(number: int, handler: Any) -> None:
    """`signal.signal` alone would undo `signal.siginterrupt` and `faulthandler.register`."""
    if os.name != "posix":
        signal.signal(number, handler)
        return
    action = ctypes.create_string_buffer(_SIGACTION_BYTES)
    _libc.sigaction(number, None, action)
    signal.signal(number, handler)
    _libc.sigaction(number, action, None)


_libc: Any = ctypes.PyDLL(None) if os.name == "posix" else None
