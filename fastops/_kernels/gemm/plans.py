"""Choosing a path, its kernels and its pieces from shapes and strides.

The path and every cut of the depth come from the layout alone. Rows and columns are also cut to
suit the threads, which changes no bit: the order of an element's sum does not depend on its piece.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div, power_of_two_from, power_of_two_up_to, round_up
from fastops._kernels.common import axes
from fastops._kernels.common.axes import Axis
from fastops._kernels.common.epilogues import Activation
from fastops._kernels.gemm import kernels, pairs, tasks
from fastops._kernels.gemm.epilogue import Epilogue, finisher
from fastops._kernels.gemm.jobs import Matrix, working_dtype
from fastops._kernels.gemm.packing import order_of, packer
from fastops._kernels.gemm.tasks import Arguments, Extents, Header, Operands, Staging, Steps
from fastops._kernels.gemm.tile import tile_shape_for
from fastops._plan import grid
from fastops._plan.refs import AnyArray, Ref, new
from fastops._runtime.threads import workers_wanted
from fastops._simd.lang.kernel import Kernel
from fastops._simd.lang.memory import CACHE_LINE
from fastops._simd.lang.target import vector_width
from fastops._simd.tuning import TUNING

_TINY = 16  # the longest row and depth of the tiny path
_TINY_ROWS = 128  # fewer in all do not repay a kernel for their shape
_UNROLLED_DEPTH = 4
_EXACT_COLS = 4  # longer tiny rows share a kernel with all up to the next power of two
_DOT_CHUNK = 4096
_SWEEP_CHUNK, _SWEEP_BYTES = 512, 16 << 10  # the sums that a sweep passes over stay in L1
_MOST_STAGED_ROWS = 768
_BLOCK_NANOSECONDS = 8000
_SPLIT_PIECES, _SHORTEST_SPLIT = 64, 512
_REPACKING_ROWS, _REREADING_COLS = 24, 12  # what a cut costs, as if the piece had these more
# Threads that write parts of one row fight over its cache lines, for about this many products.
_SHARING_A_ROW = 4096


class Problem(NamedTuple):
    dtype: DType  # of a and b
    result: DType
    rows: int
    cols: int
    depth: int
    batch: tuple[Axis, ...]  # with `Steps`
    operands: Operands  # without addresses
    adds: bool = False
    has_residual: bool = False
    activation: Activation | None = None
    conjugate: bool = False  # of `a`, in a single dot product

    @property
    def items(self) -> int:
        return math.prod(axis.extent for axis in self.batch)

    @property
    def nanoseconds(self) -> float:
        """For one item: arithmetic, memory and the calls between kernels."""
        working = working_dtype(self.dtype)
        vectors = ceil_div(self.cols * self.depth, vector_width(working))
        each = 0.2 if working in dt.FLOATING else 0.8
        elements = (self.rows + self.cols) * self.depth + self.rows * self.cols
        return self.rows * vectors * each + elements * self.dtype.itemsize * 0.03

    @property
    def epilogue(self) -> Epilogue:
        dense_out, dense_addend, dense_residual = (
            self.cols == 1 or matrix.col_step == self.result.itemsize
            for matrix in self.operands[2:]
        )
        return Epilogue(
            self.result,
            self.activation,
            self.adds,
            dense_out,
            dense_addend or not self.adds,
            self.has_residual,
            dense_residual or not self.has_residual,
        )

    def transposed(self) -> "Problem":
        a, b, *others = (matrix.transposed() for matrix in self.operands)
        batch = tuple(Axis(extent, (y, x, *rest)) for extent, (x, y, *rest) in self.batch)
        return self._replace(
            rows=self.cols, cols=self.rows, batch=batch, operands=Operands(b, a, *others)
        )


class Path(NamedTuple):
    task: Kernel
    piece: Extents
    staging: Staging


class Plan(NamedTuple):
    grid: grid.Grid
    swapped: bool  # whether the grid computes the transpose, from b and a
    scratch_bytes: int
    merge: "Merge | None" = None

    def apply(
        self,
        a: AnyArray,
        b: AnyArray,
        out: AnyArray,
        addend: AnyArray | None,
        residual: AnyArray | None,
        factors: AnyArray,
    ) -> None:
        """Record the launches if `out` is a `Ref`, and else run them."""
        is_planned, merge = isinstance(out, Ref), self.merge
        allocate = new if is_planned else grid.empty
        start = self.grid.launch if is_planned else self.grid.run
        scratch = allocate((self.scratch_bytes,), dt.UINT8) if self.scratch_bytes else None
        if self.swapped:
            a, b = b, a
        if merge is None:
            start(Arguments(a, b, out, addend, residual, factors, scratch))
        else:
            parts = allocate((merge.size,), merge.ones.dtype)
            start(Arguments(a, b, parts, None, None, merge.ones, scratch))
            merge.plan.apply(merge.ones, parts, out, addend, residual, factors)


class Merge(NamedTuple):
    """Adding up the parts of a split depth is one more product, with a row of ones."""

    plan: Plan
    size: int
    ones: np.ndarray


def plan(problem: Problem, threads: int) -> Plan:
    problem = _with_batch_in_rows(problem)
    swapped = _is_better_transposed(problem)
    problem = problem.transposed() if swapped else problem
    span = _split_depth(problem)
    if span == problem.depth:
        return _unsplit(problem, span, threads)._replace(swapped=swapped)

    working = working_dtype(problem.dtype)
    rows, cols, size = problem.rows, problem.cols, working.itemsize
    parts, part_bytes = ceil_div(problem.depth, span), rows * cols * size
    step, writing, reading = parts * part_bytes, [], []
    for extent, (a_step, b_step, *later) in problem.batch:
        writing.append(Axis(extent, (a_step, b_step, step, 0, 0)))
        reading.append(Axis(extent, (0, step, *later)))
        step *= extent
    a, b, *results = problem.operands
    none = Matrix(0, 0, 0)
    first = problem._replace(result=working, adds=False, has_residual=False, activation=None)
    operands = Operands(a, b, Matrix(0, cols * size, size), none, none)
    first = first._replace(batch=tuple(writing), operands=operands)
    reading.append(Axis(rows, (0, cols * size, *(x.row_step for x in results))))
    summed = Operands(none, Matrix(0, part_bytes, size), *results)
    second = problem._replace(
        dtype=working, rows=1, depth=parts, batch=tuple(reading), operands=summed, conjugate=False
    )
    merge = Merge(_unsplit(second, parts, threads), step // size, np.ones(3, working))
    return _unsplit(first, span, threads, part_bytes)._replace(swapped=swapped, merge=merge)


def _with_batch_in_rows(problem: Problem) -> Problem:
    """Items that share `b` and lie one under the other are a single taller matrix."""
    batch = axes.merged(problem.batch, len(Steps._fields))
    for axis in list(batch):
        a, b, *results = problem.operands
        a_step, b_step, *later = axis.steps
        if b_step or axis.extent == 1:
            continue
        moves = list(zip((a, *results), (a_step, *later), strict=True))
        if problem.rows == 1:
            a, *results = (matrix._replace(row_step=step) for matrix, step in moves)
        elif any(step != matrix.row_step * problem.rows for matrix, step in moves):
            continue
        operands = Operands(a, b, *results)
        problem = problem._replace(rows=problem.rows * axis.extent, operands=operands)
        batch.remove(axis)
    return problem._replace(batch=tuple(batch))


def _is_tiny(problem: Problem) -> bool:
    rows, cols, depth = problem.rows, problem.cols, problem.depth
    narrow = cols <= (_TINY if rows <= _TINY else _TINY // 2)
    plain = problem.dtype == problem.result and not problem.conjugate
    return narrow and 0 < depth <= _TINY and rows * problem.items >= _TINY_ROWS and plain


def _thin_kernel(problem: Problem) -> str | None:
    """With few rows, packing `b` would cost more than the product."""
    rows, cols, depth = problem.rows, problem.cols, problem.depth
    order = order_of(problem.operands.b, problem.dtype.itemsize)
    if not depth or rows > cols:
        return None
    if order == "rows" and cols > 1:
        return "sweeps" if rows == 1 or (rows <= 8 and cols * depth >= 4096) else None
    most = 1 if order == "scattered" or depth < 64 else 4 if depth < 256 else 16
    return "dots" if rows <= most else None


def _is_better_transposed(problem: Problem) -> bool:
    other = problem.transposed()
    if _is_tiny(problem) or _thin_kernel(problem):
        return False
    if _is_tiny(other) or _thin_kernel(other):
        return True
    return other.epilogue.dense_out and not problem.epilogue.dense_out and other.cols > 1


def _split_depth(problem: Problem) -> int:
    """The depth of a piece: all of it, unless the result is too small to share among threads."""
    thin = _thin_kernel(problem)
    area = {"dots": (16, 16), "sweeps": (8, 1024), None: (64, 64)}[thin]
    pieces = problem.items * ceil_div(problem.rows, area[0]) * ceil_div(problem.cols, area[1])
    if pieces > _SPLIT_PIECES // 8:
        return problem.depth
    shortest = _SHORTEST_SPLIT // 4 if thin == "sweeps" else _SHORTEST_SPLIT
    affordable = int(problem.nanoseconds / (2 * _BLOCK_NANOSECONDS))
    parts = min(_SPLIT_PIECES // pieces, problem.depth // shortest, affordable)
    return _part_size(problem.depth, parts, 64) if parts > 1 else problem.depth


def _unsplit(problem: Problem, depth: int, threads: int, part_bytes: int = 0) -> Plan:
    """One grid. If `depth` is less than the problem's, each part has an output of its own."""
    nanoseconds = problem.items * problem.nanoseconds
    parts = ceil_div(problem.depth, depth) if depth else 1
    if _is_tiny(problem):
        path = _tiny(problem)
    else:
        nanoseconds += problem.items * 60
        if thin := _thin_kernel(problem):
            path = _thin(problem, depth, thin == "dots")
        else:
            workers = min(threads, workers_wanted(nanoseconds))
            path = _tiled(problem, depth, problem.items * parts, workers)

    a, b, *results = problem.operands
    inner, *outer = problem.batch or [Axis(1, (0,) * len(Steps._fields))]
    whole = Extents(problem.rows, problem.cols, problem.depth, inner.extent)
    cuts = [
        (a.row_step, 0, *(x.row_step for x in results)),
        (0, b.col_step, *(x.col_step for x in results)),
        (a.col_step, b.row_step, 0, 0, 0),
        inner.steps,
    ]
    walk = []
    for index, (extent, size, steps) in enumerate(zip(whole, path.piece, cuts, strict=True)):
        if extent > size:
            moves = [step * size for step in steps] + [size * (k == index) for k in range(4)]
            moves[2] += part_bytes * (Extents._fields[index] == "depth")
            walk.append(Axis(ceil_div(extent, size), tuple(moves)))
    walk += [Axis(extent, (*steps, 0, 0, 0, 0)) for extent, steps in outer]
    pieces = math.prod(axis.extent for axis in walk)
    per_block = max(int(pieces * _BLOCK_NANOSECONDS / max(nanoseconds, 1)), 1)
    blocks = ceil_div(pieces, per_block)

    staging = path.staging._replace(itemsize=working_dtype(problem.dtype).itemsize)
    header = Header(
        operands=problem.operands,
        item_steps=Steps(*inner.steps),
        whole=whole,
        piece=path.piece,
        pieces=pieces,
        pieces_per_block=per_block,
        staging=staging,
        walk=axes.table(walk),
    )
    workers = min(threads, blocks)
    launch = grid.Grid(path.task.address, blocks, nanoseconds, header, workers)
    on_stack = staging.scratch_bytes <= tasks.STACK_BYTES
    scratch_bytes = 0 if on_stack else workers * staging.scratch_bytes + CACHE_LINE
    return Plan(launch, False, scratch_bytes)


def _tiny(problem: Problem) -> Path:
    rows, cols, depth = problem.rows, problem.cols, problem.depth
    dense = cols == 1 or problem.operands.b.col_step == problem.dtype.itemsize
    unrolled = depth if depth <= _UNROLLED_DEPTH else None
    width = cols if cols <= _EXACT_COLS else power_of_two_from(cols)
    shape = min(rows, 4), width, cols < width, unrolled
    task = tasks.tiny_task(problem.dtype, *shape, dense, problem.epilogue)
    return Path(task, Extents(min(rows, 1024), cols, depth, max(1024 // rows, 1)), Staging())


def _thin(problem: Problem, depth: int, by_dots: bool) -> Path:
    dtype, (a, b, *_) = problem.dtype, problem.operands
    working = working_dtype(dtype)
    together = _part_size(problem.rows, ceil_div(problem.rows, kernels.THIN_ROWS))
    rows = round_up(problem.rows, together)
    packs_a = dtype != working or problem.conjugate
    if by_dots:
        across = 1 if problem.cols == 1 else kernels.dot_columns(dtype, together)
        across = power_of_two_up_to(across)
        multiply = kernels.dots(dtype, together, across, b.row_step == dtype.itemsize)
        packs_a |= a.col_step != dtype.itemsize or (rows > 1 and problem.cols >= 64)  # aligns it
        chunk = min(depth, _DOT_CHUNK)
        cols = min(round_up(max((128 << 10) // depth, 1), 16), 256)
    else:
        multiply, chunk = kernels.sweeps(dtype, together), min(depth, _SWEEP_CHUNK)
        most = _SWEEP_BYTES // (max(rows, 4) * working.itemsize)
        cols = _part_size(problem.cols, ceil_div(problem.cols, most), 64)
    piece = Extents(problem.rows, min(cols, problem.cols), depth, 1)
    staging = Staging(multiply, finish=finisher(problem.epilogue), chunk=chunk, group=problem.rows)
    if packs_a:
        staging = _with_packed_a(staging, problem)
    return Path(tasks.staged_task(), piece, _with_sums(staging, rows, piece.cols, working))


def _tiled(problem: Problem, depth: int, count: int, workers: int) -> Path:
    dtype, (a, b, *_) = problem.dtype, problem.operands
    working, epilogue = working_dtype(dtype), problem.epilogue
    tile_rows, vectors = tile_shape_for(working, problem.cols)
    panel = vectors * vector_width(working)
    a_order, b_order = order_of(a, dtype.itemsize), order_of(b, dtype.itemsize)
    in_pairs = pairs.serves(dtype, a_order, b_order, problem.depth)
    packed_size = dtype.itemsize if in_pairs else working.itemsize
    longest = TUNING.block_depth * 4 // min(max(working.itemsize, 4), 8)
    chunk = max(_part_size(depth, ceil_div(depth, longest) or 1, 1 + in_pairs), 1)
    direct = epilogue == Epilogue(working, None, problem.adds, True, True)

    widest = min(max(TUNING.block_bytes // (chunk * packed_size), panel), 4096 if direct else 256)
    tallest = problem.rows if direct else _MOST_STAGED_ROWS
    rows, cols = _piece_shape(problem, (tile_rows, panel), (tallest, widest), count, workers)
    packed_bytes = round_up(chunk * round_up(cols, panel) * packed_size, CACHE_LINE)
    if in_pairs:
        multiply, pack_b = pairs.tiles(tile_rows, vectors), pairs.packer(b_order)
        packed_bytes += pairs.HEADER_BYTES
    else:
        multiply = kernels.tiles(working, tile_rows, vectors)
        pack_b = packer(dtype, b_order, False, dtype in dt.COMPLEX)
    staging = Staging(
        multiply,
        pack_b=pack_b,
        finish=0 if direct else finisher(epilogue),
        chunk=chunk,
        group=min(8 * tile_rows, rows),
        b_panel=panel,
        scratch_bytes=packed_bytes,
    )
    if packed_size != dtype.itemsize or (a_order != "rows" and depth > 1):
        staging = _with_packed_a(staging, problem)
    if not direct:
        staging = _with_sums(staging, rows, cols, working)
    return Path(tasks.staged_task(), Extents(rows, cols, depth, 1), staging)


def _piece_shape(
    problem: Problem, tile: Sequence[int], most: Sequence[int], count: int, workers: int
) -> tuple[int, int]:
    """The rows and columns of a piece with which the last thread should finish soonest."""

    def choices(extent: int, unit: int, limit: int) -> set[int]:
        fewest = ceil_div(extent, max(limit // unit * unit, unit)) if extent > limit else 1
        more = (
            {0} if workers == 1 else {0, 1, 2, 3, 5, 7, workers - 1, 2 * workers - 1, workers // 4}
        )
        return {min(_part_size(extent, fewest + extra, unit), extent) for extra in more}

    def duration(shape: tuple[int, int]) -> float:
        rows, cols = shape
        pieces = count * ceil_div(problem.rows, rows) * ceil_div(problem.cols, cols)
        rounds = ceil_div(pieces, workers) + 0.25  # threads never keep quite the same pace
        sharing = (
            _SHARING_A_ROW // max(problem.depth, 1) if workers > 1 and cols < problem.cols else 0
        )
        return rounds * (rows + _REPACKING_ROWS) * (cols + _REREADING_COLS + sharing)

    heights, widths = map(choices, (problem.rows, problem.cols), tile, most)
    return min(((rows, cols) for rows in heights for cols in widths), key=duration)


def _with_packed_a(staging: Staging, problem: Problem) -> Staging:
    size, order = (
        working_dtype(problem.dtype).itemsize,
        order_of(problem.operands.a, problem.dtype.itemsize),
    )
    packed = Matrix(staging.scratch_bytes, _row_bytes(staging.chunk, size), size)
    return staging._replace(
        pack_a=packer(problem.dtype, order, problem.conjugate, False),
        packed_a=packed,
        scratch_bytes=packed.address + staging.group * packed.row_step,
    )


def _with_sums(staging: Staging, rows: int, cols: int, working: DType) -> Staging:
    sums = Matrix(staging.scratch_bytes, _row_bytes(cols, working.itemsize), working.itemsize)
    return staging._replace(sums=sums, scratch_bytes=sums.address + rows * sums.row_step)


def _row_bytes(length: int, itemsize: int) -> int:
    """Room for whole vectors, complex ones too, and a line to keep rows apart in the cache."""
    return round_up(length * itemsize, 2 * CACHE_LINE) + CACHE_LINE


def _part_size(total: int, parts: int, unit: int = 1) -> int:
    return round_up(ceil_div(total, parts), unit)
