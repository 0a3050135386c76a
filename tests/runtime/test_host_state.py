"""The host's signals, floating-point mode, stack size and home folder, each in its own process."""

import sys

import pytest
from support import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses signals, fork and pwd")
each_pool = pytest.mark.parametrize("layer", ["default", "workqueue"])

# `in_compile(action)` acts once, in the middle of the next compile.
IN_COMPILE = """
    import os, signal, tempfile, threading
    import numpy as np, fastops as fo
    from numba.core import event

    def in_compile(action):
        class Once(event.Listener):
            def on_start(self, _):
                event.unregister("numba:run_pass", self)
                action()
            def on_end(self, _):
                pass
        event.register("numba:run_pass", Once())

    def without_cache():
        global folder
        folder = tempfile.TemporaryDirectory()
        os.environ["FASTOPS_CACHE_DIR"] = folder.name

    x = np.linspace(0.1, 0.9, 100_000)
    fo.exp(x)
"""


@pytest.mark.parametrize(
    "call",
    [
        "fo.tan(x)",
        "fo.neg.ufunc(x)",
        "np.tan(x)",
        "np.tan(x[::2].astype('i4'))",  # in many buffers
        "np.hypot.accumulate(x)",
    ],
)
def test_what_handlers_raise_during_a_compile_reaches_the_caller(call):
    script = f"""
    import faulthandler, traceback
    ran = []
    def time_out(number, frame):
        ran.append(number)
        raise TimeoutError(traceback.format_stack())
    for number in (signal.SIGALRM, signal.SIGTERM):
        signal.signal(number, time_out)
    log = tempfile.TemporaryFile()
    faulthandler.register(signal.SIGALRM, log, chain=True)
    fo.accelerate(), np.exp(x), without_cache()
    in_compile(lambda: [signal.raise_signal(n) for n in (signal.SIGTERM, signal.SIGALRM)])
    try:
        {call}
    except TimeoutError as error:
        assert "numba" not in str(error) and ran == [signal.SIGTERM, signal.SIGALRM]
    assert ran and signal.getsignal(signal.SIGTERM) is time_out
    logged = log.tell()
    try:
        signal.raise_signal(signal.SIGALRM)
    except TimeoutError:
        print(log.tell() > logged, np.isfinite({call}).all())
    """
    assert run_python(IN_COMPILE + script) == "True True"


@pytest.mark.parametrize(
    "call",
    ["fo.interpolate(x.reshape(1, 1, 100, -1), (size, 5), mode='bilinear')", "fo.neg.ufunc(x)"],
)
def test_a_child_forked_during_a_compile_can_make_the_same_call(call):
    script = f"""
    call, compiling = lambda size: {call}, threading.Event()
    without_cache(), in_compile(compiling.set)
    thread = threading.Thread(target=call, args=(4,))
    thread.start(), compiling.wait()
    if os.fork() == 0:
        signal.alarm(120)
        call(6)
        os._exit(0)
    print(os.wait()[1])
    thread.join()
    """
    assert run_python(IN_COMPILE + script) == "0"


@each_pool
def test_every_thread_computes_in_the_callers_mode(layer):
    script = """
        import numpy as np, torch, fastops as fo
        arrays = [np.full(size, 1e-39, "f4") for size in (200_000, 8_000_000)]
        for flush in (True, False, True, False):
            flush &= torch.set_flush_denormal(flush)
            for x in arrays:
                for _ in range(40_000_000 // x.size):
                    assert np.count_nonzero(fo.sqrt(x).view("i4")) == (0 if flush else x.size)
        print("same")
    """
    assert run_python(script, NUMBA_THREADING_LAYER=layer, FASTOPS_NUM_THREADS=2) == "same"


@each_pool
def test_a_small_stack_size_holds_for_the_hosts_threads_only(layer):
    script = """
        import threading, numpy as np, fastops as fo
        threading.stack_size(64 << 10)
        x, batch = np.ones((200, 200), "f4"), np.tile(np.diag(np.arange(150.0)), (8, 1, 1))
        for _ in range(500):
            assert fo.matmul(x, x)[0, 0] == 200 and fo.add(x, x.T)[0, 0] == 2
        assert fo.linalg.svd(batch).S.max() == 149
        print(threading.stack_size())
    """
    assert run_python(script, NUMBA_THREADING_LAYER=layer, FASTOPS_NUM_THREADS=2) == str(64 << 10)


def test_without_a_home_folder(tmp_path):
    script = f"""
        import os, pwd
        os.chdir({str(tmp_path)!r})
        for name in ("HOME", "XDG_CACHE_HOME", "FASTOPS_CACHE_DIR"):
            os.environ.pop(name, None)
        pwd.getpwuid = {{}}.__getitem__
        import fastops as fo
        from fastops._cli import info
        print(fo.add([1, 2], 1), info._cache_summary())
    """
    assert run_python(script).startswith("[2 3] none, since there is no home folder")
    assert not list(tmp_path.iterdir())
