"""A state carried along each line, with a result after every element.

Too few lines to fill the lanes are cut into segments. Those are summed up on their own, the
summaries are chained, and each segment then runs again from the state that precedes it.
"""

import math
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np

from fastops._core.dtypes import FLOAT64, INT64, DType
from fastops._kernels.common.strided_copy import Extents, Tile, call_copy, copy_kernel
from fastops._kernels.copy.strided import contiguous
from fastops._kernels.lines import tiles
from fastops._kernels.lines.tiles import MOST_LANES, TILE, Blocks, Window
from fastops._plan import grid
from fastops._plan.refs import Ref, new
from fastops._plan.steps import step
from fastops._plan.strides import memory_order
from fastops._simd.folds.running import Running, State
from fastops._simd.lang.flow import Variable, steps, when
from fastops._simd.lang.lanes import Lanes, at_most, constant
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Address, Int

_OPERANDS = 6  # at most: the result, three inputs, and the states before and after
_ENOUGH_LINES, _SHORTEST_CUT, _LONGEST_SEGMENT, _SEGMENTS = 32, 512, 1024, 64


class _Plan(NamedTuple):
    blocks: Blocks
    length: Int
    steps: Annotated[Int, _OPERANDS]  # along a line, or between a state's fields
    lane_steps: Annotated[Int, _OPERANDS]
    copies: Annotated[Int, _OPERANDS]


class _Arguments(NamedTuple):
    settings: Annotated[Address, FLOAT64]
    operands: Annotated[Address, _OPERANDS]


class _Chain(NamedTuple):
    lines: Int
    segments: Int
    settings: Annotated[Address, FLOAT64]
    initial: Annotated[Address, FLOAT64]  # (fields, lines), or null
    states: Annotated[Address, FLOAT64]  # (fields, 1 + segments, lines)


def carry(
    kind: type[Running],
    inputs: Sequence[Ref],
    axis: int,
    backward: bool,
    dtype: DType,
    settings: Ref,
    initial: Ref | None,
    keeps_state: bool,
) -> tuple[Ref, Ref | None]:
    """The meta: the results, and the last states if they are kept. The inputs share a shape.

    States are float64, with the fields first and then the other axes.
    """
    shape = inputs[0].shape
    out = new(shape, dtype, memory_order(shape, inputs[0].strides))
    others = shape[:axis] + shape[axis + 1 :]
    final = new((len(kind.empty), *others), FLOAT64) if keeps_state else None
    return step(_plan, (out, final), kind, tuple(inputs), axis, backward, settings, initial)


def _plan(
    results: tuple[Ref, Ref | None],
    kind: type[Running],
    inputs: Sequence[Ref],
    axis: int,
    backward: bool,
    settings: Ref,
    initial: Ref | None,
) -> None:
    out, final = results
    arrays: list[Any] = [np.moveaxis(x, axis, 0) for x in (out, *inputs)]  # type: ignore[type-var]
    arrays = [x[::-1] if backward else x for x in arrays]
    length, *others = arrays[0].shape
    lines = math.prod(others)
    if lines < _ENOUGH_LINES and length >= _SHORTEST_CUT:
        # An odd number of cache lines, so that the segments do not compete for the same sets.
        size = min(length // _SEGMENTS, _LONGEST_SEGMENT) // 32 * 32 + 16
        count = length // size
        cut = [
            x.restrided((size, count, *others), (x.strides[0], size * x.strides[0], *x.strides[1:]))
            for x in arrays
        ]
        states = new((len(kind.empty), 1 + count, *others), FLOAT64)
        _launch(kind, settings, cut, None, states[:, 1:], writes=False)
        first = None if initial is None else contiguous(initial, FLOAT64)
        chain = grid.Grid(_chain(kind).address, 1, 0)
        chain.launch(_Chain(lines, count, settings, first, states))
        _launch(kind, settings, cut, states[:, :count], None)
        arrays, initial = [x[size * count :] for x in arrays], states[:, count]
    _launch(kind, settings, arrays, initial, final)


def _launch(
    kind: type[Running],
    settings: Ref,
    arrays: Sequence[Ref],
    initial: Ref | None,
    final: Ref | None,
    writes: bool = True,
) -> None:
    """`arrays` are the result and the inputs, with the lines along their first axis."""
    length, *others = arrays[0].shape
    operands = [arrays[0] if writes else None, *arrays[1:], initial, final]
    strides = [(0,) * arrays[0].ndim if x is None else x.strides for x in operands]
    itemsize = arrays[0 if writes else 1].itemsize
    blocks, count, across = tiles.blocks_of(others, [x[1:] for x in strides], itemsize, MOST_LANES)
    copies = [
        0 if x is None else tiles.staging_kernel(across, at, x.itemsize)
        for at, x in enumerate(operands[:-2])
    ]
    copies += [0 if x is None else copy_kernel(FLOAT64.itemsize) for x in (initial, final)]
    plan = _Plan(blocks, length, [x[0] for x in strides], across.steps, copies)
    task = _walk(kind, tuple(x.dtype for x in arrays))
    nanoseconds = arrays[0].size * (0.3 + 0.05 * len(kind.empty))
    grid.Grid(task.address, count, nanoseconds, plan).launch(_Arguments(settings, operands))


def _load(place: Pointer, stride: Lanes | int, fields: int, count: Lanes, width: int) -> State:
    return tuple((place + stride * k).load_some(count, width) for k in range(fields))


def _empty(kind: type[Running], width: int) -> State:
    return tuple(constant(value, FLOAT64, width) for value in kind.empty)


@grid.task
def _walk(
    plan: _Plan,
    arguments: _Arguments,
    block: Lanes,
    worker: Lanes,
    kind: type[Running],
    dtypes: tuple[DType, ...],
) -> None:
    width, fields, given = tiles.WIDTH, len(kind.empty), arguments.operands
    running = kind(arguments.settings[0], arguments.settings[1])
    offsets, lines = plan.blocks.locate(block, len(dtypes) + 2)
    views = [Tile(given[k] + x, plan.steps[k], plan.lane_steps[k]) for k, x in enumerate(offsets)]
    states, writes = Pointer.on_stack(FLOAT64, fields * MOST_LANES), given[0] != 0
    ours = Tile(states.address, constant(8 * MOST_LANES, INT64), constant(8, INT64))
    all_fields = Extents(constant(fields, INT64), lines)

    def keep(lane: Lanes, state: State) -> None:
        for field, value in enumerate(state):
            (states + lane + field * MOST_LANES).store(value)

    for lane in steps(0, lines, width):
        keep(lane, _empty(kind, width))
    with when(given[len(dtypes)] != 0):
        call_copy(plan.copies[len(dtypes)], ours, views[-2], all_fields)
    rows = TILE // lines
    for first in steps(0, plan.length, rows):
        extents = Extents(at_most(plan.length - first, rows), lines)
        out, *inputs = (
            Window(
                dtype, x._replace(address=x.address + first * x.row_step), extents, plan.copies[k]
            )
            for k, (dtype, x) in enumerate(zip(dtypes, views, strict=False))
        )
        for window in inputs:
            window.fetch()
        for row in steps(0, extents.rows):
            for lane in steps(0, lines, width):
                for window in inputs:
                    window.prefetch(row, lane)
                xs: Any = [x.at(row, lane).load_some(lines - lane, width) for x in inputs]
                before: Any = [(states + lane + k * MOST_LANES).load(width) for k in range(fields)]
                state = running.merge(tuple(before), running.single([x.to(FLOAT64) for x in xs]))
                keep(lane, state)
                with when(writes):
                    out.prefetch(row, lane)
                    out.at(row, lane).store_some(lines - lane, running.finish(state))
        out.flush()
    with when(given[len(dtypes) + 1] != 0):
        call_copy(plan.copies[len(dtypes) + 1], views[-1], ours, all_fields)


@grid.task
def _chain(plan: None, arguments: _Chain, block: Lanes, worker: Lanes, kind: type[Running]) -> None:
    """Turn each segment's own state into that of all up to its end."""
    lines, segments, settings, initial, states = arguments
    width, fields, stride = tiles.WIDTH, len(kind.empty), (segments + 1) * lines
    running = kind(settings[0], settings[1])
    for lane in steps(0, lines, width):
        state, left = Variable(_empty(kind, width)), lines - lane
        with when(initial.address != 0):
            state.value = _load(initial + lane, lines, fields, left, width)
        for segment in steps(0, segments + 1):
            place = states + segment * lines + lane
            with when(segment > 0):
                state.value = running.merge(state.value, _load(place, stride, fields, left, width))
            for field, value in enumerate(state.value):
                (place + stride * field).store_some(left, value)
