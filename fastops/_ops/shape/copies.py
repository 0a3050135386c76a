"""Copies of an array: as it is, or with all or part of it replaced."""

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
from fastops._ops.shape.splitting import selected, sliced
from fastops._plan import operands
from fastops._plan.overlap import may_overlap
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


def _with_part(
    name: str, input: Tensor, src: Tensor, out: Out, make_view: Any, *arguments: Any
) -> Tensor:
    """`input` with `src` in the place of `make_view(name, input, *arguments)`.

    The place tends to move from call to call, so it is in no plan.
    """
    place, dtype = make_view(name, input, *arguments), native(input.dtype)
    if place.shape != src.shape:
        raise ValueError(f"{name}: src has shape {src.shape}, but its place has {place.shape}")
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
