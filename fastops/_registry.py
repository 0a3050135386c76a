"""The table of public functions. Exports, stubs, docs, tests and benchmarks all come from it."""

import dataclasses
from collections.abc import Callable
from typing import Any


@dataclasses.dataclass(frozen=True)
class Entry:
    name: str  # as users spell it after `fastops.`: "exp", "special.expit", "exp_"
    function: Callable[..., Any]
    alias_of: str | None = None
    in_place_of: str | None = None
    max_ulp: float | None = None  # the promised error of real float results, if they are inexact


OPS: dict[str, Entry] = {}


def register(entry: Entry) -> None:
    if OPS.setdefault(entry.name, entry) is not entry:
        raise ValueError(f"{entry.name} is defined twice")


def namespace(prefix: str = "") -> dict[str, Callable[..., Any]]:
    """The functions of `fastops`, or of the submodule with this name."""
    split = ((name.rpartition("."), entry) for name, entry in OPS.items())
    return {name: entry.function for (module, _, name), entry in split if module == prefix}
