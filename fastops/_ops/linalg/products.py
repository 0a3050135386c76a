"""Products of matrices and vectors. Both factors and the addend have one dtype, as in torch."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.common.delivery import deliver
from fastops._kernels.gemm.plans import Plan
from fastops._kernels.gemm.product import Strides, factors, native, plan_for
from fastops._ops.define import ArrayLike, Out, Tensor, operator
from fastops._ops.pointwise.casting import converter
from fastops._ops.settings import check_flags
from fastops._ops.shape.reshaping import reshaped
from fastops._plan import grid, operands
from fastops._plan.describing import describing, placeholder
from fastops._plan.strides import Layout, broadcast_strides, dense_strides, layout_of
from fastops._runtime import recycler, threads

Shape: TypeAlias = tuple[int, ...]


@dataclasses.dataclass(frozen=True, eq=False)
class _Form:
    """A case of `matmul`. With `ndims`, the factors have just so many, and nothing broadcasts."""

    name: str
    ndims: tuple[int, int] | None = None
    activation: str | None = None
    conjugate: bool = False
    dtypes: dt.DTypes = dt.NUMERIC

    def describe(self, *layouts: Layout) -> tuple[Shape, DType]:
        """Check the two factors and any addend. Gives the result's shape and dtype."""
        name, (a, b, *addends) = self.name, (layout[1] for layout in layouts)
        dtype, *others = (dt.canonical(name, layout[0]) for layout in layouts)
        for other in others:
            if other != dtype:
                raise TypeError(
                    f"{name}: the operands must have one dtype, got {dtype} and {other}"
                )
        if dtype not in self.dtypes:
            raise TypeError(f"{name}: {dtype} is not supported")
        if self.ndims and self.ndims != (len(a), len(b)):
            wanted = "a {}-d and a {}-d array".format(*self.ndims)
            raise ValueError(f"{name}: expected {wanted}, got shapes {a} and {b}")
        if not a or not b:
            raise ValueError(f"{name}: both factors need a dimension, got shapes {a} and {b}")
        if a[-1] != b[-min(len(b), 2)] or (self.ndims and a[:-2] != b[:-2]):
            raise ValueError(f"{name}: shapes {a} and {b} cannot be multiplied")
        batch = operands.broadcast(name, [a[:-2], b[:-2]])
        shape = operands.broadcast(name, [(*batch, *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))])
        for addend in addends:
            _require_broadcast(name, addend, shape)
        return shape, dtype


def _require_broadcast(name: str, addend: Shape, shape: Shape) -> None:
    pairs = zip(addend[::-1], shape[::-1], strict=False)
    if len(addend) > len(shape) or any(own not in (1, wanted) for own, wanted in pairs):
        raise ValueError(f"{name}: cannot add shape {addend} to a product of shape {shape}")


class _Call(NamedTuple):
    shape: Shape
    dtype: DType
    allocate: Callable[..., ndarray]
    plan: Plan | None  # None for an empty result
    ones: ndarray


@functools.lru_cache(maxsize=1024)
def _prepared(
    form: _Form,
    a: Layout,
    b: Layout,
    addend: Layout | None,
    adds: bool,
    out_strides: Strides | None,
    thread_count: int,
) -> _Call:
    shape, dtype = form.describe(a, b, *([addend] if addend else []))
    ones = factors(form.name, dtype, 1, 1)
    if 0 in shape:
        return _Call(shape, dtype, np.empty, None, ones)

    def as_matrices(values: Shape, filler: int, lacks_rows: bool, lacks_cols: bool) -> Shape:
        values = (*values, filler) if lacks_cols else values
        return (*values[:-1], filler, values[-1]) if lacks_rows else values

    no_rows, no_cols = len(a[1]) == 1, len(b[1]) == 1
    full = as_matrices(shape, 1, no_rows, no_cols)

    def strides(own: Shape, steps: Strides, lacks_rows: bool, lacks_cols: bool) -> Strides:
        steps = broadcast_strides((dtype, own, steps), len(full) - lacks_rows - lacks_cols)
        return as_matrices(steps, 0, lacks_rows, lacks_cols)

    all_strides = [
        strides(a[1], a[2], no_rows, False),
        strides(b[1], b[2], False, no_cols),
        strides(shape, out_strides or dense_strides(shape, dtype.itemsize), no_rows, no_cols),
        strides(addend[1], addend[2], no_rows, no_cols) if addend and adds else None,
    ]
    plan = plan_for(
        dtype, full, a[1][-1], all_strides, form.activation, thread_count, form.conjugate
    )
    is_large = math.prod(shape) * dtype.itemsize >= recycler.SMALLEST
    return _Call(shape, dtype, grid.empty if is_large else np.empty, plan, ones)


def _plain(name: str, value: Any) -> ndarray:
    if type(value) is ndarray and value.dtype.isnative:
        return value
    return native(operands.as_tensor(name, value))


def _factor(name: str, label: str, value: Any, dtype: DType) -> complex:
    number = operands.as_operand(name, value)
    if type(number) is ndarray:
        if number.ndim:
            raise TypeError(
                f"{name}: {label} must be a number, got an array of shape {number.shape}"
            )
        number = number.item()
    if dtype in dt.COMPLEX:
        return number
    if number.imag:
        raise TypeError(f"{name}: {label}={number} is complex, but the operands are {dtype}")
    return number.real


def _multiply(
    form: _Form, left: Any, right: Any, out: Any, added: Any = None, scaling: Any = None
) -> Tensor:
    """left @ right + added. With `scaling`, which is (alpha, beta), there must be an addend."""
    thread_count = threads.get_num_threads()
    if scaling and type(scaling[0]) is type(scaling[1]) is int and scaling == (1, 1):
        scaling = scaling if added is None else None

    name = form.name
    a, b = _plain(name, left), _plain(name, right)
    addend = None if added is None and scaling is None else _plain(name, added)
    layouts = (
        (a.dtype, a.shape, a.strides),
        (b.dtype, b.shape, b.strides),
        None if addend is None else (addend.dtype, addend.shape, addend.strides),
    )
    scales = None
    if scaling:
        dtype = _checked(form, *layouts)[1]
        alpha, beta = (
            _factor(name, "alpha", scaling[0], dtype),
            _factor(name, "beta", scaling[1], dtype),
        )
        scales, addend = factors(name, dtype, alpha, beta), addend if beta else None

    if describing():
        return deliver(name, placeholder(*_checked(form, *layouts)), out, ())
    result = strides = None
    if out is not None:
        shape, dtype = _checked(form, *layouts)
        (written,) = operands.as_outs(name, out, shape, [dtype])
        if written.dtype == dtype and _can_write_directly(written, a, b, addend):
            result, strides = written, written.strides
    shape, dtype, allocate, plan, ones = _prepared(
        form, *layouts, addend is not None, strides, thread_count
    )
    if result is None:
        result = allocate(shape, dtype)
    if plan:
        plan.run(a, b, result, addend, ones if scales is None else scales)
    if out is not None:
        return out if strides is not None else converter(name, None).run(result, out=out)
    if a is not left or b is not right or addend is not added:
        return operands.like_inputs(result, (left, right, added))
    return result


@functools.lru_cache(maxsize=1024)
def _checked(form: _Form, *layouts: Layout | None) -> tuple[Shape, DType]:
    return form.describe(*filter(None, layouts))


def _can_write_directly(out: ndarray, a: ndarray, b: ndarray, addend: ndarray | None) -> bool:
    if np.may_share_memory(out, a) or np.may_share_memory(out, b):
        return False
    if addend is None or addend is out or not np.may_share_memory(out, addend):
        return True
    return (out.ctypes.data, out.shape, out.strides) == (
        addend.ctypes.data,
        addend.shape,
        addend.strides,
    )


_MM, _BMM, _MV = _Form("mm", (2, 2)), _Form("bmm", (3, 3)), _Form("mv", (2, 1))
_DOT, _VDOT = _Form("dot", (1, 1)), _Form("vdot", (1, 1), conjugate=True)
_MATMUL, _LINEAR = _Form("matmul"), _Form("linear")
_ADDMM, _ADDMV = _Form("addmm", (2, 2)), _Form("addmv", (2, 1))
_BADDBMM = _Form("baddbmm", (3, 3))
_ADDBMM_BATCHES, _ADDBMM = _Form("addbmm", (3, 3)), _Form("addbmm", (2, 2))
_ADDMM_RELU = _Form("addmm_activation", (2, 2), "relu", dtypes=dt.REAL)
_ADDMM_GELU = _Form("addmm_activation", (2, 2), "gelu", dtypes=dt.FLOATING)


@operator(aten="mm mm.out")
def mm(input: ArrayLike, mat2: ArrayLike, *, out: Out = None) -> Tensor:
    """The product of two matrices."""
    return _multiply(_MM, input, mat2, out)


@operator(aten="bmm.out")
def bmm(input: ArrayLike, mat2: ArrayLike, *, out: Out = None) -> Tensor:
    """The products of two stacks of as many matrices."""
    return _multiply(_BMM, input, mat2, out)


@operator(aten="mv")
def mv(input: ArrayLike, vec: ArrayLike, *, out: Out = None) -> Tensor:
    """The product of a matrix and a vector."""
    return _multiply(_MV, input, vec, out)


@operator(aten="dot")
def dot(input: ArrayLike, tensor: ArrayLike, *, out: Out = None) -> Tensor:
    """The sum of the products of two vectors' elements."""
    return _multiply(_DOT, input, tensor, out)


@operator(aten="vdot")
def vdot(input: ArrayLike, other: ArrayLike, *, out: Out = None) -> Tensor:
    """`dot` with the complex conjugate of `input`."""
    return _multiply(_VDOT, input, other, out)


@operator(aliases=["linalg.matmul"], aten="linalg_matmul")
def matmul(input: ArrayLike, other: ArrayLike, *, out: Out = None) -> Tensor:
    """input @ other: matrix products over the last two dimensions, while the others broadcast.

    A vector counts as a row on the left and a column on the right, and that dimension is dropped.
    """
    return _multiply(_MATMUL, input, other, out)


@operator(aten="linear.out")
def linear(
    input: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None, *, out: Out = None
) -> Tensor:
    """input @ weight.T + bias."""
    matrix = weight if isinstance(weight, operands.ResultSubclass) else _plain("linear", weight)
    if not 1 <= matrix.ndim <= 2:
        raise ValueError(f"linear: weight must have 1 or 2 dimensions, got shape {matrix.shape}")
    return _multiply(_LINEAR, input, matrix.T, out, bias)


@operator(in_place=True, aten="addmm.out")
def addmm(
    input: ArrayLike,
    mat1: ArrayLike,
    mat2: ArrayLike,
    *,
    beta: complex = 1,
    alpha: complex = 1,
    out: Out = None,
) -> Tensor:
    """beta * input + alpha * (mat1 @ mat2). If `beta` is 0, NaNs in `input` do not count."""
    return _multiply(_ADDMM, mat1, mat2, out, input, (alpha, beta))


@operator(aten="_addmm_activation")
def addmm_activation(
    self: ArrayLike,
    mat1: ArrayLike,
    mat2: ArrayLike,
    *,
    beta: float = 1,
    alpha: float = 1,
    use_gelu: bool = False,
    out: Out = None,
) -> Tensor:
    """`relu`, or the exact `gelu`, of `addmm`, in one pass and with one rounding."""
    check_flags("addmm_activation", use_gelu=use_gelu)
    return _multiply(_ADDMM_GELU if use_gelu else _ADDMM_RELU, mat1, mat2, out, self, (alpha, beta))


@operator(in_place=True, aten="addmv")
def addmv(
    input: ArrayLike,
    mat: ArrayLike,
    vec: ArrayLike,
    *,
    beta: complex = 1,
    alpha: complex = 1,
    out: Out = None,
) -> Tensor:
    """beta * input + alpha * (mat @ vec). If `beta` is 0, NaNs in `input` do not count."""
    return _multiply(_ADDMV, mat, vec, out, input, (alpha, beta))


@operator(in_place=True, aten="baddbmm")
def baddbmm(
    input: ArrayLike,
    batch1: ArrayLike,
    batch2: ArrayLike,
    *,
    beta: complex = 1,
    alpha: complex = 1,
    out: Out = None,
) -> Tensor:
    """beta * input + alpha * bmm(batch1, batch2). If `beta` is 0, NaNs in `input` do not count."""
    return _multiply(_BADDBMM, batch1, batch2, out, input, (alpha, beta))


@operator(in_place=True, aten="addbmm")
def addbmm(
    input: ArrayLike,
    batch1: ArrayLike,
    batch2: ArrayLike,
    *,
    beta: complex = 1,
    alpha: complex = 1,
    out: Out = None,
) -> Tensor:
    """`baddbmm` with the batch's products summed into one matrix before `input` is added."""
    a, b = _plain("addbmm", batch1), _plain("addbmm", batch2)
    (count, rows, cols), _ = _checked(_ADDBMM_BATCHES, layout_of(a), layout_of(b))
    depth = count * a.shape[2]  # side by side, the batch is one long depth
    a, b = reshaped(a.swapaxes(0, 1), (rows, depth)), reshaped(b, (depth, cols))
    result = _multiply(_ADDBMM, a, b, out, input, (alpha, beta))
    return result if out is not None else operands.like_inputs(result, (batch1, batch2))
