"""Solving and factoring batches of matrices, by the kernels that suit their size.

These are parts of metas. Operands are checked (batch, rows, columns) arrays of one native dtype,
with any strides. A result is new memory, but may be a view with gaps.

The kernels mark each matrix that breaks down, and the rare one whose scales would spoil its
factors. Unless it is None, `then(results, *operands)` deals with those at run time, and with
solutions that are not finite. It may be called when there are none.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._kernels.copy.strided import contiguous, copy_into
from fastops._kernels.solvers import blocked, groups, strips, tiny, whole
from fastops._kernels.solvers.blocked import fill
from fastops._kernels.solvers.formulas import NEEDS_SCALING
from fastops._plan.refs import Ref, new
from fastops._plan.steps import Host, host_step, on_host, step

_LARGE_RUN = 64  # matrices

# A result and a number for each matrix: 0, `NEEDS_SCALING`, or its first bad diagonal element,
# counting from 1.
Attempt: TypeAlias = tuple[Ref, Ref]
Determinants: TypeAlias = tuple[Ref, Ref | None]  # or signs, if there are logarithms
_Then: TypeAlias = Callable[..., None] | None


def dense(a: Ref) -> Ref:
    return contiguous(a, a.dtype)


def identity(like: Ref) -> Ref:
    """Identity matrices with any batch dims, as a window that slides over one row."""
    n, size = like.shape[-1], like.itemsize
    row = new([2 * n + 1], like.dtype)
    step(lambda row: copy_into(row, np.eye(1, len(row), n, row.dtype)[0]), row)
    return row.restrided(like.shape, [*[0] * (like.ndim - 2), -size, size], n * size)


def solve(name: str, a: Ref, b: Ref | None, then: _Then) -> Attempt:
    """inverse(a) @ b, or the inverse itself, for which `then` gets the identity as `b`."""
    sides = identity(a) if b is None else b
    _, n, k = sides.shape
    if not a.size:
        return _empty(sides)
    if max(n, k) <= groups.LARGEST:
        return _by_groups(tiny.invert if b is None else tiny.solve, then, a, sides, b is not None)
    if n <= blocked.LARGEST_WHOLE:
        return _whole(whole.solve, then, a, sides)

    def by_strips(work: Ref, failures: Ref, _: Ref, factors: Ref, x: Ref) -> None:
        signs = strips.fit_as_they_are(factors)
        blocked.lu(name, work, signs, 0, n)
        blocked.substitute(name, factors, x, upper=False, unit=True)
        blocked.substitute(name, factors, x, upper=True)
        on_host(_mark, failures, factors.diagonal(0, 1, 2), signs, raises=False)

    return _in_parts(by_strips, then, a, (a, sides))


def solve_triangular(name: str, a: Ref, b: Ref, upper: bool, unit: bool, then: _Then) -> Attempt:
    if not a.size:
        return _empty(b)
    if max(b.shape[1:]) <= groups.LARGEST:
        return _by_groups(tiny.solve_upper if upper else tiny.solve_lower, then, a, b, True, unit)
    if a.shape[1] <= blocked.LARGEST_WHOLE:
        return _whole(whole.solve_triangular, then, a, b, upper, unit)

    def by_strips(_: Ref, failures: Ref, a: Ref, x: Ref) -> None:
        blocked.substitute(name, a, x, upper, unit)
        if unit:
            return fill(failures, 0)
        are_fit = strips.fit_as_they_are(a, triangular=True)
        on_host(_mark, failures, a.diagonal(0, 1, 2), are_fit, raises=False)

    return _in_parts(by_strips, then, a, (b,))


def cholesky(name: str, a: Ref, upper: bool, then: _Then) -> Attempt:
    if not a.size:
        return _empty(a)
    if a.shape[1] <= groups.LARGEST:
        return _by_groups(tiny.cholesky_upper if upper else tiny.cholesky_lower, then, a, a)
    if a.shape[1] <= blocked.LARGEST_WHOLE:
        return _whole(whole.cholesky, then, a, a, upper)

    def by_strips(_: Ref, failures: Ref, a: Ref, factor: Ref) -> None:
        blocked.cholesky(name, factor)
        on_host(_mark_indefinite, failures, factor.diagonal(0, 1, 2).real, raises=False)

    if upper:
        return _in_parts(by_strips, then, a, (a,))
    # The lower factor is the transpose of the transpose's upper one, for complex ones too.
    factor, failures = _in_parts(by_strips, then, a, (a.mT,), order=(0, 2, 1))
    return factor.mT, failures


def lu(name: str, a: Ref) -> tuple[Ref, Ref, Ref]:
    """Of matrices of any shape, unscaled: the packed factors, int32 pivots from 1, and failures."""
    batch, rows, columns = a.shape
    count, factors = min(rows, columns), new(a.shape, a.dtype)
    if not a.size:
        return factors, new((batch, count), dt.INT32), new([0], dt.INT64)

    def by_groups(results: tuple[Ref, Ref, Ref], a: Ref) -> None:
        factors, pivots, failures = results
        arrays = groups.Arrays(a=dense(a), result=factors, second=pivots, numbers=failures)
        groups.launch(tiny.lu, arrays)

    def by_strips(results: tuple[Ref, Ref, Ref], a: Ref) -> None:
        factors, pivots, failures = results
        parts = [np.s_[:, :, :count], np.s_[:, :, count:]][: 1 + (columns > count)]
        work, copies = _side_by_side(*(a[part] for part in parts))
        fill(signs := new([batch], dt.INT64), 1)
        blocked.lu(name, work, signs, 0, count, pivots)
        for rest in copies[1:]:
            blocked.substitute(name, copies[0], rest, upper=False, unit=True)
        for part, copy in zip(parts, copies, strict=True):
            copy_into(factors[part], copy)
        on_host(_mark, failures, factors.diagonal(0, 1, 2), True, raises=False)

    if max(rows, columns) > groups.LARGEST:
        return step(by_strips, (factors, new((batch, count), dt.INT32), new([batch], dt.INT32)), a)
    pivots, failures = new((batch, count), a.dtype), new([batch], dt.real_dtype(a.dtype))
    step(by_groups, (factors, pivots, failures), a)
    return factors, contiguous(pivots.real, dt.INT32), failures


def determinant(name: str, a: Ref, with_logs: bool, then: _Then) -> Determinants:
    """A matrix that needs scaling has NaN for its logarithm, or else for its determinant."""
    logs = new(a.shape[:1], dt.real_dtype(a.dtype)) if with_logs else None
    return step(_determinant, (new(a.shape[:1], a.dtype), logs), name, a, then)


def first_zeros(rows: ndarray) -> ndarray:
    """The place of each row's first zero, counting from 1, or 0 if it has none."""
    if np.count_nonzero(rows) == rows.size:
        return np.zeros(len(rows), dt.INT64)
    return np.where(rows.all(1), 0, np.argmax(rows == 0, 1) + 1)


def _determinant(results: Determinants, name: str, a: Ref, then: _Then) -> None:
    (result, logs), (batch, n, _) = results, a.shape
    redo = Host(then, results, a, raises=False) if then else None
    if not n:
        fill(result, 1)
        if logs is not None:
            fill(logs, 0)
    elif n <= groups.LARGEST:
        arrays = groups.Arrays(a=dense(a), result=result, numbers=logs)
        groups.launch(tiny.det if logs is None else tiny.slogdet, arrays, redo)
    elif n <= blocked.LARGEST_WHOLE:
        whole.launch(whole.determinant, whole.Arrays(a=a, b=a, result=result, logs=logs), redo)
    else:
        for part in _parts(batch):
            work, _ = _side_by_side(a[part])
            signs = strips.fit_as_they_are(work)
            blocked.lu(name, work, signs, 0, n)
            strips.determinant(work, signs, result[part], None if logs is None else logs[part])
        if then:
            on_host(then, results, a, raises=False)


def _empty(b: Ref) -> Attempt:
    return new(b.shape, b.dtype), new([0], dt.INT64)


def _by_groups(
    method: groups.Method, then: _Then, a: Ref, b: Ref, reads_b: bool = False, flag: bool = False
) -> Attempt:
    def plan(results: Attempt, a: Ref, b: Ref) -> None:
        (x, failures), sides = results, dense(b) if reads_b else None
        arrays = groups.Arrays(a=dense(a), b=sides, result=x, numbers=failures)
        groups.launch(method, arrays, Host(then, results, a, b) if then else None, flag)

    return step(plan, (new(b.shape, b.dtype), new(a.shape[:1], dt.real_dtype(a.dtype))), a, b)


def _whole(method: whole.Method, then: _Then, a: Ref, b: Ref, *flags: bool) -> Attempt:
    def plan(results: Attempt, a: Ref, b: Ref) -> None:
        x, failures = results
        arrays = whole.Arrays(a=a, b=b, result=x, failures=failures)
        whole.launch(method, arrays, Host(then, results, a, b) if then else None, *flags)

    return step(plan, (new(b.shape, b.dtype), new(a.shape[:1], dt.INT64)), a, b)


def _parts(batch: int) -> list[slice]:
    """A product's rounding may depend on its batch, which must not then depend on the threads."""
    return [slice(first, first + _LARGE_RUN) for first in range(0, batch, _LARGE_RUN)]


def _in_parts(
    method: Callable[..., None], then: _Then, a: Ref, inputs: Sequence[Ref], order: Any = None
) -> Attempt:
    """`method(work, failures, a, *copies)` turns the last input's copy into the result.

    If there are several parts, they are gathered in an array with its axes in this `order`.
    """

    def one_part(failures: Ref, a: Ref, inputs: Sequence[Ref]) -> Ref:
        work, copies = _side_by_side(*inputs)
        step(lambda written, *rest: method(*written, *rest), (work, failures), a, *copies)
        return copies[-1]

    def each_part(results: Attempt, a: Ref, inputs: Sequence[Ref]) -> None:
        x, failures = results
        for part in _parts(len(a)):
            copy_into(x[part], one_part(failures[part], a[part], [each[part] for each in inputs]))

    b, failures = inputs[-1], new(a.shape[:1], dt.INT64)
    if len(a) <= _LARGE_RUN:
        results = one_part(failures, a, inputs), failures
    else:
        results = step(each_part, (new(b.shape, b.dtype, order), failures), a, inputs)
    return host_step(then, results, a, b) if then else results


def _side_by_side(*operands: Ref) -> tuple[Ref, list[Ref]]:
    """A workspace, and the copies in it. Zeros pad each: stale subnormals would be slow."""
    (batch, rows, _), dtype = operands[0].shape, operands[0].dtype
    widths = [blocked.padded(x.shape[2], dtype) for x in operands]
    work, copies, start = blocked.workspace(batch, rows, sum(widths), dtype), [], 0
    for x, width in zip(operands, widths, strict=True):
        end = start + x.shape[2]
        copies.append(work[:, :, start:end])
        copy_into(copies[-1], x)
        start += width
        fill(work[:, :, end:start], 0)
    return work, copies


def _mark(failures: ndarray, diagonals: ndarray, are_fit: ndarray) -> None:
    failures[:] = np.where(are_fit, first_zeros(diagonals), NEEDS_SCALING)


def _mark_indefinite(failures: ndarray, diagonals: ndarray) -> None:
    failures[:] = first_zeros(diagonals > 0)
