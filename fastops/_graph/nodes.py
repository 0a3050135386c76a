"""Steps as a graph of values."""

import dataclasses
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.copy import strided
from fastops._kernels.fold import reduction
from fastops._kernels.map.pointwise import Mapping
from fastops._kernels.row.rows import RowPass
from fastops._plan.overlap import is_same_view
from fastops._plan.plan import fills_its_buffer
from fastops._plan.refs import Buffer, Ref, as_ref
from fastops._plan.steps import Step, refs_in
from fastops._simd.folds.basic import Fold

MOST_SETTINGS = 2  # of a fold or a row op, which leaves room for the addresses of two tables


@dataclasses.dataclass(frozen=True)
class Map:
    """A formula on each element. It can also stand as the plan of a step."""

    name: str
    formula: Callable[..., Any]
    dtypes: tuple[DType, ...]  # what the operands are converted to
    is_lazy: bool = False  # a `select` whose first choice is computed only for vectors that need it

    def __call__(self, *_: Any) -> None:
        raise AssertionError("only `fuse_steps` makes a kernel of it")


class Folding(NamedTuple):
    name: str
    fold: type[Fold]
    formula: Callable[..., Any] | None
    dtypes: tuple[DType, ...]
    results: tuple[DType | None, ...]
    axes: tuple[int, ...]
    keepdim: bool
    settings: tuple[float, ...]


class Rowwise(NamedTuple):
    name: str
    program: Callable[..., None]
    dtypes: tuple[DType, ...]
    present: tuple[bool, ...]  # which of the program's inputs have an operand
    axes: tuple[int, ...]
    settings: tuple[float, ...]


class Literal(NamedTuple):
    """A number that is built into a kernel. Its bytes tell -0.0 from 0.0."""

    content: bytes


@dataclasses.dataclass(eq=False)
class Node:
    """One value. Its `work` is None if it is read from memory, and a `Step` if it cannot fuse."""

    shape: tuple[int, ...]
    dtype: DType
    ref: Any  # where it lies or would be stored, or None for any scratch memory
    work: Map | Folding | Rowwise | Step | Literal | None = None
    operands: Sequence["Node"] = ()
    domain: tuple[int, ...] = ()  # the shape that the operands broadcast to
    source: "Node | None" = None  # of a view: the node that must be stored first
    is_scalar: bool = False  # among a kernel's constants, and not among its arrays


def _same(x: Any) -> Any:
    return x


def conversion(dtype: DType) -> Map:
    return Map("copy", _same, (dtype,))


def is_copy(node: Node) -> bool:
    return node.work == conversion(node.dtype) and node.operands[0].dtype == node.dtype


def result_of(step: Step) -> Ref:
    return next(refs_in([step.results]))


def work_of(step: Step) -> tuple[Map | Folding | Rowwise, DType, tuple[int, ...]] | None:
    """The step as something that can fuse, the dtype that it gives, and its operands' shape."""
    plan, results = step.plan, list(refs_in([step.results]))
    if len(results) != 1:
        return None
    (result,) = results
    if isinstance(plan, Map):
        return plan, result.dtype, result.shape
    if plan is strided.plan_copy:
        return conversion(result.dtype), result.dtype, result.shape
    if isinstance(plan, Mapping) and not plan.needs_python:
        _, dtype, inputs, _ = plan.description
        return Map(plan.kernel.name, plan.kernel.formula_for(dtype), inputs), dtype, result.shape
    if len(getattr(plan, "settings", ())) > MOST_SETTINGS:
        return None
    if isinstance(plan, reduction.Folding):
        op = plan.reduction
        parts = op.name, op.fold, op.formula, *plan.dtypes, plan.reduced, plan.keepdim
        return Folding(*parts, plan.settings), result.dtype, plan.shape
    if isinstance(plan, RowPass):
        rows, present = plan.description, tuple(x is not None for x in step.arguments)
        dtypes = tuple(x for x, there in zip(rows.inputs, present, strict=True) if there)
        work = Rowwise("rows", rows.program, dtypes, present, rows.row_axes, plan.settings)
        return work, result.dtype, rows.shape
    return None


def is_map(step: Step) -> bool:
    return bool((found := work_of(step)) and isinstance(found[0], Map))


def number_as_array(number: Any) -> np.ndarray:
    array = np.asarray(number)
    return np.asarray(float(number)) if array.dtype == object else array  # an int past 64 bits


def defines(ref: Ref) -> bool:
    """Whether writing this makes a new array, where any other write is a *store*."""
    return not ref.buffer.is_argument and ref.buffer.writers == 1 and fills_its_buffer(ref)


class Graph:
    """The values of a phase of steps, in which no store changes what a load sees.

    `needed` has the buffers that are read after these steps. `scalars` is the table of numbers
    that each call brings, if there is one.
    """

    def __init__(
        self, steps: Sequence[Step], needed: Collection[Buffer], scalars: Buffer | None
    ) -> None:
        self.stores: list[Node] = []  # maps, each with its target as its `ref`
        self._scalars, self._computed = scalars, list[Node]()
        self._defined: dict[Buffer, Node] = {}
        self._known: dict[Any, Node] = {}
        self._homes = {x.buffer: x for step in steps for x in refs_in([step.results]) if defines(x)}
        in_memory = {*needed, *(x.buffer for step in steps for x in self._read_from_memory(step))}
        for step in steps:
            self._add(step, in_memory)
        self.outputs = [x for buffer, x in self._defined.items() if buffer in needed]
        self.outputs += self.stores
        self.nodes = self._live_nodes()

    def _is_whole(self, ref: Ref) -> bool:
        return ref.buffer in self._homes and is_same_view(self._homes[ref.buffer], ref)

    def _read_from_memory(self, step: Step) -> list[Ref]:
        fuses = work_of(step)
        return [x for x in refs_in(step.arguments) if not (fuses and self._is_whole(x))]

    def _live_nodes(self) -> list[Node]:
        live, kept = set(self.outputs), []
        for node in reversed(self._computed):
            if node in live:
                kept.append(node)
                live.update(x.source or x for x in node.operands)
        return kept[::-1]

    def _add(self, step: Step, in_memory: Collection[Buffer]) -> None:
        if not (found := work_of(step)):
            operands = [self._loaded(ref) for ref in refs_in(step.arguments)]
            for ref in refs_in([step.results]):
                self._define(Node(ref.shape, ref.dtype, ref, step, operands))
            return
        (work, dtype, domain), ref = found, result_of(step)
        operands = [self._value(x) for x in step.arguments if x is not None]
        node = Node(ref.shape, dtype, ref, work, operands, domain)
        if dtype != ref.dtype:
            node.ref = None
            self._computed.append(node)
            node = Node(ref.shape, ref.dtype, ref, conversion(ref.dtype), [node], domain)
        if defines(ref):
            self._define(node)
            twin = self._known.setdefault((node.work, ref.dtype, domain, *node.operands), node)
            self._defined[ref.buffer] = node if ref.buffer in in_memory else twin
        else:
            self._store(node)

    def _define(self, node: Node) -> None:
        self._computed.append(node)
        self._defined[node.ref.buffer] = node

    def _store(self, node: Node) -> None:
        for earlier in [x for x in self.stores if is_same_view(x.ref, node.ref)]:
            self.stores.remove(earlier)
            earlier.ref = None
        self._computed.append(node)
        self.stores.append(node)

    def _value(self, operand: Any) -> Node:
        if type(operand) is not Ref:
            array = number_as_array(operand)
            if not (array.ndim or array.dtype.kind == "c" or isinstance(operand, np.ndarray)):
                literal = Literal(array.tobytes())
                node = Node((), dt.canonical("fuse", array.dtype), None, literal, is_scalar=True)
                return self._known.setdefault((literal, node.dtype), node)
            operand = as_ref(array)
        if self._is_whole(operand) and not isinstance(self._defined[operand.buffer].work, Step):
            return self._defined[operand.buffer]
        stored = next((x for x in self.stores if is_same_view(x.ref, operand)), None)
        return stored or self._loaded(operand)

    def _loaded(self, ref: Ref) -> Node:
        node = Node(ref.shape, ref.dtype, ref, source=self._defined.get(ref.buffer))
        node.is_scalar = not ref.ndim and (
            ref.buffer is self._scalars or ref.buffer.data is not None
        )
        return self._known.setdefault(
            (ref.buffer, ref.offset, ref.shape, ref.strides, ref.dtype), node
        )
