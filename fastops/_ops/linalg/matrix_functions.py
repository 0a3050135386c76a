"""Powers and condition numbers of matrices, which stand on products and inverses."""

import math
from typing import Any

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._kernels.common.delivery import deliver
from fastops._kernels.copy.strided import contiguous
from fastops._ops.define import ArrayLike, Out, Tensor, operator
from fastops._ops.linalg import products, solvers
from fastops._ops.linalg.norms import matrix_norms, matrix_order
from fastops._ops.linalg.spectral import LAPACK_DTYPES, as_matrices, singular_values
from fastops._ops.pointwise.arithmetic import mul
from fastops._ops.pointwise.division import div
from fastops._plan import operands
from fastops._plan.describing import describing, placeholder


def _identities(like: ndarray) -> ndarray:
    return np.broadcast_to(np.eye(like.shape[-1], dtype=like.dtype), like.shape)


def _power(matrices: ndarray, n: int) -> ndarray:
    """By squaring, along the bits of n >= 1 from the highest."""
    result = matrices
    for bit in f"{n:b}"[1:]:
        result = products.matmul(result, result)
        if bit == "1":
            result = products.matmul(result, matrices)
    return result


@operator(
    name="linalg.matrix_power", aliases=["matrix_power"], aten="linalg_matrix_power matrix_power"
)
def matrix_power(input: ArrayLike, n: int, *, out: Out = None) -> Tensor:
    """The product of `n` copies of each square matrix, or of its inverse if `n` is negative."""
    name = "linalg.matrix_power"
    n = operands.as_int(name, "n", n)
    takes = LAPACK_DTYPES if n < 0 else dt.NUMERIC if n > 1 else dt.ALL
    matrices = as_matrices(name, input, square=True, takes=takes)
    dtype = matrices.dtype
    if describing():
        result = placeholder(matrices.shape, dtype)
    elif n < 0:
        result = _power(solvers.invert(name, matrices), -n)
    elif n < 2:
        result = (matrices if n else _identities(matrices)).copy()
    elif n > 2 and dtype in dt.HALF:
        result = contiguous(_power(contiguous(matrices, dt.FLOAT32), n), dtype)
    else:
        result = _power(matrices, n)
    return deliver(name, result, out, (input,))


def _condition_by_inverse(name: str, matrices: ndarray, order: Any) -> ndarray:
    if describing():
        return matrix_norms(name, matrices, order)
    hopeless = ~np.isfinite(matrices).all((-2, -1))
    try:
        inverses = solvers.inv(matrices)
    except np.linalg.LinAlgError:
        hopeless |= solvers.slogdet(matrices).sign == 0
        inverses = solvers.inv(np.where(hopeless[..., None, None], _identities(matrices), matrices))
    if order == "nuc":  # which refuses NaN
        hopeless |= ~np.isfinite(inverses).all((-2, -1))
        inverses = np.where(hopeless[..., None, None], 0, inverses)
    result = mul(matrix_norms(name, matrices, order), matrix_norms(name, inverses, order))
    result[hopeless | np.isnan(result)] = math.inf
    return result


@operator(name="linalg.cond", aten="linalg_cond")
def cond(input: ArrayLike, p: float | str | None = None, *, out: Out = None) -> Tensor:
    """norm(input, p) * norm(inv(input), p), with the orders of `linalg.norm`.

    Orders 2 (the default) and -2 are ratios of singular values, and take matrices of any shape.
    """
    name = "linalg.cond"
    order, matrices = matrix_order(name, 2 if p is None else p), as_matrices(name, input)
    if not matrices.size:
        result = np.zeros(matrices.shape[:-2], dt.real_dtype(matrices.dtype))
    elif order in (2, -2):
        values = singular_values(name, matrices)
        largest, smallest = values[..., 0], values[..., -1]
        result = div(largest, smallest) if order == 2 else div(smallest, largest)
        if not describing():  # a zero matrix is singular like any other
            result[(largest == 0) | (largest == math.inf)] = math.inf if order == 2 else 0
    else:
        result = _condition_by_inverse(name, as_matrices(name, matrices, square=True), order)
    return deliver(name, result, out, (input,))
