"""Solving and factoring batches of matrices, by the kernels that suit their size.

Operands are checked (batch, rows, columns) arrays of one native dtype, with any strides. A result
is new memory, but may be a view with gaps.

The kernels mark the rare matrix whose scales would spoil its factors. It is scaled and done again.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from fastops._core import dtypes as dt
from fastops._kernels.copy.strided import contiguous, copy_into
from fastops._kernels.solvers import blocked, groups, scaling, strips, tiny, whole
from fastops._kernels.solvers.formulas import NEEDS_SCALING
from fastops._plan import grid
from fastops._plan.describing import describing

_LARGE_RUN = 64  # matrices
_LARGEST_LOG = 600  # of a determinant that is well within float64's range

# A result and, unless all went well, a number for each matrix: 0, `NEEDS_SCALING`, or its first bad
# diagonal element, counting from 1.
_Attempt: TypeAlias = tuple[np.ndarray, np.ndarray | None]


class Breakdown(Exception):
    """The first matrix that failed, and the first bad element of its diagonal."""

    def __init__(self, matrix: int, element: int) -> None:
        self.matrix, self.element = matrix, element


def dense(a: np.ndarray) -> np.ndarray:
    return contiguous(a, a.dtype)


def solve(name: str, a: np.ndarray, b: np.ndarray | None) -> np.ndarray:
    """inverse(a) @ b, or the inverse itself."""
    x, failures = _try_to_solve(name, a, b)
    if failures is not None:
        if len(again := np.flatnonzero(failures == NEEDS_SCALING)):
            sides = (identity(a) if b is None else b)[again]
            scaled = scaling.Scaled(a[again])
            x[again], failures[again] = _scaled_solution(_try_to_solve, name, scaled, sides)
        _raise_first(failures)
    return x


def solve_triangular(
    name: str, a: np.ndarray, b: np.ndarray, upper: bool, unit: bool = False
) -> np.ndarray:
    x, failures = _try_to_substitute(name, a, b, upper, unit)
    if failures is not None:
        if len(again := np.flatnonzero(failures == NEEDS_SCALING)):
            triangles = (np.triu if upper else np.tril)(a[again])
            scaled = scaling.Scaled(triangles, triangular=True)
            x[again], _ = _scaled_solution(_try_to_substitute, name, scaled, b[again], upper)
            failures[again] = _first_zeros(_diagonal(triangles))
        _raise_first(failures)
    return x


def cholesky(name: str, a: np.ndarray, upper: bool) -> np.ndarray:
    def by_strips(a: np.ndarray) -> _Attempt:
        # The lower factor is the transpose of the transpose's upper one, for complex ones too.
        _, (factor,) = _side_by_side(a if upper else a.swapaxes(1, 2))
        blocked.cholesky(name, factor)
        return factor if upper else factor.swapaxes(1, 2), _first_zeros(_diagonal(factor).real > 0)

    if not a.size:
        return np.empty(a.shape, a.dtype)
    if a.shape[1] <= groups.LARGEST:
        factor, failures = _run_tiny(tiny.cholesky_upper if upper else tiny.cholesky_lower, a, None)
    elif a.shape[1] <= blocked.LARGEST_WHOLE:
        factor, failures = _run_whole(whole.cholesky, a, a, upper)
    else:
        factor, failures = _in_parts(by_strips, a)
    if failures is not None:
        _raise_first(failures)
    return factor


def determinant(name: str, a: np.ndarray, logs: np.ndarray | None = None) -> np.ndarray:
    """The determinants or, if there are `logs` to fill, their signs."""
    result = grid.empty(a.shape[:1], a.dtype)
    if describing() or not _try_determinant(name, a, result, logs):
        return result
    logs = None if logs is None else logs.reshape(len(a))
    again = np.flatnonzero(np.isnan(result if logs is None else logs))
    if len(again := again[np.isfinite(a[again]).all((1, 2))]):
        with np.errstate(all="ignore"):
            if logs is None:
                result[again] = _scaled_determinant(name, a[again])
            else:
                result[again], logs[again] = _scaled_sign_and_log(name, a[again])
    return result


def identity(like: np.ndarray) -> np.ndarray:
    """Identity matrices, as a window that slides over one row."""
    if describing():
        return like
    n, size = like.shape[1], like.itemsize
    row = np.zeros(2 * n + 1, like.dtype)
    row[n] = 1
    return np.ndarray(like.shape, like.dtype, row, n * size, (0, -size, size))


def _try_to_solve(name: str, a: np.ndarray, b: np.ndarray | None) -> _Attempt:
    batch, n, k = (a if b is None else b).shape
    if not a.size:
        return np.empty((batch, n, k), a.dtype), None
    if max(n, k) <= groups.LARGEST:
        return _run_tiny(tiny.invert if b is None else tiny.solve, a, b)
    if n <= blocked.LARGEST_WHOLE:
        return _run_whole(whole.solve, a, identity(a) if b is None else b)

    def by_strips(a: np.ndarray, b: np.ndarray) -> _Attempt:
        work, (factors, x) = _side_by_side(a, b)
        unfit = strips.need_scaling(factors)
        blocked.lu(name, work, np.zeros(len(a), dt.INT64), 0, n)
        blocked.substitute(name, factors, x, upper=False, unit=True)
        blocked.substitute(name, factors, x, upper=True)
        return x, np.where(unfit, NEEDS_SCALING, _first_zeros(_diagonal(factors)))

    return _in_parts(by_strips, a, identity(a) if b is None else b)


def _try_to_substitute(
    name: str, a: np.ndarray, b: np.ndarray, upper: bool, unit: bool = False
) -> _Attempt:
    if not a.size:
        return np.empty(b.shape, a.dtype), None
    if max(b.shape[1:]) <= groups.LARGEST:
        return _run_tiny(tiny.solve_upper if upper else tiny.solve_lower, a, b, unit)
    if a.shape[1] <= blocked.LARGEST_WHOLE:
        return _run_whole(whole.solve_triangular, a, b, upper, unit)

    def by_strips(a: np.ndarray, b: np.ndarray) -> _Attempt:
        _, (x,) = _side_by_side(b)
        blocked.substitute(name, a, x, upper, unit)
        if unit:
            return x, None
        unfit = strips.need_scaling(a, triangular=True)
        return x, np.where(unfit, NEEDS_SCALING, _first_zeros(_diagonal(a)))

    return _in_parts(by_strips, a, b)


def _try_determinant(name: str, a: np.ndarray, result: np.ndarray, logs: np.ndarray | None) -> bool:
    """Whether some matrix may need scaling. Its logarithm, or else its result, is then NaN."""
    batch, n, _ = a.shape
    if not a.size:
        result.fill(1)
        if logs is not None:
            logs.fill(0)
        return False
    if n <= groups.LARGEST:
        return groups.run(tiny.det if logs is None else tiny.slogdet, dense(a), None, result, logs)
    if n <= blocked.LARGEST_WHOLE:
        return whole.run(whole.determinant, a, a, result, logs)
    signs = np.empty(batch, dt.INT64)
    for part in _parts(batch):
        work, _ = _side_by_side(a[part])
        signs[part] = ~strips.need_scaling(work)
        blocked.lu(name, work, signs[part], 0, n)
        part_logs = None if logs is None else logs.reshape(batch)[part]
        strips.determinant(work, signs[part], result[part], part_logs)
    return not signs.all()


def _scaled_solution(
    method: Callable[..., _Attempt], name: str, a: scaling.Scaled, b: np.ndarray, *flags: bool
) -> tuple[np.ndarray, np.ndarray | int]:
    sides, shifts = a.right_hand_sides(b)
    x, failures = method(name, a.matrices, sides, *flags)
    with np.errstate(all="ignore"):
        x = a.solution(x, shifts).astype(b.dtype, copy=False)
    return x, 0 if failures is None else failures


def _scaled_sign_and_log(name: str, a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scaled = scaling.Scaled(a)
    signs, logs = np.empty(len(a), scaled.matrices.dtype), np.empty(len(a))
    _try_determinant(name, scaled.matrices, signs, logs)
    return signs, logs + scaled.determinant_exponents() * math.log(2)


def _scaled_determinant(name: str, a: np.ndarray) -> np.ndarray:
    scaled = scaling.Scaled(a)
    values, exponents = np.empty(len(a), scaled.matrices.dtype), scaled.determinant_exponents()
    _try_determinant(name, scaled.matrices, values, None)
    # Even with elements near 1, a large matrix's determinant can be out of range.
    if len(extreme := np.flatnonzero(abs(np.log(abs(values))) > _LARGEST_LOG)):
        signs, logs = values[extreme], np.empty(len(extreme))
        _try_determinant(name, scaled.matrices[extreme], signs, logs)
        shifts = np.where(np.isfinite(logs), np.rint(logs / math.log(2)), 0).astype(dt.INT64)
        values[extreme] = signs * np.exp(logs - shifts * math.log(2))
        exponents[extreme] += shifts
    return scaling.times_power_of_two(values, exponents)


def _run_tiny(
    method: groups.Method, a: np.ndarray, b: np.ndarray | None, flag: bool = False
) -> _Attempt:
    result = grid.empty((a if b is None else b).shape, a.dtype)
    failures = grid.empty(a.shape[:1], dt.real_dtype(a.dtype))
    b = None if b is None else dense(b)
    return result, failures if groups.run(
        method, dense(a), b, result, failures, flag=flag
    ) else None


def _run_whole(method: whole.Method, a: np.ndarray, b: np.ndarray, *flags: bool) -> _Attempt:
    result, failures = grid.empty(b.shape, a.dtype), np.zeros(len(a), dt.INT64)
    return result, failures if whole.run(method, a, b, result, failures, *flags) else None


def _raise_first(failures: np.ndarray) -> None:
    if np.count_nonzero(failures):
        matrix = int(np.argmax(failures != 0))
        raise Breakdown(matrix, int(failures[matrix]) - 1)


def _parts(batch: int) -> list[slice]:
    """A product's rounding may depend on its batch, which must not then depend on the threads."""
    return [slice(first, first + _LARGE_RUN) for first in range(0, batch, _LARGE_RUN)]


def _in_parts(method: Callable[..., _Attempt], *operands: np.ndarray) -> _Attempt:
    """The method's result has the shape of its last operand."""
    parts = _parts(len(operands[0]))
    if len(parts) == 1:
        return method(*operands)
    result = grid.empty(operands[-1].shape, operands[-1].dtype)
    failures = np.zeros(len(result), dt.INT64)
    for part in parts:
        piece, failed = method(*(x[part] for x in operands))
        copy_into(result[part], piece)
        if failed is not None:
            failures[part] = failed
    return result, failures


def _side_by_side(*operands: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """A workspace, and the copies in it. Zeros pad each: stale subnormals would be slow."""
    (batch, rows, _), dtype = operands[0].shape, operands[0].dtype
    widths = [blocked.padded(x.shape[2], dtype) for x in operands]
    work, copies, start = blocked.workspace(batch, rows, sum(widths), dtype), [], 0
    for x, width in zip(operands, widths, strict=True):
        end = start + x.shape[2]
        copies.append(work[:, :, start:end])
        copy_into(copies[-1], x)
        start += width
        if end < start:
            work[:, :, end:start] = 0
    return work, copies


def _diagonal(a: np.ndarray) -> np.ndarray:
    return a.diagonal(0, 1, 2)


def _first_zeros(rows: np.ndarray) -> np.ndarray:
    """The place of each row's first zero, counting from 1, or 0 if it has none."""
    if np.count_nonzero(rows) == rows.size:
        return np.zeros(len(rows), dt.INT64)
    return np.where(rows.all(1), 0, np.argmax(rows == 0, 1) + 1)
