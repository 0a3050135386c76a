"""Eigenvalues and singular values."""

import math
from typing import Literal

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.gemm.product import with_native_bytes
from fastops._kernels.solvers import spectra
from fastops._ops.define import Ref, operator
from fastops._ops.linalg.solvers import each_size
from fastops._ops.results import EigResult, SVDResult
from fastops._ops.settings import check_flags
from fastops._plan.refs import new
from fastops._plan.steps import step

LAPACK_DTYPES = dt.INEXACT - dt.HALF


def as_matrices(
    name: str, matrices: Ref, square: bool = False, takes: frozenset[DType] = LAPACK_DTYPES
) -> Ref:
    """A checked matrix or batch of them, in native byte order."""
    dt.one_of(name, matrices.dtype, takes)
    shape = matrices.shape
    if len(shape) < 2 or (square and shape[-1] != shape[-2]):
        raise ValueError(f"{name}: expected {'square ' * square}matrices, got shape {shape}")
    return with_native_bytes(matrices)


def _new_values(matrices: Ref, dtype: DType) -> Ref:
    return new((*matrices.shape[:-2], min(matrices.shape[-2:])), dtype)


def _is_upper(name: str, UPLO: object) -> bool:
    if not isinstance(UPLO, str) or UPLO.upper() not in ("L", "U"):
        raise ValueError(f"{name}: UPLO must be 'L' or 'U', got {UPLO!r}")
    return UPLO.upper() == "U"


def _refuse_driver(name: str, driver: object) -> None:
    if driver is not None:
        raise ValueError(f"{name}: driver={driver!r} is for CUDA only")


def singular_values(
    name: str, matrices: Ref, unknown: float = math.nan, any_unit: bool = False
) -> Ref:
    """Of checked matrices, from the largest down. After an infinite one, all are `unknown`.

    With `any_unit`, each matrix is scaled to keep them in range, and only their ratios are right.
    """
    values = _new_values(matrices, dt.real_dtype(matrices.dtype))
    return step(spectra.singular_values, values, name, matrices, unknown, any_unit)


@operator(name="linalg.eig", samples=each_size)
def eig(input: Ref) -> EigResult[Ref]:
    """The complex eigenvalues of square matrices, in no order, and unit eigenvectors as columns."""
    name = "linalg.eig"
    matrices = as_matrices(name, input, square=True)
    dtype = dt.complex_dtype(matrices.dtype)
    results = EigResult(_new_values(matrices, dtype), new(matrices.shape, dtype))
    return step(spectra.eig, results, name, matrices)


@operator(name="linalg.eigvals", aten="linalg_eigvals", samples=each_size)
def eigvals(input: Ref) -> Ref:
    """The complex eigenvalues of square matrices, in no order."""
    name = "linalg.eigvals"
    matrices = as_matrices(name, input, square=True)
    values = _new_values(matrices, dt.complex_dtype(matrices.dtype))
    return step(spectra.eigvals, values, name, matrices)


@operator(name="linalg.eigh", samples=each_size)
def eigh(input: Ref, UPLO: Literal["L", "U"] = "L") -> EigResult[Ref]:
    """The rising eigenvalues and the eigenvectors of Hermitian matrices, given by one triangle."""
    name = "linalg.eigh"
    matrices = as_matrices(name, input, square=True)
    values = _new_values(matrices, dt.real_dtype(matrices.dtype))
    results = EigResult(values, new(matrices.shape, matrices.dtype))
    return step(spectra.eigh, results, name, matrices, _is_upper(name, UPLO))


@operator(name="linalg.eigvalsh", aten="linalg_eigvalsh linalg_eigvalsh.out", samples=each_size)
def eigvalsh(input: Ref, UPLO: Literal["L", "U"] = "L") -> Ref:
    """The rising eigenvalues of Hermitian matrices, given by one triangle."""
    name = "linalg.eigvalsh"
    matrices = as_matrices(name, input, square=True)
    values = _new_values(matrices, dt.real_dtype(matrices.dtype))
    return step(spectra.eigvalsh, values, name, matrices, _is_upper(name, UPLO))


@operator(name="linalg.svd", samples=each_size)
def svd(
    A: Ref,
    full_matrices: bool = True,
    *,
    driver: str | None = None,
) -> SVDResult[Ref]:
    """A = U @ diag(S) @ Vh, with S falling. Without `full_matrices`, U and Vh are cut to fit S."""
    name = "linalg.svd"
    matrices = as_matrices(name, A)
    check_flags(name, full_matrices=full_matrices)
    _refuse_driver(name, driver)
    (*batch, rows, columns), dtype = matrices.shape, matrices.dtype
    values = _new_values(matrices, dt.real_dtype(dtype))
    left, right = (rows, columns) if full_matrices else values.shape[-1:] * 2
    u, vh = new((*batch, rows, left), dtype), new((*batch, right, columns), dtype)
    return step(spectra.svd, SVDResult(u, values, vh), name, matrices, full_matrices)


@operator(name="linalg.svdvals", aten="linalg_svdvals linalg_svdvals.out", samples=each_size)
def svdvals(A: Ref, *, driver: str | None = None) -> Ref:
    """The singular values of each matrix, from the largest down."""
    name = "linalg.svdvals"
    _refuse_driver(name, driver)
    return singular_values(name, as_matrices(name, A))
