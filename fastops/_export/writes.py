"""Nodes that write in place.

A write to a new tensor that has no views becomes a new value, which fuses like any other. The other
writes are real ones. The tensors that they reach get torch's order of axes, so that each later
`reshape` is a view for us just when it was one for torch.
"""

import collections
import functools
from collections.abc import Callable, Iterable
from typing import Any

import fastops as fo
from fastops._export.graph import Graph, Node, Overload, Value, substituted, values_in
from fastops._kernels.copy.strided import copy_into
from fastops._plan import refs, steps
from fastops._plan.overlap import is_same_view, may_overlap
from fastops._plan.steps import Into, Step


def _store(target: Any, source: Any) -> Any:
    if not target.is_writable or target.shape != source.shape:
        raise ValueError(f"cannot write {source} over {target}")
    if not is_same_view(target, source := refs.as_ref(source)):
        copy_into(target, source)
    return target


def _converted(source: Any, dtype: Any) -> Any:
    return source if source.dtype == dtype else fo.to_copy(source, dtype=dtype)


STORE = Overload("copy_", _store, may_alias=True)
_CONVERSION = Overload("convert", _converted)
_SCATTERS = "index_copy", "index_put"


class Aliases:
    """The values that may share memory, as sets."""

    def __init__(self, nodes: Iterable[Node] = ()) -> None:
        self._sets: dict[Value, set[Value]] = collections.defaultdict(set)
        for node in nodes:
            self.add(node)

    def add(self, node: Node) -> None:
        if node.overload.may_alias:
            given = values_in(next(iter(node.arguments.values()), None))
            sets = [self.of(x) for x in (*given, *node.outputs)]
            largest = max(sets, key=len, default=set())
            for other in (x for x in sets if x is not largest):
                largest |= other
                self._sets.update(dict.fromkeys(other, largest))

    def of(self, value: Value) -> set[Value]:
        self._sets[value].add(value)
        return self._sets[value]

    def of_all(self, values: Iterable[Value]) -> set[Value]:
        return set().union(*{id(x): x for x in map(self.of, values)}.values())


def without_needless_stores(graph: Graph) -> Graph:
    aliases, given = Aliases(), set(graph.inputs)
    current: dict[Value, Any] = {}
    earlier: dict[Value, list[Value]] = {}
    nodes = []
    for node in graph.nodes:
        node = Node(node.overload, substituted(node.arguments, current), node.results)
        if node.overload is STORE and node.outputs:
            target, (result,) = node.arguments["target"], node.outputs
            if target not in given and len(aliases.of(target)) == 1:
                arguments = {"source": node.arguments["source"], "dtype": target.dtype}
                node = Node(_CONVERSION, arguments, node.results)
                earlier[result] = [*earlier.pop(target, []), target]
                current |= dict.fromkeys(earlier[result], result)
        aliases.add(node)
        nodes.append(node)
    return Graph(graph.inputs, nodes, substituted(graph.outputs, current))


def with_direct_scatters(graph: Graph) -> Graph:
    """A scatter that is only stored over its input runs there, and so copies no KV cache."""
    uses = collections.Counter(values_in([graph.outputs, *(x.arguments for x in graph.nodes)]))
    nodes: list[Node] = []
    for node in graph.nodes:
        if node.overload is STORE and nodes and nodes[-1].name in _SCATTERS:
            scatter, target, source = nodes[-1], node.arguments["target"], node.arguments["source"]
            is_over = scatter.arguments.get("self") is target and scatter.results == [source]
            if is_over and uses[source] == 1:
                function = functools.partial(_scatter_over, nodes.pop().overload.function)
                overload = Overload(scatter.name, function, may_alias=True)
                node = Node(overload, {"out": target} | scatter.arguments, node.results)
        nodes.append(node)
    return Graph(graph.inputs, nodes, graph.outputs)


def _scatter_over(function: Callable[..., Any], out: Any, **given: Any) -> Any:
    with steps.recording() as items:
        result = function(**given)
    last = items[-1] if len(items) else None
    if isinstance(last, Step) and last.results is result and _can_write_over(last, out):
        items[-1], result = last._replace(results=out), out
    for item in items:
        steps.record(item)
    return _store(out, result)


def _can_write_over(step: Step, input: Any) -> bool:
    read = list(steps.refs_in(step.arguments))
    is_allowed = step.into >= Into.ANY_STRIDES and any(x is input for x in step.over)
    is_apart = sum(may_overlap(x, input) for x in read) == 1
    return is_allowed and is_apart and input.buffer.is_argument and input.dtype.isnative


def written(graph: Graph) -> set[Value]:
    """The values that a store may change."""
    targets = [x.arguments.get("target" if x.overload is STORE else "out") for x in graph.nodes]
    return Aliases(graph.nodes).of_all(values_in(targets))


def pinned(graph: Graph) -> set[Value]:
    """The values that need memory of their own with torch's strides, and the views of those."""
    read = (x for node in graph.nodes if node.overload.reads_layout for x in node.inputs[:1])
    return written(graph) | Aliases(graph.nodes).of_all(read)


def order_of(value: Value) -> list[int]:
    """Its axes in torch's memory, from the outermost."""
    return sorted(range(len(value.strides)), key=lambda axis: -value.strides[axis])
