"""A graph for given shapes, in terms of kernels: each call is described, and shows what it runs."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._fusion import trees
from fastops._fusion.graph import Call, Graph
from fastops._fusion.trees import Static
from fastops._kernels.fold.reduction import Reduction
from fastops._kernels.map.pointwise import Pointwise
from fastops._plan.describing import Note, descriptions_only, may_be_view, placeholder
from fastops._simd.folds.basic import Fold

Layout = tuple[tuple[int, ...], DType] | None  # of an input; None for a float
_EXAMPLE = 0.75  # for a float, whose value no description looks at


class Map(NamedTuple):
    formula: Callable[..., Any]
    dtypes: tuple[DType, ...]  # what the operands are converted to


class Folding(NamedTuple):
    fold: type[Fold]
    formula: Callable[..., Any] | None
    dtypes: tuple[DType, ...]
    results: tuple[DType | None, ...]
    axes: tuple[int, ...]
    keepdim: bool
    settings: tuple[float, ...]


class Rowwise(NamedTuple):
    program: Callable[..., None]
    dtypes: tuple[DType, ...]
    present: tuple[bool, ...]  # which of the program's inputs have an operand
    axes: tuple[int, ...]
    settings: tuple[float, ...]


@dataclasses.dataclass(eq=False)
class Node:
    """One value. Its `work` is None if it is given, and a `Step` if it cannot be fused."""

    name: str
    shape: tuple[int, ...]
    dtype: DType
    work: "Map | Folding | Rowwise | Step | Static | None" = None
    operands: Sequence["Node"] = ()
    domain: tuple[int, ...] = ()  # the shape that the operands broadcast to
    is_float: bool = False  # a Python float, known when the call is made
    views: Sequence["Node"] = ()  # the operands whose memory it may share

    @property
    def is_scalar(self) -> bool:
        """Whether a kernel has this among its constants, and not among its arrays."""
        return self.is_float or isinstance(self.work, Static)

    @property
    def nbytes(self) -> int:
        return int(np.prod(self.shape, dtype=object)) * self.dtype.itemsize


@dataclasses.dataclass(eq=False)
class Step:
    call: Call
    results: list[Node]
    is_single: bool  # whether the call returns one array, and no tree of them


class Lowered(NamedTuple):
    inputs: list[Node]
    nodes: list[Node]  # the computed ones, in order
    outputs: list[Node]


def pattern(shape: tuple[int, ...]) -> tuple[bool, ...]:
    """The rank, and which axes broadcast."""
    return tuple([extent == 1 for extent in shape])


def lower(graph: Graph, layouts: Sequence[Layout]) -> Lowered:
    """Raises what the calls would. Calls that compute the same value share a node."""
    lowering = _Lowering()
    for number, layout in zip(graph.inputs, layouts, strict=True):
        lowering.values[number] = Node("input", *layout) if layout else _float("input")
    inputs = list(lowering.values.values())
    described = [(call, *lowering.describe(call)) for call in graph.calls]
    escaping = _escaping(graph, described, lowering)
    for call, result, notes in described:
        lowering.add(call, result, notes, escapes=not escaping.isdisjoint(call.results))
    return Lowered(inputs, lowering.nodes, [lowering.values[number] for number in graph.outputs])


def _float(name: str) -> Node:
    return Node(name, (), dt.FLOAT64, is_float=True)


def _escaping(graph: Graph, described: Sequence[Any], lowering: "_Lowering") -> set[int]:
    """The values whose memory the caller gets. Two of them must not become one array."""
    escaping = set(graph.outputs)
    for call, _, _ in reversed(described):
        for number in escaping.intersection(call.results):
            escaping.update(lowering.viewed(call, number))
    return escaping


class _Lowering:
    def __init__(self) -> None:
        self.values: dict[int, Node] = {}
        self.nodes: list[Node] = []
        self._examples: dict[int, Any] = {}
        self._literals: dict[Static, Node] = {}
        self._known: dict[Any, list[Node]] = {}
        self._escaped: set[Any] = set()

    def _example(self, number: int) -> Any:
        if number not in self._examples:
            node = self.values[number]
            is_float = node.is_float  # each a new object, to be found again by identity
            example = float(repr(_EXAMPLE)) if is_float else placeholder(node.shape, node.dtype)
            self._examples[number] = example
        return self._examples[number]

    def describe(self, call: Call) -> tuple[Any, list[Note]]:
        examples = [self._example(number) for number in call.operands]
        if call.needs_data:
            return None, []  # it ends the stage, so nothing asks for its results' shapes
        if all(type(example) is float for example in examples):
            self._examples[call.results[0]] = float(repr(_EXAMPLE))
            return None, []
        with descriptions_only() as notes:
            result = call.on(self._examples.__getitem__)
        for number, leaf in zip(call.results, trees.flatten(result)[0], strict=True):
            is_array = isinstance(leaf, np.ndarray) and not any(leaf is x for x in examples)
            self._examples[number] = leaf if is_array else np.asarray(leaf).view()
        return result, notes

    def viewed(self, call: Call, result: int) -> list[int]:
        arrays = [x for x in call.operands if type(self._examples[x]) is not float]
        if call.needs_data or not arrays:
            return arrays
        return [x for x in arrays if may_be_view(self._examples[x], self._examples[result])]

    def add(self, call: Call, result: Any, notes: Sequence[Note], escapes: bool) -> None:
        arguments = tuple(self.values[x] if isinstance(x, int) else x for x in call.arguments)
        key = call.function, call.outline, arguments
        if key not in self._known or (escapes and key in self._escaped):
            fused = self._fused(call, result, notes) if call.may_fuse and len(notes) == 1 else None
            self._known[key] = made = [fused] if fused else self._step(call, result)
            self.nodes += made
        if escapes:
            self._escaped.add(key)
        self.values.update(zip(call.results, self._known[key], strict=True))

    def _step(self, call: Call, result: Any) -> list[Node]:
        step = Step(call, [], isinstance(result, np.ndarray))
        operands = [self.values[number] for number in call.operands]
        for number in call.results:
            example = self._examples.get(number)
            if isinstance(example, np.ndarray):
                node = Node(call.name, example.shape, example.dtype)
            else:
                node = Node(call.name, (), dt.FLOAT64, is_float=example is not None)
            node.work, node.operands = step, operands
            node.views = [self.values[x] for x in self.viewed(call, number)]
            step.results.append(node)
        return step.results

    def _fused(self, call: Call, result: Any, notes: Sequence[Note]) -> Node | None:
        """The node for a call that did nothing but hand its very operands to one kernel."""
        ((kernel, arguments, description, details, returned),) = notes
        numbers = {id(self._examples[number]): number for number in call.operands}
        if returned is not result or not numbers.keys() <= set(map(id, arguments)):
            return None
        given = [x for x in arguments if x is not None]
        if any(id(x) not in numbers and np.ndim(x) for x in given):
            return None
        literals = {id(x.value) for x in call.arguments if isinstance(x, Static) and x.is_literal}
        operands = [
            self.values[numbers[id(x)]] if id(x) in numbers else self._static(x, id(x) in literals)
            for x in given
        ]
        work: Map | Folding | Rowwise
        if isinstance(kernel, Pointwise):
            may_raise = kernel.guard and result.dtype in dt.INTEGRAL
            if description.by_value or (may_raise and not isinstance(operands[-1].work, Static)):
                return None
            work = Map(kernel.formula_for(result.dtype), description.inputs)
            return Node(call.name, result.shape, result.dtype, work, operands, result.shape)
        if isinstance(kernel, Reduction):
            _, (inputs, results), domain, axes = description
            work = Folding(kernel.fold, kernel.formula, inputs, results, axes, *details)
        else:
            domain, present = description.shape, tuple(x is not None for x in arguments)
            dtypes = tuple(x for x, there in zip(description.inputs, present, strict=True) if there)
            work = Rowwise(description.program, dtypes, present, description.row_axes, *details)
        return Node(call.name, result.shape, result.dtype, work, operands, domain)

    def _static(self, value: Any, is_literal: bool) -> Node:
        array = np.asarray(value)
        if array.dtype == object:  # an int past 64 bits
            array = np.asarray(float(value))
        static = Static(array[()], is_literal)
        node = Node(str(value), (), dt.canonical("fuse", array.dtype), static)
        return self._literals.setdefault(static, node) if is_literal else node
