"""Linear systems, inverses, determinants and Cholesky factors, over batches of matrices."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.common.delivery import deliver
from fastops._kernels.gemm.product import product
from fastops._kernels.solvers import batches
from fastops._kernels.solvers.blocked import adjoint
from fastops._ops.define import ArrayLike, Out, Tensor, operator
from fastops._ops.pointwise.casting import converter
from fastops._ops.results import SignAndLogabsdet
from fastops._ops.settings import check_flags
from fastops._plan import grid, operands
from fastops._plan.describing import describing, placeholder
from fastops._plan.strides import Shape

_DTYPES = frozenset({dt.FLOAT32, dt.FLOAT64, dt.COMPLEX64, dt.COMPLEX128})
_SINGULAR = "is singular: diagonal element {index} of its triangular factor is zero"
_SINGULAR_TRIANGLE = "is singular: diagonal element {index} is zero"
_INDEFINITE = "is not positive-definite: its leading minor of order {order} is not positive"


@functools.lru_cache(maxsize=256)
def _describe_square(name: str, dtype: DType, shape: Shape) -> DType:
    dtype = dt.canonical(name, dtype)
    if dtype not in _DTYPES:
        raise TypeError(f"{name}: expected float32, float64, complex64 or complex128, got {dtype}")
    if len(shape) < 2 or shape[-1] != shape[-2]:
        raise ValueError(f"{name}: expected square matrices, got shape {shape}")
    return dtype


@functools.lru_cache(maxsize=256)
def _describe_system(name: str, a: Shape, b: Shape, left: bool) -> Shape:
    """The shape of X in AX = B, or in XA = B."""
    if len(b) < 2:
        raise ValueError(f"{name}: the right-hand side needs at least 2 dims, got shape {b}")
    if a[-1] != b[-2 if left else -1]:
        raise ValueError(f"{name}: shapes {a} and {b} do not fit {'AX' if left else 'XA'} = B")
    return (*operands.broadcast(name, [a[:-2], b[:-2]]), *b[-2:])


def _square(name: str, value: ArrayLike) -> np.ndarray:
    a = operands.as_array(name, value)
    return _in_dtype(name, a, _describe_square(name, a.dtype, a.shape))


def _right_hand_side(name: str, value: ArrayLike, dtype: DType) -> np.ndarray:
    b = operands.as_array(name, value)
    if dt.canonical(name, b.dtype) != dtype:
        raise TypeError(f"{name}: the matrix is {dtype}, but the right-hand side is {b.dtype}")
    return _in_dtype(name, b, dtype)


def _in_dtype(name: str, x: np.ndarray, dtype: DType) -> np.ndarray:
    return x if x.dtype == dtype else converter(name, dtype).run(x)


def _flat(x: np.ndarray) -> np.ndarray:
    """With exactly one batch dim."""
    if x.ndim == 2:
        return x[None]
    return x if x.ndim == 3 else x.reshape(math.prod(x.shape[:-2]), *x.shape[-2:])


def _attempt(
    name: str, complaint: str, method: Callable[..., np.ndarray], a: np.ndarray, *rest: Any
) -> np.ndarray:
    if describing():
        like = rest[0] if rest and isinstance(rest[0], np.ndarray) else _flat(a)
        return placeholder(like.shape, like.dtype)
    try:
        return method(name, _flat(a), *rest)
    except batches.Breakdown as failure:
        place = tuple(map(int, np.unravel_index(failure.matrix, a.shape[:-2])))
        subject = f"the matrix at batch index {place}" if place else "the matrix"
        reason = complaint.format(index=failure.element, order=failure.element + 1)
        raise np.linalg.LinAlgError(f"{name}: {subject} {reason}") from None


def _solve_system(
    name: str,
    complaint: str,
    method: Callable[..., np.ndarray],
    a: np.ndarray,
    b: np.ndarray,
    left: bool,
    *flags: bool,
) -> np.ndarray:
    """Right-hand sides that share a matrix become more columns, so that it is factored once."""
    shape = _describe_system(name, a.shape, b.shape, left)
    if b.shape != shape:
        b = np.broadcast_to(b, shape)
    if not left:
        a, b = a.swapaxes(-1, -2), b.swapaxes(-1, -2)
    if a.shape[:-2] == shape[:-2]:
        x = _attempt(name, complaint, method, a, _flat(b), *flags).reshape(b.shape)
    else:
        extents = (1,) * (b.ndim - a.ndim) + a.shape[:-2]
        own = [axis for axis, extent in enumerate(extents) if extent != 1]
        shared = [axis for axis, extent in enumerate(extents) if extent == 1]
        order = [*own, b.ndim - 2, *shared, b.ndim - 1]
        moved = batches.dense(b.transpose(order))
        columns = math.prod(moved.shape[len(own) + 1 :])
        wide = moved.reshape(math.prod(extents), a.shape[-1], columns)
        x = _attempt(name, complaint, method, a, wide, *flags)
        x = x.reshape(moved.shape).transpose(np.argsort(order))
    return x if left else x.swapaxes(-1, -2)


def _deliver(name: str, result: np.ndarray, out: Any, *inputs: Any) -> Tensor:
    """`out` is written last, so it may overlap an input and a failure leaves it alone."""
    return deliver(name, batches.dense(result) if out is None else result, out, inputs)


@operator(name="linalg.solve", aten="linalg_solve")
def solve(A: ArrayLike, B: ArrayLike, *, left: bool = True, out: Out = None) -> Tensor:
    """X in AX = B, or in XA = B if not `left`, by LU with partial pivoting.

    B is taken for vectors if it has one dim, or A's shape without the last dim.
    """
    name = "linalg.solve"
    check_flags(name, left=left)
    a = _square(name, A)
    b = _right_hand_side(name, B, a.dtype)
    vectors = b.ndim == 1 or b.shape == a.shape[:-1]
    if vectors and not left:
        raise ValueError(f"{name}: left=False needs matrices, but B of shape {b.shape} is vectors")
    x = _solve_system(name, _SINGULAR, batches.solve, a, b[..., None] if vectors else b, left)
    return _deliver(name, x[..., 0] if vectors else x, out, A, B)


@operator(name="linalg.solve_triangular", aten="linalg_solve_triangular")
def solve_triangular(
    A: ArrayLike,
    B: ArrayLike,
    *,
    upper: bool,
    left: bool = True,
    unitriangular: bool = False,
    out: Out = None,
) -> Tensor:
    """X in AX = B, or in XA = B if not `left`, for the upper or lower triangle of A.

    `unitriangular` takes the diagonal for ones. B is converted to A's dtype.
    """
    name = "linalg.solve_triangular"
    check_flags(name, upper=upper, left=left, unitriangular=unitriangular)
    a, b = _square(name, A), operands.as_array(name, B)
    if not dt.castable(dt.canonical(name, b.dtype), a.dtype):
        raise TypeError(f"{name}: the matrix is {a.dtype}, but the right-hand side is {b.dtype}")
    b, flags = _in_dtype(name, b, a.dtype), (upper == left, unitriangular)
    x = _solve_system(name, _SINGULAR_TRIANGLE, batches.solve_triangular, a, b, left, *flags)
    return _deliver(name, x, out, A, B)


def invert(name: str, value: ArrayLike) -> np.ndarray:
    """The inverses, with errors in the name of the op that needs them."""
    a = _square(name, value)
    return batches.dense(_attempt(name, _SINGULAR, batches.solve, a, None)).reshape(a.shape)


@operator(name="linalg.inv", aliases=["inverse"], aten="inverse linalg_inv")
def inv(A: ArrayLike, *, out: Out = None) -> Tensor:
    """The inverse of each matrix, by LU with partial pivoting."""
    return _deliver("linalg.inv", invert("linalg.inv", A), out, A)


@operator(name="linalg.tensorinv", aten="linalg_tensorinv")
def tensorinv(A: ArrayLike, ind: int = 2, *, out: Out = None) -> Tensor:
    """The inverse under `tensordot` over `ind` dims, of shape `A.shape[ind:] + A.shape[:ind]`."""
    name = "linalg.tensorinv"
    a, ind = operands.as_array(name, A), operands.as_int(name, "ind", ind)
    if ind <= 0:
        raise ValueError(f"{name}: ind must be positive, got {ind}")
    rows, cols = a.shape[:ind], a.shape[ind:]
    if ind > a.ndim or (n := math.prod(rows)) != math.prod(cols):
        raise ValueError(f"{name}: ind={ind} does not split shape {a.shape} into equal sizes")
    return _deliver(name, invert(name, a.reshape(n, n)).reshape(cols + rows), out, A)


@operator(name="linalg.det", aten="linalg_det")
def det(A: ArrayLike, *, out: Out = None) -> Tensor:
    """The determinant of each matrix. The product of the pivots does not overflow on the way."""
    name = "linalg.det"
    a = _square(name, A)
    return _deliver(name, batches.determinant(name, _flat(a)).reshape(a.shape[:-2]), out, A)


@operator(name="linalg.slogdet")
def slogdet(A: ArrayLike, *, out: Any = None) -> SignAndLogabsdet:
    """Each determinant's sign and the logarithm of its size: 0 and -inf for a singular matrix."""
    name = "linalg.slogdet"
    a = _square(name, A)
    logs = grid.empty(a.shape[:-2], dt.real_dtype(a.dtype))
    if out is not None:
        operands.as_outs(name, out, logs.shape, [a.dtype, logs.dtype])
    signs = batches.determinant(name, _flat(a), logs).reshape(logs.shape)
    sign_out, log_out = (None, None) if out is None else out
    return SignAndLogabsdet(_deliver(name, signs, sign_out, A), _deliver(name, logs, log_out, A))


@operator(name="linalg.cholesky")
def cholesky(A: ArrayLike, *, upper: bool = False, out: Out = None) -> Tensor:
    """The lower triangle L with A = L @ L.mH, or L.mH if `upper`. Only that half of A counts."""
    name = "linalg.cholesky"
    check_flags(name, upper=upper)
    a = _square(name, A)
    factor = _attempt(name, _INDEFINITE, batches.cholesky, a, upper)
    return _deliver(name, factor.reshape(a.shape), out, A)


def _solve_with_factor(name: str, factor: np.ndarray, b: np.ndarray, upper: bool) -> np.ndarray:
    first, second = (adjoint(factor), factor) if upper else (factor, adjoint(factor))
    halfway = batches.solve_triangular(name, first, b, upper=False)
    return batches.solve_triangular(name, second, halfway, upper=True)


@operator(aten="cholesky_solve")
def cholesky_solve(
    input: ArrayLike, input2: ArrayLike, upper: bool = False, *, out: Out = None
) -> Tensor:
    """X in AX = `input`, where `input2` is the Cholesky factor of A."""
    name = "cholesky_solve"
    check_flags(name, upper=upper)
    factor = _square(name, input2)
    b = _right_hand_side(name, input, factor.dtype)
    x = _solve_system(name, _SINGULAR_TRIANGLE, _solve_with_factor, factor, b, True, upper)
    return _deliver(name, x, out, input, input2)


@operator(aten="cholesky_inverse")
def cholesky_inverse(input: ArrayLike, upper: bool = False, *, out: Out = None) -> Tensor:
    """The inverse of the matrix whose Cholesky factor is `input`."""
    name = "cholesky_inverse"
    check_flags(name, upper=upper)
    factor = _square(name, input)
    identity = batches.identity(_flat(factor))
    half = _attempt(name, _SINGULAR_TRIANGLE, batches.solve_triangular, factor, identity, upper)
    result = grid.empty(half.shape, half.dtype)
    first, second = (half, adjoint(half)) if upper else (adjoint(half), half)
    product(name, first, second, result)
    return _deliver(name, result.reshape(factor.shape), out, input)
