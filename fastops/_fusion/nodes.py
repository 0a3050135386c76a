"""A graph for given shapes, in terms of kernels: each call is described, and shows what it runs."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._fusion import trees
from fastops._fusion.examples import Described, describe, may_be_view, placeholder
from fastops._fusion.graph import Call, Graph
from fastops._fusion.trees import Static
from fastops._kernels.fold import reduction
from fastops._kernels.map.pointwise import Mapping
from fastops._kernels.row.rows import RowPass
from fastops._plan import steps
from fastops._plan.refs import Ref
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
    described = [lowering.describe(call) for call in graph.calls]
    escaping = _escaping(graph, lowering)
    for call, each in zip(graph.calls, described, strict=True):
        lowering.add(call, each, escapes=not escaping.isdisjoint(call.results))
    return Lowered(inputs, lowering.nodes, [lowering.values[number] for number in graph.outputs])


def _float(name: str) -> Node:
    return Node(name, (), dt.FLOAT64, is_float=True)


def _escaping(graph: Graph, lowering: "_Lowering") -> set[int]:
    """The values whose memory the caller gets. Two of them must not become one array."""
    escaping = set(graph.outputs)
    for call in reversed(graph.calls):
        for number in escaping.intersection(call.results):
            escaping.update(lowering.viewed(call, number))
    return escaping


def _work_of(step: steps.Step) -> tuple[Map | Folding | Rowwise, tuple[int, ...]] | None:
    """The step as something that can be fused, and the shape that its operands broadcast to."""
    plan = step.plan
    if isinstance(plan, Mapping) and not plan.needs_python:
        shape, dtype, inputs, _ = plan.description
        return Map(plan.kernel.formula_for(dtype), inputs), shape
    if isinstance(plan, reduction.Folding):
        fold, formula = plan.reduction.fold, plan.reduction.formula
        work = Folding(fold, formula, *plan.dtypes, plan.reduced, plan.keepdim, plan.settings)
        return work, plan.shape
    if isinstance(plan, RowPass):
        rows, present = plan.description, tuple(x is not None for x in step.arguments)
        dtypes = tuple(x for x, there in zip(rows.inputs, present, strict=True) if there)
        return Rowwise(rows.program, dtypes, present, rows.row_axes, plan.settings), rows.shape
    return None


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

    def describe(self, call: Call) -> Described:
        examples = [self._example(number) for number in call.operands]
        if call.needs_data:
            return Described(None)  # it ends the stage, so nothing asks for its results' shapes
        if call.meta is None and all(type(example) is float for example in examples):
            self._examples[call.results[0]] = float(repr(_EXAMPLE))
            return Described(None)
        described = describe(call, self._examples.__getitem__)
        for number, leaf in zip(call.results, trees.flatten(described.result)[0], strict=True):
            is_array = isinstance(leaf, np.ndarray) and not any(leaf is x for x in examples)
            self._examples[number] = leaf if is_array else np.asarray(leaf).view()
        return described

    def viewed(self, call: Call, result: int) -> list[int]:
        arrays = [x for x in call.operands if type(self._examples[x]) is not float]
        if call.needs_data or not arrays:
            return arrays
        return [x for x in arrays if may_be_view(self._examples[x], self._examples[result])]

    def add(self, call: Call, described: Described, escapes: bool) -> None:
        arguments = tuple(self.values[x] if isinstance(x, int) else x for x in call.arguments)
        key = call.function, call.outline, arguments
        if not call.is_pure or key not in self._known or (escapes and key in self._escaped):
            fused = self._fused(call, described) if call.may_fuse else None
            self._known[key] = made = [fused] if fused else self._step(call, described.result)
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

    def _fused(self, call: Call, described: Described) -> Node | None:
        """The node for a call that did nothing but hand its very operands to one kernel."""
        result, step, numbers = described
        if not (step and numbers and numbers.keys() <= set(map(id, step.arguments))):
            return None
        given = [x for x in step.arguments if x is not None]
        if any(id(x) not in numbers and (type(x) is Ref or np.ndim(x)) for x in given):
            return None
        if not (lowered := _work_of(step)):
            return None
        literals = {id(x.value) for x in call.arguments if isinstance(x, Static) and x.is_literal}
        operands = [
            self.values[numbers[id(x)]] if id(x) in numbers else self._static(x, id(x) in literals)
            for x in given
        ]
        return Node(call.name, result.shape, result.dtype, lowered[0], operands, lowered[1])

    def _static(self, value: Any, is_literal: bool) -> Node:
        array = np.asarray(value)
        if array.dtype == object:  # an int past 64 bits
            array = np.asarray(float(value))
        static = Static(array[()], is_literal)
        node = Node(str(value), (), dt.canonical("fuse", array.dtype), static)
        return self._literals.setdefault(static, node) if is_literal else node
