"""Nested tuples, lists, dicts and slices."""

from collections.abc import Callable
from typing import Any


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same tree, with `function(leaf)` for each leaf."""
    kind = type(tree)
    if kind is dict:
        return {key: mapped(function, x) for key, x in tree.items()}
    if kind is slice:
        return slice(*mapped(function, (tree.start, tree.stop, tree.step)))
    if kind is tuple or kind is list:
        return kind([mapped(function, x) for x in tree])
    if issubclass(kind, tuple) and hasattr(kind, "_make"):
        return kind(*[mapped(function, x) for x in tree])
    return function(tree)


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    mapped(found.append, tree)
    return found
