"""The table of public functions. Exports, stubs, docs, tests and benchmarks all come from it."""

import dataclasses
import enum
import functools
import pkgutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from fastops._core.advice import ADVICE
from fastops._core.imports import import_module
from fastops._core.index import INDEX

_PACKAGE = "fastops._ops"
DIM_ARGUMENTS = "dim", "normalized_shape"


class OpKind(enum.Enum):
    POINTWISE = "each element comes from the matching elements of operands that broadcast"
    REDUCTION = "it combines the elements along `dim`, and drops those axes"
    ROW = "each element depends on its own row alone, and the shape stays"
    SCAN = "each element comes from those up to it along `dim`, and the shape stays"
    RANKING = "it takes the elements along `dim` in the order of their values"
    VIEW = "the result may share the first argument's memory"
    DATA_DEPENDENT = "the result's shape can depend on the values in an array"
    OTHER = "none of those"


@dataclasses.dataclass(frozen=True)
class Op:
    """All that is known of an op. The decorators in `_ops/define.py` make one for each name."""

    name: str  # as users spell it after `fastops.`: "exp", "special.expit", "exp_"
    function: Callable[..., Any]
    kind: OpKind = OpKind.OTHER
    # Besides `out`. A call that writes or draws random numbers is never shared, dropped,
    # reordered, run again or folded into a constant.
    writes: tuple[str, ...] = ()
    is_random: bool = False
    aten: tuple[str, ...] = ()  # the ATen overloads that it stands for
    # From a `samples.Data` to valid calls, the most typical first. Values lie in `domain`.
    samples: Callable[[Any], Iterable[Any]] | None = None
    domain: tuple[float, float] = (-4, 4)
    max_ulp: float | None = None  # the promised error of real float results, if they are inexact
    # From a call's arguments by name and its rank, to the axes that a block of it must hold whole.
    # An op that has this can run on one block of a larger array at a time.
    whole_axes: Callable[[dict[str, Any], int], Iterable[int]] | None = None
    # Whether a Python float argument reaches a kernel unread, so that one kernel serves any value.
    passes_floats: bool = False
    may_return_input: bool = False  # though it is no view: when it has nothing to do
    sees_whole_buffer: bool = False  # a view that can reach past its input's own elements
    summary: str | None = None  # how blocks of a reduction merge: a key of `merging.MERGES`
    alias_of: str | None = None
    in_place_of: str | None = None

    @property
    def is_pure(self) -> bool:
        return not (self.writes or self.is_random)

    @property
    def takes_dim_names(self) -> bool:
        """Whether one of `DIM_ARGUMENTS` may name the dims of an xarray object."""
        return self.kind in (OpKind.REDUCTION, OpKind.ROW, OpKind.SCAN, OpKind.RANKING)


class _Table(Mapping[str, Op]):
    """Imports an op's module when it is first looked up, so that start-up stays short."""

    def __init__(self) -> None:
        self.loaded: dict[str, Op] = {}
        self._modules = {name: module for module, names in INDEX.items() for name in names.split()}

    def __getitem__(self, name: str) -> Op:
        if name not in self.loaded:
            import_module(f"{_PACKAGE}.{self._modules[name]}")
        return self.loaded[name]

    def __iter__(self) -> Iterator[str]:
        """Loads every module, even one that the index has yet to list."""
        for module in pkgutil.walk_packages(import_module(_PACKAGE).__path__, f"{_PACKAGE}."):
            import_module(module.name)
        return iter(sorted(self.loaded))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def names_in(self, prefix: str) -> list[str]:
        split = (name.rpartition(".") for name in self._modules)
        return [name for module, _, name in split if module == prefix]


OPS = _Table()


def register(entry: Op) -> None:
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
            advice = f"; {ADVICE[name]}" if name in ADVICE and not prefix else ""
            raise AttributeError(f"module {module!r} has no attribute {name!r}{advice}")
        return scope.setdefault(name, values[name]())

    scope["__all__"] = sorted({*values, *(name for name in scope if not name.startswith("_"))})
    scope["__getattr__"], scope["__dir__"] = get, lambda: sorted({*scope, *values})


def _function(name: str) -> Callable[..., Any]:
    return OPS[name].function
