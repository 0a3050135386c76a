"""From what users pass to plain arrays, and from plain results back to their kind of array.

A function's annotations say which arguments are its *operands*: those that mention `Ref` or
`Tensor`, alone or in a `Sequence`. A Python number becomes a 0-d array, unless the annotation also
has a number's type. All other arguments are *settings*, and arrive as they were given.
"""

import dataclasses
import enum
import functools
import types
import typing
from collections.abc import Callable, Sequence
from operator import is_
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy import ndarray
from numpy.typing import NDArray

from fastops._core.dtypes import CANONICAL
from fastops._plan import operands
from fastops._plan.operands import ResultSubclass
from fastops._plan.refs import Ref
from fastops._plan.steps import replaced

Tensor: TypeAlias = NDArray[Any]
NUMBERS = frozenset({bool, int, float, complex})
_LARGEST_SETTING = 256  # elements of an array that a key can hold by value
_SPELLED = object()


class Operand(NamedTuple):
    is_list: bool
    takes_none: bool
    takes_numbers: bool

    def is_plain(self, value: Any) -> bool:
        """Whether `coerce` has nothing to do. A quick test, which may miss some such values."""
        if self.is_list and type(value) not in (list, tuple):
            return False
        for each in value if self.is_list else [value]:
            if type(each) is not ndarray or each.dtype not in CANONICAL:
                return self.takes_numbers and not self.is_list and type(each) in NUMBERS
        return True

    def coerce(self, name: str, value: Any) -> Any:
        """`value` itself, if it is as it should be."""
        if value is None and self.takes_none:
            return None
        if not self.is_list:
            return (operands.as_operand if self.takes_numbers else operands.as_tensor)(name, value)
        if not isinstance(value, list | tuple):
            kind = type(value).__name__
            raise TypeError(f"{name}: expected a list or tuple of arrays, got {kind}")
        return list_of(value, functools.partial(self._replace(is_list=False).coerce, name))


def list_of(values: Sequence[Any], coerce: Callable[[Any], Any]) -> Any:
    items = [coerce(each) for each in values]
    is_same = type(values) in (list, tuple) and all(map(is_, items, values))
    return values if is_same else items


def _members(hint: Any) -> tuple[Any, ...]:
    is_union = typing.get_origin(hint) in (typing.Union, types.UnionType)
    return typing.get_args(hint) if is_union else (hint,)


def operand_for(hint: Any) -> Operand | None:
    members, is_list = _members(hint), False
    for member in members:
        if typing.get_origin(member) is Sequence:
            members, is_list = _members(typing.get_args(member)[0]), True
    if Ref not in members and Tensor not in members:
        return None
    return Operand(is_list, type(None) in members, not {int, float, complex}.isdisjoint(members))


def mentions_ref(hint: Any) -> bool:
    return hint is Ref or any(map(mentions_ref, typing.get_args(hint)))


def coerce_out(name: str, out: Any) -> Any:
    coerce = functools.partial(operands.as_out, name)
    return list_of(out, coerce) if isinstance(out, list | tuple) else coerce(out)


def like_given(result: Any, given: Sequence[Any], coerced: Sequence[Any], has_out: bool) -> Any:
    """The result with the caller's own objects in it, and else in the type of its inputs.

    The two sequences match, and `out` is last in each.
    """
    originals, subclass = {}, None
    for position, (theirs, ours) in enumerate(zip(given, coerced, strict=True)):
        is_out = has_out and position == len(given) - 1
        is_list = theirs is not ours and type(ours) is list
        for original, plain in zip(theirs, ours, strict=True) if is_list else [(theirs, ours)]:
            if original is not plain and (is_out or isinstance(original, ResultSubclass)):
                originals[id(plain)], subclass = original, subclass or type(original)
    if not originals:
        return result

    def restored(leaf: Any) -> Any:
        if id(leaf) in originals:
            return originals[id(leaf)]
        return leaf.view(subclass) if type(leaf) is ndarray and not has_out else leaf

    return replaced(result, restored)


class Unkeyable(Exception):
    """A setting could change, or has no value that a key can hold."""


def key_part(setting: Any) -> Any:
    """The setting if a key can hold it, else text that stands for its type and value."""
    items = setting if type(setting) in (tuple, list) else [setting]
    if all(map(_is_keyable, items)):
        return setting
    return _SPELLED, _spelled(setting)


def _is_keyable(value: Any) -> bool:
    """By value, or by its address because it never changes."""
    if type(value) is int:
        return -(2**63) <= value < 2**63
    if value is None or type(value) in (bool, float, str):
        return True
    if isinstance(value, np.dtype | type | enum.Enum | types.FunctionType):
        return True
    return dataclasses.is_dataclass(value) and value.__dataclass_params__.frozen  # type: ignore[union-attr]


def _spelled(value: Any) -> str:
    if isinstance(value, tuple | list | range):
        if len(value) > _LARGEST_SETTING:
            raise Unkeyable
        content = ",".join(map(_spelled, value))
    elif type(value) is ndarray or isinstance(value, np.generic):
        if value.size > _LARGEST_SETTING or value.dtype.kind not in "biufc":
            raise Unkeyable
        content = f"{value.dtype.str}{value.shape}{value.tobytes().hex()}"
    elif value is None or type(value) in (bool, float, complex, str):
        content = repr(value)
    elif type(value) is int:
        content = hex(value)
    else:
        raise Unkeyable
    return f"{type(value).__module__}.{type(value).__qualname__}({content})"
