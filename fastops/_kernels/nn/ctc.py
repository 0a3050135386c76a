"""The forward recursion of connectionist temporal classification, a sample to a block.

After each frame, `labels[i]` is the log probability of the paths that end on label i, and
`blanks[i]` of those that end on the blank before it. Vectors run along i, in float64.
"""

import math
from typing import Annotated, NamedTuple

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import round_up
from fastops._plan import grid
from fastops._plan.refs import Ref, new
from fastops._plan.steps import Host
from fastops._simd.lang import target
from fastops._simd.lang.flow import Variable, steps, when
from fastops._simd.lang.lanes import Lanes, at_least, constant, where
from fastops._simd.lang.memory import Pointer, gather
from fastops._simd.lang.records import Address, Int
from fastops._simd.math.logarithm import logaddexp


class Options(NamedTuple):
    blank: Int
    zero_infinity: Int
    per_label: Int  # whether a loss is divided by its target's length


class _Plan(NamedTuple):
    options: Options
    classes: Int
    frame_bytes: Int
    sample_bytes: Int
    capacity: Int  # of each of a sample's three rows of scratch


class _Arguments(NamedTuple):
    losses: Annotated[Address, dt.FLOAT64]
    log_probs: Address
    targets: Annotated[Address, dt.INT64]
    spans: Annotated[Address, dt.INT64]
    scratch: Annotated[Address, dt.FLOAT64]


@grid.task
def _task(plan: _Plan, arguments: _Arguments, sample: Lanes, _: Lanes, dtype: DType) -> Lanes:
    width, options = target.vector_width(dt.FLOAT64), plan.options
    frames, length, start = (arguments.spans[3 * sample + k] for k in range(3))
    targets, strayed = arguments.targets + start, Variable(constant(0, dt.INT64))
    for at in steps(0, length):
        strayed.value |= ((targets[at] < 0) | (targets[at] >= plan.classes)).to(dt.INT64)

    loss = Variable(constant(math.inf, dt.FLOAT64))
    with when((strayed.value == 0) & (length <= frames)):
        # Each row has a spare vector in front, for its element -1.
        blanks, labels, row = (
            arguments.scratch + ((3 * sample + k) * plan.capacity + width) for k in range(3)
        )
        classes, last = Pointer(row.ir, dt.INT64), length & -width
        for at in steps(-width, last + 1, width):
            for each in (blanks, labels):
                (each + at).store(constant(-math.inf, dt.FLOAT64, width))
            (classes + at).store(options.blank.spread(width))
        for at in steps(0, length):
            classes[at] = targets[at]
        blanks[0] = constant(0, dt.FLOAT64)

        for frame in steps(0, frames):
            offset = frame * plan.frame_bytes + sample * plan.sample_bytes
            scores = Pointer.at(arguments.log_probs + offset, dtype)
            blank_score = scores[options.blank].to(dt.FLOAT64)
            for back in steps(0, last + 1, width):  # downwards, so that it can work in place
                at = last - back
                blank, own = (blanks + at).load(width), (classes + at).load(width)
                either = logaddexp(blank, (labels + (at - 1)).load(width))
                # A repeated label can only be entered from the blank between the two.
                entering = where(own == (classes + (at - 1)).load(width), blank, either)
                label = logaddexp((labels + at).load(width), entering)
                (labels + at).store(label + gather(scores, own).to(dt.FLOAT64))
                (blanks + at).store(either + blank_score)
        loss.value = 0 - logaddexp(blanks[length], labels[length - 1])

    kept = where((options.zero_infinity != 0) & (loss.value == math.inf), 0, loss.value)
    divisor = where(options.per_label != 0, at_least(length, 1), 1)
    arguments.losses[sample] = kept / divisor.to(dt.FLOAT64)
    return strayed.value


def align(
    losses: Ref, log_probs: Ref, targets: Ref, spans: Ref, options: Options, if_outside: Host
) -> None:
    """A step's plan function. `if_outside` is called if a label is no class.

    `log_probs` is (frames, samples, classes), with adjacent classes. `spans` has a checked row for
    each sample: its frames, its labels, and where those start in the contiguous `targets`.
    """
    (frames, samples, classes), width = log_probs.shape, target.vector_width(dt.FLOAT64)
    longest = min(targets.shape[-1], frames)
    capacity = round_up(longest + 1, width) + width
    plan = _Plan(options, classes, log_probs.strides[0], log_probs.strides[1], capacity)
    nanoseconds = frames * (30 * samples + 4 * min(targets.size, samples * longest))
    scratch = new((samples, 3, capacity), dt.FLOAT64)
    blocks = grid.Grid(_task(log_probs.dtype).address, samples, nanoseconds, plan)
    blocks.launch(_Arguments(losses, log_probs, targets, spans, scratch), if_outside)
