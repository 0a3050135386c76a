"""The table of public functions. Exports, stubs, docs, tests and benchmarks all come from it."""

import dataclasses
import functools
import os
import pkgutil
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from fastops._core.imports import import_module
from fastops._core.index import INDEX


@dataclasses.dataclass(frozen=True)
class Entry:
    name: str  # as users spell it after `fastops.`: "exp", "special.expit", "exp_"
    function: Callable[..., Any]
    alias_of: str | None = None
    in_place_of: str | None = None
    max_ulp: float | None = None  # the promised error of real float results, if they are inexact


class _Table(Mapping[str, Entry]):
    """Imports an op's module when it is first looked up, so that start-up stays short."""

    def __init__(self) -> None:
        self.loaded: dict[str, Entry] = {}
        self._modules = {name: module for module, names in INDEX.items() for name in names.split()}

    def _load(self, module: str) -> None:
        import_module(f"fastops._ops.{module}")

    def __getitem__(self, name: str) -> Entry:
        if name not in self.loaded:
            self._load(self._modules[name])
        return self.loaded[name]

    def __iter__(self) -> Iterator[str]:
        """Loads every module, even one that the index has yet to list."""
        for module in pkgutil.iter_modules([os.path.join(os.path.dirname(__file__), "_ops")]):
            self._load(module.name)
        return iter(sorted(self.loaded))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def names_in(self, prefix: str) -> list[str]:
        split = (name.rpartition(".") for name in self._modules)
        return [name for module, _, name in split if module == prefix]


OPS = _Table()


def register(entry: Entry) -> None:
    # A module whose import was interrupted runs again.
    OPS.loaded[entry.name] = entry


def export(scope: dict[str, Any], lazy: Mapping[str, Callable[[], Any]] | None = None) -> None:
    """Give `fastops` or a submodule its ops, and any other `lazy` values, on first access."""
    module, values = scope["__name__"], dict(lazy or {})
    prefix = module.partition(".")[2]
    for name in OPS.names_in(prefix):
        values[name] = functools.partial(_function, f"{prefix}.{name}".lstrip("."))

    def get(name: str) -> Any:
        if name not in values:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return scope.setdefault(name, values[name]())

    scope["__all__"] = sorted({*values, *(name for name in scope if not name.startswith("_"))})
    scope["__getattr__"], scope["__dir__"] = get, lambda: sorted({*scope, *values})


def _function(name: str) -> Callable[..., Any]:
    return OPS[name].function
