"""Records: the named, typed words by which Python instructs a kernel, and one kernel another.

A record is a `NamedTuple` whose fields have these types, or are records themselves:

| Field | In Python | In traced code | In Numba code |
|---|---|---|---|
| `Int` | an int or a bool | int64 `Lanes` | an int |
| `Float` | a number | float64 `Lanes` | a float |
| `Address` | an array, or None for null | int64 `Lanes` | an int |
| `Annotated[Address, dtype]` | the same | a `Pointer` | an int |
| `Table` | any number of ints | a `Pointer` to them | their address |
| `Annotated[Int, n]` | up to n ints; the rest are 0 | a `Pointer` to them | an array |

`Float` and `Address` take a count too.
"""

import functools
import operator
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, TypeAlias, TypeVar, get_type_hints

import numpy as np

from fastops._core.dtypes import FLOAT64, INT64, DType
from fastops._jit.pointers import struct, view_as
from fastops._simd.lang.flow import leaves
from fastops._simd.lang.kernel import call_kernel, compile_kernel
from fastops._simd.lang.lanes import Lanes
from fastops._simd.lang.memory import Pointer


def _address(value: Any) -> Any:
    if value is not None and not hasattr(value, "strides"):
        raise TypeError(f"expected an array or None, got {type(value).__name__}")
    return value


def _int(value: Any) -> int:
    return int(value) if type(value) is np.bool_ else operator.index(value)


def _setting(value: Any) -> Any:
    return value if np.ndim(value) else float(value)


def _table(values: Any) -> np.ndarray:
    return np.array(values, np.intp)


# Each is marked with the function that checks a Python value for it.
Int: TypeAlias = Annotated[Any, _int]
Float: TypeAlias = Annotated[Any, float]
Address: TypeAlias = Annotated[Any, _address]
Table: TypeAlias = Annotated[Any, _table]
Setting: TypeAlias = Annotated[Any, _setting]  # a `Float`, or an array whose address has its bits
Record = TypeVar("Record", bound=tuple[Any, ...])


class _Field(NamedTuple):
    name: str
    check: Any  # or the type of a record
    capacity: int = 0  # of a field with several values
    points_to: DType | None = None

    @property
    def stored(self) -> DType:
        return FLOAT64 if self.check in (float, _setting) else INT64


@functools.cache
def _fields(kind: type) -> tuple[_Field, ...]:
    found = []
    for name, hint in get_type_hints(kind, include_extras=True).items():
        marks: list[Any] = [*getattr(hint, "__metadata__", [hint]), None]
        check, detail = marks[:2]
        if type(detail) is int:
            found.append(_Field(name, check, capacity=detail))
        else:
            found.append(_Field(name, check, points_to=INT64 if check is _table else detail))
    return tuple(found)


def _is_record(check: Any) -> bool:
    return hasattr(check, "_fields")


def flattened(record: tuple[Any, ...]) -> list[Any]:
    """The record's words in order: ints, floats, arrays for their addresses, and None for null."""
    words: list[Any] = []
    for (name, check, capacity, _), value in zip(_fields(type(record)), record, strict=True):
        try:
            if capacity:
                if len(value) > capacity:
                    raise TypeError(f"expected at most {capacity} values, got {len(value)}")
                words += map(check, value)
                words += [0] * (capacity - len(value))
            elif type(value) is check and _is_record(check):
                words += flattened(value)
            else:
                words.append(check(value))
        except TypeError as error:
            raise AssertionError(f"{type(record).__name__}.{name}: {error}") from None
    return words


@functools.cache
def layout_of(kind: type) -> np.dtype[Any]:
    """The record as a C struct."""
    members: dict[str, Any] = {}
    for field in _fields(kind):
        one = layout_of(field.check) if _is_record(field.check) else field.stored
        members[field.name] = (one, (field.capacity,)) if field.capacity else one
    return struct(**members)


def view(kind: type) -> Any:
    """For Numba code: an intrinsic that gives the record at an address."""
    return view_as(layout_of(kind))


def read(kind: type[Record], words: Pointer) -> Record:
    """In traced code: the record that lies at these int64 words."""
    values = []
    for field in _fields(kind):
        start = words.plus_bytes(layout_of(kind).fields[field.name][1])  # type: ignore[index]
        place = Pointer(start.ir, field.stored)
        if _is_record(field.check):
            values.append(read(field.check, start))
        elif field.capacity:
            values.append(place)
        else:
            word: Any = place.load()
            values.append(word if field.points_to is None else Pointer.at(word, field.points_to))
    return kind(*values)


def compile_for(kind: type[Record], body: Callable[[Record], None]) -> int:
    """The address of a kernel that takes one record, for `call`."""
    return compile_kernel(lambda at, _, __: body(read(kind, Pointer.at(at, INT64)))).address


def call(kernel: Lanes, record: tuple[Any, ...]) -> None:
    """In traced code: call such a kernel, with a record whose fields are all `Int`s."""
    values = leaves(record)
    words = Pointer.on_stack(INT64, len(values))
    for index, value in enumerate(values):
        words[index] = value
    call_kernel(kernel, words.address)
