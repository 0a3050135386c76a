"""Finding the cell of a grid of bins in which each point lies."""

import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div
from fastops._kernels.search.edges import by_any_edges
from fastops._kernels.search.histogram import SETTINGS, Settings
from fastops._plan import grid
from fastops._plan.refs import Ref
from fastops._simd.lang import target
from fastops._simd.lang.flow import Variable, steps
from fastops._simd.lang.lanes import Lanes, at_most, constant, lane_numbers, where
from fastops._simd.lang.memory import Pointer, gather
from fastops._simd.lang.records import Address, Int, Table

BLOCK = 2048  # points


class _Plan(NamedTuple):
    points: Int
    dims: Int
    point_step: Int
    dim_step: Int
    bins: Table
    outside: Int


class _Arguments(NamedTuple):
    points: Address
    settings: Annotated[Address, dt.FLOAT64]
    cells: Annotated[Address, dt.INT64]


@grid.task
def _locate(plan: _Plan, arguments: _Arguments, block: Lanes, worker: Lanes, dtype: DType) -> None:
    start, width = block * BLOCK, target.register_bytes() // 8
    stop, offset = at_most(start + BLOCK, plan.points), Variable(constant(0, dt.INT64))
    for at in steps(start, stop, width):
        (arguments.cells + at).store_some(stop - at, constant(0, dt.INT64, width))
    for dim in steps(0, plan.dims):
        words, bins = arguments.settings + offset.value, plan.bins[dim]
        settings = Settings([words[k] for k in range(SETTINGS)], words + SETTINGS)
        column = Pointer.at(arguments.points + dim * plan.dim_step, dtype)
        for at in steps(start, stop, width):
            rows = at_most(lane_numbers(dt.INT64, width) + at, stop - 1)
            found = by_any_edges(gather(column, rows * plan.point_step), settings, bins)
            cell = (arguments.cells + at).load_some(stop - at, width) * bins + found
            cell = where(found == bins, plan.outside, at_most(cell, plan.outside))
            (arguments.cells + at).store_some(stop - at, cell)
        offset.value += SETTINGS + bins + 1


def find_cells(cells: Ref, points: Ref, settings: Ref, bins: Sequence[int]) -> None:
    """A step's plan function. Cells are numbered in C order, and the next number stands for none.

    `points` has a row for each point, a whole number of elements apart. `settings` has the
    `edges.settings_for` of each dim in turn.
    """
    count, dims = points.shape
    point_step, dim_step = points.strides[0] // points.itemsize, points.strides[1]
    plan = _Plan(count, dims, point_step, dim_step, bins, outside=math.prod(bins))
    work = grid.Grid(_locate(points.dtype).address, ceil_div(count, BLOCK), points.size, plan)
    work.launch(_Arguments(points=points, settings=settings, cells=cells))
