"""Numbering consecutive runs from their ends, which turns sparse indices either way."""

import functools
from typing import NamedTuple

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.copy.strided import contiguous
from fastops._plan import grid
from fastops._plan.refs import Ref
from fastops._plan.steps import Host
from fastops._simd.lang.flow import Variable, choose, steps, when
from fastops._simd.lang.lanes import Lanes, any_lane, at_most, clamp, constant, where
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Address, Int

BLOCK = 4096  # runs, at most
_ELEMENTS_PER_BLOCK = 32768  # on average, where runs are long
_VECTOR_BYTES = 32
_GROUP = 32  # runs that are passed over together if all are empty
_FALSE = constant(False, dt.BOOL)


class _Plan(NamedTuple):
    ends: Int  # in a row
    length: Int  # of a row of the result
    shift: Int
    per_block: Int
    blocks_per_row: Int


class _Arguments(NamedTuple):
    ends: Address
    result: Address


@grid.task
def _number(
    plan: _Plan, arguments: _Arguments, block: Lanes, worker: Lanes, stored: DType, index: DType
) -> Lanes:
    count, length, shift = plan.ends, plan.length, plan.shift
    row, first = block // plan.blocks_per_row, block % plan.blocks_per_row * plan.per_block
    ends = Pointer.at(arguments.ends, stored) + row * count
    result = Pointer.at(arguments.result, index) + row * length
    width = _VECTOR_BYTES // index.itemsize

    def start_of(run: Lanes) -> Lanes:
        inner = (run > 0) & (run <= count)
        return choose(
            inner, lambda: ends[run - 1].to(dt.INT64) + shift, lambda: where(run > 0, length, 0)
        )

    stop = at_most(first + plan.per_block, count + 1)
    low, high = clamp(start_of(first), 0, length), clamp(start_of(stop), 0, length)
    start, faulty = Variable(low), Variable(_FALSE)

    def fill(run: Lanes) -> None:
        end, number = start_of(run + 1), run.to(index)
        faulty.value |= (end < start.value) | (end < shift) | (end > high)
        with when(~faulty.value, likely=True):
            # Most runs take one store, however short: later runs write over its excess.
            roomy = end + width <= high
            with when(roomy, likely=True):
                (result + start.value).store(number.spread(width))
                for at in steps(start.value + width, end, width):
                    (result + at).store(number.spread(width))
            with when(~roomy, likely=False):
                for at in steps(start.value, end, width):
                    (result + at).store_some(end - at, number.spread(width))
        start.value = end

    def are_empty(group: Lanes) -> Lanes:
        moves = any_lane((ends + group).load(_GROUP).to(dt.INT64) != start.value - shift)
        return ~moves & (start.value >= shift)

    for group in steps(first, stop, _GROUP):
        is_whole = group + _GROUP <= at_most(stop, count)
        with when(~choose(is_whole, functools.partial(are_empty, group), lambda: _FALSE)):
            for run in steps(group, at_most(group + _GROUP, stop)):
                fill(run)
    return faulty.value.to(dt.INT64)


def number_runs(result: Ref, ends: Ref, shift: int, on_fault: Host) -> None:
    """In a step: fill each contiguous row of `result` with a run of 0, a run of 1, and so on.

    Run i stops before `ends[row, i] + shift`, and one more run takes the rest. If the ends are out
    of order or out of range, the result is unfinished and `on_fault` is called.
    """
    (rows, count), length = ends.shape, result.shape[1]
    per_block = max(min(BLOCK, _ELEMENTS_PER_BLOCK * count // (length + 1)), 1)
    blocks = count // per_block + 1
    plan = _Plan(ends=count, length=length, shift=shift, per_block=per_block, blocks_per_row=blocks)
    task = _number(ends.dtype, result.dtype).address
    arguments = _Arguments(ends=contiguous(ends, ends.dtype), result=result)
    grid.Grid(task, rows * blocks, rows * (count + 0.3 * length), plan).launch(arguments, on_fault)
