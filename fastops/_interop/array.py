"""`Array`, the ndarray whose NumPy calls run on our kernels."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike, DTypeLike

from fastops._interop import functions
from fastops._interop.routes import COMPUTE_BOUND
from fastops._plan.operands import ResultSubclass, container_library, refuse_mask

_ORDINARY: frozenset[type]
_as_ndarray = np.asarray  # a view, and quicker than `view`


class Array(ResultSubclass):
    """An ndarray whose ufuncs, operators and reductions run on fastops' kernels, by NumPy's rules.

    Make one with `asarray`. Results of NumPy and fastops calls on it are `Array`s too.
    """

    __module__ = "fastops"

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        # Written flat, since every small call pays for each step.
        plain, shape, bound = [], (), 1  # the bound is on the result's size
        for x in inputs:
            if isinstance(x, Array):
                x = _as_ndarray(x)
            if type(x) is ndarray and x.shape != shape:
                shape, bound = x.shape, bound * x.size
            plain.append(x)
        outs = keywords.get("out")
        if outs:
            keywords["out"] = (
                (_unwrapped(outs[0]),) if len(outs) == 1 else tuple(map(_unwrapped, outs))
            )
        if "where" in keywords:
            keywords["where"] = _unwrapped(keywords["where"])

        result = None
        if bound >= COMPUTE_BOUND:
            result = functions.try_ufunc(ufunc, method, plain, keywords)
        if result is None:
            result = (ufunc if method == "__call__" else getattr(ufunc, method))(*plain, **keywords)

        if type(result) is ndarray and outs:
            return outs[0]
        if keywords and not outs and not keywords.get("subok", True):
            return result
        if type(result) is tuple:
            return tuple(map(_wrapped, result, outs or [None] * len(result)))
        return result.view(Array) if type(result) is ndarray else result

    def __array_function__(
        self, function: Callable[..., Any], types: Any, arguments: Any, keywords: Any
    ) -> Any:
        if function in functions.FUNCTIONS and _ORDINARY.issuperset(types):
            return _call(function, function, arguments, keywords)
        result = super().__array_function__(function, types, arguments, keywords)
        keeps_type = function in functions.KEEP_TYPE and type(result) is ndarray
        given = keeps_type and any(result is x for x in (*arguments, *keywords.values()))
        return result.view(Array) if keeps_type and not given else result


_ORDINARY = frozenset({Array, ndarray})


def _unwrapped(value: Any) -> Any:
    return _as_ndarray(value) if isinstance(value, Array) else value


def _wrapped(result: Any, out: Any) -> Any:
    if type(result) is not ndarray:
        return result
    return result.view(Array) if out is None else out


def _call(
    function: Callable[..., Any],
    numpys: Callable[..., Any],
    arguments: Sequence[Any],
    keywords: Any,
) -> Any:
    """Our kernel for `function`, or else `numpys`, on plain arrays."""
    plain = [_as_ndarray(x) if isinstance(x, Array) else x for x in arguments]
    named = {key: _unwrapped(value) for key, value in keywords.items()} if keywords else keywords
    result = functions.try_function(function, plain, named)
    result = numpys(*plain, **named) if result is None else result
    if type(result) is not ndarray:
        return result
    for position, passed in enumerate(plain):
        if passed is result:  # an `out`
            return arguments[position]
    return keywords["out"] if named and named.get("out") is result else result.view(Array)


def _method(name: str) -> Callable[..., Any]:
    function, numpys = getattr(np, name), getattr(ndarray, name)

    def method(*arguments: Any, **keywords: Any) -> Any:
        return _call(function, numpys, arguments, keywords)

    method.__name__, method.__doc__ = name, numpys.__doc__
    return method


def _operator(name: str) -> Callable[..., Any]:
    """Small operands skip NumPy's search for overrides, which is most of their cost."""
    numpys, python = getattr(ndarray, name), getattr(operator, name)

    def apply(self: Array, other: Any) -> Any:
        kind = type(other)
        if kind is Array or kind is ndarray:
            if self.size >= COMPUTE_BOUND or other.shape != self.shape:
                return numpys(self, other)
            other = _as_ndarray(other)
        elif isinstance(other, ndarray):  # such as np.matrix, whose operators win over an ndarray's
            return python(_as_ndarray(self), _unwrapped(other))
        elif self.size >= COMPUTE_BOUND or not (kind is float or kind is int):
            return numpys(self, other)
        result = numpys(_as_ndarray(self), other)
        return result.view(Array) if type(result) is ndarray else result

    return apply


for _name in functions.METHODS:
    setattr(Array, _name, _method(_name))
for _name in "add sub mul truediv floordiv pow eq ne lt le gt ge".split():
    setattr(Array, f"__{_name}__", _operator(f"__{_name}__"))


def asarray(obj: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """`obj` as an `Array`. An ndarray that needs no conversion is viewed, not copied."""
    refuse_mask("asarray", obj)
    if container_library(obj) == "dask":
        raise TypeError("asarray: would have to load the whole Dask array; call compute() first")
    if isinstance(obj, Array) and (dtype is None or obj.dtype == dtype):
        return obj
    return np.asarray(obj, dtype).view(Array)
