"""Reducing runs of consecutive slices. Totals are float64, and each run belongs to one block."""

from typing import Annotated, NamedTuple

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div
from fastops._kernels.copy.strided import contiguous
from fastops._plan import grid
from fastops._plan.refs import Ref
from fastops._simd.lang import target
from fastops._simd.lang.flow import Variable, steps, when
from fastops._simd.lang.lanes import Lanes, at_most, constant, maximum, minimum, where
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Address, Float, Int

# How each reduction joins two values, and what it starts from.
FOLDS = {
    "sum": (Lanes.__add__, 0.0),
    "mean": (Lanes.__add__, 0.0),
    "prod": (Lanes.__mul__, 1.0),
    "max": (maximum, -np.inf),
    "min": (minimum, np.inf),
}
_ELEMENTS_PER_BLOCK = 32768  # on average


class _Plan(NamedTuple):
    segments: Int  # in a batch
    per_block: Int
    total: Int  # segments in all batches
    length: Int  # slices in a batch
    cols: Int  # elements in a slice
    initial: Float
    if_empty: Float


class _Arguments(NamedTuple):
    data: Address
    edges: Annotated[Address, dt.INT64]
    result: Address


def _along(data: Pointer, count: Lanes, initial: Lanes, reduce: str) -> Lanes:
    """The total of `count` neighbouring elements."""
    (join, neutral), width = FOLDS[reduce], target.register_bytes() // 8
    total, whole = Variable(initial), where(count < 2 * width, 0, count & -width)
    with when(whole > 0):
        parts, spilled = (
            Variable(constant(neutral, dt.FLOAT64, width)),
            Pointer.on_stack(dt.FLOAT64, width),
        )
        for at in steps(0, whole, width):
            parts.value = join(parts.value, (data + at).load(width).to(dt.FLOAT64))
        spilled.store(parts.value)
        for lane in range(width):
            total.value = join(total.value, spilled[lane])
    for at in steps(whole, count):
        total.value = join(total.value, (data + at).load().to(dt.FLOAT64))
    return total.value


@grid.task
def _reduce(
    plan: _Plan,
    arguments: _Arguments,
    block: Lanes,
    worker: Lanes,
    dtype: DType,
    reduce: str,
    is_narrow: bool,
) -> None:
    data, result = (Pointer.at(x, dtype) for x in (arguments.data, arguments.result))
    join, width, cols = FOLDS[reduce][0], target.register_bytes() // 4, plan.cols
    first = block * plan.per_block
    batch = Variable(first // plan.segments)

    def finished(total: Lanes, count: Lanes) -> Lanes:
        if reduce != "mean":
            return total
        means = total / count.to(dt.FLOAT64)
        return where(count > 0, means, plan.if_empty)

    for segment in steps(first, at_most(first + plan.per_block, plan.total)):
        batch.value += (segment == (batch.value + 1) * plan.segments).to(dt.INT64)
        edges = arguments.edges + (segment + batch.value)
        run, count = data + (batch.value * plan.length + edges[0]) * cols, edges[1] - edges[0]
        if is_narrow:
            (result + segment).store(finished(_along(run, count, plan.initial, reduce), count))
        else:
            for col in steps(0, cols, width):
                total = Variable(plan.initial.spread(width))
                for row in steps(0, count):
                    values = (run + (row * cols + col)).load_some(cols - col, width)
                    total.value = join(total.value, values.to(dt.FLOAT64))
                place = result + (segment * cols + col)
                place.store_some(cols - col, finished(total.value, count))


def reduce_segments(result: Ref, data: Ref, edges: Ref, reduce: str, initial: float | None) -> None:
    """A step's plan function. The last axis of `edges` is the one of `data` that they cut up.

    They are contiguous int64, and have been checked.
    """
    segments = edges.shape[-1] - 1
    total = edges.size // (segments + 1) * segments
    elements = data.size + result.size + 8 * total
    plan = _Plan(
        segments=segments,
        per_block=max(_ELEMENTS_PER_BLOCK * total // elements, 1),
        total=total,
        length=data.shape[edges.ndim - 1],
        cols=result.size // total,
        initial=FOLDS[reduce][1] if initial is None else initial,
        if_empty=np.nan if initial is None else initial,
    )
    task = _reduce(result.dtype, reduce, plan.cols == 1)
    blocks = grid.Grid(task.address, ceil_div(total, plan.per_block), 0.3 * elements, plan)
    blocks.launch(_Arguments(contiguous(data, result.dtype), edges, result))
