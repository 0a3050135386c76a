"""A stage of a graph for given shapes, written out as a Python function that calls its kernels."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from fastops._fusion import kernels, memory, trees
from fastops._fusion.expressions import express
from fastops._fusion.graph import Graph
from fastops._fusion.groups import Group, grouped
from fastops._fusion.nodes import Folding, Layout, Node, Rowwise, Step, lower, pattern


class Plan:
    """`run(*inputs)` gives the list of outputs. If `suits_any_sizes`, only shapes' 1s matter."""

    def __init__(self, graph: Graph, layouts: Sequence[Layout]) -> None:
        lowered = lower(graph, layouts)
        self.inputs, self.outputs, self.groups = lowered.inputs, lowered.outputs, grouped(lowered)
        computed = (root for group in self.groups for root in group.roots)
        self.names = {x: f"v{k}" for k, x in enumerate(itertools.chain(self.inputs, computed))}
        self._deaths = self._last_uses()
        self.buffer_of: dict[Node, int] = {}
        self.buffer_sizes = self._assign_buffers()
        self.suits_any_sizes = all(
            (group.is_pointwise and set(self.outputs).issuperset(group.roots))
            or group.roots[0].is_float
            for group in self.groups
        )
        self._scope: dict[str, Any] = {}

    def _last_uses(self) -> list[list[Node]]:
        """For each group, the values whose memory nothing needs after it."""
        deaths, needed = [], set(_with_sources(self.outputs))
        for group in reversed(self.groups):
            used = dict.fromkeys(_with_sources([*group.roots, *group.leaves]))
            deaths.append([x for x in used if x not in needed and x in self.names])
            needed.update(used)
        return deaths[::-1]

    def _assign_buffers(self) -> list[int]:
        buffers, escaping = memory.Buffers(), set(_with_sources(self.outputs))
        for group, dead in zip(self.groups, self._deaths, strict=True):
            for root in group.roots:
                if root not in escaping and root.nbytes >= memory.SMALLEST and _takes_out(root):
                    self.buffer_of[root] = buffers.claim(root.nbytes)
            for node in self.buffer_of.keys() & dead:
                buffers.release(self.buffer_of[node])
        return buffers.sizes

    def compiled(self) -> Callable[..., list[Any]]:
        lines = [f"def run({self._listed(self.inputs)}):"]
        if self.buffer_sizes:
            lines.append(f"arena = {self._name_of(memory.take)}({sum(self.buffer_sizes)})")
        for group, dead in zip(self.groups, self._deaths, strict=True):
            work = group.roots[-1].work
            lines.append(self._step(work) if isinstance(work, Step) else self._kernel(group))
            lines += [f"del {self._listed(dead)}"] if dead else []
        if self.buffer_sizes:  # not after an error, when threads may still be writing
            lines.append(f"{self._name_of(memory.give_back)}(arena)")
        lines.append(f"return [{self._listed(self.outputs)}]")
        exec(compile("\n    ".join(lines), "<fastops.fuse>", "exec"), self._scope)
        return self._scope["run"]

    def _listed(self, nodes: Sequence[Node]) -> str:
        return "".join(f"{self.names[node]}, " for node in nodes)

    def _name_of(self, value: Any) -> str:
        self._scope[name := f"c{len(self._scope)}"] = value
        return name

    def _out(self, node: Node) -> str:
        if node not in self.buffer_of:
            return "None"
        offset = sum(self.buffer_sizes[: self.buffer_of[node]])
        dtype = self._name_of(node.dtype)
        return f"{self._name_of(np.ndarray)}({node.shape}, {dtype}, arena, {offset})"

    def _step(self, step: Step) -> str:
        call, first = step.call, step.results[0]
        operands = (self.names[node] for node in first.operands)
        leaves = (
            next(operands) if isinstance(x, int) else self._name_of(x.value) for x in call.arguments
        )
        args, kwargs = (trees.spell(x, leaves, self._name_of) for x in call.outline[2])  # type: ignore[index]
        out = f", out={self._out(first)}" if first in self.buffer_of else ""
        called = f"{self._name_of(call.function)}(*{args}, **{kwargs}{out})"
        if first.is_float:
            return f"{self.names[first]} = {called}"
        if step.is_single:
            return f"{self.names[first]} = {self._name_of(_as_planned)}({called}, {first.shape})"
        shapes = None if call.needs_data else [node.shape for node in step.results]
        return f"{self._listed(step.results)} = {self._name_of(_arrays_in)}({called}, {shapes})"

    def _kernel(self, group: Group) -> str:
        expression, arrays, table, floats = express(group.members, group.leaves, group.roots)
        work = group.roots[-1].work
        if group.is_pointwise:
            kernel = kernels.pointwise(expression, tuple(x.dtype for x in arrays))
        else:
            axes = work.axes if isinstance(work, Folding | Rowwise) else group.row_axes
            folds = isinstance(work, Folding)
            kernel = kernels.reduction(expression) if folds else kernels.rows(expression, axes)
            kernels.prepare(
                kernel, len(table), tuple((x.dtype, pattern(x.shape)) for x in arrays), axes
            )
        scalars = self._name_of(table)
        if floats:
            given = (self.names[floats[k]] if k in floats else None for k in range(len(table)))
            changes = "".join(f"({k}, {name}), " for k, name in enumerate(given) if name)
            scalars = f"{self._name_of(_table_with)}({scalars}, {changes})"
        targets = ", ".join(self.names[root] for root in group.roots)
        outs = ", ".join(map(self._out, group.roots))
        return f"{targets} = {self._name_of(kernel)}({scalars}, ({self._listed(arrays)}), ({outs}))"


def _with_sources(nodes: Sequence[Node]) -> Iterator[Node]:
    """The nodes, and those that they are views of."""
    pending, seen = list(nodes), set()
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            pending += node.views
            yield node


def _takes_out(node: Node) -> bool:
    work = node.work
    return not isinstance(work, Step) or (work.call.takes_out and work.is_single and not node.views)


def _as_planned(result: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Later kernels trust this shape with their buffers."""
    if (array := np.asarray(result)).shape != shape:
        raise ValueError(f"fuse: a step gave shape {array.shape}, but was planned for {shape}")
    return array


def _arrays_in(tree: Any, shapes: Sequence[tuple[int, ...]] | None) -> list[np.ndarray]:
    leaves, _ = trees.flatten(tree)
    return list(map(np.asarray, leaves) if shapes is None else map(_as_planned, leaves, shapes))


def _table_with(table: np.ndarray, *changes: tuple[int, float]) -> np.ndarray:
    table = table.copy()
    for word, value in changes:
        table[word] = value
    return table
