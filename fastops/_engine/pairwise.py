"""The distances from every point of one set to every point of another, a register tile at a time.

Points of the second set are packed so that a vector holds one coordinate of many. Differences are
taken directly: |a|**2 + |b|**2 - 2 a.b would save half the work and lose near points' distances.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from fastops import _dtypes as dt
from fastops._dtypes import DType
from fastops._engine import grid
from fastops._engine.delivery import contiguous
from fastops._simd import norm_folds, target
from fastops._simd.convert import convert
from fastops._simd.flow import Variable, patch, steps, when
from fastops._simd.kernel import compile_kernel
from fastops._simd.lanes import Lanes, at_least, at_most, constant, fma, maximum, sqrt
from fastops._simd.memory import Pointer
from fastops._simd.norm_folds import Norm

_ROWS = 4  # of a tile, which is two registers wide
_BLOCK_ROWS = 32
_BLOCK_BYTES = 128 * 1024  # of packed points, to stay in the second-level cache
_SHORTEST_RUN = 64  # coordinates that are added up on their own, so that rounding builds up slowly


class _Shortcut(NamedTuple):
    """A norm in the points' own precision. `finish` may fall back on the fold's result."""

    step: Callable[[Lanes, Lanes], Lanes]
    merge: Callable[[Lanes, Lanes], Lanes]
    finish: Callable[[Lanes, Callable[[], Lanes]], Lanes] = lambda total, _: total


def _root(squares: Lanes, careful: Callable[[], Lanes]) -> Lanes:
    info = np.finfo(squares.dtype)
    out_of_range = (squares < float(info.tiny / info.eps)) | (squares == math.inf)
    return patch(sqrt(squares), out_of_range, careful)


_SHORTCUTS = {
    norm_folds.EUCLIDEAN: _Shortcut(lambda total, gap: fma(gap, gap, total), Lanes.__add__, _root),
    norm_folds.TAXICAB: _Shortcut(lambda total, gap: total + abs(gap), Lanes.__add__),
    norm_folds.LARGEST: _Shortcut(lambda total, gap: maximum(total, abs(gap)), maximum),
}


class _Plan(NamedTuple):
    rows: Lanes
    columns: Lanes
    depth: Lanes
    run: Lanes
    block_columns: Lanes
    row_blocks: Lanes
    column_blocks: Lanes
    packed_size: Lanes  # of one set of points


def _width(dtype: DType) -> int:
    return 2 * target.register_bytes() // dtype.itemsize


def _folded(norm: Norm, p: Lanes, point: Pointer, panel: Pointer, depth: Lanes) -> Lanes:
    width = _width(panel.dtype)
    fold = norm.fold(panel.dtype, [p])
    state = Variable(fold.start(constant(0, panel.dtype, width)))
    for k in steps(0, depth):
        gap = (panel + k * width).load(width) - point[k]
        state.value = fold.step(state.value, norm.term(gap, [p]), k.to(dt.INT32))
    return convert(fold.finish(state.value, depth.to(dt.FLOAT64)), panel.dtype)


def _tile(shortcut: _Shortcut, points: list[Pointer], panel: Pointer, plan: _Plan) -> list[Lanes]:
    width = _width(panel.dtype)
    zeros = (constant(0, panel.dtype, width),) * len(points)
    totals = Variable(zeros)
    for first in steps(0, plan.depth, plan.run):
        run = Variable(zeros)
        for k in steps(first, at_most(first + plan.run, plan.depth)):
            coordinates = (panel + k * width).load(width)
            run.value = tuple(map(shortcut.step, run.value, (coordinates - x[k] for x in points)))
        totals.value = tuple(map(shortcut.merge, totals.value, run.value))
    return totals.value


def _store_condensed(out: Pointer, row: Lanes, column: Lanes, count: Lanes, values: Lanes) -> None:
    """Store what lies right of the diagonal, where the rows of that triangle follow each other."""
    skipped = at_least(row + 1 - column, 0)
    left = at_most(count - column, values.width) - skipped
    with when(left > 0):
        spill = Pointer.on_stack(values.dtype, 2 * values.width)
        spill.store(values)
        start = out + ((row * (2 * count - row - 3) >> 1) + column + skipped - 1)
        start.store_some(left, (spill + skipped).load(values.width))


@functools.cache
def _task(norm: Norm, result: DType, condensed: bool) -> int:
    dtype, shortcut = dt.compute_dtype(result), _SHORTCUTS.get(norm)
    width = _width(dtype)

    def task(work: Lanes, block: Lanes, _: Lanes) -> None:
        words, arguments = grid.traced_plan_and_arguments(work)
        plan = _Plan(*(words[k] for k in range(len(_Plan._fields))))
        rows, columns, depth = plan[:3]
        strip = block // plan.column_blocks
        batch, top = strip // plan.row_blocks, strip % plan.row_blocks * _BLOCK_ROWS
        left = block % plan.column_blocks * plan.block_columns
        right = at_most(left + plan.block_columns, columns)
        sets, p = Pointer.at(arguments[3], dt.INT64) + 2 * batch, arguments[4].view(dt.FLOAT64)
        points = Pointer.at(arguments[0], dtype) + sets[0] * rows * depth
        panels = Pointer.at(arguments[1], dtype) + sets[1] * plan.packed_size
        out = Pointer.at(arguments[2], result) + batch * rows * columns
        totals = Pointer.on_stack(dtype, _ROWS * width)

        def distances(first: Lanes, row: Lanes, panel: Pointer) -> Lanes:
            careful = functools.partial(_folded, norm, p, points + row * depth, panel, depth)
            if shortcut is None:
                return careful()
            return shortcut.finish((totals + (row - first) * width).load(width), careful)

        for first in steps(top, at_most(top + _BLOCK_ROWS, rows), _ROWS):
            tiled = [points + at_most(first + k, rows - 1) * depth for k in range(_ROWS)]
            for column in steps(
                at_least(left, first & -width) if condensed else left, right, width
            ):
                panel = panels + column * depth
                for k, total in enumerate(_tile(shortcut, tiled, panel, plan) if shortcut else ()):
                    (totals + k * width).store(total)
                for row in steps(first, at_most(first + _ROWS, rows)):
                    values = distances(first, row, panel)
                    if condensed:
                        _store_condensed(out, row, column, columns, values)
                    else:
                        (out + (row * columns + column)).store_some(columns - column, values)

    return compile_kernel(task).address


@functools.lru_cache(maxsize=256)
def _grid(
    norm: Norm, result: DType, condensed: bool, batches: int, rows: int, columns: int, depth: int
) -> grid.Grid:
    dtype = dt.compute_dtype(result)
    width = _width(dtype)
    block_columns = max(min(_BLOCK_BYTES // (depth * dtype.itemsize), 2048) & -width, width)
    row_blocks, column_blocks = -(-rows // _BLOCK_ROWS), -(-columns // block_columns)
    padded = -(-columns // width) * width
    run = max(math.isqrt(depth), _SHORTEST_RUN)
    plan = [rows, columns, depth, run, block_columns, row_blocks, column_blocks, padded * depth]
    nanoseconds = batches * rows * padded * (depth + 8) * (1 if norm in _SHORTCUTS else 20) / width
    blocks = batches * row_blocks * column_blocks
    return grid.Grid(_task(norm, result, condensed), blocks, nanoseconds, plan)


def _packed(points: ndarray, dtype: DType) -> ndarray:
    """(set, panel, coordinate, point). The last point fills up the last panel."""
    count, depth = points.shape[-2:]
    width, sets = _width(dtype), points.reshape(-1, count, depth)
    panels = -(-count // width)
    padded = sets.take(np.arange(panels * width), axis=1, mode="clip") if count % width else sets
    return contiguous(padded.reshape(-1, panels, width, depth).swapaxes(2, 3), dtype)


def write_distances(norm: Norm, p: float, a: ndarray, b: ndarray | None, out: ndarray) -> None:
    """Fill a new array with the distances from the rows of `a` to those of `b`. Nothing is empty.

    Without `b`, they are those from each row of `a` to the later ones.
    """
    dtype, others = dt.compute_dtype(out.dtype), a if b is None else b
    sets = np.empty((*out.shape[:-2], 2), np.int64)  # which of each input a matrix is made from
    for side, x in enumerate((a, others)):
        sets[..., side] = np.arange(math.prod(x.shape[:-2])).reshape(x.shape[:-2])
    work = _grid(norm, out.dtype, b is None, sets.size // 2, a.shape[-2], *others.shape[-2:])
    work.run(contiguous(a, dtype), _packed(others, dtype), out, sets, p)
