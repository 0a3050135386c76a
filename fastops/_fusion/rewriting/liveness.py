"""Which variables may still be read after each statement. The others need no array."""

import ast
from collections.abc import Sequence
from typing import NamedTuple

Names = frozenset[str]


class Liveness(NamedTuple):
    after: Names
    on_error: Names  # what a handler, or the code after a `with`, could read


class _Exits(NamedTuple):
    on_break: Names
    on_continue: Names
    always: Names


def liveness(body: Sequence[ast.stmt], always: Names) -> dict[ast.stmt, Liveness]:
    found: dict[ast.stmt, Liveness] = {}
    _before(body, always, _Exits(frozenset(), frozenset(), always), found)
    return found


def names_read(*nodes: ast.AST | None) -> Names:
    """`del x` and `x += 1` count."""
    every = [x for node in nodes if node for x in ast.walk(node)]
    names = [x for x in every if isinstance(x, ast.Name) and not isinstance(x.ctx, ast.Store)]
    names += [
        x.target for x in every if isinstance(x, ast.AugAssign) and type(x.target) is ast.Name
    ]
    return frozenset(x.id for x in names)


def names_bound(statement: ast.stmt) -> Names:
    """Those that are surely bound once it has run to its end."""
    if isinstance(statement, ast.If):
        yes, no = (
            frozenset().union(*map(names_bound, x)) for x in (statement.body, statement.orelse)
        )
        return yes & no
    if isinstance(statement, ast.AnnAssign) and statement.value:
        return names_in_target(statement.target)
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    return frozenset().union(*map(names_in_target, targets))


def names_in_target(target: ast.expr) -> Names:
    if isinstance(target, ast.Tuple | ast.List):
        return frozenset().union(*map(names_in_target, target.elts))
    return frozenset([target.id] if isinstance(target, ast.Name) else [])


def _before(
    body: Sequence[ast.stmt], live: Names, exits: _Exits, found: dict[ast.stmt, Liveness]
) -> Names:
    for statement in reversed(body):
        live |= exits.always
        found[statement] = Liveness(live, exits.always)
        match statement:
            case ast.If(test, yes, no):
                live = _before(yes, live, exits, found) | _before(no, live, exits, found)
                live |= names_read(test)
            case ast.For() | ast.AsyncFor() | ast.While():
                live = _before_loop(statement, live, exits, found)
            case ast.Break():
                live = exits.on_break
            case ast.Continue():
                live = exits.on_continue
            case ast.Return(value):
                found[statement] = Liveness(exits.always, exits.always)
                live = names_read(value)
            case ast.With() | ast.AsyncWith() | ast.Try() | ast.TryStar() | ast.Match():
                live = _before_guarded(statement, live, exits, found)
            case _:
                live = live - names_bound(statement) | names_read(statement)
    return live | exits.always


def _before_loop(
    loop: ast.For | ast.AsyncFor | ast.While,
    after: Names,
    exits: _Exits,
    found: dict[ast.stmt, Liveness],
) -> Names:
    is_while = isinstance(loop, ast.While)
    each_time = names_read(loop.test if isinstance(loop, ast.While) else loop.target)
    head = _before(loop.orelse, after, exits, found) | each_time
    for _ in range(2):  # the second pass knows what the next trip reads
        head |= _before(loop.body, head, _Exits(after, head, exits.always), found)
    return head if is_while else head | names_read(loop.iter)  # type: ignore[union-attr]


def _before_guarded(
    statement: ast.stmt, after: Names, exits: _Exits, found: dict[ast.stmt, Liveness]
) -> Names:
    """From anywhere in its body, control may go to any other part of it, or past it."""
    body = getattr(statement, "body", [])
    others = [x for x in ast.iter_child_nodes(statement) if x not in body]
    always = exits.always | after | names_read(*others)
    inner = exits._replace(always=always | exits.on_break | exits.on_continue)
    clauses = [x.body for x in others if isinstance(x, ast.ExceptHandler | ast.match_case)]
    for block in [*clauses, getattr(statement, "orelse", []), getattr(statement, "finalbody", [])]:
        _before(block, after, inner, found)
    return _before(body, after, inner, found)
