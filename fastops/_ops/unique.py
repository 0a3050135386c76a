"""The distinct elements, or slices, of an array."""

import math
from typing import Any

import numpy as np

from fastops import _dtypes as dt
from fastops._dtypes import DType
from fastops._engine import dims, operands
from fastops._engine.describing import needs_data
from fastops._engine.sort.runs import runs
from fastops._engine.sort.sorting import run
from fastops._ops.define import ArrayLike, Tensor, operator
from fastops._ops.settings import check_flags
from fastops._ops.sorting import (
    describe_sort,
    describe_values,
    indexed_length,
    ordered_dtype,
)


def describe_unique(
    dtype: DType, shape: tuple[int, ...], dim: Any, with_inverse: bool
) -> tuple[DType, int | None]:
    """The values' dtype, and the dim from the front. The results' shapes depend on the data."""
    dtype = ordered_dtype("unique", dtype)
    if dim is None:
        indexed_length("unique", (math.prod(shape) if with_inverse else 0,), 0)
        return dtype, None
    if not shape:
        raise IndexError(f"unique: dim {dim} is out of range for a 0-d array")
    dim = dims.one_dim("unique", dim, len(shape))
    if 0 in shape[:dim] + shape[dim + 1 :]:
        raise ValueError(f"unique: the slices of shape {shape} along dim {dim} are empty")
    indexed_length("unique", shape, dim)
    return dtype, dim


def _sorted_elements(array: Tensor, with_order: bool) -> tuple[Tensor, Any]:
    if not with_order:
        return run(describe_values, "unique", array, (None,))[0], None
    values, order = run(describe_sort, "unique", array.reshape(-1), (0, False, True))
    return values, order


def _sorted_slices(slices: Tensor, dtype: DType) -> tuple[Tensor, Tensor]:
    """In lexicographic order: by stable sorts from the last column that matters to the first."""
    table = slices.reshape(len(slices), -1)
    width = 1
    while True:
        order = np.arange(len(table))
        for column in reversed(range(width)):
            order = order[_sorted_elements(table[order, column], True)[1]]
        if width == table.shape[1]:
            break
        leading = np.ascontiguousarray(table[order, :width], dtype)
        if not (dtype in dt.FLOATING and _has_nan(leading)) and _all_differ(leading):
            break
        width = min(4 * width, table.shape[1])
    return np.ascontiguousarray(slices[order], dtype), order


def _has_nan(table: Tensor) -> bool:
    with np.errstate(invalid="ignore"):
        return bool(np.isnan(table).any())


def _all_differ(table: Tensor) -> bool:
    return len(runs(table, None, False)[0]) == len(table)


@operator()
def unique(
    input: ArrayLike,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements, or slices along `dim`, always sorted. Every NaN is distinct.

    On request, a tuple that adds where each input is among them, and how often each occurs.
    """
    array = operands.as_tensor("unique", input)
    check_flags("unique", sorted=sorted, return_inverse=return_inverse, return_counts=return_counts)
    dtype, dim = describe_unique(array.dtype, array.shape, dim, return_inverse)
    needs_data("unique")
    inverse: Any
    if not array.size:
        values = np.empty(0 if dim is None else array.shape, dtype)
        inverse, counts = (np.empty(n, dt.INT64) for n in (array.shape if dim is None else 0, 0))
    elif dim is None:
        values, inverse, counts = runs(*_sorted_elements(array, return_inverse), return_counts)
        inverse = inverse.reshape(array.shape) if return_inverse else None
    else:
        values, inverse, counts = runs(*_sorted_slices(np.moveaxis(array, dim, 0), dtype), True)
        values = np.ascontiguousarray(np.moveaxis(values, 0, dim))
    wanted = [values, *[inverse] * bool(return_inverse), *[counts] * bool(return_counts)]
    results = tuple(operands.like_inputs(result, [input]) for result in wanted)
    return results if len(results) > 1 else results[0]
