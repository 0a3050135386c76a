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
from fastops._ops.shape.restriding import diagonal_of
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


def _embed(target: Any, vector: Any, diagonal: int) -> None:
    copy_into(target, np.zeros(len(target), target.dtype))
    copy_into(diagonal_of("diag", target, diagonal, 0, 1), vector)


@operator(aten="diag", direct_at_first=True, samples=lambda d: [call(d.row), call(d.x)])
def diag(input: Ref, diagonal: int = 0) -> Ref:
    """A square matrix with a vector on this diagonal, or a copy of this diagonal of a matrix."""
    diagonal, dtype = as_int("diag", "diagonal", diagonal), native(input.dtype)
    if input.ndim == 2:
        line = input.diagonal(min(max(diagonal, -input.shape[0]), input.shape[1]))
        return eager.write(copy_into, new_result("diag", [input], line.shape, dtype), line)
    if input.ndim != 1:
        raise ValueError(f"diag: expected a 1-d or 2-d array, got shape {input.shape}")
    result = new_result("diag", [input], (len(input) + abs(diagonal),) * 2, dtype)
    return eager.write(_embed, result, input, diagonal)
