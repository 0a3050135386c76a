"""Planning and running a loss over classes, for any layout of its operands."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div
from fastops._kernels.common import axes
from fastops._kernels.common.axes import Axis
from fastops._kernels.nn.class_loops import (
    OPERANDS,
    SCORES,
    WEIGHT,
    Operand,
    Outcome,
    Recipe,
    Samples,
    Spacing,
    block_task,
    total_task,
)
from fastops._plan import grid
from fastops._plan.strides import Layout, dense_strides

FEW_CLASSES = 48  # with fewer, vectors run across samples even if those are not contiguous
FEW_SAMPLES = 8
BLOCK = 16384  # elements
_SAMPLE_COST = 8  # in elements
_MOST_BLOCKS = 1024
_WIDEST = 32  # lanes


class Loss(NamedTuple):
    formula: Callable[[Samples], Outcome]
    reads_every_class: bool = True
    one_sample_at_a_time: bool = False


class Plan(NamedTuple):
    shape: tuple[int, ...]
    dtype: DType
    blocks: int
    samples: grid.Grid
    total: grid.Grid | None

    def run(self, scores: Any, target: Any, weight: Any, integer: int, real: float) -> Any:
        """The result, or None if a target is out of range."""
        if self.total is None:
            result = grid.empty(self.shape, self.dtype)
            bad = self.samples.run(scores, target, weight, result, None, integer, real)
        else:
            result, totals = np.empty((), self.dtype), np.empty(2 * self.blocks)
            bad = self.samples.run(scores, target, weight, None, totals, integer, real)
            self.total.run(totals, result)
        return None if bad else result


def make_plan(
    loss: Loss, scores: Layout, target: Layout, weight: Layout | None, dtype: DType, reduction: str
) -> Plan:
    """The classes are axis 1 of the scores, or the only one. The target may lack that axis."""
    shape = scores[1] or (1,)
    class_axis = min(len(shape) - 1, 1)
    classes, kept = shape[class_axis], shape[:class_axis] + shape[class_axis + 1 :]

    def split(layout: Layout) -> tuple[int, tuple[int, ...]]:
        """The step between classes, and those between samples."""
        strides = layout[2]
        if len(strides) < len(shape):
            return 0, strides or (0,) * len(kept)
        return strides[class_axis], strides[:class_axis] + strides[class_axis + 1 :]

    nowhere = (0,) * len(kept)
    steps = [
        split(scores),
        split(target),
        (weight[2][0] if weight else 0, nowhere),
        (0, dense_strides(kept, dtype.itemsize) if reduction == "none" else nowhere),
    ]
    class_steps, sample_steps = [x[0] for x in steps], [x[1] for x in steps]
    walk = axes.merged(
        (Axis(extent, tuple(x[k] for x in sample_steps)) for k, extent in enumerate(kept)), OPERANDS
    )
    walk.insert(0, line := walk.pop(axes.first_long(walk, FEW_SAMPLES)))
    along = loss.one_sample_at_a_time or (
        loss.reads_every_class
        and classes >= FEW_CLASSES
        and (line.extent < FEW_SAMPLES or abs(class_steps[0]) <= abs(line.steps[0]))
    )
    stored = scores[0], target[0], weight and weight[0], dtype if reduction == "none" else None
    operands = [
        None if x is None else Operand(x, _spacing(step, x, classes if along else line.extent))
        for x, step in zip(stored, class_steps if along else line.steps, strict=True)
    ]
    if not along and weight:
        operands[WEIGHT] = Operand(weight[0], Spacing.SAME)
    if not loss.reads_every_class:  # one kernel then serves any layout of the scores
        operands[SCORES] = Operand(scores[0], Spacing.STRIDED)
    narrow = classes < 2**31 and dtype != dt.FLOAT64
    task = block_task(
        Recipe(loss.formula, tuple(operands), dtype, along, dt.INT32 if narrow else dt.INT64)
    )

    count, work = math.prod(kept), _SAMPLE_COST + classes * loss.reads_every_class
    per_block = max(BLOCK // work, ceil_div(count, _MOST_BLOCKS), 1)
    per_block += 0 if along else -per_block % _WIDEST
    blocks = max(ceil_div(count, per_block), 1)
    words = [count, per_block, classes, *class_steps, *axes.table(walk)]
    samples = grid.Grid(task.address, blocks, 0.4 * count * work, words)
    if reduction == "none":
        return Plan(kept, dtype, blocks, samples, None)
    total = grid.Grid(total_task(dtype).address, 1, blocks, [blocks, reduction == "mean"])
    return Plan((), dtype, blocks, samples, total)


def _spacing(step: int, dtype: DType, extent: int) -> Spacing:
    if extent <= 1:
        return Spacing.DENSE
    return {0: Spacing.SAME, dtype.itemsize: Spacing.DENSE}.get(step, Spacing.STRIDED)
