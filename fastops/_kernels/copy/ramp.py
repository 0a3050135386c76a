"""Writing evenly spaced numbers. Each comes from its own index, so errors never add up."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div
from fastops._plan import grid
from fastops._plan.refs import AnyArray, Ref
from fastops._plan.steps import step
from fastops._simd.lang import target
from fastops._simd.lang.complex import Complex
from fastops._simd.lang.flow import Variable, steps
from fastops._simd.lang.kernel import Kernel
from fastops._simd.lang.lanes import Lanes, at_most, lane_numbers
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Address, Float, Int

BLOCK = 16384  # elements
_NANOSECONDS = 0.2  # for an element


class _Integers(NamedTuple):
    result: Address
    length: Int
    origin: Int
    gap: Int


class _Floats(NamedTuple):
    result: Address
    length: Int
    origin: Float
    gap: Float
    imag_origin: Float
    imag_gap: Float
    first_index: Int


@grid.task
def _integers(plan: None, line: _Integers, block: Lanes, worker: Lanes, dtype: DType) -> None:
    """Sums of integers are exact, or wrap just as products would."""
    result, start = Pointer.at(line.result, dtype), block * BLOCK
    stop, width = at_most(start + BLOCK, line.length), target.register_bytes() // dtype.itemsize
    first = (line.origin + line.gap * start).to(dtype)
    values = Variable(lane_numbers(dtype, width) * line.gap.to(dtype) + first)
    leap = (line.gap * width).to(dtype)
    for at in steps(start, stop, width):
        (result + at).store_some(stop - at, values.value)
        values.value += leap


@grid.task
def _floats(plan: None, line: _Floats, block: Lanes, worker: Lanes, dtype: DType) -> None:
    result, start = Pointer.at(line.result, dtype), block * BLOCK
    stop, width = at_most(start + BLOCK, line.length), target.register_bytes() // 2
    index = Variable(lane_numbers(dt.FLOAT64, width) + (line.first_index + start).to(dt.FLOAT64))
    for at in steps(start, stop, width):
        values = index.value * line.gap + line.origin
        if dtype in dt.COMPLEX:
            values = Complex(values, index.value * line.imag_gap + line.imag_origin)
        (result + at).store_some(stop - at, values)
        index.value += width


@functools.lru_cache(maxsize=256)  # for the calls that have no plan
def _grid(task: Callable[..., Kernel], dtype: DType, length: int) -> grid.Grid:
    return grid.Grid(task(dtype).address, ceil_div(length, BLOCK), length * _NANOSECONDS)


def _write(task: Callable[..., Kernel], dtype: DType, line: Any) -> None:
    if isinstance(line.result, Ref):
        step(lambda _: _grid(task, dtype, line.length).launch(line), line.result)
    elif line.length:
        _grid(task, dtype, line.length).run_on_words(line)  # each field is one word already


def _as_word(value: int) -> int:
    return (value + 2**63) % 2**64 - 2**63


def write_integers(result: AnyArray, origin: int, gap: int) -> None:
    """Fill a contiguous vector of integers with `origin + gap * i`, wrapped."""
    line = _Integers(result, length=result.size, origin=_as_word(origin), gap=_as_word(gap))
    _write(_integers, dt.UNSIGNED[result.itemsize.bit_length() - 1], line)


def write_floats(result: AnyArray, origin: complex, gap: complex, first_index: int = 0) -> None:
    """Fill a contiguous vector with `origin + gap * i`, computed in float64 and converted once."""
    line = _Floats(
        result,
        length=result.size,
        origin=float(origin.real),
        gap=float(gap.real),
        imag_origin=float(origin.imag),
        imag_gap=float(gap.imag),
        first_index=first_index,
    )
    _write(_floats, result.dtype, line)
