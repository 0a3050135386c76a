"""The `strip_loops` as kernels of their own, for the parts of large matrices in a workspace."""

import functools
from collections.abc import Callable, Iterator

import numpy as np

from fastops._core.dtypes import INT64, DType
from fastops._core.intmath import ceil_div
from fastops._kernels.common.staging import new_scratch, scratch_of
from fastops._kernels.solvers import strip_loops
from fastops._kernels.solvers.panel import scratch_bytes
from fastops._kernels.solvers.strip_loops import View
from fastops._plan import grid
from fastops._runtime import scheduler, threads
from fastops._simd.lang.flow import steps
from fastops._simd.lang.kernel import compile_kernel
from fastops._simd.lang.lanes import Lanes, at_most
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.target import pair_width

_SHARED_ROWS = 192  # of a triangle that is worth a second thread for one strip


class _Call:
    """A task's arguments: see `_run`."""

    def __init__(self, work: Lanes, block: Lanes, worker: Lanes, dtype: DType) -> None:
        _, self._words = grid.traced_plan_and_arguments(work)
        self._block, self.worker, self.dtype = block, worker, dtype

    def units(self) -> Iterator[Lanes]:
        count, each = self._words[0], self._words[1]
        return steps(self._block * each, at_most((self._block + 1) * each, count))

    def view(self, operand: int, matrix: Lanes, dense: bool = True) -> View:
        address, batch_step, row_step, col_step = (
            self._words[2 + 4 * operand + i] for i in range(4)
        )
        corner = Pointer.at(address + matrix * batch_step, self.dtype)
        return View(corner, row_step, self.dtype.itemsize if dense else col_step)

    def words(self, operands: int, count: int) -> list[Lanes]:
        return [self._words[2 + 4 * operands + i] for i in range(count)]


def _substitution_task(call: _Call, narrow: bool = False) -> None:
    rows, strips, unit = call.words(2, 3)
    for index in call.units():
        matrix, col = index // strips, index % strips * (pair_width(call.dtype) >> narrow)
        strip = call.view(1, matrix).since(0, col)._replace(narrow=narrow)
        strip_loops.substitute(call.view(0, matrix, dense=False), strip, rows, rows, unit != 0)


def _narrow_substitution_task(call: _Call) -> None:
    _substitution_task(call, narrow=True)


def _scales_task(call: _Call) -> None:
    n, answers = call.words(1, 2)
    for matrix in call.units():
        answer = strip_loops.needs_scaling(call.view(0, matrix), n)
        Pointer.at(answers, INT64)[matrix] = answer.to(INT64)


def _triangle_scales_task(call: _Call) -> None:
    n, answers = call.words(1, 2)
    for matrix in call.units():
        answer = strip_loops.triangle_needs_scaling(call.view(0, matrix, dense=False), n)
        Pointer.at(answers, INT64)[matrix] = answer.to(INT64)


def _lu_task(call: _Call) -> None:
    rows, length, first, last, signs, scratch, worker_bytes = call.words(1, 7)
    cells = scratch_of(call.worker, scratch, worker_bytes, call.dtype).address
    for matrix in call.units():
        negate = functools.partial(_negate, Pointer.at(signs, INT64) + matrix)
        strip_loops.lu(call.view(0, matrix), rows, length, (first, last), cells, negate)


def _negate(sign: Pointer, *_: Lanes) -> None:
    sign.store(-sign.load())


def _cholesky_task(call: _Call) -> None:
    for matrix in call.units():
        strip_loops.cholesky(call.view(0, matrix), *call.words(1, 1))


def _determinant_task(call: _Call) -> None:
    n, signs, results, logs = call.words(1, 4)
    for matrix in call.units():
        sign, factors = Pointer.at(signs, INT64)[matrix], call.view(0, matrix)
        strip_loops.store_determinant(factors, n, sign, results, logs, matrix)


@functools.cache
def _compiled(task: Callable[[_Call], None], dtype: DType) -> int:
    return compile_kernel(
        lambda work, block, worker: task(_Call(work, block, worker, dtype))
    ).address


def _run(
    task: Callable[[_Call], None],
    units: int,
    products: float,
    views: list[np.ndarray],
    *words: np.ndarray | int | None,
    workers: int = scheduler.MAX_WORKERS,
) -> None:
    """Share out units of work, each of so many multiply-adds, on (batch, rows, columns) views."""
    blocks, each = _grid(task, views[0].dtype, units, products, workers)
    described = [word for view in views for word in (view, *view.strides)]
    blocks.run(units, each, *described, *words)


@functools.lru_cache(maxsize=256)
def _grid(
    task: Callable[[_Call], None], dtype: DType, units: int, products: float, workers: int
) -> tuple[grid.Grid, int]:
    nanoseconds = strip_loops.nanoseconds_for(products, dtype)
    each = 1 + int(strip_loops.BLOCK_NANOSECONDS / nanoseconds)
    blocks = ceil_div(units, each)
    return grid.Grid(_compiled(task, dtype), blocks, units * nanoseconds, (), workers), each


def substitute(lower: np.ndarray, x: np.ndarray, unit: bool) -> None:
    """x = inverse(lower) @ x. The triangle may have any strides."""
    (batch, n, k), width = x.shape, pair_width(x.dtype)
    leaves_threads_idle = 2 * batch * ceil_div(k, width) <= threads.get_num_threads()
    task: Callable[[_Call], None] = _substitution_task
    if 2 * k <= width or (leaves_threads_idle and n >= _SHARED_ROWS):
        task, width = _narrow_substitution_task, width // 2  # which changes no bit
    strips = ceil_div(k, width)
    _run(task, batch * strips, n * n * width / 2, [lower, x], n, strips, int(unit))


def need_scaling(a: np.ndarray, triangular: bool = False) -> np.ndarray:
    """A bool for each matrix. Triangles may have any strides; the others are in a workspace."""
    (batch, n, _), answers = a.shape, np.zeros(len(a), INT64)
    task, reads = (_triangle_scales_task, 20 * n) if triangular else (_scales_task, 2 * n * n)
    _run(task, batch, reads, [a], n, answers)
    return answers != 0


def lu(work: np.ndarray, first: int, last: int, signs: np.ndarray) -> None:
    """Factor these columns, from the diagonal down. Each swap of whole rows negates a sign."""
    batch, n, length = work.shape
    products = (n - first) * (last - first) * (last - first + 64) / 2
    workers, size = min(batch, threads.get_num_threads()), scratch_bytes(n - first)
    words = n, length, first, last, signs, new_scratch(workers, size), size
    _run(_lu_task, batch, products, [work], *words, workers=workers)


def cholesky(a: np.ndarray) -> None:
    """Replace each matrix by its upper factor, which has 0 or NaN on the diagonal if it fails."""
    batch, n, _ = a.shape
    _run(_cholesky_task, batch, n * n * (n + 64) / 6, [a], n)


def determinant(
    factors: np.ndarray, signs: np.ndarray, result: np.ndarray, logs: np.ndarray | None
) -> None:
    """The determinants from `lu`'s results or, if there are `logs`, their signs and logarithms."""
    batch, n, _ = factors.shape
    _run(_determinant_task, batch, 200 * n, [factors], n, signs, result, logs)
