"""The gradient of a max pool: each output's gradient is added where its maximum was."""

import functools

from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div
from fastops._plan import grid
from fastops._plan.describing import describing
from fastops._simd.lang import target
from fastops._simd.lang.flow import Variable, steps, when
from fastops._simd.lang.kernel import compile_kernel
from fastops._simd.lang.lanes import Lanes, at_most, constant
from fastops._simd.lang.memory import Pointer

_BLOCK = 1 << 14  # elements


@functools.cache
def _task(dtype: DType) -> int:
    total = dt.compute_dtype(dtype)
    width = target.register_bytes() // total.itemsize

    def task(work: Lanes, block: Lanes, worker: Lanes) -> Lanes:
        plan, arguments = grid.traced_plan_and_arguments(work)
        planes, per_block, size, outputs = (plan[k] for k in range(4))
        strayed = Variable(constant(0, dt.INT64))
        for plane in steps(block * per_block, at_most((block + 1) * per_block, planes)):
            sums = Pointer.at(arguments[0], total) + plane * size
            gradients = Pointer.at(arguments[1], dtype) + plane * outputs
            indices = Pointer.at(arguments[2], dt.INT64) + plane * outputs
            for at in steps(0, size, width):
                (sums + at).store_some(size - at, constant(0, total, width))
            for at in steps(0, outputs):
                index = indices[at]
                inside = index.view(dt.UINT64) < size.view(dt.UINT64)
                strayed.value |= (~inside).to(dt.INT64)
                with when(inside, likely=True):
                    sums[index] += gradients[at]
        return strayed.value

    return compile_kernel(task).address


@functools.lru_cache(maxsize=256)
def _grid(dtype: DType, planes: int, size: int, outputs: int) -> grid.Grid:
    per_block = max(_BLOCK // (size + outputs), 1)
    plan = planes, per_block, size, outputs
    return grid.Grid(
        _task(dtype), ceil_div(planes, per_block), planes * (0.1 * size + outputs), plan
    )


def route_gradients(sums: ndarray, gradients: ndarray, indices: ndarray, size: int) -> bool:
    """Fill `sums`, in planes of `size`, and say whether every index was inside its plane.

    All are contiguous, and `sums` has the dtype that the gradients compute in.
    """
    if describing() or not sums.size:
        return True
    planes = sums.size // size
    work = _grid(gradients.dtype, planes, size, gradients.size // planes)
    return not work.run(sums, gradients, indices)
