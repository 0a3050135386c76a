"""fastops as a guest in other people's processes. Each test starts its own."""

import os
import textwrap

import pytest
from support import run_python

from fastops._runtime import cpus, threads

LAYERS = ["default", "tbb", "omp", "workqueue"]
each_layer = pytest.mark.parametrize("layer", LAYERS)
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")

WORK = """
import numba  # with which long calls go to its threads at once
import numpy as np
import fastops as fo

def work(seed=0):
    x = np.arange(4_000_001, dtype=np.float32) + seed
    long, short = fo.add(x, x[::-1]), fo.neg(x[:700_000])
    return bool((long == 4_000_000 + 2 * seed).all() and (short == -x[:700_000]).all())
"""


def with_work(script, layer="default", **environment):
    environment.setdefault("FASTOPS_NUM_THREADS", 2)
    return run_python(WORK + textwrap.dedent(script), NUMBA_THREADING_LAYER=layer, **environment)


def test_import_compiles_nothing_and_starts_no_thread(tmp_path):
    script = """
        import os, sys, threading, numba, numpy
        from numba.core import event
        count = lambda: len(os.listdir("/proc/self/task")) if sys.platform == "linux" else 0
        before = count(), threading.active_count()
        with event.install_recorder("numba:compile") as compiles:
            import fastops
        print(before == (count(), threading.active_count()), compiles.buffer)
        print({"torch", "scipy.special", "ml_dtypes", "fastops._ops.reduce"} & set(sys.modules))
    """
    assert run_python(script, FASTOPS_CACHE_DIR=tmp_path).split() == ["True", "[]", "set()"]
    assert not list(tmp_path.iterdir())


@each_layer
def test_eight_threads_at_once(layer):
    script = """
        from concurrent.futures import ThreadPoolExecutor
        print(all(ThreadPoolExecutor(8).map(work, range(64))))
    """
    assert with_work(script, layer) == "True"


SHORT_CALLS = """
    import time
    def short_calls(seed):
        x = np.full(40_000 + 9_000 * seed, seed, np.float32)
        for step in range(1, 1500):
            x = fo.add(x, 1)
            if step % 100 == 0:
                time.sleep(0.001 * (step % 7))  # the pool may or may not fall asleep
        return bool((x == seed + 1499).all())
"""


@pytest.mark.parametrize("count", [2, 7])
def test_short_calls_from_many_threads_share_the_pool(count):
    script = """
    from concurrent.futures import ThreadPoolExecutor
    print(all(ThreadPoolExecutor(4).map(short_calls, range(12))))
    """
    assert with_work(SHORT_CALLS + script, FASTOPS_NUM_THREADS=count) == "True"


def test_an_idle_pool_falls_asleep():
    script = """
    from fastops._runtime import pool
    assert short_calls(9)
    while pool._workers["mailbox"][1] != pool._ASLEEP:
        time.sleep(0.01)
    print(short_calls(9))
    """
    assert with_work(SHORT_CALLS + script) == "True"


def test_long_calls_need_no_pool_where_there_is_tbb():
    script = """
        from fastops._runtime import pool, threads
        x = np.ones(1 << 22)
        print(fo.add(x, x).min(), pool._workers["mailbox"].any() != threads._load_tbb())
    """
    assert with_work(script, NUMBA_NUM_THREADS=2) == "2.0 True"


def test_long_calls_move_to_tbb_once_they_repay_importing_numba():
    script = """
        import sys, time
        from fastops._runtime import threads
        x = np.ones(1 << 22)
        fo.add(x, x)
        print("numba" in sys.modules)
        for _ in range(300):
            time.sleep(0.002)  # so that the pool sleeps
            fo.add(x, x)
        print(bool(threads.settings["run_on_tbb"]) == threads._load_tbb())
    """
    run_python("x = np.ones(1 << 22); fo.add(x, x)")  # fills the cache
    assert run_python(script, NUMBA_NUM_THREADS=2).split() == ["False", "True"]


def test_calls_run_alone_if_no_thread_can_start():
    script = """
        from fastops._runtime import capi
        capi.start_thread = lambda *_: False
        print(work())
    """
    assert with_work(script, "workqueue") == "True"


def test_more_threads_than_cores_in_numbas_pool():
    script = "print(all(map(work, range(20))), fo.get_num_threads())"
    assert with_work(script, NUMBA_NUM_THREADS=16, FASTOPS_NUM_THREADS="") == "True 16"


@needs_fork
@each_layer
def test_fork_pool_after_threaded_work(layer):
    script = """
        import multiprocessing, numba
        assert work() and numba.get_num_threads()
        with multiprocessing.get_context("fork").Pool(3) as pool:
            print(all(pool.map(work, range(9))), work())
    """
    assert with_work(script, layer) == "True True"


@needs_fork
def test_fork_while_another_thread_compiles(tmp_path):
    script = """
        import os, threading, time
        compiling = threading.Thread(target=lambda: fo.sign(np.ones(3)))
        compiling.start()
        time.sleep(0.2)
        if os.fork() == 0:
            os._exit(0 if work() else 1)
        print(os.wait()[1])
    """
    assert with_work(script, FASTOPS_CACHE_DIR=tmp_path) == "0"


@needs_fork
@pytest.mark.parametrize("layer", ["default", "omp"])
def test_beside_torch(layer):
    script = """
        import os, torch
        torch.set_num_threads(1)
        assert torch.ones(10**6).exp().sum() > 0 and work()
        assert torch.get_num_threads() == 1
        torch.set_num_threads(2)
        assert torch.ones(10**6).exp().sum() > 0
        if os.fork() == 0:
            os._exit(0 if work() else 1)
        print(os.wait()[1])
    """
    assert with_work(script, layer) == "0"


def test_leaves_the_start_method_and_numbas_thread_count():
    script = """
        import multiprocessing, numba
        assert work()
        multiprocessing.set_start_method("spawn")
        numba.set_num_threads(1)
        print(work(), numba.get_num_threads())
    """
    assert with_work(script) == "True 1"


def test_uses_tbb_unless_another_layer_was_chosen():
    script = "from fastops._runtime import threads; print(threads.layer())"
    assert with_work(script, NUMBA_NUM_THREADS=2) == (
        "tbb" if threads._load_tbb() else "own threads"
    )
    assert with_work(script, "workqueue") == "own threads"


def test_calls_release_the_gil():
    script = """
        import sys, threading
        x = np.ones(1 << 22)
        fo.exp_(x[:9]), fo.exp_(x.copy())
        sys.setswitchinterval(1000)  # so that only a release lets the other thread in
        gate, ran = threading.Event(), []
        threading.Thread(target=lambda: gate.wait() and ran.append(True), daemon=True).start()
        gate.set()
        for _ in range(2000):
            if not ran:
                fo.exp_(x)
        print(ran)
    """
    assert with_work(script, FASTOPS_NUM_THREADS=1) == "[True]"


@each_layer
def test_calls_at_exit(layer):
    assert with_work("import atexit; atexit.register(lambda: print(work()))", layer) == "True"


def test_ctrl_c_during_a_compile_is_raised_and_harms_nothing(tmp_path):
    script = """
        import os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            while True:
                work()
        except KeyboardInterrupt:
            print(work())
    """
    assert with_work(script, FASTOPS_CACHE_DIR=tmp_path) == "True"


def test_every_op_loads_on_demand_and_without_ml_dtypes():
    script = """
        import sys
        names = [name for name in fo.__all__ if name != "bfloat16"]
        print(all(hasattr(fo, name) for name in names), "softmax" in dir(fo), hasattr(fo, "nil"))
        print(fo.special.expit is fo.sigmoid, "ml_dtypes" in sys.modules)
    """
    assert run_python(script).split() == ["True", "True", "False", "True", "False"]


def test_with_numbas_jit_disabled():
    assert with_work("print(work())", NUMBA_DISABLE_JIT=1) == "True"


@pytest.mark.parametrize(
    ("environment", "count"),
    [
        ({"FASTOPS_NUM_THREADS": 3, "NUMBA_NUM_THREADS": 4, "OMP_NUM_THREADS": 5}, 3),
        ({"NUMBA_NUM_THREADS": 4, "OMP_NUM_THREADS": 5}, 4),
        ({"FASTOPS_NUM_THREADS": "many", "OMP_NUM_THREADS": "5,2"}, 5),
    ],
)
def test_thread_count_follows_the_environment(environment, count):
    script = "print(fo.get_num_threads()); fo.set_num_threads(9); print(fo.get_num_threads())"
    assert run_python(script, **environment).split() == [str(count), "9"]


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no affinity")
def test_thread_count_follows_affinity():
    script = """
        import os
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        import fastops
        print(fastops.get_num_threads())
    """
    assert run_python(script) == "1"


@pytest.mark.parametrize(
    ("membership", "files", "quota"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, 2.5),
        ("0::/", {"cpu.max": "max 100000"}, float("inf")),
        (
            "3:cpu,cpuacct:/x",
            {"cpu,cpuacct/cpu.cfs_quota_us": "50", "cpu,cpuacct/cpu.cfs_period_us": "100"},
            0.5,
        ),
        *(
            (
                "3:cpuacct,cpu:/x",
                {f"{mount}/cpu.cfs_quota_us": "150", f"{mount}/cpu.cfs_period_us": "100"},
                1.5,
            )
            for mount in ("cpu,cpuacct/x", "cpu")
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, float("inf")),
    ],
)
def test_cgroup_quota(tmp_path, membership, files, quota):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpus.cgroup_quota(tmp_path) == quota
