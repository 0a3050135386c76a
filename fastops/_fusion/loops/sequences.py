"""What a compiled loop can run over. Unlike an iterator, each can be sliced where it stopped."""

from collections.abc import Iterator, Sequence
from typing import Any

from numpy import ndarray

LARGEST = 2**62  # of a range's bounds, so that their differences fit a word


class Zipped:
    def __init__(self, parts: Sequence[Any]) -> None:
        self.parts = tuple(parts)

    def __len__(self) -> int:
        return min(map(len, self.parts))

    def __getitem__(self, part: slice) -> "Zipped":
        return Zipped([x[part] for x in self.parts])

    def __iter__(self) -> Iterator[Any]:
        return zip(*self.parts, strict=False)


def is_sequence(value: Any) -> bool:
    if type(value) is range:
        return -LARGEST < value.start < LARGEST > abs(value.stop) and abs(value.step) < LARGEST
    return type(value) is Zipped or (type(value) is ndarray and value.ndim > 0)


def sequence(callee: Any, *given: Any) -> Any:
    """`callee(*given)`, where only a `for` loop sees the result."""
    if callee is zip and given and all(map(is_sequence, given)):
        return Zipped(given)
    if given and is_sequence(items := given[0]):
        if callee is enumerate and tuple(map(type, given[1:])) in ((), (int,)):
            first = sum(given[1:])
            return Zipped([range(first, first + len(items)), items])
        if callee is reversed and len(given) == 1:
            return items[::-1]
    return callee(*(iter(x) if type(x) is Zipped else x for x in given))
