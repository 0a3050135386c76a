"""Arrays that are pieced together from others, as by `roll`, `pad` and `concatenate`.

A map need not have such an array in memory. It can run once for each box of its domain in which
all operands are plain views.
"""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fastops._kernels.copy.strided import copy_into
from fastops._plan.refs import Buffer, Ref
from fastops._plan.steps import Step
from fastops._plan.strides import Shape, memory_order

MOST_BOXES = 64
Box = tuple[slice, ...]


@dataclasses.dataclass(frozen=True)
class Mosaic:
    """The plan function of a step whose arguments together fill its result."""

    name: str
    corners: Sequence[Shape]  # where in the result each argument starts

    def __call__(self, out: Ref, *pieces: Ref) -> None:
        for corner, piece in zip(self.corners, pieces, strict=True):
            copy_into(out[_box(corner, piece.shape)], piece)


class Inseparable(Exception):
    """A view of a mosaic is no plain box of it, or there would be too many boxes."""


def _box(corner: Sequence[int], shape: Sequence[int]) -> Box:
    return tuple(slice(start, start + extent) for start, extent in zip(corner, shape, strict=True))


def boxes(refs: Sequence[Ref], mosaics: Mapping[Buffer, Step]) -> list[Sequence[Ref]]:
    """For each box: the parts of `refs` that cover it, with a mosaic's piece in its place.

    All but 0-d ones have one shape.
    """
    pending, done = [refs], []
    while pending:
        parts = pending.pop()
        at = next((at for at, x in enumerate(parts) if x.buffer in mosaics), None)
        if at is None:
            done.append(parts)
            continue
        for box, piece in _pieces_of(parts[at], mosaics[parts[at].buffer]):
            pending.append(
                [piece if k == at else x[box] if x.ndim else x for k, x in enumerate(parts)]
            )
        if len(pending) + len(done) > MOST_BOXES:
            raise Inseparable
    return done[::-1]


def _pieces_of(view: Ref, step: Step) -> Iterator[tuple[Box, Ref]]:
    """Each box of the view that lies in one piece, and the piece's elements there."""
    plan: Mosaic = step.plan  # type: ignore[assignment]
    corner, along = _located(view, step.results)
    extents = [1 if axis is None else view.shape[axis] for axis in along]
    for start, piece in zip(plan.corners, step.arguments, strict=True):
        low = np.maximum(corner, start)
        high = np.minimum(np.add(corner, extents), np.add(start, piece.shape))
        if (low >= high).any():
            continue
        part = piece[_box((low - start).tolist(), (high - low).tolist())]
        first, shape, strides = [0] * view.ndim, list(view.shape), [0] * view.ndim
        for own, axis in enumerate(along):
            if axis is not None:
                first[axis] = int(low[own]) - corner[own]
                shape[axis], strides[axis] = part.shape[own], part.strides[own]
        yield _box(first, shape), part.restrided(shape, strides)


def _located(view: Ref, whole: Ref) -> tuple[list[int], list[int | None]]:
    """For each axis of a dense array: where a view starts, and its axis that runs along there."""
    corner, rest = [0] * whole.ndim, view.offset
    for axis in memory_order(whole.shape, whole.strides):
        if whole.shape[axis] > 1:
            corner[axis], rest = divmod(rest, whole.strides[axis])
    by_stride = {x: axis for axis, x in enumerate(whole.strides) if whole.shape[axis] > 1}
    along: list[int | None] = [None] * whole.ndim
    for axis, (extent, stride) in enumerate(zip(view.shape, view.strides, strict=True)):
        if extent > 1 and stride:
            own = by_stride.pop(stride, None)
            if own is None or corner[own] + extent > whole.shape[own]:
                raise Inseparable
            along[own] = axis
    if view.dtype != whole.dtype or not view.ndim:
        raise Inseparable
    return corner, along
