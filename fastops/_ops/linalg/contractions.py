"""Sums of products over shared axes, lowered to matrix products and reductions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.copy.strided import contiguous
from fastops._kernels.fold.reduction import Dtypes, Reduction
from fastops._kernels.gemm import contraction
from fastops._kernels.gemm.contraction import Arrangement, Labels, Opening, Pairing
from fastops._ops.define import Ref, operator
from fastops._ops.linalg import products
from fastops._ops.pointwise.arithmetic import mul
from fastops._ops.reduce import totals
from fastops._ops.samples import call
from fastops._ops.settings import dtype_of
from fastops._ops.shape.reshaping import reshaped
from fastops._plan import operands
from fastops._plan.dims import one_dim
from fastops._simd.folds.basic import Sum

_sum_of_products = Reduction(
    "einsum", Sum, lambda name, given, _: Dtypes(given, given[:1]), lambda a, b, settings: a * b
)


def _opened(x: Ref, opening: Opening, dtype: DType) -> Ref:
    x = x.restrided(opening.shape, [sum(x.strides[k] for k in axes) for axes in opening.axes])
    if opening.summed:
        return totals.sum(x, opening.summed, dtype=dtype)
    return x if x.dtype == dtype else contiguous(x, dtype)


def _arranged(x: Ref, arrangement: Arrangement) -> Ref:
    return reshaped(x.transpose(arrangement.order), arrangement.shape)


def _paired(arrays: list[Ref], pairing: Pairing) -> Ref:
    first, second = pairing.positions
    b, a = arrays.pop(second), arrays.pop(first)
    a, b = map(_arranged, (a, b), pairing.arrangements)
    if pairing.as_matrices:
        return products.matmul(a, b).reshape(pairing.shape)
    return _sum_of_products(a, pairing.summed, others=[b]) if pairing.summed else mul(a, b)


def contract(plan: contraction.Plan, inputs: Sequence[Ref], dtype: DType) -> Ref:
    """Carry out a plan. If it has nothing to compute, the result is a view."""
    roundings = len(plan.pairings) + sum(bool(opening.summed) for opening in plan.openings)
    working = dt.compute_dtype(dtype) if roundings > 1 else dtype
    arrays = [_opened(*each, working) for each in zip(inputs, plan.openings, strict=True)]
    for pairing in plan.pairings:
        arrays.append(_paired(arrays, pairing))
    return _arranged(arrays[0] if working == dtype else contiguous(arrays[0], dtype), plan.closing)


def product_dtype(name: str, dtypes: Sequence[DType]) -> DType:
    """A matrix product does not promote."""
    for other in dtypes[1:]:
        if other != dtypes[0]:
            raise TypeError(f"{name}: expected arrays of one dtype, got {dtypes[0]} and {other}")
    if dtypes[0] not in dt.NUMERIC:
        raise TypeError(f"{name}: not defined for {dtypes[0]}")
    return dtypes[0]


def _over_axes(name: str, a: Ref, b: Ref, left: Labels, right: Labels) -> Ref:
    dtype = product_dtype(name, [dtype_of(name, a), dtype_of(name, b)])
    partners = dict(zip(right, left, strict=True))
    terms = tuple(range(a.ndim)), tuple(partners.get(x, a.ndim + x) for x in range(b.ndim))
    output = tuple(label for term in terms for label in term if label not in left)
    return contract(contraction.plan(terms, (a.shape, b.shape), output), (a, b), dtype)


def _paired_axes(dims: Any, a: tuple[int, ...], b: tuple[int, ...]) -> tuple[Labels, Labels]:
    name = "tensordot"
    if isinstance(dims, np.ndarray | Ref):
        dims = dims.item() if dims.size == 1 else dims.tolist()
    if not isinstance(dims, list | tuple):
        count = operands.as_int(name, "dims", dims)
        if not 0 <= count <= min(len(a), len(b)):
            raise ValueError(f"{name}: cannot contract {count} dims of shapes {a} and {b}")
        dims = range(-count, 0), range(count)
    if len(dims) != 2 or not all(isinstance(x, list | tuple | range) for x in dims):
        raise TypeError(f"{name}: dims must be an integer or two lists of dims, got {dims!r}")
    if len(dims[0]) != len(dims[1]) or (dims[0] and not (a and b)):
        raise ValueError(f"{name}: dims {dims!r} do not pair axes of shapes {a} and {b}")
    left = tuple([one_dim(name, dim, len(a)) for dim in dims[0]])
    right = tuple([one_dim(name, dim, len(b)) for dim in dims[1]])
    if len(set(left)) < len(left) or len(set(right)) < len(right):
        raise ValueError(f"{name}: dims {dims!r} name an axis twice")
    for i, j in zip(left, right, strict=True):
        if a[i] != b[j] and 1 not in (a[i], b[j]):
            raise ValueError(f"{name}: dim {i} of shape {a} does not match dim {j} of shape {b}")
    return left, right


@operator(samples=lambda d: [call(a, b, 1) for a, b in d.products()])
def tensordot(
    a: Ref,
    b: Ref,
    dims: int | Sequence[Sequence[int]] | NDArray[np.integer] = 2,
    out: Ref | None = None,
) -> Ref:
    """The sum of products over the last `dims` axes of `a` and the first of `b`.

    `dims` may also be a list of axes for each array.
    """
    return _over_axes("tensordot", a, b, *_paired_axes(dims, a.shape, b.shape))


@operator(aten="inner", samples=lambda d: [call(d.x, d.y), call(d.flat, d.flat)])
def inner(input: Ref, other: Ref) -> Ref:
    """The sum of products over the last axis of both arrays. A 0-d array just multiplies."""
    if not (input.ndim and other.ndim):
        return mul(input, other)
    if input.shape[-1] != other.shape[-1]:
        raise ValueError(f"inner: the last dims of shapes {input.shape} and {other.shape} differ")
    if other.ndim > 2:
        return _over_axes("inner", input, other, (input.ndim - 1,), (other.ndim - 1,))
    product_dtype("inner", [dtype_of("inner", input), dtype_of("inner", other)])
    return products.matmul(input, other.T)
