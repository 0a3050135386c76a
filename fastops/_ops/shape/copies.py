"""Copies of an array: as it is, or with all or part of it replaced."""

from typing import Any

import numpy as np

from fastops._kernels.copy.destination import destination, handed_over, is_in_place
from fastops._kernels.copy.strided import copied, copy_into, native
from fastops._ops.define import ArrayLike, Out, Tensor, operator
from fastops._ops.shape.factories import chosen_order
from fastops._ops.shape.splitting import selected, sliced
from fastops._plan import operands
from fastops._plan.operands import as_tensor
from fastops._plan.strides import order_of


@operator(aten="clone.out")
def clone(input: ArrayLike, *, memory_format: str | None = None, out: Out = None) -> Tensor:
    """A dense copy that keeps the input's memory order.

    `memory_format` may ask for "contiguous_format", "channels_last" or "channels_last_3d".
    """
    array = as_tensor("clone", input)
    order = chosen_order("clone", memory_format, array.ndim, array)
    target = destination("clone", array.shape, native(array.dtype), out, [array], order)
    copy_into(target, array)
    return handed_over(target, out, [input])


@operator(in_place=True, aten="copy.out")
def copy(self: ArrayLike, src: ArrayLike, non_blocking: bool = False, *, out: Out = None) -> Tensor:
    """`src`, broadcast to the shape of `self` and cast to its dtype. `np.copy` is `clone`."""
    model, source = as_tensor("copy", self), operands.as_operand("copy", src)
    source = np.asarray(operands.storable("copy", source, native(model.dtype)))
    if source.shape != model.shape != operands.broadcast("copy", [model.shape, source.shape]):
        raise ValueError(f"copy: shape {source.shape} does not broadcast to {model.shape}")
    target = destination("copy", model.shape, native(model.dtype), out, [source], order_of(model))
    copy_into(target, source)
    return handed_over(target, out, [self, src])


def _with_part(
    name: str, input: ArrayLike, src: ArrayLike, out: Out, make_view: Any, *arguments: Any
) -> Tensor:
    """`input` with `src` in the place of `make_view(name, array, *arguments)`."""
    array, source = as_tensor(name, input), as_tensor(name, src)
    place = make_view(name, array, *arguments)
    if place.shape != source.shape:
        raise ValueError(f"{name}: src has shape {source.shape}, but its place has {place.shape}")
    if is_in_place(name, array, out):
        copy_into(place, copied(source) if np.may_share_memory(array, source) else source)
        return handed_over(array, out, ())
    sources = [array, source]
    target = destination(name, array.shape, native(array.dtype), out, sources, order_of(array))
    if source.size < array.size:
        copy_into(target, array)
    copy_into(make_view(name, target, *arguments), source)
    return handed_over(target, out, [input, src])


@operator(aten="select_scatter.out")
def select_scatter(
    input: ArrayLike, src: ArrayLike, dim: int, index: int, *, out: Out = None
) -> Tensor:
    """A copy of `input` with `src`, cast to its dtype, at `index` along `dim`."""
    return _with_part("select_scatter", input, src, out, selected, dim, index)


@operator(aten="slice_scatter.out")
def slice_scatter(
    input: ArrayLike,
    src: ArrayLike,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
    *,
    out: Out = None,
) -> Tensor:
    """A copy of `input` with `src`, cast to its dtype, at `start:end:step` along `dim`."""
    return _with_part("slice_scatter", input, src, out, sliced, dim, start, end, step)
