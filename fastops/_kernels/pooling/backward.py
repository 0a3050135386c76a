"""The gradient of a max pool: each output's gradient is added where its maximum was.

Unpooling is the same, but stores in place of adding.
"""

from typing import Annotated, NamedTuple

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div
from fastops._plan import grid
from fastops._plan.refs import Ref
from fastops._plan.steps import Host
from fastops._simd.lang import target
from fastops._simd.lang.flow import Variable, steps, when
from fastops._simd.lang.lanes import Lanes, at_most, constant
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Address, Int

_BLOCK = 1 << 14  # elements


class _Plan(NamedTuple):
    planes: Int
    per_block: Int
    size: Int  # of a plane of sums
    outputs: Int  # of a plane of gradients


class _Arguments(NamedTuple):
    sums: Address
    gradients: Address
    indices: Annotated[Address, dt.INT64]


@grid.task
def _task(
    plan: _Plan, arguments: _Arguments, block: Lanes, _: Lanes, dtype: DType, adds: bool
) -> Lanes:
    total, size, first = dt.compute_dtype(dtype), plan.size, block * plan.per_block
    width = target.register_bytes() // total.itemsize
    strayed = Variable(constant(0, dt.INT64))
    for plane in steps(first, at_most(first + plan.per_block, plan.planes)):
        sums = Pointer.at(arguments.sums, total) + plane * size
        gradients = Pointer.at(arguments.gradients, dtype) + plane * plan.outputs
        indices = arguments.indices + plane * plan.outputs
        for at in steps(0, size, width):
            (sums + at).store_some(size - at, constant(0, total, width))
        for at in steps(0, plan.outputs):
            index = indices[at]
            inside = index.view(dt.UINT64) < size.view(dt.UINT64)
            strayed.value |= (~inside).to(dt.INT64)
            with when(inside, likely=True):
                sums[index] = sums[index] + gradients[at] if adds else gradients[at]
    return strayed.value


def route_gradients(
    sums: Ref, gradients: Ref, indices: Ref, size: int, if_outside: Host, adds: bool = True
) -> None:
    """Fill `sums`, in planes of `size`. `if_outside` is called if any index is outside its plane.

    All are contiguous, and `sums` has the dtype that the gradients compute in.
    """
    planes = sums.size // size
    outputs = gradients.size // planes
    per_block = max(_BLOCK // (size + outputs), 1)
    plan = _Plan(planes=planes, per_block=per_block, size=size, outputs=outputs)
    task, nanoseconds = _task(gradients.dtype, adds).address, planes * (0.1 * size + outputs)
    arguments = _Arguments(sums=sums, gradients=gradients, indices=indices)
    grid.Grid(task, ceil_div(planes, per_block), nanoseconds, plan).launch(arguments, if_outside)
