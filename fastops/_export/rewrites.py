"""Changes to a graph that hold for any shapes, and that are made once."""

from collections.abc import Collection
from typing import Any

import fastops as fo
from fastops._export import convolutions, writes
from fastops._export.graph import Graph, Node, Overload, Value, substituted, values_in

_DROPOUTS = "dropout", "alpha_dropout", "feature_dropout", "feature_alpha_dropout"
# Ops that also give results which only training needs, and how to get the first alone.
_FIRST_RESULT = {
    "native_layer_norm": Overload("layer_norm", lambda **given: fo.layer_norm(**given)),
    "native_batch_norm_legit_no_training": Overload(
        "batch_norm", lambda **given: fo.batch_norm(**given)
    ),
    "max_pool2d_with_indices": Overload(
        "max_pool2d", lambda self, **given: fo.max_pool2d(self, **given)
    ),
}


def simplified(graph: Graph, constants: Collection[Value]) -> Graph:
    graph = _without_identities(graph)
    graph = _without_dead_nodes(graph)
    graph = convolutions.with_transposed_as_shuffles(graph, constants)
    graph = _without_dead_nodes(convolutions.with_neighbours(graph, constants))
    graph = convolutions.with_packed_weights(graph, fixed_values(graph, constants))
    return writes.with_direct_scatters(graph)


def fixed_values(graph: Graph, constants: Collection[Value]) -> set[Value]:
    """The constants, and all that can be computed from them once."""
    fixed, pinned = set(constants), writes.pinned(graph)
    for node in graph.nodes:
        is_pure = not (node.overload.is_random or node.overload.needs_data)
        if is_pure and pinned.isdisjoint(node.outputs) and fixed.issuperset(node.inputs):
            fixed.update(node.outputs)
    return fixed


def _is_identity(node: Node) -> bool:
    is_off = node.name in _DROPOUTS and node.arguments.get("train") is False
    return is_off or node.name in ("alias", "detach", "contiguous", "to", "type_as")


def _without_identities(graph: Graph) -> Graph:
    same: dict[Value, Any] = {}
    nodes = []
    for node in graph.nodes:
        node = Node(node.overload, substituted(node.arguments, same), node.results)
        if _is_identity(node):
            same |= dict.fromkeys(node.outputs, node.inputs[0])
        else:
            nodes.append(node)
    return Graph(graph.inputs, nodes, substituted(graph.outputs, same))


def _without_dead_nodes(graph: Graph) -> Graph:
    """A result that is not used becomes None. A node without any results is a check."""
    used, kept = set(values_in(graph.outputs)), []
    for node in reversed(graph.nodes):
        results = [x if x in used else None for x in node.results]
        if any(results) or not node.outputs or node.overload is writes.STORE:
            if node.name in _FIRST_RESULT and not any(results[1:]):
                kept.append(Node(_FIRST_RESULT[node.name], node.arguments, results[:1]))
            else:
                kept.append(Node(node.overload, node.arguments, results))
            used.update(node.inputs)
    return Graph(graph.inputs, kept[::-1], graph.outputs)
