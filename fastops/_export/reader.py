"""From the JSON of an exported graph to a `Graph`, in which only `STORE` nodes write."""

import collections
import re
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._export import formulas
from fastops._export.adapters import ADAPTERS, is_einsum_a_view
from fastops._export.archive import BadFile
from fastops._export.graph import Graph, Node, Overload, Value
from fastops._export.overloads import IGNORED, resolve
from fastops._export.writes import STORE
from fastops._plan.refs import MAX_DIMS

MOST_NODES, MOST_NESTING = 100_000, 32
_STRIDED = 7
_DTYPES = {
    **{1: "uint8", 2: "int8", 3: "int16", 4: "int32", 5: "int64", 6: "float16", 7: "float32"},
    **{8: "float64", 10: "complex64", 11: "complex128", 12: "bool"},
    **{28: "uint16", 34: "uint32", 35: "uint64"},
}
_BFLOAT16 = 13
_IN_PLACE = re.compile(r"(torch\.ops\.aten\.)(?:(\w*[a-z\d])_|__i(\w+__))(\.\w+)")
_WITHOUT_EFFECT = "torch.ops.aten._assert_tensor_metadata.default"
_NO_GRAD = "torch.ops.higher_order.wrap_with_set_grad_enabled"
_AUTOCAST = "torch.ops.higher_order.wrap_with_autocast"


def dtype_of(code: Any) -> DType:
    if code == _BFLOAT16:
        return dt.bfloat16()
    if code not in _DTYPES:
        raise BadFile(f"it has a tensor of an unsupported dtype (number {code!r:.20})")
    return np.dtype(_DTYPES[code])


def size_of(size: Any) -> int | str:
    match size:
        case {"as_int": int(number)}:
            return number
        case {"as_expr": {"expr_str": str(text)}}:
            return text
    raise BadFile("a size is neither a number nor a formula")


def _example_of(size: Any) -> int:
    match size:
        case {"as_int": int(number)} | {"as_expr": {"hint": {"as_int": int(number)}}}:
            return number
    # It depends on the data. Any length above 1 gives the order of the axes.
    return formulas.evaluate(str(size_of(size)), collections.defaultdict(lambda: 7))


def tensor_of(meta: Any) -> Value:
    if meta["layout"] != _STRIDED:
        raise BadFile("it has a sparse tensor")
    if not len(meta["sizes"]) == len(meta["strides"]) <= MAX_DIMS:
        raise BadFile(f"a tensor has over {MAX_DIMS} dims, or not a stride for each")
    example = (tuple(map(_example_of, meta[x])) for x in ("sizes", "strides"))
    return Value(dtype_of(meta["dtype"]), tuple(map(size_of, meta["sizes"])), *example)


class Reader:
    def __init__(self) -> None:
        self.unsupported: set[str] = set()
        self.targets, self.node_count = collections.Counter[str](), 0

    def graph(self, document: Any, depth: int = 0) -> Graph:
        scope = _Scope(self, document, [], depth)
        inputs = [scope.define(x) or Value() for x in document["inputs"]]
        return Graph(inputs, scope.nodes, scope.read())


class _Scope:
    """The names of one graph. A name stands for another value once a node has changed its shape."""

    def __init__(self, reader: Reader, document: Any, nodes: list[Node], depth: int) -> None:
        if depth > MOST_NESTING:
            raise BadFile(f"its graphs are nested more than {MOST_NESTING} deep")
        self._reader, self._document, self.nodes, self._depth = reader, document, nodes, depth
        self._named: dict[str, Any] = {}

    def define(self, argument: Any, value: Any = None) -> Any:
        """The value that an input or a result names, or None if it is a literal."""
        match argument:
            case {"as_tensor": {"name": str(name)}}:
                meta = self._document["tensor_values"].get(name)
                self._named[name] = value or (tensor_of(meta) if meta else Value())
            case {"as_sym_int": {"as_name": str(name)}}:
                size = self._document["sym_int_values"][name]
                new = Value(None, (size_of(size),), (_example_of(size),))
                self._named[name] = new if value is None else value
            case {"as_sym_bool": {"as_name": str(name)}} | {"as_sym_float": {"as_name": str(name)}}:
                self._named[name] = Value() if value is None else value
            case _:
                return None
        return self._named[name]

    def read(self) -> list[Any]:
        """Add the nodes, and return the outputs."""
        for node in self._document["nodes"]:
            self._reader.targets[node["target"]] += 1
            self._reader.node_count += 1
            if self._reader.node_count > MOST_NODES:
                raise BadFile(f"it has more than {MOST_NODES:,} nodes")
            if node["target"] != _WITHOUT_EFFECT:
                self._add(node["target"], node["inputs"], _each_result(node["outputs"]))
        return [self._argument(x) for x in self._document["outputs"]]

    def _argument(self, argument: Any) -> Any:
        ((kind, content),) = argument.items()
        match kind, content:
            case "as_none" | "as_device" | "as_layout" | "as_memory_format", _:
                return None
            case ("as_tensor", {"name": name}) | ("as_name", name):
                if name not in self._named:
                    raise BadFile(f"{name!r:.100} is used before it is defined")
                return self._named[name]
            case ("as_int" | "as_bool", int()) | ("as_string", str()):
                return content
            case "as_float", _:
                return float(content)  # it may be spelled "Infinity"
            case "as_complex", {"real": real, "imag": imag}:
                return complex(float(real), float(imag))
            case "as_scalar_type", _:
                return dtype_of(content)
            case "as_graph", {"graph": graph}:
                return self._reader.graph(graph, self._depth + 1)
            case "as_sym_int" | "as_sym_bool" | "as_sym_float" | "as_optional_tensor", _:
                return self._argument(content)
            case str(), list() if kind.endswith("s"):
                return [self._argument({kind[:-1]: x}) for x in content]
        raise BadFile(f"it has an unsupported kind of argument, {kind!r:.100}")

    def _add(self, target: str, inputs: Any, outputs: list[Any]) -> None:
        if target in (_NO_GRAD, _AUTOCAST):
            return self._inline(target, [x["arg"] for x in inputs], outputs)
        named = {x["name"] or str(at): x["arg"] for at, x in enumerate(inputs)}
        arguments = {k: self._argument(x) for k, x in named.items() if k not in IGNORED}
        results = [self.define(x) for x in outputs]
        if not (in_place := _IN_PLACE.fullmatch(target)):
            return self._call(target, target, arguments, results)
        prefix, name, operator, suffix = in_place.groups()
        (result,), written, changed = results, arguments["self"], Value()
        self._call(f"{prefix}{name or '__' + operator}{suffix}", target, arguments, [changed])
        node = self.nodes[-1]
        if "dropout" in node.name:
            node.overload = node.overload._replace(may_alias=False)
        elif node.overload.is_random:
            self._reader.unsupported.add(target)
        if node.overload.may_alias:  # such as `squeeze_`, which changes no element
            self._named |= {k: result for k, x in self._named.items() if x is written}
            node.results = [result]
        else:
            self.nodes.append(Node(STORE, {"target": written, "source": changed}, [result]))

    def _call(self, target: str, shown: str, arguments: dict[str, Any], results: list[Any]) -> None:
        overload = resolve(target, tuple(arguments))
        if overload is None:
            self._reader.unsupported.add(shown)
            overload = Overload(shown, NotImplementedError)
        elif arguments.get("running_mean") and _is_training(arguments):
            self._reader.unsupported.add(f"{shown} in training mode (export after .eval())")
        elif overload.is_random and not _draws(overload.name, arguments):
            overload = overload._replace(is_random=False)
        elif overload.name in ("to", "type_as", "contiguous") and _copies(arguments, results[0]):
            overload = ADAPTERS["_to_copy"]
            arguments = {"self": arguments["self"], "dtype": results[0].dtype}
        elif overload.name == "einsum" and is_einsum_a_view(arguments["equation"]):
            overload = ADAPTERS["einsum_view"]
            arguments = {"self": arguments["tensors"][0], "equation": arguments["equation"]}
        self.nodes.append(Node(overload, arguments, results))

    def _inline(self, target: str, inputs: list[Any], outputs: list[Any]) -> None:
        at = next(at for at, x in enumerate(inputs) if "as_graph" in x)
        if target == _AUTOCAST and self._argument(inputs[2]):
            self._reader.unsupported.add("torch.autocast")
        document = inputs[at]["as_graph"]["graph"]
        scope = _Scope(self._reader, document, self.nodes, self._depth + 1)
        for inner, outer in zip(document["inputs"], inputs[at + 1 :], strict=True):
            scope.define(inner, self._argument(outer))
        for outer, value in zip(outputs, scope.read(), strict=False):
            self.define(outer, value)


def _each_result(outputs: list[Any]) -> list[Any]:
    return [
        each
        for x in outputs
        for each in ([{"as_tensor": y} for y in x["as_tensors"]] if "as_tensors" in x else [x])
    ]


def _is_training(arguments: dict[str, Any]) -> bool:
    return bool(arguments.get("training") or arguments.get("use_input_stats"))


def _draws(name: str, arguments: dict[str, Any]) -> bool:
    """Whether an op that can draw random numbers does so here."""
    switch = {"scaled_dot_product_attention": "dropout_p", "rrelu": "training"}.get(name)
    return bool(arguments.get(switch)) if switch else arguments.get("train") is not False


def _copies(arguments: dict[str, Any], result: Value) -> bool:
    """Whether torch made a new tensor, for a call that may return its input."""
    given = arguments["self"]
    layouts = zip(result.shape, result.strides, given.strides, strict=True)
    is_moved = any(length != 1 and new != old for length, new, old in layouts)
    return bool(arguments.get("copy")) or result.dtype != given.dtype or is_moved
