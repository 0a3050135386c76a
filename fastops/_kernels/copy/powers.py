"""Writing the successive powers of each element of a vector."""

from typing import NamedTuple

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div
from fastops._kernels.copy.strided import contiguous
from fastops._plan import grid
from fastops._plan.refs import Ref
from fastops._simd.lang.flow import Variable, map_lanes, steps
from fastops._simd.lang.lanes import Lanes, at_most
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Address, Int

_BLOCK = 8192  # elements


class _Plan(NamedTuple):
    rows: Int
    cols: Int
    rows_per_block: Int
    first_col: Int
    direction: Int


class _Arguments(NamedTuple):
    bases: Address
    result: Address


@grid.task
def _powers(plan: _Plan, arguments: _Arguments, block: Lanes, worker: Lanes, dtype: DType) -> None:
    bases, result = (Pointer.at(x, dtype) for x in arguments)
    wide, first = dt.INT64 if dtype == dt.INT64 else dt.FLOAT64, block * plan.rows_per_block
    for row in steps(first, at_most(first + plan.rows_per_block, plan.rows)):
        base = map_lanes(lambda part: part.to(wide), (bases + row).load())
        start, power = result + (row * plan.cols + plan.first_col), Variable(base)
        start.store(base.like(1))
        for exponent in steps(1, plan.cols):
            (start + exponent * plan.direction).store(power.value)
            power.value *= base


def write_powers(result: Ref, bases: Ref, increasing: bool) -> None:
    """A step's plan function: a contiguous row of powers from the 0th for each base."""
    rows, cols = result.shape
    order = (0, 1) if increasing else (cols - 1, -1)
    plan = _Plan(rows, cols, ceil_div(_BLOCK, cols), *order)
    count = ceil_div(rows, plan.rows_per_block)
    blocks = grid.Grid(_powers(result.dtype).address, count, result.size, plan)
    blocks.launch(_Arguments(contiguous(bases, result.dtype), result))
