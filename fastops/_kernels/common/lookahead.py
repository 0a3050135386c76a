"""Reading a task's coming operands into the cache during its arithmetic.

A copy from cold memory waits for each line, and so does a burst of prefetches. So the lines are
listed first, and a product asks for a few at a time as it goes.
"""

from typing import Any

from llvmlite import ir

from fastops._core import dtypes as dt
from fastops._kernels.common.staging import Matrix
from fastops._kernels.gemm import tile
from fastops._kernels.gemm.tile import Reader
from fastops._simd.lang import trace
from fastops._simd.lang.flow import Variable, steps, when
from fastops._simd.lang.lanes import Lanes, at_least, at_most, constant, where
from fastops._simd.lang.memory import CACHE_LINE, Pointer

_MOST_LINES = 4096
_RUN = 16  # a prefetch on every trip of the loop itself costs 4%, even with nothing to fetch
_MOST_AT_ONCE = 8


def prefetch_far(place: Pointer) -> None:
    """Start reading a line into the second cache only. The address need not be valid."""
    hints = [constant(hint, dt.INT32).ir for hint in (0, 2, 1)]  # read, locality, data
    trace.call("llvm.prefetch.p0", ir.VoidType(), [place.ir, *hints], 0)


def next_block(block: Lanes, scratch: Pointer, worker_bytes: Lanes) -> Lanes:
    """A guess at this worker's next block, from the one that it noted at the end of its scratch."""
    word = Pointer.at(scratch.address + (worker_bytes - CACHE_LINE), dt.INT64)
    previous, word[0] = word[0], block
    return where(previous == block + 1, at_least(block - 1, 0), block + 1)


class Lookahead:
    """`restart`, `add` some matrices, and `spread` them over the calls of `accumulate` to come."""

    def __init__(self) -> None:
        self._lines = Pointer.on_stack(dt.INT64, _MOST_LINES)
        self._done, self._count, self._stride = (Variable(constant(0, dt.INT64)) for _ in range(3))

    def restart(self) -> None:
        self._done.value = self._count.value = 0

    def add(self, matrix: Matrix, rows: Lanes, cols: Lanes) -> None:
        """List the lines of a matrix, if its columns are close enough to share them."""
        with when((matrix.col_step <= CACHE_LINE) & (cols > 0)):
            for row in steps(0, rows):
                first, end = matrix.at(row, 0).address & -CACHE_LINE, matrix.at(row, cols).address
                end = at_most(end, first + (_MOST_LINES - self._count.value) * CACHE_LINE)
                for line in steps(first, end, CACHE_LINE):
                    self._lines[self._count.value] = line
                    self._count.value += 1

    def spread(self, depth: Lanes) -> None:
        """`depth` is about that of all the calls together."""
        self._stride.value = at_most(
            self._count.value * _RUN // at_least(depth, 1) + 1, _MOST_AT_ONCE
        )

    def accumulate(self, depth: Lanes, a: Reader, b: Reader, rows: int, vectors: int) -> Any:
        """`tile.accumulate`, with a few prefetches before each run of its loop."""
        sums = Variable(((b(depth.like(0), 0).like(0),) * vectors,) * rows)

        def add_run(first: Lanes) -> None:
            readers = (lambda k, row: a(first + k, row)), (lambda k, vector: b(first + k, vector))
            after = tile.accumulate(
                at_most(depth - first, _RUN), *readers, rows, vectors, sums.value
            )
            sums.value = tuple(map(tuple, after))

        for first in steps(0, depth, _RUN):
            done = self._done.value
            self._done.value = at_most(done + self._stride.value, self._count.value)
            for index in steps(done, self._done.value):
                prefetch_far(Pointer.at(self._lines[index], dt.UINT8))
            add_run(first)
        return sums.value
