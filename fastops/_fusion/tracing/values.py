"""The values of a trace, and the Python that makes and checks them around the plan."""

import dataclasses
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._fusion.errors import Unsupported
from fastops._fusion.instructions import PACKS, Instruction, spelled
from fastops._fusion.rewriting.scopes import PREFIX
from fastops._interop.array import Array
from fastops._plan.refs import Ref

ARRAYS = ndarray, Array
INTEGERS: frozenset[type] = frozenset({int, np.longlong, *(x.type for x in dt.INTEGER)})
NUMBERS = INTEGERS | {bool, float, complex, *(x.type for x in dt.ALL - {dt.bfloat16})}
_MOST_ITEMS = 64
UNKNOWN: Any = object()
MISS = f"{PREFIX}miss"  # stands for the statement that leaves a variant whose guard has failed


@dataclasses.dataclass(eq=False)
class Value:
    """One with an `example` is *early*: it exists before the plan runs, under its `name`.

    Any other is made only if it is needed: by the plan if it `is_computed`, and else by its
    instruction, as for a view or a tuple.
    """

    instruction: Instruction | None = None
    operands: Sequence["Value"] = ()
    name: str | None = None
    example: Any = UNKNOWN
    is_constant: bool = False  # whether it is `example` on every run
    kind: type | None = None  # its type, once that is certain
    # For an array of the stretch:
    ref: Ref | None = None
    call: int = -1  # the position of the call that gives it
    is_computed: bool = False
    origin: Hashable = None  # equal for arrays that were computed alike from the same memory
    selection: tuple[Hashable, int] | None = None  # for `x[mask]`: the mask, and the instruction
    labelled: Sequence["Value"] = ()  # the pandas or xarray objects that it comes from

    @property
    def is_early(self) -> bool:
        return self.example is not UNKNOWN

    @property
    def pack(self) -> type | None:
        """Its type, if it is a tuple, list or slice of its operands."""
        return PACKS.get(self.instruction.function) if self.instruction else None

    @property
    def can_be_early(self) -> bool:
        return self.is_early or (
            not self.is_computed and all(x.can_be_early for x in self.operands)
        )


class Prologue:
    """Code that has no effect, and that gives up at any error or failed guard."""

    def __init__(self, name_of: Any) -> None:
        self.lines: list[tuple[str, Any]] = []
        self.place: Any = None
        self.name_of, self._count = name_of, 0
        self._made: dict[str, Value] = {}
        self.examples: dict[str, Any] = {}  # of the numbers in the table
        self._guards: set[str] = set()

    def new_name(self) -> str:
        self._count += 1
        return f"{PREFIX}v{self._count}"

    def constant(self, example: Any) -> Value:
        return Value(
            name=self.name_of(example), example=example, is_constant=True, kind=type(example)
        )

    def computed(self, expression: str, example: Any) -> Value:
        if expression not in self._made:
            self._made[expression] = value = Value(name=self.new_name(), example=example)
            self.lines.append((f"{value.name} = {expression}", self.place))
        return self._made[expression]

    def run(self, instruction: Instruction, operands: Sequence[Value]) -> Value:
        """The result of an instruction that only reads, made before the plan."""
        given = [self.early(x).example for x in operands]
        split = len(given) - len(instruction.keywords)
        named = dict(zip(instruction.keywords, given[split:], strict=True))
        example = instruction.function(*given[:split], **named)
        expression = spelled(instruction, [x.name or "" for x in operands], self.name_of)
        if instruction.function in PACKS:  # each list is an object of its own
            expression += f"  # {self._count}"
        return self.computed(expression, example)

    def early(self, value: Value) -> Value:
        if not value.can_be_early:
            raise Unsupported("it needs what a kernel computes")
        if not value.is_early:
            assert value.instruction
            made = self.run(value.instruction, value.operands)
            value.name, value.example = made.name, made.example
        return value

    def require(self, condition: str) -> None:
        if condition not in self._guards:
            self._guards.add(condition)
            self.lines.append((f"if not ({condition}): {MISS}", self.place))

    def require_range(self, name: str, dtype: Any) -> None:
        """For an int that NumPy would refuse if it did not fit. The one at hand must."""
        condition, limits = "{} <= {} <= {}", np.iinfo(dtype)
        self.require(condition.format(limits.min, name, limits.max))
        if not limits.min <= self.examples[name] <= limits.max:
            raise OverflowError

    def type_of(self, value: Value) -> type:
        if value.kind is None:
            value.kind = value.pack or type(self.early(value).example)
            if not value.pack:
                self.require(f"{self.name_of(type)}({value.name}) is {self.name_of(value.kind)}")
        return value.kind

    def fixed(self, value: Value) -> Any:
        """The value, which from here on is the same on every run."""
        if not self.early(value).is_constant:
            by_value = isinstance(value.example, str | np.dtype) and self.type_of(value)
            self.require(f"{value.name} {'==' if by_value else 'is'} {self.name_of(value.example)}")
            value.is_constant, value.kind = True, type(value.example)
        return value.example

    def is_array(self, value: Value) -> bool:
        """Whether it is one of the stretch, or can be. That fixes its dtype and rank."""
        if value.ref is not None:
            return True
        if self.type_of(value) not in ARRAYS:
            return False
        array = value.example
        self.require(f"{value.name}.dtype == {self.name_of(array.dtype)}")
        self.require(f"{value.name}.ndim == {array.ndim}")
        return array.dtype in dt.ALL

    def items_of(self, value: Value) -> Sequence[Value] | None:
        """Those of a tuple, list or slice."""
        kind = self.type_of(value)
        if value.pack:
            return value.operands
        if kind is slice:
            parts = {f".{x}": getattr(value.example, x) for x in ("start", "stop", "step")}
        elif kind in (tuple, list) and len(value.example) <= _MOST_ITEMS:
            parts = {f"[{at}]": item for at, item in enumerate(value.example)}
            if not value.is_constant:
                self.require(f"{self.name_of(len)}({value.name}) == {len(parts)}")
        else:
            return None
        if value.is_constant:
            return list(map(self.constant, parts.values()))
        return [self.computed(f"{value.name}{part}", item) for part, item in parts.items()]
