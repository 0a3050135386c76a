"""Finding or making the variant of a loop that holds for an entry, and judging how it went."""

import functools
from types import FrameType
from typing import Any

from fastops._fusion.errstate import quiet
from fastops._fusion.loops import sites
from fastops._fusion.loops.entering import Outcome, Variant
from fastops._fusion.loops.inputs import Inputs
from fastops._fusion.loops.machine import MOST_ELEMENTS
from fastops._fusion.loops.reads import Frame
from fastops._fusion.loops.statements import Tracing

_MOST_VARIANTS = 8
_USUAL_BLOCKS = 400  # they take about half a second to compile
_HANDING_BACK_COST = 50_000  # nanoseconds, with the rest of a trip in Python


class Variants:
    def __init__(self, site: sites.Site) -> None:
        self._site, self._variants, self.has_code = site, list[Variant](), False

    def run(self, python_frame: FrameType, items: Any) -> Outcome | None:
        site, frame = self._site, functools.partial(_frame_of, python_frame, items)
        variant, objects = self._found(frame())
        if variant and variant.traced and not variant.function and site.is_worth_compiling():
            self._compile(variant)
        if not (variant and objects and variant.function and quiet.holds()):
            site.nest.spent += sites.ENTRY_COST
            if self.has_code or site.is_worth_compiling() or (variant and variant.refusal):
                site.judge(-sites.ENTRY_COST, is_hopeless=bool(variant and variant.refusal))
            return None
        outcome = variant.run(objects, frame)
        spent, number = outcome.header.spent, outcome.header.stopped_at
        site.nest.spent += sites.ENTRY_COST
        is_large = outcome.header.is_large
        site.judge(spent - sites.ENTRY_COST - (_HANDING_BACK_COST if number else 0))
        if number and site.nest.home.report:
            why = (
                f"over {MOST_ELEMENTS:,} elements"
                if is_large
                else "values that only Python handles"
            )
            self._tell(list(site.nest.numbers)[number - 1], f"handed back to Python, for {why}")
        return outcome

    def _found(self, frame: Frame) -> tuple[Variant | None, list[Any] | None]:
        site = self._site
        for variant in self._variants:
            if objects := variant.objects_for(frame):
                return variant, objects
        is_early = self._variants and not site.is_worth_compiling()
        if is_early or len(self._variants) >= _MOST_VARIANTS:
            return None, None
        tracing = Tracing(site.loop, site.nest.scope, site.nest.numbers, Inputs(frame))
        variant = Variant(tracing)
        site.bulk = max(tracing.blocks / _USUAL_BLOCKS, 1) ** 2
        self._variants.append(variant)
        if report := site.nest.home.report:
            hope = "a native loop, once it has run long enough on short slices"
            report.loop(
                site.nest.home.code,
                site.loop,
                f"Python: {variant.refusal}" if variant.refusal else hope,
            )
            for statement, reason in () if variant.refusal else variant.traps.items():
                self._tell(statement, f"handed back to Python: {reason}")
        return variant, variant.objects_for(frame)

    def _compile(self, variant: Variant) -> None:
        site = self._site
        variant.compile()
        self.has_code, site.nest.spent = True, 0.0
        if report := site.nest.home.report:
            report.loop(site.nest.home.code, site.loop, "a native loop", is_running=True)

    def _tell(self, statement: Any, text: str) -> None:
        self._site.nest.home.report.note(self._site.nest.home.code, statement, text)


def _frame_of(frame: FrameType, items: Any) -> Frame:
    variables = dict(snapshot := frame.f_locals)
    if type(snapshot) is dict:  # before Python 3.13 it is a copy, which would keep arrays alive
        snapshot.clear()
    return Frame(variables, frame.f_globals, frame.f_builtins, items)
