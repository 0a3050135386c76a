"""Eigenvalues and singular values.

LAPACK may loop for ever or print on input that is not finite, so it never sees any.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.common.delivery import deliver, deliver_all
from fastops._kernels.gemm.product import native
from fastops._kernels.solvers import spectra
from fastops._ops.define import ArrayLike, Out, Tensor, operator
from fastops._ops.results import EigResult, SVDResult
from fastops._ops.settings import check_flags
from fastops._plan import operands
from fastops._plan.describing import describing, placeholder

LAPACK_DTYPES = dt.INEXACT - dt.HALF


def as_matrices(
    name: str, value: Any, square: bool = False, takes: frozenset[DType] = LAPACK_DTYPES
) -> ndarray:
    """A checked matrix or batch of them, in native byte order."""
    matrices = operands.as_tensor(name, value)
    dtype, shape = dt.canonical(name, matrices.dtype), matrices.shape
    if dtype not in takes:
        raise TypeError(f"{name}: not defined for {dtype}")
    if len(shape) < 2 or (square and shape[-1] != shape[-2]):
        raise ValueError(f"{name}: expected {'square ' * square}matrices, got shape {shape}")
    return native(matrices)


def _described(routine: Callable[[ndarray], Sequence[ndarray]], matrices: ndarray) -> list[ndarray]:
    """Each size of a result is one of a matrix's two, so a small one shows which."""
    *batch, rows, columns = matrices.shape
    small = 2 + (rows > columns), 2 + (columns > rows)
    sizes = dict(zip(small, (rows, columns), strict=True))
    results = routine(np.eye(*small, dtype=matrices.dtype))
    return [placeholder((*batch, *(sizes[n] for n in x.shape)), x.dtype) for x in results]


def _decompose(
    name: str,
    routine: Callable[[ndarray], Sequence[ndarray]],
    matrices: ndarray,
    refused: Callable[[ndarray], ndarray] | None = np.isnan,
) -> Sequence[ndarray]:
    """A matrix with a `refused` element is an error. Any other that is not finite gives NaN."""
    if describing():
        return _described(routine, matrices)
    with np.errstate(all="ignore"):
        spoilt = None
        if not np.isfinite(matrices).all():
            if refused and len(places := np.argwhere(refused(matrices))):
                *batch, row, column = place = tuple(places[0].tolist())
                which = f"matrix {tuple(batch)} of the batch" if batch else "the matrix"
                raise np.linalg.LinAlgError(
                    f"{name}: {which} has {matrices[place]} at ({row}, {column})"
                )
            spoilt = ~np.isfinite(matrices).all((-2, -1))
            matrices = np.where(spoilt[..., None, None], 0, matrices)
        try:
            results = routine(matrices)
        except np.linalg.LinAlgError as error:
            raise np.linalg.LinAlgError(f"{name}: {error}") from None
    if spoilt is not None:
        for result in results:
            result[spoilt] = complex(np.nan, np.nan) if result.dtype in dt.COMPLEX else np.nan
    return results


def singular_values(name: str, matrices: ndarray) -> ndarray:
    """Of checked matrices, from the largest down.

    The largest is at least any element's size, so it is infinite if one is. The rest are then NaN.
    """
    (values,) = _decompose(name, spectra.singular_values, matrices)
    if not describing():
        largest = values[..., :1]
        largest[np.isnan(largest)] = np.inf  # a NaN in the input was refused
    return values


@operator(name="linalg.eig")
def eig(input: ArrayLike, *, out: Sequence[Tensor] | None = None) -> EigResult:
    """The complex eigenvalues of square matrices, in no order, and unit eigenvectors as columns."""
    name = "linalg.eig"
    matrices = as_matrices(name, input, square=True)
    results = _decompose(name, spectra.eig, matrices, refused=lambda x: ~np.isfinite(x))
    return EigResult(*deliver_all(name, results, out, (input,)))


@operator(name="linalg.eigvals", aten="linalg_eigvals")
def eigvals(input: ArrayLike, *, out: Out = None) -> Tensor:
    """The complex eigenvalues of square matrices, in no order."""
    name = "linalg.eigvals"
    matrices = as_matrices(name, input, square=True)
    (values,) = _decompose(name, spectra.eigvals, matrices, None)
    return deliver(name, values, out, (input,))


@operator(name="linalg.eigh")
def eigh(
    input: ArrayLike, UPLO: Literal["L", "U"] = "L", *, out: Sequence[Tensor] | None = None
) -> EigResult:
    """The rising eigenvalues and the eigenvectors of Hermitian matrices, given by one triangle."""
    name = "linalg.eigh"
    matrices = as_matrices(name, input, square=True)
    if not isinstance(UPLO, str) or UPLO.upper() not in ("L", "U"):
        raise ValueError(f"{name}: UPLO must be 'L' or 'U', got {UPLO!r}")
    upper = UPLO.upper() == "U"
    if not (describing() or np.isfinite(matrices).all()):  # the other triangle may hold anything
        matrices = np.triu(matrices) if upper else np.tril(matrices)
    results = _decompose(name, lambda x: spectra.eigh(x, upper), matrices)
    return EigResult(*deliver_all(name, results, out, (input,)))


@operator(name="linalg.svd")
def svd(
    A: ArrayLike,
    full_matrices: bool = True,
    *,
    driver: str | None = None,
    out: Sequence[Tensor] | None = None,
) -> SVDResult:
    """A = U @ diag(S) @ Vh, with S falling. Without `full_matrices`, U and Vh are cut to fit S."""
    name = "linalg.svd"
    matrices = as_matrices(name, A)
    check_flags(name, full_matrices=full_matrices)
    if driver is not None:
        raise ValueError(f"{name}: driver={driver!r} is for CUDA only")
    results = _decompose(name, lambda x: spectra.svd(x, full_matrices), matrices)
    return SVDResult(*deliver_all(name, results, out, (A,)))
