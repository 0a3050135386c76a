"""Matrices of middling size. A thread copies one in, factors it, solves, and writes the result.

Right-hand sides pass through a strip at a time. If they are many, a matrix's columns are cut into
shares, for each of which it is factored again: that takes no longer than waiting for one thread.
"""

from collections.abc import Callable
from typing import NamedTuple

from fastops._core.dtypes import COMPLEX, INT64, DType
from fastops._core.intmath import ceil_div, round_up
from fastops._kernels.common.staging import Matrix, copy_matrix, new_scratch, scratch_of, zero
from fastops._kernels.solvers import panel, strip_loops
from fastops._kernels.solvers.blocked import padded, pitch_for
from fastops._kernels.solvers.formulas import NEEDS_SCALING, are_finite, real_part
from fastops._kernels.solvers.strip_loops import BLOCK_NANOSECONDS, Strides, View, nanoseconds_for
from fastops._plan import grid
from fastops._plan.steps import Host
from fastops._runtime import threads
from fastops._simd.lang.complex import Number
from fastops._simd.lang.flow import Variable, select, steps, when
from fastops._simd.lang.lanes import Lanes, any_lane, at_most, where
from fastops._simd.lang.memory import CACHE_LINE, Pointer
from fastops._simd.lang.records import Address, Int
from fastops._simd.lang.target import pair_width, vector_width


class _Plan(NamedTuple):
    """A unit is one share of one matrix. Steps and places are in bytes."""

    units: Int
    units_per_block: Int
    shares: Int
    n: Int
    k: Int  # columns of the result
    upper: Int
    unit_diagonal: Int
    a: Strides
    b: Strides
    worker_bytes: Int
    # The scratch memory starts with a strip or a `Panel`.
    pivots_at: Int
    square_at: Int
    square_step: Int


class Arrays(NamedTuple):
    a: Address
    b: Address  # A again, for a method that takes no B
    result: Address  # dense
    failures: Address = None  # int64: 0, `NEEDS_SCALING`, or the first bad diagonal element
    logs: Address = None
    pivots: Address = None  # int64 and dense, if A is already factored


class _Arguments(NamedTuple):
    arrays: Arrays
    scratch: Address


class Unit:
    def __init__(
        self,
        dtype: DType,
        narrow: bool,
        given: _Arguments,
        worker: Lanes,
        plan: _Plan,
        index: Lanes,
    ) -> None:
        self.dtype, self.plan, self.n = dtype, plan, plan.n
        self.matrix, self.share = index // plan.shares, index % plan.shares
        scratch = scratch_of(worker, given.scratch, plan.worker_bytes, dtype)
        self.arrays, size = given.arrays, dtype.itemsize
        self.a = plan.a.view(self.arrays.a, self.matrix, dtype)
        self.b = plan.b.view(self.arrays.b, self.matrix, dtype)
        first = Pointer.at(self.arrays.result, dtype) + self.matrix * plan.n * plan.k
        self.result = View(first, plan.k * size, size)
        self.width = pair_width(dtype) >> narrow
        self.strip = View(scratch, self.width * size, size, narrow)
        self.square = View(scratch.plus_bytes(plan.square_at), plan.square_step, size)
        self.pivots = Pointer.at(scratch.address + plan.pivots_at, INT64)
        self.failure = Variable(index.like(0))  # the first bad diagonal element, counting from 1
        self.needs_scaling = Variable(index < 0)
        self.overflowed = Variable(index < 0)

    def copy(self, to: View, source: View, cols: Lanes) -> None:
        width, is_real = min(vector_width(self.dtype), 8), self.dtype not in COMPLEX
        copy_matrix(Matrix(*to[:3]), Matrix(*source[:3]), self.n, cols, width, transposing=is_real)

    def load(self, to: View, source: View, cols: Lanes) -> None:
        """Zeros pad the last strip, since stale subnormals would be slow."""
        width = pair_width(self.dtype) >> to.narrow
        with when(cols % width != 0):
            for row in steps(0, self.n):
                to.at(row, cols - cols % width).store(zero(self.dtype, width))
        self.copy(to, source, cols)

    def check_diagonal(self, a: View, is_sound: Callable[[Number], Lanes]) -> None:
        for done in steps(0, self.n):
            row = self.n - 1 - done
            sound = is_sound(a.at(row, row).load())
            self.failure.value = where(sound, self.failure.value, row + 1)

    def check_scales(self) -> None:
        self.failure.value = where(self.needs_scaling.value, NEEDS_SCALING, self.failure.value)

    def factor(self, on_swap: Callable[[Lanes, Lanes], None]) -> None:
        self.load(self.square, self.a, self.n)
        self.needs_scaling.value = strip_loops.needs_scaling(self.square, self.n)
        length, cells = round_up(self.n, pair_width(self.dtype)), self.strip.corner.address
        strip_loops.lu(self.square, self.n, length, (self.n.like(0), self.n), cells, on_swap)

    def solve_each_strip(self, solve: Callable[[], None]) -> None:
        k, shares = self.plan.k, self.plan.shares
        strips = (k + (self.width - 1)) // self.width
        for index in steps(strips * self.share // shares, strips * (self.share + 1) // shares):
            col = index * self.width
            cols = at_most(k - col, self.width)
            self.load(self.strip, self.b.since(0, col), cols)
            solve()
            for row in (0, self.n - 1):  # an overflow spreads to the last unknown
                self.overflowed.value |= any_lane(~are_finite(self.strip.strip(row)))
            self.copy(self.result.since(0, col), self.strip, cols)

    def substitute(self, a: View, upper: Lanes, unit_diagonal: Lanes) -> None:
        """An upper triangle is a lower one with its rows and columns reversed."""
        n = self.n
        lower = either(upper, a.upside_down(n).transposed().upside_down(n).transposed(), a)
        x = either(upper, self.strip.upside_down(n), self.strip)
        strip_loops.substitute(lower, x, n, n, unit_diagonal)


def either(condition: Lanes, yes: View, no: View) -> View:
    def words(view: View) -> tuple[Lanes, ...]:
        address = view.corner.address
        return address, address.like(0) + view.row_step, address.like(0) + view.col_step

    address, row_step, col_step = select(condition, words(yes), words(no))
    return View(Pointer.at(address, no.corner.dtype), row_step, col_step, no.narrow)


def solve(unit: Unit) -> None:
    for row in steps(0, unit.n):
        unit.pivots[row] = row
    unit.factor(unit.pivots.__setitem__)
    unit.check_diagonal(unit.square, lambda pivot: pivot != 0)
    unit.check_scales()

    def solve_strip() -> None:
        for row in steps(0, unit.n):
            strip_loops.swap_rows(unit.strip, unit.width, row, unit.pivots[row])
        for upper in steps(0, 2):
            unit.substitute(unit.square, upper == 1, upper == 0)

    unit.solve_each_strip(solve_strip)


def solve_triangular(unit: Unit) -> None:
    upper, has_ones = unit.plan.upper != 0, unit.plan.unit_diagonal != 0
    with when(~has_ones & (unit.share == 0)):
        unit.check_diagonal(unit.a, lambda pivot: pivot != 0)
        unit.needs_scaling.value = strip_loops.triangle_needs_scaling(unit.a, unit.n)
        unit.check_scales()
    unit.solve_each_strip(lambda: unit.substitute(unit.a, upper, has_ones))


def cholesky(unit: Unit) -> None:
    """The lower factor is the transpose of the transpose's upper one, for complex ones too."""
    upper, square = unit.plan.upper != 0, unit.square
    unit.load(square, either(upper, unit.a, unit.a.transposed()), unit.n)
    strip_loops.cholesky(square, unit.n)
    unit.check_diagonal(square, lambda root: real_part(root) > 0)
    unit.copy(unit.result, either(upper, square, square.transposed()), unit.n)


def determinant(unit: Unit) -> None:
    """If there are `logs`, the result gets the signs. A matrix that needs scaling gets NaN."""
    sign = Variable(unit.n.like(1))

    def negate(*_: Lanes) -> None:
        sign.value = -sign.value

    unit.factor(negate)
    sign.value = where(unit.needs_scaling.value, 0, sign.value)
    places = unit.arrays.result, unit.arrays.logs, unit.matrix
    strip_loops.store_determinant(unit.square, unit.n, sign.value, *places)


Method = Callable[[Unit], None]

# What a method's factorisation costs, in n**3, and how many triangles it then substitutes with.
_EFFORT: dict[Method, tuple[float, int]] = {
    solve: (1 / 2, 2),
    solve_triangular: (0, 1),
    cholesky: (1 / 6, 0),
    determinant: (1 / 2, 0),
}


@grid.task
def _task(
    plan: _Plan,
    given: _Arguments,
    block: Lanes,
    worker: Lanes,
    method: Method,
    dtype: DType,
    narrow: bool,
) -> Lanes:
    status, first = Variable(block.like(0)), block * plan.units_per_block
    for index in steps(first, at_most(first + plan.units_per_block, plan.units)):
        method(unit := Unit(dtype, narrow, given, worker, plan, index))
        with when((unit.share == 0) & (given.arrays.failures != 0)):
            Pointer.at(given.arrays.failures, INT64)[unit.matrix] = unit.failure.value
        is_rare = unit.needs_scaling.value | unit.overflowed.value
        status.value |= ((unit.failure.value != 0) | is_rare).to(INT64)
    return status.value


def _shares(once: float, solving: float, strips: int, threads_each: int) -> int:
    """From the nanoseconds of a matrix's two stages. The number changes no bit of the result."""
    for_idle_threads = min(threads_each, 2 * solving / (once + BLOCK_NANOSECONDS))
    almost_free = solving / (16 * once + BLOCK_NANOSECONDS)
    return max(min(int(max(for_idle_threads, almost_free)), strips), 1)


def launch(
    method: Method,
    arrays: Arrays,
    on_failure: Host | None,
    upper: bool = False,
    unit_diagonal: bool = False,
    *,
    effort: tuple[float, int] | None = None,  # of a method from another module
) -> None:
    """`on_failure` is called if some matrix failed, needs scaling or has no finite solution."""
    (batch, n, k), (factoring, triangles) = arrays.b.shape, effort or _EFFORT[method]
    dtype, thread_count = arrays.a.dtype, threads.get_num_threads()
    narrow = triangles > 0 and 2 * k <= pair_width(dtype)
    width = pair_width(dtype) >> narrow
    strips = ceil_div(k, width)
    once = nanoseconds_for(factoring * n * n * (n + 64), dtype)
    solving = nanoseconds_for(triangles * n * (n + 32) * strips * width / 2, dtype)
    shares = _shares(once, solving, strips, thread_count // batch)
    units, nanoseconds = batch * shares, batch * (shares * once + solving)
    each = 1 + int(BLOCK_NANOSECONDS * units / nanoseconds)

    pivots_at, step = panel.scratch_bytes(n), pitch_for(padded(n, dtype), dtype) * dtype.itemsize
    square_at = pivots_at + round_up(n * INT64.itemsize, CACHE_LINE)
    size = round_up(square_at + (n * step if factoring else 0), CACHE_LINE)
    plan = _Plan(
        units=units,
        units_per_block=each,
        shares=shares,
        n=n,
        k=k,
        upper=upper,
        unit_diagonal=unit_diagonal,
        a=Strides(*arrays.a.strides),
        b=Strides(*arrays.b.strides),
        worker_bytes=size,
        pivots_at=pivots_at,
        square_at=square_at,
        square_step=step,
    )
    blocks, task = ceil_div(units, each), _task(method, dtype, narrow).address
    workers = min(blocks, thread_count, threads.workers_wanted(nanoseconds))
    arguments = _Arguments(arrays=arrays, scratch=new_scratch(workers, size))
    grid.Grid(task, blocks, nanoseconds, plan, workers).launch(arguments, on_failure)
