"""Changes to a graph that hold for any shapes, and that are made once."""

import collections
import dataclasses
from collections.abc import Collection
from typing import Any

import fastops as fo
from fastops._core import dtypes as dt
from fastops._export import writes
from fastops._export.graph import Graph, Node, Overload, Value, substituted, values_in
from fastops._kernels.packed import convolution as packing
from fastops._ops.nn.convolution import padded_convolution
from fastops._ops.nn.packed_convolution import packed_convolution

_CONVOLUTIONS = "conv1d", "conv2d", "conv3d", "convolution"
_OF_TRANSPOSED = "transposed", "output_padding"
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
    graph = _without_dead_nodes(_Convolutions(graph, constants).merged())
    return _with_packed_convolutions(graph, fixed_values(graph, constants))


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


def _folded_norm(weight: Any, bias: Any, norm: dict[str, Any]) -> tuple[Any, Any]:
    """The weight and bias of a convolution that does the batch norm after it."""
    mean, variance = (
        fo.to_copy(norm[x], dtype=dt.FLOAT64) for x in ("running_mean", "running_var")
    )
    scale = fo.rsqrt(fo.add(variance, norm["eps"]))
    scale = scale if norm["weight"] is None else fo.mul(scale, norm["weight"])
    shift = fo.mul(fo.sub(0 if bias is None else bias, mean), scale)
    shift = shift if norm["bias"] is None else fo.add(shift, norm["bias"])
    scale, shift = (fo.to_copy(x, dtype=weight.dtype) for x in (scale, shift))
    return fo.mul(weight, scale.reshape(-1, *[1] * (weight.ndim - 1))), shift


_FOLDED_NORM = Overload("fold batch_norm", _folded_norm)
_PADDED = Overload("convolution", padded_convolution)
_PACK, _PACKED = Overload("pack", packing.pack), Overload("convolution", packed_convolution)


class _Convolutions:
    """Moves the zero padding before a convolution, and the batch norm after it, into it."""

    def __init__(self, graph: Graph, constants: Collection[Value]) -> None:
        self._graph, self._constants, self._written = graph, constants, writes.written(graph)
        given = [x for node in graph.nodes for x in node.inputs]
        self._uses = collections.Counter([*given, *values_in(graph.outputs)])
        self._makers: dict[Value, Node] = {}

    def merged(self) -> Graph:
        nodes = []
        for node in self._graph.nodes:
            for new in self._with_norm(node) or self._with_padding(node) or [node]:
                self._makers |= dict.fromkeys(new.outputs, new)
                nodes.append(new)
        return Graph(self._graph.inputs, nodes, self._graph.outputs)

    def _maker(self, node: Node) -> Node | None:
        """The node that makes its input, if that can as well run in this one's place."""
        input = node.arguments.get("input")
        if type(input) is not Value or self._uses[input] != 1 or input not in self._makers:
            return None
        maker = self._makers[input]
        return maker if self._written.isdisjoint(maker.inputs) else None

    def _with_norm(self, node: Node) -> list[Node] | None:
        if node.name != "batch_norm" or node.arguments.get("training"):
            return None
        maker, norm = self._maker(node), {k: x for k, x in node.arguments.items() if k != "input"}
        if not (maker and _is_forward(maker)):
            return None
        input, given = node.arguments["input"], maker.arguments
        parts = {"weight": given["weight"], "bias": given.get("bias"), "norm": norm}
        is_fixed = all(x in self._constants for x in values_in(parts))
        is_batched = len(input.shape) == len(given["weight"].shape)
        if not (is_fixed and is_batched and input.dtype in (dt.FLOAT32, dt.FLOAT64)):
            return None
        weight, bias = dataclasses.replace(given["weight"]), Value()
        return [
            Node(_FOLDED_NORM, parts, [weight, bias]),
            Node(maker.overload, given | {"weight": weight, "bias": bias}, node.results),
        ]

    def _with_padding(self, node: Node) -> list[Node] | None:
        maker = self._maker(node) if _is_forward(node) else None
        if not maker or maker.name not in ("pad", "constant_pad_nd"):
            return None
        pad, rank = maker.arguments["pad"], len(node.arguments["weight"].shape) - 2
        is_zeros = maker.arguments.get("mode", "constant") == "constant"
        is_zeros &= not maker.arguments.get("value")
        fits = len(pad) <= 2 * rank and all(type(x) is int and x >= 0 for x in pad)
        if not (is_zeros and fits) or isinstance(node.arguments.get("padding"), str):
            return None
        given = {k: x for k, x in node.arguments.items() if k not in _OF_TRANSPOSED}
        return [Node(_PADDED, given | {"input": maker.arguments["self"], "pad": pad}, node.results)]


def _is_forward(node: Node) -> bool:
    return node.name in _CONVOLUTIONS and not node.arguments.get("transposed")


def _with_packed_convolutions(graph: Graph, fixed: Collection[Value]) -> Graph:
    """Packing is a node, so it is folded like any other, and what it read is then dropped."""
    packed: dict[tuple[Value, int], Value] = {}
    nodes = []
    for node in graph.nodes:
        given = {k: x for k, x in node.arguments.items() if k not in _OF_TRANSPOSED}
        weight, groups = given.pop("weight", None), given.get("groups", 1)
        if _is_forward(node) and _can_pack(weight, groups) and weight in fixed:
            if (weight, groups) not in packed:
                packed[weight, groups] = Value()
                parts = {"weight": weight, "groups": groups}
                nodes.append(Node(_PACK, parts, [packed[weight, groups]]))
            given |= {"packed": packed[weight, groups], "shape": weight.shape}
            node = Node(_PACKED, given, node.results)
        nodes.append(node)
    return Graph(graph.inputs, nodes, graph.outputs)


def _can_pack(weight: Any, groups: Any) -> bool:
    is_known = type(weight) is Value and all(type(x) is int for x in (*weight.shape, groups))
    return is_known and packing.can_pack(weight.dtype, weight.shape, groups)
