"""The kernel for groups of few filters and channels, as in a depthwise convolution.

With no other filter to share it, a vector of input would serve one product. So the tile here is a
column of output rows, which share the input rows between them, and it goes straight to the output.
"""

from fastops._kernels.common.staging import Matrix, copy_matrix, zero
from fastops._kernels.conv.block import Arguments, Block, Plan, Source
from fastops._kernels.gemm.tile import add_product
from fastops._plan import grid
from fastops._simd.lang.complex import Number
from fastops._simd.lang.flow import Variable, choose, steps
from fastops._simd.lang.lanes import Lanes, at_least, at_most
from fastops._simd.lang.memory import Pointer

ROWS = 8
MAX_HEIGHT = 7  # of a filter: a column of its weights shares 16 registers with the sums
_Places = tuple[tuple[int, int], ...]  # `Window.places`, down a column of the filter


@grid.task
def task(
    plan: Plan, arguments: Arguments, block: Lanes, worker: Lanes, source: Source, places: _Places
) -> None:
    _Depthwise(plan, arguments, block, worker, source).run(places)


class _Depthwise(Block):
    def run(self, places: _Places) -> None:
        plan, self.places = self.plan, places
        together = plan.chunk // plan.channels
        for first in steps(self.first_group, self.end_group, together):
            groups = at_most(self.end_group - first, together)
            self.stage(first * plan.channels, groups * plan.channels)
            for group in steps(0, groups):
                window = self.window + group * plan.channels * plan.channel_pitch
                for index in steps(0, self.filters):
                    self._apply((first + group) * plan.filters + self.first_filter + index, window)

    def _apply(self, filter: Lanes, window: Pointer) -> None:
        (batch, deep, high, _), (samples, slices, rows, cols) = self.axes, self.extents
        weights, bias = self.weight + filter * self.plan.depth, self.bias_of(filter)
        for n in steps(0, samples):
            for d in steps(0, slices):
                inputs = Matrix.dense(window + (n * batch.pitch + d * deep.pitch), high.pitch)
                results = self.results(filter, n, d)
                # The last tile along each axis overlaps the one before.
                for row in steps(0, rows, ROWS):
                    row = at_least(at_most(row, rows - ROWS), 0)
                    for col in steps(0, cols, self.width):
                        col = at_least(at_most(col, cols - self.width), 0)
                        sums = self._column(weights, inputs.starting(row, col))
                        self._store(results.starting(row, col), [each + bias for each in sums])
                self.finish(filter, n, d)

    def _column(self, weights: Pointer, inputs: Matrix) -> list[Number]:
        """Each row of input is loaded once for a column of the filter, and used by all its taps."""
        readers: dict[tuple[int, int], list[tuple[int, int]]] = {}
        for tap, (plane, offset) in enumerate(self.places):
            for row in range(ROWS):
                readers.setdefault((row + offset, plane), []).append((tap, row))
        # The top row of each plane, from the first tap in it.
        tops = {plane: (tap, offset) for tap, (plane, offset) in [*enumerate(self.places)][::-1]}
        height, across = len(self.places), self.axes[-1].taps
        sums = [Variable(zero(self.dtype, self.width)) for _ in range(ROWS)]
        for first in steps(0, self.plan.depth, height * across):
            for k in steps(first, first + across):
                column = [weights[k + tap * across].spread(self.width) for tap in range(height)]
                for (line, plane), uses in sorted(readers.items()):
                    tap, offset = tops[plane]
                    place = inputs.at(line - offset, self.plan.offsets[k + tap * across])
                    values = place.load(self.width)
                    for tap, row in uses:
                        sums[row].value = add_product(sums[row].value, column[tap], values)
        return [each.value for each in sums]

    def _store(self, to: Matrix, sums: list[Number]) -> None:
        rows, cols = self.extents[-2:]

        def whole() -> None:
            for row, values in enumerate(sums):
                to.visit(row, 0).store(values)

        def partial() -> None:
            tile = Matrix.dense(Pointer.on_stack(self.dtype, ROWS * self.width), self.width)
            for row, values in enumerate(sums):
                tile.at(row, 0).store(values)
            copy_matrix(to, tile, at_most(rows, ROWS), at_most(cols, self.width), self.width)

        fits = (rows >= ROWS) & (cols >= self.width) & (to.col_step == to.corner.dtype.itemsize)
        choose(fits, whole, partial)
