"""Statements as instructions, in the order in which Python evaluates their parts.

Any other part, such as a call of an unknown function, is a *leaf*. The twin evaluates the leaves
itself, before the region, so whatever Python evaluates before a leaf must become one too.
"""

import ast
import inspect
import operator
from collections.abc import Sequence
from types import FunctionType
from typing import Any

from fastops._fusion.instructions import (
    IN_PLACE_OPERATORS,
    OPERATORS,
    Block,
    Constant,
    Instruction,
    Operand,
    load_global,
    make_list,
    make_tuple,
    release,
    unpack,
)
from fastops._fusion.rewriting.scopes import Scope
from fastops._fusion.rewriting.source import Definition, is_straight, source_of

_NOT_INLINED = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_COROUTINE


def statements_of(definition: Definition) -> list[ast.stmt]:
    if isinstance(definition, ast.Lambda):
        return [ast.copy_location(ast.Return(definition.body), definition.body)]
    return definition.body


def parts_of(node: ast.AST, scope: Scope) -> Sequence[ast.expr] | None:
    """The operands of an expression in order, or None for a leaf."""
    match node:
        case ast.Constant():
            return []
        case ast.Name(name) if scope.is_plain_name(name):
            return []
        case ast.Attribute(value, name) if scope.is_plain_name(name) or name in scope.variables:
            return None if name.startswith("__") else [value]
        case ast.BinOp(left, _, right):
            return [left, right]
        case ast.UnaryOp(op, value) if type(op) in OPERATORS:
            return [value]
        case ast.Compare(left, [op], [right]) if type(op) in OPERATORS:
            return [left, right]
        case ast.Subscript(value, key):
            return [value, key]
        case ast.Slice(start, stop, step):
            return [x or ast.Constant(None) for x in (start, stop, step)]
        case ast.Tuple(items) | ast.List(items) if ast.Starred not in map(type, items):
            return items
        case ast.NamedExpr(ast.Name(name), value) if scope.is_own(name):
            return [value]
        case ast.Call(callee, given, named) if scope.may_be_array_code(callee):
            is_usual = ast.Starred not in map(type, given) and all(x.arg for x in named)
            return [callee, *given, *(x.value for x in named)] if is_usual else None
    return None


def has_leaves(node: ast.AST, scope: Scope) -> bool:
    parts = parts_of(node, scope)
    return parts is None or any(has_leaves(x, scope) for x in parts)


def is_simple(statement: ast.stmt, scope: Scope) -> bool:
    """Whether a region can hold it. Only its value may have leaves."""
    match statement:
        case ast.Assign(targets, value):
            can_store = all(_is_target(x, scope) for x in targets)
        case ast.AnnAssign(ast.Name() as target, _, ast.expr() as value):
            can_store = _is_target(target, scope)
        case ast.AugAssign(target, _, value):
            comes_early = not isinstance(target, ast.Name) and has_leaves(value, scope)
            can_store = _is_target(target, scope) and not comes_early
        case ast.Expr(value) | ast.Return(ast.expr() as value):
            can_store = True
        case _:
            return False
    return can_store and not (has_walrus(statement) and has_leaves(value, scope))


def has_walrus(node: ast.AST) -> bool:
    return ast.NamedExpr in map(type, ast.walk(node))


def _is_target(target: ast.expr, scope: Scope) -> bool:
    if isinstance(target, ast.Tuple | ast.List):
        return all(_is_target(x, scope) for x in target.elts)
    return (
        scope.is_own(target.id) if isinstance(target, ast.Name) else not has_leaves(target, scope)
    )


class Lowering:
    """Inputs have negative numbers until `block` knows how many there are."""

    def __init__(self, scope: Scope) -> None:
        self.inputs: list[ast.expr] = []  # variables and leaves
        self.bound: dict[str, Operand] = {}
        self.returned: Operand | None = None
        self.instructions: list[Instruction] = []
        self._scope, self._read = scope, dict[str, Operand]()

    def block(self, outputs: Sequence[Operand], are_read: Sequence[bool]) -> Block:
        def final(x: Any) -> Any:
            return x if type(x) is Constant else ~x if x < 0 else x + len(self.inputs)

        instructions = [x._replace(operands=(*map(final, x.operands),)) for x in self.instructions]
        outputs = list(map(final, outputs))
        read = {x for x, is_read in zip(outputs, are_read, strict=True) if is_read}
        unread = frozenset(x for x in outputs if type(x) is int and x not in read)
        return Block(len(self.inputs), instructions, outputs, unread)

    def has_read(self, name: str) -> bool:
        return name in self._read or name in self.bound

    def add(self, statement: Any) -> None:
        if isinstance(statement, ast.AugAssign):
            return self._update(statement)
        value = self.value(statement.value)
        if isinstance(statement, ast.Return):
            self.returned = value
        for target in [statement.target] if hasattr(statement, "target") else []:
            self._assign(target, value)
        for target in getattr(statement, "targets", ()):
            self._assign(target, value)

    def _emit(self, place: ast.AST, function: Any, *operands: Operand, **named: Any) -> int:
        self.instructions.append(Instruction(function, operands, place, **named))
        return len(self.instructions) - 1

    def _input(self, node: ast.expr) -> int:
        self.inputs.append(node)
        return -len(self.inputs)

    def _variable(self, node: ast.Name) -> Operand:
        if node.id not in self._scope.variables:
            return self._emit(node, load_global, Constant(node.id))
        if not self.has_read(node.id):
            self._read[node.id] = self._input(
                ast.copy_location(ast.Name(node.id, ast.Load()), node)
            )
        return self.bound[node.id] if node.id in self.bound else self._read[node.id]

    def value(self, node: Any, precedes_leaf: bool = False) -> Operand:
        parts = parts_of(node, self._scope)
        is_at_hand = type(node) is ast.Constant or getattr(node, "id", 0) in self._scope.variables
        if parts is None or (precedes_leaf and not is_at_hand):
            for name in self._scope.free & self._read.keys():  # the leaf could bind them anew
                del self._read[name]
            return self._input(node)
        last = max((at for at, x in enumerate(parts) if has_leaves(x, self._scope)), default=0)
        return self._operation(node, [self.value(x, at < last) for at, x in enumerate(parts)])

    def _operation(self, node: Any, given: list[Any]) -> Operand:
        values = [x.value for x in given if type(x) is Constant]
        are_constant = len(values) == len(given)
        match node:
            case ast.Constant(value):
                return Constant(value)
            case ast.Name():
                return self._variable(node)
            case ast.NamedExpr(target):
                self._assign(target, given[0])
                return given[0]
            case ast.UnaryOp(ast.USub()) if values and type(values[0]) in (int, float, complex):
                return Constant(-values[0])
            case ast.Slice() | ast.Tuple():
                pack: Any = slice if isinstance(node, ast.Slice) else make_tuple
                return Constant(pack(*values)) if are_constant else self._emit(node, pack, *given)
            case ast.List():
                return self._emit(node, make_list, *given)
            case ast.Attribute(_, name):
                return self._emit(node, getattr, *given, Constant(name))
            case ast.Subscript():
                return self._emit(node, operator.getitem, *given)
            case ast.Call():
                keywords = tuple(x.arg for x in node.keywords)
                return self._emit(
                    node,
                    operator.call,
                    *given,
                    keywords=keywords,
                    may_call_helper=self._scope.may_be_users(node.func),
                )
        op = node.ops[0] if isinstance(node, ast.Compare) else node.op
        return self._emit(node, OPERATORS[type(op)], *given)

    def _place(self, target: Any) -> tuple[Any, Any, Operand, Operand]:
        """For an item or an attribute: its getter and setter, its owner and its key."""
        if isinstance(target, ast.Attribute):
            return getattr, setattr, self.value(target.value), Constant(target.attr)
        return (
            operator.getitem,
            operator.setitem,
            self.value(target.value),
            self.value(target.slice),
        )

    def _assign(self, target: ast.expr, value: Operand) -> None:
        if isinstance(target, ast.Name):
            if type(old := self.bound.get(target.id)) is int:
                self._emit(target, release, old)
            self.bound[target.id] = value
        elif isinstance(target, ast.Tuple | ast.List):
            for each, item in zip(target.elts, self._items(target, value), strict=True):
                self._assign(each, item)
        else:
            _, setter, owner, key = self._place(target)
            self._emit(target, setter, owner, key, value)

    def _items(self, target: ast.Tuple | ast.List, value: Operand) -> Sequence[Operand]:
        count = len(target.elts)
        made = type(value) is int and value >= 0 and self.instructions[value]
        if made and made.function is make_tuple and len(made.operands) == count:
            return made.operands
        items = self._emit(target, unpack, value, Constant(count))
        return [self._emit(target, operator.getitem, items, Constant(at)) for at in range(count)]

    def _update(self, statement: ast.AugAssign) -> None:
        target, function = statement.target, IN_PLACE_OPERATORS[type(statement.op)]
        if isinstance(target, ast.Name):
            old = self._variable(target)
            self.bound[target.id] = self._emit(
                statement, function, old, self.value(statement.value)
            )
            return
        getter, setter, owner, key = self._place(target)
        old = self._emit(target, getter, owner, key)
        new = self._emit(statement, function, old, self.value(statement.value))
        self._emit(target, setter, owner, key, new)


def whole_body(function: FunctionType) -> tuple[list[str], Block] | None:
    """For a function that is one region: the variables that are its inputs, and its block."""
    source = source_of(function)
    if not (source and is_straight(source.definition)) or function.__code__.co_flags & _NOT_INLINED:
        return None
    scope = Scope(function, source)
    lowering = Lowering(scope)
    for statement in statements_of(source.definition):
        if lowering.returned is None:
            if scope.sees_itself or not is_simple(statement, scope):
                return None
            lowering.add(statement)
    names = [x.id for x in lowering.inputs if isinstance(x, ast.Name) and scope.is_plain_name(x.id)]
    result = Constant(None) if lowering.returned is None else lowering.returned
    return (names, lowering.block([result], [True])) if len(names) == len(lowering.inputs) else None
