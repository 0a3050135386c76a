"""Rewriting a graph's convolutions, so that all work on their weights is done once."""

import collections
import dataclasses
import math
from collections.abc import Collection
from typing import Any

import numpy as np

import fastops as fo
from fastops._core import dtypes as dt
from fastops._export import writes
from fastops._export.graph import Graph, Node, Overload, Value, values_in
from fastops._kernels.packed import convolution as packing
from fastops._ops.nn.convolution import padded_convolution
from fastops._ops.nn.packed_convolution import packed_convolution

_CONVOLUTIONS = "conv1d", "conv2d", "conv3d", "convolution"
_TRANSPOSED = "conv_transpose1d", "conv_transpose2d", "conv_transpose3d"
_OF_TRANSPOSED = "transposed", "output_padding"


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
    out = np.empty(weight.shape, weight.dtype)  # the recycler would keep it once it is packed
    return fo.mul(weight, scale.reshape(-1, *[1] * (weight.ndim - 1)), out=out), shift


_FOLDED_NORM = Overload("fold batch_norm", _folded_norm)
_PADDED = Overload("convolution", padded_convolution)
_PACK = Overload("pack", packing.pack)


def with_neighbours(graph: Graph, constants: Collection[Value]) -> Graph:
    """The zero padding before a convolution, and the batch norm after it, move into it."""
    return _Merger(graph, constants).merged()


class _Merger:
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


def with_packed_weights(graph: Graph, fixed: Collection[Value]) -> Graph:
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
            node = Node(Overload(node.name, packed_convolution), given, node.results)
        nodes.append(node)
    return Graph(graph.inputs, nodes, graph.outputs)


def _can_pack(weight: Any, groups: Any) -> bool:
    is_known = type(weight) is Value and all(type(x) is int for x in (*weight.shape, groups))
    return is_known and packing.can_pack(weight.dtype, weight.shape, groups)


def with_transposed_as_shuffles(graph: Graph, constants: Collection[Value]) -> Graph:
    """A transposed convolution whose kernels only abut is one of a single tap, and a shuffle."""
    nodes = []
    for node in graph.nodes:
        parts = {name: node.arguments.get(name) for name in ("weight", "bias")}
        if not (_kernels_abut(node) and all(x in constants for x in values_in(parts))):
            nodes.append(node)
            continue
        channels, filters, *taps = node.arguments["weight"].shape
        shape = filters * math.prod(taps), channels, *[1] * len(taps)
        weight, bias, tiles = Value(node.arguments["weight"].dtype, shape), Value(), Value()
        given = {"input": node.arguments["input"], "weight": weight, "bias": bias, "pad": []}
        nodes += [
            Node(_ONE_TAP, parts, [weight, bias]),
            Node(_PADDED, given, [tiles]),
            Node(_SHUFFLE, {"tiles": tiles, "taps": taps}, node.results),
        ]
    return Graph(graph.inputs, nodes, graph.outputs)


def _kernels_abut(node: Node) -> bool:
    given = node.arguments
    if node.name not in _TRANSPOSED and not (node.name == "convolution" and given["transposed"]):
        return False
    shape = given["weight"].shape
    if not (
        len(given["input"].shape) == len(shape) > 2 and all(type(x) is int and x for x in shape)
    ):
        return False

    def setting(name: str, default: int) -> list[Any]:
        values = given.get(name) or [default]
        return values * (len(shape) - 2) if len(values) == 1 else values

    is_plain = given.get("groups", 1) == 1 and set(setting("dilation", 1)) == {1}
    is_padded = any(setting("padding", 0)) or any(setting("output_padding", 0))
    return is_plain and not is_padded and setting("stride", 1) == list(shape[2:])


def _one_tap(weight: Any, bias: Any) -> tuple[Any, Any]:
    """With a filter for each tap of each filter."""
    channels, _, *taps = weight.shape
    filters = fo.reshape(fo.movedim(weight, (0, 1), (-1, -2)), (-1, channels, *[1] * len(taps)))
    return filters, None if bias is None else fo.tile(bias, (math.prod(taps),))


def _shuffled(tiles: Any, taps: list[int]) -> Any:
    """From (batch, taps and filters, *space), with channels last in memory."""
    (batch, count, *space), rank = tiles.shape, len(taps)
    filters = count // math.prod(taps)
    split = fo.reshape(fo.movedim(tiles, 1, -1), (batch, *space, *taps, filters))
    order = [0, *(k for axis in range(1, rank + 1) for k in (axis, axis + rank)), 2 * rank + 1]
    sizes = (n * m for n, m in zip(space, taps, strict=True))
    return fo.movedim(fo.reshape(fo.permute(split, order), (batch, *sizes, filters)), -1, 1)


_ONE_TAP, _SHUFFLE = Overload("one tap", _one_tap), Overload("shuffle", _shuffled)
