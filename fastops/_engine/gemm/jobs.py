"""What the kernels of a product are told, and how traced code reads it and passes it on."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias, TypeVar, get_type_hints

from fastops import _dtypes as dt
from fastops._dtypes import INT64, DType
from fastops._simd.complex import Number
from fastops._simd.flow import leaves, map_lanes
from fastops._simd.kernel import call_kernel, compile_kernel
from fastops._simd.lanes import (
    Lanes,
    at_most,
    concatenate,
    lane_numbers,
    where,
)
from fastops._simd.memory import Pointer

Word: TypeAlias = Any  # an int while planning, and int64 `Lanes` in traced code
Record = TypeVar("Record", bound=tuple[Any, ...])


def working_dtype(dtype: DType) -> DType:
    """What sums are held in. No CPU multiplies vectors of bytes."""
    return dt.INT16 if dtype.itemsize == 1 else dt.compute_dtype(dtype)


class Matrix(NamedTuple):
    """Steps are in bytes. The address of a missing matrix is 0."""

    address: Word
    row_step: Word
    col_step: Word

    def moved(self, row: Word, col: Word) -> Matrix:
        return self._replace(address=self.address + self.row_step * row + self.col_step * col)

    def transposed(self) -> Matrix:
        return Matrix(self.address, self.col_step, self.row_step)

    def row(self, row: Word, dtype: DType) -> Pointer:
        return Pointer.at(self.address, dtype).plus_bytes(self.row_step * row)


class Job(NamedTuple):
    """target = alpha * a @ b + beta * prior, or as much of that as a kernel says it does."""

    a: Matrix
    b: Matrix
    target: Matrix
    prior: Matrix
    rows: Word
    cols: Word
    depth: Word
    alpha: Word  # the addresses of three values in the working dtype
    beta: Word
    one: Word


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


def load(
    first: Pointer, width: int, step: Lanes | None = None, count: Lanes | None = None
) -> Number:
    """`width` elements in their working dtype, `step` bytes apart if that is given.

    With `count`, which is positive, no more than that many are read and the other lanes are 0.
    """
    if step is None:
        value = first.load(width) if count is None else first.load_some(count, width)
    else:
        places = [lane if count is None else at_most(count - 1, lane) for lane in range(width)]
        scalars = [first.plus_bytes(step * place).load() for place in places]
        scalars += scalars[-1:] * ((1 << (width - 1).bit_length()) - width)
        value = map_lanes(lambda *parts: concatenate(parts)[:width], *scalars)
    if first.dtype.itemsize == 1:
        value = value.to(working_dtype(first.dtype))
    if count is None:
        return value
    wanted = lane_numbers(dt.INT32, width) < at_most(count, width).to(dt.INT32)
    return map_lanes(lambda part: where(wanted, part, 0), value)
