"""Reductions and running totals."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.registry import OPS
from fastops._interop.routes import reducers
from fastops._interop.routes.reducers import (
    REDUCERS,
    SCANS,
    SMALLEST,
    SMALLEST_DENSE,
    UFUNC_REDUCERS,
)
from fastops._interop.routes.table import route
from fastops._ops.samples import call

Handler = Callable[..., Any]


def without_defaults(keywords: dict[str, Any]) -> dict[str, Any]:
    """Without the arguments that only spell out a default."""
    unset = np._NoValue
    return {
        k: x for k, x in keywords.items() if x is not unset and not (k == "where" and x is True)
    }


def _reducing(function: Callable[..., Any]) -> Handler:
    """A handler with the arguments that this function has, up to `keepdims`."""
    reducer, reduce = REDUCERS[function], reducers.try_reduce

    def total(
        a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False
    ) -> Any:
        return reduce(reducer, a, axis, dtype, out, keepdims)

    def spread(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: Any = 0,
        keepdims: Any = False,
    ) -> Any:
        if type(a) is ndarray and a.dtype == dt.FLOAT16:
            # On an `Array`, the sums inside NumPy's code would be ours, and would round less.
            return function(a, axis, dtype, out, ddof, keepdims)
        return reduce(reducer, a, axis, dtype, out, keepdims, ddof)

    def extreme(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
        return reduce(reducer, a, axis, None, out, keepdims)

    def index(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
        return reduce(reducer, a, axis, None, out, keepdims)

    if reducer.power == 2:
        return spread
    return (
        total if reducer.power or function is np.prod else index if reducer.gives_index else extreme
    )


def _accumulating(ufunc: np.ufunc, nan_becomes: float | None = None) -> Handler:
    def handler(a: ndarray, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
        if type(a) is not ndarray:
            return None
        if nan_becomes is not None and a.dtype in dt.FLOATING:
            a = OPS["nan_to_num"].function(a, nan_becomes, np.inf, -np.inf)
        a, axis = (a.ravel(), 0) if axis is None else (a, axis)
        return reducers.try_accumulate(ufunc, a, axis, dtype, out)

    return handler


def _along_axes(d: Any) -> list[Any]:
    arrays = d.x, d.rows(3), d(400, 400)
    return [call(x, axis=axis) for x in arrays for axis in (1, 0, None)]


def _along_lines(d: Any) -> list[Any]:
    return [call(d.x, axis=axis) for axis in (1, 0, None)]


for _function, _reducer in REDUCERS.items():
    _smallest = SMALLEST_DENSE if _reducer.is_simple else SMALLEST
    _is_quick = _function in (np.sum, np.mean, np.max, np.amax, np.min, np.amin, np.any, np.all)
    _when = "integers" if _function is np.prod else ""
    route(_function, smallest=_smallest, samples=_along_axes, when=_when, is_quick_bare=_is_quick)(
        _reducing(_function)
    )
route(np.cumsum, smallest=SMALLEST, samples=_along_lines)(_accumulating(np.add))
route(np.nancumsum, smallest=SMALLEST, samples=_along_lines)(_accumulating(np.add, 0.0))
route(np.cumprod, smallest=SMALLEST, samples=_along_lines, when="integers")(
    _accumulating(np.multiply)
)


def _ufunc_keywords(keywords: dict[str, Any]) -> dict[str, Any]:
    return {"axis": 0, **without_defaults(keywords), "out": keywords.get("out", (None,))[0]}


@route(
    np.ufunc.reduce,
    smallest=SMALLEST,  # or a smaller call that a method declined would come here too
    samples=lambda d: [call(np.add, d.x)],
    when="`add`, the extremes, `logical_and`, `logical_or`, and `multiply` on integers",
)
def _reduce(ufunc: np.ufunc, a: ndarray, **keywords: Any) -> Any:
    if ufunc not in UFUNC_REDUCERS:
        return None
    return reducers.try_reduce(UFUNC_REDUCERS[ufunc], a, **_ufunc_keywords(keywords))


@route(
    np.ufunc.accumulate,
    smallest=SMALLEST,
    samples=lambda d: [call(np.add, d.x)],
    when="`add`, `maximum`, `minimum`, and `multiply` on integers",
)
def _accumulate(ufunc: np.ufunc, a: ndarray, **keywords: Any) -> Any:
    return (
        reducers.try_accumulate(ufunc, a, **_ufunc_keywords(keywords)) if ufunc in SCANS else None
    )
