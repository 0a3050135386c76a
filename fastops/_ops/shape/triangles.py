"""Triangles and diagonals of matrices."""

from typing import Any

import numpy as np

from fastops._kernels.copy import eager
from fastops._kernels.copy.strided import copy_into, native
from fastops._kernels.copy.triangles import keep_triangle
from fastops._ops.define import Ref, operator
from fastops._ops.samples import call
from fastops._ops.shape import samples
from fastops._ops.shape.allocation import new_result
from fastops._ops.shape.reshaping import reshaped
from fastops._ops.shape.restriding import diagonal_of
from fastops._plan.dims import one_dim
from fastops._plan.operands import as_int


def _triangle(name: str, input: Ref, diagonal: int) -> Ref:
    diagonal = as_int(name, "diagonal", diagonal)
    if input.ndim < 2:
        raise ValueError(f"{name}: expected at least 2 dimensions, got shape {input.shape}")
    result = new_result(name, [input], input.shape, native(input.dtype))
    return eager.write(keep_triangle, result, input, diagonal, name == "triu", over=[input])


@operator(in_place=True, aten="tril tril.out", direct_at_first=True, samples=samples.matrix)
def tril(input: Ref, diagonal: int = 0) -> Ref:
    """Each matrix with zeros above a diagonal: the main one, or one that far above it."""
    return _triangle("tril", input, diagonal)


@operator(in_place=True, aten="triu", direct_at_first=True, samples=samples.matrix)
def triu(input: Ref, diagonal: int = 0) -> Ref:
    """Each matrix with zeros below a diagonal: the main one, or one that far above it."""
    return _triangle("triu", input, diagonal)


def clear(target: Any) -> None:
    copy_into(target, np.zeros((), target.dtype))


def _embed(target: Any, vectors: Any, *diagonal: int) -> None:
    clear(target)
    copy_into(diagonal_of("diag", target, *diagonal), vectors)


def _embedded(name: str, vectors: Ref, offset: int, dim1: int, dim2: int) -> Ref:
    offset, shape = as_int(name, "offset", offset), list(vectors.shape[:-1])
    if not vectors.ndim:
        raise IndexError(f"{name}: a 0-d array has no last dim to embed")
    axes = [one_dim(name, dim, vectors.ndim + 1) for dim in (dim1, dim2)]
    if axes[0] == axes[1]:
        raise ValueError(f"{name}: dim1 {dim1} and dim2 {dim2} are the same axis")
    for axis in sorted(axes):
        shape.insert(axis, vectors.shape[-1] + abs(offset))
    result = new_result(name, [vectors], tuple(shape), native(vectors.dtype))
    return eager.write(_embed, result, vectors, offset, *axes)


@operator(aten="diag", direct_at_first=True, samples=lambda d: [call(d.row), call(d.x)])
def diag(input: Ref, diagonal: int = 0) -> Ref:
    """A square matrix with a vector on this diagonal, or a copy of this diagonal of a matrix."""
    diagonal, dtype = as_int("diag", "diagonal", diagonal), native(input.dtype)
    if input.ndim == 2:
        line = input.diagonal(min(max(diagonal, -input.shape[0]), input.shape[1]))
        return eager.write(copy_into, new_result("diag", [input], line.shape, dtype), line)
    if input.ndim != 1:
        raise ValueError(f"diag: expected a 1-d or 2-d array, got shape {input.shape}")
    return _embedded("diag", input, diagonal, 0, 1)


@operator(
    aten="diag_embed diag_embed.out",
    direct_at_first=True,
    samples=lambda d: [call(d.row), call(d(d.size // 16, 4))],
)
def diag_embed(input: Ref, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Ref:
    """Zeros, with the input's last axis on this diagonal of the result's `dim1` and `dim2`."""
    return _embedded("diag_embed", input, offset, dim1, dim2)


@operator(aten="diagflat", direct_at_first=True, samples=lambda d: [call(d.row)])
def diagflat(input: Ref, offset: int = 0) -> Ref:
    """A square matrix with the flattened input on this diagonal."""
    return _embedded("diagflat", reshaped(input, (input.size,)), offset, 0, 1)
