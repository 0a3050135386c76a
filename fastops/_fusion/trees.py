"""Nested tuples, lists, dicts and slices, as a flat list of leaves and a hashable outline."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

# None for a leaf, or the container's type, its keys if it is a dict, and its members' outlines.
# A key that is not a string is `Static`.
Outline: TypeAlias = "tuple[type, tuple[Any, ...], tuple[Outline, ...]] | None"
_BRACKETS: dict[type, tuple[str, str]] = {dict: ("{", "}"), list: ("[", "]"), tuple: ("(", ")")}


class Static:
    """A value that is fixed in a trace. Unlike Python's, its `==` tells 1 from 1.0.

    A literal stands in the function's source, so a kernel may have it built in.
    """

    def __init__(self, value: Any, is_literal: bool = False) -> None:
        self.value, self.is_literal = value, is_literal
        self._key = type(value), _identity(value), is_literal

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


def _identity(value: Any) -> Any:
    if isinstance(value, float | complex | np.generic):
        return np.asarray(value).tobytes()  # for -0.0 and NaN
    if isinstance(value, range):  # equal ones may differ in their bounds
        return repr(value)
    if isinstance(value, tuple):
        return tuple(map(Static, value))
    try:
        hash(value)
    except TypeError:
        return id(value)
    return value


def flatten(tree: Any) -> tuple[list[Any], Outline]:
    leaves: list[Any] = []
    return leaves, _walk(tree, leaves)


def _walk(tree: Any, leaves: list[Any]) -> Outline:
    keys: tuple[Any, ...] = ()
    kind = type(tree)
    if kind is dict:
        keys, tree = tuple([x if type(x) is str else Static(x) for x in tree]), tree.values()
    elif kind is slice:
        tree = tree.start, tree.stop, tree.step
    elif not (kind is tuple or kind is list or _is_named_tuple(kind)):
        leaves.append(tree)
        return None
    return kind, keys, tuple([_walk(member, leaves) for member in tree])


def _is_named_tuple(kind: type) -> bool:
    return issubclass(kind, tuple) and hasattr(kind, "_make")


def rebuild(outline: Outline, leaves: Iterable[Any]) -> Any:
    return _build(outline, iter(leaves))


def _build(outline: Outline, leaves: Iterator[Any]) -> Any:
    if outline is None:
        return next(leaves)
    kind, keys, members = outline
    built = [_build(member, leaves) for member in members]
    if kind is dict:
        return dict(zip(map(_key, keys), built, strict=True))
    return kind(built) if kind is tuple or kind is list else kind(*built)


def _key(key: str | Static) -> Any:
    return key.value if isinstance(key, Static) else key


def containers_in(outline: Outline) -> Iterator[tuple[type, list[Any]]]:
    """The type and the keys of each."""
    if outline is not None:
        kind, keys, members = outline
        yield kind, list(map(_key, keys))
        for member in members:
            yield from containers_in(member)


def spell(outline: Outline, leaves: Iterator[str], name_of: Callable[[Any], str]) -> str:
    """Python source that builds the tree. `name_of` gives a name by which it can use an object."""
    if outline is None:
        return next(leaves)
    kind, keys, members = outline
    spelled = [spell(member, leaves, name_of) for member in members]
    if kind is dict:
        spelled = [f"{name_of(_key(key))}: {x}" for key, x in zip(keys, spelled, strict=True)]
    opening, closing = _BRACKETS.get(kind) or (f"{name_of(kind)}(", ")")
    return opening + "".join(f"{member}, " for member in spelled) + closing
