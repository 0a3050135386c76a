"""Tracing's side of `reads`: from an object outside the loop to a value in it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastops._fusion.errors import Unsupported
from fastops._fusion.loops import reads
from fastops._fusion.loops.machine import current
from fastops._fusion.loops.reads import Frame, Read
from fastops._fusion.loops.sequences import Zipped
from fastops._fusion.loops.values import NUMBERS, ArrayKind, Constant, Outside, Value, Zip

FRAME = Outside(0)
_MOST_READS = 1000  # tuples that share their items can have any number


class Inputs:
    """`objects` has what each read gave on the entry that is being traced."""

    def __init__(self, frame: Frame) -> None:
        self.objects: list[Any] = [frame]
        self.reads: dict[Read, Any] = {}  # with their descriptions
        self._numbers: dict[Read, int] = {}

    def object_of(self, value: Value) -> Any:
        if type(value) not in (Outside, Constant):
            raise Unsupported("it calls what is no function")
        return self.objects[value.read] if type(value) is Outside else value.value

    def read(self, parent: Outside, how: Callable[[Any, Any], Any], key: Any) -> Value:
        if (read := Read(parent.read, how, key)) not in self.reads:
            if len(self.reads) >= _MOST_READS:
                raise RecursionError
            self.objects.append(read.value(self.objects))
            self.reads[read] = reads.description(self.objects[-1])
            self._numbers[read] = len(self.objects) - 1
        kind, own = self.reads[read], Outside(self._numbers[read])
        found = self.objects[own.read]
        if found is reads.MISSING:
            raise Unsupported(f"{key} has no value")
        if count := word_count(kind):
            return current().load(kind, current().layout.place(own, count))
        if type(kind) is int:
            return tuple(self.read(own, reads.item, at) for at in range(kind))
        if kind is Zipped:
            parts = self.read(own, getattr, "parts")
            return Zip(parts) if type(parts) is tuple else own
        return Constant(None) if found is None else own


def word_count(kind: Any) -> int:
    """For a `description`: 0 unless native code takes the value itself."""
    if type(kind) is ArrayKind:
        return 2 + 2 * kind.ndim
    if kind is range:
        return 4
    return 1 + (NUMBERS[kind].kind == "c") if type(kind) is type and kind in NUMBERS else 0


def is_dtype(found: Any) -> bool:
    return isinstance(found, np.dtype) or (type(found) is type and found in NUMBERS)
