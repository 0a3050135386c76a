"""Padding the last axes of an array. A negative width crops."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

from fastops._kernels.copy.pieces import Piece, Span, assemble, whole
from fastops._kernels.copy.strided import copied, native
from fastops._ops.define import Ref, operator
from fastops._ops.elements import as_element, number
from fastops._ops.samples import call
from fastops._ops.shape.allocation import new_result
from fastops._ops.sizes import integers
from fastops._plan.strides import Shape, channels_last

Widths = tuple[tuple[int, int], ...]  # before and after, for every axis


def _widths(name: str, pad: Any, ndim: int) -> Widths:
    if not isinstance(pad, (list, tuple)):
        raise TypeError(f"{name}: pad must be a sequence of integers, got {pad!r}")
    pad = integers(name, "pad", pad)
    if len(pad) % 2 or len(pad) > 2 * ndim:
        raise ValueError(f"{name}: pad must hold at most {ndim} pairs of widths, got {pad}")
    return ((0, 0),) * (ndim - len(pad) // 2) + tuple(zip(pad[-2::-2], pad[::-2], strict=True))


def _kept(extent: int, before: int, after: int) -> Span:
    """What cropping leaves of an axis."""
    return Span(max(before, 0), extent + min(before, 0) + min(after, 0), max(-before, 0))


def _padded_shape(shape: Shape, widths: Widths) -> Shape:
    return tuple([n + before + after for n, (before, after) in zip(shape, widths, strict=True)])


def framed(shapes: Sequence[Shape], widths: Widths) -> Iterator[Piece]:
    """Source 0 inside margins of source 1. The outer axes' margins take the corners."""
    spans = whole(_padded_shape(shapes[0], widths))
    for axis, (extent, (before, after)) in enumerate(zip(shapes[0], widths, strict=True)):
        kept = _kept(extent, before, after)
        for margin in Span(0, before), Span(kept.to + kept.extent, after):
            yield 1, [*spans[:axis], margin, *spans[axis + 1 :]]
        spans[axis] = kept
    yield 0, spans


def _reflected(extent: int, before: int, after: int) -> list[Span]:
    left, right = Span(0, before, before, -1), Span(before + extent, after, extent - 2, -1)
    return [left, Span(before, extent), right]


def _replicated(extent: int, before: int, after: int) -> list[Span]:
    return [
        Span(0, before, 0, 0),
        Span(before, extent),
        Span(before + extent, after, extent - 1, 0),
    ]


def _wrapped(extent: int, before: int, after: int) -> list[Span]:
    kept = _kept(extent, before, after)
    left = Span(0, before, kept.start + kept.extent - before)
    return [left, kept, Span(kept.to + kept.extent, after, kept.start)]


_MODES: dict[str, Callable[[int, int, int], list[Span]]] = {
    "reflect": _reflected,
    "replicate": _replicated,
    "circular": _wrapped,
}


def _clipped(span: Span, extent: int) -> Span:
    """The part of a span that falls on a target axis of this extent."""
    to, end = max(span.to, 0), min(span.to + span.extent, extent)
    return Span(to, end - to, span.start + (to - span.to) * span.step, span.step)


def _extended(shapes: Sequence[Shape], widths: Widths, mode: str) -> Iterator[Piece]:
    choices = []
    for extent, (before, after) in zip(shapes[0], widths, strict=True):
        spans = (_clipped(x, before + extent + after) for x in _MODES[mode](extent, before, after))
        choices.append([span for span in spans if span.extent > 0])
    return ((0, spans) for spans in itertools.product(*choices))


def _pad_with_constant(name: str, input: Ref, pad: Any, value: Any) -> Ref:
    widths, dtype = _widths(name, pad, input.ndim), native(input.dtype)
    for extent, (before, after) in zip(input.shape, widths, strict=True):
        if extent + min(before, 0) + min(after, 0) < 0:
            raise ValueError(
                f"{name}: widths {before, after} crop more than an axis of {extent} has"
            )
    shape, filler = _padded_shape(input.shape, widths), as_element(name, "value", value, dtype)
    result = new_result(name, [input], shape, dtype, channels_last(input))
    source = input if input.dtype.isnative else copied(input)
    return assemble(result, [source, filler], framed, widths)


def _extended_shape(shape: Shape, widths: Widths, padded: int, mode: str) -> Shape:
    if padded not in (1, 2, 3) or len(shape) - padded not in (1, 2):
        raise ValueError(
            f"pad: mode {mode!r} pads 1 to 3 axes that follow 1 or 2 others, "
            f"got {padded} pairs of widths for shape {shape}"
        )
    for extent, (before, after) in zip(shape[-padded:], widths[-padded:], strict=True):
        if mode == "circular":
            fits = max(before, after, 0) <= _kept(extent, before, after).extent
        else:
            fits = extent > 0 and before + extent + after > 0
            fits &= mode == "replicate" or max(before, after) < extent
        if not fits:
            raise ValueError(
                f"pad: mode {mode!r} cannot pad an axis of {extent} by {before, after}"
            )
    return _padded_shape(shape, widths)


@operator(
    aten="constant_pad_nd constant_pad_nd.out",
    direct_at_first=True,
    samples=lambda d: [call(d.image(2), (1, 1, 2, 2))],
)
def constant_pad_nd(input: Ref, pad: Sequence[int], value: complex = 0) -> Ref:
    """`input` with margins of `value`. `pad` holds (before, after) widths from the last axis on."""
    return _pad_with_constant("constant_pad_nd", input, pad, value)


@operator(
    direct_at_first=True,
    samples=lambda d: [call(d.image(2), (1, 1, 2, 2), mode) for mode in ("constant", *_MODES)],
    aten="reflection_pad1d reflection_pad2d reflection_pad3d replication_pad2d replication_pad3d",
)
def pad(
    input: Ref,
    pad: Sequence[int],
    mode: Literal["constant", "reflect", "replicate", "circular"] = "constant",
    value: float | None = None,
) -> Ref:
    """`input` with margins. `pad` holds (before, after) widths from the last axis backwards.

    The margins hold `value`, the mirror image without the edge, the edge, or the opposite end.
    A negative width crops. Unlike torch, every mode takes every dtype and empty leading axes.
    """
    if not isinstance(mode, str) or (mode != "constant" and mode not in _MODES):
        raise ValueError(f"pad: unknown mode {mode!r}")
    if mode == "constant":
        if type(value) is int and -(2**53) < value < 0:
            value = float(value)  # as in torch, where this op's value never wraps
        return _pad_with_constant("pad", input, pad, 0 if value is None else value)
    if value is not None and number("pad", "value", value):
        raise ValueError(f"pad: mode {mode!r} takes no value, got {value}")
    widths = _widths("pad", pad, input.ndim)
    shape = _extended_shape(input.shape, widths, len(pad) // 2, mode)
    result = new_result("pad", [input], shape, native(input.dtype), channels_last(input))
    source = input if input.dtype.isnative else copied(input)
    return assemble(result, [source], _extended, widths, mode)
