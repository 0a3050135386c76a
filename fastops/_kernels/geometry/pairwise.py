"""The distances from every point of one set to every point of another, a register tile at a time.

Points of the second set are packed so that a vector holds one coordinate of many. With many
coordinates, |a|**2 + |b|**2 - 2 a.b saves half the work. It serves only the pairs for which little
cancels; near points are subtracted.
"""

import functools
import math
from collections.abc import Callable
from typing import Annotated, NamedTuple

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div, round_up
from fastops._kernels.copy.strided import contiguous, copy_into
from fastops._kernels.fold.reduction import Dtypes, Reduction
from fastops._kernels.gemm.tile import add_product
from fastops._plan import grid
from fastops._plan.refs import Ref, new
from fastops._simd.folds import norms as norm_folds
from fastops._simd.folds.basic import Sum
from fastops._simd.folds.norms import Norm
from fastops._simd.lang.convert import convert
from fastops._simd.lang.flow import Variable, patch, steps, when
from fastops._simd.lang.lanes import (
    Lanes,
    any_lane,
    at_least,
    at_most,
    constant,
    maximum,
    sqrt,
    where,
)
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Address, Float, Int
from fastops._simd.lang.target import has_32_registers, pair_width

_MOST_BLOCK_ROWS, _FEWEST_BLOCK_ROWS = 96, 24
_BLOCK_BYTES = 128 * 1024  # of packed points, to stay in the second-level cache
_SHORTEST_RUN = 64  # coordinates that are added up on their own, so that rounding builds up slowly
_FEWEST_TO_EXPAND = 64  # coordinates, and points on each side
_LEAST_SHARE = 1 / 6  # of |a|**2 + |b|**2 in a squared distance, for the expansion to serve

_Binary = Callable[[Lanes, Lanes], Lanes]


class _Row(NamedTuple):
    """One point against a panel."""

    norm: Norm
    p: Lanes
    point: Pointer
    panel: Pointer
    depth: Lanes

    def _gaps(self, k: Lanes) -> Lanes:
        width = pair_width(self.panel.dtype)
        return (self.panel + k * width).load(width) - self.point[k]

    def _zeros(self) -> Lanes:
        return constant(0, self.panel.dtype, pair_width(self.panel.dtype))

    def distances(self) -> Lanes:
        """By the norm's own fold, which is slow but never overflows or underflows early."""
        fold = self.norm.fold(self.panel.dtype, [self.p])
        state = Variable(fold.start(self._zeros()))
        for k in steps(0, self.depth):
            term = self.norm.term(self._gaps(k), [self.p])
            state.value = fold.step(state.value, term, k.to(dt.INT32))
        return convert(fold.finish(state.value, self.depth.to(dt.FLOAT64)), self.panel.dtype)

    def differs(self) -> Lanes:
        bits = Variable(self._zeros().bits)
        for k in steps(0, self.depth):
            bits.value |= self._gaps(k).bits
        return bits.value << 1 != 0  # whatever the sign


class _Shortcut(NamedTuple):
    """A norm in the points' own precision."""

    step: _Binary
    merge: _Binary
    finish: Callable[[Lanes, _Row], Lanes] = lambda total, _: total


def _root(squares: Lanes, row: _Row) -> Lanes:
    """A sum of zero is more often that of equal points than an underflow, and quicker to check."""
    info, root = np.finfo(squares.dtype), sqrt(squares)
    doubtful = (squares < float(info.tiny / info.eps)) | (squares == math.inf)
    return patch(root, doubtful, lambda: patch(root, doubtful & row.differs(), row.distances))


_SHORTCUTS = {
    norm_folds.EUCLIDEAN: _Shortcut(
        lambda total, x: add_product(total, x, x), Lanes.__add__, _root
    ),
    norm_folds.TAXICAB: _Shortcut(lambda total, gap: total + abs(gap), Lanes.__add__),
    norm_folds.LARGEST: _Shortcut(lambda total, gap: maximum(total, abs(gap)), maximum),
}


_sum_of_squares = Reduction(
    "cdist", Sum, lambda _, given, __: Dtypes(given, given), lambda x, settings: x * x
)


class _Plan(NamedTuple):
    rows: Int
    columns: Int
    depth: Int  # coordinates
    run: Int  # coordinates that are added up on their own
    block_rows: Int
    block_columns: Int
    row_blocks: Int
    column_blocks: Int
    padded_columns: Int
    p: Float
    sets: Annotated[Address, dt.INT64]  # for each matrix of the result, its set of each input


class _Arguments(NamedTuple):
    points: Address
    panels: Address  # of the other points
    out: Address
    own_squares: Address  # the squared lengths, if distances are expanded
    other_squares: Address


class _Tile:
    """Some points against a panel. `totals` has a vector for each of those points."""

    def __init__(self, points: list[Pointer], panel: Pointer, plan: _Plan) -> None:
        self._points, self._panel, self._plan = points, panel, plan
        self._width = pair_width(panel.dtype)
        self.totals = self._room()

    def _room(self) -> list[Pointer]:
        cells = Pointer.on_stack(self._panel.dtype, len(self._points) * self._width)
        return [cells + k * self._width for k in range(len(self._points))]

    def _load(self, cells: list[Pointer]) -> list[Lanes]:
        return [cell.load(self._width) for cell in cells]

    def _fold(self, into: list[Pointer], step: Callable[..., Lanes], merge: _Binary) -> None:
        """`step(total, coordinates of the panel, coordinate of a point)` over the depth."""
        plan, width = self._plan, self._width
        zero = constant(0, self._panel.dtype, width)
        for cell in into:
            cell.store(zero)
        for first in steps(0, plan.depth, plan.run):
            run = Variable((zero,) * len(into))
            for k in steps(first, at_most(first + plan.run, plan.depth)):
                others = (self._panel + k * width).load(width)
                pairs = zip(run.value, self._points, strict=True)
                run.value = tuple(step(total, others, point[k]) for total, point in pairs)
            for cell, value in zip(into, run.value, strict=True):
                cell.store(merge(cell.load(width), value))

    def subtract(self, shortcut: _Shortcut) -> None:
        self._fold(self.totals, lambda total, b, a: shortcut.step(total, b - a), shortcut.merge)

    def expand(self, squares: Callable[[int], Lanes], all_near: Variable) -> None:
        """Squared distances, given |a|**2 + |b|**2 for each point.

        After a tile whose pairs were `all_near`, the next tries subtraction first. That only
        saves time: whether a pair's expansion serves depends on the pair alone.
        """
        subtracted, expansions = all_near.value, self._room()

        def subtract() -> None:
            self.subtract(_SHORTCUTS[norm_folds.EUCLIDEAN])
            totals = enumerate(self._load(self.totals))
            all_near.value = _always([x < squares(k) * (_LEAST_SHARE / 2) for k, x in totals])

        with when(subtracted):
            subtract()
        with when(~all_near.value):
            self._fold(expansions, add_product, Lanes.__add__)
            for k, cell in enumerate(expansions):
                cell.store(squares(k) - 2 * cell.load(self._width))

            def serves(k: int) -> Lanes:
                return expansions[k].load(self._width) > squares(k) * _LEAST_SHARE

            with when(~subtracted & ~_always([serves(k) for k in range(len(expansions))])):
                subtract()
            for k, (cell, value) in enumerate(
                zip(self.totals, self._load(expansions), strict=True)
            ):
                cell.store(where(serves(k), value, cell.load(self._width)))


def _always(masks: list[Lanes]) -> Lanes:
    return ~any_lane(~functools.reduce(Lanes.__and__, masks))


def _store_condensed(out: Pointer, row: Lanes, column: Lanes, count: Lanes, values: Lanes) -> None:
    """Store what lies right of the diagonal, where the rows of that triangle follow each other."""
    skipped = at_least(row + 1 - column, 0)
    left = at_most(count - column, values.width) - skipped
    with when(left > 0):
        spill = Pointer.on_stack(values.dtype, 2 * values.width)
        spill.store(values)
        start = out + ((row * (2 * count - row - 3) >> 1) + column + skipped - 1)
        start.store_some(left, (spill + skipped).load(values.width))


@grid.task
def _task(
    plan: _Plan,
    arguments: _Arguments,
    block: Lanes,
    worker: Lanes,
    norm: Norm,
    result: DType,
    condensed: bool,
    expands: bool,
) -> None:
    dtype, shortcut = dt.compute_dtype(result), _SHORTCUTS.get(norm)
    width, height = pair_width(dtype), 8 if has_32_registers() else 6 if expands else 4
    rows, columns, depth = plan.rows, plan.columns, plan.depth
    strip = block // plan.column_blocks
    batch, top = strip // plan.row_blocks, strip % plan.row_blocks * plan.block_rows
    left = block % plan.column_blocks * plan.block_columns
    right = at_most(left + plan.block_columns, columns)
    own_set, other_set = plan.sets[2 * batch], plan.sets[2 * batch + 1]
    points = Pointer.at(arguments.points, dtype) + own_set * rows * depth
    panels = Pointer.at(arguments.panels, dtype) + other_set * plan.padded_columns * depth
    out = Pointer.at(arguments.out, result) + batch * rows * columns
    own_squares = Pointer.at(arguments.own_squares, dtype) + own_set * rows
    other_squares = Pointer.at(arguments.other_squares, dtype) + other_set * plan.padded_columns
    all_near = Variable(constant(False, dt.BOOL))

    def tile_at(first: Lanes, column: Lanes, shortcut: _Shortcut) -> Pointer:
        lines = [at_most(first + k, rows - 1) for k in range(height)]
        tile = _Tile([points + line * depth for line in lines], panels + column * depth, plan)
        if expands:
            others = other_squares + column
            tile.expand(lambda k: others.load(width) + own_squares[lines[k]], all_near)
        else:
            tile.subtract(shortcut)
        return tile.totals[0]

    for first in steps(top, at_most(top + plan.block_rows, rows), height):
        start = at_least(left, first & -width) if condensed else left
        for column in steps(start, right, width):
            totals = tile_at(first, column, shortcut) if shortcut else None
            for row in steps(first, at_most(first + height, rows)):
                own = _Row(norm, plan.p, points + row * depth, panels + column * depth, depth)
                if shortcut and totals:
                    total = (totals + (row - first) * width).load(width)
                    values = shortcut.finish(total, own)
                else:
                    values = own.distances()
                if condensed:
                    _store_condensed(out, row, column, columns, values)
                else:
                    (out + (row * columns + column)).store_some(columns - column, values)


def _plan_for(
    p: float, sets: np.ndarray, dtype: DType, expands: bool, rows: int, columns: int, depth: int
) -> _Plan:
    width = pair_width(dtype)
    block_columns = max(min(_BLOCK_BYTES // (depth * dtype.itemsize), 2048) & -width, width)
    block_rows = _MOST_BLOCK_ROWS if expands and rows >= 512 else _FEWEST_BLOCK_ROWS
    return _Plan(
        rows=rows,
        columns=columns,
        depth=depth,
        run=max(math.isqrt(depth), _SHORTEST_RUN),
        block_rows=block_rows,
        block_columns=block_columns,
        row_blocks=ceil_div(rows, block_rows),
        column_blocks=ceil_div(columns, block_columns),
        padded_columns=round_up(columns, width),
        p=p,
        sets=sets,
    )


def _packed(points: Ref, dtype: DType) -> Ref:
    """(set, panel, coordinate, point). The last point fills up the last panel."""
    count, depth = points.shape[-2:]
    points = contiguous(points, dtype) if points.ndim > 3 else points  # to merge the batch's axes
    width, sets = pair_width(dtype), points.reshape(-1, count, depth)
    whole, rest = divmod(count, width)
    packed = new((len(sets), whole + bool(rest), depth, width), dtype)
    by_point = packed.swapaxes(2, 3)
    copy_into(by_point[:, :whole], sets[:, : count - rest].reshape(len(sets), whole, width, depth))
    if rest:
        copy_into(by_point[:, whole, :rest], sets[:, -rest:])
        copy_into(by_point[:, whole, rest:], sets[:, -1:])
    return packed


def write_distances(norm: Norm, p: float, a: Ref, b: Ref | None, out: Ref) -> None:
    """In a step: fill a contiguous array with the distances from the rows of `a` to those of `b`.

    Without `b`, they are those from each row of `a` to the later ones. Nothing is empty.
    """
    dtype, others = dt.compute_dtype(out.dtype), a if b is None else b
    sets = np.empty((*out.shape[:-2], 2), np.int64)
    for side, x in enumerate((a, others)):
        sets[..., side] = np.arange(math.prod(x.shape[:-2])).reshape(x.shape[:-2])
    sizes = a.shape[-2], *others.shape[-2:]
    expands = norm is norm_folds.EUCLIDEAN and min(sizes) >= _FEWEST_TO_EXPAND
    a = contiguous(a, dtype)
    others = a if b is None else contiguous(b, dtype) if expands else b
    own_squares = other_squares = None
    if expands:
        own_squares = _sum_of_squares(a, -1, True)
        squares = own_squares if others is a else _sum_of_squares(others, -1, True)
        other_squares = _packed(squares, dtype)
    plan, batches = _plan_for(p, sets, dtype, expands, *sizes), sets.size // 2
    vectors = batches * plan.rows * plan.padded_columns / pair_width(dtype)
    nanoseconds = vectors * (plan.depth + 8) * (1 if norm in _SHORTCUTS else 20)
    task, panels = _task(norm, out.dtype, b is None, expands).address, _packed(others, dtype)
    grid.Grid(task, batches * plan.row_blocks * plan.column_blocks, nanoseconds, plan).launch(
        _Arguments(
            points=a, panels=panels, out=out, own_squares=own_squares, other_squares=other_squares
        )
    )
