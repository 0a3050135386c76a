"""Time libraries in turns, each in a process of its own.

An idle thread pool spins, and takes cores from the next library. So a process runs only while it
has a request, and is stopped in between.
"""

import multiprocessing
import os
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, Self

import fastops as fo
from fastops._cli.bench import median_seconds

Call = Callable[[], Any]
ROUNDS = 3
_THREAD_COUNTS = "OMP", "OPENBLAS", "MKL", "NUMBA", "NUMEXPR"
_loaded: Any = None  # in a worker, the call to time


def _load(bind: Callable[..., Call | None], *arguments: Any) -> bool:
    global _loaded
    warnings.simplefilter("ignore")
    _loaded = bind(*arguments)
    if _loaded:
        _loaded(), _loaded()  # some fused code is compiled only when it recurs
    return _loaded is not None


def _result(convert: Callable[[Any], Any]) -> Any:
    return convert(_loaded())


def _seconds() -> float:
    return median_seconds(_loaded)


class Workers:
    """A process for each library that is named, started on first use."""

    def __init__(self) -> None:
        self._processes: dict[str, tuple[ProcessPoolExecutor, int]] = {}

    def __enter__(self) -> Self:
        os.environ |= {f"{x}_NUM_THREADS": str(fo.get_num_threads()) for x in _THREAD_COUNTS}
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # leave no stopped process behind
        return self

    def __exit__(self, *_: object) -> None:
        for process in multiprocessing.active_children():
            process.kill()
        for pool, _pid in self._processes.values():
            pool.shutdown()

    def run(self, library: str, function: Callable[..., Any], *arguments: Any) -> Any:
        if library not in self._processes:
            pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            self._processes[library] = pool, pool.submit(os.getpid).result()
        pool, pid = self._processes[library]
        os.kill(pid, signal.SIGCONT)
        result = pool.submit(function, *arguments).result()
        os.kill(pid, signal.SIGSTOP)
        return result

    def load(self, library: str, bind: Callable[..., Call | None], *arguments: Any) -> bool:
        """Make `bind(*arguments)` the library's call, and warm it up. False if there is none."""
        return self.run(library, _load, bind, *arguments)

    def result(self, library: str, convert: Callable[[Any], Any]) -> Any:
        return self.run(library, _result, convert)

    def seconds(self, libraries: Sequence[str], rounds: int = ROUNDS) -> dict[str, float]:
        """The median call of each library's best round."""
        times = [{each: self.run(each, _seconds) for each in libraries} for _ in range(rounds)]
        return {each: min(turn[each] for turn in times) for each in libraries}
