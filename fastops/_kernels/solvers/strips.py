"""The `strip_loops` as kernels of their own, for the parts of large matrices in a workspace."""

from collections.abc import Callable
from typing import Any, NamedTuple

from fastops._core.dtypes import INT32, INT64, DType
from fastops._core.intmath import ceil_div
from fastops._kernels.common.staging import new_scratch, scratch_of
from fastops._kernels.solvers import strip_loops
from fastops._kernels.solvers.panel import scratch_bytes
from fastops._kernels.solvers.strip_loops import Strides, View
from fastops._plan import grid
from fastops._plan.refs import Ref, new
from fastops._runtime import scheduler, threads
from fastops._simd.lang.flow import steps, when
from fastops._simd.lang.lanes import Lanes, at_most
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Address, Int
from fastops._simd.lang.target import pair_width

_SHARED_ROWS = 192  # of a triangle that is worth a second thread for one strip


class _Plan(NamedTuple):
    n: Int
    a: Strides
    x: Strides = Strides()
    strips: Int = 0  # of each matrix in X
    unit_diagonal: Int = 0
    length: Int = 0  # of the rows that LU swaps
    first: Int = 0  # of the columns that LU factors
    last: Int = 0
    pivots: Int = 0  # that LU records for each matrix
    worker_bytes: Int = 0
    units: Int = 0
    units_per_block: Int = 0


class _Arguments(NamedTuple):
    a: Address
    x: Address = None  # right-hand sides, or determinants
    signs: Address = None
    logs: Address = None
    pivots: Address = None
    scratch: Address = None


class _Call(NamedTuple):
    plan: _Plan
    given: _Arguments
    worker: Lanes
    dtype: DType

    def triangle(self, matrix: Lanes) -> View:
        return self.plan.a.view(self.given.a, matrix, self.dtype)

    def square(self, matrix: Lanes) -> View:
        return self.triangle(matrix)._replace(col_step=self.dtype.itemsize)

    def sign(self, matrix: Lanes) -> Pointer:
        return Pointer.at(self.given.signs, INT64) + matrix


_Method = Callable[[_Call, Lanes], None]  # does one unit of work


def _substitute(call: _Call, index: Lanes, narrow: bool = False) -> None:
    plan, width = call.plan, pair_width(call.dtype) >> narrow
    matrix, col = index // plan.strips, index % plan.strips * width
    x = plan.x.view(call.given.x, matrix, call.dtype)
    strip = x._replace(col_step=call.dtype.itemsize, narrow=narrow).since(0, col)
    strip_loops.substitute(call.triangle(matrix), strip, plan.n, plan.n, plan.unit_diagonal != 0)


def _substitute_narrow(call: _Call, index: Lanes) -> None:
    _substitute(call, index, narrow=True)


def _check_scales(call: _Call, matrix: Lanes) -> None:
    is_fit = ~strip_loops.needs_scaling(call.square(matrix), call.plan.n)
    call.sign(matrix).store(is_fit.to(INT64))


def _check_triangle_scales(call: _Call, matrix: Lanes) -> None:
    is_fit = ~strip_loops.triangle_needs_scaling(call.triangle(matrix), call.plan.n)
    call.sign(matrix).store(is_fit.to(INT64))


def _lu(call: _Call, matrix: Lanes) -> None:
    plan, sign = call.plan, call.sign(matrix)

    def record(row: Lanes, other: Lanes) -> None:
        with when(plan.pivots > 0):
            Pointer.at(call.given.pivots, INT32)[matrix * plan.pivots + row] = other + 1

    def swapped(row: Lanes, other: Lanes) -> None:
        sign.store(-sign.load())
        record(row, other)

    for row in steps(plan.first, plan.last):
        record(row, row)
    cells = scratch_of(call.worker, call.given.scratch, plan.worker_bytes, call.dtype).address
    columns = plan.first, plan.last
    strip_loops.lu(call.square(matrix), plan.n, plan.length, columns, cells, swapped)


def _cholesky(call: _Call, matrix: Lanes) -> None:
    strip_loops.cholesky(call.square(matrix), call.plan.n)


def _determinant(call: _Call, matrix: Lanes) -> None:
    sign, places = call.sign(matrix).load(), (call.given.x, call.given.logs, matrix)
    strip_loops.store_determinant(call.square(matrix), call.plan.n, sign, *places)


@grid.task
def _task(
    plan: _Plan, given: _Arguments, block: Lanes, worker: Lanes, method: _Method, dtype: DType
) -> None:
    first = block * plan.units_per_block
    for index in steps(first, at_most(first + plan.units_per_block, plan.units)):
        method(_Call(plan, given, worker, dtype), index)


def _launch(
    method: _Method,
    units: int,
    products: float,
    given: _Arguments,
    workers: int = scheduler.MAX_WORKERS,
    **fields: Any,
) -> None:
    """Share out units of work, each of so many multiply-adds. `fields` complete the plan."""
    a = given.a
    nanoseconds = strip_loops.nanoseconds_for(products, a.dtype)
    each = 1 + int(strip_loops.BLOCK_NANOSECONDS / nanoseconds)
    plan = _Plan(n=a.shape[1], a=Strides(*a.strides), units=units, units_per_block=each)
    task, plan = _task(method, a.dtype).address, plan._replace(**fields)
    grid.Grid(task, ceil_div(units, each), units * nanoseconds, plan, workers).launch(given)


def substitute(lower: Ref, x: Ref, unit: bool) -> None:
    """x = inverse(lower) @ x. The triangle may have any strides."""
    (batch, n, k), width = x.shape, pair_width(x.dtype)
    leaves_threads_idle = 2 * batch * ceil_div(k, width) <= threads.get_num_threads()
    method: _Method = _substitute
    if 2 * k <= width or (leaves_threads_idle and n >= _SHARED_ROWS):
        method, width = _substitute_narrow, width // 2  # which changes no bit
    strips = ceil_div(k, width)
    work = batch * strips, n * n * width / 2, _Arguments(a=lower, x=x)
    _launch(method, *work, x=Strides(*x.strides), strips=strips, unit_diagonal=unit)


def fit_as_they_are(a: Ref, triangular: bool = False) -> Ref:
    """For each matrix, 0 if it needs scaling, else 1. Only triangles may be outside a workspace."""
    (batch, n, _), answers = a.shape, new([len(a)], INT64)
    method, reads = (_check_triangle_scales, 20 * n) if triangular else (_check_scales, 2 * n * n)
    _launch(method, batch, reads, _Arguments(a=a, signs=answers))
    return answers


def lu(work: Ref, first: int, last: int, signs: Ref, pivots: Ref | None) -> None:
    """Factor these columns, from the diagonal down. Each swap of whole rows negates a sign."""
    batch, n, length = work.shape
    products = (n - first) * (last - first) * (last - first + 64) / 2
    workers, size = min(batch, threads.get_num_threads()), scratch_bytes(n - first)
    given = _Arguments(a=work, signs=signs, pivots=pivots, scratch=new_scratch(workers, size))
    fields = {"length": length, "first": first, "last": last, "worker_bytes": size}
    fields["pivots"] = 0 if pivots is None else pivots.shape[1]
    _launch(_lu, batch, products, given, workers, **fields)


def cholesky(a: Ref) -> None:
    """Replace each matrix by its upper factor, which has 0 or NaN on the diagonal if it fails."""
    batch, n, _ = a.shape
    _launch(_cholesky, batch, n * n * (n + 64) / 6, _Arguments(a=a))


def determinant(factors: Ref, signs: Ref, result: Ref, logs: Ref | None) -> None:
    """The determinants from `lu`'s results or, if there are `logs`, their signs and logarithms."""
    batch, n, _ = factors.shape
    _launch(_determinant, batch, 200 * n, _Arguments(a=factors, x=result, signs=signs, logs=logs))
