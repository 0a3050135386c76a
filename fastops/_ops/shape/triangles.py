"""Triangles and diagonals of matrices."""

import numpy as np

from fastops._kernels.copy.destination import destination, handed_over, is_in_place
from fastops._kernels.copy.strided import copy_into, native
from fastops._kernels.copy.triangles import keep_triangle
from fastops._ops.define import ArrayLike, Out, Tensor, operator
from fastops._plan.describing import describing
from fastops._plan.operands import as_int, as_tensor


def _triangle(name: str, input: ArrayLike, diagonal: int, out: Out) -> Tensor:
    array, diagonal = as_tensor(name, input), as_int(name, "diagonal", diagonal)
    if array.ndim < 2:
        raise ValueError(f"{name}: expected at least 2 dimensions, got shape {array.shape}")
    target = array
    if not is_in_place(name, array, out):
        target = destination(name, array.shape, native(array.dtype), out, [array])
    keep_triangle(target, array, diagonal, upper=name == "triu")
    return handed_over(target, out, [input])


@operator(in_place=True, aten="tril tril.out")
def tril(input: ArrayLike, diagonal: int = 0, *, out: Out = None) -> Tensor:
    """Each matrix with zeros above a diagonal: the main one, or one that far above it."""
    return _triangle("tril", input, diagonal, out)


@operator(in_place=True, aten="triu")
def triu(input: ArrayLike, diagonal: int = 0, *, out: Out = None) -> Tensor:
    """Each matrix with zeros below a diagonal: the main one, or one that far above it."""
    return _triangle("triu", input, diagonal, out)


@operator(aten="diag")
def diag(input: ArrayLike, diagonal: int = 0, *, out: Out = None) -> Tensor:
    """A square matrix with a vector on this diagonal, or a copy of this diagonal of a matrix."""
    array, diagonal = as_tensor("diag", input), as_int("diag", "diagonal", diagonal)
    dtype = native(array.dtype)
    if array.ndim == 2:
        line = array.diagonal(min(max(diagonal, -array.shape[0]), array.shape[1]))
        target = destination("diag", line.shape, dtype, out, [array])
        copy_into(target, line)
    elif array.ndim == 1:
        target = destination("diag", (len(array) + abs(diagonal),) * 2, dtype, out, [array])
        if not describing():
            copy_into(target, np.zeros(len(target), dtype))
            line = target.diagonal(diagonal)
            line.setflags(write=True)
            copy_into(line, array)
    else:
        raise ValueError(f"diag: expected a 1-d or 2-d array, got shape {array.shape}")
    return handed_over(target, out, [input])
