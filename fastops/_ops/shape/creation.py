"""New arrays of one value, or of given values.

These ops are direct: their sizes and values are as likely to change from call to call as data is.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import DTypeLike

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.copy.strided import copy_into
from fastops._ops.define import ArrayLike, Out, Ref, Tensor, operator
from fastops._ops.elements import as_element, number
from fastops._ops.pointwise.casting import converter
from fastops._ops.samples import Call, Data, call
from fastops._ops.shape import samples
from fastops._ops.shape.allocation import new_result
from fastops._ops.shape.factories import check_options, chosen_dtype, chosen_order
from fastops._ops.shape.restriding import spelled_layout
from fastops._ops.sizes import integers, unpacked
from fastops._plan import grid
from fastops._plan.operands import as_int, as_out, as_tensor, check_out
from fastops._plan.storage import restrided
from fastops._plan.strides import Shape

SMALL_FILL = 32768  # elements that NumPy fills before our threads would have started
# The C library maps a block this large afresh, so its zeros cost nothing until they are touched.
LAZY_ZEROS = 32 << 20  # bytes
_INTEGRAL_DTYPES = {bool: dt.BOOL, int: dt.INT64}


@functools.cache
def _constant(value: int, dtype: DType) -> ndarray:
    return np.array(value, dtype)


def _filled(
    name: str, shape: Shape, element: Tensor, out: Out, order: Any = None, model: Any = None
) -> Tensor:
    dtype = element.dtype
    if out is not None:
        check_out(name, target := as_out(name, out), shape, dtype)
        copy_into(target, element)
        return out
    size = math.prod(shape)
    is_zero = type(element) is ndarray and not any(element.tobytes())
    is_zeroed = is_zero and not SMALL_FILL <= size < LAZY_ZEROS // dtype.itemsize
    make = np.zeros if is_zeroed else grid.empty
    result = new_result(name, [element, model], shape, dtype, order, make)
    if type(result) is Ref or (size >= SMALL_FILL and not is_zeroed):
        copy_into(result, element)
    elif not is_zeroed:
        result[...] = element
    return result


def _filled_like(name: str, model: Tensor, element: Tensor, memory_format: Any, out: Out) -> Tensor:
    order = chosen_order(name, memory_format, model.ndim, model) if out is None else None
    return _filled(name, model.shape, element, out, order, model)


def _shapes(d: Data) -> list[Call]:
    return [call(d.shape, dtype=d.dtype)]


def _shapes_and_values(d: Data) -> list[Call]:
    return [call(d.shape, value, dtype=d.dtype) for value in (1, 1.0)]


def _values(d: Data) -> list[Call]:
    return [call(d.x, 1), call(d.x, 1.0)]


@operator(samples=_shapes, aten="empty.memory_format")
def empty(
    *size: int | Sequence[int],
    out: Out = None,
    dtype: DTypeLike | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    memory_format: str | None = None,
) -> Tensor:
    """An array whose elements are unspecified: `empty(2, 3)` or `empty((2, 3))`."""
    check_options("empty", layout, device, requires_grad)
    shape, dtype = integers("empty", "size", unpacked(size)), chosen_dtype("empty", dtype, out)
    order = None if memory_format is None else chosen_order("empty", memory_format, len(shape))
    if out is None:
        return new_result("empty", (), shape, dtype, order)
    check_out("empty", as_out("empty", out), shape, dtype)
    return out


@operator(aten="empty_like empty_like.out", samples=samples.matrix)
def empty_like(
    input: Tensor,
    *,
    dtype: DTypeLike | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    memory_format: str | None = None,
) -> Tensor:
    """`empty` with the input's shape, and unless told its dtype and memory order."""
    name = "empty_like"
    check_options(name, layout, device, requires_grad)
    order = chosen_order(name, memory_format, input.ndim, input)
    dtype = chosen_dtype(name, dtype, None, input.dtype)
    return new_result(name, [input], input.shape, dtype, order)


@operator(
    aten="empty_strided empty_strided.out",
    samples=lambda d: [call(d.shape, (1, d.n), dtype=d.dtype)],
)
def empty_strided(
    size: Sequence[int],
    stride: Sequence[int],
    *,
    dtype: DTypeLike | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """`empty` with these strides, which count elements."""
    name = "empty_strided"
    check_options(name, layout, device, requires_grad)
    shape, dtype = integers(name, "size", size), chosen_dtype(name, dtype, None)
    strides, reach = spelled_layout(name, shape, integers(name, "stride", stride), dtype.itemsize)
    return restrided(new_result(name, (), (reach // dtype.itemsize,), dtype), shape, strides)


@operator(aten="zeros.out", samples=_shapes)
def zeros(
    *size: int | Sequence[int],
    out: Out = None,
    dtype: DTypeLike | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """An array of zeros, in the default dtype unless told: `zeros(2, 3)` or `zeros((2, 3))`."""
    check_options("zeros", layout, device, requires_grad)
    zero = _constant(0, chosen_dtype("zeros", dtype, out))
    return _filled("zeros", integers("zeros", "size", unpacked(size)), zero, out)


@operator(aten="ones.out", samples=_shapes)
def ones(
    *size: int | Sequence[int],
    out: Out = None,
    dtype: DTypeLike | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """An array of ones, in the default dtype unless told: `ones(2, 3)` or `ones((2, 3))`."""
    check_options("ones", layout, device, requires_grad)
    one = _constant(1, chosen_dtype("ones", dtype, out))
    return _filled("ones", integers("ones", "size", unpacked(size)), one, out)


@operator(aten="full full.out", samples=_shapes_and_values)
def full(
    size: Sequence[int],
    fill_value: ArrayLike,
    *,
    out: Out = None,
    dtype: DTypeLike | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """An array of one value, which must fit the dtype. A float implies the default dtype."""
    check_options("full", layout, device, requires_grad)
    value = number("full", "fill_value", fill_value)
    natural = _INTEGRAL_DTYPES.get(type(value))
    if type(value) is complex:
        natural = dt.complex_dtype(dt.get_default_dtype())
    element = as_element("full", "fill_value", value, chosen_dtype("full", dtype, out, natural))
    return _filled("full", integers("full", "size", size), element, out)


@operator(aten="scalar_tensor scalar_tensor.out", samples=lambda d: [call(1, dtype=d.dtype)])
def scalar_tensor(
    s: ArrayLike,
    *,
    out: Out = None,
    dtype: DTypeLike | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A number as a 0-d array. Even an integer takes the default dtype unless told."""
    name = "scalar_tensor"
    check_options(name, layout, device, requires_grad)
    element = as_element(name, "s", s, chosen_dtype(name, dtype, out))
    return element if out is None else _filled(name, (), element, out)


@operator(samples=lambda d: [call(d.n, dtype=d.dtype)])
def eye(
    n: int,
    m: int | None = None,
    *,
    out: Out = None,
    dtype: DTypeLike | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """An `n` by `m` matrix with ones on its diagonal and zeros elsewhere; square by default."""
    check_options("eye", layout, device, requires_grad)
    shape = as_int("eye", "n", n), as_int("eye", "m", n if m is None else m)
    dtype = chosen_dtype("eye", dtype, out)
    result = _filled("eye", shape, _constant(0, dtype), out)
    matrix = as_out("eye", result)
    copy_into(restrided(matrix, (min(shape),), (sum(matrix.strides),)), _constant(1, dtype))
    return result


@operator(samples=samples.matrix)
def zeros_like(
    input: Tensor,
    *,
    dtype: DTypeLike | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    memory_format: str | None = None,
    out: Out = None,
) -> Tensor:
    """Zeros with the input's shape, and unless told its dtype and memory order."""
    check_options("zeros_like", layout, device, requires_grad)
    zero = _constant(0, chosen_dtype("zeros_like", dtype, None, input.dtype))
    return _filled_like("zeros_like", input, zero, memory_format, out)


@operator(samples=samples.matrix)
def ones_like(
    input: Tensor,
    *,
    dtype: DTypeLike | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    memory_format: str | None = None,
    out: Out = None,
) -> Tensor:
    """Ones with the input's shape, and unless told its dtype and memory order."""
    check_options("ones_like", layout, device, requires_grad)
    one = _constant(1, chosen_dtype("ones_like", dtype, None, input.dtype))
    return _filled_like("ones_like", input, one, memory_format, out)


@operator(aten="full_like full_like.out", samples=_values)
def full_like(
    input: Tensor,
    fill_value: ArrayLike,
    *,
    dtype: DTypeLike | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    memory_format: str | None = None,
    out: Out = None,
) -> Tensor:
    """One value with the input's shape, and unless told its dtype and memory order."""
    name = "full_like"
    check_options(name, layout, device, requires_grad)
    dtype = chosen_dtype(name, dtype, None, input.dtype)
    element = as_element(name, "fill_value", fill_value, dtype)
    return _filled_like(name, input, element, memory_format, out)


@operator(in_place=True, aten="fill.Scalar fill.Scalar_out fill.Tensor_out", samples=_values)
def fill(input: Tensor, value: Tensor | complex, *, out: Out = None) -> Tensor:
    """`full_like`. A number must fit the input's dtype, but a 0-d array is cast to it."""
    dtype = dt.canonical("fill", input.dtype)
    if isinstance(value, ndarray | Ref) and not value.ndim:
        element = converter("fill", dtype).run(value)
    else:
        element = as_element("fill", "value", value, dtype)
    return _filled_like("fill", input, element, None, out)


def _cast(name: str, values: Any, dtype: Any) -> ndarray:
    """A new array of the values, converted from their full precision."""
    if dtype is None:
        return converter(name, None).run(as_tensor(name, values))
    return converter(name, dt.canonical(name, dtype)).run(values)


def _cast_number(name: str, value: Any, dtype: Any) -> ndarray:
    number(name, "value", value)
    return _cast(name, value, dtype)


@operator(samples=lambda d: [call(d.row.tolist(), dtype=d.dtype)])
def assign_value(values: Tensor | complex, dtype: DTypeLike | None = None) -> Tensor:
    """A new vector of the values, cast to `dtype` if given. One number gives shape (1,)."""
    return _cast("assign_value", values, dtype).reshape(-1)


@operator(samples=lambda d: [call(1, dtype=d.dtype)])
def const_scalar(value: Tensor | complex, dtype: DTypeLike | None = None) -> Tensor:
    """A number as an array of shape (1,), cast to `dtype` if given."""
    return _cast_number("const_scalar", value, dtype).reshape(1)


@operator(samples=_shapes_and_values)
def fill_constant(
    shape: Sequence[int],
    value: Tensor | complex,
    dtype: DTypeLike | None = None,
    force_cpu: bool = False,
) -> Tensor:
    """An array of at least one axis that holds `value`, cast to `dtype` if given.

    `force_cpu` has no effect.
    """
    name = "fill_constant"
    if not (lengths := integers(name, "shape", shape)):
        raise ValueError(f"{name}: shape must have at least one axis, got {shape}")
    return _filled(name, lengths, _cast_number(name, value, dtype), None)
