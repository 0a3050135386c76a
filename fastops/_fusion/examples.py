"""Arrays without data for a trace, and what a call gives for them.

An *example* is a float, or a placeholder: an ndarray whose elements are all one zero. NumPy's own
view functions take those at no cost. An op's meta gets a `Ref` for each.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastops._core.dtypes import DType
from fastops._dispatch import wrappers
from fastops._fusion import trees
from fastops._fusion.graph import Call
from fastops._plan import refs, steps
from fastops._plan.refs import DependsOnData, Ref
from fastops._runtime.capi import is_writable

_WIDEST = 16  # bytes of an element


class _Nothing(bytearray):
    """The memory of a placeholder."""


def placeholder(shape: tuple[int, ...], dtype: DType, view_of: Any = None) -> np.ndarray:
    if math.prod(shape) * dtype.itemsize >= 2**63:
        raise ValueError(f"shape {shape} has too many elements")
    memory = _memory_of(view_of) if _is_placeholder(view_of) else _Nothing(_WIDEST)
    return np.ndarray(shape, dtype, memory, strides=(0,) * len(shape))


def _memory_of(value: Any) -> Any:
    while isinstance(value, np.ndarray) and value.base is not None:
        value = value.base
    return value


def _is_placeholder(value: Any) -> bool:
    return type(_memory_of(value)) is _Nothing


def may_be_view(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether they have one memory. An empty view counts, as other sizes may fill it."""
    return _memory_of(a) is _memory_of(b) or np.may_share_memory(a, b)


class Described(NamedTuple):
    result: Any  # with an example for each array
    step: steps.Step | None = None  # if it is the call's only one, and gives just its result
    numbers: dict[int, int] | None = None  # of the operands, by the id of what the meta got


def describe(call: Call, example_of: Callable[[int], Any]) -> Described:
    """Raises what the call would for these shapes and dtypes."""
    if call.meta is None:
        return Described(call.on(example_of))
    examples = {number: example_of(number) for number in call.operands}
    given = {number: _as_ref(example) for number, example in examples.items()}
    try:
        with wrappers.intercepted(None), steps.recording(takes_every_call=True) as items:
            result = call._replace(function=call.meta).on(given.__getitem__)
    except DependsOnData:
        raise DependsOnData(f"{call.name}: the result's shape depends on the data") from None
    sources = {x.buffer: examples[number] for number, x in given.items() if type(x) is Ref}

    def example_for(leaf: Any) -> Any:
        if type(leaf) is not Ref:
            return leaf
        source = sources.get(leaf.buffer)
        if source is None and call.is_view:  # which another layout may make it
            source = next((x for x in sources.values() if x.dtype == leaf.dtype), None)
        return placeholder(leaf.shape, leaf.dtype, source)

    leaves, outline = trees.flatten(result)
    only = items[0] if len(items) == 1 and isinstance(items[0], steps.Step) else None
    is_all = only is not None and list(map(id, steps.refs_in([only.results]))) == [id(result)]
    numbers = {id(x): number for number, x in given.items()}
    return Described(
        trees.rebuild(outline, map(example_for, leaves)), only if is_all else None, numbers
    )


def _as_ref(example: Any) -> Any:
    if not _is_placeholder(example):
        return example
    ref = refs.new(example.shape, example.dtype)
    ref.buffer.is_argument, ref.is_writable = True, is_writable(example)
    return ref
