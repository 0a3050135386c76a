"""Copies of an array: as it is, or with all or part of it replaced."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastops._dispatch.call import deliver
from fastops._kernels.copy import eager
from fastops._kernels.copy.strided import copied, copy_into, native
from fastops._ops.define import Out, Ref, Tensor, operator
from fastops._ops.samples import call
from fastops._ops.shape import samples
from fastops._ops.shape.allocation import can_write_now, new_result
from fastops._ops.shape.factories import chosen_order
from fastops._ops.shape.restriding import diagonal_of, strided
from fastops._ops.shape.splitting import selected, sliced
from fastops._plan import operands
from fastops._plan.overlap import may_overlap, overlaps_itself
from fastops._plan.storage import storage_of
from fastops._plan.strides import order_of


@operator(aten="clone clone.out", direct_at_first=True, samples=samples.matrix)
def clone(input: Ref, *, memory_format: str | None = None) -> Ref:
    """A dense copy that keeps the input's memory order.

    `memory_format` may ask for "contiguous_format", "channels_last" or "channels_last_3d".
    """
    order = chosen_order("clone", memory_format, input.ndim, input)
    result = new_result("clone", [input], input.shape, native(input.dtype), order)
    return eager.write(copy_into, result, input)


@operator(
    in_place=True, aten="copy copy.out", direct_at_first=True, samples=lambda d: [call(d.x, d.y)]
)
def copy(
    self: Ref, src: Ref | complex, non_blocking: bool = False, *, out: Ref | None = None
) -> Ref:
    """`src`, broadcast to the shape of `self` and cast to its dtype. `np.copy` is `clone`."""
    shape, dtype = self.shape, native(self.dtype)
    source = src if isinstance(src, Ref) else np.asarray(operands.storable("copy", src, dtype))
    if source.shape != shape != operands.broadcast("copy", [shape, source.shape]):
        raise ValueError(f"copy: shape {source.shape} does not broadcast to {shape}")
    if out is None or not can_write_now("copy", out, shape, dtype, [source]):
        out = new_result("copy", [self], shape, dtype, order_of(self))
    return eager.write(copy_into, out, source, over=[self])


def _check_fit(name: str, place: Tensor, src: Tensor) -> None:
    if place.shape != src.shape:
        raise ValueError(f"{name}: src has shape {src.shape}, but its place has {place.shape}")


def _with_part(
    name: str, input: Tensor, src: Tensor, out: Out, make_view: Any, *arguments: Any
) -> Tensor:
    """`input` with `src` in the place of `make_view(name, input, *arguments)`.

    The place tends to move from call to call, so it is in no plan.
    """
    place, dtype = make_view(name, input, *arguments), native(input.dtype)
    _check_fit(name, place, src)
    if out is None:
        result = new_result(name, [input, src], input.shape, dtype, order_of(input))
        if src.size < input.size:
            copy_into(result, input)
    else:
        if operands.as_out(name, out).dtype != dtype or may_overlap(out, src):
            src = copied(src, dtype)
        result = deliver(name, input, out)  # which copies nothing if they are the same view
    copy_into(make_view(name, result, *arguments), src)
    return result


@operator(
    aten="select_scatter select_scatter.out",
    samples=lambda d: [call(d.x, d.row, dim, 1) for dim in (0, 1)],
)
def select_scatter(input: Tensor, src: Tensor, dim: int, index: int, *, out: Out = None) -> Tensor:
    """A copy of `input` with `src`, cast to its dtype, at `index` along `dim`."""
    return _with_part("select_scatter", input, src, out, selected, dim, index)


@operator(
    aten="slice_scatter slice_scatter.out",
    samples=lambda d: [call(d.x, d(d.n, d.n // 2), 1, 0, d.n, 2)],
)
def slice_scatter(
    input: Tensor,
    src: Tensor,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
    *,
    out: Out = None,
) -> Tensor:
    """A copy of `input` with `src`, cast to its dtype, at `start:end:step` along `dim`."""
    return _with_part("slice_scatter", input, src, out, sliced, dim, start, end, step)


@operator(aten="diagonal_scatter diagonal_scatter.out", samples=lambda d: [call(d.x, d.row)])
def diagonal_scatter(
    input: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1, *, out: Out = None
) -> Tensor:
    """A copy of `input` with `src`, cast to its dtype, in the place of this `diagonal`."""
    return _with_part("diagonal_scatter", input, src, out, diagonal_of, offset, dim1, dim2)


@operator(
    aten="as_strided_scatter as_strided_scatter.out",
    sees_whole_buffer=True,
    samples=lambda d: [call(d.x, d(d.n, d.n // 2), (d.n, d.n // 2), (d.n, 2))],
)
def as_strided_scatter(
    input: Tensor,
    src: Tensor,
    size: Sequence[int],
    stride: Sequence[int],
    storage_offset: int | None = None,
) -> Tensor:
    """What `input` would hold if `src` were written to this `as_strided` view of its buffer.

    The view must not overlap itself.
    """
    name, dtype = "as_strided_scatter", native(input.dtype)
    place = strided(name, input, size, stride, storage_offset)
    _check_fit(name, place, src)
    if isinstance(input, Ref) or isinstance(src, Ref):  # as for `strided`, only the shape is good
        return new_result(name, [input, src], input.shape, dtype)
    if overlaps_itself(place):
        raise ValueError(f"{name}: size {size} with stride {stride} overlaps itself")
    if not input.size:
        return copied(input)
    storage, start = storage_of(name, input)
    memory = copied(np.asarray(storage).ravel("K").view(np.uint8))
    twin = np.ndarray(input.shape, input.dtype, memory, start, input.strides)
    copy_into(strided(name, twin, size, stride, storage_offset), src)
    is_whole = twin.flags.forc and twin.nbytes == memory.nbytes and twin.dtype == dtype
    return twin if is_whole else copied(twin)
