"""The table of NumPy's functions that have a route to our kernels.

A route's handler has NumPy's own signature, or the part of it that we serve, and takes plain
arrays. It gives what NumPy would, to rounding, with the same dtype, layout and warnings. For any
other call it returns None or raises, having written nothing, and NumPy then makes the call.
"""

import dataclasses
import functools
import pkgutil
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy import ndarray

from fastops._core.imports import import_module

SMALLEST = 2048  # elements, below which no route repays the way to it
DONE = object()  # a handler's result where NumPy's is None
_Handler = TypeVar("_Handler", bound=Callable[..., Any])


@dataclasses.dataclass(frozen=True)
class FunctionRoute:
    name: str  # as the docs spell it
    handler: Callable[..., Any]
    smallest: int  # elements of the largest argument, or of a list of arrays together
    is_quick_bare: bool  # whether NumPy does a bare call of under `BARE_SMALLEST` as quickly
    when: str  # for the docs: which calls it takes, if not all
    # From an `_ops.samples.Data` of float64 to calls that it takes, for tests and benchmarks.
    samples: Callable[[Any], Iterable[Any]]


_routes: dict[Any, FunctionRoute] = {}
# For native code, once they are loaded. A ufunc's method is there by its name.
smallest_sizes: dict[Any, int] = {}
# The same for *bare* calls, which have one array, or two of which one is a vector, and no more.
smallest_bare_sizes: dict[Any, int] = {}
BARE_SMALLEST = 1 << 18


def route(
    *functions: Any,
    smallest: int,
    samples: Callable[[Any], Any],
    when: str = "",
    name: str = "",
    is_quick_bare: bool = False,
) -> Callable[[_Handler], _Handler]:
    """Register a handler for NumPy's functions, ndarray's methods, or those of ufuncs.

    A method's handler gets its array or its ufunc first. Indexing is `ndarray.__getitem__`.
    """

    def register(handler: _Handler) -> _Handler:
        for function in functions:
            spelled = name or _name_of(function)
            _routes[function] = FunctionRoute(
                spelled, handler, smallest, is_quick_bare, when, samples
            )
        return handler

    assert smallest >= SMALLEST
    return register


def _name_of(function: Any) -> str:
    module = getattr(function, "__module__", None) or ""
    prefix = next((f"{x}." for x in ("linalg", "fft") if x in module), "")
    return prefix + getattr(function, "__qualname__", function.__name__)


@functools.cache
def routes() -> dict[Any, FunctionRoute]:
    """Loaded by the first large call, so that start-up stays short."""
    package = import_module(__package__)
    for module in pkgutil.iter_modules(package.__path__, f"{__package__}."):
        import_module(module.name)
    names = {
        getattr(np.ufunc, name): name
        for name in ("reduce", "accumulate", "at", "outer", "reduceat")
    }
    bare = {key: max(x.smallest, BARE_SMALLEST * x.is_quick_bare) for key, x in _routes.items()}
    smallest_bare_sizes.update({names.get(key, key): size for key, size in bare.items()})
    smallest_sizes.update({names.get(key, key): x.smallest for key, x in _routes.items()})
    return _routes


def size_of(values: Iterable[Any]) -> int:
    largest = 0
    for value in values:
        if isinstance(value, ndarray):
            largest = max(largest, value.size)
        elif type(value) is list or type(value) is tuple:
            largest = max(largest, sum([x.size for x in value if isinstance(x, ndarray)]))
    return largest


def attempt(found: FunctionRoute, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    """The result, or None for a call that is NumPy's to make."""
    try:
        return found.handler(*arguments, **keywords)
    except (TypeError, ValueError, IndexError, OverflowError):
        return None  # for NumPy to raise its own, or to do what we lack
