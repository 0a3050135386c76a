"""The hold on BLAS's threads, beside other threads, forks and Ctrl-C."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import random, run_python
from threadpoolctl import threadpool_info

import fastops as fo
from fastops._kernels.solvers import blas_hold

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")

PRELUDE = """
import os, threading, warnings
import numpy as np
import fastops as fo
from fastops._kernels.solvers import blas_hold

warnings.simplefilter("ignore", DeprecationWarning)  # of a fork beside threads

def limits():
    return {library["num_threads"] for library in blas_hold._libraries().info()}

def start(hold, then=lambda: None):
    inside, may_leave = threading.Event(), threading.Event()
    stay = lambda: (inside.set(), may_leave.wait(), then())
    (thread := threading.Thread(target=hold, args=(stay,), daemon=True)).start()
    inside.wait()
    return lambda: (may_leave.set(), thread.join())

def in_child(check):
    return os.waitpid(os.fork() or os._exit(not check()), 0)[1] == 0

usual, held = limits(), {1 for _ in limits()}
"""


def all_limits():
    return {library["filepath"]: library["num_threads"] for library in threadpool_info()}


def test_concurrent_calls_leave_the_limits_as_they_were():
    a = random("f4", 40, 16, 24, 24)
    fo.linalg.eigh(a[0])
    before = all_limits()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fo.linalg.eigh, a))
    assert all_limits() == before


def test_the_last_thread_to_leave_restores_the_limit():
    script = """
def overlap():
    finish = blas_hold.on_one_thread(start, blas_hold.on_one_thread)
    print(limits() == held)
    finish()
    print(limits() == usual)

overlap()
threading.Thread(target=overlap).start()
"""
    assert run_python(PRELUDE + script).split() == ["True"] * 4


@needs_fork
def test_a_child_gets_the_usual_limit():
    script = """
finish = start(blas_hold.on_one_thread)
print(in_child(lambda: limits() == usual), limits() == held)
print(in_child(lambda: blas_hold.on_one_thread(limits) == held and limits() == usual))
finish()
print(limits() == usual)
"""
    assert run_python(PRELUDE + script).split() == ["True"] * 4


@needs_fork
def test_a_fork_waits_for_other_threads_calls_but_not_its_own():
    script = """
done = []
finish = start(blas_hold.between_forks, lambda: done.append(True))
threading.Timer(0.2, finish).start()
print(in_child(lambda: done), blas_hold.between_forks(in_child, lambda: True))
"""
    assert run_python(PRELUDE + script).split() == ["True"] * 2


@needs_fork
def test_decompositions_are_right_beside_forks():
    script = """
sizes = (8, 40, 40), (60, 60), (260, 260)  # shared among our threads, small, and on BLAS's threads
stop = threading.Event()

def work(a, want):
    while not stop.is_set():
        if not np.allclose(fo.linalg.eigh(a)[0], want):
            print("wrong")

matrices = [np.random.default_rng(0).standard_normal(size) for size in sizes]
threads = [threading.Thread(target=work, args=(a, np.linalg.eigvalsh(a))) for a in matrices]
for thread in threads:
    thread.start()
print(all([in_child(lambda: limits() == usual) for _ in range(30)]))
stop.set()
"""
    assert run_python(PRELUDE + script) == "True"


def test_ctrl_c_at_any_call_leaves_the_limits_as_they_were():
    before, countdown = all_limits(), 0

    def interrupt(frame, event, _):
        nonlocal countdown
        if event in ("call", "c_return") and blas_hold.__file__ in (
            frame.f_code.co_filename,
            frame.f_back.f_code.co_filename,
        ):
            countdown -= 1
            if countdown == 0:
                raise KeyboardInterrupt

    blas_hold.on_one_thread(int)
    for steps in range(1, 1000):
        countdown = steps
        try:
            sys.setprofile(interrupt)
            blas_hold.on_one_thread(blas_hold.between_forks, int)
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.setprofile(None)
        assert all_limits() == before
    assert 10 < steps < 999
