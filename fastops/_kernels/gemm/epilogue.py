"""From sums to results: the two factors, the addends, the activation and the one rounding."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from fastops._core.dtypes import DType
from fastops._core.intmath import power_of_two_from
from fastops._kernels.common.epilogues import Activation
from fastops._kernels.gemm.jobs import Job, Matrix, load, store, working_dtype
from fastops._kernels.gemm.tile import add_product
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.lang.flow import select, steps, when
from fastops._simd.lang.lanes import Lanes, concatenate, shuffle
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import compile_for
from fastops._simd.lang.target import pair_width, vector_width

_ROWS_AHEAD = 4


class Epilogue(NamedTuple):
    """activation(alpha * sums + beta * addend + residual)."""

    dtype: DType  # of the result, the addend and the residual
    activation: Activation | None
    adds: bool
    dense_out: bool  # whether the elements of a row are adjacent
    dense_addend: bool
    has_residual: bool = False
    dense_residual: bool = True

    def terms(
        self, job: Job, row: Lanes, col: Lanes | int, width: int, count: Lanes | None = None
    ) -> tuple[Number | None, Number | None]:
        """The addend and the residual at a place."""

        def term(matrix: Matrix, dense: bool) -> Number:
            first = matrix.moved(row, col).row(0, self.dtype)
            return load(first, width, None if dense else matrix.col_step, count)

        return (
            term(job.prior, self.dense_addend) if self.adds else None,
            term(job.residual, self.dense_residual) if self.has_residual else None,
        )

    def results(
        self, sums: Sequence[Number], terms: Sequence[Sequence[Number]], alpha: Number, beta: Number
    ) -> list[Number]:
        """For some sums of one width, each with its `terms`."""
        values = []
        for total, (addend, residual) in zip(sums, terms, strict=True):
            value = combined(total, alpha, addend, beta)
            values.append(value if residual is None else value + residual)
        if self.activation is None:
            return values
        if self.dtype.itemsize == 1:  # the sign is that of the wrapped value
            values = [value.to(self.dtype) for value in values]
        return by_vectors(self.activation, values, pair_width(working_dtype(self.dtype)))


def by_vectors(activation: Activation, values: list[Lanes], width: int) -> list[Lanes]:
    """Short rows share vectors, which also spares a formula the widths that no other loop has."""
    each = values[0].width
    if each == width:
        return list(map(activation, values))
    joined, count = _joined(values), each * len(values)
    vectors = [
        shuffle([min(first + lane, count - 1) for lane in range(width)], joined)
        for first in range(0, count, width)
    ]
    results = _joined(list(map(activation, vectors)))
    return [results[first : first + each] for first in range(0, count, each)]


def _joined(parts: list[Lanes]) -> Lanes:
    """`concatenate`, with the last part repeated up to a power of two."""
    return concatenate(parts + parts[-1:] * (power_of_two_from(len(parts)) - len(parts)))


def factors(job: Job, dtype: DType) -> tuple[Number, Number]:
    return Pointer.at(job.alpha, dtype).load(), Pointer.at(job.beta, dtype).load()


def combined(sums: Number, alpha: Number, addend: Number | None, beta: Number) -> Number:
    """alpha * sums + beta * addend."""
    if addend is None:
        return _scaled(sums, alpha)
    if isinstance(sums, Complex):
        return _scaled(sums, alpha) + _scaled(addend, beta)
    return add_product(addend * beta, sums, alpha)


def _scaled(value: Number, factor: Number) -> Number:
    if isinstance(value, Complex):  # a product with 1 + 0j would turn an infinity into NaN
        return select(factor == 1, value, value * factor)
    return value * factor


@functools.cache
def finisher(epilogue: Epilogue) -> int:
    """A kernel for a `Job` whose `a` holds the finished sums, in rows padded to whole vectors."""
    dtype, working = epilogue.dtype, working_dtype(epilogue.dtype)
    width = vector_width(working) if epilogue.dense_out else 1
    if epilogue.activation:  # a long formula waits for itself, unless two registers take turns
        width = pair_width(working)

    def finish(job: Job) -> None:
        alpha, beta = factors(job, working)
        step = None if epilogue.dense_out else job.target.col_step

        def finish_vector(row: Lanes, col: Lanes, count: Lanes | None) -> None:
            place = job.a.row(row, working) + col
            # What lies in the padding could send a formula down its slow path.
            sums = load(place, width, None, count if epilogue.activation else None)
            terms = epilogue.terms(job, row, col, width, count)
            (value,) = epilogue.results([sums], [terms], alpha, beta)
            store(job.target.moved(row, col).row(0, dtype), value, step, count)

        for row in steps(0, job.rows):
            if not (epilogue.activation or epilogue.has_residual):
                for col in steps(0, job.cols, width):
                    finish_vector(row, col, job.cols - col)
                continue
            whole = job.cols & -width
            for col in steps(0, whole, width):
                for matrix in (job.target, job.residual)[: 1 + epilogue.has_residual]:
                    # The rows of a piece are too short to stream.
                    matrix.moved(row + _ROWS_AHEAD, col).row(0, dtype).prefetch(width)
                finish_vector(row, col, None)
            with when(whole < job.cols):
                finish_vector(row, whole, job.cols - whole)

    return compile_for(Job, finish)
