"""The general convolution kernel: weights times a window, on the matrix product's register tile.

A block stages a chunk of input channels at a time, adds their products to sums in scratch memory,
and copies the finished sums out.
"""

import functools
from typing import Any

from fastops._dtypes import DType
from fastops._engine.conv.block import Block, Source
from fastops._engine.gemm.tile import accumulate, vector_width
from fastops._engine.staging import Matrix, clear, copy_matrix, round_up
from fastops._simd.flow import choose, steps
from fastops._simd.kernel import compile_kernel
from fastops._simd.lanes import Lanes, at_most
from fastops._simd.memory import Pointer

MAX_DEPTH = 320


def panel_pitch(dtype: DType) -> int:
    """Between the staged weights of two filters. A constant, so one register addresses them all."""
    return MAX_DEPTH + vector_width(dtype)


@functools.cache
def task(source: Source, rows: int, vectors: int) -> int:
    return compile_kernel(lambda *words: _General(source, rows, vectors, *words).run()).address


class _General(Block):
    def __init__(self, source: Source, rows: int, vectors: int, *words: Lanes) -> None:
        super().__init__(source, *words)
        self.rows, self.vectors = rows, vectors
        self.sums = Matrix.dense(self.window + self.plan.sums_at, self.plan.sums_pitch)
        self.panel = Matrix.dense(self.window + self.plan.panel_at, panel_pitch(self.dtype))

    def run(self) -> None:
        plan = self.plan
        spare_rows = round_up(self.filters, self.rows) - self.filters
        clear(self.panel.at(self.filters, 0), spare_rows * panel_pitch(self.dtype))
        for group in steps(self.first_group, self.end_group):
            first_filter = group * plan.filters + self.first_filter
            weights = Matrix.dense(self.weight, plan.channels * plan.taps)
            for channel in steps(0, plan.channels, plan.chunk):
                channels = at_most(plan.channels - channel, plan.chunk)
                self.stage(group * plan.channels + channel, channels)
                for first in steps(0, channels * plan.taps, plan.depth):
                    depth = at_most(channels * plan.taps - first, plan.depth)
                    part = weights.starting(first_filter, channel * plan.taps + first)
                    copy_matrix(self.panel, part, self.filters, depth, self.width)
                    self._multiply(first_filter, first, depth, (channel | first) == 0)
            self._write(first_filter)

    def _multiply(self, first_filter: Lanes, first: Lanes, depth: Lanes, fresh: Lanes) -> None:
        """Add the panel times the window to the sums, or to the bias if they are `fresh`."""
        whole = self.plan.vectors - self.plan.vectors % self.vectors
        for begin, end, vectors in ((0, whole, self.vectors), (whole, self.plan.vectors, 1)):
            for index in steps(begin, end, vectors):
                starts = [self.starts[index + vector] for vector in range(vectors)]
                for row in steps(0, self.filters, self.rows):
                    tile = self._tile(row, starts, self.offsets + first, depth)
                    self._add(tile, first_filter, row, starts, fresh)

    def _tile(self, row: Lanes, starts: list[Lanes], offsets: Pointer, depth: Lanes) -> Any:
        weights, inputs = self.panel.starting(row, 0), [self.window + start for start in starts]
        return accumulate(
            depth,
            lambda k, line: weights.at(line, k).load(),
            lambda k, vector: (inputs[vector] + offsets[k]).load(self.width),
            self.rows,
            len(starts),
        )

    def _add(
        self, tile: Any, first_filter: Lanes, row: Lanes, starts: list[Lanes], fresh: Lanes
    ) -> None:
        def onto(earlier: Any) -> None:
            for line, products in enumerate(tile):
                for start, product in zip(starts, products, strict=True):
                    place = self.sums.at(row + line, start)
                    place.store(product + earlier(line, place))

        def begin() -> None:
            own = [
                first_filter + at_most(row + line, self.filters - 1) for line in range(self.rows)
            ]
            biases = [self.bias_of(each) for each in own]
            onto(lambda line, _: biases[line])

        choose(fresh, begin, lambda: onto(lambda _, place: place.load(self.width)))

    def _write(self, first_filter: Lanes) -> None:
        batch, deep, high, _ = self.axes
        samples, slices, rows, cols = self.extents
        for row in steps(0, self.filters):
            for n in steps(0, samples):
                for d in steps(0, slices):
                    corner = self.sums.at(row, n * batch.pitch + d * deep.pitch)
                    results = self.results(first_filter + row, n, d)
                    copy_matrix(results, Matrix.dense(corner, high.pitch), rows, cols, self.width)
