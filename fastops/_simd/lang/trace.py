"""The record that formulas write their instructions to."""

import contextlib
import contextvars
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from llvmlite import ir


@dataclasses.dataclass
class Trace:
    builder: Any
    cost: float = 0  # instructions on the usual path, which sets the threshold for threads
    weight: float = 1  # how often the code being recorded is expected to run
    is_costed: bool = False  # so that further instructions do not count
    facts: Any = None


_active = contextvars.ContextVar[Trace]("trace")
current = _active.get


@contextlib.contextmanager
def recording(builder: Any) -> Iterator[Trace]:
    token = _active.set(Trace(builder))
    try:
        yield current()
    finally:
        _active.reset(token)


def emit(cost: float = 1) -> Any:
    """The builder, for one instruction of the given cost."""
    trace = current()
    trace.cost += 0 if trace.is_costed else cost * trace.weight
    return trace.builder


@contextlib.contextmanager
def weighted(factor: float) -> Iterator[None]:
    trace = current()
    outer, trace.weight = trace.weight, trace.weight * factor
    yield
    trace.weight = outer


@contextlib.contextmanager
def costing_only() -> Iterator[None]:
    """Make this block's cost the whole trace's. The loop around a formula is bound by memory."""
    current().cost = 0
    yield
    current().is_costed = True


def report(facts: Any) -> None:
    """Hand something that tracing has found out to the kernel's user, as Python literals."""
    current().facts = facts


def mangled(kind: Any) -> str:
    """A type as it is spelled in the name of an LLVM intrinsic."""
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{mangled(kind.element)}"
    return kind.intrinsic_name


def call(name: str, result: Any, arguments: Sequence[Any], cost: float = 1) -> Any:
    """Call the LLVM intrinsic with this full name."""
    builder = emit(cost)
    function = builder.module.globals.get(name)
    if function is None:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        function = ir.Function(builder.module, signature, name)
    return builder.call(function, arguments)


class Literal(ir.Constant):
    """A constant in LLVM's own spelling. llvmlite would write out every lane of a vector."""

    def __init__(self, kind: Any, text: str) -> None:
        self.type, self.constant = kind, text

    def _get_reference(self) -> str:
        return self.constant


class _Freeze(ir.Instruction):
    def descr(self, buffer: list[str]) -> None:
        buffer.append(f"freeze {self.type} {self.operands[0].get_reference()}\n")


def freeze(value: Any) -> Any:
    """Turn LLVM's poison into some fixed value, which is safe to index or branch with."""
    builder = emit(0)
    instruction = _Freeze(builder.block, value.type, "freeze", [value])
    builder._insert(instruction)
    return instruction
