"""How a model's arguments and results nest in tuples, lists and dicts."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from fastops._core import trees
from fastops._export.archive import BadFile
from fastops._export.reader import MOST_NESTING

_LEAF = object()


def tree_of(text: str, fields: dict[str, Any]) -> Any:
    """Tuples, lists and dicts of `_LEAF`, from a serialised `TreeSpec`. Classes become dicts."""

    def tree(spec: Any, depth: int) -> Any:
        if depth > MOST_NESTING:
            raise BadFile(f"its inputs or outputs are nested more than {MOST_NESTING} deep")
        kind, context = spec["type"], spec["context"]
        if kind is None:
            return _LEAF
        children = [tree(x, depth + 1) for x in spec["children_spec"]]
        if kind in ("builtins.tuple", "builtins.list"):
            return tuple(children) if kind == "builtins.tuple" else children
        if kind == "collections.namedtuple":
            keys = fields[context]["field_names"]
        else:
            keys = context["dict_context"] if isinstance(context, dict) else json.loads(context)
        if isinstance(keys, list) and keys and isinstance(keys[0], list):  # a dataclass
            keys = keys[0]
        is_named = isinstance(keys, list) and len(keys) == len(children)
        return dict(zip(keys if is_named else range(len(children)), children, strict=True))

    _, spec = json.loads(text)
    return tree(spec, 0)


def filled(tree: Any, leaves: Sequence[Any]) -> Any:
    each = iter(leaves)
    return trees.mapped(lambda _: next(each), tree)


def labels(tree: Any, label: str) -> list[str]:
    return [path for path, _ in paired(tree, tree, label)]


def paired(tree: Any, given: Any, label: str) -> Iterator[tuple[str, Any]]:
    """Each leaf of what was given, with the way to it."""
    if tree is _LEAF:
        yield label, given
        return
    if isinstance(tree, dict):
        given = given._asdict() if hasattr(given, "_asdict") else given
        if not hasattr(given, "keys") or set(given.keys()) != tree.keys():
            raise TypeError(f"{label} must be a dict with the keys {list(tree)}")
    elif not isinstance(given, tuple | list) or len(given) != len(tree):
        raise TypeError(f"{label} must be a {type(tree).__name__} of {len(tree)}")
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield from paired(tree[key], given[key], f"{label}[{key!r}]")
