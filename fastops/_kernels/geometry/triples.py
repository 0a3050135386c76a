"""Cross products of vectors that lie one after another in memory, as x y z x y z."""

from operator import itemgetter
from typing import NamedTuple

from fastops._core.dtypes import DType, compute_dtype
from fastops._core.intmath import ceil_div
from fastops._plan import grid
from fastops._plan.refs import Ref
from fastops._simd.lang import target
from fastops._simd.lang.complex import Number
from fastops._simd.lang.flow import map_lanes, steps, when
from fastops._simd.lang.lanes import Lanes, at_most, concatenate, shuffle
from fastops._simd.lang.memory import Pointer, finish_streaming
from fastops._simd.lang.records import Address, Int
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


class _Plan(NamedTuple):
    vectors: Int
    streams: Int  # whether stores bypass the cache


class _Arguments(NamedTuple):
    a: Address
    b: Address
    out: Address


@grid.task
def _task(
    plan: _Plan,
    arguments: _Arguments,
    block: Lanes,
    worker: Lanes,
    dtype: DType,
    single: tuple[bool, bool],
) -> None:
    width = min(target.register_bytes() // compute_dtype(dtype).itemsize, 16)
    *inputs, out = (Pointer.at(x, dtype) for x in (arguments.a, arguments.b, arguments.out))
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
    first, stop = block * _BLOCK, at_most((block + 1) * _BLOCK, plan.vectors)
    offset, inverse_of_3 = arguments.out // dtype.itemsize, pow(3, -1, width)
    lead = (offset * -inverse_of_3) & (width - 1)
    start = at_most(first + lead, stop)
    end = start + (stop - start & -width)
    streams = (plan.streams != 0) & (arguments.out % dtype.itemsize == 0)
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


def launch(out: Ref, a: Ref, b: Ref) -> None:
    """In a step, on contiguous arrays of one dtype. An input may have a single vector for all."""
    dtype, count, single = out.dtype, out.size // 3, (a.size < out.size, b.size < out.size)
    nanoseconds = count * 0.15 * compute_dtype(dtype).itemsize
    # With this much traffic, the output would not stay in the cache anyway. Narrow dtypes do not
    # fill a register, and streaming them was several times slower.
    traffic = 3 * count * dtype.itemsize * (3 - sum(single))
    streams = traffic >= 2 * STREAMED_BYTES and dtype.itemsize >= 4
    plan = _Plan(vectors=count, streams=streams)
    blocks = grid.Grid(_task(dtype, single).address, ceil_div(count, _BLOCK), nanoseconds, plan)
    blocks.launch(_Arguments(a=a, b=b, out=out))
