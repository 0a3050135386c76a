"""Reductions: a fold with its dtype rule, described and then planned for any layout."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.common import axes
from fastops._kernels.common.axes import Axis
from fastops._kernels.fold import tasks, tiles
from fastops._kernels.fold.loops import Recipe, finish_loop
from fastops._kernels.map.loops import Input
from fastops._plan import dims, operands
from fastops._plan.refs import Ref, new
from fastops._plan.steps import Into, step
from fastops._plan.strides import broadcast_strides, dense_strides, layout_of
from fastops._simd.folds.basic import Fold
from fastops._simd.lang.complex import Number


class EmptyReductionError(ValueError, IndexError):
    """NumPy raises the first of these for it, and torch the second."""


class Dtypes(NamedTuple):
    inputs: tuple[DType, ...]  # what each input is converted to
    results: tuple[DType | None, ...]  # None drops that result of the fold


Rule: TypeAlias = Callable[[str, tuple[DType, ...], DType | None], Dtypes]


@dataclasses.dataclass(frozen=True, eq=False)
class Reduction:
    """`rule(name, input dtypes, dtype argument)` gives the dtypes, or raises TypeError.

    `formula(*inputs, settings)` makes the element to fold from several inputs, which broadcast.
    """

    name: str
    fold: type[Fold]
    rule: Rule
    formula: Callable[..., Number] | None = None
    needs_elements: bool = False  # whether an empty reduction is an error

    def __call__(
        self,
        input: Ref,
        dim: Any = None,
        keepdim: Any = False,
        dtype: Any = None,
        settings: tuple[float, ...] = (),
        others: Sequence[Ref] = (),
    ) -> Any:
        """The meta: the result, or a tuple of several. `others` are a formula's further inputs."""
        name, inputs = self.name, (input, *others)
        given = tuple(dt.canonical(name, x.dtype) for x in inputs)
        dtypes = self.rule(name, given, None if dtype is None else dt.canonical(name, dtype))
        shape = operands.broadcast(name, [x.shape for x in inputs])
        reduced = dims.many_dims(name, dim, len(shape))
        if not isinstance(keepdim, bool | np.bool_):
            raise TypeError(f"{name}: keepdim must be a bool, got {keepdim!r}")
        if self.needs_elements and any(shape[axis] == 0 for axis in reduced):
            raise EmptyReductionError(f"{name}: cannot reduce over an empty axis of shape {shape}")
        kept = [
            1 if k in reduced else n for k, n in enumerate(shape) if keepdim or k not in reduced
        ]
        results = tuple(new(kept, x) for x in dtypes.results if x is not None)
        folding = Folding(self, dtypes, shape, reduced, bool(keepdim), settings)
        step(folding, results, *inputs, into=Into.ANY_DTYPE)
        return results if results[1:] else results[0]


@dataclasses.dataclass(frozen=True)
class Folding:
    """The plan function of a reduction's step, whose arguments are the inputs."""

    reduction: Reduction
    dtypes: Dtypes
    shape: tuple[int, ...]  # that the inputs broadcast to
    reduced: tuple[int, ...]
    keepdim: bool
    settings: tuple[float, ...]

    def __call__(self, outs: Sequence[Ref], *given: Ref) -> None:
        op, dtypes = self.reduction, self.dtypes
        kept, reduced = self._axes(given, outs)
        inputs = tuple(
            Input(x.dtype, to, False) for x, to in zip(given, dtypes.inputs, strict=True)
        )
        itemsizes = [x.itemsize for x in (*given, *outs)]
        recipe, stored = Recipe(op.fold, op.formula, inputs), iter(outs)
        if (bundle := tiles.bundle_size(recipe, itemsizes, kept, reduced)) > 1:
            recipe, kept = dataclasses.replace(recipe, bundle=bundle), kept[1:]
        finish = finish_loop(recipe, tuple(x and (x, next(stored).dtype) for x in dtypes.results))
        grids, split_bytes = tiles.grids(recipe, finish, itemsizes, kept, reduced)
        split_states = new([split_bytes], dt.UINT8) if split_bytes else None
        for grid in grids:
            grid.launch(tasks.Arguments(self.settings, split_states, (*given, *outs)))

    def _axes(self, inputs: Sequence[Ref], outs: Sequence[Ref]) -> tuple[list[Axis], list[Axis]]:
        """The kept ones and the reduced ones.

        They have steps for the inputs, the outputs, and the index among the reduced elements.
        """
        shape, reduced, rank = self.shape, self.reduced, len(self.shape)
        kept = [axis for axis in range(rank) if axis not in reduced]
        steps = [dict(enumerate(broadcast_strides(layout_of(x), rank))) for x in inputs]
        for out in outs:
            steps.append(dict(zip(range(rank) if self.keepdim else kept, out.strides, strict=True)))
        steps.append(dict(zip(reduced, dense_strides([shape[x] for x in reduced], 1), strict=True)))

        def merged(chosen: Sequence[int], ignored: range) -> list[Axis]:
            def steps_along(axis: int) -> tuple[int, ...]:
                return tuple(0 if k in ignored else x.get(axis, 0) for k, x in enumerate(steps))

            return axes.merged((Axis(shape[x], steps_along(x)) for x in chosen), len(steps))

        return merged(kept, range(0)), merged(reduced, range(len(inputs), len(steps) - 1))
