"""Planning a sum of products over labelled axes as steps on one or two arrays at a time."""

import bisect
import collections
import heapq
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

Labels: TypeAlias = tuple[int, ...]
Shape: TypeAlias = tuple[int, ...]

_MOST_PARTNERS = 32  # tried for each label of a term, so that planning takes about linear time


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

    uses = collections.Counter(itertools.chain(output, *views))
    openings = []
    for view in views:
        summed = tuple(axis for axis, label in enumerate(view) if uses[label] == 1)
        openings.append(Opening(tuple(view.values()), tuple(extents[x] for x in view), summed))
    opened = [tuple(label for label in view if uses[label] > 1) for view in views]

    pending = _Pending(opened, output, extents)
    pairings = [pending.multiply_cheapest_pair() for _ in opened[1:]]
    (last,) = pending.terms.values()
    order = tuple(last.index(label) for label in output if label in extents)
    closing = Arrangement(order, tuple(extents.get(label, 1) for label in output))
    return Plan(tuple(openings), tuple(pairings), closing)


class _Pending:
    """The terms that are still to be multiplied, numbered in the order in which they came.

    A product keeps every label that another term has. So it changes no other pair's cost, and each
    cost is worked out once.
    """

    def __init__(self, terms: list[Labels], output: Labels, extents: dict[int, int]) -> None:
        self.terms: dict[int, Labels] = {}
        self._output, self._extents = output, extents
        self._uses = collections.Counter(itertools.chain(output, *terms))
        self._numbers: list[int] = []  # of the terms, by position
        self._holders: dict[int, list[int]] = collections.defaultdict(list)  # of each label
        self._pairs: list[tuple[int, int, int, int]] = []  # a heap of two costs and two terms
        self._sizes: list[tuple[int, int]] = []  # a heap of a size and a term
        self._counter = itertools.count()
        for term in terms:
            self._add(term)

    def multiply_cheapest_pair(self) -> Pairing:
        pair = self._cheapest_pair()
        first, second = (bisect.bisect_left(self._numbers, number) for number in pair)
        a, b = (self.terms[number] for number in pair)
        pairing, product = _pairing(
            a, b, (first, second), self._kept(a, b), self._output, self._extents
        )
        for number in pair:
            for numbers in (self._numbers, *map(self._holders.__getitem__, self.terms.pop(number))):
                del numbers[bisect.bisect_left(numbers, number)]
        self._uses.subtract(a + b)
        self._uses.update(product)
        self._add(product)
        return pairing

    def _cheapest_pair(self) -> tuple[int, int]:
        """Of the pairs that share a label, the one that frees most memory; else the smallest."""
        for *_, first, second in _popped(self._pairs):
            if first in self.terms and second in self.terms:
                return first, second
        smallest = (number for _, number in _popped(self._sizes) if number in self.terms)
        first, second = sorted(itertools.islice(smallest, 2))
        return first, second

    def _add(self, term: Labels) -> None:
        number, size = next(self._counter), self._size(term)
        for partner in {x for label in term for x in self._holders[label][-_MOST_PARTNERS:]}:
            other = self.terms[partner]
            growth = self._size(self._kept(term, other)) - size - self._size(other)
            heapq.heappush(self._pairs, (growth, self._size({*term, *other}), partner, number))
        heapq.heappush(self._sizes, (size, number))
        self.terms[number] = term
        for numbers in (self._numbers, *map(self._holders.__getitem__, term)):
            numbers.append(number)

    def _kept(self, a: Labels, b: Labels) -> set[int]:
        """The labels of two terms that the output or another term has too."""
        return {label for label in a + b if self._uses[label] > (label in a) + (label in b)}

    def _size(self, labels: Iterable[int]) -> int:
        return math.prod(map(self._extents.__getitem__, labels))


def _popped(heap: list[Any]) -> Iterator[Any]:
    while heap:
        yield heapq.heappop(heap)


def _pairing(
    a: Labels,
    b: Labels,
    positions: tuple[int, int],
    needed: set[int],
    output: Labels,
    extents: dict[int, int],
) -> tuple[Pairing, Labels]:
    def size(labels: Iterable[int]) -> int:
        return math.prod(extents[label] for label in labels)

    def arranged(term: Labels, groups: list[list[int]]) -> Arrangement:
        """Each group of labels becomes one axis."""
        present = [[label for label in group if label in term] for group in groups]
        return Arrangement(
            tuple(map(term.index, itertools.chain(*present))), (*map(size, present),)
        )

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
