"""Row ops: folds over each row of an array and then a map, planned for each layout."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.common import axes
from fastops._kernels.common.axes import Axis
from fastops._kernels.common.delivery import deliver_all
from fastops._kernels.copy.destination import Allocator, allocator
from fastops._kernels.map.loops import Input
from fastops._kernels.map.pointwise import _apart_from
from fastops._kernels.row import tiles
from fastops._kernels.row.loops import MAX_SETTINGS, Output, Program, Recipe
from fastops._plan import grid, operands
from fastops._plan.describing import describing, noted, placeholder
from fastops._plan.strides import (
    Layout,
    Shape,
    broadcast_strides,
    dense_strides,
    layout_of,
    memory_order,
)

_UNUSED_SETTINGS = [(0.0,) * (MAX_SETTINGS - given) for given in range(MAX_SETTINGS + 1)]


class Spec(NamedTuple):
    """All that a description knows of an input."""

    dtype: DType
    shape: Shape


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


class _Plan(NamedTuple):
    allocate: Allocator
    per_row: Sequence[Allocator]
    launches: tuple[grid.Grid, ...]
    memory: int


@dataclasses.dataclass(frozen=True, eq=False)
class RowOp:
    """`describe(name, specs, *arguments)` checks a call and says what it does, without data."""

    name: str
    describe: Callable[..., Description]

    def run(
        self,
        inputs: Sequence[Any],
        arguments: tuple[Any, ...],
        settings: tuple[float, ...] = (),
        out: Any = None,
    ) -> Any:
        """The result, or a tuple if there are per-row ones too. Those of empty rows are NaN.

        Inputs after the first may be None. The settings, Python floats, go to the program.
        """
        arrays: list[ndarray] = []
        layouts: list[Layout | None] = []
        plain = True
        for value in inputs:
            if type(value) is not ndarray:
                if value is None and arrays:
                    layouts.append(None)
                    continue
                value, plain = operands.as_tensor(self.name, value), False
            arrays.append(value)
            layouts.append((value.dtype, value.shape, value.strides))
        if out is not None:
            return self._run_into(out, arrays, layouts, arguments, settings)
        if describing():
            return self._described(arrays, layouts, arguments, settings)
        plan = self._plan(tuple(layouts), None, arguments)
        result = plan.allocate()
        if extras := _execute(plan, settings, arrays, result):
            results = result, *extras
            return results if plain else tuple(operands.like_inputs(x, inputs) for x in results)
        return result if plain else operands.like_inputs(result, inputs)

    def _described(self, arrays: list[ndarray], layouts: Any, arguments: Any, settings: Any) -> Any:
        description = self.describe(self.name, _specs(self.name, layouts), *arguments)
        result = placeholder(description.shape, description.result)
        if description.per_row:
            return result, *(placeholder(description.per_row_shape, x) for x in description.per_row)
        given = iter(arrays)
        return noted(self, [x and next(given) for x in layouts], description, (settings,), result)

    def _plan(self, layouts: Any, out: Layout | None, arguments: tuple[Any, ...]) -> _Plan:
        try:
            return _cached_plan(self, layouts, out, *arguments)
        except TypeError:  # perhaps only an unhashable argument
            pass
        return _cached_plan.__wrapped__(self, layouts, out, *arguments)

    def _run_into(
        self, out: Any, arrays: list[ndarray], layouts: list[Any], arguments: Any, settings: Any
    ) -> Any:
        """An input may be the output itself, since the last pass goes element by element."""
        name = self.name
        description = self.describe(name, _specs(name, layouts), *arguments)
        count = 1 + len(description.per_row)
        if count > 1 and not (isinstance(out, tuple | list) and len(out) == count):
            raise TypeError(f"{name}: out must be a tuple of {count} arrays")
        result, *others = outs = [operands.as_out(name, x) for x in (out if count > 1 else [out])]
        operands.check_out(name, result, description.shape, description.result)
        for other, dtype in zip(others, description.per_row, strict=True):
            operands.check_out(name, other, description.per_row_shape, dtype)
        if any(np.shares_memory(a, b) for a, b in itertools.combinations(outs, 2)):
            raise ValueError(f"{name}: the outputs overlap each other")
        if describing():
            return tuple(out) if others else out
        arrays = [_apart_from(result, array) for array in arrays]
        each, written = map(layout_of, arrays), layout_of(result)
        plan = self._plan(tuple(layout and next(each) for layout in layouts), written, arguments)
        deliver_all(name, _execute(plan, settings, arrays, result), others, ())
        return tuple(out) if others else out


def _execute(plan: _Plan, settings: Any, inputs: list[ndarray], result: ndarray) -> Any:
    """Write the result, and return the per-row ones."""
    extras = [allocate() for allocate in plan.per_row] if plan.per_row else ()
    memory = grid.empty((plan.memory,), dt.UINT8) if plan.memory else None
    for launch in plan.launches:
        launch.run(*settings, *_UNUSED_SETTINGS[len(settings)], memory, *inputs, result, *extras)
    return extras


def _specs(name: str, layouts: Sequence[Layout | None]) -> list[Spec | None]:
    return [x and Spec(dt.canonical(name, x[0]), x[1]) for x in layouts]


@functools.lru_cache(maxsize=1024, typed=True)
def _cached_plan(
    op: RowOp, layouts: tuple[Layout | None, ...], out: Layout | None, *arguments: Any
) -> _Plan:
    description = op.describe(op.name, _specs(op.name, layouts), *arguments)
    program, shape, row_axes, rounded, result, per_row = description
    steps = [broadcast_strides(layout, len(shape)) for layout in layouts if layout]
    order = memory_order(shape, steps[0])
    allocate = allocator(shape, result, order)
    few = description.per_row_shape
    if 0 in shape:
        return _Plan(allocate, [functools.partial(np.full, few, np.nan, x) for x in per_row], (), 0)

    steps.append(out[2] if out else dense_strides(shape, result.itemsize, order))
    for dtype in per_row:
        layout = dtype, few, dense_strides(few, dtype.itemsize)
        steps.append(broadcast_strides(layout, len(shape)))
    every_axis = list(map(Axis, shape, zip(*steps, strict=True)))
    kept = axes.merged((x for k, x in enumerate(every_axis) if k not in row_axes), len(steps))
    row = axes.merged((every_axis[k] for k in row_axes), len(steps))
    inputs = tuple(x and Input(x[0], to, False) for x, to in zip(layouts, rounded, strict=True))
    outputs = Output(result, out[0] if out else result), *(Output(x, x) for x in per_row)
    schedule = tiles.schedule(Recipe(program, inputs, outputs), kept, row)
    return _Plan(allocate, [allocator(few, x) for x in per_row], *schedule)


dt.on_default_change.append(_cached_plan.cache_clear)
