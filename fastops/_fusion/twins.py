"""Finding the twin of whatever is called."""

import functools
from collections.abc import Callable
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

from fastops._fusion.ownership import is_users
from fastops._fusion.rewriting.rewriter import Rewriter
from fastops._fusion.rewriting.scopes import Scope
from fastops._fusion.rewriting.source import Source, compiled, source_of
from fastops._fusion.rewriting.templates import SITES
from fastops._fusion.wrappers import BoundWrapper, Wrapper
from fastops._fusion.writing import Home

_MOST_TWINS = 1024


class _Twin(NamedTuple):
    original: CodeType  # these two keep the addresses in its key valid
    globals: dict[str, Any]
    code: CodeType | None = None
    sites: Any = None  # the cell


class Twins:
    """Only code is kept. Defaults and closures are those of the function that is being called."""

    def __init__(self, report: Any = None) -> None:
        self._report, self._twins = report, dict[tuple[int, int], _Twin]()

    def of(self, callers: dict[str, Any] | None, callee: Any, shipped: Source | None = None) -> Any:
        """The twin, or else the callee. With a caller's globals, libraries are left alone."""
        kind = type(callee)
        if kind is not FunctionType:
            return callee if kind is type(len) else self._of_other(callers, callee)
        key = id(callee.__code__), id(callee.__globals__)
        if not (twin := self._twins.get(key)):
            if len(self._twins) >= _MOST_TWINS:
                self._twins.clear()
            is_ours = is_users(callee, callee.__globals__ if callers is None else callers)
            twin = _Twin(callee.__code__, callee.__globals__)
            twin = self._twins[key] = self._rewritten(twin, callee, shipped) if is_ours else twin
        _, scope, code, sites = twin
        if not code:
            return callee
        function = FunctionType(
            code, scope, None, callee.__defaults__, (sites, *(callee.__closure__ or ()))
        )
        function.__kwdefaults__ = callee.__kwdefaults__
        return function

    def _of_other(self, callers: dict[str, Any] | None, callee: Any) -> Any:
        kind = type(callee)
        if kind is staticmethod:
            return self.of(callers, callee.__func__)
        if kind is MethodType or kind is BoundWrapper:
            return MethodType(self.of(callers, callee.__func__), callee.__self__)
        if kind is functools.partial and callers is None:
            return kind(self.of(callers, callee.func), *callee.args, **callee.keywords)
        if issubclass(kind, Wrapper):
            return self.of(None, callee.plain)
        call = next((vars(x)["__call__"] for x in kind.__mro__ if "__call__" in vars(x)), None)
        return MethodType(self.of(callers, call), callee) if type(call) is FunctionType else callee

    def _rewritten(self, twin: _Twin, function: Any, shipped: Source | None) -> _Twin:
        original, report = twin.original, self._report
        helper: Callable[[Any], Any] = functools.partial(self.of, twin.globals)
        home = Home(original, twin.globals, function.__builtins__, helper, report)
        try:
            if not (source := source_of(function, shipped)):
                return self._left(twin, "its source is not at hand, and it has branches or loops")
            if (scope := Scope(function, source)).sees_itself:
                return self._left(twin, "it looks at its own variables")
            for has_room in True, False:
                rewriter = Rewriter(scope, home, has_room)
                definition = rewriter.rewritten(source.definition)
                code = definition and compiled(
                    source._replace(definition=definition), original, [SITES]
                )
                if code or not definition:
                    break
        except RecursionError:
            return self._left(twin, "its expressions are too deep")
        if report:
            report.rewrote(original, source.definition, rewriter)
        if not code or code.co_freevars != (SITES, *original.co_freevars):
            return twin
        code = code.replace(co_qualname=original.co_qualname)
        return twin._replace(code=code, sites=CellType(tuple(rewriter.sites)))

    def _left(self, twin: _Twin, reason: str) -> _Twin:
        if self._report:
            self._report.left(twin.original, reason)
        return twin


twins = Twins()
