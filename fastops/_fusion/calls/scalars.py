"""The numbers that change from call to call, and that reach the kernels through a table."""

from typing import Any, NoReturn

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._fusion.errors import Unsupported
from fastops._plan.refs import Ref

PYTHON_DTYPES = {int: dt.INT64, float: dt.FLOAT64, complex: dt.COMPLEX128}


class Weak:
    """A Python number whose value is not known. It takes the dtype of the arrays beside it."""

    __array_ufunc__ = None

    def __init__(self, kind: type, ref: Ref) -> None:
        self.kind, self.ref = kind, ref
        self.fits: list[DType] = []  # the integer dtypes whose range it must be checked against

    def _needs_value(self, *_: Any, **__: Any) -> NoReturn:
        raise Unsupported("it needs the value of a number")

    __bool__ = __eq__ = __ne__ = __index__ = __float__ = __array__ = _needs_value
    __lt__ = __le__ = __gt__ = __ge__ = _needs_value
    __hash__ = None  # type: ignore[assignment]


def is_operand(value: Any) -> bool:
    is_number = type(value) in (bool, int, float, complex) or isinstance(
        value, np.number | np.bool_
    )
    return is_number or type(value) in (Ref, Weak)


def dtype_or_weak_type(value: Any) -> Any:
    if not is_operand(value):
        raise Unsupported(f"it has a {type(value).__name__} for an array")
    if type(value) is Weak:
        return value.kind
    return (
        value.dtype if hasattr(value, "dtype") else dt.BOOL if type(value) is bool else type(value)
    )


def converted(value: Any, dtype: DType) -> Any:
    """An operand for a kernel that takes it as `dtype`. NumPy refuses an int that does not fit."""
    if type(value) is Weak:
        value.fits += [dtype] if value.kind is int and dtype in dt.INTEGER else []
        return value.ref
    if type(value) is int and dtype in dt.INTEGER:
        if not np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
            raise Unsupported(f"{value} does not fit {dtype}")
    elif type(value) is int and abs(value) >= 2**63:
        raise Unsupported("it has a huge integer")
    return value
