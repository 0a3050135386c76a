"""Named tuples of words, by which Python instructs a kernel, and one kernel another."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias, TypeVar, get_type_hints

from fastops._core.dtypes import INT64
from fastops._simd.lang.flow import leaves
from fastops._simd.lang.kernel import call_kernel, compile_kernel
from fastops._simd.lang.lanes import Lanes
from fastops._simd.lang.memory import Pointer

Word: TypeAlias = Any  # an int while planning, and int64 `Lanes` in traced code
Record = TypeVar("Record", bound=tuple[Any, ...])


def flattened(record: tuple[Any, ...]) -> list[Word]:
    return [
        x for field in record for x in (flattened(field) if isinstance(field, tuple) else [field])
    ]


def read(kind: type[Record], words: Pointer) -> Record:
    """A record of words and of other records, from where it lies `flattened`."""

    def take(kind: Any, positions: Iterator[int]) -> Any:
        if kind is Word:
            return words[next(positions)]
        return kind(*(take(field, positions) for field in get_type_hints(kind).values()))

    return take(kind, itertools.count())


def compile_for(kind: type[Record], body: Callable[[Record], None]) -> int:
    """The address of a kernel that takes one record, for `call`."""
    return compile_kernel(lambda at, _, __: body(read(kind, Pointer.at(at, INT64)))).address


def call(kernel: Lanes, record: tuple[Any, ...]) -> None:
    values = leaves(record)
    words = Pointer.on_stack(INT64, len(values))
    for index, value in enumerate(values):
        words[index] = value
    call_kernel(kernel, words.address)
