"""`out=`: checking it, and having an op's results written there, directly if that is safe."""

import collections
from collections.abc import Sequence
from typing import Any

from numpy import ndarray

from fastops._kernels.copy.strided import copied, copy_into, native
from fastops._plan import operands
from fastops._plan.overlap import (
    is_same_view,
    lies_alike,
    may_overlap,
    meeting_spans,
    shares_elements,
)
from fastops._plan.plan import fills_its_buffer
from fastops._plan.refs import Buffer, Ref
from fastops._plan.steps import Host, Into, Recording, Step, refs_in, replaced


def targets_for(name: str, result: Any, out: Any) -> list[tuple[Ref, Ref]]:
    """Each of the results with its array in `out`, checked."""
    results = list(refs_in([result]))
    if type(result) is not Ref and not (isinstance(out, tuple | list) and len(out) == len(results)):
        raise TypeError(f"{name}: out must be a tuple of {len(results)} arrays")
    targets = [operands.as_out(name, x) for x in ([out] if type(result) is Ref else out)]
    for each, target in zip(results, targets, strict=True):
        operands.check_out(name, target, each.shape, native(each.dtype))
    return list(zip(results, targets, strict=True))


def copy_to_out(name: str, result: Any, out: Any) -> Any:
    """Record copies of the results into `out`. Returns what the op does."""
    pairs = targets_for(name, result, out)
    copy_all(pairs)
    return with_targets(result, pairs)


def with_targets(result: Any, pairs: Sequence[tuple[Ref, Ref]]) -> Any:
    targets = (target for _, target in pairs)
    return replaced(result, lambda leaf: next(targets) if type(leaf) is Ref else leaf)


def copy_all(pairs: Sequence[tuple[Ref, Ref]]) -> None:
    """A result may be a view of an input, and so of `out`. All such are read before any write."""
    targets = [target for _, target in pairs]
    pending = [(x, target) for x, target in pairs if not is_same_view(x, target)]
    for source, target in [(_apart(x, targets), target) for x, target in pending]:
        copy_into(target, source)


def _apart(source: Ref, targets: Sequence[Ref]) -> Ref:
    is_exposed = source.buffer.is_argument and may_overlap(source, *targets)
    return copied(source) if is_exposed else source


def move_results(
    pairs: Sequence[tuple[Ref, Ref]], items: Recording, arguments: Sequence[Ref]
) -> dict[Buffer, Buffer]:
    """Have results computed in their targets, where that is safe. Returns `Plan`'s `moved`."""
    moved: dict[Buffer, Buffer] = {}
    last = items[-1] if len(items) and isinstance(items[-1], Step) else None
    of_last = {id(x) for x in refs_in([last.results])} if last else set()
    by_buffer = {x.buffer: x for x in arguments}
    counts = collections.Counter(result.buffer for result, _ in pairs)
    barred = {
        x.buffer
        for item in items
        if isinstance(item, Step) and item.into == Into.NOTHING
        for x in refs_in([item.results])
    }
    for result, target in pairs:
        buffer = result.buffer
        if buffer.is_argument or buffer.data is not None or counts[buffer] > 1 or buffer in barred:
            continue
        # Only a step that is alone in knowing the result can still be told of another layout.
        is_free = id(result) in of_last and buffer.writers == 1 and not buffer.is_viewed
        into, over = (last.into, last.over) if last and is_free else (Into.SAME_LAYOUT, ())
        met = [by_buffer[x] for x in target.buffer.overlaps]
        if not all(any(x is y for y in over) and is_same_view(x, target) for x in met):
            continue
        is_alike = lies_alike(result, target) and target.flags.aligned and fills_its_buffer(result)
        needed = Into.SAME_LAYOUT if is_alike else Into.ANY_STRIDES
        if into < (needed if target.dtype == result.dtype else Into.ANY_DTYPE):
            continue
        if is_free:
            keeps_strides = is_alike and target.dtype == result.dtype  # they differ on unit axes
            result.strides = result.strides if keeps_strides else target.strides
            result.buffer, result.dtype = target.buffer, target.dtype
        else:
            moved[buffer], buffer.is_argument = target.buffer, True
    return moved


def overlap_check(name: str, targets: Sequence[Ref]) -> list[Host]:
    """Spans that meet may only be interleaved, which just the arrays themselves can tell."""
    buffers = {x.buffer for x in targets}
    if all(buffers.isdisjoint(x.overlaps) for x in buffers):
        return []
    return [Host(_refuse_overlap, name, list(targets))]


def _refuse_overlap(name: str, arrays: list[ndarray]) -> None:
    if any(shares_elements(arrays[a], arrays[b]) for a, b in meeting_spans(arrays)):
        raise ValueError(f"{name}: the outputs overlap each other")
