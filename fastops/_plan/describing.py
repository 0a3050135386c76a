"""Running an op for its checks and its results' shapes and dtypes alone.

While `describing()`, arrays are placeholders and `grid.empty` makes more of them. An op's own code
runs as far as an engine, which returns before it plans, compiles or reads anything.
"""

import contextlib
import math
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from fastops._core.dtypes import DType


class Note(NamedTuple):
    """A kernel that would have run, for the fuser."""

    kernel: Any
    arguments: Sequence[Any]
    description: Any
    details: tuple[Any, ...]
    result: Any


class _Notes(list[Note]):
    def __bool__(self) -> bool:
        return True


class _Nothing(bytearray):
    """The memory of a placeholder."""


_WIDEST = 16  # bytes of an element
_NOTES = ContextVar[_Notes | None]("describing", default=None)
describing = _NOTES.get


class DependsOnData(ValueError):
    """A result's shape cannot be known without the values in an array."""


@contextlib.contextmanager
def descriptions_only() -> Iterator[list[Note]]:
    token = _NOTES.set(notes := _Notes())
    try:
        yield notes
    finally:
        _NOTES.reset(token)


def noted(kernel: Any, arguments: Any, description: Any, details: Any, result: Any) -> Any:
    """Leave a `Note`, and return its result."""
    if notes := describing():
        notes.append(Note(kernel, arguments, description, details, result))
    return result


def placeholder(shape: tuple[int, ...], dtype: DType, view_of: Any = None) -> np.ndarray:
    """An array whose elements are all one zero, so that it and any reshape of it cost no memory."""
    if math.prod(shape) * dtype.itemsize >= 2**63:
        raise ValueError(f"shape {shape} has too many elements")
    memory = _memory_of(view_of) if is_placeholder(view_of) else _Nothing(_WIDEST)
    return np.ndarray(shape, dtype, memory, strides=(0,) * len(shape))


def _memory_of(value: Any) -> Any:
    while isinstance(value, np.ndarray) and value.base is not None:
        value = value.base
    return value


def may_be_view(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether they have one memory. An empty view counts, as other sizes may fill it."""
    return _memory_of(a) is _memory_of(b) or np.may_share_memory(a, b)


def is_placeholder(value: Any) -> bool:
    """Whether this is a placeholder or a view of one."""
    return type(_memory_of(value)) is _Nothing


def needs_data(name: str) -> None:
    """For an op to call before it reads values that decide its result's shape."""
    if describing():
        raise DependsOnData(f"{name}: the result's shape depends on the data")
