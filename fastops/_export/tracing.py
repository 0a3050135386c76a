"""Making a graph's calls on `Ref`s, for one plan. A call on constants alone runs at once."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

import fastops as fo
from fastops._core import dtypes as dt
from fastops._core import trees
from fastops._export import writes
from fastops._export.graph import Node, Value, substituted
from fastops._kernels.copy.strided import copied, copy_into
from fastops._plan import refs, steps
from fastops._plan.plan import fills_its_buffer
from fastops._plan.refs import Buffer, DependsOnData, Ref
from fastops._plan.steps import Step, refs_in


def call(node: Node, arguments: dict[str, Any]) -> dict[Value, Any]:
    """The results that are used. They are checked against what torch saw."""
    try:
        returned = node.overload.function(**arguments)
    except (AssertionError, AttributeError, KeyError, OverflowError) as error:
        raise ValueError(f"the model's call of {node.name} is not valid: {error!r}") from error
    results = trees.leaves(tuple(returned) if isinstance(returned, tuple) else returned)
    if any(node.results[len(results) :]):
        raise ValueError(f"{node.name} gave {len(results)} results, not {len(node.results)}")
    pairs = zip(node.results, results, strict=False)
    return {value: _as_declared(node, value, x) for value, x in pairs if value}


def _as_declared(node: Node, value: Value, result: Any) -> Any:
    if value.dtype is None:
        return result
    result = np.asarray(result) if isinstance(result, np.generic) else result
    if isinstance(result, ndarray | Ref) and result.ndim == len(value.shape):
        if result.dtype == dt.FLOAT64 and value.dtype == dt.FLOAT32:  # by `set_default_dtype`
            result = fo.to_copy(result, dtype=value.dtype)
        lengths = zip(value.shape, result.shape, strict=True)
        if result.dtype == value.dtype and all(type(n) is str or n == m for n, m in lengths):
            return result
    found = f"{getattr(result, 'dtype', type(result).__name__)} {getattr(result, 'shape', '')}"
    raise ValueError(f"{node.name} gave {found}, where the file has {value.dtype} {value.shape}")


def _as_ref(leaf: Any) -> Any:
    return refs.as_ref(leaf) if type(leaf) is ndarray else leaf


class Trace:
    """`values` has a `Ref`, a constant or a number for each value so far."""

    def __init__(self, values: dict[Value, Any], pinned: Collection[Value]) -> None:
        self.values, self._pinned = values, pinned
        self.steps: list[Step] = []
        self.origins: list[str] = []  # the op that left each step

    def add(self, node: Node) -> bool:
        """False, with nothing done, if the node has to see the data or draws random numbers."""
        arguments = substituted(node.arguments, self.values)
        is_deferred = any(type(x) is Ref for x in trees.leaves(arguments))
        is_fixed = not (is_deferred or self._is_pinned(node))
        if node.overload.is_random or (node.overload.needs_data and not is_fixed):
            return False
        if is_deferred:
            arguments = trees.mapped(_as_ref, arguments)
        try:
            with steps.recording() as items:
                results = call(node, arguments)
                if not node.overload.may_alias:
                    results = {x: self._placed(x, result) for x, result in results.items()}
        except DependsOnData:
            return False
        if not all(isinstance(x, Step) and any(True for _ in refs_in([x.results])) for x in items):
            return False  # a check of the values, which the fuser has no place for
        self.values |= results
        self._keep(items, node.name)
        return True

    def _is_pinned(self, node: Node) -> bool:
        return any(x in self._pinned for x in node.outputs)

    def _keep(self, items: Sequence[Any], origin: str) -> None:
        self.steps += items
        self.origins += [origin] * len(items)

    def _placed(self, value: Value, result: Any) -> Any:
        return in_torch_order(value, _as_ref(result)) if value in self._pinned else result

    def own(self, outputs: Sequence[Any]) -> list[Any]:
        """The outputs as new arrays in C order, which the caller may keep and change."""
        taken: set[Buffer] = set()
        owned = []
        with steps.recording() as items:
            for x in map(_as_ref, outputs):
                if type(x) is Ref:
                    is_new = not (x.buffer.is_argument or x.buffer.data is not None)
                    is_whole = fills_its_buffer(x) and x.flags.c_contiguous and x.is_writable
                    x = x if is_new and is_whole and x.buffer not in taken else copied(x)
                    taken.add(x.buffer)
                owned.append(x)
        self._keep(items, "copy")
        return owned


def in_torch_order(value: Value, array: Any) -> Any:
    """A copy. The fuser drops it if the array can be made there in the first place."""
    if value.dtype is None:
        return array
    placed: Any = refs.new(array.shape, array.dtype, writes.order_of(value))
    if type(array) is ndarray:
        placed = ndarray(placed.shape, placed.dtype, strides=placed.strides)
    copy_into(placed, array)
    return placed
