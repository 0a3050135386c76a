"""Ranks, pseudoinverses and least squares, which all ignore singular values under a cutoff.

Most matrices have none that small, and QR can show it at a fraction of the SVD's cost: the largest
singular value is at most the Frobenius norm of R, and the smallest is at least one over that of
R's inverse. The matrices that this leaves in doubt are done again, by the SVD.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType, Kind
from fastops._core.promotion import Rule, Typing
from fastops._kernels.copy.strided import contiguous
from fastops._kernels.solvers import batches, groups, spectra
from fastops._kernels.solvers.blocked import adjoint, fill
from fastops._ops.define import OpKind, Parameter, Ref, Tensor, kernel, operator, planned
from fastops._ops.linalg import solvers
from fastops._ops.linalg.factoring import flat
from fastops._ops.linalg.norms import matrix_norms, vector_norm
from fastops._ops.linalg.products import matmul
from fastops._ops.linalg.qr import geqrf, ormqr, qr
from fastops._ops.linalg.spectral import as_matrices, singular_values
from fastops._ops.pointwise.arithmetic import mul, sub
from fastops._ops.reduce.totals import count_nonzero
from fastops._ops.results import LstsqResult
from fastops._ops.samples import Call, Data, call
from fastops._ops.settings import as_double, check_flags
from fastops._ops.shape.triangles import triu
from fastops._plan import operands
from fastops._plan.refs import as_ref, new
from fastops._plan.steps import host_step, step
from fastops._simd.lang.lanes import Lanes, at_least, where

_MARGIN = 8  # over the cutoff, for the roundings in QR and in R's inverse
_BY_SVD = "gelsd", "gelss"
_DRIVERS = "gels", "gelsy", *_BY_SVD


def _in_double(result: DType | None) -> Rule:
    """Without a dtype, the result has the first operand's."""

    def rule(name: str, kinds: Sequence[Kind]) -> Typing:
        return Typing(
            (dt.FLOAT64,) * len(kinds), kinds[0].dtype if result is None else result, dt.FLOAT64
        )

    return rule


@kernel("linalg.pinv", _in_double(dt.FLOAT64))
def _default_rtol(atol: Lanes, rounding: Parameter) -> Lanes:
    return where(atol > 0, 0, rounding)


@kernel("linalg.pinv", _in_double(None))
def _kept(value: Lanes, largest: Lanes, atol: Lanes, rtol: Lanes) -> Lanes:
    return where(abs(value) > at_least(atol, rtol * largest), value, 0)


@kernel("linalg.pinv", _in_double(None))
def _inverse_or_zero(value: Lanes) -> Lanes:
    return where(value == 0, 0, 1 / value)


@kernel("linalg.pinv", _in_double(dt.BOOL))
def _in_doubt(
    norm: Lanes, of_inverse: Lanes, failure: Lanes, atol: Lanes, rtol: Lanes, rounding: Parameter
) -> Lanes:
    cutoff = at_least(at_least(rtol, rounding) * norm, atol)
    return ~(cutoff * of_inverse < 1 / _MARGIN) | (failure != 0)


def _rounding(a: Ref) -> float:
    """The relative size of a singular value that may be nothing but rounding errors."""
    return float(np.finfo(a.dtype).eps) * max(a.shape[-2:])


class Problem(NamedTuple):
    """Matrices and their tolerances, which broadcast to their batch."""

    a: Any
    atol: Any
    rtol: Any


def problem(name: str, input: Ref, atol: Any, rtol: Any, hermitian: bool = False) -> Problem:
    def checked(label: str, value: Any) -> Ref:
        if not isinstance(value, Ref):
            return as_ref(np.array(as_double(name, label, value)))
        if (dtype := dt.canonical(name, value.dtype)) in dt.COMPLEX:
            raise TypeError(f"{name}: {label} must be real, got {dtype}")
        return value

    check_flags(name, hermitian=hermitian)
    a, atol = (
        as_matrices(name, input, square=bool(hermitian)),
        checked("atol", 0 if atol is None else atol),
    )
    rtol = _default_rtol.run(atol, _rounding(a)) if rtol is None else checked("rtol", rtol)
    batch = operands.broadcast(name, [a.shape[:-2], atol.shape, rtol.shape])
    return Problem(np.broadcast_to(a, (*batch, *a.shape[-2:])), atol, rtol)


class _QR(NamedTuple):
    """Of each matrix, or of its adjoint if it is wide."""

    q: Ref
    r: Ref
    inverse: Ref  # of R
    doubtful: Ref


def _factored(name: str, given: Problem, with_q: bool = True) -> _QR:
    q, r = qr(adjoint(given.a) if _is_wide(given.a) else given.a, "reduced" if with_q else "r")
    return _QR(q, r, *_inverse_and_doubt(name, given, r))


def _inverse_and_doubt(name: str, given: Problem, r: Ref) -> tuple[Ref, Ref]:
    (a, atol, rtol), stack = given, flat(r)
    inverse, failures = batches.solve_triangular(
        name, stack, batches.identity(stack), True, False, None
    )
    inverse, failures = inverse.reshape(r.shape), failures.reshape(a.shape[:-2])
    norms = (matrix_norms(name, x, "fro") for x in (r, inverse))
    return inverse, _in_doubt.run(*norms, failures, atol, rtol, _rounding(a))


def _is_wide(a: Ref) -> bool:
    return a.shape[-2] < a.shape[-1]


def _chosen(doubtful: ndarray, given: Problem) -> tuple[Any, Problem]:
    """An index of the matrices to do again, and those. An error must name a place in the batch."""
    a, atol, rtol = given
    which = ... if doubtful.all() or np.isnan(a[doubtful]).any() else doubtful
    matrices = np.broadcast_to(a, (*doubtful.shape, *a.shape[-2:]))[which]
    return which, Problem(
        matrices, *(np.broadcast_to(x, doubtful.shape)[which] for x in (atol, rtol))
    )


def _mended(
    result: Ref, name: str, exact: Callable[..., Any], doubtful: Ref, given: Problem
) -> Ref:
    def redo(result: ndarray, doubtful: ndarray, given: Problem) -> None:
        if doubtful.any():
            which, chosen = _chosen(doubtful, given)
            result[which] = exact(name, *chosen)

    return host_step(redo, result, doubtful, given)


def _above_cutoff(values: Ref, atol: Ref, rtol: Ref) -> Ref:
    """The values, with zeros for the others."""
    largest = vector_norm(values, np.inf, -1, True)
    return _kept.run(values, largest, atol[..., None], rtol[..., None])


def _inverse_factors(name: str, given: Problem, hermitian: bool = False) -> tuple[Ref, Ref, Ref]:
    """Two factors of the pseudoinverse, and the rank."""
    a, atol, rtol = given
    *batch, rows, columns = a.shape
    count = min(rows, columns)
    u, values = new((*batch, rows, count), a.dtype), new((*batch, count), dt.real_dtype(a.dtype))
    if hermitian:
        _, v = step(spectra.eigh, (values, u), name, a, False)
    else:
        results = u, values, new((*batch, count, columns), a.dtype)
        v = adjoint(step(spectra.svd, results, name, a, False)[2])
    kept = _above_cutoff(values, atol, rtol)
    return mul(v, _inverse_or_zero.run(kept)[..., None, :]), adjoint(u), count_nonzero(kept, -1)


@planned("linalg.matrix_rank")
def _exact_rank(name: str, a: Ref, atol: Ref, rtol: Ref, hermitian: bool = False) -> Ref:
    if hermitian:
        values = step(spectra.eigvalsh, new(a.shape[:-1], dt.real_dtype(a.dtype)), name, a, False)
    else:
        values = singular_values(name, a)
    return count_nonzero(_above_cutoff(values, atol, rtol), -1)


@planned("linalg.pinv")
def _exact_pinv(name: str, a: Ref, atol: Ref, rtol: Ref, hermitian: bool = False) -> Ref:
    left, right, _ = _inverse_factors(name, Problem(a, atol, rtol), hermitian)
    return matmul(left, right)


@planned("linalg.lstsq")
def _exact_solution(name: str, a: Ref, atol: Ref, rtol: Ref, b: Ref) -> tuple[Ref, Ref]:
    left, right, rank = _inverse_factors(name, Problem(a, atol, rtol))
    return matmul(left, matmul(right, b)), rank


def _full_rank(a: Ref) -> Ref:
    fill(rank := new(a.shape[:-2], dt.INT64), min(a.shape[-2:]))
    return rank


def _tolerance_samples(d: Data) -> list[Call]:
    return [*solvers.each_size(d), call(d(d.size // 16, 16)), call(d.matrices(), hermitian=True)]


@operator(
    name="linalg.matrix_rank",
    aten=" ".join(
        f"linalg_matrix_rank{x}"
        for x in ("", ".out", ".tol_tensor", ".atol_rtol_float", ".atol_rtol_tensor")
    ),
    samples=_tolerance_samples,
)
def matrix_rank(
    input: Ref,
    tol: Ref | float | None = None,
    hermitian: bool = False,
    *,
    atol: Ref | float | None = None,
    rtol: Ref | float | None = None,
) -> Ref:
    """How many singular values exceed both `atol` and `rtol` times the largest.

    Without a positive `atol`, `rtol` defaults to eps times the longer side. `tol` is `atol` with
    an `rtol` of 0. If the matrices are `hermitian`, only their lower triangles count.
    """
    name = "linalg.matrix_rank"
    if tol is not None:
        _refuse_both(name, "tol", atol, rtol)
        atol, rtol = tol, 0
    given = problem(name, input, atol, rtol, hermitian)
    if not given.a.size:
        return _full_rank(given.a)
    if hermitian:
        return _exact_rank(name, *given, True)
    doubtful = _factored(name, given, with_q=False).doubtful
    return _mended(_full_rank(given.a), name, _exact_rank, doubtful, given)


def _refuse_both(name: str, label: str, atol: Any, rtol: Any) -> None:
    if atol is not None or rtol is not None:
        raise TypeError(f"{name}: give either {label}, or atol and rtol")


def pinv_by_qr(name: str, given: Problem) -> tuple[Ref, Ref]:
    """With a mask of the matrices for which it may be wrong."""
    q, _, inverse, doubtful = _factored(name, given)
    factors = (q, adjoint(inverse)) if _is_wide(given.a) else (inverse, adjoint(q))
    return matmul(*factors), doubtful


def _pinv(name: str, input: Ref, atol: Any, rtol: Any, hermitian: bool = False) -> Ref:
    given = problem(name, input, atol, rtol, hermitian)
    if not given.a.size:
        return new(given.a.mT.shape, given.a.dtype)
    if hermitian:
        return _exact_pinv(name, *given, True)
    result, doubtful = pinv_by_qr(name, given)
    return _mended(result, name, _exact_pinv, doubtful, given)


@operator(
    name="linalg.pinv",
    aten=" ".join(
        f"linalg_pinv{x}"
        for x in ("", ".out", ".rcond_tensor", ".atol_rtol_float", ".atol_rtol_tensor")
    ),
    samples=_tolerance_samples,
)
def pinv(
    input: Ref,
    rcond: Ref | float | None = None,
    hermitian: bool = False,
    *,
    atol: Ref | float | None = None,
    rtol: Ref | float | None = None,
) -> Ref:
    """The pseudoinverse, from the singular values that `linalg.matrix_rank` counts.

    `rcond` is another name for `rtol`.
    """
    if rcond is not None:
        _refuse_both("linalg.pinv", "rcond", atol, rtol)
    return _pinv("linalg.pinv", input, atol, rtol if rcond is None else rcond, hermitian)


@operator(aten="pinverse", samples=solvers.each_size)
def pinverse(input: Ref, rcond: float = 1e-15) -> Ref:
    """`linalg.pinv`, with `rcond` for its `rtol`."""
    return _pinv("pinverse", input, None, as_double("pinverse", "rcond", rcond))


def _substituted(name: str, triangle: Ref, b: Ref, upper: bool) -> Ref:
    """Without errors, since a matrix that fails is in doubt."""
    return batches.solve_triangular(name, flat(triangle), b, upper, False, None)[0]


def _projected(a: Ref, b: Ref) -> tuple[Ref, Ref]:
    """R and Q^H b, for matrices that are not wide. Forming Q costs as much as factoring."""
    rows, columns = a.shape[-2:]
    if rows <= groups.LARGEST or a.shape[:-2] != b.shape[:-2] or b.shape[-1] > columns:
        q, r = qr(a)
        return r, matmul(adjoint(q), b)
    packed, taus = geqrf(a)
    return triu(packed[..., :columns, :]), ormqr(packed, taus, b, True, True)[..., :columns, :]


def _solution(name: str, given: Problem, b: Ref, needs_full_rank: bool) -> tuple[Ref, Ref]:
    """The shortest of the best, and the rank."""
    a, rank = given.a, _full_rank(given.a)
    batch = operands.broadcast(name, [a.shape[:-2], b.shape[:-2]])
    if not a.size:
        fill(zeros := new((*batch, a.shape[-1], b.shape[-1]), a.dtype), 0)
        return zeros, rank
    if _is_wide(a):
        q, r = qr(adjoint(a))
        x = matmul(q, solvers.solve_system(name, _substituted, adjoint(r), b, True, False))
    else:
        r, projected = _projected(a, b)
        x = solvers.solve_system(name, _substituted, r, projected, True, True)
    _, doubtful = _inverse_and_doubt(name, given, r)

    def redo(results: Sequence[ndarray], doubtful: ndarray, given: Problem, b: ndarray) -> None:
        if not doubtful.any():
            return
        (x, rank), a = results, np.broadcast_to(given.a, (*batch, *given.a.shape[-2:]))
        which, chosen = _chosen(np.broadcast_to(doubtful, batch), given._replace(a=a))
        sides = np.broadcast_to(b, (*batch, *b.shape[-2:]))[which]
        if chosen.a.size:
            places = np.broadcast_to(np.arange(rank.size).reshape(rank.shape), batch)[which]
            x[which], rank.flat[places] = _exact_solution(name, *chosen, sides)
        if needs_full_rank and (least := rank.min()) < min(a.shape[-2:]):
            raise np.linalg.LinAlgError(f"{name}: driver 'gels' needs full rank, got rank {least}")

    return host_step(redo, (x, rank), doubtful, given, b)


@planned("linalg.lstsq")
def _lstsq(input: Ref, b: Ref, rcond: Any, driver: str) -> LstsqResult[Ref]:
    name = "linalg.lstsq"
    a = as_matrices(name, input)
    b, real = solvers.right_hand_side(name, b, a.dtype), dt.real_dtype(a.dtype)
    vectors = solvers.are_vectors(a, b)
    sides = b[..., None] if vectors else b
    if a.ndim - b.ndim not in (0, 1) or sides.shape[-2] != a.shape[-2]:
        raise ValueError(f"{name}: shapes {a.shape} and {b.shape} do not fit AX = B")
    rtol = _rounding(a) if rcond is None else as_double(name, "rcond", rcond)
    rtol = 0 if driver == "gels" else float(np.finfo(real).eps) if rtol < 0 else rtol
    x, rank = _solution(name, problem(name, a, None, rtol), sides, driver == "gels")
    residuals = new([0], real)
    if a.shape[-2] > a.shape[-1] and driver != "gelsy":
        lengths = vector_norm(sub(matmul(a, x), sides), 2, -2)
        residuals = contiguous(mul(lengths, lengths), real)
    return LstsqResult(
        x[..., 0] if vectors else x,
        residuals,
        new([0], dt.INT64) if driver == "gels" else rank,
        singular_values(name, a) if driver in _BY_SVD else new([0], real),
    )


def _lstsq_samples(d: Data) -> list[Call]:
    tall = d(d.size // 32 + 32, 32)
    square = [call(*pair) for pair in solvers.systems(d)]
    return [call(tall, d(len(tall), 1)), call(tall.T, d(32, 1)), *square]


@operator(
    name="linalg.lstsq",
    kind=OpKind.DATA_DEPENDENT,
    aten="linalg_lstsq linalg_lstsq.out",
    samples=_lstsq_samples,
)
def lstsq(
    input: Tensor,
    b: Tensor,
    rcond: float | None = None,
    *,
    driver: Literal["gels", "gelsy", "gelsd", "gelss"] | None = None,
) -> LstsqResult[Tensor]:
    """The shortest X that minimises the norm of `input @ X - b`. `rcond` is `linalg.pinv`'s.

    `driver` says which other results are not empty. All but "gels" give the rank; "gelsd" and
    "gelss" give the singular values; all but "gelsy", the default, give the squared residuals if
    every matrix is tall and of full rank.
    """
    chosen = "gelsy" if driver is None else driver
    if not isinstance(chosen, str) or (method := chosen.lower()) not in _DRIVERS:
        raise ValueError(f"linalg.lstsq: driver must be one of {_DRIVERS}, got {driver!r}")
    result: LstsqResult[Tensor] = _lstsq(input, b, rcond, method)
    has_residuals = method in _BY_SVD and result.residuals.size
    if has_residuals and np.asarray(result.rank).min() < input.shape[-1]:
        return result._replace(residuals=np.empty(0, result.residuals.dtype))
    return result
