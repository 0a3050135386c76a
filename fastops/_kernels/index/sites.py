"""`Sites`: the elements of an array that some indices name, to be read or written."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import power_of_two_up_to
from fastops._kernels.common.axes import Axis
from fastops._kernels.copy.strided import copy_into, native
from fastops._kernels.index.checking import check_indices
from fastops._kernels.index.loops import Arguments, Combine
from fastops._kernels.index.plans import (
    Pattern,
    Walk,
    gather_grid,
    scatter_grid,
    split_scatter_grid,
    walk_of,
)
from fastops._plan import grid
from fastops._plan.grid import Grid
from fastops._plan.refs import AnyArray, Ref, SameArray, new
from fastops._plan.steps import Host, Into, step
from fastops._plan.strides import Layout, Shape, dense_strides, layout_of
from fastops._runtime import threads

# Float sums depend on these, and on nothing about the machine's threads.
_SMALLEST_PART = 32768  # values
_MOST_PARTS = 64
_VALUES_PER_ELEMENT = 8  # at least, of all the parts' tables, so that merging these costs little
_ENOUGH_LINES = 16  # independent ones, for threads to share without tables


class Update(NamedTuple):
    """How a value joins the element that it is sent to."""

    combine: Combine | None
    merge: Combine | None = None  # of partial results, if the values may be regrouped
    neutral: float = 0  # an infinity stands for an integer dtype's extreme

    def start(self, dtype: DType) -> ndarray:
        """The neutral value as a 0-d array."""
        if dtype == dt.BOOL:
            return np.array(self.neutral > 0)
        if dtype in dt.INTEGER and math.isinf(self.neutral):
            return np.array(np.iinfo(dtype).max if self.neutral > 0 else np.iinfo(dtype).min, dtype)
        return np.array(self.neutral, dtype)


ASSIGN = Update(None)
_UNUSED_SCALE = np.zeros((), dt.COMPLEX128)


class Sites(NamedTuple):
    """Indices with their pattern, for op `name`.

    Work on `Ref`s is left as a step, and work on ndarrays is done at once. Reading and writing
    raise at a bad index, but may have written by then. Where the user could see that, write through
    `checked` sites. A read into the user's `out` checks by itself.
    """

    name: str
    pattern: Pattern
    indices: Sequence[AnyArray]
    is_checked: bool = False

    def checked(self, shape: Shape) -> "Sites":
        """Raise unless the indices are in range for an array of this shape."""
        if not self.is_checked and all(index.size for index in self.indices):
            for index, axis in zip(self.indices, self.pattern.indexed, strict=True):
                bound = shape[axis] if shape else 1
                check_indices(self.name, index, bound, negative=self.pattern.wraps)
        return self._replace(is_checked=True)

    def read(self, array: AnyArray, values: SameArray) -> SameArray:
        """Fill and return `values`."""
        if isinstance(values, Ref):
            return step(_read, values, self, array, into=Into.ANY_STRIDES, even_if_empty=True)
        _read(values, self, array)
        return values

    def write(
        self,
        array: AnyArray,
        values: AnyArray,
        update: Update = ASSIGN,
        scale: AnyArray | None = None,
    ) -> None:
        """`scale`, for an update that uses one, is 0-d and has the array's dtype."""
        arguments = array, self, values, update, _UNUSED_SCALE if scale is None else scale
        if isinstance(array, Ref):
            step(_write, *arguments, even_if_empty=True)
        else:
            _write(*arguments)


def scratch_for(array: SameArray, shape: Shape, dtype: DType) -> SameArray:
    """A new `Ref` if the array is one, and else a new ndarray."""
    return new(shape, dtype) if isinstance(array, Ref) else grid.empty(shape, dtype)


def _read(values: AnyArray, sites: Sites, array: AnyArray) -> None:
    is_empty = not (array.size and values.size)
    if is_empty or (isinstance(values, Ref) and values.buffer.is_argument):
        sites = sites.checked(array.shape)
    if not is_empty:
        operands = array, values, *sites.indices
        gather = _reader(sites.pattern, *map(layout_of, operands))
        _start(gather, Arguments(scale=None, operands=operands), sites, array.shape)


def _write(array: Any, sites: Sites, values: AnyArray, update: Update, scale: AnyArray) -> None:
    if not array.size or 0 in sites.pattern.shape:
        sites.checked(array.shape)
        return
    layouts = map(layout_of, (array, values, *sites.indices))
    scatter, tables, merge = _writer(sites.pattern, update, threads.get_num_threads(), *layouts)
    into = array
    if merge:
        into = scratch_for(array, tables, native(array.dtype))
        neutral = update.start(into.dtype)
        if not update.neutral and into.dtype in dt.INEXACT:
            np.negative(neutral, out=neutral)  # adding 0 would turn -0 into 0
        copy_into(into, neutral)
    operands = into, values, *sites.indices
    _start(scatter, Arguments(scale=scale, operands=operands), sites, array.shape)
    if merge:
        arguments = Arguments(scale=scale, operands=(array, into))
        merge.launch(arguments) if isinstance(array, Ref) else merge.run(arguments)


def _start(blocks: Grid, arguments: Arguments, sites: Sites, shape: Shape) -> None:
    if Ref in map(type, arguments.operands):
        blocks.launch(arguments, Host(_fail, sites, shape, raises=not sites.is_checked))
    elif blocks.run(arguments):
        _fail(sites, shape)


def _fail(sites: Sites, shape: Shape) -> NoReturn:
    sites._replace(is_checked=False).checked(shape)
    raise IndexError(f"{sites.name}: the indices changed while they were being used")


# The two caches serve calls on ndarrays, which have no plan to keep their grids.
@functools.lru_cache(maxsize=1024)
def _reader(pattern: Pattern, array: Layout, values: Layout, *indices: Layout) -> Grid:
    return gather_grid(walk_of(pattern, array, values, indices))


class _Writer(NamedTuple):
    scatter: Grid
    tables: tuple[int, ...] = ()  # the shape of the partial results that it writes instead
    merge: Grid | None = None


@functools.lru_cache(maxsize=1024)
def _writer(
    pattern: Pattern, update: Update, threads: int, array: Layout, values: Layout, *indices: Layout
) -> _Writer:
    """Many values for a small array go, a part at a time, to tables that are merged in order."""
    dtype, shape, strides = array
    ordered = [k for k, n in enumerate(pattern.shape) if pattern.kept[k] is None and n > 1]
    count, size = math.prod(pattern.shape), math.prod(shape)
    parts = min(count // _SMALLEST_PART, count // (_VALUES_PER_ELEMENT * size), _MOST_PARTS)
    if not (
        update.merge
        and parts > 1
        and len(ordered) == 1
        and count < _ENOUGH_LINES * pattern.shape[ordered[0]]
    ):
        return _Writer(
            scatter_grid(walk_of(pattern, array, values, indices), update.combine, threads)
        )

    parts = power_of_two_up_to(parts)  # which most thread counts share evenly
    own = native(dtype)
    dense = dense_strides(shape, own.itemsize)
    padded = size + 128 // own.itemsize  # so that no two tables share a cache line
    walk = walk_of(pattern, (own, shape, dense), values, indices)
    scatter = split_scatter_grid(walk, update.combine, parts, padded * own.itemsize)
    merging = [Axis(parts, (0, padded * own.itemsize))]
    merging += [Axis(n, (strides[k], dense[k])) for k, n in enumerate(shape)]
    merge = scatter_grid(Walk(merging, (dtype, own), [], False), update.merge, 1)
    return _Writer(scatter, (parts * padded,), merge)
