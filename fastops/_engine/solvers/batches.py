"""Solving and factoring batches of matrices, by the kernels that suit their size.

Operands are checked (batch, rows, columns) arrays of one native dtype, with any strides. A result
is new memory, but may be a view with gaps.
"""

from collections.abc import Callable

import numpy as np

from fastops import _dtypes as dt
from fastops._engine import grid
from fastops._engine.copy.strided import copy_into
from fastops._engine.delivery import contiguous
from fastops._engine.describing import describing
from fastops._engine.solvers import blocked, groups, strips, tiny, whole

_LARGE_RUN = 64  # matrices


class Breakdown(Exception):
    """The first matrix that failed, and the first bad element of its diagonal."""

    def __init__(self, matrix: int, element: int) -> None:
        self.matrix, self.element = matrix, element


def dense(a: np.ndarray) -> np.ndarray:
    return contiguous(a, a.dtype)


def solve(name: str, a: np.ndarray, b: np.ndarray | None) -> np.ndarray:
    """inverse(a) @ b, or the inverse itself."""
    batch, n, k = (a if b is None else b).shape
    if not a.size:
        return np.empty((batch, n, k), a.dtype)
    if max(n, k) <= groups.LARGEST:
        return _run_tiny(tiny.invert if b is None else tiny.solve, a, b)
    if n <= blocked.LARGEST_WHOLE:
        return _run_whole(whole.solve, a, identity(a) if b is None else b)

    def by_strips(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        work, (factors, x) = _side_by_side(a, b)
        blocked.lu(name, work, np.zeros(len(a), dt.INT64), 0, n)
        _require(_diagonal(factors))
        blocked.substitute(name, factors, x, upper=False, unit=True)
        blocked.substitute(name, factors, x, upper=True)
        return x

    return _in_parts(by_strips, a, identity(a) if b is None else b)


def solve_triangular(
    name: str, a: np.ndarray, b: np.ndarray, upper: bool, unit: bool = False
) -> np.ndarray:
    if not a.size:
        return np.empty(b.shape, a.dtype)
    if max(b.shape[1:]) <= groups.LARGEST:
        return _run_tiny(tiny.solve_upper if upper else tiny.solve_lower, a, b, unit)
    if a.shape[1] <= blocked.LARGEST_WHOLE:
        return _run_whole(whole.solve_triangular, a, b, upper, unit)
    if not unit:
        _require(_diagonal(a))

    def by_strips(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        _, (x,) = _side_by_side(b)
        blocked.substitute(name, a, x, upper, unit)
        return x

    return _in_parts(by_strips, a, b)


def cholesky(name: str, a: np.ndarray, upper: bool) -> np.ndarray:
    if not a.size:
        return np.empty(a.shape, a.dtype)
    if a.shape[1] <= groups.LARGEST:
        return _run_tiny(tiny.cholesky_upper if upper else tiny.cholesky_lower, a, None)
    if a.shape[1] <= blocked.LARGEST_WHOLE:
        return _run_whole(whole.cholesky, a, a, upper)

    def by_strips(a: np.ndarray) -> np.ndarray:
        # The lower factor is the transpose of the transpose's upper one, for complex ones too.
        _, (factor,) = _side_by_side(a if upper else a.swapaxes(1, 2))
        blocked.cholesky(name, factor)
        _require(_diagonal(factor).real > 0)
        return factor if upper else factor.swapaxes(1, 2)

    return _in_parts(by_strips, a)


def determinant(name: str, a: np.ndarray, logs: np.ndarray | None = None) -> np.ndarray:
    """The determinants or, if there are `logs` to fill, their signs."""
    batch, n, _ = a.shape
    result = grid.empty((batch,), a.dtype)
    if describing():
        return result
    if not a.size:
        result.fill(1)
        if logs is not None:
            logs.fill(0)
    elif n <= groups.LARGEST:
        groups.run(tiny.det if logs is None else tiny.slogdet, dense(a), None, result, logs)
    elif n <= blocked.LARGEST_WHOLE:
        whole.run(whole.determinant, a, a, result, logs)
    else:
        for part in _parts(batch):
            work, _ = _side_by_side(a[part])
            signs = np.ones(len(work), dt.INT64)
            blocked.lu(name, work, signs, 0, n)
            part_logs = None if logs is None else logs.reshape(batch)[part]
            strips.determinant(work, signs, result[part], part_logs)
    return result


def identity(like: np.ndarray) -> np.ndarray:
    """Identity matrices, as a window that slides over one row."""
    if describing():
        return like
    n, size = like.shape[1], like.itemsize
    row = np.zeros(2 * n + 1, like.dtype)
    row[n] = 1
    return np.ndarray(like.shape, like.dtype, row, n * size, (0, -size, size))


def _run_tiny(
    method: groups.Method, a: np.ndarray, b: np.ndarray | None, flag: bool = False
) -> np.ndarray:
    result = grid.empty((a if b is None else b).shape, a.dtype)
    failures = grid.empty(a.shape[:1], dt.real_dtype(a.dtype))
    if groups.run(method, dense(a), None if b is None else dense(b), result, failures, flag=flag):
        raise _first_of(failures)
    return result


def _run_whole(method: whole.Method, a: np.ndarray, b: np.ndarray, *flags: bool) -> np.ndarray:
    result, failures = grid.empty(b.shape, a.dtype), np.zeros(len(a), dt.INT64)
    if whole.run(method, a, b, result, failures, *flags):
        raise _first_of(failures)
    return result


def _first_of(failures: np.ndarray) -> Breakdown:
    """Each matrix has 0, or its first bad diagonal element, counting from 1."""
    matrix = int(np.argmax(failures != 0))
    return Breakdown(matrix, int(failures[matrix]) - 1)


def _parts(batch: int) -> list[slice]:
    """A product's rounding may depend on its batch, which must not then depend on the threads."""
    return [slice(first, first + _LARGE_RUN) for first in range(0, batch, _LARGE_RUN)]


def _in_parts(method: Callable[..., np.ndarray], *operands: np.ndarray) -> np.ndarray:
    """The method's result, which has the shape of its last operand."""
    parts = _parts(len(operands[0]))
    if len(parts) == 1:
        return method(*operands)
    result = grid.empty(operands[-1].shape, operands[-1].dtype)
    for part in parts:
        try:
            copy_into(result[part], method(*(x[part] for x in operands)))
        except Breakdown as failure:
            failure.matrix += part.start
            raise
    return result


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


def _require(sound: np.ndarray) -> None:
    if np.count_nonzero(sound) < sound.size:
        raise Breakdown(*divmod(int(np.argmax(sound == 0)), sound.shape[1]))
