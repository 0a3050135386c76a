"""A convolution's residual and activation, applied in place to results that were just written.

It is a kernel of its own, so that a new activation does not compile the convolution again.
"""

import functools
from typing import Literal, NamedTuple

from fastops._core.dtypes import DType
from fastops._kernels.common.epilogues import Activation
from fastops._kernels.gemm.jobs import Matrix, load, store
from fastops._simd.lang.flow import steps, when
from fastops._simd.lang.lanes import Lanes, where
from fastops._simd.lang.records import Int, compile_for
from fastops._simd.lang.target import pair_width

_Rows = Literal["dense", "constant", "strided"]


class Finishing(NamedTuple):
    """results = activation(results + residual)."""

    results: Matrix
    residual: Matrix
    rows: Int
    cols: Int
    ahead: Int  # bytes to the residual of the next filter
    # That of the results again. If LLVM sees that, it makes relu a masked store, slow on AMD.
    source: Int


def finisher(
    dtype: DType, activation: Activation | None, result_step: int, residual_step: int | None
) -> int:
    """A kernel for a `Finishing` with these steps along a row, or 0 if it has nothing to do."""
    if residual_step is None and activation is None:
        return 0
    kinds: dict[int | None, _Rows | None] = {None: None, 0: "constant", dtype.itemsize: "dense"}
    residual = kinds.get(residual_step, "strided")
    return _finisher(dtype, activation, result_step == dtype.itemsize, residual)


@functools.cache
def _finisher(
    dtype: DType, activation: Activation | None, dense: bool, residual: _Rows | None
) -> int:
    width = pair_width(dtype)  # a long formula waits for itself, unless two registers take turns

    def finish_vector(job: Finishing, row: Lanes, col: Lanes, count: Lanes | None) -> None:
        matrices = job.results, job.results._replace(address=job.source), job.residual
        place, source, term = (x.moved(row, col).row(0, dtype) for x in matrices)
        step = None if dense else job.results.col_step
        value = load(source, width, step, count)
        if residual == "constant":
            value += term.load().spread(width)
        elif residual:
            term.plus_bytes(job.ahead).prefetch(width)
            value += load(
                term, width, None if residual == "dense" else job.residual.col_step, count
            )
        value = value if activation is None else activation(value)
        store(place, value, step, count)

    def finish(job: Finishing) -> None:
        # Rows that follow one another are one long row, with fewer partial vectors.
        first, second = (x.row_step == job.cols * x.col_step for x in (job.results, job.residual))
        joined = first & second
        cols = where(joined, job.rows * job.cols, job.cols)
        whole = cols & -width
        for row in steps(0, where(joined, 1, job.rows)):
            for col in steps(0, whole, width):
                finish_vector(job, row, col, None)
            with when(whole < cols):
                finish_vector(job, row, whole, cols - whole)

    return compile_for(Finishing, finish)
