"""Native tasks that make and apply Householder reflectors, with LAPACK's conventions.

A reflector is H = I - tau v v^H. Reflector j's v is zero above row j and 1 on it; the rest is
stored below the diagonal of column j. Columns are contiguous.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from fastops._core.dtypes import FLOAT64, DType, real_dtype
from fastops._kernels.common.staging import zero
from fastops._kernels.gemm.tile import add_product
from fastops._kernels.solvers.formulas import conjugate, largest_bits, reflector, unit_near
from fastops._plan import grid
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.lang.flow import Variable, leaves, map_lanes, select, steps, when
from fastops._simd.lang.lanes import Lanes, at_least, at_most, sqrt, where
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Address, Int
from fastops._simd.lang.target import vector_width

TOGETHER = 4  # columns that share each load of a reflector
COLUMNS_PER_BLOCK = 16


class Stack(NamedTuple):
    """Matrices with contiguous columns. Steps are in bytes."""

    start: Address = None  # `task` makes it a `Pointer`
    matrix_step: Int = 0
    column_step: Int = 0

    def column(self, matrix: Lanes, index: Lanes | int) -> Pointer:
        return self.start.plus_bytes(matrix * self.matrix_step + self.column_step * index)

    def group(self, matrix: Lanes, first: Lanes, stop: Lanes) -> list[Pointer]:
        """Spare places repeat the last column, which is harmless if loads precede stores."""
        return [self.column(matrix, at_most(first + i, stop - 1)) for i in range(TOGETHER)]


class Plan(NamedTuple):
    rows: Int  # of the target
    columns: Int
    reflectors: Int = 0
    adjoint: Int = 0
    from_identity: Int = 0
    upper: Int = 0
    lower: Int = 0


class Stacks(NamedTuple):
    target: Stack
    source: Stack
    taus: Stack


Method = Callable[[Lanes, Plan, Stacks], None]


@grid.task
def task(
    plan: Plan, stacks: Stacks, block: Lanes, worker: Lanes, method: Method, dtype: DType
) -> None:
    method(block, plan, Stacks(*(x._replace(start=Pointer.at(x.start, dtype)) for x in stacks)))


def factor(matrix: Lanes, plan: Plan, stacks: Stacks) -> None:
    """Overwrite a matrix with R and the reflectors, as geqrf does."""
    a, taus, rows, columns = stacks.target, stacks.taus, plan.rows, plan.columns
    for j in steps(0, at_most(rows, columns)):
        v = a.column(matrix, j)
        taus.column(matrix, j)[0] = tau = _make_reflector(v, j, rows)
        for first in steps(j + 1, columns, TOGETHER):
            _reflect(a.group(matrix, first, columns), v, conjugate(tau), j, rows)


def multiply(block: Lanes, plan: Plan, stacks: Stacks) -> None:
    """Overwrite some columns with Q or Q^H times them. No later reflector moves a unit column."""
    columns, count, adjoint = plan.columns, plan.reflectors, plan.adjoint
    blocks = (columns + (COLUMNS_PER_BLOCK - 1)) // COLUMNS_PER_BLOCK
    matrix, start = block // blocks, block % blocks * COLUMNS_PER_BLOCK
    stop = at_most(start + COLUMNS_PER_BLOCK, columns)
    for first in steps(start, stop, TOGETHER):
        group = stacks.target.group(matrix, first, stop)
        used = where(plan.from_identity != 0, at_most(first + TOGETHER, count), count)
        for turn in steps(0, used):
            j = where(adjoint != 0, turn, used - 1 - turn)
            tau = stacks.taus.column(matrix, j)[0]
            tau = select(adjoint != 0, conjugate(tau), tau)
            _reflect(group, stacks.source.column(matrix, j), tau, j, plan.rows)


def triangle(matrix: Lanes, plan: Plan, stacks: Stacks) -> None:
    """Copy the parts asked for, and take the rest from the identity. The diagonal is `upper`'s."""
    dtype, rows, upper, lower = stacks.target.start.dtype, plan.rows, plan.upper, plan.lower
    for j in steps(0, plan.columns):
        source, column = stacks.source.column(matrix, j), stacks.target.column(matrix, j)
        for at, width in _sweep(j.like(0), rows, dtype):
            (column + at).store(zero(dtype, width))
        with when(j < rows):
            column[j] = zero(dtype).like(1)
        split = at_most(j + 1, rows)
        for at, width in _sweep(where(upper != 0, 0, split), where(lower != 0, rows, split), dtype):
            (column + at).store((source + at).load(width))


def couple(matrix: Lanes, plan: Plan, stacks: Stacks) -> None:
    """The upper triangle T for which H_0 H_1 ... is I - V T V^H, from V^H V, over the identity."""
    t, gram, taus = stacks.target, stacks.source, stacks.taus
    dtype, count = t.start.dtype, plan.columns
    for j in steps(0, count):
        tau, column = taus.column(matrix, j)[0], t.column(matrix, j)
        column[j] = tau
        for i in steps(0, j):
            weight, earlier = -(tau * gram.column(matrix, j)[i]), t.column(matrix, i)
            for at, width in _sweep(i.like(0), count, dtype):
                total = add_product((column + at).load(width), (earlier + at).load(width), weight)
                (column + at).store(total)


def _make_reflector(v: Pointer, j: Lanes, rows: Lanes) -> Number:
    """Leave (beta, rest of v) in place of the column from row j on, and return tau.

    All is in units of a power of two near the largest part, so that no square overflows.
    """
    real, head = real_dtype(v.dtype), v[j]

    (tail,) = _fold(
        [v], j + 1, rows, zero(real).bits, at_least, lambda most, xs: [largest_bits(*most, *xs)]
    )
    largest = largest_bits(tail, head.imag) if isinstance(head, Complex) else tail
    tau = Variable(head.like(0))
    with when(largest != 0):
        unit = unit_near(largest_bits(largest, head))
        inverse = 1 / unit

        def add_square(total: Lanes, x: Number) -> Lanes:
            for part in leaves(x * inverse):
                total = add_product(total, part.to(FLOAT64), part.to(FLOAT64))
            return total

        (squares,) = _fold(
            [v], j, rows, zero(FLOAT64), Lanes.__add__, lambda s, xs: [add_square(*s, *xs)]
        )
        beta, tau.value, scale = reflector(head * inverse, sqrt(squares).to(real))
        for at, width in _sweep(j + 1, rows, v.dtype):
            (v + at).store((v + at).load(width) * inverse * scale)
        v[j] = beta * unit
    return tau.value


def _reflect(columns: list[Pointer], v: Pointer, tau: Number, j: Lanes, rows: Lanes) -> None:
    def add_products(totals: Sequence[Number], values: list[Number]) -> list[Number]:
        u, *xs = values
        return [add_product(total, conjugate(u), x) for x, total in zip(xs, totals, strict=True)]

    with when(tau != 0, likely=True):
        start = zero(v.dtype)
        dots = _fold([v, *columns], j + 1, rows, start, Lanes.__add__, add_products, len(columns))
        heads = [column[j] for column in columns]
        weights = [-(tau * (head + dot)) for head, dot in zip(heads, dots, strict=True)]
        for column, head, weight in zip(columns, heads, weights, strict=True):
            column[j] = head + weight
        for at, width in _sweep(j + 1, rows, v.dtype):
            u, *xs = [(each + at).load(width) for each in (v, *columns)]
            for column, x, weight in zip(columns, xs, weights, strict=True):
                (column + at).store(add_product(x, u, weight))


def _widths(dtype: DType) -> list[int]:
    """A register, 16 bytes, and one element."""
    return sorted({vector_width(dtype), 16 // real_dtype(dtype).itemsize, 1}, reverse=True)


def _chunks(start: Lanes, stop: Lanes, width: int) -> Iterator[Lanes]:
    """Whole vectors, counted from `stop`: as `start` moves, loads still match earlier stores."""
    for done in steps(width, stop - start + 1, width):
        yield stop - done


def _sweep(start: Lanes, stop: Lanes, dtype: DType) -> Iterator[tuple[Lanes, int]]:
    """The place and width of vectors that cover a range, for `start <= stop`."""
    for width in _widths(dtype):
        for at in _chunks(start, stop, width):
            yield at, width
        stop = start + ((stop - start) & (width - 1))


def _fold(
    columns: list[Pointer],
    start: Lanes,
    stop: Lanes,
    neutral: Number,
    merge: Callable[[Lanes, Lanes], Lanes],
    step: Callable[[Sequence[Number], list[Number]], list[Number]],
    count: int = 1,
) -> tuple[Number, ...]:
    """`count` scalars, from `step(totals, a vector of each column)` over a range."""
    widths = _widths(columns[0].dtype)
    totals = (neutral.spread(widths[0]),) * count
    for width in widths:
        while totals[0].width > width:
            totals = map_lanes(lambda x: merge(x[: x.width // 2], x[x.width // 2 :]), totals)
        running = Variable(totals)
        for at in _chunks(start, stop, width):
            running.value = tuple(step(running.value, [(x + at).load(width) for x in columns]))
        totals, stop = running.value, start + ((stop - start) & (width - 1))
    return totals
