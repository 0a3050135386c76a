"""Assembling an array from boxes of other arrays, in one pass."""

import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from fastops._kernels.common.axes import Axis
from fastops._kernels.copy import eager, regions
from fastops._plan import grid
from fastops._plan.refs import AnyArray
from fastops._plan.strides import Shape

_LAYOUT = attrgetter("shape", "strides")


class Span(NamedTuple):
    """Along one axis, `target[to + i] = source[start + step * i]` for `i` below `extent`."""

    to: int
    extent: int
    start: int = 0
    step: int = 1


# The number of a source, and a span for each axis. A source is broadcast along axes that it lacks.
Piece = tuple[int, Sequence[Span]]
# Takes the sources' shapes and the settings. Its pieces lie inside their arrays and do not overlap.
Cut = Callable[..., Iterable[Piece]]


def assemble(target: AnyArray, sources: Sequence[AnyArray], cut: Cut, *settings: Hashable) -> Any:
    """Copy the pieces that `cut` gives from up to `MAX_SOURCES` arrays of the target's dtype."""
    return eager.write(_assemble, target, sources, cut, settings)


def _assemble(target: AnyArray, sources: Sequence[AnyArray], cut: Cut, settings: Any) -> None:
    blocks = _plan(cut, settings, target.strides, tuple(map(_LAYOUT, sources)), target.itemsize)
    eager.start(blocks, regions.Arguments(target=target, sources=sources))


def whole(shape: Shape) -> list[Span]:
    return [Span(0, extent) for extent in shape]


@functools.lru_cache(maxsize=512)  # for the calls that have no plan
def _plan(
    cut: Cut,
    settings: tuple[Hashable, ...],
    strides: Shape,
    layouts: tuple[tuple[Shape, Shape], ...],
    itemsize: int,
) -> grid.Grid:
    found = []
    for source, spans in cut([shape for shape, _ in layouts], *settings):
        if all(span.extent > 0 for span in spans):
            steps = (0,) * (len(strides) - len(layouts[source][1])) + layouts[source][1]
            to = start = 0
            axes = []
            for span, stride, step in zip(spans, strides, steps, strict=True):
                to, start = to + span.to * stride, start + span.start * step
                axes.append(Axis(span.extent, (stride, span.step * step)))
            found.append(regions.Region(source, (to, start), axes))
    return regions.plan(found, itemsize)
