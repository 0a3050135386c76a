"""The LU and LDL factorisations with their pivots, in LAPACK's forms, and solving with them."""

import functools
import math

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._kernels.copy.strided import contiguous
from fastops._kernels.solvers import batches, indefinite, whole
from fastops._kernels.solvers.blocked import conjugated, fill
from fastops._kernels.solvers.permutations import row_orders
from fastops._ops.define import Ref, operator
from fastops._ops.index.gathering import gather
from fastops._ops.linalg import factoring
from fastops._ops.linalg.factoring import flat
from fastops._ops.linalg.solvers import each_size, right_hand_side, solve_system, square, systems
from fastops._ops.linalg.spectral import as_matrices
from fastops._ops.pointwise.comparison import eq
from fastops._ops.results import PLU, LDAndPivots, LDPivotsAndInfo, LUAndPivots, LUPivotsAndInfo
from fastops._ops.samples import Call, Data, call
from fastops._ops.settings import check_flags
from fastops._ops.shape.ranges import arange
from fastops._ops.shape.reshaping import reshaped
from fastops._ops.shape.triangles import tril, triu
from fastops._plan.refs import new
from fastops._plan.steps import Host, host_step, step
from fastops._plan.strides import Shape

_ZERO_IN_D = "is singular: diagonal element {index} of D is zero"


def _factored_samples(d: Data) -> list[Call]:
    """Factors whose multipliers are small, pivots and right-hand sides."""

    def pivots_for(a: ndarray) -> ndarray:
        return d.rng.integers(np.arange(a.shape[-1]), a.shape[-1], a.shape[:-1], dt.INT32) + 1

    return [call((a / a.shape[-1]).astype(d.dtype), pivots_for(a), b) for a, b in systems(d)]


def _check_pivots(name: str, pivots: Ref, shape: Shape, takes: frozenset[dt.DType]) -> None:
    if (dtype := dt.canonical(name, pivots.dtype)) not in takes:
        raise TypeError(f"{name}: pivots must be int32, as the factorisation gives, got {dtype}")
    if pivots.shape != (wanted := (*shape[:-2], min(shape[-2:]))):
        raise ValueError(f"{name}: shape {shape} needs pivots of {wanted}, got {pivots.shape}")


def _lu(name: str, a: Ref, pivot: bool, strict: bool) -> LUPivotsAndInfo[Ref]:
    check_flags(name, pivot=pivot, check_errors=strict)
    if not pivot:
        raise ValueError(f"{name}: pivot=False is for CUDA only")
    a = as_matrices(name, a)
    *batch, rows, columns = a.shape
    factors, pivots, failures = batches.lu(name, flat(a))
    if strict:
        check = functools.partial(factoring.raise_first, name, factoring.SINGULAR, tuple(batch))
        host_step(check, failures)
    pivots = pivots.reshape(*batch, min(rows, columns))
    return LUPivotsAndInfo(factors.reshape(a.shape), pivots, factoring.info(failures, a))


@operator(name="linalg.lu_factor", aten="linalg_lu_factor linalg_lu_factor.out", samples=each_size)
def lu_factor(A: Ref, *, pivot: bool = True) -> LUAndPivots[Ref]:
    """U, with L below its diagonal, and the row that each was swapped with, counting from 1."""
    factors, pivots, _ = _lu("linalg.lu_factor", A, pivot, strict=True)
    return LUAndPivots(factors, pivots)


@operator(
    name="linalg.lu_factor_ex",
    aten="linalg_lu_factor_ex linalg_lu_factor_ex.out",
    samples=each_size,
)
def lu_factor_ex(A: Ref, *, pivot: bool = True, check_errors: bool = False) -> LUPivotsAndInfo[Ref]:
    """`linalg.lu_factor`, with `info` in place of an error: 0, or the first zero pivot, from 1."""
    return _lu("linalg.lu_factor_ex", A, pivot, check_errors)


def _permutation(name: str, factors: Ref, pivots: Ref) -> Ref:
    *batch, rows, _ = factors.shape
    places = row_orders(name, pivots, rows, inverse=True)
    return eq(places[..., None], arange(rows), out=new((*batch, rows, rows), factors.dtype))


def _triangles(factors: Ref) -> tuple[Ref, Ref]:
    count = min(factors.shape[-2:])
    lower = tril(factors[..., :count])
    fill(lower.diagonal(0, -2, -1), 1)
    return lower, triu(factors[..., :count, :])


@operator(name="linalg.lu", aten="linalg_lu linalg_lu.out", samples=each_size)
def lu(A: Ref, *, pivot: bool = True) -> PLU[Ref]:
    """A = P @ L @ U, with a permutation P and ones on L's diagonal. A may be singular."""
    name = "linalg.lu"
    factors, pivots, _ = _lu(name, A, pivot, strict=False)
    return PLU(_permutation(name, factors, pivots), *_triangles(factors))


@operator(
    aten="lu_unpack lu_unpack.out",
    samples=lambda d: [call(*args[:2]) for args, _ in _factored_samples(d)[::2]],
)
def lu_unpack(
    LU_data: Ref, LU_pivots: Ref, unpack_data: bool = True, unpack_pivots: bool = True
) -> PLU[Ref]:
    """The matrices of `linalg.lu` from the results of `linalg.lu_factor`, or empty arrays."""
    name = "lu_unpack"
    check_flags(name, unpack_data=unpack_data, unpack_pivots=unpack_pivots)
    factors = as_matrices(name, LU_data, takes=dt.ALL)
    p, lower, upper = (new([0], factors.dtype) for _ in range(3))
    if unpack_pivots:
        _check_pivots(name, LU_pivots, factors.shape, frozenset({dt.INT32}))
        p = _permutation(name, factors, LU_pivots)
    if unpack_data:
        lower, upper = _triangles(factors)
    return PLU(p, lower, upper)


@operator(
    name="linalg.lu_solve", aten="linalg_lu_solve linalg_lu_solve.out", samples=_factored_samples
)
def lu_solve(LU: Ref, pivots: Ref, B: Ref, *, left: bool = True, adjoint: bool = False) -> Ref:
    """X in AX = B, or in XA = B if not `left`, from `linalg.lu_factor(A)`.

    With `adjoint`, A's conjugate transpose takes its place.
    """
    name = "linalg.lu_solve"
    check_flags(name, left=left, adjoint=adjoint)
    factors = square(name, LU)
    _check_pivots(name, pivots, factors.shape, frozenset({dt.INT32}))
    transposed = left == adjoint  # the ones are then on the upper triangle, and the swaps are last
    orders = row_orders(name, pivots, factors.shape[-1], inverse=transposed)

    def permuted(x: Ref) -> Ref:
        return gather(x, 1, np.broadcast_to(orders.reshape(*x.shape[:2], 1), x.shape))

    def method(name: str, a: Ref, b: Ref) -> Ref:
        x = factoring.solve_triangular(
            name, a, b if transposed else permuted(b), False, not transposed
        )
        x = factoring.solve_triangular(name, a, x, True, transposed)
        return permuted(x) if transposed else x

    a = conjugated(factors).mT if adjoint else factors
    return solve_system(name, method, a, right_hand_side(name, B, factors.dtype), left)


def _ldl(name: str, input: Ref, hermitian: bool, strict: bool) -> LDPivotsAndInfo[Ref]:
    check_flags(name, hermitian=hermitian, check_errors=strict)
    a, (*batch, n, _) = flat(square(name, input)), input.shape
    check = functools.partial(factoring.raise_first, name, _ZERO_IN_D, tuple(batch))

    def plan(results: tuple[Ref, Ref, Ref], a: Ref) -> None:
        indefinite.factor(results, a, bool(hermitian), Host(check, results[2]) if strict else None)

    columns, failures = new(input.shape, a.dtype), new([len(a) if n else 0], dt.INT32)
    _, pivots, _ = step(plan, (columns, new((*batch, n), dt.INT32), failures), a)
    return LDPivotsAndInfo(columns.mT, pivots, factoring.info(failures, input))


@operator(
    name="linalg.ldl_factor", aten="linalg_ldl_factor linalg_ldl_factor.out", samples=each_size
)
def ldl_factor(input: Ref, *, hermitian: bool = False) -> LDAndPivots[Ref]:
    """L and D of symmetric or `hermitian` matrices, packed as by LAPACK's `sytrf`, and the pivots.

    Only the lower triangle counts. The matrices need not be definite.
    """
    factors, pivots, _ = _ldl("linalg.ldl_factor", input, hermitian, strict=True)
    return LDAndPivots(factors, pivots)


@operator(
    name="linalg.ldl_factor_ex",
    aten="linalg_ldl_factor_ex linalg_ldl_factor_ex.out",
    samples=each_size,
)
def ldl_factor_ex(
    input: Ref, *, hermitian: bool = False, check_errors: bool = False
) -> LDPivotsAndInfo[Ref]:
    """`linalg.ldl_factor`, with `info` in place of an error: 0, or the first zero in D, from 1."""
    return _ldl("linalg.ldl_factor_ex", input, hermitian, check_errors)


@operator(
    name="linalg.ldl_solve", aten="linalg_ldl_solve linalg_ldl_solve.out", samples=_factored_samples
)
def ldl_solve(LD: Ref, pivots: Ref, B: Ref, *, hermitian: bool = False) -> Ref:
    """X in AX = B, from `linalg.ldl_factor(A, hermitian=hermitian)`."""
    name = "linalg.ldl_solve"
    check_flags(name, hermitian=hermitian)
    factors = square(name, LD)
    _check_pivots(name, pivots, factors.shape, dt.INTEGER)
    listed = reshaped(pivots, (math.prod(pivots.shape[:-1]), pivots.shape[-1]))

    def refuse(failures: ndarray, pivots: ndarray) -> None:
        for matrix in np.flatnonzero(failures)[:1]:
            row = failures[matrix] - 1
            raise ValueError(
                f"{name}: no factors have the pivot {pivots[matrix, row]} in row {row}"
            )

    def plan(x: Ref, a: Ref, b: Ref, pivots: Ref) -> None:
        failures = new([len(a)], dt.INT64)
        arrays = whole.Arrays(a, b, x, failures, pivots=contiguous(pivots, dt.INT64))
        indefinite.solve(arrays, bool(hermitian), Host(refuse, failures, pivots))

    def method(name: str, a: Ref, b: Ref) -> Ref:
        return step(plan, new(b.shape, b.dtype), flat(a), b, listed)

    return solve_system(name, method, factors, right_hand_side(name, B, factors.dtype), True)
