"""Straight-line code as a list of calls, and those calls as Python again."""

import ast
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class Constant:
    def __init__(self, value: Any) -> None:
        self.value = value


Operand = int | Constant  # an int is the number of a value: first the inputs, then the results


class Instruction(NamedTuple):
    function: Callable[..., Any]
    operands: tuple[Operand, ...]
    place: ast.AST  # in the user's source
    keywords: tuple[str, ...] = ()  # of the last operands of a call
    may_call_helper: bool = False


class Block(NamedTuple):
    inputs: int
    instructions: Sequence[Instruction]
    outputs: Sequence[Operand]
    unread: frozenset[int] = frozenset()  # outputs that only go to variables which nothing reads

    def live_at(self, position: int) -> list[int]:
        """The values that exist before this instruction, and are used from there on."""
        used = {*self.outputs, *(x for each in self.instructions[position:] for x in each.operands)}
        return [number for number in range(self.inputs + position) if number in used]


def load_global(name: str) -> Any:
    raise AssertionError("it is spelled as the name")


def release(value: Any) -> None:
    """Where a variable lets go of a value. A file or a buffer may need to live until then."""


def make_tuple(*items: Any) -> tuple[Any, ...]:
    return items


def make_list(*items: Any) -> list[Any]:
    return list(items)


def unpack(iterable: Any, count: int) -> tuple[Any, ...]:
    return _unpacker(count)(iterable)


@functools.cache
def _unpacker(count: int) -> Callable[[Any], tuple[Any, ...]]:
    """Python's own unpacking, for its errors."""
    names, scope = "".join(f"item{at}, " for at in range(count)), dict[str, Any]()
    exec(f"def unpack(iterable):\n [{names}] = iterable\n return ({names})", scope)
    return scope["unpack"]


PACKS: dict[Any, type] = {make_tuple: tuple, make_list: list, slice: slice}
_BINARY = {
    **{ast.Add: "add +", ast.Sub: "sub -", ast.Mult: "mul *", ast.Div: "truediv /"},
    **{ast.FloorDiv: "floordiv //", ast.Mod: "mod %", ast.Pow: "pow **", ast.MatMult: "matmul @"},
    **{ast.LShift: "lshift <<", ast.RShift: "rshift >>"},
    **{ast.BitAnd: "and &", ast.BitOr: "or |", ast.BitXor: "xor ^"},
}
_COMPARISONS = {ast.Lt: "lt <", ast.LtE: "le <=", ast.Gt: "gt >", ast.GtE: "ge >="}
_COMPARISONS |= {ast.Eq: "eq ==", ast.NotEq: "ne !="}
_UNARY = {ast.USub: "neg -", ast.UAdd: "pos +", ast.Invert: "invert ~"}


def _function(entry: str, prefix: str = "") -> Any:
    return getattr(operator, f"__{prefix}{entry.split()[0]}__")


OPERATORS: dict[type, Any] = {k: _function(x) for k, x in (_BINARY | _COMPARISONS | _UNARY).items()}
IN_PLACE_OPERATORS: dict[type, Any] = {k: _function(x, "i") for k, x in _BINARY.items()}
OUT_OF_PLACE = {IN_PLACE_OPERATORS[k]: OPERATORS[k] for k in _BINARY}
_TEMPLATES = {
    **{_function(x): f"({{}} {x.split()[1]} {{}})" for x in (_BINARY | _COMPARISONS).values()},
    **{_function(x): f"({x.split()[1]}{{}})" for x in _UNARY.values()},
    operator.getitem: "{}[{}]",
    release: "{}",
}


def spelled(instruction: Instruction, given: Sequence[str], name_of: Callable[[Any], str]) -> str:
    """A Python expression, from one for each operand. `name_of` gives any object a name."""
    function, operands, _, keywords, _ = instruction
    if function in _TEMPLATES:
        return _TEMPLATES[function].format(*given)
    if function in (load_global, getattr):
        return ".".join([*given[:-1], operands[-1].value])  # type: ignore[union-attr]
    if function in (make_tuple, make_list):
        return ("({})" if function is make_tuple else "[{}]").format(
            "".join(f"{x}, " for x in given)
        )
    callee, *arguments = given if function is operator.call else [name_of(function), *given]
    split = len(arguments) - len(keywords)
    named = map("{}={}".format, keywords, arguments[split:])
    return f"{callee}({', '.join([*arguments[:split], *named])})"
