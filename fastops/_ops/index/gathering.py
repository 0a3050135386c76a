"""Reading the elements or slices that indices name."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._kernels.copy.strided import copied
from fastops._kernels.index.checking import check_indices
from fastops._kernels.index.plans import Pattern
from fastops._kernels.index.results import gathered
from fastops._kernels.index.sites import Sites
from fastops._ops.define import ArrayLike, Out, Tensor, operator
from fastops._ops.index import index_patterns as patterns
from fastops._ops.index.index_patterns import as_index_vector, as_indices
from fastops._ops.linalg.norms import vector_norm
from fastops._ops.pointwise.arithmetic import mul
from fastops._ops.pointwise.division import floor_divide, remainder
from fastops._ops.reduce.unique import unique
from fastops._ops.settings import real_number
from fastops._plan import grid, operands
from fastops._plan.describing import describing
from fastops._plan.dims import one_dim
from fastops._plan.operands import as_int, as_tensor

_COPIED_PER_INDEX = 16  # elements that cost as much to copy as one flat index does to unravel


@operator(aten="gather")
def gather(
    input: ArrayLike, dim: int, index: ArrayLike, *, sparse_grad: bool = False, out: Out = None
) -> Tensor:
    """`input[index[i, j], j]` for dim 0, `input[i, index[i, j]]` for dim 1, and so on.

    The result has the shape of `index`, which is not broadcast. Negative indices are refused.
    """
    array, indices = as_tensor("gather", input), as_indices("gather", index)
    axis = one_dim("gather", dim, array.ndim)
    pattern = patterns.of_elements("gather", array.shape, axis, indices.shape)
    return gathered(Sites("gather", pattern, (indices,)), array, out, (input, index))


@functools.lru_cache(maxsize=1024)
def _flat_pattern(shape: tuple[int, ...], axes: int, wraps: bool) -> Pattern:
    return Pattern(shape, (None,) * len(shape), tuple(range(axes)), wraps=wraps)


def _take_flat(
    name: str, array: Tensor, index: Tensor, wraps: bool, out: Out, inputs: Sequence[Any]
) -> Tensor:
    indices = [index]
    if array.ndim == 1 or array.flags.c_contiguous or describing():
        array = array.reshape(-1)
    elif array.size <= _COPIED_PER_INDEX * index.size:
        array = copied(array).reshape(-1)
    else:
        check_indices(name, index, array.size, negative=wraps)
        array = array.squeeze()
        indices = _unravelled(index, array.shape)
    sites = Sites(name, _flat_pattern(index.shape, len(indices), wraps), indices)
    return gathered(sites, array, out, inputs)


def _unravelled(index: Tensor, shape: tuple[int, ...]) -> list[Tensor]:
    coordinates = []
    for extent in reversed(shape[1:]):
        coordinates.append(remainder(index, extent))
        index = floor_divide(index, extent)
    return [index, *reversed(coordinates)]


@operator(aten="take")
def take(input: ArrayLike, index: ArrayLike, *, out: Out = None) -> Tensor:
    """The elements at these positions of the flattened input. Negative ones count from the end."""
    array, indices = as_tensor("take", input), as_indices("take", index, int32=False)
    return _take_flat("take", array, indices, True, out, (input, index))


@functools.lru_cache(maxsize=1024)
def _broadcast_along(shape: tuple[int, ...], axis: int, index: tuple[int, ...]) -> Pattern:
    name = "take_along_dim"
    if len(shape) != len(index):
        raise ValueError(f"{name}: the indices {index} and the input {shape} differ in rank")
    lines = (*shape[:axis], *index[axis : axis + 1], *shape[axis + 1 :])
    return patterns.along(operands.broadcast(name, [lines, index]), axis, wraps=True)


@operator(aten="take_along_dim")
def take_along_dim(
    input: ArrayLike, indices: ArrayLike, dim: int | None = None, *, out: Out = None
) -> Tensor:
    """`gather` with the other dims broadcast, or on flattened arrays if `dim` is None.

    Along a `dim`, negative indices count from the end. One that is out of range raises, where
    torch takes it modulo the size.
    """
    name, inputs = "take_along_dim", (input, indices)
    array, index = as_tensor(name, input), as_indices(name, indices, int32=False)
    if dim is None:
        return _take_flat(name, array, index.reshape(-1), False, out, inputs)
    pattern = _broadcast_along(array.shape, one_dim(name, dim, array.ndim), index.shape)
    return gathered(Sites(name, pattern, (index,)), array, out, inputs)


@operator(aten="index_select.out")
def index_select(input: ArrayLike, dim: int, index: ArrayLike, *, out: Out = None) -> Tensor:
    """The slices along `dim` that a 1-d `index` names. Negative indices are refused."""
    name = "index_select"
    array, indices = as_tensor(name, input), as_index_vector(name, index)
    axis = one_dim(name, dim, array.ndim)
    if not array.ndim and indices.size != 1:
        raise ValueError(f"{name}: a 0-d input takes one index, got {indices.size}")
    pattern = patterns.of_slices(array.shape, axis, (indices.size,) if array.ndim else ())
    return gathered(Sites(name, pattern, (indices,)), array, out, (input, index))


def limit_row_norms(name: str, weight: Any, indices: Tensor, max_norm: Any, norm_type: Any) -> None:
    """Scale down, in place, the indexed rows of a matrix whose norm is above `max_norm`."""
    limit = real_number(name, "max_norm", max_norm)
    order = real_number(name, "norm_type", norm_type)
    table = operands.as_out(name, weight)
    dtype = dt.canonical(name, table.dtype)
    if dtype not in dt.INEXACT:
        raise TypeError(f"{name}: max_norm needs a floating-point weight, got {dtype}")
    operands.check_out(name, table, table.shape, dtype)
    if describing() or not indices.size:
        return
    check_indices(name, indices, len(table), negative=False)

    def rows_at(index: Tensor) -> tuple[Sites, Tensor]:
        sites = Sites(name, patterns.of_slices(table.shape, 0, index.shape), (index,))
        return sites, sites.read(table, grid.empty(sites.pattern.shape, dt.compute_dtype(dtype)))

    if table.size:
        distinct = unique(indices)
        norms = vector_norm(rows_at(distinct)[1], order, 1)
        with np.errstate(all="ignore"):
            too_long = norms > limit
            factors = limit / (norms[too_long, None] + 1e-7)
        sites, rows = rows_at(distinct[too_long])
        sites.write(table, mul(rows, factors, out=rows))


@operator(aten="embedding.out")
def embedding(
    input: ArrayLike,
    weight: ArrayLike,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
    *,
    out: Out = None,
) -> Tensor:
    """The row of `weight` for each index in `input`. Negative indices are refused.

    With `max_norm`, those rows are first scaled down to that norm, **in `weight` itself**.
    `padding_idx`, `scale_grad_by_freq` and `sparse` concern gradients, so they change nothing.
    """
    name = "embedding"
    indices, table = as_indices(name, input), as_tensor(name, weight)
    if table.ndim != 2:
        raise ValueError(f"{name}: the weight must be 2-d, got shape {table.shape}")
    rows = len(table)
    padding = 0 if padding_idx is None else as_int(name, "padding_idx", padding_idx)
    if not -rows <= padding < max(rows, 1):
        raise ValueError(f"{name}: padding_idx={padding_idx} is out of range for {rows} rows")
    pattern = patterns.of_slices(table.shape, 0, indices.shape)
    if max_norm is not None:
        if out is not None:
            operands.as_outs(name, out, pattern.shape, [dt.canonical(name, table.dtype)])
        limit_row_norms(name, table, indices, max_norm, norm_type)
    return gathered(Sites(name, pattern, (indices,)), table, out, (input, weight))
