"""Arrays from Python's data, with the dtypes that torch would give them."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import DTypeLike

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._dispatch.coercion import NUMBERS
from fastops._ops.define import ArrayLike, OpKind, Ref, Tensor, operator
from fastops._ops.elements import fitted
from fastops._ops.pointwise.casting import converter
from fastops._ops.samples import Call, Data, call
from fastops._ops.shape import samples
from fastops._ops.shape.factories import check_options
from fastops._plan import operands
from fastops._plan.operands import as_array, as_int, hand_back, like_inputs

_LISTS = list, tuple, range


def _is_python_data(data: Any) -> bool:
    return isinstance(data, (*_LISTS, *NUMBERS)) and not isinstance(data, np.generic)


def _dtypes_in(name: str, items: Sequence[Any]) -> set[DType]:
    if (types := set(map(type, items))) <= NUMBERS:
        return {operands.as_tensor(name, kind()).dtype for kind in types}
    found = set()
    for item in items:
        if isinstance(item, _LISTS):
            found |= _dtypes_in(name, item)
        else:
            found.add(dt.canonical(name, operands.as_tensor(name, item).dtype))
    return found


def _from_python(name: str, data: Any, dtype: DType | None) -> Tensor:
    values = as_array(name, data)
    if dtype is None:
        # Floats come first: they can hold a mix of integers that no integer dtype does.
        found = sorted(_dtypes_in(name, [data]), key=dt.INTEGRAL.__contains__)
        promote = functools.partial(dt.promote, name)
        dtype = functools.reduce(promote, found) if found else dt.get_default_dtype()
    if values.dtype.kind == "c" and dtype.kind not in "bc":
        raise TypeError(f"{name}: cannot convert complex numbers to {dtype}")
    if values.dtype == dtype:
        return values
    if dtype.kind in "iu" and values.size:
        if values.dtype == dt.FLOAT64 and dtype.itemsize == 8:  # which may have rounded integers
            try:
                return np.array(data, dtype)
            except (OverflowError, ValueError) as error:
                raise ValueError(f"{name}: a value does not fit {dtype}: {error}") from None
        for extreme in values.min(), values.max():
            fitted(name, "value", extreme.item(), dtype)
    return converter(name, dtype).run(values)


def _converted(name: str, data: Any, dtype: Any, copy: bool) -> Tensor:
    dtype = None if dtype is None else dt.canonical(name, dtype)
    if _is_python_data(data):
        return _from_python(name, data, dtype)
    array = as_array(name, data)
    if copy or (dtype is not None and array.dtype != dtype):
        return like_inputs(converter(name, dtype).run(array), [data])
    return hand_back(name, data)


def _data(d: Data) -> list[Call]:
    return [call(d.x), call(d.x, dtype=dt.COMPLEX128), call(d.row.tolist())]


@operator(samples=_data)
def tensor(
    data: ArrayLike,
    dtype: DTypeLike | None = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A new array of the data. Python floats take the default dtype; arrays keep their own."""
    check_options("tensor", None, device, requires_grad)
    return _converted("tensor", data, dtype, copy=True)


@operator(samples=_data, may_return_input=True)
def as_tensor(data: ArrayLike, dtype: DTypeLike | None = None, device: Any = None) -> Tensor:
    """`tensor`, but an array that already has the dtype is handed back."""
    check_options("as_tensor", None, device, False)
    return _converted("as_tensor", data, dtype, copy=False)


@operator(kind=OpKind.VIEW, samples=samples.matrix)
def from_numpy(ndarray: ArrayLike) -> Tensor:
    """The array itself, since ndarrays are our tensors."""
    if not isinstance(ndarray, np.ndarray | Ref):
        raise TypeError(f"from_numpy: expected an ndarray, got {type(ndarray).__name__}")
    return hand_back("from_numpy", ndarray)


@operator(kind=OpKind.VIEW, samples=lambda d: [call(bytearray(d.x.tobytes()), dtype=d.dtype)])
def frombuffer(
    buffer: Any, *, dtype: DTypeLike, count: int = -1, offset: int = 0, requires_grad: bool = False
) -> Tensor:
    """A vector over a buffer's memory, from `offset` bytes on. It is read-only if the buffer is."""
    name = "frombuffer"
    check_options(name, None, None, requires_grad)
    count, offset = as_int(name, "count", count), as_int(name, "offset", offset)
    if dtype is None:
        raise TypeError(f"{name}: expected a dtype, got None")
    dtype = dt.canonical(name, dtype)
    if isinstance(buffer, ndarray):
        as_array(name, buffer)  # the bytes of objects are pointers
    try:
        return like_inputs(np.frombuffer(buffer, dtype, count, offset), [buffer])
    except TypeError as error:
        raise TypeError(f"{name}: {error}") from None
    except (ValueError, OverflowError, BufferError) as error:
        raise ValueError(f"{name}: {error} (count {count}, offset {offset})") from None
