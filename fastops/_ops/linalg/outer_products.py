"""Products of every element of one array with every element of another."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import Kind
from fastops._core.promotion import Typing
from fastops._kernels.map.pointwise import Pointwise
from fastops._ops.define import ArrayLike, Out, Parameter, Tensor, kernel, operator
from fastops._ops.pointwise.arithmetic import MODULAR
from fastops._ops.settings import dtype_of
from fastops._plan import grid, operands
from fastops._simd.lang.complex import Number
from fastops._simd.lang.fused_multiply import multiply_add


def _times(a: Number, b: Number) -> Number:
    return a * b


_outer, _kron = Pointwise("outer", _times, MODULAR), Pointwise("kron", _times, MODULAR)


def _vector(name: str, label: str, value: Any) -> ndarray:
    vector = operands.as_tensor(name, value)
    if vector.ndim != 1:
        raise ValueError(f"{name}: {label} must be 1-d, got shape {vector.shape}")
    return vector


@operator(aten="outer")
def outer(input: ArrayLike, vec2: ArrayLike, *, out: Out = None) -> Tensor:
    """The matrix of input[i] * vec2[j]."""
    column, row = _vector("outer", "input", input)[:, None], _vector("outer", "vec2", vec2)
    result = _outer.run(column, row, out=out)
    return operands.like_inputs(result, (input, vec2)) if out is None else result


def _check_factors(name: str, kinds: Sequence[Kind], typing: Typing) -> None:
    for label, kind in zip(("beta", "alpha"), kinds[3:], strict=True):
        factor, result = kind.dtype, typing.result
        if (factor in dt.FLOATING and result in dt.INTEGRAL) or (factor == dt.BOOL != result):
            raise TypeError(f"{name}: a {factor} {label} does not suit a {result} result")


@kernel("addr", MODULAR, check=_check_factors)
def _addr(input: Number, column: Number, row: Number, beta: Parameter, alpha: Parameter) -> Number:
    return multiply_add(alpha * column, row, beta * input)


@operator(in_place=True, aten="addr")
def addr(
    input: ArrayLike,
    vec1: ArrayLike,
    vec2: ArrayLike,
    *,
    beta: complex = 1,
    alpha: complex = 1,
    out: Out = None,
) -> Tensor:
    """beta * input + alpha * outer(vec1, vec2). If `beta` is 0, NaN in `input` is ignored."""
    column, row = _vector("addr", "vec1", vec1)[:, None], _vector("addr", "vec2", vec2)
    addend, shape = operands.as_tensor("addr", input), (len(column), len(row))
    if addend.shape != shape and operands.broadcast("addr", [addend.shape, shape]) != shape:
        raise ValueError(f"addr: input of shape {addend.shape} does not broadcast to {shape}")
    factor = operands.as_operand("addr", beta)
    if not np.ndim(factor) and factor == 0:
        addend = np.zeros((), dtype_of("addr", addend))
    # With a dimension, the addend has a full say in promotion, as in torch.
    result = _addr.run(addend if addend.ndim else addend[None], column, row, factor, alpha, out=out)
    return operands.like_inputs(result, (input, vec1, vec2)) if out is None else result


@operator(aten="kron")
def kron(input: ArrayLike, other: ArrayLike, *, out: Out = None) -> Tensor:
    """The Kronecker product: a copy of `other` for each element of `input`, scaled by it."""
    a, b = operands.as_tensor("kron", input), operands.as_tensor("kron", other)
    ndim = max(a.ndim, b.ndim)
    pairs = list(zip(*((1,) * (ndim - x.ndim) + x.shape for x in (a, b)), strict=True))
    shape = operands.broadcast("kron", [tuple(m * n for m, n in pairs)])
    dtype = dt.promote("kron", dtype_of("kron", a), dtype_of("kron", b))
    result = grid.empty(shape, dtype) if out is None else operands.as_out("kron", out)
    if out is not None:
        operands.check_out("kron", result, shape, dtype)
    if result.size:
        # Each axis of the result splits in two, which takes no copy whatever its strides are.
        split = [(1, 1), *(x for m, n in pairs for x in ((m, 1), (1, n)) if x != (1, 1))]
        a, b = (x.reshape(own) for x, own in zip((a, b), zip(*split, strict=True), strict=True))
        _kron.run(a, b, out=result.reshape([m * n for m, n in split]))
    return operands.like_inputs(result, (input, other)) if out is None else out
