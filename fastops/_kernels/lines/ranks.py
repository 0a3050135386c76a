"""Ranks from sorted rows. Equal elements share the mean of their ranks."""

import math
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from fastops._core.dtypes import FLOAT64, INT64, DType
from fastops._core.intmath import ceil_div
from fastops._plan import grid
from fastops._plan.refs import Ref
from fastops._simd.lang.flow import Variable, repeat_while, steps, when
from fastops._simd.lang.lanes import Lanes, at_most, isnan, where
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Address, Float, Int

_BLOCK = 8192  # elements, whatever their rows


class _Arguments(NamedTuple):
    values: Address
    indices: Annotated[Address, INT64]
    ranks: Annotated[Address, FLOAT64]
    size: Int
    length: Int
    added_for_nan: Float


def assign_ranks(ranks: Ref, values: Ref, indices: Ref, skips_nan: bool) -> None:
    """A step's plan function. All three are in C order, and sorted along the last axis."""
    blocks = grid.Grid(_rank(values.dtype).address, ceil_div(ranks.size, _BLOCK), 1.5 * ranks.size)
    added = math.nan if skips_nan else 0.0
    blocks.launch(_Arguments(values, indices, ranks, ranks.size, ranks.shape[-1], added))


def _first_where(holds: Callable[[Lanes], Lanes], start: Lanes, stop: Lanes) -> Any:
    """By bisection, or `stop` if there is none."""
    low, high = Variable(start), Variable(stop)
    with repeat_while(lambda: low.value < high.value):
        middle = (low.value + high.value) >> 1
        found = holds(middle)
        low.value, high.value = (
            where(found, low.value, middle + 1),
            where(found, middle, high.value),
        )
    return low.value


@grid.task
def _rank(plan: None, arguments: _Arguments, block: Lanes, worker: Lanes, dtype: DType) -> None:
    _, indices, ranks, size, length, added_for_nan = arguments
    values: Any = Pointer.at(arguments.values, dtype)
    start, stop = block * _BLOCK, at_most((block + 1) * _BLOCK, size)
    for row in steps(start - start % length, stop, length):
        last, end = row + length - 1, at_most(row + length, stop)
        done = Variable(where(row < start, start, row))
        with repeat_while(lambda: done.value < end):  # noqa: B023 - it is traced at once
            at = done.value
            x, first, after = values[at], Variable(at), Variable(at + 1)
            with when((at == start) & (x == x), likely=False):  # its equals may begin earlier
                first.value = _first_where(lambda k, x=x: values[k] == x, row, at)  # type: ignore[misc]
            with when((at < last) & (values[at_most(at + 1, last)] == x)):
                after.value = _first_where(lambda k, x=x: values[k] != x, at + 1, last + 1)  # type: ignore[misc]
            rank = (first.value + after.value + 1 - 2 * row).to(FLOAT64) * 0.5
            rank = where(isnan(x), rank + added_for_nan, rank)
            done.value = at_most(after.value, end)
            for tied in steps(at, done.value):
                ranks[row + indices[tied]] = rank
