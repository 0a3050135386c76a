"""Rows of zeros with a single one."""

import functools

from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.intmath import ceil_div
from fastops._kernels.common.delivery import contiguous
from fastops._plan import grid
from fastops._plan.describing import describing
from fastops._simd.lang import target
from fastops._simd.lang.flow import steps, when
from fastops._simd.lang.kernel import compile_kernel
from fastops._simd.lang.lanes import Lanes, at_most, constant
from fastops._simd.lang.memory import Pointer

BLOCK = 4096  # elements of the result, which stay in the first cache until their ones are set


def _encode(work: Lanes, block: Lanes, _: Lanes) -> None:
    plan, arguments = grid.traced_plan_and_arguments(work)
    labels, result = (Pointer.at(arguments[k], dt.INT64) for k in range(2))
    classes, width = plan[1], target.register_bytes() // 8
    start = block * BLOCK
    stop = at_most(start + BLOCK, plan[0])
    for at in steps(start, stop, width):
        (result + at).store_some(stop - at, constant(0, dt.INT64, width))
    for row in steps(start // classes, (stop - 1) // classes + 1):
        hot = row * classes + labels[row]
        with when((hot >= start) & (hot < stop), likely=True):
            result[hot] = constant(1, dt.INT64)


@functools.cache
def _task() -> int:
    return compile_kernel(_encode).address


@functools.lru_cache(maxsize=1024)
def _grid(size: int, classes: int) -> grid.Grid:
    return grid.Grid(_task(), ceil_div(size, BLOCK), 0.4 * size, (size, classes))


def encode_one_hot(result: ndarray, labels: ndarray) -> None:
    """`result` is contiguous int64, with one more dim than the labels."""
    if result.size and not describing():
        _grid(result.size, result.shape[-1]).run(contiguous(labels, dt.INT64), result)
