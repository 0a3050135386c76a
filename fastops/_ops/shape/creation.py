"""New arrays of one value, or of given values."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import DTypeLike

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.copy.destination import allocate, checked_out
from fastops._kernels.copy.strided import copy_into
from fastops._ops.define import ArrayLike, Out, Tensor, operator
from fastops._ops.elements import as_element, number
from fastops._ops.pointwise.casting import converter
from fastops._ops.shape.factories import check_options, chosen_dtype, chosen_order
from fastops._ops.sizes import integers, like, unpacked
from fastops._plan.describing import describing
from fastops._plan.operands import as_int, as_operand, as_tensor, like_inputs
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
    name: str, shape: Shape, element: ndarray, out: Out = None, order: Sequence[int] | None = None
) -> ndarray:
    dtype = element.dtype
    if out is not None:
        copy_into(checked_out(name, out, shape, dtype), element)
        return out
    if describing():
        return allocate(name, shape, dtype, order)
    size = math.prod(shape)
    if not SMALL_FILL <= size < LAZY_ZEROS // dtype.itemsize and not any(element.tobytes()):
        return allocate(name, shape, dtype, order, np.zeros)
    result = allocate(name, shape, dtype, order)
    if size < SMALL_FILL:
        result[...] = element
    else:
        copy_into(result, element)
    return result


def _filled_like(name: str, model: ndarray, element: ndarray, memory_format: Any) -> ndarray:
    order = chosen_order(name, memory_format, model.ndim, model)
    return _filled(name, model.shape, element, None, order)


@operator()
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
        return allocate("empty", shape, dtype, order)
    checked_out("empty", out, shape, dtype)
    return out


@operator(aten="zeros.out")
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


@operator(aten="ones.out")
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


@operator(aten="full.out")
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


@operator(aten="scalar_tensor.out")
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


@operator()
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
    result = _filled("eye", shape, _constant(0, chosen_dtype("eye", dtype, out)), out)
    if not describing():
        matrix = np.asarray(result)
        restrided(matrix, (min(shape),), (sum(matrix.strides),))[...] = 1
    return result


@operator()
def zeros_like(
    input: ArrayLike,
    *,
    dtype: DTypeLike | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    memory_format: str | None = None,
) -> Tensor:
    """Zeros with the input's shape, and unless told its dtype and memory order."""
    check_options("zeros_like", layout, device, requires_grad)
    model = as_tensor("zeros_like", input)
    zero = _constant(0, chosen_dtype("zeros_like", dtype, None, model.dtype))
    return like(input, _filled_like("zeros_like", model, zero, memory_format))


@operator()
def ones_like(
    input: ArrayLike,
    *,
    dtype: DTypeLike | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    memory_format: str | None = None,
) -> Tensor:
    """Ones with the input's shape, and unless told its dtype and memory order."""
    check_options("ones_like", layout, device, requires_grad)
    model = as_tensor("ones_like", input)
    one = _constant(1, chosen_dtype("ones_like", dtype, None, model.dtype))
    return like(input, _filled_like("ones_like", model, one, memory_format))


@operator(aten="full_like.out")
def full_like(
    input: ArrayLike,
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
    model = as_tensor(name, input)
    dtype = chosen_dtype(name, dtype, None, model.dtype)
    element = as_element(name, "fill_value", fill_value, dtype)
    if out is not None:
        return _filled(name, model.shape, element, out)
    return like(input, _filled_like(name, model, element, memory_format))


@operator(in_place=True, aten="fill.Scalar_out fill.Tensor_out")
def fill(input: ArrayLike, value: ArrayLike, *, out: Out = None) -> Tensor:
    """`full_like`. A number must fit the input's dtype, but a 0-d array is cast to it."""
    model, operand = as_tensor("fill", input), as_operand("fill", value)
    dtype = dt.canonical("fill", model.dtype)
    if type(operand) is ndarray and not operand.ndim:
        element = converter("fill", dtype).run(operand)
    else:
        element = as_element("fill", "value", operand, dtype)
    if out is not None:
        return _filled("fill", model.shape, element, out)
    return like_inputs(_filled_like("fill", model, element, None), (input, value))


def _cast(name: str, values: Any, dtype: Any) -> ndarray:
    """A new array of the values, converted from their full precision."""
    if dtype is None:
        return converter(name, None).run(as_tensor(name, values))
    return converter(name, dt.canonical(name, dtype)).run(as_operand(name, values))


def _cast_number(name: str, value: Any, dtype: Any) -> ndarray:
    number(name, "value", value)
    return _cast(name, value, dtype)


@operator()
def assign_value(values: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
    """A new vector of the values, cast to `dtype` if given. One number gives shape (1,)."""
    return like(values, _cast("assign_value", values, dtype).reshape(-1))


@operator()
def const_scalar(value: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
    """A number as an array of shape (1,), cast to `dtype` if given."""
    return like(value, _cast_number("const_scalar", value, dtype).reshape(1))


@operator()
def fill_constant(
    shape: Sequence[int], value: ArrayLike, dtype: DTypeLike | None = None, force_cpu: bool = False
) -> Tensor:
    """An array of at least one axis that holds `value`, cast to `dtype` if given.

    `force_cpu` has no effect.
    """
    name = "fill_constant"
    if not (lengths := integers(name, "shape", shape)):
        raise ValueError(f"{name}: shape must have at least one axis, got {shape}")
    return like(value, _filled(name, lengths, _cast_number(name, value, dtype)))
