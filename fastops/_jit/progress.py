"""Telling of a compile: in the log, and on a terminal if it takes long."""

import contextlib
import functools
import logging
import sys
import threading
import time
from collections.abc import Iterator

from fastops._jit.locking import afterwards

_PATIENCE = 2.0  # seconds


@contextlib.contextmanager
def reported(name: str) -> Iterator[None]:
    start, notice = time.perf_counter(), threading.Timer(_PATIENCE, _say, [name])
    notice.daemon = True
    with contextlib.suppress(AttributeError, ValueError, RuntimeError):  # no stream, or no thread
        if sys.stderr.isatty():
            notice.start()
    try:
        yield
    finally:
        notice.cancel()
    seconds, log = time.perf_counter() - start, logging.getLogger("fastops").info
    afterwards(functools.partial(log, "compiled %s in %.2f s", name, seconds))


def _say(name: str) -> None:
    print(f"fastops: compiling {name}; later runs will find it in the cache", file=sys.stderr)
