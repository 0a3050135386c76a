"""What the names in a function are, and which of its calls may be array code."""

import ast
import builtins
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from fastops._core.index import INDEX
from fastops._fusion.ownership import is_from_library, is_users
from fastops._fusion.rewriting.source import SCOPES, Source, is_straight, source_of
from fastops._fusion.wrappers import Wrapper

DEEPEST_HELPER = 8
PREFIX = "_fo_"  # of the variables in generated code
SCALAR_BUILTINS = abs, bool, complex, divmod, float, int, len, max, min, pow, round
# A function that uses one of these can see its own variables, and so is left as it is.
_INTROSPECTING = frozenset(
    "_getframe bmat breakpoint currentframe dir exec locals set_trace stack_info vars".split()
)
# These evaluate text among their caller's variables, as pandas and numexpr do.
_EVALUATING = frozenset({"eval", "evaluate", "query", "re_evaluate"})
_OP_NAMES = frozenset(x.rpartition(".")[2] for names in INDEX.values() for x in names.split())


class Scope:
    def __init__(self, function: FunctionType, source: Source) -> None:
        code, body = function.__code__, source.definition.body
        self._function, self._source = function, source
        self.free = frozenset(code.co_freevars)
        self.variables = self.free.union(code.co_varnames, code.co_cellvars)
        nodes = [x for each in (body if isinstance(body, list) else [body]) for x in ast.walk(each)]
        self._callees = [x.func for x in nodes if isinstance(x, ast.Call)]
        called = {x.id for x in self._callees if type(x) is ast.Name}
        attributes = {x.attr for x in nodes if isinstance(x, ast.Attribute)}
        self.sees_itself = "eval" in called or not _INTROSPECTING.isdisjoint(called | attributes)
        inner = (
            y for x in nodes if isinstance(x, (*SCOPES, ast.GeneratorExp)) for y in ast.walk(x)
        )
        # Other code can read these at any time.
        self.shared = self.variables & {x.id for x in inner if isinstance(x, ast.Name)} - self.free
        texts = [x.value for x in nodes if isinstance(x, ast.Constant) and type(x.value) is str]
        text = " ".join(x for x in texts if x != _docstring(source))
        evaluates = not _EVALUATING.isdisjoint(called | attributes)
        self.always_live = self.shared | {x for x in self.variables if evaluates or _has(text, x)}
        self.deleted = frozenset(_deleted_in(nodes))

    def is_plain_name(self, name: str) -> bool:
        """False if Python mangles it, or if a call may bind it anew."""
        is_private = name.startswith("__") and not name.endswith("__")
        is_rebound = name in self._source.rebound and name in self.variables
        return not (is_private or is_rebound or name.startswith(PREFIX))

    def is_own(self, name: str) -> bool:
        return name in self.variables and name not in self.free and self.is_plain_name(name)

    def is_builtin(self, name: ast.Name) -> bool:
        return self._resolved(name) is getattr(builtins, name.id)

    def may_be_array_code(self, callee: ast.expr, depth: int = 0) -> bool:
        """A guess from what names mean now. Each run checks what it really calls."""
        found = self._resolved(callee)
        if isinstance(callee, ast.Attribute) and found is None:
            if (name := callee.attr) == "resize":  # which counts the references to its array
                return False
            is_ufunc = type(vars(np).get(name)) is np.ufunc
            is_known = is_ufunc or hasattr(np.ndarray, name) or name in _OP_NAMES
            return (is_known or name in self._source.methods) and not name.startswith("__")
        if is_from_library(found) or any(found is x for x in SCALAR_BUILTINS):
            return True
        found = found.plain if issubclass(type(found), Wrapper) else found
        if type(found) is FunctionType and is_users(found, self._function.__globals__):
            source = source_of(found) if depth < DEEPEST_HELPER else None
            if source and is_straight(source.definition):
                scope = Scope(found, source)
                return all(scope.may_be_array_code(x, depth + 1) for x in scope._callees)
        return False

    def may_be_users(self, callee: ast.expr) -> bool:
        found = self._resolved(callee)
        return not (is_from_library(found) or isinstance(found, type | type(len)))

    def _resolved(self, node: ast.expr) -> Any:
        """What it is now, or None. All attributes of a library count as the library."""
        if isinstance(node, ast.Attribute):
            owner = self._resolved(node.value)
            if is_from_library(owner):
                return owner
            return vars(owner).get(node.attr) if type(owner) is ModuleType else None
        if not isinstance(node, ast.Name):
            return None
        function, name = self._function, node.id
        if name in self.free:
            cells = dict(
                zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
            )
            try:
                return cells[name].cell_contents
            except ValueError:  # it is empty
                return None
        if name in self.variables:
            return None
        return dict.get(function.__globals__, name, vars(builtins).get(name))


def _docstring(source: Source) -> str | None:
    is_lambda = isinstance(source.definition, ast.Lambda)
    return None if is_lambda else ast.get_docstring(source.definition, clean=False)  # type: ignore[arg-type]


def _has(text: str, word: str) -> bool:
    return word in "".join(x if x.isalnum() or x == "_" else " " for x in text).split()


def _deleted_in(nodes: list[ast.AST]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Del):
            yield node.id
        elif isinstance(node, ast.ExceptHandler) and node.name:
            yield node.name
