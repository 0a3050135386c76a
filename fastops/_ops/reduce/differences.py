"""Differences between neighbours, as pointwise kernels on shifted views."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.promotion import Typing
from fastops._kernels.map.pointwise import Pointwise
from fastops._ops.define import ArrayLike, Out, Tensor, operator
from fastops._plan import dims, grid, operands
from fastops._plan.describing import describing, placeholder
from fastops._simd.lang.complex import Number

_FUSED_ORDERS = 4  # that one pass takes


def _difference(*shifted: Number) -> Number:
    while len(shifted) > 1:
        pairs = itertools.pairwise(shifted)
        shifted = tuple(b ^ a if a.dtype == dt.BOOL else b - a for a, b in pairs)
    return shifted[0]


@functools.cache
def _kernel(operand: DType, result: DType) -> Pointwise:
    return Pointwise(
        "diff", _difference, lambda _, kinds: Typing((operand,) * len(kinds), result, result)
    )


def _cut(array: Tensor, dim: int, start: int, stop: int) -> Tensor:
    return array[(slice(None),) * dim + (slice(start, stop),)]


@functools.cache
def _shifts(dim: int, order: int) -> list[tuple[slice, ...]]:
    return [(slice(None),) * dim + (slice(k, k - order or None),) for k in range(order + 1)]


def _differences(array: Tensor, n: int, dim: int, dtype: DType, out: Out) -> Tensor:
    """The array has more than `n` elements along `dim`. Half types round in the last pass only."""
    operand = dtype
    while True:
        order = min(n, _FUSED_ORDERS)
        shifted = map(array.__getitem__, _shifts(dim, order))
        if n == order:
            return _kernel(operand, dtype).run(*shifted, out=out)
        array = _kernel(operand, dt.compute_dtype(dtype)).run(*shifted)
        n, operand = n - order, array.dtype


def _joined(parts: Sequence[Tensor], dim: int, dtype: DType, start: int, stop: int) -> Tensor:
    """A stretch of the parts laid end to end. It is a copy only if it spans several."""
    pieces = []
    for part in parts:
        pieces.append(_cut(part, dim, max(start, 0), max(stop, 0)))
        start, stop = start - part.shape[dim], stop - part.shape[dim]
    pieces = [piece for piece in pieces if piece.shape[dim]]
    if len(pieces) == 1:
        return pieces[0]
    copy = _kernel(dtype, dtype).run
    return np.concatenate([x if x.dtype == dtype else copy(x) for x in pieces], dim)


def _write_joined(parts: Sequence[Tensor], n: int, dim: int, dtype: DType, out: Tensor) -> None:
    """Only the `n` results at each seam need elements of two parts."""
    length = out.shape[dim]
    seams = itertools.accumulate(part.shape[dim] for part in parts)
    bounds = {0, *(min(max(at, 0), length) for seam in seams for at in (seam - n, seam))}
    for start, stop in itertools.pairwise(sorted(bounds)):
        stretch = _joined(parts, dim, dtype, start, stop + n)
        _differences(stretch, n, dim, dtype, _cut(out, dim, start, stop))


@functools.lru_cache(maxsize=1024)
def _describe(
    n: int, dim: int, *parts: tuple[DType, tuple[int, ...]]
) -> tuple[tuple[int, ...], DType, int]:
    """The result's shape and dtype, and `dim` from the front. The input is the first part."""
    (dtype, shape), *ends = parts
    if not shape:
        raise ValueError("diff: expected at least one dimension, got a 0-d input")
    if n < 0:
        raise ValueError(f"diff: n must not be negative, got {n}")
    dim, dtype = dims.one_dim("diff", dim, len(shape)), dt.canonical("diff", dtype)
    before, length, after = shape[:dim], shape[dim], shape[dim + 1 :]
    for given, end in ends:
        if len(end) != len(shape) or (end[:dim], end[dim + 1 :]) != (before, after):
            raise ValueError(f"diff: cannot join shape {end} to {shape} along dim {dim}")
        if n:
            dtype = dt.promote("diff", dtype, dt.canonical("diff", given))
            length += end[dim]
    return (*before, max(length - n, 0), *after), dtype, dim


@operator(aten="diff")
def diff(
    input: ArrayLike,
    n: int = 1,
    dim: int = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
    *,
    out: Out = None,
) -> Tensor:
    """Each element minus the one before it along `dim`, `n` times over. Bools use xor.

    `prepend` and `append` are first joined to the input, unless `n` is 0.
    """
    array = operands.as_tensor("diff", input)
    head = [] if prepend is None else [operands.as_tensor("diff", prepend)]
    tail = [] if append is None else [operands.as_tensor("diff", append)]
    n, dim = operands.as_int("diff", "n", n), operands.as_int("diff", "dim", dim)
    shape, dtype, dim = _describe(n, dim, *[(x.dtype, x.shape) for x in (array, *head, *tail)])
    parts = [*head, array, *tail] if n else [array]
    result = None if out is None else operands.as_outs("diff", out, shape, [dtype])[0]
    if describing():
        return placeholder(shape, dtype) if out is None else out
    if len(parts) == 1 and shape[dim]:
        result = _differences(array, n, dim, dtype, result)
    elif result is None:
        _write_joined(parts, n, dim, dtype, result := grid.empty(shape, dtype))
    else:
        apart = [x.copy() if np.may_share_memory(x, result) else x for x in parts]
        _write_joined(apart, n, dim, dtype, result)
    return operands.like_inputs(result, [input, prepend, append]) if out is None else out
