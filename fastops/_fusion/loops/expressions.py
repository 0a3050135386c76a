"""Tracing an expression, in the order in which Python evaluates it."""

import ast
import functools
from collections.abc import Callable, Sequence
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from fastops._fusion.errors import Unsupported
from fastops._fusion.instructions import OPERATORS
from fastops._fusion.loops import arrays, library, operators, values
from fastops._fusion.loops.arrays import NONE
from fastops._fusion.loops.cells import first_of
from fastops._fusion.loops.inputs import Inputs, is_dtype
from fastops._fusion.loops.operators import by_case, operate, truth
from fastops._fusion.loops.values import Constant, Method, Outside, Scalar, Value, literal
from fastops._fusion.tracing.reading import check_readable
from fastops._fusion.wrappers import BoundWrapper, Wrapper


class Evaluator:
    """A subclass knows the variables, and how to go through a function of the user's."""

    inputs: Inputs

    def variable(self, name: str) -> Value:
        raise NotImplementedError

    def inline(self, call: ast.Call, function: Outside, given: list[Value], named: Any) -> Value:
        raise NotImplementedError

    def value(self, node: ast.expr | None) -> Value:
        match node:
            case None:
                return NONE
            case ast.Constant(constant):
                return literal(constant)
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
                return literal(-number)
            case ast.Name(name):
                return self.variable(name)
            case ast.Tuple(items):
                return tuple(map(self.value, items))
            case ast.List(items):
                return list(map(self.value, items))
            case ast.Slice(start, stop, step):
                return slice(*map(self.value, (start, stop, step)))
            case ast.Subscript(owner, key):
                return by_case(operators.get_item, self.value(owner), self.value(key))
            case ast.Attribute(owner, name):
                return self._attribute(self.value(owner), name)
            case ast.BinOp(left, op, right):
                return operate(OPERATORS[type(op)], self.value(left), self.value(right))
            case ast.UnaryOp(ast.Not(), operand):
                return Scalar(bool, ~truth(self.value(operand)))
            case ast.UnaryOp(op, operand):
                return operate(OPERATORS[type(op)], self.value(operand))
            case ast.BoolOp(op, operands):
                return self._short_circuit(type(op) is ast.And, operands)
            case ast.Compare(left, ops, others):
                return self._comparison(self.value(left), ops, others)
            case ast.IfExp(test, yes, no):
                return first_of((self.test(test), self._later(yes)), (None, self._later(no)))
            case ast.Call():
                return self._call(node)
        raise Unsupported(f"it has `{ast.unparse(node):.40}`")

    def test(self, node: ast.expr) -> Any:
        """Its truth. The operands of `and` and `or` need not then have one type."""
        if not isinstance(node, ast.BoolOp):
            return truth(self.value(node))
        found = self.test(node.values[0])
        for operand in node.values[1:]:
            goes_on = found if type(node.op) is ast.And else ~found
            rest = goes_on, lambda operand=operand: Scalar(bool, self.test(operand))
            found = first_of(rest, (None, functools.partial(Scalar, bool, found))).number
        return found

    def items(self, node: ast.expr) -> Value:
        """What a `for` loop runs over."""
        if isinstance(node, ast.Call) and type(node.func) is ast.Name and not node.keywords:
            callee = self.value(node.func)
            found = self.inputs.object_of(callee)
            if any(found is x for x in (zip, enumerate, reversed)):
                given = map(self.value if found is reversed else self.items, node.args)
                return by_case(functools.partial(library.iterated, found), *given)
        return arrays.kept(self.value(node))

    def _later(self, node: ast.expr) -> Callable[[], Value]:
        return lambda: arrays.kept(self.value(node))

    def _short_circuit(self, is_and: bool, operands: Sequence[ast.expr]) -> Value:
        first = arrays.kept(self.value(operands[0]))
        if len(operands) == 1:
            return first
        goes_on = truth(first) if is_and else ~truth(first)
        rest = functools.partial(self._short_circuit, is_and, operands[1:])
        return first_of((goes_on, rest), (None, lambda: first))

    def _comparison(
        self, left: Value, ops: Sequence[ast.cmpop], others: Sequence[ast.expr]
    ) -> Value:
        right, op = self.value(others[0]), type(ops[0])
        if op in (ast.Is, ast.IsNot) and right == NONE:
            found = by_case(lambda x: literal((x == NONE) == (op is ast.Is)), left)
        elif op in OPERATORS:
            found = operate(OPERATORS[op], left, right)
        else:
            raise Unsupported("it has `in`, or `is` with more than None")
        if len(ops) == 1:
            return found
        rest = truth(found), lambda: arrays.kept(self._comparison(right, ops[1:], others[1:]))
        return first_of(rest, (None, lambda: found))

    def _attribute(self, owner: Value, name: str) -> Value:
        if type(owner) is Outside and not name.startswith("__"):
            check_readable(self.inputs.object_of(owner), name)
            return self.inputs.read(owner, getattr, name)
        if name in library.ATTRIBUTES:
            return by_case(functools.partial(library.attribute, name), owner)
        raise Unsupported(f"it reads .{name}")

    def _callee(self, node: ast.expr) -> Value:
        """Only here is an attribute taken for a method. Elsewhere it may be None, or missing."""
        if not isinstance(node, ast.Attribute):
            return self.value(node)
        if type(owner := self.value(node.value)) is not Outside:
            return Method(owner, node.attr)
        if node.attr == "outer" and type(found := self.inputs.object_of(owner)) is np.ufunc:
            return Method(Constant(found), node.attr)
        return self._attribute(owner, node.attr)

    def _call(self, node: ast.Call) -> Value:
        callee = self._callee(node.func)
        if not all(x.arg for x in node.keywords):
            raise Unsupported("a call has `**`")
        given = list(map(self.value, node.args))
        named: dict[Any, Value] = {x.arg: self.value(x.value) for x in node.keywords}
        if type(callee) is Method:
            handler = library.handler_for_method(callee.name) if _has_methods(callee) else None
            given.insert(0, callee.owner)
        else:
            callee = self._unwrapped(callee, given)
            handler = (
                library.handler_for(found := self.inputs.object_of(callee))
                if type(callee) is Outside
                else None
            )
            if not handler and type(callee) is Outside and type(found) is FunctionType:
                return self.inline(node, callee, given, named)
        if not handler:
            raise Unsupported(f"it calls {ast.unparse(node.func):.40}")
        settings = {name: self._as_setting(x) for name, x in named.items()}
        return library.call(handler, list(map(self._as_setting, given)), settings)

    def _unwrapped(self, callee: Value, given: list[Value]) -> Value:
        """The function behind a method or a `fuse`. A method's instance joins the arguments."""
        kind = type(self.inputs.object_of(callee))
        if kind in (MethodType, BoundWrapper):
            given.insert(0, self.inputs.read(callee, getattr, "__self__"))
            return self._unwrapped(self.inputs.read(callee, getattr, "__func__"), given)
        if issubclass(kind, Wrapper):
            return self._unwrapped(self.inputs.read(callee, getattr, "plain"), given)
        return callee

    def _as_setting(self, value: Value) -> Value:
        found = self.inputs.object_of(value) if type(value) is Outside else None
        return Constant(found) if is_dtype(found) else value


def _has_methods(method: Method) -> bool:
    owner = method.owner
    options = owner.options.values() if type(owner) is values.Union else [owner]
    if method.name == "outer":
        return type(owner) is Constant and type(owner.value) is np.ufunc
    return all(map(arrays.is_array, options))
