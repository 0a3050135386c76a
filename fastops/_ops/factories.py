"""What the ops that create arrays share: their options, their numbers and their memory."""

import math
from typing import Any

import numpy as np
from numpy import ndarray

from fastops import _dtypes as dt
from fastops._dtypes import DType
from fastops._engine import grid
from fastops._engine.describing import describing, is_placeholder, needs_data
from fastops._engine.operands import as_operand, as_out, check_out
from fastops._ops.sizes import Shape, check_shape

_NUMBERS = (bool, int, float, complex)
_INTEGER_RANGES = {dtype: (np.iinfo(dtype).min, np.iinfo(dtype).max) for dtype in dt.INTEGER}
_FITS_EVERY_FLOAT = dt.largest(dt.FLOAT16)


def check_options(name: str, layout: Any, device: Any, requires_grad: bool) -> None:
    """torch's options are taken where they describe a NumPy array."""
    if layout is not None and str(layout).removeprefix("torch.") != "strided":
        raise ValueError(f"{name}: the only layout is 'strided', got {layout!r}")
    if device is not None and str(device).partition(":")[0] != "cpu":
        raise ValueError(f"{name}: the only device is 'cpu', got {device!r}")
    if requires_grad:
        raise ValueError(f"{name}: requires_grad must be False, as arrays have no gradients")


def chosen_dtype(name: str, dtype: Any, out: Any, otherwise: DType | None = None) -> DType:
    """`dtype`, else that of `out`, else `otherwise`, else the default one."""
    if dtype is not None:
        return dt.canonical(name, dtype)
    if out is not None:
        return dt.canonical(name, as_out(name, out).dtype)
    return dt.get_default_dtype() if otherwise is None else dt.canonical(name, otherwise)


def number(name: str, label: str, value: Any) -> Any:
    """A number or a 0-d array as a Python number."""
    if type(value) in _NUMBERS or type(value := as_operand(name, value)) in _NUMBERS:
        return value
    if value.ndim:
        raise ValueError(f"{name}: {label} must be a number or 0-d, got shape {value.shape}")
    if is_placeholder(value):
        needs_data(name)
    return value.astype(dt.canonical(name, value.dtype)).item()


def fitted(name: str, label: str, value: Any, dtype: DType) -> Any:
    """A Python number for an element of `dtype`, by torch's rule.

    Floats truncate and an unsigned dtype wraps negative integers, but nothing may overflow.
    """
    if dtype.kind == "b":
        return bool(value)
    if bounds := _INTEGER_RANGES.get(dtype):
        low, high = bounds
        if not value.imag and (low or -high * (type(value) is int)) <= value.real <= high:
            return int(value.real) if low else int(value.real) & high
    elif dtype.kind == "c":
        if _fits_float(value.real, dtype) and _fits_float(value.imag, dtype):
            return complex(value)
    elif not value.imag and _fits_float(value.real, dtype):
        return float(value.real)
    raise ValueError(f"{name}: {label}={value} does not fit {dtype}")


def _fits_float(value: float, dtype: DType) -> bool:
    size = abs(value)
    return not _FITS_EVERY_FLOAT < size < math.inf or size <= dt.largest(dt.real_dtype(dtype))


def allocate(name: str, shape: Shape, dtype: DType, zeroed: bool = False) -> ndarray:
    check_shape(name, shape, dtype.itemsize)
    try:
        return np.zeros(shape, dtype) if zeroed and not describing() else grid.empty(shape, dtype)
    except MemoryError:
        raise MemoryError(f"{name}: no memory for shape {shape} of {dtype}") from None


def checked_out(name: str, out: Any, shape: Shape, dtype: DType) -> ndarray:
    target = as_out(name, out)
    check_out(name, target, shape, dtype)
    return target
