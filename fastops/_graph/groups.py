"""Deciding which nodes are stored, and in which kernel each is computed.

The choices depend on which shapes are equal or broadcast and never on a size, so that new sizes
find the same kernels.
"""

import collections
import dataclasses
from collections.abc import Sequence

from fastops._core import dtypes as dt
from fastops._graph import kernels
from fastops._graph.kernels import MOST_OUTPUTS, MOST_ROW_FOLDS, ROW_PASSES
from fastops._graph.nodes import Folding, Graph, Map, Node
from fastops._plan.steps import Step

_WORTH_REPEATING = 4  # nodes that a second kernel computes again rather than load


@dataclasses.dataclass(eq=False)
class Group:
    """One kernel or step. Its last root tells which kind."""

    roots: list[Node]  # the nodes that it stores
    members: list[Node]  # all that it computes, in order
    row_axes: tuple[int, ...] | None = None  # of the folds that a map has taken in

    @property
    def domain(self) -> tuple[int, ...]:
        return self.roots[-1].domain

    @property
    def is_pointwise(self) -> bool:
        return isinstance(self.roots[-1].work, Map) and self.row_axes is None

    @property
    def leaves(self) -> list[Node]:
        """The operands from outside, in the order of their first use."""
        members = set(self.members)
        used = (x for node in self.members for x in node.operands if x not in members)
        return list(dict.fromkeys(used))


def grouped(graph: Graph) -> list[Group]:
    """The groups, in an order in which they can run."""
    apart: set[Node] = set()
    while True:
        groups = _Grouping(graph, apart).groups
        crowded = [group for group in groups if _has_too_many_arrays(group)]
        if not crowded:
            return groups
        for group in crowded:
            apart.update(_cuts(group, apart))


def _most_arrays(group: Group) -> int:
    return kernels.MOST_MAPPED_ARRAYS if group.is_pointwise else kernels.MOST_FOLDED_ARRAYS


def _has_too_many_arrays(group: Group) -> bool:
    is_kernel = not isinstance(group.roots[-1].work, Step)
    return is_kernel and sum(not x.is_scalar for x in group.leaves) > _most_arrays(group)


def _cuts(group: Group, apart: set[Node]) -> list[Node]:
    """Nodes to store, so that no other depends on too many arrays."""
    sources: dict[Node, set[Node]] = {x: set() if x.is_scalar else {x} for x in group.leaves}
    cuts = []
    for node in group.members:
        while len(union := set().union(*(sources[x] for x in node.operands))) > _most_arrays(group):
            cuts.append(widest := max(node.operands, key=lambda x: len(sources[x])))
            sources[widest] = {widest}
        sources[node] = union
    return cuts or [next(root for root in group.roots if root not in apart)]


class _Grouping:
    """Goes backwards, so that a node's consumers have their groups before it gets its own."""

    def __init__(self, graph: Graph, apart: set[Node]) -> None:
        self._apart, self._stored = apart, {*graph.outputs, *apart}
        self._levels: dict[Node, int] = collections.defaultdict(int)
        self._sizes: dict[Node, int] = collections.defaultdict(int)
        self._row_domains: dict[Node, tuple[int, ...]] = {}
        self._consumers: dict[Node, list[Node]] = collections.defaultdict(list)
        for node in graph.nodes:
            self._survey(node)

        self._owners: dict[Node, list[Group]] = {}
        self._open: dict[object, Group] = {}
        self.groups: list[Group] = []
        for node in reversed(graph.nodes):
            self._place(node)
        position = {node: index for index, node in enumerate(graph.nodes)}
        for group in self.groups:
            group.roots.reverse()
            group.members.reverse()
        self.groups.sort(key=lambda g: (self._levels[g.roots[-1]], position[g.roots[-1]]))

    def _survey(self, node: Node) -> None:
        """Maps of one level and one shape can share a kernel: only such maps lie between them."""
        is_map = isinstance(node.work, Map)
        if _can_fold_in_rows(node):
            self._row_domains[node] = node.domain
        for operand in dict.fromkeys(node.operands):
            self._consumers[operand].append(node)
            if operand.source:
                self._stored.add(operand.source)
                self._levels[operand] = self._levels[operand.source]
            alike = is_map and operand.shape == node.shape and not operand.is_scalar
            follows = alike and isinstance(operand.work, Map)
            self._levels[node] = max(self._levels[node], self._levels[operand] + (not follows))
            self._sizes[node] += self._sizes[operand] if follows else 0
            if alike and operand in self._row_domains:
                self._row_domains[node] = self._row_domains[operand]
        self._sizes[node] = min(self._sizes[node] + 1, _WORTH_REPEATING + 1)

    def _place(self, node: Node) -> None:
        consumers = self._consumers[node]
        owners = list(dict.fromkeys(g for x in consumers for g in self._owners[x]))
        if node in self._stored or not self._takes_in(node, consumers, owners):
            owners = [self._group_to_store(node)]
            owners[0].roots.append(node)
        self._owners[node] = owners
        for group in owners:
            group.members.append(node)

    def _takes_in(self, node: Node, consumers: Sequence[Node], owners: Sequence[Group]) -> bool:
        if isinstance(node.work, Map) and all(node.shape == x.domain for x in consumers):
            return len(owners) == 1 or self._sizes[node] <= _WORTH_REPEATING
        if len(owners) != 1 or self._row_domains.get(node) != owners[0].domain:
            return False
        (group,) = owners
        if len(group.roots) > 1 or not isinstance(group.roots[0].work, Map):
            return False
        if isinstance(node.work, Folding):
            passes = sum(map(_passes, [node, *group.members]))
            if group.row_axes not in (None, node.work.axes) or passes > MOST_ROW_FOLDS:
                return False
            group.row_axes = node.work.axes
        return True

    def _group_to_store(self, node: Node) -> Group:
        key: object = id(node.work) if isinstance(node.work, Step) else node
        if isinstance(node.work, Map):
            key = self._levels[node], node.shape
        group = self._open.get(key)
        if group and isinstance(node.work, Map):
            is_full = len(group.roots) == MOST_OUTPUTS or not group.is_pointwise
            group = None if is_full or not self._apart.isdisjoint([node, *group.roots]) else group
        if group is None:
            group = self._open[key] = Group([], [])
            self.groups.append(group)
        return group


def _passes(node: Node) -> int:
    return ROW_PASSES[node.work.fold] if isinstance(node.work, Folding) else 0


def _can_fold_in_rows(node: Node) -> bool:
    """Whether it is a reduction whose results broadcast back along their own rows."""
    work = node.work
    if not isinstance(work, Folding) or work.fold not in ROW_PASSES or not work.axes:
        return False
    leads = work.axes == tuple(range(len(work.axes)))
    return (work.keepdim or leads) and all(x in dt.FLOATING for x in (*work.dtypes, node.dtype))
