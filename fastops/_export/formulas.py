"""Arithmetic on sizes. The file has it as nodes, as SymPy's text, and as guards in Python's syntax.

The text is parsed, and its tree is walked here. It is never compiled.
"""

import ast
import functools
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

_LONGEST = 10_000  # characters


def _bounded(function: Callable[..., Any]) -> Callable[..., Any]:
    """On numbers alone, and within 64 bits, so that no formula takes long or much memory."""

    def call(*numbers: Any) -> Any:
        if not all(type(x) in (bool, int, float) for x in numbers):
            raise ValueError("a size is not a number")
        result = function(*numbers)
        if type(result) is complex or (type(result) is int and result.bit_length() > 64):
            raise ValueError("a size is out of range")
        return result

    return call


def _power(base: Any, exponent: Any) -> Any:
    return base**exponent if abs(exponent) <= 64 else float(base) ** exponent


_OPERATORS = "add sub mul truediv floordiv mod neg pos not_ eq ne lt le gt ge and_ or_ xor rshift"
_PLAIN: dict[str, Callable[..., Any]] = {
    **{f"_operator.{x}": getattr(operator, x) for x in _OPERATORS.split()},
    **{f"math.{x}": getattr(math, x) for x in ("ceil", "floor", "trunc", "sqrt")},
    "_operator.pow": _power,
    "_operator.lshift": lambda a, b: a << min(b, 65),
    "torch.sym_max": max,
    "torch.sym_min": min,
    "torch.sym_int": int,
    "torch.sym_float": float,
    "torch.sym_not": operator.not_,
    "torch.sym_ite": lambda condition, a, b: a if condition else b,
    "torch._sym_sqrt": math.sqrt,
}
NUMBER_OPS = {name: _bounded(function) for name, function in _PLAIN.items()}

_OPERATOR_OF: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Pow: "pow"},
    **{ast.FloorDiv: "floordiv", ast.Mod: "mod", ast.BitAnd: "and_", ast.BitOr: "or_"},
    **{ast.USub: "neg", ast.UAdd: "pos", ast.Not: "not_", ast.Eq: "eq", ast.NotEq: "ne"},
    **{ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"},
}
_SYNTAX = {kind: NUMBER_OPS[f"_operator.{name}"] for kind, name in _OPERATOR_OF.items()}
_NAMED: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("max", "Max"), max),
    **dict.fromkeys(("min", "Min"), min),
    **dict.fromkeys(("int", "Integer"), int),
    **dict.fromkeys(("FloorDiv", "CleanDiv"), operator.floordiv),
    **dict.fromkeys(("Mod", "PythonMod"), operator.mod),
    **dict.fromkeys(("IntTrueDiv", "FloatTrueDiv", "Rational"), operator.truediv),
    **dict.fromkeys(("ceiling", "CeilToInt"), math.ceil),
    **dict.fromkeys(("floor", "FloorToInt"), math.floor),
    "TruncToInt": math.trunc,
    "ToFloat": float,
    "Add": lambda *terms: sum(terms),
    "Mul": lambda *factors: math.prod(factors),
    "Pow": _power,
    "abs": abs,
    "float": float,
    "round": lambda x: round(x),
}
_FUNCTIONS = NUMBER_OPS | {name: _bounded(function) for name, function in _NAMED.items()}


@functools.lru_cache(maxsize=1024)
def _parsed(text: str) -> ast.expr:
    if len(text) > _LONGEST:
        raise ValueError(f"a formula has more than {_LONGEST:,} characters")
    try:
        return ast.parse(text, mode="eval").body
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError(f"cannot read the formula {text!r:.200}") from None


def symbols_in(text: str) -> set[str]:
    calls = (x for x in ast.walk(_parsed(text)) if isinstance(x, ast.Call))
    return {name for call in calls if (name := _symbol(call))}


def _symbol(tree: ast.expr) -> str | None:
    match tree:
        case ast.Call(ast.Name("Symbol"), [ast.Constant(str(name))]):
            return name
    return None


def evaluate(text: str, names: Mapping[str, Any]) -> Any:
    """`names` has the symbols' values, or the arguments that a guard finds in `L`."""

    def value(tree: ast.expr) -> Any:
        if symbol := _symbol(tree):
            return names[symbol]
        match tree:
            case ast.Constant(constant):
                return constant
            case ast.Subscript(ast.Name("L"), ast.Constant(str(name))):
                return names[name]
            case ast.Subscript(container, key):
                return value(container)[value(key)]
            case ast.Call(ast.Attribute(tensor, "size"), []):
                return value(tensor).shape
            case ast.Attribute(container, field):  # a class's fields have become a dict
                return value(container)[field]
            case ast.Call(ast.Name("Float"), [ast.Constant(str(digits))]):
                return float(digits)
            case ast.Call(function, arguments, []):
                return _FUNCTIONS[ast.unparse(function)](*map(value, arguments))
            case ast.UnaryOp(op, operand):
                return _SYNTAX[type(op)](value(operand))
            case ast.BinOp(left, op, right):
                return _SYNTAX[type(op)](value(left), value(right))
            case ast.BoolOp(op, operands):
                return (all if isinstance(op, ast.And) else any)(map(value, operands))
            case ast.Compare(left, ops, rights):
                sides = [value(x) for x in (left, *rights)]
                return all(_SYNTAX[type(op)](*sides[k : k + 2]) for k, op in enumerate(ops))
            case ast.IfExp(test, body, orelse):
                return value(body if value(test) else orelse)
        raise LookupError

    try:
        return value(_parsed(text))
    except (LookupError, TypeError, AttributeError, ArithmeticError, RecursionError):
        raise ValueError(f"cannot work out the formula {text!r:.200}") from None


def shown(text: str) -> str:
    """A size for people to read: `2*s0 + 1`."""

    def spelled(tree: ast.expr) -> str:
        match tree:
            case ast.Call(ast.Name("Symbol" | "Integer"), [number]):
                return _symbol(tree) or ast.unparse(number)
            case ast.Call(ast.Name("Add"), terms):
                return " + ".join(map(spelled, terms)).replace("+ -", "- ")
            case ast.Call(ast.Name("Mul"), factors):
                return "*".join(f"({x})" if " " in x else x for x in map(spelled, factors))
            case ast.Call(ast.Name(name), arguments):
                return f"{name}({', '.join(map(spelled, arguments))})"
        return ast.unparse(tree)

    return spelled(_parsed(text))
