"""`Sites`: the elements of an array that some indices name, to be read or written."""

import functools
import math
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple, NoReturn

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.common.axes import Axis
from fastops._kernels.copy.strided import copy_into, native
from fastops._kernels.index.checking import check_indices
from fastops._kernels.index.loops import Combine
from fastops._kernels.index.plans import (
    Pattern,
    Walk,
    gather_grid,
    scatter_grid,
    split_scatter_grid,
    walk_of,
)
from fastops._plan import grid
from fastops._plan.describing import describing
from fastops._plan.grid import Grid
from fastops._plan.storage import address_of
from fastops._plan.strides import Layout, dense_strides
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
_LAYOUT = attrgetter("dtype", "shape", "strides")
_UNUSED_SCALE = np.zeros((), dt.COMPLEX128)


class Sites:
    """Indices with their pattern, for op `name`.

    Reading and writing raise at a bad index, but may have written by then. `check` first where
    the user could see that.
    """

    __slots__ = ("_first", "_more", "indices", "name", "pattern")

    def __init__(self, name: str, pattern: Pattern, indices: Sequence[ndarray]) -> None:
        self.name, self.pattern, self.indices = name, pattern, indices
        # A task gets the first index, and the addresses of the others.
        self._first = indices[0] if indices else None
        self._more = np.array([*map(address_of, indices[1:])]) if len(indices) > 1 else None

    def check(self, array: ndarray) -> None:
        if all(index.size for index in self.indices):
            for index, axis in zip(self.indices, self.pattern.indexed, strict=True):
                bound = array.shape[axis] if array.ndim else 1
                check_indices(self.name, index, bound, negative=self.pattern.wraps)

    def read(self, array: ndarray, values: ndarray) -> ndarray:
        """Fill and return `values`."""
        if describing():
            return values
        if not (array.size and values.size):
            self.check(array)
            return values
        gather = _reader(self.pattern, *map(_LAYOUT, (array, values, *self.indices)))
        if gather.run(array, values, self._first, self._more):
            self._fail(array)
        return values

    def write(
        self, array: ndarray, values: ndarray, update: Update = ASSIGN, scale: ndarray | None = None
    ) -> None:
        """`scale`, for an update that uses one, is 0-d and has the array's dtype."""
        if describing():
            return
        if not array.size or 0 in self.pattern.shape:
            return self.check(array)
        layouts = map(_LAYOUT, (array, values, *self.indices))
        scatter, tables, merge = _writer(self.pattern, update, threads.get_num_threads(), *layouts)
        into, scale = array, _UNUSED_SCALE if scale is None else scale
        if merge:
            into = grid.empty(tables, native(array.dtype))
            neutral = update.start(into.dtype)
            if not update.neutral and into.dtype in dt.INEXACT:
                np.negative(neutral, out=neutral)  # adding 0 would turn -0 into 0
            copy_into(into, neutral)
        if scatter.run(into, values, self._first, self._more, scale):
            self._fail(array)
        if merge:
            merge.run(array, into, None, None, scale)

    def _fail(self, array: ndarray) -> NoReturn:
        self.check(array)
        raise IndexError(f"{self.name}: the indices changed while they were being used")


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

    parts = 1 << parts.bit_length() - 1  # which most thread counts share evenly
    own = native(dtype)
    dense = dense_strides(shape, own.itemsize)
    padded = size + 128 // own.itemsize  # so that no two tables share a cache line
    walk = walk_of(pattern, (own, shape, dense), values, indices)
    scatter = split_scatter_grid(walk, update.combine, parts, padded * own.itemsize)
    merging = [Axis(parts, (0, padded * own.itemsize))]
    merging += [Axis(n, (strides[k], dense[k])) for k, n in enumerate(shape)]
    merge = scatter_grid(Walk(merging, (dtype, own), [], False), update.merge, 1)
    return _Writer(scatter, (parts * padded,), merge)
