"""Padding the last axes of an array. A negative width crops."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

from fastops._kernels.copy.destination import allocate, destination, handed_over
from fastops._kernels.copy.pieces import Piece, Span, assemble, whole
from fastops._kernels.copy.strided import copied, native
from fastops._ops.define import ArrayLike, Out, Tensor, operator
from fastops._ops.elements import as_element, number
from fastops._ops.sizes import integers
from fastops._plan.operands import as_tensor
from fastops._plan.strides import Shape, channels_last

Widths = tuple[tuple[int, int], ...]  # before and after, for every axis


def _widths(name: str, pad: Any, ndim: int) -> Widths:
    if not isinstance(pad, (list, tuple)):
        raise TypeError(f"{name}: pad must be a sequence of integers, got {pad!r}")
    return _paired(name, integers(name, "pad", pad), ndim)


@functools.lru_cache(maxsize=256)
def _paired(name: str, pad: tuple[int, ...], ndim: int) -> Widths:
    if len(pad) % 2 or len(pad) > 2 * ndim:
        raise ValueError(f"{name}: pad must hold at most {ndim} pairs of widths, got {pad}")
    return ((0, 0),) * (ndim - len(pad) // 2) + tuple(zip(pad[-2::-2], pad[::-2], strict=True))


def _kept(extent: int, before: int, after: int) -> Span:
    """What cropping leaves of an axis."""
    return Span(max(before, 0), extent + min(before, 0) + min(after, 0), max(-before, 0))


def _padded_shape(shape: Shape, widths: Widths) -> Shape:
    return tuple([n + before + after for n, (before, after) in zip(shape, widths, strict=True)])


def _framed(shapes: Sequence[Shape], widths: Widths) -> Iterator[Piece]:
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


@functools.lru_cache(maxsize=256)
def _framed_shape(name: str, shape: Shape, widths: Widths) -> Shape:
    for extent, pair in zip(shape, widths, strict=True):
        if _kept(extent, *pair).extent < 0:
            raise ValueError(f"{name}: widths {pair} crop more than an axis of {extent} has")
    return _padded_shape(shape, widths)


def _pad_with_constant(name: str, input: ArrayLike, pad: Any, value: Any, out: Out) -> Tensor:
    array = as_tensor(name, input)
    widths, dtype = _widths(name, pad, array.ndim), native(array.dtype)
    shape = _framed_shape(name, array.shape, widths)
    filler = as_element(name, "value", value, dtype)
    target = destination(name, shape, dtype, out, [array], channels_last(array))
    assemble(target, [array if array.dtype.isnative else copied(array), filler], _framed, widths)
    return handed_over(target, out, [input])


@functools.lru_cache(maxsize=256)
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


@operator(aten="constant_pad_nd.out")
def constant_pad_nd(
    input: ArrayLike, pad: Sequence[int], value: complex = 0, *, out: Out = None
) -> Tensor:
    """`input` with margins of `value`. `pad` holds (before, after) widths from the last axis on."""
    return _pad_with_constant("constant_pad_nd", input, pad, value, out)


@operator()
def pad(
    input: ArrayLike,
    pad: Sequence[int],
    mode: Literal["constant", "reflect", "replicate", "circular"] = "constant",
    value: float | None = None,
) -> Tensor:
    """`input` with margins. `pad` holds (before, after) widths from the last axis backwards.

    The margins hold `value`, the mirror image without the edge, the edge, or the opposite end.
    A negative width crops. Unlike torch, every mode takes every dtype and empty leading axes.
    """
    if not isinstance(mode, str) or (mode != "constant" and mode not in _MODES):
        raise ValueError(f"pad: unknown mode {mode!r}")
    if mode == "constant":
        if type(value) is int and -(2**53) < value < 0:
            value = float(value)  # as in torch, where this op's value never wraps
        return _pad_with_constant("pad", input, pad, 0 if value is None else value, None)
    array = as_tensor("pad", input)
    if value is not None and number("pad", "value", value):
        raise ValueError(f"pad: mode {mode!r} takes no value, got {value}")
    widths = _widths("pad", pad, array.ndim)
    shape, order = _extended_shape(array.shape, widths, len(pad) // 2, mode), channels_last(array)
    target = allocate("pad", shape, native(array.dtype), order)
    assemble(target, [array if array.dtype.isnative else copied(array)], _extended, widths, mode)
    return handed_over(target, None, [input])
