"""`Array`, the ndarray whose NumPy calls run on our kernels.

These methods can serve any call. The `entry` package puts native code in front of them.
"""

from __future__ import annotations  # or `help` spells out all of ArrayLike

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike, DTypeLike

from fastops._core.tensors import untensored
from fastops._interop import ufunc_calls
from fastops._interop.ellipsis_out import as_asked
from fastops._interop.routes import table
from fastops._jit import native
from fastops._plan.operands import ResultSubclass, container_library, refuse_mask
from fastops._runtime.heap_types import like_its_base

_as_ndarray = np.asarray  # a view, and quicker than `view`

# These take the arguments of NumPy's function of the same name.
LIKE_FUNCTIONS = (
    "all any argmax argmin argpartition argsort cumprod cumsum dot max mean min nonzero prod "
    "repeat round searchsorted std sum take var"
).split()
# Each method's key among the routes.
METHODS = {name: getattr(np, name) for name in LIKE_FUNCTIONS}
METHODS |= {name: getattr(ndarray, name) for name in "astype copy flatten partition sort".split()}
_USES_BEFORE_ENTRY = 1000
_small_uses, _has_entry = itertools.count(), False


@like_its_base
class Array(ResultSubclass):
    """An ndarray whose NumPy calls run on fastops' kernels, by NumPy's rules.

    Make one with `asarray`. Results of NumPy and fastops calls on it are `Array`s too.
    """

    __module__ = "fastops"

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        _note_use(self)
        plain = [_as_ndarray(x) if isinstance(x, Array) else x for x in inputs]
        named = {key: _unwrapped(x) for key, x in keywords.items()} if keywords else keywords
        result = try_ufunc(ufunc, method, plain, named)
        if result is None:
            result = (ufunc if method == "__call__" else getattr(ufunc, method))(*plain, **named)
        if isinstance(result, np.generic):
            return as_asked(Array, result, depth=2)
        return _rewrapped(result, (), keywords, (), named)

    def __array_function__(
        self, function: Callable[..., Any], types: Any, arguments: Any, keywords: Any
    ) -> Any:
        if not _ORDINARY.issuperset(types):
            return ndarray.__array_function__(self, function, types, arguments, keywords)
        return call(function, getattr(function, "_implementation", function), arguments, keywords)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """NumPy hands over the memory out of band only for its own type."""
        if protocol < 5 or type(self) is not Array:
            return ndarray.__reduce_ex__(self, protocol)
        return ndarray.view, (_as_ndarray(self), Array)


_ORDINARY = frozenset({Array, ndarray})


def try_ufunc(ufunc: np.ufunc, method: str, inputs: list[Any], keywords: dict[str, Any]) -> Any:
    if method == "__call__" and not ufunc.signature:
        return ufunc_calls.try_call(ufunc, inputs, keywords)
    if (size := table.size_of(inputs)) < table.SMALLEST:
        return None
    function, first = (ufunc, ()) if method == "__call__" else (getattr(np.ufunc, method), (ufunc,))
    found = table.routes().get(function)
    if found and size >= found.smallest:
        return table.attempt(found, (*first, *inputs), keywords)
    return None


def _unwrapped(value: Any) -> Any:
    if type(value) is Array:
        return _as_ndarray(value)
    if (type(value) is tuple or type(value) is list) and Array in map(type, value):
        return type(value)([_as_ndarray(x) if type(x) is Array else x for x in value])
    return _as_ndarray(value) if isinstance(value, Array) else value


def _rewrapped(
    result: Any, arguments: Sequence[Any], keywords: Any, plain: Sequence[Any], named: Any
) -> Any:
    """Each array as an `Array`, or as the caller's own object if it was one of the arguments."""
    if type(result) is ndarray:
        for given, passed in zip(
            (*arguments, *keywords.values()), (*plain, *named.values()), strict=True
        ):
            if passed is result:
                return given
            if type(passed) is tuple:  # a ufunc's `out`
                for each, passed_each in zip(given, passed, strict=True):
                    if passed_each is result:
                        return each
        return result.view(Array) if keywords.get("subok", True) else result
    if isinstance(result, tuple | list) and ndarray in map(type, result):
        items = [_rewrapped(x, arguments, keywords, plain, named) for x in result]
        return getattr(type(result), "_make", type(result))(items)
    return None if result is table.DONE else result


def call(routed: Any, numpys: Callable[..., Any], arguments: Sequence[Any], keywords: Any) -> Any:
    """The route of the function `routed`, or else NumPy's own code."""
    first = arguments[0] if arguments else None
    if isinstance(first, Array) and (type(first) is not Array or first.dtype.hasobject):
        return numpys(*arguments, **keywords)  # a subclass keeps its type, an object itself
    size = table.size_of((*arguments, *keywords.values()))
    found = table.routes().get(routed) if size >= table.SMALLEST else None
    if not found:  # on the `Array`s themselves, so that the ufuncs inside NumPy's code are ours
        return _rewrapped(numpys(*arguments, **keywords), arguments, keywords, arguments, keywords)
    plain = [*map(_unwrapped, arguments)]
    named = {key: _unwrapped(value) for key, value in keywords.items()} if keywords else keywords
    result = table.attempt(found, plain, named) if size >= found.smallest else None
    result = numpys(*plain, **named) if result is None else result
    return _rewrapped(result, arguments, keywords, plain, named)


def _get_item(array: Array, key: Any) -> Any:
    return call(ndarray.__getitem__, ndarray.__getitem__, (array, key), {})


def _set_item(array: Array, key: Any, value: Any) -> None:
    call(ndarray.__setitem__, ndarray.__setitem__, (array, key, value), {})


def _method(name: str) -> Callable[..., Any]:
    numpys, routed = getattr(ndarray, name), METHODS[name]

    def method(*arguments: Any, **keywords: Any) -> Any:
        return call(routed, numpys, arguments, keywords)

    method.__name__, method.__doc__ = name, numpys.__doc__
    return method


for _name in METHODS:
    setattr(Array, _name, _method(_name))


def _note_use(array: ndarray) -> None:
    """Install the native entry, unless the program is too slight to repay compiling it."""
    global _has_entry
    if _has_entry or (array.size < table.SMALLEST and next(_small_uses) < _USES_BEFORE_ENTRY):
        return
    with native.compiling():
        if not _has_entry:
            from fastops._interop.entry.install import install

            _has_entry = True  # first, since installing uses Arrays
            install(Array, METHODS, (_get_item, _set_item), _wrap_items)


def _wrap_items(result: Any) -> Any:
    return _rewrapped(result, (), {}, (), {})


def asarray(obj: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """`obj` as an `Array`. An ndarray that needs no conversion is viewed, not copied.

    >>> x = fo.asarray(np.arange(4.0))
    >>> np.sqrt(x * x) + 1  # large ones run on fastops' kernels
    Array([1., 2., 3., 4.])
    >>> np.asarray(x)
    array([0., 1., 2., 3.])
    """
    refuse_mask("asarray", obj)
    if container_library(obj) == "dask":
        raise TypeError("asarray: would have to load the whole Dask array; call compute() first")
    if isinstance(obj, Array) and (dtype is None or obj.dtype == dtype):
        return obj
    _note_use(array := np.asarray(untensored("asarray", obj), dtype))
    return array.view(Array)
