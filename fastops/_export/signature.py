"""A model's parameters, and what each input must be."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from fastops._core import trees
from fastops._export import formulas
from fastops._export.archive import BadFile
from fastops._export.graph import Value
from fastops._export.nesting import filled, labels, paired, tree_of
from fastops._plan.operands import as_tensor

_ON_LAYOUT = re.compile(r"\.(stride|storage_offset|is_contiguous)\(")  # which is ours to choose
_MOST_CHECKED = 1024


class Fixed(NamedTuple):
    """An input that the export has built in."""

    value: Any


class _Arguments(dict[str, Any]):
    """By name, as guards find them. The file names the parts of `*args`, and not the whole."""

    def __missing__(self, name: str) -> Any:
        parts = [x for key, x in self.items() if key.rpartition("_")[0] == name]
        return trees.leaves(dict(self)) if name == "flat_args" else parts or dict(self)


class Signature:
    def __init__(self, program: Any, inputs: Sequence[Value | Fixed], output_count: int) -> None:
        module = program["graph_module"]
        call = module["module_call_graph"][0]["signature"]
        fields = module["treespec_namedtuple_fields"]
        (args, kwargs), self.results = (tree_of(call[x], fields) for x in ("in_spec", "out_spec"))
        names = call["forward_arg_names"] or [f"args_{at}" for at in range(len(args))]
        self._parameters = dict(zip(map(str, names), args, strict=False)) | kwargs
        # The file has keywords in the order of the example's call, which need not be the module's.
        self._most_positional = len(args) + (len(kwargs) == 1)
        self.labels = [x for name, tree in self._parameters.items() for x in labels(tree, name)]
        if (len(self.labels), len(trees.leaves(self.results))) != (len(inputs), output_count):
            raise BadFile("its signature does not match its graph")
        self.inputs, self.result_labels = inputs, labels(self.results, "result")
        self._bounds = {
            symbol: tuple(None if x[end] is None else int(x[end]) for end in ("min_val", "max_val"))
            for symbol, x in program["range_constraints"].items()
        }
        self._guards = [x for x in program["guards_code"] if not _ON_LAYOUT.search(x)]
        self._checked: set[Any] = set()

    def leaves(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        """The inputs as they were given, in the graph's order."""
        named = dict(zip(self._parameters, args, strict=False)) | kwargs
        if len(named) != len(args) + len(kwargs) or named.keys() != self._parameters.keys():
            found = f"{len(args)} by position" + "".join(f", {x}" for x in kwargs)
            raise TypeError(f"the model takes ({', '.join(self._parameters)}), got {found}")
        if len(args) > self._most_positional:
            keywords = ", ".join(list(self._parameters)[self._most_positional :])
            raise TypeError(f"the model was exported with {keywords} by keyword, and needs them so")
        return [x for k, tree in self._parameters.items() for _, x in paired(tree, named[k], k)]

    def checked(self, leaves: Sequence[Any]) -> list[Any]:
        """With each array in C order and the machine's byte order."""
        given = list(map(_plain, self.labels, self.inputs, leaves))
        key = tuple([getattr(x, "shape", x) for x in given])
        if key not in self._checked:
            self._check_sizes(given)
            if len(self._checked) >= _MOST_CHECKED:
                self._checked.clear()
            self._checked.add(key)
        return given

    def examples(self) -> Iterator[list[Any]]:
        """Zeros in the example's shapes, and with each free size changed. Some may be invalid."""
        pairs = (
            zip(x.shape, x.example_shape, strict=True) for x in self.inputs if type(x) is Value
        )
        symbols: dict[str, int] = {}
        for size, length in sorted(
            (x for each in pairs for x in each), key=lambda x: len(str(x[0]))
        ):
            if type(size) is str:
                self._solve(size, length, symbols, "its example is out of bounds")
        yield self._zeros(symbols)
        for symbol, value in symbols.items():
            low, high = self._bounds_of(symbol)
            for other in max(low, 1), *(min(value * x, high or 1 << 20) for x in (2, 8)):
                yield self._zeros(symbols | {symbol: other})

    def _zeros(self, symbols: dict[str, int]) -> list[Any]:
        def zeros(x: Value) -> Any:
            shape = [formulas.evaluate(n, symbols) if type(n) is str else n for n in x.shape]
            return shape[0] if x.dtype is None else np.zeros(shape, x.dtype)

        return [x.value if isinstance(x, Fixed) else zeros(x) for x in self.inputs]

    def _check_sizes(self, given: Sequence[Any]) -> None:
        sizes = []
        for label, wanted, x in zip(self.labels, self.inputs, given, strict=True):
            if isinstance(wanted, Value):
                shape = x.shape if type(x) is ndarray else (x,)
                found = f"{label} must be {self.described(wanted)}, got {getattr(x, 'shape', x)}"
                if len(shape) != len(wanted.shape):
                    raise ValueError(found)
                sizes += [(size, n, found) for size, n in zip(wanted.shape, shape, strict=True)]
        symbols: dict[str, int] = {}
        for size, length, found in sorted(sizes, key=lambda each: len(str(each[0]))):
            if type(size) is str:
                self._solve(size, length, symbols, found)
            if (formulas.evaluate(size, symbols) if isinstance(size, str) else size) != length:
                known = "".join(f", and {symbol} is {x}" for symbol, x in symbols.items())
                fixed = "; only sizes that were exported with dynamic_shapes can change"
                raise ValueError(found + (known if type(size) is str else fixed))
        arguments = _Arguments(filled(self._parameters, given))
        for guard in self._guards:
            if not formulas.evaluate(guard, arguments):
                raise ValueError(f"the model was exported for inputs where {guard:.500}")

    def _solve(self, size: str, length: int, symbols: dict[str, int], found: str) -> None:
        """A size with a new symbol is that symbol times a number, plus another."""
        for symbol in formulas.symbols_in(size) - symbols.keys():
            start, one = (formulas.evaluate(size, symbols | {symbol: x}) for x in (0, 1))
            symbols[symbol] = value = (length - start) // (one - start or 1)
            low, high = self._bounds_of(symbol)
            if value < low or (high is not None and value > high):
                raise ValueError(found)

    def _bounds_of(self, symbol: str) -> tuple[int, int | None]:
        low, high = self._bounds.get(symbol, (None, None))
        return low if low and low > 2 else 0, high  # torch traces from 2, and allows 0 and 1

    def described(self, value: Any) -> str:
        if not isinstance(value, Value):
            return repr(value.value if isinstance(value, Fixed) else value)
        texts = [x for x in value.shape if isinstance(x, str)]
        text = ", ".join(formulas.shown(x) if isinstance(x, str) else str(x) for x in value.shape)
        text = f"the number {text}" if value.dtype is None else f"{value.dtype} [{text}]"
        for symbol in sorted(set().union(*map(formulas.symbols_in, texts))):
            match self._bounds_of(symbol):
                case low, None if low:
                    text += f" with {symbol} from {low}"
                case low, int(high):
                    text += f" with {symbol} from {low} to {high}"
        return text.strip()


def _plain(label: str, wanted: Value | Fixed, given: Any) -> Any:
    if isinstance(wanted, Fixed):
        is_scalar = given is None or np.isscalar(given)
        if not is_scalar or (given != wanted.value and repr(given) != repr(wanted.value)):
            raise ValueError(f"{label} was exported as {wanted.value!r}, got {given!r:.100}")
        return wanted.value
    if wanted.dtype is None:
        if not isinstance(given, int | np.integer):
            raise TypeError(f"{label} must be an int, got {type(given).__name__}")
        return int(given)
    if type(given) is not ndarray:
        array = as_tensor(label, given) if isinstance(given, ndarray) else np.asarray(given)
        is_python = type(given) in (list, tuple, bool, int, float, complex)
        kinds = "biuf" if wanted.dtype.kind in "fV" else "iu" if wanted.dtype.kind in "iu" else ""
        given = (
            np.asarray(given, wanted.dtype) if is_python and array.dtype.kind in kinds else array
        )
    if given.dtype != wanted.dtype and given.dtype.newbyteorder() != wanted.dtype:
        raise TypeError(f"{label} must be {wanted.dtype}, got {given.dtype}")
    return np.require(given, wanted.dtype, ("C", "A", "E"))
