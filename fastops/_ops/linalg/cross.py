"""Cross products."""

import functools
from typing import Any

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.promotion import Promote
from fastops._kernels.common.delivery import deliver
from fastops._kernels.geometry import triples
from fastops._kernels.map.pointwise import Pointwise
from fastops._ops.define import ArrayLike, Out, Tensor, operator
from fastops._plan import dims, grid, operands
from fastops._plan.describing import describing, placeholder

Shape = tuple[int, ...]

_minor = Pointwise("cross", triples.minor, Promote(dt.NUMERIC))


@functools.lru_cache(maxsize=256)
def _describe(
    name: str, dtypes: tuple[DType, DType], a: Shape, b: Shape, dim: int
) -> tuple[Shape, DType, int]:
    """The result's shape and dtype, and the axis of the vectors."""
    dtype, other = (dt.canonical(name, each) for each in dtypes)
    if dtype != other:
        raise TypeError(f"{name}: expected arrays of one dtype, got {dtype} and {other}")
    if dtype not in dt.NUMERIC:
        raise TypeError(f"{name}: not defined for {dtype}")
    if len(a) != len(b):
        raise ValueError(f"{name}: shapes {a} and {b} must have the same number of dimensions")
    axis = dims.one_dim(name, dim, len(a))
    if not a or a[axis] != 3 or b[axis] != 3:
        raise ValueError(f"{name}: dim {dim} must have length 3, got shapes {a} and {b}")
    return operands.broadcast(name, [a, b]), dtype, axis


def _write(a: ndarray, b: ndarray, axis: int, result: ndarray, dtype: DType) -> None:
    size = result.size
    dense = a.flags.c_contiguous and b.flags.c_contiguous and result.flags.c_contiguous
    native = a.dtype == b.dtype == result.dtype == dtype
    whole_or_single = a.size in (3, size) and b.size in (3, size)
    if dense and native and whole_or_single and result.strides[axis] == result.itemsize:
        triples.cross_products(dtype, size // 3, (a.size < size, b.size < size)).run(a, b, result)
        return
    x, y, z = (
        [each[(slice(None),) * axis + (k, ...)] for k in range(3)] for each in (a, b, result)
    )
    for component, (i, j) in zip(z, triples.CYCLE, strict=True):
        _minor.run(x[i], y[j], x[j], y[i], out=component)


def _cross(name: str, input: Any, other: Any, dim: Any, out: Out) -> Tensor:
    a, b = operands.as_tensor(name, input), operands.as_tensor(name, other)
    dim = operands.as_int(name, "dim", dim)
    shape, dtype, axis = _describe(name, (a.dtype, b.dtype), a.shape, b.shape, dim)
    if describing():
        return deliver(name, placeholder(shape, dtype), out, ())
    if out is not None:
        target = operands.as_out(name, out)
        operands.check_out(name, target, shape, dtype)
        if not (np.may_share_memory(a, target) or np.may_share_memory(b, target)):
            _write(a, b, axis, target, dtype)
            return out
    result = grid.empty(shape, dtype)
    _write(a, b, axis, result, dtype)
    return deliver(name, result, out, (input, other))


@operator(name="linalg.cross", aten="linalg_cross")
def linalg_cross(input: ArrayLike, other: ArrayLike, *, dim: int = -1, out: Out = None) -> Tensor:
    """The cross products of the 3-vectors along `dim`. The other dimensions broadcast."""
    return _cross("linalg.cross", input, other, dim, out)


@operator(aten="cross")
def cross(input: ArrayLike, other: ArrayLike, dim: int | None = None, *, out: Out = None) -> Tensor:
    """`linalg.cross`, but by default along the first dimension of `input` that has length 3."""
    if dim is None:
        shape = operands.as_tensor("cross", input).shape
        if 3 not in shape:
            raise ValueError(f"cross: no dimension of shape {shape} has length 3")
        dim = shape.index(3)
    return _cross("cross", input, other, dim, out)
