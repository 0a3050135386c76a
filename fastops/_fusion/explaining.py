"""What `explain` prints. Its call has twins of its own, which tell a report what they decide."""

import ast
import collections
import copy
import linecache
import textwrap
from collections.abc import Iterator
from types import CodeType
from typing import Any

import numpy as np

from fastops._core import trees
from fastops._plan.operands import container_library

_CONTROL = ast.For, ast.AsyncFor, ast.While, ast.If, ast.With, ast.Try, ast.Match


def copies_of(arguments: Any) -> Any:
    """With a copy of each array in tuples, lists and dicts. One that comes twice is copied once."""
    made: dict[int, Any] = {}

    def copied(value: Any) -> Any:
        is_array = isinstance(value, np.ndarray) or container_library(value)
        return made.setdefault(id(value), copy.deepcopy(value)) if is_array else value

    return trees.mapped(copied, arguments)


class Report:
    def __init__(self) -> None:
        self._spans: dict[CodeType, range] = {}
        self._notes: dict[tuple[CodeType, int], dict[str, None]] = collections.defaultdict(dict)

    def note(self, code: CodeType, place: Any, text: str) -> None:
        self._notes[code, place.lineno][text] = None

    def stopped(self, code: CodeType, place: Any, reason: str) -> None:
        """For the instruction that has ended a stretch."""
        shown = ast.unparse(place.func if isinstance(place, ast.Call) else place)
        self.note(code, place, f"Python for {textwrap.shorten(shown, 40)}: {reason}")

    def loop(self, code: CodeType, loop: Any, text: str, is_running: bool = False) -> None:
        """It replaces what was said of the loop. Once that is running, so it does for its lines."""
        for line in range(loop.lineno, (loop.end_lineno if is_running else loop.lineno) + 1):
            self._notes[code, line].clear()
        self.note(code, loop, text)

    def left(self, code: CodeType, reason: str) -> None:
        self._spans[code] = range(code.co_firstlineno, code.co_firstlineno + 1)
        self._notes[code, code.co_firstlineno][f"Python, all of it: {reason}"] = None

    def rewrote(self, code: CodeType, definition: Any, rewriter: Any) -> None:
        nodes = list(ast.walk(definition))
        last = max(getattr(x, "end_lineno", 0) or 0 for x in nodes)
        self._spans[code] = range(code.co_firstlineno, last + 1)
        for node in nodes:
            if isinstance(node, _CONTROL):
                self.note(code, node, f"Python: {rewriter.obstacles.get(node, 'control flow')}")
        for call in rewriter.leaf_calls:
            if (name := ast.unparse(call.func)) not in ("range", "zip", "enumerate"):
                self.note(code, call, f"Python for {name}: it is not known to be array code")

    def lines(self) -> Iterator[str]:
        if not self._spans:
            yield "Python, all of it: this is no function of your own"
        for code, span in self._spans.items():
            yield f"{code.co_qualname} ({code.co_filename})"
            for line in span:
                text = linecache.getline(code.co_filename, line).rstrip()
                indent = " " * (len(text) - len(text.lstrip()))
                yield f"{line:5}  {text}".rstrip()
                yield from (f"       {indent}| {note}" for note in self._notes[code, line])
