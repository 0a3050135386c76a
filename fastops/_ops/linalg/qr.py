"""The QR decomposition and Householder products. As in torch, results are column-major."""

import functools
import math
from typing import Literal

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.common.delivery import deliver, deliver_all
from fastops._kernels.copy.strided import contiguous, copied
from fastops._kernels.solvers import groups, householder, tiny_orthogonal
from fastops._kernels.solvers.blocked import conjugated
from fastops._ops.define import ArrayLike, Out, Tensor, operator
from fastops._ops.pointwise.casting import converter
from fastops._ops.results import QR
from fastops._ops.settings import check_flags
from fastops._plan import grid, operands
from fastops._plan.describing import describing, placeholder

Shape = tuple[int, ...]

_NO_Q = (0,)


@functools.lru_cache(maxsize=64)
def _common_dtype(name: str, *dtypes: DType) -> DType:
    first, *others = (dt.canonical(name, dtype) for dtype in dtypes)
    if first not in dt.INEXACT:
        raise TypeError(f"{name}: expected floating-point or complex data, got {first}")
    for other in others:
        if other != first:
            raise TypeError(f"{name}: expected operands of one dtype, got {first} and {other}")
    return first


def _check_matrices(name: str, *shapes: Shape) -> None:
    for shape in shapes:
        if len(shape) < 2:
            raise ValueError(f"{name}: expected at least 2 dims, got shape {shape}")
        if shape[:-2] != shapes[0][:-2]:
            raise ValueError(f"{name}: shapes {shapes[0]} and {shape} differ in their batch")


def _count_of(name: str, shape: Shape, tau: Shape) -> int:
    if not tau or tau[:-1] != shape[:-2]:
        raise ValueError(f"{name}: tau of shape {tau} does not fit reflectors of shape {shape}")
    return tau[-1]


@functools.lru_cache(maxsize=256)
def _describe_qr(name: str, shape: Shape, mode: str) -> tuple[Shape, Shape, bool]:
    """The shapes of Q and R, and whether `_tiny_qr` gives them."""
    _check_matrices(name, shape)
    *batch, rows, columns = shape
    inner = rows if mode == "complete" else min(rows, columns)
    is_tiny = max(rows, columns) <= groups.LARGEST and inner <= columns and 0 not in shape
    return _NO_Q if mode == "r" else (*batch, rows, inner), (*batch, inner, columns), is_tiny


def _describe_product(name: str, shape: Shape, tau: Shape) -> Shape:
    _check_matrices(name, shape)
    if not shape[-2] >= shape[-1] >= _count_of(name, shape, tau):
        raise ValueError(f"{name}: expected rows >= columns >= taus, got shapes {shape} and {tau}")
    return shape


def _describe_ormqr(name: str, shape: Shape, tau: Shape, other: Shape, left: bool) -> Shape:
    _check_matrices(name, shape, other)
    if other[-2 if left else -1] != shape[-2]:
        side = "left" if left else "right"
        raise ValueError(f"{name}: a Q of order {shape[-2]} cannot stand {side} of shape {other}")
    if _count_of(name, shape, tau) != min(shape[-2:]):
        raise ValueError(f"{name}: shape {shape} needs {min(shape[-2:])} taus, got {tau[-1]}")
    return other


def _stacked(x: np.ndarray, dtype: DType, dims: int = 2) -> np.ndarray:
    """A dense copy in the dtype to compute in, with one batch axis before the last `dims`."""
    return copied(x, dt.compute_dtype(dtype)).reshape(math.prod(x.shape[:-dims]), *x.shape[-dims:])


def _unstacked(columns: np.ndarray, shape: Shape) -> np.ndarray:
    return columns.mT.reshape(shape)


def _q(name: str, reflectors: np.ndarray, taus: np.ndarray, columns: int) -> np.ndarray:
    batch, _, rows = reflectors.shape
    q = householder.identity((batch, columns, rows), reflectors.dtype)
    householder.multiply(name, q, reflectors, taus, from_identity=True)
    return q


def _qr(
    name: str, a: np.ndarray, dtype: DType, q_shape: Shape, r_shape: Shape
) -> tuple[np.ndarray | None, np.ndarray]:
    work, inner = _stacked(a.mT, dtype), r_shape[-2]
    taus = np.empty((len(work), min(a.shape[-2:])), work.dtype)
    householder.factor(name, work, taus)
    r = _unstacked(householder.triangle(work[:, :, :inner], upper=True), r_shape)
    return None if q_shape == _NO_Q else _unstacked(_q(name, work, taus, inner), q_shape), r


def _tiny_qr(a: np.ndarray, dtype: DType) -> tuple[np.ndarray, np.ndarray]:
    """The reduced factors, with a matrix in each lane."""
    *batch, rows, columns = a.shape
    work = contiguous(a, dt.compute_dtype(dtype)).reshape(-1, rows, columns)
    inner = min(rows, columns)
    q = grid.empty((*batch, inner, rows), work.dtype)
    r = grid.empty((*batch, columns, inner), work.dtype)
    groups.run(tiny_orthogonal.qr, work, None, q, r, effort=2)
    return q.mT, r.mT


def _rounded(name: str, result: np.ndarray, dtype: DType) -> np.ndarray:
    return result if result.dtype == dtype else converter(name, dtype).run(result)


@operator(name="linalg.qr")
def qr(
    A: ArrayLike,
    mode: Literal["reduced", "complete", "r"] = "reduced",
    *,
    out: tuple[Tensor, Tensor] | None = None,
) -> QR:
    """A = Q R with orthonormal columns in Q and an upper triangular R, whose diagonal is real.

    Q is square for `mode="complete"`, and empty for `mode="r"`.
    """
    name = "linalg.qr"
    a = operands.as_array(name, A)
    dtype = _common_dtype(name, a.dtype)
    if not isinstance(mode, str) or mode not in ("reduced", "complete", "r"):
        raise ValueError(f"{name}: mode must be 'reduced', 'complete' or 'r', got {mode!r}")
    q_shape, r_shape, is_tiny = _describe_qr(name, a.shape, mode)
    if describing():
        return QR(*deliver_all(name, [placeholder(x, dtype) for x in (q_shape, r_shape)], out, ()))
    q, r = _tiny_qr(a, dtype) if is_tiny else _qr(name, a, dtype, q_shape, r_shape)
    q = np.empty(_NO_Q, dtype) if q is None or mode == "r" else _rounded(name, q, dtype)
    return QR(*deliver_all(name, (q, _rounded(name, r, dtype)), out, (A,)))


@operator(name="linalg.householder_product", aliases=["orgqr"], aten="orgqr")
def householder_product(input: ArrayLike, tau: ArrayLike, *, out: Out = None) -> Tensor:
    """The first columns of Q = H_0 H_1 ..., where H_j = I - tau[j] v v^H.

    Each v is zero above row j, 1 on it, and column j of `input` below it.
    """
    name = "linalg.householder_product"
    a, taus = operands.as_array(name, input), operands.as_array(name, tau)
    dtype = _common_dtype(name, a.dtype, taus.dtype)
    shape = _describe_product(name, a.shape, taus.shape)
    if describing():
        return deliver(name, placeholder(shape, dtype), out, ())
    q = _q(name, _stacked(a.mT, dtype), _stacked(taus, dtype, 1), shape[-1])
    return deliver(name, _rounded(name, _unstacked(q, shape), dtype), out, (input, tau))


@operator(aten="ormqr")
def ormqr(
    input: ArrayLike,
    input2: ArrayLike,
    input3: ArrayLike,
    left: bool = True,
    transpose: bool = False,
    *,
    out: Out = None,
) -> Tensor:
    """Q @ input3, or input3 @ Q if not `left`, with Q^H for Q if `transpose`.

    Q is the square `linalg.householder_product` of `input` and the taus `input2`.
    """
    name = "ormqr"
    a, taus, other = (operands.as_array(name, x) for x in (input, input2, input3))
    check_flags(name, left=left, transpose=transpose)
    dtype = _common_dtype(name, a.dtype, taus.dtype, other.dtype)
    shape = _describe_ormqr(name, a.shape, taus.shape, other.shape, left)
    if describing():
        return deliver(name, placeholder(shape, dtype), out, ())
    reflectors, taus = _stacked(a.mT, dtype), _stacked(taus, dtype, 1)
    if not left:  # C Q is the transpose of conj(Q)^H C^T
        reflectors, taus = conjugated(reflectors), conjugated(taus)
    work = _stacked(other.mT if left else other, dtype)
    householder.multiply(name, work, reflectors, taus, adjoint=transpose == left)
    result = _unstacked(work, shape) if left else work.reshape(shape)
    return deliver(name, _rounded(name, result, dtype), out, (input, input2, input3))
