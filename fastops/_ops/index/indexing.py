"""Advanced indexing: several arrays of indices or masks, broadcast together."""

import functools
from collections.abc import Sequence
from typing import Any

from fastops._core import dtypes as dt
from fastops._kernels.index import results
from fastops._kernels.index.plans import Pattern
from fastops._kernels.index.results import gathered, scattered
from fastops._kernels.index.sites import ASSIGN, Sites
from fastops._kernels.search.nonzero import nonzero_indices
from fastops._ops.define import ArrayLike, Out, Tensor, operator
from fastops._ops.index.index_patterns import as_indices
from fastops._ops.index.masks import masked_fill, masked_select
from fastops._ops.index.scattering import as_values
from fastops._ops.settings import check_flags
from fastops._plan import operands
from fastops._plan.describing import describing, needs_data, placeholder
from fastops._plan.operands import as_tensor


def _is_mask(index: Tensor | None) -> bool:
    return index is not None and index.dtype.char in "?B"


def _is_whole_mask(listed: list[Tensor | None], array: Tensor) -> bool:
    """Whether the index is one bool for each element, which needs no list of coordinates."""
    mask = listed[0]
    return (
        len(listed) == 1 and mask is not None and (mask.dtype, mask.shape) == (dt.BOOL, array.shape)
    )


def _listed(name: str, indices: Any) -> list[Tensor | None]:
    if not isinstance(indices, (list, tuple)):
        raise TypeError(f"{name}: indices must be a list or tuple, got {type(indices).__name__}")
    listed = [None if each is None else as_tensor(name, each) for each in indices]
    if all(each is None for each in listed):
        raise ValueError(f"{name}: at least one index is needed, got {indices!r}")
    return listed


def _sites(name: str, shape: tuple[int, ...], listed: list[Tensor | None]) -> Sites:
    """A mask stands for the coordinates of its true elements."""
    indices: list[Tensor] = []
    axes: list[int] = []
    lone_masks: list[tuple[int, ...]] = []  # the shapes that 0-d masks broadcast the others with
    axis = first = 0
    for index in listed:
        width = index.ndim if index is not None and _is_mask(index) else 1
        if axis + width > len(shape):
            raise IndexError(f"{name}: too many indices for an array of shape {shape}")
        if index is None:
            first += not (axes or lone_masks)
        elif not _is_mask(index):
            indices.append(as_indices(name, index))
        elif index.shape != shape[axis : axis + width]:
            raise IndexError(f"{name}: the mask {index.shape} does not match {shape} at dim {axis}")
        elif width:
            indices.extend(_coordinates(index).T)
        else:
            lone_masks.append((1 if describing() else int(index.any()),))
        if index is not None:
            axes.extend(range(axis, axis + width))
        axis += width
    shapes = (*(index.shape for index in indices), *lone_masks)
    return Sites(name, _pattern(name, shape, tuple(axes), first, shapes), indices)


def _coordinates(mask: Tensor) -> Tensor:
    return placeholder((1, mask.ndim), dt.INT64) if describing() else nonzero_indices(mask)


@functools.lru_cache(maxsize=1024)
def _pattern(
    name: str,
    shape: tuple[int, ...],
    axes: tuple[int, ...],
    first: int,
    index_shapes: tuple[tuple[int, ...], ...],
) -> Pattern:
    """The indices' axes replace the indexed ones if those are adjacent, and else come first."""
    try:
        common = operands.broadcast(name, index_shapes)
    except ValueError as error:
        raise IndexError(str(error)) from None
    others = [axis for axis in range(len(shape)) if axis not in axes]
    at = first if axes == tuple(range(first, first + len(axes))) else 0
    kept = *others[:at], *[None] * len(common), *others[at:]
    extents = [shape[axis] for axis in others]
    return Pattern((*extents[:at], *common, *extents[at:]), kept, axes, len(others) - at, True)


@operator(aten="index.Tensor_out")
def index(input: ArrayLike, indices: Sequence[ArrayLike | None], *, out: Out = None) -> Tensor:
    """`input[indices]` for arrays of integers or bools, with None for a whole axis.

    Negative indices count from the end. As in torch, a uint8 array is a mask.
    """
    array, listed = as_tensor("index", input), _listed("index", indices)
    if any(map(_is_mask, listed)):
        needs_data("index")
    if out is None and _is_whole_mask(listed, array):
        return operands.like_inputs(masked_select(array, listed[0]), (input, *indices))
    return gathered(_sites("index", array.shape, listed), array, out, (input, *indices))


@functools.lru_cache(maxsize=1024)
def _check_values(values: tuple[int, ...], shape: tuple[int, ...]) -> None:
    pairs = zip(reversed(values), reversed(shape), strict=False)
    if len(values) > len(shape) or any(given not in (1, needed) for given, needed in pairs):
        raise ValueError(f"index_put: values of shape {values} do not broadcast to {shape}")


@operator(in_place=True, aten="index_put.out")
def index_put(
    input: ArrayLike,
    indices: Sequence[ArrayLike | None],
    values: ArrayLike,
    accumulate: bool = False,
    *,
    out: Out = None,
) -> Tensor:
    """The input with `values`, broadcast, at the elements that `index` would read.

    Where indices repeat, the last one wins, or with `accumulate` all are added to the input.
    """
    name = "index_put"
    array, listed = as_tensor(name, input), _listed(name, indices)
    source = as_values(name, values, array)
    check_flags(name, accumulate=accumulate)
    inputs = input, *indices, values
    if source.shape in ((), (1,)) and not accumulate and _is_whole_mask(listed, array):
        if out is not None:
            operands.as_outs(name, out, array.shape, [dt.canonical(name, array.dtype)])
        filled = masked_fill(array, listed[0], source.reshape(()), out=out)
        return operands.like_inputs(filled, inputs) if out is None else out
    sites = _sites(name, array.shape, listed)
    if not (describing() and any(map(_is_mask, listed))):
        _check_values(source.shape, sites.pattern.shape)
    update = results.SUM if accumulate else ASSIGN
    return scattered(sites, array, source, out, inputs, update)
