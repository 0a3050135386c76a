"""Generated functions that have the user's globals, file and line numbers."""

import ast
from collections.abc import Callable, Sequence
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from fastops._fusion.instructions import Block, Constant, Operand, spelled
from fastops._fusion.rewriting.scopes import PREFIX

STATE = f"{PREFIX}state"
_LONGEST_NESTED = 400  # characters; the parser limits the depth


class Home(NamedTuple):
    """The function that a region is part of."""

    code: CodeType
    globals: dict[str, Any]
    builtins: dict[str, Any]
    helper: Callable[[Any], Any]  # from a callee to its twin, or to itself
    report: Any  # an `explaining.Report`, or None


class Writer:
    """A function of the *state*: a list of the live values, which it replaces with the next."""

    def __init__(self, home: Home, place: ast.AST) -> None:
        self.home, self.place = home, place
        self._lines: list[tuple[str, ast.AST]] = []
        self._objects: dict[int, tuple[str, Any]] = {}

    def name_of(self, obj: Any) -> str:
        return self._objects.setdefault(id(obj), (f"{PREFIX}c{len(self._objects)}", obj))[0]

    def add(self, *lines: str) -> None:
        self._lines += [(line, self.place) for line in lines]

    def function(self) -> Callable[[list[Any]], Any]:
        names = ", ".join(name for name, _ in self._objects.values())
        lines = [f"def make({names}):", f" def run({STATE}):", *(f"  {x}" for x, _ in self._lines)]
        tree: Any = ast.parse("\n".join([*lines, " return run"]))
        places = [x for _, x in [*self._lines[:1] * 3, *self._lines, self._lines[-1]]]
        for node in ast.walk(tree):
            if hasattr(node, "lineno"):
                ast.copy_location(node, places[node.lineno])
        module = compile(tree, self.home.code.co_filename, "exec", dont_inherit=True)
        make = next(x for x in module.co_consts if isinstance(x, CodeType))
        run = FunctionType(make, self.home.globals)(*(obj for _, obj in self._objects.values()))
        run.__code__ = run.__code__.replace(
            co_name=self.home.code.co_name, co_qualname=self.home.code.co_qualname
        )
        return run


def listed(names: Sequence[str]) -> str:
    return f"[{', '.join(names)}]"


def state_at(block: Block, position: int) -> Sequence[Operand]:
    """What the state holds before an instruction, or after the last."""
    if position == len(block.instructions):
        return block.outputs
    return block.live_at(position) if position else range(block.inputs)


def plain(home: Home, block: Block, start: int, stop: int, then: Any) -> Callable[[list[Any]], Any]:
    """These instructions as ordinary Python. It returns `then`.

    A value with one use is nested in it again, so that NumPy can reuse its memory as it would have.
    """
    instructions, after = block.instructions[start:stop], state_at(block, stop)
    writer = Writer(home, instructions[0].place)
    uses = [*(x for each in instructions for x in each.operands), *after]
    names = {x: f"{PREFIX}v{x}" for x in state_at(block, start)}
    writer.add(f"{listed(list(names.values()))} = {STATE}", f"{STATE}.clear()")
    waiting: list[tuple[int, str, ast.AST]] = []  # expressions in order, not yet evaluated
    read: list[Operand] = []  # by those

    def text_of(operand: Operand) -> str:
        return writer.name_of(operand.value) if type(operand) is Constant else names[operand]

    def flush() -> None:
        for number, text, writer.place in waiting:
            names[number] = f"{PREFIX}v{number}"
            writer.add(f"{names[number]} = {text}")
        for operand in read:
            uses.remove(operand)
        dead = {*read, *(x for x, _, _ in waiting)}.difference(uses)
        writer.add(*(f"del {names.pop(x)}" for x in dead if x in names))
        waiting.clear()
        read.clear()

    for number, instruction in enumerate(instructions, block.inputs + start):
        pending = [x for x in instruction.operands if type(x) is int and x not in names]
        top = waiting[len(waiting) - len(pending) :] if len(pending) <= len(waiting) else []
        line = instruction.place.lineno  # type: ignore[attr-defined]
        nests = [x for x, _, _ in top] == pending and all(uses.count(x) == 1 for x in pending)
        if not nests or any(x.lineno != line or len(text) > _LONGEST_NESTED for _, text, x in top):  # type: ignore[attr-defined]
            flush()
            top = []
        nested = {x: text for x, text, _ in top}
        del waiting[len(waiting) - len(top) :]
        given = [nested.get(x) or text_of(x) for x in instruction.operands]  # type: ignore[arg-type]
        if instruction.may_call_helper:
            given[0] = f"{writer.name_of(home.helper)}({given[0]})"
        waiting.append((number, spelled(instruction, given, writer.name_of), instruction.place))
        read += instruction.operands
        if number not in uses or number in after:
            flush()
    flush()
    writer.add(f"{STATE} += {listed(list(map(text_of, after)))}", f"return {writer.name_of(then)}")
    return writer.function()
