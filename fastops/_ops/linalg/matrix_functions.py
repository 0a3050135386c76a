"""Powers and condition numbers of matrices, which stand on products and inverses."""

import math
from typing import Any

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.promotion import Promote
from fastops._kernels.copy.strided import contiguous, copied
from fastops._kernels.solvers.batches import identity
from fastops._kernels.solvers.blocked import fill
from fastops._kernels.solvers.scaling import of_moderate_size
from fastops._ops.define import Parameter, Ref, kernel, operator, planned
from fastops._ops.linalg import products, solvers
from fastops._ops.linalg.norms import matrix_norms, matrix_order
from fastops._ops.linalg.spectral import LAPACK_DTYPES, as_matrices, singular_values
from fastops._ops.pointwise.arithmetic import mul
from fastops._ops.samples import call
from fastops._plan import operands
from fastops._plan.refs import new
from fastops._plan.steps import host_step
from fastops._simd.lang.lanes import Lanes, where


def _power(matrices: Ref, n: int) -> Ref:
    """By squaring, along the bits of n >= 1 from the highest."""
    result = matrices
    for bit in f"{n:b}"[1:]:
        result = products.matmul(result, result)
        if bit == "1":
            result = products.matmul(result, matrices)
    return result


@operator(
    name="linalg.matrix_power",
    aliases=["matrix_power"],
    aten="linalg_matrix_power matrix_power",
    samples=lambda d: [call(a, n) for n in (3, -1) for a in d.systems()],
)
def matrix_power(input: Ref, n: int) -> Ref:
    """The product of `n` copies of each square matrix, or of its inverse if `n` is negative."""
    name = "linalg.matrix_power"
    n = operands.as_int(name, "n", n)
    takes = LAPACK_DTYPES if n < 0 else dt.NUMERIC if n > 1 else dt.ALL
    matrices = as_matrices(name, input, square=True, takes=takes)
    if n < 0:
        return _power(solvers.invert(name, matrices), -n)
    if n < 2:
        return copied(matrices if n else identity(matrices))
    if n > 2 and matrices.dtype in dt.HALF:
        return contiguous(_power(contiguous(matrices, dt.FLOAT32), n), matrices.dtype)
    return _power(matrices, n)


@kernel("linalg.cond", Promote(dt.FLOATING))
def _ratio(top: Lanes, bottom: Lanes, largest: Lanes, if_singular: Parameter) -> Lanes:
    """Of two singular values. A zero matrix is singular like any other."""
    return where((largest == 0) | (largest == math.inf), if_singular, top / bottom)


@planned("linalg.cond")
def _norms(matrices: Ref, order: Any) -> Ref:
    return matrix_norms("linalg.cond", matrices, order)


def _condition_by_inverse(result: ndarray, matrices: ndarray, order: Any) -> None:
    _multiply_norms(result, matrices, order)
    if (again := np.isinf(result)).any():  # perhaps only a norm or an inverse overflowed
        redone = result[again]
        _multiply_norms(redone, of_moderate_size(matrices[again]), order)
        result[again] = redone


def _multiply_norms(result: ndarray, matrices: ndarray, order: Any) -> None:
    hopeless = ~np.isfinite(matrices).all((-2, -1))
    try:
        inverses = solvers.inv(matrices)
    except np.linalg.LinAlgError:
        hopeless |= solvers.slogdet(matrices).sign == 0
        stand_in = np.eye(matrices.shape[-1], dtype=matrices.dtype)
        inverses = solvers.inv(np.where(hopeless[..., None, None], stand_in, matrices))
    if order == "nuc":  # which refuses NaN
        hopeless |= ~np.isfinite(inverses).all((-2, -1))
        inverses = np.where(hopeless[..., None, None], 0, inverses)
    mul(_norms(matrices, order), _norms(inverses, order), out=result)
    result[hopeless | np.isnan(result)] = math.inf


@operator(name="linalg.cond", aten="linalg_cond", samples=solvers.each_size)
def cond(input: Ref, p: float | str | None = None) -> Ref:
    """norm(input, p) * norm(inv(input), p), with the orders of `linalg.norm`.

    Orders 2 (the default) and -2 are ratios of singular values, and take matrices of any shape.
    """
    name = "linalg.cond"
    order, matrices = matrix_order(name, 2 if p is None else p), as_matrices(name, input)
    result = new(matrices.shape[:-2], dt.real_dtype(matrices.dtype))
    if not matrices.size:
        fill(result, 0)
        return result
    if order not in (2, -2):
        squares = as_matrices(name, matrices, square=True)
        return host_step(_condition_by_inverse, result, squares, order)
    values = singular_values(name, matrices, any_unit=True)
    largest, smallest = values[..., 0], values[..., -1]
    if order == 2:
        return _ratio.run(largest, smallest, largest, math.inf)
    return _ratio.run(smallest, largest, largest, 0.0)
