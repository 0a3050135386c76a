"""Checking the numbers that configure an op, such as a slope or a bound."""

import math
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._plan import operands

_FITS_EVERY_FLOAT = dt.largest(dt.FLOAT16)


def real_number(name: str, label: str, value: Any) -> float:
    """Argument `label` of op `name` as a Python float or int."""
    if type(value) is float or type(value) is int:
        return value
    number = operands.as_operand(name, value)
    if np.ndim(number) or operands.stored_dtype(number).kind == "c":
        raise TypeError(f"{name}: {label} must be a real number, got {value!r}")
    return np.asarray(number).item()


def check_flags(name: str, **flags: Any) -> None:
    for label, value in flags.items():
        if not isinstance(value, bool | np.bool_):
            raise TypeError(f"{name}: {label} must be a bool, got {value!r}")


def dtype_of(name: str, input: Any) -> DType:
    if type(input) is np.ndarray and input.dtype in dt.ALL:
        return input.dtype
    operand = operands.as_operand(name, input)
    return dt.common_dtype(name, [operands.kind_of(name, operand)])


def fits_float(value: float, dtype: DType) -> bool:
    """Infinities and NaN do."""
    size = abs(value)
    return not _FITS_EVERY_FLOAT < size < math.inf or size <= dt.largest(dt.real_dtype(dtype))


def element(name: str, label: str, value: Any, dtype: DType) -> float:
    """A setting that an element of `dtype` must be able to hold. Integers truncate it."""
    value = real_number(name, label, value)
    if dtype in dt.INTEGER:
        bits = 8 * dtype.itemsize
        lowest = -(1 << bits - 1) if dtype.kind == "i" else 0
        if lowest - 1 < value < lowest + (1 << bits):
            return int(value)
    elif dtype not in dt.FLOATING or fits_float(value, dtype):
        return value
    raise ValueError(f"{name}: {label}={value} does not fit {dtype}")


def is_tanh_form(name: str, approximate: Any) -> bool:
    """Which form of gelu its `approximate` argument asks for."""
    if not isinstance(approximate, str):
        raise TypeError(f"{name}: approximate must be a string, got {approximate!r}")
    if approximate != "none" and approximate != "tanh":
        raise ValueError(f"{name}: approximate must be 'none' or 'tanh', got {approximate!r}")
    return approximate == "tanh"


def as_double(name: str, label: str, value: Any) -> float:
    """A setting that reaches a kernel as float64, whatever the arrays' dtype."""
    return value if type(value) is float else float(element(name, label, value, dt.FLOAT64))
