"""Global pooling of small contiguous planes.

Adding up one vector's lanes would cost as much as reading such a plane, so several planes go
together, and each shuffle halves the lanes of two of them.
"""

from fastops._core.dtypes import INT32, INT64
from fastops._kernels.pooling.summaries import State, Summary
from fastops._kernels.pooling.windows import Arguments, Tiling, locate_block
from fastops._plan import grid
from fastops._simd.lang.flow import Variable, steps
from fastops._simd.lang.lanes import Lanes, at_most, constant, lane_numbers, shuffle, where
from fastops._simd.lang.memory import Pointer

TOGETHER = 4  # planes
_AHEAD = 4096  # bytes to prefetch


def _across_lanes(summary: Summary, vectors: list[Lanes]) -> State:
    """A lane for each vector."""
    nowhere = constant(0, INT64)
    while len(vectors) > 1 or vectors[0].width > TOGETHER:
        pairs = [vectors[k : k + 2] for k in range(0, len(vectors), 2)]
        lanes = range(vectors[0].width * len(pairs[0]))
        vectors = [
            summary.add((shuffle(lanes[::2], *pair),), shuffle(lanes[1::2], *pair), nowhere)[0]
            for pair in pairs
        ]
    return (vectors[0],)


@grid.task
def whole_planes_task(
    plan: Tiling, arguments: Arguments, number: Lanes, _: Lanes, summary: Summary, width: int
) -> None:
    """An item is a plane of at least `width` elements. The summary must not need positions."""
    block = locate_block(plan, number)
    depth, rows, columns = (axis.size for axis in block.axes)
    size, nowhere = depth * rows * columns, constant(0, INT64)
    source, result = (Pointer.at(x, summary.dtype) for x in (arguments.input, arguments.results[0]))
    whole = (size - 1) & -width
    unseen = lane_numbers(INT32, width) >= (whole + width - size).to(INT32)
    for first in steps(block.first_item, block.stop_item, TOGETHER):
        planes = [source + at_most(first + k, block.stop_item - 1) * size for k in range(TOGETHER)]
        states = [Variable(summary.start(nowhere.spread(width))) for _ in planes]
        for at in steps(0, whole, width):
            for plane, state in zip(planes, states, strict=True):
                (plane + at).plus_bytes(_AHEAD).prefetch()
                state.value = summary.add(state.value, (plane + at).load(width), nowhere)
        for plane, state in zip(planes, states, strict=True):
            tail = where(unseen, (plane + (size - width)).load(width), summary.neutral)
            state.value = summary.add(state.value, tail, nowhere)
        merged = _across_lanes(summary, [state.value[0] for state in states])
        (found,) = summary.finish(merged, (depth * rows, columns), block.divisor)
        (result + first).store_some(block.stop_item - first, found)
