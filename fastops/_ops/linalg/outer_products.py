"""Products of every element of one array with every element of another."""

from collections.abc import Sequence

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import Kind
from fastops._core.promotion import Typing
from fastops._kernels.map.pointwise import Pointwise
from fastops._ops.define import Out, Parameter, Ref, Tensor, kernel, operator
from fastops._ops.pointwise.arithmetic import MODULAR
from fastops._ops.samples import call
from fastops._ops.settings import dtype_of
from fastops._plan import operands
from fastops._plan.refs import SameArray, new
from fastops._plan.steps import Into, step
from fastops._simd.lang.complex import Number
from fastops._simd.lang.fused_multiply import multiply_add


def _times(a: Number, b: Number) -> Number:
    return a * b


_outer, _kron = Pointwise("outer", _times, MODULAR), Pointwise("kron", _times, MODULAR)


def _vector(name: str, label: str, vector: SameArray) -> SameArray:
    if vector.ndim != 1:
        raise ValueError(f"{name}: {label} must be 1-d, got shape {vector.shape}")
    return vector


@operator(aten="outer", samples=lambda d: [call(d.row, d(d.n))])
def outer(input: Ref, vec2: Ref) -> Ref:
    """The matrix of input[i] * vec2[j]."""
    return _outer.run(_vector("outer", "input", input)[:, None], _vector("outer", "vec2", vec2))


def _check_factors(name: str, kinds: Sequence[Kind], typing: Typing) -> None:
    for label, kind in zip(("beta", "alpha"), kinds[3:], strict=True):
        factor, result = kind.dtype, typing.result
        if (factor in dt.FLOATING and result in dt.INTEGRAL) or (factor == dt.BOOL != result):
            raise TypeError(f"{name}: a {factor} {label} does not suit a {result} result")


@kernel("addr", MODULAR, check=_check_factors)
def _addr(input: Number, column: Number, row: Number, beta: Parameter, alpha: Parameter) -> Number:
    return multiply_add(alpha * column, row, beta * input)


@operator(in_place=True, aten="addr", samples=lambda d: [call(d.x, d.row, d(d.n))])
def addr(
    input: Tensor,
    vec1: Tensor,
    vec2: Tensor,
    *,
    beta: complex = 1,
    alpha: complex = 1,
    out: Out = None,
) -> Tensor:
    """beta * input + alpha * outer(vec1, vec2). If `beta` is 0, NaN in `input` is ignored."""
    column, row = _vector("addr", "vec1", vec1)[:, None], _vector("addr", "vec2", vec2)
    addend, shape = input, (len(column), len(row))
    if addend.shape != shape and operands.broadcast("addr", [addend.shape, shape]) != shape:
        raise ValueError(f"addr: input of shape {addend.shape} does not broadcast to {shape}")
    factor = operands.as_operand("addr", beta)
    if not np.ndim(factor) and factor == 0:
        addend = np.zeros((), dtype_of("addr", addend))
    # With a dimension, the addend has a full say in promotion, as in torch.
    return _addr.run(addend if addend.ndim else addend[None], column, row, factor, alpha, out=out)


def _plan_kron(result: Ref, a: Ref, b: Ref, pairs: Sequence[tuple[int, ...]]) -> None:
    """Each axis of the result splits in two, which takes no copy whatever its strides are."""
    split = [(1, 1), *(x for m, n in pairs for x in ((m, 1), (1, n)) if x != (1, 1))]
    a, b = (x.reshape(own) for x, own in zip((a, b), zip(*split, strict=True), strict=True))
    _kron.run(a, b, out=result.reshape([m * n for m, n in split]))


@operator(aten="kron", samples=lambda d: [call(d(d.n // 4, d.n // 4), d(4, 4))])
def kron(input: Ref, other: Ref) -> Ref:
    """The Kronecker product: a copy of `other` for each element of `input`, scaled by it."""
    ndim = max(input.ndim, other.ndim)
    pairs = list(zip(*((1,) * (ndim - x.ndim) + x.shape for x in (input, other)), strict=True))
    shape = operands.broadcast("kron", [tuple(m * n for m, n in pairs)])
    dtype = dt.promote("kron", dtype_of("kron", input), dtype_of("kron", other))
    return step(_plan_kron, new(shape, dtype), input, other, pairs, into=Into.ANY_DTYPE)
