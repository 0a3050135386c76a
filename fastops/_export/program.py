"""All that a `.pt2` file holds: the graph, its weights, its state and its signature."""

import collections
import dataclasses
import math
import os
import struct
import zipfile
import zlib
from typing import Any

from numpy import ndarray

from fastops._export import writes
from fastops._export.adapters import ADAPTERS
from fastops._export.archive import Archive, BadFile, Source
from fastops._export.graph import Graph, Node, Value
from fastops._export.reader import Reader, size_of, tensor_of
from fastops._export.runner import Runner
from fastops._export.signature import Fixed, Signature

SCHEMA = 8  # minor versions only add fields
# What reading a damaged file can raise, where nothing has named a better cause.
_DAMAGE = (
    *(ArithmeticError, AttributeError, EOFError, LookupError, NotImplementedError, OSError),
    *(RecursionError, StopIteration, TypeError, ValueError),
    *(struct.error, zipfile.BadZipFile, zlib.error),
)
_STORED = {
    "parameter": "parameter_name",
    "buffer": "buffer_name",
    "tensor_constant": "tensor_constant_name",
}


def read(source: Source) -> "Program":
    is_path = isinstance(source, str | os.PathLike)
    if not (is_path or hasattr(source, "read")):
        raise TypeError(
            f"export.load: expected a path or a binary file, got {type(source).__name__}"
        )
    try:
        return Program(Archive(source))
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.filename:
            raise
        cause = str(error) if isinstance(error, BadFile) else f"it is damaged ({error!r:.200})"
        raise ValueError(f"cannot load {source if is_path else 'the file'}: {cause}") from error


class Program:
    """Its runner takes the state and then the inputs. It has none if anything is `unsupported`."""

    def __init__(self, archive: Archive) -> None:
        document = archive.document("models/model.json")
        if (major := document["schema_version"]["major"]) != SCHEMA:
            raise BadFile(f"its schema is version {major!r:.20}, and only {SCHEMA} is known")
        reader, module = Reader(), document["graph_module"]
        graph = reader.graph(module["graph"])
        self.targets, self.unsupported = reader.targets, reader.unsupported
        self._archive, self._names = archive, dict[str, Value]()
        self._tensors: dict[Value, ndarray] = {}
        self._files: dict[Value, str] = {}
        inputs = self._read_inputs(graph, module)
        graph = self._with_mutations(graph, module["signature"]["output_specs"])
        graph = writes.without_needless_stores(graph)
        self.outputs = graph.outputs
        self.signature = Signature(document, inputs, len(graph.outputs))
        self.weight_bytes = sum(x.nbytes for x in map(archive.storage, {*self._files.values()}))
        self._check_branches(graph)
        self.written, self.pinned = writes.written(graph), writes.pinned(graph)
        # By name, with its first value.
        self.state = {
            name: (x, self._tensors[x])
            for name, x in self._names.items()
            if x in self.written and x in self._tensors
        }
        sharing = collections.Counter(self._files.values())
        for name, (value, array) in self.state.items():
            if sharing[self._files[value]] > 1 and array.size:
                self.unsupported.add(f"a write to {name}, which shares memory with another tensor")
        constants = {k: x for k, x in self._tensors.items() if k not in self.written}
        given = [x for x in graph.inputs if x not in self._tensors]
        graph.inputs = [*(x for x, _ in self.state.values()), *given]
        archive.release()
        self.runner = None if self.unsupported else Runner(graph, constants, archive.release)

    def _read_inputs(self, graph: Graph, module: Any) -> list[Value | Fixed]:
        """Find the tensors that the file holds, and return the inputs that a call brings."""
        stored = {
            name: (folder, entry)
            for folder in ("weights", "constants")
            for name, entry in self._index(folder).items()
        }
        inputs: list[Value | Fixed] = []
        for value, spec in zip(graph.inputs, module["signature"]["input_specs"], strict=True):
            ((kind, content),) = spec.items()
            if kind in _STORED:
                self._names[name := content[_STORED[kind]]] = value
                self._read_tensor(name, value, *stored[name])
            elif kind == "constant_input":
                ((kind, fixed),) = content["value"].items()
                fixed = float(fixed) if kind == "as_float" else fixed
                inputs.append(Fixed(None if kind == "as_none" else fixed))
            elif kind == "user_input":
                ((kind, argument),) = content["arg"].items()
                if kind == "as_tensor":
                    self._names[f"input {argument['name']}"] = value
                inputs.append(value if value.dtype or value.shape else Fixed(None))
            else:
                raise BadFile(f"it has an unsupported kind of input, {kind!r:.100}")
        return inputs

    def _index(self, folder: str) -> Any:
        return self._archive.document(f"data/{folder}/model_{folder}_config.json")["config"]

    def _read_tensor(self, name: str, value: Value, folder: str, entry: Any) -> None:
        if entry["use_pickle"]:
            raise BadFile(f"{name!r:.200} is pickled, as tensor subclasses are, and is not safe")
        meta, self._files[value] = entry["tensor_meta"], f"data/{folder}/{entry['path_name']}"
        storage, layout = self._archive.storage(self._files[value]), tensor_of(meta)
        dtype, offset = layout.dtype, size_of(meta["storage_offset"])
        shape: Any = layout.shape
        if not all(type(x) is int and x >= 0 for x in (*shape, *layout.strides, offset)):
            raise BadFile(f"{name!r:.200} has a negative size, stride or offset")
        if dtype is None or (dtype, shape) != (value.dtype, value.shape):
            raise BadFile(f"{name!r:.200} has another dtype or shape than its graph expects")
        last = int(offset) + sum((n - 1) * s for n, s in zip(shape, layout.strides, strict=True))
        if not math.prod(shape):
            self._tensors[value] = ndarray(shape, dtype)
        elif (last + 1) * dtype.itemsize > len(storage):
            raise BadFile(f"{name!r:.200} reaches past the end of its storage")
        else:
            strides = [x * dtype.itemsize for x in layout.strides]
            start = int(offset) * dtype.itemsize
            self._tensors[value] = ndarray(shape, dtype, storage, start, strides)

    def _with_mutations(self, graph: Graph, specs: Any) -> Graph:
        """A functional graph returns the new state. Here it is stored, once all has been read."""
        aliases, clone = writes.Aliases(graph.nodes), ADAPTERS["clone"]
        is_functional = any("user_output" not in spec for spec in specs)
        given = aliases.of_all(graph.inputs) if is_functional else set()
        outputs, clones, stores = [], [], []
        for output, spec in zip(graph.outputs, specs, strict=True):
            ((kind, content),) = spec.items()
            if isinstance(output, Value) and output.dtype and output in given:
                copy = dataclasses.replace(output)
                clones.append(Node(clone, {"self": output}, [output := copy]))
            if kind == "user_output":
                outputs.append(output)
                continue
            match content:
                case {"buffer_name": name} | {"parameter_name": name} if kind.endswith("mutation"):
                    target = self._names[name]
                case {"user_input_name": name} if kind.endswith("mutation"):
                    target = self._names[f"input {name}"]
                case _:
                    raise BadFile(f"it has an unsupported kind of output, {kind!r:.100}")
            stores.append(Node(writes.STORE, {"target": target, "source": output}, [None]))
        return Graph(graph.inputs, [*graph.nodes, *clones, *stores], outputs)

    def _check_branches(self, graph: Graph) -> None:
        for node in graph.walk():
            for inner in node.graphs:
                pure = writes.without_needless_stores(inner)
                inner.nodes, inner.outputs = pure.nodes, pure.outputs
                if not writes.pinned(inner).isdisjoint(inner.inputs):
                    self.unsupported.add(f"{node.name} that writes to its operands")
