"""The matrix exponential: Taylor's series of a halved matrix, squared once for each halving."""

import math

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.promotion import FLOATS, FLOATS_AND_COMPLEX
from fastops._kernels.copy.strided import contiguous
from fastops._kernels.gemm.product import product
from fastops._kernels.solvers.batches import identity
from fastops._kernels.solvers.formulas import real_part
from fastops._ops.define import Parameter, Ref, kernel, operator
from fastops._ops.linalg.factoring import flat
from fastops._ops.linalg.norms import matrix_norms
from fastops._ops.linalg.products import matmul
from fastops._ops.linalg.spectral import as_matrices
from fastops._ops.pointwise.arithmetic import add, mul
from fastops._ops.pointwise.exponential import exp
from fastops._ops.samples import Call, Data, call
from fastops._plan import grid
from fastops._plan.refs import new
from fastops._plan.steps import host_step
from fastops._simd.lang.complex import Number
from fastops._simd.lang.floats import scale2
from fastops._simd.lang.lanes import Lanes, at_least, ceil, isfinite, where
from fastops._simd.math.logarithm import log

_NAME = "linalg.matrix_exp"
_DEGREES = {dt.FLOAT32: 12, dt.FLOAT64: 18}  # multiples of 3


def _reach(real: dt.DType) -> float:
    """The norm at which the first term that is left out is an eighth of a rounding error."""
    order = _DEGREES[real] + 1
    return math.pow(float(np.finfo(real).eps) / 8 * math.factorial(order), 1 / order)


@kernel(_NAME, FLOATS)
def _scale_for(norm: Lanes, reach: Parameter) -> Lanes:
    """The power of two that brings a norm within reach."""
    halvings = ceil(log(at_least(norm / reach, 1)) / math.log(2))
    return where(isfinite(norm), scale2(norm.like(1), -halvings), math.nan)


@kernel(_NAME, FLOATS_AND_COMPLEX)
def _three_terms(
    x: Number, square: Number, cube: Number, a: Parameter, b: Parameter, c: Parameter
) -> Number:
    return cube * real_part(c) + square * real_part(b) + x * real_part(a)


def _series(x: Ref) -> Ref:
    """By Horner's rule in the cube, which takes a product for every three terms."""
    square = matmul(x, x)
    cube, total = matmul(square, x), None
    for first in range(_DEGREES[dt.real_dtype(x.dtype)] - 2, 0, -3):
        terms = _three_terms.run(
            x, square, cube, *(1 / math.factorial(first + k) for k in range(3))
        )
        if total is not None:
            product(_NAME, cube, total, terms, beta=1, addend=terms)
        total = terms
    return add(total, identity(x))


def _undo_scales(result: ndarray, x: ndarray, scales: ndarray) -> None:
    """Square each matrix once for each time that it was halved. `x` is overwritten."""
    counts, places = np.where(scales > 0, 1 - np.frexp(scales)[1], 0), np.arange(len(x))
    spare, done = grid.empty(x.shape, x.dtype), 0
    while True:
        for _ in range(done, done := counts.min()):
            product(_NAME, x, x, spare)
            x, spare = spare, x
        result[places] = x
        if not len(left := np.flatnonzero(counts > done)):
            return
        x, spare, counts, places = x.take(left, 0), spare[: len(left)], counts[left], places[left]


def _samples(d: Data) -> list[Call]:
    return [call((a / a.shape[-1]).astype(d.dtype)) for a in d.systems()]


@operator(
    name=_NAME,
    aliases=["matrix_exp"],
    aten="linalg_matrix_exp linalg_matrix_exp.out matrix_exp",
    samples=_samples,
)
def matrix_exp(input: Ref) -> Ref:
    """The sum of A**k / k! for each square matrix A. It is all NaN if A is not finite."""
    matrices = as_matrices(_NAME, input, square=True, takes=dt.INEXACT)
    if matrices.shape[-1] == 1 or not matrices.size:
        return exp(matrices)
    a = contiguous(flat(matrices), dt.compute_dtype(matrices.dtype))
    scales = _scale_for.run(matrix_norms(_NAME, a, 1), _reach(dt.real_dtype(a.dtype)))
    near_one = _series(mul(a, scales[:, None, None]))
    result = host_step(_undo_scales, new(a.shape, a.dtype), near_one, scales)
    return contiguous(result, matrices.dtype).reshape(input.shape)
