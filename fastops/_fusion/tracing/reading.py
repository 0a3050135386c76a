"""Reads that run no code of the user's, and so may come before the plan."""

import collections
import types
from typing import Any

from fastops._fusion.errors import Unsupported
from fastops._fusion.ownership import is_from_library
from fastops._fusion.wrappers import Wrapper

_PLAIN_GETTERS = (
    *(x.__getattribute__ for x in (object, tuple, types.SimpleNamespace, types.ModuleType)),
    type.__getattribute__,
)
_PLAIN_SETTERS = object.__setattr__, types.SimpleNamespace.__setattr__
_FIELD = type(collections.namedtuple("Sample", "field").field)  # type: ignore[attr-defined]
_PLAIN_DESCRIPTORS = types.FunctionType, types.MemberDescriptorType, _FIELD, staticmethod


def _in_class(kind: type, name: str) -> Any:
    return next((vars(x)[name] for x in kind.__mro__ if name in vars(x)), None)


def check_readable(owner: Any, name: str) -> None:
    kind = type(owner)
    if issubclass(kind, types.ModuleType) and (name in vars(owner) or is_from_library(owner)):
        return
    # An instance may hide what its class has, as with `cached_property`, and the next one not.
    for found in _in_class(kind, name), _in_class(owner, name) if issubclass(kind, type) else None:
        inner = type(found.__func__ if type(found) is classmethod else found)
        is_plain = inner in _PLAIN_DESCRIPTORS or issubclass(inner, Wrapper)
        if not is_plain and _in_class(inner, "__get__"):
            raise Unsupported(f".{name} is computed")
    is_hooked = (
        _in_class(kind, "__getattr__") or _in_class(kind, "__getattribute__") not in _PLAIN_GETTERS
    )
    if is_hooked or issubclass(kind, types.ModuleType):
        raise Unsupported(f"it reads from a {kind.__name__}")


def check_writable(owner: Any, name: str) -> None:
    """Such a write cannot fail, so it may come after the plan."""
    kind = type(owner)
    found = _in_class(kind, name)
    is_slot = type(found) is types.MemberDescriptorType and "__slots__" in vars(found.__objclass__)
    has_room = is_slot or (
        kind.__dictoffset__
        and _in_class(type(found), "__get__") is None
        and _in_class(type(found), "__set__") is None
    )
    if (
        _in_class(kind, "__setattr__") not in _PLAIN_SETTERS
        or not has_room
        or issubclass(kind, types.ModuleType)
        or name.startswith("__")
    ):
        raise Unsupported(f"it sets .{name} of a {kind.__name__}")
