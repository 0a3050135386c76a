"""NumPy's products, where ours are faster.

OpenBLAS's threads spin for a while after each call, and take the cores from our workers. So we also
take large real matrix products, which it would share among threads, although alone it is as fast.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._interop.routes.conditions import is_in_c_order
from fastops._interop.routes.screening import is_quiet_product
from fastops._interop.routes.table import SMALLEST, route
from fastops._interop.ufunc_calls import underflow_matters
from fastops._kernels.copy.strided import contiguous
from fastops._ops.define import Ref, planned
from fastops._ops.linalg import contractions, cross, products, vectors
from fastops._ops.samples import Call, Data, call

NUMBERS = dt.NUMERIC - {dt.bfloat16}
_WITHOUT_BLAS = dt.INTEGER | {dt.FLOAT16}
_SMALLEST = 1 << 14  # elements. Declining would cost a smaller float product too much.
_LEAST_WITHOUT_BLAS = 1 << 15  # multiplications
# In a stack, whose matrices NumPy takes one by one: how many, and the multiplications for each.
_MANY_MATRICES, _SMALL_REAL, _SMALL_COMPLEX = 16, 32**3, 8**3
# Multiplications, from which a new plan costs no more than about one product.
_LARGE_PRODUCT = 1 << 22
_LONGEST_VECTOR = 4  # beyond which a call of BLAS for each is about as quick
_WHEN = "integers, float16 and large real matrices"


@functools.cache
def blas_is_openblas() -> bool:
    """We have not measured others, and some have matrix units that we cannot use."""
    built_with = np.show_config("dicts").get("Build Dependencies", {})
    return "openblas" in built_with.get("blas", {}).get("name", "")


def common_dtype(a: Any, b: Any) -> DType | None:
    """Of two plain arrays with dimensions, if it is one for us."""
    if not (type(a) is type(b) is ndarray and a.ndim and b.ndim and a.size and b.size):
        return None
    if a.dtype not in NUMBERS or b.dtype not in NUMBERS:
        return None
    return np.promote_types(a.dtype, b.dtype)


def converted(x: Ref, dtype: DType) -> Ref:
    return x if x.dtype == dtype else contiguous(x, dtype)


def checked(result: ndarray, *factors: ndarray) -> Any:
    """The result as NumPy gives it, or None if NumPy might warn."""
    if not is_quiet_product(result, factors):
        return None
    return result if result.ndim else result[()]


def _gains(a: ndarray, b: ndarray, dtype: DType, rows: int, depth: int, columns: int) -> bool:
    """Over one call of NumPy's `dot` on matrices."""
    if dtype in _WITHOUT_BLAS:
        return dtype == dt.FLOAT16 or rows * depth * columns >= _LEAST_WITHOUT_BLAS
    if dtype.kind == "c" or 1 in (rows, columns) or rows * depth * columns < _LARGE_PRODUCT:
        return False
    # For a matrix times its own transpose, BLAS does half of the work.
    is_symmetric = rows == columns and np.may_share_memory(a, b)
    return not is_symmetric and blas_is_openblas()


def _is_for_blas(a: Any, b: Any) -> bool:
    """A quick test for the usual call that we decline: a float product with a vector."""
    if not (type(a) is type(b) is ndarray and a.ndim + b.ndim <= 3):
        return False
    return a.dtype not in _WITHOUT_BLAS


def _is_rounded_quietly(dtype: DType) -> bool:
    return dtype.kind in "iu" or not underflow_matters()


def _has_stack_in_c_order(x: ndarray) -> bool:
    steps = [abs(step) for n, step in zip(x.shape[:-2], x.strides, strict=False) if n > 1 and step]
    return steps == sorted(steps, reverse=True)


@planned("matmul")
def _multiplied(a: Ref, b: Ref, dtype: DType) -> Ref:
    return products.matmul(converted(a, dtype), converted(b, dtype))


def _matrix_samples(d: Data) -> list[Call]:
    return [call(d.x, d.y), call(d.x, d.row), call(d.row, d.x)]


def _matmul_samples(d: Data) -> list[Call]:
    stacks = d.batched_products()[-1]
    return [*_matrix_samples(d), call(*stacks), call(d(9, 30, 9, 8), d(30, 8, 5))]


@route(
    np.matmul,
    is_quick_bare=True,
    smallest=_SMALLEST,
    samples=_matmul_samples,
    when="integers, float16, stacks of small matrices and large real matrices",
)
def _matmul(a: Any, b: Any, /) -> Any:
    if _is_for_blas(a, b) or (dtype := common_dtype(a, b)) is None:
        return None
    rows, depth = a.shape[-2] if a.ndim > 1 else 1, a.shape[-1]
    columns = b.shape[-1] if b.ndim > 1 else 1
    matrices = max(a.size // (rows * depth), b.size // (depth * columns))
    if matrices == 1:
        gains = _gains(a, b, dtype, rows, depth, columns)
    else:
        limit = _SMALL_COMPLEX if dtype.kind == "c" else _SMALL_REAL
        are_small = matrices >= _MANY_MATRICES and rows * depth * columns < limit
        gains = are_small or _gains(a, b, dtype, matrices * rows, depth, columns)
        if a.ndim > 3 or b.ndim > 3:  # NumPy keeps the order of the stack's axes
            gains = gains and _has_stack_in_c_order(a) and _has_stack_in_c_order(b)
    return checked(_multiplied(a, b, dtype), a, b) if gains and _is_rounded_quietly(dtype) else None


@planned("tensordot")
def _contracted(a: Ref, b: Ref, left: Sequence[int], right: Sequence[int], dtype: DType) -> Ref:
    result = contractions.tensordot(converted(a, dtype), converted(b, dtype), (left, right))
    return contiguous(result, dtype)


def _over_axes(a: ndarray, b: ndarray, left: Sequence[int], right: Sequence[int]) -> Any:
    if (dtype := common_dtype(a, b)) is None:
        return None
    if (lengths := [a.shape[x] for x in left]) != [b.shape[x] for x in right]:
        return None  # ours would broadcast
    depth = math.prod(lengths)
    if not (_gains(a, b, dtype, a.size // depth, depth, b.size // depth)):
        return None
    return (
        checked(_contracted(a, b, left, right, dtype), a, b) if _is_rounded_quietly(dtype) else None
    )


def _over_last_axes(a: Any, b: Any, axis_of_b: int) -> Any:
    if (dtype := common_dtype(a, b)) is None or a.shape[-1] != b.shape[axis_of_b]:
        return None
    depth = a.shape[-1]
    rows, columns = a.size // depth, b.size // depth
    # With more than two dimensions, NumPy makes a call for each element of the result.
    is_piecemeal = (a.ndim > 2 or b.ndim > 2) and rows * columns >= SMALLEST
    if (is_piecemeal or _gains(a, b, dtype, rows, depth, columns)) and _is_rounded_quietly(dtype):
        return checked(_contracted(a, b, (-1,), (axis_of_b,), dtype), a, b)
    return None


@route(
    np.dot,
    is_quick_bare=True,
    smallest=_SMALLEST,
    samples=lambda d: [*_matrix_samples(d), call(d(120, 20, 8), d(5, 8, 3))],
    when="integers, float16, over two dimensions, and large real matrices",
)
def _dot(a: Any, b: Any) -> Any:
    if _is_for_blas(a, b):
        return None
    return _over_last_axes(a, b, -2 if type(b) is ndarray and b.ndim > 1 else -1)


@route(np.inner, smallest=_SMALLEST, samples=lambda d: [call(d.x, d.y)], when=_WHEN)
def _inner(a: Any, b: Any, /) -> Any:
    return _over_last_axes(a, b, -1)


@route(
    np.tensordot,
    smallest=_SMALLEST,
    samples=lambda d: [call(d.x, d.y, 1), call(d(16, 200, 16), d(16, 16, 99), ([0, 2], [1, 0]))],
    when=_WHEN,
)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    if type(axes) is int:
        axes = [*range(-axes, 0)], [*range(axes)]
    if type(axes) not in (tuple, list):
        return None
    left, right = ((x,) if type(x) is int else x for x in axes)
    if not {type(left), type(right)} <= {tuple, list} or {*map(type, (*left, *right))} != {int}:
        return None
    result = _over_axes(a, b, left, right)
    return None if result is None else np.asarray(result)  # never a scalar


@route(
    np.vecdot,
    np.linalg.vecdot,
    smallest=1 << 16,
    samples=lambda d: [call(d.rows(3), d(d.size // 3, 3)), call(d(4), d.rows(4))],
    when=f"float32 or float64 vectors of up to {_LONGEST_VECTOR} elements, along the last axis",
)
def _vecdot(a: Any, b: Any, /, *, axis: Any = -1) -> Any:
    dtype = common_dtype(a, b)
    if dtype is None or dtype not in (dt.FLOAT32, dt.FLOAT64) or underflow_matters():
        return None
    if type(axis) is not int or not (axis == -1 or axis + 1 == a.ndim == b.ndim):
        return None
    if a.shape[-1] == b.shape[-1] <= _LONGEST_VECTOR and is_in_c_order(a) and is_in_c_order(b):
        return checked(vectors.vecdot(a, b), a, b)
    return None


@planned("cross")
def _crossed(a: Ref, b: Ref, dtype: DType) -> Ref:
    ndim = max(a.ndim, b.ndim)
    a, b = (converted(x, dtype)[(None,) * (ndim - x.ndim)] for x in (a, b))
    return cross.linalg_cross(a, b)


@route(
    np.cross,
    smallest=SMALLEST,
    samples=lambda d: [call(d.rows(3), d(d.size // 3, 3)), call(d(3), d.rows(3), axis=-1)],
    when="3-vectors along the last axis",
)
def _cross(a: Any, b: Any, *, axis: Any = -1) -> Any:
    dtype = common_dtype(a, b)
    if dtype is None or dtype == dt.FLOAT16 or type(axis) is not int:
        return None
    if (axis == -1 or axis + 1 == a.ndim == b.ndim) and _is_rounded_quietly(dtype):
        return checked(_crossed(a, b, dtype), a, b)
    return None
