"""Writing evenly spaced numbers. Each comes from its own index, so errors never add up."""

import functools
from collections.abc import Callable

from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div
from fastops._plan import grid
from fastops._plan.describing import describing
from fastops._simd.lang import target
from fastops._simd.lang.complex import Complex
from fastops._simd.lang.flow import Variable, steps
from fastops._simd.lang.kernel import compile_kernel
from fastops._simd.lang.lanes import Lanes, at_most, lane_numbers
from fastops._simd.lang.memory import Pointer

BLOCK = 16384  # elements
_NANOSECONDS = 0.2  # for an element
# A call's arguments. For complex numbers, the imaginary origin and step follow the real ones.
_RESULT, _LENGTH, _ORIGIN, _STEP = range(4)
_FIRST_INDEX = 6


def _block(dtype: DType, work: Lanes, block: Lanes) -> tuple[Pointer, Pointer, Lanes, Lanes]:
    arguments, start = grid.traced_plan_and_arguments(work)[1], block * BLOCK
    stop = at_most(start + BLOCK, arguments[_LENGTH])
    return arguments, Pointer.at(arguments[_RESULT], dtype), start, stop


def _integer_task(dtype: DType, work: Lanes, block: Lanes, worker: Lanes) -> None:
    """Sums of integers are exact, or wrap just as products would."""
    arguments, result, start, stop = _block(dtype, work, block)
    width = target.register_bytes() // dtype.itemsize
    first = (arguments[_ORIGIN] + arguments[_STEP] * start).to(dtype)
    values = Variable(lane_numbers(dtype, width) * arguments[_STEP].to(dtype) + first)
    leap = (arguments[_STEP] * width).to(dtype)
    for at in steps(start, stop, width):
        (result + at).store_some(stop - at, values.value)
        values.value += leap


def _float_task(dtype: DType, work: Lanes, block: Lanes, worker: Lanes) -> None:
    arguments, result, start, stop = _block(dtype, work, block)
    width, is_complex = target.register_bytes() // 2, dtype in dt.COMPLEX
    lines = [
        (arguments[_ORIGIN + k].view(dt.FLOAT64), arguments[_STEP + k].view(dt.FLOAT64))
        for k in ((0, 2) if is_complex else (0,))
    ]
    first = (arguments[_FIRST_INDEX] + start).to(dt.FLOAT64)
    index = Variable(lane_numbers(dt.FLOAT64, width) + first)
    for at in steps(start, stop, width):
        parts = [index.value * step + origin for origin, step in lines]
        (result + at).store_some(stop - at, Complex(*parts) if is_complex else parts[0])
        index.value += width


@functools.cache
def _compiled(task: Callable[..., None], dtype: DType) -> int:
    return compile_kernel(functools.partial(task, dtype)).address


@functools.lru_cache(maxsize=256)
def _grid(task: Callable[..., None], dtype: DType, length: int) -> grid.Grid:
    return grid.Grid(_compiled(task, dtype), ceil_div(length, BLOCK), length * _NANOSECONDS)


def _as_word(value: int) -> int:
    return (value + 2**63) % 2**64 - 2**63


def write_integers(result: ndarray, origin: int, step: int) -> None:
    """Fill a contiguous vector of integers with `origin + step * i`, wrapped."""
    if (length := result.size) and not describing():
        launch = _grid(_integer_task, dt.UNSIGNED[result.itemsize.bit_length() - 1], length)
        launch.run(result, length, _as_word(origin), _as_word(step))


def write_floats(result: ndarray, origin: complex, step: complex, first_index: int = 0) -> None:
    """Fill a contiguous vector with `origin + step * i`, computed in float64 and converted once."""
    if (length := result.size) and not describing():
        line = float(origin.real), float(step.real), float(origin.imag), float(step.imag)
        _grid(_float_task, result.dtype, length).run(result, length, *line, first_index)
