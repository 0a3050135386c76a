"""The ways in which a statistic spans the chunks of Dask arrays."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph

from fastops._core.dtypes import INT64, DType

_MERGED_AT_ONCE = 8  # parts


def _meta(ndim: int, dtype: DType) -> np.ndarray:
    return np.empty((0,) * ndim, dtype)


def _lazy(x: Any) -> Any:
    return da.from_array(x, -1) if isinstance(x, np.ndarray) else x


def _joined(x: Any, axes: Sequence[int]) -> Any:
    """With one chunk along these axes. The others are cut finer, if that has made chunks large."""
    if all(x.numblocks[axis] == 1 for axis in axes):
        return x
    if not x.size:
        return x.rechunk(-1)
    return x.rechunk({axis: -1 if axis in axes else "auto" for axis in range(x.ndim)})


def carried(
    run: Callable[..., Any], arrays: Sequence[Any], axis: int, back: bool, dtype: DType
) -> Any:
    """`run(state, *chunks)` gives a chunk's result and the next state. The first state is None."""
    shape = arrays[0].shape
    arrays = [da.broadcast_to(_lazy(x), shape) for x in arrays]
    index = tuple(range(len(shape)))
    _, arrays = da.core.unify_chunks(*(item for x in arrays for item in (x, index)))
    name = f"carry-{tokenize(run, axis, back, *arrays)}"
    pair, state, graph = f"pair-{name}", f"state-{name}", dict[Any, Any]()
    for at in np.ndindex(arrays[0].numblocks):
        before = (*at[:axis], at[axis] + (1 if back else -1), *at[axis + 1 :])
        initial = (state, *before) if 0 <= before[axis] < arrays[0].numblocks[axis] else None
        graph[pair, *at] = (run, initial, *((x.name, *at) for x in arrays))
        graph[name, *at] = (operator.getitem, (pair, *at), 0)
        graph[state, *at] = (operator.getitem, (pair, *at), 1)
    layers = HighLevelGraph.from_collections(name, graph, dependencies=arrays)
    return da.Array(layers, name, arrays[0].chunks, meta=_meta(len(shape), dtype))


def merged(
    fold: Callable[..., Any],
    merge: Callable[..., Any],
    values: Any,
    labels: Any,
    fields: int,
    groups: int,
    dtype: DType,
) -> Any:
    """`fold(values, labels, start)` makes a chunk's part, and `merge(parts, dtype)` joins parts.

    The labelled axes come last. Only the first keeps its chunks, so that the parts are in order.
    """
    first, ndim = values.ndim - labels.ndim, values.ndim
    if isinstance(values, np.ndarray):
        values = da.from_array(values, (*values.shape[:first], *labels.chunks))
    values = _joined(values, range(first + 1, ndim))
    labels = _lazy(labels).rechunk(values.chunks[first:])
    starts = np.cumsum((0, *values.chunks[first][:-1])) * math.prod(labels.shape[1:])
    parts = da.blockwise(
        fold, (first, ndim, *range(first), ndim + 1),
        values, tuple(range(ndim)),
        labels, tuple(range(first, ndim)),
        da.from_array(starts, 1), (first,),
        new_axes={ndim: fields, ndim + 1: groups},
        adjust_chunks={first: 1},
        align_arrays=False,
        concatenate=True,
        meta=_meta(first + 3, INT64),
    )  # fmt: skip
    while parts.shape[0] > _MERGED_AT_ONCE:
        parts = parts.rechunk({0: _MERGED_AT_ONCE})
        chunks = ((1,) * parts.numblocks[0], *parts.chunks[1:])
        parts = parts.map_blocks(
            functools.partial(merge, dtype=None), chunks=chunks, meta=parts._meta
        )
    finish = functools.partial(merge, dtype=dtype)
    return parts.map_blocks(finish, drop_axis=(0, 1), meta=_meta(first + 1, dtype))


def one_group(chunks: Any) -> Any:
    return da.zeros(tuple(map(sum, chunks)), dtype=np.int8, chunks=chunks)


def whole(
    function: Callable[..., Any],
    x: Any,
    axes: Sequence[int],
    layout: Sequence[int | tuple[int]],
    dtype: DType,
) -> Any:
    """`function` of chunks that are whole along `axes`.

    `layout` has, for each axis of its result, an axis of `x` or else a new length in a tuple.
    """
    index = [x.ndim + k if isinstance(axis, tuple) else axis for k, axis in enumerate(layout)]
    new = {x.ndim + k: axis[0] for k, axis in enumerate(layout) if isinstance(axis, tuple)}
    source, meta = (_joined(x, axes), tuple(range(x.ndim))), _meta(len(index), dtype)
    return da.blockwise(function, tuple(index), *source, new_axes=new, concatenate=True, meta=meta)
