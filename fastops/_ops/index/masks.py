"""Reading and writing elements under a mask, and finding the nonzero ones."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType, Kind
from fastops._core.intmath import ceil_div
from fastops._core.promotion import Typing
from fastops._kernels.common.delivery import deliver
from fastops._kernels.copy.destination import allocate, checked_out
from fastops._kernels.copy.strided import contiguous, copied, copy_into
from fastops._kernels.map.pointwise import Pointwise
from fastops._kernels.search.marks import mark
from fastops._kernels.search.masked import replace_marked, select_marked
from fastops._kernels.search.nonzero import nonzero_indices, write_first_indices
from fastops._ops.define import ArrayLike, Out, Tensor, operator
from fastops._ops.elements import as_element, fitted, number
from fastops._ops.settings import check_flags
from fastops._plan import grid, operands
from fastops._plan.describing import describing, needs_data
from fastops._simd.lang.flow import select


def _as_mask(name: str, mask: Any) -> ndarray:
    array = operands.as_array(name, mask)
    if array.dtype != dt.BOOL:
        raise TypeError(f"{name}: the mask must be bool, got {array.dtype}")
    return array


def _with_mask(name: str, input: Any, mask: Any) -> tuple[ndarray, ndarray]:
    """The input and the mask, broadcast to one shape."""
    array, mask = operands.as_tensor(name, input), _as_mask(name, mask)
    if array.shape == mask.shape:
        return array, mask
    shape = operands.broadcast(name, [array.shape, mask.shape])
    return np.broadcast_to(array, shape), np.broadcast_to(mask, shape)


def _filling(name: str, kinds: Sequence[Kind]) -> Typing:
    dtype = kinds[0].dtype
    return Typing((dtype, dt.BOOL, dtype), dtype, dtype)


_fill = Pointwise("masked_fill", lambda input, mask, value: select(mask, value, input), _filling)


def _fill_value(name: str, value: Any, dtype: DType) -> Any:
    """An element goes to the kernel unread, and a Python float as the object that it is."""
    if type(value) is ndarray and not value.ndim and (value.dtype == dtype or describing()):
        return value
    return fitted(name, "value", number(name, "value", value), dtype)


@operator(in_place=True, aten="masked_fill.Scalar_out")
def masked_fill(input: ArrayLike, mask: ArrayLike, value: ArrayLike, *, out: Out = None) -> Tensor:
    """The input with `value`, a number that its dtype can hold, wherever the mask is true."""
    name = "masked_fill"
    array, where = operands.as_tensor(name, input), _as_mask(name, mask)
    filler = _fill_value(name, value, dt.canonical(name, array.dtype))
    result = _fill.run(array, where, filler, out=out)
    return operands.like_inputs(result, (input, mask, value)) if out is None else result


@operator(aten="masked_select")
def masked_select(input: ArrayLike, mask: ArrayLike, *, out: Out = None) -> Tensor:
    """The elements where the mask is true, as a vector in C order. The two broadcast."""
    name = "masked_select"
    array, where = _with_mask(name, input, mask)
    needs_data(name)
    result = select_marked(array, mark(where))
    return deliver(name, result if result.dtype.isnative else copied(result), out, (input, mask))


def _leading(source: ndarray, count: int, dtype: DType) -> ndarray:
    """Contiguous memory that starts with the source's first `count` elements."""
    if not source.flags.c_contiguous:
        source = source[: ceil_div(count, math.prod(source.shape[1:]))]
    return contiguous(source, dtype)


@operator(in_place=True)
def masked_scatter(
    input: ArrayLike, mask: ArrayLike, source: ArrayLike, *, out: Out = None
) -> Tensor:
    """The input with the source's elements, in C order, at the places where the mask is true."""
    name = "masked_scatter"
    array, where = _with_mask(name, input, mask)
    values, dtype = operands.as_tensor(name, source), dt.canonical(name, array.dtype)
    if dt.canonical(name, values.dtype) != dtype:
        raise TypeError(f"{name}: expected a source of {dtype}, got {values.dtype}")
    target = None if out is None else checked_out(name, out, array.shape, dtype)
    if describing():
        return deliver(name, grid.empty(array.shape, dtype), out, (input, mask, source))
    marks = mark(where)
    if marks.total > values.size:
        raise ValueError(
            f"{name}: the mask has {marks.total} true elements, but the source has {values.size}"
        )
    if target is not None and out is input:
        values = _leading(values, marks.total, target.dtype)
        replace_marked(
            target, marks, values.copy() if np.may_share_memory(values, target) else values
        )
        return out
    result = copied(array)
    replace_marked(result, marks, _leading(values, marks.total, dtype))
    return deliver(name, result, out, (input, mask, source))


def indices_by_dim(name: str, input: Any) -> tuple[ndarray, ...]:
    """A vector of the nonzero elements' indices for each dim. A 0-d input counts as 1-d."""
    array = operands.as_array(name, input)
    needs_data(name)
    rows = nonzero_indices(array if array.ndim else array[None])
    return tuple([operands.like_inputs(column, [input]) for column in rows.T])


@operator(aten="nonzero.out")
def nonzero(input: ArrayLike, *, out: Out = None, as_tuple: bool = False) -> Any:
    """A row of int64 indices for each nonzero element, in C order; `as_tuple` gives the columns."""
    name = "nonzero"
    check_flags(name, as_tuple=as_tuple)
    if as_tuple:
        if out is not None:
            raise TypeError(f"{name}: give either as_tuple=True or out, not both")
        return indices_by_dim(name, input)
    array = operands.as_array(name, input)
    operands.require_index_out(name, out)
    return deliver(name, nonzero_indices(array), out, [input])


@operator(aten="nonzero_static")
def nonzero_static(input: ArrayLike, *, size: int, fill_value: int = -1, out: Out = None) -> Tensor:
    """The first `size` rows of `nonzero`, with rows of `fill_value` for any that are lacking."""
    name = "nonzero_static"
    array, size = operands.as_array(name, input), operands.as_int(name, "size", size)
    fill_value = operands.as_int(name, "fill_value", fill_value)
    filler = as_element(name, "fill_value", fill_value, dt.INT64)
    operands.require_index_out(name, out)
    result = allocate(name, (size, array.ndim), dt.INT64)
    if (found := write_first_indices(result, array)) < size:
        copy_into(result[found:], filler)
    return deliver(name, result, out, [input])
