"""The twin of a loop that may compile. It can go on from any statement that is handed back.

Statements have numbers in the order of the source. While `at` is not 0, it is the number to go on
from, and the twin passes over all before it.
"""

import ast
from collections.abc import Sequence
from typing import Any

from fastops._fusion.loops import syntax
from fastops._fusion.loops.sites import Nest, Site
from fastops._fusion.rewriting.liveness import names_in_target
from fastops._fusion.rewriting.templates import Templates

_SHARED = {"at": ".at", "changed": ".changed"}
_CHUNKS = """for chunk in run:
    if chunk is None:
        changed = run.enter()
        assignments
        at = run.at
        continue
    if run.is_plain:
        for target in chunk:
            plain
        else:
            continue
    else:
        for target in chunk:
            twin
        else:
            continue
    break"""
_END = "run = chunk = changed = None"  # an iterator may have something to close


class Resuming:
    def __init__(self, templates: Templates, nest: Nest) -> None:
        self._templates, self._nest = templates, nest
        self._sites: list[Site] = []  # of the loops that are being rewritten

    def _filled(self, template: str, place: ast.AST, **parts: Any) -> Any:
        return self._templates.filled(template, place, **_SHARED, **parts)

    def whole(self, top: syntax.Loop, twins: list[ast.stmt]) -> ast.stmt:
        """A `return` or an error drops the iterators too, the innermost first."""
        loops = [x for x in reversed(self._nest.numbers) if isinstance(x, syntax.Loop)]
        ends = [self._filled(_END, top, **self._names(x)) for x in loops]
        return self._filled("try: at = 0; twins\nfinally: ends", top, twins=twins, ends=ends)

    def _names(self, loop: ast.stmt) -> dict[str, str]:
        return {x: f".{x}{self._nest.numbers[loop]}" for x in ("run", "chunk")}

    def open_loop(self, loop: syntax.Loop) -> None:
        self._sites.append(Site(self._nest, loop, self._sites[-1] if self._sites else None))

    def guarded(self, run: Sequence[Any], twins: list[Any]) -> list[ast.stmt]:
        """For a run of simple statements, or for a single `if` or loop."""
        first, numbers = run[0], self._nest.numbers
        if not isinstance(first, syntax.Loop | ast.If):
            steps = [self._filled(f"if at <= {numbers[x]}: at = 0; step", x, step=[x]) for x in run]
            return [self._filled("if at: steps\nelse: twins", first, steps=steps, twins=twins)]
        if isinstance(first, ast.If):
            test = f"at <= {self._nest.last_of(first.body)} if at else test"
            twins[0].test = self._filled(test, first.test, test=twins[0].test).value
        entry = (
            f"if at <= {self._nest.last_of([first])}:\n if at == {numbers[first]}: at = 0\n twins"
        )
        return [self._filled(entry, first, twins=twins)]

    def in_chunks(self, loop: syntax.Loop, twin: Any) -> list[ast.stmt]:
        site, names = self._sites.pop(), self._names(loop)
        if isinstance(loop, ast.For):
            parts = {
                "items": twin.iter,
                "target": loop.target,
                "plain": loop.body,
                "twin": twin.body,
            }
        else:
            parts = {"items": ast.Constant(None), "target": ".trip"}
            for name, each in ("plain", loop), ("twin", twin):
                leaving = self._filled("if not (at or test): break", loop.test, test=each.test)
                parts[name] = [leaving, *each.body]
        # Resuming needs the loops' own variables. To keep others would keep their arrays alive.
        inner = (x for x in syntax.statements_in([loop]) if isinstance(x, ast.For))
        needed = {name for x in inner for name in names_in_target(x.target)}
        ways = {x: "get" if x in needed else "pop" for x in syntax.assigned_in(loop)}
        parts["assignments"] = [
            self._filled(f"if {name!r} in changed: own = changed.{way}({name!r})", loop, own=name)
            for name, way in ways.items()
        ] or [ast.Pass()]
        own = self._templates.added(site)
        start = f"run = {own}.resume(changed) if at else {own}.start(items)"
        return [self._filled(x, loop, **parts, **names) for x in (start, _CHUNKS, _END)]
