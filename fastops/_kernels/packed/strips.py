"""The inner kernel: strips of a few rows, each times one panel of weights."""

from __future__ import annotations

import functools
from typing import NamedTuple

from fastops._core.dtypes import INT64, DType
from fastops._core.intmath import ceil_div
from fastops._kernels.common.epilogues import Activation
from fastops._kernels.gemm.epilogue import by_vectors
from fastops._kernels.gemm.tile import accumulate
from fastops._kernels.packed.panels import tile_heights
from fastops._simd.lang.flow import Variable, steps, when
from fastops._simd.lang.lanes import Lanes, at_least, at_most, clamp, constant
from fastops._simd.lang.memory import CACHE_LINE, Pointer
from fastops._simd.lang.records import Int, call, compile_for
from fastops._simd.lang.target import pair_width, vector_width

_UNROLL = 4
_FETCHING_STRIPS = 4  # this many are enough to fetch all of the next weights


class Epilogue(NamedTuple):
    has_residual: bool = False
    activation: Activation | None = None

    def finished(self, values: list[Lanes]) -> list[Lanes]:
        if self.activation is None:
            return values
        return by_vectors(self.activation, values, pair_width(values[0].dtype))


class Rows(NamedTuple):
    address: Int
    step: Int  # in bytes

    def moved(self, rows: Int, offset: Int = 0) -> Rows:
        return Rows(self.address + self.step * rows + offset, self.step)

    def at(self, row: Int, dtype: DType) -> Pointer:
        return Pointer.at(self.address + self.step * row, dtype)


class Job(NamedTuple):
    """target = activation(rows @ panel + prior + residual). A row is several runs of elements."""

    rows: Int  # the address of their addresses
    offset: Int  # in bytes, for each row
    runs: Int  # the address of pairs: one more offset, and a length
    run_count: Int
    panel: Int
    ahead: Rows  # the weights that come next, and how far each strip gets in fetching them
    prior: Rows
    residual: Rows
    target: Rows
    strips: Int = 0


class Cut(NamedTuple):
    """Rows in strips of two heights, so that none is partly empty."""

    strips: Int
    height: Int
    tall: Int  # the first strips, which have that height; the others have a row less

    @staticmethod
    def of(rows: int, dtype: DType, span: int) -> Cut:
        strips = ceil_div(rows, tile_heights()[span // vector_width(dtype)])
        height = ceil_div(rows, strips)
        return Cut(strips, height, rows - strips * (height - 1))

    def first_row(self, strip: Lanes) -> Lanes:
        return strip * (self.height - 1) + at_most(strip, self.tall)


class Kernels(NamedTuple):
    tall: Int
    short: Int

    @staticmethod
    def of(cut: Cut, dtype: DType, span: int, epilogue: Epilogue) -> Kernels:
        short = cut.tall < cut.strips and _kernel(dtype, cut.height - 1, span, epilogue)
        return Kernels(_kernel(dtype, cut.height, span, epilogue), short)


class Strips:
    """In a task: those of a cut from `first` to `end`, and the addresses of their rows."""

    def __init__(self, cut: Cut, first: Lanes, end: Lanes, most_rows: int) -> None:
        self.first_row = cut.first_row(first)
        self.rows = cut.first_row(end) - self.first_row
        self.addresses = Pointer.on_stack(INT64, most_rows)
        self._count, self._tall = end - first, clamp(cut.tall - first, 0, end - first)
        self._tall_rows = self._tall * cut.height

    def fetching(self, address: Lanes, size: Lanes) -> Rows:
        """For `Job.ahead`: an equal share of these bytes for each strip."""
        return Rows(address, size // at_least(self._count, _FETCHING_STRIPS))

    def multiply(self, kernels: Kernels, job: Job) -> None:
        with when(self._tall > 0):
            call(kernels.tall, job._replace(strips=self._tall))
        with when(self._tall < self._count):
            prior, residual, target = (
                x.moved(self._tall_rows) for x in (job.prior, job.residual, job.target)
            )
            ahead = job.ahead.moved(self._tall)
            rest = job._replace(ahead=ahead, prior=prior, residual=residual, target=target)
            rows = job.rows + self._tall_rows * INT64.itemsize
            call(kernels.short, rest._replace(rows=rows, strips=self._count - self._tall))


@functools.cache
def _kernel(dtype: DType, height: int, span: int, epilogue: Epilogue) -> int:
    width = vector_width(dtype)
    columns = range(0, span, width)
    lines_per_trip = ceil_div(_UNROLL * span * dtype.itemsize, _FETCHING_STRIPS * CACHE_LINE)

    def sums_of(job: Job, strip: Lanes) -> list[list[Lanes]]:
        addresses, runs = Pointer.at(job.rows, INT64) + strip * height, Pointer.at(job.runs, INT64)
        sums = Variable(((constant(0, dtype, width),) * len(columns),) * height)
        panel, ahead = Variable(job.panel), Variable(job.ahead.moved(strip).address)

        def fetch_ahead(_: Lanes) -> None:
            Pointer.at(ahead.value, dtype).prefetch(lines_per_trip * CACHE_LINE // dtype.itemsize)
            ahead.value += lines_per_trip * CACHE_LINE

        def add_run(offset: Lanes, length: Lanes) -> None:
            rows = [Pointer.at(addresses[row] + offset, dtype) for row in range(height)]
            weights = Pointer.at(panel.value, dtype)
            found = accumulate(
                length,
                lambda k, row: rows[row][k],
                lambda k, vector: (weights + (k * span + vector * width)).load(width),
                height,
                len(columns),
                sums.value,
                _UNROLL,
                fetch_ahead,
            )
            sums.value = tuple(map(tuple, found))
            panel.value += length * (span * dtype.itemsize)

        for run in steps(0, job.run_count):
            add_run(job.offset + runs[2 * run], runs[2 * run + 1])
        return sums.value

    def multiply(job: Job) -> None:
        terms = (job.prior, job.residual)[: 1 + epilogue.has_residual]
        for strip in steps(0, job.strips):
            first = strip * height
            for matrix in (job.target, *terms[1:]):
                for row in range(height, 2 * height):
                    matrix.at(first + row, dtype).prefetch(span)
            sums = sums_of(job, strip)
            for row, values in enumerate(sums):
                for term in terms:
                    place = term.at(first + row, dtype)
                    values = [
                        x + (place + at).load(width) for x, at in zip(values, columns, strict=True)
                    ]
                for value, at in zip(epilogue.finished(values), columns, strict=True):
                    (job.target.at(first + row, dtype) + at).store(value)

    return compile_for(Job, multiply)


def part_bounds(total: Lanes, part: Lanes, parts: Lanes) -> tuple[Lanes, Lanes]:
    """Where one of some even parts starts and ends."""
    return total * part // parts, total * (part + 1) // parts
