"""Embedding bags: a sum, mean or maximum over each group of a table's rows."""

from typing import Any, Literal

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.promotion import Promote
from fastops._kernels.index.bags import reduce_bags
from fastops._kernels.index.checking import check_indices
from fastops._kernels.map.pointwise import Search
from fastops._ops.define import ArrayLike, Tensor, operator
from fastops._ops.index.gathering import limit_row_norms
from fastops._ops.index.sparse_indices import as_integers
from fastops._ops.settings import check_flags
from fastops._plan import grid, operands
from fastops._plan.describing import describing

_NAME = "embedding_bag"
_any_greater = Search(_NAME, lambda a, b: a > b, Promote(dt.INTEGER))


def _check_offsets(offsets: ndarray, count: int) -> None:
    if describing() or not offsets.size:
        return
    if offsets[0] != 0:
        raise ValueError(f"{_NAME}: the first offset must be 0, got {offsets[0]}")
    if _any_greater.run(offsets[:-1], offsets[1:]):
        at = int(np.argmax(offsets[:-1] > offsets[1:]))
        raise ValueError(f"{_NAME}: offsets fall from {offsets[at]} to {offsets[at + 1]}")
    if int(offsets[-1]) > count:
        raise IndexError(f"{_NAME}: offset {offsets[-1]} is out of range for {count} indices")


def _bags(indices: ndarray, offsets: Any, has_end: bool) -> tuple[ndarray | None, int]:
    """Where the bags start (None for rows), and the length of `indices` that they cover."""
    if indices.ndim not in (1, 2):
        raise ValueError(f"{_NAME}: the input must be 1-d or 2-d, got shape {indices.shape}")
    if (offsets is None) != (indices.ndim == 2):
        needs = "needs" if offsets is None else "takes no"
        raise ValueError(f"{_NAME}: an input of shape {indices.shape} {needs} offsets")
    if offsets is None:
        return None, len(indices)
    starts = as_integers(_NAME, "offsets", offsets)
    if starts.ndim != 1:
        raise ValueError(f"{_NAME}: offsets must be 1-d, got shape {starts.shape}")
    if has_end and not starts.size:
        raise ValueError(f"{_NAME}: include_last_offset needs at least one offset, got none")
    _check_offsets(starts, indices.size)
    return (starts[:-1], int(starts[-1])) if has_end else (starts, indices.size)


def _check_mode(mode: Any, scale_grad_by_freq: bool, sparse: bool, weighted: bool) -> None:
    if not isinstance(mode, str) or mode not in ("sum", "mean", "max"):
        raise ValueError(f"{_NAME}: mode must be 'sum', 'mean' or 'max', got {mode!r}")
    if mode == "max" and (scale_grad_by_freq or sparse):
        raise ValueError(f"{_NAME}: mode 'max' takes neither scale_grad_by_freq nor sparse")
    if weighted and mode != "sum":
        raise ValueError(f"{_NAME}: per_sample_weights need mode 'sum', got {mode!r}")


def _as_factors(value: Any, shape: tuple[int, ...], dtype: DType) -> ndarray:
    factors = operands.as_array(_NAME, value)
    if dt.canonical(_NAME, factors.dtype) != dtype:
        raise TypeError(f"{_NAME}: expected per_sample_weights of {dtype}, got {factors.dtype}")
    if factors.shape != shape:
        raise ValueError(f"{_NAME}: per_sample_weights have shape {factors.shape}, not {shape}")
    return factors


def _padding_row(padding_idx: Any, rows: int) -> int:
    """The row to leave out, or -1."""
    if padding_idx is None:
        return -1
    row = operands.as_int(_NAME, "padding_idx", padding_idx)
    if not -rows <= row < rows:
        raise ValueError(f"{_NAME}: padding_idx={row} is out of range for {rows} rows")
    return row % rows


@operator()
def embedding_bag(
    input: ArrayLike,
    weight: ArrayLike,
    offsets: ArrayLike | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: Literal["sum", "mean", "max"] = "mean",
    sparse: bool = False,
    per_sample_weights: ArrayLike | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The sum, mean or maximum of the rows of `weight` that each bag of indices names.

    Bags are the rows of a 2-d input, or start at `offsets` in a 1-d one. Indices equal to
    `padding_idx` are left out, and an empty bag gives zeros. With `max_norm`, the named rows are
    first scaled down to that norm, **in `weight` itself**. `scale_grad_by_freq` and `sparse`
    concern gradients, so they change nothing. A maximum is NaN if any of its values is, where
    torch keeps a NaN only from a bag's first row.
    """
    indices, table = as_integers(_NAME, "indices", input), operands.as_array(_NAME, weight)
    dtype, weighted = dt.canonical(_NAME, table.dtype), per_sample_weights is not None
    factors = _as_factors(per_sample_weights, indices.shape, dtype) if weighted else None
    if dtype not in dt.FLOATING:
        raise TypeError(f"{_NAME}: not defined for {dtype}")
    if table.ndim != 2:
        raise ValueError(f"{_NAME}: the weight must be 2-d, got shape {table.shape}")
    check_flags(
        _NAME,
        scale_grad_by_freq=scale_grad_by_freq,
        sparse=sparse,
        include_last_offset=include_last_offset,
    )
    _check_mode(mode, scale_grad_by_freq, sparse, weighted)
    padding = _padding_row(padding_idx, len(table))
    starts, end = _bags(indices, offsets, include_last_offset)
    check_indices(_NAME, indices, len(table), negative=False)
    result = grid.empty((end if starts is None else len(starts), table.shape[1]), dtype)
    if max_norm is not None:
        limit_row_norms(_NAME, table, indices, max_norm, norm_type)
    reduce_bags(result, table, indices[:end], starts, mode, factors, padding)
    return operands.like_inputs(result, (input, weight, offsets, per_sample_weights))
