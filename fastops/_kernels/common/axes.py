"""Sets of axes that several operands walk together: planned in Python, walked in native code."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from fastops._core.intmath import ceil_div
from fastops._jit.native import helper
from fastops._jit.pointers import words_at


class Axis(NamedTuple):
    extent: int
    steps: tuple[int, ...]  # for each operand, in bytes


def merged(axes: Iterable[Axis], operands: int) -> list[Axis]:
    """The axes from the innermost in memory outwards, joined where every operand allows it.

    The first operand that moves along an axis gives its place. At least one axis remains.
    """
    result: list[Axis] = []
    for axis in sorted((axis for axis in axes if axis.extent != 1), key=stride_of):
        if result and axis.steps == tuple(step * result[-1].extent for step in result[-1].steps):
            result[-1] = Axis(result[-1].extent * axis.extent, result[-1].steps)
        else:
            result.append(axis)
    return result or [Axis(1, (0,) * operands)]


def stride_of(axis: Axis) -> int:
    return next((abs(step) for step in axis.steps if step), 0)


def first_long(choices: list[Axis], enough: int) -> int:
    """The position of the innermost axis of at least this extent, or else of the longest."""
    return max(range(len(choices)), key=lambda at: min(choices[at].extent, enough))


def tiled(walk: list[Axis], which: int, size: int) -> list[Axis]:
    """The axes with one of them in steps of `size`, and a last column for the position along it."""
    result = [Axis(axis.extent, (*axis.steps, 0)) for axis in walk]
    extent, steps = walk[which]
    result[which] = Axis(ceil_div(extent, size), (*(step * size for step in steps), size))
    return result


def table(axes: Sequence[Axis]) -> list[int]:
    """The words that `add_offsets` reads."""
    return [len(axes), *(word for axis in axes for word in (axis.extent, *axis.steps))]


@helper
def add_offsets(address: int, operands: int, flat_index: int, offsets: Any) -> None:
    """Add each operand's offset at this position. `address` is that of a `table`."""
    words = words_at(address)
    for axis in range(words[0]):
        row = 1 + axis * (1 + operands)
        flat_index, index = divmod(flat_index, words[row])
        for operand in range(operands):
            offsets[operand] += index * words[row + 1 + operand]
