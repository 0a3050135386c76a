"""The norms of vectors and of matrices."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.copy.strided import contiguous
from fastops._kernels.fold.reduction import Dtypes, Reduction
from fastops._ops.define import Dims, OpKind, Ref, operator
from fastops._ops.linalg.spectral import as_matrices, singular_values
from fastops._ops.samples import call, reductions
from fastops._ops.settings import as_double, check_flags, real_number
from fastops._plan import dims, operands
from fastops._simd.folds.norms import Norm, norm_of_order
from fastops._simd.lang.complex import Number

_MATRIX_ORDERS = ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf)


def _dtypes(name: str, given: tuple[DType, ...], dtype: DType | None) -> Dtypes:
    (source,) = given
    if source not in dt.INEXACT:
        raise TypeError(f"{name}: not defined for {source}")
    dtype = source if dtype is None else dtype
    if (dtype in dt.COMPLEX) != (source in dt.COMPLEX) or dt.promote(name, source, dtype) != dtype:
        raise TypeError(f"{name}: dtype must be {source} or a wider one of its kind, got {dtype}")
    return Dtypes((dtype,), (dt.real_dtype(dtype),))


@functools.cache
def _reduction(name: str, norm: Norm, needs_elements: bool) -> Reduction:
    return Reduction(name, norm.fold, _dtypes, norm.term, needs_elements)


def _vector_norm(
    name: str, x: Ref, p: Any, dim: Any, keepdim: bool = False, dtype: Any = None
) -> Ref:
    p = as_double(name, "ord", p)
    reduction = _reduction(name, norm_of_order(p), p < 0 or p == math.inf)
    return reduction(x, dim, keepdim, dtype, () if p == 2 else (p,))


@functools.cache
def _distance(norm: Norm, needs_elements: bool) -> Reduction:
    def rule(name: str, given: tuple[DType, ...], dtype: DType | None) -> Dtypes:
        assert dtype is not None
        _, results = _dtypes(name, (dtype,), None)
        return Dtypes((dt.compute_dtype(dtype),) * 2, results)

    def term(a: Number, b: Number, settings: Any) -> Number:
        return norm.term(a - b, settings)

    return Reduction("dist", norm.fold, rule, term, needs_elements)


def matrix_order(name: str, ord: Any) -> Any:
    order = ord if isinstance(ord, str) else real_number(name, "the order", ord)
    if order not in _MATRIX_ORDERS:
        raise ValueError(f"{name}: a matrix norm's order is one of {_MATRIX_ORDERS}, got {ord!r}")
    return order


def matrix_norms(name: str, matrices: Ref, order: Any, dtype: Any = None) -> Ref:
    """Over the last two axes. All but two orders take the extreme of some sizes."""
    if order == "fro":
        return _vector_norm(name, matrices, 2, (-2, -1), dtype=dtype)
    if order in ("nuc", 2, -2):
        if dtype is not None:
            given = dt.canonical(name, matrices.dtype)
            dtypes = _dtypes(name, (given,), dt.canonical(name, dtype))
            matrices = contiguous(matrices, dtypes.inputs[0])
        # An infinite element makes the largest value infinite and leaves the others unknown.
        # Zeros in their place keep the maximum and the sum infinite. The minimum must be NaN.
        unknown = math.nan if order == -2 else 0
        sizes = singular_values(name, as_matrices(name, matrices), unknown)
    else:
        sizes = _vector_norm(name, matrices, 1, -2 if abs(order) == 1 else -1, dtype=dtype)
    if order == "nuc" or (order > 0 and not sizes.shape[-1]):  # the largest of no sizes is zero
        return _vector_norm(name, sizes, 1, -1)
    return _vector_norm(name, sizes, math.copysign(math.inf, order), -1)


def _matrix_norm(name: str, x: Ref, ord: Any, dim: Any, keepdim: bool, dtype: Any = None) -> Ref:
    order = matrix_order(name, ord)
    if x.ndim < 2:
        raise ValueError(f"{name}: the {ord!r} norm is for matrices, got shape {x.shape}")
    dim = (-2, -1) if dim is None else dim
    if not isinstance(dim, list | tuple) or len(dim) != 2:
        raise ValueError(f"{name}: a matrix norm needs two dims, got {dim!r}")
    check_flags(name, keepdim=keepdim)
    axes = dims.many_dims(name, dim, x.ndim)
    batch = [axis for axis in range(x.ndim) if axis not in axes]
    result = matrix_norms(name, x.transpose([*batch, *dim]), order, dtype)
    kept = [1 if axis in axes else extent for axis, extent in enumerate(x.shape)]
    return result.reshape(kept) if keepdim else result


@operator(
    name="linalg.vector_norm",
    kind=OpKind.REDUCTION,
    samples=lambda d: [each for p in (2, 1, math.inf, 3) for each in reductions(d, p)],
    summary="norm",
)
def vector_norm(
    x: Ref,
    ord: float = 2,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike | None = None,
) -> Ref:
    """sum(abs(x)**ord) ** (1 / ord) over `dim`, or over everything, without early overflow.

    Order 0 counts the elements that are not zero; inf and -inf give the largest and smallest size.
    """
    return _vector_norm("linalg.vector_norm", x, ord, dim, keepdim, dtype)


@operator(
    name="linalg.norm",
    kind=OpKind.REDUCTION,
    samples=lambda d: [*reductions(d), call(d.x, 1), call(d.x, math.inf)],
    summary="norm",
)
def norm(
    input: Ref,
    ord: float | str | None = None,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike | None = None,
) -> Ref:
    """A vector norm over one dim, or a matrix norm over two. By default, the 2-norm of everything.

    A matrix has the orders "fro", "nuc", 2 and -2 (singular values), 1 and -1 (column sums), and
    inf and -inf (row sums).
    """
    name = "linalg.norm"
    if dim is not None:
        count = len(dim) if isinstance(dim, list | tuple) else 1
        if count not in (1, 2):
            raise ValueError(f"{name}: dim must name one or two axes, got {dim!r}")
    elif ord is not None and (count := input.ndim) not in (1, 2):
        raise ValueError(
            f"{name}: with an ord and no dim, the input must be 1-d or 2-d, not {count}-d"
        )
    if ord is None or (count == 1 and not isinstance(ord, str)):
        return _vector_norm(name, input, 2 if ord is None else ord, dim, keepdim, dtype)
    return _matrix_norm(name, input, ord, dim, keepdim, dtype)


@operator(kind=OpKind.REDUCTION, aten="nuclear_norm", samples=lambda d: [call(d.matrices()[0])])
def nuclear_norm(input: Ref, dim: Dims = None, keepdim: bool = False) -> Ref:
    """The sum of the singular values of the matrices in two dims, by default the last two."""
    if isinstance(dim, bool):  # torch also has the form (input, keepdim)
        return _matrix_norm("nuclear_norm", input, "nuc", None, dim)
    return _matrix_norm("nuclear_norm", input, "nuc", dim, keepdim)


@operator(
    name="linalg.matrix_norm",
    kind=OpKind.REDUCTION,
    aten="linalg_matrix_norm linalg_matrix_norm.out linalg_matrix_norm.str_ord "
    "linalg_matrix_norm.str_ord_out",
    samples=lambda d: [call(d.x), call(d.x, 1), call(d.x, math.inf), call(d.matrices(4))],
)
def matrix_norm(
    input: Ref,
    ord: float | str = "fro",
    dim: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: DTypeLike | None = None,
) -> Ref:
    """The norm of the matrices in two dims, with the orders of `linalg.norm`."""
    return _matrix_norm("linalg.matrix_norm", input, ord, dim, keepdim, dtype)


@operator(
    name="norm",
    kind=OpKind.REDUCTION,
    aten="norm.Scalar norm.ScalarOpt_dim norm.out norm.ScalarOpt_dtype norm.ScalarOpt_dim_dtype "
    "norm.dtype_out",
    samples=lambda d: [*reductions(d), call(d.x, 1), call(d.x, math.inf)],
    summary="norm",
)
def top_level_norm(
    input: Ref,
    p: float | str | None = "fro",
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike | None = None,
) -> Ref:
    """`linalg.vector_norm`, over any number of dims. "fro" is 2, and "nuc" is the matrix norm."""
    if not isinstance(p, str):
        return _vector_norm("norm", input, 2 if p is None else p, dim, keepdim, dtype)
    if p == "fro" and not (isinstance(dim, list | tuple) and len(dim) > 2):
        return _vector_norm("norm", input, 2, dim, keepdim, dtype)
    axes = tuple(range(input.ndim)) if dim is None else dim
    return _matrix_norm("norm", input, p, axes, keepdim, dtype)


@operator(aten="dist dist.out", samples=lambda d: [call(d.x, d.y, p) for p in (2, 1, math.inf, 3)])
def dist(input: Ref, other: Ref, p: float = 2) -> Ref:
    """The `p`-norm of all of `input - other`, in one pass."""
    p = as_double("dist", "p", p)
    dtype = dt.common_dtype("dist", [operands.kind_of("dist", x) for x in (input, other)])
    reduction = _distance(norm_of_order(p), p < 0 or p == math.inf)
    return reduction(input, None, False, dtype, () if p == 2 else (p,), [other])
