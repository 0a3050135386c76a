"""Tracing a loop's statements, and those of the functions that it calls.

A variable may have several kinds at a place. Those at a loop's head are only known after its body,
so the whole is traced again until a pass adds none.
"""

from __future__ import annotations

import ast
import dataclasses
import functools
import inspect
from collections.abc import Iterator, Sequence
from typing import Any

from fastops._fusion.errors import Unsupported
from fastops._fusion.instructions import OPERATORS
from fastops._fusion.loops import arrays, operators, reads, syntax
from fastops._fusion.loops.cells import Cell, Kinds
from fastops._fusion.loops.expressions import Evaluator
from fastops._fusion.loops.inputs import FRAME, Inputs
from fastops._fusion.loops.machine import Layout, Machine, current, running
from fastops._fusion.loops.operators import by_case
from fastops._fusion.loops.values import Outside, Value, integer, kind_of, word
from fastops._fusion.ownership import is_users
from fastops._fusion.rewriting.liveness import names_read
from fastops._fusion.rewriting.lowering import statements_of
from fastops._fusion.rewriting.scopes import DEEPEST_HELPER, Scope
from fastops._fusion.rewriting.source import source_of
from fastops._simd.lang.flow import Variable
from fastops._simd.lang.lanes import Lanes

_Known = dict[str, Kinds]  # for each variable that may have been assigned
_NO_VALUE: Kinds = frozenset([None])
_RESULT = ".result"
_UNUSUAL = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_GENERATOR
_UNUSUAL |= inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def _joined(a: _Known | None, b: _Known | None) -> _Known | None:
    """None stands for a place that is never reached."""
    if a is None or b is None:
        return dict(a or b or {}) if a is not b else None
    return {name: a.get(name, _NO_VALUE) | b.get(name, _NO_VALUE) for name in a | b}


class _Label:
    def __init__(self) -> None:
        self.block = current().block()
        self.known: _Known | None = None


@dataclasses.dataclass
class Tracing:
    """One loop, over all passes."""

    loop: syntax.Loop
    scope: Scope
    numbers: dict[ast.stmt, int]
    inputs: Inputs
    layout: Layout = dataclasses.field(default_factory=Layout)
    heads: dict[Any, _Known | None] = dataclasses.field(default_factory=dict)
    # From the last pass.
    has_grown: bool = False
    blocks: int = 0  # of code
    refusal: str | None = None  # why it would hand back on every trip
    traps: dict[ast.stmt, str] = dataclasses.field(default_factory=dict)

    def trace(self, address: Lanes, *_: Lanes) -> None:
        self.has_grown, self.refusal, self.traps = False, None, {}
        with running(machine := Machine(address, self.layout)):
            top = _Function(self, self.scope, FRAME, (), [self.loop])
            machine.begin_statement(self.numbers[self.loop])
            top.take_variables()
            top.block([self.loop])
            machine.finish(top.known is not None)
        self.blocks = len(machine.builder.function.blocks)


class _Function(Evaluator):
    """The function that has the loop, or one call of a helper. `calls` are those that lead here."""

    def __init__(
        self,
        tracing: Tracing,
        scope: Scope,
        function: Outside,
        calls: Any,
        body: Sequence[ast.stmt],
    ) -> None:
        self._body = body
        self._tracing, self._scope, self._function, self._calls = tracing, scope, function, calls
        self.inputs, self._machine = tracing.inputs, current()
        self.known: Any = {}
        self._cells: dict[str, Cell] = {}
        self._assigned = scope.variables - scope.free if calls else syntax.assigned_in(tracing.loop)
        loops = (x for x in syntax.statements_in(body) if isinstance(x, ast.For))
        self._numbers = {x: at if calls else tracing.numbers[x] for at, x in enumerate(loops)}
        self._names = [*sorted(self._assigned), *map(syntax.items_of, self._numbers.values())]
        self._loops: list[tuple[_Label, _Label]] = []  # where `continue` and `break` go
        self._end: Any = _Label() if calls else None
        self._branches = 0  # that lead to here
        self._machine.held.append(self._held)

    def _held(self) -> Iterator[Lanes]:
        """Also of the variables that are only assigned further on, but were on the trip before."""
        return (self._cell(name).held for name in self._names)

    def _cell(self, name: str) -> Cell:
        return self._cells.setdefault(name, Cell(None if self._calls else name))

    def _set(self, name: str, value: Value) -> None:
        self.known[name] = self._cell(name).set(value)

    def take_variables(self) -> None:
        """Those that the loop assigns, and may read first."""
        for name in sorted(syntax.read_on_entry([self._tracing.loop]).intersection(self._assigned)):
            try:
                value = self.inputs.read(FRAME, reads.variable, name)
            except Unsupported:
                continue
            self.known[name] = self._cell(name).set(value, is_news=False)

    def variable(self, name: str) -> Value:
        if not self._scope.is_plain_name(name):
            raise Unsupported(f"a call could change {name}")
        if name in self._assigned:
            return self._cell(name).get(self.known.get(name, _NO_VALUE))
        if name not in self._scope.variables:
            return self.inputs.read(self._function, reads.global_of, name)
        return self.inputs.read(
            self._function, reads.cell_of if self._calls else reads.variable, name
        )

    def _jump(self, label: _Label) -> None:
        if self.known is not None:
            self._machine.builder.branch(label.block)
            label.known, self.known = _joined(label.known, self.known), None

    def _arrive(self, label: _Label) -> None:
        self._jump(label)
        self._machine.builder.position_at_end(label.block)
        self.known = _joined(label.known, None)
        if self.known is None:
            self._machine.builder.unreachable()

    def _fork(self, condition: Lanes, no: _Label) -> None:
        """Go on if it holds."""
        yes = self._machine.block()
        self._machine.builder.cbranch(condition.ir, yes, no.block)
        self._machine.builder.position_at_end(yes)
        no.known = _joined(no.known, self.known)

    def block(self, body: Sequence[ast.stmt]) -> None:
        for statement in body:
            if self.known is None:
                return
            self._begin(statement)
            if not self._machine.attempt(functools.partial(self._statement, statement)):
                self._trapped(statement)

    def _begin(self, statement: ast.stmt) -> None:
        self._machine.taken.value = 0
        if not self._calls:
            self._machine.begin_statement(self._tracing.numbers[statement])

    def _trapped(self, statement: ast.stmt) -> None:
        self.known = None
        if not self._calls:
            self._tracing.traps[statement] = self._machine.traps[-1]

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign(targets, value):
                self._assign(targets, self.value(value))
            case ast.AnnAssign(ast.Name() as target, _, ast.expr() as value):
                self._assign([target], self.value(value))
            case ast.AugAssign():
                self._update(node)
            case ast.Expr(value):
                self.value(value)
            case ast.If():
                self._if(node)
            case ast.For(orelse=[]):
                self._for(node)
            case ast.While(orelse=[]):
                self._while(node)
            case ast.Continue() | ast.Break():
                self._jump(self._loops[-1][type(node) is ast.Break])
            case ast.Assert(test):
                self._machine.require(self.test(test))
            case ast.Return(value) if self._calls:
                self._set(_RESULT, arrays.kept(self.value(value)))
                self._jump(self._end)
            case ast.Pass():
                pass
            case _:
                raise Unsupported(f"it has a `{type(node).__name__.lower()}` statement")

    def _assign(self, targets: Sequence[ast.expr], value: Value) -> None:
        """Variables are bound last, since binding cannot be undone."""
        machine, bindings = self._machine, dict[str, Value]()
        is_alone = len(targets) == 1 and type(targets[0]) is ast.Subscript
        outer, machine.is_tentative = machine.is_tentative, machine.is_tentative or not is_alone
        value = value if is_alone else arrays.kept(value)
        for target in targets:
            self._store(target, value, bindings)
        machine.is_tentative = outer
        for each in bindings.values():
            kind_of(each)
        for name, each in bindings.items():
            self._set(name, each)

    def _store(self, target: ast.expr, value: Value, bindings: dict[str, Value]) -> None:
        if isinstance(target, ast.Name) and target.id in self._assigned:
            bindings[target.id] = value
        elif isinstance(target, ast.Tuple | ast.List):
            unpack = functools.partial(operators.unpacked, count=len(target.elts))
            items = unpack(value) if type(value) is tuple else by_case(unpack, value)
            if type(items) is not tuple:
                raise Unsupported("it unpacks items of changing types")
            for each, item in zip(target.elts, items, strict=True):
                self._store(each, item, bindings)
        elif isinstance(target, ast.Subscript) and bindings.keys().isdisjoint(names_read(target)):
            by_case(operators.set_item, self.value(target.value), self.value(target.slice), value)
        else:
            raise Unsupported(f"it assigns to `{ast.unparse(target):.40}`")

    def _update(self, node: ast.AugAssign) -> None:
        target, spelling = node.target, OPERATORS[type(node.op)]
        if isinstance(target, ast.Name) and target.id in self._assigned:
            update = functools.partial(operators.update, spelling)
            old = self.variable(target.id)
            value = by_case(lambda *x: arrays.kept(update(*x)), old, self.value(node.value))
            self._set(target.id, value)
        elif isinstance(target, ast.Subscript):
            owner, key = self.value(target.value), self.value(target.slice)
            old = by_case(operators.get_item, owner, key)
            update = functools.partial(operators.update_item, spelling)
            by_case(update, owner, key, old, self.value(node.value))
        else:
            raise Unsupported(f"it assigns to `{ast.unparse(target):.40}`")

    def _if(self, node: ast.If) -> None:
        condition, no, end = self.test(node.test), _Label(), _Label()
        self._branches += 1
        self._fork(condition, no)
        self.block(node.body)
        self._jump(end)
        self._arrive(no)
        self.block(node.orelse)
        self._arrive(end)
        self._branches -= 1

    def _for(self, node: ast.For) -> None:
        machine = self._machine
        writes = self._machine.writes
        number = self._numbers[node]
        is_top = node is self._tracing.loop and not self._calls
        items = self.inputs.read(FRAME, getattr, "items") if is_top else self.items(node.iter)
        count, counter = operators.length(items), Variable(word(0))
        if machine.writes != writes:
            raise Unsupported("a function writes in the head of a loop")
        self._set(syntax.items_of(number), items)

        def start_trip(end: _Label) -> None:
            at = counter.value
            self._fork(at < count, end)
            counter.value = at + 1
            # Unpacking can only fail on the first trip, so Python may then start the loop anew.
            self._assign([node.target], operators.item_at(items, at))
            self._set(syntax.position_of(number), integer(at))
            self._begin(node.body[0])
            machine.poll()

        self._loop(node, start_trip)

    def _while(self, node: ast.While) -> None:
        def start_trip(end: _Label) -> None:
            self._machine.poll()
            self._fork(self.test(node.test), end)

        self._loop(node, start_trip)

    def _loop(self, node: syntax.Loop, start_trip: Any) -> None:
        tracing, key, traps = self._tracing, (self._calls, node), len(self._machine.traps)
        head, again, end = _Label(), _Label(), _Label()
        head.known = tracing.heads.get(key)
        self._arrive(head)
        assumed = dict(self.known)
        self._begin(node)
        self._machine.spend(syntax.trip_cost(node))
        start_trip(end)
        self._loops.append((again, end))
        self.block(node.body)
        self._loops.pop()
        self._arrive(again)
        is_stuck = self.known is None and len(self._machine.traps) > traps
        if is_stuck and not (self._branches or self._calls):
            tracing.refusal = tracing.refusal or self._machine.traps[-1]
        self._jump(head)
        tracing.heads[key] = head.known
        found = head.known or {}
        tracing.has_grown |= any(
            found.get(x) != assumed.get(x) for x in syntax.read_on_entry([node])
        )
        end.known = _joined(end.known, found)
        self._arrive(end)

    def inline(self, call: ast.Call, function: Outside, given: list[Value], named: Any) -> Value:
        found, machine = self.inputs.object_of(function), self._machine
        is_own = is_users(found, self.inputs.objects[0].globals)
        source = source_of(found) if is_own and not found.__code__.co_flags & _UNUSUAL else None
        if not source or len(self._calls) >= DEEPEST_HELPER or call in self._calls:
            raise Unsupported(f"it calls {ast.unparse(call.func):.40}")
        bound = {name: arrays.kept(x) for name, x in self._bound(function, given, named).items()}
        outer = machine.is_tentative, machine.taken, machine.held[:]
        machine.held.append(functools.partial(list, [machine.taken.value]))
        machine.is_tentative, machine.taken = True, Variable(word(0))
        body = [*statements_of(source.definition), ast.Return(None)]
        helper = _Function(
            self._tracing, Scope(found, source), function, (*self._calls, call), body
        )
        result = helper._run(bound)
        machine.is_tentative, machine.taken, machine.held = outer
        machine.taken.value |= helper._cell(_RESULT).held
        return result

    def _bound(self, function: Outside, given: list[Value], named: Any) -> dict[str, Value]:
        code = self.inputs.object_of(function).__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        by_name = names[max(len(given), code.co_posonlyargcount) :]
        if len(given) > code.co_argcount or not named.keys() <= set(by_name):
            raise Unsupported("a call has the wrong arguments")
        bound = dict(zip(names, given, strict=False)) | named
        missing = (x for x in names if x not in bound)
        return bound | {x: self.inputs.read(function, reads.default_of, x) for x in missing}

    def _run(self, arguments: dict[str, Value]) -> Value:
        for name in self._names:
            self._cell(name).clear()
        for name, value in arguments.items():
            self._set(name, value)
        self._machine.spend(syntax.cost_of(self._body))
        self.block(self._body)
        self._arrive(self._end)
        if self.known is None:
            raise Unsupported(self._machine.traps[-1])
        return self._cell(_RESULT).get(self.known[_RESULT])
