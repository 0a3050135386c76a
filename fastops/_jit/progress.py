"""Telling of a compile: in the log, and on a terminal if it takes long."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator

_PATIENCE = 2.0  # seconds


@contextlib.contextmanager
def reported(name: str) -> Iterator[None]:
    import logging  # not before: it takes as long to import as a kernel to load

    start, notice = time.perf_counter(), threading.Timer(_PATIENCE, _say, [name])
    notice.daemon = True
    with contextlib.suppress(AttributeError, ValueError, RuntimeError):  # no stream, or no thread
        if sys.stderr.isatty():
            notice.start()
    try:
        yield
    finally:
        notice.cancel()
    logging.getLogger("fastops").info("compiled %s in %.2f s", name, time.perf_counter() - start)


def _say(name: str) -> None:
    print(f"fastops: compiling {name}; later runs will find it in the cache", file=sys.stderr)
