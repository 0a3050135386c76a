"""Turning a number that the user gives into an element of an array."""

from typing import Any

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._dispatch.coercion import NUMBERS
from fastops._ops.pointwise.casting import converter
from fastops._ops.settings import fits_float
from fastops._plan.operands import as_operand
from fastops._plan.refs import Ref, new
from fastops._plan.steps import host_step

_INTEGER_RANGES = {dtype: (np.iinfo(dtype).min, np.iinfo(dtype).max) for dtype in dt.INTEGER}
_ALWAYS_NORMAL = 2.0**-14


def number(name: str, label: str, value: Any) -> Any:
    """A number or a 0-d array as a Python number."""
    if type(value) in NUMBERS or type(value := as_operand(name, value)) in NUMBERS:
        return value
    if value.ndim:
        raise ValueError(f"{name}: {label} must be a number or 0-d, got shape {value.shape}")
    return np.asarray(value, dt.canonical(name, value.dtype)).item()


def fitted(name: str, label: str, value: Any, dtype: DType) -> Any:
    """A Python number for an element of `dtype`, by torch's rule.

    Floats truncate and an unsigned dtype wraps negative integers, but nothing may overflow.
    """
    kind = dtype.kind
    if kind == "b":
        return bool(value)
    if kind in "iu":
        low, high = _INTEGER_RANGES[dtype]
        if not value.imag and (low or -high * (type(value) is int)) <= value.real <= high:
            return int(value.real) if low else int(value.real) & high
    elif _is_long(value) and fits_float(value, dtype):
        return value
    elif kind == "c":
        if fits_float(value.real, dtype) and fits_float(value.imag, dtype):
            return complex(value)
    elif not value.imag and fits_float(value.real, dtype):
        return float(value.real)
    is_vast = type(value) is int and value.bit_length() > 128  # `str` refuses the longest
    shown = f" of {value.bit_length()} bits" if is_vast else f"={value}"
    raise ValueError(f"{name}: {label}{shown} does not fit {dtype}")


def _is_long(value: Any) -> bool:
    """Whether this is an int64 that float64 might round, before the element's dtype does again."""
    return type(value) is int and 2**53 < abs(value) < 2**63


def as_element(name: str, label: str, value: Any, dtype: DType) -> Any:
    """A number or a 0-d array, `fitted` to a native dtype and rounded once, as a 0-d array.

    A `Ref` gives a `Ref`, and its value is checked at run time.
    """
    if type(value) not in NUMBERS:
        if type(value) is Ref and not value.ndim:
            return host_step(_store_element, new((), dtype), name, label, value)
        value = number(name, label, value)
    value = fitted(name, label, value, dtype)
    if dtype.kind in "biu":
        return np.array(value, dtype)
    is_tiny = 0 < abs(value.real) < _ALWAYS_NORMAL or 0 < abs(value.imag) < _ALWAYS_NORMAL
    # NumPy would report an underflow, and round twice to bfloat16 or from a long integer.
    if is_tiny or dtype.kind == "V" or type(value) is int:
        return converter(name, dtype).run(np.array(value))
    return np.array(value, dtype)


def _store_element(result: ndarray, name: str, label: str, value: ndarray) -> None:
    result[...] = as_element(name, label, value, result.dtype)
