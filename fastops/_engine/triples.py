"""Cross products of vectors that lie one after another in memory, as x y z x y z."""

import functools

from fastops._dtypes import DType, compute_dtype
from fastops._engine import grid
from fastops._simd import target
from fastops._simd.complex import Number
from fastops._simd.flow import map_lanes, steps
from fastops._simd.kernel import compile_kernel
from fastops._simd.lanes import Lanes, at_most, concatenate, shuffle
from fastops._simd.memory import Pointer

CYCLE = ((1, 2), (2, 0), (0, 1))  # the components that make each one of a cross product
_BLOCK = 4096  # vectors
_AHEAD = 2048  # bytes to prefetch


def minor(a: Number, b: Number, c: Number, d: Number) -> Number:
    """a * b - c * d. Fusing one product would leave its rounding in a vector times itself."""
    return a * b - c * d


def _components(start: Pointer, width: int) -> list[Number]:
    values = start.load(3 * width)
    return [map_lanes(lambda x: x[first::3], values) for first in range(3)]  # noqa: B023


def _interleaved(x: Lanes, y: Lanes, z: Lanes) -> Lanes:
    order = [part * x.width + lane for lane in range(x.width) for part in range(3)]
    return shuffle(order, concatenate([x, y]), concatenate([z, z]))


@functools.cache
def _task(dtype: DType, single: tuple[bool, bool]) -> int:
    width = min(target.register_bytes() // compute_dtype(dtype).itemsize, 16)

    def task(work: Lanes, block: Lanes, _: Lanes) -> None:
        plan, arguments = grid.traced_plan_and_arguments(work)
        *inputs, out = (Pointer.at(arguments[k], dtype) for k in range(3))
        fixed = [_components(x, 1) if one else None for x, one in zip(inputs, single, strict=True)]

        def cross(index: Lanes, lanes: int) -> None:
            a, b = (
                vector or _components(x + 3 * index, lanes)
                for x, vector in zip(inputs, fixed, strict=True)
            )
            parts = (minor(a[i], b[j], a[j], b[i]).spread(lanes) for i, j in CYCLE)
            (out + 3 * index).store(map_lanes(_interleaved, *parts))

        first = block * _BLOCK
        stop = at_most(first + _BLOCK, plan[0])
        for index in steps(first, stop & -width, width):
            for x in (x for x, one in zip(inputs, single, strict=True) if not one):
                (x + 3 * index).plus_bytes(_AHEAD).prefetch(3 * width)
            cross(index, width)
        for index in steps(stop & -width, stop):
            cross(index, 1)

    return compile_kernel(task).address


@functools.lru_cache(maxsize=256)
def cross_products(dtype: DType, count: int, single: tuple[bool, bool]) -> grid.Grid:
    """Run this on `(a, b, out)`. A `single` input has one vector, which serves for all."""
    nanoseconds = count * 0.15 * compute_dtype(dtype).itemsize
    return grid.Grid(_task(dtype, single), -(-count // _BLOCK), nanoseconds, [count])
