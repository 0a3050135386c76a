"""Reading the elements or slices that indices name."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.intmath import round_up
from fastops._kernels.copy.strided import contiguous, copied
from fastops._kernels.index.checking import check_indices
from fastops._kernels.index.plans import Pattern
from fastops._kernels.index.results import gathered
from fastops._kernels.index.sites import Sites
from fastops._ops.define import Ref, Tensor, operator
from fastops._ops.index import index_patterns as patterns
from fastops._ops.index.index_patterns import as_index_vector, as_indices
from fastops._ops.linalg.norms import vector_norm
from fastops._ops.pointwise.arithmetic import mul
from fastops._ops.pointwise.division import floor_divide, remainder
from fastops._ops.reduce.unique import unique
from fastops._ops.samples import Call, Data, call
from fastops._ops.settings import real_number
from fastops._ops.sizes import check_shape, per_axis
from fastops._plan import grid, operands
from fastops._plan.dims import one_dim
from fastops._plan.operands import as_int
from fastops._plan.steps import host_step

COPIED_PER_INDEX = 16  # elements that cost as much to copy as one flat index does to unravel


@operator(aten="gather", samples=lambda d: [call(d.x, dim, d.indices(*d.shape)) for dim in (1, 0)])
def gather(input: Ref, dim: int, index: Ref, *, sparse_grad: bool = False) -> Ref:
    """`input[index[i, j], j]` for dim 0, `input[i, index[i, j]]` for dim 1, and so on.

    The result has the shape of `index`, which is not broadcast. Negative indices are refused.

    >>> x = np.array([[1.0, 5.0, 3.0], [4.0, 2.0, 6.0]])
    >>> fo.gather(x, 1, [[2], [0]])  # one column for each row
    array([[3.],
           [4.]])
    """
    indices, axis = as_indices("gather", index), one_dim("gather", dim, input.ndim)
    pattern = patterns.of_elements("gather", input.shape, axis, index.shape)
    return gathered(Sites("gather", pattern, [indices]), input)


def _is_line(array: Ref) -> bool:
    return array.ndim == 1 or array.flags.c_contiguous


def flattened(array: Ref) -> Ref:
    return (array if _is_line(array) else copied(array)).reshape(-1)


def _take_flat(name: str, array: Ref, index: Ref, wraps: bool) -> Ref:
    if _is_line(array) or array.size <= COPIED_PER_INDEX * index.size:
        array, indices = flattened(array), [index]
    else:
        check_indices(name, index, array.size, negative=wraps)
        array = array.squeeze()
        indices = unravelled(index, array.shape)
    pattern = Pattern(index.shape, (None,) * index.ndim, tuple(range(array.ndim)), wraps=wraps)
    return gathered(Sites(name, pattern, indices), array)


def unravelled(index: Ref, shape: tuple[int, ...]) -> list[Ref]:
    coordinates = []
    for extent in reversed(shape[1:]):
        coordinates.append(remainder(index, extent))
        index = floor_divide(index, extent)
    return [index, *reversed(coordinates)]


@operator(samples=lambda d: [call(d.indices(d.size, below=d.size), (4, d.n // 4, d.n))])
def unravel_index(indices: Ref, shape: int | Sequence[int]) -> tuple[Ref, ...]:
    """The int64 coordinates of flat positions in an array of this shape, one array for each axis.

    A position outside the array raises, where torch wraps it.
    """
    name = "unravel_index"
    if indices.dtype.kind not in "iu":
        raise TypeError(f"{name}: indices must be integers, got {indices.dtype}")
    extents = per_axis(name, "shape", shape)
    check_shape(name, extents, 1)
    check_indices(name, indices, math.prod(extents), negative=False)
    flat = contiguous(indices, dt.INT64) if len(extents) > 1 else copied(indices, dt.INT64)
    return tuple(unravelled(flat, tuple(max(n, 1) for n in extents))) if extents else ()


@operator(aten="take", samples=lambda d: [call(d.x, d.indices(d.size, below=d.size))])
def take(input: Ref, index: Ref) -> Ref:
    """The elements at these positions of the flattened input. Negative ones count from the end."""
    return _take_flat("take", input, as_indices("take", index, int32=False), wraps=True)


@operator(
    aten="take_along_dim",
    samples=lambda d: [call(d.x, d.indices(*d.shape), dim) for dim in (1, 0)],
)
def take_along_dim(input: Ref, indices: Ref, dim: int | None = None) -> Ref:
    """`gather` with the other dims broadcast, or on flattened arrays if `dim` is None.

    Along a `dim`, negative indices count from the end. One that is out of range raises, where
    torch takes it modulo the size.
    """
    name, shape = "take_along_dim", input.shape
    index = as_indices(name, indices, int32=False)
    if dim is None:
        return _take_flat(name, input, flattened(index), wraps=False)
    axis = one_dim(name, dim, input.ndim)
    if input.ndim != index.ndim:
        raise ValueError(f"{name}: the indices {index.shape} and the input {shape} differ in rank")
    lines = (*shape[:axis], *index.shape[axis : axis + 1], *shape[axis + 1 :])
    pattern = patterns.along(operands.broadcast(name, [lines, index.shape]), axis, wraps=True)
    return gathered(Sites(name, pattern, [index]), input)


def _selections(d: Data) -> list[Call]:
    cases = (d.x, 0), (d.x, 1), (d.flat, 0), (d.rows(3), 0), (d.x.reshape(2, -1), 0)
    return [call(x, dim, d.indices(x.shape[dim], below=x.shape[dim])) for x, dim in cases]


@operator(aten="index_select index_select.out", samples=_selections)
def index_select(input: Ref, dim: int, index: Ref) -> Ref:
    """The slices along `dim` that a 1-d `index` names. Negative indices are refused."""
    name = "index_select"
    indices, axis = as_index_vector(name, index), one_dim(name, dim, input.ndim)
    if not input.ndim and index.size != 1:
        raise ValueError(f"{name}: a 0-d input takes one index, got {index.size}")
    pattern = patterns.of_slices(input.shape, axis, (index.size,) if input.ndim else ())
    return gathered(Sites(name, pattern, [indices]), input)


def limit_row_norms(name: str, table: Ref, indices: Ref, max_norm: Any, norm_type: Any) -> None:
    """Scale down, in place, the indexed rows of a matrix whose norm is above `max_norm`."""
    limit = real_number(name, "max_norm", max_norm)
    order = real_number(name, "norm_type", norm_type)
    dtype = dt.canonical(name, table.dtype)
    if dtype not in dt.INEXACT:
        raise TypeError(f"{name}: max_norm needs a floating-point weight, got {dtype}")
    operands.check_out(name, table, table.shape, dtype)
    if indices.size:
        check_indices(name, indices, len(table), negative=False)
        host_step(_scale_long_rows, table, name, indices, limit, order)


def _scale_long_rows(table: Tensor, name: str, indices: Tensor, limit: float, order: float) -> None:
    dtype = dt.compute_dtype(dt.canonical(name, table.dtype))

    def rows_at(index: Tensor) -> tuple[Sites, Tensor]:
        sites = Sites(name, patterns.of_slices(table.shape, 0, index.shape), [index])
        return sites, sites.read(table, grid.empty(sites.pattern.shape, dtype))

    distinct = unique(indices)
    # Repeat up to an eighth of the rows, so that the norm needs only a few plans for all counts.
    count = len(distinct)
    padded = np.resize(distinct, round_up(count, 1 << max(count.bit_length() - 4, 0)))
    norms = vector_norm(rows_at(padded)[1], order, 1)[:count]
    with np.errstate(all="ignore"):
        too_long = norms > limit
        factors = limit / (norms[too_long, None] + 1e-7)
    sites, rows = rows_at(distinct[too_long])
    sites.write(table, mul(rows, factors, out=rows))


@operator(
    aten="embedding embedding.out", writes="weight", samples=lambda d: [call(d.indices(d.n), d.x)]
)
def embedding(
    input: Ref,
    weight: Ref,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Ref:
    """The row of `weight` for each index in `input`. Negative indices are refused.

    With `max_norm`, those rows are first scaled down to that norm, **in `weight` itself**.
    `padding_idx`, `scale_grad_by_freq` and `sparse` concern gradients, so they change nothing.

    >>> table = np.array([[0.0, 0.5], [1.0, 1.5], [2.0, 2.5]])
    >>> fo.embedding([2, 0], table)
    array([[2. , 2.5],
           [0. , 0.5]])
    """
    name = "embedding"
    indices = as_indices(name, input)
    if weight.ndim != 2:
        raise ValueError(f"{name}: the weight must be 2-d, got shape {weight.shape}")
    rows = len(weight)
    padding = 0 if padding_idx is None else as_int(name, "padding_idx", padding_idx)
    if not -rows <= padding < max(rows, 1):
        raise ValueError(f"{name}: padding_idx={padding_idx} is out of range for {rows} rows")
    if max_norm is not None:
        limit_row_norms(name, weight, indices, max_norm, norm_type)
    return gathered(
        Sites(name, patterns.of_slices(weight.shape, 0, input.shape), [indices]), weight
    )
