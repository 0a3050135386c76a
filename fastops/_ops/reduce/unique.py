"""The distinct elements, or slices, of an array."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType, Kind
from fastops._core.promotion import Typing
from fastops._kernels.copy.strided import contiguous, copied
from fastops._kernels.index.sites import Sites
from fastops._kernels.map.pointwise import Pointwise
from fastops._kernels.search.histogram import Settings, histogram
from fastops._kernels.sort.runs import runs
from fastops._ops.define import OpKind, Ref, Tensor, operator, planned
from fastops._ops.index.index_patterns import of_slices
from fastops._ops.reduce.sorting import (
    SAMPLE_DOMAIN,
    indexed_length,
    ordered_dtype,
    sorted_values,
    sorted_with_indices,
)
from fastops._ops.samples import call
from fastops._ops.settings import check_flags
from fastops._plan import dims
from fastops._plan.refs import DependsOnData, new
from fastops._plan.steps import is_deferred
from fastops._simd.lang.lanes import Lanes, isnan, where

FEWEST_COUNTED = 4096  # bytes; fewer are sorted
FEW_COLUMNS = 4
MOST_COLUMNS = 1 << 27  # NumPy's strings are shorter than 2 GB


def _checked(name: str, input: Tensor, dim: Any, with_order: bool) -> tuple[DType, int | None]:
    """The values' dtype, and the dim from the front. The results' shapes depend on the data."""
    dtype, shape = ordered_dtype(name, input.dtype), input.shape
    if dim is not None:
        if not shape:
            raise IndexError(f"{name}: dim {dim} is out of range for a 0-d array")
        dim = dims.one_dim(name, dim, len(shape))
        if 0 in shape[:dim] + shape[dim + 1 :]:
            raise ValueError(f"{name}: the slices of shape {shape} along dim {dim} are empty")
    if with_order:
        indexed_length(name, (input.size,) if dim is None else shape, dim or 0)
    if is_deferred([input]):
        raise DependsOnData(f"{name}: the result's shape depends on the data")
    return dtype, dim


def _no_runs(shape: tuple[int, ...], dtype: DType, dim: int | None) -> tuple[Tensor, Any, Tensor]:
    inverse, counts = (np.empty(n, dt.INT64) for n in (shape if dim is None else 0, 0))
    return np.empty(0 if dim is None else shape, dtype), inverse, counts


def _requested(values: Tensor, *others: tuple[Any, bool]) -> Any:
    wanted = [array for array, is_wanted in others if is_wanted]
    return (values, *wanted) if wanted else values


@planned("unique")
def _sorted_values(array: Ref) -> Ref:
    return sorted_values("unique", array, None)


@planned("unique")
def sorted_with_order(line: Ref) -> tuple[Ref, Ref]:
    return sorted_with_indices("unique", line, 0)


def _bin_of_byte(x: Lanes, settings: Settings, bins: Lanes) -> Lanes:
    return _unsigned_key(x).to(bins.dtype)


@planned("unique")
def _count_bytes(array: Ref) -> Ref:
    return histogram("unique", _bin_of_byte, [array], 256, dt.INT64)


@planned("unique")
def _look_up(table: Ref, array: Ref) -> Ref:
    pattern = of_slices(table.shape, 0, array.shape)._replace(wraps=True)
    sites = Sites("unique", pattern, [copied(array, dt.INT32)])
    return sites.read(table, new(array.shape, dt.INT64))


def _counted_bytes(array: Tensor, with_inverse: bool) -> tuple[Tensor, Any, Tensor]:
    """`runs` without a sort, for a dtype of one byte."""
    totals = _count_bytes(array)
    (bins,) = totals.nonzero()
    lowest, inverse = -128 if array.dtype == dt.INT8 else 0, None
    if with_inverse:
        ranks = np.zeros(256, dt.INT64)
        ranks[bins + lowest] = range(len(bins))  # negative values count from the end
        inverse = _look_up(ranks, array)
    return (bins + lowest).astype(array.dtype), inverse, totals[bins]


def _unsigned_key(x: Lanes) -> Lanes:
    """In the order of `x`, with one key for both zeros and the highest for every NaN."""
    sign = 1 << 8 * x.dtype.itemsize - 1
    unsigned = np.dtype(f"u{x.dtype.itemsize}")
    if x.is_float:
        key = where(x < 0, ~x.bits, x.bits | sign)
        return where(isnan(x), -1, key).view(unsigned)
    return x.view(unsigned) ^ sign if x.dtype.kind == "i" else x.to(unsigned)


def _key_dtypes(name: str, kinds: Sequence[Kind]) -> Typing:
    compute = dt.compute_dtype(kinds[0].dtype)
    return Typing((compute,), np.dtype(f"u{compute.itemsize}"), compute)


_keys = Pointwise("unique", _unsigned_key, _key_dtypes)


def _order_of_rows(table: Tensor) -> Tensor:
    """A stable, lexicographic order. Rows of big-endian keys compare as byte strings do."""
    if table.shape[1] == 1:
        return sorted_with_order(table[:, 0])[1]
    size = dt.compute_dtype(dt.canonical("unique", table.dtype)).itemsize
    keys = _keys.run(table, out=np.empty(table.shape, f">u{size}"))
    return keys.view(f"S{keys[0].nbytes}")[:, 0].argsort(kind="stable")


def sorted_slices(slices: Tensor, dtype: DType) -> tuple[Tensor, Tensor]:
    """By stable sorts from the last columns to the first: one at a time if they are few."""
    table, order = slices.reshape(len(slices), -1), np.arange(len(slices))
    width = 1 if table.shape[1] <= FEW_COLUMNS else MOST_COLUMNS
    for start in reversed(range(0, table.shape[1], width)):
        order = order[_order_of_rows(table[:, start : start + width][order])]
    return np.ascontiguousarray(slices[order], dtype), order


@operator(
    kind=OpKind.DATA_DEPENDENT,
    samples=lambda d: [call(d.flat), call(d.flat, return_inverse=True, return_counts=True)],
    domain=SAMPLE_DOMAIN,
)
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements, or slices along `dim`, always sorted. Every NaN is distinct.

    On request, a tuple that adds where each input is among them, and how often each occurs.
    """
    check_flags("unique", sorted=sorted, return_inverse=return_inverse, return_counts=return_counts)
    dtype, dim = _checked("unique", input, dim, return_inverse or dim is not None)
    if not input.size:
        values, inverse, counts = _no_runs(input.shape, dtype, dim)
    elif dim is None and dtype.itemsize == 1 and input.size >= FEWEST_COUNTED:
        values, inverse, counts = _counted_bytes(input, return_inverse)
    elif dim is None and return_inverse:
        items, order = sorted_with_order(input.reshape(-1))
        values, inverse, counts = runs(items, order, return_counts)
        inverse = inverse.reshape(input.shape)
    elif dim is None:
        values, inverse, counts = runs(_sorted_values(input), None, return_counts)
    else:
        values, inverse, counts = runs(*sorted_slices(np.moveaxis(input, dim, 0), dtype), True)
        values = np.ascontiguousarray(np.moveaxis(values, 0, dim))
    return _requested(values, (inverse, return_inverse), (counts, return_counts))


@operator(
    kind=OpKind.DATA_DEPENDENT,
    samples=lambda d: [
        call(d.indices(d.size, below=2).astype(d.dtype)),
        call(np.sort(d.labels(d.size)), return_inverse=True, return_counts=True),
        call(d.flat),
        call(d.rows(4), dim=0),
    ],
)
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """The first of each run of equal elements, or slices along `dim`. The rest is as `unique`."""
    check_flags("unique_consecutive", return_inverse=return_inverse, return_counts=return_counts)
    dtype, dim = _checked("unique_consecutive", input, dim, with_order=False)
    if not input.size:
        values, inverse, counts = _no_runs(input.shape, dtype, dim)
    elif dim is None:
        items = contiguous(input, dtype).reshape(-1)
        values, inverse, counts = runs(items, None, return_counts, return_inverse)
        inverse = inverse.reshape(input.shape) if return_inverse else None
    else:
        items = contiguous(np.moveaxis(input, dim, 0), dtype)
        values, inverse, counts = runs(items, None, return_counts, return_inverse)
        values = contiguous(np.moveaxis(values, 0, dim), dtype)
    return _requested(values, (inverse, return_inverse), (counts, return_counts))
