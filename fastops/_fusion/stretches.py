"""A stretch: calls on arrays that run as one plan, found by their layouts in the call cache."""

import ast
import dataclasses
import logging
import math
import os
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._dispatch import call_cache
from fastops._fusion import any_size
from fastops._fusion.calls.scalars import PYTHON_DTYPES, Unsupported, Weak
from fastops._fusion.calls.table import Gives, Handler
from fastops._fusion.pacing import ledger
from fastops._fusion.writing import Home
from fastops._graph.nodes import Map, is_map, number_as_array, result_of, work_of
from fastops._graph.schedule import fuse_steps
from fastops._jit import cache
from fastops._plan import refs, steps
from fastops._plan.overlap import note_overlaps
from fastops._plan.plan import Plan, fills_its_buffer
from fastops._plan.refs import Buffer, Ref

# What the user's code may raise. Any other error is a signal handler's, or a fault of ours.
ERRORS = (
    TypeError,
    ValueError,
    LookupError,
    ArithmeticError,
    AttributeError,
    NameError,
    struct.error,
)

# Estimates, in nanoseconds.
ENTRY_COST = 1500  # of a variant with its plan
_MISS_COST = 2500  # more, where there is no plan
_PLAN_COST = 1e6
_GAIN_TO_COMPILE_AT_ONCE = 1e5  # of one run
_FORGONE_BEFORE_COMPILING = 3e6  # by the runs so far
_FORGONE_BEFORE_REPLANNING = 8 * _PLAN_COST  # so that shapes which then stop coming cost little
_LEFT_TO_LOOPS = 1 << 11  # elements; a loop that compiles would make such a kernel needless
_THREADED = 1 << 15  # elements
_CHEAP = (
    "absolute add bitwise_and bitwise_or equal greater greater_equal invert less less_equal "
    "multiply negative not_equal square subtract"
)
_NANOSECONDS_EACH = {**dict.fromkeys(_CHEAP.split(), 0.4), "copy": 0.3}
_MOST_COUNTED = 256  # shapes


@dataclasses.dataclass(frozen=True)
class Argument:
    """An array, or a number that is part of the plan's key. A NumPy scalar comes as Python's."""

    position: int
    kind: type | None = None


@dataclasses.dataclass(frozen=True)
class Word:
    """A number in the table that each run brings."""

    offset: int
    kind: type


@dataclasses.dataclass(frozen=True)
class Result:
    position: int  # of its call


class Call(NamedTuple):
    handler: Handler
    args: Sequence[Any]  # tuples, lists and slices, of constants and the classes above
    kwargs: dict[str, Any]
    place: ast.AST
    # What the code around the plan relies on: the dtype, the rank, and whether the array is new.
    outcome: tuple[DType, int, bool] | None = None


class Evaluation:
    """Calls made on `Ref`s, and the steps that they leave."""

    def __init__(self) -> None:
        self.arguments: list[Any] = []
        self.results: list[Any] = []
        self.steps: list[Any] = []
        self.numbers: list[Weak] = []
        self.table = Buffer()
        self.table.is_argument = True
        self._is_keyed = False

    def add_argument(self, value: Any) -> int:
        self.arguments.append(refs.argument(value) if type(value) is ndarray else value)
        return len(self.arguments) - 1

    def _resolved(self, tree: Any) -> Any:
        match tree:
            case Argument(position, None):
                return self.arguments[position]
            case Argument(position, kind):
                self._is_keyed = True
                return kind(self.arguments[position])  # type: ignore[misc]
            case Result(position):
                return self.results[position]
            case Word(offset, kind):
                ref = Ref(self.table, PYTHON_DTYPES.get(kind) or np.dtype(kind), (), (), offset)
                if kind not in PYTHON_DTYPES:
                    return ref
                self.numbers.append(Weak(kind, ref))
                return self.numbers[-1]
            case slice():
                return slice(*map(self._resolved, (tree.start, tree.stop, tree.step)))
        return type(tree)(map(self._resolved, tree)) if type(tree) in (tuple, list) else tree

    def make(self, call: Call) -> Call:
        """Returns it with its outcome."""
        self._is_keyed = False
        args, kwargs = (
            self._resolved(call.args),
            {k: self._resolved(x) for k, x in call.kwargs.items()},
        )
        given = list(steps.refs_in([args, list(kwargs.values())]))
        if not all(x.size for x in given):
            raise ValueError("an array is empty")
        with steps.recording(takes_every_call=True) as items:
            result = call.handler.function(*args, **kwargs)
        outcome = None
        if result is not None:
            is_new = all(result.buffer is not x.buffer for x in given)
            outcome = result.dtype, result.ndim, is_new
            if is_new and (call.handler.gives is Gives.VIEW or not fills_its_buffer(result)):
                raise Unsupported("it copies")
            if not result.size:
                raise ValueError("an array is empty")
        self.results.append(result)
        self.steps += map(_without_literals, items) if self._is_keyed else items
        return call._replace(outcome=outcome)

    def gain(self) -> float:
        """Over running each call by itself, apart from the calls' overheads."""
        plain, largest = 0.0, 0
        for step in self.steps:
            work, _, shape = work_of(step) or (None, None, result_of(step).shape)
            plain += math.prod(shape) * _NANOSECONDS_EACH.get(work.name if work else "", 1.0)
            largest = max(largest, math.prod(shape))
        return plain - largest * (0.3 if largest > _THREADED else 0.4)  # the one pass that is left


def _without_literals(step: Any) -> Any:
    """A number that came with the call is not built into a kernel, or each would compile one."""
    if not is_map(step):
        return step
    given = (x if type(x) is Ref else number_as_array(x) for x in step.arguments)
    return step._replace(arguments=tuple(given))


def _compiled(evaluation: Evaluation, outputs: Sequence[Ref]) -> tuple[Any, Any, Any]:
    """A line about each kernel, the steps, and their launches, none of which can fail."""
    try:
        if os.environ.get(cache.RECORDING):  # smaller arrays will need each op's own kernels
            list(steps.planned_actions(x for x in evaluation.steps if type(x.plan) is not Map))
        with steps.recording() as items:
            kernels = fuse_steps(evaluation.steps, {x.buffer for x in outputs}, evaluation.table)
        actions = list(steps.planned_actions(items))
    except ERRORS as error:
        logging.getLogger("fastops").info("fuse: a stretch does not compile", exc_info=True)
        raise Unsupported(f"it does not compile: {error}") from None
    if any(isinstance(x, steps.Host) or x.on_status for x in actions):
        raise Unsupported("a kernel needs Python")
    return kernels, items, actions


def _without_cache(miss: Callable[..., Any], written: int, *arguments: Any) -> Any:
    return miss(*arguments)


class Stretch:
    """`call(miss, written, *arguments)` gives the outputs, or None if it has done nothing."""

    __slots__ = (
        *(
            "_any_size",
            "_calls",
            "_forgone",
            "_gain_per_element",
            "_has_table",
            "_home",
            "_outputs",
        ),
        *("_overheads", "call", "gain", "miss", "written"),
    )

    def __init__(
        self, home: Home, calls: list[Call], outputs: list[int], traced: Evaluation, has_table: bool
    ) -> None:
        self._home, self._calls, self._outputs, self._has_table = home, calls, outputs, has_table
        stored = {result_of(x).buffer for x in traced.steps}
        arrays = {at: x for at, x in enumerate(traced.arguments) if type(x) is Ref}
        self.written = sum(1 << at for at, x in arrays.items() if x.buffer in stored)
        self._overheads: float = (
            sum(x.handler.overhead for x in calls) - ENTRY_COST - 60 * len(arrays)
        )
        if os.environ.get(cache.RECORDING):  # small arrays stand for large ones in `precompile`
            self._overheads = math.inf
        self._gain_per_element = traced.gain() / max((x.size for x in arrays.values()), default=1)
        self._any_size: Callable[..., Any] | None = None
        self._forgone: dict[Any, float] = {}
        # Until there is a plan, not even the call cache is compiled.
        self.call, self.miss, self.gain = _without_cache, self._on_miss, 0.0

    def _on_miss(self, *arguments: Any) -> Any:
        ledger.balance -= ENTRY_COST + _MISS_COST
        given = arguments[:-1] if self._has_table else arguments
        size = max([x.size for x in given if type(x) is ndarray], default=1)
        gain = self._overheads + self._gain_per_element * size
        if is_waiting := ledger.awaits_loop and size <= _LEFT_TO_LOOPS:
            ledger.small_calls += sum(x.handler.overhead for x in self._calls)
        if gain <= 0:
            return self._declined("its arrays are too small to gain")
        is_due = not is_waiting and self._is_due(
            gain, tuple([getattr(x, "shape", x) for x in given])
        )
        is_explained = self._home.report and not self.gain  # even before it is due
        if not (is_due or is_explained):
            return self._on_any_size(arguments, gain)
        if (key := call_cache.key_of(self.miss, self.written, *arguments)) is None:
            return self._declined("it has too many arrays")
        arrays = [x for x in arguments if type(x) is ndarray]
        try:
            plan = self._plan(arguments, 0 if is_due else _FORGONE_BEFORE_COMPILING / gain)
        except (Unsupported, *ERRORS) as error:
            self._declined(str(error))
            plan = Plan("fuse", list(map(refs.argument, arrays)), [], None, {})
        call_cache.keep(key, plan, self.miss)
        self.call = call_cache.call
        return plan.run(*arrays)

    def _on_any_size(self, arguments: Sequence[Any], gain: float) -> Any:
        if not self._any_size or gain < 2 * _MISS_COST:
            return None
        ledger.balance += gain
        return self._any_size(*arguments)

    def _is_due(self, gain: float, shapes: Any) -> bool:
        """Whether runs on these shapes have lost enough, to repay a plan and perhaps a compile."""
        if gain >= (_PLAN_COST if self.gain else _GAIN_TO_COMPILE_AT_ONCE):
            return True
        forgone = self._forgone.pop(shapes, 0.0) + gain * ledger.weight
        if forgone >= (_FORGONE_BEFORE_REPLANNING if self.gain else _FORGONE_BEFORE_COMPILING):
            return True
        if len(self._forgone) >= _MOST_COUNTED:
            self._forgone.clear()
        self._forgone[shapes] = forgone
        return False

    def _plan(self, arguments: Sequence[Any], runs_before: float) -> Plan:
        evaluation = Evaluation()
        for argument in arguments:
            evaluation.add_argument(argument)
        if self._has_table:
            evaluation.arguments[-1].buffer = evaluation.table
        given = [x for x in evaluation.arguments if type(x) is Ref]
        written = {x.buffer for at, x in enumerate(evaluation.arguments) if self.written >> at & 1}
        note_overlaps(given, [x for x in arguments if type(x) is ndarray], written)
        if any(evaluation.make(call).outcome != call.outcome for call in self._calls):
            raise Unsupported("these layouts change what a call gives")
        if (gain := self._overheads + evaluation.gain()) <= 0:
            raise Unsupported("its arrays are too small to gain")
        outputs = tuple(evaluation.results[at] for at in self._outputs)
        kernels, fused, actions = _compiled(evaluation, outputs)
        if all(x.handler.is_pointwise for x in self._calls):
            self._any_size = any_size.launcher_for(fused, evaluation.arguments)
        if self._home.report and not self.gain:
            self._tell(f"fused, after about {runs_before:,.0f} runs" if runs_before else "fused")
            for kernel in kernels:
                self._home.report.note(self._home.code, self._calls[-1].place, f"  {kernel}")
        self.gain = min(gain, _PLAN_COST)
        return Plan("fuse", given, actions, outputs, {})

    def _declined(self, reason: str) -> None:
        self._tell(f"Python: {reason}")

    def _tell(self, text: str) -> None:
        for call in self._calls if self._home.report else ():
            self._home.report.note(self._home.code, call.place, text)


def table_format(kind: type) -> str:
    """How `struct` packs a number of this type into whole words. A complex one comes in parts."""
    dtype = PYTHON_DTYPES.get(kind) or np.dtype(kind)
    if dtype in dt.COMPLEX:
        return 2 * dt.real_dtype(dtype).char
    letter = {"l": "q", "L": "Q"}.get(dtype.char, dtype.char) if dtype.itemsize == 8 else dtype.char
    return f"{letter}{8 - dtype.itemsize}x"
