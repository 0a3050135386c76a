"""Differences between neighbours, as pointwise kernels on shifted views."""

import functools
import itertools
from collections.abc import Sequence

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.promotion import Typing
from fastops._kernels.copy.strided import copy_into
from fastops._kernels.map.pointwise import Pointwise
from fastops._ops.define import Ref, operator
from fastops._ops.samples import along_axes
from fastops._plan import dims, operands
from fastops._plan.refs import new
from fastops._plan.steps import Into, step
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


def _cut(array: Ref, dim: int, start: int, stop: int) -> Ref:
    return array[(slice(None),) * dim + (slice(start, stop),)]


def _differences(array: Ref, n: int, dim: int, dtype: DType, out: Ref | None = None) -> Ref:
    """The array has more than `n` elements along `dim`. Half types round in the last pass only."""
    operand = dtype
    while True:
        order = min(n, _FUSED_ORDERS)
        shifted = [_cut(array, dim, k, array.shape[dim] - order + k) for k in range(order + 1)]
        if n == order:
            return _kernel(operand, dtype).run(*shifted, out=out)
        array = _kernel(operand, dt.compute_dtype(dtype)).run(*shifted)
        n, operand = n - order, array.dtype


def _joined(parts: Sequence[Ref], dim: int, dtype: DType, start: int, stop: int) -> Ref:
    """A stretch of the parts laid end to end. It is a copy only if it spans several."""
    pieces = []
    for part in parts:
        pieces.append(_cut(part, dim, max(start, 0), max(stop, 0)))
        start, stop = start - part.shape[dim], stop - part.shape[dim]
    pieces = [piece for piece in pieces if piece.shape[dim]]
    if len(pieces) == 1:
        return pieces[0]
    ends = list(itertools.accumulate(piece.shape[dim] for piece in pieces))
    joined = new([ends[-1] if k == dim else n for k, n in enumerate(parts[0].shape)], dtype)
    for piece, end in zip(pieces, ends, strict=True):
        copy_into(_cut(joined, dim, end - piece.shape[dim], end), piece)
    return joined


def _write_joined(out: Ref, parts: Sequence[Ref], n: int, dim: int, dtype: DType) -> None:
    """Only the `n` results at each seam need elements of two parts."""
    length = out.shape[dim]
    seams = itertools.accumulate(part.shape[dim] for part in parts)
    bounds = {0, *(min(max(at, 0), length) for seam in seams for at in (seam - n, seam))}
    for start, stop in itertools.pairwise(sorted(bounds)):
        stretch = _joined(parts, dim, dtype, start, stop + n)
        _differences(stretch, n, dim, dtype, _cut(out, dim, start, stop))


@operator(samples=along_axes, aten="diff")
def diff(
    input: Ref, n: int = 1, dim: int = -1, prepend: Ref | None = None, append: Ref | None = None
) -> Ref:
    """Each element minus the one before it along `dim`, `n` times over. Bools use xor.

    `prepend` and `append` are first joined to the input, unless `n` is 0.
    """
    n, dim = operands.as_int("diff", "n", n), operands.as_int("diff", "dim", dim)
    if not input.ndim:
        raise ValueError("diff: expected at least one dimension, got a 0-d input")
    if n < 0:
        raise ValueError(f"diff: n must not be negative, got {n}")
    dim, dtype = dims.one_dim("diff", dim, input.ndim), dt.canonical("diff", input.dtype)
    before, after = input.shape[:dim], input.shape[dim + 1 :]
    parts = [x for x in (prepend, input, append) if x is not None]
    for x in parts:
        if x.ndim != input.ndim or (x.shape[:dim], x.shape[dim + 1 :]) != (before, after):
            raise ValueError(f"diff: cannot join shape {x.shape} to {input.shape} along dim {dim}")
        dtype = dt.promote("diff", dtype, dt.canonical("diff", x.dtype)) if n else dtype
    parts = parts if n else [input]
    length = max(sum(x.shape[dim] for x in parts) - n, 0)
    if len(parts) == 1 and length:
        return _differences(input, n, dim, dtype)
    result = new((*before, length, *after), dtype)
    return step(_write_joined, result, parts, n, dim, dtype, into=Into.ANY_DTYPE)
