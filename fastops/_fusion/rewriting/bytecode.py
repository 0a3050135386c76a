"""A syntax tree for straight-line code that has no source, as from `eval` or `python -c`.

The tree is used only if it compiles back to the same instructions, so a gap here costs speed alone.
"""

import ast
import dis
import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from types import CodeType
from typing import Any

# These differ between Pythons, or between a call of a method and of a module's function.
_IGNORED = frozenset("CACHE COPY_FREE_VARS EXTENDED_ARG NOP PRECALL PUSH_NULL RESUME".split())
_SAME_AS = {"LOAD_METHOD": "LOAD_ATTR", "LOAD_SMALL_INT": "LOAD_CONST"}
_UNARY = {"UNARY_NEGATIVE": ast.USub, "UNARY_POSITIVE": ast.UAdd, "UNARY_INVERT": ast.Invert}
_UNUSUAL = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS


def decompiled(
    code: CodeType, compile: Callable[[ast.FunctionDef], CodeType | None]
) -> ast.FunctionDef | None:
    if code.co_flags & _UNUSUAL or code.co_exceptiontable:
        return None
    reader = _Reader()
    try:
        for name, value, line in _instructions(code):
            reader.line = line or code.co_firstlineno
            reader.read(name, value)
    except (LookupError, AttributeError, SyntaxError):  # an instruction that is not known here
        return None
    definition: Any = ast.parse("def _(): pass").body[0]
    names, arguments = [ast.arg(x) for x in code.co_varnames], definition.args
    first, keyword = code.co_posonlyargcount, code.co_argcount
    arguments.posonlyargs, arguments.args = names[:first], names[first:keyword]
    arguments.kwonlyargs = names[keyword : keyword + code.co_kwonlyargcount]
    arguments.kw_defaults = [None] * code.co_kwonlyargcount
    definition.name, definition.body = code.co_name, reader.statements
    again = compile(definition)
    return definition if again and _spelled(again) == _spelled(code) else None


def _spelled(code: CodeType) -> list[str]:
    return [f"{name} {value!r}" for name, value, _ in _instructions(code)]


def _instructions(code: CodeType) -> Iterator[tuple[str, Any, int | None]]:
    for each in dis.get_instructions(code):
        name, line = each.opname.replace("_BORROW", ""), each.positions and each.positions.lineno
        if len(pair := re.findall(r"(?:LOAD|STORE)_FAST", name)) == 2:
            yield from zip(pair, each.argval, [line] * 2, strict=True)
        elif name == "KW_NAMES":
            yield name, code.co_consts[each.arg or 0], line
        elif name in ("BINARY_OP", "COMPARE_OP"):
            yield name, each.argrepr, line
        elif each.argrepr == "INTRINSIC_UNARY_POSITIVE":
            yield "UNARY_POSITIVE", None, line
        elif name == "RETURN_CONST":
            yield from [("LOAD_CONST", each.argval, line), ("RETURN_VALUE", None, line)]
        elif name not in _IGNORED:
            yield _SAME_AS.get(name, name), each.argval, line


def _written(constant: Any) -> Any:
    """As it was in the source, since the compiler folds constants by how they are spelled."""
    if type(constant) is slice:
        return ast.Slice(*map(_written, (constant.start, constant.stop, constant.step)))
    if type(constant) is tuple:
        return ast.Tuple(list(map(_written, constant)), ast.Load())
    is_negative = type(constant) is int and constant < 0
    return (
        ast.UnaryOp(ast.USub(), ast.Constant(-constant)) if is_negative else ast.Constant(constant)
    )


class _Reader:
    """Runs instructions on a stack of expressions."""

    def __init__(self) -> None:
        self.statements: list[ast.stmt] = []
        self.line = 0
        self._stack: list[Any] = []
        self._keywords: Sequence[str] = ()
        self._is_copied = False

    def _pop(self, count: int) -> list[Any]:
        return [self._stack.pop() for _ in range(count)][::-1]

    def read(self, name: str, value: Any) -> None:
        if (node := self._node(name, value)) is not None:
            node.lineno = node.end_lineno = self.line
            node.col_offset = node.end_col_offset = 0
            (self.statements if isinstance(node, ast.stmt) else self._stack).append(node)

    def _node(self, name: str, value: Any) -> Any:
        load = ast.Load()
        match name:
            case "LOAD_FAST" | "LOAD_GLOBAL" | "LOAD_DEREF":
                return ast.Name(value, load)
            case "LOAD_CONST":
                return _written(value)
            case "LIST_EXTEND":
                empty, items = self._pop(2)
                return ast.List(empty.elts + items.elts, load)
            case "LOAD_ATTR":
                return ast.Attribute(self._stack.pop(), value, load)
            case "BINARY_SUBSCR" | "BINARY_OP" if value in (None, "[]"):
                array, key = self._pop(2)
                return ast.Subscript(array, key, load)
            case "BINARY_SLICE":
                array, start, stop = self._pop(3)
                return ast.Subscript(array, ast.Slice(start, stop), load)
            case "BINARY_OP" | "COMPARE_OP":
                node: Any = ast.parse(f"a {value} b", mode="eval").body
                node.left, right = self._pop(2)
                node.right, node.comparators = right, [right]
                return node
            case "BUILD_SLICE":
                return ast.Slice(*self._pop(value))
            case "BUILD_TUPLE" | "BUILD_LIST":
                return (ast.Tuple if name == "BUILD_TUPLE" else ast.List)(self._pop(value), load)
            case "KW_NAMES":
                self._keywords = value
                return None
            case "CALL" | "CALL_KW":
                names = (
                    [x.value for x in self._stack.pop().elts]
                    if name == "CALL_KW"
                    else self._keywords
                )
                (function, *given), self._keywords = self._pop(value + 1), ()
                split = value - len(names)
                return ast.Call(
                    function, given[:split], list(map(ast.keyword, names, given[split:]))
                )
            case "COPY":
                self._is_copied = True
                return None
            case "STORE_FAST":
                target = ast.Name(value, ast.Store())
                is_walrus = self._is_copied
                self._is_copied = False
                stored = self._stack.pop()
                return ast.NamedExpr(target, stored) if is_walrus else ast.Assign([target], stored)
            case "RETURN_VALUE":
                return ast.Return(self._stack.pop())
        return ast.UnaryOp(_UNARY[name](), self._stack.pop())
