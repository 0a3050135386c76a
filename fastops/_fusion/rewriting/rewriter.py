"""A function's definition with a call in place of each region.

    for _ in range(steps):              for _ in range(steps):
        rate = u * v                        if skips:
        u += f(u) - rate                        skips -= 1
                                                <the body as it was>
                                            else:
                                                skips = pace.next_skips()
                                                rate, u = sites[2].run([u, v])

A loop that may compile gets the form in `resuming`. The tree itself is never changed.
"""

import ast
import copy
import operator
from collections.abc import Sequence
from typing import Any

from fastops._fusion.instructions import (
    PACKS,
    Block,
    Constant,
    Instruction,
    load_global,
    release,
    unpack,
)
from fastops._fusion.loops import syntax
from fastops._fusion.loops.sequences import sequence
from fastops._fusion.loops.sites import Nest
from fastops._fusion.pacing import Pace
from fastops._fusion.regions import Region
from fastops._fusion.rewriting import lowering
from fastops._fusion.rewriting.liveness import (
    Names,
    liveness,
    names_bound,
    names_in_target,
    names_read,
)
from fastops._fusion.rewriting.lowering import Lowering, has_leaves, has_walrus, parts_of
from fastops._fusion.rewriting.resuming import Resuming
from fastops._fusion.rewriting.scopes import Scope
from fastops._fusion.rewriting.source import SCOPES, Definition
from fastops._fusion.rewriting.templates import Templates
from fastops._fusion.writing import Home

_MOST_INSTRUCTIONS = 2000
_COMPREHENSIONS = ast.ListComp, ast.SetComp, ast.GeneratorExp, ast.DictComp


class Rewriter:
    def __init__(self, scope: Scope, home: Home, has_room: bool = True) -> None:
        """`has_room` says whether Python can take the further blocks that a nest's twin has."""
        self._has_room = has_room
        self._scope, self._home, self._templates = scope, home, Templates(home.helper, Pace)
        self.sites = self._templates.sites
        # For `explain`.
        self.leaf_calls: list[ast.Call] = []
        self.obstacles: dict[ast.stmt, str] = {}
        self._resuming: Resuming | None = None  # within a nest

    def rewritten(self, definition: Definition) -> Definition | None:
        """None if there is nothing to gain."""
        body, arguments = lowering.statements_of(definition), definition.args
        self._liveness = liveness(body, self._scope.always_live)
        parameters = {x.arg for x in ast.iter_child_nodes(arguments) if isinstance(x, ast.arg)}
        twin: Any = ast.copy_location(ast.parse("def _(): pass").body[0], definition)
        twin = twin if isinstance(definition, ast.Lambda) else copy.copy(definition)
        twin.name, twin.args = getattr(definition, "name", "<lambda>"), arguments
        twin.body = self._block(body, self._scope.free.union(parameters))
        return twin if self._templates.uses else None

    def _block(self, body: Sequence[ast.stmt], bound: Names) -> list[ast.stmt]:
        """`bound` are the variables that surely have a value."""
        done: list[ast.stmt] = []
        position = 0
        while position < len(body):
            run, lowered = self._longest_run(body[position:], bound)
            if run and any(map(_may_gain, lowered.instructions)):
                twins = [self._region(run, lowered)]
            else:
                run = run or body[position : position + 1]
                twins = [x for each in run for x in self._statement(each, bound)]
            done += self._resuming.guarded(run, twins) if self._resuming else twins
            bound = bound.union(*map(names_bound, run))
            position += len(run)
        return done

    def _longest_run(self, body: Sequence[Any], bound: Names) -> tuple[Sequence[Any], Lowering]:
        scope, lowered = self._scope, Lowering(self._scope)
        for count, statement in enumerate(body):
            if not lowering.is_simple(statement, scope):
                return body[:count], lowered
            # Inputs are read on entry, so one that may be unbound starts a region of its own.
            unsure = (names_read(statement) & scope.variables) - (bound - scope.deleted)
            needs_entry = has_leaves(statement.value, scope) or not all(
                map(lowered.has_read, unsure)
            )
            if count and needs_entry:
                return body[:count], lowered
            # Variables are bound on exit, which an error must not come between.
            is_watched = not self._liveness[statement].on_error.isdisjoint(_stored_by(statement))
            if is_watched and not _binds_last(statement):
                return body[:count], lowered
            lowered.add(statement)
            is_long = len(lowered.instructions) > _MOST_INSTRUCTIONS
            if is_watched or is_long or isinstance(statement, ast.Return):
                return body[: count + 1], lowered
        return body, lowered

    def _region(self, run: Sequence[ast.stmt], lowered: Lowering) -> ast.stmt:
        if lowered.returned is not None:
            result = self._result_of(lowered, lowered.returned, run[0])
            return ast.copy_location(ast.Return(result), run[0])
        live, names = self._liveness[run[-1]].after, list(lowered.bound)
        outputs, are_read = list(lowered.bound.values()), [x in live for x in names]
        call = self._call_of(lowered, lowered.block(outputs, are_read), run[0])
        targets = ast.List([ast.Name(x, ast.Store()) for x in names], ast.Store())
        return ast.copy_location(ast.Assign([targets], call), run[0])

    def _call_of(self, lowered: Lowering, block: Block, place: ast.AST) -> ast.expr:
        inputs = ast.List(list(map(self._value, lowered.inputs)), ast.Load())
        region = self._templates.added(Region(self._home, block))
        return self._templates.filled(f"{region}.run(inputs)", place, inputs=inputs).value

    def _result_of(self, lowered: Lowering, result: Any, place: ast.AST) -> ast.expr:
        held = list(lowered.bound.values())
        block = lowered.block([result, *held], [True, *[False] * len(held)])
        call = self._call_of(lowered, block, place)
        return self._templates.filled("call[0]", place, call=call).value

    def _statement(self, node: Any, bound: Names) -> list[ast.stmt]:
        """One that is no part of a region, though it may hold some."""
        if type(node) in (*SCOPES, ast.Assert, ast.Raise, ast.Delete):
            return [node]
        if isinstance(node, syntax.Loop) and not self._resuming:
            obstacle = syntax.obstacle(node, self._scope) if self._has_room else syntax.TOO_DEEP
            if not obstacle:
                self._resuming = Resuming(self._templates, Nest(self._home, self._scope, node))
                whole = self._resuming.whole(node, self._statement(node, bound))
                self._resuming = None
                return [whole]
            self.obstacles[node] = obstacle
        if self._resuming and isinstance(node, syntax.Loop):
            self._resuming.open_loop(node)
        twin, uses = copy.copy(node), self._templates.uses
        is_for = isinstance(node, ast.For | ast.AsyncFor)
        for field in ("body", "orelse", "finalbody"):
            if block := getattr(node, field, None):
                targets = names_in_target(node.target) if is_for and field == "body" else ()
                setattr(twin, field, self._block(block, bound.union(targets)))
        for field in filter(vars(node).__contains__, ("handlers", "cases")):
            setattr(twin, field, [self._clause(x, bound) for x in getattr(node, field)])
        # A test without a call is one of scalars.
        if hasattr(node, "test") and ast.Call in map(type, ast.walk(node.test)):
            twin.test = self._value(node.test)
        repeats_a_site = self._templates.uses > uses and (is_for or isinstance(node, ast.While))
        if value := getattr(node, "value", None):
            twin.value = self._value(value)
        if is_for:
            twin.iter = self._items(node.iter) if self._resuming else self._value(node.iter)
        if self._resuming and isinstance(node, syntax.Loop):
            return self._resuming.in_chunks(node, twin)
        return self._paced(node, twin) if repeats_a_site else [twin]

    def _items(self, node: ast.expr) -> Any:
        """What a loop runs over, as a sequence if `zip` and its kin can give one."""
        match node:
            case ast.Call(ast.Name("zip" | "enumerate" | "reversed") as callee, given, []) if (
                self._scope.is_builtin(callee)
            ):
                call = self._templates.filled(f"{self._templates.added(sequence)}()", node).value
                # A sequence stands for an iterator, which `reversed` would refuse.
                part = self._value if callee.id == "reversed" else self._items
                call.args = [callee, *map(part, given)]
                return call
        return self._value(node)

    def _clause(self, clause: Any, bound: Names) -> Any:
        twin = copy.copy(clause)
        twin.body = self._block(clause.body, bound)
        return twin

    def _paced(self, loop: Any, twin: Any) -> list[ast.stmt]:
        names = {"skips": f".skips{self._templates.uses}", "pace": f".pace{self._templates.uses}"}
        start = self._templates.filled("skips, pace = 0, sites[1]()", loop, **names)
        choice = self._templates.filled(
            "if skips: skips -= 1\nelse: skips = pace.next_skips()", loop, **names
        )
        choice.body += loop.body
        choice.orelse += twin.body
        twin.body = [choice]
        if isinstance(loop, ast.While) and twin.test is not loop.test:
            tests = {"plain": loop.test, "twin": twin.test}
            twin.test = self._templates.filled(
                "plain if skips else twin", loop.test, **names, **tests
            ).value
        return [start, twin]

    def _value(self, node: Any) -> Any:
        """An expression that the twin evaluates."""
        if isinstance(node, (*SCOPES, ast.JoinedStr, ast.Name, ast.Constant)):
            return node
        if parts_of(node, self._scope) is not None and not has_walrus(node):
            lowered = Lowering(self._scope)
            result = lowered.value(node)
            if any(map(_may_gain, lowered.instructions)):
                return self._result_of(lowered, result, node)
        if isinstance(node, _COMPREHENSIONS):
            return self._comprehension(node)
        twin = copy.copy(node)
        for field, part in ast.iter_fields(node):
            is_list = isinstance(part, list)
            parts = [
                self._value(x) if isinstance(x, ast.expr | ast.keyword) else x
                for x in (part if is_list else [part])
            ]
            setattr(twin, field, parts if is_list else parts[0])
        if isinstance(node, ast.Call):
            self.leaf_calls.append(node)
            if self._scope.may_be_users(node.func):
                twin.func = self._templates.filled(
                    "sites[0](callee)", node.func, callee=twin.func
                ).value
        return twin

    def _comprehension(self, node: Any) -> Any:
        """It has no statements to count with, so its pace is asked for each element."""
        field = "value" if isinstance(node, ast.DictComp) else "elt"
        element, outer, uses = getattr(node, field), self._scope, self._templates.uses
        if has_walrus(node) or not {ast.Call, ast.Slice} & set(map(type, ast.walk(element))):
            return node
        self._scope = copy.copy(outer)
        targets = (x for each in node.generators for x in ast.walk(each.target))
        self._scope.variables |= {x.id for x in targets if isinstance(x, ast.Name)}
        inner, self._scope = self._value(element), outer
        if self._templates.uses == uses:
            return node
        twin = copy.copy(node)
        first = copy.copy(node.generators[0])
        pace = self._templates.added(Pace())
        first.iter = self._templates.filled(
            f"{pace}.restarted(items)", node, items=first.iter
        ).value
        twin.generators = [first, *node.generators[1:]]
        choice = self._templates.filled(
            f"plain if {pace}.skips() else twin", element, plain=element, twin=inner
        )
        setattr(twin, field, choice.value)
        return twin


def _stored_by(statement: ast.stmt) -> set[str]:
    names = (x for x in ast.walk(statement) if isinstance(x, ast.Name))
    return {x.id for x in names if isinstance(x.ctx, ast.Store)}


def _binds_last(statement: ast.stmt) -> bool:
    """Whether nothing can raise once it has bound a variable."""
    targets = getattr(statement, "targets", [])
    items = [x for each in targets for x in getattr(each, "elts", [each])]
    return (
        len(targets) < 2 and all(type(x) is ast.Name for x in items) and not has_walrus(statement)
    )


def _may_gain(instruction: Instruction) -> bool:
    if instruction.function is operator.getitem:  # a constant key gives a view or an element
        return type(instruction.operands[1]) is not Constant
    return instruction.function not in (load_global, getattr, setattr, unpack, release, *PACKS)
