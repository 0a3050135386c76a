"""What routes ask of a call."""

from typing import Any

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._interop.ufunc_calls import as_array
from fastops._plan.overlap import overlaps_itself
from fastops._runtime.capi import is_writable

NUMBERS = frozenset(dt.ALL - {dt.bfloat16})
SINGLE_AND_DOUBLE = frozenset({dt.FLOAT32, dt.FLOAT64})
INTEGERS_AND_FLOATS = dt.INTEGER | SINGLE_AND_DOUBLE
LONG_COPY = 2 << 20  # bytes, from which our threads beat one `memcpy`


def is_plain(a: Any) -> bool:
    """An ndarray of native numbers that has dims and elements."""
    return type(a) is ndarray and a.dtype in NUMBERS and a.ndim > 0 and a.size > 0


def is_in_c_order(a: ndarray) -> bool:
    """Whether a new array that keeps the order of these axes is C-contiguous."""
    if a.ndim == 1 or a.flags.c_contiguous:
        return True
    strides = [abs(stride) for stride in a.strides]
    return strides[-1] > 0 and all(map(int.__gt__, strides, strides[1:]))


def can_write(a: ndarray, *sources: ndarray) -> bool:
    """Whether the elements may be written in any order while the sources are read."""
    if not is_writable(a) or (not a.flags.forc and overlaps_itself(a)):
        return False
    return not any(np.may_share_memory(a, source) for source in sources)


def as_element(value: Any, dtype: DType) -> ndarray:
    """A number as a 0-d array. Raises for a conversion that NumPy might warn of, or refuse."""
    if type(value) in (bool, int, float, complex):
        return np.asarray(as_array(value, dtype), dtype)
    is_number = isinstance(value, np.generic) or (type(value) is ndarray and not value.ndim)
    if is_number and value.dtype in NUMBERS and np.can_cast(value.dtype, dtype):
        return np.array(value, dtype)
    if isinstance(value, np.integer) and value.dtype in NUMBERS and dtype.kind in "iu":
        return np.array(int(value), dtype)
    raise TypeError
