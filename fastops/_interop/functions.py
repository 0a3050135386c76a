"""The NumPy functions and ufunc methods that have a kernel, by NumPy's own signatures.

A handler takes plain arguments. It returns None, or raises, for a call that is NumPy's to make.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.registry import OPS
from fastops._interop import products, reductions, ufunc_calls
from fastops._interop.reductions import REDUCERS, SCANS, SMALLEST, UFUNC_REDUCERS
from fastops._simd.lang.flow import select

Handler = Callable[..., Any]


def without_defaults(keywords: dict[str, Any]) -> dict[str, Any]:
    """Without the arguments that only spell out a default."""
    unset = np._NoValue
    return {
        k: x for k, x in keywords.items() if x is not unset and not (k == "where" and x is True)
    }


def _reducing(function: Callable[..., Any]) -> Handler:
    signature = functools.cache(lambda: inspect.signature(function))

    def handler(*arguments: Any, **keywords: Any) -> Any:
        given = without_defaults(signature().bind(*arguments, **keywords).arguments)
        return reductions.try_reduce(REDUCERS[function], **given)

    return handler


def _accumulating(ufunc: np.ufunc, nan_becomes: float | None = None) -> Handler:
    def handler(a: ndarray, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
        if nan_becomes is not None and a.dtype in dt.FLOATING:
            a = OPS["nan_to_num"].function(a, nan_becomes, np.inf, -np.inf)
        a, axis = (a.ravel(), 0) if axis is None else (a, axis)
        return reductions.try_accumulate(ufunc, a, axis, dtype, out)

    return handler


def _where(condition: ndarray, x: Any, y: Any, /) -> Any:
    if any(ufunc_calls.dtype_or_weak_type(each) is None for each in (x, y)):
        return None
    dtype = dt.canonical("where", np.result_type(x, y))
    if dtype != np.result_type(x, y) or dt.is_bfloat16(dtype):
        return None
    operands = [condition, ufunc_calls.as_array(x, dtype), ufunc_calls.as_array(y, dtype)]
    kernel = ufunc_calls.typed_kernel("where", select, (dt.BOOL, dtype, dtype, dtype))
    return kernel.run(*operands, out=ufunc_calls.numpys_layout(operands, dtype))


FUNCTIONS: dict[Callable[..., Any], Handler] = {
    **{function: _reducing(function) for function in REDUCERS},
    np.cumsum: _accumulating(np.add),
    np.nancumsum: _accumulating(np.add, nan_becomes=0.0),
    np.cumprod: _accumulating(np.multiply),
    np.where: _where,
}
GENERALISED_UFUNCS: dict[np.ufunc, Handler] = {np.matmul: products.try_matmul}
METHODS = (
    *("sum", "prod", "mean", "var", "std", "min", "max", "argmin", "argmax"),
    *("cumsum", "cumprod", "any", "all"),
)

# NumPy builds a plain ndarray from a subclass in these.
KEEP_TYPE = frozenset(
    {np.concatenate, np.stack, np.vstack, np.hstack, np.dstack, np.column_stack, np.block}
    | {np.append, np.insert, np.pad, np.select, np.choose, np.resize, np.where}
    | {np.tril, np.triu, np.diag, np.outer}
)


def try_function(function: Callable[..., Any], arguments: Any, keywords: dict[str, Any]) -> Any:
    first = arguments[0] if arguments else None
    if type(first) is not ndarray or first.size < SMALLEST:
        return None
    return _attempt(FUNCTIONS[function], *arguments, **keywords)


def try_ufunc(ufunc: np.ufunc, method: str, inputs: Any, keywords: dict[str, Any]) -> Any:
    if method == "__call__" and ufunc in GENERALISED_UFUNCS:
        return _attempt(GENERALISED_UFUNCS[ufunc], inputs, keywords)
    if method == "__call__":
        return ufunc_calls.try_call(ufunc, inputs, keywords)
    if type(inputs[0]) is not ndarray or inputs[0].size < SMALLEST:
        return None
    given = {"axis": 0, **without_defaults(keywords), "out": keywords.get("out", (None,))[0]}
    if method == "reduce" and ufunc in UFUNC_REDUCERS:
        return _attempt(reductions.try_reduce, UFUNC_REDUCERS[ufunc], inputs[0], **given)
    if method == "accumulate" and ufunc in SCANS:
        return _attempt(reductions.try_accumulate, ufunc, inputs[0], **given)
    return None


def _attempt(handler: Handler, /, *arguments: Any, **keywords: Any) -> Any:
    try:
        return handler(*arguments, **keywords)
    except (TypeError, ValueError, IndexError, OverflowError):
        return None  # for NumPy to raise its own, or to do what we lack
