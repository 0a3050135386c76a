"""Cross products of vectors that lie one after another in memory, as x y z x y z."""

import functools
from operator import itemgetter

from fastops._core.dtypes import DType, compute_dtype
from fastops._core.intmath import ceil_div
from fastops._plan import grid
from fastops._simd.lang import target
from fastops._simd.lang.complex import Number
from fastops._simd.lang.flow import map_lanes, steps, when
from fastops._simd.lang.kernel import compile_kernel
from fastops._simd.lang.lanes import Lanes, at_most, concatenate, shuffle
from fastops._simd.lang.memory import Pointer, finish_streaming
from fastops._simd.tuning import STREAMED_BYTES

CYCLE = ((1, 2), (2, 0), (0, 1))  # the components that make each one of a cross product
_BLOCK = 8192  # vectors
_AHEAD = 2048  # bytes to prefetch


def minor(a: Number, b: Number, c: Number, d: Number) -> Number:
    """a * b - c * d. Fusing one product would leave its rounding in a vector times itself."""
    return a * b - c * d


def _components(start: Pointer, width: int) -> list[Number]:
    values = start.load(3 * width)
    return [map_lanes(itemgetter(slice(first, None, 3)), values) for first in range(3)]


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

        def products(index: Lanes, lanes: int) -> Number:
            a, b = (
                vector or _components(x + 3 * index, lanes)
                for x, vector in zip(inputs, fixed, strict=True)
            )
            parts = (minor(a[i], b[j], a[j], b[i]).spread(lanes) for i, j in CYCLE)
            return map_lanes(_interleaved, *parts)

        def one_by_one(start: Lanes, stop: Lanes) -> None:
            for index in steps(start, stop):
                (out + 3 * index).store(products(index, 1))

        # Whole registers start where the output is aligned: 3 * lead cancels its offset.
        first, stop = block * _BLOCK, at_most((block + 1) * _BLOCK, plan[0])
        lead = arguments[2] // dtype.itemsize * -pow(3, -1, width) & width - 1
        start = at_most(first + lead, stop)
        end = start + (stop - start & -width)
        streams = (plan[1] != 0) & (arguments[2] % dtype.itemsize == 0)
        one_by_one(first, start)
        for index in steps(start, end, width):
            for x in (x for x, one in zip(inputs, single, strict=True) if not one):
                (x + 3 * index).plus_bytes(_AHEAD).prefetch(3 * width)
            values = products(index, width)
            for lane in range(0, 3 * width, width):
                register = map_lanes(itemgetter(slice(lane, lane + width)), values)
                (out + (3 * index + lane)).store_some(index.like(width), register, streams)
        one_by_one(end, stop)
        with when(streams):
            finish_streaming()

    return compile_kernel(task).address


@functools.lru_cache(maxsize=256)
def cross_products(dtype: DType, count: int, single: tuple[bool, bool]) -> grid.Grid:
    """Run this on `(a, b, out)`. A `single` input has one vector, which serves for all."""
    nanoseconds = count * 0.15 * compute_dtype(dtype).itemsize
    # With this much traffic, the output would not stay in the cache anyway. Narrow dtypes do not
    # fill a register, and streaming them was several times slower.
    traffic = 3 * count * dtype.itemsize * (3 - sum(single))
    streams = traffic >= 2 * STREAMED_BYTES and dtype.itemsize >= 4
    return grid.Grid(_task(dtype, single), ceil_div(count, _BLOCK), nanoseconds, [count, streams])
