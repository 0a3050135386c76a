"""A loop as its twin runs it: in chunks of Python until compiling pays, and then natively.

Costs are estimates from counts, as in `pacing`, in nanoseconds.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator
from typing import Any

from fastops._core.imports import import_module
from fastops._fusion.loops import syntax
from fastops._fusion.loops.sequences import LARGEST, is_sequence
from fastops._fusion.pacing import ledger
from fastops._fusion.rewriting.scopes import Scope
from fastops._fusion.writing import Home
from fastops._jit import cache, fingerprints

COMPILE_AFTER = 25e6
LOAD_AFTER = 2e6  # if the disk cache has the code; tracing it takes about that long
ENTRY_COST = 25_000
_CHUNK_COST, _LONGEST_REST = 1e6, 1e8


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
        self.rest = self._backoff = 0  # trips to be left to Python
        self._has_looked = False

    def start(self, items: Any = None) -> Any:
        """The chunks of the items. A `while` loop has none, and gets endless ones."""
        items = _TRIPS if type(self.loop) is ast.While else items
        if not is_sequence(items):
            self.note("it runs over what is no range or plain array")
            self.rest = 1
        elif (count := len(items)) <= self.rest:
            self.rest -= count
        elif count * self.cost > ENTRY_COST or not self.is_innermost or self.is_in_a_candidate():
            return Run(self, items)
        return (items,)

    def resume(self, variables: dict[str, Any]) -> Run:
        """In the middle of a trip, which an outer loop's code has handed back."""
        run = Run(self, _TRIPS)
        run.stop_within(variables)
        return run

    def is_in_a_candidate(self) -> bool:
        return self.outer is not None and (not self.outer.rest or self.outer.is_in_a_candidate())

    def is_worth_compiling(self) -> bool:
        """An outer loop has the first turn, if it comes round soon enough."""
        return self.nest.spent >= COMPILE_AFTER * (2 if self.is_in_a_candidate() else 1)

    def is_due(self) -> bool:
        if self.rest:
            return False
        if (self.compiled and self.compiled.has_code) or self.is_worth_compiling():
            return True
        if self._has_looked or not (self.nest.spent >= LOAD_AFTER or self.nest.home.report):
            return False
        self._has_looked = True
        return bool(self.nest.home.report) or cache.load(self.key(), cache.INDEX) is not None

    def key(self) -> str:
        """Of an entry in the cache's index, which says that some process has compiled this loop."""
        return fingerprints.digest(ast.dump(self.loop))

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
    """One execution of a loop. It gives chunks of items, or None where the twin is to `enter`."""

    def __init__(self, site: Site, items: Any) -> None:
        self._site, self._items = site, items
        self._unfinished: list[Any] = []  # the item of a trip that was handed back
        self._error: BaseException | None = None
        self.at = 0  # the number of the statement with which that trip goes on

    def __iter__(self) -> Iterator[Any]:
        site, nest, owed = self._site, self._site.nest, 0.0
        size = 16 if site.is_innermost else 1
        try:
            if self._unfinished:
                yield [self._unfinished.pop()]
            while len(self._items):
                if site.is_due():
                    yield None
                    if self._error:
                        raise self._error
                    if self._unfinished:
                        yield [self._unfinished.pop()]
                        continue
                count = min(site.rest or size, len(self._items))
                chunk, self._items = self._items[:count], self._items[count:]
                was_resting, site.rest = site.rest > 0, max(site.rest - count, 0)
                balance, spent = ledger.balance, nest.spent
                if not was_resting:
                    nest.spent += site.cost
                    owed += site.cost
                yield chunk
                if not was_resting:
                    owed += (count - 1) * site.cost
                    # Where the regions gain much, the slices are too long for native loops.
                    gained = max(ledger.balance - balance - (nest.spent - spent), 0)
                    nest.spent = max(nest.spent + (count - 1) * site.cost - gained / 4, 0)
                    size *= 2 if site.is_innermost and size * site.cost < _CHUNK_COST else 1
        finally:
            ledger.balance += owed  # or the code around would be paced, and hide how long we run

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
