"""The values of a loop that is being traced. A value's *kind* is all that is known of it then."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._fusion.calls.scalars import PYTHON_DTYPES
from fastops._fusion.errors import Unsupported
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.lang.lanes import Lanes, constant

PYTHON_NUMBERS = {bool: dt.BOOL, **PYTHON_DTYPES}
NUMBERS: dict[type, DType] = PYTHON_NUMBERS | {
    np.dtype(x).type: np.dtype(x) for x in "?bhilqBHILQfdFD"
}

# An array's `owner` has a bit for its slot of the pool, if it is in one. Above those come its bytes
# there, or else the index of the `Read` that it is a view of.
SLOTS = 32
IS_WHOLE, IS_READ_ONLY = 1 << 61, 1 << 62  # whole: that very array, and no view of it

Word: TypeAlias = "Lanes | int"
Kind: TypeAlias = Any  # a number's type, `range`, one of the classes below, or a tuple of kinds
Value: TypeAlias = Any  # one of the classes below, or a tuple of values


@dataclass(frozen=True, eq=False)
class Scalar:
    type: type
    number: Number
    literal: Any = None  # its value, if the source has that


@dataclass(frozen=True, eq=False)
class Array:
    type: type  # of its elements
    address: Lanes
    shape: tuple[Word, ...]  # an int is known while tracing
    strides: tuple[Word, ...]
    owner: Lanes


@dataclass(frozen=True, eq=False)
class Lazy:
    """A pointwise result that is computed where it is used, as `element(index, axis, width)`."""

    type: type
    shape: tuple[Word, ...]
    element: Callable[[list[Lanes], int, int], Number]
    arrays: tuple[Array, ...]  # that it reads
    writes: int  # that had been traced when it was made
    operations: int = 0  # for each element


@dataclass(frozen=True, eq=False)
class Range:
    start: Lanes
    stop: Lanes
    step: Lanes
    count: Lanes


@dataclass(frozen=True, eq=False)
class Zip:
    parts: tuple[Value, ...]


@dataclass(frozen=True, eq=False)
class Union:
    """A value whose kind depends on the path taken. `tag` says which of the options holds."""

    tag: Lanes
    options: dict[Kind, Value]


@dataclass(frozen=True)
class Constant:
    """Such as None, `...` or a string. It is its own kind, as is the next."""

    value: Any

    def __eq__(self, other: object) -> bool:
        """Types are compared too, since NumPy's float64 equals None."""
        is_alike = isinstance(other, Constant) and type(self.value) is type(other.value)
        return is_alike and self.value == other.value  # type: ignore[attr-defined]

    def __hash__(self) -> int:
        return hash(self.value)


@dataclass(frozen=True)
class Outside:
    """Any other object: a function, a module or an instance."""

    read: int


@dataclass(frozen=True)
class ArrayKind:
    type: type
    ndim: int


@dataclass(frozen=True)
class ZipKind:
    parts: tuple[Kind, ...]


@dataclass(frozen=True)
class UnionKind:
    options: tuple[Kind, ...]


class Method(NamedTuple):
    owner: Value
    name: str


def word(value: Word) -> Lanes:
    return value if isinstance(value, Lanes) else constant(value, dt.INT64)


def integer(value: Word) -> Scalar:
    return Scalar(int, word(value), value if type(value) is int else None)


def literal(value: Any) -> Value:
    if type(value) is complex:
        parts = (constant(x, dt.FLOAT64) for x in (value.real, value.imag))
        return Scalar(complex, Complex(*parts), value)
    if type(value) is int and not -(2**63) <= value < 2**63:
        raise Unsupported("it has a huge integer")
    is_number = type(value) in NUMBERS
    return (
        Scalar(type(value), constant(value, NUMBERS[type(value)]), value)
        if is_number
        else Constant(value)
    )


def dtype_of(value: Value) -> DType:
    if type(value) not in (Scalar, Array, Lazy):
        raise Unsupported("it computes with what is neither a number nor a plain array")
    return NUMBERS[value.type]


def kind_of(value: Value) -> Kind:
    match value:
        case Scalar():
            return value.type
        case Array():
            return ArrayKind(value.type, len(value.shape))
        case Range():
            return range
        case Zip():
            return ZipKind(kind_of(value.parts))
        case Union():
            return UnionKind(tuple(value.options))
        case Constant() | Outside():
            return value
    if type(value) is not tuple:
        raise Unsupported("it keeps a list or a slice")
    return tuple(map(kind_of, value))


def lanes_of(value: Value) -> list[Lanes]:
    """All of it that is not in its kind."""
    match value:
        case Scalar(_, number):
            return list(number) if isinstance(number, Complex) else [number]
        case Array():
            return [value.address, value.owner, *map(word, value.shape + value.strides)]
        case Range():
            return [value.start, value.stop, value.step, value.count]
        case Zip():
            return lanes_of(value.parts)
        case Union():
            return [value.tag, *lanes_of(tuple(value.options.values()))]
    return [x for each in value for x in lanes_of(each)] if type(value) is tuple else []


def rebuilt(kind: Kind, take: Callable[[DType], Lanes]) -> Value:
    """From its `lanes_of`, which `take` gives one by one."""

    def words(count: int) -> tuple[Lanes, ...]:
        return tuple(take(dt.INT64) for _ in range(count))

    match kind:
        case ArrayKind(element, ndim):
            address, owner = words(2)
            return Array(element, address, words(ndim), words(ndim), owner)
        case ZipKind(parts):
            return Zip(rebuilt(parts, take))
        case UnionKind(options):
            return Union(take(dt.INT64), {x: rebuilt(x, take) for x in options})
        case Constant() | Outside():
            return kind
        case tuple():
            return tuple(rebuilt(x, take) for x in kind)
    if kind is range:
        return Range(*words(4))
    dtype = dt.real_dtype(NUMBERS[kind])
    return Scalar(
        kind, Complex(take(dtype), take(dtype)) if dtype != NUMBERS[kind] else take(dtype)
    )


def total(first: Lanes, terms: Iterable[Word]) -> Lanes:
    return functools.reduce(operator.add, terms, first)


def arrays_in(value: Value) -> Iterator[Array]:
    if type(value) is Array:
        yield value
    for each in value if type(value) is tuple else ():
        yield from arrays_in(each)
    if type(value) in (Zip, Union):
        yield from arrays_in(value.parts if type(value) is Zip else tuple(value.options.values()))
