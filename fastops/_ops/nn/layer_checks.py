"""Checking and preparing the many arrays of a whole layer."""

from collections.abc import Iterable
from typing import Any

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.copy.strided import contiguous
from fastops._ops.settings import as_double


def shared_dtype(name: str, arrays: Iterable[Any], takes: dt.DTypes = dt.FLOATING) -> DType:
    """The one dtype of all that are not None."""
    dtype, *others = (dt.canonical(name, x.dtype) for x in arrays if x is not None)
    if dtype not in takes:
        raise TypeError(f"{name}: not defined for {dtype}")
    for other in others:
        if other != dtype:
            raise TypeError(f"{name}: the arrays must have one dtype, got {dtype} and {other}")
    return dtype


def expect_shape(name: str, label: str, array: Any, *shapes: tuple[int, ...]) -> None:
    """Unless it is None, it must have one of these."""
    if array is not None and array.shape not in shapes:
        wanted = " or ".join(map(str, shapes))
        raise ValueError(f"{name}: {label} must have shape {wanted}, got {array.shape}")


def probability(name: str, label: str, value: Any) -> float:
    if not 0 <= (value := as_double(name, label, value)) <= 1:
        raise ValueError(f"{name}: {label} must lie in [0, 1], got {value}")
    return value


def widened(x: Any) -> Any:
    """Half types as float32. Others, and None, as they are."""
    return contiguous(x, dt.FLOAT32) if x is not None and x.itemsize == 2 else x
