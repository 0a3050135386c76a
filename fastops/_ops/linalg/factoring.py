"""The solvers' kernels, with what follows at run time when they mark a matrix.

One whose scales would spoil its factors, or whose solution overflows on the way, is scaled and done
again. One that breaks down is an error, unless the call is not `strict`.

`a` may have any batch dims, for errors to name. Right-hand sides and results have exactly one.
"""

import functools
import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._kernels.copy.strided import contiguous
from fastops._kernels.solvers import batches, scaling
from fastops._kernels.solvers.blocked import fill
from fastops._kernels.solvers.formulas import NEEDS_SCALING
from fastops._ops.define import Ref, planned
from fastops._ops.shape.reshaping import reshaped
from fastops._plan.refs import new
from fastops._plan.strides import Shape

_LARGEST_LOG = 600  # of a determinant that is well within float64's range
SINGULAR = "is singular: diagonal element {index} of its triangular factor is zero"
_SINGULAR_TRIANGLE = "is singular: diagonal element {index} is zero"
_INDEFINITE = "is not positive-definite: its leading minor of order {order} is not positive"

_Attempt: TypeAlias = tuple[ndarray, ndarray]  # a `batches.Attempt` at run time


def flat(x: Ref) -> Ref:
    """With exactly one batch dim."""
    return x[None] if x.ndim == 2 else reshaped(x, (math.prod(x.shape[:-2]), *x.shape[-2:]))


def info(failures: Ref, a: Ref) -> Ref:
    """As torch's `_ex` functions give them: an int32 for each matrix."""
    if a.size:
        return contiguous(failures, dt.INT32).reshape(a.shape[:-2])
    fill(zeros := new(a.shape[:-2], dt.INT32), 0)
    return zeros


def solve(name: str, a: Ref, b: Ref | None, strict: bool = True) -> batches.Attempt:
    """inverse(a) @ b, or the inverse itself."""
    batch = a.shape[:-2]

    def then(attempt: _Attempt, a: ndarray, b: ndarray) -> None:
        x, failures = attempt
        unfit = failures == NEEDS_SCALING
        if len(again := np.flatnonzero(unfit)):
            scaled = scaling.Scaled(a[again])
            x[again], failures[again] = _scaled_solution(_try_to_solve, name, scaled, b[again])
        if strict:
            raise_first(name, SINGULAR, batch, failures)
        _mend_overflows(x, b, unfit | (failures != 0), a.__getitem__, name)

    return batches.solve(name, flat(a), b, then)


def solve_triangular(name: str, a: Ref, b: Ref, upper: bool, unit: bool = False) -> Ref:
    batch = a.shape[:-2]

    def triangles_of(a: ndarray) -> ndarray:
        triangles = (np.triu if upper else np.tril)(a)
        return np.where(np.eye(a.shape[-1], dtype=bool), 1, triangles) if unit else triangles

    def then(attempt: _Attempt, a: ndarray, b: ndarray) -> None:
        x, failures = attempt
        unfit = failures == NEEDS_SCALING
        if len(again := np.flatnonzero(unfit)):
            triangles = triangles_of(a[again])
            scaled = scaling.Scaled(triangles, triangular=True)
            x[again], _ = _scaled_solution(_try_to_substitute, name, scaled, b[again], upper)
            failures[again] = batches.first_zeros(triangles.diagonal(0, 1, 2))
        raise_first(name, _SINGULAR_TRIANGLE, batch, failures)
        _mend_overflows(x, b, unfit, lambda which: triangles_of(a[which]), name, upper)

    return batches.solve_triangular(name, flat(a), b, upper, unit, then)[0]


def cholesky(name: str, a: Ref, upper: bool, strict: bool = True) -> batches.Attempt:
    if not strict:
        return batches.cholesky(name, flat(a), upper, then=None)
    check = functools.partial(raise_first, name, _INDEFINITE, a.shape[:-2])
    return batches.cholesky(name, flat(a), upper, lambda attempt, *_: check(attempt[1]))


def determinant(name: str, a: Ref, with_logs: bool) -> batches.Determinants:
    def then(results: tuple[ndarray, ndarray | None], a: ndarray) -> None:
        result, logs = results
        again = np.flatnonzero(np.isnan(result if logs is None else logs))
        if len(again) and len(again := again[np.isfinite(a[again]).all((1, 2))]):
            with np.errstate(all="ignore"):
                if logs is None:
                    result[again] = _scaled_determinant(name, a[again])
                else:
                    result[again], logs[again] = _scaled_sign_and_log(name, a[again])

    return batches.determinant(name, flat(a), with_logs, then)


def _mend_overflows(
    x: ndarray,
    b: ndarray,
    are_final: ndarray,
    matrices_at: Callable[[ndarray], ndarray],
    name: str,
    upper: bool | None = None,
) -> None:
    """Solve again, scaled, for each column that is not finite although its operands are.

    `upper` is None unless the matrices are triangles.
    """
    if not x.size:
        return
    lost = ~np.isfinite(x[:, -1 if upper is False else 0])  # the last unknown to be found
    if not lost.any():
        return
    again = np.flatnonzero(lost.any(1) & ~are_final)
    a = matrices_at(again)
    lost = lost[again] & np.isfinite(b[again]).all(1) & np.isfinite(a).all((1, 2))[:, None]
    if not (kept := lost.any(1)).any():
        return
    again, scaled = again[kept], scaling.Scaled(a[kept], triangular=upper is not None)
    if upper is None:
        redone, failures = _scaled_solution(_try_to_solve, name, scaled, b[again])
    else:
        redone, failures = _scaled_solution(_try_to_substitute, name, scaled, b[again], upper)
    x[again] = np.where(lost[kept, None] & (failures <= 0)[:, None, None], redone, x[again])


def raise_first(name: str, complaint: str, batch: Shape, failures: ndarray) -> None:
    if np.count_nonzero(failures):
        matrix = np.argmax(failures != 0)
        place, order = tuple(map(int, np.unravel_index(matrix, batch))), int(failures[matrix])
        subject = f"the matrix at batch index {place}" if place else "the matrix"
        reason = complaint.format(index=order - 1, order=order)
        raise np.linalg.LinAlgError(f"{name}: {subject} {reason}")


@planned("linalg.solve")
def _try_to_solve(name: str, a: Ref, b: Ref) -> batches.Attempt:
    return batches.solve(name, a, b, then=None)


@planned("linalg.solve_triangular")
def _try_to_substitute(name: str, a: Ref, b: Ref, upper: bool) -> batches.Attempt:
    return batches.solve_triangular(name, a, b, upper, unit=False, then=None)


@planned("linalg.det")
def _try_determinant(name: str, a: Ref, with_logs: bool) -> batches.Determinants:
    return batches.determinant(name, a, with_logs, then=None)


def _scaled_solution(
    method: Callable[..., _Attempt], name: str, a: scaling.Scaled, b: ndarray, *flags: bool
) -> _Attempt:
    sides, shifts = a.right_hand_sides(b)
    x, failures = method(name, a.matrices, sides, *flags)
    with np.errstate(all="ignore"):
        return a.solution(x, shifts).astype(b.dtype, copy=False), failures


def _scaled_sign_and_log(name: str, a: ndarray) -> tuple[ndarray, ndarray]:
    scaled = scaling.Scaled(a)
    signs, logs = _try_determinant(name, scaled.matrices, True)
    return signs, logs + scaled.determinant_exponents() * math.log(2)


def _scaled_determinant(name: str, a: ndarray) -> ndarray:
    scaled = scaling.Scaled(a)
    values, _ = _try_determinant(name, scaled.matrices, False)
    exponents = scaled.determinant_exponents()
    # Even with elements near 1, a large matrix's determinant can be out of range.
    if len(extreme := np.flatnonzero(abs(np.log(abs(values))) > _LARGEST_LOG)):
        signs, logs = _try_determinant(name, scaled.matrices[extreme], True)
        shifts = np.where(np.isfinite(logs), np.rint(logs / math.log(2)), 0).astype(dt.INT64)
        values[extreme] = signs * np.exp(logs - shifts * math.log(2))
        exponents[extreme] += shifts
    return scaling.times_power_of_two(values, exponents)
