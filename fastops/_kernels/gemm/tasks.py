"""The tasks that threads run: each finds its pieces of the product and has them multiplied."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fastops._core.dtypes import INT64, UINT8, DType
from fastops._kernels.gemm.epilogue import Epilogue, factors
from fastops._kernels.gemm.jobs import Job, Matrix, load, working_dtype
from fastops._kernels.gemm.kernels import clamped_rows
from fastops._kernels.gemm.packing import Packing
from fastops._kernels.gemm.tile import accumulate
from fastops._plan import grid
from fastops._simd.lang.complex import Number
from fastops._simd.lang.flow import Variable, map_lanes, select, steps, when
from fastops._simd.lang.lanes import Lanes, at_least, at_most, concatenate, constant, where
from fastops._simd.lang.memory import CACHE_LINE, Pointer
from fastops._simd.lang.records import Address, Int, Table, call

STACK_BYTES = 80 << 10
_TINY_BYTES_AHEAD = 1024


class Operands(NamedTuple):
    a: Matrix
    b: Matrix
    out: Matrix
    addend: Matrix
    residual: Matrix


class Steps(NamedTuple):
    a: Int
    b: Int
    out: Int
    addend: Int
    residual: Int


class Extents(NamedTuple):
    rows: Int
    cols: Int
    depth: Int
    items: Int  # along the innermost axis of the batch


class Staging(NamedTuple):
    """Which kernels a piece passes through, and where in the scratch. 0 skips a kernel."""

    multiply: Int = 0
    pack_a: Int = 0
    pack_b: Int = 0
    finish: Int = 0
    chunk: Int = 0  # of the depth
    group: Int = 0  # of rows
    b_panel: Int = 0
    packed_a: Matrix = Matrix(0, 0, 0)  # with an offset for an address; packed `b` is at 0
    sums: Matrix = Matrix(0, 0, 0)
    scratch_bytes: Int = 0
    itemsize: Int = 0  # of the working dtype


class Header(NamedTuple):
    operands: Operands
    item_steps: Steps
    whole: Extents
    piece: Extents
    pieces: Int
    pieces_per_block: Int
    staging: Staging
    walk: Table  # an `axes.table` of the pieces, with columns for `Steps` and then `Extents`


class Arguments(NamedTuple):
    a: Address
    b: Address
    out: Address
    addend: Address
    residual: Address
    factors: Address  # alpha, beta and 1, in the working dtype
    scratch: Address  # for all workers, or None if each has room on its stack


def _pieces(plan: Header, arguments: Arguments, block: Lanes) -> Iterator[tuple[Job, Lanes]]:
    """A loop over the block's pieces, each as a job with its number of items."""
    table, columns = plan.walk, len(Steps._fields + Extents._fields)
    first = block * plan.pieces_per_block
    for piece in steps(first, at_most(first + plan.pieces_per_block, plan.pieces)):
        rest, offsets = Variable(piece), Variable((constant(0, INT64),) * columns)
        for axis in steps(0, table[0]):
            entry = table + (1 + axis * (1 + columns))
            index, rest.value = rest.value % entry[0], rest.value // entry[0]
            offsets.value = tuple(x + index * entry[1 + k] for k, x in enumerate(offsets.value))
        moves, starts = Steps(*offsets.value[:5]), Extents(*offsets.value[5:])
        a, b, out, addend, residual = (
            matrix._replace(address=address + move)
            for matrix, address, move in zip(plan.operands, arguments[:5], moves, strict=True)
        )
        rows, cols, depth, items = (
            at_most(whole - start, most)
            for whole, start, most in zip(plan.whole, starts, plan.piece, strict=True)
        )
        alpha, beta, one = (arguments.factors + k * plan.staging.itemsize for k in range(3))
        yield Job(a, b, out, addend, residual, rows, cols, depth, alpha, beta, one), items


@grid.task
def staged_task(plan: Header, arguments: Arguments, block: Lanes, worker: Lanes) -> None:
    """The task for every dtype and every kernel in `kernels`."""
    heap, stack = arguments.scratch, Pointer.on_stack(UINT8, STACK_BYTES).address
    for job, _ in _pieces(plan, arguments, block):
        own = ((heap + (CACHE_LINE - 1)) & -CACHE_LINE) + worker * plan.staging.scratch_bytes
        _run_stages(job, plan.staging, where(heap == 0, stack, own))


def _run_stages(job: Job, plan: Staging, scratch: Lanes) -> None:
    """Without a finisher, the kernel applies the factors and sums in the output itself."""
    direct = plan.finish == 0
    packed_a, sums = (x._replace(address=scratch + x.address) for x in (plan.packed_a, plan.sums))
    target = select(direct, job.target, sums)
    for k in steps(0, at_least(job.depth, 1), plan.chunk):
        depth, b = at_most(job.depth - k, plan.chunk), job.b.moved(k, 0)
        with when(plan.pack_b != 0):
            call(plan.pack_b, Packing(b, scratch, depth, job.cols, plan.b_panel))
        b = select(plan.pack_b != 0, Matrix(scratch, b.row_step, depth * plan.itemsize), b)
        for row in steps(0, job.rows, plan.group):
            rows, a = at_most(job.rows - row, plan.group), job.a.moved(row, k)
            with when(plan.pack_a != 0):
                panel = packed_a.row_step // plan.itemsize
                call(plan.pack_a, Packing(a, packed_a.address, rows, depth, panel))
            part, addend = target.moved(row, 0), job.prior.moved(row, 0)
            residual = job.residual.moved(row, 0)
            opening = addend._replace(address=where(direct, addend.address, 0))
            step = Job(
                select(plan.pack_a != 0, packed_a, a),
                b,
                part,
                select(k == 0, opening, part),
                residual,
                rows,
                job.cols,
                depth,
                where(direct, job.alpha, job.one),
                where(k == 0, job.beta, job.one),
                job.one,
            )
            call(plan.multiply, step)
            with when(~direct & (k + depth == job.depth)):
                out = job.target.moved(row, 0)
                finished = job._replace(a=part, target=out, prior=addend, residual=residual)
                call(plan.finish, finished._replace(rows=rows))


@grid.task
def tiny_task(
    plan: Header,
    arguments: Arguments,
    block: Lanes,
    worker: Lanes,
    dtype: DType,
    rows: int,
    width: int,
    halved: bool,
    depth: int | None,
    dense: bool,
    epilogue: Epilogue,
) -> None:
    """The task for many short rows: each is one vector, `rows` go together, and nothing is packed.

    A `depth` that is given is unrolled. `dense` is about the rows of `b`. If `halved`, a vector
    holds the start and the end of a row, which overlap, so that one kernel serves several lengths.
    """
    part = width // 2 if halved else width

    def starts(job: Job) -> list[Lanes | int]:
        return [0, job.cols - part] if halved else [0]

    def row_of_b(job: Job, k: Lanes) -> Number:
        step = None if dense else job.b.col_step
        size = dtype.itemsize if dense else job.b.col_step
        return _joined(
            [load(job.b.row(k, dtype).plus_bytes(x * size), part, step) for x in starts(job)]
        )

    def terms_of(job: Job, row: Lanes) -> list[Number]:
        found = (epilogue.terms(job, row, col, part) for col in starts(job))
        return [None if parts[0] is None else _joined(parts) for parts in zip(*found, strict=True)]

    def store(job: Job, out: Pointer, value: Number) -> None:
        for first, col in zip(range(0, width, part), starts(job), strict=True):
            if epilogue.dense_out:
                (out + col).store(_lanes(value, slice(first, first + part)) if halved else value)
                continue
            for lane in range(part):
                out.plus_bytes(job.target.col_step * (col + lane)).store(
                    _lanes(value, first + lane)
                )

    def multiply(job: Job, row: Lanes, alpha: Number, beta: Number) -> None:
        lines = clamped_rows(job.a, row, rows, job.rows, dtype)
        sums = accumulate(
            depth or job.depth,
            lambda k, line: load(lines[line].plus_bytes(k * job.a.col_step), 1),
            lambda k, _: row_of_b(job, k),
            rows,
            1,
            unroll=depth or 1,
        )
        # Repeated rows are stored twice, so all of an addend that is the output is read first.
        terms = [terms_of(job, at_most(row + k, job.rows - 1)) for k in range(rows)]
        outs = clamped_rows(job.target, row, rows, job.rows, dtype)
        for pointer in (lines[0], job.b.row(0, dtype), outs[0]):
            pointer.plus_bytes(_TINY_BYTES_AHEAD).prefetch(
                rows * (width * 3 // 4 if halved else width)
            )
        values = epilogue.results([total for (total,) in sums], terms, alpha, beta)
        for out, value in zip(outs, values, strict=True):
            store(job, out, value)

    for job, items in _pieces(plan, arguments, block):
        alpha, beta = factors(job, working_dtype(dtype))
        for item in steps(0, items):
            a, b, out, addend, residual = (
                matrix._replace(address=matrix.address + item * step)
                for matrix, step in zip(job[:5], plan.item_steps, strict=True)
            )
            one = job._replace(a=a, b=b, target=out, prior=addend, residual=residual)
            for row in steps(0, job.rows, rows):
                multiply(one, row, alpha, beta)


def _lanes(value: Number, which: int | slice) -> Number:
    return map_lanes(lambda part: part[which], value)


def _joined(values: Sequence[Number]) -> Number:
    return map_lanes(lambda *parts: concatenate(parts), *values) if values[1:] else values[0]
