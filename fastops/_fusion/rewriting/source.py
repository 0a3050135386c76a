"""A function's syntax tree. Files change after import, so it must compile to the same code."""

import __future__

import ast
import functools
import inspect
import linecache
import operator
import warnings
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from fastops._fusion.rewriting.bytecode import decompiled

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
SCOPES = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef
_FUTURES = functools.reduce(
    operator.or_, (getattr(__future__, x).compiler_flag for x in __future__.all_feature_names)
)


class Source(NamedTuple):
    definition: Definition
    imported: frozenset[str] = frozenset()  # by its module; calls through these compile differently
    rebound: frozenset[str] = frozenset()  # the names that its file declares `nonlocal`
    methods: frozenset[str] = frozenset()  # the names of the file's straight-line methods


def is_straight(definition: Definition) -> bool:
    """Whether it has no branch or loop, so that a caller's stretch may go on through it."""
    body = definition.body if isinstance(definition.body, list) else [ast.Return(definition.body)]
    simple = ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr, ast.Return
    branching = ast.IfExp, ast.BoolOp, ast.comprehension, ast.Yield, ast.YieldFrom, *SCOPES
    nodes = (node for statement in body for node in ast.walk(statement))
    return all(isinstance(x, simple) for x in body) and not any(
        isinstance(x, branching) for x in nodes
    )


def source_of(function: FunctionType, shipped: Source | None = None) -> Source | None:
    """`shipped` is what another process found, for a function that came by pickle."""
    code = function.__code__
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    for source in [
        *([shipped] if shipped else []),
        *_sources_in(text).get(code.co_firstlineno, ()),
    ]:
        # A notebook compiles each statement alone, and so sees no import.
        for each in source, source._replace(imported=frozenset()):
            if compiled(each, code) == code:
                return each
    definition = decompiled(code, lambda tree: compiled(Source(tree), code))
    return Source(definition) if definition else None


@functools.lru_cache(maxsize=32)
def _sources_in(text: str) -> dict[int, list[Source]]:
    """By their first lines."""
    try:
        with warnings.catch_warnings(action="ignore"):  # the import has given them
            module = ast.parse(text)
    except (SyntaxError, ValueError):
        return {}
    nodes = list(ast.walk(module))
    imported = frozenset(_imported_by(module))
    rebound = frozenset(name for x in nodes if isinstance(x, ast.Nonlocal) for name in x.names)
    members = (each for x in nodes if isinstance(x, ast.ClassDef) for each in x.body)
    methods = frozenset(
        x.name for x in members if isinstance(x, ast.FunctionDef) and is_straight(x)
    )
    found: dict[int, list[Source]] = {}
    for node in nodes:
        if isinstance(node, Definition):
            first = [*getattr(node, "decorator_list", ()), node][0].lineno
            found.setdefault(first, []).append(Source(node, imported, rebound, methods))
    return found


def _imported_by(node: ast.AST) -> Iterator[str]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Import | ast.ImportFrom):
            yield from (x.asname or x.name.partition(".")[0] for x in child.names if x.name != "*")
        elif not isinstance(child, SCOPES):
            yield from _imported_by(child)


def compiled(source: Source, like: CodeType, cells: Iterable[str] = ()) -> CodeType | None:
    """The definition's code, in scopes like those around `like`, which may have further cells."""
    definition, free = source.definition, [*like.co_freevars, *cells]
    inner: Any = ast.Expr(definition) if isinstance(definition, ast.Lambda) else definition
    *outer, _ = like.co_qualname.replace(".<locals>", "()").split(".")
    for name in reversed(outer):
        inner = _scope(name.removesuffix("()"), name.endswith("()"), inner, free)
    depth = len(outer) + 1
    is_nested = any(name.endswith("()") for name in outer)
    if not is_nested and (cells or like.co_flags & inspect.CO_NESTED):
        named = [ast.Global([inner.name])] if hasattr(inner, "name") else []
        inner, depth = _scope("<outer>", True, inner, free), depth + 1
        inner.body[:0] = named  # it is still the module's
    imports = [ast.Import([ast.alias(name)]) for name in source.imported]
    module = ast.fix_missing_locations(ast.Module([*imports, inner], []))
    try:
        with warnings.catch_warnings(action="ignore"):
            flags = like.co_flags & _FUTURES & ~inspect.CO_NESTED
            code = compile(module, like.co_filename, "exec", flags, dont_inherit=True)
    except (SyntaxError, ValueError, TypeError):
        return None
    for _ in range(depth):  # a default or a decorator may hold code too, which comes first
        code = [x for x in code.co_consts if isinstance(x, CodeType)][-1]
    return code


def _scope(name: str, is_function: bool, inner: ast.stmt, variables: Iterable[str]) -> ast.stmt:
    scope: Any = ast.parse("def _(): pass" if is_function else "class _: pass").body[0]
    scope.name, scope.body = name, [inner]
    if is_function:
        scope.args.args = [ast.arg(each) for each in variables]
    return scope
