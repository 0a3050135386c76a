"""Sliding dot products of a signal with weights.

A tile of outputs stays in registers while the weights go by. Where the tile hangs over an end of
the signal, it reads a copy of that end with zeros beside it.
"""

from typing import NamedTuple

from numpy import ndarray

from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div
from fastops._plan import grid
from fastops._simd.lang import target
from fastops._simd.lang.flow import Variable, steps
from fastops._simd.lang.fused_multiply import multiply_add
from fastops._simd.lang.lanes import Lanes, at_least, at_most, constant
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Address, Int

_VECTORS = 8  # in a tile
SHORTEST = 128  # elements of the signal: the widest tile
_RUN = 128  # products that are added up before they join the total, which limits rounding
_BLOCK_PRODUCTS, _BLOCK_NANOSECONDS = 1 << 17, 6000
_LEAST_WEIGHTS = 8  # that an output costs as much as


class _Arguments(NamedTuple):
    result: Address
    signal: Address
    weights: Address
    outputs: Int
    length: Int
    taps: Int
    lead: Int
    per_block: Int


@grid.task
def _slide(plan: None, arguments: _Arguments, block: Lanes, worker: Lanes, dtype: DType) -> None:
    result, signal, weights = (Pointer.at(x, dtype) for x in arguments[:3])
    width = target.vector_width(dtype)
    tile, zero = _VECTORS * width, constant(0, dtype, width)
    offsets, last = range(0, tile, width), arguments.length - tile
    head, tail = (Pointer.on_stack(dtype, 2 * tile) for _ in range(2))
    for at in offsets:
        (head + at).store(zero)
        (head + tile + at).store((signal + at).load(width))
        (tail + at).store((signal + last + at).load(width))
        (tail + tile + at).store(zero)
    # Each serves the tiles that start within a range of the signal's positions.
    sources = (
        (head + tile, -tile, 0),
        (signal, 0, last + 1),
        (tail + -last, last + 1, arguments.length),
    )

    first = block * arguments.per_block
    for start in steps(first, at_most(first + arguments.per_block, arguments.outputs), tile):
        origin, totals = start - arguments.lead, Variable((zero,) * _VECTORS)
        for source, low, high in sources:
            stop = at_most(high - origin, arguments.taps)
            for run in steps(at_least(low - origin, 0), stop, _RUN):
                sums = Variable((zero,) * _VECTORS)
                for tap in steps(run, at_most(run + _RUN, stop)):
                    weight, window = weights[tap].spread(width), source + (origin + tap)
                    sums.value = tuple(
                        multiply_add((window + at).load(width), weight, total)
                        for at, total in zip(offsets, sums.value, strict=True)
                    )
                totals.value = tuple(map(Lanes.__add__, totals.value, sums.value))
        for at, total in zip(offsets, totals.value, strict=True):
            (result + start + at).store_some(at_least(arguments.outputs - start - at, 0), total)


def correlated(signal: ndarray, weights: ndarray, lead: int, outputs: int) -> ndarray:
    """`result[i] = sum(signal[i + k - lead] * weights[k])`, with zeros beyond the signal's ends.

    Both are contiguous vectors of one real dtype of at least 4 bytes.
    """
    result, taps = grid.empty((outputs,), signal.dtype), len(weights)
    per_block = ceil_div(_BLOCK_PRODUCTS, max(taps, _LEAST_WEIGHTS) * SHORTEST) * SHORTEST
    nanoseconds = _BLOCK_NANOSECONDS * max(taps * per_block // _BLOCK_PRODUCTS, 1)
    blocks = grid.unplanned(_slide(signal.dtype), ceil_div(outputs, per_block), nanoseconds)
    sizes = outputs, len(signal), taps, lead, per_block
    blocks.run_on_words(_Arguments(result, signal, weights, *sizes))
    return result
