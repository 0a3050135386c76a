"""Products of matrices and vectors. Both factors and the addend have one dtype, as in torch."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._dispatch.out import copy_to_out
from fastops._kernels.common.epilogues import Activation, HasEpilogue, can_extend
from fastops._kernels.gemm.product import factors, multiply
from fastops._ops.define import ArrayLike, Out, Ref, Tensor, operator, planned
from fastops._ops.pointwise.casting import converter
from fastops._ops.samples import Call, Data, call
from fastops._ops.settings import check_flags
from fastops._ops.shape.reshaping import reshaped
from fastops._plan import operands
from fastops._plan.refs import new
from fastops._plan.steps import Into, Step, host_step, step
from fastops._plan.strides import Shape
from fastops._simd.lang.lanes import Lanes, at_least
from fastops._simd.math import erf


@dataclasses.dataclass(frozen=True, eq=False)
class _Form:
    """A case of `matmul`. With `ndims`, the factors have just so many, and nothing broadcasts."""

    name: str
    ndims: tuple[int, int] | None = None
    activation: Activation | None = None
    conjugate: bool = False
    dtypes: dt.DTypes = dt.NUMERIC
    sums_batch: bool = False

    def describe(self, *arrays: Ref) -> tuple[Shape, DType]:
        """Check the two factors and any addend. Gives the result's shape and dtype."""
        name, (a, b, *addends) = self.name, (x.shape for x in arrays)
        dtype, *others = (dt.canonical(name, x.dtype) for x in arrays)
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
        batch = () if self.sums_batch else operands.broadcast(name, [a[:-2], b[:-2]])
        shape = operands.broadcast(name, [(*batch, *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))])
        for addend in addends:
            _require_broadcast(name, addend, shape)
        return shape, dtype

    def __call__(
        self, a: Ref, b: Ref, *addends: Ref, scales: Ref | None = None, adds: bool = True
    ) -> Ref:
        """The meta of a @ b, plus any addend if it `adds`. `scales` are `factors` other than 1."""
        result = new(*self.describe(a, b, *addends))
        is_unsigned = result.dtype.kind == "u"  # only relu takes those, and it changes none
        plan = _Product(self, None if is_unsigned else self.activation)
        arguments = a, b, scales, addends[0] if addends and adds else None, None
        return step(plan, result, *arguments, into=Into.ANY_STRIDES, over=addends)

    @functools.cached_property
    def with_addend(self) -> Callable[..., Any]:
        @planned(self.name)
        def meta(input: Ref, a: Ref, b: Ref, scales: Ref | None, adds: bool) -> Ref:
            return self(a, b, input, scales=scales, adds=adds)

        return meta


@dataclasses.dataclass(frozen=True)
class _Product(HasEpilogue):
    """The plan of a product's step. Its `terms` are the addend and the residual, or Nones."""

    form: _Form
    activation: Activation | None

    def __call__(self, out: Ref, a: Ref, b: Ref, scales: Any, *terms: Any) -> None:
        form = self.form
        if form.sums_batch:  # side by side, the batch is one long depth
            (rows, cols), depth = out.shape, len(a) * a.shape[2]
            a, b = reshaped(a.swapaxes(0, 1), (rows, depth)), reshaped(b, (depth, cols))
        # A vector becomes a row on the left, and a column on the right.
        row, column = (None if x.ndim == 1 else slice(None) for x in (a, b))
        addend, residual = (
            None if x is None else np.broadcast_to(x, out.shape)[..., row, column] for x in terms
        )
        scales = factors(form.name, out.dtype, 1, 1) if scales is None else scales
        matrices = out[..., row, column], a[..., row, :], b[..., column], addend
        multiply(*matrices, scales, residual, self.activation, form.conjugate)

    def with_epilogue(
        self, step: Step, out: Ref, addend: Ref | None, activation: Activation | None
    ) -> Step | None:
        a, b, scales, own, residual = step.arguments
        if not can_extend(out, self.activation, residual, addend, activation):
            return None
        if addend is not None and own is None and scales is None:  # else beta would scale it
            own = addend
        elif addend is not None:
            residual = addend
        plan = _Product(self.form, self.activation or activation)
        return Step(plan, out, (a, b, scales, own, residual), step.into, ())


def _relu(x: Lanes) -> Lanes:
    return at_least(x, 0)


def _require_broadcast(name: str, addend: Shape, shape: Shape) -> None:
    pairs = zip(addend[::-1], shape[::-1], strict=False)
    if len(addend) > len(shape) or any(own not in (1, wanted) for own, wanted in pairs):
        raise ValueError(f"{name}: cannot add shape {addend} to a product of shape {shape}")


def _factor(name: str, label: str, value: Any, dtype: DType) -> Any:
    number = operands.as_operand(name, value)
    if isinstance(number, np.ndarray | Ref):
        if number.ndim:
            raise TypeError(
                f"{name}: {label} must be a number, got an array of shape {number.shape}"
            )
        number = number if isinstance(number, Ref) else number.item()
    if dtype in dt.COMPLEX or isinstance(number, Ref):
        return number
    if number.imag:
        raise TypeError(f"{name}: {label}={number} is complex, but the operands are {dtype}")
    return number.real


def _add_product(out: Any, form: _Form, input: Any, a: Any, b: Any, alpha: Any, beta: Any) -> Any:
    """beta * input + alpha * (a @ b). The factors go as an array, so one plan serves any values."""
    if type(alpha) is type(beta) is int and alpha == beta == 1:
        return form.with_addend(input, a, b, None, True, out=out)
    name = form.name
    dtype = dt.canonical(name, operands.as_tensor(name, a).dtype)
    alpha, beta = _factor(name, "alpha", alpha, dtype), _factor(name, "beta", beta, dtype)
    if type(alpha) is Ref or type(beta) is Ref:  # only its value can say whether `input` counts
        result = new(*form.describe(*(operands.as_tensor(name, x) for x in (a, b, input))))
        host_step(_add_product, result, form, input, a, b, alpha, beta)
        return result if out is None else copy_to_out(name, result, out)
    return form.with_addend(input, a, b, factors(name, dtype, alpha, beta), beta != 0, out=out)


def _for_out_dtype(name: str, out_dtype: Any, *arrays: Any) -> tuple[Any, ...]:
    """Two factors and any addend, widened if `out_dtype` keeps the float32 sums of a half type."""
    if out_dtype is None:
        return arrays
    wanted = dt.canonical(name, out_dtype)
    given = [dt.canonical(name, operands.as_tensor(name, x).dtype) for x in arrays]
    dtype, other, *addends = given
    if wanted not in (dtype, dt.compute_dtype(dtype)):
        raise TypeError(
            f"{name}: out_dtype must be that of the factors, or float32 for a half type, "
            f"got {wanted} for {dtype}"
        )
    for each in (other, *(x for x in addends if x != wanted)):
        if each != dtype:
            raise TypeError(f"{name}: the operands must have one dtype, got {dtype} and {each}")
    widen = converter(name, wanted).run
    return tuple(x if own == wanted else widen(x) for x, own in zip(arrays, given, strict=True))


def _matmul_samples(d: Data) -> list[Call]:
    matrices = *d.products(), *d.batched_products()
    return [call(*pair) for pair in (*matrices, (d.x, d.row), (d.row, d.x), (d.flat, d.flat))]


def _addmm_samples(d: Data) -> list[Call]:
    return [call(b[0], a, b) for a, b in d.products()]


def _linear_samples(d: Data) -> list[Call]:
    return [call(a, b.T.copy(), bias) for a, b in d.products() for bias in (b[0], None)]


_MM, _BMM, _MV = _Form("mm", (2, 2)), _Form("bmm", (3, 3)), _Form("mv", (2, 1))
_DOT, _VDOT = _Form("dot", (1, 1)), _Form("vdot", (1, 1), conjugate=True)
_MATMUL, _LINEAR = _Form("matmul"), _Form("linear")
_ADDMM, _ADDMV = _Form("addmm", (2, 2)), _Form("addmv", (2, 1))
_BADDBMM = _Form("baddbmm", (3, 3))
_ADDBMM = _Form("addbmm", (3, 3), sums_batch=True)
_ADDMM_RELU = _Form("addmm_activation", (2, 2), _relu, dtypes=dt.REAL)
_ADDMM_GELU = _Form("addmm_activation", (2, 2), erf.gelu, dtypes=dt.FLOATING)


@operator(
    aten="mm mm.out mm.dtype mm.dtype_out", samples=lambda d: [call(*pair) for pair in d.products()]
)
def mm(input: Ref, mat2: Ref, out_dtype: DTypeLike | None = None) -> Ref:
    """The product of two matrices. For a half type, `out_dtype` may be float32."""
    return _MM(*_for_out_dtype("mm", out_dtype, input, mat2))


@operator(
    aten="bmm bmm.out bmm.dtype bmm.dtype_out",
    samples=lambda d: [call(*pair) for pair in d.batched_products()],
)
def bmm(input: Ref, mat2: Ref, out_dtype: DTypeLike | None = None) -> Ref:
    """The products of two stacks of as many matrices. `out_dtype` is as for `mm`."""
    return _BMM(*_for_out_dtype("bmm", out_dtype, input, mat2))


@operator(aten="mv", samples=lambda d: [call(d.x, d.row)])
def mv(input: Ref, vec: Ref) -> Ref:
    """The product of a matrix and a vector."""
    return _MV(input, vec)


@operator(aten="dot", samples=lambda d: [call(d.flat, d(d.size))])
def dot(input: Ref, tensor: Ref) -> Ref:
    """The sum of the products of two vectors' elements."""
    return _DOT(input, tensor)


@operator(aten="vdot", samples=lambda d: [call(d.flat, d(d.size))])
def vdot(input: Ref, other: Ref) -> Ref:
    """`dot` with the complex conjugate of `input`."""
    return _VDOT(input, other)


@operator(aliases=["linalg.matmul"], aten="linalg_matmul", samples=_matmul_samples)
def matmul(input: Ref, other: Ref) -> Ref:
    """input @ other: matrix products over the last two dimensions, while the others broadcast.

    A vector counts as a row on the left and a column on the right, and that dimension is dropped.

    >>> fo.matmul([[1.0, 2.0], [3.0, 4.0]], [1.0, 10.0])
    array([21., 43.])
    """
    return _MATMUL(input, other)


@operator(aten="linear.out", samples=_linear_samples)
def linear(input: Ref, weight: Ref, bias: Ref | None = None) -> Ref:
    """input @ weight.T + bias.

    >>> weight = np.array([[1.0, 0.0], [0.0, 1.0], [1.0, 1.0]])  # (outputs, inputs)
    >>> fo.linear([[2.0, 3.0]], weight)
    array([[2., 3., 5.]])
    """
    if not 1 <= weight.ndim <= 2:
        raise ValueError(f"linear: weight must have 1 or 2 dimensions, got shape {weight.shape}")
    return _LINEAR(input, weight.T) if bias is None else _LINEAR(input, weight.T, bias)


@operator(in_place=True, aten="addmm addmm.out addmm.dtype addmm.dtype_out", samples=_addmm_samples)
def addmm(
    input: ArrayLike,
    mat1: ArrayLike,
    mat2: ArrayLike,
    out_dtype: DTypeLike | None = None,
    *,
    beta: complex = 1,
    alpha: complex = 1,
    out: Out = None,
) -> Tensor:
    """beta * input + alpha * (mat1 @ mat2). If `beta` is 0, NaNs in `input` do not count."""
    mat1, mat2, input = _for_out_dtype("addmm", out_dtype, mat1, mat2, input)
    return _add_product(out, _ADDMM, input, mat1, mat2, alpha, beta)


@operator(aten="_addmm_activation", samples=_addmm_samples)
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
    form = _ADDMM_GELU if use_gelu else _ADDMM_RELU
    return _add_product(out, form, self, mat1, mat2, alpha, beta)


@operator(in_place=True, aten="addmv", samples=lambda d: [call(d.row, d.x, d.row)])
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
    return _add_product(out, _ADDMV, input, mat, vec, alpha, beta)


@operator(
    in_place=True,
    aten="baddbmm baddbmm.dtype baddbmm.dtype_out",
    samples=lambda d: [call(a, a, b) for a, b in d.batched_products()],
)
def baddbmm(
    input: ArrayLike,
    batch1: ArrayLike,
    batch2: ArrayLike,
    out_dtype: DTypeLike | None = None,
    *,
    beta: complex = 1,
    alpha: complex = 1,
    out: Out = None,
) -> Tensor:
    """beta * input + alpha * bmm(batch1, batch2). If `beta` is 0, NaNs in `input` do not count."""
    batch1, batch2, input = _for_out_dtype("baddbmm", out_dtype, batch1, batch2, input)
    return _add_product(out, _BADDBMM, input, batch1, batch2, alpha, beta)


@operator(
    in_place=True,
    aten="addbmm",
    samples=lambda d: [call(a[0], a, b) for a, b in d.batched_products()],
)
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
    return _add_product(out, _ADDBMM, input, batch1, batch2, alpha, beta)
