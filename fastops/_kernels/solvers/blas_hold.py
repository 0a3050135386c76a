"""Keeping NumPy's BLAS to one thread while ours share a batch, and forks away from its calls.

OpenBLAS stops its threads before a fork, even in the parent, which spoils the calls that are using
them. Ctrl-C can strike between any two lines, so the state is in sets, not counters, and
cleaning up twice does no harm.
"""

import functools
import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import threadpoolctl

_Result = TypeVar("_Result")

_gate = threading.RLock()  # guards the state below; a fork holds it from start to end
_running: set[Any] = set()  # a lock for each call, which its thread holds
_holders: set[object] = set()
_usual_limits: Any = None  # to restore when the last holder leaves


def between_forks(function: Callable[..., _Result], *arguments: Any) -> _Result:
    """Call a function that uses BLAS. A fork on another thread waits for it."""
    busy = threading.RLock()
    with busy:
        try:
            with _gate:
                _running.add(busy)
            return function(*arguments)
        finally:
            _running.discard(busy)


def on_one_thread(function: Callable[..., _Result], *arguments: Any) -> _Result:
    """Call a function with BLAS held to one thread, for the whole process."""
    holder = object()
    try:
        try:
            _join(holder)
            return function(*arguments)
        finally:
            _leave(holder)
    except BaseException:
        _leave(holder)  # Ctrl-C may have cut the first one short
        raise


@functools.cache
def _libraries() -> threadpoolctl.ThreadpoolController:
    """Those with one limit for the process. One thread could not restore another's own limit."""
    return threadpoolctl.ThreadpoolController().select(threading_layer="pthreads")


def _join(holder: object) -> None:
    global _usual_limits
    with _gate:
        _holders.add(holder)
        if _usual_limits is None:
            _usual_limits = _libraries().limit()  # recorded before anything changes
            _libraries().limit(limits=1)
            # threadpoolctl lets no other thread set a limit until this one has left a `with`.
            with _libraries().limit():
                pass


def _leave(holder: object) -> None:
    global _usual_limits
    with _gate:
        _holders.discard(holder)
        if not _holders and _usual_limits is not None:
            with _usual_limits:  # leaving restores them
                pass
            _usual_limits = None


def _wait_for_calls() -> None:
    try:
        for busy in _running.copy():
            with busy:
                pass
    except BaseException:  # Python forks whatever a hook raises
        _wait_for_calls()
        raise


def _forget_holders() -> None:
    _holders.clear()
    _leave(None)


if hasattr(os, "register_at_fork"):
    # The `before` hooks run from last to first, so the gate is shut before the wait.
    os.register_at_fork(before=_wait_for_calls)
    os.register_at_fork(
        before=_gate.acquire, after_in_parent=_gate.release, after_in_child=_gate.release
    )
    os.register_at_fork(after_in_child=_forget_holders)
