"""Joining windowed frames that overlap into one signal."""

import functools
import operator
from typing import NamedTuple

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div
from fastops._plan import grid
from fastops._plan.refs import Ref
from fastops._plan.steps import Host
from fastops._simd.lang import target
from fastops._simd.lang.convert import convert
from fastops._simd.lang.flow import Variable, leaves, select, steps
from fastops._simd.lang.lanes import Lanes, any_lane, at_least, at_most, constant, lane_numbers
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Address, Int
from fastops._simd.math.division import divide

BLOCK = 2048  # samples
LEAST_ENVELOPE = 1e-11  # as in torch


class _Plan(NamedTuple):
    frames: Int  # of one signal
    size: Int  # of a frame
    hop: Int
    skipped: Int
    length: Int
    blocks_each: Int


class _Arguments(NamedTuple):
    frames: Address
    window: Address
    result: Address


@grid.task
def _join(
    plan: _Plan, arguments: _Arguments, block: Lanes, worker: Lanes, dtype: DType, weights: DType
) -> Lanes:
    count, size, hop, skipped, length, blocks_each = plan
    signal, offset = block // blocks_each, block % blocks_each * BLOCK
    frames = Pointer.at(arguments.frames, dtype) + signal * count * size
    result = Pointer.at(arguments.result, dtype) + (signal * length + offset)
    window = Pointer.at(arguments.window, weights)
    width, samples = target.vector_width(dt.real_dtype(dtype)), at_most(length - offset, BLOCK)
    sums, envelope = (Pointer.on_stack(x, BLOCK + width) for x in (dtype, weights))
    zero = constant(0, dt.real_dtype(dtype), width)
    for at in steps(0, samples + width, width):
        (sums + at).store(zero)
        (envelope + at).store(zero)

    start = skipped + offset
    first, last = at_least(start - size + hop, 0) // hop, (start + samples - 1) // hop
    for frame in steps(first, at_most(last + 1, count)):
        lag = start - frame * hop  # of the block behind the frame
        stop = at_most(size - lag, samples)
        for at in steps(at_least(-lag, 0), stop, width):
            x = (frames + (frame * size + lag + at)).load_some(stop - at, width)
            weight = (window + (lag + at)).load_some(stop - at, width)
            for total, term in (sums + at, x * weight), (envelope + at, weight * weight):
                total.store_some(stop - at, total.load(width) + term)

    covered = at_most((count - 1) * hop + size - start, samples)
    vanishes = Variable(constant(False, dt.BOOL))
    for at in steps(0, samples, width):
        inside = lane_numbers(dt.INT32, width) < at_least(covered - at, 0).to(dt.INT32)
        divisor = select(inside, (envelope + at).load(width), convert(zero + 1, weights))
        squared = functools.reduce(operator.add, (x * x for x in leaves(divisor)))
        vanishes.value |= any_lane(squared < LEAST_ENVELOPE**2)
        (result + at).store_some(samples - at, divide((sums + at).load(width), divisor))
    return vanishes.value.to(dt.INT64)


def overlap_add(
    result: Ref, frames: Ref, window: Ref, hop: int, skipped: int, if_vanishing: Host
) -> None:
    """A step's plan function: the sum of the windowed frames over that of the squared windows.

    All are contiguous, and `frames` has axes for the signals, their frames and the samples. The
    result starts `skipped` samples in, and is zero past the last frame.
    """
    (signals, count, size), length = frames.shape, result.shape[-1]
    plan = _Plan(count, size, hop, skipped, length, blocks_each=ceil_div(length, BLOCK))
    task = _join(frames.dtype, window.dtype).address
    work = grid.Grid(task, signals * plan.blocks_each, 0.2 * (frames.size + result.size), plan)
    work.launch(_Arguments(frames=frames, window=window, result=result), if_vanishing)
