"""Nested tuples, lists, dicts and slices, as a flat list of leaves and a hashable outline."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

# None for a leaf, or the container's type, its keys if it is a dict, and its members' outlines.
Outline: TypeAlias = "tuple[type, tuple[Any, ...], tuple[Outline, ...]] | None"
_BRACKETS: dict[type, tuple[str, str]] = {dict: ("{", "}"), list: ("[", "]"), tuple: ("(", ")")}


def flatten(tree: Any) -> tuple[list[Any], Outline]:
    leaves: list[Any] = []
    return leaves, _walk(tree, leaves)


def _walk(tree: Any, leaves: list[Any]) -> Outline:
    kind, keys = type(tree), ()
    if kind is dict:
        keys, tree = tuple(tree), tree.values()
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
        return dict(zip(keys, built, strict=True))
    return kind(built) if kind is tuple or kind is list else kind(*built)


def kinds_in(outline: Outline) -> set[type]:
    return set() if outline is None else {outline[0]}.union(*map(kinds_in, outline[2]))


def spell(outline: Outline, leaves: Iterator[str], name_of: Callable[[Any], str]) -> str:
    """Python source that builds the tree. `name_of` gives a name by which it can use an object."""
    if outline is None:
        return next(leaves)
    kind, keys, members = outline
    spelled = [spell(member, leaves, name_of) for member in members]
    if kind is dict:
        spelled = [f"{name_of(key)}: {value}" for key, value in zip(keys, spelled, strict=True)]
    opening, closing = _BRACKETS.get(kind) or (f"{name_of(kind)}(", ")")
    return opening + "".join(f"{member}, " for member in spelled) + closing
