"""Reductions: a fold with its dtype rule, planned for each layout and run over any arrays."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._dispatch import call_cache
from fastops._kernels.common import axes
from fastops._kernels.common.axes import Axis
from fastops._kernels.common.delivery import deliver_all
from fastops._kernels.fold import tiles
from fastops._kernels.fold.loops import MAX_SETTINGS, Recipe, finish_loop
from fastops._kernels.map.loops import Input
from fastops._plan import dims, grid, operands
from fastops._plan.describing import describing, noted, placeholder
from fastops._plan.strides import (
    Allocator,
    Layout,
    allocator,
    broadcast_strides,
    dense_strides,
    layout_of,
)
from fastops._simd.folds.basic import Fold
from fastops._simd.lang.complex import Number

_NO_SETTINGS = (0.0,) * MAX_SETTINGS
_MOST_PLANS = 1024


class EmptyReductionError(ValueError, IndexError):
    """NumPy raises the first of these for it, and torch the second."""


class Dtypes(NamedTuple):
    inputs: tuple[DType, ...]  # what each input is converted to
    results: tuple[DType | None, ...]  # None drops that result of the fold


Rule: TypeAlias = Callable[[str, tuple[DType, ...], DType | None], Dtypes]


class Description(NamedTuple):
    shape: tuple[int, ...]
    dtypes: Dtypes
    input_shape: tuple[int, ...]
    reduced: tuple[int, ...]


class _Plan(NamedTuple):
    allocators: tuple[Allocator, ...]
    fold: grid.Grid
    merge: grid.Grid | None
    split_bytes: int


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

    def run(
        self,
        input: Any,
        dim: Any = None,
        keepdim: bool = False,
        dtype: Any = None,
        out: Any = None,
        settings: tuple[float, ...] = (),
        others: Sequence[Any] = (),
    ) -> Any:
        """The result, or a tuple of several. `others` are the further inputs of a formula."""
        if others or describing():
            return self._run_generally((input, *others), dim, keepdim, dtype, out, settings)
        known = call_cache.recall(input, self, dim, keepdim, dtype, out, not settings)
        if type(known) is ndarray:
            return known
        if type(known) is _Plan:
            if out is None:
                return _execute(known, (input,), settings, None)
            if out.flags.writeable and not np.may_share_memory(input, out):
                return _execute(known, (input,), settings, [out])
        result = self._run_generally((input,), dim, keepdim, dtype, out, settings)
        if type(known) is bytes and _is_plain(input, dim, keepdim, dtype, out):
            outs = None if out is None else (layout_of(out),)
            plan = _cached_plan(self, (layout_of(input),), dim, keepdim, dtype, outs)
            outcome: _Plan | call_cache.Launch = plan
            if type(result) is ndarray and not (outs or settings or plan.merge):
                arguments = *_NO_SETTINGS, None, call_cache.Part(0), call_cache.RESULT
                outcome = call_cache.Launch(plan.fold, result.shape, result.dtype, arguments)
            call_cache.remember(known, (input, self, dim, dtype, out), outcome)
        return result

    def run_over_all(self, *inputs: Any, settings: tuple[float, ...] = ()) -> Any:
        """`run` for a formula's inputs over every axis, without its checks on each call."""
        if describing() or not {ndarray}.issuperset(map(type, inputs)):
            return self._run_generally(inputs, None, False, None, None, settings)
        return self.run_unchecked(inputs, None, False, settings)

    def run_unchecked(
        self, inputs: Sequence[ndarray], dim: Any, keepdim: bool, settings: Any, out: Any = None
    ) -> Any:
        """For plain arrays and arguments. `out` must be like a new result, and overlap nothing."""
        layouts = tuple([(x.dtype, x.shape, x.strides) for x in inputs])
        plan = _cached_plan(self, layouts, dim, keepdim, None, None)
        return _execute(plan, inputs, settings, None if out is None else [out])

    def describe(
        self, layouts: Sequence[Layout], dim: Any, keepdim: Any, dtype: Any
    ) -> Description:
        """Check a call and give its result's shape and dtypes, without touching data."""
        name = self.name
        given = tuple(dt.canonical(name, layout[0]) for layout in layouts)
        dtypes = self.rule(name, given, None if dtype is None else dt.canonical(name, dtype))
        shape = operands.broadcast(name, [layout[1] for layout in layouts])
        reduced = dims.many_dims(name, dim, len(shape))
        if not isinstance(keepdim, bool | np.bool_):
            raise TypeError(f"{name}: keepdim must be a bool, got {keepdim!r}")
        if self.needs_elements and any(shape[axis] == 0 for axis in reduced):
            raise EmptyReductionError(f"{name}: cannot reduce over an empty axis of shape {shape}")
        kept = (
            1 if axis in reduced else extent
            for axis, extent in enumerate(shape)
            if keepdim or axis not in reduced
        )
        return Description(tuple(kept), dtypes, shape, reduced)

    def _run_generally(
        self, inputs: Sequence[Any], dim: Any, keepdim: Any, dtype: Any, out: Any, settings: Any
    ) -> Any:
        name = self.name
        arrays = [operands.as_tensor(name, value) for value in inputs]
        layouts = tuple(map(layout_of, arrays))
        shape, dtypes, _, reduced = description = self.describe(layouts, dim, keepdim, dtype)
        kept = [x for x in dtypes.results if x is not None]
        key = self, layouts, reduced, bool(keepdim), None if dtype is None else np.dtype(dtype)
        if out is None and describing():
            results = tuple(placeholder(shape, x) for x in kept)
            details = bool(keepdim), settings
            return noted(self, arrays, description, details, results if kept[1:] else results[0])
        if out is None:
            results = _execute(_cached_plan(*key, None), arrays, settings, None)
            if type(results) is tuple:
                return tuple(operands.like_inputs(result, inputs) for result in results)
            return operands.like_inputs(results, inputs)
        outs = operands.as_outs(name, out, shape, kept)
        if describing():
            pass
        elif any(np.may_share_memory(x, each) for x in arrays for each in outs):
            results = _execute(_cached_plan(*key, None), arrays, settings, None)
            deliver_all(name, results if len(outs) > 1 else [results], outs, ())
        else:
            plan = _cached_plan(*key, tuple(map(layout_of, outs)))
            _execute(plan, arrays, settings, outs)
        return tuple(out) if len(outs) > 1 else out


def _is_plain(input: Any, dim: Any, keepdim: Any, dtype: Any, out: Any) -> bool:
    """Whether a call may be remembered: only its arrays' contents and flags can change."""
    listed = () if dim is None else dim if type(dim) is tuple else (dim,)
    return (
        type(input) is ndarray
        and all(type(each) is int for each in listed)
        and type(keepdim) is bool
        and isinstance(dtype, np.dtype | type | str | None)
        and (out is None or type(out) is ndarray)
    )


def _execute(plan: _Plan, inputs: Sequence[ndarray], settings: Any, outs: Any) -> Any:
    outs = outs or [allocate() for allocate in plan.allocators]
    split_states = np.empty(plan.split_bytes, np.uint8) if plan.merge else None
    arguments = *settings, *_NO_SETTINGS[len(settings) :], split_states, *inputs, *outs
    plan.fold.run(*arguments)
    if plan.merge:
        plan.merge.run(*arguments)
    return tuple(outs) if len(outs) > 1 else outs[0]


@functools.lru_cache(maxsize=_MOST_PLANS)
def _cached_plan(
    op: Reduction,
    layouts: tuple[Layout, ...],
    dim: Any,
    keepdim: bool,
    dtype: Any,
    outs: tuple[Layout, ...] | None,
) -> _Plan:
    shape, dtypes, input_shape, reduced = op.describe(layouts, dim, keepdim, dtype)
    results = tuple(result for result in dtypes.results if result is not None)
    outs = outs or tuple((x, shape, dense_strides(shape, x.itemsize)) for x in results)
    inputs = tuple(Input(x[0], to, False) for x, to in zip(layouts, dtypes.inputs, strict=True))

    # Steps for the inputs, the outputs, and the index among the reduced elements in C order.
    kept_dims = [axis for axis in range(len(input_shape)) if axis not in reduced]
    steps = [dict(enumerate(broadcast_strides(x, len(input_shape)))) for x in layouts]
    for out in outs:
        steps.append(dict(zip(range(len(shape)) if keepdim else kept_dims, out[2], strict=True)))
    index_steps = dense_strides([input_shape[x] for x in reduced], 1)
    steps.append(dict(zip(reduced, index_steps, strict=True)))

    def merged(chosen: Sequence[int], ignored: range) -> list[Axis]:
        rows = (
            [0 if k in ignored else x.get(axis, 0) for k, x in enumerate(steps)] for axis in chosen
        )
        return axes.merged(
            map(Axis, (input_shape[x] for x in chosen), map(tuple, rows)), len(steps)
        )

    kept_axes = merged(kept_dims, range(0))
    reduced_axes = merged(reduced, range(len(layouts), len(steps) - 1))
    itemsizes = [x[0].itemsize for x in (*layouts, *outs)]
    recipe, stored = Recipe(op.fold, op.formula, inputs), iter(outs)
    if (bundle := tiles.bundle_size(recipe, itemsizes, kept_axes, reduced_axes)) > 1:
        recipe, kept_axes = dataclasses.replace(recipe, bundle=bundle), kept_axes[1:]
    finish = finish_loop(recipe, tuple(x and (x, next(stored)[0]) for x in dtypes.results))
    grids = tiles.grids(recipe, finish, itemsizes, kept_axes, reduced_axes)
    return _Plan(tuple(allocator(shape, x) for x in results), *grids)


dt.on_default_change.append(_cached_plan.cache_clear)
