"""Interrupts, exhausted memory and long use do no harm. Each test starts its own process."""

import sys
import textwrap

import pytest
from support import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc, signals and rlimits")

# A call of each kind of kernel and front end on n by n ones, and the sum of its result.
CALLS = """
import os, signal
import numpy as np
import fastops as fo

fused = fo.fuse(lambda x: fo.sum(x * 2 + 1, 1))

def calls(n):
    x, zeros = np.ones((n, n), np.float32), np.zeros(n, np.int64)
    image, wrapped = x[None, None], fo.asarray(x)
    return {
        "add": (lambda: fo.add(x, x.T), 2 * n * n),
        "sum": (lambda: fo.sum(x, 0), n * n),
        "cumsum": (lambda: fo.cumsum(x, 1), n * n * (n + 1) / 2),
        "softmax": (lambda: fo.softmax(x, 1), n),
        "sort": (lambda: fo.sort(x.ravel()).values, n * n),
        "index_select": (lambda: fo.index_select(x, 0, zeros), n * n),
        "cat": (lambda: fo.cat([x, x]), 2 * n * n),
        "mm": (lambda: fo.mm(x[:, :64], x[:64]), n * n * min(n, 64)),
        "conv2d": (lambda: fo.conv2d(image, image[..., :2, :2]), 4 * (n - 1) ** 2),
        "fuse": (lambda: fused(x), 3 * n * n),
        "Array": (lambda: wrapped + wrapped, 2 * n * n),
    }

def check(name, call, total):
    assert np.asarray(call()).sum(dtype=np.float64) == total, name

def check_numpy_is_left_alone():
    assert np._core.multiarray.get_handler_name() == "default_allocator"
    assert np.geterr() == dict(divide="warn", over="warn", under="ignore", invalid="warn")
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler

def memory(field):
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) << 10 for line in status if line.startswith(field))

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts without it
"""


def with_calls(script, **environment):
    return run_python(CALLS + textwrap.dedent(script), FASTOPS_NUM_THREADS=2, **environment)


@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_ctrl_c_during_long_calls(layer):
    """A timer raises KeyboardInterrupt as SIGINT does, at moments spread over each call."""
    script = """
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for name, (call, total) in calls(1024).items():
            check(name, call, total)
            for delay in np.geomspace(1e-5, 1e-2, 25):
                try:
                    signal.setitimer(signal.ITIMER_REAL, delay)
                    while signal.getitimer(signal.ITIMER_REAL)[0]:
                        call()
                    for _ in range(1000):  # time for the signal to arrive
                        call()
                except KeyboardInterrupt:
                    check(name, call, total)
                    check_numpy_is_left_alone()
                else:
                    raise AssertionError(f"{name} lost the interrupt")
        print("usable")
    """
    assert with_calls(script, NUMBA_THREADING_LAYER=layer) == "usable"


def test_ctrl_c_in_each_stage_of_a_compile():
    script = """
        import tempfile
        from numba.core import event

        class Interrupter(event.Listener):
            def __init__(self, after):
                self.left = after
            def on_start(self, _):
                self.left -= 1
                if self.left == 0:
                    signal.raise_signal(signal.SIGINT)
            def on_end(self, _):
                pass

        x = np.arange(1.0, 68)
        large = np.full(1 << 20, 3.0)
        fo.add(x, x), fo.sum(x)
        cases = [
            ("numba:run_pass", 1, lambda: fo.neg(x), -x),
            ("numba:run_pass", 20, lambda: fo.amax(x), 67),
            ("numba:llvm_lock", 1, lambda: fo.square(x), x * x),
            ("numba:llvm_lock", 50, lambda: fo.cumsum(x, 0), x.cumsum()),
            ("numba:run_pass", 5, lambda f=fo.fuse(lambda a: a * a - a): f(large), large * 2),
        ]
        with tempfile.TemporaryDirectory() as os.environ["FASTOPS_CACHE_DIR"]:
            for kind, after, call, want in cases:
                try:
                    with event.install_listener(kind, Interrupter(after)):
                        call()
                except KeyboardInterrupt:
                    print((call() == want).all())
                check_numpy_is_left_alone()
    """
    assert with_calls(script).split() == ["True"] * 5


@pytest.mark.parametrize("recycled", [0, 256])
def test_memory_errors_under_a_cap(recycled):
    """The cap rises in steps, so that the result fails first and then each later allocation."""
    script = """
        import resource
        unlimited = resource.getrlimit(resource.RLIMIT_AS)
        for name, pair in calls(1024).items():  # so that the compiler and the threads have memory
            check(name, *pair)
        refused = set()
        for name, (call, total) in calls(4096).items():
            call()
            held = [call() for _ in range(4)]  # leaves the recycler no block of this size
            for megabytes in (8, 40, 72, 136, 200, 264):
                cap = memory("VmSize") + (megabytes << 20)
                resource.setrlimit(resource.RLIMIT_AS, (cap, unlimited[1]))
                try:
                    check(name, call, total)
                    break
                except MemoryError:
                    refused.add(name)
                    check("add", *calls(64)["add"])
                    check_numpy_is_left_alone()
                finally:
                    resource.setrlimit(resource.RLIMIT_AS, unlimited)
            check(name, call, total)
            del held
        print(*refused)
    """
    refused = with_calls(script, FASTOPS_RECYCLE_MB=recycled).split()
    assert {"add", "sort"} <= set(refused)
    assert "cat" in refused or recycled  # the recycler makes room by freeing what it kept


def test_a_million_small_calls_leak_nothing():
    script = """
        import contextlib, gc, sys
        x, out, scalar = np.ones(8, np.float32), np.empty(8, np.float32), 2.5
        swapped, large = x.astype(">f4"), np.ones(1 << 15, np.float32)

        def refused():
            with contextlib.suppress(ValueError):
                fo.add(x, x[1:])

        quick = [lambda: fo.add(x, x), lambda: fo.mul(x, scalar, out=out), lambda: fo.neg_(out)]
        others = [call for call, _ in calls(8).values()]
        others += [lambda: fo.add(swapped, x), lambda: fo.add(large, large), refused]

        def run(rounds):
            for call in quick * 12 + others:
                for _ in range(rounds):
                    call()

        def census():
            gc.collect()
            watched = x, out, scalar, swapped, large, x.dtype, np.ndarray, fo.Array, fo.add, fused
            shared = None, True, False, NotImplemented, ()
            counts = [[sys.getrefcount(each) for each in group] for group in (watched, shared)]
            return *counts, sys.getallocatedblocks(), memory("VmRSS")

        run(20_000), census()  # enough for Array and fuse to compile what they will
        before = census()
        run(20_000)  # of 50 calls
        after = census()
        # One leak in each call of any kind would be 20,000 references, or blocks of memory.
        assert after[0] == before[0], (before, after)
        assert np.abs(np.subtract(after[1], before[1])).max() < 200, (before, after)
        assert after[2] - before[2] < 200 and after[3] - before[3] < 1 << 19, (before, after)
        print("steady")
    """
    assert with_calls(script) == "steady"
