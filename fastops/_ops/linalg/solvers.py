"""Linear systems, inverses, determinants and Cholesky factors, over batches of matrices."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.gemm.product import product
from fastops._kernels.solvers.batches import Attempt, dense, identity
from fastops._kernels.solvers.blocked import adjoint
from fastops._ops.define import Ref, operator
from fastops._ops.linalg import factoring
from fastops._ops.linalg.factoring import flat
from fastops._ops.pointwise.arithmetic import add
from fastops._ops.pointwise.casting import in_dtype
from fastops._ops.pointwise.exponential import log
from fastops._ops.results import CholeskyAndInfo, InverseAndInfo, ResultAndInfo, SignAndLogabsdet
from fastops._ops.samples import Call, Data, call
from fastops._ops.settings import check_flags
from fastops._ops.shape.reshaping import reshaped
from fastops._plan import operands
from fastops._plan.dims import many_dims
from fastops._plan.refs import new
from fastops._plan.strides import Shape

_DTYPES = frozenset({dt.FLOAT32, dt.FLOAT64, dt.COMPLEX64, dt.COMPLEX128})


def each_size(d: Data) -> list[Call]:
    """The samples of an op that takes square matrices alone."""
    return [call(a) for a in d.systems()]


def systems(d: Data) -> list[tuple[np.ndarray, np.ndarray]]:
    return [(a, d(*a.shape[:-1], count)) for a in d.systems() for count in (a.shape[-1], 1)]


def _solution_shape(name: str, a: Shape, b: Shape, left: bool) -> Shape:
    """The shape of X in AX = B, or in XA = B."""
    if len(b) < 2:
        raise ValueError(f"{name}: the right-hand side needs at least 2 dims, got shape {b}")
    if a[-1] != b[-2 if left else -1]:
        raise ValueError(f"{name}: shapes {a} and {b} do not fit {'AX' if left else 'XA'} = B")
    return (*operands.broadcast(name, [a[:-2], b[:-2]]), *b[-2:])


def square(name: str, a: Ref) -> Ref:
    dtype = dt.canonical(name, a.dtype)
    if dtype not in _DTYPES:
        raise TypeError(f"{name}: expected float32, float64, complex64 or complex128, got {dtype}")
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError(f"{name}: expected square matrices, got shape {a.shape}")
    return in_dtype(name, a, dtype)


def right_hand_side(name: str, b: Ref, dtype: DType) -> Ref:
    if dt.canonical(name, b.dtype) != dtype:
        raise TypeError(f"{name}: the matrix is {dtype}, but the right-hand side is {b.dtype}")
    return in_dtype(name, b, dtype)


def solve_system(
    name: str, method: Callable[..., Ref], a: Ref, b: Ref, left: bool, *flags: bool
) -> Ref:
    """Right-hand sides that share a matrix become more columns, so that it is factored once."""
    shape = _solution_shape(name, a.shape, b.shape, left)
    if b.shape != shape:
        b = np.broadcast_to(b, shape)  # type: ignore[assignment]
    if not left:
        a, b = a.swapaxes(-1, -2), b.swapaxes(-1, -2)
    if a.shape[:-2] == shape[:-2]:
        x = method(name, a, flat(b), *flags).reshape(b.shape)
    else:
        extents = (1,) * (b.ndim - a.ndim) + a.shape[:-2]
        own = [axis for axis, extent in enumerate(extents) if extent != 1]
        shared = [axis for axis, extent in enumerate(extents) if extent == 1]
        order = [*own, b.ndim - 2, *shared, b.ndim - 1]
        moved = dense(b.transpose(order))
        columns = math.prod(moved.shape[len(own) + 1 :])
        wide = moved.reshape(math.prod(extents), a.shape[-1], columns)
        x = method(name, a, wide, *flags)
        x = x.reshape(moved.shape).transpose(np.argsort(order).tolist())
    return dense(x if left else x.swapaxes(-1, -2))


def are_vectors(a: Ref, b: Ref) -> bool:
    """Whether torch takes this right-hand side for vectors, and not for matrices."""
    return b.ndim == 1 or b.shape == a.shape[:-1]


def solved(name: str, a: Ref, b: Ref, left: bool = True, strict: bool = True) -> Attempt:
    check_flags(name, left=left)
    a = square(name, a)
    b = right_hand_side(name, b, a.dtype)
    if (vectors := are_vectors(a, b)) and not left:
        raise ValueError(f"{name}: left=False needs matrices, but B of shape {b.shape} is vectors")
    failures: list[Ref] = []

    def method(name: str, a: Ref, b: Ref) -> Ref:
        x, marks = factoring.solve(name, a, b, strict)
        failures.append(marks)
        return x

    x = solve_system(name, method, a, b[..., None] if vectors else b, left)
    return x[..., 0] if vectors else x, failures[0]


@operator(
    name="linalg.solve", aten="linalg_solve", samples=lambda d: [call(*x) for x in systems(d)]
)
def solve(A: Ref, B: Ref, *, left: bool = True) -> Ref:
    """X in AX = B, or in XA = B if not `left`, by LU with partial pivoting.

    B is taken for vectors if it has one dim, or A's shape without the last dim.

    >>> fo.linalg.solve([[2.0, 0.0], [1.0, 1.0]], [4.0, 5.0])
    array([2., 3.])
    """
    return solved("linalg.solve", A, B, left)[0]


@operator(
    name="linalg.solve_ex",
    aten="linalg_solve_ex linalg_solve_ex.out",
    samples=lambda d: [call(*x) for x in systems(d)],
)
def solve_ex(
    A: Ref, B: Ref, *, left: bool = True, check_errors: bool = False
) -> ResultAndInfo[Ref]:
    """`linalg.solve`, with `info` in place of an error: 0, or the first zero pivot, from 1."""
    name = "linalg.solve_ex"
    check_flags(name, check_errors=check_errors)
    x, failures = solved(name, A, B, left, check_errors)
    return ResultAndInfo(x, factoring.info(failures, A))


@operator(
    name="linalg.tensorsolve",
    aten="linalg_tensorsolve linalg_tensorsolve.out",
    samples=lambda d: [call(a := d.matrices(d.n)[0], d(len(a)))],
)
def tensorsolve(input: Ref, other: Ref, dims: Sequence[int] | None = None) -> Ref:
    """X in `tensordot(input, X, X.ndim) = other`, after any `dims` of `input` move to its end."""
    name = "linalg.tensorsolve"
    if dims is not None and not isinstance(dims, list | tuple):
        raise TypeError(f"{name}: dims must be a tuple of ints, got {dims!r}")
    if dims and many_dims(name, dims, input.ndim):
        input = np.moveaxis(input, dims, range(-len(dims), 0))  # type: ignore[type-var]
    shape, n = input.shape[other.ndim :], other.size
    if math.prod(shape) != n or input.size != n * n:
        raise ValueError(f"{name}: shapes {input.shape} and {other.shape} make no square system")
    return solved(name, reshaped(input, (n, n)), reshaped(other, (n,)))[0].reshape(shape)


@operator(
    name="linalg.solve_triangular",
    aten="linalg_solve_triangular",
    samples=lambda d: [call(*x, upper=upper) for x in systems(d) for upper in (False, True)],
)
def solve_triangular(
    A: Ref,
    B: Ref,
    *,
    upper: bool,
    left: bool = True,
    unitriangular: bool = False,
) -> Ref:
    """X in AX = B, or in XA = B if not `left`, for the upper or lower triangle of A.

    `unitriangular` takes the diagonal for ones. B is converted to A's dtype.
    """
    name = "linalg.solve_triangular"
    check_flags(name, upper=upper, left=left, unitriangular=unitriangular)
    a = square(name, A)
    if not dt.castable(dt.canonical(name, B.dtype), a.dtype):
        raise TypeError(f"{name}: the matrix is {a.dtype}, but the right-hand side is {B.dtype}")
    b, flags = in_dtype(name, B, a.dtype), (upper == left, unitriangular)
    return solve_system(name, factoring.solve_triangular, a, b, left, *flags)


def invert(name: str, value: Ref) -> Ref:
    """The inverses, with errors in the name of the op that needs them."""
    a = square(name, value)
    return dense(factoring.solve(name, a, None)[0]).reshape(a.shape)


@operator(name="linalg.inv", aten="linalg_inv", samples=each_size)
def inv(A: Ref) -> Ref:
    """The inverse of each matrix, by LU with partial pivoting."""
    return invert("linalg.inv", A)


@operator(aten="inverse inverse.out", samples=each_size)
def inverse(input: Ref) -> Ref:
    """`linalg.inv`."""
    return invert("inverse", input)


@operator(name="linalg.inv_ex", aten="linalg_inv_ex linalg_inv_ex.inverse", samples=each_size)
def inv_ex(A: Ref, *, check_errors: bool = False) -> InverseAndInfo[Ref]:
    """`linalg.inv`, with `info` in place of an error: 0, or the first zero pivot, from 1."""
    name = "linalg.inv_ex"
    check_flags(name, check_errors=check_errors)
    x, failures = factoring.solve(name, square(name, A), None, check_errors)
    return InverseAndInfo(dense(x).reshape(A.shape), factoring.info(failures, A))


@operator(
    name="linalg.tensorinv",
    aten="linalg_tensorinv",
    samples=lambda d: [call(d.matrices()[0], ind=1)],
)
def tensorinv(A: Ref, ind: int = 2) -> Ref:
    """The inverse under `tensordot` over `ind` dims, of shape `A.shape[ind:] + A.shape[:ind]`."""
    name = "linalg.tensorinv"
    ind = operands.as_int(name, "ind", ind)
    if ind <= 0:
        raise ValueError(f"{name}: ind must be positive, got {ind}")
    rows, cols = A.shape[:ind], A.shape[ind:]
    if ind > A.ndim or (n := math.prod(rows)) != math.prod(cols):
        raise ValueError(f"{name}: ind={ind} does not split shape {A.shape} into equal sizes")
    return invert(name, reshaped(A, (n, n))).reshape(cols + rows)


def _det(name: str, a: Ref) -> Ref:
    values, _ = factoring.determinant(name, square(name, a), with_logs=False)
    return values.reshape(a.shape[:-2])


def _slogdet(name: str, a: Ref) -> SignAndLogabsdet[Ref]:
    signs, logs = factoring.determinant(name, square(name, a), with_logs=True)
    assert logs is not None
    return SignAndLogabsdet(signs.reshape(a.shape[:-2]), logs.reshape(a.shape[:-2]))


@operator(name="linalg.det", aten="linalg_det", samples=each_size)
def det(A: Ref) -> Ref:
    """The determinant of each matrix. The product of the pivots does not overflow on the way."""
    return _det("linalg.det", A)


@operator(name="det", aten="det", samples=each_size)
def top_level_det(input: Ref) -> Ref:
    """`linalg.det`."""
    return _det("det", input)


@operator(name="linalg.slogdet", samples=each_size)
def slogdet(A: Ref) -> SignAndLogabsdet[Ref]:
    """Each determinant's sign and the logarithm of its size: 0 and -inf for a singular matrix."""
    return _slogdet("linalg.slogdet", A)


@operator(name="slogdet", aten="slogdet slogdet.out", samples=each_size)
def top_level_slogdet(input: Ref) -> SignAndLogabsdet[Ref]:
    """`linalg.slogdet`."""
    return _slogdet("slogdet", input)


@operator(aten="logdet", samples=each_size)
def logdet(input: Ref) -> Ref:
    """The logarithm of each determinant: -inf if that is 0, and NaN if it is real and negative."""
    signs, logs = _slogdet("logdet", input)
    return add(log(signs), logs)


@operator(name="linalg.cholesky", samples=each_size)
def cholesky(A: Ref, *, upper: bool = False) -> Ref:
    """The lower triangle L with A = L @ L.mH, or L.mH if `upper`. Only that half of A counts."""
    name = "linalg.cholesky"
    check_flags(name, upper=upper)
    return dense(factoring.cholesky(name, square(name, A), upper)[0]).reshape(A.shape)


@operator(
    name="linalg.cholesky_ex", aten="linalg_cholesky_ex linalg_cholesky_ex.L", samples=each_size
)
def cholesky_ex(
    input: Ref, *, upper: bool = False, check_errors: bool = False
) -> CholeskyAndInfo[Ref]:
    """`linalg.cholesky`, with `info` in place of an error: 0, or the first bad minor's order."""
    name = "linalg.cholesky_ex"
    check_flags(name, upper=upper, check_errors=check_errors)
    factor, failures = factoring.cholesky(name, square(name, input), upper, check_errors)
    return CholeskyAndInfo(dense(factor).reshape(input.shape), factoring.info(failures, input))


def _solve_with_factor(name: str, factor: Ref, b: Ref, upper: bool) -> Ref:
    first, second = (adjoint(factor), factor) if upper else (factor, adjoint(factor))
    halfway = factoring.solve_triangular(name, first, b, upper=False)
    return factoring.solve_triangular(name, second, halfway, upper=True)


@operator(aten="cholesky_solve", samples=lambda d: [call(b, np.tril(a)) for a, b in systems(d)])
def cholesky_solve(input: Ref, input2: Ref, upper: bool = False) -> Ref:
    """X in AX = `input`, where `input2` is the Cholesky factor of A."""
    name = "cholesky_solve"
    check_flags(name, upper=upper)
    factor = square(name, input2)
    b = right_hand_side(name, input, factor.dtype)
    return solve_system(name, _solve_with_factor, factor, b, True, upper)


@operator(aten="cholesky_inverse", samples=lambda d: [call(np.tril(a)) for a in d.systems()])
def cholesky_inverse(input: Ref, upper: bool = False) -> Ref:
    """The inverse of the matrix whose Cholesky factor is `input`."""
    name = "cholesky_inverse"
    check_flags(name, upper=upper)
    factor = square(name, input)
    shape = math.prod(factor.shape[:-2]), *factor.shape[-2:]
    result = new(shape, factor.dtype)
    half = factoring.solve_triangular(name, factor, identity(result), upper)
    first, second = (half, adjoint(half)) if upper else (adjoint(half), half)
    product(name, first, second, result)
    return result.reshape(factor.shape)
