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
from fastops._dispatch.call import deliver
from fastops._kernels.copy.strided import contiguous, copied, copy_into
from fastops._kernels.map.pointwise import Pointwise
from fastops._kernels.search.marks import mark
from fastops._kernels.search.masked import replace_marked, select_marked
from fastops._kernels.search.nonzero import nonzero_indices, write_first_indices
from fastops._ops.define import OpKind, Out, Ref, Tensor, operator
from fastops._ops.elements import fitted, number
from fastops._ops.samples import call
from fastops._ops.settings import check_flags
from fastops._plan import operands
from fastops._plan.overlap import is_same_view
from fastops._plan.refs import AnyArray, new
from fastops._plan.steps import Into, on_host, step
from fastops._simd.lang.flow import select


def _as_mask(name: str, mask: AnyArray) -> AnyArray:
    if mask.dtype != dt.BOOL:
        raise TypeError(f"{name}: the mask must be bool, got {mask.dtype}")
    return mask


def _with_mask(name: str, array: AnyArray, mask: AnyArray) -> tuple[Any, Any]:
    """The input and the mask, broadcast to one shape."""
    _as_mask(name, mask)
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
    is_element = type(value) is Ref or (type(value) is ndarray and value.dtype == dtype)
    if is_element and not value.ndim:
        return value
    return fitted(name, "value", number(name, "value", value), dtype)


@operator(
    in_place=True,
    aten="masked_fill.Scalar_out",
    samples=lambda d: [call(d.x, d.mask, 1), call(d.x, d.mask, 1.0)],
    kind=OpKind.POINTWISE,
)
def masked_fill(input: Tensor, mask: Tensor, value: Tensor | complex, *, out: Out = None) -> Tensor:
    """The input with `value`, a number that its dtype can hold, wherever the mask is true."""
    name = "masked_fill"
    where, filler = _as_mask(name, mask), _fill_value(name, value, dt.canonical(name, input.dtype))
    return _fill.run(input, where, filler, out=out)


@operator(aten="masked_select", kind=OpKind.DATA_DEPENDENT, samples=lambda d: [call(d.x, d.mask)])
def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """The elements where the mask is true, as a vector in C order. The two broadcast."""
    array, where = _with_mask("masked_select", input, mask)
    result = select_marked(array, mark("masked_select", where))
    return result if result.dtype.isnative else copied(result)


def _leading(source: ndarray, count: int, dtype: DType) -> ndarray:
    """Contiguous memory that starts with the source's first `count` elements."""
    if not source.flags.c_contiguous:
        source = source[: ceil_div(count, math.prod(source.shape[1:]))]
    return contiguous(source, dtype)


@operator(in_place=True, samples=lambda d: [call(d.x, d.mask, d.y)], aten="masked_scatter")
def masked_scatter(input: Ref, mask: Ref, source: Ref) -> Ref:
    """The input with the source's elements, in C order, at the places where the mask is true."""
    name = "masked_scatter"
    (array, where), dtype = _with_mask(name, input, mask), dt.canonical(name, input.dtype)
    if dt.canonical(name, source.dtype) != dtype:
        raise TypeError(f"{name}: expected a source of {dtype}, got {source.dtype}")

    def plan(result: Ref, *arguments: Ref) -> None:
        # It raises before it writes, so it is safe on the caller's memory.
        on_host(_scatter_marked, result, *arguments, raises=not result.buffer.is_argument)

    result = new(array.shape, dtype)
    return step(plan, result, array, where, source, into=Into.ANY_STRIDES, over=[array])


def _scatter_marked(result: ndarray, array: ndarray, mask: ndarray, source: ndarray) -> None:
    name = "masked_scatter"
    marks = mark(name, mask)
    if marks.total > source.size:
        raise ValueError(
            f"{name}: the mask has {marks.total} true elements, but the source has {source.size}"
        )
    if not is_same_view(result, array):
        copy_into(result, array)
    replace_marked(result, marks, _leading(source, marks.total, result.dtype))


def _index_rows(name: str, input: Tensor, out: Out) -> Tensor:
    operands.require_index_out(name, out)
    rows = nonzero_indices(name, input)
    return rows if out is None else deliver(name, rows, out)


def indices_by_dim(name: str, input: Any) -> tuple[ndarray, ...]:
    """A vector of the nonzero elements' indices for each dim. A 0-d input counts as 1-d."""
    array = operands.as_array(name, input)
    rows = nonzero_indices(name, array if array.ndim else array[None])
    return tuple((rows.view(type(input)) if isinstance(input, operands.ResultSubclass) else rows).T)


@operator(
    aten="nonzero nonzero.out",
    kind=OpKind.DATA_DEPENDENT,
    samples=lambda d: [call(x) for x in (d.x * d.mask, d.flat, d.image(1))],
)
def nonzero(input: Tensor, *, as_tuple: bool = False, out: Out = None) -> Any:
    """A row of int64 indices for each nonzero element, in C order; `as_tuple` gives the columns."""
    name = "nonzero"
    check_flags(name, as_tuple=as_tuple)
    if as_tuple:
        if out is not None:
            raise TypeError(f"{name}: give either as_tuple=True or out, not both")
        return indices_by_dim(name, input)
    return _index_rows(name, input, out)


@operator(aten="argwhere", kind=OpKind.DATA_DEPENDENT, samples=lambda d: [call(d.x * d.mask)])
def argwhere(input: Tensor, *, out: Out = None) -> Tensor:
    """`nonzero`, by NumPy's name."""
    return _index_rows("argwhere", input, out)


@operator(aten="nonzero_static", samples=lambda d: [call(d.x * d.mask, size=d.size // 2)])
def nonzero_static(input: Ref, *, size: int, fill_value: int = -1, out: Ref | None = None) -> Ref:
    """The first `size` rows of `nonzero`, with rows of `fill_value` for any that are lacking."""
    name = "nonzero_static"
    size = operands.as_int(name, "size", size)
    fill_value = fitted(
        name, "fill_value", operands.as_int(name, "fill_value", fill_value), dt.INT64
    )
    operands.require_index_out(name, out)
    result, filler = new((size, input.ndim), dt.INT64), np.array(fill_value, dt.INT64)
    return step(lambda *x: on_host(write_first_indices, *x, raises=False), result, input, filler)
