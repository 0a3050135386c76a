"""What the kernels of a product are told, and how they load and store its elements."""

from __future__ import annotations

from typing import NamedTuple

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import power_of_two_from
from fastops._simd.lang.complex import Number
from fastops._simd.lang.flow import map_lanes, steps
from fastops._simd.lang.lanes import Lanes, at_most, concatenate, constant, lane_numbers, where
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Int


def working_dtype(dtype: DType) -> DType:
    """What sums are held in. No CPU multiplies vectors of bytes."""
    return dt.INT16 if dtype.itemsize == 1 else dt.compute_dtype(dtype)


class Matrix(NamedTuple):
    """Steps are in bytes. The address of a missing matrix is 0."""

    address: Int
    row_step: Int
    col_step: Int

    def moved(self, row: Int, col: Int) -> Matrix:
        return self._replace(address=self.address + self.row_step * row + self.col_step * col)

    def transposed(self) -> Matrix:
        return Matrix(self.address, self.col_step, self.row_step)

    def row(self, row: Int, dtype: DType) -> Pointer:
        return Pointer.at(self.address, dtype).plus_bytes(self.row_step * row)


class Job(NamedTuple):
    """target = alpha * a @ b + beta * prior + residual, or as much as a kernel says it does."""

    a: Matrix
    b: Matrix
    target: Matrix
    prior: Matrix
    residual: Matrix
    rows: Int
    cols: Int
    depth: Int
    alpha: Int  # the addresses of three values in the working dtype
    beta: Int
    one: Int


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
        scalars += scalars[-1:] * (power_of_two_from(width) - width)
        value = map_lanes(lambda *parts: concatenate(parts)[:width], *scalars)
    if first.dtype.itemsize == 1:
        value = value.to(working_dtype(first.dtype))
    if count is None:
        return value
    wanted = lane_numbers(dt.INT32, width) < at_most(count, width).to(dt.INT32)
    return map_lanes(lambda part: where(wanted, part, 0), value)


def store(first: Pointer, value: Number, step: Lanes | None, count: Lanes | None) -> None:
    """All lanes or at most `count`, `step` bytes apart if that is given."""
    count = constant(value.width, dt.INT64) if count is None else count
    if step is None or value.width == 1:
        first.store_some(count, value)
        return
    lanes = Pointer.on_stack(first.dtype, value.width)
    lanes.store(value)
    for lane in steps(0, at_most(count, value.width)):
        first.plus_bytes(step * lane).store(lanes[lane])
