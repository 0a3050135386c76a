"""Joining arrays along an axis."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fastops import _dtypes as dt
from fastops._dtypes import DType
from fastops._engine.copy.destination import channels_last, destination, handed_over
from fastops._engine.copy.pieces import Piece, Span, assemble, whole
from fastops._engine.copy.regions import MAX_SOURCES
from fastops._engine.copy.strided import SMALL, Shape, copy_into
from fastops._engine.describing import describing
from fastops._engine.dims import one_dim
from fastops._engine.operands import as_int, as_tensor
from fastops._ops.define import ArrayLike, Out, Tensor, operator


def _as_arrays(name: str, tensors: Any) -> tuple[list[Tensor], DType]:
    if not isinstance(tensors, list | tuple):
        raise TypeError(f"{name}: expected a list or tuple of arrays, got {type(tensors).__name__}")
    if not tensors:
        raise ValueError(f"{name}: expected at least one array")
    arrays = [as_tensor(name, each) for each in tensors]
    return arrays, _common_dtype(name, frozenset([each.dtype for each in arrays]))


@functools.lru_cache(maxsize=256)
def _common_dtype(name: str, dtypes: frozenset[DType]) -> DType:
    """Floats come first: they can hold a mix of integers that no integer dtype does."""
    ranked = sorted((dt.canonical(name, each) for each in dtypes), key=dt.INTEGRAL.__contains__)
    return functools.reduce(functools.partial(dt.promote, name), ranked)


def _side_by_side(shapes: Sequence[Shape], axis: int, at: int) -> Iterator[Piece]:
    for source, shape in enumerate(shapes):
        spans = whole(shape)
        spans[axis] = Span(at, shape[axis])
        yield source, spans
        at += shape[axis]


def _join(target: Tensor, arrays: Sequence[Tensor], axis: int) -> None:
    if describing() or not target.size:
        return
    dtype, at = target.dtype, 0
    if any(each.dtype != dtype for each in arrays):
        for each in arrays:
            copy_into(target[(slice(None),) * axis + (slice(at, at + each.shape[axis]),)], each)
            at += each.shape[axis]
    elif target.size < SMALL * len(arrays):
        np.concatenate(arrays, axis, out=target)
    else:
        for first in range(0, len(arrays), MAX_SOURCES):
            group = arrays[first : first + MAX_SOURCES]
            assemble(target, group, _side_by_side, axis, at)
            at += sum(each.shape[axis] for each in group)


@operator()
def cat(tensors: Sequence[ArrayLike], dim: int = 0, *, out: Out = None) -> Tensor:
    """The arrays joined along `dim`, in their common dtype. Any of shape (0,) are left out."""
    given, dtype = _as_arrays("cat", tensors)
    arrays = [each for each in given if each.shape != (0,)]
    if not arrays:
        as_int("cat", "dim", dim)
        return handed_over(destination("cat", (0,), dtype, out, ()), out, tensors)
    model = arrays[0].shape
    axis = one_dim("cat", dim, len(model))
    before, after, extent = model[:axis], model[axis + 1 :], 0
    for each in arrays:
        shape = each.shape
        if not shape:
            raise ValueError("cat: 0-d arrays cannot be joined; use stack")
        if len(shape) != len(model) or shape[:axis] != before or shape[axis + 1 :] != after:
            raise ValueError(f"cat: shapes {model} and {shape} differ outside dim {dim}")
        extent += shape[axis]
    order = channels_last(arrays[0])
    if order and not all(map(channels_last, arrays)):
        order = None
    target = destination("cat", (*before, extent, *after), dtype, out, arrays, order)
    _join(target, arrays, axis)
    return handed_over(target, out, tensors)


@operator()
def stack(tensors: Sequence[ArrayLike], dim: int = 0, *, out: Out = None) -> Tensor:
    """Arrays of one shape joined along a new axis at `dim`, in their common dtype."""
    arrays, dtype = _as_arrays("stack", tensors)
    shape = arrays[0].shape
    for each in arrays:
        if each.shape != shape:
            raise ValueError(f"stack: expected arrays of one shape, got {shape} and {each.shape}")
    axis = one_dim("stack", dim, len(shape) + 1)
    target = destination("stack", (*shape[:axis], len(arrays), *shape[axis:]), dtype, out, arrays)
    new_axis = (slice(None),) * axis + (None,)
    _join(target, [each[new_axis] for each in arrays], axis)
    return handed_over(target, out, tensors)
