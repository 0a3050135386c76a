"""Joining arrays along an axis."""

import functools
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.copy.destination import destination, handed_over
from fastops._kernels.copy.pieces import Piece, Span, assemble, whole
from fastops._kernels.copy.regions import MAX_SOURCES
from fastops._kernels.copy.strided import SMALL, copy_into
from fastops._ops.define import ArrayLike, Out, Tensor, operator
from fastops._plan.describing import describing
from fastops._plan.dims import one_dim
from fastops._plan.operands import as_int, as_tensor
from fastops._plan.strides import Shape, channels_last

_SHAPE, _DTYPE = attrgetter("shape"), attrgetter("dtype")
_FEW = 512  # elements in an input that NumPy joins in less time than we take to look at it


def _as_arrays(name: str, tensors: Any) -> tuple[list[Tensor], frozenset[DType]]:
    if not isinstance(tensors, (list, tuple)):
        raise TypeError(f"{name}: expected a list or tuple of arrays, got {type(tensors).__name__}")
    if not tensors:
        raise ValueError(f"{name}: expected at least one array")
    arrays = [each if type(each) is np.ndarray else as_tensor(name, each) for each in tensors]
    return arrays, frozenset(map(_DTYPE, arrays))


@functools.lru_cache(maxsize=256)
def _common_dtype(name: str, dtypes: frozenset[DType]) -> DType:
    """Floats come first: they can hold a mix of integers that no integer dtype does."""
    ranked = sorted((dt.canonical(name, each) for each in dtypes), key=dt.INTEGRAL.__contains__)
    return functools.reduce(functools.partial(dt.promote, name), ranked)


@functools.lru_cache(maxsize=256)
def _joined_shape(shapes: tuple[Shape, ...], dim: int) -> tuple[Shape, int]:
    """The result's shape and the axis that `dim` names."""
    if not shapes:
        return (0,), 0
    if () in shapes:
        raise ValueError("cat: 0-d arrays cannot be joined; use stack")
    model = shapes[0]
    axis = one_dim("cat", dim, len(model))
    before, after = model[:axis], model[axis + 1 :]
    for shape in shapes:
        if len(shape) != len(model) or shape[:axis] != before or shape[axis + 1 :] != after:
            raise ValueError(f"cat: shapes {model} and {shape} differ outside dim {dim}")
    return (*before, sum([shape[axis] for shape in shapes]), *after), axis


def _side_by_side(shapes: Sequence[Shape], axis: int) -> Iterator[Piece]:
    at = 0
    for source, shape in enumerate(shapes):
        spans = whole(shape)
        spans[axis] = Span(at, shape[axis])
        yield source, spans
        at += shape[axis]


def _layered(shapes: Sequence[Shape]) -> Iterator[Piece]:
    return ((source, [Span(source, 1), *whole(shape)]) for source, shape in enumerate(shapes))


def _join(target: Tensor, arrays: Sequence[Tensor], axis: int, converts: bool) -> None:
    if describing() or not target.size:
        return
    if not converts and target.size < SMALL + _FEW * len(arrays):
        np.concatenate(arrays, axis, out=target)
        return
    at, count = 0, 1 if converts else MAX_SOURCES
    for first in range(0, len(arrays), count):
        group = arrays[first : first + count]
        extent = sum([each.shape[axis] for each in group])
        part = target[(*[slice(None)] * axis, slice(at, at + extent))]
        copy_into(part, *group) if converts else assemble(part, group, _side_by_side, axis)
        at += extent


@operator(aten="cat.out")
def cat(tensors: Sequence[ArrayLike], dim: int = 0, *, out: Out = None) -> Tensor:
    """The arrays joined along `dim`, in their common dtype. Any of shape (0,) are left out."""
    arrays, dtypes = _as_arrays("cat", tensors)
    dtype, shapes = _common_dtype("cat", dtypes), tuple(map(_SHAPE, arrays))
    if (0,) in shapes:
        arrays = [each for each in arrays if each.shape != (0,)]
        shapes = tuple(map(_SHAPE, arrays))
    shape, axis = _joined_shape(shapes, as_int("cat", "dim", dim))
    order = channels_last(arrays[0]) if len(shape) > 3 and all(map(channels_last, arrays)) else None
    target = destination("cat", shape, dtype, out, arrays, order)
    _join(target, arrays, axis, converts=dtypes != {dtype})
    return handed_over(target, out, tensors)


@operator(aten="stack.out")
def stack(tensors: Sequence[ArrayLike], dim: int = 0, *, out: Out = None) -> Tensor:
    """Arrays of one shape joined along a new axis at `dim`, in their common dtype."""
    arrays, dtypes = _as_arrays("stack", tensors)
    dtype, shape = _common_dtype("stack", dtypes), arrays[0].shape
    if others := set(map(_SHAPE, arrays)) - {shape}:
        raise ValueError(f"stack: expected arrays of one shape, got {shape} and {min(others)}")
    axis = one_dim("stack", dim, len(shape) + 1)
    target = destination("stack", (*shape[:axis], len(arrays), *shape[axis:]), dtype, out, arrays)
    layers = target.transpose(axis, *range(axis), *range(axis + 1, target.ndim)) if axis else target
    if dtypes != {dtype}:
        for index, each in enumerate(arrays):
            copy_into(layers[index, ...], each)
    elif target.size < _FEW * len(arrays) and not describing():
        layers[...] = arrays
    else:
        for first in range(0, len(arrays), MAX_SOURCES):
            assemble(layers[first:], arrays[first : first + MAX_SOURCES], _layered)
    return handed_over(target, out, tensors)
