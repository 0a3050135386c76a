"""The task that finds its strands, copies them to tiles, and runs a kernel on those."""

import enum
from typing import Annotated, NamedTuple

from fastops._core.dtypes import FLOAT64, INT64
from fastops._kernels.common.staging import scratch_of
from fastops._kernels.window.tiles import Job, Rows, Transfer
from fastops._plan import grid
from fastops._simd.lang import records
from fastops._simd.lang.flow import Variable, choose, steps, when
from fastops._simd.lang.lanes import Lanes, at_most, clamp, where
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Address, Float, Int, Table


class Pass(enum.IntEnum):
    """What a tile has before its segment."""

    WINDOW = 0
    SUMMARY = 1  # nothing, and there is no result
    PIECE = 2  # the rows that leave the window


class Plan(NamedTuple):
    walk: Table  # of the strands: for each axis its extent, each array's step, and the time's
    strands: Int
    per_block: Int
    length: Int
    window: Int
    segment: Int
    lead: Int  # rows of a tile before the segment
    period: Int  # see `Job`
    columns: Int
    mode: Int  # a `Pass`
    kernel: Int
    copies: Annotated[Int, 3]  # these three are for each input, and then the result
    time_steps: Annotated[Int, 3]
    aheads: Annotated[Int, 3]
    paces: Annotated[Int, 3]  # at which the kernel prefetches in place of the copy, unless 0
    tile_words: Int
    worker_bytes: Int


class _Arguments(NamedTuple):
    arrays: Annotated[Address, 3]
    scratch: Address
    parts: Address
    min_count: Float
    setting: Float


def _divmod(x: Lanes, y: Lanes) -> tuple[Lanes, Lanes]:
    """The outermost axis needs no division, which is slow beside a short strand."""
    return choose(x < y, lambda: (x.like(0), x), lambda: (x // y, x % y))


@grid.task
def run(
    plan: Plan, arguments: _Arguments, block: Lanes, worker: Lanes, inputs: int, width: int
) -> None:
    scratch = scratch_of(worker, arguments.scratch, plan.worker_bytes, FLOAT64)
    tiles = [(scratch + plan.tile_words * k).address for k in range(inputs + 1)]
    # For each lane: its address in each array, and its time.
    columns = [Pointer.on_stack(INT64, width) for _ in range(inputs + 2)]
    walk, outputs = Rows(plan.walk + 1, 1), Variable(block.like(0))

    def transfer(array: int, tile: Lanes, back: Lanes, rows: Lanes) -> None:
        places = columns[array].address, columns[-1].address
        is_leaving = (plan.mode == Pass.PIECE.value) & (back > 0)
        ahead = where((plan.paces[array] == 0) | is_leaving, plan.aheads[array], 0)
        sizes = back, rows, plan.time_steps[array], plan.length, ahead
        records.call(plan.copies[array], Transfer(tile, *places, *sizes))

    zero, wanted = block.like(0), Pointer.on_stack(INT64, 2 * (inputs + 1))
    first = block * plan.per_block
    for group in steps(first, at_most(first + plan.per_block, plan.strands), width):
        outputs.value = 0
        for lane in steps(0, width):
            starts = [*(arguments.arrays[k] for k in range(inputs + 1)), lane.like(0)]
            rest, sums = Variable(group + lane), Variable(tuple(starts))
            for at in steps(0, plan.walk[0] * (1 + len(columns)), 1 + len(columns)):
                rest.value, index = _divmod(rest.value, walk[at])
                sums.value = tuple(x + index * walk[at + 1 + k] for k, x in enumerate(sums.value))
            *addresses, time = sums.value
            # A lane without a strand starts beyond the end of the series.
            time = where(group + lane < plan.strands, time, plan.length + plan.window)
            outputs.value = clamp(plan.length - time, outputs.value, plan.segment)
            for column, value in zip(columns, (*addresses, time), strict=True):
                column[lane] = value
        has_past = (plan.mode != Pass.SUMMARY.value) & (plan.period == 0)
        is_joined = has_past & (plan.mode == Pass.WINDOW.value)
        rows = where(plan.mode == Pass.SUMMARY.value, plan.segment, outputs.value)
        for array in range(inputs):
            with when(has_past):
                past = plan.lead + where(is_joined, rows, 0)
                transfer(array, tiles[array], plan.window, past)
            with when(~is_joined):
                transfer(array, tiles[array] + plan.lead * (8 * width), zero, rows)
        for array in range(inputs + 1):  # the next tile's inputs, and this one's result
            wanted[2 * array] = columns[array][0] + (plan.aheads[array] if array < inputs else 0)
            is_unused = (plan.mode == Pass.SUMMARY.value) & (array == inputs)
            wanted[2 * array + 1] = where(is_unused, 0, plan.paces[array])
        job = Job(
            first=tiles[0],
            second=tiles[inputs - 1],
            scratch=tiles[inputs],
            window=plan.lead,
            outputs=outputs.value,
            min_count=arguments.min_count.bits,
            setting=arguments.setting.bits,
            period=plan.period,
            wanted=wanted.address,
            span=plan.window,
            times=columns[-1].address,
            parts=arguments.parts + 8 * group,
            columns=plan.columns,
        )
        records.call(plan.kernel, job)
        with when(plan.mode != Pass.SUMMARY.value):
            transfer(inputs, tiles[0], zero, rows)
