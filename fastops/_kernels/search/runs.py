"""Numbering consecutive runs from their ends, which turns sparse indices either way."""

import functools

from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.copy.strided import contiguous
from fastops._plan import grid
from fastops._plan.describing import describing
from fastops._simd.lang.flow import Variable, choose, steps, when
from fastops._simd.lang.kernel import compile_kernel
from fastops._simd.lang.lanes import Lanes, any_lane, at_most, clamp, constant, where
from fastops._simd.lang.memory import Pointer

BLOCK = 4096  # runs, at most
_ELEMENTS_PER_BLOCK = 32768  # on average, where runs are long
_VECTOR_BYTES = 32
_GROUP = 32  # runs that are passed over together if all are empty
_FALSE = constant(False, dt.BOOL)


def _number(stored: DType, index: DType, work: Lanes, block: Lanes, _: Lanes) -> Lanes:
    plan, arguments = grid.traced_plan_and_arguments(work)
    count, length, shift, per_block, blocks_per_row = (plan[k] for k in range(5))
    row, first = block // blocks_per_row, block % blocks_per_row * per_block
    ends = Pointer.at(arguments[0], stored) + row * count
    result, width = Pointer.at(arguments[1], index) + row * length, _VECTOR_BYTES // index.itemsize

    def start_of(run: Lanes) -> Lanes:
        inner = (run > 0) & (run <= count)
        return choose(
            inner, lambda: ends[run - 1].to(dt.INT64) + shift, lambda: where(run > 0, length, 0)
        )

    stop = at_most(first + per_block, count + 1)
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


@functools.cache
def _task(stored: DType, index: DType) -> int:
    return compile_kernel(functools.partial(_number, stored, index)).address


@functools.lru_cache(maxsize=1024)
def _grid(stored: DType, index: DType, rows: int, count: int, length: int, shift: int) -> grid.Grid:
    per_block = max(min(BLOCK, _ELEMENTS_PER_BLOCK * count // (length + 1)), 1)
    blocks = count // per_block + 1
    plan = count, length, shift, per_block, blocks
    return grid.Grid(_task(stored, index), rows * blocks, rows * (count + 0.3 * length), plan)


def number_runs(result: ndarray, ends: ndarray, shift: int) -> bool:
    """Fill each row of `result` with a run of 0, a run of 1, and so on.

    Run i stops before `ends[row, i] + shift`, and one more run takes the rest. Returns whether the
    ends were in order and in range; if not, the result is unfinished.
    """
    if describing():
        return True
    task = _grid(ends.dtype, result.dtype, *ends.shape, result.shape[1], shift)
    return not task.run(contiguous(ends, ends.dtype), result)
