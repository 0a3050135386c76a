"""Truncated SVDs by random projection: Halko, Martinsson and Tropp's subspace iteration."""

from typing import Any

from numpy.random import Generator

from fastops._core import dtypes as dt
from fastops._ops.define import Tensor, operator
from fastops._ops.linalg.products import matmul
from fastops._ops.linalg.qr import qr
from fastops._ops.linalg.spectral import svd
from fastops._ops.pointwise.arithmetic import sub
from fastops._ops.pointwise.sign import conj
from fastops._ops.random.factories import gaussian
from fastops._ops.reduce.totals import mean
from fastops._ops.samples import call
from fastops._ops.settings import check_flags
from fastops._plan.operands import as_int, broadcast


def _check_matrices(name: str, A: Tensor) -> None:
    dt.one_of(name, A.dtype, dt.INEXACT - dt.HALF)
    if A.ndim < 2:
        raise ValueError(f"{name}: expected matrices, got shape {A.shape}")


def _truncated(name: str, A: Any, q: int, niter: Any, generator: Any) -> tuple[Any, Any, Any]:
    if q < 0 or as_int(name, "niter", niter) < 0:
        raise ValueError(f"{name}: q and niter must be at least 0, got {q} and {niter}")
    is_wide = A.shape[-2] < A.shape[-1]
    tall = A.mT if is_wide else A
    probes = gaussian(name, (tall.shape[-1], q), dt.canonical(name, A.dtype), generator, model=A)
    basis = qr(matmul(tall, probes)).Q
    for _ in range(niter):
        # Only the thin factors are conjugated, since that copies.
        row_basis = qr(conj(matmul(conj(basis).mT, tall)).mT).Q
        basis = qr(matmul(tall, row_basis)).Q
    U, S, Vh = svd(matmul(conj(basis).mT, tall), False)
    U = matmul(basis, U)
    return (Vh.mT, S, conj(U)) if is_wide else (U, S, conj(Vh).mT)


@operator(is_random=True, samples=lambda d: [call(d.x), call(d.x[:6], 3, 1, d.row)])
def svd_lowrank(
    A: Tensor,
    q: int | None = 6,
    niter: int | None = 2,
    M: Tensor | None = None,
    *,
    generator: Generator | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """(U, S, V) with `q` columns, such that A - M is about U @ diag(S) @ V.mH.

    Each of the `niter` iterations brings them closer to the largest singular triplets.
    """
    name = "svd_lowrank"
    _check_matrices(name, A)
    if M is not None:
        if broadcast(name, [A.shape, M.shape]) != A.shape:
            raise ValueError(f"{name}: M of shape {M.shape} does not broadcast to {A.shape}")
        if dt.canonical(name, M.dtype) != dt.canonical(name, A.dtype):
            raise TypeError(f"{name}: expected arrays of one dtype, got {A.dtype} and {M.dtype}")
        A = sub(A, M)
    q = as_int(name, "q", 6 if q is None else q)
    return _truncated(name, A, q, 2 if niter is None else niter, generator)


@operator(is_random=True, samples=lambda d: [call(d.x), call(d.x[:6], 3, False)])
def pca_lowrank(
    A: Tensor,
    q: int | None = None,
    center: bool = True,
    niter: int = 2,
    *,
    generator: Generator | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """`svd_lowrank` of samples in rows, less their mean if `center`. V has the principal axes."""
    name = "pca_lowrank"
    _check_matrices(name, A)
    check_flags(name, center=center)
    most = min(A.shape[-2:])
    q = min(6, most) if q is None else as_int(name, "q", q)
    if q > most:
        raise ValueError(f"{name}: q must be at most {most} for shape {A.shape}, got {q}")
    return _truncated(name, sub(A, mean(A, -2, True)) if center else A, q, niter, generator)
