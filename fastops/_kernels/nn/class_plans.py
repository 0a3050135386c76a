"""Planning a loss over classes, for any layout of its operands."""

import math
from collections.abc import Callable
from typing import NamedTuple

from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div, round_up
from fastops._kernels.common import axes
from fastops._kernels.common.axes import Axis
from fastops._kernels.nn.class_loops import (
    MOST_RESULTS,
    OPERANDS,
    SCORES,
    WEIGHT,
    Arguments,
    Operand,
    Outcome,
    Plan,
    Recipe,
    Samples,
    Spacing,
    TotalArguments,
    TotalPlan,
    block_task,
    total_task,
)
from fastops._plan import grid
from fastops._plan.refs import Ref, new
from fastops._plan.steps import Host
from fastops._plan.strides import dense_strides
from fastops._runtime.threads import get_num_threads

FEW_CLASSES = 48  # with fewer, vectors run across samples even if those are not contiguous
FEW_SAMPLES = 8
BLOCK = 16384  # elements
LONG_BLOCK = 1 << 19  # elements. A shorter one stays in the cache from one pass to the next
_PIECE = 1 << 15  # elements, at least
_ENOUGH_BLOCKS, _CUT_BLOCKS = 32, 256  # fewer than the first are cut into up to the second
_BUSY = 0.8  # the share of the threads' time that whole blocks must fill
_SAMPLE_COST = 8  # in elements
_MOST_BLOCKS = 1024
_WIDEST = 32  # lanes


class Loss(NamedTuple):
    formula: Callable[[Samples], Outcome]
    passes: int  # over all the classes
    one_sample_at_a_time: bool = False


class Settings(NamedTuple):
    reduction: str
    spared: int | None = None  # the one target that need not be a class
    real: float = 0.0  # for the formula


def plan_loss(
    result: Ref,
    name: str,
    loss: Loss,
    scores: Ref,
    target: Ref,
    weight: Ref | None,
    settings: Settings,
) -> None:
    """The classes are axis 1 of the scores, or the only one. The target may lack that axis."""
    shape, dtype, reduces = scores.shape or (1,), result.dtype, settings.reduction != "none"
    class_axis = min(len(shape) - 1, 1)
    classes, kept = shape[class_axis], shape[:class_axis] + shape[class_axis + 1 :]

    def split(x: Ref) -> tuple[int, tuple[int, ...]]:
        """The step between classes, and those between samples."""
        strides = x.strides
        if len(strides) < len(shape):
            return 0, strides or (0,) * len(kept)
        return strides[class_axis], strides[:class_axis] + strides[class_axis + 1 :]

    nowhere = (0,) * len(kept)
    steps = [
        split(scores),
        split(target),
        (0 if weight is None else weight.strides[0], nowhere),
        (0, nowhere if reduces else dense_strides(kept, dtype.itemsize)),
    ]
    class_steps, sample_steps = [x[0] for x in steps], [x[1] for x in steps]
    walk = axes.merged(
        (Axis(extent, tuple(x[k] for x in sample_steps)) for k, extent in enumerate(kept)), OPERANDS
    )
    walk.insert(0, line := walk.pop(axes.first_long(walk, FEW_SAMPLES)))
    along = loss.one_sample_at_a_time or (
        loss.passes > 0
        and classes >= FEW_CLASSES
        and (line.extent < FEW_SAMPLES or abs(class_steps[0]) <= abs(line.steps[0]))
    )
    arrays = scores, target, weight, None if reduces else result
    lane_steps, extent = (class_steps, classes) if along else (line.steps, line.extent)
    operands = [
        None if x is None else Operand(x.dtype, _spacing(step, x.dtype, extent))
        for x, step in zip(arrays, lane_steps, strict=True)
    ]
    if not along and weight is not None:
        operands[WEIGHT] = Operand(weight.dtype, Spacing.SAME)
    if not loss.passes:  # one kernel then serves any layout of the scores
        operands[SCORES] = Operand(scores.dtype, Spacing.STRIDED)
    narrow = classes < 2**31 and dtype != dt.FLOAT64
    recipe = Recipe(loss.formula, tuple(operands), dtype, along, dt.INT32 if narrow else dt.INT64)

    count, work = math.prod(kept), _SAMPLE_COST + classes * bool(loss.passes)
    per_block = max(BLOCK // work, ceil_div(count, _MOST_BLOCKS), 1)
    per_block += 0 if along else -per_block % _WIDEST
    blocks = max(ceil_div(count, per_block), 1)
    piece_length = _piece_length(classes, min(per_block, count), blocks) if loss.passes else classes
    pieces = ceil_div(classes, piece_length) if piece_length < classes else 1
    plan = Plan(
        samples=count,
        per_block=per_block,
        classes=classes,
        pieces=pieces,
        piece_length=piece_length,
        class_steps=class_steps,
        line=line.extent,
        sample_steps=line.steps,
        sample_axes=axes.table(walk),
    )
    totals = new([2 * blocks], dt.FLOAT64) if reduces else None
    shares = pieces > 1 and blocks < _BUSY * round_up(blocks, get_num_threads())
    recipe = recipe._replace(is_cut=pieces > 1, shares_pieces=shares)
    partials = new([loss.passes, MOST_RESULTS, pieces, count], dt.FLOAT64) if shares else None
    arguments = Arguments(
        arrays, totals, partials, integer_setting=settings.spared or 0, real_setting=settings.real
    )
    nanoseconds = 0.4 * count * work
    if shares:
        for number in range(loss.passes):
            task = block_task(recipe._replace(only_pass=number))
            grid.Grid(task.address, blocks * pieces, nanoseconds / loss.passes, plan).launch(
                arguments
            )
        nanoseconds = count * pieces
    refusal = Host(_refuse_stray, name, target, classes, settings.spared)
    grid.Grid(block_task(recipe).address, blocks, nanoseconds, plan).launch(arguments, refusal)
    if reduces:
        total = TotalPlan(blocks=blocks, averages=settings.reduction == "mean")
        adding = grid.Grid(total_task(dtype).address, 1, blocks, total)
        adding.launch(TotalArguments(totals=totals, result=result))


def _piece_length(classes: int, samples: int, blocks: int) -> int:
    """For `blocks` of so many samples. Results depend on it, so it does not depend on threads."""
    if blocks >= _ENOUGH_BLOCKS or classes * samples < LONG_BLOCK:
        return classes
    pieces = min(_CUT_BLOCKS // blocks, classes * samples // _PIECE)
    return round_up(ceil_div(classes, pieces), _WIDEST)


def _refuse_stray(name: str, target: ndarray, classes: int, spared: int | None) -> None:
    stray = target[((target < 0) | (target >= classes)) & (target != spared)][0]
    raise IndexError(f"{name}: target {stray} is out of range for {classes} classes")


def _spacing(step: int, dtype: DType, extent: int) -> Spacing:
    if extent <= 1:
        return Spacing.DENSE
    return {0: Spacing.SAME, dtype.itemsize: Spacing.DENSE}.get(step, Spacing.STRIDED)
