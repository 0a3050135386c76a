"""The QR decomposition and Householder products. As in torch, results are column-major."""

import functools
import math
from typing import Literal

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.copy.strided import contiguous, copied
from fastops._kernels.solvers import groups, householder, tiny_orthogonal
from fastops._kernels.solvers.blocked import conjugated
from fastops._ops.define import Ref, operator
from fastops._ops.linalg.solvers import each_size
from fastops._ops.pointwise.casting import in_dtype
from fastops._ops.results import QR, Reflectors
from fastops._ops.samples import Data, call
from fastops._ops.settings import check_flags
from fastops._plan.refs import new
from fastops._plan.steps import step
from fastops._plan.strides import Shape


def _reflectors(d: Data) -> tuple[np.ndarray, np.ndarray]:
    side = min(d.n, 256)
    packed, tau = np.linalg.qr(d.rng.uniform(-1, 1, (side, side)), mode="raw")
    return packed.T.astype(d.dtype, order="C"), tau.astype(d.dtype)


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


def _check_product(name: str, shape: Shape, tau: Shape) -> None:
    _check_matrices(name, shape)
    if not shape[-2] >= shape[-1] >= _count_of(name, shape, tau):
        raise ValueError(f"{name}: expected rows >= columns >= taus, got shapes {shape} and {tau}")


def _check_ormqr(name: str, shape: Shape, tau: Shape, other: Shape, left: bool) -> None:
    _check_matrices(name, shape, other)
    if other[-2 if left else -1] != shape[-2]:
        side = "left" if left else "right"
        raise ValueError(f"{name}: a Q of order {shape[-2]} cannot stand {side} of shape {other}")
    if _count_of(name, shape, tau) != min(shape[-2:]):
        raise ValueError(f"{name}: shape {shape} needs {min(shape[-2:])} taus, got {tau[-1]}")


def _stacked(x: Ref, dtype: DType, dims: int = 2) -> Ref:
    """A dense copy in the dtype to compute in, with one batch axis before the last `dims`."""
    return copied(x, dt.compute_dtype(dtype)).reshape(math.prod(x.shape[:-dims]), *x.shape[-dims:])


def _unstacked(columns: Ref, shape: Shape) -> Ref:
    return columns.mT.reshape(shape)


def _q(name: str, reflectors: Ref, taus: Ref, columns: int) -> Ref:
    batch, _, rows = reflectors.shape
    q = householder.identity((batch, columns, rows), reflectors.dtype)
    return step(
        functools.partial(householder.multiply, from_identity=True), q, name, reflectors, taus
    )


def _factored(name: str, a: Ref, dtype: DType) -> tuple[Ref, Ref]:
    work = _stacked(a.mT, dtype)
    taus = new((len(work), min(a.shape[-2:])), work.dtype)
    return step(householder.factor, (work, taus), name)


def _qr(name: str, a: Ref, dtype: DType, inner: int, with_q: bool) -> tuple[Ref | None, Ref]:
    *batch, rows, columns = a.shape
    work, taus = _factored(name, a, dtype)
    r = _unstacked(householder.triangle(work[:, :, :inner], upper=True), (*batch, inner, columns))
    return _unstacked(_q(name, work, taus, inner), (*batch, rows, inner)) if with_q else None, r


def _tiny_qr(a: Ref, dtype: DType) -> tuple[Ref, Ref]:
    """The reduced factors, with a matrix in each lane."""

    def plan(factors: tuple[Ref, Ref], a: Ref) -> None:
        q, r = factors
        arrays = groups.Arrays(a=contiguous(a, q.dtype), result=q, second=r)
        groups.launch(tiny_orthogonal.qr, arrays, effort=2)

    *batch, rows, columns = a.shape
    inner, working = min(rows, columns), dt.compute_dtype(dtype)
    factors = new((*batch, inner, rows), working), new((*batch, columns, inner), working)
    q, r = step(plan, factors, a)
    return q.mT, r.mT


@operator(name="linalg.qr", samples=each_size)
def qr(A: Ref, mode: Literal["reduced", "complete", "r"] = "reduced") -> QR[Ref]:
    """A = Q R with orthonormal columns in Q and an upper triangular R, whose diagonal is real.

    Q is square for `mode="complete"`, and empty for `mode="r"`.
    """
    name = "linalg.qr"
    dtype = _common_dtype(name, A.dtype)
    if not isinstance(mode, str) or mode not in ("reduced", "complete", "r"):
        raise ValueError(f"{name}: mode must be 'reduced', 'complete' or 'r', got {mode!r}")
    _check_matrices(name, A.shape)
    rows, columns = A.shape[-2:]
    inner = rows if mode == "complete" else min(rows, columns)
    is_tiny = max(rows, columns) <= groups.LARGEST and inner <= columns and A.size
    q, r = _tiny_qr(A, dtype) if is_tiny else _qr(name, A, dtype, inner, with_q=mode != "r")
    q = new([0], dtype) if q is None or mode == "r" else in_dtype(name, q, dtype)
    return QR(q, in_dtype(name, r, dtype))


@operator(aten="geqrf geqrf.a", samples=each_size)
def geqrf(input: Ref) -> Reflectors[Ref]:
    """QR in LAPACK's form: R, with the vectors of `linalg.householder_product` below it."""
    name = "geqrf"
    dtype = _common_dtype(name, input.dtype)
    _check_matrices(name, input.shape)
    work, taus = _factored(name, input, dtype)
    results = _unstacked(work, input.shape), taus.reshape(*input.shape[:-2], taus.shape[1])
    return Reflectors(*(in_dtype(name, x, dtype) for x in results))


@operator(
    name="linalg.householder_product",
    aliases=["orgqr"],
    aten="orgqr",
    samples=lambda d: [call(*_reflectors(d))],
)
def householder_product(input: Ref, tau: Ref) -> Ref:
    """The first columns of Q = H_0 H_1 ..., where H_j = I - tau[j] v v^H.

    Each v is zero above row j, 1 on it, and column j of `input` below it.
    """
    name = "linalg.householder_product"
    dtype = _common_dtype(name, input.dtype, tau.dtype)
    _check_product(name, input.shape, tau.shape)
    q = _q(name, _stacked(input.mT, dtype), _stacked(tau, dtype, 1), input.shape[-1])
    return in_dtype(name, _unstacked(q, input.shape), dtype)


@operator(aten="ormqr", samples=lambda d: [call(*_reflectors(d), d(min(d.n, 256), d.n))])
def ormqr(input: Ref, input2: Ref, input3: Ref, left: bool = True, transpose: bool = False) -> Ref:
    """Q @ input3, or input3 @ Q if not `left`, with Q^H for Q if `transpose`.

    Q is the square `linalg.householder_product` of `input` and the taus `input2`.
    """
    name = "ormqr"
    a, taus, other = input, input2, input3
    check_flags(name, left=left, transpose=transpose)
    dtype = _common_dtype(name, a.dtype, taus.dtype, other.dtype)
    _check_ormqr(name, a.shape, taus.shape, other.shape, left)
    reflectors, taus = _stacked(a.mT, dtype), _stacked(taus, dtype, 1)
    if not left:  # C Q is the transpose of conj(Q)^H C^T
        reflectors, taus = conjugated(reflectors), conjugated(taus)
    work = _stacked(other.mT if left else other, dtype)
    multiply = functools.partial(householder.multiply, adjoint=transpose == left)
    step(multiply, work, name, reflectors, taus)
    result = _unstacked(work, other.shape) if left else work.reshape(other.shape)
    return in_dtype(name, result, dtype)
