"""The general convolution kernel: weights times a window, on the matrix product's register tile.

A block stages a chunk of input channels at a time, adds their products to sums in scratch memory,
and copies the finished sums out.
"""

from collections.abc import Iterator
from typing import Any

from fastops._core.dtypes import DType
from fastops._core.intmath import round_up
from fastops._kernels.common.lookahead import Lookahead, next_block
from fastops._kernels.common.staging import Matrix, clear, copy_matrix
from fastops._kernels.conv.block import Arguments, Block, Piece, Plan, Source
from fastops._plan import grid
from fastops._simd.lang.flow import Variable, choose, repeat_while, select, steps, when
from fastops._simd.lang.lanes import Lanes, at_most, where
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.target import vector_width

MAX_DEPTH = 320


def panel_pitch(dtype: DType) -> int:
    """Between the staged weights of two filters. A constant, so one register addresses them all."""
    return MAX_DEPTH + vector_width(dtype)


@grid.task
def task(
    plan: Plan,
    arguments: Arguments,
    block: Lanes,
    worker: Lanes,
    source: Source,
    rows: int,
    vectors: int,
) -> None:
    _General(rows, vectors, plan, arguments, block, worker, source).run()


class _General(Block):
    def __init__(
        self, rows: int, vectors: int, plan: Plan, arguments: Arguments, block: Lanes, *others: Any
    ) -> None:
        super().__init__(plan, arguments, block, *others)
        self.rows, self.vectors = rows, vectors
        self.weights = Matrix.dense(self.weight, self.plan.channels * self.plan.taps)
        self.sums = Matrix.dense(self.window + self.plan.sums_at, self.plan.sums_pitch)
        self.panel = Matrix.dense(self.window + self.plan.panel_at, panel_pitch(self.dtype))
        self.lookahead = Lookahead()
        following = next_block(block, self.window, self.plan.worker_bytes)
        self.next_filter, self.next_origin, self.next_group = self.locate(following)
        self.box_vectors = self._count_vectors()

    def _count_vectors(self) -> Lanes:
        """The plan's, without those beyond the end of a box that the output's edge cuts short."""
        last = sum((n - 1) * axis.pitch for n, axis in zip(self.extents, self.axes, strict=True))
        count = Variable(self.plan.vectors)
        with repeat_while(lambda: self.plan.starts[count.value - 1] > last):
            count.value -= 1
        return count.value

    def run(self) -> None:
        plan = self.plan
        spare_rows = round_up(self.filters, self.rows) - self.filters
        clear(self.panel.at(self.filters, 0), spare_rows * panel_pitch(self.dtype))
        for group in steps(self.first_group, self.end_group):
            first_filter = group * plan.filters + self.first_filter
            for channel in steps(0, plan.channels, plan.chunk):
                channels = at_most(plan.channels - channel, plan.chunk)
                self.stage(group * plan.channels + channel, channels)
                self._look_ahead(group, channel + channels)
                for first in steps(0, channels * plan.taps, plan.depth):
                    depth = at_most(channels * plan.taps - first, plan.depth)
                    part = self.weights.starting(first_filter, channel * plan.taps + first)
                    copy_matrix(self.panel, part, self.filters, depth, self.width)
                    self._multiply(first_filter, first, depth, (channel | first) == 0)
            for place, piece in self._results(first_filter):
                copy_matrix(*piece, self.width)
                self.finish(*place)

    def _look_ahead(self, group: Lanes, channel: Lanes) -> None:
        """List any results that are due, and the next chunk, which may be another block's."""
        plan, ends_group = self.plan, channel == self.plan.channels
        self.lookahead.restart()
        with when(ends_group):
            for _, (to, _, rows, cols) in self._results(group * plan.filters + self.first_filter):
                self.lookahead.add(to, rows, cols)
        group, channel = where(ends_group, group + 1, group), where(ends_group, 0, channel)
        group, filter, *origin = select(
            group == self.end_group,
            (self.next_group, self.next_filter, *self.next_origin),
            (group, self.first_filter, *self.origin),
        )
        first = group * plan.channels + channel
        channels = at_most(plan.channels - channel, plan.chunk)
        weights = self.weights.starting(group * plan.filters + filter, channel * plan.taps)
        self.lookahead.add(weights, self.filters, channels * plan.taps)
        for _, source, rows, cols in self.pieces(origin, first, channels):
            if self.channels_last:
                source, rows, cols = source.flipped(), cols, rows
            self.lookahead.add(source, rows, cols)
        tiles = self.box_vectors // self.vectors * round_up(self.filters, self.rows) // self.rows
        self.lookahead.spread(tiles * plan.chunk * plan.taps)

    def _multiply(self, first_filter: Lanes, first: Lanes, depth: Lanes, fresh: Lanes) -> None:
        """Add the panel times the window to the sums, or to the bias if they are `fresh`."""
        whole = self.box_vectors - self.box_vectors % self.vectors
        for begin, end, vectors in ((0, whole, self.vectors), (whole, self.box_vectors, 1)):
            for index in steps(begin, end, vectors):
                starts = [self.plan.starts[index + vector] for vector in range(vectors)]
                for row in steps(0, self.filters, self.rows):
                    tile = self._tile(row, starts, self.plan.offsets + first, depth)
                    self._add(tile, first_filter, row, starts, fresh)

    def _tile(self, row: Lanes, starts: list[Lanes], offsets: Pointer, depth: Lanes) -> Any:
        weights, inputs = self.panel.starting(row, 0), [self.window + start for start in starts]
        return self.lookahead.accumulate(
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

    def _results(self, first_filter: Lanes) -> Iterator[tuple[tuple[Lanes, Lanes, Lanes], Piece]]:
        """The copies of the sums to the output, in traced loops, each after its place there."""
        batch, deep, high, _ = self.axes
        samples, slices, rows, cols = self.extents
        for row in steps(0, self.filters):
            for n in steps(0, samples):
                for d in steps(0, slices):
                    corner = self.sums.at(row, n * batch.pitch + d * deep.pitch)
                    sums, place = Matrix.dense(corner, high.pitch), (first_filter + row, n, d)
                    yield place, Piece(self.results(*place), sums, rows, cols)
