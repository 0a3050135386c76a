"""Plan functions for eigenvalues and singular values.

Many tiny real matrices take Jacobi's method, and the rest go to LAPACK. So that the batch's size
does not decide the accuracy, both do such matrices in double, and any whose values differ by more
than `tiny_orthogonal.WIDEST_SPREAD` is done again by LAPACK. Others keep their own precision.

LAPACK may loop for ever or print on input that is not finite, so it never sees any.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._kernels.copy.strided import contiguous
from fastops._kernels.solvers import groups, lapack, scaling, tiny_orthogonal
from fastops._plan.refs import Ref
from fastops._plan.steps import Host, on_host

FEWEST_FOR_JACOBI = 64  # matrices; fewer do not repay a kernel


@dataclasses.dataclass(frozen=True)
class _Routine:
    """A matrix with a `refused` element is an error. Any other that is not finite gives NaN."""

    name: str  # the op's
    gufunc: str
    public: Callable[[ndarray], Any]
    refused: Callable[[ndarray], ndarray] | None = np.isnan
    relevant: Callable[[ndarray], ndarray] = np.asarray  # zeroes what LAPACK does not read
    finish: Callable[[Sequence[ndarray]], None] | None = None
    in_double: bool = False
    any_unit: bool = False  # whether a matrix may be scaled

    @np.errstate(all="ignore")
    def run(self, results: Sequence[ndarray], matrices: ndarray) -> None:
        spoilt = None
        if not np.isfinite(matrices).all():
            self._refuse(matrices := self.relevant(matrices))
            spoilt = ~np.isfinite(matrices).all((-2, -1))
            matrices = np.where(spoilt[..., None, None], 0, matrices)
        if self.any_unit:
            matrices = scaling.of_moderate_size(matrices)
        try:
            lapack.call(self.gufunc, self.public, matrices, *results, in_double=self.in_double)
        except np.linalg.LinAlgError as error:
            raise np.linalg.LinAlgError(f"{self.name}: {error}") from None
        if spoilt is not None:
            for result in results:
                result[spoilt] = complex(np.nan, np.nan) if result.dtype in dt.COMPLEX else np.nan
        if self.finish:
            self.finish(results)

    @np.errstate(all="ignore")
    def redo(self, results: Sequence[ndarray | None], values: ndarray, matrices: ndarray) -> None:
        """For the square matrices whose values Jacobi's method left NaN. None drops a result."""
        left = np.nonzero(np.isnan(values[..., 0]))
        if not np.isfinite(chosen := matrices[left]).all():
            self._refuse(self.relevant(matrices))  # so that the error has the index in the batch
        are_values = [x is not None and x.ndim == values.ndim for x in results]
        redone = [np.empty(chosen.shape[: 3 - each], chosen.dtype) for each in are_values]
        self.run(redone, chosen)
        for result, part in zip(results, redone, strict=True):
            if result is not None:
                result[left] = part

    def _refuse(self, matrices: ndarray) -> None:
        if self.refused and len(places := np.argwhere(self.refused(matrices))):
            *batch, row, column = place = tuple(places[0].tolist())
            which = f"matrix {tuple(batch)} of the batch" if batch else "the matrix"
            raise np.linalg.LinAlgError(
                f"{self.name}: {which} has {matrices[place]} at ({row}, {column})"
            )


def eig(results: Sequence[Ref], name: str, matrices: Ref) -> None:
    on_host(_Routine(name, "eig", np.linalg.eig, lambda x: ~np.isfinite(x)).run, results, matrices)


def eigvals(values: Ref, name: str, matrices: Ref) -> None:
    on_host(_Routine(name, "eigvals", np.linalg.eigvals, refused=None).run, [values], matrices)


def _hermitian(function: Callable[..., Any], name: str, matrices: Ref, upper: bool) -> _Routine:
    suffix, half, triangle = ("up", "U", np.triu) if upper else ("lo", "L", np.tril)
    gufunc, public = f"{function.__name__}_{suffix}", functools.partial(function, UPLO=half)
    return _Routine(name, gufunc, public, relevant=triangle, in_double=_is_tiny(matrices))


def eigvalsh(values: Ref, name: str, matrices: Ref, upper: bool) -> None:
    routine = _hermitian(np.linalg.eigvalsh, name, matrices, upper)
    if not _suits_jacobi(matrices):
        return on_host(routine.run, [values], matrices)
    arrays = groups.Arrays(a=matrices, numbers=values)
    _jacobi(tiny_orthogonal.eigvalsh, arrays, routine, [values], flag=upper)


def eigh(results: Sequence[Ref], name: str, matrices: Ref, upper: bool) -> None:
    routine = _hermitian(np.linalg.eigh, name, matrices, upper)
    if not _suits_jacobi(matrices):
        return on_host(routine.run, results, matrices)
    values, vectors = results
    arrays = groups.Arrays(a=matrices, result=vectors, numbers=values)
    _jacobi(tiny_orthogonal.eigh, arrays, routine, results, flag=upper)


def svd(results: Sequence[Ref], name: str, matrices: Ref, full: bool) -> None:
    public = functools.partial(np.linalg.svd, full_matrices=full)
    routine = _Routine(name, "svd_f" if full else "svd_s", public, in_double=_is_tiny(matrices))
    if not _suits_jacobi(matrices):
        return on_host(routine.run, results, matrices)
    u, values, vh = results
    arrays = groups.Arrays(a=matrices, result=u, second=vh, numbers=values)
    _jacobi(tiny_orthogonal.svd, arrays, routine, results)


def singular_values(values: Ref, name: str, matrices: Ref, unknown: float, any_unit: bool) -> None:
    """The largest is at least any element's size, so is infinite if one is: the rest `unknown`."""

    def mend(found: ndarray) -> None:
        if (are_unknown := np.isnan(found)).any():  # a NaN in the input was refused
            found[are_unknown] = unknown
            found[..., :1][are_unknown[..., :1]] = np.inf

    routine_for = functools.partial(_Routine, name, in_double=_is_tiny(matrices), any_unit=any_unit)
    if not _suits_jacobi(matrices):
        public = functools.partial(np.linalg.svd, compute_uv=False)
        routine = routine_for("svd", public, finish=lambda results: mend(*results))
        return on_host(routine.run, [values], matrices)
    # With the vectors, LAPACK gives the same bits as it does for `svd`.
    routine = routine_for("svd_f", np.linalg.svd, finish=lambda results: mend(results[1]))
    arrays = groups.Arrays(a=matrices, numbers=values)
    _jacobi(tiny_orthogonal.singular_values, arrays, routine, (None, values, None), any_unit)


def _is_tiny(matrices: Ref) -> bool:
    """Whether enough such matrices would take Jacobi's method."""
    rows, columns = matrices.shape[-2:]
    return 0 < rows == columns <= groups.LARGEST and matrices.dtype in dt.FLOATING


def _suits_jacobi(matrices: Ref) -> bool:
    return _is_tiny(matrices) and math.prod(matrices.shape[:-2]) >= FEWEST_FOR_JACOBI


def _jacobi(
    method: groups.Method,
    arrays: groups.Arrays,
    routine: _Routine,
    results: Sequence[Ref | None],
    flag: bool = False,
) -> None:
    """`results` are in the routine's order."""
    arrays = arrays._replace(a=contiguous(arrays.a, arrays.a.dtype))
    redo = Host(routine.redo, results, arrays.numbers, arrays.a)
    groups.launch(method, arrays, redo, flag, tiny_orthogonal.JACOBI_EFFORT)
