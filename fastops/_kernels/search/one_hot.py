"""Rows of zeros with a single one."""

from typing import Annotated, NamedTuple

from fastops._core import dtypes as dt
from fastops._core.intmath import ceil_div
from fastops._kernels.copy.strided import contiguous
from fastops._plan import grid
from fastops._plan.refs import Ref
from fastops._simd.lang import target
from fastops._simd.lang.flow import steps, when
from fastops._simd.lang.lanes import Lanes, at_most, constant
from fastops._simd.lang.records import Address, Int

BLOCK = 4096  # elements of the result, which stay in the first cache until their ones are set


class _Plan(NamedTuple):
    size: Int
    classes: Int


class _Arguments(NamedTuple):
    labels: Annotated[Address, dt.INT64]
    result: Annotated[Address, dt.INT64]


@grid.task
def _encode(plan: _Plan, arguments: _Arguments, block: Lanes, worker: Lanes) -> None:
    (size, classes), (labels, result) = plan, arguments
    start, width = block * BLOCK, target.register_bytes() // 8
    stop = at_most(start + BLOCK, size)
    for at in steps(start, stop, width):
        (result + at).store_some(stop - at, constant(0, dt.INT64, width))
    for row in steps(start // classes, (stop - 1) // classes + 1):
        hot = row * classes + labels[row]
        with when((hot >= start) & (hot < stop), likely=True):
            result[hot] = constant(1, dt.INT64)


def encode_one_hot(result: Ref, labels: Ref) -> None:
    """A step's plan function. `result` is contiguous int64, with one more dim than the labels."""
    plan = _Plan(size=result.size, classes=result.shape[-1])
    blocks = grid.Grid(_encode().address, ceil_div(result.size, BLOCK), 0.4 * result.size, plan)
    blocks.launch(_Arguments(labels=contiguous(labels, dt.INT64), result=result))
