"""`Array`, the ndarray whose NumPy calls run on our kernels."""

from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike, DTypeLike

from fastops._engine.operands import Sticky, refuse_mask
from fastops._interop import ufunc_calls


class Array(Sticky):
    """An ndarray whose ufuncs and operators run on fastops' kernels, under NumPy's rules.

    Make one with `asarray`. Results of NumPy and fastops calls on it are `Array`s too.
    """

    __module__ = "fastops"

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        plain = [x.view(ndarray) if isinstance(x, Array) else x for x in inputs]
        outs = None
        if keywords:
            outs = keywords.get("out")
            keywords = {key: _unwrapped(value) for key, value in keywords.items()}
        result = None
        if method == "__call__" and ufunc_calls.is_worthwhile(ufunc, plain):
            result = ufunc_calls.try_call(ufunc, plain, keywords)
        if result is None:
            result = getattr(ufunc, method)(*plain, **keywords)
        if keywords and not keywords.get("subok", True):
            return result
        if type(result) is tuple:
            return tuple(map(_wrapped, result, outs or [None] * len(result)))
        return _wrapped(result, outs and outs[0])


def _unwrapped(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_unwrapped, value))
    return value.view(ndarray) if isinstance(value, Array) else value


def _wrapped(result: Any, out: Any) -> Any:
    if type(result) is not ndarray:
        return result
    return result.view(Array) if out is None else out


def asarray(obj: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """`obj` as an `Array`. An ndarray that needs no conversion is viewed, not copied."""
    refuse_mask("asarray", obj)
    if isinstance(obj, Array) and (dtype is None or obj.dtype == dtype):
        return obj
    return np.asarray(obj, dtype).view(Array)
