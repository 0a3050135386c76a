"""Planning a sum of products over labelled axes as steps on one or two arrays at a time."""

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

Labels: TypeAlias = tuple[int, ...]
Shape: TypeAlias = tuple[int, ...]


class Opening(NamedTuple):
    """What happens to an operand on its own."""

    axes: tuple[tuple[int, ...], ...]  # those behind each axis of a view; several are a diagonal
    shape: Shape  # of that view, which has no axis of length 1
    summed: tuple[int, ...]  # its axes that nothing else needs


class Arrangement(NamedTuple):
    order: tuple[int, ...]
    shape: Shape  # after transposing to that order


class Pairing(NamedTuple):
    """Two arrays leave the list, and their product joins its end.

    They are arranged as matrices if `as_matrices`, and else to broadcast, with `summed` last.
    """

    positions: tuple[int, int]
    arrangements: tuple[Arrangement, Arrangement]
    summed: tuple[int, ...]
    as_matrices: bool
    shape: Shape


class Plan(NamedTuple):
    openings: tuple[Opening, ...]
    pairings: tuple[Pairing, ...]
    closing: Arrangement


@functools.lru_cache(maxsize=512)
def plan(terms: tuple[Labels, ...], shapes: tuple[Shape, ...], output: Labels) -> Plan:
    """For operands whose axes of one label have one length, or length 1."""
    extents: dict[int, int] = {}
    views: list[dict[int, tuple[int, ...]]] = []
    for term, shape in zip(terms, shapes, strict=True):
        views.append({})
        for axis, (label, extent) in enumerate(zip(term, shape, strict=True)):
            if extent != 1:
                extents[label] = extent
                views[-1][label] = (*views[-1].get(label, ()), axis)

    openings, pending = [], []
    for position, view in enumerate(views):
        needed = _needed(views, [position], output)
        summed = tuple(axis for axis, label in enumerate(view) if label not in needed)
        openings.append(Opening(tuple(view.values()), tuple(extents[x] for x in view), summed))
        pending.append(tuple(label for label in view if label in needed))

    pairings = []
    while len(pending) > 1:
        positions = _cheapest_pair(pending, output, extents)
        pairing, labels = _pairing(pending, positions, output, extents)
        pairings.append(pairing)
        pending = [x for at, x in enumerate(pending) if at not in positions] + [labels]
    order = tuple(pending[0].index(label) for label in output if label in extents)
    closing = Arrangement(order, tuple(extents.get(label, 1) for label in output))
    return Plan(tuple(openings), tuple(pairings), closing)


def _needed(terms: Sequence[Iterable[int]], positions: Sequence[int], output: Labels) -> set[int]:
    """The labels that are still of use once the terms at these positions are gone."""
    return set(output).union(*(term for at, term in enumerate(terms) if at not in positions))


def _cheapest_pair(terms: list[Labels], output: Labels, extents: dict[int, int]) -> tuple[int, int]:
    """Greedily: of the pairs that share a label, the one that frees the most memory."""

    def size(labels: Iterable[int]) -> int:
        return math.prod(extents[label] for label in labels)

    def cost(positions: tuple[int, int]) -> tuple[bool, int, int]:
        a, b = (set(terms[at]) for at in positions)
        growth = size((a | b) & _needed(terms, positions, output)) - size(a) - size(b)
        return a.isdisjoint(b), growth, size(a | b)

    return min(itertools.combinations(range(len(terms)), 2), key=cost)


def _pairing(
    terms: list[Labels], positions: tuple[int, int], output: Labels, extents: dict[int, int]
) -> tuple[Pairing, Labels]:
    def size(labels: Iterable[int]) -> int:
        return math.prod(extents[label] for label in labels)

    def arranged(term: Labels, groups: list[list[int]]) -> Arrangement:
        """Each group of labels becomes one axis."""
        present = [[label for label in group if label in term] for group in groups]
        return Arrangement(
            tuple(map(term.index, itertools.chain(*present))), (*map(size, present),)
        )

    a, b = (terms[at] for at in positions)
    needed = _needed(terms, positions, output)
    shared = [x for x in max(a, b, key=size) if x in a and x in b]  # the larger may need no copy
    batch, inner = [x for x in shared if x in needed], [x for x in shared if x not in needed]
    rows, columns = [x for x in a if x not in b], [x for x in b if x not in a]
    kept = batch + rows + columns
    as_matrices = bool(inner and (rows or columns))
    if as_matrices:
        stack = [[label] for label in batch]
        both = arranged(a, [*stack, rows, inner]), arranged(b, [*stack, inner, columns])
    else:
        kept.sort(key=lambda label: output.index(label) if label in output else len(output))
        each = [[label] for label in kept + inner]
        both = arranged(a, each), arranged(b, each)
    summed, shape = tuple(range(-len(inner), 0)), tuple(extents[label] for label in kept)
    return Pairing(positions, both, summed, as_matrices, shape), tuple(kept)
