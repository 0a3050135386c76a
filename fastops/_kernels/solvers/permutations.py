"""The order of rows that LU's pivots stand for."""

from typing import Annotated, NamedTuple

from numpy import ndarray

from fastops._core.dtypes import INT32, INT64
from fastops._core.intmath import ceil_div
from fastops._kernels.copy.strided import contiguous
from fastops._plan import grid
from fastops._plan.refs import Ref, new
from fastops._plan.steps import Host, step
from fastops._simd.lang.flow import Variable, steps
from fastops._simd.lang.lanes import Lanes, at_most, clamp, where
from fastops._simd.lang.records import Address, Int

_ROWS_PER_BLOCK = 4096


class _Plan(NamedTuple):
    batch: Int
    per_block: Int
    rows: Int
    swaps: Int
    backwards: Int


class _Arguments(NamedTuple):
    orders: Annotated[Address, INT64]
    pivots: Annotated[Address, INT32]


@grid.task
def _task(plan: _Plan, given: _Arguments, block: Lanes, worker: Lanes) -> Lanes:
    first, out_of_range = block * plan.per_block, Variable(block < 0)
    for matrix in steps(first, at_most(first + plan.per_block, plan.batch)):
        order = given.orders + matrix * plan.rows
        for row in steps(0, plan.rows):
            order[row] = row
        for done in steps(0, plan.swaps):
            row = where(plan.backwards != 0, plan.swaps - 1 - done, done)
            pivot = given.pivots[matrix * plan.swaps + row].to(INT64) - 1
            other = clamp(pivot, 0, plan.rows - 1)
            out_of_range.value |= other != pivot
            order[row], order[other] = order[other], order[row]
    return out_of_range.value.to(INT64)


def row_orders(name: str, pivots: Ref, rows: int, inverse: bool) -> Ref:
    """Row i of LU is row `order[i]` of A; with `inverse`, the other way round."""

    def refuse(pivots: ndarray) -> None:
        for bad in pivots[(pivots < 1) | (pivots > rows)][:1]:
            raise ValueError(f"{name}: pivots must be from 1 to {rows}, got {bad}")

    def plan(orders: Ref, pivots: Ref) -> None:
        batch, each = orders.size // rows, ceil_div(_ROWS_PER_BLOCK, rows)
        sizes = _Plan(batch, each, rows, pivots.shape[-1], inverse)
        blocks = grid.Grid(_task().address, ceil_div(batch, each), 3 * orders.size, sizes)
        blocks.launch(_Arguments(orders, contiguous(pivots, INT32)), Host(refuse, pivots))

    return step(plan, new((*pivots.shape[:-1], rows), INT64), pivots)
