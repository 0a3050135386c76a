"""What a loop takes from outside: variables, globals, and the attributes and cells of those.

They are read once, on entry. Compiled code holds only for values of the same `description`.
"""

import operator
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from fastops._fusion.loops.sequences import Zipped, is_sequence
from fastops._fusion.loops.values import NUMBERS, ArrayKind

MISSING = object()
_LONGEST_TUPLE, _MOST_DIMS = 16, 8
_BY_IDENTITY = np.ufunc, type(np.sum), BuiltinFunctionType, ModuleType, type, np.dtype


class Frame(NamedTuple):
    """It is read number 0."""

    variables: dict[str, Any]
    globals: dict[str, Any]
    builtins: dict[str, Any]
    items: Any  # that the loop has left


class Read(NamedTuple):
    parent: int
    how: Callable[[Any, Any], Any]
    key: Any

    def value(self, earlier: list[Any]) -> Any:
        try:
            return self.how(earlier[self.parent], self.key)
        except (AttributeError, LookupError, ValueError):
            return MISSING


def variable(frame: Frame, name: str) -> Any:
    return frame.variables[name]


def global_of(owner: Frame | FunctionType, name: str) -> Any:
    own, builtins = owner[1:3] if type(owner) is Frame else (owner.__globals__, owner.__builtins__)  # type: ignore[union-attr]
    return own[name] if name in own else builtins[name]


def cell_of(function: Any, name: str) -> Any:
    return function.__closure__[function.__code__.co_freevars.index(name)].cell_contents


def default_of(function: Any, name: str) -> Any:
    positional = function.__code__.co_varnames[: function.__code__.co_argcount]
    if name not in positional:
        return (function.__kwdefaults__ or {})[name]
    return (function.__defaults__ or ())[positional.index(name) - len(positional)]


item = operator.getitem


class Same:
    """One object, whatever its `==` says."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return type(other) is Same and other.value is self.value

    __hash__ = None  # type: ignore[assignment]


def description(value: Any) -> Any:
    """A kind that native code holds, or for any other value, what tracing may rely on."""
    kind = type(value)
    if kind in NUMBERS:
        return kind if kind is not int or -(2**63) <= value < 2**63 else object
    if kind is np.ndarray:
        is_plain = value.dtype.type in NUMBERS and value.dtype.isnative and not value.dtype.metadata
        return (
            ArrayKind(value.dtype.type, value.ndim)
            if is_plain and 0 < value.ndim <= _MOST_DIMS
            else object
        )
    if kind is range:
        return range if is_sequence(value) else object
    if kind is tuple and len(value) <= _LONGEST_TUPLE:
        return len(value)
    if kind is FunctionType:
        return Same(value.__code__)
    if value is None or value is MISSING or issubclass(kind, _BY_IDENTITY):
        return Same(value)
    return Zipped if kind is Zipped else Same(kind)
