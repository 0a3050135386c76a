"""The three ways to multiply a block: in tiles, as dot products, and by sweeping over rows."""

import functools
from collections.abc import Sequence

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.gemm.epilogue import combined, factors
from fastops._kernels.gemm.jobs import Job, Matrix, load, working_dtype
from fastops._kernels.gemm.packing import load_planar
from fastops._kernels.gemm.tile import Adder, accumulate, add_product, narrowest_tile
from fastops._simd.lang.complex import Number
from fastops._simd.lang.flow import choose, map_lanes, select, steps, when
from fastops._simd.lang.lanes import Lanes, at_least, at_most, concatenate, where
from fastops._simd.lang.memory import CACHE_LINE, Pointer
from fastops._simd.lang.records import compile_for
from fastops._simd.lang.target import has_32_registers, vector_width
from fastops._simd.tuning import TUNING

THIN_ROWS = 4  # that `dots` and `sweeps` take at once
_PANEL_BYTES_AHEAD = 1024
_STREAM_BYTES_AHEAD = 512
_LONGEST_SUM_BYTES = 2048  # a longer one is added up in halves, so that rounding builds up slowly


def clamped_rows(
    matrix: Matrix, first: Lanes, count: int, end: Lanes, dtype: DType
) -> list[Pointer]:
    """`count` rows, of which those at `end` and beyond repeat the last one."""
    return [matrix.row(at_most(first + row, end - 1), dtype) for row in range(count)]


@functools.cache
def tiles(dtype: DType, rows: int, vectors: int) -> int:
    """A kernel for a whole `Job` in a working dtype. `b` is packed in panels as wide as a tile.

    A panel starts at its first column times `b.col_step`. The rows of `a`, `target` and `prior`
    are dense.
    """
    return compile_for(Job, lambda job: multiply_in_tiles(job, dtype, rows, vectors, add_product))


def multiply_in_tiles(job: Job, dtype: DType, rows: int, vectors: int, add: Adder) -> None:
    span = vectors * vector_width(dtype)
    halved = job.depth * min(dtype.itemsize, 8) > _LONGEST_SUM_BYTES
    run = where(halved, (job.depth + 7 >> 3) << 2, at_least(job.depth, 1))
    for row in steps(0, job.rows, rows):
        for first in steps(0, at_least(job.depth, 1), run):
            strip = job._replace(
                a=job.a._replace(address=(job.a.row(row, dtype) + first).address),
                target=job.target.moved(row, 0),
                prior=select(first == 0, job.prior, job.target).moved(row, 0),
                rows=at_most(job.rows - row, rows),
                depth=at_most(job.depth - first, run),
                beta=where(first == 0, job.beta, job.one),
            )
            adds = (job.prior.address != 0) | (first != 0)
            for col in steps(0, job.cols, span):
                panel = Pointer.at(job.b.address + col * job.b.col_step, dtype) + first * span
                _tile(strip, panel, col, adds, rows, vectors, add)


def _tile(
    strip: Job, panel: Pointer, col: Lanes, adds: Lanes, rows: int, vectors: int, add: Adder
) -> None:
    """One tile of a job with few enough rows."""
    dtype, width = panel.dtype, vector_width(panel.dtype)
    span, unroll = vectors * width, 1 if dtype in dt.COMPLEX else 4
    cols_left = at_most(strip.cols - col, span)
    lines = clamped_rows(strip.a, col.like(0), rows, strip.rows, dtype)
    # The rows of `a` are too short to stream, so each tile fetches its share of the next ones.
    share = where(strip.cols > 3 * span, 1, where(strip.cols > span, 3, col.like(rows)))
    later_rows = strip.a.row(rows + at_most(col // span * share, rows - 1), dtype)

    def a(k: Lanes, line: int) -> Number:
        return lines[line][k]

    def b(k: Lanes, vector: int) -> Number:
        first = panel + (k * span + vector * width)
        # With AVX-512 this takes a prefetch for each load, which costs more than it saves.
        if vector * width * dtype.itemsize % CACHE_LINE == 0 and TUNING.prefetches_panels:
            first.plus_bytes(_PANEL_BYTES_AHEAD).prefetch(width)
        return load_planar(first)

    def compute(count: int) -> None:
        def fetch_ahead(k: Lanes) -> None:
            """A row of the target in each of the first trips: all at once, they would stall."""
            with when(k < rows * unroll):
                (strip.target.row(k >> unroll.bit_length() - 1, dtype) + col).prefetch(
                    count * width + 1
                )
            (later_rows + k * share).prefetch()

        sums = accumulate(strip.depth, a, b, rows, count, None, unroll, fetch_ahead, add)
        _store_tile(strip, dtype, sums, col, cols_left, adds)

    for count in range(narrowest_tile(dtype, vectors), vectors + 1):
        with when((cols_left - 1) >> (width - 1).bit_length() == count - 1):
            compute(count)


def _store_tile(
    strip: Job, dtype: DType, sums: list[list[Number]], col: Lanes, cols: Lanes, adds: Lanes
) -> None:
    alpha, beta = factors(strip, dtype)  # only now, since the sums need every register
    width = vector_width(dtype)
    *whole, last = range(0, len(sums[0]) * width, width)

    def store(line: int, values: Sequence[Number]) -> None:
        target = strip.target.row(line, dtype) + col
        for offset, value in zip(whole, values, strict=False):
            (target + offset).store(value)
        (target + last).store_some(cols - last, values[-1])

    def results(line: int, adding: bool) -> tuple[Number, ...]:
        priors: list[Number] = [None] * len(sums[line])
        if adding:
            prior = strip.prior.row(line, dtype) + col
            priors = [(prior + offset).load(width) for offset in whole]
            priors.append((prior + last).load_some(cols - last, width))
        return tuple(combined(x, alpha, y, beta) for x, y in zip(sums[line], priors, strict=True))

    def store_results() -> None:
        for line in range(len(sums)):
            with when(strip.rows > line, likely=True):
                added, scaled = (functools.partial(results, line, x) for x in (True, False))
                store(line, choose(adds, added, scaled))

    def store_sums() -> None:
        for line, values in enumerate(sums):
            store(line, values)

    # At a short depth, the general way would take a tenth of the time.
    choose((strip.rows == len(sums)) & ~adds & (alpha == 1), store_sums, store_results)


def dot_columns(dtype: DType, rows: int) -> int:
    """How many columns `dots` has registers for."""
    room = (16 if has_32_registers() else 8) // (2 if dtype in dt.COMPLEX else 1)
    return min(room // rows, 4)


@functools.cache
def dots(dtype: DType, rows: int, cols: int, dense: bool) -> int:
    """A kernel for target = a @ b, or += if there is a prior, with vectors along the depth.

    `a` is in the working dtype, with dense rows. `b` is read where it lies, once from memory.
    """
    working = working_dtype(dtype)
    width = vector_width(working)
    chains = 4 if rows * cols == 1 and dense else 1  # one sum alone would wait for itself

    def block(job: Job, row: Lanes, col: Lanes) -> None:
        left = clamped_rows(job.a, row, rows, job.rows, working)
        right = clamped_rows(job.b.transposed(), col, cols, job.cols, dtype)
        step = None if dense else job.b.row_step

        def b(k: Lanes, index: int, count: Lanes | None = None) -> Number:
            first = right[index] + k if dense else right[index].plus_bytes(k * job.b.row_step)
            if count is None and dense and TUNING.prefetches_rows:
                first.plus_bytes(_STREAM_BYTES_AHEAD).prefetch(width)
            return load(first, width, step, count)

        def a(k: Lanes, index: int, count: Lanes | None = None) -> Number:
            return load(left[index] + k, width, None, count)

        stride = chains * width
        trips = job.depth // stride
        if chains == 1:
            sums = accumulate(
                trips, lambda k, i: a(k * width, i), lambda k, j: b(k * width, j), rows, cols
            )
        else:
            ((wide,),) = accumulate(
                trips,
                lambda k, _: load(left[0] + k * stride, stride),
                lambda k, _: load(right[0] + k * stride, stride),
                1,
                1,
            )
            sums = [[_folded(wide, width)]]
        done = trips * stride
        rest = job.depth - done
        sums = accumulate(
            (rest + (width - 1)) // width,
            lambda k, i: a(done + k * width, i, rest - k * width),
            lambda k, j: b(done + k * width, j, rest - k * width),
            rows,
            cols,
            sums,
        )
        for index, line in enumerate(sums):  # the target has room for whole blocks
            totals = map_lanes(lambda *parts: concatenate(parts), *(_folded(x, 1) for x in line))
            _add_to(job.target.row(row + index, working) + col, totals, job.prior.address != 0)

    def multiply(job: Job) -> None:
        for col in steps(0, job.cols, cols):
            for row in steps(0, job.rows, rows):
                block(job, row, col)

    return compile_for(Job, multiply)


def _folded(value: Number, width: int) -> Number:
    while value.width > width:
        value = map_lanes(lambda x: x[: x.width // 2] + x[x.width // 2 :], value)
    return value


def _add_to(target: Pointer, value: Number, adds: Lanes) -> None:
    target.store(choose(adds, lambda: target.load(value.width) + value, lambda: value))


@functools.cache
def sweeps(dtype: DType, rows: int) -> int:
    """A kernel like `dots` for a `b` with dense rows, which it streams a few at a time.

    `a` is in the working dtype, with any steps.
    """
    working = working_dtype(dtype)
    width = vector_width(working)
    streams = 8 if rows == 1 and dtype not in dt.COMPLEX else 4

    def sweep(job: Job, row: Lanes, first: Lanes, count: int) -> None:
        left = [
            [
                line.plus_bytes(job.a.col_step * (first + k)).load().spread(width)
                for k in range(count)
            ]
            for line in clamped_rows(job.a, row, rows, job.rows, working)
        ]

        def add(col: Lanes, cols_left: Lanes | None) -> None:
            starts = [job.b.row(first + k, dtype) + col for k in range(count)]
            for start in starts:
                start.plus_bytes(job.b.row_step * count).prefetch(width)
            right = [load(start, width, None, cols_left) for start in starts]
            for index, line in enumerate(left):
                total = line[0] * right[0]
                for x, y in zip(line[1:], right[1:], strict=True):
                    total = add_product(total, x, y)
                target = job.target.row(row + index, working) + col
                target.store(target.load(width) + total)

        whole = job.cols & -width
        for col in steps(0, whole, width):
            add(col, None)
        with when(whole < job.cols):
            add(whole, job.cols - whole)

    def multiply(job: Job) -> None:
        with when(job.prior.address == 0):
            for row in steps(0, (job.rows + (rows - 1)) // rows * rows):
                for col in steps(0, job.cols, width):
                    target = job.target.row(row, working) + col
                    target.store(target.load(width).like(0))
        whole = job.depth & -streams
        for start, stop, count in ((0, whole, streams), (whole, job.depth, 1)):
            for first in steps(start, stop, count):
                for row in steps(0, job.rows, rows):
                    sweep(job, row, first, count)

    return compile_for(Job, multiply)
