"""Whether arrays share memory. Each function takes ndarrays, or `Ref`s."""

from collections.abc import Collection, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.lib.array_utils import byte_bounds

from fastops._plan.refs import AnyArray, Buffer, Ref
from fastops._runtime.capi import address_of

_EFFORT = 100_000  # candidates that NumPy's exact test may try


def span_of(array: AnyArray) -> tuple[int, int]:
    """From the lowest byte to past the highest, counted from the first element."""
    reaches = [(n - 1) * stride for n, stride in zip(array.shape, array.strides, strict=True)]
    return sum(x for x in reaches if x < 0), sum(x for x in reaches if x > 0) + array.itemsize


def may_overlap(target: AnyArray, *others: AnyArray) -> bool:
    """Whether the span of memory of any of the others meets the target's."""
    return any(_spans_meet(target, other) for other in others)


def _spans_meet(a: Any, b: Any) -> bool:
    if type(a) is not Ref or type(b) is not Ref:
        return type(a) is not Ref and type(b) is not Ref and np.may_share_memory(a, b)
    if not (a.size and b.size):
        return False
    if a.buffer is not b.buffer:
        return b.buffer in a.buffer.overlaps
    (a_low, a_high), (b_low, b_high) = span_of(a), span_of(b)
    return a.offset + a_low < b.offset + b_high and b.offset + b_low < a.offset + a_high


def meeting_spans(arrays: Sequence[ndarray]) -> Iterator[tuple[int, int]]:
    """The positions of each two arrays whose spans meet. There may be thousands of arrays."""
    reaching: list[tuple[int, int]] = []
    for (start, end), at in sorted((byte_bounds(x), at) for at, x in enumerate(arrays) if x.size):
        reaching = [each for each in reaching if each[0] > start]
        yield from ((other, at) for _, other in reaching)
        reaching.append((end, at))


def shares_elements(a: ndarray, b: ndarray) -> bool:
    """Exact, unless that would take long. Interleaved arrays share none."""
    return np.may_share_memory(a, b, max_work=_EFFORT)  # type: ignore[arg-type]


def may_share_elements(a: Ref, b: Ref) -> bool:
    """`shares_elements` for views of one buffer. Of two buffers, only the spans are known."""
    if not _spans_meet(a, b):
        return False
    return a.buffer is not b.buffer or shares_elements(_without_memory(a), _without_memory(b))


def _without_memory(ref: Ref) -> ndarray:
    """An array whose layout may be looked at, but never its elements."""
    # NumPy 2.1 crashes here on a void dtype.
    layout = {"shape": ref.shape, "strides": ref.strides, "typestr": f"|S{ref.itemsize}"}
    interface = {**layout, "data": (2**62 + ref.offset, True), "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def starts_together(a: Any, b: Any) -> bool:
    if type(a) is not Ref or type(b) is not Ref:
        return type(a) is not Ref and type(b) is not Ref and address_of(a) == address_of(b)
    return a.offset == b.offset and (a.buffer is b.buffer or a.buffer.overlaps.get(b.buffer, False))


def lies_alike(a: AnyArray, b: AnyArray) -> bool:
    """Whether they have one shape, and the same stride along each axis that moves."""
    axes = zip(a.shape, a.strides, b.strides, strict=False)
    return a.shape == b.shape and all(n < 2 or x == y for n, x, y in axes)


def is_same_view(a: AnyArray, b: AnyArray) -> bool:
    return a is b or (a.dtype == b.dtype and lies_alike(a, b) and starts_together(a, b))


def overlaps_itself(array: ndarray) -> bool:
    """Two elements first differ along some axis; shifted, one of them is at index 0 there."""
    if array.size == 0 or array.flags.forc:
        return False
    blocks = (array[(0,) * axis] for axis in range(array.ndim))
    return any(shares_elements(block[:1], block[1:]) for block in blocks)


def note_overlaps(
    arguments: Sequence[Ref], arrays: Sequence[ndarray], written: Collection[Buffer]
) -> None:
    """Tell the buffers of a call's arguments how the written ones overlap."""
    for ref, array in zip(arguments, arrays, strict=True):
        ref.buffer.overlaps_itself = ref.buffer in written and overlaps_itself(array)
    for a, b in meeting_spans(arrays) if written else ():
        first, second = arguments[a].buffer, arguments[b].buffer
        if first in written or second in written:
            together = starts_together(arrays[a], arrays[b])
            first.overlaps[second] = second.overlaps[first] = together
