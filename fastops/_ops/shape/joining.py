"""Joining arrays along an axis."""

import functools
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.copy import eager
from fastops._kernels.copy.pieces import Piece, Span, assemble, whole
from fastops._kernels.copy.regions import MAX_SOURCES
from fastops._kernels.copy.strided import SMALL, copy_into
from fastops._ops.define import Ref, operator
from fastops._ops.samples import Call, Data, call
from fastops._ops.shape.allocation import can_write_now, new_result
from fastops._plan.dims import one_dim
from fastops._plan.operands import as_int
from fastops._plan.strides import Shape, channels_last

_SHAPE, _DTYPE = attrgetter("shape"), attrgetter("dtype")
_FEW = 512  # elements in an input that NumPy joins in less time than we take to look at it


def common_dtype(name: str, arrays: Sequence[Ref]) -> tuple[DType, bool]:
    """It, and whether any of the arrays has another."""
    if not (dtypes := set(map(_DTYPE, arrays))):
        raise ValueError(f"{name}: expected at least one array")
    # Floats come first: they can hold a mix of integers that no integer dtype does.
    ranked = sorted([dt.CANONICAL[each] for each in dtypes], key=dt.INTEGRAL.__contains__)
    common = functools.reduce(lambda a, b: dt.promote(name, a, b), ranked)
    return common, dtypes != {common}


def _joined_shape(name: str, shapes: Sequence[Shape], dim: int) -> tuple[Shape, int]:
    """The result's shape and the axis that `dim` names."""
    if not shapes:
        return (0,), 0
    if () in shapes:
        raise ValueError(f"{name}: 0-d arrays cannot be joined; use stack")
    model = shapes[0]
    axis = one_dim(name, dim, len(model))
    before, after = model[:axis], model[axis + 1 :]
    for shape in dict.fromkeys(shapes):
        if len(shape) != len(model) or shape[:axis] != before or shape[axis + 1 :] != after:
            raise ValueError(f"{name}: shapes {model} and {shape} differ outside dim {dim}")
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


def _join(target: Any, arrays: Sequence[Any], axis: int, converts: bool) -> None:
    if type(target) is np.ndarray and not converts and target.size < SMALL + _FEW * len(arrays):
        np.concatenate(arrays, axis, out=target)
        return
    at, count = 0, 1 if converts else MAX_SOURCES
    for first in range(0, len(arrays), count):
        group = arrays[first : first + count]
        extent = sum([each.shape[axis] for each in group])
        part = target[(*[slice(None)] * axis, slice(at, at + extent))]
        copy_into(part, *group) if converts else assemble(part, group, _side_by_side, axis)
        at += extent


def _stack(target: Any, arrays: Sequence[Any], axis: int, converts: bool) -> None:
    layers = target.transpose(axis, *range(axis), *range(axis + 1, target.ndim)) if axis else target
    if converts:
        for index, each in enumerate(arrays):
            copy_into(layers[index, ...], each)
    elif type(target) is np.ndarray and target.size < _FEW * len(arrays):
        layers[...] = arrays
    else:
        for first in range(0, len(arrays), MAX_SOURCES):
            assemble(layers[first:], arrays[first : first + MAX_SOURCES], _layered)


def joined(name: str, tensors: Sequence[Ref], dim: int, out: Ref | None) -> Ref:
    dtype, converts = common_dtype(name, tensors)
    arrays, shapes = tensors, list(map(_SHAPE, tensors))
    if (0,) in shapes:
        arrays = [each for each in tensors if each.shape != (0,)]
        shapes = list(map(_SHAPE, arrays))
    shape, axis = _joined_shape(name, shapes, as_int(name, "dim", dim))
    order = channels_last(arrays[0]) if len(shape) > 3 and all(map(channels_last, arrays)) else None
    if out is None or not can_write_now(name, out, shape, dtype, arrays):
        out = new_result(name, tensors, shape, dtype, order)
    return eager.write(_join, out, arrays, axis, converts)


def _samples(d: Data) -> list[Call]:
    return [call([d.x, d.y], dim) for dim in (0, 1, -1)]


@operator(
    aliases=["concat", "concatenate"],
    aten="cat cat.out concat concat.out concatenate concatenate.out",
    direct_at_first=True,
    samples=_samples,
)
def cat(tensors: Sequence[Ref], dim: int = 0, *, out: Ref | None = None) -> Ref:
    """The arrays joined along `dim`, in their common dtype. Any of shape (0,) are left out.

    >>> fo.cat([np.zeros((2, 1)), np.ones((2, 2))], dim=1)
    array([[0., 1., 1.],
           [0., 1., 1.]])
    """
    return joined("cat", tensors, dim, out)


@operator(aten="stack.out", direct_at_first=True, samples=_samples)
def stack(tensors: Sequence[Ref], dim: int = 0, *, out: Ref | None = None) -> Ref:
    """Arrays of one shape joined along a new axis at `dim`, in their common dtype."""
    (dtype, converts), layer = common_dtype("stack", tensors), tensors[0].shape
    if others := set(map(_SHAPE, tensors)) - {layer}:
        raise ValueError(f"stack: expected arrays of one shape, got {layer} and {min(others)}")
    axis = one_dim("stack", dim, len(layer) + 1)
    shape = (*layer[:axis], len(tensors), *layer[axis:])
    if out is None or not can_write_now("stack", out, shape, dtype, tensors):
        out = new_result("stack", tensors, shape, dtype)
    return eager.write(_stack, out, tensors, axis, converts)
