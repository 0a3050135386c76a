"""threadpoolctl sees and limits our threads."""

import pytest
import threadpoolctl
from support import run_python

import fastops as fo
from fastops._kernels.solvers import blas_hold
from fastops._runtime import cpus

pytestmark = pytest.mark.usefixtures("three_threads")


def test_it_lists_us_once():
    (ours,) = (x for x in threadpoolctl.threadpool_info() if x["user_api"] == "fastops")
    assert (ours["num_threads"], ours["version"]) == (3, fo.__version__)


@pytest.mark.parametrize(
    ("arguments", "count"),
    [
        ((1,), 1),
        ((2, "fastops"), 2),
        (({"fastops": 2},), 2),
        ((1, "blas"), 3),
        ((0, "fastops"), cpus.default_thread_count()),
    ],
)
def test_a_limit_holds_for_its_block(arguments, count):
    with threadpoolctl.threadpool_limits(*arguments):
        assert fo.get_num_threads() == count
    assert fo.get_num_threads() == 3


def test_our_hold_on_blas_leaves_us_alone():
    assert blas_hold.on_one_thread(fo.get_num_threads) == 3


@pytest.mark.parametrize("first", ["", "import numba, threadpoolctl as t; t.threadpool_info()"])
def test_a_limited_call_starts_no_thread_in_either_import_order(first):
    script = f"""
{first}
import fastops as fo, numpy as np, threadpoolctl
from fastops._runtime.threads import settings

fo.set_num_threads(2)
is_threaded = lambda: bool(settings["run_on_pool"][0] or settings["run_on_tbb"][0])
with threadpoolctl.threadpool_limits(1):
    fo.exp(np.ones(1 << 20))
    print(is_threaded())
fo.exp(np.ones(1 << 20))
print(is_threaded())
"""
    assert run_python(script).split() == ["False", "True"]
