"""Embedding bags: a sum, mean or maximum over each group of a table's rows."""

from typing import Any, Literal, NoReturn

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.promotion import Promote
from fastops._kernels.index.bags import reduce_bags
from fastops._kernels.index.checking import any_outside, check_indices
from fastops._kernels.map.pointwise import Search
from fastops._ops.define import Ref, operator
from fastops._ops.index.gathering import limit_row_norms
from fastops._ops.index.sparse_indices import as_integers
from fastops._ops.samples import call
from fastops._ops.settings import check_flags
from fastops._plan import operands
from fastops._plan.refs import new
from fastops._plan.steps import Host, step

_NAME = "embedding_bag"
_any_greater = Search(_NAME, lambda a, b: a > b, Promote(dt.INTEGER))


def _check_offsets(offsets: Ref, count: int) -> None:
    refusal = Host(_refuse_offsets, offsets, count)
    any_outside.if_found(refusal, offsets[:1], 0, 1)
    _any_greater.if_found(refusal, offsets[:-1], offsets[1:])
    any_outside.if_found(refusal, offsets[-1:], 0, count + 1)


def _refuse_offsets(offsets: ndarray, count: int) -> NoReturn:
    if offsets[0] != 0:
        raise ValueError(f"{_NAME}: the first offset must be 0, got {offsets[0]}")
    if (falls := offsets[:-1] > offsets[1:]).any():
        at = int(np.argmax(falls))
        raise ValueError(f"{_NAME}: offsets fall from {offsets[at]} to {offsets[at + 1]}")
    raise IndexError(f"{_NAME}: offset {offsets[-1]} is out of range for {count} indices")


def _count_bags(indices: Ref, offsets: Ref | None, has_end: bool) -> int:
    if indices.ndim not in (1, 2):
        raise ValueError(f"{_NAME}: the input must be 1-d or 2-d, got shape {indices.shape}")
    if (offsets is None) != (indices.ndim == 2):
        needs = "needs" if offsets is None else "takes no"
        raise ValueError(f"{_NAME}: an input of shape {indices.shape} {needs} offsets")
    if offsets is None:
        return len(indices)
    starts = as_integers(_NAME, "offsets", offsets)
    if starts.ndim != 1:
        raise ValueError(f"{_NAME}: offsets must be 1-d, got shape {starts.shape}")
    if has_end and not starts.size:
        raise ValueError(f"{_NAME}: include_last_offset needs at least one offset, got none")
    _check_offsets(starts, indices.size)
    return len(starts) - bool(has_end)


def _check_mode(mode: Any, scale_grad_by_freq: bool, sparse: bool, weighted: bool) -> None:
    if not isinstance(mode, str) or mode not in ("sum", "mean", "max"):
        raise ValueError(f"{_NAME}: mode must be 'sum', 'mean' or 'max', got {mode!r}")
    if mode == "max" and (scale_grad_by_freq or sparse):
        raise ValueError(f"{_NAME}: mode 'max' takes neither scale_grad_by_freq nor sparse")
    if weighted and mode != "sum":
        raise ValueError(f"{_NAME}: per_sample_weights need mode 'sum', got {mode!r}")


def _check_factors(factors: Ref, shape: tuple[int, ...], dtype: DType) -> None:
    if dt.canonical(_NAME, factors.dtype) != dtype:
        raise TypeError(f"{_NAME}: expected per_sample_weights of {dtype}, got {factors.dtype}")
    if factors.shape != shape:
        raise ValueError(f"{_NAME}: per_sample_weights have shape {factors.shape}, not {shape}")


def _padding_row(padding_idx: Any, rows: int) -> int:
    """The row to leave out, or -1."""
    if padding_idx is None:
        return -1
    row = operands.as_int(_NAME, "padding_idx", padding_idx)
    if not -rows <= row < rows:
        raise ValueError(f"{_NAME}: padding_idx={row} is out of range for {rows} rows")
    return row % rows


@operator(
    writes="weight",
    samples=lambda d: [
        call(d.indices(d.n), d.x, np.arange(0, d.n, 4), mode=m) for m in ("mean", "sum", "max")
    ],
    aten="_embedding_bag",
)
def embedding_bag(
    input: Ref,
    weight: Ref,
    offsets: Ref | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: Literal["sum", "mean", "max"] = "mean",
    sparse: bool = False,
    per_sample_weights: Ref | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Ref:
    """The sum, mean or maximum of the rows of `weight` that each bag of indices names.

    Bags are the rows of a 2-d input, or start at `offsets` in a 1-d one. Indices equal to
    `padding_idx` are left out, and an empty bag gives zeros. With `max_norm`, the named rows are
    first scaled down to that norm, **in `weight` itself**. `scale_grad_by_freq` and `sparse`
    concern gradients, so they change nothing. A maximum is NaN if any of its values is, where
    torch keeps a NaN only from a bag's first row.
    """
    indices, dtype = as_integers(_NAME, "indices", input), dt.canonical(_NAME, weight.dtype)
    if per_sample_weights is not None:
        _check_factors(per_sample_weights, indices.shape, dtype)
    if dtype not in dt.FLOATING:
        raise TypeError(f"{_NAME}: not defined for {dtype}")
    if weight.ndim != 2:
        raise ValueError(f"{_NAME}: the weight must be 2-d, got shape {weight.shape}")
    check_flags(
        _NAME,
        scale_grad_by_freq=scale_grad_by_freq,
        sparse=sparse,
        include_last_offset=include_last_offset,
    )
    _check_mode(mode, scale_grad_by_freq, sparse, per_sample_weights is not None)
    padding = _padding_row(padding_idx, len(weight))
    result = new((_count_bags(indices, offsets, include_last_offset), weight.shape[1]), dtype)
    check_indices(_NAME, indices, len(weight), negative=False)
    if max_norm is not None:
        limit_row_norms(_NAME, weight, indices, max_norm, norm_type)
    return step(reduce_bags, result, weight, indices, offsets, mode, per_sample_weights, padding)
