"""A loop as its twin runs it: in chunks of Python until compiling pays, and then natively.

Costs are estimates from counts, as in `pacing`, in nanoseconds.
"""

from __future__ import annotations

import ast
import itertools
import sys
from collections.abc import Iterator
from typing import Any

from fastops._core.imports import import_module
from fastops._fusion.loops import syntax
from fastops._fusion.loops.sequences import LARGEST, is_sequence
from fastops._fusion.pacing import Pace, ledger
from fastops._fusion.rewriting.scopes import Scope
from fastops._fusion.writing import Home

COMPILE_AFTER = 20e6  # less would not even repay finding the code in the disk cache
ENTRY_COST = 25_000
_TRY_COST, _CHEAP_TRIP = 1000, 10_000
_GAIN_OF_LONG_SLICES = 6  # times Python's own work; regions serve those better
_WORTH_WATCHING, _LONGEST_REST = 1e5, 1e9


class Nest:
    """An outermost loop that might compile. All the loops in it count their costs together."""

    def __init__(self, home: Home, scope: Scope, top: syntax.Loop) -> None:
        self.home, self.scope, self.spent = home, scope, 0.0
        self.numbers = {x: at for at, x in enumerate(syntax.statements_in([top]), 1)}

    def last_of(self, body: list[ast.stmt]) -> int:
        return max(self.numbers[x] for x in syntax.statements_in(body))


class Site:
    def __init__(self, nest: Nest, loop: syntax.Loop, outer: Site | None) -> None:
        self.nest, self.loop, self.outer = nest, loop, outer
        self.cost, self.is_innermost = syntax.trip_cost(loop), syntax.is_innermost(loop)
        self.compiled: Any = None  # a `compiling.Variants`
        self.bulk = 1.0  # how many times longer than most it must run first, as its code is long
        self.rest = self._backoff = 0  # trips to be left to Python
        self.pace, self.skips = Pace(), 0  # after the last try of its regions

    def start(self, items: Any) -> Run:
        """A `while` loop has no items, and gets endless ones."""
        return Run(self, _TRIPS if type(self.loop) is ast.While else items)

    def resume(self, variables: dict[str, Any]) -> Run:
        """In the middle of a trip, which an outer loop's code has handed back."""
        run = Run(self, _TRIPS)
        run.stop_within(variables)
        return run

    def is_in_a_candidate(self) -> bool:
        return self.outer is not None and (not self.outer.rest or self.outer.is_in_a_candidate())

    def is_worth_compiling(self) -> bool:
        """An outer loop has the first turn, if it comes round soon enough."""
        return self.nest.spent >= COMPILE_AFTER * self.bulk * (2 if self.is_in_a_candidate() else 1)

    def is_due(self) -> bool:
        if self.rest:
            return False
        if self.compiled is None and self.nest.home.report:  # to say what would become of it
            return True
        return (self.compiled and self.compiled.has_code) or self.is_worth_compiling()

    def judge(self, gain: float, is_hopeless: bool = False) -> None:
        """After an entry. Those that do not pay are tried ever more seldom."""
        longest = int(_LONGEST_REST // self.cost)
        self._backoff = self._backoff // 2 if gain > 0 else min(4 * self._backoff + 1, longest)
        self.rest = longest if is_hopeless else 0 if gain > 0 else self._backoff
        ledger.balance += gain

    def note(self, reason: str) -> None:
        if report := self.nest.home.report:
            report.loop(self.nest.home.code, self.loop, f"Python: {reason}")


_TRIPS = range(LARGEST - 1)


class Run:
    """One execution of a loop. It gives chunks of items, or None where the twin is to `enter`.

    It also paces the loop's regions: one trip tries those, and the chunk after it `is_plain`.
    """

    def __init__(self, site: Site, items: Any) -> None:
        self._site, self._items, self._trips = site, items, 0
        self._unfinished: list[Any] = []  # the item of a trip that was handed back
        self._error: BaseException | None = None
        self.is_plain = False
        self.at = 0  # the number of the statement with which that trip goes on

    def __iter__(self) -> Iterator[Any]:
        site, items = self._site, self._items
        if not (self._unfinished or is_sequence(items)):
            site.note("it runs over what is no range or plain array")
            site.rest = 1
            return self._paced(itertools.chain(items, self._at_the_end()))
        is_short = site.is_innermost and len(items) * site.cost < ENTRY_COST
        is_short &= not site.nest.home.report
        return self._chunks(may_compile=not is_short or site.is_in_a_candidate())

    def _at_the_end(self) -> Iterator[Any]:
        self._items = None
        yield from ()

    def _paced(self, iterator: Iterator[Any]) -> Iterator[Any]:
        while self._items is not None:
            self._begin_try(LARGEST)
            yield itertools.islice(iterator, 1)
            if skips := self._end_try(self._site.cost):
                yield itertools.islice(iterator, skips)

    def _begin_try(self, trips_left: int) -> None:
        self._site.pace.begin()
        ledger.balance -= _TRY_COST
        ledger.weight = min(self._site.skips + 1, self._longest_skip(), trips_left)
        self.is_plain = False

    def _end_try(self, trip_cost: float) -> int:
        """Cheap trips are skipped in greater numbers, so that tries take the same share of time."""
        site = self._site
        site.skips = int(site.pace.next_skips() * max(_CHEAP_TRIP / trip_cost, 1))
        skips, self.is_plain, ledger.weight = min(site.skips, self._longest_skip()), True, 1
        self._trips += 1 + skips
        return skips

    def _longest_skip(self) -> int:
        """What did not pay in earlier runs may in this one, and not only on its first trip."""
        return (8 if self._site.is_innermost or self._site.rest else 1) * (self._trips + 1)

    def _chunks(self, may_compile: bool) -> Iterator[Any]:
        site, nest = self._site, self._site.nest
        balance, spent = ledger.balance, nest.spent
        while self._unfinished or len(self._items):
            self.is_plain = False
            if self._unfinished:
                yield [self._unfinished.pop()]
                continue
            if may_compile and site.is_due():
                yield None
                if self._error:
                    raise self._error
                if self._unfinished or not len(self._items):
                    continue
            self._begin_try(len(self._items))
            counts = ledger.awaits_loop = may_compile and not site.rest
            before, ledger.small_calls = (ledger.balance, nest.spent), 0.0
            nest.spent += site.cost * counts
            yield self._take(1)
            nest.spent += max(ledger.small_calls - site.cost, 0) * counts
            trip_cost, ledger.small_calls = max(nest.spent - before[1], site.cost), 0.0
            if ledger.balance - before[0] > _GAIN_OF_LONG_SLICES * trip_cost:
                nest.spent, counts = min(nest.spent, before[1]), False
            skips = min(self._end_try(trip_cost), len(self._items))
            if skips:
                yield self._take(skips)
            nest.spent += trip_cost * skips * counts
        if not site.outer and nest.spent - spent > _WORTH_WATCHING:
            ledger.balance = max(ledger.balance, balance + ENTRY_COST)  # or callers would skip it

    def _take(self, count: int) -> Any:
        chunk, self._items = self._items[:count], self._items[count:]
        self._site.rest = max(self._site.rest - count, 0)
        return chunk

    def enter(self) -> dict[str, Any]:
        """Run natively as far as possible. Returns the variables that the twin must assign."""
        site, frame = self._site, sys._getframe(1)
        site.compiled = site.compiled or import_module("fastops._fusion.loops.compiling").Variants(
            site
        )
        self.at = 0
        if not (outcome := site.compiled.run(frame, self._items)):
            return {}
        header, variables, self._error = outcome
        if not header.stopped_at:
            self._items = ()
        elif header.stopped_at != site.nest.numbers[site.loop]:
            self.at = header.stopped_at
            self.stop_within(variables)
        return variables

    def stop_within(self, variables: dict[str, Any]) -> None:
        loop, number = self._site.loop, self._site.nest.numbers[self._site.loop]
        if isinstance(loop, ast.While):
            self._unfinished = [None]
            return
        self._items = variables[syntax.items_of(number)][
            variables[syntax.position_of(number)] + 1 :
        ]
        self._unfinished = [_value_of(loop.target, variables)]


def _value_of(target: Any, variables: dict[str, Any]) -> Any:
    """An item that leaves the loop's variables as they are, which its body may have changed."""
    if isinstance(target, ast.Name):
        return variables[target.id]
    return [_value_of(x, variables) for x in target.elts]
