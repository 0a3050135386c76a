"""NumPy's calls between kernels take the routes that they would on `Array`."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from fastops._fusion.calls.pointwise import UFUNCS
from fastops._fusion.pacing import ledger
from fastops._interop import array
from fastops._interop.routes import table
from fastops._interop.ufunc_routes import route_of

_PLAIN = frozenset({bool, int, float, complex, str, slice, type, type(None), type(...), ndarray})
_UFUNC_INPUTS = {"reduce": 1, "accumulate": 1, "at": 3}
_GAIN = 1.0  # nanoseconds for each element, roughly


class Route(NamedTuple):
    """`attempt` takes the call's arguments, and returns None if the call is NumPy's to make."""

    attempt: Callable[..., Any]
    smallest: int  # elements of the largest array


def for_function(function: Any) -> Route | None:
    if type(function) is not np.ufunc:
        return _listed(function) if type(function) is type(np.sum) else None
    if function.signature:
        return _listed(function)
    if not (found := route_of(function)):
        return None

    def attempt(*args: Any, **kwargs: Any) -> Any:
        return _ufunc(function, "__call__", function.nin, args, kwargs)

    return Route(attempt, found.smallest)


def for_method(kind: type | None, name: str) -> Route | None:
    """Its `attempt` takes the array or the ufunc first."""
    if kind is np.ufunc and name in _UFUNC_INPUTS:

        def attempt(ufunc: np.ufunc, /, *args: Any, **kwargs: Any) -> Any:
            return _ufunc(ufunc, name, _UFUNC_INPUTS[name], args, kwargs)

        return Route(attempt, table.SMALLEST)
    return _listed(array.METHODS[name]) if kind is ndarray and name in array.METHODS else None


def for_operator(function: Any) -> Route | None:
    if function in (operator.getitem, operator.setitem):
        return _listed(getattr(ndarray, f"__{function.__name__}__"))
    if function is operator.matmul:
        return _listed(np.matmul)
    has_ufunc = function in UFUNCS and function is not operator.pow  # which has shortcuts
    return for_function(UFUNCS[function]) if has_ufunc else None


def _listed(function: Any) -> Route | None:
    """The table is loaded by the first large call."""
    if table.smallest_sizes and function not in table.smallest_sizes:
        return None

    def attempt(*args: Any, **kwargs: Any) -> Any:
        given = (*args, *kwargs.values())
        if (size := table.size_of(given)) < table.SMALLEST:
            return None
        found = table.routes().get(function)
        if not found or size < found.smallest or not _is_plain(given):
            return None
        return _counted(table.attempt(found, args, kwargs), size)

    return Route(attempt, table.smallest_sizes.get(function, table.SMALLEST))


def _ufunc(ufunc: np.ufunc, method: str, inputs: int, args: Any, kwargs: Any) -> Any:
    """NumPy hands an override its arguments in one form, which other spellings do not have."""
    if len(args) != inputs or "out" in kwargs or not _is_plain((*args, *kwargs.values())):
        return None
    return _counted(array.try_ufunc(ufunc, method, list(args), kwargs), table.size_of(args))


def _is_plain(value: Any) -> bool:
    """False for anything that could override the call."""
    if type(value) in (tuple, list):
        return all(map(_is_plain, value))
    return type(value) in _PLAIN or isinstance(value, np.generic | np.dtype)


def _counted(result: Any, size: int) -> Any:
    if result is not None:
        ledger.balance += size * _GAIN
    return result
