"""Row ops: folds over each row of an array and then a map, described and then planned."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.common import axes
from fastops._kernels.common.axes import Axis
from fastops._kernels.copy.strided import copy_into
from fastops._kernels.map.loops import Input
from fastops._kernels.row import tasks, tiles
from fastops._kernels.row.loops import Output, Program, Recipe
from fastops._plan.refs import Ref, new
from fastops._plan.steps import Into, step
from fastops._plan.strides import Shape, broadcast_strides, layout_of, memory_order


class Description(NamedTuple):
    program: Program
    shape: Shape  # of the result. The inputs broadcast to it
    row_axes: tuple[int, ...]
    inputs: tuple[DType, ...]  # what each input, if it is given, is converted to
    result: DType
    per_row: tuple[DType, ...] = ()  # further results, in which the row's axes have extent 1

    @property
    def per_row_shape(self) -> Shape:
        return tuple(1 if axis in self.row_axes else n for axis, n in enumerate(self.shape))


def over_rows(
    description: Description, inputs: Sequence[Ref | None], settings: tuple[float, ...] = ()
) -> Ref | tuple[Ref, ...]:
    """The meta: the result, or a tuple if there are per-row ones too. Those of empty rows are NaN.

    Inputs after the first may be None. The settings go to the program.
    """
    shape, given = description.shape, [x for x in inputs if x is not None]
    order = memory_order(shape, broadcast_strides(layout_of(given[0]), len(shape)))
    per_row = (new(description.per_row_shape, x) for x in description.per_row)
    results = new(shape, description.result, order), *per_row
    # An input may be the result itself, since the last pass goes element by element.
    whole = [x for x in given if x.shape == shape]
    step(RowPass(description, settings), results, *inputs, into=Into.ANY_DTYPE, over=whole)
    return results if results[1:] else results[0]


@dataclasses.dataclass(frozen=True)
class RowPass:
    """The plan function of a row op's step, whose arguments are the inputs."""

    description: Description
    settings: tuple[float, ...]

    def __call__(self, outs: Sequence[Ref], *given: Ref | None) -> None:
        program, shape, row_axes, rounded, result, per_row = self.description
        if 0 in shape:
            for out, dtype in zip(outs[1:], per_row, strict=True):
                copy_into(out, np.full((), np.nan, dtype))
            return
        operands = [x for x in (*given, *outs) if x is not None]
        steps = [broadcast_strides(layout_of(x), len(shape)) for x in operands]
        every_axis = list(map(Axis, shape, zip(*steps, strict=True)))
        kept = axes.merged((x for k, x in enumerate(every_axis) if k not in row_axes), len(steps))
        row = axes.merged((every_axis[k] for k in row_axes), len(steps))
        inputs = tuple(
            None if x is None else Input(x.dtype, to, False)
            for x, to in zip(given, rounded, strict=True)
        )
        outputs = tuple(map(Output, (result, *per_row), (x.dtype for x in outs)))
        grids, scratch_bytes = tiles.schedule(Recipe(program, inputs, outputs), kept, row)
        scratch = new([scratch_bytes], dt.UINT8) if scratch_bytes else None
        for grid in grids:
            grid.launch(tasks.Arguments(settings=self.settings, scratch=scratch, operands=operands))
