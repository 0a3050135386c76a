"""A variant: the function that runs a region from one position, for values like those traced.

guards, reads and scalar arithmetic; on any failure, go to the next variant
the plan; if there is none, run the same instructions as Python
views of the results, and writes to attributes
the one instruction that ended the stretch, as Python
"""

import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._fusion import routing
from fastops._fusion.errors import ERRORS, Unsupported
from fastops._fusion.errstate import current_errstate, quiet
from fastops._fusion.instructions import Constant, Instruction, Operand, release, spelled
from fastops._fusion.pacing import ledger
from fastops._fusion.regions import Point, Region
from fastops._fusion.rewriting.scopes import PREFIX
from fastops._fusion.stretches import Stretch
from fastops._fusion.tracing import labels
from fastops._fusion.tracing.tracer import Tracer
from fastops._fusion.tracing.values import MISS, Prologue, Value
from fastops._fusion.writing import STATE, Writer, listed, state_at
from fastops._interop.array import Array
from fastops._interop.routes.table import DONE

_STEP_COST = 300  # nanoseconds, for a variant without a plan
_RESULTS, _TABLE = f"{PREFIX}results", f"{PREFIX}table"


class _Stop(Exception):
    """The stretch must end at this earlier instruction, for this reason."""


def variant_for(region: Region, start: int, state: list[Any], other: Point) -> Any:
    """None if the instructions raise for these values."""
    stop, reason = len(region.block.instructions), ""
    with np.errstate(all="ignore"):
        while True:
            try:
                return _Variant(region, start, state).written(stop, reason, other)
            except _Stop as stopped:
                stop, reason = stopped.args
            except (*ERRORS, Warning, MemoryError):
                return None


class _Variant:
    def __init__(self, region: Region, start: int, state: list[Any]) -> None:
        self._region, self._block, self._start = region, region.block, start
        self._writer = Writer(region.home, self._block.instructions[start].place)
        self._name_of = self._writer.name_of
        self._prologue = Prologue(self._name_of)
        self._tracer = Tracer(region.home, self._prologue)
        self._values: dict[Any, Value] = {
            number: Value(name=self._prologue.new_name(), example=example)
            for number, example in zip(state_at(self._block, start), state, strict=True)
        }
        self._inputs = [x.name or "" for x in self._values.values()]
        self._outputs: dict[int, str] = {}  # of the plan, by their calls
        self._epilogue: list[str] = []

    def _follow(self, stop: int) -> None:
        tracer, block = self._tracer, self._block
        for tracer.position in range(self._start, stop):
            instruction = block.instructions[tracer.position]
            self._prologue.place = instruction.place
            try:
                result = tracer.follow(instruction, tracer.operands_of(instruction, self._values))
            except Unsupported as error:
                raise _Stop(tracer.position, str(error)) from None
            self._values[block.inputs + tracer.position] = result

    def _made(self, value: Value) -> str:
        """The variable that has it after the plan."""
        if value.selection:
            raise _Stop(value.selection[1], "the result's shape depends on the data")
        if value.name:
            return value.name
        assert value.instruction
        name = self._prologue.new_name()
        if value.is_computed:
            self._outputs[value.call] = name
            if value.labelled:
                sources = ", ".join(x.name or "" for x in value.labelled)
                self._epilogue.append(
                    f"{name} = {self._name_of(labels.relabelled)}({name}, {sources})"
                )
            elif value.kind is not ndarray:
                cast = f".view({self._name_of(Array)})" if value.kind is Array else "[()]"
                self._epilogue.append(f"{name} = {name}{cast}")
        else:
            given = list(map(self._made, value.operands))
            self._epilogue.append(f"{name} = {spelled(value.instruction, given, self._name_of)}")
        value.name = name
        return name

    def _next_state(self, position: int) -> str:
        """An array that only an unread variable would hold is never made."""
        block = self._block
        rest = (x for x in block.instructions[position:] if x.function is not release)
        read = {*block.outputs} - block.unread | {x for each in rest for x in each.operands}

        def name(operand: Operand) -> str:
            if type(operand) is Constant:
                return self._name_of(operand.value)
            value = self._values[operand]
            is_unread = operand not in read
            return (
                "None"
                if is_unread and not value.name and _is_temporary(value)
                else self._made(value)
            )

        return listed(list(map(name, state_at(block, position))))

    def written(self, stop: int, reason: str, other: Point) -> Callable[[list[Any]], Any]:
        region, block, writer = self._region, self._block, self._writer
        self._follow(stop)
        end, last = stop, list[str]()
        if stop < len(block.instructions):
            end, instruction = stop + 1, block.instructions[stop]
            self._prologue.place = instruction.place
            last = self._as_python(instruction, block.inputs + stop)
        for owner, name, value in self._tracer.attribute_writes:
            self._epilogue.append(f"{owner.name}.{name} = {self._made(value)}")
        after = self._next_state(end)

        plain = f"return {self._name_of(region.plain(self._start, end))}"
        has_plan = bool(self._tracer.recorder.evaluation.steps)
        writer.add(f"{listed(self._inputs)} = {STATE}")
        if self._tracer.recorder.calls:
            known, now = self._name_of(quiet), f"{self._name_of(current_errstate)}()"
            writer.add(f"if {now} is not {known}.errstate and not {known}.holds(): {plain}")
        self._write_prologue(other, has_plan)
        if has_plan:
            self._write_launch(plain)
        else:
            writer.add(f"{self._name_of(ledger)}.balance -= {_STEP_COST}")
        writer.add(*self._epilogue)
        if last:
            writer.place = block.instructions[stop].place
            writer.add(*last)
        writer.add(f"{STATE}[:] = {after}", f"return {self._name_of(region.point_at(end))}")
        if region.home.report and last:
            region.home.report.stopped(region.home.code, block.instructions[stop].place, reason)
        return writer.function()

    def _write_prologue(self, other: Point, has_plan: bool) -> None:
        writer = self._writer
        recorder = self._tracer.recorder
        leave = f"return {self._name_of(other)}"
        writer.add("try:", " pass")
        for line, writer.place in self._prologue.lines:
            writer.add(f" {line.replace(MISS, leave)}")
        if has_plan and recorder.words:
            packer = struct.Struct(recorder.table_format)
            make, dtype, pack = map(self._name_of, (ndarray, dt.UINT8, packer.pack))
            words = ", ".join(recorder.words)
            writer.add(f" {_TABLE} = {make}({packer.size}, {dtype}, {pack}({words}))")
        writer.add(f"except {self._name_of((*ERRORS, Warning, MemoryError))}: {leave}")

    def _write_launch(self, plain: str) -> None:
        recorder, writer = self._tracer.recorder, self._writer
        has_table = bool(recorder.words)
        stretch = Stretch(
            self._region.home, recorder.calls, list(self._outputs), recorder.evaluation, has_table
        )
        arguments = [
            self._name_of(stretch.miss),
            str(stretch.written),
            *recorder.arguments,
            *[_TABLE] * has_table,
        ]
        name = self._name_of(stretch)
        writer.place = recorder.calls[-1].place
        writer.add(
            f"try: {_RESULTS} = {name}.call({', '.join(arguments)})",
            f"except {self._name_of(MemoryError)}: {plain}",
            f"if {_RESULTS} is None: {plain}",
            f"{listed(list(self._outputs.values()))} = {_RESULTS}",
            f"{self._name_of(ledger)}.balance += {name}.gain",
        )

    def _as_python(self, instruction: Instruction, number: int) -> list[str]:
        """A large call of NumPy's goes by the route that `Array` would take."""
        prologue, operands = self._prologue, self._tracer.operands_of(instruction, self._values)
        for operand in operands:  # so that other types get a variant of their own
            if operand.is_early and not operand.is_constant:
                prologue.is_array(operand)
        route, arguments = self._route_of(instruction, operands)
        given = list(map(self._made, operands))
        if instruction.may_call_helper and not route:
            given[0] = f"{self._name_of(self._region.home.helper)}({given[0]})"
        self._values[number] = result = Value(name=prologue.new_name())
        plain = f"{result.name} = {spelled(instruction, given, self._name_of)}"
        parts = [x for each in arguments for x in (each.operands if each.pack else [each])]
        arrays = [x for x in parts if x.kind is ndarray]
        has_list = any(x.kind in (list, tuple) and not (x.pack or x.is_constant) for x in arguments)
        if instruction.function in (operator.getitem, operator.setitem):
            self._tracer.is_sparse_mask(operands[1])  # for its guard
            is_fancy = any(x in arrays for x in [operands[1], *operands[1].operands])
            has_list, arrays = False, arrays if is_fancy and operands[0].kind is ndarray else []
        if not (route and (arrays or has_list)):
            return [plain]
        sizes = [] if has_list else [f"{x.name}.size >= {route.smallest}" for x in arrays]
        routed = instruction._replace(function=route.attempt)
        attempt = spelled(routed, [x.name or "" for x in arguments], self._name_of)
        return [
            f"{result.name} = {attempt} if {' or '.join(sizes) or True} else None",
            f"if {result.name} is None: {plain}",
            f"elif {result.name} is {self._name_of(DONE)}: {result.name} = None",
        ]

    def _route_of(
        self, instruction: Instruction, operands: Sequence[Value]
    ) -> tuple[Any, Sequence[Value]]:
        if instruction.function is not operator.call:
            return routing.for_operator(instruction.function), operands
        callee, *given = operands
        if callee.is_early:
            route = routing.for_function(callee.example)
            if route:
                self._prologue.fixed(callee)
            return route, given
        if not (callee.instruction and callee.instruction.function is getattr):
            return None, ()
        owner, name = callee.operands
        return routing.for_method(owner.kind, name.example), [owner, *given]


def _is_temporary(value: Value) -> bool:
    return value.is_computed or (not value.is_early and any(map(_is_temporary, value.operands)))
