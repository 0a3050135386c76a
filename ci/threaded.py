"""Check that threads which call fastops at once each get their own results.

It is meant for a Python without the GIL, and needs nothing but fastops' own dependencies.
`--all` runs every op.
"""

import argparse
import inspect
import pickle
import sys
import sysconfig
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from smoke import LIKE_NUMPY, OTHER_KERNELS, describe

import fastops as fo
from fastops._core.registry import OPS
from fastops._samples import original

THREADS = 4


def together(work: Callable[[int], Any]) -> list[Any]:
    barrier = threading.Barrier(THREADS)

    def start(thread: int) -> Any:
        barrier.wait()
        return work(thread)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(start, range(THREADS)))


def bits_of(result: Any) -> Any:
    if isinstance(result, tuple | list):
        return [bits_of(item) for item in result]
    return result.tobytes() if isinstance(result, np.ndarray) else result


def check_op(name: str) -> None:
    """The threads make the op's first call, so they also race to plan it."""
    (args, kwargs), _ = describe(name)
    stored = pickle.dumps((args, kwargs))

    def call(_: int) -> Any:
        args, kwargs = pickle.loads(stored)
        if "generator" in inspect.signature(OPS[name].function).parameters:
            kwargs["generator"] = np.random.default_rng(0)
        return bits_of(OPS[name].function(*args, **kwargs))

    results = together(lambda thread: [call(thread) for _ in range(20)])
    assert "empty" in name or results == [[call(0)] * 20] * THREADS, name


def recycle_memory(thread: int) -> None:
    x = np.full(40_000, thread, np.float32)
    for step in range(20_000):
        assert (fo.add(x, float(step))[::1000] == thread + step).all()


def overflow_the_caches(thread: int) -> None:
    x = np.full((90, 90), thread, np.float32)
    for rows in range(1, 90):
        for cols in range(1, 90):
            for _ in range(2):
                assert fo.sum(x[:rows, :cols], 1)[-1] == thread * cols


def use_numpys_spelling(thread: int) -> None:
    x = np.full(100_000, thread, np.float64)
    want = np.exp(thread) + 2 * thread
    for _ in range(300):
        with fo.accelerate():
            plain = curve(x)
        for got in (plain, curve(fo.asarray(x)), fused(x)):
            assert np.allclose(got[::999], want, rtol=1e-14)


def curve(x: Any) -> Any:
    return np.exp(x) + 2 * x


fused = fo.fuse(curve)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true", help="run every op")
    everything = parser.parse_args().all
    names = (
        sorted({original(name) for name in OPS}) if everything else [*LIKE_NUMPY, *OTHER_KERNELS]
    )
    for name in names:
        check_op(name)
    for work in (recycle_memory, overflow_the_caches, use_numpys_spelling):
        together(work)
    has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
    assert not (has_gil and sysconfig.get_config_var("Py_GIL_DISABLED")), "an import took the GIL"
    print(f"{len(names)} ops on {THREADS} threads, {'with' if has_gil else 'without'} a GIL")


if __name__ == "__main__":
    main()
