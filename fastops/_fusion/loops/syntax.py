"""What a loop's syntax tree alone says of it."""

import ast
from collections.abc import Iterator, Sequence
from typing import Any

from fastops._fusion.rewriting.liveness import Names, names_bound, names_in_target, names_read
from fastops._fusion.rewriting.scopes import Scope

Loop = ast.For | ast.While
_PLAIN = ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr, ast.Pass, ast.Break, ast.Continue
_LEAVING = ast.Return, ast.Raise, ast.Assert
_DEEPEST = 8  # Python nests 20 blocks, and the twin takes two for each loop
TOO_DEEP = "it is nested too deeply"
# What Python takes for each, in nanoseconds. Operators may be on anything from ints to slices.
_COSTS: dict[type, int] = {ast.Subscript: 90, ast.Call: 400, ast.BinOp: 60}
_COSTS |= {ast.AugAssign: 60, ast.Compare: 50, ast.Name: 5, ast.MatMult: 1000}
_BESIDE_SLICES = _COSTS | {ast.BinOp: 600, ast.AugAssign: 600, ast.Slice: 200, ast.Call: 900}


def statements_in(body: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        yield statement
        yield from statements_in(_blocks_of(statement))


def _blocks_of(statement: ast.stmt) -> list[ast.stmt]:
    return [*statement.body, *statement.orelse] if isinstance(statement, Loop | ast.If) else []


def obstacle(loop: Loop, scope: Scope) -> str | None:
    """Why it can never be compiled."""
    for statement in statements_in([loop]):
        if not isinstance(statement, (*_PLAIN, *_LEAVING, ast.If, ast.For, ast.While)):
            return f"line {statement.lineno} is a `{type(statement).__name__.lower()}` statement"
        if isinstance(statement, Loop) and statement.orelse:
            return f"the loop in line {statement.lineno} has an `else`"
        if isinstance(statement, ast.For) and not _is_only_names(statement.target):
            return f"the loop in line {statement.lineno} assigns to more than variables"
    if any(
        isinstance(x, ast.NamedExpr | ast.Yield | ast.YieldFrom | ast.Await) for x in ast.walk(loop)
    ):
        return "it has `:=`, `yield` or `await`"
    for name in assigned_in(loop):
        if not scope.is_own(name) or name in scope.shared:
            return f"other code can see its variable {name}"
    return TOO_DEEP if _height(loop) > _DEEPEST else None


def _is_only_names(target: ast.expr) -> bool:
    is_nested = isinstance(target, ast.Tuple | ast.List)
    return all(map(_is_only_names, target.elts)) if is_nested else type(target) is ast.Name  # type: ignore[attr-defined]


def _height(statement: ast.stmt) -> int:
    return isinstance(statement, Loop) + max(map(_height, _blocks_of(statement)), default=0)


def is_innermost(loop: Loop) -> bool:
    return _height(loop) == 1


def assigned_in(loop: Loop) -> list[str]:
    targets: list[Any] = [
        target
        for x in statements_in([loop])
        for target in getattr(x, "targets", [getattr(x, "target", None)])
    ]
    return sorted(frozenset().union(*map(names_in_target, targets)))


def read_on_entry(body: Sequence[ast.stmt], bound: Names = frozenset()) -> set[str]:
    """The names that may be read before these statements have given them a value."""
    found: set[str] = set()
    for statement in body:
        if isinstance(statement, ast.For):
            found |= names_read(statement.iter) - bound
            found |= read_on_entry(statement.body, bound | names_in_target(statement.target))
        elif isinstance(statement, ast.If | ast.While):
            found |= names_read(statement.test) - bound
            found |= read_on_entry(statement.body, bound) | read_on_entry(statement.orelse, bound)
        else:
            found |= names_read(statement) - bound
        bound |= names_bound(statement)
    return found


def trip_cost(loop: Loop) -> int:
    """Nanoseconds of Python's own work for one trip, apart from the loops inside."""
    return 30 + cost_of(loop.body) + (cost_of([loop.test]) if type(loop) is ast.While else 0)


def cost_of(nodes: Sequence[ast.AST]) -> int:
    total = 0
    for node in nodes:
        if isinstance(node, ast.If):
            total += cost_of([node.test]) + (cost_of(node.body) + cost_of(node.orelse)) // 2
        elif isinstance(node, Loop):
            total += 200
        else:
            kinds = list(map(type, ast.walk(node)))
            total += sum(
                (_BESIDE_SLICES if ast.Slice in kinds else _COSTS).get(x, 0) for x in kinds
            )
    return total


def items_of(number: int) -> str:
    """The variable that has what a `for` loop runs over. This and the next are for resuming."""
    return f".items{number}"


def position_of(number: int) -> str:
    return f".position{number}"
