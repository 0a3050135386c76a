"""The driver of long calls: a `prange` loop on Numba's TBB layer. Importing this imports Numba."""

import numba
import numpy as np

from fastops._jit import internals  # noqa: F401 - for the types of our intrinsics
from fastops._jit.pointers import c_function
from fastops._runtime import scheduler

# The C functions behind numba.get_num_threads and set_num_threads, which cannot be cached.
_get_pool_size, _set_pool_size = c_function("get_num_threads"), c_function("set_num_threads", None)


@numba.njit(parallel=True, nogil=True, error_model="numpy", boundscheck=False)
def _run_all_shares(address: int, cursors: int, workers: int) -> None:
    for worker in numba.prange(workers):
        scheduler.run_share(address, cursors, np.intp(worker))


def run_on_tbb(address: int, _: int, __: int) -> int:
    workers = scheduler.work_at(address).workers
    cursors = scheduler.cursors_on_stack()
    scheduler.prepare(address, cursors)
    hosts_size = np.int32(_get_pool_size())
    _set_pool_size(workers)  # for this thread only; wakes no more threads than there are workers
    _run_all_shares(address, cursors, workers)
    _set_pool_size(hosts_size)
    return 0
