"""The time loop of a recurrent layer, as one launch.

The input's share of the gates is computed beforehand, as one product. Sequences and directions do
not depend on each other, so a block takes a few sequences through every step in one direction.
"""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div, round_up
from fastops._kernels.copy.strided import copy_into
from fastops._kernels.gemm.tile import accumulate, tile_shape
from fastops._kernels.nn.cells import Cell
from fastops._plan import grid
from fastops._plan.refs import Ref, new
from fastops._simd.lang.flow import Variable, choose, repeat_while, steps
from fastops._simd.lang.lanes import Lanes, at_most, constant, where
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Address, Int
from fastops._simd.lang.target import vector_width

_MOST_SEQUENCES = 24  # of a block. More would reuse the weights better, but leave threads idle.


class Direction(NamedTuple):
    gates: Ref  # the input's share: contiguous, with a row for each element of the sequences
    weight: Ref
    bias: Ref | None
    projection: Ref | None


class _Plan(NamedTuple):
    steps: Int
    sequences: Int
    per_block: Int
    directions: Int
    units: Int
    features: Int  # of the hidden state: fewer than the units, if it is projected
    pitch: Int  # of the rows of `sums`


class _Arguments(NamedTuple):
    output: Address
    hidden: Address
    memory: Address  # the cell's last state, which may be the hidden one
    unprojected: Address
    sums: Address
    starts: Annotated[Address, dt.INT64]  # each step's first row, and the end. Null unless packed.
    gates: Annotated[Address, 2]
    weights: Annotated[Address, 2]
    projections: Annotated[Address, 2]


def _panel_width(dtype: DType) -> int:
    return tile_shape(dtype)[1] * vector_width(dtype)


def _packed(weight: Ref, bias: Ref | None, dtype: DType) -> Ref:
    """Panels of weight.T, padded with zeros. The last row of each is its bias."""
    (columns, depth), width = weight.shape, _panel_width(dtype)
    whole, rest = divmod(columns, width)
    panels, zero = new((whole + bool(rest), depth + 1, width), dtype), np.zeros((), dtype)
    copy_into(panels[whole:], zero)
    if bias is None:
        copy_into(panels[:, depth], zero)
    for source, first in [(weight, 0)] + ([] if bias is None else [(bias[:, None], depth)]):
        rows = panels[:, first : first + source.shape[1]]
        if whole:
            copy_into(rows[:whole], source[: whole * width].reshape(whole, width, -1).mT)
        if rest:
            copy_into(rows[whole, :, :rest], source[whole * width :].T)
    return panels


def _multiply(
    sums: Pointer, pitch: Lanes, left: Pointer, panels: Pointer, shape: tuple[Lanes, Lanes, Lanes]
) -> None:
    """sums = left @ weight.T + bias, in whole panels. Every height of tile adds in one order."""
    (rows, depth, columns), (tallest, vectors) = shape, tile_shape(sums.dtype)
    width, across = vector_width(sums.dtype), _panel_width(sums.dtype)

    def tile(row: Lanes, column: Lanes, height: int) -> None:
        panel = panels + column * (depth + 1)
        lines = [left + (row + k) * depth for k in range(height)]

        def right(k: Lanes, vector: int) -> Any:
            return (panel + (k * across + vector * width)).load(width)

        biases = [[right(depth, vector) for vector in range(vectors)]] * height
        totals = accumulate(depth, lambda k, line: lines[line][k], right, height, vectors, biases)
        for k, line in enumerate(totals):
            for vector, total in enumerate(line):
                (sums + ((row + k) * pitch + column + vector * width)).store(total)

    for column in steps(0, columns, across):
        done = Variable(constant(0, dt.INT64))
        for height in sorted({tallest, 4, 2, 1}, reverse=True):
            with repeat_while(lambda: done.value + height <= rows):  # noqa: B023
                tile(done.value, column, height)
                done.value += height


@grid.task
def _task(
    plan: _Plan,
    arguments: _Arguments,
    block: Lanes,
    _: Lanes,
    cell: Cell,
    dtype: DType,
    projects: bool,
) -> None:
    units, features, width = plan.units, plan.features, vector_width(dtype)
    direction, first = block % plan.directions, block // plan.directions * plan.per_block
    own, columns = direction * plan.sequences + first, cell.gates * units
    hidden = Pointer.at(arguments.hidden, dtype) + own * features
    memory = Pointer.at(arguments.memory, dtype) + own * units
    unprojected = Pointer.at(arguments.unprojected, dtype) + own * units
    sums = Pointer.at(arguments.sums, dtype) + own * plan.pitch
    gates, weights, projection = (
        Pointer.at(each[direction], dtype)
        for each in (arguments.gates, arguments.weights, arguments.projections)
    )

    def emit(start: Lanes, row: Lanes, at: Lanes, value: Any) -> None:
        place = ((start + first + row) * plan.directions + direction) * features
        for each in (hidden + row * features, Pointer.at(arguments.output, dtype) + place):
            (each + at).store_some(features - at, value)

    for count in steps(0, plan.steps):
        time = where(direction == 0, count, plan.steps - 1 - count)
        start, stop = choose(
            arguments.starts.address != 0,
            lambda: (arguments.starts[time], arguments.starts[time + 1]),  # noqa: B023
            lambda: (time * plan.sequences, (time + 1) * plan.sequences),  # noqa: B023
        )
        rows = at_most(stop - start - first, plan.per_block)  # the others keep their states
        _multiply(sums, plan.pitch, hidden, weights, (rows, features, columns))
        for row in steps(0, rows):
            shares = gates + (start + first + row) * columns, sums + row * plan.pitch
            for at in steps(0, units, width):
                left, place = units - at, row * units + at
                x, h = (
                    [(share + (k * units + at)).load_some(left, width) for k in range(cell.gates)]
                    for share in shares
                )
                states = cell.advance(x, h, (memory + place).load_some(left, width))
                if cell.states > 1:
                    (memory + place).store_some(left, states[1])
                if projects:
                    (unprojected + place).store_some(left, states[0])
                else:
                    emit(start, row, at, states[0])
        if projects:
            _multiply(sums, plan.pitch, unprojected, projection, (rows, units, features))
            for row in steps(0, rows):
                for at in steps(0, features, width):
                    emit(start, row, at, (sums + (row * plan.pitch + at)).load(width))


def recur(
    results: Sequence[Ref],
    cell: Cell,
    initial: Sequence[Ref],
    directions: Sequence[Direction],
    starts: Ref | None,
) -> None:
    """A step's plan function. `results` are the output and the last states, all contiguous.

    States are (directions, sequences, size). The output is (steps, sequences, size), unless
    `starts` says where each step's rows are.
    """
    output, *states = results
    dtype, (count, sequences, features), units = output.dtype, states[0].shape, states[-1].shape[2]
    for state, given in zip(states, initial, strict=True):
        copy_into(state, given)
    weights = [_packed(x.weight, x.bias, dtype) for x in directions]
    projections = [
        _packed(x.projection, None, dtype) for x in directions if x.projection is not None
    ]

    # The extra vector keeps the rows from sharing a few sets of the cache.
    pitch = round_up(max(cell.gates * units, features), _panel_width(dtype)) + vector_width(dtype)
    shares = ceil_div(sequences, _MOST_SEQUENCES)
    shares = round_up(shares * count, 2) // count if sequences > 1 else 1
    per_block = ceil_div(sequences, shares)
    length = len(output) if starts is None else len(starts) - 1
    plan = _Plan(length, sequences, per_block, count, units, features, pitch)
    nanoseconds = (
        output.size // features * cell.gates * units * (0.3 + 0.004 * dtype.itemsize * features)
    )
    arguments = _Arguments(
        output=output,
        hidden=states[0],
        memory=states[-1],
        unprojected=new(states[-1].shape, dtype) if projections else None,
        sums=new((count, sequences, pitch), dtype),
        starts=starts,
        gates=[x.gates for x in directions],
        weights=weights,
        projections=projections,
    )
    task = _task(cell, dtype, bool(projections)).address
    grid.Grid(task, count * ceil_div(sequences, per_block), nanoseconds, plan).launch(arguments)
