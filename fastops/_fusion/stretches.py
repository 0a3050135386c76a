"""A stretch: calls on arrays that run as one plan, found by their layouts in the call cache."""

import logging
import math
import os
from collections.abc import Callable, Sequence
from typing import Any

from numpy import ndarray

from fastops._dispatch import call_cache
from fastops._fusion import any_size
from fastops._fusion.errors import ERRORS, Unsupported
from fastops._fusion.evaluation import (
    Call,
    Evaluation,
)
from fastops._fusion.pacing import ledger
from fastops._fusion.writing import Home
from fastops._graph.nodes import Map, result_of
from fastops._graph.schedule import fuse_steps
from fastops._jit import cache
from fastops._plan import refs, steps
from fastops._plan.overlap import note_overlaps
from fastops._plan.plan import Plan
from fastops._plan.refs import Ref

# Estimates, in nanoseconds.
ENTRY_COST = 1500  # of a variant with its plan
_MISS_COST = 2500  # more, where there is no plan
_PLAN_COST = 1e6
_GAIN_TO_COMPILE_AT_ONCE = 1e5  # of one run
_FORGONE_BEFORE_COMPILING = 3e6  # by the runs so far
_FORGONE_BEFORE_REPLANNING = 8 * _PLAN_COST  # so that shapes which then stop coming cost little
_LEFT_TO_LOOPS = 1 << 11  # elements; a loop that compiles would make such a kernel needless
_MOST_COUNTED = 256  # shapes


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
        "_any_size _calls _forgone _gain_per_element _has_table _home _outputs _overheads "
        "call gain miss written"
    ).split()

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
