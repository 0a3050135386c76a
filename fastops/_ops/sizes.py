"""Checking the arguments of ops that do so little that the checks are most of their time."""

from collections.abc import Sequence
from typing import Any

from fastops._plan.operands import as_int
from fastops._plan.refs import MAX_DIMS, ImpossibleShape, check_size
from fastops._plan.strides import Shape


def integers(name: str, label: str, values: Any) -> tuple[int, ...]:
    """An integer or a sequence of them, as a tuple."""
    if not isinstance(values, (tuple, list)):
        return (as_int(name, label, values),)
    for value in values:
        if type(value) is not int:
            return tuple([as_int(name, f"each of {label}", each) for each in values])
    return tuple(values)


def is_listed(value: Any) -> bool:
    return isinstance(value, (list, tuple)) or getattr(value, "ndim", 0) == 1


def per_axis(name: str, label: str, value: Any) -> tuple[int, ...]:
    """`integers` for a window's setting, which may also be a vector."""
    if type(value) is int:
        return (value,)
    return tuple([as_int(name, label, each) for each in (value if is_listed(value) else [value])])


def unpacked(size: Sequence[Any]) -> Any:
    """What `*size` stands for: `f(2, 3)` and `f((2, 3))` mean the same."""
    return size[0] if len(size) == 1 else size


def check_ndim(name: str, ndim: int) -> None:
    if ndim > MAX_DIMS:
        raise ValueError(f"{name}: the result would have {ndim} dims, but the most is {MAX_DIMS}")


def check_shape(name: str, shape: Shape, itemsize: int) -> None:
    """Refuse a shape that no array can have."""
    try:
        check_size(shape, itemsize)
    except ImpossibleShape as error:
        raise ValueError(f"{name}: {error}") from None
