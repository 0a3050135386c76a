"""Running a region: from each position, a variant does as much as it can and names the next."""

import functools
from collections.abc import Callable
from typing import Any

from fastops._core.imports import import_module
from fastops._fusion import writing
from fastops._fusion.instructions import Block
from fastops._fusion.pacing import ledger
from fastops._fusion.writing import Home

_MOST_VARIANTS = 16  # for one position
_PLAIN_COST = 300  # nanoseconds


class Point:
    """`step(state)` runs some instructions and returns the next point, or None at the end.

    If its guards fail, it does nothing and returns the point that has the next variant.
    """

    __slots__ = ("step",)

    def __init__(self, step: Callable[[list[Any]], Any]) -> None:
        self.step = step


class Region:
    def __init__(self, home: Home, block: Block) -> None:
        self.home, self.block = home, block
        self._points: dict[int, Point] = {}
        self._start = self.point_at(0)

    def run(self, state: list[Any]) -> list[Any]:
        """From the inputs to the outputs."""
        point = self._start
        while point:
            point = point.step(state)
        return state

    def point_at(self, position: int) -> Point | None:
        if position == len(self.block.instructions):
            return None
        if position not in self._points:
            self._points[position] = self._untraced(position, 0)
        return self._points[position]

    def plain(self, start: int, stop: int | None = None) -> Point:
        """The point that runs instructions as they were written, by default all that are left."""

        def write(state: list[Any]) -> Point:
            end = len(self.block.instructions) if stop is None else stop
            point.step = writing.plain(self.home, self.block, start, end, self.point_at(end))
            return point

        point = Point(write)
        return point

    def _untraced(self, position: int, variants: int) -> Point:
        rest, failures = self.plain(position), 0

        def trace(state: list[Any]) -> Point:
            nonlocal failures
            ledger.balance -= _PLAIN_COST
            # Code that keeps raising is traced ever more seldom.
            if variants < _MOST_VARIANTS and not failures & failures - 1:
                other = self._untraced(position, variants + 1)
                if variant := _tracer().variant_for(self, position, state, other):
                    point.step = variant
                    return point
            failures += 1
            return rest

        point = Point(trace)
        return point


@functools.cache
def _tracer() -> Any:
    return import_module("fastops._fusion.tracing.variants")
