"""Reducing runs of slices, which their lengths or their offsets mark out."""

from typing import Literal

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._kernels.index.segments import FOLDS, reduce_segments
from fastops._ops.define import Ref, operator
from fastops._ops.index.index_patterns import as_indices
from fastops._ops.samples import Call, Data, call
from fastops._ops.settings import as_double, check_flags
from fastops._plan.dims import one_dim
from fastops._plan.refs import new
from fastops._plan.steps import host_step, step

_NAME = "segment_reduce"


def _check_range(label: str, values: ndarray, size: int) -> None:
    for value in values.min(initial=0), values.max(initial=0):
        if not 0 <= int(value) <= size:
            raise ValueError(f"{_NAME}: {label} must be from 0 to {size}, got {value}")


def _from_lengths(edges: ndarray, lengths: ndarray, size: int, may_fall_short: bool) -> None:
    _check_range("lengths", lengths, size)
    edges[..., 0] = 0
    np.cumsum(lengths, -1, dt.INT64, edges[..., 1:])
    for total in edges[..., -1].min(), edges[..., -1].max():
        if total != size and not (may_fall_short and 0 <= total < size):
            raise ValueError(f"{_NAME}: the lengths add up to {total}, but the axis has {size}")


def _from_offsets(edges: ndarray, offsets: ndarray, size: int) -> None:
    edges[...] = offsets
    _check_range("offsets", edges, size)
    if (falls := edges[..., 1:] < edges[..., :-1]).any():
        raise ValueError(
            f"{_NAME}: offsets must not fall, but one falls to {edges[..., 1:][falls][0]}"
        )


def _samples(d: Data) -> list[Call]:
    def offsets(size: int) -> ndarray:
        return np.sort(np.r_[0, d.indices(size // 16, below=size), size])

    return [
        call(x, reduce, lengths=np.diff(offsets(len(x)))) for reduce in FOLDS for x in (d.x, d.flat)
    ]


@operator(aten="segment_reduce segment_reduce.out", samples=_samples)
def segment_reduce(
    data: Ref,
    reduce: Literal["sum", "mean", "prod", "max", "min"],
    *,
    lengths: Ref | None = None,
    indices: Ref | None = None,
    offsets: Ref | None = None,
    axis: int = 0,
    unsafe: bool = False,
    initial: float | None = None,
) -> Ref:
    """A reduction of each run of slices along `axis`, starting from `initial` if given.

    The last axis of `lengths` or `offsets` is `axis`, and their others match those of `data`.
    Lengths must add up to the axis's, or with `unsafe` to no more. `indices` is refused.
    """
    dtype = dt.one_of(_NAME, data.dtype, dt.FLOATING)
    fold = reduce.removeprefix("a") if reduce in ("amax", "amin") else reduce
    if not isinstance(fold, str) or fold not in FOLDS:
        raise ValueError(f"{_NAME}: reduce must be one of {list(FOLDS)}, got {reduce!r}")
    check_flags(_NAME, unsafe=unsafe)
    marks = lengths if offsets is None else offsets
    if marks is None or indices is not None:
        raise ValueError(f"{_NAME}: give lengths or offsets, and no indices")
    axis = one_dim(_NAME, axis, data.ndim)
    if not data.ndim or marks.ndim != axis + 1 or marks.shape[:-1] != data.shape[:axis]:
        raise ValueError(f"{_NAME}: shape {marks.shape} cannot cut axis {axis} of {data.shape}")
    as_indices(_NAME, marks)
    if (count := marks.shape[-1] - (offsets is not None)) < 0:
        raise ValueError(f"{_NAME}: there must be at least one offset")
    start = None if initial is None else as_double(_NAME, "initial", initial)
    edges, size = new((*marks.shape[:-1], count + 1), dt.INT64), data.shape[axis]
    if offsets is None:
        host_step(_from_lengths, edges, marks, size, unsafe)
    else:
        host_step(_from_offsets, edges, marks, size)
    result = new((*data.shape[:axis], count, *data.shape[axis + 1 :]), dtype)
    return step(reduce_segments, result, data, edges, fold, start)
