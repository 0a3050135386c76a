"""Copies of an array: as it is, or with all or part of it replaced."""

import numpy as np

from fastops._engine import operands
from fastops._engine.copy.destination import destination, handed_over, is_in_place
from fastops._engine.copy.strided import copied, copy_into, native, order_of
from fastops._engine.dims import one_dim
from fastops._engine.operands import as_int, as_tensor
from fastops._ops.define import ArrayLike, Out, Tensor, operator

_CHANNELS_LAST = {"channels_last": [0, 2, 3, 1], "channels_last_3d": [0, 2, 3, 4, 1]}


def _order_for(array: Tensor, memory_format: str | None) -> list[int] | None:
    if memory_format is None:
        return order_of(array)
    named = str(memory_format).removeprefix("torch.")
    if named == "preserve_format":
        return order_of(array)
    if named == "contiguous_format":
        return None
    if named not in _CHANNELS_LAST:
        raise ValueError(f"clone: unsupported memory_format {memory_format!r}")
    if len(order := _CHANNELS_LAST[named]) != array.ndim:
        raise ValueError(f"clone: {named} needs a {len(order)}-d array, got shape {array.shape}")
    return order


@operator()
def clone(input: ArrayLike, *, memory_format: str | None = None, out: Out = None) -> Tensor:
    """A dense copy that keeps the input's memory order.

    `memory_format` may ask for "contiguous_format", "channels_last" or "channels_last_3d".
    """
    array = as_tensor("clone", input)
    order = _order_for(array, memory_format)
    target = destination("clone", array.shape, native(array.dtype), out, [array], order)
    copy_into(target, array)
    return handed_over(target, out, [input])


@operator(twin=True)
def copy(self: ArrayLike, src: ArrayLike, non_blocking: bool = False, *, out: Out = None) -> Tensor:
    """`src`, broadcast to the shape of `self` and cast to its dtype. `np.copy` is `clone`."""
    model, source = as_tensor("copy", self), operands.as_operand("copy", src)
    source = np.asarray(operands.storable("copy", source, native(model.dtype)))
    if source.shape != model.shape != operands.broadcast("copy", [model.shape, source.shape]):
        raise ValueError(f"copy: shape {source.shape} does not broadcast to {model.shape}")
    target = destination("copy", model.shape, native(model.dtype), out, [source], order_of(model))
    copy_into(target, source)
    return handed_over(target, out, [self, src])


def _with_slice(
    name: str, array: Tensor, source: Tensor, axis: int, where: int | slice, out: Out
) -> Tensor:
    """The destination, holding `array` with `source` at this place along an axis."""
    key = (*[slice(None)] * axis, where, ...)
    if (shape := array[key].shape) != source.shape:
        raise ValueError(f"{name}: src has shape {source.shape}, but its place has {shape}")
    if is_in_place(name, array, out):
        copy_into(array[key], copied(source) if np.may_share_memory(array, source) else source)
        return array
    sources = [array, source]
    target = destination(name, array.shape, native(array.dtype), out, sources, order_of(array))
    if source.size < array.size:
        copy_into(target, array)
    copy_into(target[key], source)
    return target


def _axis_of(name: str, array: Tensor, dim: int) -> int:
    if not array.ndim:
        raise IndexError(f"{name}: a 0-d array has no dim {dim}")
    return one_dim(name, dim, array.ndim)


@operator()
def select_scatter(
    input: ArrayLike, src: ArrayLike, dim: int, index: int, *, out: Out = None
) -> Tensor:
    """A copy of `input` with `src`, cast to its dtype, at `index` along `dim`."""
    name = "select_scatter"
    array, source = as_tensor(name, input), as_tensor(name, src)
    axis, index = _axis_of(name, array, dim), as_int(name, "index", index)
    if not -array.shape[axis] <= index < array.shape[axis]:
        raise IndexError(f"{name}: index {index} is out of range for size {array.shape[axis]}")
    return handed_over(_with_slice(name, array, source, axis, index, out), out, [input, src])


@operator()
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
    name = "slice_scatter"
    array, source = as_tensor(name, input), as_tensor(name, src)
    axis, step = _axis_of(name, array, dim), as_int(name, "step", step)
    if step < 1:
        raise ValueError(f"{name}: step must be positive, got {step}")
    start = None if start is None else as_int(name, "start", start)
    end = None if end is None else as_int(name, "end", end)
    target = _with_slice(name, array, source, axis, slice(start, end, step), out)
    return handed_over(target, out, [input, src])
