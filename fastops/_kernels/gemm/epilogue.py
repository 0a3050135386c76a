"""From sums to results: the two factors, the addend, the activation and the one rounding."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from fastops._core.dtypes import DType
from fastops._kernels.gemm.jobs import Job, load, working_dtype
from fastops._kernels.gemm.tile import add_product
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.lang.flow import select, steps
from fastops._simd.lang.lanes import Lanes, at_least
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import compile_for
from fastops._simd.lang.target import vector_width
from fastops._simd.math import erf

ACTIVATIONS: dict[str | None, Callable[[Number], Number]] = {
    None: lambda x: x,
    "relu": lambda x: at_least(x, 0),
    "gelu": erf.gelu,
}


class Epilogue(NamedTuple):
    dtype: DType  # of the result and the addend
    activation: str | None
    adds: bool
    dense_out: bool  # whether the elements of a row are adjacent
    dense_addend: bool

    def result(self, sums: Number, alpha: Number, addend: Number | None, beta: Number) -> Number:
        value = combined(sums, alpha, addend, beta)
        if self.activation and self.dtype.itemsize == 1:
            value = value.to(self.dtype)  # the sign is that of the wrapped value
        return ACTIVATIONS[self.activation](value)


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

    def finish(job: Job) -> None:
        alpha, beta = factors(job, working)
        step = None if epilogue.dense_addend else job.prior.col_step

        def result(row: Lanes, col: Lanes) -> Number:
            addend = None
            if epilogue.adds:
                first = job.prior.moved(row, col).row(0, dtype)
                addend = load(first, width, step, job.cols - col)
            return epilogue.result((job.a.row(row, working) + col).load(width), alpha, addend, beta)

        for row in steps(0, job.rows):
            for col in steps(0, job.cols, width):
                job.target.moved(row, col).row(0, dtype).store_some(
                    job.cols - col, result(row, col)
                )

    return compile_for(Job, finish)
